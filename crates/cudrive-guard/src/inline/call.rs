//! Calls: a function's body is inlined, and `vprintf` and `__assertfail` become instructions.

use cudrive_ptx::{Function, Operand as Parsed, Space, Variable as Declaration};

use super::scope::{Binding, Scope};
use super::symbols::Symbol;
use super::{Inliner, Result};
use crate::ir::{Base, Effect, Operand, Reg, VarId, move_op};

/// The most calls that may be open at once.
const MAX_DEPTH: usize = 128;

impl<'a> Inliner<'a> {
    /// Starts an unconditional call.
    pub(super) fn call(&mut self, operands: &'a [Parsed]) -> Result<()> {
        let (results, rest) = match operands {
            [Parsed::List(results), rest @ ..] => (&results[..], rest),
            rest => (&[][..], rest),
        };
        let (name, arguments) = match rest {
            [Parsed::Name(name)] => (self.text(*name), &[][..]),
            [Parsed::Name(name), Parsed::List(arguments)] => (self.text(*name), &arguments[..]),
            _ => return Err(self.refuse("it calls a function through a pointer")),
        };
        let symbol = self.symbols.find(self.frame().module, name);
        let (None, Some(Symbol::Function(module, function))) = (self.find_local(name)?, symbol)
        else {
            return Err(self.refuse("it calls a function through a pointer"));
        };
        let (results, arguments) = (self.operands(results)?, self.operands(arguments)?);
        match (name, &arguments[..]) {
            _ if function.body.is_some() && !function.is_kernel => {
                self.enter(module, function, &results, &arguments)
            }
            ("vprintf", [format, values]) => {
                let [format, values] = [format, values].map(|it| self.value_of(it, 64).into());
                let count = self.kernel.reg(32);
                self.kernel.push("printf", Effect::Print, vec![count.into(), format, values]);
                results.iter().try_for_each(|result| self.give(result, &[count]))
            }
            ("__assertfail" | "__assert_fail", [message, file, line, function, ..]) => {
                let values = [(message, 64), (file, 64), (line, 32), (function, 64)];
                let operands = values.map(|(it, bits)| self.value_of(it, bits).into());
                // A word that no PTX can have as an opcode.
                self.kernel.push("assert fail", Effect::Exit, operands.into());
                Ok(())
            }
            ("malloc" | "free", _) => Err(self.refuse(format!("it calls `{name}`"))),
            _ if name.trim_start_matches('_').starts_with("cuda") => {
                Err(self.refuse(format!("it calls `{name}`, of CUDA's device runtime")))
            }
            _ => Err(self.refuse(format!("it calls `{name}`, whose PTX is not in the module"))),
        }
    }

    fn value_of(&mut self, argument: &Operand, bits: u8) -> Reg {
        let Operand::Variable(id, _) = *argument else {
            return self.kernel.in_register(argument, bits);
        };
        let value = self.kernel.reg(bits);
        self.load(value, id);
        value
    }

    fn load(&mut self, target: Reg, id: VarId) {
        let operands = vec![target.into(), Operand::Address(Base::Variable(id), 0)];
        self.kernel.push(&format!("ld.b{}", target.bits), Effect::Pure, operands);
    }

    fn store(&mut self, id: VarId, value: Operand, bits: u64) {
        let operands = vec![Operand::Address(Base::Variable(id), 0), value];
        self.kernel.push(&format!("st.b{bits}"), Effect::Pinned, operands);
    }

    /// Puts the registers' values where a caller wants a result.
    fn give(&mut self, result: &Operand, values: &[Reg]) -> Result<()> {
        match (result, values) {
            (&Operand::Variable(id, _), &[value]) => {
                self.store(id, value.into(), value.bits.into())
            }
            (Operand::Sink, _) => {}
            _ if result.elements().len() != values.len() => return Err(self.malformed()),
            _ => {
                for (target, &value) in result.elements().iter().zip(values) {
                    self.kernel.push(
                        &move_op(value.bits),
                        Effect::Pure,
                        vec![target.clone(), value.into()],
                    );
                }
            }
        }
        Ok(())
    }

    fn enter(
        &mut self,
        module: usize,
        function: &'a Function,
        results: &[Operand],
        arguments: &[Operand],
    ) -> Result<()> {
        if self.frames.iter().any(|frame| std::ptr::eq(frame.function, function)) {
            return Err(self.refuse("it is recursive, so its stack has no bound"));
        } else if self.frames.len() > MAX_DEPTH {
            return Err(self.refuse(format!("its calls nest more than {MAX_DEPTH} deep")));
        } else if (results.len(), arguments.len())
            != (function.returns.len(), function.parameters.len())
        {
            return Err(self.malformed());
        }
        let (mut scope, mut copies) = (Scope::default(), Vec::new());
        let formals = function.returns.iter().chain(&function.parameters);
        for (index, (formal, actual)) in formals.zip(results.iter().chain(arguments)).enumerate() {
            let name = &self.modules[module][formal.name];
            let binding = match *actual {
                // The two names are one variable. Its accesses are checked against the caller's size.
                Operand::Variable(id, 0)
                    if formal.space == Space::Param
                        && self.kernel.variable(id).space == Space::Local =>
                {
                    Binding::Variable(id)
                }
                _ if index < results.len() => {
                    let binding = self.instantiate(name, formal)?;
                    copies.push((actual.clone(), binding.clone()));
                    binding
                }
                _ => self.pass(name, formal, actual)?,
            };
            scope.bind(name, binding);
        }
        self.push_frame(module, function, scope, copies);
        Ok(())
    }

    /// Copies an argument into a new parameter.
    fn pass(&mut self, name: &str, formal: &Declaration, actual: &Operand) -> Result<Binding<'a>> {
        let binding = self.instantiate(name, formal)?;
        match (&binding, actual) {
            (Binding::Registers(regs), &Operand::Variable(id, _)) if regs.len() == 1 => {
                self.load(regs[0], id)
            }
            (Binding::Registers(regs), _) if regs.len() == actual.elements().len() => {
                regs.iter()
                    .zip(actual.elements())
                    .for_each(|(&reg, it)| self.kernel.assign(reg, it.clone()));
            }
            (&Binding::Variable(id), Operand::Reg(_) | Operand::Constant(_)) => {
                self.store(id, actual.clone(), formal.size() * 8);
            }
            _ => return Err(self.malformed()),
        }
        Ok(binding)
    }

    /// Copies a result out of a function that has ended.
    pub(super) fn take_result(&mut self, actual: &Operand, formal: &Binding<'a>) -> Result<()> {
        match (formal, actual) {
            (Binding::Registers(regs), _) => return self.give(actual, regs),
            (&Binding::Variable(id), &Operand::Reg(reg)) => self.load(reg, id),
            (_, Operand::Sink) => {}
            _ => return Err(self.malformed()),
        }
        Ok(())
    }
}
