//! The text of the guarded kernel's body, and how instructions and variables are written in it.

use std::fmt::{self, Write};
use std::mem::offset_of;

use cudrive_ptx::{Constant, Space};
use foldhash::HashMap;

use crate::inline::is_read_only;
use crate::ir::{Base, Effect, Inst, Kernel, Label, Operand, Reg, Role, VarId};
use crate::origin::Origins;
use crate::site::Site;
use crate::table::{ADDRESSES, Header, Layout, Mailbox, ModuleVariable};

/// The names of the two parameters that are added.
pub(super) const MAILBOX: &str = "$guard_mailbox";
pub(super) const TABLE: &str = "$guard_table";
/// Stands for the offset of the image table, until the number of ranges before it is known.
pub(super) const IMAGES: &str = "<images>";
/// Stands for `report.ptx` or a call of it, until the number of sites is known.
pub(super) const REPORT: &str = "<report>";
/// The width and the name of each register that it reads.
pub(super) const REPORT_ARGUMENTS: [(u8, &str); 7] = [
    (64, "%mailbox"),
    (64, "%launch"),
    (32, "%site"),
    (32, "%variable"),
    (64, "%first"),
    (64, "%second"),
    (64, "%third"),
];
const MAX_TEXT_BYTES: usize = 1 << 27;

/// Adds a line.
macro_rules! put {
    ($writer:expr, $($format:tt)*) => { $writer.line(format_args!($($format)*)) };
}
/// Adds an instruction with a new register of so many bits for its result, and gives that.
macro_rules! value {
    ($writer:expr, $bits:expr, $op:literal, $($sources:tt)*) => {
        $writer.compute($bits, format_args!($op), format_args!($($sources)*))
    };
}
pub(super) use {put, value};

pub(super) struct Writer<'a> {
    pub kernel: &'a mut Kernel,
    pub origins: &'a Origins,
    pub text: String,
    /// Code that runs only after a failed test, which goes after all the rest.
    pub cold: String,
    pub layout: Layout,
    pub sites: Vec<Site>,
    /// The variables whose addresses the kernel takes, in order.
    pub used: Vec<VarId>,
    /// The spaces that it makes generic addresses of.
    pub generic: Vec<Space>,
    /// The index of each of [`Layout::globals`].
    globals: HashMap<VarId, usize>,
    /// Counts the passes of loops that may wait.
    pub polls: Reg,
}

impl<'a> Writer<'a> {
    pub fn new(kernel: &'a mut Kernel, origins: &'a Origins) -> Self {
        let mut is_used: Vec<_> =
            kernel.variables.iter().map(|it| it.role == Role::ReservedShared).collect();
        let mut generic = Vec::new();
        for inst in kernel.insts() {
            if let Some(&Operand::Variable(id, _)) = inst.operands.get(1) {
                is_used[id.0 as usize] = true;
            }
            let space = inst
                .space()
                .filter(|it| inst.opcode() == "cvta" && !inst.has("to") && !generic.contains(it));
            generic.extend(space);
        }
        let used: Vec<_> = kernel.variable_ids().filter(|id| is_used[id.0 as usize]).collect();
        let (mut layout, mut globals) =
            (Layout { images: kernel.images.clone(), ..Layout::default() }, HashMap::default());
        for &id in used.iter().filter(|&&id| kernel.variable(id).role == Role::Ordinary) {
            let it = kernel.variable(id);
            let is_writable = !is_read_only(&it.symbol, it.space);
            let shared = ModuleVariable {
                symbol: it.symbol.clone(),
                bytes: it.bytes,
                align: it.align,
                is_writable,
            };
            if it.space == Space::Global {
                globals.insert(id, layout.globals.len());
                layout.globals.push(shared);
            } else if it.space == Space::Const {
                layout.constants.push((shared, id.to_string()));
            }
        }
        let (polls, (text, cold, sites)) = (kernel.reg(32), Default::default());
        Self { kernel, origins, text, cold, layout, sites, used, generic, globals, polls }
    }

    pub fn line(&mut self, line: fmt::Arguments<'_>) {
        let _ = writeln!(self.text, "\t{line}");
    }

    /// Each search names every variable, so the text can grow as the square of the kernel.
    pub fn is_too_long(&self) -> bool {
        self.text.len() + self.cold.len() > MAX_TEXT_BYTES
    }

    pub fn compute(
        &mut self,
        bits: u8,
        op: fmt::Arguments<'_>,
        sources: fmt::Arguments<'_>,
    ) -> Reg {
        let result = self.kernel.reg(bits);
        put!(self, "{op} {result}, {sources};");
        result
    }

    /// Writes code that is out of the way of the rest. It must end with a branch or an exit.
    pub fn out_of_line(&mut self, label: Label, write: impl FnOnce(&mut Self)) {
        let hot = std::mem::take(&mut self.text);
        put!(self, "{label}:");
        write(self);
        self.cold += &std::mem::replace(&mut self.text, hot);
    }

    /// Combines predicates with `and` or `or`.
    pub fn combine(&mut self, op: &str, predicates: impl IntoIterator<Item = Reg>) -> Option<Reg> {
        predicates.into_iter().reduce(|a, b| value!(self, 1, "{op}.pred", "{a}, {b}"))
    }

    pub fn never(&mut self) -> Reg {
        value!(self, 1, "setp.ne.u32", "0, 0")
    }

    pub fn table_field(&mut self, bits: u8, offset: usize) -> Reg {
        value!(self, bits, "ld.param.u{bits}", "[{TABLE}+{offset}]")
    }

    pub fn mailbox(&mut self) -> Reg {
        value!(self, 64, "ld.param.u64", "[{MAILBOX}]")
    }

    /// A variable's address in its own space, in 32 or 64 bits.
    pub fn address_of(&mut self, id: VarId, bits: u8) -> Reg {
        let variable = self.kernel.variable(id);
        let wide = match (variable.role, variable.space) {
            (Role::Ordinary, Space::Global) => {
                let offset = 8 * self.globals[&id];
                value!(self, 64, "ld.const.u64", "[{ADDRESSES}+{offset}]")
            }
            // With an address that it cannot know, the assembler leaves the variable in memory. In registers,
            // a part that was never written could have one value in a check and another in the access.
            (Role::Ordinary, Space::Local) => {
                let zero = self.table_field(32, offset_of!(Header, zero));
                let (start, zero) = (
                    value!(self, 64, "mov.u64", "{id}"),
                    value!(self, 64, "cvt.u64.u32", "{zero}"),
                );
                value!(self, 64, "add.s64", "{start}, {zero}")
            }
            (Role::GridBarrier, _) => {
                let (mailbox, flag) =
                    (self.mailbox(), self.table_field(32, offset_of!(Header, is_cooperative)));
                let barrier =
                    value!(self, 64, "add.s64", "{mailbox}, {}", offset_of!(Mailbox, grid_barrier));
                let is_cooperative = value!(self, 1, "setp.ne.u32", "{flag}, 0");
                value!(self, 64, "selp.b64", "{barrier}, 0, {is_cooperative}")
            }
            (Role::ReservedShared, _) => {
                let start = value!(self, 32, "mov.u32", "%reserved_smem_offset_1");
                value!(self, 64, "cvt.u64.u32", "{start}")
            }
            _ => value!(self, 64, "mov.u64", "{id}"),
        };
        if bits == 64 { wide } else { value!(self, 32, "cvt.u32.u64", "{wide}") }
    }

    pub fn inst(&mut self, inst: &Inst) {
        let guard = inst.guard.map(|guard| format!("{guard} ")).unwrap_or_default();
        match (&inst.operands[..], inst.effect) {
            (&[Operand::Reg(target), Operand::Variable(id, offset)], _) => {
                let (bits, start) = (target.bits, self.address_of(id, target.bits));
                put!(self, "{guard}add.s{bits} {target}, {start}, {};", Operand::from(offset));
            }
            ([index, Operand::Labels(labels)], _) => {
                let list = self.kernel.label();
                put!(self, "{list}: .branchtargets {};", List(labels));
                put!(self, "brx.idx {index}, {list};");
            }
            ([count, format, values], Effect::Print) => {
                put!(
                    self,
                    "{{ .param .b64 $guard_format; .param .b64 $guard_values; .param .b32 $guard_count;"
                );
                put!(
                    self,
                    "st.param.b64 [$guard_format], {format}; st.param.b64 [$guard_values], {values};"
                );
                put!(self, "call ($guard_count), vprintf, ($guard_format, $guard_values);");
                put!(self, "ld.param.b32 {count}, [$guard_count]; }}");
            }
            (operands, _) => put!(self, "{guard}{} {};", inst.op, List(operands)),
        }
    }
}

/// Prints with commas in between.
pub(super) struct List<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for List<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(index, it)| write!(f, "{}{it}", if index > 0 { ", " } else { "" }))
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reg(reg) => write!(f, "{reg}"),
            Self::Not(reg) => write!(f, "!{reg}"),
            Self::Selected(reg, selector) => write!(f, "{reg}.{selector}"),
            Self::Special(name) => f.write_str(name),
            &Self::Constant(Constant::Integer(value)) if value == 1 << 63 => {
                write!(f, "{value:#x}U")
            }
            &Self::Constant(Constant::Integer(value)) => write!(f, "{}", value as i64),
            Self::Constant(Constant::F32(bits)) => write!(f, "0f{bits:08X}"),
            Self::Constant(Constant::F64(bits)) => write!(f, "0d{bits:016X}"),
            Self::Address(Base::Reg(reg), 0) => write!(f, "[{reg}]"),
            Self::Address(Base::Reg(reg), offset) => write!(f, "[{reg}+{offset}]"),
            Self::Address(Base::Variable(id), offset) => write!(f, "[{id}+{offset}]"),
            Self::Address(Base::Images, offset) => write!(f, "[{TABLE}+{IMAGES}+{offset}]"),
            Self::Labels(labels) => List(labels).fmt(f),
            Self::Sink => f.write_str("_"),
            Self::Negated(inner) => write!(f, "-{inner}"),
            Self::Pair(parts) => write!(f, "{}|{}", parts[0], parts[1]),
            Self::Vector(parts) => write!(f, "{{{}}}", List(parts)),
            Self::Coordinates(parts) => write!(f, "[{}]", List(parts)),
            Self::Variable(..) | Self::Address(Base::Absolute, _) => {
                unreachable!("`confine` leaves none")
            }
        }
    }
}
