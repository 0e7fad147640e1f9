//! Raw device addresses, for other libraries and for pointers inside structs.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;

use super::{Exposure, Mode, View, ViewMut};
use crate::{Result, Stream, graph};

/// A buffer's address, which work on one stream may use while this lives.
///
/// The stream waits for all earlier work on the buffer. When this is dropped, everything on the
/// stream so far counts as having written the buffer, so it must not be forgotten. The address stays
/// the same for as long as the buffer lives, so a later export makes it usable again.
///
/// ```
/// # let stream = cudrive::Context::open()?.stream()?;
/// let mut values = stream.zeros::<f32>(1024)?;
/// let exported = stream.export(&mut values)?;
/// println!("hand {:#x} and {:?} to another library", exported.address(), stream.as_raw());
/// # Ok::<(), cudrive::Error>(())
/// ```
///
/// `&exported` is also a launch argument. It can be passed twice, for a kernel whose input and
/// output are the same buffer.
#[must_use = "work that uses the address belongs between the export and its drop"]
pub struct Exported<'a, T> {
    pub(crate) view: View<'a, T>,
    pub(crate) is_writable: bool,
    id: u64,
    stream: Stream,
}

fn next_id() -> u64 {
    static EXPORTS: AtomicU64 = AtomicU64::new(0);
    EXPORTS.fetch_add(1, Ordering::Relaxed)
}

impl Stream {
    /// Hands out the address of a buffer or view, for work on this stream.
    pub fn export<'a, T: Pod>(&self, buffer: impl Into<ViewMut<'a, T>>) -> Result<Exported<'a, T>> {
        self.begin_export(View::from(buffer.into()), true)
    }

    /// As [`export`](Self::export), for work that only reads, where you have no `&mut`.
    ///
    /// cudrive cannot tell what is done with an address, so it orders this as a write too.
    pub fn export_shared<'a, T: Pod>(
        &self,
        buffer: impl Into<View<'a, T>>,
    ) -> Result<Exported<'a, T>> {
        self.begin_export(buffer.into(), false)
    }

    fn begin_export<'a, T>(&self, view: View<'a, T>, is_writable: bool) -> Result<Exported<'a, T>> {
        view.region.require_reachable_from(self.context())?;
        let (id, address, bytes) = (next_id(), view.region.address(), view.region.bytes());
        self.note_uses_with(&[view.region.using(Mode::Update)], move |queue| {
            queue.begin_export(id, address, bytes, is_writable)
        })?;
        let mode = if is_writable { Mode::Update } else { Mode::Read };
        let exposure = Exposure::of(&view.region.using(mode)).filter(|_| !self.is_recording());
        exposure.into_iter().for_each(|it| self.exports().lock().push((id, it)));
        Ok(Exported { view, is_writable, id, stream: self.clone() })
    }

    /// Lets the kernels that `launch` starts write a range that is in no allocation, and that the
    /// caller orders. The stream is not recording.
    pub(super) fn exporting<R>(&self, address: u64, bytes: usize, launch: impl FnOnce() -> R) -> R {
        let id = next_id();
        self.queue().unflushed().begin_export(id, address, bytes, true);
        let result = launch();
        self.queue().unflushed().end_export(id);
        result
    }
}

impl<T> Exported<'_, T> {
    /// The first element's `CUdeviceptr`. On the CPU device it is a host pointer.
    pub fn address(&self) -> u64 {
        self.view.region.address()
    }
}

impl<T> Drop for Exported<'_, T> {
    fn drop(&mut self) {
        let (id, region) = (self.id, self.view.region);
        let enter = |mode| {
            self.stream.note_uses_with(&[region.using(mode)], move |queue| queue.end_export(id))
        };
        // If the host has begun to read it, the export was shared, and so was only read.
        let _ = graph::unchecked(|| enter(Mode::Update).or_else(|_| enter(Mode::Read)));
        self.stream.exports().lock().retain(|(other, _)| *other != id);
    }
}

impl<T: Pod> fmt::Debug for Exported<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.describe("Exported", f)
    }
}
