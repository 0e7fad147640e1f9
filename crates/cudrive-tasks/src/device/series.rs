//! Issuing a series of a section's tasks as one of cudrive's batches, which replays it as a graph
//! wherever their host code does what it did before.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use cudrive::graph::GraphCache;

use super::Driver;
use super::port::count;
use super::store::Charge;
use crate::engine::{Job, Series};

/// The graphs of each series that has run here, by its address, and what they count for.
#[derive(Default)]
pub(super) struct Graphs(HashMap<usize, (Weak<Series>, GraphCache, Charge)>);

impl Graphs {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn take(&mut self, series: &Arc<Series>) -> GraphCache {
        self.0.remove(&Arc::as_ptr(series).addr()).map(|(_, cache, _)| cache).unwrap_or_default()
    }

    fn put(&mut self, series: &Arc<Series>, cache: GraphCache, charge: Charge) {
        if self.0.len() == self.0.capacity() {
            self.sweep();
            self.0.reserve(self.0.len());
        }
        self.0.insert(Arc::as_ptr(series).addr(), (Arc::downgrade(series), cache, charge));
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
        match job.body.member().map(|member| member.series.clone()) {
            Some(series) => self.stage_series(job, &series),
            None => self.stage(job),
        }
    }

    fn stage_series(&mut self, first: Job, series: &Arc<Series>) {
        // If the batch cannot be issued, its event says so, and must cover no other task.
        let lane = self.lanes.for_series(first.plan.priority);
        self.take_receipts();
        self.lanes.close(lane);
        let (stream, mut next) = (self.lanes.each[lane].stream.clone(), Some(first));
        let mut cache = self.memory.graphs.take(series);
        let replayed = cache.replayed_steps();
        cache.set_limit(self.room());
        self.lanes.batching = Some(lane);
        let issued = stream.batch(&mut cache, || {
            while let Some(job) = next.take() {
                self.stage(job);
                next = self.take_member(series);
            }
            self.take_receipts();
            Ok(())
        });
        self.lanes.batching = None;
        if self.lanes.each[lane].open > 0 {
            self.lanes.close_with(lane, issued.and_then(|()| stream.completion()));
        }
        // A context that is lost starts no batch.
        next.into_iter().for_each(|job| self.stage(job));

        count(&self.port.counts.replayed, (cache.replayed_steps() - replayed) as usize);
        cache.set_limit(self.room());
        let charge = self.charge(cache.bytes());
        self.memory.graphs.put(series, cache, charge);
    }

    /// The series' next task, if the last one has made it ready.
    #[inline]
    fn take_member(&mut self, series: &Arc<Series>) -> Option<Job> {
        let is_next = |job: &Job| {
            job.body.member().is_some_and(|it| !it.is_first && Arc::ptr_eq(&it.series, series))
                && job.places().meets(self.here)
        };
        let job = self.ready.remove(self.ready.iter().rposition(is_next)?);
        job.set_places(self.here);
        Some(job)
    }
}
