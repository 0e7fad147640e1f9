//! A vector whose length lives in device memory.
//!
//! The length is the second word of its buffer's status cell. Kernels may leave it above the
//! capacity, so every reader clamps it.

mod resize;
mod zeroing;

use std::fmt;

pub(crate) use crate::core::VectorChange as Change;
use bytemuck::Pod;

use self::zeroing::DeferredZeroing;
use super::{Buffer, View, ViewMut};
use crate::backend::{Fill, Word};
use crate::core::{
    BufferArg, Context, HeldRegion, Mode, Pointees, Receipt, Region, Stream, StructArg, VectorArg,
    Work,
};
use crate::scalar::Element;
use crate::{Error, ErrorKind, Rejected, Result};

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
/// // SAFETY: `push` writes nothing past the capacity.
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
    cell: HeldRegion,
    /// A `cudrive::Vec`.
    handle: [u64; 3],
    zeroing: Option<DeferredZeroing>,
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
        let cell = buffer.allocation.status_cell(stream);
        match cell.and_then(|cell| write_len(stream, cell, len, buffer.len())) {
            Ok(()) => Ok(Self::around(stream, buffer).expect("it has its cell")),
            Err(error) => Err(Rejected::new(error, buffer)),
        }
    }

    fn around(stream: &Stream, storage: Buffer<T>) -> Result<Self> {
        let cell = storage.allocation.status_cell(stream)?;
        let handle = [storage.view().region().address(), cell.address(), storage.len() as u64];
        let cell = cell.hold();
        Ok(Self { cell, storage, handle, zeroing: None })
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
        let len = self.storage.allocation.read_status_cell(stream)? as usize;
        self.storage().region().wait_and_check_poison()?;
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

    /// A receipt for its length and status, after the work so far. The host does not wait.
    pub fn receipt(&self, stream: &Stream) -> Result<Receipt> {
        Receipt::request::<T>(stream, self.storage().region(), self.capacity(), true, None)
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
        Receipt::request::<T>(
            stream,
            self.storage().region(),
            self.capacity(),
            true,
            Some(target.region()),
        )
    }

    /// Sets the length, in stream order. Elements that this uncovers hold whatever was there.
    pub fn set_len(&mut self, stream: &Stream, len: usize) -> Result<()> {
        self.prepare_for(Change::SetLen(len));
        write_len(stream, self.header(), len, self.capacity())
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
    pub(crate) fn header(&self) -> Region<'_> {
        self.cell.as_region()
    }

    /// Where it keeps its length, which may be more than its capacity.
    pub(crate) fn length_word(&self) -> Region<'_> {
        self.header().part(8, 8)
    }
}

fn write_len(stream: &Stream, cell: Region<'_>, len: usize, capacity: usize) -> Result<()> {
    if len > capacity {
        let message = format!("a length of {len} does not fit a capacity of {capacity}");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let word = cell.part(8, 8);
    word.require_reachable_from(stream.context())?;
    let (at, low, high) = (word.address(), len as u32, (len >> 32) as u32);
    // SAFETY: both fills are within the word, and aligned as it is.
    let fill = |to, half, bytes| unsafe {
        let fill = Fill { to, word: Word::U32(half), bytes };
        stream.submit(&[word.using(Mode::Update)], Work::Command(&fill))
    };
    fill(at, low, 8)?;
    if high == low { Ok(()) } else { fill(at + 4, high, 4) }
}

impl<T: Pod> StructArg for DeviceVec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.handle)
    }

    fn buffers(&self, writes: bool) -> Pointees<'_> {
        let (storage, header) =
            (self.storage().region(), BufferArg::of::<u64>(self.header(), writes));
        [BufferArg::of::<T>(storage, writes), if writes { header.failing(storage) } else { header }]
            .into()
    }

    fn cpp_type(&self) -> Option<(&'static str, Element)> {
        Some(("cudrive::Vec", Element::of::<T>()))
    }

    fn as_vector(&self) -> Option<&dyn VectorArg> {
        Some(self)
    }
}

impl<T: Pod> fmt::Debug for DeviceVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.storage.view().describe("DeviceVec", f)
    }
}
