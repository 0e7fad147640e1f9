//! The CPU workers: their queues, stealing, and sleep.
//!
//! A worker keeps one ready successor for itself, and queues the rest where others can steal them.
//! One that has nothing to do *searches* for a while, and then sleeps.
//!
//! No task is left with everyone asleep. Whoever queues one then looks at `searching`, and wakes a
//! sleeper if it is 0. Whoever stops searching then looks at the queues. Both put a sequentially
//! consistent fence in between, so at least one sees what the other did.

use std::collections::BinaryHeap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering, fence};
use std::time::{Duration, Instant};

use crossbeam_deque::{Injector, Steal, Stealer, Worker as Deque};
use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::{Parker, Unparker};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Engine, Job, Jobs, Place, Places, Ranked, Role, relax, watch_for};
use crate::Worker;
use crate::error::catch_internal;

/// How long a worker searches before it sleeps, and how many do so at once.
const SEARCH: Duration = Duration::from_micros(100);
const MAX_SEARCHING: usize = 3;
/// How often a sleeper asks again about tasks that it has left to a device.
const RECONSIDER: Duration = Duration::from_millis(1);

/// See [`Pace`].
const PAUSE: Duration = Duration::from_micros(10);
const QUICK_SPELL: Duration = Duration::from_micros(5);

const IDLE: u64 = 0;
/// It runs a task of unknown length.
const BUSY: u64 = u64::MAX;

pub(crate) struct Workers {
    incoming: Injector<Job>,
    /// The tasks whose priority is not 0.
    ranked: CachePadded<Heap>,
    each: Vec<CachePadded<Desk>>,
    searching: CachePadded<AtomicUsize>,
    sleepers: CachePadded<Sleepers>,
    /// A sleeper has set itself an alarm for the tasks in the engine's choice.
    has_watcher: AtomicBool,
}

#[derive(Default)]
struct Sleepers {
    list: Mutex<Vec<usize>>,
    count: AtomicUsize,
}

/// What others see of one worker.
struct Desk {
    stealer: Stealer<Job>,
    pinned: Heap,
    unparker: Unparker,
    /// When it should be free, by the engine's clock.
    free_at: AtomicU64,
    tasks: AtomicU64,
}

/// What one worker has to itself.
pub(crate) struct Seat {
    index: usize,
    deque: Deque<Job>,
    parker: Parker,
}

/// Tells when a worker is taking tiny tasks as fast as they are submitted. Each would then take the
/// queue's cache lines from the submitter, which costs that more than the rest of its work. So the
/// worker pauses, and takes a batch.
struct Pace {
    /// When it last ran out of tasks and was ready for more, and how many it has run since.
    since: Instant,
    tasks: usize,
    has_paused: bool,
}

impl Pace {
    fn should_pause(&mut self) -> bool {
        let (now, tasks) = (Instant::now(), mem::take(&mut self.tasks));
        // A pause that gathered only one task was no use, and a full batch needs none.
        self.has_paused = now < self.since + QUICK_SPELL
            && (usize::from(self.has_paused) + 1..16).contains(&tasks);
        self.since = if self.has_paused { now + PAUSE } else { now };
        self.has_paused
    }
}

struct Heap {
    jobs: Mutex<BinaryHeap<Ranked>>,
    /// The highest priority in it, which can be read without the lock.
    top: AtomicI64,
}

impl Heap {
    const EMPTY: i64 = i64::MIN;

    fn new() -> Self {
        Self { jobs: Mutex::default(), top: AtomicI64::new(Self::EMPTY) }
    }

    #[inline]
    fn top(&self) -> i64 {
        self.top.load(Ordering::Relaxed)
    }

    fn change<T>(&self, change: impl FnOnce(&mut BinaryHeap<Ranked>) -> T) -> T {
        let mut jobs = self.jobs.lock();
        let result = change(&mut jobs);
        let top = jobs.peek().map_or(Self::EMPTY, |top| top.0.plan.priority.into());
        self.top.store(top, Ordering::Relaxed);
        result
    }
}

impl Workers {
    pub fn new(count: usize) -> (Self, Vec<Seat>) {
        let seat = |index| Seat { index, deque: Deque::new_fifo(), parker: Parker::new() };
        let seats: Vec<_> = (0..count).map(seat).collect();
        let desk = |seat: &Seat| Desk {
            stealer: seat.deque.stealer(),
            pinned: Heap::new(),
            unparker: seat.parker.unparker().clone(),
            free_at: AtomicU64::new(IDLE),
            tasks: AtomicU64::new(0),
        };
        let workers = Self {
            incoming: Injector::new(),
            ranked: Heap::new().into(),
            each: seats.iter().map(desk).map(CachePadded::new).collect(),
            searching: Default::default(),
            sleepers: Default::default(),
            has_watcher: AtomicBool::new(false),
        };
        (workers, seats)
    }

    #[inline]
    pub fn push(&self, job: Job) {
        self.push_with(job, |job| self.incoming.push(job));
    }

    #[inline]
    fn push_with(&self, job: Job, plain: impl FnOnce(Job)) {
        if let Some(worker) = job.plan.worker.map(usize::from) {
            self.each[worker].pinned.change(|jobs| jobs.push(Ranked(job)));
            return self.wake(Some(worker));
        }
        match job.plan.priority {
            0 => plain(job),
            _ => self.ranked.change(|jobs| jobs.push(Ranked(job))),
        }
        self.notify();
    }

    /// Sees to it that some worker will look for work.
    #[inline]
    pub fn notify(&self) {
        fence(Ordering::SeqCst);
        if self.sleepers.count.load(Ordering::Relaxed) > 0
            && self.searching.load(Ordering::Relaxed) == 0
        {
            self.wake(None);
        }
    }

    /// Wakes this worker if it sleeps, or any one. It counts as searching from here on.
    pub fn wake(&self, worker: Option<usize>) {
        let mut list = self.sleepers.list.lock();
        let Some(at) = list.iter().rposition(|&it| worker.is_none_or(|wanted| it == wanted)) else {
            return;
        };
        let woken = list.remove(at);
        self.sleepers.count.store(list.len(), Ordering::SeqCst);
        self.searching.fetch_add(1, Ordering::SeqCst);
        drop(list);
        self.each[woken].unparker.unpark();
    }

    pub fn wake_all(&self) {
        self.each.iter().for_each(|desk| desk.unparker.unpark());
    }

    #[inline]
    pub fn count_task(&self, worker: usize) {
        let tasks = &self.each[worker].tasks;
        tasks.store(tasks.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    pub fn task_counts(&self) -> impl Iterator<Item = u64> {
        self.each.iter().map(|desk| desk.tasks.load(Ordering::Relaxed))
    }

    /// In how many nanoseconds each worker should be free. One that is late is as late again.
    pub fn free_in(&self, now: u64, unknown: f64) -> SmallVec<[f64; 32]> {
        let free_in = |desk: &CachePadded<Desk>| match desk.free_at.load(Ordering::Relaxed) {
            IDLE => 0.0,
            BUSY => unknown,
            at => at.abs_diff(now) as f64,
        };
        self.each.iter().map(free_in).collect()
    }

    /// Whether there is work that any worker could take.
    pub fn has_work(&self) -> bool {
        !self.incoming.is_empty()
            || self.ranked.top() != Heap::EMPTY
            || self.each.iter().any(|desk| !desk.stealer.is_empty())
    }
}

impl Seat {
    /// A worker's life.
    pub fn work(self, engine: &Arc<Engine>) {
        let me = (self.index < engine.cpus).then_some(Worker::Cpu(self.index));
        let _role = Role::Worker(me).play(engine.id);
        let (workers, mut ready) = (&engine.workers, Jobs::new());
        let mut next: Option<Job> = None;
        let waiting = || workers.ranked.top().max(workers.each[self.index].pinned.top());
        let mut pace = Pace { since: Instant::now(), tasks: 0, has_paused: false };
        loop {
            let is_dry = next.is_none()
                && self.deque.is_empty()
                && engine.choice.is_empty()
                && waiting() == Heap::EMPTY;
            let pauses = is_dry && pace.should_pause();
            let found = next.take().or_else(|| (!pauses).then(|| self.find(engine, true))?);
            let Some(job) = found.or_else(|| self.search(engine, pauses)) else { return };
            pace.tasks += 1;
            if job.places() == Places::HOST {
                let id = job.id;
                if let Err(error) = catch_internal(|| engine.run(job, self.index, &mut ready)) {
                    engine.fail_after_panic(id, error, &mut ready);
                }
            } else {
                ready.push(job);
            }
            engine.advance_to(&mut ready, |job| {
                let is_ours = job.plan.worker.is_none_or(|it| usize::from(it) == self.index);
                let is_first = i64::from(job.plan.priority) >= waiting().max(0)
                    && next.as_ref().is_none_or(|next| job.plan.priority > next.plan.priority);
                if let Some(job) = if is_ours && is_first { next.replace(job) } else { Some(job) } {
                    workers.push_with(job, |job| self.deque.push(job));
                }
            });
        }
    }

    /// The most urgent task that it can get.
    #[inline]
    fn find(&self, engine: &Arc<Engine>, chooses: bool) -> Option<Job> {
        let (workers, desk) = (&engine.workers, &engine.workers.each[self.index]);
        let ranked = |least: i64| {
            let heap = if desk.pinned.top() >= workers.ranked.top() {
                &desk.pinned
            } else {
                &workers.ranked
            };
            (heap.top() >= least).then(|| heap.change(BinaryHeap::pop))?.map(|top| top.0)
        };
        let chosen = || {
            let (job, nanos) = engine.choose(Place::Host)?;
            desk.free_at.store(engine.now().saturating_add(nanos as u64).max(1), Ordering::Relaxed);
            Some(job)
        };
        let plain = || self.deque.pop().or_else(|| self.steal(workers));
        let mark = |free_at| {
            if !engine.devices.is_empty() && desk.free_at.load(Ordering::Relaxed) != free_at {
                desk.free_at.store(free_at, Ordering::Relaxed);
            }
        };
        let chooses = chooses && engine.cpus > 0 && !engine.choice.is_empty();
        let is_urgent = chooses && engine.choice.top() > 0;
        let job = ranked(0)
            .inspect(|_| mark(BUSY))
            .or_else(|| is_urgent.then(chosen)?)
            .or_else(|| plain().inspect(|_| mark(BUSY)))
            .or_else(|| (chooses && !is_urgent).then(chosen)?)
            .or_else(|| ranked(i32::MIN.into()).inspect(|_| mark(BUSY)));
        if job.is_none() {
            mark(IDLE);
        }
        job
    }

    fn steal(&self, workers: &Workers) -> Option<Job> {
        let (before, after) = workers.each.split_at(self.index);
        let victims = after[1..].iter().chain(before).filter(|desk| !desk.stealer.is_empty());
        let theirs = || victims.map(|desk| desk.stealer.steal_batch_and_pop(&self.deque)).collect();
        let stolen: Steal<Job> = workers.incoming.steal_batch_and_pop(&self.deque).or_else(theirs);
        // The rest of a batch was out of sight for a moment.
        if !self.deque.is_empty() {
            workers.notify();
        }
        stolen.success()
    }

    /// Waits for a task. `None` means that the runtime is stopping.
    fn search(&self, engine: &Arc<Engine>, pauses: bool) -> Option<Job> {
        let workers = &engine.workers;
        let mut lingers = workers.searching.fetch_add(1, Ordering::SeqCst) < MAX_SEARCHING;
        watch_for(if pauses { PAUSE } else { Duration::ZERO }, || !pauses);
        loop {
            let (start, mut seen) = (Instant::now(), None);
            loop {
                let changes = Some(engine.choice.changes());
                if let Some(job) = self.find(engine, mem::replace(&mut seen, changes) != changes) {
                    let was_last = workers.searching.fetch_sub(1, Ordering::SeqCst) == 1;
                    fence(Ordering::SeqCst);
                    if was_last && (workers.has_work() || !engine.choice.is_empty()) {
                        workers.notify();
                    }
                    return Some(job);
                }
                if engine
                    .router
                    .as_ref()
                    .is_some_and(|it| catch_internal(|| it.on_idle()).unwrap_or(false))
                {
                    if workers.has_work() {
                        continue;
                    }
                } else if !lingers || start.elapsed() > SEARCH {
                    break;
                }
                relax();
            }
            if engine.is_stopping.load(Ordering::Acquire) {
                return None;
            }
            lingers = self.sleep(engine, seen);
        }
    }

    /// It is searching before and after. Tells whether it was woken for a task.
    fn sleep(&self, engine: &Engine, seen: Option<usize>) -> bool {
        let (workers, sleepers) = (&engine.workers, &engine.workers.sleepers);
        let mut list = sleepers.list.lock();
        list.push(self.index);
        sleepers.count.store(list.len(), Ordering::SeqCst);
        drop(list);
        workers.searching.fetch_sub(1, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        let has_news = seen != Some(engine.choice.changes());
        if !has_news && !workers.has_work() && workers.each[self.index].pinned.top() == Heap::EMPTY
        {
            if engine.choice.is_empty() || workers.has_watcher.swap(true, Ordering::SeqCst) {
                self.parker.park();
            } else {
                self.parker.park_timeout(RECONSIDER);
                workers.has_watcher.store(false, Ordering::SeqCst);
            }
        }
        let mut list = sleepers.list.lock();
        let Some(at) = list.iter().position(|&it| it == self.index) else { return true };
        list.remove(at);
        sleepers.count.store(list.len(), Ordering::SeqCst);
        workers.searching.fetch_add(1, Ordering::SeqCst);
        false
    }
}
