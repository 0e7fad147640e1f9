//! A line of jobs that run in order, on whichever thread gets to them first.
//!
//! A thread that waits for the line runs its jobs itself, up to the one that it waits for. Otherwise
//! a background thread does. After recent work that thread naps instead of sleeping, and nobody
//! wakes it, so that a launch followed by a wait costs no system call.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::event::Failures;
use crate::backend::Progress;
use crate::{Error, ErrorKind, Result};

/// Submission waits beyond this many jobs, as it does on a GPU.
const CAPACITY: u64 = 1024;
const NAP: Duration = Duration::from_micros(250);
/// The background thread ends after this many naps with no new job.
const NAPS: u32 = 200;

/// A job gets the line's unreported failures, and may return more.
pub(super) type Job = Box<dyn FnOnce(&Failures) -> Failures + Send>;

pub(super) struct Line {
    state: Mutex<State>,
    /// Signalled when a job ends.
    progressed: Condvar,
    /// Signalled to cut the background thread's nap short.
    nudged: Condvar,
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
    fault: Option<Error>,
}

impl Line {
    pub fn new(orphans: Arc<Mutex<Failures>>) -> Arc<Self> {
        let (progressed, nudged) = Default::default();
        Arc::new(Self { state: Mutex::default(), progressed, nudged, orphans })
    }

    /// Adds a job, and gives its number.
    pub fn push(self: &Arc<Self>, job: Job) -> u64 {
        self.push_with(|| job)
    }

    /// The same, where no wait for the line can come between making the job and adding it.
    pub fn push_with(self: &Arc<Self>, job: impl FnOnce() -> Job) -> u64 {
        let mut state = self.state.lock();
        state.jobs.push_back(job());
        state.submitted += 1;
        let number = state.submitted;
        if !state.has_thread {
            let line = self.clone();
            let thread = thread::Builder::new().name("cudrive-stream".into());
            state.has_thread = thread.spawn(move || line.serve()).is_ok();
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

    /// Waits for job `number` from inside another line's job, where running jobs could nest deeply.
    pub fn await_job(&self, number: u64) {
        let mut state = self.state.lock();
        while state.finished < number {
            self.nudged.notify_one();
            self.progressed.wait(&mut state);
        }
    }

    /// Gets the background thread going, because someone is watching.
    pub fn nudge(&self) {
        self.nudged.notify_one();
    }

    pub fn poll(&self) -> Progress {
        let state = self.state.lock();
        if state.finished < state.submitted {
            self.nudge();
            Progress::Running
        } else {
            state.failures.progress()
        }
    }

    pub fn report(&self) -> Result<()> {
        self.state.lock().failures.report()
    }

    pub fn take_fault(&self) -> Option<Error> {
        self.state.lock().fault.take()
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
            // Whoever waits for this line must hear of a panic, or would wait for ever.
            panic::catch_unwind(AssertUnwindSafe(|| job(&earlier))).unwrap_or_else(|_| {
                let message = "the CPU device panicked, which is a bug in cudrive";
                Failures::of(Err(Error::new(ErrorKind::KernelFault, message)))
            })
        });
        let fault = later.arise_on(self);
        state.fault = state.fault.take().or(fault);
        state.failures.extend(later);
        state.running = false;
        state.finished += 1;
        self.progressed.notify_all();
        true
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        let (mut naps, mut seen) = (0, state.submitted);
        while naps < NAPS || state.finished < state.submitted {
            if self.run_one(&mut state) {
                continue;
            }
            if naps >= NAPS {
                // Another thread is in a long job, and may leave the later ones to us.
                self.progressed.wait(&mut state);
            } else {
                self.nudged.wait_for(&mut state, NAP);
            }
            naps = if state.submitted == seen { naps + 1 } else { 0 };
            seen = state.submitted;
        }
        state.has_thread = false;
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.orphans.lock().extend(std::mem::take(&mut self.state.get_mut().failures));
    }
}
