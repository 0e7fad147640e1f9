//! Batches consecutive tiny tasks of one codelet.
//!
//! A launch runs so much driver code that it pushes the runtime's code out of the instruction
//! cache, and the other way round. So a batch binds all its tasks first, then launches them all,
//! and then does the bookkeeping. Its tasks are either ready together, or form a chain on the same
//! data.

use std::sync::Arc;

use cudrive::Completion;

use super::issue::run_body;
use super::stage::BoundArgs;
use super::streams::{InFlightTask, TINY_TASKS, Work};
use super::{DeviceWorker, LOOKAHEAD, MAX_IN_FLIGHT};
use crate::engine::{ByPriority, Job, Jobs, TaskKind, add_to};
use crate::error::{Result, UserFailure};
use crate::model::Mode;

const MAX_BATCH_LEN: usize = 32;

/// The tasks of one batch. It is kept between batches to reuse its allocations.
#[derive(Default)]
pub(super) struct LaunchBatch {
    jobs: Vec<Job>,
    /// One for each task, or one for a whole chain.
    bounds: Vec<BoundArgs>,
    /// The event after each task but the last, if the device survives faults.
    events: Vec<cudrive::Result<Completion>>,
    /// The number of the last operation of each task but the last.
    ends: Vec<u64>,
}

impl DeviceWorker<'_> {
    /// Whether the task is like the last one estimated, and needs nothing but its launch.
    #[inline]
    fn is_batchable(&self, job: &Job) -> bool {
        let is_special = job.is_traced || job.commutes || job.spec.scratch_bytes > 0;
        job.spec.kind == TaskKind::Call
            && job.spec.allowed == self.here
            && !is_special
            && job
                .body
                .profile()
                .is_some_and(|it| self.cached_estimate.applies_to(job, it, job.bytes()))
            && job.body.series_task().is_none()
    }

    /// The task that could run right after this one on the same slots.
    #[inline]
    fn next_in_chain(&self, job: &Job) -> Option<Job> {
        let next = job.chained_successor()?;
        let mut pairs = job.accesses.iter().zip(&next.accesses);
        let is_same = job.accesses.len() == next.accesses.len()
            && pairs.all(|(a, b)| Arc::ptr_eq(&a.piece, &b.piece) && a.mode == b.mode);
        // The next task then reads this one's output, so a failure here fails it in the usual way.
        let reads_output = job.accesses.iter().any(|access| access.mode == Mode::ReadWrite);
        (is_same && reads_output && self.is_batchable(&next)).then_some(next)
    }

    /// If the last task issued was tiny, issues a batch of tasks like it.
    pub(super) fn issue_launch_batch(&mut self) {
        let has_room = self.streams.tasks < MAX_IN_FLIGHT && self.streams.nanos < LOOKAHEAD.1;
        let is_free = self.staged.is_empty()
            && self.streams.deferred_receipts.is_none()
            && self.engine.placement.is_empty();
        if !self.streams.is_last_tiny || !has_room || !is_free || self.proxy.loss.get().is_some() {
            return;
        }
        self.advance();
        self.memory.clock += 1;
        let (mut batch, most) = (
            std::mem::take(&mut self.launch_batch),
            MAX_BATCH_LEN.min(self.cached_estimate.reuses_left),
        );
        while batch.jobs.len() < most
            && let Some(ByPriority(job)) = self.queue.peek().filter(|top| self.is_batchable(&top.0))
        {
            let mut bound = BoundArgs::default();
            let is_bound = matches!(self.bind(job, &mut bound), Ok(true));
            if !is_bound
                || self.streams.pick(job, job.bytes(), self.cached_estimate.nanos, bound.producer).0
                    != TINY_TASKS
            {
                break;
            }
            job.set_assigned_device(Some(self.index));
            batch.bounds.push(bound);
            batch.jobs.extend(self.queue.pop().map(|top| top.0));
        }
        if !batch.jobs.is_empty() {
            let outcome = self.launch_all(&mut batch, most);
            self.finish_batch(&mut batch, outcome);
        }
        self.launch_batch = batch;
    }

    /// Launches the tasks, stopping after one that fails or needs a receipt. Returns the last one's
    /// outcome.
    fn launch_all(
        &mut self,
        LaunchBatch { jobs, bounds, events, ends }: &mut LaunchBatch,
        most: usize,
    ) -> Result<(), UserFailure> {
        let (stream, is_chain) =
            (&self.streams.all[TINY_TASKS].stream, jobs.len() == 1 && self.queue.is_empty());
        let mut index = 0;
        loop {
            let (job, slots) = (&jobs[index], &mut bounds[if is_chain { 0 } else { index }].slots);
            job.prefetch_successor();
            // SAFETY: the slots are bound in the task's modes. The batch's other tasks either do
            // not conflict with it, or precede it in a chain and have run. No other conflicting
            // task can start until it is released, and only this thread evicts.
            let outcome = UserFailure::catch(|| unsafe {
                run_body(&job.body, stream, slots, job.accesses.iter().map(|it| it.mode))
            });
            // SAFETY: the slots are still bound, and the body has returned.
            let continues = outcome.is_ok()
                && slots
                    .iter()
                    .all(|it| it.len.is_some() && !unsafe { it.store() }.may_have_status());
            index += 1;
            if continues && is_chain && index < most {
                let next = self.next_in_chain(job);
                jobs.extend(next.inspect(|next| next.set_assigned_device(Some(self.index))));
            }
            if !continues || index == jobs.len() {
                bounds.truncate(index);
                self.queue.extend(jobs.drain(index..).map(ByPriority));
                return outcome;
            }
            ends.push(stream.operations());
            if self.survives_faults {
                events.push(stream.completion());
            }
        }
    }

    /// Records the effects of the launched tasks, and releases them.
    fn finish_batch(
        &mut self,
        LaunchBatch { jobs, bounds, events, ends }: &mut LaunchBatch,
        outcome: Result<(), UserFailure>,
    ) {
        self.cached_estimate.reuses_left -= jobs.len();
        let (is_chain, nanos) =
            (bounds.len() < jobs.len(), self.cached_estimate.nanos.unwrap_or_default());
        let (last, mut events) = (jobs.pop().expect("one has run"), events.drain(..));
        for (index, job) in jobs.drain(..).enumerate() {
            let bound = &mut bounds[if is_chain { 0 } else { index }];
            let unconfirmed_producers = std::mem::take(&mut bound.unconfirmed_producers);
            if is_chain {
                // The next task has been launched already, so releasing this one must not make it
                // ready.
                bound.unconfirmed_producers = Jobs::from_iter([job.clone()]);
                job.release_all_but_chained(&mut self.ready);
            } else {
                self.commit(&job, &bound.slots, TINY_TASKS, true);
                job.release(&mut self.ready);
            }
            add_to(&self.proxy.counters.tasks, 1);
            self.streams.push(
                TINY_TASKS,
                Work::Task(InFlightTask { job, error: None, receipts: Vec::new() }),
                nanos,
                unconfirmed_producers,
                None,
            );
            let pushed = self.streams.all[TINY_TASKS].items.back_mut();
            pushed.into_iter().for_each(|item| item.last_operation = ends[index]);
            events.next().into_iter().for_each(|event| self.streams.close_with(TINY_TASKS, event));
        }
        let mut bound = bounds.pop().expect("one has run");
        bounds.clear();
        ends.clear();
        self.finish_issue(last, &mut bound, (TINY_TASKS, nanos), outcome, None);
    }
}
