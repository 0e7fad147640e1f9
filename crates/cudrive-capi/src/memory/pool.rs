//! Memory pools. They only keep accounts: a freed address is not used again soon, so that stale
//! pointers are caught.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use super::{Kind, LARGE_PAGE, Request};
use crate::abi::constants::{allocation_type, location};
use crate::abi::structs::Location;
use crate::abi::{Code, Handle, Result, ensure, object};

/// What graphs' nodes have allocated.
pub static GRAPH_USAGE: Usage = Usage::new();

/// A number of bytes in use, and the most that it has been.
#[derive(Debug)]
pub struct Usage {
    current: AtomicUsize,
    highest: AtomicUsize,
}

impl Usage {
    pub(super) const fn new() -> Usage {
        Usage { current: AtomicUsize::new(0), highest: AtomicUsize::new(0) }
    }

    pub fn current(&self) -> usize {
        self.current.load(Relaxed)
    }

    pub fn highest(&self) -> usize {
        self.highest.load(Relaxed)
    }

    pub fn reset_highest(&self) {
        self.highest.store(self.current(), Relaxed);
    }

    /// What a pool would have reserved, to have this much in use.
    pub fn reserved(bytes: usize) -> usize {
        bytes.next_multiple_of(LARGE_PAGE)
    }

    pub(super) fn add(&self, bytes: usize) {
        self.highest.fetch_max(self.current.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }

    pub(super) fn subtract(&self, bytes: usize) {
        self.current.fetch_sub(bytes, Relaxed);
    }
}

#[derive(Debug)]
pub struct Pool {
    pub handle: Handle<Pool>,
    pub kind: Kind,
    pub is_default: bool,
    /// 0 means no limit.
    max_bytes: usize,
    pub usage: Usage,
    /// The three rules of reuse, and the release threshold. They are only kept, to be read back.
    pub options: [AtomicU64; 4],
}

object!(Pool, INVALID_VALUE);

/// The default pool and the current one, for each kind of memory that has been asked about.
static STANDARD: Mutex<Vec<[Arc<Pool>; 2]>> = Mutex::new(Vec::new());

impl Pool {
    /// The kind of memory that a pool of this place and type has.
    pub fn kind_at(place: Location, allocation: u32) -> Result<Kind> {
        match (allocation, place.kind) {
            (allocation_type::PINNED, location::DEVICE) => {
                ensure(place.id == 0).map(|()| Kind::Device)
            }
            (allocation_type::PINNED, location::HOST | location::HOST_NUMA) => Ok(Kind::Pinned),
            (allocation_type::MANAGED, location::NONE..=location::HOST_NUMA) => Ok(Kind::Managed),
            _ => Err(Code::INVALID_VALUE),
        }
    }

    pub fn create(kind: Kind, max_bytes: usize, is_default: bool) -> Arc<Pool> {
        let (usage, options) = (Usage::new(), [1, 1, 1, 0].map(AtomicU64::new));
        Handle::create(|handle| Pool { handle, kind, is_default, max_bytes, usage, options })
    }

    pub fn default_for(kind: Kind) -> Arc<Pool> {
        Pool::with_standard(kind, |[default, _]| default.clone())
    }

    pub fn current_for(kind: Kind) -> Arc<Pool> {
        Pool::with_standard(kind, |[_, current]| current.clone())
    }

    pub fn make_current(self: Arc<Self>) {
        Pool::with_standard(self.kind, |[_, current]| *current = self);
    }

    /// Its allocations live on.
    pub fn destroy(&self) -> Result {
        ensure(!self.is_default)?;
        Pool::with_standard(self.kind, |[default, current]| {
            if current.handle == self.handle {
                *current = default.clone();
            }
        });
        self.handle.remove().map(drop)
    }

    /// A pool's memory outlives contexts.
    pub fn request(self: Arc<Self>, bytes: usize) -> Request {
        Request { pool: Some(self.clone()), ..Request::new(self.kind, bytes, 0) }
    }

    pub(super) fn has_room(&self, bytes: usize) -> bool {
        let limit = self.max_bytes.checked_next_multiple_of(LARGE_PAGE).unwrap_or(usize::MAX);
        self.max_bytes == 0 || bytes <= limit.saturating_sub(self.usage.current())
    }

    fn with_standard<T>(kind: Kind, act: impl FnOnce(&mut [Arc<Pool>; 2]) -> T) -> T {
        let mut all = STANDARD.lock();
        let index = all.iter().position(|[default, _]| default.kind == kind).unwrap_or_else(|| {
            let default = Pool::create(kind, 0, true);
            all.push([default.clone(), default]);
            all.len() - 1
        });
        act(&mut all[index])
    }
}
