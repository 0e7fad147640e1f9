//! What a graph is made of, and running it from the host.

use std::sync::Arc;

use smallvec::SmallVec;

use super::contents::{Values, observe, until_fault};
use crate::backend::{
    BufferRange, Callback, Command, Flag, INLINE_ARGS, Launch, Queue, Route, Rows, Shape,
};
use crate::core::Kernel;
use crate::core::launch::CheckedLaunch;
use crate::{Program, Result};

#[derive(Clone)]
pub(super) enum Step {
    Launch(Arc<HeldLaunch>),
    Command(Arc<dyn Command>),
    /// Writes to this address whether the replay has failed so far. See [`observe`].
    Observe(u64),
    While(Flag, Vec<Step>),
    /// The steps for a flag that is set, and those for one that is not.
    If(Flag, [Vec<Step>; 2]),
}

impl Step {
    /// Those of its host functions.
    pub fn callbacks(&self) -> Vec<Arc<Callback>> {
        match self {
            Self::Launch(_) | Self::Observe(_) => Vec::new(),
            Self::Command(command) => Vec::from_iter(command.callback().cloned()),
            Self::While(_, body) => body.iter().flat_map(Self::callbacks).collect(),
            Self::If(_, arms) => arms.iter().flatten().flat_map(Self::callbacks).collect(),
        }
    }

    pub fn launches(&self) -> usize {
        match self {
            Self::Launch(_) => 1,
            Self::Command(_) | Self::Observe(_) => 0,
            Self::While(_, body) => body.iter().map(Self::launches).sum(),
            Self::If(_, arms) => arms.iter().flatten().map(Self::launches).sum(),
        }
    }
}

/// A launch with its own copy of its arguments. The recording's contents keep its memory alive.
pub(super) struct HeldLaunch {
    pub kernel: Kernel,
    shape: Shape,
    args: Vec<HeldArg>,
    buffers: Vec<BufferRange>,
}

struct HeldArg {
    bytes: Box<[u8]>,
    /// The graph's parameter whose value is passed instead of `bytes`.
    parameter: Option<u64>,
}

impl HeldLaunch {
    pub fn new(launch: &CheckedLaunch<'_>) -> Self {
        let args = launch.args.iter();
        let args = args.map(|it| HeldArg { bytes: it.bytes().into(), parameter: it.parameter() });
        let (kernel, buffers) = (launch.kernel.clone(), launch.ranges().into_vec());
        Self { kernel, shape: launch.shape, args: args.collect(), buffers }
    }

    /// Whether it is not cooperative, and its module calls nothing of the device runtime's.
    pub fn is_plain(&self) -> bool {
        !self.shape.cooperative
            && !self.kernel.module().programs().iter().any(Program::launches_kernels)
    }

    pub fn parameters(&self) -> impl Iterator<Item = u64> {
        self.args.iter().filter_map(|arg| arg.parameter)
    }

    /// Calls `then` with the launch, as the parameters' values now make it.
    pub(super) fn with<T>(&self, values: &Values, then: impl FnOnce(&Launch<'_>) -> T) -> T {
        let args = self.args.iter().map(|arg| match arg.parameter {
            Some(id) => &*values[&id].bytes,
            None => &*arg.bytes,
        });
        let args = &args.collect::<SmallVec<[_; INLINE_ARGS]>>();
        then(&Launch { shape: self.shape, args, buffers: &self.buffers })
    }

    /// # Safety
    /// As for [`run`].
    pub(super) unsafe fn launch(&self, queue: &dyn Queue, values: &Values) -> Result<()> {
        // SAFETY: the launch was checked when it was recorded, and the caller keeps its memory valid.
        self.with(values, |launch| unsafe { self.kernel.0.function.launch(queue, launch) })
    }
}

/// Puts the steps on a queue one by one, and waits for it at each flag.
///
/// After a failure it leaves every loop and takes no branch, but goes on to the end, since later steps
/// end exports and put saved contents back. A failure of one of `callbacks` counts as one.
///
/// # Safety
/// The queue is of the steps' context, and all that they use stays valid until it has run them.
pub(super) unsafe fn run(
    steps: &[Step],
    queue: &dyn Queue,
    values: &Values,
    callbacks: &[Arc<Callback>],
) -> Result<()> {
    let mut runner = Runner { queue, values, callbacks, outcome: Ok(()) };
    // SAFETY: the caller keeps the steps' memory valid until this queue of their context has run them.
    unsafe { runner.run(steps) };
    runner.outcome
}

struct Runner<'a> {
    queue: &'a dyn Queue,
    values: &'a Values,
    /// Their failures are collected after the last step.
    callbacks: &'a [Arc<Callback>],
    /// The first failure.
    outcome: Result<()>,
}

impl Runner<'_> {
    fn keep_first(&mut self, outcome: Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = outcome;
        }
    }

    /// `None` after a failure.
    ///
    /// # Safety
    /// The flag's memory is valid.
    unsafe fn is_set(&mut self, flag: &Flag) -> Option<bool> {
        let mut is_nonzero = |from, bytes| {
            let mut value = 0_u64;
            if self.outcome.is_ok() {
                let route = Route::Download { to: (&raw mut value).cast(), from };
                // SAFETY: each part of a flag has at most 8 bytes, which the caller keeps valid.
                self.outcome = unsafe { self.queue.copy(route, Rows::one(bytes)) };
            }
            value != 0
        };
        let is_set = is_nonzero(flag.address, flag.bytes)
            && !flag.unless.is_some_and(|it| is_nonzero(it, 4));
        (self.outcome.is_ok() && !self.callbacks.iter().any(|it| it.has_failure()))
            .then_some(is_set)
    }

    /// # Safety
    /// As for [`run`].
    unsafe fn run(&mut self, steps: &[Step]) {
        for step in steps {
            // SAFETY: each step was sound when it was recorded, and the caller keeps its memory valid.
            unsafe {
                match step {
                    Step::Launch(launch) => self.keep_first(launch.launch(self.queue, self.values)),
                    Step::Command(command) => self.keep_first(command.run(self.queue)),
                    Step::Observe(to) => observe(*to, self.values)
                        .iter()
                        .for_each(|it| self.keep_first(it.run(self.queue))),
                    Step::If(flag, arms) => {
                        if let Some(is_set) = self.is_set(flag) {
                            self.run(&arms[usize::from(!is_set)]);
                        }
                    }
                    Step::While(flag, body) => {
                        while self.is_set(&until_fault(*flag, self.values)) == Some(true) {
                            self.run(body);
                        }
                    }
                }
            }
        }
    }
}
