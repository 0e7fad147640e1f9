//! Vectors and matrices as code on the host sees them.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};
use std::{fmt, ptr, slice};

use crate::engine::Shape;
use crate::{Error, Result};

/// Where one piece lies on the host.
#[derive(Clone, Copy)]
#[allow(missing_debug_implementations, reason = "public only for the sealed traits")]
pub struct HostSlot {
    /// Aligned for its elements, all of which are initialised.
    pub(crate) start: *mut u8,
    pub(crate) shape: Shape,
    stride: usize,
    pub(crate) len: usize,
    first_len: usize,
}

// SAFETY: it is only an address, and each use of that is unsafe.
unsafe impl Send for HostSlot {}
// SAFETY: as above.
unsafe impl Sync for HostSlot {}

impl HostSlot {
    pub(crate) const NONE: Self =
        Self::new(ptr::null_mut(), Shape { rows: 0, cols: 0, is_vector: false }, 0, 0);

    #[inline]
    pub(crate) const fn new(start: *mut u8, shape: Shape, stride: usize, len: usize) -> Self {
        Self { start, shape, stride, len, first_len: len }
    }

    #[inline]
    pub(crate) fn changed_len(&self) -> Option<usize> {
        (self.len != self.first_len).then_some(self.len)
    }
}

/// A [`Vector`](crate::Vector) that the host is writing. It derefs to the elements in use, and the
/// length that it is left with becomes the vector's.
pub struct VectorMut<'a, T> {
    room: &'a mut [T],
    len: &'a mut usize,
}

impl<'a, T: Copy> VectorMut<'a, T> {
    /// # Safety
    /// The slot is a vector's of `T`, which nothing else uses meanwhile.
    #[inline]
    pub(super) unsafe fn new(slot: &'a mut HostSlot) -> Self {
        // SAFETY: the caller's promise.
        let room = unsafe { slice::from_raw_parts_mut(slot.start.cast(), slot.shape.cols) };
        Self { room, len: &mut slot.len }
    }

    /// How many elements it has room for.
    pub fn capacity(&self) -> usize {
        self.room.len()
    }

    /// Shortens it to at most `len` elements.
    pub fn truncate(&mut self, len: usize) {
        *self.len = len.min(*self.len);
    }

    /// Empties it.
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// Keeps the elements that `keep` accepts, in order.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        let (room, mut kept) = (&mut self.room[..*self.len], 0);
        for index in 0..room.len() {
            let value = room[index];
            room[kept] = value;
            kept += usize::from(keep(&value));
        }
        *self.len = kept;
    }

    /// Appends an element, unless it is full.
    #[inline]
    pub fn push(&mut self, value: T) -> Result<()> {
        self.extend_from_slice(&[value])
    }

    /// Appends the elements, unless they do not all fit.
    #[inline]
    pub fn extend_from_slice(&mut self, values: &[T]) -> Result<()> {
        let start = *self.len;
        self.set_len(start + values.len())?;
        self[start..].copy_from_slice(values);
        Ok(())
    }

    /// Sets the length, up to the capacity. Elements that this uncovers are zeros, or hold what
    /// the vector had there before.
    #[inline]
    pub fn set_len(&mut self, len: usize) -> Result<()> {
        if len > self.capacity() {
            return Err(overflow(len, self.capacity()));
        }
        *self.len = len;
        Ok(())
    }
}

#[cold]
pub(super) fn overflow(len: usize, capacity: usize) -> Error {
    Error::invalid(format!("a length of {len} does not fit the vector's capacity of {capacity}"))
        .note(crate::error::STARTS_FULL)
}

impl<T> Deref for VectorMut<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.room[..*self.len]
    }
}

impl<T> DerefMut for VectorMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.room[..*self.len]
    }
}

impl<T: fmt::Debug> fmt::Debug for VectorMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// A [`Matrix`](crate::Matrix) that the host is reading, indexed by `(row, column)`.
///
/// A tile may lie within a larger matrix, so its rows need not follow each other. For a BLAS library,
/// [`as_ptr`](Self::as_ptr) and [`stride`](Self::stride) describe it.
pub struct MatrixRef<'a, T> {
    start: *mut T,
    rows: usize,
    cols: usize,
    stride: usize,
    borrow: PhantomData<&'a [T]>,
}

/// A [`Matrix`](crate::Matrix) that the host is writing. See [`MatrixRef`].
pub struct MatrixMut<'a, T>(MatrixRef<'a, T>, PhantomData<&'a mut [T]>);

// SAFETY: it is a `&[T]` for each row.
unsafe impl<T: Sync> Send for MatrixRef<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for MatrixRef<'_, T> {}

impl<'a, T> MatrixRef<'a, T> {
    /// # Safety
    /// The slot is of elements of `T`, which nothing writes meanwhile. A vector's are one row.
    pub(super) unsafe fn new(slot: &'a HostSlot) -> Self {
        let cols = if slot.shape.is_vector { slot.len } else { slot.shape.cols };
        Self {
            start: slot.start.cast(),
            rows: slot.shape.rows,
            cols,
            stride: slot.stride,
            borrow: PhantomData,
        }
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many columns it has.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The elements from one row's start to the next: its leading dimension.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// Its first element.
    pub fn as_ptr(&self) -> *const T {
        self.start
    }

    #[inline]
    #[track_caller]
    fn row_ptr(&self, row: usize) -> *mut [T] {
        assert!(row < self.rows, "there is no row {row} among {}", self.rows);
        ptr::slice_from_raw_parts_mut(self.start.wrapping_add(row * self.stride), self.cols)
    }

    /// One row. It panics if there is none.
    #[inline]
    #[track_caller]
    pub fn row(&self, row: usize) -> &'a [T] {
        // SAFETY: the row is within the matrix.
        unsafe { &*self.row_ptr(row) }
    }

    /// Each row.
    pub fn iter_rows(&self) -> impl ExactSizeIterator<Item = &'a [T]> + use<'a, T> {
        let matrix = *self;
        (0..self.rows).map(move |row| matrix.row(row))
    }

    /// A copy, row by row.
    pub fn to_vec(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.append_to(Vec::with_capacity(self.rows * self.cols))
    }

    pub(crate) fn append_to(&self, mut all: Vec<T>) -> Vec<T>
    where
        T: Clone,
    {
        self.iter_rows().take_while(|_| self.cols > 0).for_each(|row| all.extend_from_slice(row));
        all
    }
}

impl<'a, T> MatrixMut<'a, T> {
    /// # Safety
    /// As for [`MatrixRef::new`], and nothing else reads them either.
    pub(super) unsafe fn new(slot: &'a HostSlot) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { MatrixRef::new(slot) }, PhantomData)
    }

    /// All of it, to read.
    pub fn view(&self) -> MatrixRef<'_, T> {
        self.0
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.0.rows
    }

    /// How many columns it has.
    pub fn cols(&self) -> usize {
        self.0.cols
    }

    /// See [`MatrixRef::stride`].
    pub fn stride(&self) -> usize {
        self.0.stride
    }

    /// Its first element.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.start
    }

    /// One row. It panics if there is none.
    #[inline]
    #[track_caller]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        // SAFETY: the row is within the matrix, which is borrowed.
        unsafe { &mut *self.0.row_ptr(row) }
    }

    /// Sets every element.
    pub fn fill(&mut self, value: T)
    where
        T: Copy,
    {
        self.iter_rows_mut().take_while(|row| !row.is_empty()).for_each(|row| row.fill(value));
    }

    /// Each row.
    pub fn iter_rows_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> {
        // SAFETY: each row is given once, and they do not overlap.
        (0..self.rows()).map(|row| unsafe { &mut *self.0.row_ptr(row) })
    }
}

impl<T> Clone for MatrixRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for MatrixRef<'_, T> {}

impl<T> Index<(usize, usize)> for MatrixRef<'_, T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, (row, col): (usize, usize)) -> &T {
        &self.row(row)[col]
    }
}

impl<T> Index<(usize, usize)> for MatrixMut<'_, T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, at: (usize, usize)) -> &T {
        &self.0[at]
    }
}

impl<T> IndexMut<(usize, usize)> for MatrixMut<'_, T> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, (row, col): (usize, usize)) -> &mut T {
        &mut self.row_mut(row)[col]
    }
}

impl<T: fmt::Debug> fmt::Debug for MatrixRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter_rows()).finish()
    }
}

impl<T: fmt::Debug> fmt::Debug for MatrixMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
