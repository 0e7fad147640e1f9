//! A queue of jobs that run in order, on whichever thread gets to them first.
//!
//! A thread that waits for the queue runs its jobs itself, up to the one that it waits for. Otherwise
//! a background thread does. After recent work that thread polls instead of blocking, and nobody
//! wakes it, so that a launch followed by a wait costs no system call.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, ptr, thread};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::failure::{Failure, Failures, Progress, Report};

/// Submission waits beyond this many jobs, as it does on a GPU.
const CAPACITY: u64 = 1024;
const POLL_INTERVAL: Duration = Duration::from_micros(250);
/// The background thread ends after this many polls with no new job.
const IDLE_POLLS: u32 = 200;

/// A job gets the queue's unreported failures, and may return more.
pub(super) type Job = Box<dyn FnOnce(&Failures) -> Failures + Send>;

pub(super) struct JobQueue {
    state: Mutex<State>,
    /// Signalled when a job ends.
    progressed: Condvar,
    /// Signalled to cut the background thread's wait short.
    woken: Condvar,
    orphans: Arc<Mutex<Failures>>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    submitted: u64,
    finished: u64,
    running: bool,
    has_thread: bool,
    failures: Failures,
    /// The first of its own jobs' failures since this was last taken, reported or not.
    first_failure: Option<Failure>,
}

impl JobQueue {
    pub fn new(orphans: Arc<Mutex<Failures>>) -> Arc<Self> {
        let (progressed, woken) = Default::default();
        Arc::new(Self { state: Mutex::default(), progressed, woken, orphans })
    }

    /// A number that no other live queue has.
    pub fn id(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// Adds a job, and gives its number.
    pub fn push(self: &Arc<Self>, job: Job) -> u64 {
        self.push_with(|| job)
    }

    /// The same, where no wait for the queue can come between making the job and adding it.
    pub fn push_with(self: &Arc<Self>, job: impl FnOnce() -> Job) -> u64 {
        let mut state = self.state.lock();
        state.jobs.push_back(job());
        state.submitted += 1;
        let number = state.submitted;
        if !state.has_thread {
            let queue = self.clone();
            let thread = thread::Builder::new().name("cudrive-stream".into());
            state.has_thread = thread.spawn(move || queue.serve()).is_ok();
        }
        if !state.has_thread {
            self.run_until(&mut state, number);
        } else if number - state.finished > CAPACITY {
            self.run_until(&mut state, number - CAPACITY / 2);
        }
        number
    }

    /// Waits for job `number`, running jobs here where no other thread does.
    pub fn finish(&self, number: u64) {
        self.run_until(&mut self.state.lock(), number);
    }

    /// Waits for every job so far.
    pub fn drain(&self) {
        let mut state = self.state.lock();
        let number = state.submitted;
        self.run_until(&mut state, number);
    }

    /// Waits for job `number` from inside another queue's job, where running jobs could nest deeply.
    pub fn await_job(&self, number: u64) {
        let mut state = self.state.lock();
        while state.finished < number {
            self.woken.notify_one();
            self.progressed.wait(&mut state);
        }
    }

    /// Gets the background thread going, because someone is polling.
    pub fn wake(&self) {
        self.woken.notify_one();
    }

    pub fn poll(&self) -> Progress {
        let state = self.state.lock();
        if state.finished < state.submitted {
            self.wake();
            Progress::Running
        } else {
            state.failures.progress()
        }
    }

    pub fn report(&self) -> Result<(), Report> {
        self.state.lock().failures.report()
    }

    pub fn has_failure_to_take(&self) -> bool {
        self.state.lock().first_failure.is_some()
    }

    pub fn take_failure(&self) -> Option<Failure> {
        self.state.lock().first_failure.take()
    }

    fn run_until(&self, state: &mut MutexGuard<'_, State>, number: u64) {
        while state.finished < number {
            if !self.run_one(state) {
                self.progressed.wait(state);
            }
        }
    }

    /// Runs the next job, unless there is none or another thread is at work.
    fn run_one(&self, state: &mut MutexGuard<'_, State>) -> bool {
        let Some(job) = (!state.running).then(|| state.jobs.pop_front()).flatten() else {
            return false;
        };
        state.running = true;
        let earlier = state.failures.clone();
        let later = MutexGuard::unlocked(state, || {
            // Whoever waits for this queue must hear of a panic, or would wait for ever.
            panic::catch_unwind(AssertUnwindSafe(|| job(&earlier)))
                .unwrap_or_else(|_| Failures::one(Failure::Panic))
        });
        let failure = later.attribute_to(self.id());
        state.first_failure = state.first_failure.take().or(failure);
        state.failures.extend(later);
        state.running = false;
        state.finished += 1;
        self.progressed.notify_all();
        true
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        let (mut polls, mut seen) = (0, state.submitted);
        while polls < IDLE_POLLS || state.finished < state.submitted {
            if self.run_one(&mut state) {
                continue;
            }
            if polls >= IDLE_POLLS {
                // Another thread is in a long job, and may leave the later ones to us.
                self.progressed.wait(&mut state);
            } else {
                self.woken.wait_for(&mut state, POLL_INTERVAL);
            }
            polls = if state.submitted == seen { polls + 1 } else { 0 };
            seen = state.submitted;
        }
        state.has_thread = false;
    }
}

impl Drop for JobQueue {
    fn drop(&mut self) {
        self.orphans.lock().extend(std::mem::take(&mut self.state.get_mut().failures));
    }
}

impl fmt::Debug for JobQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobQueue").finish_non_exhaustive()
    }
}
