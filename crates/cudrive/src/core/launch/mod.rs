//! Launches with untyped arguments: checked against the kernel and the device, and submitted.

mod arg;
mod cluster;
mod grid;
mod limits;
mod signature;

use std::iter;

pub use arg::RawArg;
pub(crate) use arg::{BufferArg, Pointees, StructArg, VectorArg, VectorChange};
pub use grid::{Extent, Grid};
pub(super) use signature::Needs;
use smallvec::SmallVec;

use super::guard::Watch;
use super::status::{PoisonUse, PoisonUses, journal};
use super::{Kernel, Mode, Stream, Use, Work, recording};
use crate::backend::{BufferRange, INLINE_ARGS, Launch, Shape};
use crate::order::{Access, BatchingQueue};
use crate::program::VectorCalls;
use crate::{Error, ErrorKind, Result};

/// A launch whose arguments fit its kernel, and whose maker has vouched for what the kernel does.
pub(crate) struct CheckedLaunch<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) shape: Shape,
    pub(super) args: &'a [RawArg<'a>],
    /// For a backend that checks accesses: what a guarded kernel may reach beside its arguments and exports.
    pub(super) variables: &'a [BufferRange],
}

impl CheckedLaunch<'_> {
    /// The memory that its arguments point to, if its backend checks kernels' accesses.
    #[inline(always)]
    pub(super) fn ranges(&self) -> SmallVec<[BufferRange; 4]> {
        #[inline(never)]
        fn of(args: &[RawArg<'_>], variables: &[BufferRange]) -> SmallVec<[BufferRange; 4]> {
            let mut ranges = SmallVec::from_slice(variables);
            for (position, arg) in args.iter().enumerate() {
                let memory =
                    arg.buffers().into_iter().filter(|it| !it.region.allocation.is_token());
                ranges.extend(memory.map(|buffer| buffer.as_range(position)));
            }
            ranges
        }
        if self.kernel.0.runs_on_host { of(self.args, self.variables) } else { SmallVec::new() }
    }

    /// # Safety
    /// The queue is of the kernel's context, and its buffers and its module stay alive until it has run.
    #[inline]
    pub(super) unsafe fn start(&self, queue: &BatchingQueue) -> Result<()> {
        let (mut inline, spilled);
        let args: &[&[u8]] = if self.args.len() <= 8 {
            inline = [&[][..]; 8];
            iter::zip(&mut inline, self.args).for_each(|(bytes, arg)| *bytes = arg.bytes());
            &inline[..self.args.len()]
        } else {
            spilled = self.args.iter().map(RawArg::bytes).collect::<SmallVec<[_; INLINE_ARGS]>>();
            &spilled
        };
        let launch = Launch { shape: self.shape, args, buffers: &self.ranges() };
        if queue.is_forked() && !self.kernel.poison_uses().is_empty() {
            // The ledger takes a launch to read its module, but this one may write the variables.
            queue.add_access(self.kernel.0.module.access(true));
        }
        // SAFETY: the arguments fit, the kernel was vouched for, and the caller keeps its memory alive.
        unsafe { queue.launch(&self.kernel.0.function, &launch) }
    }

    fn uses(&self) -> SmallVec<[Use<'_>; INLINE_ARGS]> {
        uses_of(self.args)
    }

    /// Submits it in full, as it must be if it is recorded, has structs that point into buffers, or may
    /// pass a failure on.
    #[inline(never)]
    fn submit(&self, stream: &Stream) -> Result<()> {
        let uses = self.uses();
        // A launch may need memory for its threads' stacks.
        stream.context().device().retry_with_empty_caches(|| {
            // SAFETY: the context is checked, and the kernel was vouched to keep to its arguments.
            unsafe { stream.submit(&uses, Work::Launch(self)) }
        })
    }

    /// All that [`submit`](Self::submit) comes to for values and for buffers with no status and no
    /// overlap, when nothing is being recorded or poisoned.
    #[inline]
    fn submit_plainly(&self, stream: &Stream) -> Result<()> {
        let loaded = &*self.kernel.0;
        let accesses = Accesses { args: self.args, module: Some(loaded.module.access(false)) };
        stream.context().device().retry_with_empty_caches(|| {
            stream.enter(accesses.clone(), |operation| {
                loaded.last_launch.set(operation.clock);
                // SAFETY: the context is checked, and the ledger now keeps the buffers and the module.
                unsafe { self.start(operation.queue) }
            })
        })
    }

    /// The same for a guarded launch, which always goes into the journal.
    ///
    /// # Safety
    /// The watch is of the stream's context, and the launch is given its mailbox.
    #[inline]
    pub(super) unsafe fn submit_plainly_watched(
        &self,
        stream: &Stream,
        mut watch: Watch,
    ) -> Result<()> {
        let loaded = &*self.kernel.0;
        let accesses = Accesses { args: self.args, module: Some(loaded.module.access(false)) };
        stream.enter(accesses, |operation| {
            loaded.last_launch.set(operation.clock);
            let mut uses = PoisonUses::new();
            for buffer in self.args.iter().filter_map(RawArg::buffer) {
                PoisonUse::of(&buffer.as_use()).into_iter().for_each(|it| uses.push(it));
            }
            self.kernel.poison_uses().iter().for_each(|it| uses.push(it.clone()));
            // SAFETY: the context is checked, the ledger now keeps the buffers and the module, and the journal
            // keeps the watch until this operation has ended.
            unsafe {
                let outcome = watch.around(stream, operation.queue, || self.start(operation.queue));
                journal::add(
                    stream.point(operation.number),
                    uses,
                    outcome.is_ok(),
                    Some(watch),
                    None,
                );
                outcome
            }
        })
    }
}

/// What a launch on plain arguments touches. The standard adapters would cost a call for each.
#[derive(Clone)]
struct Accesses<'a> {
    args: &'a [RawArg<'a>],
    module: Option<Access>,
}

impl Iterator for Accesses<'_> {
    type Item = Access;

    #[inline(always)]
    fn next(&mut self) -> Option<Access> {
        while let Some(arg) = self.args.split_off_first() {
            if let Some(buffer) = arg.buffer()
                && let Some(access) = buffer.access()
            {
                return Some(access);
            }
        }
        self.module.take()
    }
}

fn uses_of<'a>(args: &[RawArg<'a>]) -> SmallVec<[Use<'a>; INLINE_ARGS]> {
    args.iter().flat_map(RawArg::buffers).map(|buffer| buffer.as_use()).collect()
}

impl Stream {
    /// # Safety
    /// The kernel keeps to its arguments, as the safety section of `Stream::launch` says.
    pub(crate) unsafe fn launch_raw(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        args: &[RawArg<'_>],
    ) -> Result<()> {
        let Some((shape, needs)) = check(self, kernel, grid, args)? else { return Ok(()) };
        let is_tracked =
            needs.poison || self.context().survives_faults() || kernel.may_meet_poison();
        let launch = CheckedLaunch { kernel, shape, args, variables: &[] };
        if self.allows_plain_submission(needs) && !is_tracked {
            launch.submit_plainly(self)
        } else {
            launch.submit(self)
        }
    }

    /// The uses of work that is no launch, and whose arguments must all be pointers that this stream can follow. Each
    /// then starts with an address or a handle.
    pub(crate) fn uses_of_buffers<'a>(&self, args: &[RawArg<'a>]) -> Result<Vec<Use<'a>>> {
        let is_null = |arg: &RawArg<'_>| arg.bytes() == [0; 8] && arg.parameter().is_none();
        if let Some(index) = args.iter().position(|arg| arg.buffers().is_empty() && !is_null(arg)) {
            let message = format!("item {} of the list of buffers is a plain value", index + 1);
            return Err(Error::new(ErrorKind::ArgumentMismatch, message));
        }
        let uses = uses_of(args).into_vec();
        uses.iter().try_for_each(|it| it.region.require_reachable_from(self.context()))?;
        prepare_vectors(args, VectorCalls::default()).map(|()| uses)
    }

    #[inline]
    pub(super) fn allows_plain_submission(&self, needs: Needs) -> bool {
        !(needs.full_submission
            || self.is_recording()
            || recording::is_recording_here()
            || self.has_exports())
    }
}

/// A launch on buffers and values that leaves statuses and poison where they are.
///
/// # Safety
/// The kernel keeps to its arguments, as for [`Stream::launch_raw`], and none of those is a struct.
pub(super) unsafe fn without_statuses(
    stream: &Stream,
    kernel: &Kernel,
    grid: &Grid,
    args: &[RawArg<'_>],
) -> Result<()> {
    check_arguments(stream, kernel, args)?;
    if recording::is_recording_here() {
        recording::refuse_if_enclosing(stream)?;
    }
    let shape = limits::check(kernel, grid)?;
    shape.map_or(Ok(()), |shape| {
        CheckedLaunch { kernel, shape, args, variables: &[] }.submit_plainly(stream)
    })
}

/// Checks a launch, and gives its shape unless there is nothing more to do.
#[inline(always)]
pub(super) fn check(
    stream: &Stream,
    kernel: &Kernel,
    grid: &Grid,
    args: &[RawArg<'_>],
) -> Result<Option<(Shape, Needs)>> {
    let needs = check_arguments(stream, kernel, args)?;
    let Some(shape) = limits::check(kernel, grid)? else {
        return skip_empty(stream, args).map(|()| None);
    };
    if needs.full_submission {
        prepare_vectors(args, kernel.0.info.vector_calls())?;
    }
    Ok(Some((shape, needs)))
}

#[inline]
fn check_arguments(stream: &Stream, kernel: &Kernel, args: &[RawArg<'_>]) -> Result<Needs> {
    if !stream.context().is_same_as(kernel.context()) {
        return Err(foreign_kernel(kernel, stream));
    }
    let needs = signature::check(&kernel.0.info, args, stream.context())?;
    // A graph's constants may be set before its replay.
    if !stream.is_recording() {
        kernel.require_constants()?;
    }
    Ok(needs)
}

/// Tells the vectors that work is about to write how it does that. `calls` are those of a kernel that will run.
#[inline(never)]
fn prepare_vectors(args: &[RawArg<'_>], calls: VectorCalls) -> Result<()> {
    let vectors = args.iter().filter_map(RawArg::vector);
    let mut written = vectors.clone().filter(|(_, writes)| *writes);
    // A kernel may return early if it has no input, as it may with a second vector.
    let has_input = || {
        vectors.count() == 1
            && args.iter().filter_map(RawArg::buffer).all(|it| it.region.bytes() > 0)
    };
    let change = match calls {
        // With two, it may push to one and index the other.
        VectorCalls { pushes: true, places: false } if written.clone().count() == 1 => {
            VectorChange::Append
        }
        VectorCalls { pushes: false, places: true } if has_input() => VectorChange::Resize,
        _ => VectorChange::Storage,
    };
    written.try_for_each(|(vector, _)| vector.prepare_for_work(change))
}

/// A grid without blocks runs nothing. An output that it overwrites is empty, and gets the inputs' statuses.
#[cold]
fn skip_empty(stream: &Stream, args: &[RawArg<'_>]) -> Result<()> {
    let uses = uses_of(args);
    let has_output = uses.iter().any(|it| it.mode == Mode::Overwrite);
    if has_output { stream.declare(&uses) } else { stream.context().check() }
}

#[cold]
fn foreign_kernel(kernel: &Kernel, stream: &Stream) -> Error {
    let (name, theirs, ours) =
        (kernel.name(), kernel.context().device(), stream.context().device());
    let message =
        format!("`{name}` was loaded in another context (on {theirs}) than the stream (on {ours})");
    Error::new(ErrorKind::InvalidInput, message)
        .note("load its program in the stream's context too")
}
