//! Guesses what each register points into, by following values back to parameters and variables.
//!
//! It ignores the order of instructions, since compilers assign most registers once. The guess only chooses
//! among the ranges that a launch was granted, so a wrong one never lets an access outside them.

use foldhash::HashSet;
use smallvec::SmallVec;

use crate::ir::{Base, Inst, Kernel, Operand, Reg, Role, VarId};
use crate::table::Root;

/// An address is tested against at most this many origins before the launch's table is searched.
const MAX_ORIGINS: usize = 4;
/// Compiled code settles in a few passes. After this many, nothing counts as sure.
const MAX_PASSES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Root(Root),
    Variable(VarId),
}

pub(crate) type OriginList = SmallVec<[Origin; 2]>;

/// What may flow into a register. Each part only grows.
#[derive(Clone, Default, PartialEq)]
struct Flow {
    /// Origins that are known to be pointers.
    pointers: OriginList,
    /// Words of parameters that may be pointers or integers.
    words: OriginList,
    /// It may hold something that comes from none of `pointers`.
    may_be_other: bool,
    /// It depends on a pointer by more than an added offset, and so may lead anywhere.
    is_mixed: bool,
}

impl Flow {
    fn other() -> Self {
        Self { may_be_other: true, ..Self::default() }
    }

    fn pointer(origin: Origin) -> Self {
        Self { pointers: [origin][..].into(), ..Self::default() }
    }

    fn join(mut self, other: &Self) -> Self {
        for (own, more) in [(&mut self.pointers, &other.pointers), (&mut self.words, &other.words)]
        {
            for origin in more {
                if !own.contains(origin) && own.len() <= MAX_ORIGINS {
                    own.push(*origin);
                }
            }
        }
        self.may_be_other |= other.may_be_other;
        self.is_mixed |= other.is_mixed || self.pointers.len() > MAX_ORIGINS;
        self
    }

    fn plus(self, other: &Self) -> Self {
        let may_be_other = self.may_be_other && other.may_be_other;
        let has_two = !self.pointers.is_empty() && !other.pointers.is_empty();
        let sum = self.join(other);
        Self { may_be_other, is_mixed: sum.is_mixed || has_two, ..sum }
    }

    /// The result of arithmetic that leaves no pointer.
    fn scrambled(&self) -> Self {
        Self { is_mixed: self.is_mixed || !self.pointers.is_empty(), ..Self::other() }
    }
}

pub(crate) struct Origins {
    flows: Vec<Flow>,
    has_settled: bool,
}

impl Origins {
    /// What an address most likely points into, and whether it is an error for it to point elsewhere.
    pub fn of(&self, address: Reg) -> (OriginList, bool) {
        let flow = &self.flows[address.index as usize];
        let likely = if flow.pointers.is_empty() { &flow.words } else { &flow.pointers };
        let is_sure =
            self.has_settled && !flow.pointers.is_empty() && !flow.may_be_other && !flow.is_mixed;
        (likely.iter().take(MAX_ORIGINS).copied().collect(), is_sure)
    }
}

/// `pointers` tells, for each parameter, whether its C++ type is a pointer.
pub(crate) fn trace(kernel: &Kernel, pointers: &[bool]) -> Origins {
    let converted =
        kernel.insts().filter(|it| it.op == "cvta.to.global.u64").flat_map(Inst::inputs).collect();
    let mut tracer =
        Tracer { kernel, pointers, converted, flows: vec![Flow::default(); kernel.regs as usize] };
    let has_settled =
        (0..MAX_PASSES).any(|_| kernel.insts().filter(|inst| tracer.update(inst)).count() == 0);
    Origins { flows: tracer.flows, has_settled }
}

struct Tracer<'a> {
    kernel: &'a Kernel,
    pointers: &'a [bool],
    /// The registers that `cvta.to.global` reads, which compilers do only to pointers.
    converted: HashSet<Reg>,
    flows: Vec<Flow>,
}

impl Tracer<'_> {
    fn of(&self, operand: &Operand) -> Flow {
        match operand {
            Operand::Reg(reg) => self.flows[reg.index as usize].clone(),
            &Operand::Variable(id, _) => Flow::pointer(Origin::Variable(id)),
            Operand::Special(name) if name.starts_with("%reserved_smem") => {
                let is_it = |id: &VarId| self.kernel.variable(*id).role == Role::ReservedShared;
                Flow {
                    words: self.kernel.variable_ids().filter(is_it).map(Origin::Variable).collect(),
                    ..Flow::other()
                }
            }
            _ => Flow::other(),
        }
    }

    /// Tells whether a register's flow has grown.
    fn update(&mut self, inst: &Inst) -> bool {
        let mut has_grown = false;
        let elements = inst.operands.first().map_or(&[][..], Operand::elements);
        for result in inst.results() {
            let index = elements.iter().position(|it| it.reg() == Some(result)).unwrap_or(0);
            let old = &self.flows[result.index as usize];
            let new = old.clone().join(&self.flow_into(inst, index, result));
            has_grown |= new != *old;
            self.flows[result.index as usize] = new;
        }
        has_grown
    }

    fn flow_into(&self, inst: &Inst, index: usize, result: Reg) -> Flow {
        let is_integer = result.bits >= 32
            && !inst.modifiers().any(|it| it.starts_with('f') || it.starts_with("bf"));
        match (inst.opcode(), inst.sources()) {
            _ if !is_integer => Flow::other(),
            ("ld", &[Operand::Address(Base::Variable(id), offset)]) if inst.op.ends_with("64") => {
                let (parameter, offset) = (id.0 as usize, offset as usize + 8 * index);
                let root = Origin::Root(Root { parameter, offset });
                if self.pointers.get(parameter) == Some(&true) || self.converted.contains(&result) {
                    Flow::pointer(root)
                } else {
                    Flow { words: [root][..].into(), ..Flow::other() }
                }
            }
            (
                "mov" | "cvta" | "cvt",
                [source @ (Operand::Reg(_) | Operand::Variable(..) | Operand::Special(_))],
            ) if inst.results().len() == 1 => self.of(source),
            ("selp", [a, b, _]) => self.of(a).join(&self.of(b)),
            ("add", [a, b]) => self.of(a).plus(&self.of(b)),
            ("sub", [a, b]) => self.of(a).plus(&self.of(b).scrambled()),
            ("mad", [a, b, c]) => self.of(c).plus(&self.of(a).join(&self.of(b)).scrambled()),
            // Aligning a pointer, or swizzling it.
            ("and" | "or" | "xor", [a, b]) => {
                Flow { may_be_other: true, ..self.of(a).join(&self.of(b)) }
            }
            ("ld" | "atom", _) => Flow::other(),
            _ => inst
                .inputs()
                .iter()
                .fold(Flow::other(), |all, &it| all.join(&self.of(&it.into()).scrambled())),
        }
    }
}
