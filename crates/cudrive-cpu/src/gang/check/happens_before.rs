//! The happens-before relation among a gang's threads.
//!
//! Time is a counter that each synchronisation advances, and an access is stamped with it. Running
//! in lockstep orders nothing. The relation is stored at four levels, so that the common kinds of
//! synchronisation take constant time: a block's last barrier, a full warp's last synchronisation,
//! those of some of its lanes, and vector clocks from named barriers, flags and locks.

use std::sync::Arc;

use foldhash::HashMap;

use crate::gang::state::mask::{Bits, Mask, WARPS};

/// A vector clock: for each lane, the time before which its accesses are known to have happened.
type Clock = Arc<Vec<u32>>;

/// Beyond this many flags and locks, further ones share a clock, which can only hide races.
const MAX_OBJECTS: usize = 256;
const OVERFLOW_KEY: u64 = 0;

#[derive(Debug)]
pub(crate) struct HappensBefore {
    pub now: u32,
    pub block_times: [u32; WARPS],
    warp_times: [u32; WARPS],
    /// For each lane, a time for each lane of its warp.
    lane_times: Vec<[u32; 32]>,
    clocks: Vec<Option<Clock>>,
    /// The warps that have any of `clocks`.
    warps_with_clocks: u32,
    /// What has been released at each address or barrier.
    objects: HashMap<u64, Clock>,
    /// The lanes that have run a fence since their block's last barrier.
    pub fenced: Mask,
    /// The warps that have accessed shared memory since that barrier, and so have something to
    /// release.
    pub warps_with_accesses: u32,
}

fn join(into: &mut Option<Clock>, other: &Clock) {
    match into {
        Some(own) if Arc::ptr_eq(own, other) => {}
        Some(own) if own.iter().zip(other.iter()).any(|(own, other)| own > other) => {
            max_into(Arc::make_mut(own).as_mut_slice(), other)
        }
        _ => *into = Some(Arc::clone(other)),
    }
}

fn max_into(times: &mut [u32], other: &[u32]) {
    times.iter_mut().zip(other).for_each(|(own, &other)| *own = other.max(*own));
}

impl HappensBefore {
    pub fn new(lanes: usize) -> HappensBefore {
        HappensBefore {
            now: 1,
            block_times: [1; WARPS],
            warp_times: [0; WARPS],
            lane_times: vec![[0; 32]; lanes],
            clocks: vec![None; lanes],
            warps_with_clocks: 0,
            objects: HashMap::default(),
            fenced: Mask::NONE,
            warps_with_accesses: 0,
        }
    }

    /// Whether what `earlier` did at `time` happened before what `lane` does now.
    #[inline(always)]
    pub fn is_before(&self, earlier: usize, time: u32, lane: usize) -> bool {
        let warp = lane / 32 % WARPS;
        time < self.block_times[warp]
            || earlier == lane
            || (earlier / 32 == warp
                && (time < self.warp_times[warp] || time < self.lane_times[lane][earlier % 32]))
            || (self.warps_with_clocks != 0
                && self.clocks[lane].as_ref().is_some_and(|clock| time < clock[earlier]))
    }

    /// All live threads of these warps' blocks have passed a barrier. `all` says that the gang has
    /// no other live threads.
    pub fn synchronize_blocks(&mut self, warps: u32, all: bool) {
        self.now += 1;
        for warp in Bits(warps) {
            (self.block_times[warp], self.fenced.0[warp]) = (self.now, 0);
        }
        Bits(warps & self.warps_with_clocks)
            .for_each(|warp| self.clocks[32 * warp..][..32].fill(None));
        (self.warps_with_clocks, self.warps_with_accesses) =
            (self.warps_with_clocks & !warps, self.warps_with_accesses & !warps);
        if all && !self.objects.is_empty() {
            self.objects.clear();
        }
    }

    pub fn synchronize_warp(&mut self, warp: usize, lanes: u32) {
        self.now += 1;
        if lanes == u32::MAX {
            self.warp_times[warp] = self.now;
        } else {
            let known = self.known_in_warp(warp, lanes);
            Bits(lanes).for_each(|lane| self.lane_times[32 * warp + lane] = known);
        }
        if self.warps_with_clocks >> warp & 1 == 1 {
            let mut joined = None;
            self.join_clocks(&mut joined, warp, lanes);
            Bits(lanes).for_each(|lane| self.clocks[32 * warp + lane].clone_from(&joined));
        }
    }

    /// The join of the times that `lanes` have for their own warp, with the present for themselves.
    fn known_in_warp(&self, warp: usize, lanes: u32) -> [u32; 32] {
        let mut known = [self.warp_times[warp]; 32];
        for lane in Bits(lanes) {
            max_into(&mut known, &self.lane_times[32 * warp + lane]);
            known[lane] = self.now;
        }
        known
    }

    fn join_clocks(&self, into: &mut Option<Clock>, warp: usize, lanes: u32) {
        let mut previous = None;
        for clock in Bits(lanes).filter_map(|lane| self.clocks[32 * warp + lane].as_ref()) {
            if previous.replace(Arc::as_ptr(clock)) != Some(Arc::as_ptr(clock)) {
                join(into, clock);
            }
        }
    }

    /// Whether any of the warp's lanes has synchronised with another warp since its block's last
    /// barrier.
    pub fn has_clocks(&self, warp: usize) -> bool {
        self.warps_with_clocks >> warp & 1 == 1
    }

    /// Whether the warp has accesses to shared memory to release, its own or those of others.
    pub fn has_shared_history(&self, warp: usize) -> bool {
        (self.warps_with_accesses | self.warps_with_clocks) >> warp & 1 == 1
    }

    pub fn release(&mut self, key: u64, warp: usize, lanes: u32) {
        self.now += 1;
        let key = if self.objects.len() < MAX_OBJECTS || self.objects.contains_key(&key) {
            key
        } else {
            OVERFLOW_KEY
        };
        let mut clock = self.objects.remove(&key);
        self.join_clocks(&mut clock, warp, lanes);
        let mut clock = clock.unwrap_or_else(|| Arc::new(vec![0; self.clocks.len()]));
        max_into(&mut Arc::make_mut(&mut clock)[32 * warp..], &self.known_in_warp(warp, lanes));
        self.objects.insert(key, clock);
    }

    /// Whether anything has been released, without which an acquire has no effect.
    #[inline(always)]
    pub fn has_released(&self) -> bool {
        !self.objects.is_empty()
    }

    pub fn acquire(&mut self, key: u64, warp: usize, lanes: u32) {
        for released in [key, OVERFLOW_KEY].iter().filter_map(|key| self.objects.get(key)) {
            // Lanes that shared a clock before share the joined one after.
            let mut last: Option<(Option<Clock>, Option<Clock>)> = None;
            for lane in Bits(lanes) {
                let clock = &mut self.clocks[32 * warp + lane];
                match &last {
                    Some((before, after))
                        if before.as_ref().map(Arc::as_ptr) == clock.as_ref().map(Arc::as_ptr) =>
                    {
                        clock.clone_from(after)
                    }
                    _ => {
                        let before = clock.clone();
                        join(clock, released);
                        last = Some((before, clock.clone()));
                    }
                }
            }
            self.warps_with_clocks |= 1 << warp;
        }
    }

    pub fn forget(&mut self, key: u64) {
        self.objects.remove(&key);
    }
}
