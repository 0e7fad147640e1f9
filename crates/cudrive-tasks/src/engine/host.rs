//! Tasks on the host: claiming their data there, and running them.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::{Access, Engine, Job, Jobs, Kind, Lease, Locked, Place, Places, Waiter};
use crate::cluster::Mode;
use crate::codelet::HostSlot;
use crate::device::Message;
use crate::error::Mishap;
use crate::trace::{Activity, Track};
use crate::{Error, ErrorKind, Result};

/// Whether `is_ready` holds for each of the task's `accesses`, by index. If not, the task is parked
/// on one that it does not hold for, and is advanced again when that changes.
///
/// Every piece is asked before the task parks, so that their transfers all start.
#[inline]
pub(super) fn when_ready(
    job: &Job,
    accesses: &[Access],
    mut is_ready: impl FnMut(usize, &mut Locked<'_>) -> Result<bool>,
) -> Result<bool> {
    loop {
        let mut blocker = None;
        for (index, access) in accesses.iter().enumerate() {
            if !is_ready(index, &mut access.piece.lock())? {
                // The last is likely to land last, so the task is woken least.
                blocker = Some(index);
            }
        }
        let Some(index) = blocker else { return Ok(true) };
        let mut state = accesses[index].piece.lock();
        if !is_ready(index, &mut state)? {
            state.waiters.push(Waiter::Task(job.clone()));
            return Ok(false);
        }
    }
}

impl Engine {
    /// Whether the host has the value, or can make it. Otherwise it is sent for.
    #[inline]
    pub fn is_on_host(&self, access: &Access, state: &mut Locked<'_>) -> bool {
        let source = state.valid.first_device();
        let Some(device) = source.filter(|_| !state.valid.meets(Places::HOST) && !state.is_blank)
        else {
            return true;
        };
        if !state.is_downloading {
            (state.is_downloading, state.download_source) = (true, device);
            self.devices[device].send(Message::Download(access.piece.clone()));
        }
        false
    }

    /// Makes the host's copy the task's to use, unless it has to wait. This can be repeated.
    #[inline]
    fn claim(&self, access: &Access, state: &mut Locked<'_>) -> Result<Option<HostSlot>> {
        let (mode, capacity) = (access.mode, access.piece.shape.capacity());
        if mode.reads() {
            state.check()?;
            if !self.is_on_host(access, state) {
                return Ok(None);
            }
        }
        if mode.writes() && !state.is_quiet() {
            return Ok(None);
        }
        let is_new = state.house()?;
        if mode.reads() && !state.valid.meets(Places::HOST) {
            if !is_new || state.fill.is_some() {
                // SAFETY: the host's bytes were not valid, so no task or transfer uses them.
                unsafe { state.rows(state.len.unwrap_or(capacity)).fill(state.fill.as_deref()) };
            }
            state.valid |= Places::HOST;
        }
        if mode.writes() {
            state.overwrite(Places::HOST);
        }
        if !mode.reads() {
            state.len = Some(capacity);
        }
        let region = state.host.as_ref().expect("it is housed");
        let (shape, len) = (access.piece.shape, state.len.expect("the host knows its own length"));
        Ok(Some(HostSlot::new(region.start(), shape, region.stride, len)))
    }

    /// Sends for a task's inputs, and tells whether they are here. If not, the task is parked.
    #[inline]
    pub(super) fn prefetch_to_host(&self, job: &Job) -> bool {
        let is_here = |it: &Access| !it.mode.reads() || it.piece.at_hand().meets(Place::Host);
        let fetch = |index: usize, state: &mut Locked<'_>| {
            let access = &job.accesses[index];
            Ok(!access.mode.reads() || self.is_on_host(access, state))
        };
        job.accesses.iter().all(is_here) || when_ready(job, &job.accesses, fetch).unwrap_or(true)
    }

    /// Runs a task on a CPU worker.
    #[inline]
    pub(super) fn run(self: &Arc<Self>, job: Job, worker: usize, ready: &mut Jobs) {
        match job.plan.kind {
            Kind::Call => self.call(&job, worker, ready),
            Kind::Split | Kind::Gather => self.reshape_on_host(&job, worker, ready),
            _ => ready.push(job),
        }
    }

    #[inline]
    fn call(&self, job: &Job, worker: usize, ready: &mut Jobs) {
        let mut slots = SmallVec::<[HostSlot; 4]>::from_elem(HostSlot::NONE, job.accesses.len());
        let claimed = when_ready(job, &job.accesses, |index, state| {
            Ok(self.claim(&job.accesses[index], state)?.map(|slot| slots[index] = slot).is_some())
        });
        match claimed {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => return self.abandon(job, refusal(job, error), ready),
        }
        job.prefetch_successor();
        let has_choice = job.plan.allowed.is_several();
        let start = (has_choice || job.is_traced).then(Instant::now);
        // SAFETY: the slots are claimed in the task's modes, and no task that conflicts can start
        // before this one is released.
        let outcome = Mishap::catch(|| unsafe { job.body.on_host(&mut slots) });
        if let Some(start) = start {
            let end = Instant::now();
            if let (true, Some(profile), Ok(())) = (has_choice, job.body.profile(), &outcome) {
                profile.model.learn(None, job.bytes(), end - start);
            }
            if job.is_traced {
                self.recorder.add(Activity::of_task(job, Track::Cpu(worker), start, end));
            }
        }
        for (access, slot) in job.accesses.iter().zip(&slots) {
            slot.changed_len().inspect(|&len| access.piece.lock().len = Some(len));
        }
        self.workers.count_task(worker);
        self.finish(job, outcome.map_err(|it| it.blame(job).with_task(job.name())), ready);
    }

    /// Does the runtime's light work on whichever thread made it ready, or gives it back if a CPU
    /// worker should.
    pub(super) fn serve(self: &Arc<Self>, job: Job, ready: &mut Jobs) -> Option<Job> {
        if matches!(job.plan.kind, Kind::Lease | Kind::Import | Kind::Settle)
            && Lease::is_nested_deeply()
        {
            return Some(job);
        }
        if job.plan.kind == Kind::Lease && job.body.is_withdrawn() {
            self.conclude(&job, Ok(()), ready);
            return None;
        }
        let (mut slot, mut stores) = (HostSlot::NONE, Vec::new());
        let outcome = when_ready(&job, &job.accesses, |index, state| match job.plan.kind {
            Kind::Settle => {
                slot.len = state.len.unwrap_or(0);
                state.check().map(|()| state.writer.is_none())
            }
            Kind::Release | Kind::Discard | Kind::Import | Kind::DropCopies
                if !state.is_quiet() =>
            {
                Ok(false)
            }
            Kind::Import => {
                state.overwrite(Places::NONE);
                slot.shape = state.piece.shape;
                slot.len = slot.shape.capacity();
                Ok(true)
            }
            Kind::DropCopies => {
                if state.valid.meets(Places::HOST) {
                    stores = state.take_stores();
                }
                Ok(true)
            }
            Kind::Release | Kind::Discard => {
                stores = state.take_stores();
                state.overwrite(Places::NONE);
                // Memory that the piece shares, or was given, has to stay its home.
                let is_own = |region: &mut super::Region| {
                    job.plan.kind == Kind::Release || region.is_replaceable()
                };
                state.host.take_if(is_own);
                state.failure = (job.plan.kind == Kind::Discard)
                    .then(|| Error::invalid(format!("{} was discarded here", state.piece)));
                Ok(true)
            }
            _ => Ok(self.claim(&job.accesses[index], state)?.map(|it| slot = it).is_some()),
        });
        drop(stores);
        match (outcome, job.plan.kind) {
            (Ok(false), _) => {}
            (outcome, Kind::Lease | Kind::Import | Kind::Settle) => {
                Lease::grant(self, job, outcome.map(|_| slot))
            }
            (outcome, _) => self.finish(&job, outcome.map(drop), ready),
        }
        None
    }
}

/// The error of a task that could not have its data.
#[cold]
pub(crate) fn refusal(job: &Job, error: Error) -> Error {
    let is_spoiled =
        |access: &Access| access.mode != Mode::Write && access.piece.lock().failure.is_some();
    match job.plan.kind {
        Kind::Call if job.accesses.iter().any(is_spoiled) => error.passed_to(job),
        Kind::Call if error.kind() == ErrorKind::OutOfMemory => {
            Error::new(error.kind(), format!("{job} has no room")).note(error).with_task(job.name())
        }
        Kind::Call => error.note(format!("so {job} could not run")).with_task(job.name()),
        _ => error,
    }
}
