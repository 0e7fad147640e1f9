//! The general handler, which runs every form of every instruction one lane at a time.
//!
//! It is the reference for the fast paths, and the only code that finds which lane caused a fault.
//! With `Settings::plain`, nothing else runs.

mod atomic;
mod barrier;
mod builtin;
mod bulk_copy;
pub mod collective;
mod control;
mod device_runtime;
mod image;
mod load_store;
mod mbarrier;

use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use crate::code::{Class, Kind};
use crate::fault::FaultKind;
use crate::gang::handler::{Gang, Step};
use crate::gang::state::ExecResult;
use crate::gang::state::features::vectorised;
use crate::gang::state::mask::Bits;
use crate::gang::state::patterns::UNIFORM;
use crate::scalar::MAX_SOURCES;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

#[inline(never)]
pub(super) fn run(gang: &mut Gang<'_>, step: &Step) -> ExecResult {
    match &gang.inst().kind {
        Kind::Move => {
            for warp in Bits(gang.active.warps) {
                let row = gang.registers.row(step.a, warp);
                gang.state.storage.registers.set_row(step.d, warp, gang.active.lanes.0[warp], &row);
            }
        }
        Kind::Pure { .. } => evaluate(gang),
        Kind::Load { access, unused } => gang.load(access, *unused)?,
        Kind::Store(access) => gang.store(access)?,
        Kind::Atomic { access, op, elements, form } => {
            gang.atomic(access, *op, usize::from(*elements), *form)?
        }
        Kind::Image(op) => gang.image(op)?,
        Kind::Fence => {
            fence(Ordering::SeqCst);
            gang.check.iter_mut().for_each(|check| check.on_fence(&gang.state));
        }
        Kind::CopyAsync { to, from, bytes } => gang.copy_async(to, from, usize::from(*bytes))?,
        // The data is copied at once. Only checking notices a kernel that does not wait for it.
        Kind::CommitCopies => {
            gang.check.iter_mut().for_each(|check| check.commit_copies(&gang.state.active.lanes))
        }
        Kind::WaitCopies(groups) => {
            gang.check
                .iter_mut()
                .for_each(|check| check.finish_copies(&gang.state.active.lanes, *groups));
        }
        Kind::CopyBulk { to, from, reduction } => gang.copy_bulk(to, from, *reduction)?,
        Kind::CommitBulkCopies => {
            let lanes = &gang.state.active.lanes;
            gang.check.iter_mut().for_each(|check| check.commit_bulk_copies(lanes));
        }
        Kind::WaitBulkCopies(groups) => {
            let lanes = &gang.state.active.lanes;
            gang.check.iter_mut().for_each(|check| check.finish_bulk_copies(lanes, *groups));
        }
        Kind::Mbarrier { access, op } => gang.mbarrier(access, *op)?,
        Kind::CheckStack => gang.check_stack(step.a)?,
        Kind::Clock { shift } => {
            let now = EPOCH.elapsed().as_nanos() as u64;
            gang.spin.observe(0, now);
            gang.state.storage.registers.set_lanes(
                step.d,
                &gang.state.active.lanes,
                now >> shift,
                UNIFORM,
            );
        }
        Kind::Sleep => gang.spin.request_yield(),
        Kind::ActiveMask => {
            for warp in Bits(gang.active.warps) {
                let lanes = gang.active.lanes.0[warp];
                gang.registers.set_row(step.d, warp, lanes, &[lanes.into(); 32]);
            }
        }
        Kind::Collective(collective) => gang.collective(collective, step.a)?,
        Kind::Barrier { .. } => gang.wait_here(),
        Kind::Builtin(builtin) => gang.builtin(*builtin)?,
        Kind::Jump(target) => gang.jump(*target),
        Kind::Branch { target, when } => gang.branch(step.a, *when, *target),
        Kind::Switch(targets) => gang.switch(step.a, targets)?,
        Kind::Call { target, saved } => gang.call(*target, step.a, saved)?,
        Kind::Return => gang.return_to_callers()?,
        Kind::Exit => gang.exit(),
        Kind::ExitIf { when } => gang.exit_if(step.a, *when),
        Kind::Trap => return Err(gang.trap()),
        Kind::Refused(reason) => {
            let what = format!("called a function that cannot run: {reason}");
            return Err(gang.fault(FaultKind::IllegalOperation, gang.active.first(), &what));
        }
    }
    Ok(())
}

impl Gang<'_> {
    #[inline(always)]
    fn evaluate(&mut self) {
        let (inst, op) = (self.inst(), self.op());
        let (mut sources, mut results) = ([[0; 32]; MAX_SOURCES], [[0; 32]; 2]);
        let ty = op.results()[0];
        let extends = ty.is_signed()
            && (ty.bits() < 32 || self.registers.value(inst.outs[0]).class != Class::of(ty));
        for warp in Bits(self.active.warps) {
            let lanes = self.active.lanes.0[warp];
            for (row, &slot) in sources.iter_mut().zip(&inst.ins) {
                *row = self.registers.row(slot, warp);
            }
            let used = lanes.trailing_zeros() as usize..32 - lanes.leading_zeros() as usize;
            let [first, second] = &mut results;
            op.eval_slice(
                &sources.each_ref().map(|row| &row[used.clone()]),
                &mut first[used.clone()],
                &mut second[used],
            );
            if extends {
                first.iter_mut().for_each(|value| *value = ty.extend(*value));
            }
            for (row, &slot) in results.iter().zip(&inst.outs) {
                self.registers.set_row(slot, warp, lanes, row);
            }
        }
    }
}

vectorised! {
    /// Runs the current instruction, which must be a pure one.
    pub(super) fn evaluate(gang: &mut Gang<'_>) {
        gang.evaluate();
    }
}
