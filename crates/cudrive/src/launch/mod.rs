//! Launches with typed arguments.

mod arg;
mod args;
mod pointer;

pub use arg::Arg;
pub(crate) use arg::Sealed as SealedArg;
pub(crate) use args::Sealed as SealedList;
pub use args::{ArgList, Args, LaunchArgs};
pub use pointer::LaunchArg;
pub(crate) use pointer::{AsArg, Optional, Plain, Pointer, PointerMut};

use crate::Result;
use crate::core::{Grid, Kernel, Stream};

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
    pub unsafe fn launch<M>(
        &self,
        kernel: &Kernel,
        grid: Grid,
        args: impl LaunchArgs<M>,
    ) -> Result<()> {
        // SAFETY: the caller promises that the kernel keeps to these arguments.
        args.with_raw(|args| unsafe { self.launch_raw(kernel, &grid, args) })
    }
}
