//! A task's way from the queue onto a lane.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use cudrive::Stream;
use smallvec::SmallVec;

use super::Driver;
use super::lanes::{Flight, Timing, UNKNOWN_NANOS, UP, Unchecked, Work};
use super::port::count;
use super::store::Charge;
use crate::cluster::Mode;
use crate::codelet::DeviceSlot;
use crate::engine::{Body, Job, Jobs, Kind, Locked, Place, refusal};
use crate::error::Mishap;
use crate::{Error, Outcome, Result};

/// A task whose data is pinned on the device, as far as it is there.
pub(super) struct Staged {
    pub job: Job,
    /// Its scratch memory. It has this once all its data has memory too.
    reservation: Option<Charge>,
    pub transfer_nanos: f64,
}

impl Staged {
    pub fn is_reserved(&self) -> bool {
        self.reservation.is_some()
    }
}

/// The latest estimate, which will do for some more tasks of one codelet and size.
#[derive(Default)]
pub(super) struct Recent {
    like: (usize, usize),
    pub nanos: Option<f64>,
    pub more: usize,
}

impl Recent {
    #[inline]
    fn likeness(job: &Job) -> (usize, usize) {
        (job.body.profile().map_or(0, |profile| std::ptr::from_ref(profile).addr()), job.bytes())
    }

    /// A task that could have gone elsewhere may be a trial, which must be timed.
    #[inline]
    pub fn suits(&self, job: &Job) -> bool {
        self.more > 0 && self.like == Self::likeness(job) && !job.plan.allowed.is_several()
    }
}

/// A task's data, all of which is ready for it.
#[derive(Default)]
pub(super) struct Bound {
    pub slots: SmallVec<[DeviceSlot; 4]>,
    pub doubts: Jobs,
    /// The lane and the id of the latest of those.
    pub producer: Option<(usize, u64)>,
}

/// Runs a body on its slots, and leaves each vector's length on the device as its slot has it.
/// No output is left with another buffer's contents among its elements.
///
/// # Safety
/// As for [`Body::on_device`], with these modes.
#[inline]
pub(super) unsafe fn call(
    body: &dyn Body,
    stream: &Stream,
    slots: &mut [DeviceSlot],
    modes: impl Iterator<Item = Mode> + Clone,
) -> Outcome {
    for (slot, _) in slots.iter_mut().zip(modes.clone()).filter(|(_, mode)| !mode.reads()) {
        slot.len = Some(slot.shape.capacity());
        // SAFETY: the task writes it.
        let (shape, held) = (slot.shape, unsafe { slot.held_mut() });
        held.clear_status(stream)?;
        // A vector may be about to be cleared, so its zeroing is put off.
        if !shape.is_vector && held.initialized() < shape.capacity() && !body.writes_every_element()
        {
            held.initialize(stream, shape.capacity())?;
        }
    }
    // SAFETY: the caller's promise.
    unsafe { body.on_device(stream, slots) }?;
    for (slot, _) in
        slots.iter_mut().zip(modes).filter(|(it, mode)| it.shape.is_vector && mode.writes())
    {
        // SAFETY: the task may read it.
        if !unsafe { slot.is_intact(stream.context()) } {
            return Err("it replaced a vector with one of another capacity or context".into());
        }
        if let Some(len) = slot.len {
            // SAFETY: the task writes it.
            let held = unsafe { slot.held_mut() };
            if held.initialized() < len && !body.writes_every_element() {
                held.initialize(stream, len)?;
            }
            held.set_len(stream, len)?;
        }
    }
    Ok(())
}

impl Driver<'_> {
    /// Issues a task if its data is here, and otherwise begins to see to that.
    #[inline]
    pub(super) fn stage(&mut self, job: Job) {
        if let Some(loss) = self.port.loss.get() {
            return self.engine.reroute(job, self.index, loss.clone(), &mut self.ready);
        }
        job.set_driver(Some(self.index));
        self.take_receipts();
        self.memory.clock += 1;
        let mut bound = Bound::default();
        match self.bind(&job, &mut bound) {
            Ok(true) if self.has_room_for(job.plan.scratch_bytes) => self.issue(job, &mut bound),
            Ok(_) => {
                let transfer_nanos = self.engine.transfer_nanos(&job, Place::Device(self.index));
                self.pin(&job, 1);
                let staged = self.pursue(Staged { job, reservation: None, transfer_nanos });
                self.staged.extend(staged);
            }
            Err(error) => self.refuse(job, error),
        }
    }

    /// Tells whether any has left.
    pub(super) fn revisit_staged(&mut self) -> bool {
        let before = self.staged.len();
        for _ in 0..before {
            let staged = self.staged.pop_front().and_then(|staged| self.pursue(staged));
            self.staged.extend(staged);
        }
        let any_left = self.staged.len() < before;
        self.is_stirred |= any_left && !self.staged.is_empty();
        any_left
    }

    fn pin(&self, job: &Job, change: i32) {
        for access in &job.accesses {
            let mut state = access.piece.lock();
            let pins = &mut state.replica(self.index).pins;
            *pins = pins.wrapping_add_signed(change);
        }
    }

    /// Takes a staged task as far as it can go, and gives it back if it has to wait.
    fn pursue(&mut self, mut staged: Staged) -> Option<Staged> {
        self.take_receipts();
        let mut bound = Bound::default();
        let outcome = self.prepare(&mut staged, &mut bound);
        if matches!(outcome, Ok(false)) {
            return Some(staged);
        }
        // Only this thread evicts, so its data stays until it has been issued.
        self.pin(&staged.job, -1);
        match outcome {
            Ok(_) => self.issue(staged.job, &mut bound),
            Err(error) => self.refuse(staged.job, error),
        }
        None
    }

    fn prepare(&mut self, staged: &mut Staged, bound: &mut Bound) -> Result<bool> {
        self.port.loss.get().map_or(Ok(()), |loss| Err(loss.clone()))?;
        if staged.reservation.is_none() {
            staged.reservation = self.reserve(&staged.job)?;
        }
        if staged.reservation.is_none() {
            return Ok(false);
        }
        loop {
            let (job, mut waits) = (&staged.job, false);
            for access in &job.accesses {
                let mut state = access.piece.lock();
                if access.mode.reads() {
                    state.check()?;
                    self.bring(access, &mut state)?;
                }
                if !self.is_ready(job, access.mode, &mut state) {
                    state.tell_device(self.index);
                    waits = true;
                }
            }
            *bound = Bound::default();
            if waits || self.bind(job, bound)? {
                return Ok(!waits);
            }
        }
    }

    /// Deals with a task that cannot be issued here.
    #[cold]
    fn refuse(&mut self, job: Job, error: Error) {
        let is_spoiled =
            job.accesses.iter().any(|it| it.mode.reads() && it.piece.lock().failure.is_some());
        if is_spoiled && matches!(job.plan.kind, Kind::Call | Kind::Fetch) {
            return self.engine.abandon(&job, refusal(&job, error), &mut self.ready);
        }
        let error = match error.cause::<cudrive::Error>() {
            Some(cause) if !is_spoiled && self.is_lost_by(cause) => self.lose(cause),
            _ => error,
        };
        self.engine.reroute(job, self.index, error, &mut self.ready);
    }

    #[inline]
    fn is_ready(&self, job: &Job, mode: Mode, state: &mut Locked<'_>) -> bool {
        // The parts share the whole's host memory, so none of its transfers may outlast it.
        let is_quiet = !matches!(job.plan.kind, Kind::Split | Kind::Gather) || state.is_quiet();
        let is_valid = !mode.reads() || state.valid.meets(self.here);
        // A copier may still be reading an earlier value.
        let is_free = |store: &Arc<_>| !mode.writes() || Arc::strong_count(store) == 1;
        is_quiet && is_valid && state.replica(self.index).store.as_ref().is_some_and(is_free)
    }

    /// Tells whether all its data is ready.
    #[inline]
    pub(super) fn bind(&self, job: &Job, bound: &mut Bound) -> Result<bool> {
        for access in &job.accesses {
            let mut state = access.piece.lock();
            if access.mode.reads() {
                state.check()?;
            }
            if !self.is_ready(job, access.mode, &mut state) {
                return Ok(false);
            }
            let (len, writer) = (state.len, state.writer.as_ref().map(|writer| writer.id));
            if access.mode.reads() {
                bound.doubts.extend(state.writer.clone());
            }
            let written = len.filter(|_| state.valid.meets(self.here)).unwrap_or(0);
            let replica = state.replica(self.index);
            replica.last_used = self.memory.clock;
            if writer > bound.producer.map(|(_, id)| id) {
                bound.producer = writer.map(|id| (replica.lane, id));
            }
            let store = replica.store.as_mut().expect("it is ready");
            store.mark_initialized(written);
            bound.slots.push(DeviceSlot::new(store, &access.piece, len, access.mode.writes()));
        }
        Ok(true)
    }

    #[inline]
    fn issue(&mut self, job: Job, bound: &mut Bound) {
        let Bound { slots, producer, .. } = bound;
        let bytes = job.bytes();
        let (estimate, is_sampled) = self.estimate(&job, bytes);
        let batching = self.lanes.batching;
        let (lane, nanos) = match (job.plan.kind, batching) {
            // Its transfer is on that lane.
            (Kind::Fetch, _) => (UP, 0.0),
            (_, Some(lane)) => (lane, estimate.unwrap_or(UNKNOWN_NANOS)),
            _ => self.lanes.pick(&job, bytes, estimate, *producer),
        };
        // Timing a task would cut its batch in two, so one in a series is timed only if it must be.
        let may_be_trial =
            || job.body.member().is_some_and(|it| it.index == 0) && job.plan.allowed.is_several();
        let is_sampled = is_sampled && (batching.is_none() || estimate.is_none() || may_be_trial());
        let mut timing = None;
        if is_sampled || (job.is_traced && job.plan.kind != Kind::Fetch) {
            // Waiting for its data is no part of its time. If this fails, so will the task.
            let stream = &self.lanes.each[lane].stream;
            // SAFETY: the task may at least read each.
            let _ = slots
                .iter()
                .try_for_each(|it| stream.wait_for_writes(unsafe { it.store() }.bytes()));
            timing = self.lanes.time(lane, job.is_traced);
        }
        job.prefetch_successor();
        let (stream, modes) =
            (&self.lanes.each[lane].stream, job.accesses.iter().map(|it| it.mode));
        // SAFETY: the slots are bound in the task's modes, and no task that conflicts can start before
        // this one is released. Only this thread evicts.
        let outcome = Mishap::catch(|| unsafe { call(&job.body, stream, slots, modes) });
        let timing = timing.filter(|_| outcome.is_ok()).map(|timing| timing.stop(stream));
        self.follow_up(job, bound, (lane, nanos), outcome, timing);
    }

    /// Accounts for a task whose host code has run, and releases it.
    pub(super) fn follow_up(
        &mut self,
        job: Job,
        Bound { slots, doubts, .. }: &mut Bound,
        (lane, nanos): (usize, f64),
        outcome: Result<(), Mishap>,
        timing: Option<Box<Timing>>,
    ) {
        let is_reshape = matches!(job.plan.kind, Kind::Split | Kind::Gather);
        let keeps_host = is_reshape && self.engine.keeps_host(&job);
        let error = outcome.err().map(|mishap| self.blame(&job, mishap));
        if is_reshape && let Some(error) = error {
            // Its sources are as they were, so the host can still do it.
            return self.engine.reroute(job, self.index, error, &mut self.ready);
        }

        let outputs = self.commit(&job, slots, lane, error.is_none());
        if is_reshape {
            self.engine.reshaped_on_device(&job, keeps_host);
        }
        count(&self.port.counts.tasks, usize::from(job.plan.kind == Kind::Call));
        if job.commutes {
            self.engine.end_turn(&job, &mut self.ready);
        }
        if let Some(error) = &error {
            self.spoil_outputs(&job, error);
        }
        job.release(&mut self.ready);
        if !outputs.is_empty() {
            self.lanes.unchecked = Some(Unchecked { lane, job: job.clone(), outputs });
        }
        let flight = Flight { job, error, receipts: Vec::new() };
        self.lanes.push(lane, Work::Task(flight), nanos, std::mem::take(doubts), timing);
        self.close_if_due(lane);
    }

    /// How many nanoseconds a task should take, and whether to time it.
    #[inline]
    fn estimate(&mut self, job: &Job, bytes: usize) -> (Option<f64>, bool) {
        let Some(profile) = job.body.profile() else { return (Some(0.0), false) };
        if self.recent.suits(job) {
            self.recent.more -= 1;
            return (self.recent.nanos, false);
        }
        let (nanos, is_sampled, more) = profile.model.start_on(self.port.context.device(), bytes);
        self.recent = Recent { like: Recent::likeness(job), nanos, more };
        (nanos, is_sampled)
    }

    /// Makes this device the only one with the task's outputs, and gives those that need a receipt.
    #[inline]
    pub(super) fn commit(
        &self,
        job: &Job,
        slots: &[DeviceSlot],
        lane: usize,
        is_ok: bool,
    ) -> SmallVec<[(usize, Arc<super::Held>); 1]> {
        let mut unchecked = SmallVec::new();
        for (index, (access, slot)) in job.accesses.iter().zip(slots).enumerate() {
            let is_source =
                matches!((job.plan.kind, index), (Kind::Split, 0) | (Kind::Gather, 1..));
            if !access.mode.writes() || is_source {
                continue;
            }
            // SAFETY: the task may read it.
            let is_suspect = is_ok && unsafe { slot.store() }.may_have_status();
            // SAFETY: as above.
            let is_intact = is_ok || unsafe { slot.is_intact(&self.port.context) };
            let mut state = access.piece.lock();
            state.overwrite(self.here);
            (state.len, state.writer) = (slot.len, Some(job.clone()));
            access.piece.last_writer.store(job.id, Ordering::Relaxed);
            let replica = state.replica(self.index);
            replica.lane = lane;
            if is_ok && (is_suspect || slot.len.is_none()) {
                unchecked.extend(replica.store.clone().map(|store| (index, store)));
            }
            replica.store.take_if(|_| !is_intact);
        }
        unchecked
    }

    /// Asks for the receipts that have been put off.
    #[inline]
    pub(super) fn take_receipts(&mut self) {
        if self.lanes.unchecked.is_none() {
            return;
        }
        let Some(Unchecked { lane, job, outputs }) = self.lanes.unchecked.take() else { return };
        for (index, store) in outputs {
            let receipt = store.receipt(&self.lanes.each[lane].stream).map(Rc::new);
            self.flight_of(lane, &job).receipts.push((index, receipt));
        }
        self.close_if_due(lane);
    }

    /// The task is in the lane's open batch.
    pub(super) fn flight_of(&mut self, lane: usize, job: &Job) -> &mut Flight {
        let flight =
            self.lanes.each[lane].items.iter_mut().rev().find_map(|item| match &mut item.work {
                Work::Task(flight) if flight.job.id == job.id => Some(flight),
                _ => None,
            });
        flight.expect("a task stays on its lane until its receipts are taken")
    }

    #[inline]
    pub(super) fn close_if_due(&mut self, lane: usize) {
        let is_due = self.lanes.each[lane].is_due && self.lanes.batching != Some(lane);
        let is_due = is_due || !self.faults_are_fatal();
        if is_due && self.lanes.unchecked.as_ref().is_none_or(|it| it.lane != lane) {
            self.lanes.close(lane);
        }
    }

    pub(super) fn close_batches(&mut self) {
        self.take_receipts();
        (0..self.lanes.each.len()).for_each(|lane| self.lanes.close(lane));
    }
}
