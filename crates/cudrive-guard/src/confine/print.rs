//! `printf`. The driver's code is given only copies that the kernel cannot reach: of the format, of the
//! arguments, and of each string. The loads that make the copies are checked like any other.

use cudrive_ptx::Space;

use super::format::{self, Argument};
use super::{Confiner, Result};
use crate::ir::{
    Base, Effect, Guard, Inst, Item, Mode, Operand, Reg, Role, VarId, Variable, Violation,
    space_name,
};

/// The longest string that is printed, unless the kernel has a longer literal.
const STRING_BYTES: usize = 255;
/// Room for 32 arguments of 8 bytes, however the driver's code reads the format.
const ARGUMENT_BYTES: u64 = 256;

impl Confiner<'_> {
    /// The format must be a literal. A compiler may have merged several calls, so each candidate gets an arm.
    pub(super) fn print(&mut self, inst: &Inst) -> Result {
        let [Operand::Reg(count), format, Operand::Reg(values)] = &inst.operands[..] else {
            unreachable!()
        };
        let literals = self.literals(format);
        if literals.is_empty() {
            return Err(self.refuse("it calls `printf` with a format that is not a literal"));
        }
        let done = self.kernel.label();
        for literal in literals {
            let (address, next) = (self.generic_address(literal, 0), self.kernel.label());
            let is_other = self.kernel.compute("setp.ne.u64", 1, [format.clone(), address.into()]);
            self.kernel.jump(Some(Guard::when(is_other)), next);
            self.print_literal(literal, *values, *count)?;
            self.kernel.jump(None, done);
            self.kernel.items.push(Item::Label(next));
        }
        self.fail(&[], Violation::Format);
        self.kernel.items.push(Item::Label(done));
        Ok(())
    }

    fn generic_address(&mut self, id: VarId, offset: usize) -> Reg {
        let own = self.kernel.compute("mov.u64", 64, [Operand::Variable(id, offset as i64)]);
        let space = space_name(self.kernel.variable(id).space);
        self.kernel.compute(&format!("cvta.{space}.u64"), 64, [own.into()])
    }

    /// The one buffer for all calls, grown to `bytes`.
    fn print_buffer(&mut self, bytes: u64) -> VarId {
        let is_it = |it: &Variable| it.role == Role::Private && it.space == Space::Local;
        let known = self.kernel.variable_ids().find(|&id| is_it(self.kernel.variable(id)));
        let id = known.unwrap_or_else(|| self.private(Space::Local, None));
        let size = &mut self.kernel.variables[id.0 as usize].bytes;
        *size = bytes.max(*size);
        id
    }

    fn private(&mut self, space: Space, text: Option<Vec<u8>>) -> VarId {
        let bytes = text.as_ref().map_or(0, |it| it.len() as u64 + 1);
        self.kernel.add_variable(Variable {
            symbol: String::new(),
            space,
            bytes,
            align: 8,
            role: Role::Private,
            text,
        })
    }

    fn checked_load(&mut self, address: Reg, offset: u32, bytes: u32) -> Result<Reg> {
        let access = self.locate(
            Some(&Operand::Address(Base::Reg(address), offset.into())),
            None,
            bytes,
            Mode::Read,
        )?;
        let (operand, value) =
            (self.check_access(None, access), self.kernel.reg((bytes as u8 * 8).max(16)));
        self.kernel.push(
            &format!("ld.u{}", bytes * 8),
            Effect::Load(None),
            vec![value.into(), operand],
        );
        Ok(value)
    }

    fn store_private(&mut self, address: Reg, offset: u32, bytes: u32, value: Operand) {
        let operands = vec![Operand::Address(Base::Reg(address), offset.into()), value];
        self.kernel.push(&format!("st.u{}", bytes * 8), Effect::Pinned, operands);
    }

    fn print_literal(&mut self, literal: VarId, values: Reg, count: Reg) -> Result {
        let text = self.kernel.variable(literal).text.as_deref().unwrap_or_default();
        let (text, arguments) = format::rewrite(text).map_err(|reason| self.refuse(reason))?;
        let literals = self.kernel.variables.iter().filter_map(|it| it.text.as_ref());
        let limit = literals.map(Vec::len).fold(STRING_BYTES, usize::max);
        let (mut offset, mut used) = (0_u32, ARGUMENT_BYTES as usize);
        let buffer = self.print_buffer(ARGUMENT_BYTES);
        let copies = self.generic_address(buffer, 0);
        for argument in arguments {
            let bytes = if let Argument::Number(bytes) = argument { bytes } else { 8 };
            offset = offset.next_multiple_of(bytes);
            let mut value = self.checked_load(values, offset, bytes)?;
            if let Argument::String(precision) = argument {
                self.print_buffer((used + limit + 1) as u64);
                let copy = self.generic_address(buffer, used);
                value =
                    self.copy_string(value, copy, precision.filter(|&it| it <= limit), limit)?;
                used += limit + 1;
            }
            self.store_private(copies, offset, bytes, value.into());
            offset += bytes;
        }
        let format = self.private(Space::Global, Some(text));
        let format = self.generic_address(format, 0);
        self.kernel.push("printf", Effect::Print, vec![count.into(), format.into(), copies.into()]);
        Ok(())
    }

    /// Copies a string to room for `limit` bytes and a NUL, and gives the pointer to print. Null stays null.
    fn copy_string(
        &mut self,
        from: Reg,
        to: Reg,
        precision: Option<usize>,
        limit: usize,
    ) -> Result<Reg> {
        let (again, end) = (self.kernel.label(), self.kernel.label());
        let length = self.kernel.compute("mov.b64", 64, [0.into()]);
        let is_null = self.kernel.compute("setp.eq.u64", 1, [from.into(), 0.into()]);
        self.kernel.jump(Some(Guard::when(is_null)), end);
        self.kernel.items.push(Item::Label(again));
        if let Some(precision) = precision {
            let is_full =
                self.kernel.compute("setp.eq.u64", 1, [length.into(), (precision as i64).into()]);
            self.kernel.jump(Some(Guard::when(is_full)), end);
        }
        let source = self.kernel.compute("add.s64", 64, [from.into(), length.into()]);
        let byte = self.checked_load(source, 0, 1)?;
        let is_nul = self.kernel.compute("setp.eq.u16", 1, [byte.into(), 0.into()]);
        self.kernel.jump(Some(Guard::when(is_nul)), end);
        let has_room =
            self.kernel.compute("setp.lt.u64", 1, [length.into(), (limit as i64).into()]);
        self.kernel.require(has_room, &[], Violation::LongString { limit });
        let target = self.kernel.compute("add.s64", 64, [to.into(), length.into()]);
        self.store_private(target, 0, 1, byte.into());
        self.kernel.push("add.s64", Effect::Pure, vec![length.into(), length.into(), 1.into()]);
        self.kernel.jump(None, again);
        self.kernel.items.push(Item::Label(end));
        let last = self.kernel.compute("add.s64", 64, [to.into(), length.into()]);
        self.store_private(last, 0, 1, 0.into());
        Ok(self.kernel.compute("selp.b64", 64, [0.into(), to.into(), is_null.into()]))
    }
}
