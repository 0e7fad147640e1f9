//! Changes of a vector's length that depend on what only the device knows.

use std::ops::{Bound, RangeBounds};

use bytemuck::Pod;

use super::{Change, DeviceVec};
use crate::Result;
use crate::core::{BufferArg, Context, Grid, Kernel, RawArg, Stream, copy_prefix_kernel};

const THREADS: usize = 256;
const MAX_BLOCKS: usize = 1024;

/// The kernels of `resize.ptx`.
struct Kernels {
    grow: Kernel,
    truncate: Kernel,
    zero_spare: Kernel,
}

impl Kernels {
    fn load(context: &Context) -> Result<Self> {
        let module = context.load_portable_ptx(include_str!("resize.ptx"))?;
        let [grow, truncate, zero_spare] =
            ["grow", "truncate", "zero_spare"].map(|it| module.kernel(it));
        Ok(Self { grow: grow?, truncate: truncate?, zero_spare: zero_spare? })
    }
}

impl<T: Pod> DeviceVec<T> {
    /// Appends the elements that `other` has in use within `range` of its capacity, in stream order.
    /// The host waits for neither length. If they do not fit, it [overflows](Self#overflow).
    pub fn extend_from(
        &mut self,
        stream: &Stream,
        other: &Self,
        range: impl RangeBounds<usize>,
    ) -> Result<()> {
        self.prepare_for(Change::Append);
        let skip = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let (from, to, context) =
            (other.storage().slice(range)?, self.storage().region(), stream.context());
        let (copy, grow) = (copy_prefix_kernel(context)?, &context.slot(Kernels::load)?.grow);
        let blocks = from.region().bytes().div_ceil(THREADS * 64).clamp(1, MAX_BLOCKS);
        let numbers = [0, from.len(), size_of::<T>(), skip, self.capacity()].map(|it| it as u64);
        let [null, most, size, skip, room] = numbers.each_ref().map(RawArg::of_value);
        let [cell, source, target, end, new_end] = [
            BufferArg::of::<u64>(other.header(), false),
            BufferArg::of::<T>(from.region(), false),
            BufferArg::of::<T>(to, true),
            BufferArg::of::<u64>(self.header(), false),
            BufferArg::of::<u64>(self.header(), true).failing(to),
        ]
        .map(RawArg::of_buffer);
        let args = [cell, null, source, target, most, size, skip, end, room];
        // SAFETY: the copy reads at most the elements of `from`, and heeds this vector's capacity.
        // `grow` touches only the cells.
        unsafe {
            stream.launch_raw(copy, &Grid::new(blocks, THREADS), &args)?;
            stream.launch_raw(grow, &Grid::new(1, 1), &[new_end, cell, most, skip, room])
        }
    }

    /// Zeroes the elements that lie past both `start` and its length.
    pub(super) fn zero_spare_from(&self, stream: &Stream, start: usize) -> Result<()> {
        let (kernel, room) =
            (&stream.context().slot(Kernels::load)?.zero_spare, self.storage().region());
        let blocks = room.bytes().div_ceil(THREADS * 64).clamp(1, MAX_BLOCKS);
        let numbers = [start, self.capacity(), size_of::<T>()];
        let [start, capacity, size] = numbers.each_ref().map(RawArg::of_value);
        let [cell, data] =
            [BufferArg::of::<u64>(self.header(), false), BufferArg::of::<T>(room, true)]
                .map(RawArg::of_buffer);
        // SAFETY: the kernel reads the cell, and writes within the capacity.
        unsafe {
            stream.launch_raw(
                kernel,
                &Grid::new(blocks, THREADS),
                &[cell, data, start, capacity, size],
            )
        }
    }

    /// Shortens it to at most `len` elements, in stream order. The host does not wait.
    pub fn truncate(&mut self, stream: &Stream, len: usize) -> Result<()> {
        self.prepare_for(Change::Truncate);
        let truncate = &stream.context().slot(Kernels::load)?.truncate;
        let cell = RawArg::of_buffer(BufferArg::of::<u64>(self.header(), true));
        // SAFETY: the kernel touches only the cell's second word.
        unsafe { stream.launch_raw(truncate, &Grid::new(1, 1), &[cell, RawArg::of_value(&len)]) }
    }
}
