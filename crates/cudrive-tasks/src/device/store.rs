//! A piece's memory on a device, without its element type.

use std::any::Any;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cudrive::{Buffer, DeviceVec, Pod, Receipt, Result, Stream, View, ViewMut, bytemuck};

use crate::engine::Shape;

pub(crate) trait Store: Any + Send + Sync {
    /// All its room.
    fn bytes(&self) -> View<'_, u8>;
    fn bytes_mut(&mut self) -> ViewMut<'_, u8>;
    /// Sets every element to these bytes, or else to zero.
    fn fill(&mut self, stream: &Stream, element: Option<&[u8]>) -> Result<()>;
    /// Sets a range of its elements to zero.
    fn zero(&mut self, stream: &Stream, range: Range<usize>) -> Result<()>;
    fn may_have_status(&self) -> bool;
    /// Forgets what an earlier value left on it.
    fn clear_status(&mut self, stream: &Stream) -> Result<()>;

    /// Makes a vector's length on the device this one.
    fn set_len(&mut self, _stream: &Stream, _len: usize) -> Result<()> {
        Ok(())
    }

    /// Appends to a vector what another of its type has in use within a range.
    fn extend_from(
        &mut self,
        _stream: &Stream,
        _other: &dyn Store,
        _range: Range<usize>,
    ) -> Result<()> {
        unreachable!("only a vector's length can be unknown")
    }

    /// Says what a vector's length on the device is, or that the host does not know.
    fn note_len(&mut self, _len: Option<usize>) {}

    fn receipt(&self, stream: &Stream) -> Result<Receipt> {
        stream.receipt(self.bytes())
    }

    /// Copies the elements in use, however many the device says those are.
    fn copy_used(&self, stream: &Stream, target: ViewMut<'_, u8>) -> Result<Receipt> {
        stream.copy(self.bytes(), target)?;
        self.receipt(stream)
    }
}

pub(crate) struct VectorStore<T> {
    pub vec: DeviceVec<T>,
    /// What its length is on the device, if the host has set that.
    len: Option<usize>,
}

impl<T> VectorStore<T> {
    /// It, for work that may change its length.
    pub fn resizable(&mut self) -> &mut DeviceVec<T> {
        self.len = None;
        &mut self.vec
    }
}

pub(crate) fn new_store<T: Pod + Send + Sync>(
    stream: &Stream,
    shape: Shape,
) -> Result<Box<dyn Store>> {
    Ok(if shape.is_vector {
        Box::new(VectorStore {
            vec: DeviceVec::<T>::with_capacity(stream, shape.cols)?,
            len: Some(0),
        })
    } else {
        Box::new(stream.alloc::<T>(shape.capacity())?)
    })
}

const BYTES: &str = "anything is a whole number of bytes";

fn fill<T: Pod>(stream: &Stream, target: ViewMut<'_, T>, element: Option<&[u8]>) -> Result<()> {
    stream.fill(target, element.map_or_else(T::zeroed, bytemuck::pod_read_unaligned))
}

impl<T: Pod + Send + Sync> Store for Buffer<T> {
    fn bytes(&self) -> View<'_, u8> {
        self.reinterpret().expect(BYTES)
    }

    fn bytes_mut(&mut self) -> ViewMut<'_, u8> {
        self.reinterpret_mut().expect(BYTES)
    }

    fn fill(&mut self, stream: &Stream, element: Option<&[u8]>) -> Result<()> {
        fill(stream, self.view_mut(), element)
    }

    fn zero(&mut self, stream: &Stream, range: Range<usize>) -> Result<()> {
        fill(stream, self.view_mut().into_slice(range)?, None)
    }

    fn clear_status(&mut self, stream: &Stream) -> Result<()> {
        stream.clear_status(self)
    }

    fn may_have_status(&self) -> bool {
        self.view().may_have_status()
    }
}

impl<T: Pod + Send + Sync> Store for VectorStore<T> {
    fn bytes(&self) -> View<'_, u8> {
        self.vec.storage().reinterpret().expect(BYTES)
    }

    fn bytes_mut(&mut self) -> ViewMut<'_, u8> {
        self.vec.storage_mut().reinterpret().expect(BYTES)
    }

    fn fill(&mut self, stream: &Stream, element: Option<&[u8]>) -> Result<()> {
        fill(stream, self.vec.storage_mut(), element)
    }

    fn zero(&mut self, stream: &Stream, range: Range<usize>) -> Result<()> {
        fill(stream, self.vec.storage_mut().into_slice(range)?, None)
    }

    fn clear_status(&mut self, stream: &Stream) -> Result<()> {
        self.vec.clear_status(stream)
    }

    fn may_have_status(&self) -> bool {
        self.vec.storage().may_have_status()
    }

    fn set_len(&mut self, stream: &Stream, len: usize) -> Result<()> {
        if self.len.take() != Some(len) {
            self.vec.set_len(stream, len)?;
        }
        self.len = Some(len);
        Ok(())
    }

    fn extend_from(
        &mut self,
        stream: &Stream,
        other: &dyn Store,
        range: Range<usize>,
    ) -> Result<()> {
        let other: &Self = (other as &dyn Any).downcast_ref().expect("a part has its whole's type");
        self.len = None;
        self.vec.extend_from(stream, &other.vec, range)
    }

    fn note_len(&mut self, len: Option<usize>) {
        self.len = len;
    }

    fn receipt(&self, stream: &Stream) -> Result<Receipt> {
        self.vec.receipt(stream)
    }

    fn copy_used(&self, stream: &Stream, target: ViewMut<'_, u8>) -> Result<Receipt> {
        self.vec.copy_prefix(stream, target.reinterpret()?)
    }
}

/// Bytes that count against a device's capacity until this is dropped.
pub(crate) struct Charge {
    used: Arc<AtomicUsize>,
    bytes: usize,
}

impl Charge {
    pub fn new(used: &Arc<AtomicUsize>, bytes: usize) -> Self {
        used.fetch_add(bytes, Ordering::AcqRel);
        Self { used: used.clone(), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Ordering::AcqRel);
    }
}

pub(crate) struct Held {
    store: Box<dyn Store>,
    /// How many of the first elements are known to hold the piece's own values, or zeros. The rest
    /// may be left over from another buffer, and are zeroed before a task can expose them.
    initialized: AtomicUsize,
    _charge: Charge,
}

impl Held {
    pub(super) fn new(store: Box<dyn Store>, charge: Charge) -> Self {
        Self { store, initialized: AtomicUsize::new(0), _charge: charge }
    }

    #[inline]
    pub fn initialized(&self) -> usize {
        self.initialized.load(Ordering::Relaxed)
    }

    /// Notes that the first `len` elements have been written. Only the device's thread calls this.
    #[inline]
    pub fn mark_initialized(&self, len: usize) {
        if self.initialized() < len {
            self.initialized.store(len, Ordering::Relaxed);
        }
    }

    /// Zeroes those of the first `len` elements that have never been written.
    #[inline]
    pub fn initialize(&mut self, stream: &Stream, len: usize) -> Result<()> {
        let start = self.initialized();
        if start < len {
            self.store.zero(stream, start..len)?;
            self.mark_initialized(len);
        }
        Ok(())
    }
}

impl Deref for Held {
    type Target = dyn Store;

    fn deref(&self) -> &dyn Store {
        &*self.store
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut dyn Store {
        &mut *self.store
    }
}
