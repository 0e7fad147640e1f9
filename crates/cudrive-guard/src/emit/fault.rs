//! Tests that stop a thread, and the code that reports why.
//!
//! A thread that faults exits. Barriers and shuffles do not wait for such threads, and a loop that might
//! depend on one looks at the launch's mailbox now and then.
//!
//! Each site reports and exits by itself. A branch to shared code would make that
//! the only point where all paths meet, and the assembler would no longer bring a warp together sooner.

use std::mem::offset_of;

use cudrive_ptx::Space;

use super::range::Target;
use super::segment::Hoisted;
use super::writer::{REPORT, REPORT_ARGUMENTS, Writer, put, value};
use crate::ir::{Access, Reg, Test, VarId, Violation};
use crate::origin::Origin;
use crate::place::Place;
use crate::site::{Accesses, Site};
use crate::table::{Header, Mailbox};

/// A waiting thread looks for another's fault once in 2^this passes.
const POLL_BITS: u32 = 10;
/// A generic address that is further than this from every variable is taken for a global one.
const NEAR_BYTES: i64 = 1 << 20;

impl Writer<'_> {
    /// Makes these tests with one branch. Only after that does a thread work out which failed, or search for
    /// an address that is not where it was expected.
    pub(super) fn test<'a>(&mut self, tests: &[Hoisted<'a>]) {
        let mut quick = Vec::new();
        // Most tests have no predicate, and can be chained.
        let chained = |test: &Hoisted<'a>| match (&test.check.test, test.accesses, test.check.guard)
        {
            (Test::Access(access), Some(accesses), None) => Some((access.clone(), accesses)),
            _ => None,
        };
        let accesses: Vec<_> = tests.iter().filter_map(chained).map(|it| it.0).collect();
        let mut all = self.are_aligned(accesses.iter());
        for test in tests {
            let passes = match chained(test) {
                Some((Access { address, more, .. }, accesses)) => {
                    self.is_within_origins(Target { accesses, first: address, more, given: all })
                }
                None => self
                    .passes(test, Self::is_within_origins)
                    .and_then(|own| self.combine("and", all.into_iter().chain([own]))),
            };
            match passes {
                Some(_) => quick.push(test),
                None => self.stop_unless_granted(test),
            }
            all = passes.or(all);
        }
        let Some(all) = all.filter(|_| !quick.is_empty()) else { return };
        let (failed, resume) = (self.kernel.label(), self.kernel.label());
        put!(self, "@!{all} bra {failed};");
        let is_sure = quick.iter().all(|it| it.accesses.is_none_or(|it| it.is_sure));
        if !is_sure {
            put!(self, "{resume}:");
        }
        self.out_of_line(failed, |writer| {
            let mut quick: Vec<_> = quick.into_iter().map(|test| writer.disguised(test)).collect();
            let last = quick.pop_if(|_| is_sure);
            quick.iter().for_each(|test| writer.stop_unless_granted(test));
            match last {
                Some(test) => writer.stop(&test),
                None => put!(writer, "bra {resume};"),
            }
        });
    }

    /// The same test, in a form for which the assembler keeps no result of the first in a register.
    fn disguised<'a>(&mut self, test: &Hoisted<'a>) -> Hoisted<'a> {
        let mut check = test.check.clone();
        if let Test::Access(Access { address, .. }) = &mut check.test {
            let (bits, zero) = (address.bits, self.table_field(32, offset_of!(Header, zero)));
            let zero = if bits == 64 { self.widened(zero) } else { zero };
            *address = value!(self, bits, "xor.b{bits}", "{address}, {zero}");
        }
        Hoisted { check, accesses: test.accesses }
    }

    /// Whether a thread passes a test, with this way to place an address.
    fn passes(
        &mut self,
        test: &Hoisted<'_>,
        place: fn(&mut Self, Target<'_>) -> Option<Reg>,
    ) -> Option<Reg> {
        let holds = match (&test.check.test, test.accesses) {
            (&Test::Access(Access { address, offset, more, align, .. }), Some(accesses)) => {
                let is_within =
                    place(self, Target { accesses, first: address, more, given: None })?;
                let is_aligned = self.is_aligned(address, offset, align);
                self.combine("and", is_aligned.into_iter().chain([is_within]))?
            }
            (&Test::Condition { holds, .. }, _) => holds,
            (Test::Access(_), None) => unreachable!("only the first of merged checks is tested"),
        };
        Some(test.check.guard.map_or(holds, |guard| {
            let is_off = if guard.negated {
                guard.reg
            } else {
                value!(self, 1, "not.pred", "{}", guard.reg)
            };
            value!(self, 1, "or.pred", "{holds}, {is_off}")
        }))
    }

    fn stop_unless_granted(&mut self, test: &Hoisted<'_>) {
        let (failed, skip) = (self.kernel.label(), self.kernel.label());
        test.check
            .guard
            .into_iter()
            .for_each(|guard| put!(self, "{} bra {skip};", guard.opposite()));
        let passes = self.passes(test, |writer, target| Some(writer.is_granted(target)));
        put!(self, "@!{} bra {failed};", passes.expect("the full test always has a result"));
        test.check.guard.into_iter().for_each(|_| put!(self, "{skip}:"));
        self.out_of_line(failed, |writer| writer.stop(test));
    }

    fn stop(&mut self, test: &Hoisted<'_>) {
        match (&test.check.test, test.accesses) {
            (Test::Access(access), Some(accesses)) => self.stop_at_access(access, accesses),
            (Test::Condition { values, violation, .. }, _) => {
                self.stop_at(Site::Condition(test.check.place, violation.clone()), None, values);
            }
            (Test::Access(_), None) => unreachable!("only the first of merged checks is tested"),
        }
    }

    fn stop_at_access(&mut self, access: &Access, accesses: &Accesses) {
        let bits = access.address.bits;
        let lowest =
            value!(self, bits, "add.s{bits}", "{}, {}", access.address, accesses.extent().0);
        let lowest = self.widened(lowest);
        let mut candidates = self.locatable(access.space);
        candidates
            .retain(|&id| !accesses.is_sure || accesses.origins.contains(&Origin::Variable(id)));
        let (variable, start) = self.locate(lowest, access.space, &candidates);
        let values = Vec::from_iter([lowest, start].into_iter().chain(access.more));
        self.stop_at(Site::Accesses(accesses.clone()), Some(variable), &values);
    }

    fn stop_at(&mut self, site: Site, variable: Option<Reg>, values: &[Reg]) {
        self.sites.push(site);
        let (mailbox, launch) = (self.mailbox(), self.table_field(64, offset_of!(Header, launch)));
        let (site, or_zero) =
            (self.sites.len(), |reg: Option<&Reg>| reg.map_or("0".into(), Reg::to_string));
        let [a, b, c] = [0, 1, 2].map(|index| or_zero(values.get(index)));
        let values = [
            mailbox.to_string(),
            launch.to_string(),
            site.to_string(),
            or_zero(variable.as_ref()),
            a,
            b,
            c,
        ];
        put!(self, "{{");
        for ((bits, name), value) in REPORT_ARGUMENTS.iter().zip(values) {
            put!(self, ".reg .b{bits} {name}; mov.b{bits} {name}, {value};");
        }
        put!(self, "{REPORT} }}");
    }

    /// The device's own variables that an address of this space can name.
    fn locatable(&self, space: Option<Space>) -> Vec<VarId> {
        let mut own = self.own_variables();
        own.retain(|&id| {
            let own = self.kernel.variable(id).space;
            own != Space::Global && space.map_or(self.generic.contains(&own), |it| it == own)
        });
        own
    }

    /// A matrix instruction is undefined in a warp that has lost a lane, so the others stop too.
    pub(super) fn require_whole_warp(&mut self, place: Place) {
        let (always, failed) = (value!(self, 1, "setp.eq.u32", "0, 0"), self.kernel.label());
        let lanes = value!(self, 32, "vote.sync.ballot.b32", "{always}, -1");
        let is_partial = value!(self, 1, "setp.ne.u32", "{lanes}, -1");
        put!(self, "@{is_partial} bra {failed};");
        self.out_of_line(failed, |it| {
            it.stop_at(Site::Condition(place, Violation::PartOfWarp), None, &[])
        });
    }

    pub(super) fn leave_after_others_fault(&mut self) {
        let (polls, look, resume) = (self.polls, self.kernel.label(), self.kernel.label());
        put!(self, "add.s32 {polls}, {polls}, {};", 1 << (32 - POLL_BITS));
        let is_due = value!(self, 1, "setp.eq.u32", "{polls}, 0");
        put!(self, "@{is_due} bra {look};");
        put!(self, "{resume}:");
        self.out_of_line(look, |writer| {
            let mailbox = writer.mailbox();
            let claim = value!(
                writer,
                32,
                "ld.volatile.global.u32",
                "[{mailbox}+{}]",
                offset_of!(Mailbox, claim)
            );
            let is_claimed = value!(writer, 1, "setp.ne.u32", "{claim}, 0");
            put!(writer, "@{is_claimed} exit; bra {resume};");
        });
    }

    /// Which of the variables an address is nearest to, plus one or else 0, and where that starts.
    fn locate(&mut self, address: Reg, space: Option<Space>, candidates: &[VarId]) -> (Reg, Reg) {
        let (variable, start) =
            (value!(self, 32, "mov.b32", "0"), value!(self, 64, "mov.b64", "0"));
        let least =
            value!(self, 64, "mov.b64", "{}", if space.is_none() { NEAR_BYTES } else { i64::MAX });
        for &id in candidates {
            let (first, size) = (self.start_of(id, space), self.size_of(id));
            let (first, size) = (self.widened(first), self.widened(size));
            if space.is_some() && candidates.len() == 1 {
                return (value!(self, 32, "mov.b32", "{}", id.0 + 1), first);
            }
            let before = value!(self, 64, "sub.s64", "{first}, {address}");
            let end = value!(self, 64, "add.s64", "{before}, {size}");
            let after = value!(self, 64, "sub.s64", "1, {end}");
            let distance = value!(self, 64, "max.s64", "{before}, {after}");
            let is_nearer = value!(self, 1, "setp.lt.s64", "{distance}, {least}");
            put!(self, "selp.b64 {least}, {distance}, {least}, {is_nearer};");
            put!(self, "selp.b64 {start}, {first}, {start}, {is_nearer};");
            put!(self, "selp.b32 {variable}, {}, {variable}, {is_nearer};", id.0 + 1);
        }
        (variable, start)
    }
}
