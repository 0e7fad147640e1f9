//! A stream's operations by number, and the events that mark them.
//!
//! Most operations record no event. When another stream or the host needs one, an event recorded
//! then covers the stream's whole tail. That can wait for more than it must, so a stream that has
//! been asked for a late event marks each of its next operations at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::{BatchingQueue, Health};
use crate::backend::{Event, Progress};
use crate::{Result, fork};

/// How many marks are kept, and how many operations are marked at once after a late event.
const MARKS: usize = 64;

/// It outlives its stream for as long as the ledger refers to it.
pub(crate) struct Timeline {
    id: u64,
    health: Arc<Health>,
    /// Every operation up to this one has been handed to the backend.
    submitted: AtomicU64,
    /// Every operation up to this one is known to have ended, with no failure left to report.
    finished: AtomicU64,
    /// Operations up to this one are marked as they are submitted.
    eager_until: AtomicU64,
    marks: Mutex<Marks>,
}

struct Marks {
    /// Gone once the stream is dropped, which marks its tail first.
    queue: Option<Arc<BatchingQueue>>,
    /// Each event, after the last operation that it covers, in order.
    events: VecDeque<(u64, Arc<dyn Event>)>,
}

/// One operation of one stream.
#[derive(Clone)]
pub(crate) struct Point {
    pub timeline: Arc<Timeline>,
    pub op: u64,
}

impl Timeline {
    pub fn new(queue: Arc<BatchingQueue>, health: Arc<Health>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            health,
            submitted: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            eager_until: AtomicU64::new(0),
            marks: Mutex::new(Marks { queue: Some(queue), events: VecDeque::new() }),
        })
    }

    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn shares_context_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.health, &other.health)
    }

    pub fn health(&self) -> &Health {
        &self.health
    }

    pub fn is_lost(&self) -> bool {
        self.health.is_lost()
    }

    #[inline]
    pub fn submitted(&self) -> u64 {
        self.submitted.load(Ordering::Acquire)
    }

    /// Says that `op` has been handed to the backend.
    ///
    /// # Safety
    /// It has, and the caller holds the stream's lock. Any event from now on is taken to cover it.
    #[inline]
    pub unsafe fn publish(&self, op: u64) {
        self.submitted.store(op, Ordering::Release);
    }

    #[inline]
    pub fn wants_mark(&self, op: u64) -> bool {
        op <= self.eager_until.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn has_finished(&self, op: u64) -> bool {
        op <= self.finished.load(Ordering::Acquire)
    }

    /// # Safety
    /// Every operation up to `op` has ended, since memory that they use may now be freed.
    pub unsafe fn note_finished(&self, op: u64) {
        self.finished.fetch_max(op, Ordering::AcqRel);
    }

    /// Marks everything submitted so far. If that fails, whoever needs the mark hears why.
    pub fn mark(&self) {
        let _ = self.mark_tail(&mut self.marks.lock());
    }

    /// Marks the tail of a stream that is being dropped, and lets go of the stream.
    ///
    /// # Safety
    /// The stream gets no more work, since nothing could wait for that.
    pub unsafe fn close(&self) {
        if fork::in_child() {
            return;
        }
        let mut marks = self.marks.lock();
        let tail = self.submitted();
        if !self.has_finished(tail) && self.mark_tail(&mut marks).is_err() {
            // Nothing can wait for this stream later, so wait now.
            let _ = marks.queue.as_ref().map(|queue| queue.flushed_quietly().synchronize());
            // SAFETY: the wait has returned, so the work has ended or its context is lost.
            unsafe { self.note_finished(tail) };
        }
        let queue = marks.queue.take();
        drop(marks);
        drop(queue);
    }

    /// Whether the stream has been dropped, and all its work has ended well.
    pub fn ended_after_close(&self) -> bool {
        // The ledger asks this, and must not wait.
        let Some(marks) = self.marks.try_lock() else { return false };
        let is_tail_done = |(op, event): &(u64, Arc<dyn Event>)| {
            *op >= self.submitted() && event.poll() == Progress::Done
        };
        marks.queue.is_none() && marks.events.back().is_some_and(is_tail_done)
    }

    fn mark_tail(&self, marks: &mut Marks) -> Result<()> {
        let tail = self.submitted();
        let Marks { queue: Some(queue), events } = marks else { return Ok(()) };
        if events.back().is_some_and(|&(op, _)| op >= tail) {
            return Ok(());
        }
        let is_full = events.len() >= MARKS;
        let can_go = events.front().is_some_and(|&(op, _)| is_full || self.has_finished(op));
        let oldest = if can_go { events.pop_front() } else { None };
        // Recording it again would change what anyone who still holds it waits for.
        let spare = oldest.map(|(_, event)| event).filter(|event| Arc::strong_count(event) == 1);
        let event = queue.flushed().and_then(|queue| queue.record(false, spare));
        events.push_back((tail, self.health.watch(event)?));
        Ok(())
    }
}

impl Point {
    /// The earliest event that covers this operation, with the last operation that it covers, or
    /// `None` if the operation is known to have ended.
    pub fn event(&self) -> Result<Option<(u64, Arc<dyn Event>)>> {
        let timeline = &*self.timeline;
        // Borrows keep conflicting operations apart, so this waits only where two threads use
        // ranges that the ledger has merged, or one module's variables.
        while timeline.submitted() < self.op {
            thread::sleep(Duration::from_micros(20));
        }
        if timeline.has_finished(self.op) {
            return Ok(None);
        }
        let mut marks = timeline.marks.lock();
        if marks.events.back().is_none_or(|&(op, _)| op < self.op) {
            timeline.mark_tail(&mut marks)?;
        }
        Ok(marks.events.iter().find(|&&(op, _)| op >= self.op).cloned())
    }

    /// As [`event`](Self::event), for another stream or a host guard, which tend to ask again.
    pub fn event_for_overlap(&self) -> Result<Option<(u64, Arc<dyn Event>)>> {
        let until = self.timeline.submitted() + MARKS as u64;
        self.timeline.eager_until.store(until, Ordering::Relaxed);
        self.event()
    }

    /// Waits on the host, and reports a failure of this operation or an earlier one.
    pub fn wait(&self) -> Result<()> {
        if let Some((op, event)) = self.event_for_overlap()? {
            self.timeline.health.watch(event.synchronize())?;
            // SAFETY: the event that covers `op` has been reached.
            unsafe { self.timeline.note_finished(op) };
        }
        Ok(())
    }

    /// Waits on the host, in a destructor, and leaves any failure to be reported elsewhere.
    pub fn wait_quietly(&self) {
        match self.event() {
            Ok(Some((_, event))) => event.wait_quietly(),
            Ok(None) => {}
            Err(_) => {
                let queue = self.timeline.marks.lock().queue.clone();
                let _ = queue.map(|queue| queue.flushed_quietly().synchronize());
            }
        }
    }

    /// Whether the operation has ended well. This does not wait.
    pub fn is_done(&self) -> bool {
        if self.timeline.submitted() < self.op {
            return false;
        }
        match self.event() {
            Ok(Some((op, event))) if event.poll() == Progress::Done => {
                // SAFETY: the event that covers `op` has been reached.
                unsafe { self.timeline.note_finished(op) };
                true
            }
            other => matches!(other, Ok(None)),
        }
    }
}
