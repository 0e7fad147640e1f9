//! Peephole optimisations that save an interpreter the most: propagating constants, removing dead
//! code, and fusing a multiplication into the addition that makes an address.

use super::arithmetic::pure;
use super::{Body, FIXED, PINNED, Result};
use crate::code::{AnyNan, Inst, Kind, OpKind, Slot};
use crate::scalar::Type;

/// How far back an instruction looks for one to merge with.
const WINDOW: usize = 16;

/// How often each virtual register is written and read.
struct Counts {
    writes: Vec<u32>,
    reads: Vec<u32>,
}

impl Counts {
    fn of(body: &mut Body) -> Counts {
        let mut counts =
            Counts { writes: vec![0; body.classes.len()], reads: vec![0; body.classes.len()] };
        let bump = |counts: &mut [u32], slot: Slot| {
            if let Some(count) = counts.get_mut(slot as usize) {
                *count += 1;
            }
        };
        for block in &mut body.blocks {
            for inst in &block.insts {
                inst.outs.iter().for_each(|&slot| bump(&mut counts.writes, slot));
                inst.ins.iter().for_each(|&slot| bump(&mut counts.reads, slot));
            }
            block.exit.operand().into_iter().for_each(|slot| bump(&mut counts.reads, *slot));
        }
        counts
    }

    fn is_unread(&self, slot: Slot) -> bool {
        self.reads.get(slot as usize) == Some(&0)
    }

    /// Whether the register is written once and read once.
    fn is_single_use(&self, slot: Slot) -> bool {
        slot < PINNED && self.writes[slot as usize] == 1 && self.reads[slot as usize] == 1
    }
}

pub(super) fn simplify(body: &mut Body) -> Result<()> {
    forward_fixed(body);
    let mut counts = Counts::of(body);
    remove_unread(body, &mut counts);
    for block in &mut body.blocks {
        let mut kept = Vec::with_capacity(block.insts.len());
        for mut inst in block.insts.drain(..) {
            merge(&mut inst, &mut kept, &counts)?;
            kept.push(inst);
        }
        block.insts = kept;
    }
    relax_nans(body);
    Ok(())
}

/// Replaces each register whose only write is a move of a fixed value with that value.
fn forward_fixed(body: &mut Body) {
    let counts = Counts::of(body);
    let mut values: Vec<Slot> = (0..body.classes.len() as Slot).collect();
    // The second round serves the reads that come before the write in the list of blocks.
    for _ in 0..2 {
        for block in &mut body.blocks {
            let forward = |slot: &mut Slot, values: &[Slot]| {
                *slot = values.get(*slot as usize).copied().unwrap_or(*slot)
            };
            for inst in &mut block.insts {
                inst.ins.iter_mut().for_each(|slot| forward(slot, &values));
                if let (Kind::Move, &[target @ ..PINNED], &[value @ (FIXED..)]) =
                    (&inst.kind, &inst.outs[..], &inst.ins[..])
                    && counts.writes[target as usize] == 1
                {
                    values[target as usize] = value;
                }
            }
            block.exit.operand().into_iter().for_each(|slot| forward(slot, &values));
        }
    }
}

/// Removes instructions whose results are never read. Loads stay, since they can fault.
fn remove_unread(body: &mut Body, counts: &mut Counts) {
    for block in body.blocks.iter_mut().rev() {
        block.insts.reverse();
        block.insts.retain_mut(|inst| {
            let unread = inst.outs.iter().all(|&slot| counts.is_unread(slot));
            match &mut inst.kind {
                Kind::Move | Kind::Pure { .. } if unread => {
                    inst.ins
                        .iter()
                        .filter(|&&slot| slot < PINNED)
                        .for_each(|&slot| counts.reads[slot as usize] -= 1);
                    return false;
                }
                Kind::Atomic { .. } if unread => inst.outs.clear(),
                Kind::Collective(crate::code::Collective::Exchange(_))
                    if inst.outs.len() == 2 && counts.is_unread(inst.outs[1]) =>
                {
                    inst.outs.truncate(1);
                }
                _ => {}
            }
            true
        });
        block.insts.reverse();
    }
}

/// Folds into `inst` an earlier instruction whose result nothing else reads.
fn merge(inst: &mut Inst, earlier: &mut Vec<Inst>, counts: &Counts) -> Result<()> {
    for operand in 0..inst.ins.len().min(2) {
        let slot = inst.ins[operand];
        if !counts.is_single_use(slot) {
            continue;
        }
        let Some(back) =
            earlier.iter().rev().take(WINDOW).position(|other| other.outs[..] == [slot])
        else {
            continue;
        };
        let at = earlier.len() - 1 - back;
        let (producer, between) = (&earlier[at], &earlier[at + 1..]);
        let clobbers = |other: &Inst| {
            matches!(other.kind, Kind::Call { .. })
                || other.outs.iter().any(|slot| producer.ins.contains(slot))
        };
        let Kind::Pure { op: first, op_kind: first_op_kind } = &producer.kind else { continue };
        if between.iter().any(clobbers) {
            continue;
        }
        let name = match (&inst.kind, first_op_kind, first.sources()[0]) {
            (Kind::Move, ..) => None,
            (Kind::Pure { op, op_kind: Some(OpKind::Add) }, Some(op_kind), ty) => {
                match (op_kind, ty, op.results()[0]) {
                    (OpKind::MulWide, Type::S32, Type::S64 | Type::U64) => Some("mad.wide.s32"),
                    (OpKind::MulWide, Type::U32, Type::S64 | Type::U64) => Some("mad.wide.u32"),
                    _ => continue,
                }
            }
            _ => continue,
        };
        let mut producer = earlier.remove(at);
        if let Some(name) = name {
            let (op, op_kind) = pure(name, 3)?;
            producer.kind = Kind::Pure { op, op_kind };
            producer.ins.push(inst.ins[1 - operand]);
        }
        (inst.kind, inst.ins) = (producer.kind, producer.ins);
        break;
    }
    Ok(())
}

/// Lets f32 arithmetic skip making its NaNs canonical, where no reader depends on their bits.
fn relax_nans(body: &mut Body) {
    use OpKind::{Abs, Add, Compare, Div, Mad, Max, Min, Mul, Neg, Reciprocal, Sqrt, Sub};
    let mut bits_matter = vec![false; body.classes.len()];
    for block in &mut body.blocks {
        for inst in &block.insts {
            let ignores_nan_bits = matches!(&inst.kind,
                Kind::Pure { op, op_kind: Some(Add | Sub | Mul | Mad | Div | Min | Max | Neg | Abs | Sqrt | Reciprocal | Compare(_)) }
                    if op.sources()[0] == Type::F32);
            for &slot in inst.ins.iter().filter(|&&slot| !ignores_nan_bits && slot < PINNED) {
                bits_matter[slot as usize] = true;
            }
        }
        block
            .exit
            .operand()
            .into_iter()
            .filter(|slot| **slot < PINNED)
            .for_each(|slot| bits_matter[*slot as usize] = true);
    }
    for inst in body.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        let Kind::Pure { op, op_kind: Some(op_kind) } = &mut inst.kind else { continue };
        if op.results() == [Type::F32]
            && !op.flushes()
            && bits_matter.get(inst.outs[0] as usize) == Some(&false)
        {
            *op_kind = OpKind::AnyNan(match op_kind {
                Add => AnyNan::Add,
                Sub => AnyNan::Sub,
                Mul => AnyNan::Mul,
                Mad => AnyNan::Mad,
                _ => continue,
            });
        }
    }
}

/// Marks the elements of each vector load that nothing reads, and drops such results of atomics.
pub(super) fn mark_unused_elements(body: &mut Body) {
    let counts = Counts::of(body);
    for inst in body.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        if let Kind::Load { unused, .. } = &mut inst.kind {
            *unused = inst
                .outs
                .iter()
                .enumerate()
                .map(|(index, &slot)| u8::from(counts.is_unread(slot)) << index)
                .sum();
        } else if matches!(inst.kind, Kind::Atomic { .. })
            && inst.outs.iter().all(|&slot| counts.is_unread(slot))
        {
            inst.outs.clear();
        }
    }
}
