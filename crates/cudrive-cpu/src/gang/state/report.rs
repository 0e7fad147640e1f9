//! Writes the report of a fault: what happened, in which thread, at which line, and to which
//! memory.

use std::ops::Range;

use cudrive_ptx::wording::{self, describe_near, local_name};

use super::State;
use super::mask::Mask;
use super::memory::Request;
use crate::code::{Fixed, Kind, Space};
use crate::fault::{Fault, FaultKind};
use crate::memory::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};

/// The most instructions that the report of a deadlock lists.
const MAX_LISTED: usize = 4;
/// How many calls a report lists from each end of a long chain.
const CALLS_AT_EACH_END: usize = 4;

/// An offset into shared memory that went below zero reads better as one before the first variable,
/// so offsets are compared after adding this.
const LIFT: u64 = 1 << 32;

fn lifted_offset(offset: u32) -> u64 {
    LIFT.wrapping_add_signed((offset as i32).into())
}

fn lifted(range: &Range<u64>) -> Range<u64> {
    range.start + LIFT..range.end + LIFT
}

impl State<'_> {
    /// A fault of one lane at the current instruction.
    #[cold]
    pub fn fault(&self, kind: FaultKind, lane: usize, what: &str) -> Box<Fault> {
        self.fault_at(kind, lane, self.pc.saturating_sub(1), what)
    }

    pub fn fault_at(&self, kind: FaultKind, lane: usize, pc: u32, what: &str) -> Box<Fault> {
        let mut fault = Fault::new(kind, self.grid.launch.name, what);
        self.add_backtrace(&mut fault, "in", lane, pc);
        fault
    }

    /// Adds the thread, the source line if it is known, and the PTX line.
    pub fn add_location(&self, fault: &mut Fault, lead: &str, lane: usize, pc: u32) {
        self.add_location_in(fault, lead, self.first_block, lane, pc);
    }

    /// The same for a lane of any gang of the launch, which is given by its first block.
    pub fn add_location_in(
        &self,
        fault: &mut Fault,
        lead: &str,
        gang: [u32; 3],
        lane: usize,
        pc: u32,
    ) {
        let ([x, y, z], (block, [i, j, k])) = (gang, self.shape.thread_of(lane));
        let x = x + block as u32;
        fault.add_line(&format!("{lead} block ({x}, {y}, {z}), thread ({i}, {j}, {k})"));
        let origin = self.code.insts[pc as usize].origin;
        let module = self.grid.memory.program.symbols.module(origin.module);
        if let Some(line) = origin.source_line(module) {
            fault.add_line(&format!("at {line}"));
        }
        fault.add_line(&format!("at {}", module.quote_line(origin.span)));
    }

    /// Adds a lane's current location, followed by the calls that led there.
    pub fn add_backtrace(&self, fault: &mut Fault, lead: &str, lane: usize, pc: u32) {
        self.add_location(fault, lead, lane, pc);
        let mut calls = self.calls_to(lane, pc);
        calls.dedup();
        let hidden = CALLS_AT_EACH_END..calls.len().saturating_sub(CALLS_AT_EACH_END);
        for (index, call) in calls.into_iter().enumerate() {
            if !hidden.contains(&index) {
                let origin = self.code.insts[call].origin;
                let module = self.grid.memory.program.symbols.module(origin.module);
                let in_ptx = || format!("PTX line {}", module.locate(origin.span).line);
                let line = origin.source_line(module).unwrap_or_else(in_ptx);
                fault.add_line(&format!("called from {line}"));
            } else if index == hidden.start {
                fault.add_line("...");
            }
        }
    }

    /// The calls that a lane at `pc` has yet to return from, the latest first.
    fn calls_to(&self, lane: usize, mut pc: u32) -> Vec<usize> {
        let (insts, mut calls) = (&self.code.insts, Vec::new());
        let mut stack = self.calls.get(lane).map_or(&[][..], Vec::as_slice);
        while pc < self.code.entry {
            // A return address is on the stack, or else in a slot that the function's callers name.
            let return_slots = insts.iter().filter_map(|inst| match (&inst.kind, &inst.outs[..]) {
                (&Kind::Call { target: Some(start), .. }, &[slot]) if start <= pc => {
                    Some((start, slot))
                }
                _ => None,
            });
            let from_slot = || {
                let after = self.registers.lane(return_slots.max()?.1, lane);
                // Without recursion, a caller lies after its callee.
                (after > u64::from(pc) + 1).then_some(after)
            };
            let Some(after) = stack.last().copied().or_else(from_slot) else { break };
            let call = (after as usize).wrapping_sub(1);
            let Some(Kind::Call { saved, .. }) = insts.get(call).map(|inst| &inst.kind) else {
                break;
            };
            stack = &stack[..stack.len().saturating_sub(1 + saved.len())];
            calls.push(call);
            pc = call as u32;
        }
        calls
    }

    /// Fails if the launch has timed out or was interrupted, or if another gang has faulted.
    pub fn check_stop(&self) -> Result<(), Box<Fault>> {
        let Some((kind, what)) = self.grid.reason_to_stop() else { return Ok(()) };
        let mut fault = Fault::new(kind, self.grid.launch.name, &what);
        let running = (self.active.warps != 0).then_some((self.active.lanes, self.pc));
        if let Some((lanes, pc)) =
            running.or(self.ready.last().map(|group| (group.lanes, group.pc)))
        {
            self.add_backtrace(&mut fault, "while running", lanes.lanes().next().unwrap_or(0), pc);
        }
        Err(fault)
    }

    pub fn trap(&self) -> Box<Fault> {
        let mut fault = self.fault(FaultKind::Trap, self.active.first(), "executed a trap");
        if !self.grid.launch.cooperative
            && self.code.fixed.contains(&Fixed::Workspace { high: true })
        {
            fault.add_line(wording::COOPERATIVE_ADVICE);
        }
        fault
    }

    /// Describes an access to shared memory relative to the nearest variable.
    pub fn describe_shared(&self, offset: u32, bytes: u64) -> String {
        let ranges = self.shared_ranges(0).filter(|(range, name)| {
            name.is_some() || !range.is_empty() || self.uses_dynamic_shared()
        });
        let address = lifted_offset(offset);
        match ranges.min_by_key(|(range, _)| wording::distance(address, &lifted(range))) {
            Some(nearest) => self.describe_beside(offset, bytes, nearest),
            None => format!("offset {offset} of shared memory, of which the kernel has none"),
        }
    }

    /// Describes an access to shared memory relative to one of [`Self::shared_ranges`].
    pub fn describe_beside(
        &self,
        offset: u32,
        bytes: u64,
        (range, name): (Range<u64>, Option<&str>),
    ) -> String {
        let (address, range) = (lifted_offset(offset), lifted(&range));
        if name.is_none() && range.is_empty() {
            return wording::NO_DYNAMIC_SHARED.into();
        }
        let name = name.map_or("dynamic shared memory".into(), |name| {
            format!("the shared variable `{}`", local_name(name))
        });
        describe_near(address, bytes, &range, &format!("{name}, {} bytes", range.end - range.start))
    }

    fn uses_dynamic_shared(&self) -> bool {
        self.code.fixed.contains(&Fixed::DynamicShared)
    }

    /// The fault for a refused access at a generic address. With `in_bounds`, it was only
    /// misaligned.
    #[cold]
    pub fn access_fault(
        &self,
        lane: usize,
        address: u64,
        request: Request,
        in_bounds: bool,
    ) -> Box<Fault> {
        let (memory, bytes, offset) = (&self.grid.memory, request.bytes as u64, address as u32);
        let within = |name: &str, size: usize| {
            describe_near(offset.into(), bytes, &(0..size as u64), &format!("{name}, {size} bytes"))
        };
        let (kind, place) = match address & !0xffff_ffff {
            SHARED_WINDOW | LOCAL_WINDOW | PARAM_WINDOW if request.space == Space::Global => (
                FaultKind::OutOfBounds,
                format!("address {address:#x}, which is not in global memory"),
            ),
            SHARED_WINDOW => (FaultKind::OutOfBounds, self.describe_shared(offset, bytes)),
            LOCAL_WINDOW => (
                FaultKind::OutOfBounds,
                within("the thread's local memory", self.code.stack_bytes as usize),
            ),
            PARAM_WINDOW => {
                let kind = if request.write { FaultKind::ReadOnly } else { FaultKind::OutOfBounds };
                (kind, within("the kernel's parameters", self.code.param_bytes as usize))
            }
            _ if in_bounds => (FaultKind::Misaligned, memory.describe(address, bytes)),
            _ => memory.explain(address, bytes, request.write),
        };
        let (kind, verb) = (
            if in_bounds { FaultKind::Misaligned } else { kind },
            if request.write { "wrote" } else { "read" },
        );
        let what = match kind {
            FaultKind::Misaligned => format!(
                "{verb} at a misaligned address, not a multiple of {}: {place}",
                request.align
            ),
            FaultKind::NullPointer => format!("{verb} through a null pointer: {place}"),
            FaultKind::FreedMemory => format!("{verb} freed memory: {place}"),
            FaultKind::ReadOnly => format!("wrote to read-only memory: {place}"),
            _ => format!("{verb} out of bounds: {place}"),
        };
        let mut fault = self.fault(kind, lane, &what);
        if let Some(advice) = memory.advice(address, request.write) {
            fault.add_line(advice);
        }
        if kind == FaultKind::NullPointer && self.heap_ran_out {
            let bytes = memory.program.machine.heap.capacity();
            fault.add_line(&format!("malloc has returned null: its heap has {bytes} bytes"));
        }
        fault
    }

    #[cold]
    pub fn deadlock(&self) -> Box<Fault> {
        let mut fault = Fault::new(
            FaultKind::Deadlock,
            self.grid.launch.name,
            "is stuck at a barrier that can never complete",
        );
        let block = self.shape.block_of(self.live.warps().trailing_zeros() as usize);
        let warps = self.shape.warps_of(block);
        let groups = self.waiting.iter().map(|group| {
            (group.pc, Mask(std::array::from_fn(|warp| group.lanes.0[warp] * (warps >> warp & 1))))
        });
        for (pc, lanes) in groups.filter(|(_, lanes)| !lanes.is_empty()).take(MAX_LISTED) {
            let (inst, lane) = (&self.code.insts[pc as usize], lanes.lanes().next().unwrap_or(0));
            let operand = |index: usize| self.registers.lane(inst.ins[index], lane) as u32;
            let goal = match inst.kind {
                Kind::Barrier { .. } if operand(1) == 0 => {
                    format!("at barrier {} for the whole block", operand(0))
                }
                Kind::Barrier { .. } => {
                    format!("at barrier {} for {} threads", operand(0), operand(1))
                }
                _ => format!("for the lanes {:#010x} of their warp", operand(0)),
            };
            let count = if lanes.count() == 1 {
                "1 thread waits".into()
            } else {
                format!("{} threads wait", lanes.count())
            };
            self.add_backtrace(&mut fault, &format!("{count} {goal}, first"), lane, pc);
        }
        fault
    }
}
