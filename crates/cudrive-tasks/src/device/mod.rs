//! One thread for each device. It owns the device's streams, and decides what its memory holds.
//!
//! A task is *staged* while its memory is reserved and its inputs are sent for, then *issued* on a
//! lane, which releases its successors, and *retired* once the device is seen to have run it.
//! cudrive orders the lanes by the buffers that their work uses, so the thread never waits for one
//! task before it issues the next. It takes only a little work ahead, so that priorities count and
//! the rest stays free to go elsewhere.

mod issue;
mod lanes;
mod memory;
mod port;
mod recovery;
mod retire;
mod series;
mod sprint;
mod store;
mod transfers;

use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam_utils::sync::Parker;

pub(crate) use port::{Message, Port};
pub(crate) use store::{Held, Store, VectorStore, new_store};

use self::issue::{Recent, Staged};
use self::lanes::Lanes;
use self::memory::Memory;
use self::transfers::Copiers;
use crate::engine::{Engine, Jobs, Piece, Place, Places, Ranked, Role, SERIES_LEN, relax};
use crate::error::catch_internal;
use crate::{Result, Worker};

/// While there is work to issue, what has finished is looked for this often, in nanoseconds.
const TICK: u64 = 1_000_000;
/// It takes tasks while fewer than this many are in flight, or they should end within this time.
const AHEAD: (usize, f64) = (8, 8e6);
/// The same for tasks that could go elsewhere.
const AHEAD_BY_CHOICE: (usize, f64) = (3, 300e3);
const MAX_IN_FLIGHT: usize = 1024;
const MAX_STAGED: usize = 8;

pub(crate) struct Driver<'a> {
    engine: &'a Arc<Engine>,
    port: &'a Port,
    index: usize,
    /// This device, as a set.
    here: Places,
    queue: BinaryHeap<Ranked>,
    /// In the order of their reservations. Only the last may still lack its memory.
    staged: VecDeque<Staged>,
    /// Those that have been asked for, and could not start yet.
    downloads: Vec<Arc<Piece>>,
    /// Something has changed that a staged task or a download may be waiting for.
    is_stirred: bool,
    recent: Recent,
    sprint: sprint::Sprint,
    lanes: Lanes,
    memory: Memory,
    copiers: Copiers,
    ready: Jobs,
    /// The engine's clock, as of this round.
    now: u64,
    /// The state of the engine's choice when it last had nothing for this device, and when.
    refused: Option<(usize, u64)>,
}

/// What a device's thread needs, made beforehand so that a failure can be reported.
pub(crate) struct Outfit {
    streams: lanes::Streams,
    copiers: Copiers,
    parker: Parker,
}

impl Outfit {
    pub fn new(port: &Port, parker: Parker) -> Result<Self> {
        let (streams, copiers) =
            (lanes::Streams::new(&port.context)?, Copiers::new(&port.context)?);
        Ok(Self { streams, copiers, parker })
    }

    /// The thread's life.
    pub fn drive(self, engine: &Arc<Engine>, index: usize) {
        let _role = Role::Worker(Some(Worker::Device(index))).play(engine.id);
        let port = &engine.devices[index];
        let mut driver = Driver {
            engine,
            port,
            index,
            here: Places::device(index),
            queue: BinaryHeap::new(),
            staged: VecDeque::new(),
            downloads: Vec::new(),
            is_stirred: false,
            recent: Recent::default(),
            sprint: Default::default(),
            lanes: Lanes::new(self.streams),
            memory: Memory::new(port.capacity),
            copiers: self.copiers,
            ready: Jobs::new(),
            now: 0,
            refused: None,
        };
        while let Err(error) = catch_internal(|| driver.run(&self.parker)) {
            driver.recover(&error);
        }
    }
}

impl Driver<'_> {
    fn run(&mut self, parker: &Parker) {
        // The CPU device needs the cores that watching would take.
        let patience = if self.port.context.device().is_gpu() { 2_000_000 } else { 20_000 };
        let (mut next_tick, mut last_busy) = (0, 0);
        loop {
            self.now = self.engine.now();
            let mut is_busy = self.read_inbox() | self.start_work();
            if is_busy {
                self.sprint();
            }
            if !is_busy || self.now >= next_tick {
                self.close_batches();
                is_busy |= self.retire();
                self.publish_load();
                next_tick = self.now + TICK;
            }
            if !self.ready.is_empty() {
                self.advance();
            } else if !is_busy {
                let (quiet, in_flight) = (self.now - last_busy, !self.lanes.is_empty());
                if quiet < if in_flight { patience } else { patience / 20 } {
                    relax();
                } else if in_flight || !self.staged.is_empty() || !self.engine.choice.is_empty() {
                    parker.park_timeout(Duration::from_nanos((quiet / 8).clamp(20_000, 1_000_000)));
                    self.is_stirred = true;
                } else if self.engine.is_stopping.load(Ordering::Acquire) {
                    return;
                } else {
                    self.memory.graphs.sweep();
                    parker.park();
                }
                continue;
            }
            last_busy = self.now;
        }
    }

    /// Sends on what has become ready, and keeps what is for this device.
    #[inline]
    fn advance(&mut self) {
        while self.ready.last().is_some_and(|job| job.places() == self.here && !job.commutes) {
            self.queue.extend(self.ready.pop().map(Ranked));
        }
        if !self.ready.is_empty() {
            self.engine.advance(&mut self.ready);
        }
    }

    fn read_inbox(&mut self) -> bool {
        let mut any = false;
        // A bound keeps a flood of messages from starving the device.
        for message in std::iter::from_fn(|| self.port.inbox.pop()).take(256) {
            any = true;
            match message {
                Message::Task(job) => self.queue.push(Ranked(job)),
                Message::Download(piece) => self.start_download(piece),
                Message::Landed(landing) => self.land(*landing),
                Message::Look => self.is_stirred = true,
            }
        }
        any
    }

    /// Tells whether it did anything.
    #[inline]
    fn start_work(&mut self) -> bool {
        let mut is_busy = false;
        if self.is_stirred {
            self.is_stirred = false;
            if let Some(loss) = self.port.loss.get() {
                self.abandon_memory(loss);
            }
            std::mem::take(&mut self.downloads).into_iter().for_each(|it| self.start_download(it));
            is_busy = self.revisit_staged();
        }
        if !self.can_stage() {
            return is_busy;
        }
        let top = self.queue.peek().map(|top| top.0.plan.priority);
        let (count, nanos) = (self.lanes.tasks + self.staged.len(), self.load());
        let has_room =
            |(most, time): (usize, f64)| count < most || (nanos < time && count < MAX_IN_FLIGHT);
        let choice = &self.engine.choice;
        if !choice.is_empty()
            && has_room(AHEAD_BY_CHOICE)
            && top.is_none_or(|top| choice.top() >= top)
        {
            let changes = choice.changes();
            if self.refused.is_none_or(|(seen, at)| seen != changes || self.now > at + TICK / 4) {
                self.publish_load();
                if let Some((job, _)) = self.engine.choose(Place::Device(self.index)) {
                    self.refused = None;
                    // One whose every device is lost may not fit this one, and only has to fail.
                    if job.places() == self.here {
                        self.start(job)
                    } else {
                        self.ready.push(job)
                    }
                    self.publish_load();
                    return true;
                }
                self.refused = Some((changes, self.now));
            }
        }
        let is_urgent = top > Some(0) && self.lanes.has_urgent_room();
        // A series starts only once all of it has been issued, so the next must follow before it ends.
        let is_series = || {
            count < 2 * SERIES_LEN
                && self.queue.peek().is_some_and(|top| top.0.body.member().is_some())
        };
        if let Some(Ranked(job)) =
            (is_urgent || has_room(AHEAD) || is_series()).then(|| self.queue.pop()).flatten()
        {
            self.start(job);
            return true;
        }
        is_busy
    }

    /// One task reserves its memory at a time: two could each pin what the other must evict.
    #[inline]
    fn can_stage(&self) -> bool {
        self.staged.back().is_none_or(Staged::is_reserved) && self.staged.len() < MAX_STAGED
    }

    /// The nanoseconds of work that it has begun.
    #[inline]
    fn load(&self) -> f64 {
        self.lanes.nanos + self.staged.iter().map(|staged| staged.transfer_nanos).sum::<f64>()
    }

    fn publish_load(&self) {
        let waiting = self.queue.len() + self.staged.len();
        let nanos = self.load() + waiting as f64 * self.lanes.typical_nanos;
        let is_busy = self.lanes.tasks + waiting > 0;
        let backlog = if is_busy { nanos as u64 + 1 } else { 0 };
        if self.port.counts.backlog.swap(backlog, Ordering::Relaxed) == 0 {
            self.port.counts.progressed.store(self.now, Ordering::Relaxed);
        }
    }
}
