//! One thread for each device. It owns the device's streams, and decides what its memory holds.
//!
//! A task is *staged* while its memory is reserved and its inputs are transferred, then *issued* on
//! a stream, which releases its successors, and *retired* once the device is seen to have run it.
//! cudrive orders the streams by the buffers that their work uses, so the thread never waits for
//! one task before it issues the next. It takes only a little work ahead, so that priorities have
//! an effect and the rest stays free to run elsewhere.

mod copier;
mod download;
mod fetch;
mod issue;
mod loss;
mod memory;
mod recovery;
mod replay;
mod retire;
mod run_history;
mod stage;
mod streams;
mod timing;
mod transfer;

use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam_utils::sync::Parker;

use self::copier::Copiers;
use self::issue::CachedEstimate;
use self::memory::DeviceMemory;
use self::replay::{FULL_RUN, Member, Replay};
use self::stage::Staged;
use self::streams::{StreamPool, Streams};
use crate::engine::{ByPriority, DeviceMessage, DeviceProxy, Engine, Jobs, Piece, backoff};
use crate::error::{Result, catch_internal};
use crate::model::{Place, Places, Role, Worker};

/// While there is work to issue, finished work is polled for this often, in nanoseconds.
const POLL_INTERVAL: u64 = 1_000_000;
/// The thread takes another task while fewer than this many are in flight, or while they should
/// finish within this many nanoseconds.
const LOOKAHEAD: (usize, f64) = (8, 8e6);
/// The same limits for tasks that could also run elsewhere.
const PLACEMENT_LOOKAHEAD: (usize, f64) = (3, 300e3);
const MAX_IN_FLIGHT: usize = 1024;
const MAX_STAGED: usize = 8;

/// The state of a device's thread.
struct DeviceWorker<'a> {
    engine: &'a Arc<Engine>,
    proxy: &'a DeviceProxy,
    index: usize,
    /// This device, as a set.
    here: Places,
    /// Ready tasks that have not been staged yet.
    queue: BinaryHeap<ByPriority>,
    /// In the order of their reservations. Only the last may still lack its memory.
    staged: VecDeque<Staged>,
    /// Downloads that have been requested, but could not start yet.
    downloads: Vec<Arc<Piece>>,
    /// Something has changed that a staged task or a download may be waiting for.
    needs_recheck: bool,
    /// Finished work is to be polled for before more is issued.
    should_poll: bool,
    cached_estimate: CachedEstimate,
    replay: Replay,
    /// What is known of the task that is being staged, if that is part of a run.
    run_member: Option<Member>,
    /// Whether a run's work reaches the device only at its end.
    holds_work_back: bool,
    /// Whether a kernel's fault fails only its own work, rather than losing the context.
    survives_faults: bool,
    streams: StreamPool,
    memory: DeviceMemory,
    copiers: Copiers,
    ready: Jobs,
    /// The engine's clock at the start of this iteration of the loop.
    now: u64,
    /// The placement queue's change count when it last had nothing for this device, and the time
    /// then.
    refused: Option<(usize, u64)>,
}

/// What a device's thread needs. It is created first, so that a failure can be returned.
pub(crate) struct DeviceThread {
    streams: Streams,
    copiers: Copiers,
    parker: Parker,
    idle_spin: Duration,
}

impl DeviceThread {
    pub fn new(proxy: &DeviceProxy, parker: Parker, idle_spin: Duration) -> Result<Self> {
        let (streams, copiers) = (Streams::new(&proxy.context)?, Copiers::new(&proxy.context)?);
        Ok(Self { streams, copiers, parker, idle_spin })
    }

    /// Serves the device with this index until the runtime stops.
    pub fn run(self, engine: &Arc<Engine>, index: usize) {
        let _role = Role::Worker(Some(Worker::Device(index))).enter(engine.id);
        let proxy = &engine.devices[index];
        let mut worker = DeviceWorker {
            engine,
            proxy,
            index,
            here: Places::device(index),
            queue: BinaryHeap::new(),
            staged: VecDeque::new(),
            downloads: Vec::new(),
            needs_recheck: false,
            should_poll: false,
            cached_estimate: CachedEstimate::default(),
            replay: Replay::default(),
            run_member: None,
            holds_work_back: proxy.context.capabilities().runs_graphs(),
            survives_faults: proxy.context.capabilities().survives_faults(),
            streams: StreamPool::new(self.streams),
            memory: DeviceMemory::new(proxy.capacity),
            copiers: self.copiers,
            ready: Jobs::new(),
            now: 0,
            refused: None,
        };
        while let Err(error) = catch_internal(|| worker.run(&self.parker, self.idle_spin)) {
            worker.recover(&error);
        }
    }
}

impl DeviceWorker<'_> {
    fn run(&mut self, parker: &Parker, idle_spin: Duration) {
        // A device that runs on the host needs the cores that spinning would take.
        let spin_time =
            if self.proxy.context.capabilities().runs_on_host() { 20_000 } else { 2_000_000 };
        let (mut next_tick, mut last_busy) = (0, 0);
        loop {
            self.now = self.engine.now();
            let mut is_busy = self.read_inbox() | self.start_work();
            if std::mem::take(&mut self.should_poll) || !is_busy || self.now >= next_tick {
                self.close_groups();
                is_busy |= self.retire();
                self.publish_load();
                if self.replay.forget_if_due(self.now) {
                    self.cached_estimate = CachedEstimate::default();
                }
                next_tick = self.now + POLL_INTERVAL;
            }
            if !self.ready.is_empty() {
                self.advance();
            } else if !is_busy {
                let (idle_nanos, in_flight) = (self.now - last_busy, !self.streams.is_empty());
                if idle_nanos < if in_flight { spin_time } else { spin_time / 20 } {
                    backoff();
                } else if in_flight || !self.staged.is_empty() || !self.engine.placement.is_empty()
                {
                    let sleep_nanos = (idle_nanos / 8).clamp(20_000, 1_000_000);
                    parker.park_timeout(Duration::from_nanos(sleep_nanos));
                    self.needs_recheck = true;
                } else if self.engine.is_stopping.load(Ordering::Acquire) {
                    return;
                } else if Duration::from_nanos(idle_nanos) < idle_spin {
                    backoff();
                } else {
                    parker.park();
                }
                continue;
            }
            last_busy = self.now;
        }
    }

    /// Queues the ready tasks that are for this device, and dispatches the rest.
    #[inline]
    fn advance(&mut self) {
        while self.ready.last().is_some_and(|job| job.places() == self.here && !job.commutes) {
            self.queue.extend(self.ready.pop().map(ByPriority));
        }
        if !self.ready.is_empty() {
            self.engine.advance(&mut self.ready);
        }
    }

    /// Handles pending messages, and returns whether there were any.
    fn read_inbox(&mut self) -> bool {
        let mut any = false;
        // A bound keeps a flood of messages from starving the device.
        for message in std::iter::from_fn(|| self.proxy.inbox.pop()).take(256) {
            any = true;
            match message {
                DeviceMessage::Task(job) => self.queue.push(ByPriority(job)),
                DeviceMessage::Download(piece) => {
                    self.replay.must_end = true;
                    self.start_download(piece);
                }
                DeviceMessage::CopyFinished => {
                    if let Some(finished) = self.copiers.take_finished() {
                        self.finish_transfer(finished);
                    }
                }
                DeviceMessage::Recheck => self.needs_recheck = true,
            }
        }
        any
    }

    /// Advances the staged tasks, and stages one more if there is room. Returns whether it did
    /// anything.
    #[inline]
    fn start_work(&mut self) -> bool {
        let mut is_busy = false;
        if self.needs_recheck {
            self.needs_recheck = false;
            if let Some(loss) = self.proxy.loss.get() {
                self.drop_lost_memory(loss);
            }
            std::mem::take(&mut self.downloads).into_iter().for_each(|it| self.start_download(it));
            is_busy = self.revisit_staged();
        }
        if !self.can_stage() {
            return is_busy;
        }
        let top = self.queue.peek().map(|top| top.0.spec.priority);
        let (count, nanos) = (self.streams.tasks + self.staged.len(), self.load());
        let has_room =
            |(most, time): (usize, f64)| count < most || (nanos < time && count < MAX_IN_FLIGHT);
        let placement = &self.engine.placement;
        if !placement.is_empty()
            && has_room(PLACEMENT_LOOKAHEAD)
            && top.is_none_or(|top| placement.top() >= top)
        {
            let changes = placement.changes();
            if self
                .refused
                .is_none_or(|(seen, at)| seen != changes || self.now > at + POLL_INTERVAL / 4)
            {
                self.publish_load();
                if let Some((job, _)) = self.engine.choose(Place::Device(self.index)) {
                    self.refused = None;
                    // A task whose devices are all lost was not placed here, and is dispatched only
                    // to fail.
                    if job.places() == self.here {
                        self.stage(job)
                    } else {
                        self.ready.push(job)
                    }
                    self.publish_load();
                    return true;
                }
                self.refused = Some((changes, self.now));
            }
        }
        let is_urgent = top > Some(0) && self.streams.has_urgent_room();
        // A run starts only once all of it has been issued, so the next must be issued before it ends.
        let is_run = || {
            count < 2 * FULL_RUN.tasks
                && nanos < 3.0 * FULL_RUN.nanos
                && self.queue.peek().is_some_and(|top| self.as_member(&top.0).is_some())
        };
        if let Some(ByPriority(job)) =
            (is_urgent || has_room(LOOKAHEAD) || (self.holds_work_back && is_run()))
                .then(|| self.queue.pop())
                .flatten()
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

    /// The estimated nanoseconds of work that is staged or in flight.
    #[inline]
    fn load(&self) -> f64 {
        self.streams.nanos + self.staged.iter().map(|staged| staged.transfer_nanos).sum::<f64>()
    }

    fn publish_load(&self) {
        let waiting = self.queue.len() + self.staged.len();
        let nanos = self.load() + waiting as f64 * self.streams.typical_nanos;
        let is_busy = self.streams.tasks + waiting > 0;
        let backlog = if is_busy { nanos as u64 + 1 } else { 0 };
        if self.proxy.counters.backlog.swap(backlog, Ordering::Relaxed) == 0 {
            self.proxy.counters.progressed.store(self.now, Ordering::Relaxed);
        }
    }
}
