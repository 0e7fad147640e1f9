//! Atomics and mbarriers.
//!
//! Global memory uses the host's atomics, all sequentially consistent. Shared memory needs none,
//! since one worker runs all of a block.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use smallvec::SmallVec;

use super::mask::Bits;
use super::memory::{Place, Request, with_atomic};
use super::{Flow, Gang};
use crate::FaultKind;
use crate::code::{Access, AtomicForm, MbarrierOp};
use crate::scalar::Atomic;

/// The fields of an mbarrier, from the lowest bit: pending and expected arrivals, bytes, the phase.
const COUNT_BITS: u32 = 20;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;
const BYTES_MASK: u64 = (1 << 23) - 1;

#[derive(Clone, Copy)]
struct Mbarrier {
    pending: u64,
    expected: u64,
    bytes: u64,
    phase: u64,
}

impl Mbarrier {
    fn unpack(bits: u64) -> Mbarrier {
        let (expected, bytes) =
            (bits >> COUNT_BITS & COUNT_MASK, bits >> (2 * COUNT_BITS) & BYTES_MASK);
        Mbarrier { pending: bits & COUNT_MASK, expected, bytes, phase: bits >> 63 }
    }

    fn pack(self) -> u64 {
        self.pending
            | self.expected << COUNT_BITS
            | (self.bytes & BYTES_MASK) << (2 * COUNT_BITS)
            | self.phase << 63
    }

    /// The next state and the instruction's result, or what is wrong.
    fn apply(mut self, op: MbarrierOp, first: u64, second: u64) -> Result<(Mbarrier, u64), String> {
        let (before, count) = (self.pack(), u64::from(first as u32));
        let arrivals = match op {
            MbarrierOp::Init if (1..=COUNT_MASK).contains(&count) => {
                return Ok((Mbarrier { pending: count, expected: count, bytes: 0, phase: 0 }, 0));
            }
            MbarrierOp::Init => {
                return Err(format!(
                    "gave an mbarrier the count {count}, outside 1 to {COUNT_MASK}"
                ));
            }
            MbarrierOp::Invalidate => return Ok((Mbarrier::unpack(0), 0)),
            MbarrierOp::Test { parity } => {
                return Ok((
                    self,
                    u64::from(self.phase != if parity { first & 1 } else { first >> 63 }),
                ));
            }
            MbarrierOp::Arrive { drop } => {
                self.bytes = self.bytes.wrapping_add(second) & BYTES_MASK;
                self.expected = self.expected.saturating_sub(if drop { count } else { 0 });
                count
            }
            MbarrierOp::Transact { complete } => {
                self.bytes =
                    self.bytes.wrapping_add(if complete { count.wrapping_neg() } else { count })
                        & BYTES_MASK;
                0
            }
            MbarrierOp::CopiesDone { counts } => counts.into(),
        };
        let excess = || {
            format!("made {arrivals} arrivals at an mbarrier that expects {} more", self.pending)
        };
        self.pending = self.pending.checked_sub(arrivals).ok_or_else(excess)?;
        if self.pending == 0 && self.bytes == 0 {
            (self.pending, self.phase) = (self.expected, self.phase ^ 1);
        }
        Ok((self, before))
    }
}

impl Gang<'_> {
    /// Replaces the number at a place's `byte` by `change` of it, and returns the old and the new.
    #[inline(always)]
    pub(super) fn update(
        &self,
        lane: usize,
        place: Place<'_>,
        byte: usize,
        size: usize,
        mut change: impl FnMut(u64) -> u64,
    ) -> (u64, u64) {
        let mut old = self.get(lane, place, byte, size);
        loop {
            let new = change(old);
            if !matches!(place, Place::Host { .. }) {
                self.put(lane, place, byte, size, new);
                return (old, new);
            }
            let swapped = with_atomic!(self.pointer(lane, place, byte), size, |cell: Int| {
                cell.compare_exchange(old as Int, new as Int, SeqCst, SeqCst)
                    .map(drop)
                    .map_err(u64::from)
            });
            match swapped {
                Ok(()) => return (old, new),
                Err(current) => old = current,
            }
        }
    }

    pub(super) fn atomic(
        &mut self,
        access: &Access,
        op: Atomic,
        elements: usize,
        form: AtomicForm,
    ) -> Flow {
        let (inst, size) = (self.inst(), access.ty.bits() as usize / 8);
        let request = Request::new(access, size * elements, true);
        let mut olds = SmallVec::<[_; 1]>::from_elem([0; 32], elements);
        for warp in Bits(self.active.warps) {
            let lanes = self.active.lanes.0[warp];
            let rows: SmallVec<[_; 3]> =
                inst.ins.iter().map(|&slot| self.registers.row(slot, warp)).collect();
            for index in Bits(lanes) {
                let (lane, address) =
                    (32 * warp + index, rows[0][index].wrapping_add(access.offset as u64));
                let place = self.place(lane, address, request)?;
                let op = if matches!(place, Place::Shared(_)) { op.in_shared() } else { op };
                for element in 0..elements {
                    let (a, b) = (rows[1 + element][index], rows[rows.len() - 1][index]);
                    if self.check.is_some() {
                        self.note_atomic(
                            lane,
                            place.plus(element * size),
                            size,
                            access.order,
                            form != AtomicForm::Exchange,
                        )?;
                    }
                    let (old, new) =
                        self.update(lane, place, element * size, size, |old| op.apply(old, a, b));
                    olds[element][index] = access.ty.extend(old);
                    if !inst.outs.is_empty() {
                        self.patience.observe(address, old);
                    }
                    if old != new {
                        self.patience.progress();
                    }
                }
            }
            inst.outs
                .iter()
                .zip(&olds)
                .for_each(|(&slot, row)| self.registers.set_row(slot, warp, lanes, row));
        }
        Ok(())
    }

    pub(super) fn mbarrier(&mut self, access: &Access, op: MbarrierOp) -> Flow {
        let inst = self.inst();
        for warp in Bits(self.active.warps) {
            let (lanes, mut results) = (self.active.lanes.0[warp], [0; 32]);
            let [addresses, firsts, seconds] = [0, 1, 2]
                .map(|at| inst.ins.get(at).map_or([0; 32], |&slot| self.registers.row(slot, warp)));
            for index in Bits(lanes) {
                let (lane, address) =
                    (32 * warp + index, addresses[index].wrapping_add(access.offset as u64));
                let place = self.place(lane, address, Request::new(access, 8, true))?;
                let outcome = match place {
                    Place::Shared(_) => Mbarrier::unpack(self.get(lane, place, 0, 8)).apply(
                        op,
                        firsts[index],
                        seconds[index],
                    ),
                    _ => Err("used an mbarrier that is not in shared memory".into()),
                };
                let (next, result) =
                    outcome.map_err(|what| self.fault(FaultKind::IllegalOperation, lane, &what))?;
                self.note_mbarrier(lane, place, op, result == 1)?;
                self.put(lane, place, 0, 8, next.pack());
                results[index] = result;
                match op {
                    MbarrierOp::Test { .. } => self.patience.observe(address, next.pack()),
                    _ => self.patience.progress(),
                }
            }
            inst.outs.iter().for_each(|&slot| self.registers.set_row(slot, warp, lanes, &results));
        }
        Ok(())
    }
}
