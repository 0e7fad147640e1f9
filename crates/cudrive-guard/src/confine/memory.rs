//! Loads, stores, atomics, asynchronous copies and `mbarrier`s.

use cudrive_ptx::Space;

use super::{Confiner, Result};
use crate::allowed::{CACHING, ORDERS, SPACES, VECTORS, is_listed, size_of_type};
use crate::ir::{Access, Base, Effect, Inst, MAX_OFFSET, Mode, Operand, Role, space_name};

const ATOMICS: &str = "and or xor cas exch add inc dec min max noftz";

impl Confiner<'_> {
    /// An access of `bytes`, aligned to as many, at an operand in brackets.
    pub(super) fn locate(
        &mut self,
        operand: Option<&Operand>,
        space: Option<Space>,
        bytes: u32,
        mode: Mode,
    ) -> Result<Access> {
        let Some(&Operand::Address(base, mut offset)) = operand else {
            return Err(self.malformed());
        };
        let bits = if matches!(space, None | Some(Space::Global)) { 64 } else { 32 };
        let mut address = match base {
            Base::Reg(reg) if reg.bits == 64 || reg.bits == bits => {
                self.kernel.in_register(&reg.into(), bits)
            }
            Base::Absolute => self.kernel.in_register(&0.into(), bits),
            Base::Variable(id) if space.is_none_or(|it| it == self.kernel.variable(id).space) => {
                let own =
                    self.kernel.compute(&format!("mov.u{bits}"), bits, [Operand::Variable(id, 0)]);
                let to_generic = format!("cvta.{}.u64", space_name(self.kernel.variable(id).space));
                if space.is_none() {
                    self.kernel.compute(&to_generic, 64, [own.into()])
                } else {
                    own
                }
            }
            _ => return Err(self.malformed()),
        };
        if offset.unsigned_abs() > MAX_OFFSET as u64 {
            let far = std::mem::take(&mut offset);
            let far = if bits == 32 { (far as i32).into() } else { far };
            address =
                self.kernel.compute(&format!("add.s{bits}"), bits, [address.into(), far.into()]);
        }
        Ok(Access { address, offset, bytes, more: None, align: bytes, space, mode })
    }

    /// The one state space that an instruction names, if it names any.
    pub(super) fn only_space(&self, inst: &Inst) -> Result<Option<Space>> {
        let count = inst.modifiers().filter_map(Space::from_name).count();
        if count > 1 { Err(self.unknown(inst)) } else { Ok(inst.space()) }
    }

    /// The bytes that an instruction moves, by its one type and its vector length.
    pub(super) fn size(&self, inst: &Inst) -> Result<u32> {
        let sizes: Vec<_> = inst.modifiers().filter_map(size_of_type).collect();
        let lengths: Vec<u32> =
            inst.modifiers().filter_map(|it| it.strip_prefix('v')?.parse().ok()).collect();
        match (&sizes[..], &lengths[..]) {
            (&[size], []) => Ok(size),
            (&[size], &[length]) => Ok(size * length),
            _ => Err(self.unknown(inst)),
        }
    }

    fn is_read(&self, result: &Operand) -> bool {
        result.elements().iter().filter_map(Operand::reg).any(|it| self.read.contains(&it))
    }

    /// Makes a `red` of an `atom` where it can. The assembler does that only in a kernel with no calls.
    fn drop_unread_result(&self, inst: &mut Inst) {
        let is_plain = |word| {
            is_listed(SPACES, word)
                || is_listed("and or xor add inc dec min max noftz relaxed cta gpu sys", word)
                || size_of_type(word).is_some()
        };
        if inst.opcode() == "atom"
            && inst.modifiers().all(is_plain)
            && inst.operands.first().is_some_and(|it| it.reg().is_some() && !self.is_read(it))
        {
            inst.op.replace_range(.."atom".len(), "red");
            inst.operands.remove(0);
        }
    }

    pub(super) fn access(&mut self, mut inst: Inst) -> Result {
        drop_cache_hint(&mut inst);
        // `ldu` promises that the address is the same in all threads.
        if let Some(rest) = inst.op.strip_prefix("ldu.") {
            inst.op = format!("ld.{rest}");
        }
        self.drop_unread_result(&mut inst);
        let (mode, at) = match inst.opcode() {
            "ld" => (Mode::Read, 1),
            "st" => (Mode::Write, 0),
            "atom" => (Mode::SharedWrite, 1),
            "red" => (Mode::SharedWrite, 0),
            _ => return Err(self.unknown(&inst)),
        };
        let own = if mode == Mode::SharedWrite { ATOMICS } else { "" };
        self.allow(&inst, true, &[SPACES, VECTORS, ORDERS, CACHING, own])?;
        let (bytes, mut space) = (self.size(&inst)?, self.only_space(&inst)?);
        let is_vector = inst.modifiers().any(|it| is_listed(VECTORS, it));
        if let Some(&Operand::Address(Base::Variable(id), offset)) = inst.operands.get(at) {
            let variable = self.kernel.variable(id);
            if space.is_none() {
                inst.op
                    .insert_str(inst.opcode().len(), &format!(".{}", space_name(variable.space)));
                space = Some(variable.space);
            }
            // Compilers load a struct's last fields with a vector that also covers its padding.
            let room =
                variable.bytes.next_multiple_of(variable.align.min(16)) as i64 - i64::from(bytes);
            let is_within = (0..=room).contains(&offset) && offset % i64::from(bytes) == 0;
            if let (Role::Parameter(_), Mode::Read, Some(Space::Param)) =
                (variable.role, mode, space)
                && is_within
                && variable.align >= bytes.into()
            {
                return self.keep_with(inst, true, Effect::Pure, &[at]);
            }
        }
        // These have no form for shared memory.
        if space.is_none() && (bytes > 16 || (is_vector && mode == Mode::SharedWrite)) {
            inst.op.insert_str(inst.opcode().len(), ".global");
            space = Some(Space::Global);
        }
        let access = self.locate(inst.operands.get(at), space, bytes, mode)?;
        let is_ordered = inst.modifiers().any(|it| matches!(it, "acquire" | "release" | "acq_rel"));
        let effect = match mode {
            _ if is_ordered => Effect::Synchronize,
            Mode::Read if inst.has("volatile") || inst.has("relaxed") || inst.has("cv") => {
                Effect::Synchronize
            }
            Mode::Read if inst.has("nc") => Effect::Load(Some(Space::Const)),
            Mode::Read => Effect::Load(space),
            _ if at == 1 && self.is_read(&inst.operands[0]) => Effect::Synchronize,
            _ => Effect::Store(space),
        };
        if inst.operands.iter().any(|it| matches!(it, Operand::Variable(..))) && mode == Mode::Read
        {
            return Err(self.malformed());
        }
        inst.operands[at] = self.check_access(inst.guard, access);
        self.keep_with(inst, at == 1, effect, &[at])
    }

    pub(super) fn copy_async(&mut self, mut inst: Inst) -> Result {
        drop_cache_hint(&mut inst);
        let is_hint = |word: &&str| matches!(*word, "L2::64B" | "L2::128B" | "L2::256B");
        let words: Vec<_> = inst.modifiers().filter(|word| !is_hint(word)).collect();
        match words[..] {
            ["async", "commit_group" | "wait_group" | "wait_all"] => {
                return self.keep(inst, false, Effect::Synchronize);
            }
            ["async", "mbarrier", "arrive", ..] => return self.mbarrier(inst),
            ["async", "ca" | "cg", "shared" | "shared::cta", "global"] => {}
            _ => return Err(self.unknown(&inst)),
        }
        let (Some(bytes @ (4 | 8 | 16)), ..=4) =
            (inst.operands.get(2).and_then(Operand::integer), inst.operands.len())
        else {
            return Err(self.malformed());
        };
        let to =
            self.locate(inst.operands.first(), Some(Space::Shared), bytes as u32, Mode::Write)?;
        let mut from =
            self.locate(inst.operands.get(1), Some(Space::Global), bytes as u32, Mode::Read)?;
        // The last operand says how much of the source is read, or that none of it is.
        let mut reads = inst.guard;
        match inst.operands.get_mut(3) {
            None => {}
            Some(size) if size.integer() == Some(bytes) => {}
            Some(&mut Operand::Reg(ignore)) if ignore.bits == 1 => {
                let is_read = self.kernel.compute("not.pred", 1, [ignore.into()]);
                reads = Some(self.both(reads, is_read));
            }
            Some(&mut Operand::Not(is_read)) => reads = Some(self.both(reads, is_read)),
            Some(size) => {
                let given = self.integer(size, 32)?;
                let bounded =
                    self.kernel.compute("min.u32", 32, [given.into(), (bytes as i64).into()]);
                let is_read = self.kernel.compute("setp.ne.u32", 1, [bounded.into(), 0.into()]);
                let more = self.kernel.compute("sub.u32", 32, [bounded.into(), 1.into()]);
                (from.bytes, from.more) = (1, Some(self.kernel.in_register(&more.into(), 64)));
                (*size, reads) = (bounded.into(), Some(self.both(reads, is_read)));
            }
        }
        inst.operands[0] = self.check_access(inst.guard, to);
        inst.operands[1] = self.check_access(reads, from);
        self.keep_with(inst, false, Effect::Store(Some(Space::Shared)), &[0, 1])
    }

    pub(super) fn mbarrier(&mut self, mut inst: Inst) -> Result {
        let actions = "init inval arrive arrive_drop test_wait try_wait pending_count";
        let others = "async mbarrier noinc noComplete parity b64 shared shared::cta relaxed acquire release cta";
        self.allow(&inst, false, &[actions, others])?;
        if inst.has("pending_count") {
            return self.keep(inst, true, Effect::Pinned);
        }
        let at = usize::from(!matches!(inst.operands.first(), Some(Operand::Address(..))));
        let access =
            self.locate(inst.operands.get(at), self.only_space(&inst)?, 8, Mode::Barrier)?;
        inst.operands[at] = self.check_access(inst.guard, access);
        self.keep_with(inst, at == 1, Effect::Synchronize, &[at])
    }
}

/// Removes a cache policy, which changes no result. A made-up one is not known to be harmless.
fn drop_cache_hint(inst: &mut Inst) {
    if inst.has("L2::cache_hint") {
        inst.op = inst.op.replace(".L2::cache_hint", "");
        inst.operands.pop();
    }
}
