//! Replaying short tasks as graphs, unasked.
//!
//! A *run* is short tasks in a row, issued as one of cudrive's batches with a branch for each task. Their
//! host code runs as always, and each has its own outcome. The batch compares their work with that of
//! earlier runs, and launches a graph where it is alike.
//!
//! That happens only if a loop is cut into the same runs each time. So a device takes ready tasks of one
//! priority in the order of their submission, and ends a run ahead of an *anchor*: a task at which an earlier run was full.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::{HashMap, HashSet};

use super::DeviceWorker;
use super::run_history::RunHistory;
use super::streams::is_tiny;
use crate::engine::{Job, Piece, Profile, TaskKind, add_to};
use crate::model::Places;

/// The size of a run. Its time is bounded too, since none of its tasks is done until all are.
#[derive(Clone, Copy)]
pub(super) struct RunSize {
    pub tasks: usize,
    pub nanos: f64,
}

/// A run of this size ends at an anchor.
const LONG_RUN: RunSize = RunSize { tasks: 112, nanos: 2e6 };
/// One of this size ends anywhere.
pub(super) const FULL_RUN: RunSize = RunSize { tasks: 240, nanos: 4e6 };
/// What is known of tasks is learned again after this many nanoseconds, since their parameters can change
/// their times. So that this stays cheap, it also takes this many for each task.
const RELEARNING_NANOS: (u64, u64) = (1_000_000_000, 1_000_000);
/// How many tasks of each codelet are then timed, which is enough to change its estimate.
const FRESH_SAMPLES: u8 = 3;
/// A task is short if each of its operations takes less than this. Longer ones hide their launches.
const SHORT_NANOS: f64 = 50e3;
/// How long a run waits for its next task to be submitted, and how long at most while the submitting
/// thread is freeing finished tasks.
const LINGER_NANOS: (u64, u64) = (10_000, 500_000);
/// A run of this many tasks gets an event at once, so that they retire while the next is issued.
const TASKS_WORTH_AN_EVENT: usize = 16;

/// A run that is no graph has its tasks on one stream. So once the runs from one task on have missed this
/// much more often than they have hit, and all runs have by this many tasks, only tiny tasks form runs for
/// a while.
const MAX_MISSES: (u32, usize) = (12, 2048);
const PAUSED_TASKS: usize = 1 << 14;

/// Comparing a run costs a little. So once this many in a row have missed, only one in [`PROBED`] is
/// compared, until one hits. Its first task decides which, so that a long loop is still found.
const MAX_MISSES_IN_A_ROW: u32 = 128;
const PROBED: u64 = 16;

const MAX_KNOWN_TASKS: usize = 1 << 16;
const MAX_ANCHORS: usize = 1 << 12;

/// What is known of the tasks with one key, from the last that was issued alone.
#[derive(Clone, Copy)]
pub(super) enum Known {
    /// With its estimated nanoseconds.
    Short(f32),
    /// It is long, or the host needs a receipt from it, which would end a graph.
    Alone,
}

#[derive(Default)]
pub(super) struct Replay {
    known: HashMap<u64, Known>,
    /// When `known` was last cleared.
    learned_since: u64,
    /// By each codelet's address, how many of its tasks have been timed since.
    samples: HashMap<usize, u8>,
    anchors: HashSet<u64>,
    paused_tasks: usize,
    misses_in_a_row: u32,
    missed_tasks: usize,
    /// The run that is being issued must end, since something elsewhere waits for its work so far.
    pub must_end: bool,
    /// The pieces that its held work is to fill.
    pub filled: Vec<Arc<Piece>>,
}

impl Replay {
    /// Records what a task was like, given its estimate and how many operations it issued.
    #[inline]
    pub fn note(&mut self, job: &Job, nanos: f64, operations: u64, needs_receipt: bool) {
        if self.known.len() == MAX_KNOWN_TASKS {
            self.known.clear();
        }
        let is_short = nanos < SHORT_NANOS * operations.max(1) as f64 && nanos < LONG_RUN.nanos;
        let known =
            if is_short && !needs_receipt { Known::Short(nanos as f32) } else { Known::Alone };
        self.known.insert(job.key(), known);
        self.paused_tasks = self.paused_tasks.saturating_sub(1);
    }

    /// Forgets what is known of tasks if that is due, and returns whether it was.
    pub fn forget_if_due(&mut self, now: u64) -> bool {
        let lifetime = RELEARNING_NANOS.0.max(RELEARNING_NANOS.1 * self.known.len() as u64);
        let is_due = now - self.learned_since > lifetime;
        if is_due {
            self.known.clear();
            self.samples.clear();
            self.learned_since = now;
        }
        is_due
    }

    /// Whether a task of this codelet should be timed, to learn its time afresh.
    pub fn takes_sample(&mut self, profile: &Profile) -> bool {
        let count = self.samples.entry(std::ptr::from_ref(profile).addr()).or_default();
        *count = count.saturating_add(1);
        *count <= FRESH_SAMPLES
    }

    fn count_run(&mut self, history: &mut RunHistory, run: &Progress, is_hit: bool) {
        if is_hit {
            history.misses = history.misses.saturating_sub(1);
            (self.misses_in_a_row, self.missed_tasks) =
                (0, self.missed_tasks.saturating_sub(run.len));
            return;
        }
        history.remember(run.len, FULL_RUN.tasks);
        self.misses_in_a_row = self.misses_in_a_row.saturating_add(run.reaches(LONG_RUN).into());
        if run.has_large_tasks && run.len > 2 {
            (history.misses, self.missed_tasks) = (history.misses + 1, self.missed_tasks + run.len);
        }
        let keeps_missing = history.misses >= MAX_MISSES.0 && self.missed_tasks >= MAX_MISSES.1;
        if keeps_missing || self.missed_tasks >= PAUSED_TASKS {
            (history.misses, self.missed_tasks, self.paused_tasks) = (0, 0, PAUSED_TASKS);
        }
    }

    fn add_anchor(&mut self, key: u64) {
        if self.anchors.len() == MAX_ANCHORS {
            self.anchors.clear();
        }
        self.anchors.insert(key);
    }
}

/// A task that can be part of a run.
#[derive(Clone, Copy)]
pub(super) struct Member {
    key: u64,
    pub nanos: f64,
    /// Whether it has come before. If not, it is a tiny task like the last.
    pub is_known: bool,
    is_tiny: bool,
}

/// How far a run has come.
#[derive(Default)]
struct Progress {
    len: usize,
    nanos: f64,
    has_large_tasks: bool,
    has_lingered_in_vain: bool,
}

impl Progress {
    fn reaches(&self, size: RunSize) -> bool {
        self.len >= size.tasks || self.nanos >= size.nanos
    }
}

/// Whether a task has a priority of the user's that gives it an urgent stream.
fn is_urgent(job: &Job) -> bool {
    job.spec.priority > 0 && !is_internal(job)
}

/// Whether it has the priority of the runtime's own tasks, which join any run.
fn is_internal(job: &Job) -> bool {
    job.spec.priority == i32::MAX
}

impl DeviceWorker<'_> {
    #[inline]
    pub(super) fn as_member(&self, job: &Job) -> Option<Member> {
        let is_plain = !job.is_traced && matches!(job.spec.kind, TaskKind::Call | TaskKind::Copy);
        if !is_plain || self.proxy.loss.get().is_some() {
            return None;
        }
        let (key, bytes) = (job.key(), job.bytes());
        let (nanos, is_known) = match self.replay.known.get(&key) {
            Some(Known::Short(nanos)) => (f64::from(*nanos), true),
            Some(Known::Alone) => return None,
            None => (self.cached_estimate.for_task(job, bytes)?, false),
        };
        let is_tiny = is_tiny(nanos, bytes);
        let may_be_large = is_known && self.replay.paused_tasks == 0;
        (is_tiny || may_be_large).then_some(Member { key, nanos, is_known, is_tiny })
    }

    /// Stages a task from the queue. If it is short, a run starts with it.
    #[inline]
    pub(super) fn start(&mut self, job: Job) {
        // From here on, recovery from a panic must find it.
        job.set_assigned_device(Some(self.index));
        match self.as_member(&job) {
            Some(member) => self.issue_run(job, member),
            None => self.stage(job),
        }
    }

    fn issue_run(&mut self, first: Job, member: Member) {
        let is_urgent = is_urgent(&first);
        let stream_id = self.streams.for_run(is_urgent);
        // New tasks of one codelet make runs that differ only in their arguments.
        let key = if member.is_known { member.key } else { self.cached_estimate.key() };
        let mut history = self.memory.graphs.take(key);
        let (stream, mut next) =
            (self.streams.all[stream_id].stream.clone(), Some((first, member)));
        let (replayed, mut progress) = (history.cache.replayed_steps(), Progress::default());
        history.cache.set_limit(self.room());
        self.request_deferred_receipts();
        (self.streams.run_stream, self.replay.must_end) = (Some(stream_id), false);
        let is_compared =
            self.replay.misses_in_a_row < MAX_MISSES_IN_A_ROW || key.is_multiple_of(PROBED);
        let natural_len = history.natural_len;
        let mut issue_all = || {
            while let Some((job, member)) = next.take() {
                progress.len += 1;
                progress.nanos += member.nanos;
                progress.has_large_tasks |= !member.is_tiny;
                stream.fork_batch();
                self.run_member = Some(member);
                self.stage(job);
                self.run_member = None;
                let lingers = is_compared && member.is_known && natural_len != Some(progress.len);
                next = self.take_next_member(&mut progress, is_urgent, lingers);
            }
            Ok(())
        };
        let issued =
            if is_compared { stream.batch(&mut history.cache, issue_all) } else { issue_all() };
        self.streams.run_stream = None;
        self.request_deferred_receipts();
        let here = self.here;
        for piece in self.replay.filled.drain(..).filter(|_| issued.is_err()) {
            let mut state = piece.lock();
            if state.is_unwritten || state.valid.intersects(Places::HOST) {
                state.valid = state.valid - here;
            }
        }
        match (issued, self.streams.all[stream_id].open) {
            // Their work is not known to have been issued, so they all fail.
            (Err(error), 1..) => self.streams.close_with(stream_id, Err(error)),
            (_, TASKS_WORTH_AN_EVENT..) => self.streams.close(stream_id),
            _ if self.replay.must_end => self.streams.close(stream_id),
            _ => self.close_if_due(stream_id),
        }
        // A lost context does not run the batch's closure, which leaves the first task here.
        next.into_iter().for_each(|(job, _)| self.stage(job));

        let replayed = history.cache.replayed_steps() - replayed;
        add_to(&self.proxy.counters.replayed, replayed as usize);
        self.replay.count_run(&mut history, &progress, replayed > 0);
        // The program may be waiting for an earlier run's result before it submits the next.
        self.should_poll |= progress.len >= TASKS_WORTH_AN_EVENT;
        if progress.has_lingered_in_vain || history.natural_len != Some(progress.len) {
            history.natural_len = progress.has_lingered_in_vain.then_some(progress.len);
        }
        history.cache.set_limit(self.room());
        history.charge = Some(self.charge(history.cache.bytes()));
        history.last_used = self.memory.clock;
        self.memory.graphs.put(key, history);
    }

    /// Waits a little for a message.
    fn linger(&mut self) {
        let start = self.engine.now();
        let (mut now, mut last_busy) = (start, start);
        while now - last_busy < LINGER_NANOS.0 && now - start < LINGER_NANOS.1 && !self.read_inbox()
        {
            std::hint::spin_loop();
            now = self.engine.now();
            if self.engine.is_sweeping.load(Ordering::Relaxed) {
                last_busy = now;
            }
        }
    }

    /// Takes the task that continues a run, unless that ends here.
    #[inline]
    fn take_next_member(
        &mut self,
        progress: &mut Progress,
        is_urgent_run: bool,
        lingers: bool,
    ) -> Option<(Job, Member)> {
        self.advance();
        self.read_inbox();
        let can_go_on = |it: &Self| {
            it.can_stage() && !it.replay.must_end && it.streams.deferred_receipts.is_none()
        };
        if self.queue.is_empty() && lingers && self.holds_work_back && can_go_on(self) {
            self.linger();
            progress.has_lingered_in_vain = self.queue.is_empty();
        }
        let job = &self.queue.peek().filter(|_| can_go_on(self))?.0;
        let is_alike = is_internal(job) || is_urgent(job) == is_urgent_run;
        let member = self.as_member(job).filter(|_| is_alike)?;
        if progress.reaches(FULL_RUN) {
            self.replay.add_anchor(member.key);
            return None;
        }
        if progress.reaches(LONG_RUN) && self.replay.anchors.contains(&member.key) {
            return None;
        }
        job.set_assigned_device(Some(self.index));
        self.queue.pop().map(|top| (top.0, member))
    }
}
