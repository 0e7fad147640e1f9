//! One piece of data, and which memories hold its present value.
//!
//! Invariants:
//! - Unless it is blank or has failed, at least one memory is valid.
//! - The host is valid only once the bytes are there, and known to be good. A device is valid as
//!   soon as the work that writes it is on a stream.
//! - The host's bytes are written only while no transfer touches them.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::{fmt, mem};

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::{Element, Job, Place, Places, Region, Shape};
use crate::device::Held;
use crate::{Error, Result};

/// The alignment keeps its reference count, which submission changes, out of the workers' cache lines.
#[repr(align(128))]
pub(crate) struct Piece {
    /// Counts up from 1, in the order of making.
    pub id: u64,
    pub shape: Shape,
    pub element: Element,
    /// The row and column at which it starts in the piece that it was split from.
    pub origin: (usize, usize),
    pub is_read_only: bool,
    /// That of the scope which lent its memory, or 0.
    pub scope_tag: u32,
    /// The length that the program has reason to think it has, which a scope holds against the real one.
    pub told_len: AtomicUsize,
    pub name: Mutex<Option<String>>,
    /// Where a reader needs no transfer, and how many bytes one would move: hints that need no lock.
    at_hand: AtomicU64,
    used_bytes: AtomicUsize,
    /// The id of the last task that a device has issued to write it.
    pub last_writer: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The elements in use, or `None` while only a device knows.
    pub len: Option<usize>,
    pub valid: Places,
    /// It has never been written, so any memory can make it for itself.
    pub is_blank: bool,
    /// A blank piece's every element, unless that is zero.
    pub fill: Option<Box<[u8]>>,
    pub failure: Option<Error>,
    /// Counts writes, so that a download can tell that it was overtaken.
    pub version: u64,
    /// The device's task that wrote it last, until that is known to have ended.
    pub writer: Option<Job>,
    /// A download has been asked for, and has not landed.
    pub is_downloading: bool,
    /// The device that was asked for it.
    pub download_source: usize,
    pub host: Option<Region>,
    /// By device, as far as any has been used.
    pub replicas: SmallVec<[Replica; 1]>,
    /// Who to tell when a transfer lands or the writer ends.
    pub waiters: Vec<Waiter>,
    /// A commuting task has it, and those that wait for their turn.
    pub is_taken: bool,
    pub contenders: VecDeque<Job>,
}

/// A piece on one device.
#[derive(Default)]
pub(crate) struct Replica {
    pub store: Option<Arc<Held>>,
    /// The piece's home as the device sees it, if that is pinned. It goes when the store does.
    pub home: Option<cudrive::Buffer<u8>>,
    /// A copier has taken the store, to upload into it.
    pub is_lent: bool,
    /// Why the copier's upload failed, until a task has heard of it.
    pub refusal: Option<Error>,
    /// The uploads that may still be reading the host's bytes.
    pub uploads: u32,
    /// The tasks that have reserved it, and are not on a stream yet.
    pub pins: u32,
    pub last_used: u64,
    /// The lane that wrote it last.
    pub lane: usize,
}

impl Replica {
    pub fn take_store(&mut self) -> Option<Arc<Held>> {
        self.home = None;
        self.store.take()
    }
}

pub(crate) enum Waiter {
    Task(Job),
    Device(usize),
}

impl Piece {
    /// A piece whose value is in `host`, or else a blank one.
    pub fn new(id: u64, shape: Shape, element: Element, host: Option<Region>) -> Self {
        let is_read_only = host.as_ref().is_some_and(|region| region.block.is_read_only);
        let scope_tag = host.as_ref().map_or(0, |region| region.block.scope_tag);
        let state = State {
            len: Some(shape.capacity()),
            valid: if host.is_some() { Places::HOST } else { Places::NONE },
            is_blank: host.is_none(),
            host,
            ..State::default()
        };
        Self {
            id,
            shape,
            element,
            origin: (0, 0),
            is_read_only,
            scope_tag,
            told_len: AtomicUsize::new(shape.capacity()),
            name: Mutex::default(),
            at_hand: AtomicU64::new(state.at_hand().0),
            used_bytes: AtomicUsize::new(shape.capacity() * element.size),
            last_writer: AtomicU64::new(0),
            state: Mutex::new(state),
        }
    }

    pub fn bytes(&self) -> usize {
        self.shape.capacity() * self.element.size
    }

    /// About how many bytes would have to move for it to be read there.
    #[inline]
    pub fn missing_from(&self, place: Place) -> usize {
        if self.at_hand().meets(place) { 0 } else { self.used_bytes.load(Ordering::Relaxed) }
    }

    #[inline]
    pub fn at_hand(&self) -> Places {
        Places(self.at_hand.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn lock(&self) -> Locked<'_> {
        Locked { piece: self, state: self.state.lock() }
    }
}

impl fmt::Display for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.name.lock() {
            Some(name) => write!(f, "`{name}`"),
            None => write!(f, "data {}", self.id),
        }
    }
}

impl State {
    #[inline]
    fn at_hand(&self) -> Places {
        if self.is_blank || self.failure.is_some() { Places::ALL } else { self.valid }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    /// Whether no transfer touches the host's bytes.
    #[inline]
    pub fn is_quiet(&self) -> bool {
        !self.is_downloading && self.replicas.iter().all(|replica| replica.uploads == 0)
    }

    #[inline]
    pub fn replica(&mut self, device: usize) -> &mut Replica {
        if self.replicas.len() <= device {
            self.replicas.resize_with(device + 1, Replica::default);
        }
        &mut self.replicas[device]
    }

    /// Starts a new value, which only these memories have.
    #[inline]
    pub fn overwrite(&mut self, valid: Places) {
        self.valid = valid;
        self.version += 1;
        self.is_blank = false;
        self.failure = None;
        self.writer = None;
    }

    pub fn spoil(&mut self, error: &Error) {
        self.overwrite(Places::NONE);
        self.failure = Some(error.root().clone());
    }

    pub fn tell_device(&mut self, device: usize) {
        if !self.waiters.iter().any(|waiter| matches!(waiter, Waiter::Device(it) if *it == device))
        {
            self.waiters.push(Waiter::Device(device));
        }
    }

    /// Takes its device memory, to be dropped once the lock is released. It must be quiet.
    pub fn take_stores(&mut self) -> Vec<Arc<Held>> {
        self.valid = self.valid & Places::HOST;
        self.replicas.iter_mut().filter_map(Replica::take_store).collect()
    }

    pub fn take_waiters(&mut self) -> Vec<Waiter> {
        mem::take(&mut self.waiters)
    }
}

/// A piece's state, locked. Releasing it brings the piece's hints up to date.
pub(crate) struct Locked<'a> {
    pub piece: &'a Piece,
    state: MutexGuard<'a, State>,
}

impl Locked<'_> {
    /// Gives it host memory if it has none, and tells whether that is new, and so zeroed.
    #[inline]
    pub fn house(&mut self) -> Result<bool> {
        let is_new = self.host.is_none();
        if is_new {
            self.host = Some(Region::zeroed(self.piece.element, self.piece.shape)?);
        }
        Ok(is_new)
    }

    /// Where its first `len` elements lie on the host. It has been [housed](Self::house).
    pub fn rows(&self, len: usize) -> super::Rows {
        let Piece { shape, element, .. } = *self.piece;
        self.host.as_ref().expect("it is housed").rows(shape, len, element.size)
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        let Piece { at_hand, used_bytes, shape, element, .. } = self.piece;
        // A store would take the cache line from those who only read it.
        let now = self.state.at_hand().0;
        if at_hand.load(Ordering::Relaxed) != now {
            at_hand.store(now, Ordering::Relaxed);
        }
        let now = self.state.len.unwrap_or(shape.capacity()) * element.size;
        if used_bytes.load(Ordering::Relaxed) != now {
            used_bytes.store(now, Ordering::Relaxed);
        }
    }
}
