//! Streams: queues of work that run in order.
//!
//! Copies, fills and launches are methods of [`Stream`] too. They live in `memory` and `launch`,
//! and all go through [`Stream::submit`].

mod completion;
mod event;
mod poller;
mod submit;

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

pub use completion::Completion;
pub use event::Event;
pub(crate) use submit::MARKED_BYTES;

use crate::backend::{Progress, Queue};
use crate::graph::{Enclosing, Recorder};
use crate::memory::Exposure;
use crate::order::{BatchingQueue, Timeline};
use crate::{Context, Result};

/// A queue of work that runs in order, beside the host and beside other streams.
///
/// Buffers are ordered across streams for you: work that reads a buffer (`&`) waits for earlier
/// writes, and work that writes it (`&mut`) waits for earlier reads too. Only overlapping ranges
/// count. Clones are cheap and refer to the same stream. Dropping it does not wait.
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

struct Shared {
    queue: Arc<BatchingQueue>,
    timeline: Arc<Timeline>,
    /// Held while an operation is submitted, so that numbers follow the queue's order.
    seen: Mutex<submit::Seen>,
    /// What its launches may reach through exports, by id, where the context survives faults.
    exports: Mutex<Vec<(u64, Exposure)>>,
    /// Where its work goes instead of the queue, if it records a graph.
    recorder: Option<Box<Recorder>>,
    enclosing: Enclosing,
    #[cfg(feature = "blas")]
    blas_workspace: std::sync::OnceLock<crate::Buffer<u8>>,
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
            seen: Mutex::default(),
            exports: Mutex::default(),
            recorder,
            enclosing: Enclosing::default(),
            #[cfg(feature = "blas")]
            blas_workspace: Default::default(),
            context: context.clone(),
        }))
    }

    pub(crate) fn recording(context: &Context) -> Result<Self> {
        let stream = Self::new(context, context.queue(0)?, false, Some(Box::default()));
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

    #[inline]
    pub(crate) fn enclosing(&self) -> &Enclosing {
        &self.0.enclosing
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
    pub(crate) fn queue(&self) -> &Arc<BatchingQueue> {
        &self.0.queue
    }

    pub(crate) fn exports(&self) -> &Mutex<Vec<(u64, Exposure)>> {
        &self.0.exports
    }

    #[cfg(feature = "blas")]
    pub(crate) fn blas_workspace(&self) -> &std::sync::OnceLock<crate::Buffer<u8>> {
        &self.0.blas_workspace
    }

    /// Uses a `CUstream` that another library made. Null is CUDA's default stream.
    ///
    /// `owner` is dropped once cudrive is done with the handle.
    ///
    /// # Safety
    /// `handle` is a `CUstream` that stays valid while `owner` lives. It is not being captured into
    /// a graph while this stream, or a buffer that was last used on it, is used or dropped.
    pub unsafe fn from_raw(
        context: &Context,
        handle: *mut c_void,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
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

    /// The context that it belongs to.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Waits for all its work, and reports a kernel that failed.
    pub fn synchronize(&self) -> Result<()> {
        self.refuse_if_recording()?;
        let Shared { queue, timeline, context, .. } = &*self.0;
        context.0.health.run(|| {
            let tail = timeline.submitted();
            if !timeline.has_finished(tail) || queue.is_shared() {
                queue.flushed()?.synchronize()?;
                timeline.note_finished(tail);
            }
            Ok(())
        })
    }

    /// Whether all its work has ended. This does not wait, but does report a kernel that failed.
    pub fn is_idle(&self) -> Result<bool> {
        self.refuse_if_recording()?;
        let health = &self.context().0.health;
        let queue = health.run(|| self.0.queue.flushed())?;
        match queue.poll() {
            Progress::Running => Ok(false),
            Progress::Done => Ok(true),
            Progress::Failed => health.watch(queue.synchronize()).map(|()| true),
        }
    }

    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.0.timeline.id()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.timeline.close();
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
