//! What a graph is made of, and running it from the host.

use std::sync::Arc;

use smallvec::SmallVec;

use super::parameter::Values;
use crate::backend::{Command, Flag, Launch, Queue, Route, Rows};
use crate::launch::{BufferArg, Carried, Carrier, INLINE_ARGS, RawArg};
use crate::memory::HeldRegion;
use crate::scalar::Element;
use crate::{Kernel, Program, Result};

pub(crate) type Work = dyn Fn(&dyn Queue) -> Result<()> + Send + Sync;

#[derive(Clone)]
pub(crate) enum Step {
    Launch(Arc<HeldLaunch>),
    Command(Arc<Command>),
    /// What no command describes, such as a copy to an image.
    Work(Arc<Work>),
    While(Flag, Vec<Step>),
    /// The steps for a flag that is set, and those for one that is not.
    If(Flag, [Vec<Step>; 2]),
}

impl Step {
    pub fn launches(&self) -> usize {
        match self {
            Self::Launch(_) => 1,
            Self::Command(_) | Self::Work(_) => 0,
            Self::While(_, body) => body.iter().map(Self::launches).sum(),
            Self::If(_, arms) => arms.iter().flatten().map(Self::launches).sum(),
        }
    }
}

pub(crate) struct HeldLaunch {
    pub kernel: Kernel,
    /// The grid, the block, the shared bytes, and whether it is cooperative.
    shape: ([u32; 3], [u32; 3], u32, bool),
    args: Vec<HeldArg>,
}

struct HeldArg {
    bytes: Box<[u8]>,
    /// The graph's parameter that stands in for `bytes`.
    parameter: Option<u64>,
    buffers: Vec<(HeldRegion, Element, bool)>,
}

impl Carrier for HeldArg {
    fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn buffers(&self, _writes: bool) -> Carried<'_> {
        let buffers = self.buffers.iter();
        buffers
            .map(|&(ref held, element, writes)| BufferArg {
                region: held.as_region(),
                element,
                writes,
            })
            .collect()
    }
}

impl HeldLaunch {
    pub fn new(kernel: &Kernel, launch: &Launch<'_>) -> Self {
        let hold = |arg: &RawArg<'_>| HeldArg {
            bytes: arg.bytes().into(),
            parameter: arg.parameter(),
            buffers: arg
                .buffers()
                .iter()
                .map(|it| (it.region.hold(), it.element, it.writes))
                .collect(),
        };
        let args = launch.args.iter().map(hold).collect();
        let shape = (launch.grid, launch.block, launch.shared_bytes, launch.cooperative);
        Self { kernel: kernel.clone(), shape, args }
    }

    /// Whether it is not cooperative, and its module calls nothing of the device runtime's.
    pub fn is_plain(&self) -> bool {
        !self.shape.3 && !self.kernel.module().programs().iter().any(Program::launches_kernels)
    }

    pub fn parameters(&self) -> impl Iterator<Item = u64> {
        self.args.iter().filter_map(|arg| arg.parameter)
    }

    /// Calls `then` with the launch, as the parameters' values now make it.
    pub(super) fn with<T>(&self, values: &Values, then: impl FnOnce(&Launch<'_>) -> T) -> T {
        let args = self.args.iter().map(|arg| match arg.parameter {
            Some(id) => RawArg::of_bytes(&values[&id].bytes),
            None => RawArg::of_carrier(arg, false),
        });
        let args = &args.collect::<SmallVec<[_; INLINE_ARGS]>>();
        let (grid, block, shared_bytes, cooperative) = self.shape;
        then(&Launch { grid, block, shared_bytes, cooperative, args })
    }

    /// # Safety
    /// As for [`run`].
    pub(super) unsafe fn launch(&self, queue: &dyn Queue, values: &Values) -> Result<()> {
        // SAFETY: the launch was checked when it was recorded, and the rest is the caller's promise.
        self.with(values, |launch| unsafe { self.kernel.0.function.launch(queue, launch) })
    }
}

/// Puts the steps on a queue one by one, and waits for it at each flag.
///
/// After a failure it leaves every loop and takes no branch, but goes on to the end, since later steps
/// end exports and put saved contents back.
///
/// # Safety
/// The queue is of the steps' context, and all that they use stays valid until it has run them.
pub(super) unsafe fn run(steps: &[Step], queue: &dyn Queue, values: &Values) -> Result<()> {
    let mut runner = Runner { queue, values, outcome: Ok(()) };
    // SAFETY: the caller makes this method's promise.
    unsafe { runner.run(steps) };
    runner.outcome
}

struct Runner<'a> {
    queue: &'a dyn Queue,
    values: &'a Values,
    /// The first failure.
    outcome: Result<()>,
}

impl Runner<'_> {
    fn note(&mut self, outcome: Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = outcome;
        }
    }

    /// `None` after a failure.
    ///
    /// # Safety
    /// The flag's memory is valid.
    unsafe fn is_set(&mut self, flag: &Flag) -> Option<bool> {
        let mut value = 0_u64;
        if self.outcome.is_ok() {
            let route = Route::Download { to: (&raw mut value).cast(), from: flag.address };
            // SAFETY: a flag has at most 8 bytes, which the caller keeps valid.
            self.outcome = unsafe { self.queue.copy(route, Rows::one(flag.bytes)) };
        }
        self.outcome.is_ok().then_some(value != 0)
    }

    /// # Safety
    /// As for [`run`].
    unsafe fn run(&mut self, steps: &[Step]) {
        for step in steps {
            // SAFETY: each step was sound when it was recorded, and the caller keeps its memory valid.
            unsafe {
                match step {
                    Step::Launch(launch) => self.note(launch.launch(self.queue, self.values)),
                    Step::Command(command) => self.note(command.run(self.queue)),
                    Step::Work(work) => self.note(work(self.queue)),
                    Step::If(flag, arms) => {
                        if let Some(is_set) = self.is_set(flag) {
                            self.run(&arms[usize::from(!is_set)]);
                        }
                    }
                    Step::While(flag, body) => {
                        while self.is_set(flag) == Some(true) {
                            self.run(body);
                        }
                    }
                }
            }
        }
    }
}
