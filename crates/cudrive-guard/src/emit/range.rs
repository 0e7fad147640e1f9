//! Tests of addresses against one range, and the search among all of a launch's.

use std::collections::BTreeMap;
use std::mem::offset_of;

use cudrive_ptx::Space;

use super::writer::{TABLE, Writer, put, value};
use crate::inline::is_read_only;
use crate::ir::{Access, Reg, Role, VarId, Variable, space_name};
use crate::origin::Origin;
use crate::site::Accesses;
use crate::table::{Header, Layout, Range, Root};

/// Accesses with any address from `first` to `first + more`. `more` has 64 bits and a sign, and is within ±2^62.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub accesses: &'a Accesses,
    pub first: Reg,
    pub more: Option<Reg>,
    /// A predicate that must hold too. Passing one from test to test costs no instruction.
    pub given: Option<Reg>,
}

impl Variable {
    /// Compilers load a whole aligned vector where they need only the start of it, so ours have room for that.
    pub(crate) fn padded_bytes(&self) -> u64 {
        if self.space == Space::Global {
            self.bytes
        } else {
            self.bytes.next_multiple_of(self.align.min(16))
        }
    }
}

impl Writer<'_> {
    /// Whether the address is aligned, unless any is.
    pub(super) fn is_aligned(&mut self, address: Reg, offset: i64, align: u32) -> Option<Reg> {
        let (bits, mask) = (address.bits, i64::from(align) - 1);
        (align > 1).then(|| {
            let low = value!(self, bits, "and.b{bits}", "{address}, {mask}");
            value!(self, 1, "setp.eq.u{bits}", "{low}, {}", -offset & mask)
        })
    }

    /// Whether all of these are aligned, with one test for each alignment.
    pub(super) fn are_aligned<'a>(
        &mut self,
        accesses: impl Iterator<Item = &'a Access>,
    ) -> Option<Reg> {
        let mut unions = BTreeMap::<u32, Reg>::new();
        for &Access { address, offset, align, .. } in accesses.filter(|it| it.align > 1) {
            let low = if address.bits == 32 {
                address
            } else {
                value!(self, 32, "cvt.u32.u64", "{address}")
            };
            let low = value!(self, 32, "add.s32", "{low}, {}", offset.rem_euclid(align.into()));
            let union =
                unions.get(&align).map_or(low, |rest| value!(self, 32, "or.b32", "{rest}, {low}"));
            unions.insert(align, union);
        }
        let tests: Vec<_> = unions
            .into_iter()
            .filter_map(|(align, bits)| self.is_aligned(bits, 0, align))
            .collect();
        self.combine("and", tests)
    }

    fn compare(&mut self, relation: &str, ty: &str, a: Reg, b: Reg, given: Option<Reg>) -> Reg {
        match given {
            Some(given) => value!(self, 1, "setp.{relation}.and.{ty}", "{a}, {b}, {given}"),
            None => value!(self, 1, "setp.{relation}.{ty}", "{a}, {b}"),
        }
    }

    /// Whether the target is within one of the ranges that it most likely points into, if there are any.
    pub(super) fn is_within_origins(&mut self, target: Target<'_>) -> Option<Reg> {
        let tests: Vec<_> = (target.accesses.origins.iter())
            .filter_map(|origin| match *origin {
                Origin::Root(root) => self.is_within_root(target, root),
                Origin::Variable(id) => self.is_within_variable(target, id),
            })
            .collect();
        self.combine("or", tests)
    }

    fn may_be_global(accesses: &Accesses) -> bool {
        matches!(accesses.space, None | Some(Space::Global))
            && accesses.mode.can_reach(Space::Global)
    }

    fn end_field(accesses: &Accesses) -> usize {
        if accesses.mode.writes() {
            offset_of!(Range, write_end)
        } else {
            offset_of!(Range, read_end)
        }
    }

    fn is_within_root(&mut self, target: Target<'_>, root: Root) -> Option<Reg> {
        Self::may_be_global(target.accesses).then(|| {
            let roots = &mut self.layout.roots;
            let index = roots.iter().position(|it| *it == root).unwrap_or(roots.len());
            roots.extend((index == roots.len()).then_some(root));
            let fields = [offset_of!(Range, start), Self::end_field(target.accesses)];
            let [start, end] =
                fields.map(|field| self.table_field(64, Layout::range_offset(index) + field));
            self.is_between(target, start, end)
        })
    }

    /// For 64-bit addresses. The ends are below 2^62 and the offsets are small, so no signed sum overflows.
    fn is_between(&mut self, target: Target<'_>, start: Reg, end: Reg) -> Reg {
        let ((from, to), first) = (target.accesses.extent(), target.first);
        let least = value!(self, 64, "sub.s64", "{start}, {from}");
        let most = value!(self, 64, "sub.s64", "{end}, {to}");
        let is_above = self.compare("ge", "s64", first, least, target.given);
        let is_within = value!(self, 1, "setp.le.and.s64", "{first}, {most}, {is_above}");
        target.more.map_or(is_within, |more| {
            let last = value!(self, 64, "add.s64", "{first}, {more}");
            let is_above = value!(self, 1, "setp.ge.and.s64", "{last}, {least}, {is_within}");
            value!(self, 1, "setp.le.and.s64", "{last}, {most}, {is_above}")
        })
    }

    /// Whether an access of this space and mode may touch the variable.
    pub(super) fn may_reach(&self, accesses: &Accesses, id: VarId) -> bool {
        let it = self.kernel.variable(id);
        let is_visible = accesses
            .space
            .map_or(it.space == Space::Global || self.generic.contains(&it.space), |own| {
                own == it.space
            });
        let is_fixed = it.space == Space::Global && is_read_only(&it.symbol, it.space);
        is_visible
            && it.role != Role::Private
            && accesses.mode.can_reach(it.space)
            && !(is_fixed && accesses.mode.writes())
    }

    /// A variable's start, as an address of this space.
    pub(super) fn start_of(&mut self, id: VarId, space: Option<Space>) -> Reg {
        match (space, self.kernel.variable(id).space) {
            (_, Space::Global) => self.address_of(id, 64),
            (Some(_), _) => self.address_of(id, 32),
            (None, own) => {
                let (start, own) = (self.address_of(id, 64), space_name(own));
                value!(self, 64, "cvta.{own}.u64", "{start}")
            }
        }
    }

    /// Its size in 32 bits, or for a global variable in 64.
    pub(super) fn size_of(&mut self, id: VarId) -> Reg {
        let variable = self.kernel.variable(id);
        let (bytes, bits) =
            (variable.padded_bytes(), if variable.space == Space::Global { 64 } else { 32 });
        match variable.role {
            Role::DynamicShared => value!(self, 32, "mov.u32", "%dynamic_smem_size"),
            Role::ReservedShared => {
                let (start, end) = (
                    self.address_of(id, 32),
                    value!(self, 32, "mov.u32", "%reserved_smem_offset_end"),
                );
                value!(self, 32, "sub.u32", "{end}, {start}")
            }
            Role::GridBarrier => {
                let flag = self.table_field(32, offset_of!(Header, is_cooperative));
                value!(self, 64, "mul.wide.u32", "{flag}, {bytes}")
            }
            _ => value!(self, bits, "mov.u{bits}", "{bytes}"),
        }
    }

    pub(super) fn widened(&mut self, reg: Reg) -> Reg {
        if reg.bits == 64 { reg } else { value!(self, 64, "cvt.s64.s32", "{reg}") }
    }

    fn is_within_variable(&mut self, target: Target<'_>, id: VarId) -> Option<Reg> {
        let Target { accesses, first, more, given } = target;
        if !self.may_reach(accesses, id) {
            return None;
        }
        let (start, size) = (self.start_of(id, accesses.space), self.size_of(id));
        if first.bits == 64 {
            let size = self.widened(size);
            let end = value!(self, 64, "add.s64", "{start}, {size}");
            return Some(self.is_between(target, start, end));
        }
        // These addresses wrap at 32 bits, so the test is of the distance from the start.
        let (from, to) = accesses.extent();
        let least = value!(self, 32, "sub.s32", "{start}, {from}");
        let distance = value!(self, 32, "sub.s32", "{first}, {least}");
        let places = value!(self, 32, "sub.s32", "{size}, {}", to - from - 1);
        let places = value!(self, 32, "max.s32", "{places}, 0");
        let is_within = self.compare("lt", "u32", distance, places, given);
        Some(more.map_or(is_within, |more| {
            let [distance, places] =
                [distance, places].map(|it| value!(self, 64, "cvt.u64.u32", "{it}"));
            let last = value!(self, 64, "add.s64", "{distance}, {more}");
            value!(self, 1, "setp.lt.and.u64", "{last}, {places}, {is_within}")
        }))
    }

    /// The variables that only the device knows the addresses of.
    pub(super) fn own_variables(&self) -> Vec<VarId> {
        let is_own = |it: &Variable| {
            it.role != Role::Private && (it.space != Space::Global || it.role == Role::GridBarrier)
        };
        self.used.iter().copied().filter(|&id| is_own(self.kernel.variable(id))).collect()
    }

    /// Whether the target is within any one range that the launch may use.
    pub(super) fn search(&mut self, target: Target<'_>) -> Reg {
        let tests: Vec<_> = self
            .own_variables()
            .into_iter()
            .filter_map(|id| self.is_within_variable(target, id))
            .collect();
        let is_found = self.kernel.reg(1);
        let is_own = self.combine("or", tests).unwrap_or_else(|| self.never());
        put!(self, "mov.pred {is_found}, {is_own};");
        if Self::may_be_global(target.accesses) {
            self.layout.searches = true;
            self.search_table(target, is_found);
        }
        is_found
    }

    /// Tries each range in the table, and then bisects the sorted ones.
    fn search_table(&mut self, target: Target<'_>, is_found: Reg) {
        let [listed, sorted, bisect, last, done] = [(); 5].map(|()| self.kernel.label());
        let (step, end_field) = (size_of::<Range>(), Self::end_field(target.accesses));
        put!(self, "@{is_found} bra {done};");
        let entry = value!(self, 64, "mov.u64", "{TABLE}");
        let left = self.table_field(32, offset_of!(Header, count));
        put!(self, "{listed}: .pragma \"nounroll\";");
        let is_at_end = value!(self, 1, "setp.eq.u32", "{left}, 0");
        put!(self, "@{is_at_end} bra {sorted};");
        let start = value!(self, 64, "ld.param.u64", "[{entry}+{}]", Layout::range_offset(0));
        let end =
            value!(self, 64, "ld.param.u64", "[{entry}+{}]", Layout::range_offset(0) + end_field);
        let is_within = self.is_between(target, start, end);
        put!(self, "mov.pred {is_found}, {is_within};");
        put!(self, "add.s64 {entry}, {entry}, {step}; sub.s32 {left}, {left}, 1;");
        put!(self, "@!{is_found} bra {listed}; bra {done};");

        // The answer is among `count` ranges from `entry` on.
        put!(self, "{sorted}:");
        let entry = self.table_field(64, offset_of!(Header, sorted));
        let count = self.table_field(32, offset_of!(Header, sorted_count));
        let is_empty = value!(self, 1, "setp.eq.u32", "{count}, 0");
        put!(self, "@{is_empty} bra {done};");
        let lowest =
            value!(self, 64, "add.s64", "{}, {}", target.first, target.accesses.extent().0);
        put!(self, "{bisect}: .pragma \"nounroll\";");
        let half = value!(self, 32, "shr.u32", "{count}, 1");
        let is_last = value!(self, 1, "setp.eq.u32", "{half}, 0");
        put!(self, "@{is_last} bra {last};");
        let middle = value!(self, 64, "mad.wide.u32", "{half}, {step}, {entry}");
        let start = value!(self, 64, "ld.global.u64", "[{middle}]");
        let is_later = value!(self, 1, "setp.le.s64", "{start}, {lowest}");
        put!(
            self,
            "selp.b64 {entry}, {middle}, {entry}, {is_later}; sub.s32 {count}, {count}, {half}; bra {bisect};"
        );
        put!(self, "{last}:");
        let start = value!(self, 64, "ld.global.u64", "[{entry}]");
        let end = value!(self, 64, "ld.global.u64", "[{entry}+{end_field}]");
        let is_within = self.is_between(target, start, end);
        put!(self, "mov.pred {is_found}, {is_within};");
        put!(self, "{done}:");
    }

    /// The full test, with a search where the origins are not sure and the quick test fails.
    pub(super) fn is_granted(&mut self, target: Target<'_>) -> Reg {
        let likely = self.is_within_origins(target);
        match likely {
            _ if target.accesses.is_sure => likely.unwrap_or_else(|| self.never()),
            None => self.search(target),
            Some(likely) => {
                let (is_granted, done) =
                    (value!(self, 1, "mov.pred", "{likely}"), self.kernel.label());
                put!(self, "@{is_granted} bra {done};");
                let is_found = self.search(target);
                put!(self, "mov.pred {is_granted}, {is_found};");
                put!(self, "{done}:");
                is_granted
            }
        }
    }
}
