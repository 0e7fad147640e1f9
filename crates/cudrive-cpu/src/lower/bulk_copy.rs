//! `cp.async.bulk` and `cp.reduce.async.bulk` within one block's memory and global memory.

use cudrive_ptx::{Constant, Operand};

use super::Result;
use super::builder::{Builder, Parts};
use super::memory::parse_space;
use crate::code::{Kind, MbarrierOp, Order, Space};
use crate::scalar::{Atomic, Type};

const ON_MBARRIER: &str = "mbarrier::complete_tx::bytes";

impl<'a> Builder<'a, '_> {
    /// `words` are the modifiers after `bulk`.
    pub fn copy_bulk(&mut self, parts: &Parts<'a, '_>, words: &[&str]) -> Result<()> {
        match (words, parts.operands) {
            (["commit_group"], []) => self.emit(Kind::CommitBulkCopies, &[], &[]),
            (
                ["wait_group"] | ["wait_group", "read"],
                [Operand::Constant(Constant::Integer(n))],
            ) => {
                self.emit(Kind::WaitBulkCopies(u32::try_from(*n).unwrap_or(u32::MAX)), &[], &[]);
            }
            (["prefetch", "L2", ..], _) => {}
            ([to, from, rest @ ..], _) => {
                let spaces = parse_space(to).zip(parse_space(from));
                return self.transfer_bulk(parts, spaces.ok_or_else(|| parts.unsupported())?, rest);
            }
            _ => return Err(parts.unsupported()),
        }
        Ok(())
    }

    fn transfer_bulk(
        &mut self,
        parts: &Parts<'a, '_>,
        (to, from): (Space, Space),
        words: &[&str],
    ) -> Result<()> {
        let completion = match (to, from) {
            (Space::Shared, Space::Global | Space::Shared) => ON_MBARRIER,
            (Space::Global, Space::Shared) => "bulk_group",
            _ => return Err(parts.unsupported()),
        };
        let is_other = |word: &&str| ![completion, "L2::cache_hint"].contains(word);
        let mut others: Vec<&str> = words.iter().copied().filter(is_other).collect();
        let reduction = if parts.has("reduce") && from == Space::Shared {
            // `atom` has the least and greatest of halves only for vectors, which this is.
            if parts.has("f16") || parts.has("bf16") {
                others.extend(["v2", "noftz"].into_iter().filter(|word| !parts.has(word)));
            }
            let op = Atomic::decode(&others).ok().filter(|op| op.operands() == 1);
            Some(op.ok_or_else(|| parts.unsupported())?)
        } else {
            None
        };
        if !words.contains(&completion) || (reduction.is_none() && !others.is_empty()) {
            return Err(parts.unsupported());
        }
        let wanted = usize::from(to == Space::Shared) + usize::from(parts.has("L2::cache_hint"));
        let [target, source, size, rest @ ..] = parts.operands else {
            return Err(parts.bad_operands());
        };
        if rest.len() != wanted {
            return Err(parts.bad_operands());
        }
        let (to, target) = self.operand_access(target, to, Type::B8, Order::Weak)?;
        let (from, source) = self.operand_access(source, from, Type::B8, Order::Weak)?;
        let size = self.source(size, Type::U32)?;
        self.emit(Kind::CopyBulk { to, from, reduction }, &[], &[target, source, size]);
        if to.space == Space::Shared {
            let (access, base) =
                self.operand_access(&rest[0], Space::Shared, Type::B64, Order::Ordered)?;
            self.emit(Kind::Mbarrier { access, op: MbarrierOp::BulkCopyDone }, &[], &[base, size]);
        }
        Ok(())
    }
}
