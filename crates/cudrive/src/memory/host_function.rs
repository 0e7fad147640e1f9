//! Host functions that use pinned or managed memory in a stream's order.

use std::ptr::NonNull;

use bytemuck::Pod;

use super::Buffer;
use super::kind::HostVisible;
use crate::Result;
use crate::core::{Mode, Stream};

impl Stream {
    /// As [`call_on_host`](Self::call_on_host), for a function that reads a [`Pinned`](crate::Pinned) or
    /// [`Managed`](crate::Managed) buffer. It is ordered against other work on that, as a launch is.
    ///
    /// If the buffer comes from a fault, the function fails with that instead of being called. Where it may have a status,
    /// this first waits to see, and reports that. In a graph, it is not called once that replay has failed.
    pub fn read_on_host<T: Pod, K: HostVisible>(
        &self,
        buffer: &Buffer<T, K>,
        mut function: impl FnMut(&[T]) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (start, len) = (buffer.allocation.host_address(), buffer.len());
        // SAFETY: the ledger keeps the elements alive, and writers away, while the function runs.
        let call = move || function(unsafe { elements(start, len).as_ref() });
        // SAFETY: it only reads the buffer.
        unsafe {
            self.submit_host_function(Some((buffer.view().region(), Mode::Read)), Box::new(call))
        }
    }

    /// As [`read_on_host`](Self::read_on_host), for a function that may also change the buffer. If it fails, the buffer and all that is
    /// computed from it read as its error.
    ///
    /// ```
    /// # let context = cudrive::Context::open()?;
    /// # let stream = context.stream()?;
    /// let (mut device, mut host) = (stream.upload(&[3, 1, 2])?, context.pinned::<i32>(3)?);
    /// stream.copy(&device, &mut host)?;
    /// stream.update_on_host(&mut host, |values| Ok(values.sort()))?;
    /// stream.copy(&host, &mut device)?;
    /// assert_eq!(stream.download(&device)?, [1, 2, 3]);
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    pub fn update_on_host<T: Pod, K: HostVisible>(
        &self,
        buffer: &mut Buffer<T, K>,
        mut function: impl FnMut(&mut [T]) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (start, len) = (buffer.allocation.host_address(), buffer.len());
        // SAFETY: the ledger keeps the elements alive, and all other work and guards away, while the function runs.
        let call = move || function(unsafe { elements(start, len).as_mut() });
        // SAFETY: it touches only the buffer.
        unsafe {
            self.submit_host_function(Some((buffer.view().region(), Mode::Update)), Box::new(call))
        }
    }
}

/// The host sees a buffer that has no bytes at 0.
fn elements<T>(start: usize, len: usize) -> NonNull<[T]> {
    let start = NonNull::new(std::ptr::with_exposed_provenance_mut(start));
    NonNull::slice_from_raw_parts(start.unwrap_or(NonNull::dangling()), len)
}
