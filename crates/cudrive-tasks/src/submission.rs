//! Submitting a codelet's task.

use std::fmt;
use std::sync::Arc;

use crate::cluster::StepKind;
use crate::codelet::{Given, Reducer};
use crate::engine::{About, Body, Engine, Kind, Places, Plan, Role, Use};
use crate::section::Entry;
use crate::{Codelet, Data, Error, ErrorKind, Result, Runtime, Signature, Task, Worker, digest};

/// A task that is about to be submitted, from [`Runtime::task`].
///
/// ```
/// # use cudrive_tasks::{Codelet, Runtime, Worker};
/// # let runtime = Runtime::new()?;
/// let report = Codelet::<()>::new("report").cpu(|()| Ok(println!("{:?}", Worker::current())));
/// runtime.task(&report, ()).name("first report").priority(2).on(Worker::Cpu(0)).submit()?;
/// # Ok::<(), cudrive_tasks::Error>(())
/// ```
#[must_use = "nothing runs until `submit`"]
pub struct TaskBuilder<'a, A: Signature> {
    runtime: &'a Runtime,
    codelet: &'a Codelet<A>,
    args: A::Given<'a>,
    name: Option<Arc<str>>,
    priority: i32,
    worker: Option<Worker>,
    hint: Option<u64>,
}

impl Runtime {
    /// Submits a task, which will run once the earlier ones that it conflicts with have.
    ///
    /// This returns at once, unless submission is a whole [window](crate::RuntimeOptions::window)
    /// ahead, or too much [dropped data](crate::RuntimeOptions::temporary_memory) is still in use. It
    /// refuses a task that could never run. A failure in the task comes from whatever waits for it,
    /// or for data that it should have written.
    #[inline]
    pub fn submit<'a, A: Signature>(
        &'a self,
        codelet: &'a Codelet<A>,
        args: A::Given<'a>,
    ) -> Result<Task> {
        self.task(codelet, args).submit()
    }

    /// As [`submit`](Self::submit), with a name, a priority or a worker.
    #[inline]
    pub fn task<'a, A: Signature>(
        &'a self,
        codelet: &'a Codelet<A>,
        args: A::Given<'a>,
    ) -> TaskBuilder<'a, A> {
        TaskBuilder {
            runtime: self,
            codelet,
            args,
            name: None,
            priority: 0,
            worker: None,
            hint: None,
        }
    }

    /// Submits a task that may reduce.
    #[inline]
    pub(crate) fn enter<B: Body + 'static>(
        &self,
        about: About<'_>,
        plan: &mut Plan,
        (uses, reducers): (&[Use<'_>], &[Reducer]),
        body: impl FnOnce() -> B,
    ) -> Result<Task> {
        match reducers {
            [] => self.engine().enter(about, plan, uses, body),
            _ => self.engine().enter_reducing(about, plan, (uses, reducers), body),
        }
    }
}

impl<A: Signature> TaskBuilder<'_, A> {
    /// Names it in errors and traces, in place of its codelet's name.
    pub fn name(self, name: impl AsRef<str>) -> Self {
        Self { name: Some(name.as_ref().into()), ..self }
    }

    /// Of the tasks that are ready, those of a higher priority start first. The default is 0.
    ///
    /// On a GPU, one above 0 also gets a stream whose blocks go ahead of running work.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Pins it to a worker, or to a kind of worker.
    pub fn on(self, worker: Worker) -> Self {
        Self { worker: Some(worker), ..self }
    }

    /// A number for the runtime's [`Router`](crate::cluster::Router), such as the rank to run on.
    #[doc(hidden)]
    pub fn hint(self, hint: u64) -> Self {
        Self { hint: Some(hint), ..self }
    }

    /// See [`Runtime::submit`].
    #[inline]
    pub fn submit(self) -> Result<Task> {
        let Self { runtime, codelet, args, name, priority, worker, hint } = self;
        let (engine, mut given) = (runtime.engine(), Given::default());
        given.digest = engine.router.as_ref().map(|_| 0);
        let kept = A::take(args, &mut given);
        let label = name.as_deref().unwrap_or(codelet.name());
        let (kind, scratch_bytes) = (Kind::Call, given.scratch_bytes);
        let mut digest = digest::mix(given.digest.unwrap_or(0), codelet.digest());
        if let (Some(name), Some(_)) = (&name, &engine.router) {
            digest = digest::mix(digest, digest::of(name));
        }
        let mut plan = Plan { priority, scratch_bytes, name: name.clone(), ..Plan::internal(kind) };
        plan.worker = if let Some(Worker::Cpu(index)) = worker { Some(index as u16) } else { None };
        match allowed(engine, codelet.implementations(), worker, label) {
            Ok(allowed) => plan.allowed = allowed,
            Err(error) => engine.refuse(&mut plan, label, error)?,
        }
        if let (Some(rank @ 1..), None) = (hint, &engine.router) {
            return Err(Error::invalid(format!("there is no rank {rank}: this is no cluster")));
        }
        match Role::current(engine.id) {
            None => runtime.enter(
                About { kind: StepKind::Task, name: label, hint, digest },
                &mut plan,
                (&given.uses, &given.reducers),
                || codelet.call(kept, false),
            ),
            Some(Role::Recorder) => {
                let bytes = engine.program.lock().check(&given.uses)?;
                engine.fit(&mut plan, label, bytes)?;
                engine.router.iter().zip(hint).try_for_each(|(it, hint)| it.check_hint(hint))?;
                let uses =
                    given.uses.iter().map(|&(data, mode)| (Data::clone(data), mode)).collect();
                let body = Arc::new(codelet.call(kept, true));
                runtime.note(Entry { plan, hint, digest, uses, reducers: given.reducers, body });
                Ok(Task::recorded())
            }
            Some(role) => Err(role.refusal("submit a task")),
        }
    }
}

/// Where a task can run, given whether it has an implementation for the CPU and for a device.
#[inline]
fn allowed(
    engine: &Engine,
    (cpu, device): (bool, bool),
    worker: Option<Worker>,
    name: &str,
) -> Result<Places> {
    let (cpus, devices) = (engine.cpus, engine.devices.len());
    let host = if cpu && cpus > 0 { Places::HOST } else { Places::NONE };
    let all = if device { Places::devices(devices) } else { Places::NONE };
    let allowed = match worker {
        None => host | all,
        Some(Worker::AnyCpu) => host,
        Some(Worker::AnyDevice) => all,
        Some(Worker::Cpu(index)) if index < cpus => host,
        Some(Worker::Device(index)) if index < devices => all & Places::device(index),
        Some(_) => Places::NONE,
    };
    if allowed.is_empty() {
        Err(no_worker(engine, (cpu, device), worker, name))
    } else {
        Ok(allowed)
    }
}

#[cold]
fn no_worker(
    engine: &Engine,
    (cpu, device): (bool, bool),
    worker: Option<Worker>,
    name: &str,
) -> Error {
    let count = |count, what| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    let (cpus, devices) = (count(engine.cpus, "CPU worker"), count(engine.devices.len(), "device"));
    let has = match (cpu, device) {
        (true, true) => "both implementations",
        (true, false) => "only a CPU implementation",
        (false, true) => "only a device implementation",
        (false, false) => "no implementation",
    };
    let pinned = worker.map(|worker| format!(" on {worker:?}")).unwrap_or_default();
    let message = format!("no worker can run `{name}`{pinned}");
    Error::new(ErrorKind::NoWorker, message)
        .note(format!("it has {has}, and the runtime has {cpus} and {devices}"))
}

impl<A: Signature> fmt::Debug for TaskBuilder<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TaskBuilder(`{}`)", self.name.as_deref().unwrap_or(self.codelet.name()))
    }
}
