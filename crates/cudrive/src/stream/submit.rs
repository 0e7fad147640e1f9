//! The one way that work enters a stream: numbered, entered in the ledger, and put after whatever
//! it conflicts with on other streams.

use std::mem;
use std::sync::Arc;

use super::{Shared, Stream};
use crate::backend::{Command, Event, Queue};
use crate::graph::{self, Step};
use crate::memory::{self, Exposure, Exposures, Use};
use crate::order::ledger::{self, Waits};
use crate::order::{Access, BatchingQueue, Point, Timeline};
use crate::{Error, ErrorKind, Kernel, Result};

/// How many other streams [`Seen`] remembers. Forgetting one costs only a repeated wait.
const REMEMBERED: usize = 32;
/// A copy of at least this many bytes records its event at once, so that others can overlap it.
pub(crate) const MARKED_BYTES: usize = 256 << 10;

/// The last operation of each other stream that this one already waits for, by timeline id.
#[derive(Default)]
pub(super) struct Seen(Vec<(u64, u64)>);

impl Seen {
    fn covers(&self, point: &Point) -> bool {
        self.0.iter().any(|&(id, op)| id == point.timeline.id() && op >= point.op)
    }

    fn note(&mut self, id: u64, op: u64) {
        self.0.retain(|&(other, _)| other != id);
        if self.0.len() == REMEMBERED {
            self.0.remove(0);
        }
        self.0.push((id, op));
    }
}

/// An operation while it is being submitted.
pub(crate) struct Operation<'a> {
    pub queue: &'a BatchingQueue,
    /// Its place among the operations of all streams.
    pub clock: u64,
    /// Set this to record an event at once, where a late one would cost overlap.
    pub mark: bool,
    /// Set this if the queue was idle at the end, with nothing to report.
    pub finished: bool,
    timeline: &'a Timeline,
    op: u64,
}

impl Operation<'_> {
    /// Makes this operation and later ones wait for an event of any device.
    pub fn wait_for(
        &self,
        event: &Arc<dyn Event>,
        on_host: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if self.queue.unflushed().wait(event)? { Ok(()) } else { on_host() }
    }

    pub fn number(&self) -> u64 {
        self.op
    }
}

/// The ledger already names the operation, so it is published whatever happens.
impl Drop for Operation<'_> {
    #[inline]
    fn drop(&mut self) {
        self.timeline.publish(self.op);
        if self.finished {
            self.timeline.note_finished(self.op);
        } else if (self.mark || self.timeline.wants_mark(self.op)) && !self.queue.is_batching() {
            self.timeline.mark();
        }
    }
}

impl Stream {
    /// Runs a command as one operation with these uses, or records it.
    ///
    /// # Safety
    /// The command touches only these regions, each as its mode allows, and is otherwise sound as
    /// [`Command::run`] says. Only regions of different buffers are checked for overlap here.
    #[inline]
    pub(crate) unsafe fn issue(&self, uses: &[Use<'_>], command: Command) -> Result<()> {
        self.refuse_if_enclosing()?;
        memory::refuse_overlap(uses)?;
        if let Some(recorder) = self.recorder() {
            return recorder.push(uses, Some(Step::Command(command.into())));
        }
        self.run(uses, &[], |operation| {
            if let Command::Copy { rows, .. } = command {
                operation.mark = rows.width * rows.height >= MARKED_BYTES;
            }
            // SAFETY: the caller vouches for the command, and the ledger keeps its regions alive.
            unsafe { operation.queue.run(&command) }
        })
    }

    /// As [`issue`](Self::issue), for work that no command describes. It must not wait.
    pub(crate) fn enqueue(
        &self,
        uses: &[Use<'_>],
        work: impl Fn(&dyn Queue) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.refuse_if_enclosing()?;
        memory::refuse_overlap(uses)?;
        match self.recorder() {
            Some(recorder) => recorder.push(uses, Some(Step::Work(Arc::new(work)))),
            None => self.run(uses, &[], |operation| work(operation.queue.flushed()?)),
        }
    }

    /// An operation that does nothing, and is ordered as if it made these uses.
    pub(crate) fn note_uses(&self, uses: &[Use<'_>]) -> Result<()> {
        match self.recorder() {
            Some(recorder) => recorder.push(uses, None),
            None => self.run(uses, &[], |_| Ok(())),
        }
    }

    /// The same, which also tells the queue something, now or in each replay.
    pub(crate) fn note_uses_with(
        &self,
        uses: &[Use<'_>],
        tell: impl Fn(&dyn Queue) + Send + Sync + 'static,
    ) -> Result<()> {
        let work = move |queue: &dyn Queue| {
            tell(queue);
            Ok(())
        };
        match self.recorder() {
            Some(recorder) => recorder.push(uses, Some(Step::Work(Arc::new(work)))),
            None => self.run(uses, &[], |operation| work(operation.queue.unflushed())),
        }
    }

    /// Runs `work` as one operation that makes these uses and launches these kernels. What it writes
    /// gets the statuses and the damage of what it reads.
    #[inline]
    pub(crate) fn run(
        &self,
        uses: &[Use<'_>],
        kernels: &[Kernel],
        work: impl FnOnce(&mut Operation<'_>) -> Result<()>,
    ) -> Result<()> {
        if graph::is_recording_here() {
            graph::refuse_write_beside_body(uses)?;
        }
        self.pass_on_status(uses)?;
        let modules = kernels.iter().map(|kernel| kernel.module().access(false));
        self.submit(uses.iter().filter_map(Use::access).chain(modules), |operation| {
            kernels.iter().for_each(|kernel| kernel.0.last_launch.set(operation.clock));
            let outcome = work(operation);
            if self.context().survives_faults() {
                let exposures = self.exposures(uses, kernels);
                memory::pass_on_damage(operation.queue.flushed()?, exposures, outcome.is_ok());
            }
            outcome
        })
    }

    #[inline(never)]
    fn exposures(&self, uses: &[Use<'_>], kernels: &[Kernel]) -> Exposures {
        let mut all: Exposures = uses.iter().filter_map(Exposure::of).collect();
        all.extend(kernels.iter().map(|kernel| Exposure::of_target(kernel.module().damage(false))));
        if !kernels.is_empty() {
            all.extend(self.0.exports.lock().iter().map(|(_, export)| export.clone()));
        }
        all
    }

    #[inline]
    pub(crate) fn refuse_if_recording(&self) -> Result<()> {
        #[cold]
        fn refusal() -> Error {
            let message =
                "a graph cannot record a copy to or from a slice, an event, or a wait on the host";
            Error::new(ErrorKind::InvalidInput, message)
                .note("do it on another stream, before or after the replay, or copy through a `Pinned` buffer")
        }
        if self.is_recording() { Err(refusal()) } else { Ok(()) }
    }

    /// Runs `enqueue` as one operation that makes these accesses.
    #[inline]
    pub(crate) fn submit<T>(
        &self,
        accesses: impl Iterator<Item = Access> + Clone,
        enqueue: impl FnOnce(&mut Operation<'_>) -> Result<T>,
    ) -> Result<T> {
        let Shared { queue, timeline, seen, context, .. } = &*self.0;
        self.refuse_if_recording()?;
        context.0.health.check()?;
        if graph::is_recording_here() {
            graph::refuse_conflict(&mut accesses.clone())?;
        }
        let mut waits = Waits::new();
        let mut seen = seen.lock();
        let op = timeline.submitted() + 1;
        let clock = ledger::record(timeline, op, accesses, &mut waits)?;
        let mut operation = Operation { queue, clock, mark: false, finished: false, timeline, op };
        if waits.is_empty() {
            // It owns nothing, and its destructor is a call that a launch would notice.
            mem::forget(waits);
        } else {
            context.0.health.watch(follow(&operation, &waits, &mut seen))?;
        }
        context.0.health.watch(enqueue(&mut operation))
    }

    /// Its latest operation.
    pub(crate) fn tail(&self) -> Point {
        self.point(self.0.timeline.submitted())
    }

    pub(crate) fn point(&self, op: u64) -> Point {
        Point { timeline: self.0.timeline.clone(), op }
    }
}

/// Puts the operation after each point. The ledger now counts on this order, so one failure must
/// not skip the other waits.
#[cold]
fn follow(operation: &Operation<'_>, waits: &[Point], seen: &mut Seen) -> Result<()> {
    let mut follow_one = |point: &Point| {
        if !seen.covers(point)
            && let Some((op, event)) = point.event_for_overlap()?
        {
            operation.wait_for(&event, || point.wait())?;
            seen.note(point.timeline.id(), op);
        }
        Ok(())
    };
    let mut outcome = Ok(());
    for point in waits {
        outcome = outcome.and(follow_one(point).inspect_err(|_| point.settle()));
    }
    outcome
}
