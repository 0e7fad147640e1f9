//! The values of conditional graph nodes, which kernels set through `cudaGraphSetConditional`.
//!
//! Whoever runs the graph owns each value, and reads it once the kernels before its node have ended.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use foldhash::HashMap;
use parking_lot::RwLock;

/// Handles count up from here, so that neither a small number nor an address passes for one.
const FIRST_HANDLE: u64 = 0x9500_0000_0000;

/// A machine's conditions, by handle.
#[derive(Debug, Default)]
pub(crate) struct Conditions {
    live: HashMap<u64, AtomicU32>,
    made: u64,
}

impl Conditions {
    /// Sets a value, or gives a phrase for the report that says why the handle has none.
    pub fn set(&self, handle: u64, value: u32) -> Result<(), &'static str> {
        let was_made = handle.wrapping_sub(FIRST_HANDLE) < self.made;
        let instead = if was_made { "whose graph is gone" } else { "which is no such handle" };
        self.live.get(&handle).map(|own| own.store(value, Release)).ok_or(instead)
    }
}

/// The value of a conditional node. Kernels that use its handle fault once it has been dropped.
#[derive(Debug)]
pub struct Condition {
    all: Arc<RwLock<Conditions>>,
    handle: u64,
}

impl Condition {
    pub(crate) fn new(all: &Arc<RwLock<Conditions>>, value: u32) -> Condition {
        let mut conditions = all.write();
        let handle = FIRST_HANDLE + conditions.made;
        conditions.made += 1;
        conditions.live.insert(handle, value.into());
        Condition { all: Arc::clone(all), handle }
    }

    /// The `cudaGraphConditionalHandle` to pass to kernels.
    pub fn handle(&self) -> u64 {
        self.handle
    }

    /// The value that was set last.
    pub fn get(&self) -> u32 {
        self.all.read().live[&self.handle].load(Acquire)
    }

    /// Sets it from the host, as a graph does with its default before each launch.
    pub fn set(&self, value: u32) {
        self.all.read().live[&self.handle].store(value, Release);
    }
}

impl Drop for Condition {
    fn drop(&mut self) {
        self.all.write().live.remove(&self.handle);
    }
}
