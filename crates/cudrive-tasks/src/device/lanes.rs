//! A device's streams, and what is in flight on each.
//!
//! An event costs about as much as a small kernel, so one covers a batch of whatever has been put
//! on a lane since the last.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudrive::{Completion, Context, Event, Receipt, Stream};
use smallvec::SmallVec;

use super::Held;
use super::transfers::Moving;
use crate::Error;
use crate::engine::{Job, Jobs};

/// Tiny tasks share one lane, since waits between streams would cost more than they run for.
pub(super) const QUICK: usize = 0;
const NORMAL: Range<usize> = 0..4;
/// For tasks of a priority above 0. A GPU starts their blocks first.
const URGENT: Range<usize> = 4..6;
pub(super) const UP: usize = 6;
pub(super) const DOWN: usize = 7;

/// A task is tiny below this time and this much data.
const TINY: (f64, usize) = (30e3, 1 << 20);
/// What a task counts as until one like it has been timed.
pub(super) const UNKNOWN_NANOS: f64 = 250e3;
/// A lane with this much to do would hold up tiny tasks.
const HEAVY_NANOS: f64 = 500e3;
/// A batch is worth its event once one item, or all together, should take this long.
const DUE_NANOS: (f64, f64) = (250e3, 2e6);

pub(super) struct Streams {
    lanes: Vec<Stream>,
    aside: Stream,
}

impl Streams {
    pub fn new(context: &Context) -> cudrive::Result<Self> {
        let stream =
            |lane| context.stream_with_priority(if URGENT.contains(&lane) { i32::MAX } else { 0 });
        Ok(Self {
            lanes: (0..=DOWN).map(stream).collect::<Result<_, _>>()?,
            aside: context.stream()?,
        })
    }
}

pub(super) struct Lanes {
    pub each: Vec<Lane>,
    /// For short work that the thread waits for. It is idle in between.
    pub aside: Stream,
    /// The tasks in flight, and how long they and the uploads should take.
    pub tasks: usize,
    pub nanos: f64,
    pub typical_nanos: f64,
    pub is_last_tiny: bool,
    /// Counts batches, across the lanes.
    pub batches: u64,
    pub unchecked: Option<Unchecked>,
    /// The lane of the series that is being issued.
    pub batching: Option<usize>,
    anchor: Option<Rc<(Event, Instant)>>,
}

pub(super) struct Lane {
    pub stream: Stream,
    pub items: VecDeque<Item>,
    /// How many of the first items have ended, and how many of the last are in no batch yet.
    pub ended: usize,
    pub open: usize,
    open_nanos: f64,
    pub is_due: bool,
    pub batches: VecDeque<Batch>,
    pub nanos: f64,
}

pub(super) struct Batch {
    pub completion: cudrive::Result<Completion>,
    pub items: usize,
    pub number: u64,
}

pub(super) struct Item {
    pub work: Work,
    pub nanos: f64,
    /// The tasks that wrote its inputs, and were not known to have ended well.
    pub doubts: Jobs,
    pub timing: Option<Box<Timing>>,
    /// What its batch's event reported.
    pub fault: Option<cudrive::Error>,
}

pub(super) enum Work {
    Task(Flight),
    Transfer(Box<Moving>),
}

pub(super) struct Flight {
    pub job: Job,
    pub error: Option<Error>,
    /// By access, for the outputs whose length or status only the device knows.
    pub receipts: Vec<(usize, cudrive::Result<Rc<Receipt>>)>,
}

/// The latest task's outputs that need a receipt. That is put off until the next task is about to be
/// issued, since a download of one would bring its own.
pub(super) struct Unchecked {
    pub lane: usize,
    pub job: Job,
    pub outputs: SmallVec<[(usize, Arc<Held>); 1]>,
}

pub(super) struct Timing {
    start: Event,
    end: Option<Event>,
    /// An event of a known time, if this is for a trace.
    anchor: Option<Rc<(Event, Instant)>>,
}

impl Timing {
    pub fn stop(mut self: Box<Self>, stream: &Stream) -> Box<Self> {
        self.end = stream.record().ok();
        self
    }

    /// How long it took, and when it started if this is for a trace. It has ended.
    pub fn read(&self) -> Option<(Duration, Option<Instant>)> {
        let since =
            |(event, at): &(Event, Instant)| Some(*at + self.start.duration_since(event).ok()?);
        let time = self.end.as_ref()?.duration_since(&self.start).ok()?;
        Some((time, self.anchor.as_deref().and_then(since)))
    }
}

impl Lanes {
    pub fn new(Streams { lanes, aside }: Streams) -> Self {
        let lane = |stream| {
            let (items, batches) = Default::default();
            Lane {
                stream,
                items,
                ended: 0,
                open: 0,
                open_nanos: 0.0,
                is_due: false,
                batches,
                nanos: 0.0,
            }
        };
        Self {
            each: lanes.into_iter().map(lane).collect(),
            aside,
            tasks: 0,
            nanos: 0.0,
            typical_nanos: UNKNOWN_NANOS,
            is_last_tiny: false,
            batches: 0,
            unchecked: None,
            batching: None,
            anchor: None,
        }
    }

    /// Waits for the streams, and forgets all that was on them.
    pub fn reset(&mut self) {
        let lanes: Vec<_> = self.each.iter().map(|lane| lane.stream.clone()).collect();
        lanes.iter().chain([&self.aside]).for_each(|stream| drop(stream.synchronize()));
        *self = Self::new(Streams { lanes, aside: self.aside.clone() });
    }

    pub fn is_empty(&self) -> bool {
        self.each.iter().all(|lane| lane.items.is_empty())
    }

    pub fn has_urgent_room(&self) -> bool {
        self.each[URGENT].iter().any(|lane| lane.items.len() < 2)
    }

    pub fn for_series(&self, priority: i32) -> usize {
        if priority > 0 { URGENT.start } else { QUICK }
    }

    /// The lane for a task, and how long to expect it to take. `producer` wrote one of its inputs.
    #[inline]
    pub fn pick(
        &self,
        job: &Job,
        bytes: usize,
        estimate: Option<f64>,
        producer: Option<(usize, u64)>,
    ) -> (usize, f64) {
        let nanos = estimate.unwrap_or(UNKNOWN_NANOS);
        let class = if job.plan.priority > 0 { URGENT } else { NORMAL };
        let producer = producer.filter(|(lane, _)| class.contains(lane));
        if class == NORMAL && nanos < TINY.0 && bytes < TINY.1 {
            let heavy = producer.filter(|&(lane, _)| self.each[lane].nanos >= HEAVY_NANOS);
            return (heavy.map_or(QUICK, |(lane, _)| lane), nanos);
        }
        // Right behind its producer it can start no later than elsewhere, and needs no event.
        let is_last = |&(lane, id): &(usize, u64)| matches!(self.each[lane].items.back(), Some(Item { work: Work::Task(it), .. }) if it.job.id == id);
        let lightest =
            || class.clone().min_by(|&a, &b| self.each[a].nanos.total_cmp(&self.each[b].nanos));
        (producer.filter(is_last).map(|(lane, _)| lane).or_else(lightest).unwrap_or(QUICK), nanos)
    }

    #[inline]
    pub fn push(
        &mut self,
        lane: usize,
        work: Work,
        nanos: f64,
        doubts: Jobs,
        timing: Option<Box<Timing>>,
    ) {
        if matches!(work, Work::Task(_)) {
            (self.tasks, self.typical_nanos) = (self.tasks + 1, nanos);
            self.is_last_tiny = lane == QUICK && nanos < TINY.0;
        }
        self.nanos += nanos;
        let lane = &mut self.each[lane];
        lane.items.push_back(Item { work, nanos, doubts, timing, fault: None });
        lane.open += 1;
        lane.open_nanos += nanos;
        lane.is_due |= nanos >= DUE_NANOS.0 || lane.open_nanos >= DUE_NANOS.1;
        lane.nanos += nanos;
    }

    /// Takes a lane's first item.
    #[inline]
    pub fn pop(&mut self, lane: usize) -> Option<Item> {
        let lane = &mut self.each[lane];
        let item = lane.items.pop_front()?;
        lane.ended = lane.ended.saturating_sub(1);
        lane.nanos = if lane.items.is_empty() { 0.0 } else { lane.nanos - item.nanos };
        self.nanos = (self.nanos - item.nanos).max(0.0);
        self.tasks -= usize::from(matches!(item.work, Work::Task(_)));
        Some(item)
    }

    /// Ends the lane's open batch.
    pub fn close(&mut self, lane: usize) {
        if self.each[lane].open > 0 {
            self.close_with(lane, self.each[lane].stream.completion());
        }
    }

    /// The event comes after all that is in the batch.
    pub fn close_with(&mut self, lane: usize, completion: cudrive::Result<Completion>) {
        self.batches += 1;
        let lane = &mut self.each[lane];
        lane.batches.push_back(Batch { completion, items: lane.open, number: self.batches });
        (lane.open, lane.open_nanos, lane.is_due) = (0, 0.0, false);
    }

    /// Starts to time what is put on the lane next.
    pub fn time(&mut self, lane: usize, is_traced: bool) -> Option<Box<Timing>> {
        // Events give times as `f32`, which is exact enough for about a second.
        if is_traced
            && self.anchor.as_ref().is_none_or(|it| it.1.elapsed() > Duration::from_secs(1))
        {
            let event = self.aside.record().ok()?;
            self.anchor = event.synchronize().ok().map(|()| Rc::new((event, Instant::now())));
        }
        let anchor = self.anchor.clone().filter(|_| is_traced);
        Some(Box::new(Timing { start: self.each[lane].stream.record().ok()?, end: None, anchor }))
    }
}
