//! Untyped memory, whoever provided it.
//!
//! An allocation outlives all work that uses it: its destructor either waits for that work, or
//! hands the memory to the cache, where the next owner is ordered after it.

use std::mem;
use std::sync::Arc;

use super::arena::Part;
use super::cache::{Parcel, Pick};
use super::status::Status;
use crate::backend::{Block, Owner, Space};
use crate::order::Slot;
use crate::{Context, ErrorKind, Module, Result, Stream, fork, graph};

pub(crate) struct Allocation {
    pub block: Block,
    pub bytes: usize,
    pub space: Space,
    pub origin: Origin,
    pub status: Status,
    pub context: Context,
}

pub(crate) enum Origin {
    /// It has no bytes, and its address is 0.
    Empty,
    Allocator(Cached),
    /// Pinned or managed memory from the backend.
    Host(Slot),
    /// The memory of the `Vec` that this owns.
    Registered(Slot, Owner),
    /// An image's memory, or someone else's: the backend's announcement of it, and then its owner.
    Imported(Slot, #[expect(dead_code, reason = "held for their destructors")] [Owner; 2]),
    /// A mapping of an OpenGL object. Whoever ends that orders its work, and revokes the slot if
    /// the allocation lives on.
    #[cfg(feature = "gl")]
    Lent(Slot),
    /// A variable. It shares its module's ledger entry, since any of its kernels may use it.
    Variable {
        module: Module,
        is_constant: bool,
    },
    /// A part of a block that a recording shares out. It has that block's ledger entry.
    Part(Box<Part>),
}

/// Keeps [`Parcel`] private to this folder.
pub(crate) struct Cached(Parcel);

impl Allocation {
    #[inline]
    pub fn new(
        context: &Context,
        space: Space,
        block: Block,
        bytes: usize,
        origin: Origin,
    ) -> Self {
        let mut status = Status::default();
        if graph::is_recording_here() {
            status.made_at = graph::Scope::next().0;
        }
        Self { block, bytes, space, origin, status, context: context.clone() }
    }

    pub fn empty(context: &Context, space: Space) -> Self {
        Self::new(context, space, Block::default(), 0, Origin::Empty)
    }

    /// Device memory, preferably some that this stream used last.
    #[inline]
    pub fn on_device(stream: &Stream, bytes: usize) -> Result<Arc<Self>> {
        let context = stream.context();
        context.0.health.check()?;
        if let Some(recorder) = stream.recorder() {
            let mut allocation = recorder.allocate(stream, bytes)?;
            allocation.status.recording = Some(stream.id());
            return Ok(Arc::new(allocation));
        }
        Self::from_cache(stream, bytes).map(Arc::new)
    }

    /// A block of its own, even on a stream that records.
    #[inline]
    pub fn from_cache(stream: &Stream, bytes: usize) -> Result<Self> {
        let context = stream.context();
        let (block, origin) = if bytes == 0 {
            (Block::default(), Origin::Empty)
        } else {
            // The steps of a batch equal those of the last only if their buffers lie where those did.
            let pick = if stream.queue().is_batching() { Pick::Lowest } else { Pick::Newest };
            let parcel = context.0.allocator.allocate(context, bytes, stream.id(), pick)?;
            (Block { address: parcel.address, host: 0 }, Origin::Allocator(Cached(parcel)))
        };
        Ok(Self::new(context, Space::Device, block, bytes, origin))
    }

    /// Whether its memory may be another allocation's too.
    #[inline]
    pub fn may_have_alias(&self) -> bool {
        matches!(self.origin, Origin::Variable { .. } | Origin::Imported(..))
    }

    #[inline]
    pub fn slot(&self) -> Option<&Slot> {
        match &self.origin {
            Origin::Empty => None,
            Origin::Allocator(Cached(parcel)) => Some(&parcel.slot),
            Origin::Host(slot) | Origin::Registered(slot, _) | Origin::Imported(slot, _) => {
                Some(slot)
            }
            #[cfg(feature = "gl")]
            Origin::Lent(slot) => Some(slot),
            Origin::Variable { module, .. } => Some(module.slot()),
            Origin::Part(part) => Some(part.slot()),
        }
    }

    /// Ends the device's use of the memory, and gives back a registered `Vec`.
    #[inline]
    pub fn release(&mut self) -> Option<Owner> {
        let backend = &self.context.0.backend;
        match mem::replace(&mut self.origin, Origin::Empty) {
            origin if fork::in_child() => mem::forget(origin),
            Origin::Empty | Origin::Variable { .. } | Origin::Part(_) => {}
            #[cfg(feature = "gl")]
            Origin::Lent(_) => {}
            Origin::Allocator(Cached(parcel)) => self.context.0.allocator.release(parcel),
            Origin::Imported(slot, _) => slot.settle(),
            Origin::Host(slot) => {
                slot.settle();
                // SAFETY: the block is ours, and its work has ended.
                unsafe { backend.free(self.space, self.block) };
            }
            Origin::Registered(slot, vec) => {
                slot.settle();
                // SAFETY: we registered the block, and its work has ended.
                match unsafe { backend.unregister(self.block) } {
                    // The device may still reach the memory, so it must never be reused.
                    Err(error) if error.kind() != ErrorKind::ContextLost => mem::forget(vec),
                    _ => return Some(vec),
                }
            }
        }
        None
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}
