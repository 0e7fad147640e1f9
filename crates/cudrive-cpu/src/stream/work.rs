//! A stream, and the work that it takes: launches, copies, fills and functions of the host.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{ptr, slice};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::device::Device;
use super::event::Event;
use super::failure::{Failure, Failures, Progress, Report};
use super::jobs::JobQueue;
use crate::{BufferArgument, Export, Kernel, Launch, Snapshot};

/// An upload of up to this many bytes is copied aside, so that it need not wait for the stream.
const SMALL_UPLOAD: usize = 64 << 10;

/// A queue of work that runs in order, beside the host and beside other streams.
#[derive(Debug)]
pub struct Stream {
    device: Arc<Device>,
    queue: Arc<JobQueue>,
    /// What a launch that is submitted now may reach beside its arguments, by id.
    exports: Mutex<BTreeMap<u64, Export>>,
}

/// The parts of a [`Launch`] that a stream does not supply.
#[derive(Debug)]
#[allow(missing_docs, reason = "the fields are those of `Launch`")]
pub struct StreamLaunch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub cooperative: bool,
    pub params: SmallVec<[u8; 128]>,
    pub buffers: SmallVec<[BufferArgument; 4]>,
    pub name: Arc<str>,
}

/// The shape of a copy.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The bytes in a row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// The distance between the target's rows.
    pub to_pitch: usize,
    /// The distance between the source's rows.
    pub from_pitch: usize,
}

fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// Calls `copied` with each row's offsets in the target and in the source.
///
/// # Safety
/// Both ends are valid for `rows`, and do not overlap.
unsafe fn copy_rows(to: *mut u8, from: *const u8, rows: Rows, copied: impl Fn(u64, u64)) {
    for (t, f) in (0..rows.height).map(|row| (row * rows.to_pitch, row * rows.from_pitch)) {
        // SAFETY: the caller promises that both rows are valid, and apart.
        unsafe { ptr::copy_nonoverlapping(from.add(f), to.add(t), rows.width) };
        copied(t as u64, f as u64);
    }
}

impl Stream {
    /// An empty stream.
    pub fn new(device: &Arc<Device>) -> Self {
        Self { device: device.clone(), queue: device.new_queue(), exports: Mutex::default() }
    }

    /// Waits for its work, and reports a failure.
    pub fn synchronize(&self) -> Result<(), Report> {
        self.queue.drain();
        self.device.check()?;
        self.queue.report()
    }

    /// How far it has got. This does not wait.
    pub fn poll(&self) -> Progress {
        self.device.progress(self.queue.poll())
    }

    /// Marks the work so far.
    pub fn record(&self) -> Event {
        Event::record(&self.device, &self.queue)
    }

    /// Makes later work wait for an event of any device.
    pub fn wait_for(&self, event: &Event) {
        self.queue.push(event.barrier(&self.device));
    }

    /// Lets later launches follow pointers into a range, until [`end_export`](Self::end_export).
    pub fn begin_export(&self, id: u64, export: Export) {
        self.exports.lock().insert(id, export);
    }

    /// Ends the export with this id.
    pub fn end_export(&self, id: u64) {
        self.exports.lock().remove(&id);
    }

    /// Calls `callback` after the work so far, with this stream's first failure since the last such call.
    pub fn after(&self, callback: impl FnOnce(Option<Failure>) + Send + 'static) {
        let queue = self.queue.clone();
        self.queue.push(Box::new(move |_| {
            callback(queue.take_failure());
            Failures::default()
        }));
    }

    /// Adds a launch.
    pub fn launch(&self, kernel: Arc<Kernel>, launch: StreamLaunch) {
        let (timeout, stop) = (self.device.timeout, self.device.stop_flag());
        let exports: Vec<_> = self.exports.lock().values().copied().collect();
        self.submit(move |memory| {
            let StreamLaunch { grid, block, shared_bytes, cooperative, .. } = launch;
            let launch = Launch {
                grid,
                block,
                shared_bytes,
                cooperative,
                params: &launch.params,
                buffers: &launch.buffers,
                exports: &exports,
                timeout,
                stop: &stop,
                name: &launch.name,
            };
            kernel.run(memory, &launch).err().map(|fault| Failure::Fault(fault.into()))
        });
    }

    /// Adds a function of the host, which tells the snapshot what device memory it writes.
    pub fn call(&self, function: impl FnOnce(&Snapshot) + Send + 'static) {
        self.submit(|memory| {
            function(memory);
            None
        });
    }

    /// Calls `function` after the work so far, unless some has failed since the last [`after`](Self::after).
    pub fn call_unless_failed(&self, function: impl FnOnce() + Send + 'static) {
        let queue = self.queue.clone();
        self.call(move |_| _ = (!queue.has_failure_to_take()).then(function));
    }

    /// Adds a copy between addresses of the device.
    ///
    /// # Safety
    /// Both ends are valid for `rows` until it has run, and do not overlap.
    pub unsafe fn copy(&self, to: u64, from: u64, rows: Rows) {
        self.call(move |memory| {
            let copied = |t, f| memory.note_copy(to + t, from + f, rows.width);
            // SAFETY: the caller keeps both ends valid and apart until now.
            unsafe { copy_rows(pointer(to), pointer(from), rows, copied) }
        });
    }

    /// Adds a copy from the host's memory, which has been read when this returns.
    ///
    /// # Safety
    /// `from` is valid for `rows` during the call, `to` is until the copy has run, and they do not overlap.
    pub unsafe fn upload(&self, to: u64, from: *const u8, rows: Rows) -> Result<(), Report> {
        let copy = move |memory: &Snapshot, from| {
            let copied = |t, _| memory.note_write(to + t, rows.width);
            // SAFETY: the caller keeps the target valid, and each source below is valid when it is read.
            unsafe { copy_rows(pointer(to), from, rows, copied) }
        };
        if rows.height == 1 && rows.width <= SMALL_UPLOAD {
            // SAFETY: the caller promises that the source has this one row.
            let aside = unsafe { slice::from_raw_parts(from, rows.width) }.to_vec();
            self.call(move |memory| copy(memory, aside.as_ptr()));
        } else {
            self.queue.drain();
            self.device.check()?;
            copy(&self.device.machine().snapshot(), from);
        }
        Ok(())
    }

    /// Waits for the stream, reports a failure, and copies to the host's memory.
    ///
    /// # Safety
    /// Both ends are valid for `rows`, and do not overlap.
    pub unsafe fn download(&self, to: *mut u8, from: u64, rows: Rows) -> Result<(), Report> {
        self.synchronize()?;
        // SAFETY: the caller promises that both ends are valid and apart, and earlier work has ended.
        unsafe { copy_rows(to, pointer(from), rows, |_, _| {}) };
        Ok(())
    }

    /// Adds a fill of `len` words.
    ///
    /// # Safety
    /// `to` is aligned for them, and valid until the fill has run.
    pub unsafe fn fill<T: Copy + Send + 'static>(&self, to: u64, word: T, len: usize) {
        self.call(move |memory| {
            // SAFETY: the caller keeps this many aligned words valid until now.
            unsafe { slice::from_raw_parts_mut(pointer(to).cast::<T>(), len) }.fill(word);
            memory.note_write(to, len * size_of::<T>());
        });
    }

    /// Adds work, which sees the buffers that are live now. A lost device skips it.
    fn submit(&self, work: impl FnOnce(&Snapshot) -> Option<Failure> + Send + 'static) {
        // `Device::disown` must find all work whose snapshot has the memory, so the queue is locked first.
        self.queue.push_with(|| {
            let memory = self.device.machine().snapshot();
            let sticky = self.device.has_sticky_faults().then(|| self.device.clone());
            Box::new(move |_| {
                if sticky.as_ref().is_some_and(|device| device.is_lost()) {
                    return Failures::default();
                }
                let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&memory)));
                let Some(failure) = outcome.unwrap_or(Some(Failure::Panic)) else {
                    return Failures::default();
                };
                sticky.iter().for_each(|device| device.note_failure(&failure));
                Failures::one(failure)
            })
        });
    }
}
