//! Vectors and matrices as a device's task sees them.

use std::any::Any;
use std::fmt;
use std::sync::OnceLock;

use cudrive::array::{self, ArrayView, ArrayViewMut};
use cudrive::{Buffer, DeviceVec, Stream, View, ViewMut};

use super::Element;
use super::host_view::overflow;
use crate::error::Result;
use crate::model::{Allocation, DeviceSlot, Shape, TYPED, VectorStore};

/// A [`Vector`](crate::Vector) that a device's task reads.
///
/// If a kernel may have decided its length, pass [`as_vec`](Self::as_vec) to your own, and cover
/// the capacity. The host then never waits for that length.
pub struct DeviceVector<'a, T> {
    vec: &'a DeviceVec<T>,
    len: Option<usize>,
    stream: &'a Stream,
}

impl<'a, T: Element> DeviceVector<'a, T> {
    /// # Safety
    /// As for [`DeviceSlot::store`].
    pub(super) unsafe fn new(slot: &'a DeviceSlot, stream: &'a Stream) -> Self {
        // SAFETY: the caller promises a live store that nothing changes while the slot is borrowed.
        Self { vec: &unsafe { slot.typed::<VectorStore<T>>() }.vec, len: slot.len, stream }
    }

    /// How many elements it has room for.
    pub fn capacity(&self) -> usize {
        self.vec.capacity()
    }

    /// It, with its length on the device, for a kernel that takes a `cudrive::Vec<T>`.
    pub fn as_vec(&self) -> &'a DeviceVec<T> {
        self.vec
    }

    /// Its length, if the host knows that.
    pub fn known_len(&self) -> Option<usize> {
        self.len
    }

    /// Its length. If only the device knows that yet, this waits for it.
    pub fn len(&self) -> Result<usize> {
        Ok(self.len.map_or_else(|| self.vec.read_len(self.stream), Ok)?)
    }

    /// Whether its [length](Self::len) is 0.
    pub fn is_empty(&self) -> Result<bool> {
        self.len().map(|len| len == 0)
    }

    /// The elements in use. This waits as [`len`](Self::len) does.
    pub fn view(&self) -> Result<View<'a, T>> {
        Ok(self.vec.storage().slice(..self.len()?)?)
    }
}

/// A [`Vector`](crate::Vector) that a device's task writes.
///
/// Its length can be changed by a kernel, through [`as_vec_mut`](Self::as_vec_mut), or from here.
/// Either way, it is the vector's from then on, wherever that is used.
///
/// ```
/// use cudrive::{Grid, Source};
/// use cudrive_tasks::{Codelet, Runtime, Vector, Write};
///
/// let source = Source::new("#include <cudrive/vec.cuh>
///     __global__ void sevens(cudrive::Vec<int> out) { if (threadIdx.x % 7 == 0) out.push(7); }");
/// let sevens = Codelet::<Write<Vector<i32>>>::new("sevens").kernel(source, "sevens", |stream, kernel, mut out| {
///     out.clear();
///     // SAFETY: `push` stays within the capacity.
///     Ok(unsafe { stream.launch(kernel, Grid::new(1, 20), (out.as_vec_mut()?,)) }?)
/// });
/// let runtime = Runtime::new()?;
/// let found = runtime.zeros(1000)?;
/// runtime.submit(&sevens, &found)?;
/// assert_eq!(found.to_vec()?, [7, 7, 7]);
/// assert_eq!(runtime.stats().downloaded(), 12);
/// # Ok::<(), cudrive_tasks::Error>(())
/// ```
pub struct DeviceVectorMut<'a, T> {
    /// Its unwritten elements are zeroed only when they are exposed, so filling it needs no
    /// zeroing.
    allocation: &'a mut Allocation,
    len: &'a mut Option<usize>,
    stream: &'a Stream,
    /// A zero-padded copy for [`view`](Self::view), which cannot zero elements in place through
    /// `&self`.
    zeroed_copy: OnceLock<Buffer<T>>,
    /// Set while the `DeviceVec` is in charge of that zeroing, since only it sees what is done with
    /// it. Calling this takes the job back.
    end_deferral: Option<fn(&mut Allocation)>,
}

impl<T> Drop for DeviceVectorMut<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(end_deferral) = self.end_deferral {
            end_deferral(self.allocation);
        }
    }
}

fn vec_in<T: Element>(allocation: &mut Allocation) -> &mut DeviceVec<T> {
    &mut (&mut **allocation as &mut dyn Any).downcast_mut::<VectorStore<T>>().expect(TYPED).vec
}

fn end_deferral<T: Element>(allocation: &mut Allocation) {
    let vec = vec_in::<T>(allocation);
    let zeroed = if vec.end_deferral() { vec.capacity() } else { 0 };
    allocation.mark_initialized(zeroed);
}

impl<'a, T: Element> DeviceVectorMut<'a, T> {
    /// # Safety
    /// As for [`DeviceSlot::store_mut`].
    pub(super) unsafe fn new(slot: &'a mut DeviceSlot, stream: &'a Stream) -> Self {
        // SAFETY: the caller promises exclusive use of a live store while the slot is borrowed.
        let (allocation, len) = unsafe { slot.parts_mut() };
        Self { allocation, len, stream, zeroed_copy: OnceLock::new(), end_deferral: None }
    }

    fn vec(&self) -> &DeviceVec<T> {
        &(&**self.allocation as &dyn Any).downcast_ref::<VectorStore<T>>().expect(TYPED).vec
    }

    fn vec_mut(&mut self) -> &mut DeviceVec<T> {
        vec_in(self.allocation)
    }

    /// Zeroes those of the first `len` elements that nothing has written.
    fn initialize(&mut self, len: usize) -> Result<()> {
        if self.allocation.initialized() < len && self.end_deferral.take().is_some() {
            self.vec_mut().finish_zeroing()?;
            self.allocation.mark_initialized(self.capacity());
        }
        Ok(self.allocation.initialize(self.stream, len)?)
    }

    fn shared(&self) -> DeviceVector<'_, T> {
        DeviceVector { vec: self.vec(), len: *self.len, stream: self.stream }
    }

    /// How many elements it has room for.
    pub fn capacity(&self) -> usize {
        self.vec().capacity()
    }

    /// It, for a kernel or an array operation that may change its length. The host no longer knows
    /// the length after this. Going past the capacity fails the task.
    pub fn as_vec_mut(&mut self) -> Result<&mut DeviceVec<T>> {
        if let Some(len) = *self.len {
            self.initialize(len)?;
            self.allocation.set_len(self.stream, len)?;
        }
        Ok(self.lend())
    }

    /// As [`as_vec_mut`](Self::as_vec_mut), for work that replaces its contents. It starts empty, unless this
    /// task has begun to fill it already. A selection saves the launch that empties it. So does a kernel that
    /// has `resize`, no other vector and no empty buffer: it must then call `resize` in every launch.
    pub fn as_vec_to_fill(&mut self) -> &mut DeviceVec<T> {
        let (stream, is_being_filled) =
            (self.stream, self.len.is_none() && self.end_deferral.is_some());
        if *self.len == Some(0) {
            // If the stream refuses this, it also refuses the work that follows, which reports the error.
            let _ = self.allocation.set_len(stream, 0);
        } else if !is_being_filled {
            self.lend().defer_clearing(stream);
        }
        self.lend()
    }

    /// Leaves its length, and the zeroing of its unwritten elements, to the `DeviceVec`.
    fn lend(&mut self) -> &mut DeviceVec<T> {
        self.allocation.set_known_len(None);
        let (stream, start, len) = (self.stream, self.allocation.initialized(), self.len.take());
        let is_new = self.end_deferral.replace(end_deferral::<T>).is_none();
        if is_new && start < self.capacity() {
            self.vec_mut().defer_zeroing(stream, start, len);
        }
        self.vec_mut()
    }

    /// See [`DeviceVector::known_len`].
    pub fn known_len(&self) -> Option<usize> {
        *self.len
    }

    /// See [`DeviceVector::len`].
    pub fn len(&self) -> Result<usize> {
        self.shared().len()
    }

    /// Whether its [length](Self::len) is 0.
    pub fn is_empty(&self) -> Result<bool> {
        self.shared().is_empty()
    }

    /// The elements in use, to read. This waits as [`len`](Self::len) does.
    pub fn view(&self) -> Result<View<'_, T>> {
        let written = self.allocation.initialized();
        let Some(len) = self.len.filter(|&len| written < len) else { return self.shared().view() };
        if self.zeroed_copy.get().is_none() {
            let mut copy = self.stream.zeros(len)?;
            let start = copy.view_mut().into_slice(..written)?;
            self.stream.copy(self.vec().storage().slice(..written)?, start)?;
            self.zeroed_copy.get_or_init(|| copy);
        }
        Ok(self.zeroed_copy.get().expect("it was just made").slice(..len)?)
    }

    /// The elements in use, to write. This waits as [`len`](Self::len) does.
    pub fn view_mut(&mut self) -> Result<ViewMut<'_, T>> {
        self.initialize(self.len.unwrap_or(0))?;
        let len = self.len()?;
        Ok(self.vec_mut().storage_mut().into_slice(..len)?)
    }

    /// Shortens it to at most `len` elements, after the work on the stream so far. This never
    /// waits.
    pub fn truncate(&mut self, len: usize) -> Result<()> {
        let stream = self.stream;
        match self.len {
            Some(known) => *known = len.min(*known),
            None => self.vec_mut().truncate(stream, len)?,
        }
        Ok(())
    }

    /// Empties it, ready for a kernel that pushes.
    pub fn clear(&mut self) {
        *self.len = Some(0);
    }

    /// Sets the length, up to the capacity. Elements that this uncovers are zeros, or hold what the
    /// vector had there before, which includes what this task has written.
    pub fn set_len(&mut self, len: usize) -> Result<()> {
        if len > self.capacity() {
            return Err(overflow(len, self.capacity()));
        }
        if self.len.is_none() {
            self.lend();
        }
        self.initialize(len)?;
        *self.len = Some(len);
        Ok(())
    }
}

/// A [`Matrix`](crate::Matrix) that a device's task reads. Its rows follow each other without gaps.
pub struct DeviceMatrix<'a, T>(View<'a, T>, Shape);

/// A [`Matrix`](crate::Matrix) that a device's task writes. Its rows follow each other without
/// gaps.
pub struct DeviceMatrixMut<'a, T>(ViewMut<'a, T>, Shape);

const FITS: &str = "a matrix has its shape's elements";

impl<'a, T: Element> DeviceMatrix<'a, T> {
    /// # Safety
    /// As for [`DeviceSlot::store`].
    pub(super) unsafe fn new(slot: &'a DeviceSlot) -> Self {
        // SAFETY: the caller promises a live store that nothing changes while the slot is borrowed.
        Self(unsafe { slot.typed::<Buffer<T>>() }.view(), slot.shape)
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.1.rows
    }

    /// How many columns it has.
    pub fn cols(&self) -> usize {
        self.1.cols
    }

    /// Its elements, for a kernel or a copy.
    pub fn view(&self) -> View<'a, T> {
        self.0
    }

    /// It, for array operations and BLAS.
    pub fn array(&self) -> ArrayView<'a, T>
    where
        T: array::Element<Stored = T>,
    {
        ArrayView::new(self.0, [self.1.rows, self.1.cols]).expect(FITS)
    }
}

impl<'a, T: Element> DeviceMatrixMut<'a, T> {
    /// # Safety
    /// As for [`DeviceSlot::store_mut`].
    pub(super) unsafe fn new(slot: &'a mut DeviceSlot) -> Self {
        let shape = slot.shape;
        // SAFETY: the caller promises exclusive use of a live store while the slot is borrowed.
        Self(unsafe { slot.typed_mut::<Buffer<T>>() }.view_mut(), shape)
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.1.rows
    }

    /// How many columns it has.
    pub fn cols(&self) -> usize {
        self.1.cols
    }

    /// Its elements, to read.
    pub fn view(&self) -> View<'_, T> {
        self.0.view()
    }

    /// Its elements, for a kernel or a copy.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.0.view_mut()
    }

    /// It, for array operations and BLAS.
    pub fn array_mut(&mut self) -> ArrayViewMut<'_, T>
    where
        T: array::Element<Stored = T>,
    {
        ArrayViewMut::new(&mut self.0, [self.1.rows, self.1.cols]).expect(FITS)
    }
}

macro_rules! debug {
    ($($type:ident, |$it:ident| $shown:expr;)*) => {$(
        impl<T: Element> fmt::Debug for $type<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let $it = self;
                f.debug_tuple(stringify!($type)).field(&$shown).finish()
            }
        }
    )*};
}

debug! {
    DeviceVector, |it| it.vec;
    DeviceVectorMut, |it| it.vec();
    DeviceMatrix, |it| (it.rows(), it.cols());
    DeviceMatrixMut, |it| (it.rows(), it.cols());
}
