//! Basic blocks, and the registers that must start as zero.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::writer::{Writer, put, value};
use crate::ir::{Effect, Inst, Item, Label, Operand, Reg};

/// Control enters only at its start, and leaves only at its end.
#[derive(Default)]
pub(super) struct Block {
    pub labels: Vec<Label>,
    pub items: Vec<Item>,
}

fn targets(item: &Item) -> &[Label] {
    match item.inst().and_then(|inst| inst.operands.last()) {
        Some(Operand::Labels(labels)) => labels,
        _ => &[],
    }
}

/// The instruction and its target, if it is a `bra`.
pub(super) fn as_jump(item: &Item) -> Option<(&Inst, Label)> {
    item.inst().filter(|inst| inst.op == "bra").map(|inst| (inst, targets(item)[0]))
}

/// Drops jumps to the next instruction and labels that nothing names, so that blocks are as long as can be.
fn straighten(items: Vec<Item>) -> Vec<Item> {
    let (mut kept, mut next) = (Vec::new(), HashSet::default());
    for item in items.into_iter().rev() {
        match item {
            Item::Label(label) => _ = next.insert(label),
            _ if as_jump(&item).is_some_and(|(_, target)| next.contains(&target)) => continue,
            _ => next.clear(),
        }
        kept.push(item);
    }
    let named: HashSet<Label> = kept.iter().flat_map(targets).copied().collect();
    kept.retain(|item| !matches!(item, Item::Label(label) if !named.contains(label)));
    kept.reverse();
    kept
}

pub(super) fn split(items: Vec<Item>) -> Vec<Block> {
    let (mut blocks, mut open) = (Vec::<Block>::new(), Block::default());
    for mut item in straighten(items) {
        if let Item::Label(label) = item {
            blocks.extend((!open.items.is_empty()).then(|| std::mem::take(&mut open)));
            open.labels.push(label);
            continue;
        }
        // `@p bra out; bra top` becomes `@!p bra top; bra out`, which is the form of a counted loop.
        if let (Some(before), true) =
            (blocks.last_mut(), open.items.is_empty() && open.labels.is_empty())
            && as_jump(&item)
                .is_some_and(|(it, target)| it.guard.is_none() && before.labels.contains(&target))
            && let (Some(Item::Inst(first)), Item::Inst(second)) =
                (before.items.last_mut(), &mut item)
            && let (Some(guard), "bra") = (first.guard, &*first.op)
        {
            std::mem::swap(&mut first.operands, &mut second.operands);
            first.guard = Some(guard.opposite());
        }
        let leaves =
            item.inst().is_some_and(|it| matches!(it.effect, Effect::Branch | Effect::Exit));
        open.items.push(item);
        blocks.extend(leaves.then(|| std::mem::take(&mut open)));
    }
    blocks.push(open);
    blocks
}

/// For each block, whether a backward branch leads to it. Each cycle has such a block.
pub(super) fn loop_heads(blocks: &[Block]) -> Vec<bool> {
    let mut named = HashSet::<Label>::default();
    let is_head = |block: &Block| {
        named.extend(block.items.last().into_iter().flat_map(targets));
        block.labels.iter().any(|it| named.contains(it))
    };
    let mut flags: Vec<_> = blocks.iter().rev().map(is_head).collect();
    flags.reverse();
    flags
}

impl Writer<'_> {
    /// Zeroes each register that some block reads before it writes it. The assembler may take one that was
    /// never written to have one value in a check and another in the access. It drops the zeros that are dead.
    pub(super) fn initialize(&mut self, blocks: &[Block]) {
        let mut exposed = BTreeSet::new();
        for block in blocks {
            let mut written = HashSet::<Reg>::default();
            for item in &block.items {
                let inputs = item.inputs().into_iter().filter(|reg| !written.contains(reg));
                exposed.extend(inputs.map(|reg| (reg.index, reg.bits)));
                let mut is_whole = item.inst().is_some_and(|it| it.guard.is_none());
                for result in item.inst().into_iter().flat_map(|it| it.operands.first()) {
                    result.visit(&mut |part| is_whole &= !matches!(part, Operand::Selected(..)));
                }
                written.extend(item.results().into_iter().filter(|_| is_whole));
            }
        }
        let zero = value!(self, 64, "mov.b64", "0");
        for (index, bits) in exposed {
            let reg = Reg { index, bits };
            match bits {
                1 => put!(self, "setp.ne.u32 {reg}, 0, 0;"),
                8 => put!(self, "cvt.u8.u64 {reg}, {zero};"),
                128 => put!(self, "mov.b128 {reg}, {{{zero}, {zero}}};"),
                _ => put!(self, "mov.b{bits} {reg}, 0;"),
            }
        }
        let insts = || blocks.iter().flat_map(|it| &it.items).filter_map(Item::inst);
        if insts().any(|it| matches!(it.opcode(), "addc" | "subc" | "madc")) {
            value!(self, 32, "add.cc.u32", "0, 0");
        }
        let polls = self.polls;
        put!(self, "mov.b32 {polls}, 0;");
    }
}
