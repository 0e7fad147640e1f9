//! The checker, which finds races, uses of uninitialised memory, and misuse of
//! barriers and warp collectives.
//!
//! It only reads the gang's state, so checking never changes a result. The general handler reports
//! each lane's access to it (`access`). A fast handler offers all of an instruction's accesses at
//! once (`bulk`), and leaves the instruction to the general one if they may be wrong.

mod access;
mod benign_patterns;
mod bulk;
mod bulk_copies;
mod copies;
pub mod global;
mod happens_before;
mod races;
pub mod report;
pub mod shared_bounds;
pub mod sync_misuse;
pub mod taint;

use std::ops::Range;

use crate::code::{AtomicForm, Code, Kind, Space};
use crate::gang::state::State;
use crate::gang::state::shape::Shape;
use bulk::Epoch;
use bulk_copies::Outgoing;
use copies::Copies;
use global::GlobalRaces;
use happens_before::HappensBefore;
use races::{MAX_TIME, ShadowCell, Strength};
use taint::TaintMap;

/// The shadow states of a byte of shared memory.
const UNWRITTEN: u8 = 0;
const WRITTEN: u8 = 1;
/// An asynchronous copy to it has not been waited for.
const IN_FLIGHT: u8 = 2;

#[derive(Debug)]
pub(crate) struct Checker {
    pub order: HappensBefore,
    pub taints: TaintMap,
    byte_states: Vec<u8>,
    cells: Vec<ShadowCell>,
    /// A cell covers `1 << cell_shift` bytes: the kernel's narrowest access, or a word.
    cell_shift: u32,
    copies: Copies,
    outgoing: Vec<Outgoing>,
    epoch: Epoch,
    /// How far apart the blocks' shared memories lie.
    stride: usize,
    cas_seed_loads: Vec<bool>,
    global: GlobalRaces,
    global_seed_loads: Vec<bool>,
}

fn cell_shift(code: &Code) -> u32 {
    let accesses = code.insts.iter().filter_map(|inst| match &inst.kind {
        Kind::Load { access, .. } | Kind::Store(access) | Kind::Atomic { access, .. } => {
            Some(access)
        }
        _ => None,
    });
    let shared = accesses.filter(|access| matches!(access.space, Space::Shared | Space::Generic));
    shared.map(|access| (access.ty.bits() / 8).ilog2()).fold(2, u32::min)
}

impl Checker {
    pub fn bytes(shared_bytes: usize) -> usize {
        shared_bytes * (1 + size_of::<ShadowCell>())
    }

    pub fn new(code: &Code, shape: &Shape) -> Checker {
        let (bytes, cell_shift) = (shape.blocks * shape.shared_stride(), cell_shift(code));
        Checker {
            order: HappensBefore::new(shape.lanes()),
            taints: TaintMap::default(),
            byte_states: vec![UNWRITTEN; bytes],
            cells: vec![ShadowCell::default(); bytes >> cell_shift],
            cell_shift,
            copies: Copies::default(),
            outgoing: Vec::new(),
            epoch: Epoch::default(),
            stride: shape.shared_stride(),
            cas_seed_loads: benign_patterns::seed_loads(
                code,
                Space::Shared,
                &[AtomicForm::Compare],
            ),
            global: GlobalRaces::new(code.insts.len()),
            global_seed_loads: benign_patterns::seed_loads(
                code,
                Space::Global,
                &[AtomicForm::Compare, AtomicForm::Exchange, AtomicForm::Idempotent],
            ),
        }
    }

    /// The strength of a weak access at `pc`. A load that seeds a compare-and-swap counts as
    /// atomic.
    #[inline(always)]
    fn weak_strength(&self, pc: u32) -> Strength {
        if self.cas_seed_loads.get(pc as usize) == Some(&true) {
            Strength::Atomic
        } else {
            Strength::Weak
        }
    }

    /// Prepares for new blocks. `reserved` is the part of each one's shared memory that starts as
    /// zeros.
    pub fn reset(&mut self, shape: &Shape, reserved: Range<usize>) {
        self.global.reset();
        self.synchronize_blocks(shape, u32::MAX >> (32 - shape.warps()), true);
        self.byte_states.fill(UNWRITTEN);
        self.byte_states
            .chunks_mut(shape.shared_stride().max(1))
            .for_each(|block| block[reserved.clone()].fill(WRITTEN));
        self.copies.clear();
        self.outgoing.clear();
        self.taints.clear();
    }

    /// Lets go of all that belongs to a launch.
    pub fn leave_launch(&mut self) {
        self.global.leave_launch();
    }

    pub fn synchronize_blocks(&mut self, shape: &Shape, warps: u32, all: bool) {
        self.global.synchronize_blocks(shape, warps, all);
        self.order.synchronize_blocks(warps, all);
        if all {
            self.epoch.clear();
        }
    }

    /// Forgets all accesses before the clock outgrows a `Stamp`. That can hide a race, but not
    /// invent one.
    pub fn prevent_clock_overflow(&mut self, state: &State<'_>) {
        if self.order.now > MAX_TIME / 2 {
            self.order = HappensBefore::new(state.shape.lanes());
            self.global.on_clock_reset(state);
            self.cells.fill(ShadowCell::default());
            self.epoch.clear();
        }
    }

    #[inline(always)]
    fn cells(&self, offset: usize, bytes: usize) -> Range<usize> {
        offset >> self.cell_shift..((offset + bytes - 1) >> self.cell_shift) + 1
    }
}
