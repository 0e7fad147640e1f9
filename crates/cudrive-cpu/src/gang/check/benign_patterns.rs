//! Recognises two patterns of correct code that would otherwise be reported: the plain load that
//! seeds a compare-and-swap loop, and the copying of a struct's uninitialised padding.

use crate::code::{AtomicForm, Code, Kind, Space};
use crate::gang::state::State;

/// Padding follows a field within a piece of memory of this size and alignment.
const PADDED_BYTES: u64 = 16;
/// How many instructions may lie between the stores of one such piece.
const NEARBY: usize = 24;

/// For each instruction, whether it is a load from which an atomic of one of `forms` on `space` can
/// be reached with no barrier in between. Such a load may give a loop its first expected value, or
/// show that the atomic is not needed, and a stale one is harmless. The list is empty if the kernel
/// has no such atomic.
pub(crate) fn seed_loads(code: &Code, space: Space, forms: &[AtomicForm]) -> Vec<bool> {
    let swaps = |&pc: &usize| {
        matches!(code.insts[pc].kind, Kind::Atomic { access, form, .. }
            if forms.contains(&form) && [space, Space::Generic].contains(&access.space))
    };
    let count = code.insts.len();
    let mut pending: Vec<usize> = (0..count).filter(swaps).collect();
    if pending.is_empty() {
        return Vec::new();
    }
    // Two more nodes stand for every return, and for every call through a pointer.
    let (returns, pointers) = (count, count + 1);
    let mut before = vec![Vec::new(); count + 2];
    code.functions.values().for_each(|&start| before[start as usize].push(pointers));
    for (pc, inst) in code.insts.iter().enumerate() {
        match &inst.kind {
            Kind::Barrier { .. } | Kind::Exit | Kind::Trap | Kind::Refused(_) => {}
            Kind::Jump(target) => before[*target as usize].push(pc),
            Kind::Branch { target, .. } => {
                [*target as usize, pc + 1].into_iter().for_each(|next| before[next].push(pc))
            }
            Kind::Switch(targets) => targets.iter().for_each(|&to| before[to as usize].push(pc)),
            Kind::Call { target, .. } => {
                before[target.map_or(pointers, |target| target as usize)].push(pc);
                before[pc + 1].push(returns);
            }
            Kind::Return => before[returns].push(pc),
            _ => before[pc + 1].push(pc),
        }
    }
    let mut leads = vec![false; count + 2];
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut leads[node], true) {
            pending.extend(&before[node]);
        }
    }
    let is_load = code.insts.iter().map(|inst| matches!(inst.kind, Kind::Load { .. }));
    is_load.zip(leads).map(|(is_load, leads)| is_load && leads).collect()
}

/// Whether the value that a lane stores at a global address may be the padding of a struct that
/// it copies. It may if a nearby instruction stores the bytes just before it.
#[cold]
pub(crate) fn may_be_padding(state: &State<'_>, lane: usize, address: u64) -> bool {
    let (pc, insts) = (state.pc as usize - 1, &state.code.insts);
    insts[pc.saturating_sub(NEARBY)..insts.len().min(pc + NEARBY)].iter().any(|inst| {
        let Kind::Store(access) = inst.kind else { return false };
        let start = state.registers.lane(inst.ins[0], lane).wrapping_add(access.offset as u64);
        (address - address % PADDED_BYTES..address).contains(&start)
    })
}
