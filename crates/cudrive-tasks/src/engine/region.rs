//! Host memory without its element type: blocks, and rectangles within them.
//!
//! Nothing here says who may touch the bytes. That follows from the order of tasks.

use std::any::Any;
use std::ptr;
use std::sync::Arc;

use cudrive::{Context, Pod, Stream};

use crate::device::{self, Store};
use crate::error::Size;
use crate::{Error, ErrorKind, Result};

/// What the runtime needs of an element type.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    pub size: usize,
    zeroed: fn(usize) -> Option<Block>,
    pub store: fn(&Stream, Shape) -> cudrive::Result<Box<dyn Store>>,
}

impl Element {
    pub fn of<T: Pod + Send + Sync>() -> Self {
        const { assert!(size_of::<T>() > 0, "an element must have a size") };
        Self {
            size: size_of::<T>(),
            zeroed: |len| cudrive::bytemuck::try_zeroed_vec::<T>(len).ok().map(Block::of_vec),
            store: device::new_store::<T>,
        }
    }
}

/// A value is 1 × 1, and a vector is one row of its capacity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub rows: usize,
    pub cols: usize,
    /// It has a length, which may be less than `cols`.
    pub is_vector: bool,
}

impl Shape {
    pub fn capacity(self) -> usize {
        self.rows * self.cols
    }
}

/// Initialised elements.
#[allow(missing_debug_implementations, reason = "public only for the sealed trait")]
pub struct Block {
    pub(crate) start: *mut u8,
    pub(crate) len: usize,
    pub(crate) is_read_only: bool,
    /// That of the scope which lent it, or 0.
    pub(crate) scope_tag: u32,
    /// The runtime allocated it.
    pub(crate) is_ours: bool,
    /// If it is page-locked: the context that did so, and its address on devices.
    pub(crate) pinned: Option<(Context, u64)>,
    /// `None` if it is borrowed.
    pub(crate) _owner: Option<Box<dyn Any + Send + Sync>>,
}

// SAFETY: it stands for a slice of plain data that is `Send` and `Sync`.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub(crate) fn of_slice<T>(slice: *mut [T]) -> Self {
        let (start, len) = (slice.cast(), slice.len());
        let (is_read_only, scope_tag, is_ours, pinned, _owner) = Default::default();
        Self { start, len, is_read_only, scope_tag, is_ours, pinned, _owner }
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        self._owner.is_none()
    }

    pub(crate) fn of_vec<T: Pod + Send + Sync>(mut vec: Vec<T>) -> Self {
        let block = Self::of_slice(ptr::slice_from_raw_parts_mut(vec.as_mut_ptr(), vec.len()));
        Self { _owner: Some(Box::new(vec)), ..block }
    }
}

/// Where a piece's rows lie in a block.
#[derive(Clone)]
pub(crate) struct Region {
    pub block: Arc<Block>,
    /// In bytes.
    pub offset: usize,
    /// From one row's start to the next, in elements.
    pub stride: usize,
}

impl Region {
    pub fn whole(block: Block, shape: Shape) -> Self {
        Self { block: Arc::new(block), offset: 0, stride: shape.cols }
    }

    pub fn zeroed(element: Element, shape: Shape) -> Result<Self> {
        let len = shape.capacity();
        let block = (element.zeroed)(len).ok_or_else(|| no_room(len * element.size))?;
        Ok(Self::whole(Block { is_ours: true, ..block }, shape))
    }

    /// Whether the runtime allocated it, and nothing else lies in it.
    pub fn is_replaceable(&self) -> bool {
        self.block.is_ours && Arc::strong_count(&self.block) == 1
    }

    /// The region that starts at this row and column.
    pub fn at(&self, (row, col): (usize, usize), size: usize) -> Self {
        Self { offset: self.offset + (row * self.stride + col) * size, ..self.clone() }
    }

    pub fn start(&self) -> *mut u8 {
        self.block.start.wrapping_add(self.offset)
    }

    /// The first `len` elements of a piece of this shape.
    pub fn rows(&self, shape: Shape, len: usize, size: usize) -> Rows {
        let cols = if shape.is_vector { len } else { shape.cols };
        let (width, pitch) = (cols * size, self.stride * size);
        if width == pitch || shape.rows <= 1 || width == 0 {
            let width = width * shape.rows;
            return Rows { start: self.start(), width, height: 1, pitch: width };
        }
        Rows { start: self.start(), width, height: shape.rows, pitch }
    }
}

/// Runs of bytes, at least one. Those in the gaps belong to other pieces.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub start: *mut u8,
    pub width: usize,
    pub height: usize,
    pub pitch: usize,
}

// SAFETY: it is only an address, and each use of that is unsafe.
unsafe impl Send for Rows {}

impl Rows {
    pub fn bytes(self) -> usize {
        self.width * self.height
    }

    /// The bytes from the first row's start to the last row's end.
    pub fn span(self) -> usize {
        (self.height - 1) * self.pitch + self.width
    }

    pub fn iter(self) -> impl Iterator<Item = *mut [u8]> {
        (0..self.height).map(move |row| {
            ptr::slice_from_raw_parts_mut(self.start.wrapping_add(row * self.pitch), self.width)
        })
    }

    /// Repeats one element's bytes, or else zeros.
    ///
    /// # Safety
    /// The rows are valid, and nothing else uses them.
    pub unsafe fn fill(self, element: Option<&[u8]>) {
        for row in self.iter() {
            // SAFETY: the caller's promise.
            let row = unsafe { &mut *row };
            match element {
                None => row.fill(0),
                Some(bytes) => {
                    row.chunks_exact_mut(bytes.len()).for_each(|it| it.copy_from_slice(bytes))
                }
            }
        }
    }
}

#[cold]
fn no_room(bytes: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {}", Size(bytes)))
}

/// As `Vec::with_capacity`, with an error in place of an abort.
pub(crate) fn try_with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut vec = Vec::new();
    vec.try_reserve_exact(len).map_err(|_| no_room(len.saturating_mul(size_of::<T>())))?;
    Ok(vec)
}
