//! `cp.async.bulk` and `cp.reduce.async.bulk`, without tensor maps or other blocks of a cluster.
//!
//! The data is copied at once. Only checking notices a kernel that does not wait for it.

use crate::code::{Access, Order};
use crate::fault::FaultKind;
use crate::gang::handler::Gang;
use crate::gang::state::ExecResult;
use crate::gang::state::memory::{Place, Request};
use crate::scalar::Atomic;

/// Both addresses and the size are multiples of this.
const UNIT: usize = 16;

impl Gang<'_> {
    pub(super) fn copy_bulk(
        &mut self,
        to: &Access,
        from: &Access,
        reduction: Option<Atomic>,
    ) -> ExecResult {
        let inst = self.inst();
        for lane in self.active.lanes.lanes() {
            let [target, source, size] =
                [0, 1, 2].map(|at| self.registers.lane(inst.ins[at], lane));
            let bytes = size as u32 as usize;
            if !bytes.is_multiple_of(UNIT) {
                let what = format!("asked for a bulk copy of {bytes} bytes, no multiple of {UNIT}");
                return Err(self.fault(FaultKind::IllegalOperation, lane, &what));
            } else if bytes == 0 {
                continue;
            }
            let mut locate = |access: &Access, address: u64, write| {
                let request = Request { space: access.space, bytes, align: UNIT as u64, write };
                self.check_access(lane, address.wrapping_add(access.offset as u64), request)
            };
            let (source, target) = (locate(from, source, false)?, locate(to, target, true)?);
            match reduction {
                Some(op) => self.reduce_bulk(lane, op, target, source, bytes)?,
                None => {
                    if let Some(check) = &mut self.check {
                        check.on_bulk_copy(&self.state, lane, target, source, bytes)?;
                    }
                    let [target, source] = [target, source].map(|it| self.pointer(lane, it, 0));
                    // SAFETY: `check_access` found both valid for `bytes`, in shared or global
                    // memory, which are not interleaved. `copy` allows them to overlap.
                    unsafe { std::ptr::copy(source, target, bytes) };
                }
            }
            self.consume_fuel(bytes / 1024);
        }
        Ok(())
    }

    fn reduce_bulk(
        &mut self,
        lane: usize,
        op: Atomic,
        target: Place<'_>,
        source: Place<'_>,
        bytes: usize,
    ) -> ExecResult {
        if let Some(check) = &mut self.check {
            check.on_bulk_read(&self.state, lane, source, bytes)?;
        }
        let size = op.ty().bits() as usize / 8;
        for at in (0..bytes).step_by(size) {
            if let Some(check) = &mut self.check {
                check.on_atomic(&self.state, lane, target.plus(at), size, Order::Relaxed, true)?;
            }
            let operand = self.read_value(lane, source, at, size);
            self.update(lane, target, at, size, |old| op.apply(old, operand, 0));
        }
        Ok(())
    }
}
