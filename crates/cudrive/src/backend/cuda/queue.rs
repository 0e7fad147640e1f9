//! Streams on a GPU, with their copies and fills.

use std::any::Any;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cudrive_sys::driver::{self as sys, Api, CUDA_MEMCPY2D, Failure};

use super::context::RawContext;
use super::device::HOST;
use super::event::CudaEvent;
use super::foreign::is_captured;
use super::status::progress;
use crate::backend::{Callback, Event, Handle, Owner, Progress, Queue, Route, Rows, Word};
use crate::{Error, ErrorKind, Result};

/// `CU_STREAM_PER_THREAD`, which means another stream on each thread.
const PER_THREAD: usize = 2;

pub(super) struct CudaQueue {
    context: Arc<RawContext>,
    pub handle: Handle,
    max_pitch: usize,
    /// The GPU walks the host's page tables, so it may read any host memory after a call returns.
    reads_pageable_in_place: bool,
    /// Present if someone else owns the stream.
    owner: Option<Owner>,
    pub is_for_capture: bool,
}

impl CudaQueue {
    pub fn new(context: &Arc<RawContext>, priority: i32) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // For the driver, a lower number is a higher priority. It clamps to the range that it supports.
        let (flags, driver_priority) = (sys::CU_STREAM_NON_BLOCKING, priority.saturating_neg());
        // SAFETY: the call only writes one handle, to a local.
        context.call(|api| unsafe {
            api.cuStreamCreateWithPriority(&mut handle, flags, driver_priority)
        })?;
        Ok(Self::wrap(context, handle, None))
    }

    /// # Safety
    /// The handle is a stream that stays valid while `owner` lives.
    pub unsafe fn import(
        context: &Arc<RawContext>,
        handle: *mut c_void,
        owner: Owner,
    ) -> Result<Self> {
        let refuse = |why: &str| Err(Error::new(ErrorKind::InvalidInput, why));
        if handle.addr() == PER_THREAD {
            return refuse("the per-thread stream cannot be imported: a `Stream` is one stream");
        }
        let mut its_context = ptr::null_mut();
        // SAFETY: the caller promises that the handle is a live stream, and the call writes one handle.
        context.call(|api| unsafe { api.cuStreamGetCtx(handle, &mut its_context) })?;
        if its_context != context.handle.0 {
            return refuse("the stream belongs to another CUDA context");
        }
        Ok(Self::wrap(context, handle, Some(owner)))
    }

    pub fn wrap(context: &Arc<RawContext>, handle: *mut c_void, owner: Option<Owner>) -> Self {
        let page_tables = sys::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES;
        Self {
            context: context.clone(),
            handle: Handle(handle),
            max_pitch: context.attribute(sys::CU_DEVICE_ATTRIBUTE_MAX_PITCH).unwrap_or(0) as usize,
            reads_pageable_in_place: !matches!(context.attribute(page_tables), Ok(0)),
            owner,
            is_for_capture: false,
        }
    }

    /// # Safety
    /// As for [`Queue::copy`].
    unsafe fn copy_rows(&self, api: &Api, route: Route, rows: Rows) -> Result<(), Failure> {
        let stream = self.handle.0;
        if rows.height > 1 && rows.to_pitch.max(rows.from_pitch) <= self.max_pitch {
            // SAFETY: the caller keeps both ends valid for these rows until the copy has run.
            match unsafe { api.cuMemcpy2DAsync(&describe(route, rows), stream) } {
                // Within a device, the driver may refuse pitches that it did not choose.
                Err(Failure { status: Some(sys::CUDA_ERROR_INVALID_VALUE), .. }) => {}
                result => return result,
            }
        }
        // SAFETY: the caller keeps both ends valid for every row until its copy has run.
        rows.offsets().try_for_each(|(t, f)| unsafe {
            match route {
                Route::Within { to, from } => {
                    api.cuMemcpyAsync(to + t as u64, from + f as u64, rows.width, stream)
                }
                Route::Upload { to, from } => {
                    api.cuMemcpyHtoDAsync(to + t as u64, from.add(f).cast(), rows.width, stream)
                }
                Route::Download { to, from } => {
                    api.cuMemcpyDtoHAsync(to.add(t).cast(), from + f as u64, rows.width, stream)
                }
            }
        })
    }

    /// Whether the GPU may still be reading `host` after an upload from it has returned. The driver
    /// stages pageable memory first, but reads pinned and managed memory in place.
    fn reads_after_return(&self, api: &Api, host: *const u8) -> bool {
        let (mut attribute, mut kind) = (sys::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0_u32);
        let mut value = (&raw mut kind).cast();
        self.reads_pageable_in_place
            // SAFETY: the call writes one integer, which stays 0 for memory that it does not know.
            || unsafe { api.cuPointerGetAttributes(1, &mut attribute, &mut value, host as u64) }.is_err()
            || kind != 0
    }
}

fn describe(route: Route, rows: Rows) -> CUDA_MEMCPY2D {
    let mut copy = CUDA_MEMCPY2D {
        srcMemoryType: sys::CU_MEMORYTYPE_UNIFIED,
        srcPitch: rows.from_pitch,
        dstMemoryType: sys::CU_MEMORYTYPE_UNIFIED,
        dstPitch: rows.to_pitch,
        WidthInBytes: rows.width,
        Height: rows.height,
        ..Default::default()
    };
    match route {
        Route::Within { to, from } => (copy.dstDevice, copy.srcDevice) = (to, from),
        Route::Upload { to, from } => {
            (copy.dstDevice, copy.srcHost) = (to, from.cast());
            copy.srcMemoryType = sys::CU_MEMORYTYPE_HOST;
        }
        Route::Download { to, from } => {
            (copy.dstHost, copy.srcDevice) = (to.cast(), from);
            copy.dstMemoryType = sys::CU_MEMORYTYPE_HOST;
        }
    }
    copy
}

impl Queue for CudaQueue {
    fn raw(&self) -> Option<*mut c_void> {
        Some(self.handle.0)
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`, which owns it or its owner.
        self.context.call(|api| unsafe { api.cuStreamSynchronize(self.handle.0) })
    }

    fn poll(&self) -> Progress {
        // SAFETY: the stream lives as long as `self`, which owns it or its owner.
        progress(self.context.call(|api| unsafe { api.cuStreamQuery(self.handle.0) }))
    }

    fn record(&self, timed: bool, spare: Option<Arc<dyn Event>>) -> Result<Arc<dyn Event>> {
        let event = match spare {
            Some(event) => event,
            None => Arc::new(CudaEvent::new(&self.context, timed)?),
        };
        let handle = event.raw().unwrap_or_default();
        // SAFETY: both handles are live, and of this context.
        self.context.call(|api| unsafe { api.cuEventRecord(handle, self.handle.0) })?;
        Ok(event)
    }

    fn wait(&self, event: &Arc<dyn Event>) -> Result<bool> {
        let Some(event) = (&**event as &dyn Any).downcast_ref::<CudaEvent>() else {
            return Ok(false);
        };
        let (stream, event) = (self.handle.0, event.handle.0);
        // SAFETY: both handles are live. The event may be of another context.
        self.context.call(|api| unsafe { api.cuStreamWaitEvent(stream, event, 0) })?;
        Ok(true)
    }

    unsafe fn copy(&self, route: Route, rows: Rows) -> Result<()> {
        self.context.call(|api| {
            // SAFETY: the caller keeps the device's ends valid, and we wait below while the host's is in use.
            let copied = unsafe { self.copy_rows(api, route, rows) };
            let must_wait = match route {
                Route::Within { .. } => false,
                Route::Upload { from, .. } => self.reads_after_return(api, from),
                Route::Download { .. } => true,
            };
            // Wait after a failure too: earlier rows may be on their way.
            // SAFETY: the stream lives as long as `self`, which owns it or its owner.
            let wait = || unsafe { api.cuStreamSynchronize(self.handle.0) };
            copied.and(if must_wait { wait() } else { Ok(()) })
        })
    }

    unsafe fn fill(&self, to: u64, word: Word, bytes: usize) -> Result<()> {
        let stream = self.handle.0;
        // SAFETY: the caller keeps these aligned words valid until the fill has run.
        self.context.call(|api| unsafe {
            match word {
                Word::U8(value) => api.cuMemsetD8Async(to, value, bytes, stream),
                Word::U16(value) => api.cuMemsetD16Async(to, value, bytes / 2, stream),
                Word::U32(value) => api.cuMemsetD32Async(to, value, bytes / 4, stream),
            }
        })
    }

    unsafe fn prefetch(&self, address: u64, bytes: usize, to_host: bool) -> Result<()> {
        let to = if to_host { HOST } else { self.context.device };
        // SAFETY: the caller promises that the range is managed memory.
        self.context
            .call(|api| unsafe { api.cuMemPrefetchAsync(address, bytes, to, self.handle.0) })
    }

    fn is_capturing(&self) -> bool {
        self.is_for_capture
    }

    #[cfg(feature = "fft")]
    fn is_imported(&self) -> bool {
        self.owner.is_some()
    }

    fn is_captured_by_owner(&self) -> bool {
        // SAFETY: the stream lives as long as `self`, which holds its owner.
        self.owner.is_some() && unsafe { is_captured(&self.context, self.handle.0) }.unwrap_or(true)
    }

    unsafe fn call_back(&self, callback: &Arc<Callback>) -> Result<()> {
        unsafe extern "system" fn once(callback: *mut c_void) {
            // SAFETY: this is the reference that was given up for this call.
            unsafe { Arc::from_raw(callback.cast::<Callback>()) }.call();
        }
        unsafe extern "system" fn in_each_replay(callback: *mut c_void) {
            // SAFETY: it came from an `Arc` that outlives the graph's replays, and `once` gets a reference of its own.
            unsafe {
                Arc::increment_strong_count(callback.cast::<Callback>());
                once(callback);
            }
        }
        let function = if self.is_for_capture { in_each_replay } else { once };
        let data = Arc::into_raw(callback.clone());
        // SAFETY: each function takes this pointer, and neither unwinds or calls the driver.
        let queued = self.context.call(|api| unsafe {
            api.cuLaunchHostFunc(self.handle.0, function, data.cast_mut().cast())
        });
        if self.is_for_capture || queued.is_err() {
            // SAFETY: `once` will not be given this reference.
            drop(unsafe { Arc::from_raw(data) });
        }
        queued
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        if self.owner.is_none() {
            // SAFETY: we own the stream. The driver lets its work finish first.
            self.context.release(|api| unsafe { api.cuStreamDestroy(self.handle.0) });
        }
    }
}
