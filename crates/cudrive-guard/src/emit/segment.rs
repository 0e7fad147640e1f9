//! Makes the tests of a stretch of straight code together, at its start.
//!
//! The instructions that compute the tested values move there too, with new registers for their results.
//! Where they stood, the original registers are given those results. So a test and its access use one
//! value. A load may move as well, once its own test has passed, which gives the tests *levels*: those of
//! indices, and then those of what the indices select.

use cudrive_ptx::Space;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::merge::Merged;
use super::writer::{Writer, put};
use crate::ir::{Check, Effect, Inst, Item, Reg, Test, move_op};
use crate::site::Accesses;

/// Each test holds an address in registers from the segment's start until its access. These bound that.
const MAX_TESTS: usize = 12;
const MAX_DISTANCE: usize = 256;

/// A check with the registers that it is made on.
pub(super) struct Hoisted<'a> {
    pub check: Check,
    pub accesses: Option<&'a Accesses>,
}

/// What is known of an item in a segment.
struct Fact {
    /// The level at which it could be run or tested, if it can move.
    level: Option<usize>,
    /// For each of its inputs that the segment writes, the item that does.
    inputs: SmallVec<[(Reg, usize); 3]>,
}

fn is_tested(item: &Item, merged: &Merged) -> bool {
    matches!(merged, Merged::Tested(_))
        || matches!(item, Item::Check(Check { test: Test::Condition { .. }, .. }))
}

/// The facts of the items from `start` on, as far as they make one segment.
fn plan(items: &[Item], merged: &[Merged], start: usize) -> Vec<Fact> {
    let (mut facts, mut writers) = (Vec::<Fact>::new(), HashMap::<Reg, usize>::default());
    // The spaces that have been written, where `None` stands for all.
    let (mut written, mut tests) = (Vec::<Option<Space>>::new(), 0);
    for (index, item) in items.iter().enumerate().skip(start) {
        let inputs: SmallVec<[_; 3]> =
            item.inputs().into_iter().filter_map(|reg| Some((reg, *writers.get(&reg)?))).collect();
        let ready = inputs.iter().try_fold(0, |level, &(_, at)| Some(facts[at].level?.max(level)));
        let after_test =
            |at: usize| at.checked_sub(start).map_or(Some(0), |at| Some(facts[at].level? + 1));
        let level = match item {
            _ if is_tested(item, &merged[index]) => {
                tests += 1;
                if ready.is_none() || tests > MAX_TESTS || facts.len() > MAX_DISTANCE {
                    break;
                }
                ready
            }
            Item::Inst(Inst { guard: None, effect: Effect::Pure, .. }) => ready,
            &Item::Inst(Inst { guard: None, effect: Effect::Load(space), .. }) => {
                let clashes =
                    |other: &Option<Space>| other.is_none() || space.is_none() || *other == space;
                let is_unchanged = matches!(space, Some(Space::Const | Space::Param))
                    || !written.iter().any(clashes);
                let tested = match merged[index - 1] {
                    Merged::Proved => Some(0),
                    Merged::Covered(first) => after_test(first),
                    Merged::Tested(_) => after_test(index - 1),
                    Merged::Other => None,
                };
                ready.zip(tested).filter(|_| is_unchanged).map(|(a, b)| a.max(b))
            }
            _ => None,
        };
        let results = item.results();
        writers.extend(results.iter().map(|&reg| (reg, facts.len())));
        // `mov` has no form for 8 bits.
        facts.push(Fact { level: level.filter(|_| results.iter().all(|it| it.bits != 8)), inputs });
        let space = match item.inst().map(|it| it.effect) {
            Some(Effect::Print | Effect::Ordered) => break,
            Some(Effect::Store(space)) => space,
            Some(Effect::Synchronize) => None,
            _ => continue,
        };
        written.extend((!written.contains(&space)).then_some(space));
    }
    facts
}

impl Writer<'_> {
    /// Writes the items of a block.
    pub(super) fn segments(&mut self, items: &[Item], merged: &[Merged]) {
        let mut start = 0;
        while start < items.len() && !self.is_too_long() {
            let facts = plan(items, merged, start);
            let end = start + facts.len();
            self.segment(&items[start..end], &merged[start..end], &facts);
            start = end;
        }
    }

    fn segment(&mut self, items: &[Item], merged: &[Merged], facts: &[Fact]) {
        let mut moves: Vec<_> =
            items.iter().zip(merged).map(|(item, merged)| is_tested(item, merged)).collect();
        for index in (0..items.len()).rev() {
            if moves[index] {
                facts[index].inputs.iter().for_each(|&(_, at)| moves[at] = true);
            }
        }
        let mut moved: Vec<_> = (0..items.len()).filter(|&index| moves[index]).collect();
        moved.sort_by_key(|&index| facts[index].level);
        // The new register for each result of each item that has moved.
        let mut copies = HashMap::<(Reg, usize), Reg>::default();
        for level in moved.chunk_by(|&a, &b| facts[a].level == facts[b].level) {
            let mut tests = Vec::new();
            for &index in level {
                let inputs = &facts[index].inputs;
                let mut current =
                    |reg| inputs.iter().find(|it| it.0 == reg).map_or(reg, |key| copies[key]);
                match items[index].clone() {
                    Item::Check(mut check) => {
                        check.rename(current);
                        let accesses =
                            if let Merged::Tested(it) = &merged[index] { Some(it) } else { None };
                        tests.push(Hoisted { check, accesses });
                    }
                    Item::Inst(mut inst) => {
                        inst.operands[1..].iter_mut().for_each(|it| it.rename(&mut current));
                        let mut new = |reg: Reg| {
                            *copies.entry((reg, index)).or_insert_with(|| self.kernel.reg(reg.bits))
                        };
                        inst.operands[0].rename(&mut new);
                        self.inst(&inst);
                    }
                    Item::Label(_) | Item::NoUnroll => {}
                }
            }
            self.test(&tests);
        }
        let mut is_warp_whole = false;
        for (index, item) in items.iter().enumerate() {
            let Some(inst) = item.inst() else { continue };
            if moves[index] {
                for reg in inst.results() {
                    put!(self, "{} {reg}, {};", move_op(reg.bits), copies[&(reg, index)]);
                }
                continue;
            }
            if inst.is_matrix() && !std::mem::replace(&mut is_warp_whole, true) {
                self.require_whole_warp(inst.place);
            }
            self.inst(inst);
        }
    }
}
