//! A block's sixteen barriers.
//!
//! As on a GPU, a warp arrives as a whole, once all its live threads are at the same barrier (at
//! any instruction), and counts as 32 threads. A barrier without a count waits for every live warp.

use crate::code::{BarrierOp, Kind};
use crate::fault::FaultKind;
use crate::gang::check::sync_misuse;
use crate::gang::handler::Gang;
use crate::gang::state::ExecResult;
use crate::gang::state::mask::{Bits, Mask};
use crate::gang::state::patterns::UNIFORM;
use crate::gang::state::schedule::{BARRIERS, Barrier};

impl Gang<'_> {
    /// The instruction at which a warp's threads wait, if they all wait at the same barrier.
    fn arrival(&self, warp: usize) -> Option<(u32, BarrierOp)> {
        let (mut arrival, mut id, mut lanes) = (None, None, 0);
        for group in self.waiting.iter().filter(|group| group.lanes.0[warp] != 0) {
            let inst = &self.code.insts[group.pc as usize];
            let Kind::Barrier { op, .. } = inst.kind else { return None };
            let own = self
                .registers
                .lane(inst.ins[0], 32 * warp + group.lanes.0[warp].trailing_zeros() as usize)
                as u32;
            if *id.get_or_insert(own) != own {
                return None;
            }
            arrival.get_or_insert((group.pc, op));
            lanes |= group.lanes.0[warp];
        }
        arrival.filter(|_| lanes == self.live.0[warp])
    }

    pub fn resolve_barriers(&mut self) -> ExecResult {
        let (live_warps, mut released) = (self.live.warps(), 0);
        let counted = self.barriers.iter().fold(0, |warps, barrier| warps | barrier.warps);
        for warp in Bits(live_warps & !counted) {
            let Some((pc, op)) = self.arrival(warp) else { continue };
            let group = self
                .waiting
                .iter()
                .find(|group| group.pc == pc)
                .map_or(0, |group| group.lanes.0[warp]);
            let lane = 32 * warp + group.trailing_zeros() as usize;
            let [id, count] = [0, 1].map(|operand| {
                self.registers.lane(self.code.insts[pc as usize].ins[operand], lane) as u32
            });
            if id >= BARRIERS || count % 32 != 0 {
                let what = format!(
                    "used barrier {id} for {count} threads; barriers go up to 15, and counts by 32"
                );
                return Err(self.fault_at(FaultKind::IllegalOperation, lane, pc, &what));
            }
            let block = self.shape.block_of(warp);
            let index = self
                .barriers
                .iter()
                .position(|barrier| (barrier.block, barrier.id) == (block, id))
                .unwrap_or_else(|| {
                    self.barriers.push(Barrier { block, id, count, arrived: 0, warps: 0 });
                    self.barriers.len() - 1
                });
            let barrier = &mut self.state.storage.barriers[index];
            (barrier.count, barrier.arrived) = (count, barrier.arrived.saturating_add(32));
            *(if op == BarrierOp::Arrive { &mut released } else { &mut barrier.warps }) |=
                1 << warp;
            if count != 0 {
                if let Some(check) = &mut self.check {
                    // The warp arrives only once its other threads have exited, so it releases for
                    // all 32.
                    check.order.release(barrier.key(), warp, u32::MAX);
                }
                if barrier.arrived >= count {
                    released |= self.complete_barrier(index, live_warps)?;
                }
            }
        }
        for index in (0..self.barriers.len()).rev() {
            let barrier = self.barriers[index];
            if barrier.count == 0
                && live_warps & self.shape.warps_of(barrier.block) & !barrier.warps == 0
            {
                released |= self.complete_barrier(index, live_warps)?;
            }
        }
        self.release(&Mask(std::array::from_fn(|warp| (released >> warp & 1).wrapping_neg())));
        Ok(())
    }

    /// Writes the result of `bar.red` for the waiting threads, and returns their warps.
    fn complete_barrier(&mut self, index: usize, live_warps: u32) -> ExecResult<u32> {
        let (barrier, code) = (self.barriers.swap_remove(index), self.code);
        let block = self.shape.warps_of(barrier.block);
        if self.check.is_some() {
            sync_misuse::check_barrier(self, &barrier)?;
        }
        if let Some(check) = &mut self.check {
            if live_warps & block == barrier.warps {
                check.synchronize_blocks(&self.state.shape, block, live_warps & !block == 0);
            } else {
                Bits(barrier.warps).for_each(|warp| {
                    check.order.acquire(barrier.key(), warp, self.state.live.0[warp])
                });
            }
            check.order.forget(barrier.key());
        }
        let members = Mask(std::array::from_fn(|warp| (barrier.warps >> warp & 1).wrapping_neg()));
        let reducers =
            self.waiting.iter().filter(|group| !code.insts[group.pc as usize].outs.is_empty());
        let reducers = reducers
            .map(|group| (&code.insts[group.pc as usize], group.lanes.zip(&members, |a, b| a & b)));
        let reducers: Vec<_> = reducers.filter(|(_, lanes)| !lanes.is_empty()).collect();
        let (mut threads, mut set) = (0, 0);
        for (inst, lanes) in &reducers {
            threads += lanes.count();
            set += lanes.zip(&self.registers.predicate(inst.ins[2]), |a, b| a & b).count();
        }
        for (inst, lanes) in &reducers {
            let result = match inst.kind {
                Kind::Barrier { op: BarrierOp::All, .. } => u32::from(set == threads),
                Kind::Barrier { op: BarrierOp::Any, .. } => u32::from(set > 0),
                _ => set,
            };
            self.registers.set_lanes(inst.outs[0], lanes, result.into(), UNIFORM);
        }
        Ok(barrier.warps)
    }
}
