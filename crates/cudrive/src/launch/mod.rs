//! Launches: checked against the kernel and the device, ordered, and handed to the backend.

mod arg;
mod args;
mod grid;
mod limits;
mod signature;

pub use arg::Arg;
pub(crate) use arg::{BufferArg, Carried, Carrier, RawArg, Sealed as SealedArg};
pub use args::{ArgList, Args};
pub use grid::{Extent, Grid};

use std::{iter, slice};

use smallvec::SmallVec;

use crate::backend::Launch;
use crate::{Error, ErrorKind, Kernel, Result, Stream, graph, memory};

/// A launch with up to this many arguments allocates nothing.
pub(crate) const INLINE_ARGS: usize = 24;

impl Stream {
    /// Starts a kernel. The host does not wait, so a fault in it is reported by a later call.
    ///
    /// `args` is a tuple of [`Arg`]s, or an [`Args`] made at run time. They are checked against the
    /// kernel's parameters, and `grid` against its limits and the device's. A grid without blocks
    /// does nothing.
    ///
    /// ```
    /// use cudrive::{Context, Grid};
    ///
    /// let context = Context::open()?;
    /// let vec_add = context.load_ptx(include_str!("../../examples/vec_add.ptx"))?.kernel("vecAdd")?;
    /// let stream = context.stream()?;
    /// let (xs, ys) = (stream.full(1024, 1.0_f32)?, stream.full(1024, 2.0_f32)?);
    /// let mut sums = stream.zeros::<f32>(1024)?;
    /// // SAFETY: the kernel touches only the first 1024 elements of each buffer.
    /// unsafe { stream.launch(&vec_add, Grid::new(4, 256), (&xs, &ys, &mut sums, 1024)) }?;
    /// assert_eq!(stream.download(&sums)?, [3.0; 1024]);
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    ///
    /// # Safety
    /// A kernel is foreign code, and can write anywhere. With this grid and these arguments, it must
    /// - stay within the buffers and views that it is given, its module's variables, and memory
    ///   from `malloc`;
    /// - write only to those passed as `&mut`, as a [`ViewMut`](crate::ViewMut), or from
    ///   [`export`](Self::export);
    /// - follow other pointers only into buffers that are exported on this stream, and only read
    ///   those from [`export_shared`](Self::export_shared). Each such [`Exported`](crate::Exported)
    ///   must be dropped after the launch, and not forgotten.
    ///
    /// The CPU device checks each access against these rules.
    ///
    /// On a stream that [is recording](Self::is_recording), this must hold for every replay: with any
    /// value that a [`Parameter`](crate::graph::Parameter) is given, and whatever the buffers then hold.
    /// A safe function whose launch is sound only for what its buffers hold now must refuse such a stream.
    #[inline]
    pub unsafe fn launch(&self, kernel: &Kernel, grid: Grid, args: impl ArgList) -> Result<()> {
        // SAFETY: the caller's promise.
        args.with_raw(|args| unsafe { self.launch_raw(kernel, &grid, args) })
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    pub(crate) unsafe fn launch_raw(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        args: &[RawArg<'_>],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.check_and_launch::<true>(kernel, grid, args) }
    }

    /// # Safety
    /// As for [`launch`](Self::launch). Unless it `PASSES_STATUS`, the arguments are buffers and values.
    #[inline]
    unsafe fn check_and_launch<const PASSES_STATUS: bool>(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        args: &[RawArg<'_>],
    ) -> Result<()> {
        let (context, loaded) = (self.context(), &*kernel.0);
        if !context.is_same_as(kernel.context()) {
            return Err(foreign_kernel(kernel, self));
        }
        self.refuse_if_enclosing()?;
        let is_plain = signature::check(&loaded.info, args, context)?;
        let Some(launch) = limits::check(kernel, grid, args)? else {
            return context.0.health.check();
        };
        let is_watched =
            self.is_recording() || graph::is_recording_here() || context.survives_faults();
        // SAFETY: the context and the arguments are checked, and the rest is the caller's promise.
        unsafe {
            if !PASSES_STATUS || (is_plain && !is_watched) {
                self.start(kernel, &launch)
            } else {
                self.launch_tracking_status(kernel, &launch)
            }
        }
    }

    /// A launch of one of this context's own kernels on buffers and values, which leaves statuses
    /// where they are. The stream is not recording.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub(crate) unsafe fn launch_without_status(
        &self,
        kernel: &Kernel,
        grid: Grid,
        args: impl ArgList,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        args.with_raw(|args| unsafe { self.check_and_launch::<false>(kernel, &grid, args) })
    }

    /// A launch that is recorded, or has structs that point into buffers, or may pass a failure on.
    ///
    /// # Safety
    /// The launch has been checked, and keeps the promise of [`launch`](Self::launch).
    #[inline(never)]
    unsafe fn launch_tracking_status(&self, kernel: &Kernel, launch: &Launch<'_>) -> Result<()> {
        let buffers = launch.args.iter().flat_map(RawArg::buffers);
        let uses: SmallVec<[_; INLINE_ARGS]> = buffers.map(|buffer| buffer.as_use()).collect();
        memory::refuse_overlap(&uses)?;
        match self.recorder() {
            Some(recorder) => recorder.launch(&uses, kernel, launch),
            // A launch may need memory for its threads' stacks.
            None => self.context().device().retry_with_empty_caches(|| {
                // SAFETY: the caller vouches for the launch, and the ledger keeps its buffers and
                // its module alive.
                self.run(&uses, slice::from_ref(kernel), |operation| unsafe {
                    operation.queue.launch(&kernel.0.function, launch)
                })
            }),
        }?;
        let mut overflowing = launch.args.iter().filter_map(RawArg::overflowing);
        overflowing.try_for_each(|region| self.suspect(region.allocation))
    }

    /// The same for buffers and values alone, with no thought for statuses.
    ///
    /// # Safety
    /// As for [`launch_tracking_status`](Self::launch_tracking_status).
    #[inline]
    unsafe fn start(&self, kernel: &Kernel, launch: &Launch<'_>) -> Result<()> {
        let loaded = &*kernel.0;
        let buffers = launch.args.iter().filter_map(|arg| arg.buffer()?.access());
        self.context().device().retry_with_empty_caches(|| {
            self.submit(
                buffers.clone().chain(iter::once(loaded.module.access(false))),
                |operation| {
                    loaded.last_launch.set(operation.clock);
                    // SAFETY: the caller vouches for the launch, and the ledger keeps its buffers and
                    // its module alive.
                    unsafe { operation.queue.launch(&loaded.function, launch) }
                },
            )
        })
    }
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
