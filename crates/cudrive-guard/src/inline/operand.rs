//! Resolves the names in operands.

use cudrive_ptx::{Operand as Parsed, Space, Span, Variable as Declaration};

use super::scope::{Binding, Found};
use super::symbols::{Symbol, text_of};
use super::{Inliner, Result};
use crate::allowed;
use crate::ir::{Base, Label, Operand, Reg, Role, VarId, Variable};

/// No space but the global one comes near this.
const MAX_VARIABLE_BYTES: u64 = 1 << 24;

impl<'a> Inliner<'a> {
    /// New registers or a new variable for a declaration within a function.
    pub(super) fn instantiate(
        &mut self,
        name: &str,
        declaration: &Declaration,
    ) -> Result<Binding<'a>> {
        let module = self.frame().module;
        Ok(match declaration.space {
            Space::Reg if declaration.ty.is_opaque() || !declaration.dimensions.is_empty() => {
                return Err(self.refuse(format!("`{name}` is no ordinary register")));
            }
            Space::Reg => {
                let is_predicate = declaration.ty == cudrive_ptx::Type::Pred;
                let bits = if is_predicate { 1 } else { declaration.ty.size() as u8 * 8 };
                Binding::Registers((0..declaration.vector).map(|_| self.kernel.reg(bits)).collect())
            }
            // Each call has its own, so that what one is given does not blur another's origins.
            Space::Param => {
                Binding::Variable(self.new_variable(name, declaration, Space::Local)?)
            }
            Space::Local | Space::Shared => {
                Binding::Variable(self.variable(module, name, declaration)?)
            }
            _ => {
                let reason = format!(
                    "`{name}` is declared inside a function, where the driver cannot find it"
                );
                return Err(self.refuse(reason));
            }
        })
    }

    pub(super) fn new_variable(
        &mut self,
        name: &str,
        declaration: &Declaration,
        space: Space,
    ) -> Result<VarId> {
        let (bytes, align) = (declaration.size(), declaration.alignment());
        if declaration.ty.is_opaque() || matches!(space, Space::Tex | Space::Reg) {
            return Err(
                self.refuse(format!("`{name}` is a texture or surface reference, not an object"))
            );
        } else if bytes.max(align)
            > if space == Space::Global { 1 << 60 } else { MAX_VARIABLE_BYTES }
        {
            return Err(self.refuse(format!("`{name}` is too large for its state space")));
        }
        let (symbol, text) = (name.to_owned(), text_of(name, declaration));
        Ok(self.kernel.add_variable(Variable {
            symbol,
            space,
            bytes,
            align,
            role: Role::Ordinary,
            text,
        }))
    }

    /// The variable of a declaration, which every inlined copy of its function shares.
    fn variable(&mut self, module: usize, name: &str, declaration: &Declaration) -> Result<VarId> {
        let key = (module, declaration.name, name.to_owned());
        if let Some(&id) = self.variables.get(&key) {
            return Ok(id);
        }
        let id = if declaration.space == Space::Shared && declaration.is_unsized() {
            let id = self.kernel.variable_for(Role::DynamicShared, Space::Shared);
            let align = &mut self.kernel.variables[id.0 as usize].align;
            *align = declaration.alignment().max(*align);
            id
        } else {
            self.new_variable(name, declaration, declaration.space)?
        };
        self.variables.insert(key, id);
        Ok(id)
    }

    /// What a name means within the function, if the function declares it.
    pub(super) fn find_local(&mut self, name: &str) -> Result<Option<Binding<'a>>> {
        let mut scopes = self.frame().scopes.iter().enumerate().rev();
        match scopes.find_map(|(depth, scope)| Some((depth, scope.find(name)?))) {
            None => Ok(None),
            Some((_, Found::Bound(binding))) => Ok(Some(binding)),
            Some((depth, Found::Member(family))) => {
                let binding = self.instantiate(name, family)?;
                self.frame_mut().scopes[depth].bind(name, binding.clone());
                Ok(Some(binding))
            }
        }
    }

    fn name(&mut self, span: Span) -> Result<Operand> {
        let name = self.text(span);
        Ok(match self.find_local(name)? {
            Some(Binding::Registers(regs)) if regs.len() == 1 => regs[0].into(),
            Some(Binding::Registers(regs)) => {
                Operand::Vector(regs.into_iter().map(Operand::Reg).collect())
            }
            Some(Binding::Variable(id)) => Operand::Variable(id, 0),
            Some(Binding::Label(label)) => Operand::Labels(vec![label]),
            Some(Binding::Targets(list)) => {
                let mut labels = Vec::new();
                for &(name, count) in &list.targets {
                    let name = self.text(name);
                    match count {
                        None => labels.push(self.label(name)?),
                        Some(count) => (0..count).try_for_each(|index| {
                            self.label(&format!("{name}{index}")).map(|it| labels.push(it))
                        })?,
                    }
                }
                Operand::Labels(labels)
            }
            None => match self.symbols.find(self.frame().module, name) {
                Some(Symbol::Function(..)) => {
                    return Err(
                        self.refuse(format!("it takes the address of the function `{name}`"))
                    );
                }
                Some(Symbol::Variable(_, it))
                    if matches!(it.space, Space::Global | Space::Const)
                        && self.symbols.is_ambiguous(name) =>
                {
                    return Err(
                        self.refuse(format!("several of the linked programs have a `{name}`"))
                    );
                }
                Some(Symbol::Variable(module, it)) => {
                    Operand::Variable(self.variable(module, name, it)?, 0)
                }
                None if allowed::is_special_register(name) => Operand::Special(name.into()),
                None => {
                    return Err(self.refuse(format!("it uses `{name}`, which guards do not know")));
                }
            },
        })
    }

    fn label(&mut self, name: &str) -> Result<Label> {
        self.spend(1)?;
        match self.find_local(name)? {
            Some(Binding::Label(label)) => Ok(label),
            _ => Err(self.refuse(format!("`{name}` is not a label"))),
        }
    }

    pub(super) fn register(&mut self, span: Span) -> Result<Reg> {
        let reg = self.name(span)?.reg();
        reg.ok_or_else(|| self.refuse(format!("`{}` is not a register", self.text(span))))
    }

    pub(super) fn operands(&mut self, parts: &[Parsed]) -> Result<Vec<Operand>> {
        parts.iter().map(|part| self.operand(part)).collect()
    }

    pub(super) fn operand(&mut self, operand: &Parsed) -> Result<Operand> {
        self.spend(1)?;
        Ok(match *operand {
            Parsed::Name(name) => self.name(name)?,
            Parsed::Constant(constant) => Operand::Constant(constant),
            Parsed::Sink => Operand::Sink,
            Parsed::Not(name) => Operand::Not(self.register(name)?),
            Parsed::Component { name, component } => {
                let component = self.text(component);
                let axis =
                    ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|it| *it == component);
                match (self.name(name)?, axis.map(|axis| axis % 4)) {
                    (Operand::Special(name), Some(_)) => {
                        Operand::Special(format!("{name}.{component}"))
                    }
                    (Operand::Vector(parts), Some(axis)) if axis < parts.len() => {
                        parts[axis].clone()
                    }
                    (Operand::Reg(reg), None) => Operand::Selected(reg, component.into()),
                    _ => return Err(self.malformed()),
                }
            }
            Parsed::Offset { name, offset } => match self.name(name)? {
                Operand::Variable(id, _) => Operand::Variable(id, offset),
                Operand::Reg(reg) => self.sum(reg, offset.into()).into(),
                _ => return Err(self.malformed()),
            },
            Parsed::Address { base: None, offset } => Operand::Address(Base::Absolute, offset),
            Parsed::Address { base: Some(name), offset } => match self.name(name)? {
                Operand::Variable(id, _) => Operand::Address(Base::Variable(id), offset),
                Operand::Reg(reg) => Operand::Address(Base::Reg(reg), offset),
                _ => return Err(self.malformed()),
            },
            Parsed::Element { array, index, offset } => self.element(array, index, offset)?,
            Parsed::Negated(ref inner) => Operand::Negated(self.operand(inner)?.into()),
            Parsed::Pair(ref parts) => Operand::Pair(self.operands(&parts[..])?),
            Parsed::Vector(ref parts) => Operand::Vector(self.operands(parts)?),
            Parsed::Coordinates(ref parts) => Operand::Coordinates(self.operands(parts)?),
            Parsed::List(_) => return Err(self.malformed()),
        })
    }

    fn sum(&mut self, reg: Reg, other: Operand) -> Reg {
        self.kernel.compute(&format!("add.s{}", reg.bits), reg.bits, [reg.into(), other])
    }

    /// `array[index + offset]`, as an address.
    fn element(&mut self, array: Span, index: Option<Span>, offset: i64) -> Result<Operand> {
        let Operand::Variable(id, _) = self.name(array)? else { return Err(self.malformed()) };
        let name = self.text(array);
        let mut declared = self.frame().function.declared_variables();
        let own = declared.find(|it| self.text(it.name) == name);
        let declaration = match (own, self.symbols.find(self.frame().module, name)) {
            (Some(declaration), _) | (_, Some(Symbol::Variable(_, declaration))) => declaration,
            _ => return Err(self.malformed()),
        };
        let size = declaration.element_size() as i64;
        let Some(index) = index else {
            return Ok(Operand::Address(Base::Variable(id), offset.wrapping_mul(size)));
        };
        let index = self.register(index)?;
        let index = self.kernel.compute(&format!("cvt.s64.s{}", index.bits), 64, [index.into()]);
        let start = self.kernel.compute("mov.u64", 64, [Operand::Variable(id, 0)]);
        let address =
            self.kernel.compute("mad.lo.s64", 64, [index.into(), size.into(), start.into()]);
        Ok(Operand::Address(Base::Reg(address), offset.wrapping_mul(size)))
    }
}
