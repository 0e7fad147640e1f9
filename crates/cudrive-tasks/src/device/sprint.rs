//! Issuing like tiny tasks back to back.
//!
//! A launch runs so much of the driver that it leaves the runtime's code cold, and the other way
//! round. So for a run of one codelet's tasks, the binding is done first, then all the launches, and
//! then the bookkeeping. The run is of tasks that are ready together, or of a chain on the same data.

use std::sync::Arc;

use cudrive::Completion;

use super::issue::{Bound, call};
use super::lanes::{Flight, QUICK, Work};
use super::port::count;
use super::{AHEAD, Driver, MAX_IN_FLIGHT};
use crate::cluster::Mode;
use crate::engine::{Job, Jobs, Kind, Ranked};
use crate::error::Mishap;

const LENGTH: usize = 32;

/// Kept between runs, for its memory.
#[derive(Default)]
pub(super) struct Sprint {
    jobs: Vec<Job>,
    /// One for each task, or one for a whole chain.
    bounds: Vec<Bound>,
    /// On the CPU device, the event after each task but the last.
    events: Vec<cudrive::Result<Completion>>,
}

impl Driver<'_> {
    /// Whether the task is like the one that was estimated last, and needs nothing but its launch.
    #[inline]
    fn is_plain(&self, job: &Job) -> bool {
        let is_special = job.is_traced || job.commutes || job.plan.scratch_bytes > 0;
        job.plan.kind == Kind::Call
            && job.plan.allowed == self.here
            && !is_special
            && self.recent.suits(job)
            && job.body.member().is_none()
    }

    /// The task that could run right after this one on the same slots.
    #[inline]
    fn twin_of(&self, job: &Job) -> Option<Job> {
        let next = job.follower()?;
        let mut pairs = job.accesses.iter().zip(&next.accesses);
        let is_same = job.accesses.len() == next.accesses.len()
            && pairs.all(|(a, b)| Arc::ptr_eq(&a.piece, &b.piece) && a.mode == b.mode);
        // So it fails if this one does, and need not know why.
        let reads_output = job.accesses.iter().any(|access| access.mode == Mode::ReadWrite);
        (is_same && reads_output && self.is_plain(&next)).then_some(next)
    }

    /// Follows a tiny task with those like it.
    pub(super) fn sprint(&mut self) {
        let has_room = self.lanes.tasks < MAX_IN_FLIGHT && self.lanes.nanos < AHEAD.1;
        let is_free = self.staged.is_empty()
            && self.lanes.unchecked.is_none()
            && self.engine.choice.is_empty();
        if !self.lanes.is_last_tiny || !has_room || !is_free || self.port.loss.get().is_some() {
            return;
        }
        self.advance();
        self.memory.clock += 1;
        let (mut sprint, most) = (std::mem::take(&mut self.sprint), LENGTH.min(self.recent.more));
        while sprint.jobs.len() < most
            && let Some(Ranked(job)) = self.queue.peek().filter(|top| self.is_plain(&top.0))
        {
            let mut bound = Bound::default();
            let is_bound = matches!(self.bind(job, &mut bound), Ok(true));
            if !is_bound
                || self.lanes.pick(job, job.bytes(), self.recent.nanos, bound.producer).0 != QUICK
            {
                break;
            }
            job.set_driver(Some(self.index));
            sprint.bounds.push(bound);
            sprint.jobs.extend(self.queue.pop().map(|top| top.0));
        }
        if !sprint.jobs.is_empty() {
            let outcome = self.launch_all(&mut sprint, most);
            self.account_for(&mut sprint, outcome);
        }
        self.sprint = sprint;
    }

    /// Stops after a task that fails or needs a receipt, and gives the last one's outcome.
    fn launch_all(
        &mut self,
        Sprint { jobs, bounds, events }: &mut Sprint,
        most: usize,
    ) -> Result<(), Mishap> {
        let (stream, is_chain) =
            (&self.lanes.each[QUICK].stream, jobs.len() == 1 && self.queue.is_empty());
        let mut index = 0;
        loop {
            let (job, slots) = (&jobs[index], &mut bounds[if is_chain { 0 } else { index }].slots);
            job.prefetch_successor();
            // SAFETY: the slots are bound in the task's modes. The others of the run do not conflict
            // with it, or else are before it in its chain, and have run. No other task that conflicts
            // can start before it is released, and only this thread evicts.
            let outcome = Mishap::catch(|| unsafe {
                call(&job.body, stream, slots, job.accesses.iter().map(|it| it.mode))
            });
            // SAFETY: the task may at least read each.
            let goes_on = outcome.is_ok()
                && slots
                    .iter()
                    .all(|it| it.len.is_some() && !unsafe { it.store() }.may_have_status());
            index += 1;
            if goes_on && is_chain && index < most {
                let twin = self.twin_of(job);
                jobs.extend(twin.inspect(|twin| twin.set_driver(Some(self.index))));
            }
            if !goes_on || index == jobs.len() {
                bounds.truncate(index);
                self.queue.extend(jobs.drain(index..).map(Ranked));
                return outcome;
            }
            if !self.faults_are_fatal() {
                events.push(stream.completion());
            }
        }
    }

    fn account_for(
        &mut self,
        Sprint { jobs, bounds, events }: &mut Sprint,
        outcome: Result<(), Mishap>,
    ) {
        self.recent.more -= jobs.len();
        let (is_chain, nanos) = (bounds.len() < jobs.len(), self.recent.nanos.unwrap_or_default());
        let (last, mut events) = (jobs.pop().expect("one has run"), events.drain(..));
        for (index, job) in jobs.drain(..).enumerate() {
            let bound = &mut bounds[if is_chain { 0 } else { index }];
            let doubts = std::mem::take(&mut bound.doubts);
            if is_chain {
                // The data is the next one's by now, which has run, and so must not become ready.
                bound.doubts = Jobs::from_iter([job.clone()]);
                job.release_but_follower(&mut self.ready);
            } else {
                self.commit(&job, &bound.slots, QUICK, true);
                job.release(&mut self.ready);
            }
            count(&self.port.counts.tasks, 1);
            self.lanes.push(
                QUICK,
                Work::Task(Flight { job, error: None, receipts: Vec::new() }),
                nanos,
                doubts,
                None,
            );
            events.next().into_iter().for_each(|event| self.lanes.close_with(QUICK, event));
        }
        let mut bound = bounds.pop().expect("one has run");
        bounds.clear();
        self.follow_up(last, &mut bound, (QUICK, nanos), outcome, None);
    }
}
