//! Atomics on one word, with one check for all lanes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::locate;
use crate::code::{AtomicForm, Class, Code, Inst, Kind, Space};
use crate::gang::general;
use crate::gang::handler::{Gang, Handler, Step, handler};
use crate::gang::state::ExecResult;
use crate::gang::state::mask::Bits;
use crate::gang::state::patterns::UNIFORM;
use crate::gang::state::rows::Lane;

pub(super) fn handler(code: &Code, inst: &Inst, step: &mut Step) -> Option<Handler> {
    let Kind::Atomic { access, elements: 1, .. } = &inst.kind else { return None };
    if !inst.ins[1..].iter().chain(&inst.outs).all(|&slot| code.holds(slot, Class::of(access.ty))) {
        return None;
    }
    locate::prepare(code, access, 1, step)?;
    match access.ty.bits() {
        32 => Some(handler!(|gang, step| word(gang, step))),
        64 => Some(handler!(|gang, step| wide(gang, step))),
        _ => None,
    }
}

macro_rules! atomics {
    ($name:ident, $Int:ty, $Atomic:ty) => {
        #[inline(always)]
        fn $name(gang: &mut Gang<'_>, step: &Step) -> ExecResult {
            let inst = gang.inst();
            let &Kind::Atomic { access, op, form, .. } = &inst.kind else {
                return general::run(gang, step);
            };
            let located =
                gang.locate(step, size_of::<$Int>(), true).filter(|at| at.space != Space::Local);
            let Some(located) = located.filter(|&at| {
                gang.check.as_mut().is_none_or(|check| {
                    check.accept_atomic(&gang.state, at, size_of::<$Int>(), &access)
                })
            }) else {
                return general::run(gang, step);
            };
            let (shared, keep) = (located.space == Space::Shared, gang.must_preserve(step.bit));
            let op = if shared { op.in_shared() } else { op };
            let registers = &mut gang.state.storage.registers;
            let (a, b) = (registers.source::<$Int>(step.b, 0), registers.source::<$Int>(step.c, 1));
            let olds = if inst.outs.is_empty() {
                registers.scratch(2)
            } else {
                registers.target(step.d, keep)
            };
            let (mut seen, mut changed): ($Int, bool) = (0, false);
            for warp in Bits(gang.active.warps) {
                // SAFETY: the warp is active, so the gang has it.
                let (base, offsets) = (located.base(warp), unsafe { located.offsets(warp) });
                // SAFETY: `locate` found every active lane's address writable and aligned for this
                // size. Only active lanes are passed, or lane 0 where all share one address.
                let cell = |lane: usize| unsafe {
                    <$Atomic>::from_ptr(base.wrapping_add(offsets[lane % 32] as usize).cast())
                };
                let apply = |old: $Int, lane: usize| match form {
                    AtomicForm::Add => old.wrapping_add(a.lane(warp, lane)),
                    _ => op.apply(old.bits(), a.lane(warp, lane).bits(), b.lane(warp, lane).bits())
                        as $Int,
                };
                let lanes = Bits(gang.active.lanes.0[warp % 32]);
                let mut before = [0; 32];
                if shared {
                    for lane in lanes {
                        before[lane % 32] = cell(lane).load(std::sync::atomic::Ordering::Relaxed);
                        let new = apply(before[lane % 32], lane);
                        cell(lane).store(new, std::sync::atomic::Ordering::Relaxed);
                        changed |= new != before[lane % 32];
                    }
                } else if located.pattern == UNIFORM {
                    // All lanes update one address, so combine them into one atomic operation of
                    // the host.
                    let mut new = 0;
                    let old = cell(0).fetch_update(SeqCst, SeqCst, |old| {
                        new = lanes.fold(old, |value, lane| {
                            before[lane % 32] = value;
                            apply(value, lane)
                        });
                        Some(new)
                    });
                    changed |= old != Ok(new);
                } else if form == AtomicForm::Add {
                    for lane in lanes {
                        before[lane % 32] = cell(lane).fetch_add(a.lane(warp, lane), SeqCst);
                        changed |= a.lane(warp, lane) != 0;
                    }
                } else {
                    for lane in lanes {
                        let mut new = 0;
                        let (Ok(old) | Err(old)) = cell(lane).fetch_update(SeqCst, SeqCst, |old| {
                            new = apply(old, lane);
                            Some(new)
                        });
                        (before[lane % 32], changed) = (old, changed | (old != new));
                    }
                }
                olds.blend(warp, lanes.0, before);
                seen = before.iter().fold(seen.rotate_left(7), |sum, &old| sum.wrapping_add(old));
            }
            if !inst.outs.is_empty() {
                gang.spin.observe(located.origin.addr() as u64, seen.bits());
            }
            if changed {
                gang.spin.progress();
            }
            Ok(())
        }
    };
}

atomics!(word, u32, AtomicU32);
atomics!(wide, u64, AtomicU64);
