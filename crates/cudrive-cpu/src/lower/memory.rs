//! Loads, stores, atomics, asynchronous copies and conversions between address spaces.

use cudrive_ptx::{Constant, Operand};
use smallvec::SmallVec;

use super::Result;
use super::arithmetic::extension;
use super::builder::{Binding, Builder, Parts, Slots};
use super::operand::{Address, Base};
use crate::code::{Access, AtomicForm, Class, Fixed, Kind, MbarrierOp, Order, Slot, Space};
use crate::link::LoadError;
use crate::memory::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use crate::scalar::{Atomic, Type};

pub(super) fn parse_space(word: &str) -> Option<Space> {
    Some(match word {
        "global" => Space::Global,
        "shared" | "shared::cta" | "shared::cluster" => Space::Shared,
        "local" => Space::Local,
        "const" => Space::Const,
        "param" | "param::entry" | "param::func" => Space::Param,
        _ => return None,
    })
}

fn is_hint(word: &str) -> bool {
    word.starts_with("L1::")
        || word.starts_with("L2::")
        || matches!(word, "ca" | "cg" | "cs" | "lu" | "cv" | "wb" | "wt" | "nc")
}

impl Parts<'_, '_> {
    pub fn space(&self) -> Space {
        self.modifiers.iter().find_map(|word| parse_space(word)).unwrap_or(Space::Generic)
    }

    fn order(&self, default: Order) -> Order {
        let order = self.modifiers.iter().find_map(|word| match *word {
            "volatile" => Some(Order::Volatile),
            "relaxed" => Some(Order::Relaxed),
            "acquire" | "release" | "acq_rel" => Some(Order::Ordered),
            _ => None,
        });
        order.unwrap_or(default)
    }

    fn bypasses_l1(&self) -> bool {
        ["cg", "cv", "wt"].iter().any(|word| self.has(word))
    }

    fn vector(&self) -> usize {
        [("v2", 2), ("v4", 4), ("v8", 8)]
            .into_iter()
            .find(|(word, _)| self.has(word))
            .map_or(1, |(_, count)| count)
    }

    /// The type and number of the elements that a load or store moves.
    fn shape(&self) -> Result<(Type, usize)> {
        let mut shape = None;
        for &word in self.modifiers {
            match word {
                "b128" if self.vector() == 1 => shape = Some((Type::B64, 2)),
                "weak" | "volatile" | "relaxed" | "acquire" | "release" | "mmio" | "v2" | "v4"
                | "v8" => {}
                "cta" | "cluster" | "gpu" | "sys" | "unified" => {}
                _ if is_hint(word) || parse_space(word).is_some() => {}
                _ => {
                    shape =
                        Some((Type::parse(word).ok_or_else(|| self.unsupported())?, self.vector()))
                }
            }
        }
        shape
            .filter(|&(ty, count)| ty != Type::Pred && ty.bits() as usize * count <= 256)
            .ok_or_else(|| self.unsupported())
    }
}

impl<'a> Builder<'a, '_> {
    /// The generic address at which `space` starts.
    fn window(&self, space: Space) -> u64 {
        match space {
            Space::Generic | Space::Global => 0,
            Space::Shared => SHARED_WINDOW,
            Space::Local => LOCAL_WINDOW,
            Space::Param => PARAM_WINDOW,
            Space::Const => self.unit.program.bank().start,
        }
    }

    /// The space that an address in a register belongs to, where the instruction says `space`.
    fn space_of_value(&self, space: Space) -> Space {
        if space == Space::Param && self.has_framed_param && !self.function.is_kernel {
            Space::Local
        } else {
            space
        }
    }

    /// Global and generic addresses are given in 64 bits, and the others in either width.
    fn access(
        &mut self,
        address: Address<'a>,
        space: Space,
        ty: Type,
        order: Order,
    ) -> Result<(Access, Slot)> {
        let (space, base, offset) = match address.base {
            Base::Value(base) => (self.space_of_value(space), base, 0),
            Base::Variable(binding) => {
                let located = self.locate_variable(&binding)?;
                let is_framed_param = space == Space::Param && located.space == Space::Local;
                if space != Space::Generic && space != located.space && !is_framed_param {
                    return Err(LoadError::new(
                        "the variable is not in the state space that the instruction names",
                    ));
                }
                (located.space, located.base, located.offset)
            }
        };
        let base = if matches!(space, Space::Generic | Space::Global) {
            self.as_class(base, Class::Wide)?
        } else {
            base
        };
        let offset = address.offset.wrapping_add(offset);
        Ok((Access { space, ty, offset, order, bypasses_l1: false, origin: None }, base))
    }

    pub fn operand_access(
        &mut self,
        operand: &'a Operand,
        space: Space,
        ty: Type,
        order: Order,
    ) -> Result<(Access, Slot)> {
        let address = self.address(operand)?;
        self.access(address, space, ty, order)
    }

    /// Where each element of an access lies in a parameter of `size` bytes.
    fn parameter_offsets(
        offset: i64,
        ty: Type,
        count: usize,
        size: u64,
    ) -> Result<impl Iterator<Item = u32> + use<>> {
        let width = u64::from(ty.bits() / 8);
        let start = u64::try_from(offset)
            .ok()
            .filter(|start| start % width == 0 && start + width * count as u64 <= size);
        let start = start
            .ok_or_else(|| LoadError::new("the access is misaligned, or outside the parameter"))?;
        Ok((0..count as u64).map(move |index| (start + index * width) as u32))
    }

    pub fn load(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        let ([target, address] | [target, address, _]) = parts.operands else {
            return Err(parts.bad_operands());
        };
        let (ty, count) = parts.shape()?;
        let targets = self.targets(target, ty, count)?;
        let address = self.address(address)?;
        match &address.base {
            Base::Variable(Binding::KernelParam { offset, .. })
                if matches!(parts.space(), Space::Param | Space::Generic) =>
            {
                // Compilers load a struct's last fields with a vector that also covers its padding.
                let size = u64::from(self.unit.param_bytes).next_multiple_of(16);
                let offsets = Self::parameter_offsets(
                    address.offset.saturating_add((*offset).into()),
                    ty,
                    count,
                    size,
                )?;
                for (target, offset) in targets.into_iter().zip(offsets) {
                    let value = self.unit.fixed(Fixed::Param { offset, ty });
                    self.emit(Kind::Move, &[target], &[value]);
                }
            }
            Base::Variable(Binding::Words { words, .. }) => {
                let offsets =
                    Self::parameter_offsets(address.offset, ty, count, 8 * words.len() as u64)?;
                for (target, offset) in targets.into_iter().zip(offsets) {
                    let value =
                        self.extract(words[offset as usize / 8], Class::Wide, offset % 8 * 8, ty)?;
                    self.assign(target, value, ty)?;
                }
            }
            _ => {
                let (access, base) =
                    self.access(address, parts.space(), ty, parts.order(Order::Weak))?;
                let access = Access { bypasses_l1: parts.bypasses_l1(), ..access };
                let class = Class::of(ty);
                let outs: Slots =
                    targets
                        .iter()
                        .map(|&slot| {
                            if self.class(slot) == Some(class) {
                                slot
                            } else {
                                self.temporary(class)
                            }
                        })
                        .collect();
                self.emit(Kind::Load { access, unused: 0 }, &outs, &[base]);
                let mut widened =
                    targets.into_iter().zip(outs).filter(|(target, loaded)| target != loaded);
                widened.try_for_each(|(target, loaded)| self.assign(target, loaded, ty))?;
            }
        }
        Ok(())
    }

    pub fn store(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        let ([address, source] | [address, source, _]) = parts.operands else {
            return Err(parts.bad_operands());
        };
        let (ty, count) = parts.shape()?;
        let mut ins = self.sources(source, ty, count)?;
        let address = self.address(address)?;
        if let Base::Variable(Binding::Words { words, bytes }) = &address.base {
            let offsets =
                Self::parameter_offsets(address.offset, ty, count, 8 * words.len() as u64)?;
            for (value, offset) in ins.into_iter().zip(offsets) {
                let word = words[offset as usize / 8];
                let mut value = if ty.bits() == 64 {
                    value
                } else {
                    self.compute(&extension(ty, Class::Wide), &[value])?
                };
                if ty.bits() < 64 && (offset > 0 || u64::from(ty.bits()) < 8 * bytes) {
                    let (start, length) =
                        (self.constant((offset % 8 * 8).into()), self.constant(ty.bits().into()));
                    value = self.compute("bfi.b64", &[value, word, start, length])?;
                }
                self.emit(Kind::Move, &[word], &[value]);
            }
            return Ok(());
        }
        let (access, base) = self.access(address, parts.space(), ty, parts.order(Order::Weak))?;
        ins.insert(0, base);
        self.emit(Kind::Store(Access { bypasses_l1: parts.bypasses_l1(), ..access }), &[], &ins);
        Ok(())
    }

    pub fn atomic(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        let op = Atomic::decode(parts.modifiers).map_err(|_| parts.unsupported())?;
        let (ty, count) = (op.ty(), parts.vector());
        let (outs, operands) = match parts.operands {
            [Operand::Sink, rest @ ..] if parts.opcode == "atom" => (Slots::new(), rest),
            [target, rest @ ..] if parts.opcode == "atom" => {
                (self.targets(target, ty, count)?, rest)
            }
            all => (Slots::new(), all),
        };
        let wanted = 1 + op.operands() + usize::from(parts.has("L2::cache_hint"));
        if operands.len() != wanted
            || (count > 1 && op.operands() > 1)
            || ty.bits() as usize * count > 128
        {
            return Err(parts.bad_operands());
        }
        // Locks that are built on these often leave out their fences.
        let default =
            if parts.has("cas") || parts.has("exch") { Order::Ordered } else { Order::Relaxed };
        let (access, base) =
            self.operand_access(&operands[0], parts.space(), ty, parts.order(default))?;
        let mut ins: Slots = SmallVec::from_slice(&[base]);
        for operand in &operands[1..=op.operands()] {
            ins.extend(self.sources(operand, ty, count)?);
        }
        let form = match () {
            () if parts.has("add") && ty.is_integer() => AtomicForm::Add,
            () if parts.has("exch") => AtomicForm::Exchange,
            () if parts.has("cas") => AtomicForm::Compare,
            () if ["min", "max", "and", "or"].iter().any(|word| parts.has(word)) => {
                AtomicForm::Idempotent
            }
            () => AtomicForm::Other,
        };
        self.emit(Kind::Atomic { access, op, elements: count as u8, form }, &outs, &ins);
        Ok(())
    }

    pub fn convert_address(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        let [target, source] = parts.operands else { return Err(parts.bad_operands()) };
        let ([space, "u64"] | ["to", space, "u64" | "u32"]) = *parts.modifiers else {
            return Err(parts.unsupported());
        };
        let ty = if parts.has("u64") { Type::U64 } else { Type::U32 };
        let space = parse_space(space).ok_or_else(|| parts.unsupported())?;
        let window = self.window(self.space_of_value(space));
        let offset = if parts.has("to") { window.wrapping_neg() } else { window };
        let (target, source) = (self.target(target, ty)?, self.source(source, ty)?);
        let converted = self.offset_by(source, offset as i64, ty)?;
        self.assign(target, converted, ty)
    }

    pub fn test_space(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        let [target, source] = parts.operands else { return Err(parts.bad_operands()) };
        let (target, address) = (self.target(target, Type::Pred)?, self.source(source, Type::U64)?);
        let bank = self.unit.program.bank();
        let mut within = |start: u64, length: u64| {
            let (offset, length) = (
                self.offset_by(address, start.wrapping_neg() as i64, Type::U64)?,
                self.constant(length),
            );
            self.compute("setp.lt.u64", &[offset, length])
        };
        let result = match parts.space() {
            Space::Shared => within(SHARED_WINDOW, 1 << 32)?,
            Space::Local => within(LOCAL_WINDOW, 1 << 32)?,
            Space::Param => within(PARAM_WINDOW, 1 << 32)?,
            Space::Const => within(bank.start, bank.end - bank.start)?,
            // As on a GPU, parameters lie inside the global window, and constants do not.
            Space::Global => {
                let other = within(SHARED_WINDOW, PARAM_WINDOW - SHARED_WINDOW)?;
                let constant = within(bank.start, bank.end - bank.start)?;
                let other = self.compute("or.pred", &[other, constant])?;
                self.compute("not.pred", &[other])?
            }
            Space::Generic => return Err(parts.unsupported()),
        };
        self.assign(target, result, Type::Pred)
    }

    pub fn copy_async(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        match (parts.modifiers, parts.operands) {
            (["async", "bulk", words @ ..] | ["reduce", "async", "bulk", words @ ..], _) => {
                return self.copy_bulk(parts, words);
            }
            (["async", "commit_group"], []) => self.emit(Kind::CommitCopies, &[], &[]),
            (["async", "wait_group"], [Operand::Constant(Constant::Integer(groups))]) => {
                self.emit(Kind::WaitCopies(u32::try_from(*groups).unwrap_or(u32::MAX)), &[], &[]);
            }
            (["async", "wait_all"], []) => {
                self.emit(Kind::CommitCopies, &[], &[]);
                self.emit(Kind::WaitCopies(0), &[], &[]);
            }
            (["async", "mbarrier", "arrive", ..], [address]) => {
                let (access, base) =
                    self.operand_access(address, parts.space(), Type::B64, Order::Ordered)?;
                self.emit(
                    Kind::Mbarrier {
                        access,
                        op: MbarrierOp::CopiesDone { counts: parts.has("noinc") },
                    },
                    &[],
                    &[base],
                );
            }
            (
                ["async", "ca" | "cg", ..],
                [to, from, Operand::Constant(Constant::Integer(bytes @ (4 | 8 | 16))), rest @ ..],
            ) => {
                let (to, to_base) =
                    self.operand_access(to, Space::Shared, Type::B8, Order::Weak)?;
                let (from, from_base) =
                    self.operand_access(from, Space::Global, Type::B8, Order::Weak)?;
                let (whole, zero) = (self.constant(*bytes), self.constant(0));
                let size = match rest
                    .first()
                    .filter(|_| rest.len() > usize::from(parts.has("L2::cache_hint")))
                {
                    None => whole,
                    Some(Operand::Constant(Constant::Integer(size))) => self.constant(*size),
                    Some(operand) if self.is_predicate(operand)? => {
                        let ignore = self.source(operand, Type::Pred)?;
                        self.compute("selp.u32", &[zero, whole, ignore])?
                    }
                    Some(operand) => self.source(operand, Type::U32)?,
                };
                self.emit(
                    Kind::CopyAsync { to, from, bytes: *bytes as u8 },
                    &[],
                    &[to_base, from_base, size],
                );
            }
            (["async", "ca" | "cg", ..], _) => return Err(parts.bad_operands()),
            _ => return Err(parts.unsupported()),
        }
        Ok(())
    }

    fn is_predicate(&mut self, operand: &'a Operand) -> Result<bool> {
        let (Operand::Name(name) | Operand::Not(name), module) = (operand, self.module) else {
            return Ok(false);
        };
        Ok(matches!(
            self.lookup(&module[*name])?,
            Some(Binding::Register { ty: cudrive_ptx::Type::Pred, .. })
        ))
    }
}
