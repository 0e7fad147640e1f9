//! Working with lengths and statuses that only the device knows, with no wait until they are wanted.
//!
//! For a receipt, a kernel copies the status cell to a slot of pinned memory. Pinning is slow, so a context keeps
//! its slots.

use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, OnceLock};
use std::{fmt, ptr};

use bytemuck::Pod;
use parking_lot::Mutex;

use super::{Allocation, Change, Damage, DeviceVec, Mode, View, ViewMut, status};
use crate::backend::{Backend, Block, Space};
use crate::context::get_or_make;
use crate::order::Point;
use crate::{Context, Error, ErrorKind, Grid, Kernel, Result, Stream, fork};

const SLOT_BYTES: usize = 16;
const SLOTS_PER_BLOCK: usize = 4096;
/// Enough blocks to fill the bus, and few enough to leave the device to others.
const MAX_BLOCKS: usize = 16;
const THREADS: usize = 256;

/// What a context keeps for its receipts.
#[derive(Default)]
pub(crate) struct Receipts {
    /// `send`, `grow` and `truncate`.
    kernels: OnceLock<[Kernel; 3]>,
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    free: Vec<Block>,
    blocks: Vec<(Arc<dyn Backend>, Block)>,
}

impl Drop for Slots {
    fn drop(&mut self) {
        for (backend, block) in self.blocks.iter().filter(|_| !fork::in_child()) {
            // SAFETY: the block is ours, and each receipt held the context until its work had ended.
            unsafe { backend.free(Space::Pinned, *block) };
        }
    }
}

impl Context {
    fn length_kernels(&self) -> Result<&[Kernel; 3]> {
        get_or_make(&self.0.internal.receipts.kernels, || {
            let module = self.load_own_ptx(include_str!("receipt.ptx"))?;
            Ok([module.kernel("send")?, module.kernel("grow")?, module.kernel("truncate")?])
        })
    }

    fn take_slot(&self) -> Result<Block> {
        let mut slots = self.0.internal.receipts.slots.lock();
        if slots.free.is_empty() {
            let (backend, bytes) = (&self.0.backend, SLOT_BYTES * SLOTS_PER_BLOCK);
            let block = self.retry_with_empty_caches(|| backend.allocate(Space::Pinned, bytes))?;
            slots.blocks.push((backend.clone(), block));
            let slot = |at| Block { address: block.address + at as u64, host: block.host + at };
            slots.free.extend((0..bytes).step_by(SLOT_BYTES).map(slot));
        }
        Ok(slots.free.pop().expect("it was just filled"))
    }
}

/// A length and a [status](DeviceVec#overflow) as they were at one point in a stream. They come to the
/// host by themselves, so later work can be submitted, and can change the buffer, before they are read.
///
/// Dropping it waits for that point.
///
/// ```
/// use cudrive::DeviceVec;
/// # let context = cudrive::Context::open()?;
/// # let stream = context.stream()?;
/// let mut values = DeviceVec::from_buffer(&stream, stream.upload(&[1, 2, 3, 4])?, 4)?;
/// let mut host = context.pinned::<i32>(4)?;
/// values.truncate(&stream, 2)?;
/// let receipt = values.copy_prefix(&stream, &mut host)?;
/// values.clear(&stream)?;
/// assert_eq!(receipt.wait()?, 2);
/// assert_eq!(*host.read()?, [1, 2, 0, 0]);
/// # Ok::<(), cudrive::Error>(())
/// ```
#[must_use = "dropping a receipt waits for it"]
pub struct Receipt {
    slot: Block,
    /// Present once its kernel has been launched.
    point: Option<Point>,
    allocation: Arc<Allocation>,
    /// What the allocation was last marked with.
    mark: u64,
    /// The fault that had spoiled the buffer, where the context survives those.
    damage: Option<Arc<Damage>>,
    capacity: usize,
    is_vector: bool,
    context: Context,
}

impl Receipt {
    /// Waits for its point in the stream, reports the status, and gives the length.
    pub fn wait(&self) -> Result<usize> {
        self.context.0.health.check()?;
        let pending = self.point.iter().filter(|point| !point.timeline.has_finished(point.op));
        pending.into_iter().try_for_each(Point::wait)?;
        self.damage.iter().try_for_each(|damage| damage.check())?;
        // SAFETY: the slot is this receipt's, and its kernel has ended.
        let [word, len] =
            unsafe { ptr::with_exposed_provenance::<[u64; 2]>(self.slot.host).read_volatile() };
        if word != 0 {
            return Err(status::explain(word));
        }
        self.allocation.status.acquit(self.mark);
        Ok(if self.is_vector { self.capacity.min(len as usize) } else { self.capacity })
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if !fork::in_child() {
            self.point.iter().for_each(Point::settle);
            self.context.0.internal.receipts.slots.lock().free.push(self.slot);
        }
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Receipt(of up to {} elements on {})", self.capacity, self.context.device())
    }
}

impl Stream {
    /// A receipt for a buffer's or a view's status, after the work so far. The host does not wait.
    pub fn receipt<'a, T: Pod>(&self, source: impl Into<View<'a, T>>) -> Result<Receipt> {
        self.send(source.into(), false, None)
    }

    /// Puts later work on this stream after the writes so far to a buffer or view, on any stream.
    ///
    /// Work that uses the buffer needs none of this. It keeps such a wait out of a measured time.
    pub fn wait_for_writes<'a, T: Pod>(&self, buffer: impl Into<View<'a, T>>) -> Result<()> {
        self.note_uses(&[buffer.into().region.using(Mode::Read)])
    }

    /// `target` is at least as long as `source`.
    fn send<T: Pod>(
        &self,
        source: View<'_, T>,
        is_vector: bool,
        target: Option<ViewMut<'_, T>>,
    ) -> Result<Receipt> {
        self.refuse_if_recording()?;
        let (context, allocation) = (self.context(), source.region.allocation);
        let ([send, ..], cell) = (context.length_kernels()?, self.status_cell(allocation)?);
        let mut receipt = Receipt {
            slot: context.take_slot()?,
            point: None,
            allocation: allocation.clone(),
            mark: allocation.status.last_mark(),
            damage: context.survives_faults().then(Arc::default),
            capacity: source.len(),
            is_vector,
            context: context.clone(),
        };
        let copied = source.slice(..if target.is_some() { source.len() } else { 0 })?;
        let target = target.unwrap_or(ViewMut::new(copied));
        let blocks = copied.region.bytes().div_ceil(THREADS * 16).clamp(1, MAX_BLOCKS);
        let (slot, most, size) = (receipt.slot.address, copied.len(), size_of::<T>());
        let args = (cell, slot, copied, target, most, size, 0_u64, 0_u64, most);
        // SAFETY: the kernel reads the cell, writes the slot, which the receipt keeps until the kernel has
        // ended, and copies at most the elements of `copied`.
        let launch =
            || unsafe { self.launch_without_status(send, Grid::new(blocks, THREADS), args) };
        let launched = self.exporting(slot, SLOT_BYTES, launch);
        let noted = receipt.damage.iter().try_for_each(|it| self.copy_damage(source.region, it));
        receipt.point = Some(self.tail());
        launched.and(noted).map(|()| receipt)
    }
}

impl<T: Pod> DeviceVec<T> {
    /// A receipt for its length and status, after the work so far. The host does not wait.
    pub fn receipt(&self, stream: &Stream) -> Result<Receipt> {
        stream.send(self.storage(), true, None)
    }

    /// Copies the elements in use, and no others, to the start of a buffer or view that has room for
    /// its capacity. The device does this by itself, so the host does not wait for the length.
    ///
    /// With [`Pinned`](crate::Pinned) memory as the target, it is the quickest way to the host for a
    /// short result. The vector's status goes to the receipt, and not to the target.
    pub fn copy_prefix<'a>(
        &self,
        stream: &Stream,
        target: impl Into<ViewMut<'a, T>>,
    ) -> Result<Receipt> {
        let target = target.into();
        if target.len() < self.capacity() {
            let (capacity, room) = (self.capacity(), target.len());
            let message =
                format!("the vector may hold up to {capacity} elements, and the target has {room}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        stream.send(self.storage(), true, Some(target))
    }

    /// Appends the elements that `other` has in use within `range` of its capacity, in stream order.
    /// The host waits for neither length. If they do not fit, it [overflows](Self#overflow).
    pub fn extend_from(
        &mut self,
        stream: &Stream,
        other: &Self,
        range: impl RangeBounds<usize>,
    ) -> Result<()> {
        self.prepare_for(Change::Fill);
        let skip = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let (from, [send, grow, _]) =
            (other.storage().slice(range)?, stream.context().length_kernels()?);
        let (most, room, cell, end) = (from.len(), self.capacity(), other.header(), self.header());
        let blocks = from.region.bytes().div_ceil(THREADS * 64).clamp(1, 64 * MAX_BLOCKS);
        let args = (
            cell,
            0_u64,
            from,
            ViewMut::new(self.storage()),
            most,
            size_of::<T>(),
            skip,
            end,
            room,
        );
        // SAFETY: `send` reads at most the elements of `from`, and heeds this vector's capacity. `grow`
        // touches only the cells.
        unsafe {
            stream.launch(send, Grid::new(blocks, THREADS), args)?;
            stream.launch(grow, Grid::new(1, 1), (ViewMut::new(end), cell, most, skip, room))?;
        }
        stream.suspect(self.storage().region.allocation)
    }

    /// Shortens it to at most `len` elements, in stream order. The host does not wait.
    pub fn truncate(&mut self, stream: &Stream, len: usize) -> Result<()> {
        self.prepare_for(Change::Truncate);
        let [.., truncate] = stream.context().length_kernels()?;
        // SAFETY: the kernel touches only the cell's second word.
        unsafe {
            stream.launch(truncate, Grid::new(1, 1), (ViewMut::new(self.header()), len as u64))
        }
    }
}

impl<T: Pod> View<'_, T> {
    /// Whether work may have left a [status](DeviceVec#overflow) on its buffer. If not, a
    /// [receipt](Stream::receipt) would have nothing to report but a kernel's fault. This does not wait.
    pub fn may_have_status(&self) -> bool {
        self.region.allocation.status.is_suspect()
    }

    /// Its first element's `CUdeviceptr`, which tells one live buffer from another. To let other work
    /// use it, [`export`](Stream::export) it.
    pub fn as_raw(&self) -> u64 {
        self.region.address()
    }
}
