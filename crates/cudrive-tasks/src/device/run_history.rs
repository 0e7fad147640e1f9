//! The graphs of the runs that a device has issued, within bounds on their number and their memory.

use cudrive::graph::GraphCache;
use foldhash::HashMap;

use crate::model::Charge;

const MAX_CACHES: usize = 1 << 9;
/// About how many different runs a cache remembers, and what that takes.
const REMEMBERED_RUNS: usize = 8;
const HOST_BYTES_PER_TASK: usize = 512;
const MAX_GRAPH_BYTES: usize = 256 << 20;

/// What is known of the runs that start with one task.
#[derive(Default)]
pub(super) struct RunHistory {
    pub cache: GraphCache,
    /// The length at which the last one lingered in vain.
    pub natural_len: Option<usize>,
    pub misses: u32,
    /// About how many tasks the cache holds the work of, with or without a graph.
    remembered_tasks: usize,
    pub last_used: u64,
    pub charge: Option<Charge>,
}

impl RunHistory {
    /// Counts a run that was new to the cache, of runs that have at most `longest` tasks.
    pub fn remember(&mut self, tasks: usize, longest: usize) {
        self.remembered_tasks = (REMEMBERED_RUNS * longest).min(self.remembered_tasks + tasks);
    }

    /// What it takes on the device and on the host.
    fn bytes(&self) -> usize {
        self.cache.bytes() + self.remembered_tasks * HOST_BYTES_PER_TASK
    }
}

/// The runs that a device has issued, by their first tasks' keys.
#[derive(Default)]
pub(super) struct RunHistories {
    all: HashMap<u64, RunHistory>,
    bytes: usize,
}

impl RunHistories {
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn take(&mut self, key: u64) -> RunHistory {
        let history = self.all.remove(&key).unwrap_or_default();
        self.bytes -= history.bytes();
        RunHistory { charge: None, ..history }
    }

    /// Forgets the least recently used until the bounds hold.
    pub fn put(&mut self, key: u64, history: RunHistory) {
        self.bytes += history.bytes();
        self.all.insert(key, history);
        while (self.all.len() > MAX_CACHES || self.bytes > MAX_GRAPH_BYTES)
            && let Some((&oldest, _)) = self.all.iter().min_by_key(|(_, it)| it.last_used)
        {
            self.take(oldest);
        }
    }
}
