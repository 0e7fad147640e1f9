//! The memory that kernels can reach, and where its state spaces lie among generic addresses.
//!
//! A global address is a host address. A [`Snapshot`] keeps each of its blocks allocated, so an
//! address that was found inside one of its buffers is valid for as long as it is held.

mod block;
mod buffer;
mod heap;
pub(crate) mod shadow;
pub(crate) mod untorn;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

pub(crate) use block::Block;
pub(crate) use buffer::Buffer;
pub(crate) use heap::Heap;

/// Generic addresses from here are offsets into the block's shared memory. This window and the
/// following ones are 4 GiB long. They lie above user space on x86-64, and terabytes from where
/// Linux maps anything on 64-bit Arm.
pub(crate) const SHARED_WINDOW: u64 = 0x9000_0000_0000;
/// The window on the thread's stack.
pub(crate) const LOCAL_WINDOW: u64 = 0x9100_0000_0000;
/// The window on the kernel's parameters.
pub(crate) const PARAM_WINDOW: u64 = 0x9200_0000_0000;
/// The address of a function is this plus its number.
pub(crate) const CODE_WINDOW: u64 = 0x9300_0000_0000;

/// How many freed blocks are remembered, so that a fault can call them freed.
const FREED_REMEMBERED: usize = 1024;

/// A machine's buffers, by address.
#[derive(Debug, Default)]
pub(crate) struct AddressSpace {
    buffers: RedBlackTreeMapSync<u64, Arc<Buffer>>,
    freed: VecDeque<Range<u64>>,
}

impl AddressSpace {
    pub fn insert(&mut self, buffer: Buffer) -> Arc<Buffer> {
        let buffer = Arc::new(buffer);
        self.buffers.insert_mut(buffer.start(), Arc::clone(&buffer));
        buffer
    }

    pub fn replace(&mut self, address: u64, new: impl FnOnce(&Buffer) -> Buffer) {
        if let Some(old) = self.buffers.get(&address) {
            self.insert(new(old));
        }
    }

    pub fn remove(&mut self, address: u64) {
        let Some(buffer) = self.buffers.get(&address) else { return };
        if self.freed.len() == FREED_REMEMBERED {
            self.freed.pop_front();
        }
        self.freed.push_back(buffer.range());
        self.buffers.remove_mut(&address);
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { buffers: self.buffers.clone() }
    }

    /// The most recently freed block that held `address`.
    pub fn freed_at(&self, address: u64) -> Option<Range<u64>> {
        self.freed.iter().rev().find(|range| range.contains(&address)).cloned()
    }
}

/// The buffers that were live at one moment, to which a launch that was submitted then is confined.
#[derive(Clone, Debug)]
pub struct Snapshot {
    buffers: RedBlackTreeMapSync<u64, Arc<Buffer>>,
}

impl Snapshot {
    /// The host wrote this range, so checking takes it as initialised.
    pub fn note_write(&self, address: u64, bytes: usize) {
        if let Some(buffer) = self.containing(address) {
            buffer.mark_initialized(address, bytes);
        }
    }

    /// The host copied this range, which is now as initialised as its source.
    pub fn note_copy(&self, to: u64, from: u64, bytes: usize) {
        match (self.containing(to), self.containing(from)) {
            (Some(target), Some(source)) => target.copy_shadow(to, source, from, bytes),
            (Some(target), None) => target.mark_initialized(to, bytes),
            (None, _) => {}
        }
    }

    /// The buffer, open or closed, that holds `address`.
    pub(crate) fn containing(&self, address: u64) -> Option<&Buffer> {
        self.at_or_below(address).filter(|buffer| buffer.range().contains(&address))
    }

    pub(crate) fn at_or_below(&self, address: u64) -> Option<&Buffer> {
        let exact = self.buffers.get(&address);
        exact.or_else(|| Some(self.buffers.range(..address).next_back()?.1)).map(Arc::as_ref)
    }

    pub(crate) fn above(&self, address: u64) -> Option<&Buffer> {
        Some(self.buffers.range(address..).next()?.1)
    }
}
