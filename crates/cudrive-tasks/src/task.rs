//! Waiting for one task.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::engine::{Engine, Job, Role, announce_wait, require_none_waits, watch_for};
use crate::{Error, Result};

/// A submitted task, to wait for or to await on any executor. Dropping it does not cancel the task.
///
/// ```
/// # use cudrive_tasks::{Codelet, Runtime};
/// let runtime = Runtime::new()?;
/// let hello = Codelet::<()>::new("hello").cpu(|()| Ok(println!("hello")));
/// runtime.submit(&hello, ())?.wait()?;
/// pollster::block_on(runtime.submit(&hello, ())?)?;
/// # Ok::<(), cudrive_tasks::Error>(())
/// ```
pub struct Task {
    of: Of,
    /// The waker that it has left with its task.
    waker: Option<Waker>,
}

#[derive(Clone)]
enum Of {
    /// With how long to watch before sleeping.
    Here(Job, Duration),
    /// A step that is passed over here, and the process that runs it, if any does.
    Elsewhere(Arc<Engine>, u64, Option<usize>),
    Recorded,
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A waker that unparks this thread.
pub(crate) fn unparker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}

impl Task {
    #[inline]
    pub(crate) fn here(job: Job, patience: Duration) -> Self {
        Self { of: Of::Here(job, patience), waker: None }
    }

    pub(crate) fn elsewhere(engine: Arc<Engine>, step: u64, runner: Option<usize>) -> Self {
        Self { of: Of::Elsewhere(engine, step, runner), waker: None }
    }

    pub(crate) fn recorded() -> Self {
        Self { of: Of::Recorded, waker: None }
    }

    /// `None` unless it runs in this process.
    pub(crate) fn job(&self) -> Option<&Job> {
        if let Of::Here(job, _) = &self.of { Some(job) } else { None }
    }

    /// Whether it has ended, well or badly. This does not wait.
    pub fn is_done(&self) -> bool {
        self.outcome(Waker::noop()).is_ready()
    }

    /// Waits until it has ended, on the device too, and reports its failure.
    pub fn wait(&self) -> Result<()> {
        self.wait_unseen().inspect_err(|error| self.mark_seen(error))
    }

    /// Notes that the program is being given its failure, unless the wait itself was refused.
    #[cold]
    fn mark_seen(&self, error: &Error) {
        match &self.of {
            Of::Here(job, _) if error.origin().is_some() => job.mark_seen(),
            Of::Elsewhere(engine, ..) => engine.mark_seen(error),
            _ => {}
        }
    }

    /// As [`wait`](Self::wait), for a caller that may not pass the error on.
    pub(crate) fn wait_unseen(&self) -> Result<()> {
        let (runtime, patience) = match &self.of {
            Of::Here(job, patience) => (Some(job.runtime), *patience),
            Of::Elsewhere(engine, ..) => (Some(engine.id), engine.patience),
            Of::Recorded => (None, Duration::ZERO),
        };
        if let Some(role @ Role::Worker(_)) =
            runtime.and_then(Role::current).filter(|_| !self.is_done())
        {
            return Err(role.refusal("wait for a task"));
        }
        let waker =
            if watch_for(patience, || self.is_done()) { Waker::noop().clone() } else { unparker() };
        let mut task = self.clone();
        loop {
            match task.poll_unseen(&waker) {
                Poll::Ready(outcome) => return outcome,
                Poll::Pending => thread::park(),
            }
        }
    }

    fn poll_unseen(&mut self, waker: &Waker) -> Poll<Result<()>> {
        if let Of::Here(job, _) = &self.of
            && job.watch(waker, self.waker.as_ref())
        {
            self.waker = Some(waker.clone());
            return announce_wait(job)
                .map_or_else(|error| Poll::Ready(Err(error)), |()| Poll::Pending);
        }
        let outcome = self.outcome(waker);
        if let (Of::Elsewhere(engine, ..), Poll::Pending) = (&self.of, &outcome) {
            require_none_waits(engine.id)?;
        }
        outcome
    }

    fn outcome(&self, waker: &Waker) -> Poll<Result<()>> {
        match &self.of {
            Of::Here(job, _) => job.outcome().map_or(Poll::Pending, Poll::Ready),
            Of::Elsewhere(_, _, None) => Poll::Ready(Ok(())),
            Of::Elsewhere(engine, step, Some(runner)) => {
                let router = engine.router.as_ref().expect("a router sent it elsewhere");
                router.poll_elsewhere(*step, *runner, &mut Context::from_waker(waker))
            }
            Of::Recorded => {
                Poll::Ready(Err(Error::invalid("a recorded task cannot be waited for")
                    .note("replay its section, and wait for its data")))
            }
        }
    }
}

impl Future for Task {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let outcome = ready!(self.poll_unseen(context.waker()));
        Poll::Ready(outcome.inspect_err(|error| self.mark_seen(error)))
    }
}

impl Clone for Task {
    fn clone(&self) -> Self {
        Self { of: self.of.clone(), waker: None }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.of {
            Of::Here(job, _) => write!(f, "Task({}, `{}`)", job.step, job.name()),
            Of::Elsewhere(_, step, _) => write!(f, "Task({step}, elsewhere)"),
            Of::Recorded => f.write_str("Task(recorded)"),
        }
    }
}
