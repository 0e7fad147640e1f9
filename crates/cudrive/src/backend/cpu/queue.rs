//! [`Queue`] and [`Event`] for the CPU device.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use cudrive_cpu::{Export, stream};

use super::failure::{error_of, reported};
use crate::backend::{Callback, Event, HostFunction, Progress, Queue, Route, Rows, Word};
use crate::{Error, Result, fork};

pub(super) struct CpuQueue {
    pub stream: stream::Stream,
    pub workers: usize,
}

fn progress(progress: stream::Progress) -> Progress {
    match progress {
        stream::Progress::Running => Progress::Running,
        stream::Progress::Done => Progress::Done,
        stream::Progress::Failed => Progress::Failed,
    }
}

impl Queue for CpuQueue {
    fn raw(&self) -> Option<*mut c_void> {
        None
    }

    fn synchronize(&self) -> Result<()> {
        self.stream.synchronize().map_err(reported)
    }

    fn poll(&self) -> Progress {
        progress(self.stream.poll())
    }

    fn record(&self, _timed: bool, _spare: Option<Arc<dyn Event>>) -> Result<Arc<dyn Event>> {
        Ok(Arc::new(self.stream.record()))
    }

    fn wait(&self, event: &Arc<dyn Event>) -> Result<bool> {
        let event = (&**event as &dyn Any).downcast_ref();
        Ok(event.map(|event| self.stream.wait_for(event)).is_some())
    }

    fn begin_export(&self, id: u64, address: u64, bytes: usize, writable: bool) {
        self.stream.begin_export(id, Export { address, bytes, writable });
    }

    fn end_export(&self, id: u64) {
        self.stream.end_export(id);
    }

    fn after(&self, callback: Box<dyn FnOnce(Option<Error>) + Send>) {
        self.stream.after(|failure| callback(failure.map(error_of)));
    }

    unsafe fn copy(&self, route: Route, rows: Rows) -> Result<()> {
        let Rows { width, height, to_pitch, from_pitch } = rows;
        let rows = stream::Rows { width, height, to_pitch, from_pitch };
        // SAFETY: `Queue::copy`'s caller keeps both ends valid and apart for as long as each of these asks.
        unsafe {
            match route {
                Route::Within { to, from } => self.stream.copy(to, from, rows),
                Route::Upload { to, from } => {
                    self.stream.upload(to, from, rows).map_err(reported)?
                }
                Route::Download { to, from } => {
                    self.stream.download(to, from, rows).map_err(reported)?
                }
            }
        }
        Ok(())
    }

    unsafe fn fill(&self, to: u64, word: Word, bytes: usize) -> Result<()> {
        // SAFETY: `Queue::fill`'s caller keeps these aligned words valid until the fill has run.
        unsafe {
            match word {
                Word::U8(value) => self.stream.fill(to, value, bytes),
                Word::U16(value) => self.stream.fill(to, value, bytes / 2),
                Word::U32(value) => self.stream.fill(to, value, bytes / 4),
            }
        }
        Ok(())
    }

    unsafe fn prefetch(&self, _address: u64, _bytes: usize, _to_host: bool) -> Result<()> {
        // The host and the device share one copy.
        Ok(())
    }

    unsafe fn call_back(&self, callback: &Arc<Callback>) -> Result<()> {
        let callback = callback.clone();
        match callback.reads_results {
            true => self.stream.call_unless_failed(|| callback.call()),
            false => self.stream.call(|_| callback.call()),
        }
        Ok(())
    }

    fn call_on_host(&self, function: HostFunction) -> Result<()> {
        let workers = self.workers;
        self.stream.call(move |memory| {
            function(workers)
                .into_iter()
                .for_each(|(address, bytes)| memory.note_write(address, bytes));
        });
        Ok(())
    }
}

impl Event for stream::Event {
    fn raw(&self) -> Option<*mut c_void> {
        None
    }

    fn poll(&self) -> Progress {
        progress(self.poll())
    }

    fn synchronize(&self) -> Result<()> {
        fork::check()?;
        self.wait();
        self.report().map_err(reported)
    }

    fn take_fault(&self) -> Option<Error> {
        self.take_failure().map(error_of)
    }

    fn wait_quietly(&self) {
        if !fork::in_child() {
            self.wait();
        }
    }

    fn since(&self, start: &dyn Event) -> Result<Duration> {
        let start = (start as &dyn Any).downcast_ref();
        Ok(start.and_then(|start| self.since(start)).unwrap_or_default())
    }
}
