//! Entering steps in the program, and waiting for it.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::{Body, Engine, Jobs, Place, Places, Plan, Program, Role, Use};
use crate::cluster::{Local, Route, Step, StepKind};
use crate::error::Size;
use crate::{Error, ErrorKind, Result, Task};

/// Finished tasks are freed in runs of about this many.
const SWEEP: u64 = 64;

/// What is said of a step, beside its data.
#[derive(Clone, Copy)]
pub(crate) struct About<'a> {
    pub kind: StepKind,
    pub name: &'a str,
    pub hint: Option<u64>,
    pub digest: u64,
}

impl About<'_> {
    pub fn of(kind: StepKind) -> Self {
        Self { kind, name: "fetch", hint: None, digest: 0 }
    }
}

/// Starts the tasks that an edit has made ready, even if a router panics.
struct Start<'a>(&'a Arc<Engine>, Jobs);

impl Drop for Start<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.1.is_empty() {
            self.0.advance(&mut self.1);
        }
    }
}

impl Engine {
    /// Changes the program, and then starts the tasks that this has made ready.
    #[inline]
    pub fn edit<T>(self: &Arc<Self>, edit: impl FnOnce(&mut Program, &mut Jobs) -> T) -> T {
        let mut start = Start(self, Jobs::new());
        edit(&mut self.program.lock(), &mut start.1)
    }

    /// Refuses a thread that may not take steps.
    #[inline]
    pub fn admit(&self) -> Result<()> {
        self.router.as_ref().map_or(Ok(()), |router| router.admit())
    }

    /// As [`edit`](Self::edit), to take steps, and then waits while too many tasks are unfinished,
    /// or hold too much memory.
    #[inline]
    pub fn edit_and_pace<T>(
        self: &Arc<Self>,
        edit: impl FnOnce(&mut Program, &mut Jobs) -> Result<T>,
    ) -> Result<T> {
        self.admit()?;
        let mut start = Start(self, Jobs::new());
        let mut program = self.program.lock();
        let before = program.next_id();
        let result = edit(&mut program, &mut start.1);
        let is_full = program.window.len() >= self.window || program.temporaries.is_full;
        let is_due = is_full || before / SWEEP != program.next_id() / SWEEP;
        if program.litter.is_empty() {
            drop(program);
        } else {
            let _litter = mem::take(&mut program.litter);
            drop(program);
        }
        drop(start);
        if is_due {
            self.pace();
        }
        result
    }

    /// As [`edit`](Self::edit), for a destructor: it frees finished tasks, but never waits.
    pub fn edit_and_sweep<T>(
        self: &Arc<Self>,
        edit: impl FnOnce(&mut Program, &mut Jobs) -> T,
    ) -> T {
        let (result, _finished) = self.edit(|program, ready| {
            let is_due = program.next_id().is_multiple_of(SWEEP);
            (edit(program, ready), is_due.then(|| program.sweep()))
        });
        result
    }

    fn pace(&self) {
        loop {
            let mut program = self.program.lock();
            let finished = program.sweep();
            let window = &program.window;
            // Waiting for a good part of the window makes this rare.
            // A thread with a role may be what the window's tasks are waiting for.
            let may_wait = Role::current(self.id).is_none();
            let awaited = (may_wait && window.len() >= self.window).then(|| {
                window.iter().take(window.len() / 4 + 1).rfind(|job| !job.is_done()).cloned()
            });
            let exceeded = may_wait.then(|| program.temporaries.take_exceeded()).flatten();
            drop(program);
            drop(finished);
            exceeded.inspect(|budget| budget.wait());
            let Some(awaited) = awaited else { return };
            awaited.inspect(|job| job.wait(Duration::ZERO));
        }
    }

    /// Waits for every task so far.
    pub fn drain(&self) {
        let mut end = self.program.lock().next_id();
        loop {
            let mut program = self.program.lock();
            let finished = program.sweep();
            // From the back, since later tasks tend to end later, and each wake-up is slow.
            let earlier = (program.base..end).rev().filter_map(|id| program.task(id));
            let awaited = earlier.into_iter().find(|job| !job.is_done()).cloned();
            let is_swept = program.base >= end;
            drop(program);
            drop(finished);
            match awaited {
                Some(job) => {
                    job.wait(self.patience);
                    end = job.id + 1;
                }
                None if is_swept => return,
                None => {}
            }
        }
    }

    /// Waits for every task so far, and reports those that have failed since the last time.
    pub fn wait(self: &Arc<Self>) -> Result<()> {
        Role::require_none(self.id, "wait for all tasks")?;
        self.admit()?;
        let closed = self.router.as_ref().map_or(Ok(()), |_| self.close_partials());
        self.drain();
        let failures = mem::take(&mut *self.failures.lock());
        let outcome = closed.map(|()| failures.into_result())?;
        self.router.iter().fold(outcome, |outcome, router| router.all_finished(outcome))
    }

    /// Counts a checked step, and asks the router about it, if there is one.
    #[inline]
    pub fn begin(
        &self,
        program: &mut Program,
        ready: &mut Jobs,
        About { kind, name, hint, digest }: About<'_>,
        uses: &[Use<'_>],
    ) -> Result<Route> {
        let Some(router) = &self.router else {
            program.steps += 1;
            return Ok(Route::HERE);
        };
        if !program.reduced.is_empty() {
            uses.iter().try_for_each(|(data, _)| self.close_partial(program, ready, data))?;
        }
        let step = Step { number: program.steps + 1, kind, name, hint, digest, uses };
        // What the router adds belongs to this step. One that it refuses is not counted.
        program.steps += 1;
        router.route(&step, &mut Local { program, ready }).inspect_err(|_| program.steps -= 1)
    }

    /// Enters one step that is one task.
    #[inline]
    pub fn enter<B: Body + 'static>(
        self: &Arc<Self>,
        about: About<'_>,
        plan: &mut Plan,
        uses: &[Use<'_>],
        body: impl FnOnce() -> B,
    ) -> Result<Task> {
        // If it is not taken, it is dropped after the lock is released: it may own handles.
        let mut body = Some(body);
        self.edit_and_pace(|program, ready| {
            let bytes = program.check(uses)?;
            if plan.allowed != Places::HOST {
                self.fit(plan, about.name, bytes)?;
            }
            let route = self.begin(program, ready, about, uses)?;
            Ok(self.take(program, ready, route, plan, uses, &mut body))
        })
    }

    /// Adds the task of the step that has just begun, if it runs here.
    #[inline]
    pub fn take<B: Body + 'static>(
        self: &Arc<Self>,
        program: &mut Program,
        ready: &mut Jobs,
        route: Route,
        plan: &mut Plan,
        uses: &[Use<'_>],
        body: &mut Option<impl FnOnce() -> B>,
    ) -> Task {
        match body.take_if(|_| route.is_here) {
            Some(body) => {
                let plan = mem::replace(plan, Plan::internal(plan.kind));
                Task::here(program.add(plan, uses, body(), ready), self.patience)
            }
            None => Task::elsewhere(self.clone(), program.steps, route.runner),
        }
    }

    /// Refuses a task that nothing here can run. The ranks of a cluster differ in their workers, and
    /// must all take the same steps, so there the task fails instead, if it is this rank's.
    #[cold]
    pub fn refuse(&self, plan: &mut Plan, name: &str, error: Error) -> Result<()> {
        if self.router.is_none() {
            return Err(error);
        }
        plan.allowed = Places::NONE;
        plan.refusal.get_or_insert(error.with_task(name));
        Ok(())
    }

    /// Leaves a task the places that have room for it.
    #[inline]
    pub fn fit(&self, plan: &mut Plan, name: &str, bytes: usize) -> Result<()> {
        match self.fitting(plan, name, bytes) {
            Ok(places) => plan.allowed = places,
            Err(error) => self.refuse(plan, name, error)?,
        }
        Ok(())
    }

    /// The allowed places that have room for this much data and the task's scratch memory.
    #[inline]
    pub fn fitting(&self, plan: &Plan, name: &str, bytes: usize) -> Result<Places> {
        let bytes = bytes.saturating_add(plan.scratch_bytes);
        let room = |place| match place {
            Place::Host => usize::MAX,
            Place::Device(device) => self.devices[device].capacity,
        };
        let places = plan.allowed.iter().filter(|&place| bytes <= room(place));
        let places = places.fold(Places::NONE, |all, place| all | place.into());
        if !places.is_empty() {
            return Ok(places);
        }
        let (need, most) = (Size(bytes), Size(plan.allowed.iter().map(room).max().unwrap_or(0)));
        let message = format!("`{name}` needs {need} at once, and its largest device has {most}");
        Err(Error::new(ErrorKind::OutOfMemory, message).note("split its data into smaller parts"))
    }
}
