//! `malloc` and `free` inside kernels.
//!
//! The arena lives as long as the machine, so a kernel that frees memory while another worker is
//! using it harms only itself. Addresses are reused as late as possible, to catch stale pointers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Block;
use crate::owner::Owner;

/// The size of a GPU's heap by default.
const DEFAULT_CAPACITY: u64 = 8 << 20;
/// How much larger the arena is, to leave gaps between allocations.
const SLACK: u64 = 56 << 20;
/// What a heap that may be resized after its first use can grow to. It costs nothing until it is touched.
const ROOM_TO_GROW: u64 = 1 << 30;
/// The alignment of an allocation, and the least gap after it.
const GRANULE: u64 = 16;

#[derive(Debug)]
pub(crate) struct Heap {
    /// What may be allocated at once.
    capacity: AtomicU64,
    /// The capacity that its arena has room for, if that is more.
    room: u64,
    owner: Option<&'static dyn Owner>,
    arena: OnceLock<Option<Block>>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The size of each live allocation, by address.
    live: BTreeMap<u64, u64>,
    used: u64,
    allocations: u64,
    /// Where the search for room starts, from the arena's start.
    cursor: u64,
}

impl Heap {
    /// With an owner, it lies in that one's memory, and may be resized after its first use.
    pub fn new(capacity: Option<usize>, owner: Option<&'static dyn Owner>) -> Heap {
        let capacity = capacity.map_or(DEFAULT_CAPACITY, |bytes| bytes as u64).into();
        let room = if owner.is_some() { ROOM_TO_GROW } else { 0 };
        Heap { capacity, room, owner, arena: OnceLock::new(), state: Mutex::default() }
    }

    pub fn capacity(&self) -> u64 {
        self.capacity.load(Relaxed)
    }

    /// Sets the capacity, unless the arena has been made and is too small for that.
    pub fn resize(&self, capacity: u64) -> bool {
        let arena = self.arena.get().and_then(Option::as_ref);
        let fits = arena.is_none_or(|arena| capacity <= arena.len() as u64 - SLACK);
        if fits {
            self.capacity.store(capacity, Relaxed);
        }
        fits
    }

    /// How many allocations it has ever made.
    pub fn allocations(&self) -> u64 {
        self.state.lock().allocations
    }

    /// `None` if the host refuses it.
    pub fn arena(&self) -> Option<&Block> {
        let allocate = || {
            let bytes = self.capacity().max(self.room).checked_add(SLACK)?;
            Block::from_owner(self.owner, bytes.try_into().ok()?, GRANULE as usize)
        };
        self.arena.get_or_init(allocate).as_ref()
    }

    /// The address of `bytes` new bytes, or `None` if the heap is full.
    pub fn allocate(&self, bytes: u64) -> Option<u64> {
        let arena = self.arena()?;
        let base = arena.start();
        let mut state = self.state.lock();
        if bytes > self.capacity() || state.used + rounded(bytes) > self.capacity() {
            return None;
        }
        let needed = rounded(bytes) + GRANULE;
        let end = base + (self.capacity() + SLACK).min(arena.len() as u64);
        let search = |mut from: u64| {
            for (&start, &len) in state.live.range(from..) {
                if start - from >= needed {
                    break;
                }
                from = start + rounded(len) + GRANULE;
            }
            (from + needed <= end).then_some(from)
        };
        let address = search(base + state.cursor).or_else(|| search(base))?;
        state.live.insert(address, bytes);
        state.used += rounded(bytes);
        state.allocations += 1;
        state.cursor = address + needed - base;
        Some(address)
    }

    /// Whether `address` was a live allocation.
    pub fn free(&self, address: u64) -> bool {
        let mut state = self.state.lock();
        state.live.remove(&address).map(|bytes| state.used -= rounded(bytes)).is_some()
    }

    pub fn contains(&self, address: u64) -> bool {
        matches!(self.arena.get(), Some(Some(arena)) if address.wrapping_sub(arena.start()) < arena.len() as u64)
    }

    /// The allocation that holds `address`, or whose trailing gap does.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        let state = self.state.lock();
        let (&start, &len) = state.live.range(..=address).next_back()?;
        (address - start < rounded(len) + GRANULE).then_some(start..start + len)
    }
}

fn rounded(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of(GRANULE)
}
