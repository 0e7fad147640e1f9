//! The form in which a kernel runs: one flat list of instructions over numbered slots.
//!
//! A kernel's callees come before it, and each loop's blocks lie together, before its exits. So
//! running the lowest program counter first makes divergent threads reconverge.

mod image;
mod kind;
mod op_kind;

use std::ops::Range;

use cudrive_ptx::{Loc, Module, Span};
use foldhash::HashMap;
use smallvec::SmallVec;

pub(crate) use image::*;
pub(crate) use kind::*;
pub(crate) use op_kind::{AnyNan, Comparison, IntegerRounding, OpKind};

use crate::scalar::Type;

/// A place in the register file. While a function is lowered, it is a virtual register.
pub(crate) type Slot = u32;

/// How a slot stores a value for each thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// One bit.
    Pred,
    /// 32 bits. An instruction that reads a narrower type ignores the rest.
    Word,
    /// 64 bits.
    Wide,
}

impl Class {
    pub fn of(ty: Type) -> Class {
        match ty.bits() {
            1 => Class::Pred,
            64 => Class::Wide,
            _ => Class::Word,
        }
    }

    /// The bits that a value of this class has.
    #[inline(always)]
    pub fn mask(self) -> u64 {
        match self {
            Class::Pred => 1,
            Class::Word => u32::MAX.into(),
            Class::Wide => u64::MAX,
        }
    }
}

/// The content of a slot that no instruction writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fixed {
    Constant(u64),
    /// A part of the kernel's parameters.
    Param {
        offset: u32,
        ty: Type,
    },
    ThreadIndex(u8),
    BlockIndex(u8),
    BlockSize(u8),
    GridSize(u8),
    Lane,
    Warp,
    Multiprocessor,
    LaunchNumber,
    /// Where dynamic shared memory starts.
    DynamicShared,
    DynamicSharedSize,
    TotalSharedSize,
    /// Half of the address of a cooperative launch's workspace, as `%envreg1` and `%envreg2` give
    /// it.
    Workspace {
        high: bool,
    },
}

/// The fixed slots that every kernel has, in this order. Only these may vary over lanes.
pub(crate) const STANDARD_FIXED: [Fixed; 10] = [
    Fixed::ThreadIndex(0),
    Fixed::ThreadIndex(1),
    Fixed::ThreadIndex(2),
    Fixed::BlockIndex(0),
    Fixed::BlockIndex(1),
    Fixed::BlockIndex(2),
    Fixed::Lane,
    Fixed::Warp,
    Fixed::Multiprocessor,
    Fixed::Constant(0),
];

/// The name of the shared memory that the driver reserves.
pub(crate) const RESERVED_SHARED_NAME: &str = "%reserved_smem";

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Origin {
    pub module: u16,
    pub span: Span,
    pub loc: Option<Loc>,
}

impl Origin {
    /// As in `a.cuh:3, inlined at a.cu:9`, if its module has line information.
    pub fn source_line(&self, module: &Module) -> Option<String> {
        self.loc.map(|loc| module.source_line(loc))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Inst {
    pub kind: Kind,
    pub outs: SmallVec<[Slot; 4]>,
    pub ins: SmallVec<[Slot; 4]>,
    pub origin: Origin,
}

/// A set of live slots, with a bit for each.
pub(crate) type LiveSet = u128;

/// The bit for slots that have none of their own. It is in every [`LiveSet`].
pub(crate) const ALWAYS_LIVE: u8 = 126;
/// The bit for the slots of device functions, which are dead in the kernel's own code.
pub(crate) const CALLEE_BIT: u8 = 127;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SlotInfo {
    pub class: Class,
    /// Its bit in a [`LiveSet`].
    pub bit: u8,
}

#[derive(Clone, Debug)]
pub(crate) struct SharedVariable {
    pub range: Range<u32>,
    pub name: String,
}

/// Where a kernel may write global memory. It is found only under checking, and is only a guess.
#[derive(Debug)]
pub(crate) struct GlobalWrites {
    /// For each write, the parameters and constants that its address may be an offset from.
    pub roots: Vec<Vec<Fixed>>,
    /// The size of the narrowest write, or 16 if that is less.
    pub narrowest: usize,
}

impl GlobalWrites {
    pub const NONE: GlobalWrites = GlobalWrites { roots: Vec::new(), narrowest: 16 };

    pub fn add(&mut self, roots: Vec<Fixed>, bytes: usize) {
        self.narrowest = self.narrowest.min(bytes);
        if !self.roots.iter().rev().take(16).any(|known| *known == roots) {
            self.roots.push(roots);
        }
    }
}

/// A lowered kernel. Every slot and target that an instruction names exists, and no thread can run
/// past the last instruction.
#[derive(Debug)]
pub(crate) struct Code {
    pub insts: Vec<Inst>,
    pub entry: u32,
    /// For each instruction, the slots that are live before it.
    pub live_in: Vec<LiveSet>,
    /// The written slots, then one for each of `fixed`.
    pub slots: Vec<SlotInfo>,
    pub fixed: Vec<Fixed>,
    /// The first instruction of each function that may be called indirectly, by its address.
    pub functions: HashMap<u64, u32>,
    /// In order of address, with gaps between them.
    pub shared: Vec<SharedVariable>,
    /// The static shared memory that a GPU would need, which has no gaps.
    pub shared_bytes: u32,
    pub dynamic_shared_start: u32,
    pub param_bytes: u32,
    /// The total size of the deepest chain of frames, without recursion and `alloca`.
    pub frame_bytes: u32,
    /// Each thread's local memory.
    pub stack_bytes: u32,
    /// The most that a thread's return addresses and saved registers may take, in 64-bit words.
    pub call_words: usize,
    /// Whether a function can be entered again before it returns, and so use up `call_words`.
    pub recurses: bool,
    /// Whether the kernel may wait for other blocks through memory.
    pub polls: bool,
    /// Whether no thread can tell which others share its warp or block.
    pub threads_are_independent: bool,
    pub global_writes: GlobalWrites,
}

impl Code {
    pub fn first_fixed(&self) -> Slot {
        (self.slots.len() - self.fixed.len()) as Slot
    }

    pub fn fixed_value(&self, slot: Slot) -> Option<Fixed> {
        slot.checked_sub(self.first_fixed()).map(|index| self.fixed[index as usize])
    }

    /// Whether a slot may be read or written as `class`. One that all lanes share may be any.
    pub fn holds(&self, slot: Slot, class: Class) -> bool {
        self.slots[slot as usize].class == class
            || self.fixed_value(slot).is_some_and(|fixed| {
                fixed == Fixed::Constant(0) || !STANDARD_FIXED.contains(&fixed)
            })
    }

    /// Whether a slot's value is never read from the instruction at `pc` on.
    pub fn is_dead(&self, slot: Slot, pc: usize) -> bool {
        let bit = self.slots[slot as usize].bit;
        bit < ALWAYS_LIVE && self.live_in[pc] >> bit & 1 == 0
    }

    /// How many slots can hold a different value for each lane.
    pub fn stored_slots(&self) -> usize {
        self.first_fixed() as usize + STANDARD_FIXED.len()
    }

    /// The slot of one of [`STANDARD_FIXED`].
    #[inline(always)]
    pub fn slot_of(&self, fixed: Fixed) -> Slot {
        self.first_fixed()
            + STANDARD_FIXED.iter().position(|&other| other == fixed).expect("it is standard")
                as Slot
    }

    /// The offsets of reserved shared memory, or none if the kernel does not use it.
    pub fn reserved_shared(&self) -> Range<usize> {
        let reserved = self
            .shared
            .first()
            .filter(|first| first.name == RESERVED_SHARED_NAME && first.range.end <= 1024);
        reserved.map_or(0..0, |first| first.range.start as usize..first.range.end as usize)
    }
}
