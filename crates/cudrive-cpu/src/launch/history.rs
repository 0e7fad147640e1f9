//! What the gangs of one checked grid tell each other about their accesses to global memory.
//!
//! A stamp in a buffer's shadow names an event, and an event says which gang ran which instruction
//! when. Order between gangs is a scalar clock, not a vector: a gang publishes how far its threads
//! have fenced, and whoever acquires anything later counts as having seen that. This includes every
//! true order and some more, so it can hide a race but not invent one.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Launch, LaunchMemory};
use crate::code::{Fixed, GlobalWrites};
use crate::memory::shadow::Shadow;

/// An event's number fits in this many bits.
pub(crate) const EVENT_BITS: u32 = 21;
/// Gangs take this many numbers at a time.
pub(crate) const BATCH: u32 = 128;
/// The batches in a table, which is allocated when the first of them is taken.
const TABLE_BATCHES: usize = 128;
/// The most publications that are kept of one gang, and the most of all gangs.
const MAX_PUBLICATIONS: [usize; 2] = [16, 1 << 19];

/// The runs of one instruction by one gang, between two of its synchronisations.
#[derive(Debug, Default)]
pub(crate) struct Event {
    /// The gang, by its first block.
    pub gang: AtomicU64,
    /// The launch's clock at the first run.
    pub clock: AtomicU64,
    /// The gang's own time.
    pub time: AtomicU32,
    pub pc: AtomicU32,
    /// Whether a run has stamped cells that it may not have written yet.
    pub is_storing: AtomicBool,
}

type Batch = Box<[Event; BATCH as usize]>;

/// What a gang had fenced when one of its threads signalled.
#[derive(Debug)]
struct Publication {
    clock: u64,
    /// For each warp, the gang's time before which its accesses are covered.
    times: [u32; 32],
}

#[derive(Debug, Default)]
struct Publications {
    /// The earliest first.
    of_gangs: HashMap<u64, Vec<Publication>>,
    count: usize,
}

#[derive(Debug)]
pub(crate) struct History {
    /// A cell covers `1 << cell_shift` bytes: the kernel's narrowest write.
    pub cell_shift: u32,
    /// The starts of the buffers that the kernel is expected to write. `None` if it may be any.
    targets: Option<Vec<u64>>,
    shadows: Mutex<HashMap<u64, Arc<Shadow>>>,
    events: [OnceLock<Box<[OnceLock<Batch>]>>; (1 << EVENT_BITS) / BATCH as usize / TABLE_BATCHES],
    batches: AtomicU32,
    publications: Mutex<Publications>,
    clock: AtomicU64,
    /// How many times a block has arrived at the grid-wide barrier.
    arrivals: AtomicU64,
    /// The clock when the last block arrived at the latest such barrier.
    barrier_clock: AtomicU64,
    /// Set at a limit, after which races on global memory are no longer looked for.
    has_ended: AtomicBool,
}

impl History {
    pub fn new(writes: &GlobalWrites, launch: &Launch<'_>, memory: &LaunchMemory<'_>) -> History {
        let buffer_of = |root: &Fixed| {
            let address = match *root {
                Fixed::Constant(address) => address,
                Fixed::Param { offset, .. } => {
                    u64::from_le_bytes(*launch.params.get(offset as usize..)?.first_chunk()?)
                }
                _ => return None,
            };
            let host = address.wrapping_add(memory.program.machine.to_host(address));
            Some(memory.buffer(host)?.start())
        };
        let targets = writes.roots.iter().try_fold(Vec::new(), |mut targets, roots| {
            let before = targets.len();
            targets.extend(roots.iter().filter_map(buffer_of));
            (targets.len() > before).then_some(targets)
        });
        History {
            cell_shift: writes.narrowest.ilog2(),
            targets,
            shadows: Mutex::default(),
            events: std::array::from_fn(|_| OnceLock::new()),
            batches: AtomicU32::new(0),
            publications: Mutex::default(),
            clock: AtomicU64::new(1),
            arrivals: AtomicU64::new(0),
            barrier_clock: AtomicU64::new(0),
            has_ended: AtomicBool::new(false),
        }
    }

    /// The shadow of the buffer or variable that holds a host address.
    pub fn shadow(&self, memory: &LaunchMemory<'_>, address: u64) -> Option<Arc<Shadow>> {
        let buffer = memory.buffer(address)?;
        let new = || {
            let is_written = self.targets.as_ref().is_none_or(|all| all.contains(&buffer.start()));
            let cells = (buffer.len() >> self.cell_shift) + 2;
            let pool = Arc::clone(&memory.program.machine.stamps);
            Arc::new(Shadow::new(buffer.range(), cells, is_written, pool))
        };
        Some(Arc::clone(self.shadows.lock().entry(buffer.start()).or_insert_with(new)))
    }

    /// Whether a limit has been reached.
    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Acquire)
    }

    pub fn end(&self) {
        self.has_ended.store(true, SeqCst);
    }

    /// The first number of a new batch of events. `None` if there are no more.
    pub fn take_batch(&self) -> Option<u32> {
        // No event has the number 0, so that no stamp is 0.
        let batch = self.batches.fetch_add(1, Relaxed) as usize + 1;
        let Some(table) = self.events.get(batch / TABLE_BATCHES) else {
            self.end();
            return None;
        };
        let table = table.get_or_init(|| (0..TABLE_BATCHES).map(|_| OnceLock::new()).collect());
        table[batch % TABLE_BATCHES]
            .get_or_init(|| Box::new(std::array::from_fn(|_| Event::default())));
        Some(batch as u32 * BATCH)
    }

    #[inline(always)]
    pub fn event(&self, number: u32) -> Option<&Event> {
        let batch = (number / BATCH) as usize;
        let events = self.events.get(batch / TABLE_BATCHES)?.get()?[batch % TABLE_BATCHES].get()?;
        Some(&events[(number % BATCH) as usize])
    }

    pub fn now(&self) -> u64 {
        self.clock.load(SeqCst)
    }

    /// Advances the clock, and gives a reading later than all so far. A thread that has read a
    /// signal has seen whatever was published before this.
    pub fn acquire(&self) -> u64 {
        self.clock.fetch_add(1, SeqCst) + 1
    }

    /// What a thread that waits at the grid-wide barrier has seen. That leaves out the blocks that
    /// have already gone on to the next one, which here they often have.
    pub fn acquire_at_barrier(&self) -> u64 {
        self.barrier_clock.load(SeqCst)
    }

    /// Counts `blocks` of the grid's `all` as arriving at the grid-wide barrier.
    pub fn arrive(&self, blocks: u64, all: u64) {
        let before = self.arrivals.fetch_add(blocks, SeqCst);
        if before / all != (before + blocks) / all {
            self.barrier_clock.store(self.acquire(), SeqCst);
        }
    }

    /// To be called before the write that signals.
    pub fn publish(&self, gang: u64, times: [u32; 32]) {
        let Publications { of_gangs, count } = &mut *self.publications.lock();
        if *count == MAX_PUBLICATIONS[1] {
            return self.end();
        }
        let own = of_gangs.entry(gang).or_insert_with(|| Vec::with_capacity(1));
        if own.len() == MAX_PUBLICATIONS[0] {
            // What the second oldest covers counts as published with the oldest.
            own[0].times = own.remove(1).times;
        } else {
            *count += 1;
        }
        own.push(Publication { clock: self.now(), times });
    }

    /// For each warp of a gang, the time before which its accesses were published before `clock`.
    pub fn published(&self, gang: u64, clock: u64) -> [u32; 32] {
        let all = self.publications.lock();
        let mut own = all.of_gangs.get(&gang).into_iter().flatten();
        own.rfind(|it| it.clock < clock).map_or([0; 32], |it| it.times)
    }
}
