//! What the handles and the threads of one runtime share, and a task's way through it.
//!
//! [`Program`] orders a task after its predecessors. Once they have released it,
//! [`Engine::advance`] sends it to the CPU workers, to a device's thread, or to the [`Choice`]
//! between them. There it claims its data, which may park it on a [`Piece`] until a transfer lands.
//! A failure passes through the data: a failed task spoils what it writes, and spoiled data fails
//! its readers.

mod choice;
mod commute;
mod deadlock;
mod failures;
mod host;
mod lease;
mod model;
mod node;
mod piece;
mod places;
mod program;
mod recovery;
mod region;
mod reshape;
mod role;
mod series;
mod submit;
mod temporaries;
mod workers;

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

pub(crate) use choice::Choice;
pub(crate) use deadlock::{Holding, announce_wait, require_none_waits};
pub(crate) use failures::{Failures, ScopeTag, Tasks};
pub(crate) use host::refusal;
pub(crate) use lease::{Grant, Lease};
pub(crate) use model::{Model, Recent};
pub(crate) use node::{
    Access, Accesses, Body, Job, Jobs, Kind, Node, Plan, Profile, Ranked, relax, watch_for,
};
pub(crate) use piece::{Locked, Piece, Waiter};
pub(crate) use places::{MAX_DEVICES, Place, Places};
pub(crate) use program::{Entry, Program, Standing, Use};
pub use region::Block;
pub(crate) use region::{Element, Region, Rows, Shape, try_with_capacity};
pub(crate) use reshape::Reshape;
pub(crate) use role::Role;
pub(crate) use series::{Member, SERIES_LEN, Series};
pub(crate) use submit::About;
pub(crate) use temporaries::Temporaries;
pub(crate) use workers::Workers;

use crate::cluster::Router;
use crate::device::{Message, Port};
use crate::error::{catch_internal, contain};
use crate::trace::Recorder;
use crate::{Error, Result};

pub(crate) struct Engine {
    pub id: u32,
    /// Itself, for a failed task to say whom to tell that its error has been seen.
    pub weak: Weak<Self>,
    /// The most tasks that may be unfinished before submission waits.
    pub window: usize,
    /// How long a wait watches before it sleeps.
    pub patience: Duration,
    /// The CPU workers that run codelets. With none, one thread still does the runtime's own work.
    pub cpus: usize,
    pub epoch: Instant,
    pub devices: Vec<Port>,
    pub router: Option<Box<dyn Router>>,
    /// The devices that are lost.
    pub lost: AtomicU64,
    pub is_stopping: AtomicBool,
    pub workers: Workers,
    pub choice: CachePadded<Choice>,
    pub program: CachePadded<Mutex<Program>>,
    /// Held while commuting tasks take or give up their turns.
    pub turns: Mutex<()>,
    pub failures: Mutex<Failures>,
    pub recorder: Recorder,
    /// The body that combines accumulators, for each operator and element type.
    pub folds: Mutex<HashMap<TypeId, Fold>>,
}

/// A body, and whether a device can run it.
pub(crate) type Fold = (Arc<dyn Body>, bool);

impl Engine {
    /// Nanoseconds since it started.
    pub fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    #[inline]
    pub fn lost(&self) -> Places {
        Places(self.lost.load(Ordering::Acquire))
    }

    /// As [`advance_to`](Self::advance_to), from a thread that is no CPU worker.
    #[inline]
    pub fn advance(self: &Arc<Self>, ready: &mut Jobs) {
        self.advance_to(ready, |job| self.workers.push(job));
    }

    /// Sends tasks whose predecessors have released them on their way, and empties `ready`. The
    /// runtime's light work is done here and now, and `to_worker` gets what a CPU worker must run.
    #[inline]
    pub fn advance_to(self: &Arc<Self>, ready: &mut Jobs, mut to_worker: impl FnMut(Job)) {
        // Reversing, and then taking from the back, keeps the order of submission.
        ready.reverse();
        while let Some(job) = ready.pop() {
            let (kept, id) = (ready.len(), job.id);
            match catch_internal(|| self.route(job, ready)) {
                Ok(Some(job)) => to_worker(job),
                Ok(None) => {}
                Err(error) => self.fail_after_panic(id, error, ready),
            }
            ready[kept..].reverse();
        }
    }

    #[inline]
    fn route(self: &Arc<Self>, job: Job, ready: &mut Jobs) -> Option<Job> {
        if job.commutes && !self.take_turn(&job) {
            return None;
        }
        if job.places() == Places::HOST {
            return match job.plan.kind {
                Kind::Call if self.devices.is_empty() => Some(job),
                Kind::Call => self.prefetch_to_host(&job).then_some(job),
                Kind::Split | Kind::Gather => Some(job),
                _ => self.serve(job, ready),
            };
        }
        if let Some(refusal) = &job.plan.refusal {
            self.abandon(&job, refusal.clone(), ready);
            return None;
        }
        if matches!(job.plan.kind, Kind::Split | Kind::Gather) && job.places().is_several() {
            job.set_places(self.place_reshape(&job));
            ready.push(job);
            return None;
        }
        let places = job.places() - self.lost();
        match places.first_device() {
            _ if places.is_several() => self.offer(job),
            Some(device) => self.devices[device].send(Message::Task(job)),
            None if places.is_empty() => {
                let device = job.places().first_device()?;
                self.reroute(job, device, self.devices[device].loss(), ready);
            }
            None => {
                job.set_places(places);
                ready.push(job);
            }
        }
        None
    }

    /// Sends a task that this device cannot run somewhere else, or else fails it.
    pub fn reroute(&self, job: Job, device: usize, error: Error, ready: &mut Jobs) {
        let is_lost = self.lost().meets(Places::device(device));
        job.set_driver(None);
        // Leaving out the devices before it too keeps a task from going round in circles.
        let tried = if is_lost { self.lost() } else { Places::devices(device + 1) };
        match job.plan.allowed - tried - self.lost() {
            Places::NONE => self.abandon(&job, refusal(&job, error), ready),
            others => {
                job.set_places(if job.plan.kind == Kind::Call { others } else { Places::HOST });
                ready.push(job);
            }
        }
    }

    /// Fails a task that has not run.
    #[cold]
    pub fn abandon(&self, job: &Job, error: Error, ready: &mut Jobs) {
        contain(|| job.body.abandon());
        self.finish(job, Err(error), ready);
    }

    /// Ends a task that nothing has been released by.
    #[inline]
    pub fn finish(&self, job: &Job, outcome: Result<()>, ready: &mut Jobs) {
        let outcome = outcome.map_err(|error| error.or_origin(job.step));
        if let Err(error) = &outcome {
            for access in job.accesses.iter().filter(|access| access.mode.writes()) {
                let mut state = access.piece.lock();
                let earlier = state.failure.take();
                state.spoil(error);
                let waiters = state.take_waiters();
                drop(state);
                contain(|| drop(earlier));
                self.wake(waiters, ready);
            }
        }
        if job.commutes {
            self.end_turn(job, ready);
        }
        self.conclude(job, outcome, ready);
    }

    /// Makes a task's outcome known. What it wrote has been seen to.
    #[inline]
    pub fn conclude(&self, job: &Job, outcome: Result<()>, ready: &mut Jobs) {
        if let (Err(error), Some(profile), Kind::Call) =
            (&outcome, job.body.profile(), job.plan.kind)
        {
            profile.model.end_trials();
            let replaced = self.failures.lock().add(job, error);
            contain(|| drop(replaced));
        }
        if job.plan.kind == Kind::Release {
            job.body.freed(ready);
        }
        if let (Some(router), Kind::Call | Kind::Fetch) = (&self.router, job.plan.kind) {
            contain(|| router.finished(job.step, outcome.as_ref().copied()));
        }
        job.conclude(outcome.map_err(|error| (error, self.weak.clone())), ready);
    }

    pub fn wake(&self, waiters: Vec<Waiter>, ready: &mut Jobs) {
        for waiter in waiters {
            match waiter {
                Waiter::Task(job) => ready.push(job),
                Waiter::Device(device) => self.devices[device].send(Message::Look),
            }
        }
    }
}
