//! Follows addresses back to where they came from, for checking.
//!
//! An access whose address can only come from one shared variable must stay inside that variable.
//! And the parameters from which stores get their addresses tell which buffers a launch is likely to
//! write. The analysis ignores control flow, which costs little since compilers seldom write a
//! register twice.

use smallvec::SmallVec;

use super::{Body, FIXED, PINNED, Unit};
use crate::code::{
    Access, Collective, Fixed, ImageOp, Inst, Kind, OpKind, SharedOrigin, Slot, Space,
    SurfaceAccess,
};
use crate::memory::{LOCAL_WINDOW, SHARED_WINDOW};

/// The most parameters and variables that are followed into one register.
const MAX_ROOTS: usize = 8;

/// How a value is related to the addresses of shared variables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Relation {
    #[default]
    NotYetKnown,
    Unrelated,
    /// That address plus an unrelated value.
    OffsetFrom(SharedOrigin),
    Mixed,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Provenance {
    shared: Relation,
    /// The fixed slots that may be addresses, and from which it may be an offset.
    roots: SmallVec<[Slot; 2]>,
}

impl Provenance {
    fn add_roots(&mut self, other: &Provenance) {
        for root in &other.roots {
            if self.roots.len() < MAX_ROOTS && !self.roots.contains(root) {
                self.roots.push(*root);
            }
        }
    }

    /// Makes it stand for either value.
    fn merge(&mut self, other: &Provenance) {
        self.add_roots(other);
        self.shared = match (self.shared, other.shared) {
            (Relation::NotYetKnown, only) | (only, Relation::NotYetKnown) => only,
            (own, other) if own == other => own,
            _ => Relation::Mixed,
        };
    }
}

struct Analysis<'u, 'a> {
    unit: &'u Unit<'a>,
    registers: Vec<Provenance>,
}

impl Analysis<'_, '_> {
    fn of(&self, slot: Slot) -> Provenance {
        let mut found = Provenance { shared: Relation::Unrelated, roots: SmallVec::new() };
        match slot {
            FIXED.. => {
                match (self.unit.fixed[(slot - FIXED) as usize], self.unit.shared_roots.get(&slot))
                {
                    (Fixed::Constant(start), Some(_)) => {
                        found.shared = Relation::OffsetFrom(SharedOrigin::Variable(start as u32))
                    }
                    (Fixed::DynamicShared, _) => {
                        found.shared = Relation::OffsetFrom(SharedOrigin::Dynamic)
                    }
                    (Fixed::Constant(value), _) if (1 << 32..1 << 56).contains(&value) => {
                        found.roots.push(slot)
                    }
                    (Fixed::Param { ty, .. }, _) if ty.bits() == 64 => found.roots.push(slot),
                    _ => {}
                }
            }
            PINNED.. => {}
            _ => return self.registers[slot as usize].clone(),
        }
        found
    }

    fn result(&self, inst: &Inst) -> Provenance {
        let mut result = Provenance::default();
        // The operands that pass into the result unscaled.
        let summed = match &inst.kind {
            Kind::Move => 0..1,
            Kind::Pure { op_kind: Some(OpKind::Select), .. } => {
                inst.ins[..2].iter().for_each(|&slot| result.merge(&self.of(slot)));
                return result;
            }
            Kind::Pure { op, op_kind } => match op_kind {
                _ if !op.results()[0].is_integer() => 0..0,
                Some(OpKind::Add) => 0..2,
                Some(OpKind::Sub | OpKind::Convert(None)) => 0..1,
                Some(OpKind::Mad | OpKind::MadWide) => 2..3,
                _ => 0..0,
            },
            _ => return Provenance { shared: Relation::Unrelated, ..result },
        };
        let aligns =
            matches!(inst.kind, Kind::Pure { op_kind: Some(OpKind::And | OpKind::Or), .. });
        result.shared = Relation::Unrelated;
        for (index, &slot) in inst.ins.iter().enumerate() {
            let operand = self.of(slot);
            if summed.contains(&index) || aligns {
                result.add_roots(&operand);
            }
            result.shared = match (result.shared, operand.shared) {
                (Relation::NotYetKnown, _) | (_, Relation::NotYetKnown) => Relation::NotYetKnown,
                (so_far, Relation::Unrelated) => so_far,
                (Relation::Unrelated, related) if summed.contains(&index) => related,
                _ => Relation::Mixed,
            };
        }
        result
    }

    fn solve(&mut self, body: &Body) {
        let mut pending: Vec<&Inst> = body.blocks.iter().flat_map(|block| &block.insts).collect();
        let mut readers = vec![SmallVec::<[&Inst; 2]>::new(); self.registers.len()];
        for &inst in &pending {
            let registers = inst.ins.iter().filter(|&&slot| slot < PINNED);
            registers.for_each(|&slot| readers[slot as usize].push(inst));
        }
        pending.reverse();
        while let Some(inst) = pending.pop() {
            let result = self.result(inst);
            for &slot in inst.outs.iter().filter(|&&slot| slot < PINNED) {
                let own = &mut self.registers[slot as usize];
                let before = own.clone();
                own.merge(&result);
                if *own != before {
                    pending.extend(&readers[slot as usize]);
                }
            }
        }
    }

    /// What the address of a write may be an offset from, unless it is not in global memory.
    fn global_roots(&self, access: &Access, address: Slot) -> Option<Vec<Fixed>> {
        let Provenance { shared, roots } = self.of(address);
        let roots = roots.iter().map(|&root| self.unit.fixed[(root - FIXED) as usize]);
        let is_window = |root| matches!(root, Fixed::Constant(SHARED_WINDOW | LOCAL_WINDOW));
        let (windows, roots): (Vec<_>, Vec<_>) = roots.partition(|&root| is_window(root));
        let is_elsewhere =
            matches!(shared, Relation::OffsetFrom(_)) || (roots.is_empty() && !windows.is_empty());
        (access.space == Space::Global || (access.space == Space::Generic && !is_elsewhere))
            .then_some(roots)
    }

    /// The roots of an instruction's write to global memory, and its least size and alignment.
    fn global_write(&self, inst: &Inst) -> Option<(Vec<Fixed>, usize)> {
        let size = |access: &Access, count: usize| access.ty.bits() as usize / 8 * count;
        let (access, address, bytes) = match &inst.kind {
            Kind::Store(access) => (access, inst.ins[0], size(access, inst.ins.len() - 1)),
            Kind::Atomic { access, .. } => (access, inst.ins[0], size(access, 1)),
            Kind::CopyBulk { to, reduction, .. } => {
                (to, inst.ins[0], reduction.map_or(16, |op| op.ty().bits() as usize / 8))
            }
            Kind::Collective(Collective::Transfer { transfer, access, .. })
                if transfer.is_store() =>
            {
                (access, inst.ins[1], 16)
            }
            Kind::Image(ImageOp::Surface { access, element, .. }) => {
                let bytes = match access {
                    SurfaceAccess::Load => return None,
                    SurfaceAccess::StoreTexel => 1,
                    _ => element.bits() as usize / 8,
                };
                return Some((Vec::new(), bytes));
            }
            _ => return None,
        };
        Some((self.global_roots(access, address)?, bytes))
    }
}

/// Notes in each access which shared variable it is meant for, and in `unit` what the function writes.
pub(super) fn trace(unit: &mut Unit<'_>, body: &mut Body) {
    let registers = vec![Provenance::default(); body.classes.len()];
    let (mut analysis, mut writes) = (Analysis { unit, registers }, Vec::new());
    analysis.solve(body);
    for inst in body.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        writes.extend(analysis.global_write(inst));
        if let Kind::Load { access, .. } | Kind::Store(access) | Kind::Atomic { access, .. } =
            &mut inst.kind
            && let Relation::OffsetFrom(origin) = analysis.of(inst.ins[0]).shared
        {
            access.origin = Some(origin);
        }
    }
    writes.into_iter().for_each(|(roots, bytes)| unit.global_writes.add(roots, bytes));
}
