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
/// # Safety
/// The queue is of the steps' context, and all that they use stays valid until it has run them.
pub(super) unsafe fn run(steps: &[Step], queue: &dyn Queue, values: &Values) -> Result<()> {
    let is_set = |flag: &Flag| {
        let mut value = 0_u64;
        let route = Route::Download { to: (&raw mut value).cast(), from: flag.address };
        // SAFETY: a flag has at most 8 bytes, and is among what the steps use.
        unsafe { queue.copy(route, Rows::one(flag.bytes)) }.map(|()| value != 0)
    };
    // SAFETY: the caller's promise.
    let run = |steps| unsafe { run(steps, queue, values) };
    for step in steps {
        match step {
            // SAFETY: the caller's promise.
            Step::Launch(launch) => unsafe { launch.launch(queue, values) }?,
            // SAFETY: it was sound when it was recorded, and the caller keeps its memory valid.
            Step::Command(command) => unsafe { command.run(queue) }?,
            Step::Work(work) => work(queue)?,
            Step::If(flag, [then, otherwise]) => run(if is_set(flag)? { then } else { otherwise })?,
            Step::While(flag, body) => {
                while is_set(flag)? {
                    run(body)?;
                }
            }
        }
    }
    Ok(())
}
