//! Checks one lane's access to memory, for the general handler.

use super::benign_patterns::may_be_padding;
use super::global::Effect;
use super::races::{Stamp, Strength};
use super::report::{race, uninitialized};
use super::taint::{Source, Taint};
use super::{Checker, IN_FLIGHT, UNWRITTEN, WRITTEN};
use crate::code::{Kind, MbarrierOp, Order};
use crate::gang::state::memory::Place;
use crate::gang::state::{ExecResult, State};

/// The most tainted bytes of local memory, averaged over a gang's lanes. Further ones count as
/// initialised.
const MAX_LOCAL_TAINTS: usize = 256;

const NOT_AWAITED: &str = "the copy is asynchronous, and its thread has not waited for it";

/// A place's key as a synchronisation object: a flag, a lock or an mbarrier.
fn sync_key(place: Place<'_>) -> u64 {
    match place {
        Place::Host { address, .. } => address,
        Place::Shared(offset) | Place::Local(offset) => 1 + offset as u64,
    }
}

impl Checker {
    /// Brings the shadow cells up to date before a lane's access is compared with them.
    #[inline(always)]
    fn before_access(
        &mut self,
        state: &State<'_>,
        lane: usize,
        place: Place<'_>,
        bytes: usize,
        write: bool,
    ) {
        let Place::Shared(offset) = place else { return };
        self.flush_deferred(state);
        let start = offset - state.shared_starts[lane / 32] as usize;
        self.epoch.record(start..start + bytes, write);
    }

    /// Checks a lane's read. Returns a taint if nothing has written any of these bytes.
    pub fn on_read(
        &mut self,
        state: &State<'_>,
        lane: usize,
        place: Place<'_>,
        bytes: usize,
        order: Order,
    ) -> ExecResult<Option<Taint>> {
        self.before_access(state, lane, place, bytes, false);
        let pc = state.pc - 1;
        if order != Order::Weak && self.order.has_released() {
            self.order.acquire(sync_key(place), lane / 32, 1 << (lane % 32));
        }
        let taint = |address, source| Taint {
            address,
            pc,
            lane: lane as u16,
            bytes: bytes as u8,
            source,
            is_copy: true,
            bits: u64::MAX,
        };
        let offset = match place {
            Place::Host { address, buffer } => {
                return Ok(buffer
                    .filter(|buffer| !buffer.is_initialized(address, bytes))
                    .map(|_| taint(address, Source::Global)));
            }
            Place::Local(offset) => {
                let tainted = |at| self.taints.local.get(&(lane, at)).copied();
                return Ok(Taint::of_bytes((offset..offset + bytes).map(tainted)));
            }
            Place::Shared(offset) => offset,
        };
        let strength = match order {
            Order::Weak => self.weak_strength(pc),
            Order::Volatile => Strength::Volatile,
            _ => Strength::Atomic,
        };
        let (stamp, cells) =
            (Stamp::new(self.order.now, pc, strength, lane), self.cells(offset, bytes));
        self.order.warps_with_accesses |= 1 << (lane / 32);
        let byte_states = &self.byte_states[offset..offset + bytes];
        if byte_states.contains(&IN_FLIGHT) {
            let conflict = self.copy_to(offset..offset + bytes);
            return Err(race(state, lane, offset, bytes, false, conflict, NOT_AWAITED));
        }
        let address = (offset - state.shared_starts[lane / 32] as usize) as u64;
        let tainted =
            |at| self.taints.shared.get(&at).copied().or(Some(taint(address, Source::Shared)));
        let found = match byte_states.contains(&WRITTEN) {
            true => None,
            false => Taint::of_bytes((offset..offset + bytes).map(tainted)),
        };
        // An atomic update is checked for races as the write that follows this read.
        if matches!(state.code.insts[pc as usize].kind, Kind::Atomic { .. }) {
            return Ok(found);
        }
        match self.cells[cells].iter_mut().try_for_each(|cell| cell.read(stamp, &self.order)) {
            Ok(()) => Ok(found),
            Err(conflict) => Err(race(state, lane, offset, bytes, false, conflict, "")),
        }
    }

    /// Checks a lane's weak read of any length for races. It follows no taint.
    pub fn on_read_range(
        &mut self,
        state: &State<'_>,
        lane: usize,
        place: Place<'_>,
        bytes: usize,
    ) -> ExecResult {
        let Place::Shared(offset) = place else {
            return self.on_global(state, lane, place, bytes, (Effect::Read, Order::Weak));
        };
        self.before_access(state, lane, place, bytes, false);
        self.order.warps_with_accesses |= 1 << (lane / 32);
        let (stamp, cells) = (
            Stamp::new(self.order.now, state.pc - 1, Strength::Weak, lane),
            self.cells(offset, bytes),
        );
        let in_flight = |at: &usize| self.byte_states[*at] == IN_FLIGHT;
        if self.copies.are_in_flight()
            && let Some(at) = (offset..offset + bytes).find(in_flight)
        {
            return Err(race(state, lane, at, 1, false, self.copy_to(at..at + 1), NOT_AWAITED));
        }
        for cell in cells {
            self.cells[cell].read(stamp, &self.order).map_err(|conflict| {
                race(state, lane, cell << self.cell_shift, 1, false, conflict, "")
            })?;
        }
        Ok(())
    }

    /// Checks for races the shared memory that a lane is about to start a bulk copy to.
    pub(super) fn before_copy(
        &mut self,
        state: &State<'_>,
        lane: usize,
        offset: usize,
        bytes: usize,
    ) -> ExecResult {
        self.before_access(state, lane, Place::Shared(offset), bytes, true);
        self.order.warps_with_accesses |= 1 << (lane / 32);
        if let Some(conflict) = self.copy_out_of(offset..offset + bytes) {
            return Err(race(state, lane, offset, 1, true, conflict, NOT_AWAITED));
        }
        let stamp = Stamp::new(self.order.now, state.pc - 1, Strength::Weak, lane);
        for cell in self.cells(offset, bytes) {
            self.cells[cell].write(stamp, &self.order, false).map_err(|conflict| {
                race(state, lane, cell << self.cell_shift, 1, true, conflict, "")
            })?;
        }
        Ok(())
    }

    /// Checks a lane's write of `value` before it happens. The value is uninitialised if it has a
    /// taint.
    #[expect(clippy::too_many_arguments, reason = "a struct would only be built and taken apart")]
    pub fn on_write(
        &mut self,
        state: &State<'_>,
        lane: usize,
        place: Place<'_>,
        bytes: usize,
        order: Order,
        value: u64,
        taint: Option<Taint>,
    ) -> ExecResult {
        self.before_access(state, lane, place, bytes, true);
        let same_value =
            matches!(place, Place::Shared(_)) && state.read_value(lane, place, 0, bytes) == value;
        let (pc, warp, bit) = (state.pc - 1, lane / 32, 1 << (lane % 32));
        let is_padding = matches!((place, taint), (Place::Host { address, .. }, Some(taint))
            if taint.is_copy && may_be_padding(state, lane, address));
        let is_copy = matches!(state.inst().kind, Kind::CopyAsync { .. });
        let max_taints = MAX_LOCAL_TAINTS * 32 * state.offsets.len();
        let releases = order == Order::Ordered
            || (order != Order::Weak && self.order.fenced.0[warp] & bit != 0);
        match (place, taint) {
            (Place::Host { .. }, Some(_)) if is_padding => {}
            (Place::Host { .. }, Some(taint)) => {
                return Err(uninitialized(state, lane, taint, "stored"));
            }
            (Place::Host { address, buffer }, None) => {
                buffer.into_iter().for_each(|buffer| buffer.mark_initialized(address, bytes))
            }
            (Place::Local(offset), Some(taint)) if self.taints.local.len() < max_taints => {
                let taints = taint.by_byte(offset..offset + bytes);
                self.taints.local.extend(taints.map(|(at, taint)| ((lane, at), taint)))
            }
            (Place::Local(offset), _) if !self.taints.local.is_empty() => {
                (offset..offset + bytes).for_each(|at| _ = self.taints.local.remove(&(lane, at)));
            }
            (Place::Local(_), _) => {}
            (Place::Shared(offset), _) => {
                let strength = match order {
                    Order::Weak => Strength::Weak,
                    Order::Volatile if !releases => Strength::Volatile,
                    _ => Strength::Atomic,
                };
                let (stamp, cells) =
                    (Stamp::new(self.order.now, pc, strength, lane), self.cells(offset, bytes));
                self.order.warps_with_accesses |= 1 << warp;
                if let Some(conflict) = self.copy_out_of(offset..offset + bytes) {
                    return Err(race(state, lane, offset, bytes, true, conflict, NOT_AWAITED));
                }
                let byte_states = &mut self.byte_states[offset..offset + bytes];
                if !byte_states.contains(&IN_FLIGHT) {
                    byte_states.fill(if taint.is_some() { UNWRITTEN } else { WRITTEN });
                } else if same_value || is_copy {
                    let completed = byte_states.iter_mut().filter(|byte| **byte != IN_FLIGHT);
                    completed.for_each(|byte| *byte = WRITTEN);
                } else {
                    // The copy may complete after this store, and overwrite it.
                    let conflict = self.copy_to(offset..offset + bytes);
                    return Err(race(state, lane, offset, bytes, true, conflict, NOT_AWAITED));
                }
                self.taints.shared.extend(
                    taint.into_iter().flat_map(|taint| taint.by_byte(offset..offset + bytes)),
                );
                if let Err(conflict) = self.cells[cells]
                    .iter_mut()
                    .try_for_each(|cell| cell.write(stamp, &self.order, same_value))
                {
                    return Err(race(state, lane, offset, bytes, true, conflict, ""));
                }
            }
        }
        // What a flag in global memory orders in global memory is followed in another, cheaper way.
        if releases && self.order.has_shared_history(warp) {
            self.order.release(sync_key(place), warp, bit);
        }
        Ok(())
    }

    /// Checks a lane's atomic update before it happens. With `reads`, it depends on the old value.
    pub fn on_atomic(
        &mut self,
        state: &State<'_>,
        lane: usize,
        place: Place<'_>,
        bytes: usize,
        order: Order,
        reads: bool,
    ) -> ExecResult {
        self.on_global(state, lane, place, bytes, (Effect::Update, order))?;
        match self.on_read(state, lane, place, bytes, order)? {
            Some(taint) if reads => Err(uninitialized(state, lane, taint, "atomically updated")),
            _ => self.on_write(
                state,
                lane,
                place,
                bytes,
                order,
                !state.read_value(lane, place, 0, bytes),
                None,
            ),
        }
    }

    /// Checks a lane's operation on an mbarrier before it happens.
    #[inline]
    pub fn before_mbarrier(
        &mut self,
        state: &State<'_>,
        lane: usize,
        place: Place<'_>,
        op: MbarrierOp,
    ) -> ExecResult {
        let Place::Shared(offset) = place else { return Ok(()) };
        match op {
            MbarrierOp::Init => self.on_write(state, lane, place, 8, Order::Relaxed, 0, None),
            _ if self.byte_states[offset] != WRITTEN => {
                self.on_atomic(state, lane, place, 8, Order::Relaxed, true)
            }
            MbarrierOp::CopiesDone { .. } | MbarrierOp::BulkCopyDone => {
                self.report_copies_to(sync_key(place), lane);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Synchronises some lanes of a warp, which have all made this operation on one mbarrier. For a
    /// test, they are those that passed it.
    pub fn after_mbarrier(&mut self, warp: usize, lanes: u32, offset: usize, op: MbarrierOp) {
        let key = sync_key(Place::Shared(offset));
        match op {
            MbarrierOp::Init | MbarrierOp::Invalidate => {}
            MbarrierOp::Test { .. } => {
                self.finish_copies_at(key);
                self.order.acquire(key, warp, lanes);
            }
            _ => self.order.release(key, warp, lanes),
        }
    }
}
