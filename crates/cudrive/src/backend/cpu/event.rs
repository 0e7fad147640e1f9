//! Events on the CPU device, and the failures that they carry.
//!
//! A kernel's failure passes to everything ordered after it, on any stream, until one wait on the
//! host has reported it. The context stays usable.

use std::any::Any;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::worker::{Job, Line};
use crate::backend::{Event, Progress};
use crate::{Error, Result, fork};

/// How many unreported failures a line keeps: the earliest ones, and the latest.
const KEPT: usize = 64;

struct Failure {
    error: Error,
    reported: AtomicBool,
    /// The address of the line whose job failed.
    home: OnceLock<usize>,
    taken: AtomicBool,
}

/// The failures that lie before some point, the earliest first.
#[derive(Clone, Default)]
pub(super) struct Failures(Vec<Arc<Failure>>);

impl Failures {
    pub fn of(outcome: Result<()>) -> Self {
        let failure = |error| {
            let (reported, home, taken) = Default::default();
            Arc::new(Failure { error, reported, home, taken })
        };
        Self(outcome.err().map(failure).into_iter().collect())
    }

    /// Makes those that have just happened this line's own, and gives the first of them.
    pub fn arise_on(&self, line: &Line) -> Option<Error> {
        let new = self.0.iter().filter(|it| it.home.set(ptr::from_ref(line).addr()).is_ok());
        new.map(|it| it.error.clone()).reduce(|first, _| first)
    }

    /// The earliest of a line's own that has not been taken, reported or not. The others go with it.
    fn take(&self, line: &Line) -> Option<Error> {
        let own = self.0.iter().filter(|it| it.home.get() == Some(&ptr::from_ref(line).addr()));
        let new: Vec<_> = own.filter(|it| !it.taken.swap(true, Ordering::Relaxed)).collect();
        new.first().map(|it| it.error.clone())
    }

    /// Adds later ones, and forgets those that have been reported.
    pub fn extend(&mut self, later: Self) {
        self.0.retain(|failure| !failure.reported.load(Ordering::Relaxed));
        for failure in later.0 {
            if !self.0.iter().any(|known| Arc::ptr_eq(known, &failure)) {
                self.0.truncate(KEPT - 1);
                self.0.push(failure);
            }
        }
    }

    /// The earliest that nobody has heard of. The others count as reported with it.
    pub fn report(&self) -> Result<()> {
        let mut new = self.0.iter().filter(|it| !it.reported.swap(true, Ordering::Relaxed));
        let Some(first) = new.next() else { return Ok(()) };
        Err(match new.count() {
            0 => first.error.clone(),
            _ => first.error.clone().note("later work failed too"),
        })
    }

    /// The state of finished work that carries these.
    pub fn progress(&self) -> Progress {
        let is_pending = self.0.iter().any(|failure| !failure.reported.load(Ordering::Relaxed));
        if is_pending { Progress::Failed } else { Progress::Done }
    }
}

struct Outcome {
    at: Instant,
    failures: Failures,
}

pub(super) struct CpuEvent {
    line: Arc<Line>,
    job: u64,
    outcome: Arc<OnceLock<Outcome>>,
}

impl CpuEvent {
    pub fn record(line: &Arc<Line>) -> Self {
        let outcome = Arc::new(OnceLock::new());
        let slot = outcome.clone();
        let was_idle = line.poll() != Progress::Running;
        let job = line.push(Box::new(move |failures| {
            slot.get_or_init(|| Outcome { at: Instant::now(), failures: failures.clone() });
            Failures::default()
        }));
        if was_idle {
            line.finish(job);
        }
        Self { line: line.clone(), job, outcome }
    }

    /// A job for another line, which waits for this event and takes on its failures.
    pub fn barrier(&self) -> Job {
        let (line, job, outcome) = (self.line.clone(), self.job, self.outcome.clone());
        Box::new(move |_| {
            line.await_job(job);
            outcome.get().map(|outcome| outcome.failures.clone()).unwrap_or_default()
        })
    }
}

impl Event for CpuEvent {
    fn raw(&self) -> Option<*mut c_void> {
        None
    }

    fn poll(&self) -> Progress {
        if let Some(outcome) = self.outcome.get() {
            return outcome.failures.progress();
        }
        self.line.nudge();
        Progress::Running
    }

    fn synchronize(&self) -> Result<()> {
        self.settle();
        self.outcome.get().map_or(Ok(()), |outcome| outcome.failures.report())
    }

    fn take_fault(&self) -> Option<Error> {
        self.outcome.get()?.failures.take(&self.line)
    }

    fn settle(&self) {
        if !fork::in_child() {
            self.line.finish(self.job);
        }
    }

    fn since(&self, start: &dyn Event) -> Result<Duration> {
        let start =
            (start as &dyn Any).downcast_ref::<Self>().and_then(|start| start.outcome.get());
        let times = start.zip(self.outcome.get());
        Ok(times.map(|(start, end)| end.at.saturating_duration_since(start.at)).unwrap_or_default())
    }
}
