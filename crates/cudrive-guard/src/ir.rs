//! A kernel as one flat list, with its names resolved and its checks in place.

use std::fmt;

use cudrive_ptx::{Constant, Space, Tuning};
use smallvec::SmallVec;

use crate::place::{Place, Places};

/// A scalar register. It is untyped, and a predicate has one bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reg {
    pub index: u32,
    pub bits: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label(pub u32);

/// An index into [`Kernel::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct VarId(pub u32);

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    /// Its name in the original, which is never printed.
    pub symbol: String,
    pub space: Space,
    pub bytes: u64,
    pub align: u64,
    pub role: Role,
    /// Its text up to the first NUL, if it is a string that nothing may write.
    pub text: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Ordinary,
    /// The kernel's parameter with this index.
    Parameter(usize),
    /// Every unsized `.extern .shared` array.
    DynamicShared,
    /// The shared memory that the driver sets aside for cooperative groups.
    ReservedShared,
    /// The barrier of a cooperative grid, which lies in the launch's mailbox.
    GridBarrier,
    /// The pass's own, which the kernel is never granted. A global one holds its `text`.
    Private,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand {
    Reg(Reg),
    Not(Reg),
    /// A register with a video selector, such as `b0`.
    Selected(Reg, String),
    /// A special register that is on the allowlist, with its component.
    Special(String),
    Constant(Constant),
    /// A variable's address in its own state space, plus bytes. After `confine`, only `mov` has one.
    Variable(VarId, i64),
    Address(Base, i64),
    /// The targets of a branch.
    Labels(Vec<Label>),
    Sink,
    Negated(Box<Operand>),
    Pair(Vec<Operand>),
    Vector(Vec<Operand>),
    Coordinates(Vec<Operand>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Base {
    Reg(Reg),
    Variable(VarId),
    /// A byte of the launch's image table. Only the pass makes these.
    Images,
    Absolute,
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

impl From<i64> for Operand {
    fn from(value: i64) -> Self {
        Self::Constant(Constant::Integer(value as u64))
    }
}

impl Operand {
    pub fn reg(&self) -> Option<Reg> {
        if let Self::Reg(reg) = *self { Some(reg) } else { None }
    }

    pub fn integer(&self) -> Option<u64> {
        if let Self::Constant(Constant::Integer(value)) = *self { Some(value) } else { None }
    }

    /// The parts of a vector, or else itself.
    pub fn elements(&self) -> &[Operand] {
        if let Self::Vector(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    /// Visits it and all that it is made of.
    pub fn visit(&self, visit: &mut impl FnMut(&Operand)) {
        visit(self);
        match self {
            Self::Negated(inner) => inner.visit(visit),
            Self::Pair(parts) | Self::Vector(parts) | Self::Coordinates(parts) => {
                parts.iter().for_each(|part| part.visit(visit));
            }
            _ => {}
        }
    }

    pub fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Operand)) {
        visit(self);
        match self {
            Self::Negated(inner) => inner.visit_mut(visit),
            Self::Pair(parts) | Self::Vector(parts) | Self::Coordinates(parts) => {
                parts.iter_mut().for_each(|part| part.visit_mut(visit));
            }
            _ => {}
        }
    }

    fn collect_regs(&self, regs: &mut Regs) {
        self.visit(&mut |part| match *part {
            Self::Reg(reg) | Self::Not(reg) | Self::Selected(reg, _) => regs.push(reg),
            Self::Address(Base::Reg(reg), _) => regs.push(reg),
            _ => {}
        });
    }

    pub fn rename(&mut self, new: &mut impl FnMut(Reg) -> Reg) {
        self.visit_mut(&mut |part| match part {
            Self::Reg(reg) | Self::Not(reg) | Self::Selected(reg, _) => *reg = new(*reg),
            Self::Address(Base::Reg(reg), _) => *reg = new(*reg),
            _ => {}
        });
    }
}

pub(crate) type Regs = SmallVec<[Reg; 4]>;

/// `@p`, or `@!p`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Guard {
    pub reg: Reg,
    pub negated: bool,
}

impl Guard {
    pub fn when(reg: Reg) -> Self {
        Self { reg, negated: false }
    }

    pub fn opposite(self) -> Self {
        Self { negated: !self.negated, ..self }
    }
}

/// What an instruction does beside writing its results, which decides what may move across it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Its results depend on its operands alone.
    Pure,
    /// It touches no memory that can be addressed, but must stay where it is.
    Pinned,
    /// A weak load from this space, or through a generic address. The item before it is its check.
    Load(Option<Space>),
    /// A store there, or an atomic whose result nothing reads.
    Store(Option<Space>),
    /// A warp's lanes must run it together.
    Collective,
    /// It orders memory, or may be how a thread waits for another.
    Synchronize,
    /// Nothing may move before it, not even a test: a thread that left would skip its wait for the last kernel.
    Ordered,
    Branch,
    Exit,
    /// A call of `vprintf`, with the result, the format and the arguments as its operands.
    Print,
}

#[derive(Clone, Debug)]
pub(crate) struct Inst {
    pub guard: Option<Guard>,
    /// The opcode and its modifiers, as in `ld.global.f32`.
    pub op: String,
    pub operands: Vec<Operand>,
    /// Whether the first operand is written.
    pub has_result: bool,
    pub effect: Effect,
    pub place: Place,
}

impl Inst {
    pub fn opcode(&self) -> &str {
        self.op.split('.').next().unwrap_or_default()
    }

    pub fn modifiers(&self) -> impl Iterator<Item = &str> {
        self.op.split('.').skip(1)
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|own| own == modifier)
    }

    /// The state space that it names first.
    pub fn space(&self) -> Option<Space> {
        self.modifiers().find_map(Space::from_name)
    }

    /// Whether a whole warp must run it.
    pub fn is_matrix(&self) -> bool {
        matches!(self.opcode(), "mma" | "wmma" | "ldmatrix" | "stmatrix" | "movmatrix")
    }

    /// Whether it can be how a thread learns what another has done, or waits for that.
    pub fn communicates(&self) -> bool {
        matches!(self.effect, Effect::Synchronize | Effect::Collective)
            || self.opcode() == "nanosleep"
            || (self.opcode() == "ld" && self.has("cg"))
    }

    pub fn sources(&self) -> &[Operand] {
        self.operands.get(usize::from(self.has_result)..).unwrap_or_default()
    }

    pub fn results(&self) -> Regs {
        let mut regs = Regs::new();
        self.operands.iter().take(self.has_result.into()).for_each(|it| it.collect_regs(&mut regs));
        regs
    }

    /// Its result, if that is one whole register which it always writes.
    pub fn sole_result(&self) -> Option<Reg> {
        self.operands.first().filter(|_| self.has_result && self.guard.is_none())?.reg()
    }

    /// The registers that it reads, its guard among them.
    pub fn inputs(&self) -> Regs {
        let mut regs = Regs::from_iter(self.guard.map(|guard| guard.reg));
        self.sources().iter().for_each(|it| it.collect_regs(&mut regs));
        regs
    }
}

/// The bytes that the next instruction touches.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    /// It has 64 bits for global and generic addresses, and 32 for the others.
    pub address: Reg,
    /// At most [`MAX_OFFSET`] either way.
    pub offset: i64,
    pub bytes: u32,
    /// How many more bytes there are, as 64 bits below 2^62.
    pub more: Option<Reg>,
    pub align: u32,
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub mode: Mode,
}

/// Offsets are bounded so that adding them to the ends of a range cannot overflow.
pub(crate) const MAX_OFFSET: i64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    Read,
    Write,
    /// A read or a write that a GPU can make only to global or shared memory.
    SharedRead,
    SharedWrite,
    /// An `mbarrier`, which only shared memory can hold.
    Barrier,
}

impl Mode {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::SharedRead)
    }

    pub fn can_reach(self, space: Space) -> bool {
        match space {
            Space::Shared => true,
            Space::Global => self != Self::Barrier,
            Space::Local => matches!(self, Self::Read | Self::Write),
            _ => self == Self::Read,
        }
    }
}

/// What is wrong if a [`Test::Condition`] does not hold.
#[derive(Clone, Debug)]
pub(crate) enum Violation {
    Trap,
    /// The values are the message's address and the line.
    Assertion {
        file: Option<VarId>,
        function: Option<VarId>,
    },
    /// The first value is the index.
    BranchIndex {
        targets: usize,
    },
    /// The first value is the stride, in elements.
    MatrixStride,
    PartOfWarp,
    /// The values are the mask, and the lane's bit.
    MaskWithoutLane,
    /// The first value is the handle. `needs` has bits of [`Image`](crate::table::Image)'s `uses`.
    Image {
        needs: u32,
    },
    /// The values are the handle, and the coordinates packed by `confine::image`.
    SurfacePlace {
        bytes: u32,
        writes: bool,
    },
    Format,
    LongString {
        limit: usize,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Access(Access),
    /// The values have 64 bits, and go into the report.
    Condition {
        holds: Reg,
        values: Regs,
        violation: Violation,
    },
}

/// A thread that fails this stops, and reports a fault.
#[derive(Clone, Debug)]
pub(crate) struct Check {
    /// It is made only where this holds.
    pub guard: Option<Guard>,
    pub test: Test,
    pub place: Place,
}

impl Check {
    fn regs_mut(&mut self) -> SmallVec<[&mut Reg; 4]> {
        let mut regs = SmallVec::from_iter(self.guard.as_mut().map(|guard| &mut guard.reg));
        match &mut self.test {
            Test::Access(Access { address, more, .. }) => {
                regs.extend([address].into_iter().chain(more))
            }
            Test::Condition { holds, values, .. } => regs.extend([holds].into_iter().chain(values)),
        }
        regs
    }

    pub fn inputs(&self) -> Regs {
        self.clone().regs_mut().into_iter().map(|reg| *reg).collect()
    }

    pub fn rename(&mut self, mut new: impl FnMut(Reg) -> Reg) {
        self.regs_mut().into_iter().for_each(|reg| *reg = new(*reg));
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Item {
    Label(Label),
    /// `.pragma "nounroll"`.
    NoUnroll,
    Inst(Inst),
    Check(Check),
}

impl Item {
    pub fn inst(&self) -> Option<&Inst> {
        if let Self::Inst(inst) = self { Some(inst) } else { None }
    }

    pub fn inputs(&self) -> Regs {
        match self {
            Self::Inst(inst) => inst.inputs(),
            Self::Check(check) => check.inputs(),
            Self::Label(_) | Self::NoUnroll => Regs::new(),
        }
    }

    pub fn results(&self) -> Regs {
        self.inst().map(Inst::results).unwrap_or_default()
    }
}

pub(crate) struct Kernel {
    pub symbol: String,
    pub version: (u32, u32),
    /// The architecture's number, and its suffix.
    pub target: (u32, Option<char>),
    pub tuning: Tuning,
    pub items: Vec<Item>,
    /// Its parameters come first, in order.
    pub variables: Vec<Variable>,
    pub parameters: usize,
    /// The parameters that may be images, in the order of the launch's image table.
    pub images: Vec<usize>,
    pub places: Places,
    /// The place of the items that are added next.
    pub place: Place,
    pub regs: u32,
    pub labels: u32,
}

impl Kernel {
    pub fn reg(&mut self, bits: u8) -> Reg {
        self.regs += 1;
        Reg { index: self.regs - 1, bits }
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn variable(&self, id: VarId) -> &Variable {
        &self.variables[id.0 as usize]
    }

    pub fn variable_ids(&self) -> impl Iterator<Item = VarId> + use<> {
        (0..self.variables.len() as u32).map(VarId)
    }

    pub fn add_variable(&mut self, variable: Variable) -> VarId {
        self.variables.push(variable);
        VarId(self.variables.len() as u32 - 1)
    }

    /// The one variable that has this role, which is made if there is none.
    pub fn variable_for(&mut self, role: Role, space: Space) -> VarId {
        let known = self.variable_ids().find(|&id| self.variable(id).role == role);
        let new = Variable { symbol: String::new(), space, bytes: 0, align: 16, role, text: None };
        known.unwrap_or_else(|| self.add_variable(new))
    }

    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.items.iter().filter_map(Item::inst)
    }

    /// Adds an instruction of the pass's own.
    pub fn push(&mut self, op: &str, effect: Effect, operands: Vec<Operand>) -> &mut Inst {
        let has_result = matches!(effect, Effect::Pure | Effect::Load(_) | Effect::Print);
        let (op, place) = (op.to_owned(), self.place);
        self.items.push(Item::Inst(Inst { guard: None, op, operands, has_result, effect, place }));
        let Some(Item::Inst(inst)) = self.items.last_mut() else { unreachable!() };
        inst
    }

    /// Adds a pure instruction, with a new register of `bits` for its result.
    pub fn compute<const N: usize>(&mut self, op: &str, bits: u8, sources: [Operand; N]) -> Reg {
        let result = self.reg(bits);
        self.push(op, Effect::Pure, [result.into()].into_iter().chain(sources).collect());
        result
    }

    pub fn assign(&mut self, target: Reg, value: Operand) {
        self.push(&move_op(target.bits), Effect::Pure, vec![target.into(), value]);
    }

    /// An integer in a register of 32 or 64 bits: truncated, or extended with zeros.
    pub fn in_register(&mut self, value: &Operand, bits: u8) -> Reg {
        match value.reg() {
            Some(reg) if reg.bits == bits => reg,
            Some(reg) => self.compute(&format!("cvt.u{bits}.u{}", reg.bits), bits, [reg.into()]),
            None => self.compute(&move_op(bits), bits, [value.clone()]),
        }
    }

    pub fn jump(&mut self, guard: Option<Guard>, target: Label) {
        self.push("bra", Effect::Branch, vec![Operand::Labels(vec![target])]).guard = guard;
    }

    pub fn check(&mut self, guard: Option<Guard>, test: Test) {
        self.items.push(Item::Check(Check { guard, test, place: self.place }));
    }

    pub fn require(&mut self, holds: Reg, values: &[Reg], violation: Violation) {
        self.check(None, Test::Condition { holds, values: values.into(), violation });
    }
}

pub(crate) fn move_op(bits: u8) -> String {
    if bits == 1 { "mov.pred".into() } else { format!("mov.b{bits}") }
}

pub(crate) fn space_name(space: Space) -> &'static str {
    match space {
        Space::Reg => "reg",
        Space::Const => "const",
        Space::Global => "global",
        Space::Local => "local",
        Space::Param => "param",
        Space::Shared => "shared",
        Space::Tex => "tex",
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%b{}_{}", self.bits, self.index)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "$guard_label{}", self.0)
    }
}

impl fmt::Display for VarId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "$guard_variable{}", self.0)
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}{}", if self.negated { "!" } else { "" }, self.reg)
    }
}
