//! Typed buffers that own their memory.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::Pod;

use super::size::bytes_of;
use super::{Allocation, Origin, Region, View, ViewMut, kind};
use crate::backend::{Block, Space};
use crate::order::Slot;
use crate::scalar::Element;
use crate::{Context, Error, ErrorKind, Result, Stream, graph};

/// `len` elements of any plain-data type, in memory that kernels can use.
///
/// `&buffer` lets work read it, and `&mut buffer` lets work write it. It may be dropped at any time
/// and on any thread: its memory is reused only after the work that uses it.
///
/// By default the memory is the device's. [`Pinned`](crate::Pinned) and
/// [`Managed`](crate::Managed) are buffers that the host reaches too.
///
/// ```
/// # let stream = cudrive::Context::open()?.stream()?;
/// let mut values = stream.upload(&[1_u32, 2, 3, 4])?;
/// stream.fill(values.slice_mut(2..)?, 0)?;
/// assert_eq!(stream.download(&values)?, [1, 2, 0, 0]);
/// # Ok::<(), cudrive::Error>(())
/// ```
pub struct Buffer<T, K = kind::Device> {
    pub(super) allocation: Arc<Allocation>,
    len: usize,
    types: PhantomData<(T, fn() -> K)>,
}

impl Stream {
    /// A buffer of `len` elements with unspecified contents, for a kernel or a copy to fill.
    ///
    /// This is the quickest way to get one: it usually comes from the context's cache.
    #[inline]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let allocation = Allocation::on_device(self, bytes_of::<T>(len)?)?;
        Ok(Buffer { allocation, len, types: PhantomData })
    }
}

impl<T: Pod> Buffer<T> {
    /// Uses device memory that another library allocated.
    ///
    /// Dropping the buffer waits for the work that uses it, and then drops `owner`. On the CPU
    /// device, an address is a host pointer.
    ///
    /// # Safety
    /// `address` points to `len` elements that `context` can use while `owner` lives. Until then,
    /// any use of them other than through this buffer is ordered against ours by you, for example
    /// by sharing one stream.
    pub unsafe fn from_raw(
        context: &Context,
        address: u64,
        len: usize,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        let bytes = bytes_of::<T>(len)?;
        if bytes == 0 {
            return Ok(Self::new(Allocation::empty(context, Space::Device), len));
        }
        let is_aligned = address.is_multiple_of(align_of::<T>() as u64);
        if address == 0 || !is_aligned || address.checked_add(bytes as u64).is_none() {
            let message =
                format!("{address:#x} is not an address of {len} × {}", Element::of::<T>().name());
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        // SAFETY: the caller's promise, and the announcement is dropped before the owner.
        let announced =
            context.0.health.run(|| unsafe { context.0.backend.import(address, bytes) })?;
        let origin = Origin::Imported(Slot::new(), [announced, Box::new(owner)]);
        let block = Block { address, host: 0 };
        Ok(Self::new(Allocation::new(context, Space::Device, block, bytes, origin), len))
    }
}

impl<T: Pod, K> Buffer<T, K> {
    /// The allocation holds at least `len` elements, and is aligned for them.
    #[inline]
    pub(crate) fn new(allocation: Allocation, len: usize) -> Self {
        Self { allocation: Arc::new(allocation), len, types: PhantomData }
    }

    /// A second handle on an allocation of `len` elements. Only the ledger keeps the two apart.
    pub(crate) fn sharing(allocation: &Arc<Allocation>, len: usize) -> Self {
        Self { allocation: allocation.clone(), len, types: PhantomData }
    }

    /// How many elements it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        &self.allocation.context
    }

    /// All of it, to read.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        View::new(Region::new(&self.allocation, self.len * size_of::<T>()), self.len)
    }

    /// All of it, to write.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(self.view())
    }

    /// Some of its elements, to read.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.view().slice(range)
    }

    /// Some of its elements, to write.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.view_mut().into_slice(range)
    }

    /// The elements before `middle` and the rest, which two streams can write side by side.
    pub fn split_at_mut(&mut self, middle: usize) -> Result<(ViewMut<'_, T>, ViewMut<'_, T>)> {
        self.view_mut().split_at(middle)
    }

    /// Parts of `len` elements to read. The last may be shorter.
    pub fn chunks(&self, len: usize) -> Result<impl ExactSizeIterator<Item = View<'_, T>>> {
        self.view().chunks(len)
    }

    /// Parts of `len` elements to write. The last may be shorter.
    pub fn chunks_mut(
        &mut self,
        len: usize,
    ) -> Result<impl ExactSizeIterator<Item = ViewMut<'_, T>>> {
        self.view_mut().chunks(len)
    }

    /// Its bytes as elements of another type, to read.
    pub fn reinterpret<U: Pod>(&self) -> Result<View<'_, U>> {
        self.view().reinterpret()
    }

    /// Its bytes as elements of another type, to write.
    pub fn reinterpret_mut<U: Pod>(&mut self) -> Result<ViewMut<'_, U>> {
        self.view_mut().reinterpret()
    }
}

impl<T, K> Drop for Buffer<T, K> {
    /// A recording holds the allocation, and so would not learn from that.
    #[inline]
    fn drop(&mut self) {
        if self.allocation.status.recording.is_some() || graph::is_recording_here() {
            graph::note_drop(&self.allocation);
        }
    }
}

impl<T: Pod, K> fmt::Debug for Buffer<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().describe("Buffer", f)
    }
}
