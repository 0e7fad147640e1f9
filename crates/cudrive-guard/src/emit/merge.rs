//! Finds a block's accesses that lie at constant distances from each other, so that one test covers them,
//! and those that lie within a variable whatever happens.
//!
//! All of a block's instructions run if its first does. So the test of the first may speak for the later ones.

use foldhash::HashMap;

use super::writer::Writer;
use crate::ir::{Access, Check, Effect, Inst, Item, MAX_OFFSET, Operand, Reg, Role, Test, VarId};
use crate::site::{Accesses, Member};

/// What becomes of an item.
#[derive(Clone)]
pub(super) enum Merged {
    /// It is no check of an access.
    Other,
    /// It needs no test here.
    Proved,
    /// The test of the item with this index covers it.
    Covered(usize),
    /// Its address is tested for all of these.
    Tested(Accesses),
}

/// An unknown number plus a constant, modulo the width of the register that holds it. Term 0 is zero.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Value {
    term: u32,
    offset: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Term {
    Variable(VarId, u8),
    Sum(u32, u32),
    Scaled(u32, u64),
    Truncated(u32),
    /// The product, in 64 bits, of a 32-bit value with or without a sign and a constant.
    Widened(Value, bool, u64),
}

#[derive(Default)]
struct Values {
    of_regs: HashMap<Reg, Value>,
    terms: HashMap<Term, u32>,
    variables: HashMap<u32, VarId>,
    count: u32,
}

impl Values {
    fn unknown(&mut self) -> Value {
        self.count += 1;
        Value { term: self.count, offset: 0 }
    }

    fn term(&mut self, term: Term) -> u32 {
        let new = self.unknown().term;
        *self.terms.entry(term).or_insert(new)
    }

    fn of(&mut self, reg: Reg) -> Value {
        let new = self.unknown();
        *self.of_regs.entry(reg).or_insert(new)
    }

    fn operand(&mut self, operand: &Operand, bits: u8) -> Option<Value> {
        match *operand {
            Operand::Reg(reg) if reg.bits == bits => Some(self.of(reg)),
            Operand::Variable(id, offset) => {
                let term = self.term(Term::Variable(id, bits));
                self.variables.insert(term, id);
                Some(Value { term, offset: offset as u64 })
            }
            _ => operand.integer().map(|offset| Value { term: 0, offset }),
        }
    }

    fn sum(&mut self, a: Value, b: Value) -> Value {
        let (low, high) = (a.term.min(b.term), a.term.max(b.term));
        let term = if low == 0 { high } else { self.term(Term::Sum(low, high)) };
        Value { term, offset: a.offset.wrapping_add(b.offset) }
    }

    fn scaled(&mut self, value: Value, factor: u64) -> Value {
        let term = if value.term == 0 { 0 } else { self.term(Term::Scaled(value.term, factor)) };
        Value { term, offset: value.offset.wrapping_mul(factor) }
    }

    fn result_of(&mut self, inst: &Inst, bits: u8) -> Option<Value> {
        let (name, width) = inst.op.rsplit_once('.')?;
        match (&*inst.op, inst.sources(), bits) {
            ("cvt.u32.u64", [source], 32) => {
                let wide = self.operand(source, 64)?;
                let term = match self.variables.get(&wide.term) {
                    Some(&id) => self.operand(&Operand::Variable(id, 0), 32)?.term,
                    None => self.term(Term::Truncated(wide.term)),
                };
                return Some(Value { term, ..wide });
            }
            ("mul.wide.s32" | "mul.wide.u32", [source, factor], 64) => {
                let term =
                    Term::Widened(self.operand(source, 32)?, width == "s32", factor.integer()?);
                return Some(Value { term: self.term(term), offset: 0 });
            }
            _ => {}
        }
        if !matches!((width, bits), ("b32" | "u32" | "s32", 32) | ("b64" | "u64" | "s64", 64)) {
            return None;
        }
        let mut operands = inst.sources().iter().map(|it| self.operand(it, bits));
        let [a, b, c] = [(); 3].map(|()| operands.next().flatten());
        let constant = b.filter(|it| it.term == 0).map(|it| it.offset);
        match name {
            // Global addresses are generic ones.
            "mov" | "cvta.global" | "cvta.to.global" => a,
            "add" => Some(self.sum(a?, b?)),
            "sub" => Some(Value { offset: a?.offset.wrapping_sub(constant?), ..a? }),
            "mul.lo" => Some(self.scaled(a?, constant?)),
            "shl" => {
                Some(self.scaled(
                    a?,
                    1 << inst.sources().get(1)?.integer().filter(|&it| it < bits.into())?,
                ))
            }
            "mad.lo" => {
                let product = self.scaled(a?, constant?);
                Some(self.sum(product, c?))
            }
            _ => None,
        }
    }

    fn run(&mut self, inst: &Inst) {
        let known = inst.sole_result().and_then(|reg| self.result_of(inst, reg.bits));
        for reg in inst.results() {
            let value = known.unwrap_or_else(|| self.unknown());
            self.of_regs.insert(reg, value);
        }
    }
}

/// The low `bits` of a number, with their sign.
fn signed(value: u64, bits: u8) -> i64 {
    if bits == 32 { (value as i32).into() } else { value as i64 }
}

impl Writer<'_> {
    pub(super) fn merge(&self, items: &[Item]) -> Vec<Merged> {
        let (mut values, mut merged) = (Values::default(), Vec::with_capacity(items.len()));
        // The index of each test, and the constant part of its address register.
        let mut tests = HashMap::<_, (usize, u64)>::default();
        for (index, item) in items.iter().enumerate() {
            let Item::Check(Check { guard, test: Test::Access(access), place }) = item else {
                item.inst().into_iter().for_each(|inst| values.run(inst));
                // What is printed before a fault should appear.
                if item
                    .inst()
                    .is_some_and(|it| matches!(it.effect, Effect::Print | Effect::Ordered))
                {
                    tests.clear();
                }
                merged.push(Merged::Other);
                continue;
            };
            let &Access { address, offset, bytes, more, align, space, mode } = access;
            let value = values.of(address);
            let from_term = signed(value.offset.wrapping_add(offset as u64), address.bits);
            if values
                .variables
                .get(&value.term)
                .is_some_and(|&id| self.is_inside(access, id, from_term))
            {
                merged.push(Merged::Proved);
                continue;
            }
            let guard = guard.map(|it| (values.of(it.reg), it.negated));
            let key = (value.term, space, mode, align, from_term.rem_euclid(align.into()), guard);
            let can_merge = more.is_none() && value.term != 0;
            if let Some(&(first, own)) = tests.get(&key).filter(|_| can_merge)
                && let distance = signed(value.offset.wrapping_sub(own), address.bits)
                && distance.unsigned_abs() <= MAX_OFFSET as u64
                && let Merged::Tested(accesses) = &mut merged[first]
            {
                accesses.members.push(Member { place: *place, offset: distance + offset, bytes });
                merged.push(Merged::Covered(first));
                continue;
            }
            tests.extend(can_merge.then_some((key, (index, value.offset))));
            let (members, (origins, is_sure)) =
                (vec![Member { place: *place, offset, bytes }], self.origins.of(address));
            merged.push(Merged::Tested(Accesses { members, align, space, mode, origins, is_sure }));
        }
        merged
    }

    /// Whether an access at this offset from the start of a variable is allowed.
    fn is_inside(&self, access: &Access, id: VarId, offset: i64) -> bool {
        let variable = self.kernel.variable(id);
        let &Access { bytes, align, space, mode, .. } = access;
        let (members, origins) = Default::default();
        let is_sized = matches!(variable.role, Role::Ordinary | Role::Parameter(_));
        let is_aligned = variable.align >= align.into() && offset % i64::from(align) == 0;
        space == Some(variable.space)
            && self.may_reach(&Accesses { members, align, space, mode, origins, is_sure: true }, id)
            && is_sized
            && is_aligned
            && access.more.is_none()
            && (0..=variable.padded_bytes() as i64 - i64::from(bytes)).contains(&offset)
    }
}
