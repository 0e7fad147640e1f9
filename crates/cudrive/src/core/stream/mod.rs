//! Streams: queues of work that run in order.
//!
//! Copies, fills and launches are methods of [`Stream`] too. They live beside the types that they take,
//! and all go through [`Stream::submit`].

mod batch;
mod completion;
mod event;
mod foreign;
mod handover;
mod host_function;
mod poller;
mod submit;

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub use batch::GraphCache;
pub use completion::Completion;
pub use event::Event;
pub use foreign::Streams as ForeignStreams;
pub(super) use host_function::HostFault;
pub(crate) use host_function::{defer_in_host_function, without_waits};
use parking_lot::Mutex;
pub(crate) use submit::{Queued, Work};

use super::Context;
use super::last_wait::print_unseen;
use super::memory::StreamExport;
use super::recording::{Recorder, refuse_in_host_function};
use super::slots::Slots;
use super::status::journal;
use crate::backend::{Progress, Queue};
use crate::order::{BatchingQueue, LANES, Point, Timeline};
use crate::{Result, profile};

/// A queue of work that runs in order, beside the host and beside other streams.
///
/// Buffers are ordered across streams for you: work that reads a buffer (`&`) waits for earlier
/// writes, and work that writes it (`&mut`) waits for earlier reads too. Only overlapping ranges
/// count. Clones are cheap and refer to the same stream. Dropping it waits only for its host functions.
///
/// ```
/// let context = cudrive::Context::open()?;
/// let (first, second) = (context.stream()?, context.stream()?);
/// let mut values = first.zeros::<u32>(4)?;
/// first.fill(&mut values, 7)?;
/// assert_eq!(second.download(&values)?, [7; 4]);
/// # Ok::<(), cudrive::Error>(())
/// ```
#[derive(Clone)]
pub struct Stream(Arc<Shared>);

// A buffer can hold a stream, which can hold kernels and their PTX. Proving these anew for each type that has a buffer
// would pass the compiler's recursion limit.
// SAFETY: the assertion below proves both for its one field.
unsafe impl Send for Stream {}
// SAFETY: the same assertion proves this.
unsafe impl Sync for Stream {}
const _: () = {
    const fn assert_thread_safe<T: Send + Sync>() {}
    assert_thread_safe::<Arc<Shared>>()
};

struct Shared {
    /// These are dropped first, since a library's handle may be bound to the queue.
    slots: [Slots; LANES],
    queue: Arc<BatchingQueue>,
    timeline: Arc<Timeline>,
    /// Held while an operation is submitted, so that numbers follow the queue's order.
    awaited: Mutex<submit::Awaited>,
    /// Its last operation that calls a host function, or 0.
    last_host_call: AtomicU64,
    /// What its launches may reach through exports, and whether there is any.
    exports: Mutex<Vec<StreamExport>>,
    has_exports: AtomicBool,
    handovers: handover::Handovers,
    /// Where its work goes instead of the queue, if it records a graph.
    recorder: Option<Box<Recorder>>,
    context: Context,
}

impl Context {
    /// Makes a stream. It does not synchronise with CUDA's default stream.
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with_priority(0)
    }

    /// Makes a stream whose blocks a GPU starts before those of streams with a lower priority.
    ///
    /// 0 is the usual and lowest priority. Each GPU has a few above it, and clamps to them.
    pub fn stream_with_priority(&self, priority: i32) -> Result<Stream> {
        Ok(Stream::new(self, self.queue(priority)?, false, None))
    }

    fn queue(&self, priority: i32) -> Result<Arc<dyn Queue>> {
        self.retry_with_empty_caches(|| self.0.backend.queue(priority))
    }
}

impl Stream {
    fn new(
        context: &Context,
        queue: Arc<dyn Queue>,
        is_shared: bool,
        recorder: Option<Box<Recorder>>,
    ) -> Self {
        let queue = BatchingQueue::new(queue, is_shared);
        Self(Arc::new(Shared {
            timeline: Timeline::new(queue.clone(), context.0.health.clone()),
            queue,
            awaited: Mutex::default(),
            last_host_call: AtomicU64::new(0),
            exports: Mutex::default(),
            has_exports: AtomicBool::new(false),
            handovers: Default::default(),
            recorder,
            slots: Default::default(),
            context: context.clone(),
        }))
    }

    /// A stream that records. `encloser` is the stream whose loop or branch it is for, if any.
    pub(super) fn recording(context: &Context, encloser: Option<&Self>) -> Result<Self> {
        Self::with_recorder(context, Recorder::new(encloser.map(Self::id)))
    }

    pub(super) fn with_recorder(context: &Context, recorder: Recorder) -> Result<Self> {
        let stream = Self::new(context, context.queue(0)?, false, Some(Box::new(recorder)));
        stream.0.recorder.iter().for_each(|recorder| recorder.start(stream.id()));
        Ok(stream)
    }

    /// Whether its work is [recorded](Context::record) into a graph, instead of run.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.0.recorder.is_some()
    }

    #[inline]
    pub(crate) fn recorder(&self) -> Option<&Recorder> {
        self.0.recorder.as_deref()
    }

    /// A stream of that context that runs its work: this one, if it will do.
    pub(crate) fn immediate_in(&self, context: &Context) -> Result<Self> {
        match self.recorder() {
            _ if !self.context().is_same_as(context) => context.stream(),
            Some(recorder) => recorder.side_stream(context),
            None => Ok(self.clone()),
        }
    }

    #[inline]
    pub(super) fn queue(&self) -> &Arc<BatchingQueue> {
        &self.0.queue
    }

    pub(super) fn change_exports(&self, change: impl FnOnce(&mut Vec<StreamExport>)) {
        let mut exports = self.0.exports.lock();
        change(&mut exports);
        self.0.has_exports.store(!exports.is_empty(), Ordering::Release);
    }

    #[inline]
    pub(super) fn has_exports(&self) -> bool {
        self.0.has_exports.load(Ordering::Acquire)
    }

    #[inline]
    pub(super) fn exported(&self) -> Vec<StreamExport> {
        if self.has_exports() { self.0.exports.lock().clone() } else { Vec::new() }
    }

    /// This stream's value of type `T`, as [`Context::slot`] gives a context's. A library keeps a
    /// workspace or a handle here. A [forked batch](Self::fork_batch), and so a task, gets one of up to four.
    ///
    /// `make` is given a stream that runs its work at once, even if this one is recording. The value
    /// must not hold that stream, or neither is ever dropped. It is dropped before the `CUstream` is.
    #[inline]
    pub fn slot<T: Any + Send + Sync>(&self, make: impl FnOnce(&Self) -> Result<T>) -> Result<&T> {
        if let Some(lender) = self.recorder().and_then(Recorder::lender_of_slots) {
            return lender.slot(make);
        }
        let slots = &self.0.slots[self.0.queue.lane(true)];
        slots.get_or_make(|| make(&self.immediate_in(self.context())?))
    }

    /// Uses a `CUstream` that another library made. Null is CUDA's default stream.
    ///
    /// `owner` is dropped once cudrive is done with the handle.
    ///
    /// # Safety
    /// `handle` is a `CUstream` that stays valid while `owner` lives. It is not being captured into
    /// a graph while this stream, or a buffer that was last used on it, is used or dropped.
    /// [`foreign::Streams`](crate::foreign::Streams) has no such condition.
    pub unsafe fn from_raw(
        context: &Context,
        handle: *mut c_void,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        // SAFETY: the caller promises that the handle is a stream that outlives `owner`.
        let import = || unsafe { context.0.backend.import_queue(handle, Box::new(owner)) };
        Ok(Self::new(context, context.0.health.run(import)?, true, None))
    }

    /// The `CUstream`, valid while this stream lives, or `None` on the CPU device or while recording.
    ///
    /// To let work that you put on it use a buffer, [`export`](Self::export) the buffer. Do not
    /// capture it into a graph: the events that order buffers would be captured too.
    pub fn as_raw(&self) -> Option<*mut c_void> {
        self.0.queue.share().raw().filter(|_| !self.is_recording())
    }

    /// Names its row in a [profiler's](crate::profile) timeline.
    #[inline]
    pub fn set_name(&self, name: impl fmt::Display) {
        if let Some(handle) = self.0.queue.unflushed().raw() {
            profile::name_stream(handle, name);
        }
    }

    /// The context that it belongs to.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Waits for all its work, and reports a kernel that failed.
    pub fn synchronize(&self) -> Result<()> {
        self.refuse_if_recording()?;
        refuse_in_host_function()?;
        let Shared { queue, timeline, context, .. } = &*self.0;
        let waited = context.0.health.run(|| {
            let tail = timeline.submitted();
            if !timeline.has_finished(tail) || queue.is_shared() {
                queue.flushed()?.synchronize()?;
                // SAFETY: the wait has covered every operation up to the tail.
                unsafe { timeline.note_finished(tail) };
            }
            self.report_faults_until(tail)
        });
        self.release_finished_loans();
        waited.and_then(|()| self.report_returned_status())
    }

    /// Whether all its work has ended. This does not wait, but does report a kernel that failed.
    pub fn is_idle(&self) -> Result<bool> {
        self.refuse_if_recording()?;
        refuse_in_host_function()?;
        let health = &self.context().0.health;
        let (tail, queue) = (self.0.timeline.submitted(), health.run(|| self.0.queue.flushed())?);
        match queue.poll() {
            Progress::Running => Ok(false),
            Progress::Done => self.report_faults_until(tail).map(|()| true),
            Progress::Failed => health.watch(queue.synchronize()).map(|()| true),
        }
    }

    /// A library may fail because an earlier kernel faulted. This then gives that fault, which says more.
    #[cfg(any(feature = "cublas", feature = "fft"))]
    #[cold]
    pub(crate) fn cause_of(&self, error: crate::Error) -> crate::Error {
        (error.kind() == crate::ErrorKind::Driver)
            .then(|| self.is_idle().err())
            .flatten()
            .unwrap_or(error)
    }

    /// How many operations it has been given. A scheduler notes this after each piece of its work, to tell
    /// which of them [a guarded kernel's fault](Completion::take_guarded_faults) belongs to.
    #[inline]
    pub fn operations(&self) -> u64 {
        self.0.timeline.submitted()
    }

    /// Reports a guarded kernel's fault in the operations up to this one, which have ended.
    #[inline]
    pub(super) fn report_faults_until(&self, op: u64) -> Result<()> {
        journal::report(&self.context().0.health, || Some(self.point(op)))
    }

    /// What the allocator knows it by. Each lane of a forked batch reuses its own blocks.
    #[inline]
    pub(super) fn allocation_key(&self) -> u64 {
        self.id() * LANES as u64 + self.0.queue.lane(false) as u64
    }

    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.0.timeline.id()
    }
}

impl Drop for Stream {
    #[inline]
    fn drop(&mut self) {
        defer_in_host_function(|| self.0.clone());
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Otherwise the program could end before a function has run, or with no word of its failure.
        if let op @ 1.. = *self.last_host_call.get_mut()
            && !crate::fork::in_child()
        {
            let last = Point { timeline: self.timeline.clone(), op };
            last.wait_quietly();
            self.context.0.health.faults.first_unseen(Some(&last)).iter().for_each(print_unseen);
        }
        // SAFETY: nothing is left that could submit work to this stream.
        unsafe { self.timeline.close() };
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({} on {})", self.id(), self.context().device())
    }
}
