//! Tests a counted loop's addresses before it starts, and then runs a copy of it without those tests.
//!
//! The loop is one block. A value in it is *affine* if it grows by the same amount in each pass, modulo its
//! width. The instructions that give such values are run ahead for two passes, which yields each one's first
//! value and its step. The number of passes is then guessed, and the guess is proved by evaluating the
//! loop's own condition for that pass. If anything fails, the copy with all its tests runs instead, so none
//! of this can raise a false alarm.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::block::{Block, as_jump};
use super::merge::Merged;
use super::range::Target;
use super::writer::{Writer, put, value};
use crate::allowed::is_listed;
use crate::ir::{Check, Effect, Guard, Inst, Item, Operand, Reg, Test};

/// A loop that ends sooner is not worth the tests ahead of it.
const MIN_LAST_PASS: u32 = 3;
const MAX_WIDENINGS: usize = 8;

/// A 32-bit operand that an instruction widens. The result is affine only as long as that does not wrap.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Widening {
    item: usize,
    reg: Reg,
    is_signed: bool,
}

#[derive(Clone, PartialEq)]
enum Class {
    Invariant,
    /// It is affine if none of these wraps.
    Affine(SmallVec<[Widening; 2]>),
    /// The value that this register had at the start of the pass, plus an invariant.
    Carried(Reg),
}

/// The class of each register at one point in the loop. One that the loop writes may have none.
struct Classes {
    written: HashSet<Reg>,
    known: HashMap<Reg, Class>,
}

/// The opcode and modifiers before the type, and the type's width, of exact integer arithmetic.
fn integer_op(inst: &Inst) -> Option<(&str, u8)> {
    let (name, ty) = inst.op.rsplit_once('.')?;
    let bits = match ty {
        "b32" | "u32" | "s32" => 32,
        "b64" | "u64" | "s64" => 64,
        _ => return None,
    };
    let exact = "mov add sub neg not and or xor shl shr min max mul.lo mad.lo mul.wide mad.wide cvt.u32 cvt.s32 \
        cvt.u64 cvt.s64 cvta.global cvta.to.global cvta.shared cvta.local ld.param";
    (inst.effect == Effect::Pure && is_listed(exact, name)).then_some((name, bits))
}

impl Classes {
    fn of_reg(&self, reg: Reg) -> Option<Class> {
        if self.written.contains(&reg) {
            self.known.get(&reg).cloned()
        } else {
            Some(Class::Invariant)
        }
    }

    fn of(&self, operand: &Operand) -> Option<Class> {
        match operand {
            &Operand::Reg(reg) => self.of_reg(reg),
            // The only address here is that of a parameter.
            Operand::Constant(_)
            | Operand::Special(_)
            | Operand::Variable(..)
            | Operand::Address(..) => Some(Class::Invariant),
            _ => None,
        }
    }

    fn result_of(&self, inst: &Inst, item: usize) -> Option<Class> {
        let ((name, bits), result) = (integer_op(inst)?, inst.sole_result()?);
        let classes = inst.sources().iter().map(|it| self.of(it)).collect::<Option<Vec<_>>>()?;
        let varying = || {
            classes
                .iter()
                .zip(inst.sources())
                .enumerate()
                .filter(|(_, it)| *it.0 != Class::Invariant)
        };
        let places: Vec<_> = varying().map(|it| it.0).collect();
        if places.is_empty() {
            return Some(Class::Invariant);
        }
        let is_wide = matches!(name, "mul.wide" | "mad.wide" | "cvt.u64" | "cvt.s64");
        let result_bits = if is_wide {
            64
        } else if name.starts_with("cvt.") {
            32
        } else {
            bits
        };
        let is_linear = match name {
            "mov" | "add" | "sub" | "neg" | "not" | "cvta.global" | "cvta.to.global" => true,
            "cvt.u32" | "cvt.s32" | "cvt.u64" | "cvt.s64" => true,
            "mul.lo" | "mad.lo" | "mul.wide" | "mad.wide" => !places.starts_with(&[0, 1]),
            "shl" => places == [0],
            _ => false,
        };
        if !is_linear || result.bits != result_bits || (bits == 64 && name.ends_with("wide")) {
            return None;
        }
        let mut widenings = SmallVec::<[_; 2]>::new();
        for (place, (class, source)) in varying() {
            let reg = source.reg()?;
            match class {
                Class::Carried(_)
                    if matches!((name, &places[..]), ("mov" | "add", [_]) | ("sub", [0])) =>
                {
                    return Some(class.clone()).filter(|_| reg.bits == bits);
                }
                Class::Affine(own) if reg.bits >= bits => widenings.extend(own.iter().copied()),
                _ => return None,
            }
            if is_wide && bits == 32 && place < 2 {
                widenings.push(Widening { item, reg, is_signed: inst.op.ends_with("s32") });
            }
        }
        (widenings.len() <= MAX_WIDENINGS).then_some(Class::Affine(widenings))
    }

    /// Goes past an instruction, and tells whether its result has a class.
    fn run(&mut self, inst: &Inst, item: usize) -> bool {
        let class = self.result_of(inst, item);
        inst.results().iter().for_each(|reg| _ = self.known.remove(reg));
        class.zip(inst.sole_result()).map(|(class, reg)| self.known.insert(reg, class)).is_some()
    }

    /// The classes at the start of a pass.
    fn at_start(items: &[Item]) -> Self {
        let written: HashSet<Reg> = items.iter().flat_map(Item::results).collect();
        let known = written.iter().map(|&reg| (reg, Class::Carried(reg))).collect();
        let mut classes = Self { written, known };
        for (index, item) in items.iter().enumerate() {
            item.inst().map(|inst| classes.run(inst, index));
        }
        classes.known.retain(|&reg, class| *class == Class::Carried(reg));
        classes.known.values_mut().for_each(|class| *class = Class::Affine(SmallVec::new()));
        classes
    }
}

/// What can be worked out ahead of a loop.
#[derive(Default)]
struct Plan {
    /// The instructions with invariant or affine results.
    ahead: HashSet<usize>,
    /// The checks of such addresses.
    hoisted: Vec<usize>,
    /// The comparison of such values that decides whether the loop goes on.
    comparison: usize,
    widenings: Vec<Widening>,
}

fn plan(items: &[Item], merged: &[Merged], repeats: Guard) -> Option<Plan> {
    let comparison = items.iter().rposition(|item| item.results().contains(&repeats.reg))?;
    let (mut classes, mut plan) =
        (Classes::at_start(items), Plan { comparison, ..Plan::default() });
    for (index, item) in items.iter().enumerate() {
        let needed = match item {
            Item::Inst(inst) if index == comparison => {
                let [compare, ty] = inst.modifiers().collect::<Vec<_>>()[..] else { return None };
                let bits = match (inst.opcode(), ty, inst.sole_result()) {
                    ("setp", "s32" | "u32" | "b32", Some(_)) => 32,
                    ("setp", "s64" | "u64" | "b64", Some(_)) => 64,
                    _ => return None,
                };
                let fits = |it: &Operand| {
                    it.integer().is_some() || it.reg().is_some_and(|it| it.bits == bits)
                };
                (compare.len() == 2
                    && inst.sources().len() == 2
                    && inst.sources().iter().all(fits))
                .then_some(())?;
                inst.sources().iter().map(|it| classes.of(it)).collect::<Option<Vec<_>>>()?
            }
            Item::Check(Check { guard: None, test: Test::Access(access), .. })
                if access.more.is_none() && matches!(merged[index], Merged::Tested(_)) =>
            {
                Vec::from_iter(classes.of_reg(access.address).inspect(|_| plan.hoisted.push(index)))
            }
            _ => Vec::new(),
        };
        for class in needed {
            let Class::Affine(widenings) = class else { continue };
            widenings.into_iter().for_each(|it| {
                plan.widenings.extend((!plan.widenings.contains(&it)).then_some(it))
            });
        }
        if item.inst().is_some_and(|inst| classes.run(inst, index)) {
            plan.ahead.insert(index);
        }
    }
    Some(plan)
}

/// The copy that holds each input of each item, in the first two passes.
type Ahead = [HashMap<(usize, Reg), Reg>; 2];

/// A value in the first pass, and how much it grows in each.
#[derive(Clone, Copy)]
struct Progression {
    first: Reg,
    step: Reg,
}

impl Writer<'_> {
    /// Writes the block if it is a counted loop that gains by a second copy, and tells whether it did. That copy
    /// is sure to end, so it `polls` for another thread's fault only before it starts.
    pub(super) fn counted_loop(&mut self, block: &Block, polls: bool) -> bool {
        let Some((last, items)) = block.items.split_last() else { return false };
        let Some((&Inst { guard: Some(repeats), .. }, target)) = as_jump(last) else {
            return false;
        };
        // Lanes may take different copies, so the loop must have nothing that they do together.
        let is_private = |it: &Inst| {
            matches!(it.effect, Effect::Pure | Effect::Pinned | Effect::Load(_) | Effect::Store(_))
        };
        if !block.labels.contains(&target) || !items.iter().filter_map(Item::inst).all(is_private) {
            return false;
        }
        let merged = self.merge(items);
        let plan = plan(items, &merged, repeats).filter(|it| polls || !it.hoisted.is_empty());
        let Some(plan) = plan else { return false };
        let [unchecked, checked, after] = [(); 3].map(|()| self.kernel.label());

        // An outer loop may have this block for its head too.
        if polls {
            self.leave_after_others_fault();
        }
        let ahead = self.run_ahead(items, &plan);
        let (last_pass, is_counted) = self.count(items, &plan, &ahead, repeats);
        put!(self, "@!{is_counted} bra {checked};");
        let mut tests: Vec<_> =
            plan.widenings.iter().map(|&it| self.never_wraps(it, &ahead, last_pass)).collect();
        let mut proved = merged.clone();
        for &index in &plan.hoisted {
            if self.is_too_long() {
                break;
            }
            let (Item::Check(Check { test: Test::Access(access), .. }), Merged::Tested(accesses)) =
                (&items[index], &merged[index])
            else {
                unreachable!("only tested accesses are hoisted");
            };
            let Progression { first, step } =
                self.progression(&ahead, index, &access.address.into(), access.address.bits);
            tests.extend(self.is_aligned(first, access.offset, access.align));
            let (step, is_regular) = self.short_step(step, access.align);
            let more = value!(self, 64, "mul.wide.s32", "{last_pass}, {step}");
            tests.push(is_regular);
            tests.push(self.is_granted(Target { accesses, first, more: Some(more), given: None }));
            proved[index] = Merged::Proved;
        }
        for at in 0..proved.len() {
            if matches!(proved[at], Merged::Covered(first) if matches!(proved[first], Merged::Proved))
            {
                proved[at] = Merged::Proved;
            }
        }
        if let Some(all) = self.combine("and", tests) {
            put!(self, "@!{all} bra {checked};");
        }
        put!(self, "{unchecked}:");
        if items.iter().any(|item| matches!(item, Item::NoUnroll)) {
            put!(self, ".pragma \"nounroll\";");
        }
        self.segments(items, &proved);
        put!(self, "{repeats} bra {unchecked}; bra {after};");
        put!(self, "{checked}: .pragma \"nounroll\";");
        if polls {
            self.leave_after_others_fault();
        }
        self.segments(items, &merged);
        put!(self, "{repeats} bra {checked};");
        put!(self, "{after}:");
        true
    }

    fn run_ahead(&mut self, items: &[Item], plan: &Plan) -> Ahead {
        let mut copies = HashMap::<Reg, Reg>::default();
        [(); 2].map(|()| {
            let mut inputs = HashMap::default();
            for (index, item) in items.iter().enumerate() {
                let mut current = |reg| *copies.get(&reg).unwrap_or(&reg);
                inputs.extend(item.inputs().into_iter().map(|reg| ((index, reg), current(reg))));
                if let Some(mut inst) = item.inst().filter(|_| plan.ahead.contains(&index)).cloned()
                {
                    inst.operands[1..].iter_mut().for_each(|it| it.rename(&mut current));
                    inst.operands[0].rename(&mut |reg| {
                        let copy = self.kernel.reg(reg.bits);
                        copies.insert(reg, copy);
                        copy
                    });
                    self.inst(&inst);
                }
            }
            inputs
        })
    }

    /// The low `bits` of an item's operand.
    fn progression(
        &mut self,
        ahead: &Ahead,
        item: usize,
        operand: &Operand,
        bits: u8,
    ) -> Progression {
        let [first, second] =
            ahead.each_ref().map(|pass| match operand.reg().map(|reg| pass[&(item, reg)]) {
                Some(copy) if copy.bits == bits => copy,
                Some(copy) => value!(self, 32, "cvt.u32.u64", "{copy}"),
                None => value!(self, bits, "mov.b{bits}", "{operand}"),
            });
        Progression { first, step: value!(self, bits, "sub.s{bits}", "{second}, {first}") }
    }

    /// A pass, counted from 0 and below 2^31, and whether the loop is sure to end with it or sooner.
    fn count(&mut self, items: &[Item], plan: &Plan, ahead: &Ahead, repeats: Guard) -> (Reg, Reg) {
        let inst = items[plan.comparison].inst().expect("it is a comparison");
        let (op, bits) = (&inst.op, if inst.op.ends_with("32") { 32 } else { 64 });
        let [a, b] = [0, 1]
            .map(|side| self.progression(ahead, plan.comparison, &inst.sources()[side], bits));
        let mut magnitude = |from: Reg, to: Reg| {
            let difference = value!(self, bits, "sub.s{bits}", "{to}, {from}");
            let low = if bits == 32 {
                difference
            } else {
                value!(self, 32, "cvt.u32.u64", "{difference}")
            };
            value!(self, 32, "abs.s32", "{low}")
        };
        let (gap, speed) = (magnitude(a.first, b.first), magnitude(a.step, b.step));
        let speed = value!(self, 32, "max.u32", "{speed}, 1");
        let goes_on_if_equal =
            ["le", "ge", "ls", "hs", "eq"].iter().any(|it| inst.has(it)) != repeats.negated;
        let rounded = value!(self, 32, "add.s32", "{gap}, {speed}");
        let rounded = value!(self, 32, "sub.s32", "{rounded}, {}", u8::from(!goes_on_if_equal));
        // The speed is mostly a power of two that the assembler learns too late to turn a division into a shift.
        let (shift, is_done) = (value!(self, 32, "bfind.u32", "{speed}"), self.kernel.label());
        let guess = value!(self, 32, "shr.u32", "{rounded}, {shift}");
        let less = value!(self, 32, "sub.s32", "{speed}, 1");
        let other_bits = value!(self, 32, "and.b32", "{speed}, {less}");
        let is_power = value!(self, 1, "setp.eq.u32", "{other_bits}, 0");
        put!(self, "@{is_power} bra {is_done}; div.u32 {guess}, {rounded}, {speed}; {is_done}:");
        let last_pass = value!(self, 32, "and.b32", "{guess}, {}", i32::MAX);

        let factor =
            if bits == 32 { last_pass } else { value!(self, 64, "cvt.u64.u32", "{last_pass}") };
        let [a, b] = [a, b]
            .map(|it| value!(self, bits, "mad.lo.s{bits}", "{factor}, {}, {}", it.step, it.first));
        let (outcome, not) =
            (value!(self, 1, "{op}", "{a}, {b}"), if repeats.negated { "" } else { "!" });
        (
            last_pass,
            value!(self, 1, "setp.ge.and.u32", "{last_pass}, {MIN_LAST_PASS}, {not}{outcome}"),
        )
    }

    fn never_wraps(&mut self, widening: Widening, ahead: &Ahead, last_pass: Reg) -> Reg {
        let Progression { first, step } =
            self.progression(ahead, widening.item, &widening.reg.into(), 32);
        let (sign, least) = if widening.is_signed { ('s', i32::MIN) } else { ('u', 0) };
        let first = value!(self, 64, "cvt.{sign}64.{sign}32", "{first}");
        let last = value!(self, 64, "mad.wide.s32", "{last_pass}, {step}, {first}");
        let place = value!(self, 64, "sub.s64", "{last}, {least}");
        value!(self, 1, "setp.le.u64", "{place}, {}", u32::MAX)
    }

    /// A step in 32 bits, and whether that holds all of it, and it keeps an address aligned.
    fn short_step(&mut self, step: Reg, align: u32) -> (Reg, Reg) {
        let (bits, allowed) = (step.bits, u64::from(align.wrapping_neg()));
        let lifted = value!(
            self,
            bits,
            "add.s{bits}",
            "{step}, {}",
            if bits == 64 { 1_u64 << 31 } else { 0 }
        );
        let stray = value!(
            self,
            bits,
            "and.b{bits}",
            "{lifted}, {}",
            if bits == 64 { !allowed as i64 } else { i64::from(align) - 1 }
        );
        let low = if bits == 32 { step } else { value!(self, 32, "cvt.u32.u64", "{step}") };
        (low, value!(self, 1, "setp.eq.u{bits}", "{stray}, 0"))
    }
}
