//! The one way in for work.
//!
//! [`Stream::submit`] takes the work and the memory that it uses. It refuses overlapping uses, records
//! the work or else runs it, orders it after whatever it conflicts with on other streams, and passes
//! statuses and poison from what it reads to what it writes.

use std::sync::atomic::Ordering;
use std::{mem, slice};

use super::host_function::collect_failures;
use super::{Shared, Stream};
use crate::backend::{Command, Queue};
use crate::core::Kernel;
use crate::core::guard::Watch;
use crate::core::launch::CheckedLaunch;
use crate::core::memory::{Use, refuse_overlap};
use crate::core::recording::{self, Recording};
use crate::core::status::{self, PoisonUse, PoisonUses, journal};
use crate::order::ledger::{self, Waits};
use crate::order::{Access, BatchingQueue, Point, Timeline};
use crate::{Error, ErrorKind, Result};

/// How many other streams [`Awaited`] remembers. Forgetting one costs only a repeated wait.
const REMEMBERED: usize = 32;

/// What an operation does.
pub(crate) enum Work<'a> {
    /// It is only ordered, and passes statuses on, as if it made its uses.
    Nothing,
    Command(&'a dyn Command),
    Launch(&'a CheckedLaunch<'a>),
    Replay(&'a Recording),
    /// Work that involves the host, and so cannot be recorded or held back.
    Immediate {
        /// Ledger entries that order it, beside those of its uses, and that carry no status.
        entries: &'a [Access],
        run: &'a mut dyn FnMut(&dyn Queue) -> Result<Queued>,
    },
}

/// How work has left the queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queued {
    Running,
    /// It gets an event at once, since a late one would keep other streams from overlapping with it.
    RunningLong,
    /// The queue is idle, and has nothing to report.
    Finished,
}

impl Stream {
    /// Runs or records `work` as one operation that makes these uses.
    ///
    /// # Safety
    /// The work is of this stream's context. Each time that it runs, it touches only these regions,
    /// each as its mode allows, and memory that the caller keeps valid and orders by `entries`. It says
    /// [`Finished`](Queued::Finished) only after a wait for the queue.
    #[inline]
    pub(crate) unsafe fn submit(&self, uses: &[Use<'_>], work: Work<'_>) -> Result<()> {
        // SAFETY: the caller promises all that it asks of work with no watch.
        unsafe { self.submit_watched(uses, work, None) }
    }

    /// The same for work that may have guarded launches.
    ///
    /// # Safety
    /// As for [`submit`](Self::submit). The watch is of this context, and a graph's mailbox is among the uses.
    #[inline]
    pub(in crate::core) unsafe fn submit_watched(
        &self,
        uses: &[Use<'_>],
        work: Work<'_>,
        watch: Option<Watch>,
    ) -> Result<()> {
        // A graph's steps were checked one by one, and may use two handles on the same memory in turn.
        if !matches!(work, Work::Nothing | Work::Replay(_)) {
            refuse_overlap(uses)?;
        }
        if recording::is_recording_here() && !matches!(work, Work::Nothing | Work::Immediate { .. })
        {
            recording::refuse_if_enclosing(self)?;
        }
        match self.recorder() {
            Some(_) if matches!(work, Work::Immediate { .. }) => self.refuse_if_recording(),
            Some(recorder) => recorder.record(uses, &work),
            // SAFETY: the caller promises that the work keeps to these uses.
            None => unsafe { self.execute(uses, work, watch) },
        }?;
        let mut fallible = uses.iter().filter_map(|it| it.status_of);
        fallible.try_for_each(|allocation| status::mark_maybe_failed(self, allocation))
    }

    /// An operation that does nothing, and is ordered as if it made these uses. What it overwrites
    /// loses its status.
    pub(crate) fn declare(&self, uses: &[Use<'_>]) -> Result<()> {
        // SAFETY: it touches no memory.
        unsafe { self.submit(uses, Work::Nothing) }
    }

    /// # Safety
    /// The work keeps to these uses, as [`submit_watched`](Self::submit_watched) asks. The stream is not recording.
    unsafe fn execute(
        &self,
        uses: &[Use<'_>],
        work: Work<'_>,
        mut watch: Option<Watch>,
    ) -> Result<()> {
        if recording::is_recording_here() {
            recording::refuse_write_beside_body(uses)?;
        }
        status::pass_on(self, uses)?;
        let (kernels, entries) = match work {
            Work::Launch(launch) => (slice::from_ref(launch.kernel), &[][..]),
            Work::Replay(recording) => (recording.kernels(), &[][..]),
            Work::Immediate { entries, .. } => (&[][..], entries),
            Work::Nothing | Work::Command(_) => (&[][..], &[][..]),
        };
        let callbacks = match work {
            Work::Command(command) => command.callback().map_or(&[][..], slice::from_ref),
            Work::Replay(recording) => recording.callbacks(),
            _ => &[],
        };
        let modules = kernels.iter().map(|kernel| kernel.module().access(false));
        let accesses = uses.iter().filter_map(Use::access).chain(modules);
        self.enter(accesses.chain(entries.iter().copied()), |operation| {
            kernels.iter().for_each(|kernel| kernel.0.last_launch.set(operation.clock));
            // SAFETY: the work keeps to its uses, which the ledger now keeps alive with its modules. The
            // journal keeps the watch until the work has ended.
            let mut outcome = unsafe {
                match &mut watch {
                    Some(watch) => {
                        watch.around(self, operation.queue, || start(work, operation.queue))
                    }
                    None => start(work, operation.queue),
                }
            };
            let mut host_fault = None;
            if !callbacks.is_empty() {
                self.0.last_host_call.store(operation.number, Ordering::Relaxed);
                let point = self.point(operation.number);
                match collect_failures(operation.queue.flushed_quietly(), callbacks, point) {
                    Ok(fault) => host_fault = Some(fault),
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
            if self.context().survives_faults() {
                let poisoned = self.poison_uses(uses, kernels);
                // The call after a launch also takes its fault, which the next operation would otherwise get.
                if !kernels.is_empty() || poisoned.iter().any(PoisonUse::writes) {
                    let queue = operation.queue.flushed()?;
                    status::pass_on_poison(queue, poisoned, outcome.is_ok(), host_fault);
                    outcome =
                        outcome.map(|it| if it == Queued::Finished { Queued::Running } else { it });
                }
            } else if watch.is_some() || host_fault.is_some() || self.may_meet_poison(uses, kernels)
            {
                let poisoned = self.poison_uses(uses, kernels);
                if watch.is_some() || poisoned.iter().any(PoisonUse::writes) {
                    let point = self.point(operation.number);
                    // SAFETY: this is the operation that the watch was given to.
                    unsafe { journal::add(point, poisoned, outcome.is_ok(), watch, host_fault) };
                }
            }
            outcome.map(|queued| operation.queued = queued)
        })
    }

    #[inline]
    fn may_meet_poison(&self, uses: &[Use<'_>], kernels: &[Kernel]) -> bool {
        let is_suspect = |it: &Use<'_>| it.region.allocation.may_have_poison();
        uses.iter().any(is_suspect)
            || kernels.iter().any(Kernel::may_meet_poison)
            || (!kernels.is_empty() && self.exported().iter().any(|it| is_suspect(&it.as_use())))
    }

    #[inline(never)]
    fn poison_uses(&self, uses: &[Use<'_>], kernels: &[Kernel]) -> PoisonUses {
        let mut all = PoisonUses::new();
        uses.iter().filter_map(PoisonUse::of).for_each(|it| all.push(it));
        kernels.iter().flat_map(Kernel::poison_uses).for_each(|it| all.push(it.clone()));
        if !kernels.is_empty() {
            self.exported()
                .iter()
                .filter_map(|it| PoisonUse::of(&it.as_use()))
                .for_each(|it| all.push(it));
        }
        all
    }

    #[inline]
    pub(crate) fn refuse_if_recording(&self) -> Result<()> {
        #[cold]
        fn refusal() -> Error {
            let message = "a graph cannot record a copy of host values (as in `upload`, `to_vec` or `item`), a wait, or an event";
            Error::new(ErrorKind::InvalidInput, message)
                .note("do it on another stream, before or after the replay, or copy through a `Pinned` buffer")
        }
        if self.is_recording() { Err(refusal()) } else { Ok(()) }
    }

    /// The ordering part of [`submit`](Self::submit): numbers an operation, enters its accesses in the
    /// ledger, puts it after those that it conflicts with, and calls `start`. The core calls this
    /// directly for work that needs nothing else, such as an event.
    #[inline]
    pub(in crate::core) fn enter<T>(
        &self,
        accesses: impl Iterator<Item = Access> + Clone,
        start: impl FnOnce(&mut Operation<'_>) -> Result<T>,
    ) -> Result<T> {
        let Shared { queue, timeline, awaited, context, .. } = &*self.0;
        self.refuse_if_recording()?;
        context.check()?;
        if recording::is_recording_here() {
            recording::refuse_conflict(&mut accesses.clone())?;
        }
        let mut waits = Waits::new();
        let mut awaited = awaited.lock();
        if queue.is_forked() {
            queue.begin_operation(accesses.clone());
        }
        let number = timeline.submitted() + 1;
        // SAFETY: the stream's lock makes it the next operation, and its waits are queued below.
        let clock = unsafe { ledger::record(timeline, number, accesses, &mut waits) }?;
        let mut operation = Operation { queue, clock, number, queued: Queued::Running, timeline };
        if waits.is_empty() {
            // It owns nothing, and its destructor is a call that a launch would notice.
            mem::forget(waits);
        } else {
            context.0.health.watch(awaited.wait_for_all(queue, &waits))?;
        }
        context.0.health.watch(start(&mut operation))
    }

    /// Its latest operation.
    pub(in crate::core) fn tail(&self) -> Point {
        self.point(self.0.timeline.submitted())
    }

    pub(in crate::core) fn point(&self, op: u64) -> Point {
        Point { timeline: self.0.timeline.clone(), op }
    }
}

/// # Safety
/// The work is of the queue's context, and all that it uses stays valid until it has run.
unsafe fn start(work: Work<'_>, queue: &BatchingQueue) -> Result<Queued> {
    // SAFETY: the caller's promise of context and lifetime is all that each call asks, since a checked
    // launch and a recording's steps were vouched for when they were made.
    unsafe {
        match work {
            Work::Nothing => {}
            Work::Command(command) if command.is_long() => {
                return queue.run(command).map(|()| Queued::RunningLong);
            }
            Work::Command(command) => queue.run(command)?,
            Work::Launch(launch) => launch.start(queue)?,
            Work::Replay(recording) => recording.start(queue.flushed()?)?,
            Work::Immediate { run, .. } => return run(queue.flushed()?),
        }
    }
    Ok(Queued::Running)
}

/// An operation while it is being submitted.
pub(in crate::core) struct Operation<'a> {
    pub queue: &'a BatchingQueue,
    /// Its place among the operations of all streams.
    pub clock: u64,
    /// Its place in its own stream.
    pub number: u64,
    queued: Queued,
    timeline: &'a Timeline,
}

/// The ledger already names the operation, so it is published whatever happens.
impl Drop for Operation<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: its work has been queued or refused, and it is dropped before the stream's lock.
        unsafe { self.timeline.publish(self.number) };
        if self.queued == Queued::Finished {
            // SAFETY: whoever submitted it promised to say so only after a wait for the queue.
            unsafe { self.timeline.note_finished(self.number) };
        } else if (self.queued == Queued::RunningLong || self.timeline.wants_mark(self.number))
            && !self.queue.is_batching()
        {
            self.timeline.mark();
        }
    }
}

/// The last operation of each other stream that this one already waits for, by timeline id.
#[derive(Default)]
pub(super) struct Awaited(Vec<(u64, u64)>);

impl Awaited {
    /// Puts the queue's later work after each point. The ledger now counts on this order, so one
    /// failure must not skip the other waits.
    #[cold]
    fn wait_for_all(&mut self, queue: &BatchingQueue, points: &[Point]) -> Result<()> {
        let mut outcome = Ok(());
        for point in points {
            outcome =
                outcome.and(self.wait_for(queue, point).inspect_err(|_| point.wait_quietly()));
        }
        outcome
    }

    fn wait_for(&mut self, queue: &BatchingQueue, point: &Point) -> Result<()> {
        let id = point.timeline.id();
        if self.0.iter().any(|&(other, op)| other == id && op >= point.op) {
            return Ok(());
        }
        let Some((op, event)) = point.event_for_overlap()? else { return Ok(()) };
        if !queue.unflushed().wait(&event)? {
            point.wait()?;
        }
        self.0.retain(|&(other, _)| other != id);
        if self.0.len() == REMEMBERED {
            self.0.remove(0);
        }
        self.0.push((id, op));
        Ok(())
    }
}
