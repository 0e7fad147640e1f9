//! A vector whose length lives in device memory.
//!
//! The length is the second word of its buffer's status cell. Kernels may leave it above the
//! capacity, so every reader clamps it.

use std::fmt;

use bytemuck::Pod;

use super::spare::Spare;
use super::{Buffer, Change, Mode, View, ViewMut};
use crate::backend::{Command, Word};
use crate::launch::{BufferArg, Carried, Carrier};
use crate::scalar::Element;
use crate::{Context, Error, ErrorKind, Rejected, Result, Stream};

/// A vector of fixed capacity whose length a kernel decides, with no trip to the host.
///
/// A kernel includes `<cudrive/vec.cuh>` and takes a `cudrive::Vec<T>`, which has `push`, `resize`,
/// `size` and indexing. Pass `&mut vector` to change it, or `&vector` to read it.
///
/// ```
/// use cudrive::{Context, DeviceVec, Grid, Source};
///
/// let source = "#include <cudrive/vec.cuh>
///     __global__ void odd(cudrive::Vec<int> out) { if (threadIdx.x % 2) out.push(threadIdx.x); }";
/// let context = Context::open()?;
/// let (stream, odd) = (context.stream()?, context.compile(&Source::new(source))?.kernel("odd")?);
/// let mut found = DeviceVec::<i32>::with_capacity(&stream, 3)?;
/// // SAFETY: `push` stays within the capacity.
/// unsafe { stream.launch(&odd, Grid::new(1, 6), (&mut found,)) }?;
/// assert_eq!(found.to_vec(&stream)?.iter().sum::<i32>(), 1 + 3 + 5);
///
/// // SAFETY: as above.
/// unsafe { stream.launch(&odd, Grid::new(1, 4), (&mut found,)) }?;
/// assert_eq!(found.to_vec(&stream).unwrap_err().needed_capacity(), Some(5));
/// # Ok::<(), cudrive::Error>(())
/// ```
///
/// # Overflow
/// Going past the capacity writes nothing, and leaves a *status* on the device. That passes to
/// whatever is computed from the vector, and makes a read of any of it on the host an error of kind
/// [`Overflow`](ErrorKind::Overflow), until it is [cleared](Self::clear).
pub struct DeviceVec<T> {
    storage: Buffer<T>,
    cell: Buffer<u64>,
    /// A `cudrive::Vec`.
    handle: [u64; 3],
    pub(super) spare: Option<Spare>,
}

impl<T: Pod> DeviceVec<T> {
    /// An empty vector with room for `capacity` elements.
    pub fn with_capacity(stream: &Stream, capacity: usize) -> Result<Self> {
        let storage = stream.alloc(capacity)?;
        let mut vec = Self::around(stream, storage)?;
        // Each replay starts with it empty.
        if stream.is_recording() {
            vec.clear(stream)?;
        }
        Ok(vec)
    }

    /// A vector of a buffer's first `len` elements, with the rest as its spare room.
    pub fn from_buffer(
        stream: &Stream,
        buffer: Buffer<T>,
        len: usize,
    ) -> Result<Self, Rejected<Buffer<T>>> {
        let cell = stream.status_cell(&buffer.allocation);
        match cell.and_then(|cell| write_len(stream, cell, len, buffer.len())) {
            Ok(()) => Ok(Self::around(stream, buffer).expect("it has its cell")),
            Err(error) => Err(Rejected::new(error, buffer)),
        }
    }

    fn around(stream: &Stream, storage: Buffer<T>) -> Result<Self> {
        let cell = stream.status_cell(&storage.allocation)?.region;
        let handle = [storage.view().region.address(), cell.address(), storage.len() as u64];
        Ok(Self { cell: Buffer::sharing(cell.allocation, 2), storage, handle, spare: None })
    }

    /// How many elements it has room for.
    pub fn capacity(&self) -> usize {
        self.storage.len()
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        self.storage.context()
    }

    /// Waits for the stream, and gives the length.
    pub fn read_len(&self, stream: &Stream) -> Result<usize> {
        let len = stream.read_cell(&self.storage.allocation)? as usize;
        self.storage().region.wait_and_check_damage()?;
        Ok(len.min(self.capacity()))
    }

    /// Waits for the stream, and gives a view of the elements in use.
    pub fn prefix(&self, stream: &Stream) -> Result<View<'_, T>> {
        self.storage.slice(..self.read_len(stream)?)
    }

    /// Waits for the stream, and downloads the elements in use, and no others.
    pub fn to_vec(&self, stream: &Stream) -> Result<Vec<T>> {
        stream.download(self.prefix(stream)?)
    }

    /// Sets the length, in stream order. Elements that this uncovers hold whatever was there.
    pub fn set_len(&mut self, stream: &Stream, len: usize) -> Result<()> {
        self.prepare_for(Change::SetLen(len));
        write_len(stream, self.cell.view(), len, self.capacity())
    }

    /// Empties it, and forgets an overflow.
    pub fn clear(&mut self, stream: &Stream) -> Result<()> {
        self.clear_status(stream)?;
        self.set_len(stream, 0)
    }

    /// Forgets an overflow, and keeps the elements that fitted.
    pub fn clear_status(&mut self, stream: &Stream) -> Result<()> {
        stream.clear_status(&mut self.storage)
    }

    /// All its room, whatever the length, to read.
    pub fn storage(&self) -> View<'_, T> {
        self.storage.view()
    }

    /// All its room, whatever the length, to write.
    pub fn storage_mut(&mut self) -> ViewMut<'_, T> {
        self.prepare_for(Change::Storage);
        self.storage.view_mut()
    }

    /// All its room, as a buffer.
    pub fn into_buffer(self) -> Buffer<T> {
        self.storage
    }

    /// The status word, and then the length.
    pub(crate) fn header(&self) -> View<'_, u64> {
        self.cell.view()
    }
}

fn write_len(stream: &Stream, cell: View<'_, u64>, len: usize, capacity: usize) -> Result<()> {
    if len > capacity {
        let message = format!("a length of {len} does not fit a capacity of {capacity}");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let word = cell.slice(1..)?.region;
    word.require_reachable_from(stream.context())?;
    let (at, low, high) = (word.address(), len as u32, (len >> 32) as u32);
    // SAFETY: both fills are within the word, and aligned as it is.
    let fill = |to, half, bytes| unsafe {
        stream
            .issue(&[word.using(Mode::Update)], Command::Fill { to, word: Word::U32(half), bytes })
    };
    fill(at, low, 8)?;
    if high == low { Ok(()) } else { fill(at + 4, high, 4) }
}

impl<T: Pod> Carrier for DeviceVec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.handle)
    }

    fn buffers(&self, writes: bool) -> Carried<'_> {
        [BufferArg::new(self.storage(), writes), BufferArg::new(self.header(), writes)].into()
    }

    fn cpp_type(&self) -> Option<(&'static str, Element)> {
        Some(("cudrive::Vec", Element::of::<T>()))
    }

    fn can_overflow(&self) -> bool {
        true
    }
}

impl<T: Pod> fmt::Debug for DeviceVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.storage.view().describe("DeviceVec", f)
    }
}
