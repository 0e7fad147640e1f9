//! Joins a kernel and its callees into one [`Code`].
//!
//! All functions share one register file. A callee's slots lie beyond its callers', and functions
//! that never run inside one another overlap. Only a call that can recurse saves anything.

use super::graph::Components;
use super::layout::{self, Flat};
use super::slots::{self, Allocation, LiveRange};
use super::{Body, FIXED, MAX_LOCAL, PINNED, Result, SHARED_GAP, STACK_POINTER, Unit, simplify};
use crate::code::{
    ALWAYS_LIVE, CALLEE_BIT, Class, Code, Fixed, Inst, Kind, LiveSet, Order, STANDARD_FIXED, Slot,
    SlotInfo,
};
use crate::link::LoadError;

/// The most registers that may be live at once, callers included.
const MAX_SLOTS: u32 = 1 << 14;
/// The least that recursion and `alloca` may add to each thread's local memory.
const SPARE_STACK: u64 = 32 << 10;
/// With `Settings::plain`, a function with up to this many registers gets a slot for each.
const UNSHARED_REGISTERS: usize = 512;

struct Function {
    flat: Flat,
    allocation: Allocation,
    frame_bytes: u64,
    /// The first slot of each class, counted within that class.
    bases: [u32; 3],
    /// Its component in the call graph.
    component: usize,
    start: u32,
}

pub(super) fn assemble(unit: Unit<'_>, bodies: Vec<Body>, address_taken: &[u32]) -> Result<Code> {
    let plain = unit.program.machine.settings.plain;
    let (mut budget, alone) = (slots::SEARCH_BUDGET, bodies.len() == 1);
    let mut functions = Vec::new();
    for mut body in bodies {
        if alone && !unit.allocates_stack {
            body.blocks[0].insts.retain(|inst| inst.outs[..] != [STACK_POINTER]);
        }
        if !plain {
            simplify::simplify(&mut body)?;
        }
        simplify::mark_unused_elements(&mut body);
        let flat = layout::flatten(body.blocks);
        let reuse = !plain || body.classes.len() > UNSHARED_REGISTERS;
        let allocation = slots::allocate(&flat, &body.classes, reuse, &mut budget)?;
        let frame_bytes = body.frame_bytes;
        functions.push(Function {
            flat,
            allocation,
            frame_bytes,
            bases: [0; 3],
            component: 0,
            start: 0,
        });
    }

    // One more node stands for any indirect call.
    let any = functions.len();
    let callee = |inst: &Inst| match inst.kind {
        Kind::Call { target, .. } => Some(target.map_or(any, |target| target as usize)),
        _ => None,
    };
    let mut callees: Vec<Vec<usize>> =
        functions.iter().map(|f| f.flat.insts.iter().filter_map(callee).collect()).collect();
    callees.push(address_taken.iter().map(|&number| number as usize).collect());
    let components = Components::new(any + 1).find(0, |node| &callees[node], |_| true);
    // Return addresses go in slots, unless some function is recursive or called through a pointer.
    let is_simple = |members: &Vec<usize>| matches!(members[..], [node] if node != any && !callees[node].contains(&node));
    let returns_in_slots = !plain && components.iter().all(is_simple);
    for function in functions.iter_mut().skip(1).filter(|_| returns_in_slots) {
        function.allocation.counts[Class::Word as usize] += 1;
    }
    let (counts, frame_bytes, indirect_component) = place(&mut functions, &components, &callees);
    let written = counts.iter().sum::<u32>() + unit.pinned;
    if written > MAX_SLOTS {
        return Err(LoadError::unsupported(format_args!(
            "{written} registers live at once; its limit is {MAX_SLOTS}"
        )));
    } else if frame_bytes > MAX_LOCAL {
        return Err(LoadError::new(format!(
            "the kernel needs {frame_bytes} bytes of local memory; the limit is {MAX_LOCAL}"
        )));
    }

    let order: Vec<usize> =
        components.iter().rev().flatten().copied().filter(|&node| node != any).collect();
    let mut length = 0;
    for &number in &order {
        functions[number].start = length;
        length += functions[number].flat.insts.len() as u32;
    }
    let starts: Vec<(u32, usize)> =
        functions.iter().map(|function| (function.start, function.component)).collect();
    let class_starts = [0, counts[0], counts[0] + counts[1]];
    let slot_of = |bases: [u32; 3], range: &LiveRange| {
        class_starts[range.class as usize] + bases[range.class as usize] + range.index
    };

    let classes = [Class::Pred, Class::Word, Class::Wide].into_iter().zip(counts);
    let classes = classes
        .flat_map(|(class, count)| (0..count).map(move |_| SlotInfo { class, bit: CALLEE_BIT }));
    let mut slots: Vec<SlotInfo> = classes.collect();
    slots.resize(
        written as usize + unit.fixed.len(),
        SlotInfo { class: Class::Wide, bit: ALWAYS_LIVE },
    );
    slots[written as usize..][..STANDARD_FIXED.len()]
        .iter_mut()
        .for_each(|slot| slot.class = Class::Word);
    let mut live_in = vec![LiveSet::MAX; functions[0].start as usize];
    live_in.resize(length as usize, 1 << ALWAYS_LIVE);
    let mut next_bit = 0;
    for range in functions[0].allocation.live_ranges.iter().flatten() {
        let bit = &mut slots[slot_of([0; 3], range) as usize].bit;
        if *bit == CALLEE_BIT {
            (*bit, next_bit) = (next_bit, ALWAYS_LIVE.min(next_bit + 1));
        }
        if *bit != ALWAYS_LIVE {
            let own = &mut live_in[functions[0].start as usize..];
            own.iter_mut()
                .take(range.last / 2 + 1)
                .skip(range.first.div_ceil(2))
                .for_each(|live_in| *live_in |= 1 << *bit);
        }
    }

    let return_slot = |function: &Function| {
        let word = Class::Word as usize;
        (class_starts[word] + function.bases[word] + function.allocation.counts[word])
            .checked_sub(1)
            .filter(|_| returns_in_slots)
    };
    let return_slots: Vec<Option<Slot>> = functions.iter().map(return_slot).collect();
    let (mut insts, mut recurses) = (Vec::with_capacity(length as usize), false);
    for &number in &order {
        let Function { flat, allocation, bases, component, start, .. } = &mut functions[number];
        for (pc, mut inst) in flat.insts.drain(..).enumerate() {
            for slot in inst.outs.iter_mut().chain(&mut inst.ins) {
                *slot = match *slot {
                    FIXED.. => written + (*slot - FIXED),
                    PINNED.. => written - unit.pinned + (*slot - PINNED),
                    _ => allocation.live_ranges[*slot as usize]
                        .as_ref()
                        .map_or(0, |range| slot_of(*bases, range)),
                };
            }
            layout::jump_targets(&mut inst).iter_mut().for_each(|target| *target += *start);
            match inst.kind {
                Kind::Call { target: Some(target), .. } => {
                    inst.outs.extend(return_slots[target as usize])
                }
                Kind::Return => inst.ins.extend(return_slots[number]),
                _ => {}
            }
            if let Kind::Call { target, saved } = &mut inst.kind {
                if target.map_or(indirect_component, |target| starts[target as usize].1)
                    == *component
                {
                    let spent = budget.checked_sub(16 * allocation.live_ranges.len());
                    budget = spent.ok_or_else(|| {
                        LoadError::unsupported("so many registers live across so many calls")
                    })?;
                    let across = allocation
                        .live_ranges
                        .iter()
                        .flatten()
                        .filter(|range| range.first <= 2 * pc && range.last > 2 * pc + 1);
                    *saved = across.map(|range| slot_of(*bases, range)).collect::<Box<[Slot]>>();
                    recurses = true;
                }
                *target = target.map(|target| starts[target as usize].0);
            }
            insts.push(inst);
        }
    }

    let reachable = address_taken
        .iter()
        .filter(|_| indirect_component != usize::MAX)
        .map(|&number| number as usize);
    let has_frames = functions[1..].iter().any(|function| function.frame_bytes > 0);
    let asked = unit.program.machine.stack_bytes() as u64;
    let room = asked.clamp(SPARE_STACK, MAX_LOCAL);
    let spare = if (recurses && has_frames) || unit.allocates_stack { room } else { 0 };
    let places =
        [Fixed::Lane, Fixed::Warp].map(|fixed| written + (unit.fixed_slots[&fixed] - FIXED));
    let cooperates = |inst: &Inst| {
        use Kind::{ActiveMask, Barrier, Builtin, Collective};
        matches!(inst.kind, ActiveMask | Barrier { .. } | Builtin(_) | Collective(_))
            || polls(inst)
            || inst.ins.iter().any(|slot| places.contains(slot))
    };
    Ok(Code {
        threads_are_independent: unit.shared.is_empty()
            && !unit.fixed.contains(&Fixed::DynamicShared)
            && !insts.iter().any(cooperates),
        entry: functions[0].start,
        live_in,
        slots,
        functions: reachable
            .map(|number| (unit.functions[number].address(), starts[number].0))
            .collect(),
        fixed: unit.fixed,
        shared: unit.shared,
        shared_bytes: unit.shared_bytes as u32,
        dynamic_shared_start: (unit.shared_end + SHARED_GAP)
            .next_multiple_of(unit.dynamic_alignment),
        param_bytes: unit.param_bytes,
        frame_bytes: frame_bytes as u32,
        stack_bytes: (frame_bytes + spare) as u32,
        call_words: room as usize / 4,
        recurses,
        polls: insts.iter().any(polls),
        global_writes: unit.global_writes,
        insts,
    })
}

/// Puts each function's slots and frame beyond its callers'. Returns the number of slots of each
/// class, the deepest stack, and the component of indirect calls (`usize::MAX` if none is reached).
fn place(
    functions: &mut [Function],
    components: &[Vec<usize>],
    callees: &[Vec<usize>],
) -> ([u32; 3], u64, usize) {
    let any = functions.len();
    let higher = |a: [u32; 3], b: [u32; 3]| std::array::from_fn(|class| a[class].max(b[class]));
    let mut floors = vec![([0; 3], 0); any + 1];
    let (mut counts, mut stack, mut indirect_component) = ([0; 3], 0, usize::MAX);
    for (component, members) in components.iter().enumerate() {
        let bases = members.iter().fold([0; 3], |bases, &member| higher(bases, floors[member].0));
        let below = members.iter().map(|&member| floors[member].1).max().unwrap_or(0);
        let (mut top, mut deepest) = (bases, below);
        for &member in members {
            let Some(function) = functions.get_mut(member) else {
                indirect_component = component;
                continue;
            };
            (function.bases, function.component) = (bases, component);
            top = higher(
                top,
                std::array::from_fn(|class| bases[class] + function.allocation.counts[class]),
            );
            deepest = deepest.max(below + function.frame_bytes);
        }
        for &callee in members.iter().flat_map(|&member| &callees[member]) {
            floors[callee] = (higher(floors[callee].0, top), floors[callee].1.max(deepest));
        }
        (counts, stack) = (higher(counts, top), stack.max(deepest));
    }
    (counts, stack, indirect_component)
}

fn polls(inst: &Inst) -> bool {
    match &inst.kind {
        Kind::Load { access, .. } => access.order != Order::Weak,
        Kind::Atomic { .. } => !inst.outs.is_empty(),
        Kind::Sleep => true,
        _ => false,
    }
}
