//! Barriers and exchanges in which all participating threads are active, so that none has to wait.

use crate::code::{BarrierOp, Class, Code, Collective, Exchange, Fixed, Inst, Kind, Vote};
use crate::gang::general;
use crate::gang::general::collective::vote;
use crate::gang::handler::{Gang, Handler, Step, handler};
use crate::gang::state::ExecResult;
use crate::gang::state::mask::{Bits, Mask, collect_bits};
use crate::gang::state::schedule::BARRIERS;

pub(super) fn handler(code: &Code, inst: &Inst) -> Option<Handler> {
    let constant = |operand: usize| match code.fixed_value(inst.ins[operand]) {
        Some(Fixed::Constant(value)) => Some(value),
        _ => None,
    };
    let gives = |class| inst.outs.first().is_some_and(|&slot| code.holds(slot, class));
    match inst.kind {
        Kind::Barrier { op: BarrierOp::Sync, .. }
            if constant(0)? < BARRIERS.into() && constant(1)? == 0 =>
        {
            Some(barrier)
        }
        Kind::Collective(Collective::Exchange(form)) => match form {
            Exchange::Sync => Some(sync_warp),
            Exchange::Shuffle(_) if gives(Class::Word) && code.holds(inst.ins[1], Class::Word) => {
                Some(handler!(|gang, step| shuffle(gang, step)))
            }
            Exchange::Vote(mode)
                if inst.outs.len() == 1
                    && gives(if mode == Vote::Ballot { Class::Word } else { Class::Pred }) =>
            {
                Some(handler!(|gang, step| vote_full_warps(gang, step)))
            }
            _ => None,
        },
        _ => None,
    }
}

fn barrier(gang: &mut Gang<'_>, step: &Step) -> ExecResult {
    if gang.parked_slots != 0 || !gang.barriers.is_empty() {
        return general::run(gang, step);
    }
    let warps = gang.all_lanes.warps;
    gang.check
        .iter_mut()
        .for_each(|check| check.synchronize_blocks(&gang.state.shape, warps, true));
    Ok(())
}

impl Gang<'_> {
    /// If each active warp is full and its mask names all its lanes, synchronises them and returns
    /// the form of the exchange.
    #[inline(always)]
    fn sync_full_warps(&mut self, step: &Step) -> Option<Exchange> {
        let Kind::Collective(Collective::Exchange(form)) = self.inst().kind else { return None };
        let (members, warps) = (self.registers.value(step.a), self.active.warps);
        if !members.is_uniform()
            || members.base as u32 != u32::MAX
            || warps & !self.active.full != 0
        {
            return None;
        }
        if let Some(check) = &mut self.check {
            if check.taints.in_registers() {
                return None;
            }
            Bits(warps).for_each(|warp| check.order.synchronize_warp(warp, u32::MAX));
        }
        Some(form)
    }
}

fn sync_warp(gang: &mut Gang<'_>, step: &Step) -> ExecResult {
    if gang.sync_full_warps(step).is_some() { Ok(()) } else { general::run(gang, step) }
}

#[inline(always)]
fn shuffle(gang: &mut Gang<'_>, step: &Step) -> ExecResult {
    let Some(Exchange::Shuffle(mode)) = gang.sync_full_warps(step) else {
        return general::run(gang, step);
    };
    let (inst, keep) = (gang.inst(), gang.must_preserve(step.bit));
    let registers = &mut gang.state.storage.registers;
    let same = registers.value(step.c).is_uniform() && registers.value(inst.ins[3]).is_uniform();
    let values = registers.source::<u32>(step.b, 0);
    let (b, c) = (registers.source::<u32>(step.c, 1), registers.source::<u32>(inst.ins[3], 2));
    let target = registers.target::<u32>(step.d, keep);
    let (mut sources, mut flags, mut known) = ([(0, false); 32], Mask::NONE, None);
    for warp in Bits(gang.active.warps) {
        flags.0[warp % 32] = match known {
            Some(in_range) if same => in_range,
            _ => {
                let (b, c) = (b.get(warp), c.get(warp));
                (0..32).for_each(|lane| sources[lane] = mode.source(lane, b[lane], c[lane]));
                *known.insert(collect_bits(|lane| sources[lane].1))
            }
        };
        let row = values.get(warp);
        (0..32).for_each(|lane| target.set_lane(warp, lane, row[sources[lane].0 % 32]));
    }
    if let Some(&d) = inst.outs.get(1) {
        gang.assign_predicate(&step.with_result(gang.code, d), flags);
    }
    Ok(())
}

#[inline(always)]
fn vote_full_warps(gang: &mut Gang<'_>, step: &Step) -> ExecResult {
    let Some(Exchange::Vote(mode)) = gang.sync_full_warps(step) else {
        return general::run(gang, step);
    };
    let (set, keep) = (gang.registers.predicate(step.b), gang.must_preserve(step.bit));
    if mode == Vote::Ballot {
        let target = gang.registers.target::<u32>(step.d, keep);
        Bits(gang.active.warps).for_each(|warp| target.set(warp, [set.0[warp % 32]; 32]));
    } else {
        gang.assign_predicate(
            step,
            set.zip(&set, |set, _| vote(mode, u32::MAX, set).wrapping_neg()),
        );
    }
    Ok(())
}
