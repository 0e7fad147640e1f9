//! Checking: races on shared memory (`races`, `order`) and uses of uninitialised memory (`marks`).
//! `copies` follows `cp.async`, `teams` has the rules for threads that meet, and `habits` what is let through.
//!
//! The general handlers tell the checker of each lane's access. The fast ones ask `bulk` first
//! whether a whole access is innocent, and leave it to the general ones if it may not be.

mod bulk;
mod copies;
mod habits;
mod marks;
mod order;
mod races;
mod teams;

use std::ops::Range;

pub(super) use marks::Mark;

use super::memory::Place;
use super::{Flow, Gang, Shape};
use crate::code::{Code, Kind, MbarrierOp, Order, Space};
use crate::{Fault, FaultKind};
use bulk::Epoch;
use copies::Copies;
use marks::{Marks, Source};
use order::Ordering;
use races::{Cell, Conflict, MAX_TIME, Stamp, Strength};

/// The states of a byte of shared memory.
const UNWRITTEN: u8 = 0;
const WRITTEN: u8 = 1;
/// An asynchronous copy to it has not been waited for.
const IN_FLIGHT: u8 = 2;

/// The most marked bytes of local memory, averaged over a gang's lanes. Further ones count as written.
const MAX_LOCAL_MARKS: usize = 256;

const NOT_AWAITED: &str = "the copy is asynchronous, and its thread has not waited for it";

#[derive(Debug)]
pub(crate) struct Checker {
    pub order: Ordering,
    pub marks: Marks,
    states: Vec<u8>,
    cells: Vec<Cell>,
    /// A cell covers `1 << cell_shift` bytes: the kernel's narrowest access, or a word.
    cell_shift: u32,
    copies: Copies,
    epoch: Epoch,
    /// How far apart the blocks' shared memories lie.
    stride: usize,
    guesses: Vec<bool>,
}

fn cell_shift(code: &Code) -> u32 {
    let accesses = code.insts.iter().filter_map(|inst| match &inst.kind {
        Kind::Load { access, .. } | Kind::Store(access) | Kind::Atomic { access, .. } => {
            Some(access)
        }
        _ => None,
    });
    let shared = accesses.filter(|access| matches!(access.space, Space::Shared | Space::Generic));
    shared.map(|access| (access.ty.bits() / 8).ilog2()).fold(2, u32::min)
}

impl Checker {
    pub fn bytes(shared_bytes: usize) -> usize {
        shared_bytes * (1 + size_of::<Cell>())
    }

    pub fn new(code: &Code, shape: &Shape) -> Checker {
        let (bytes, cell_shift) = (shape.blocks * shape.shared_stride(), cell_shift(code));
        Checker {
            order: Ordering::new(shape.lanes()),
            marks: Marks::default(),
            states: vec![UNWRITTEN; bytes],
            cells: vec![Cell::default(); bytes >> cell_shift],
            cell_shift,
            copies: Copies::default(),
            epoch: Epoch::default(),
            stride: shape.shared_stride(),
            guesses: habits::guesses(code),
        }
    }

    /// That of an instruction that promises nothing.
    #[inline(always)]
    fn plain_strength(&self, pc: u32) -> Strength {
        if self.guesses.get(pc as usize) == Some(&true) { Strength::Atomic } else { Strength::Weak }
    }

    /// New blocks start. `reserved` is the part of each one's shared memory that starts as zeros.
    pub fn reset(&mut self, shape: &Shape, reserved: Range<usize>) {
        self.synchronize_blocks(u32::MAX >> (32 - shape.warps()), true);
        self.states.fill(UNWRITTEN);
        self.states
            .chunks_mut(shape.shared_stride().max(1))
            .for_each(|block| block[reserved.clone()].fill(WRITTEN));
        self.copies.clear();
        self.marks.clear();
    }

    pub fn synchronize_blocks(&mut self, warps: u32, all: bool) {
        self.order.synchronize_blocks(warps, all);
        if all {
            self.epoch.clear();
        }
    }

    /// Forgets all accesses before time runs out, which can only hide races.
    pub fn rewind_if_late(&mut self, shape: &Shape) {
        if self.order.now > MAX_TIME / 2 {
            self.order = Ordering::new(shape.lanes());
            self.cells.fill(Cell::default());
            self.epoch.clear();
        }
    }

    #[inline(always)]
    fn cells(&self, offset: usize, bytes: usize) -> Range<usize> {
        offset >> self.cell_shift..((offset + bytes - 1) >> self.cell_shift) + 1
    }
}

impl Place<'_> {
    /// Names the place as a flag or a lock.
    fn key(self) -> u64 {
        match self {
            Place::Host { address, .. } => address,
            Place::Shared(offset) | Place::Local(offset) => 1 + offset as u64,
        }
    }
}

impl Gang<'_> {
    /// Cells are about to be told of a lane's access, so they must know of all earlier ones.
    #[inline(always)]
    fn before_access(&mut self, lane: usize, place: Place<'_>, bytes: usize, write: bool) {
        let Place::Shared(offset) = place else { return };
        self.record_listed();
        let start = offset - self.shared_starts[lane / 32] as usize;
        self.check.iter_mut().for_each(|check| check.epoch.record(start..start + bytes, write));
    }

    /// A lane reads. Returns a mark if nothing has written any of these bytes.
    pub(super) fn note_read(
        &mut self,
        lane: usize,
        place: Place<'_>,
        bytes: usize,
        order: Order,
    ) -> Flow<Option<Mark>> {
        self.before_access(lane, place, bytes, false);
        let (pc, storage) = (self.pc - 1, &mut self.storage);
        let Some(check) = &mut storage.check else { return Ok(None) };
        if order != Order::Weak && check.order.has_released() {
            check.order.acquire(place.key(), lane / 32, 1 << (lane % 32));
        }
        let mark = |address, source| Mark {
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
                    .filter(|buffer| !buffer.is_defined(address, bytes))
                    .map(|_| mark(address, Source::Global)));
            }
            Place::Local(offset) => {
                let marked = |at| check.marks.local.get(&(lane, at)).copied();
                return Ok(Mark::of_bytes((offset..offset + bytes).map(marked)));
            }
            Place::Shared(offset) => offset,
        };
        let strength = match order {
            Order::Weak => check.plain_strength(pc),
            Order::Volatile => Strength::Volatile,
            _ => Strength::Atomic,
        };
        let (stamp, cells) =
            (Stamp::new(check.order.now, pc, strength, lane), check.cells(offset, bytes));
        check.order.busy |= 1 << (lane / 32);
        let states = &check.states[offset..offset + bytes];
        if states.contains(&IN_FLIGHT) {
            let conflict = check.copy_to(offset..offset + bytes);
            return Err(self.race(lane, offset, bytes, false, conflict, NOT_AWAITED));
        }
        let address = (offset - storage.shared_starts[lane / 32] as usize) as u64;
        let marked =
            |at| check.marks.shared.get(&at).copied().or(Some(mark(address, Source::Shared)));
        let found = match states.contains(&WRITTEN) {
            true => None,
            false => Mark::of_bytes((offset..offset + bytes).map(marked)),
        };
        // An atomic update is compared as the write that follows.
        if matches!(self.code.insts[pc as usize].kind, Kind::Atomic { .. }) {
            return Ok(found);
        }
        match check.cells[cells].iter_mut().try_for_each(|cell| cell.read(stamp, &check.order)) {
            Ok(()) => Ok(found),
            Err(conflict) => Err(self.race(lane, offset, bytes, false, conflict, "")),
        }
    }

    /// A lane is about to write `value`, which is uninitialised if it has a mark.
    pub(super) fn note_write(
        &mut self,
        lane: usize,
        place: Place<'_>,
        bytes: usize,
        order: Order,
        value: u64,
        mark: Option<Mark>,
    ) -> Flow {
        self.before_access(lane, place, bytes, true);
        let same_value = matches!(place, Place::Shared(_))
            && self.check.is_some()
            && self.get(lane, place, 0, bytes) == value;
        let (pc, warp, bit) = (self.pc - 1, lane / 32, 1 << (lane % 32));
        let is_padding = matches!((place, mark), (Place::Host { address, .. }, Some(mark))
            if mark.is_copy && self.may_be_padding(lane, address));
        let is_copy = matches!(self.inst().kind, Kind::CopyAsync { .. });
        let most_marks = MAX_LOCAL_MARKS * 32 * self.offsets.len();
        let Some(check) = &mut self.storage.check else { return Ok(()) };
        let releases = order == Order::Ordered
            || (order != Order::Weak && check.order.fenced.0[warp] & bit != 0);
        match (place, mark) {
            (Place::Host { .. }, Some(_)) if is_padding => {}
            (Place::Host { .. }, Some(mark)) => {
                return Err(self.uninitialized(lane, mark, "stored"));
            }
            (Place::Host { address, buffer }, None) => {
                buffer.into_iter().for_each(|buffer| buffer.define(address, bytes))
            }
            (Place::Local(offset), Some(mark)) if check.marks.local.len() < most_marks => {
                let marks = mark.by_byte(offset..offset + bytes);
                check.marks.local.extend(marks.map(|(at, mark)| ((lane, at), mark)))
            }
            (Place::Local(offset), _) if !check.marks.local.is_empty() => {
                (offset..offset + bytes).for_each(|at| _ = check.marks.local.remove(&(lane, at)));
            }
            (Place::Local(_), _) => {}
            (Place::Shared(offset), _) => {
                let strength = match order {
                    Order::Weak => Strength::Weak,
                    Order::Volatile if !releases => Strength::Volatile,
                    _ => Strength::Atomic,
                };
                let (stamp, cells) =
                    (Stamp::new(check.order.now, pc, strength, lane), check.cells(offset, bytes));
                check.order.busy |= 1 << warp;
                let states = &mut check.states[offset..offset + bytes];
                if !states.contains(&IN_FLIGHT) {
                    states.fill(if mark.is_some() { UNWRITTEN } else { WRITTEN });
                } else if same_value || is_copy {
                    let landed = states.iter_mut().filter(|state| **state != IN_FLIGHT);
                    landed.for_each(|state| *state = WRITTEN);
                } else {
                    // The copy may land after this store, and undo it.
                    let conflict = check.copy_to(offset..offset + bytes);
                    return Err(self.race(lane, offset, bytes, true, conflict, NOT_AWAITED));
                }
                check
                    .marks
                    .shared
                    .extend(mark.into_iter().flat_map(|mark| mark.by_byte(offset..offset + bytes)));
                if let Err(conflict) = check.cells[cells]
                    .iter_mut()
                    .try_for_each(|cell| cell.write(stamp, &check.order, same_value))
                {
                    return Err(self.race(lane, offset, bytes, true, conflict, ""));
                }
            }
        }
        if releases {
            check.order.release(place.key(), warp, bit);
        }
        Ok(())
    }

    /// A lane is about to update a place atomically, and with `reads` depends on what is there.
    pub(super) fn note_atomic(
        &mut self,
        lane: usize,
        place: Place<'_>,
        bytes: usize,
        order: Order,
        reads: bool,
    ) -> Flow {
        match self.note_read(lane, place, bytes, order)? {
            Some(mark) if reads => Err(self.uninitialized(lane, mark, "atomically updated")),
            _ => self.note_write(lane, place, bytes, order, !self.get(lane, place, 0, bytes), None),
        }
    }

    pub(super) fn note_mbarrier(
        &mut self,
        lane: usize,
        place: Place<'_>,
        op: MbarrierOp,
        passed: bool,
    ) -> Flow {
        let (warp, bit) = (lane / 32, 1 << (lane % 32));
        let (Some(check), Place::Shared(offset)) = (&mut self.storage.check, place) else {
            return Ok(());
        };
        match op {
            MbarrierOp::Init => return self.note_write(lane, place, 8, Order::Relaxed, 0, None),
            _ if check.states[offset] != WRITTEN => {
                return self.note_atomic(lane, place, 8, Order::Relaxed, true);
            }
            MbarrierOp::Test { .. } if passed => {
                check.finish_copies_at(place.key());
                check.order.acquire(place.key(), warp, bit);
            }
            MbarrierOp::CopiesDone { .. } => {
                check.report_copies_to(place.key(), lane);
                check.order.release(place.key(), warp, bit);
            }
            MbarrierOp::Test { .. } | MbarrierOp::Invalidate => {}
            _ => check.order.release(place.key(), warp, bit),
        }
        Ok(())
    }

    #[cold]
    fn race(
        &self,
        lane: usize,
        offset: usize,
        bytes: usize,
        writes: bool,
        earlier: Conflict,
        advice: &str,
    ) -> Box<Fault> {
        let place =
            self.describe_shared(offset as u32 - self.shared_starts[lane / 32], bytes as u64);
        let mut fault = Fault::new(
            FaultKind::Race,
            self.job.launch.name,
            &format!("has a race on shared memory: {place}"),
        );
        let verb = |writes| if writes { "written" } else { "read" };
        self.add_place(
            &mut fault,
            &format!("first {} in", verb(earlier.wrote)),
            earlier.stamp.lane(),
            earlier.stamp.pc(),
        );
        self.add_current_place(&mut fault, &format!("then {} in", verb(writes)), lane, self.pc - 1);
        fault.add_line(match advice {
            "" if earlier.stamp.lane() / 32 == lane / 32 => {
                "the threads share a warp, and need __syncwarp() or __syncthreads() in between"
            }
            "" => "the threads are in different warps, and need __syncthreads() in between",
            advice => advice,
        });
        fault
    }

    /// `usage` is what the lane did with the value: "stored", "branched on".
    #[cold]
    pub(super) fn uninitialized(&self, lane: usize, mark: Mark, usage: &str) -> Box<Fault> {
        let (address, bytes) = (mark.address, mark.bytes.into());
        let what = match mark.source {
            Source::Shared => format!(
                "read uninitialised shared memory: {}",
                self.describe_shared(address as u32, bytes)
            ),
            Source::Global => format!(
                "read uninitialised global memory: {}",
                self.job.reach.describe(address, bytes)
            ),
            Source::Lane => format!(
                "shuffled an undefined value from lane {address}, which has ended or is not in the mask"
            ),
        };
        let mut fault = Fault::new(FaultKind::Uninitialized, self.job.launch.name, &what);
        let mut lead = "in".to_owned();
        if (mark.pc, usize::from(mark.lane)) != (self.pc - 1, lane) {
            self.add_place(&mut fault, &lead, mark.lane.into(), mark.pc);
            lead = format!("and {usage} the value in");
        }
        self.add_current_place(&mut fault, &lead, lane, self.pc - 1);
        if mark.source == Source::Shared {
            fault.add_line("if another thread writes it first, a barrier is missing in between");
        }
        fault
    }
}
