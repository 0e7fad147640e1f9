//! Which earlier accesses to global memory a gang's threads are ordered after.
//!
//! Within a block, barriers order them as they do accesses to shared memory. Beyond that it takes
//! a fence and then a strong write on one side, and a strong read on the other. This follows those
//! by the warp, and does not ask whether the read and the write were to the same place.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;

use crate::gang::check::happens_before::HappensBefore;
use crate::gang::state::State;
use crate::gang::state::mask::{Bits, WARPS};
use crate::gang::state::shape::Shape;
use crate::launch::history::{BATCH, EVENT_BITS, Event, History};

/// A stamp has an event's number, then a bit for a strong access, then the lane.
pub(super) const EVENT_SHIFT: u32 = 32 - EVENT_BITS;
pub(super) const STRONG: u32 = 1 << 10;
pub(super) const LANE: u32 = STRONG - 1;

/// How many other gangs' publications a gang remembers.
const REMEMBERED: usize = 16;

/// A block's index as one number.
fn pack([x, y, z]: [u32; 3]) -> u64 {
    u64::from(x) | u64::from(y) << 32 | u64::from(z) << 48
}

pub(super) fn unpack(gang: u64) -> [u32; 3] {
    [gang as u32, (gang >> 32) as u16 as u32, (gang >> 48) as u32]
}

/// Whether an event is of the blocks that a gang is running.
pub(super) fn is_of_gang(event: &Event, state: &State<'_>) -> bool {
    event.gang.load(Relaxed) == pack(state.first_block)
}

/// What a gang had published, as last looked up for this reading of the clock.
#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    gang: u64,
    clock: u64,
    times: [u32; WARPS],
}

#[derive(Debug, Default)]
pub(super) struct GlobalOrder {
    /// The numbers of the latest events of the running blocks start here,
    pub first_own: u32,
    /// those after the last barrier of all their threads here,
    pub first_unsettled: u32,
    /// and those that are free here.
    pub next: u32,
    end: u32,
    /// Whether the running blocks have stamped a weak access, and so have something to publish.
    has_weak_events: bool,
    /// For each warp, the time before which its accesses have been fenced.
    fenced: [u32; WARPS],
    has_unpublished: bool,
    /// For each warp, the launch's clock at the latest acquire that it is ordered after, or 0.
    acquired: [u64; WARPS],
    has_acquired: bool,
    seen: [Seen; REMEMBERED],
}

impl GlobalOrder {
    /// Prepares for new blocks of the same launch.
    pub fn reset(&mut self) {
        (self.first_own, self.first_unsettled) = (self.next, self.next);
        (self.fenced, self.acquired) = ([0; WARPS], [0; WARPS]);
        (self.has_weak_events, self.has_unpublished, self.has_acquired) = (false, false, false);
    }

    /// The number of a new event for the current instruction. `None` if there are no more.
    pub fn new_event(
        &mut self,
        state: &State<'_>,
        history: &History,
        time: u32,
        is_strong: bool,
    ) -> Option<u32> {
        if self.next == self.end {
            let first = history.take_batch()?;
            if first != self.end {
                (self.first_own, self.first_unsettled) = (first, first);
            }
            (self.next, self.end) = (first, first + BATCH);
        }
        let event = history.event(self.next)?;
        event.gang.store(pack(state.first_block), Relaxed);
        event.clock.store(history.now(), Relaxed);
        event.time.store(time, Relaxed);
        event.pc.store(state.pc - 1, Relaxed);
        // Whoever finds its stamp must find all this too.
        fence(Release);
        self.has_weak_events |= !is_strong;
        self.next += 1;
        Some(self.next - 1)
    }

    /// All live threads of these warps' blocks have passed a barrier. `all` says that the gang has
    /// no other live threads.
    #[inline(always)]
    pub fn synchronize_blocks(&mut self, shape: &Shape, warps: u32, all: bool) {
        if all {
            self.first_unsettled = self.next;
        }
        if self.has_acquired {
            for warp in Bits(warps) {
                self.acquired[warp] = self.acquired_in_block(shape, warp);
            }
        }
    }

    fn acquired_in_block(&self, shape: &Shape, warp: usize) -> u64 {
        let block = Bits(shape.warps_of(shape.block_of(warp)));
        block.map(|warp| self.acquired[warp]).max().unwrap_or(0)
    }

    /// The active warps fence their own accesses, and those that they are ordered after.
    pub fn fence(&mut self, state: &State<'_>, order: &mut HappensBefore) {
        order.now += 1;
        self.has_unpublished = true;
        for warp in Bits(state.active.warps) {
            self.fenced[warp] = order.now;
            if !state.shape.packed {
                let time = if order.has_clocks(warp) { order.now } else { order.block_times[warp] };
                let block = Bits(state.shape.warps_of(state.shape.block_of(warp)));
                block.for_each(|warp| self.fenced[warp] = self.fenced[warp].max(time));
            }
        }
    }

    /// A thread is about to make a strong write, which another may take as a signal.
    pub fn publish(&mut self, state: &State<'_>, history: &History) {
        if std::mem::take(&mut self.has_unpublished) && self.has_weak_events {
            history.publish(pack(state.first_block), self.fenced);
        }
    }

    pub fn acquire(&mut self, warps: u32, clock: u64) {
        Bits(warps).for_each(|warp| self.acquired[warp] = self.acquired[warp].max(clock));
        self.has_acquired = true;
    }

    /// Whether a lane is ordered after the access of a stamp. If so, also whether that holds for
    /// every pair of lanes from their two warps.
    #[inline(never)]
    pub fn follows(
        &mut self,
        state: &State<'_>,
        (history, order): (&History, &HappensBefore),
        stamp: u32,
        lane: usize,
    ) -> Option<bool> {
        fence(Acquire);
        let Some(event) = history.event(stamp >> EVENT_SHIFT) else { return Some(true) };
        let (gang, time) = (event.gang.load(Relaxed), event.time.load(Relaxed));
        let (shape, earlier, warp) = (&state.shape, (stamp & LANE) as usize, lane / 32);
        if gang == pack(state.first_block) {
            let shares_block =
                !shape.packed && shape.block_of(earlier / 32) == shape.block_of(warp);
            if earlier == lane || (shares_block && order.is_before(earlier, time, lane)) {
                return Some(shares_block && time < order.block_times[warp]);
            }
        }
        let clock = match order.has_clocks(warp) && !shape.packed {
            true => self.acquired_in_block(shape, warp),
            false => self.acquired[warp],
        };
        // A strong access needs no fence, since it may be the signal itself.
        let is_ordered = if stamp & STRONG != 0 || clock == 0 {
            event.clock.load(Relaxed) < clock
        } else {
            let [x, y, z] = unpack(gang).map(|index| index as usize);
            let seen = &mut self.seen[(x / shape.blocks + 5 * y + 7 * z) % REMEMBERED];
            if seen.gang != gang || seen.clock > clock || time >= seen.times[earlier / 32] {
                *seen = Seen { gang, clock, times: history.published(gang, clock) };
            }
            time < seen.times[earlier / 32]
        };
        (is_ordered || history.has_ended()).then_some(true)
    }
}
