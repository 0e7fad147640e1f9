//! Calls, and the passing of their arguments and results.
//!
//! Both pass through pinned 64-bit slots, so direct, indirect and recursive calls are alike. A
//! caller that disagrees with its callee gets wrong numbers and nothing worse.

use cudrive_ptx::{self as ptx, Operand};
use smallvec::smallvec;

use super::builder::{Binding, Builder, Parts, Slots};
use super::builtin::builtin;
use super::{MAX_PARAMS, Result, STACK_POINTER};
use crate::code::{Access, Class, Kind, Order, Slot, Space};
use crate::link::{LoadError, bits_of};
use crate::scalar::Type;

const MAX_WORDS: usize = MAX_PARAMS.div_ceil(8) as usize;

pub(super) fn word_count(bytes: u64) -> Result<usize> {
    if bytes > MAX_PARAMS {
        return Err(LoadError::new(format!(
            "a parameter has {bytes} bytes; the limit is {MAX_PARAMS}"
        )));
    }
    Ok(bytes.div_ceil(8) as usize)
}

fn frame_word(offset: u64, index: usize) -> Access {
    Access {
        space: Space::Local,
        ty: Type::B64,
        offset: offset as i64 + 8 * index as i64,
        order: Order::Weak,
        bypasses_l1: false,
        origin: None,
    }
}

impl<'a> Builder<'a, '_> {
    fn passing_word(&mut self, index: usize) -> Result<Slot> {
        if index >= MAX_WORDS {
            return Err(LoadError::new(format!("a call passes more than {MAX_PARAMS} bytes")));
        }
        self.unit.pinned = self.unit.pinned.max(index as u32 + 2);
        Ok(STACK_POINTER + 1 + index as Slot)
    }

    /// The 64-bit words that a parameter, or a register that stands for one, holds.
    fn read_words(&mut self, binding: &Binding<'a>) -> Result<Slots> {
        match binding {
            Binding::Words { words, .. } => Ok(words.clone()),
            Binding::Register { slots, .. } => slots.iter().map(|&slot| self.widen(slot)).collect(),
            Binding::Frame { offset, variable } if variable.space == ptx::Space::Param => {
                let words = (0..word_count(variable.size())?).map(|index| {
                    let word = self.temporary(Class::Wide);
                    self.emit(
                        Kind::Load { access: frame_word(*offset, index), unused: 0 },
                        &[word],
                        &[self.frame_pointer],
                    );
                    word
                });
                Ok(words.collect())
            }
            _ => Err(LoadError::new(
                "a call's arguments must be registers, numbers or `.param` variables",
            )),
        }
    }

    fn widen(&mut self, slot: Slot) -> Result<Slot> {
        if self.class(slot) != Some(Class::Pred) {
            return self.as_class(slot, Class::Wide);
        }
        let (one, zero) = (self.constant(1), self.constant(0));
        self.compute("selp.u64", &[one, zero, slot])
    }

    /// Fills a parameter or register from the passing words, from `*next` on.
    fn receive(&mut self, binding: &Binding<'a>, next: &mut usize) -> Result<()> {
        let mut take = |builder: &mut Self| {
            *next += 1;
            builder.passing_word(*next - 1)
        };
        match binding {
            Binding::Words { words: slots, .. } | Binding::Register { slots, .. } => {
                for &slot in slots {
                    let (word, zero) = (take(self)?, self.constant(0));
                    let value = match self.class(slot) {
                        Some(Class::Pred) => self.compute("setp.ne.u64", &[word, zero])?,
                        class => self.as_class(word, class.unwrap_or(Class::Wide))?,
                    };
                    self.emit(Kind::Move, &[slot], &[value]);
                }
            }
            Binding::Frame { offset, variable } if variable.space == ptx::Space::Param => {
                for index in 0..word_count(self.frame_size(variable))? {
                    let word = take(self)?;
                    self.emit(
                        Kind::Store(frame_word(*offset, index)),
                        &[],
                        &[self.frame_pointer, word],
                    );
                }
            }
            _ => {
                return Err(LoadError::new(
                    "a call's results must go to registers or `.param` variables",
                ));
            }
        }
        Ok(())
    }

    fn pass(&mut self, words: &[Slot]) -> Result<()> {
        for (index, &word) in words.iter().enumerate() {
            let pinned = self.passing_word(index)?;
            self.emit(Kind::Move, &[pinned], &[word]);
        }
        Ok(())
    }

    fn named(&mut self, name: ptx::Span) -> Result<Binding<'a>> {
        let name = &self.module[name];
        self.lookup(name)?.ok_or_else(|| self.unknown(name))
    }

    pub fn receive_parameters(&mut self) -> Result<()> {
        let (module, function) = (self.module, self.function);
        if function.is_kernel {
            self.frame_pointer = self.constant(0);
            if function.tuning.explicit_cluster
                || function.tuning.required_cluster.is_some_and(|size| size != [1; 3])
            {
                return Err(LoadError::unsupported("clusters, which this kernel requires"));
            }
            for variable in &function.parameters {
                let offset =
                    u64::from(self.unit.param_bytes).next_multiple_of(variable.alignment());
                word_count(offset.saturating_add(variable.size()))?;
                self.unit.param_bytes = (offset + variable.size()) as u32;
                self.bind(
                    &module[variable.name],
                    Binding::KernelParam { offset: offset as u32, variable },
                );
            }
            return Ok(());
        }
        self.frame_pointer = self.temporary(Class::Wide);
        let mut next = 0;
        for variable in &function.parameters {
            let binding = self.storage(&module[variable.name], variable)?;
            self.receive(&binding, &mut next)?;
            self.bind(&module[variable.name], binding);
            self.check_size()?;
        }
        for variable in &function.returns {
            self.declare(variable)?;
            self.check_size()?;
        }
        Ok(())
    }

    /// Passes the function's results to its caller.
    pub fn pass_results(&mut self) -> Result<()> {
        let mut words = Vec::new();
        for variable in &self.function.returns {
            let binding = self.named(variable.name)?;
            words.extend(self.read_words(&binding)?);
            self.passing_word(words.len().saturating_sub(1))?;
        }
        self.pass(&words)
    }

    pub fn call(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        parts.allow("uni")?;
        let (results, rest) = match parts.operands {
            [Operand::List(results), rest @ ..] => (results.as_slice(), rest),
            rest => (&[][..], rest),
        };
        let (callee, arguments) = match rest {
            [Operand::Name(callee), Operand::List(arguments), ..] => {
                (*callee, arguments.as_slice())
            }
            [Operand::Name(callee), ..] => (*callee, &[][..]),
            _ => return Err(parts.bad_operands()),
        };
        let name = &self.module[callee];
        let binding = self.lookup(name)?;
        let definition = match binding {
            Some(Binding::Function(id)) => Some(self.unit.program.symbols.function(id)),
            _ => None,
        };
        if definition.is_some_and(|f| {
            let optional = usize::from(f.parameters.last().is_some_and(ptx::Variable::is_unsized));
            let counts = f.parameters.len() - optional..=f.parameters.len();
            f.is_kernel || !counts.contains(&arguments.len()) || f.returns.len() < results.len()
        }) {
            return Err(LoadError::new(format!(
                "the call does not match the definition of `{name}`"
            )));
        }

        let mut words = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            words.extend(match argument {
                Operand::Name(name) => {
                    self.named(*name).and_then(|binding| self.read_words(&binding))?
                }
                Operand::Constant(constant) => {
                    let ty = definition
                        .and_then(|function| Type::parse(function.parameters[index].ty.name()));
                    smallvec![self.constant(bits_of(*constant, ty.unwrap_or(Type::B64)))]
                }
                _ => return Err(parts.bad_operands()),
            });
            self.passing_word(words.len().saturating_sub(1))?;
        }
        match (binding, builtin(name)) {
            (Some(Binding::Function(id)), _) => {
                self.pass(&words)?;
                let target = Some(self.unit.number(id));
                self.emit(Kind::Call { target, saved: Box::default() }, &[], &[]);
            }
            (Some(_), _) => {
                let address = self.named_source(callee, Type::U64)?;
                self.pass(&words)?;
                self.unit.calls_pointers = true;
                self.emit(Kind::Call { target: None, saved: Box::default() }, &[], &[address]);
            }
            (None, Some((builtin, count, has_result))) => {
                let outs: Slots =
                    if has_result { smallvec![self.passing_word(0)?] } else { smallvec![] };
                self.emit(
                    Kind::Builtin(builtin),
                    &outs,
                    words.get(..count).ok_or_else(|| parts.bad_operands())?,
                );
            }
            (None, None) => return Err(self.unknown(name)),
        }

        let mut next = 0;
        for result in results {
            let Operand::Name(name) = result else { return Err(parts.bad_operands()) };
            let binding = self.named(*name)?;
            self.receive(&binding, &mut next)?;
        }
        Ok(())
    }
}
