//! Issuing a series of a section's tasks as one of cudrive's batches, which replays it as a graph
//! wherever their host code does what it did before.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use cudrive::graph::GraphCache;

use super::Driver;
use super::port::count;
use super::store::Charge;
use crate::engine::{Job, Series};

/// A batch of this many tasks gets an event at once, so that they retire while the next is issued.
const MARKED_TASKS: usize = 16;

/// A series' address, and the index of the task that a batch starts with.
type Key = (usize, usize);

/// The graphs of each batch that has run here, and what they count for.
#[derive(Default)]
pub(super) struct Graphs(HashMap<Key, (Weak<Series>, GraphCache, Charge)>);

impl Graphs {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn take(&mut self, key: Key) -> GraphCache {
        self.0.remove(&key).map(|(_, cache, _)| cache).unwrap_or_default()
    }

    fn put(&mut self, key: Key, series: &Arc<Series>, cache: GraphCache, charge: Charge) {
        if self.0.len() == self.0.capacity() {
            self.sweep();
            self.0.reserve(self.0.len());
        }
        self.0.insert(key, (Arc::downgrade(series), cache, charge));
    }

    /// Frees those of sections that have been dropped.
    pub fn sweep(&mut self) {
        self.0.retain(|_, (series, ..)| series.strong_count() > 0);
    }
}

impl Driver<'_> {
    /// Stages a task, and those after it in its series for as long as each can be issued at once.
    #[inline]
    pub(super) fn start(&mut self, job: Job) {
        job.set_driver(Some(self.index));
        match job.body.member().map(|member| (member.series.clone(), member.index)) {
            Some((series, index)) => self.stage_series(job, &series, index),
            None => self.stage(job),
        }
    }

    fn stage_series(&mut self, first: Job, series: &Arc<Series>, index: usize) {
        let (lane, key) =
            (self.lanes.for_series(first.plan.priority), (Arc::as_ptr(series).addr(), index));
        let (stream, mut next) = (self.lanes.each[lane].stream.clone(), Some(first));
        let mut cache = self.memory.graphs.take(key);
        let replayed = cache.replayed_steps();
        cache.set_limit(self.room());
        self.take_receipts();
        self.lanes.batching = Some(lane);
        let issued = stream.batch(&mut cache, || {
            while let Some(job) = next.take() {
                let step = job.step;
                self.stage(job);
                next = self.take_member(series, step + 1);
            }
            self.take_receipts();
            Ok(())
        });
        self.lanes.batching = None;
        match (issued, self.lanes.each[lane].open) {
            // Their work is not known to have been issued, so they all fail.
            (Err(error), 1..) => self.lanes.close_with(lane, Err(error)),
            (_, MARKED_TASKS..) => self.lanes.close(lane),
            _ => self.close_if_due(lane),
        }
        // A context that is lost starts no batch.
        next.into_iter().for_each(|job| self.stage(job));

        count(&self.port.counts.replayed, (cache.replayed_steps() - replayed) as usize);
        cache.set_limit(self.room());
        let charge = self.charge(cache.bytes());
        self.memory.graphs.put(key, series, cache, charge);
    }

    /// The series' task of this step, if it can be staged now.
    #[inline]
    fn take_member(&mut self, series: &Arc<Series>, step: u64) -> Option<Job> {
        let here = self.here;
        let is_next = |job: &Job| {
            job.step == step
                && job.body.member().is_some_and(|member| Arc::ptr_eq(&member.series, series))
                && job.places().meets(here)
        };
        if !self.can_stage() {
            return None;
        }
        // One that could go to another device too stays with the task that has just released it.
        if let Some(index) = self.ready.iter().rposition(is_next) {
            let job = self.ready.remove(index);
            job.set_places(here);
            return Some(job);
        }
        self.advance();
        let is_on_top = |it: &Self| it.queue.peek().is_some_and(|top| is_next(&top.0));
        let is_there = is_on_top(self) || (self.read_inbox() && is_on_top(self));
        is_there.then(|| self.queue.pop()).flatten().map(|top| top.0)
    }
}
