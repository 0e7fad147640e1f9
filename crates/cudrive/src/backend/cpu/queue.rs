//! Streams on the CPU device: copies and fills as jobs on a line.
//!
//! They are as asynchronous as a GPU's, so a missing wait shows up here too.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;
use std::{ptr, slice};

use cudrive_cpu::{Export, Snapshot};
use parking_lot::Mutex;

use super::backend::Shared;
use super::event::{CpuEvent, Failures};
use super::worker::Line;
#[cfg(feature = "blas")]
use crate::backend::Workspace;
use crate::backend::{Event, Progress, Queue, Route, Rows, Word};
use crate::{Error, Result};

/// An upload of up to this many bytes is copied aside, so that it need not wait for the stream.
const SMALL_UPLOAD: usize = 64 << 10;

pub(super) struct CpuQueue {
    pub shared: Arc<Shared>,
    pub line: Arc<Line>,
    /// What a launch that is submitted now may reach beside its arguments, by id.
    pub exports: Mutex<BTreeMap<u64, Export>>,
}

impl CpuQueue {
    /// Adds work, which sees the buffers that are live now.
    pub fn submit(&self, work: impl FnOnce(&Snapshot) -> Result<()> + Send + 'static) {
        // Whoever takes host memory out of the machine must find all work that can still see it.
        self.line.push_with(|| {
            let memory = self.shared.machine.snapshot();
            Box::new(move |_| Failures::of(work(&memory)))
        });
    }
}

fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// # Safety
/// Both ends are valid for `rows`, and do not overlap.
unsafe fn copy_now(memory: &Snapshot, route: Route, rows: Rows) {
    let (to, from) = match route {
        Route::Within { to, from } => (pointer(to), pointer(from).cast_const()),
        Route::Upload { to, from } => (pointer(to), from),
        Route::Download { to, from } => (to, pointer(from).cast_const()),
    };
    for (t, f) in rows.offsets() {
        // SAFETY: the caller promises that both rows are valid, and apart.
        unsafe { ptr::copy_nonoverlapping(from.add(f), to.add(t), rows.width) };
        match route {
            Route::Within { to, from } => {
                memory.note_copy(to + t as u64, from + f as u64, rows.width)
            }
            Route::Upload { to, .. } => memory.note_write(to + t as u64, rows.width),
            Route::Download { .. } => {}
        }
    }
}

impl Queue for CpuQueue {
    fn raw(&self) -> Option<*mut c_void> {
        None
    }

    fn synchronize(&self) -> Result<()> {
        self.line.drain();
        self.line.report()
    }

    fn poll(&self) -> Progress {
        self.line.poll()
    }

    fn record(&self, _timed: bool, _spare: Option<Arc<dyn Event>>) -> Result<Arc<dyn Event>> {
        Ok(Arc::new(CpuEvent::record(&self.line)))
    }

    fn wait(&self, event: &Arc<dyn Event>) -> Result<bool> {
        let event = (&**event as &dyn Any).downcast_ref::<CpuEvent>();
        Ok(event.map(|event| self.line.push(event.barrier())).is_some())
    }

    fn begin_export(&self, id: u64, address: u64, bytes: usize, writable: bool) {
        self.exports.lock().insert(id, Export { address, bytes, writable });
    }

    fn end_export(&self, id: u64) {
        self.exports.lock().remove(&id);
    }

    fn after(&self, callback: Box<dyn FnOnce(Option<Error>) + Send>) {
        let line = self.line.clone();
        self.line.push(Box::new(move |_| {
            callback(line.take_fault());
            Failures::default()
        }));
    }

    unsafe fn copy(&self, route: Route, rows: Rows) -> Result<()> {
        match route {
            Route::Within { to, from } => self.submit(move |memory| {
                // SAFETY: the caller's promise.
                unsafe { copy_now(memory, Route::Within { to, from }, rows) };
                Ok(())
            }),
            Route::Upload { to, from } if rows.height == 1 && rows.width <= SMALL_UPLOAD => {
                // SAFETY: the caller's promise.
                let aside = unsafe { slice::from_raw_parts(from, rows.width) }.to_vec();
                self.submit(move |memory| {
                    // SAFETY: the caller's promise for the target, and the source is our own.
                    unsafe { copy_now(memory, Route::Upload { to, from: aside.as_ptr() }, rows) };
                    Ok(())
                });
            }
            Route::Upload { .. } | Route::Download { .. } => {
                self.line.drain();
                if matches!(route, Route::Download { .. }) {
                    self.line.report()?;
                }
                // SAFETY: the caller's promise, and earlier work has ended.
                unsafe { copy_now(&self.shared.machine.snapshot(), route, rows) };
            }
        }
        Ok(())
    }

    unsafe fn fill(&self, to: u64, word: Word, bytes: usize) -> Result<()> {
        self.submit(move |memory| {
            let start = pointer(to);
            // SAFETY: the caller's promise.
            unsafe {
                match word {
                    Word::U8(value) => start.write_bytes(value, bytes),
                    Word::U16(value) => {
                        slice::from_raw_parts_mut(start.cast(), bytes / 2).fill(value)
                    }
                    Word::U32(value) => {
                        slice::from_raw_parts_mut(start.cast(), bytes / 4).fill(value)
                    }
                }
            }
            memory.note_write(to, bytes);
            Ok(())
        });
        Ok(())
    }

    unsafe fn prefetch(&self, _address: u64, _bytes: usize, _to_host: bool) -> Result<()> {
        // The host and the device share one copy.
        Ok(())
    }

    #[cfg(feature = "blas")]
    unsafe fn blas(&self, call: &cudrive_linalg::Call, _workspace: Workspace) -> Result<()> {
        let (call, workers) = (*call, self.shared.workers);
        self.submit(move |memory| {
            // SAFETY: the caller's promise.
            unsafe { (call.on_host)(&call, workers) };
            call.results()
                .into_iter()
                .for_each(|(address, bytes)| memory.note_write(address, bytes));
            Ok(())
        });
        Ok(())
    }

    #[cfg(feature = "blas")]
    unsafe fn lend_blas(&self, _: Workspace, _: &mut dyn FnMut(*mut c_void)) -> Result<()> {
        Err(Error::new(crate::ErrorKind::Unsupported, "the CPU device has no cuBLAS handle"))
    }
}
