//! Passes each instruction through the allowlist, and puts a check before whatever could reach outside.
//!
//! Afterwards each instruction has its true effect and results, and each address is a register plus a
//! bounded offset, which the check before it names too. The exceptions are loads of the kernel's parameters
//! that lie within them, and accesses to the pass's own variables.

mod format;
mod image;
mod matrix;
mod memory;
mod print;

use cudrive_ptx::Space;
use foldhash::{HashMap, HashSet};

pub(crate) use self::image::COORDINATE_BITS;
use crate::allowed::{self, is_listed};
use crate::ir::{
    Access, Base, Effect, Guard, Inst, Item, Kernel, Operand, Reg, Role, Test, VarId, Violation,
};
use crate::place::Refusal;
use crate::table::Mailbox;

type Result<T = ()> = std::result::Result<T, Refusal>;

struct Confiner<'a> {
    kernel: &'a mut Kernel,
    /// What `mov`, `cvta` and `selp` may put in each register.
    copies: HashMap<Reg, Vec<Operand>>,
    /// The registers that something may read.
    read: HashSet<Reg>,
}

pub(crate) fn confine(kernel: &mut Kernel) -> Result {
    let items = std::mem::take(&mut kernel.items);
    let (mut copies, mut read) = (HashMap::<_, Vec<_>>::default(), HashSet::default());
    for inst in items.iter().filter_map(Item::inst) {
        if let ("mov" | "cvta" | "selp", [Operand::Reg(target), sources @ ..]) =
            (inst.opcode(), &inst.operands[..])
        {
            copies.entry(*target).or_default().extend_from_slice(sources);
        }
        read.extend(Inst { has_result: inst.opcode() == "atom", ..inst.clone() }.inputs());
    }
    let mut confiner = Confiner { kernel, copies, read };
    for item in items {
        match item {
            Item::Inst(inst) => confiner.instruction(inst)?,
            other => confiner.kernel.items.push(other),
        }
    }
    Ok(())
}

impl Confiner<'_> {
    fn refuse(&self, reason: impl Into<String>) -> Refusal {
        self.kernel.places.refuse(self.kernel.place, reason)
    }

    fn unknown(&self, inst: &Inst) -> Refusal {
        self.refuse(format!("it uses `{}`, which guards cannot confine", inst.op))
    }

    fn malformed(&self) -> Refusal {
        self.refuse("it has an instruction whose operands do not fit")
    }

    /// Refuses a modifier that is in none of the lists, and is no type if `types` are allowed.
    fn allow(&self, inst: &Inst, types: bool, lists: &[&str]) -> Result {
        let is_allowed = |word| {
            lists.iter().any(|list| is_listed(list, word))
                || (types && allowed::size_of_type(word).is_some())
        };
        if inst.modifiers().all(is_allowed) { Ok(()) } else { Err(self.unknown(inst)) }
    }

    fn instruction(&mut self, mut inst: Inst) -> Result {
        self.kernel.place = inst.place;
        match inst.opcode() {
            opcode if allowed::is_hint(opcode) => Ok(()),
            opcode if allowed::is_arithmetic(opcode) => self.arithmetic(inst),
            "cvta" | "isspacep" => {
                self.allow(&inst, true, &[allowed::SPACES, "to"])?;
                self.arithmetic(inst)
            }
            // No policy reaches an access, since a made-up one is not known to be harmless.
            "createpolicy" if !inst.operands.is_empty() => {
                inst.operands.splice(1.., [0.into()]);
                self.arithmetic(Inst { op: "mov.b64".into(), ..inst })
            }
            "ld" | "ldu" | "st" | "atom" | "red" => self.access(inst),
            "cp" => self.copy_async(inst),
            "mbarrier" => self.mbarrier(inst),
            "bar" | "barrier" if !inst.has("warp") => self.barrier(inst),
            "membar" | "fence" => {
                self.allow(
                    &inst,
                    false,
                    &["gl cta gpu sys sc acq_rel acquire release proxy alias async"],
                )?;
                self.keep(inst, false, Effect::Synchronize)
            }
            "griddepcontrol" => self.keep(inst, false, Effect::Ordered),
            "nanosleep" => self.keep(inst, false, Effect::Pinned),
            "exit" if inst.operands.is_empty() => self.keep(inst, false, Effect::Exit),
            "bra" => match &inst.operands[..] {
                // `.uni` would be a promise that nothing checks.
                [Operand::Labels(labels)] if labels.len() == 1 => {
                    self.kernel.jump(inst.guard, labels[0]);
                    Ok(())
                }
                _ => Err(self.malformed()),
            },
            _ => self.unconditionally(inst),
        }
    }

    /// Handles an instruction whose checks take no predicate, with a branch around it if it has one.
    fn unconditionally(&mut self, mut inst: Inst) -> Result {
        let skip = self.kernel.label();
        inst.guard.take().into_iter().for_each(|it| self.kernel.jump(Some(it.opposite()), skip));
        match inst.opcode() {
            opcode if allowed::is_collective(opcode) => {
                if inst.has("sync") && !inst.is_matrix() {
                    self.require_own_lane(&inst)?;
                }
                self.keep(inst, true, Effect::Collective)?
            }
            "bar" | "barrier" => {
                self.allow(&inst, false, &["warp sync"])?;
                self.require_own_lane(&inst)?;
                self.keep(inst, false, Effect::Synchronize)?
            }
            "ldmatrix" | "stmatrix" => self.matrix_rows(inst)?,
            "wmma" => self.wmma(inst)?,
            "tex" | "tld4" | "txq" | "suld" | "sust" | "sured" | "suq" => self.image(inst)?,
            "brx" => self.switch(inst)?,
            "printf" if inst.effect == Effect::Print => self.print(&inst)?,
            "trap" | "brkpt" => self.fail(&[], Violation::Trap),
            "assert fail" => self.assertion(&inst),
            _ => return Err(self.unknown(&inst)),
        }
        self.kernel.items.push(Item::Label(skip));
        Ok(())
    }

    /// Adds an instruction that has no address.
    fn keep(&mut self, inst: Inst, has_result: bool, effect: Effect) -> Result {
        self.keep_with(inst, has_result, effect, &[])
    }

    /// Adds an instruction whose operands with these indices have been checked. No other may reach memory.
    fn keep_with(
        &mut self,
        mut inst: Inst,
        has_result: bool,
        effect: Effect,
        checked: &[usize],
    ) -> Result {
        let is_move = inst.opcode() == "mov" && inst.operands.len() == 2;
        for (index, operand) in inst.operands.iter_mut().enumerate() {
            if checked.contains(&index) {
                continue;
            }
            let is_result = has_result && index == 0;
            if let Operand::Variable(id, offset) = *operand
                && !is_result
                && !is_move
            {
                *operand =
                    self.kernel.compute("mov.u64", 64, [Operand::Variable(id, offset)]).into();
            }
            let is_address_taken =
                is_move && !is_result && matches!(operand, Operand::Variable(..));
            if !is_address_taken && !is_plain(operand, is_result) {
                return Err(self.malformed());
            }
        }
        if has_result && inst.operands.is_empty() {
            return Err(self.malformed());
        }
        self.kernel.items.push(Item::Inst(Inst { has_result, effect, ..inst }));
        Ok(())
    }

    fn arithmetic(&mut self, mut inst: Inst) -> Result {
        let mut is_pinned = inst.has("cc") || matches!(inst.opcode(), "addc" | "subc" | "madc");
        for operand in &mut inst.operands {
            operand.visit_mut(&mut |part| match part {
                Operand::Special(name) if name.starts_with("%envreg") => {
                    *part = self.grid_barrier(name == "%envreg1").into();
                }
                Operand::Special(name) if name.starts_with("%reserved_smem") => {
                    self.kernel.variable_for(Role::ReservedShared, Space::Shared);
                }
                Operand::Special(name) => is_pinned |= allowed::is_changing(name),
                // As a result, it leaves part of the register as it was.
                Operand::Selected(..) => is_pinned = true,
                _ => {}
            });
        }
        if let ("mov", [target, Operand::Variable(id, _)]) = (inst.opcode(), &inst.operands[..]) {
            let least = if self.kernel.variable(*id).space == Space::Global { 64 } else { 32 };
            if !target.reg().is_some_and(|reg| (least..=64).contains(&reg.bits)) {
                return Err(self.malformed());
            }
        }
        self.keep(inst, true, if is_pinned { Effect::Pinned } else { Effect::Pure })
    }

    /// A half of the address of a cooperative grid's barrier. The driver's own lies in memory that we know
    /// nothing of, and that a fault would leave half counted, so the launch's mailbox has one instead.
    fn grid_barrier(&mut self, high: bool) -> Reg {
        let barrier = self.kernel.variable_for(Role::GridBarrier, Space::Global);
        self.kernel.variables[barrier.0 as usize].bytes = Mailbox::GRID_BARRIER_BYTES;
        let address = self.kernel.compute("mov.u64", 64, [Operand::Variable(barrier, 0)]);
        let half =
            self.kernel.compute("shr.u64", 64, [address.into(), (32 * i64::from(high)).into()]);
        self.kernel.in_register(&half.into(), 32)
    }

    fn barrier(&mut self, mut inst: Inst) -> Result {
        self.allow(&inst, false, &["cta sync red aligned popc and or u32 pred"])?;
        let has_result = inst.has("red");
        if inst.operands.len() != if has_result { 3 } else { 1 } {
            let reason =
                "it waits at a barrier for a count of threads, which would hang after a fault";
            return Err(self.refuse(reason));
        }
        let id = &mut inst.operands[usize::from(has_result)];
        if id.integer().is_none() {
            let any = self.integer(id, 32)?;
            *id = self.kernel.compute("and.b32", 32, [any.into(), 15.into()]).into();
        }
        self.keep(inst, has_result, Effect::Synchronize)
    }

    /// A GPU ends the context if the mask of a `.sync`, which is its last operand, leaves out the thread's lane.
    fn require_own_lane(&mut self, inst: &Inst) -> Result {
        let mask = inst.operands.last().ok_or_else(|| self.malformed())?;
        if mask.integer().is_some_and(|it| it as u32 == u32::MAX) {
            return Ok(());
        }
        let mask = self.integer(mask, 32)?;
        let lane = self.kernel.compute("mov.u32", 32, [Operand::Special("%lanemask_eq".into())]);
        let own = self.kernel.compute("and.b32", 32, [mask.into(), lane.into()]);
        let is_named = self.kernel.compute("setp.eq.u32", 1, [own.into(), lane.into()]);
        let values = [mask, lane].map(|it| self.kernel.in_register(&it.into(), 64));
        self.kernel.require(is_named, &values, Violation::MaskWithoutLane);
        Ok(())
    }

    /// An integer operand in a register of 32 or 64 bits.
    fn integer(&mut self, operand: &Operand, bits: u8) -> Result<Reg> {
        match operand {
            Operand::Reg(Reg { bits: 16..=64, .. }) => {}
            _ if operand.integer().is_some() => {}
            _ => return Err(self.malformed()),
        }
        Ok(self.kernel.in_register(operand, bits))
    }

    fn switch(&mut self, inst: Inst) -> Result {
        let [index, Operand::Labels(labels)] = &inst.operands[..] else {
            return Err(self.malformed());
        };
        let (index, targets) = (self.integer(index, 32)?, labels.len());
        let is_within =
            self.kernel.compute("setp.lt.u32", 1, [index.into(), (targets as i64).into()]);
        let value = self.kernel.in_register(&index.into(), 64);
        self.kernel.require(is_within, &[value], Violation::BranchIndex { targets });
        self.kernel.push(
            "brx.idx",
            Effect::Branch,
            vec![index.into(), Operand::Labels(labels.clone())],
        );
        Ok(())
    }

    /// A fault that happens whenever this point is reached.
    fn fail(&mut self, values: &[Reg], violation: Violation) {
        let never = self.kernel.compute("setp.ne.u32", 1, [0.into(), 0.into()]);
        self.kernel.require(never, values, violation);
        self.kernel.push("exit", Effect::Exit, Vec::new());
    }

    fn assertion(&mut self, inst: &Inst) {
        let [message, file, line, function] = &inst.operands[..] else { unreachable!() };
        let [file, function] = [file, function].map(|it| match self.literals(it)[..] {
            [only] => Some(only),
            _ => None,
        });
        let values = [message, line].map(|it| self.kernel.in_register(it, 64));
        self.fail(&values, Violation::Assertion { file, function });
    }

    /// The string literals whose addresses are copied into the operand.
    fn literals(&self, operand: &Operand) -> Vec<VarId> {
        let (mut pending, mut seen, mut found) = (vec![operand], HashSet::default(), Vec::new());
        while let Some(operand) = pending.pop() {
            match *operand {
                Operand::Reg(reg) if seen.insert(reg) => {
                    pending.extend(self.copies.get(&reg).into_iter().flatten())
                }
                Operand::Variable(id, 0)
                    if self.kernel.variable(id).text.is_some() && !found.contains(&id) =>
                {
                    found.push(id);
                }
                _ => {}
            }
        }
        found
    }

    /// A guard that holds where both of these do.
    fn both(&mut self, guard: Option<Guard>, predicate: Reg) -> Guard {
        let Some(Guard { mut reg, negated }) = guard else { return Guard::when(predicate) };
        if negated {
            reg = self.kernel.compute("not.pred", 1, [reg.into()]);
        }
        Guard::when(self.kernel.compute("and.pred", 1, [reg.into(), predicate.into()]))
    }

    fn check_access(&mut self, guard: Option<Guard>, access: Access) -> Operand {
        let operand = Operand::Address(Base::Reg(access.address), access.offset);
        self.kernel.check(guard, Test::Access(access));
        operand
    }
}

/// Whether it is made of registers and numbers alone.
fn is_plain(operand: &Operand, is_result: bool) -> bool {
    let mut is_plain = true;
    operand.visit(&mut |part| {
        is_plain &= match part {
            Operand::Reg(_)
            | Operand::Selected(..)
            | Operand::Sink
            | Operand::Pair(_)
            | Operand::Vector(_) => true,
            Operand::Special(name) => !is_result && !name.starts_with("%envreg"),
            Operand::Not(_) | Operand::Constant(_) | Operand::Negated(_) => !is_result,
            Operand::Variable(..)
            | Operand::Address(..)
            | Operand::Labels(_)
            | Operand::Coordinates(_) => false,
        }
    });
    is_plain
}
