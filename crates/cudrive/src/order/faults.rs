//! The faults of a context's guarded kernels and host functions, which it outlives. Each is reported once, by a wait for its stream.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::Point;
use crate::{Error, Result};

/// How many are kept. What a forgotten one wrote still reads as its error.
const KEPT: usize = 4096;

#[derive(Default)]
pub(crate) struct Faults {
    has_any: AtomicBool,
    list: Mutex<VecDeque<Fault>>,
}

struct Fault {
    timeline: u64,
    op: u64,
    error: Error,
    is_reported: bool,
    is_taken: bool,
    is_printed: bool,
}

impl Fault {
    fn is_before(&self, point: &Point) -> bool {
        self.timeline == point.timeline.id() && self.op <= point.op
    }
}

impl Faults {
    pub fn add(&self, point: &Point, error: Error) {
        let mut list = self.list.lock();
        if list.len() == KEPT {
            // A stream's first fault that nobody has seen must stay, or its wait would succeed.
            let mut streams = HashSet::new();
            let is_spare =
                |it: &Fault| it.is_reported || it.is_taken || !streams.insert(it.timeline);
            let least_needed = list.iter().position(is_spare).unwrap_or(0);
            list.remove(least_needed);
        }
        list.push_back(Fault {
            timeline: point.timeline.id(),
            op: point.op,
            error,
            is_reported: false,
            is_taken: false,
            is_printed: false,
        });
        self.has_any.store(true, Ordering::Release);
    }

    #[inline]
    pub fn has_any(&self) -> bool {
        self.has_any.load(Ordering::Acquire)
    }

    /// Reports the earliest that has not been, up to a point or else on any stream. The others count as
    /// reported with it.
    pub fn report(&self, until: Option<&Point>) -> Result<()> {
        let mut list = self.list.lock();
        let due = list.iter_mut().filter(|it| until.is_none_or(|point| it.is_before(point)));
        let mut new = due
            .filter_map(|it| (!std::mem::replace(&mut it.is_reported, true)).then_some(&it.error));
        let Some(first) = new.next().cloned() else { return Ok(()) };
        Err(if new.count() > 0 { first.note("later work failed too") } else { first })
    }

    /// The first that has not been reported, taken or given here, up to a point or else on any stream.
    pub fn first_unseen(&self, until: Option<&Point>) -> Option<Error> {
        let (mut list, mut first) = (self.list.lock(), None);
        for fault in list.iter_mut().filter(|it| until.is_none_or(|point| it.is_before(point))) {
            if !(std::mem::replace(&mut fault.is_printed, true)
                || fault.is_reported
                || fault.is_taken)
            {
                first.get_or_insert_with(|| fault.error.clone());
            }
        }
        first
    }

    /// Those up to a point that have not been taken, reported or not, each with its operation.
    pub fn take(&self, until: &Point) -> Vec<(u64, Error)> {
        let mut list = self.list.lock();
        let due = list.iter_mut().filter(|it| it.is_before(until));
        due.filter_map(|it| {
            (!std::mem::replace(&mut it.is_taken, true)).then(|| (it.op, it.error.clone()))
        })
        .collect()
    }
}
