//! Seeing that work has ended, and how.
//!
//! A task retires only after those that wrote its inputs, so its outcome takes theirs into account.
//!
//! A GPU's fault ends its context, and everything in flight there. The CPU device reports a fault
//! once, to the first to wait for anything ordered after it, which may be a later task or a copy. So
//! there each task has its own event, which is asked for its own fault, in the order of their making.

use std::sync::atomic::Ordering;

use cudrive::{Completion, ErrorKind as Fault};

use super::Driver;
use super::lanes::{Flight, Item, Work};
use crate::engine::{Access, Job, Kind, Places};
use crate::error::Mishap;
use crate::trace::{Activity, Track};
use crate::{Error, ErrorKind, Result};

/// How many of the tasks in flight a lost device's error names.
const CANDIDATES: usize = 8;

impl Driver<'_> {
    #[inline]
    pub(super) fn faults_are_fatal(&self) -> bool {
        self.port.context.device().is_gpu()
    }

    /// Tells whether anything has ended.
    pub(super) fn retire(&mut self) -> bool {
        let lanes = 0..self.lanes.each.len();
        if self.faults_are_fatal() {
            lanes.clone().for_each(|lane| while self.poll(lane) {});
        } else {
            let number =
                |it: &Self, lane: usize| Some((it.lanes.each[lane].batches.front()?.number, lane));
            while lanes
                .clone()
                .filter_map(|lane| number(self, lane))
                .min()
                .is_some_and(|it| self.poll(it.1))
            {}
        }
        let mut any = false;
        for lane in lanes {
            while self.lanes.each[lane].ended > 0
                && self.lanes.each[lane].items[0].doubts.iter().all(|doubt| doubt.is_done())
                && let Some(item) = self.lanes.pop(lane)
            {
                self.retire_item(lane, item);
                any = true;
            }
        }
        if any {
            self.is_stirred = true;
            self.port.counts.progressed.store(self.now, Ordering::Relaxed);
        }
        any
    }

    /// Tells whether the lane's first batch has ended.
    fn poll(&mut self, lane: usize) -> bool {
        let Some(batch) = self.lanes.each[lane].batches.front() else { return false };
        let outcome = batch.completion.as_ref().map_err(Clone::clone).and_then(|it| it.is_done());
        if matches!(outcome, Ok(false)) {
            return false;
        }
        let own = batch.completion.as_ref().ok().and_then(Completion::take_fault);
        let (outcome, items) = (own.map_or(outcome, Err), batch.items);
        if let Some(fault) = outcome.as_ref().err().filter(|it| it.kind() == Fault::ContextLost) {
            self.lose(fault);
        }
        let lane = &mut self.lanes.each[lane];
        let completion = lane.batches.pop_front().and_then(|batch| batch.completion.ok());
        if let Err(fault) = outcome {
            // So that cudrive knows that the work has ended. A wait for the whole stream is the last
            // resort, since it would also hear of later tasks' faults.
            let _ = completion.map_or_else(|| lane.stream.synchronize(), |it| it.wait());
            let batch = lane.items.range_mut(lane.ended..lane.ended + items);
            batch.for_each(|item| item.fault = Some(fault.clone()));
        }
        lane.ended += items;
        true
    }

    #[inline]
    fn retire_item(&mut self, lane: usize, Item { work, doubts, timing, fault, .. }: Item) {
        let doubted = doubts.iter().try_for_each(|doubt| doubt.outcome().unwrap_or(Ok(())));
        let timed = timing.filter(|_| fault.is_none()).and_then(|timing| timing.read());
        let flight = match work {
            Work::Task(flight) => flight,
            Work::Transfer(moving) => return self.arrive(*moving, doubted, fault, timed),
        };
        let outcome = self.judge(&flight, doubted, fault);
        let job = &flight.job;
        if let (Some((time, start)), Ok(())) = (timed, &outcome) {
            let device = Some(self.port.context.device());
            job.body.profile().inspect(|profile| profile.model.learn(device, job.bytes(), time));
            if let Some(start) = start {
                let track = Track::Lane(self.index, lane);
                self.engine.recorder.add(Activity::of_task(job, track, start, start + time));
            }
        }
        let is_latest = |it: &Access| it.piece.last_writer.load(Ordering::Relaxed) == job.id;
        for (index, access) in job.accesses.iter().enumerate().filter(|(_, it)| is_latest(it)) {
            let mut state = access.piece.lock();
            if state.writer.take_if(|writer| writer.id == job.id).is_none() {
                continue;
            }
            let receipt = flight.receipts.iter().find(|(of, _)| *of == index);
            match (&outcome, receipt) {
                // A split or a gather has left the host's bytes right as they lie.
                (Err(_), _) if state.valid.meets(Places::HOST) => {
                    state.valid = state.valid - self.here
                }
                (Err(error), _) => state.spoil(error),
                (Ok(()), Some((_, Ok(receipt)))) if state.len.is_none() => {
                    state.len = receipt.wait().ok()
                }
                _ => {}
            }
            let waiters = state.take_waiters();
            drop(state);
            self.engine.wake(waiters, &mut self.ready);
        }
        self.engine.conclude(job, outcome, &mut self.ready);
    }

    #[inline]
    fn judge(
        &mut self,
        flight: &Flight,
        doubted: Result<()>,
        fault: Option<cudrive::Error>,
    ) -> Result<()> {
        let job = &flight.job;
        let is_lost = fault.as_ref().is_some_and(|it| it.kind() == Fault::ContextLost);
        if !is_lost {
            doubted.map_err(|it| {
                if job.plan.kind == Kind::Call { it.passed_to(job) } else { it.root().clone() }
            })?;
        }
        flight.error.clone().map_or(Ok(()), Err)?;
        let receipts =
            flight.receipts.iter().map(|(_, it)| it.as_ref().map_err(Clone::clone)?.wait());
        match fault.or_else(|| receipts.into_iter().find_map(Result::err)) {
            None => Ok(()),
            Some(fault) if fault.kind() == Fault::ContextLost => Err(self.lose(&fault)),
            Some(fault) => {
                Err(Mishap::of(fault).blame(job).with_task(job.name()).or_origin(job.step))
            }
        }
    }

    /// The error of a task whose host code failed.
    #[cold]
    pub(super) fn blame(&mut self, job: &Job, mishap: Mishap) -> Error {
        match mishap.of_device().filter(|fault| self.is_lost_by(fault)) {
            Some(fault) => self.lose_with(fault, Some(job)),
            None => mishap.blame(job).with_task(job.name()).or_origin(job.step),
        }
    }

    /// Whether an error says that this device is lost, and not another that the work touched.
    pub(super) fn is_lost_by(&self, fault: &cudrive::Error) -> bool {
        let is_loss = |it: &cudrive::Error| it.kind() == Fault::ContextLost;
        is_loss(fault) && self.lanes.aside.synchronize().is_err_and(|it| is_loss(&it))
    }

    /// Spoils what a task has just been given to write, ahead of its retiring.
    #[cold]
    pub(super) fn spoil_outputs(&mut self, job: &Job, error: &Error) {
        job.accesses
            .iter()
            .filter(|it| it.mode.writes())
            .for_each(|it| it.piece.lock().spoil(error));
    }

    pub(super) fn lose(&mut self, fault: &cudrive::Error) -> Error {
        self.lose_with(fault, None)
    }

    /// Gives the device up, and tells why. What is in flight fails as its events are looked at.
    #[cold]
    fn lose_with(&mut self, fault: &cudrive::Error, latest: Option<&Job>) -> Error {
        if let Some(loss) = self.port.loss.get() {
            return loss.clone();
        }
        let items = self.lanes.each.iter().flat_map(|lane| lane.items.range(lane.ended..));
        let jobs = items.filter_map(|item| match &item.work {
            Work::Task(flight) => Some(&flight.job),
            Work::Transfer(_) => None,
        });
        let mut jobs: Vec<_> =
            jobs.chain(latest).filter(|job| job.plan.kind == Kind::Call).collect();
        jobs.sort_by_key(|job| job.id);
        let device = self.port.context.device();
        let message =
            format!("device {} ({device}) is lost, with all that only it held", self.index);
        let mut loss = Error::new(ErrorKind::DeviceLost, message);
        if let Some(first) = jobs.first() {
            // A batch of tiny tasks would fill the list with one name.
            let mut seen = std::collections::HashSet::new();
            let named = jobs.iter().filter(|job| seen.insert(job.name())).take(CANDIDATES);
            let mut names: Vec<_> = named.map(ToString::to_string).collect();
            names.extend(
                (jobs.len() > names.len()).then(|| format!("{} more", jobs.len() - names.len())),
            );
            loss =
                loss.note(format!("it was running {}", names.join(", "))).with_task(first.name());
        }
        self.set_lost(loss.note(fault).caused_by(fault.clone().into()))
    }

    pub(super) fn set_lost(&mut self, loss: Error) -> Error {
        // It is one failure, however many tasks it ends.
        let loss = loss.or_origin(u64::MAX - self.index as u64);
        let _ = self.port.loss.set(loss.clone());
        self.engine.lost.fetch_or(self.here.0, Ordering::AcqRel);
        self.is_stirred = true;
        loss
    }
}
