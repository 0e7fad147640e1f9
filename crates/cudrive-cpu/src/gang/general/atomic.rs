//! `atom` and `red`, one lane at a time.
//!
//! Global memory uses the host's atomics, all sequentially consistent. Shared memory needs none,
//! since one worker runs all of a block.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use smallvec::SmallVec;

use crate::code::{Access, AtomicForm};
use crate::gang::check::shared_bounds::check_origin;
use crate::gang::handler::Gang;
use crate::gang::state::ExecResult;
use crate::gang::state::mask::Bits;
use crate::gang::state::memory::{Place, Request, with_atomic};
use crate::scalar::Atomic;

impl Gang<'_> {
    /// Replaces the value at offset `byte` of a place with `change(value)`. Returns the old value
    /// and the new one.
    #[inline(always)]
    pub(super) fn update(
        &self,
        lane: usize,
        place: Place<'_>,
        byte: usize,
        size: usize,
        mut change: impl FnMut(u64) -> u64,
    ) -> (u64, u64) {
        let mut old = self.read_value(lane, place, byte, size);
        loop {
            let new = change(old);
            if !matches!(place, Place::Host { .. }) {
                self.write_value(lane, place, byte, size, new);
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
    ) -> ExecResult {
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
                let place = self.check_access(lane, address, request)?;
                if self.check.is_some() {
                    check_origin(self, lane, access, place, (request.bytes, true))?;
                }
                let op = if matches!(place, Place::Shared(_)) { op.in_shared() } else { op };
                for element in 0..elements {
                    let (a, b) = (rows[1 + element][index], rows[rows.len() - 1][index]);
                    if let Some(check) = &mut self.check {
                        let (place, reads) =
                            (place.plus(element * size), form != AtomicForm::Exchange);
                        check.on_atomic(&self.state, lane, place, size, access.order, reads)?;
                    }
                    let (old, new) =
                        self.update(lane, place, element * size, size, |old| op.apply(old, a, b));
                    olds[element][index] = access.ty.extend(old);
                    if !inst.outs.is_empty() {
                        self.spin.observe(address, old);
                    }
                    if old != new {
                        self.spin.progress();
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
}
