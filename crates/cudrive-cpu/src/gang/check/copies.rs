//! Follows each `cp.async` from its start until a thread has waited for it.
//!
//! The data itself is copied at once. A byte counts as in flight for as long as any copy to it is.

use std::ops::Range;

use foldhash::HashMap;

use super::races::{Conflict, Stamp, Strength};
use super::{Checker, IN_FLIGHT, Mark, UNWRITTEN, WRITTEN};
use crate::gang::mask::Mask;

/// The most unfinished copies that are tracked for a thread. Older ones count as done.
const MAX_COPIES: usize = 256;
/// Every copy covers whole, aligned words of this size.
const WORD: usize = 4;

#[derive(Debug)]
struct Copy {
    range: Range<usize>,
    pc: u32,
    /// Its place among all the gang's copies.
    number: u64,
    /// How many groups its thread has committed since it began.
    age: u32,
    /// Whether the cells know when it ended.
    is_stamped: bool,
    mark: Option<Mark>,
}

#[derive(Debug, Default)]
pub(super) struct Copies {
    /// Each lane's unfinished copies, the oldest first.
    of_lanes: Vec<Vec<Copy>>,
    /// How many of them write each word of shared memory.
    counts: Vec<u32>,
    unfinished: usize,
    started: u64,
    /// For each mbarrier, the lanes whose copies it tracks, and the number that those lie below.
    tracked: HashMap<u64, HashMap<usize, u64>>,
}

impl Copies {
    pub fn are_in_flight(&self) -> bool {
        self.unfinished > 0
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.unfinished) > 0 {
            self.of_lanes.iter_mut().for_each(Vec::clear);
            self.counts.fill(0);
        }
        self.tracked.clear();
    }
}

impl Checker {
    pub fn start_copy(&mut self, lane: usize, pc: u32, range: Range<usize>, mark: Option<Mark>) {
        let Copies { of_lanes, counts, unfinished, started, .. } = &mut self.copies;
        of_lanes.resize_with(of_lanes.len().max(lane + 1), Vec::new);
        counts.resize(self.states.len().div_ceil(WORD), 0);
        counts[range.start / WORD..range.end / WORD].iter_mut().for_each(|count| *count += 1);
        self.states[range.clone()].fill(IN_FLIGHT);
        of_lanes[lane].push(Copy { range, pc, number: *started, age: 0, is_stamped: false, mark });
        (*unfinished, *started) = (*unfinished + 1, *started + 1);
        if of_lanes[lane].len() > MAX_COPIES {
            let oldest = of_lanes[lane].remove(0);
            self.land(&oldest);
        }
    }

    pub fn commit_copies(&mut self, lanes: &Mask) {
        for lane in lanes.lanes() {
            let copies = self.copies.of_lanes.get_mut(lane).into_iter().flatten();
            copies.for_each(|copy| copy.age = copy.age.saturating_add(1));
        }
    }

    /// Ends the lanes' committed copies, apart from those of the newest `groups` groups.
    pub fn finish_copies(&mut self, lanes: &Mask, groups: u32) {
        for lane in lanes.lanes() {
            self.take_copies(lane, |check, copy| {
                let is_done = copy.age > groups;
                if is_done {
                    check.stamp(lane, copy);
                }
                is_done
            });
        }
    }

    /// The mbarrier with this key will tell when the lane's copies so far have landed.
    pub(super) fn report_copies_to(&mut self, key: u64, lane: usize) {
        self.take_copies(lane, |check, copy| {
            check.stamp(lane, copy);
            false
        });
        self.copies.tracked.entry(key).or_default().insert(lane, self.copies.started);
    }

    /// A wait on the mbarrier with this key has passed.
    pub(super) fn finish_copies_at(&mut self, key: u64) {
        for (lane, end) in self.copies.tracked.remove(&key).into_iter().flatten() {
            self.take_copies(lane, |_, copy| copy.number < end);
        }
    }

    /// The latest unfinished copy to any of these bytes, which are in flight.
    #[cold]
    pub(super) fn copy_to(&self, range: Range<usize>) -> Conflict {
        let lanes = self.copies.of_lanes.iter().enumerate();
        let (lane, copy) = lanes
            .flat_map(|(lane, copies)| copies.iter().map(move |copy| (lane, copy)))
            .filter(|(_, copy)| copy.range.start < range.end && range.start < copy.range.end)
            .max_by_key(|(_, copy)| copy.number)
            .expect("a byte is in flight only while a copy to it is listed");
        Conflict { stamp: Stamp::new(0, copy.pc, Strength::Weak, lane), wrote: true }
    }

    /// Lands those of a lane's copies that `is_done` picks.
    fn take_copies(&mut self, lane: usize, mut is_done: impl FnMut(&mut Self, &mut Copy) -> bool) {
        let Some(copies) = self.copies.of_lanes.get_mut(lane) else { return };
        let mut copies = std::mem::take(copies);
        copies.retain_mut(|copy| {
            let is_done = is_done(self, copy);
            if is_done {
                self.land(copy);
            }
            !is_done
        });
        self.copies.of_lanes[lane] = copies;
    }

    fn land(&mut self, copy: &Copy) {
        self.copies.unfinished -= 1;
        for at in copy.range.clone().step_by(WORD) {
            let count = &mut self.copies.counts[at / WORD];
            *count -= 1;
            if *count == 0 {
                let state = if copy.mark.is_some() { UNWRITTEN } else { WRITTEN };
                self.states[at..at + WORD].fill(state);
            }
        }
        if let Some(mark) = copy.mark {
            self.marks.shared.extend(copy.range.clone().map(|at| (at, mark)));
        }
    }

    /// Counts the copy as a write that its lane makes now, so that readers must be ordered after this.
    fn stamp(&mut self, lane: usize, copy: &mut Copy) {
        if std::mem::replace(&mut copy.is_stamped, true) {
            return;
        }
        let stamp = Stamp::new(self.order.now, copy.pc, Strength::Weak, lane);
        let cells = self.cells(copy.range.start, copy.range.len());
        self.cells[cells].iter_mut().for_each(|cell| cell.add_write(stamp, &self.order));
        let start = copy.range.start % self.stride;
        self.epoch.record(start..start + copy.range.len(), true);
        self.order.busy |= 1 << (lane / 32);
    }
}
