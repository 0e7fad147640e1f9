//! A stage's schedule: the variant of a kernel to compile, and the numbers to launch it with.

use smallvec::SmallVec;

use super::axes::Packing;
use super::stage::{Kind, Phase, Stage};
use crate::Grid;
use crate::array::op::Op;

/// The threads in a block, unless it holds a resident row.
pub const THREADS: usize = 256;

macro_rules! schedules {
    ($($variant:ident $name:literal $kernel:literal $has_scratch:literal;)*) => {
        /// A way to share a stage's places among threads.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Schedule { $($variant),* }

        impl Schedule {
            #[cfg(all(test, feature = "cpu"))]
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// What users call it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// Its kernel, which has a file of the same name in `kernels/schedules/`.
            pub fn kernel(self) -> &'static str {
                match self { $(Self::$variant => $kernel),* }
            }

            /// Whether that begins with the `SCRATCH_PARAMETERS` of `operands.cuh`.
            #[inline]
            pub fn has_scratch(self) -> bool {
                match self { $(Self::$variant => $has_scratch),* }
            }
        }
    };
}

schedules! {
    Dense "dense" "dense_map" false;
    Rows "rows" "rows" false;
    Tiles "tiles" "tiles" false;
    Flat "flat" "flat" false;
    General "general" "general" false;
    DenseReduction "dense reduction" "dense_reduce" true;
    RowReduction "row reduction" "reduce_lines" true;
    ShortRowReduction "short row reduction" "short_rows" false;
    ColumnReduction "column reduction" "reduce_lines" true;
    ResidentRow "resident row" "resident_row" false;
    Outer "outer" "outer" true;
    DenseScan "dense scan" "dense_scan" true;
    DenseRowScan "dense row scan" "dense_row_scan" false;
    RowScan "row scan" "row_scan" false;
    ChainedScan "chained scan" "chained_scan" true;
    ColumnScan "column scan" "column_scan" true;
    DenseSelection "dense selection" "dense_select" true;
    GeneralSelection "general selection" "general_select" true;
}

impl Schedule {
    /// Whether its layout starts with a `Dense`, where the others have a `Geometry`.
    pub fn is_dense(self) -> bool {
        use Schedule::*;
        matches!(self, Dense | DenseReduction | DenseScan | DenseRowScan | DenseSelection)
    }
}

/// What a kernel depends on, beside its stage's nodes. It holds no size, stride or value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub schedule: Schedule,
    /// The most threads that a block has.
    pub threads: usize,
    /// A thread takes `packs` packs of `width` neighbours at a time.
    pub width: usize,
    pub packs: usize,
    /// How many of those need no test of whether they are live. A reduction tests only its last batch,
    /// which it takes in pieces of the other packs' number.
    pub sure_packs: usize,
    /// How many threads or elements lie across a block's tile, if it has one. Where lanes share a line,
    /// it is 32 if those are whole warps.
    pub tile_width: usize,
    /// A bit for each slot that the schedule treats differently. Where there are packs, those are the
    /// slots in which a pack is one element.
    pub marked_slots: u64,
    /// As in [`Packing`].
    pub is_adjacent: bool,
    pub is_exclusive: bool,
    /// Lines are not aligned, so the elements on each side of their aligned packs are taken singly.
    pub is_peeled: bool,
    /// How many groups of axes the kernel has, and a bit for each that is a single axis.
    pub groups: usize,
    pub simple_groups: u8,
    /// Indices and offsets need 64 bits.
    pub is_wide: bool,
    /// Each pack of each random draw is whole blocks of the generator, under one seed.
    pub has_random_runs: bool,
}

impl Variant {
    #[inline]
    pub fn new(schedule: Schedule, stage: &Stage, packing: Packing, packs: usize) -> Self {
        let Packing { width, broadcast, is_adjacent } = packing;
        let has_run = |inputs: &[u16]| {
            let [places, seed] = [0, 1].map(|input| &stage.nodes[usize::from(inputs[input])]);
            let is_one_seed = seed.op == Op::Scalar
                || (seed.op == Op::Array && stage.slots[usize::from(seed.index)].is_constant());
            // What follows a reduction may be computed for one line at a time.
            let is_packed = |slot: u16| {
                broadcast >> slot & 1 == 0
                    && (stage.kind != Kind::Reduce
                        || stage.slots[usize::from(slot)].phase != Phase::Outputs)
            };
            is_one_seed && places.op == Op::Counter && is_packed(places.index)
        };
        let mut draws = stage.nodes.iter().filter(|node| node.op.is_distribution());
        Self {
            schedule,
            threads: THREADS,
            width,
            packs,
            sure_packs: 0,
            tile_width: 0,
            marked_slots: broadcast,
            is_adjacent,
            is_exclusive: false,
            is_peeled: false,
            groups: 0,
            simple_groups: 0,
            is_wide: true,
            has_random_runs: !stage.draws.is_empty()
                && width >= 4
                && draws.all(|node| has_run(node.inputs())),
        }
    }

    /// For a line that this many lanes share.
    pub fn with_lanes(self, stage: &Stage, lanes: usize) -> Self {
        Self { tile_width: if lanes >= 32 && !stage.is_small() { 32 } else { 0 }, ..self }
    }

    /// All of it, for a key.
    #[inline]
    pub fn words(&self) -> [u64; 3] {
        let bytes = [
            self.schedule as u8,
            self.groups as u8,
            self.simple_groups,
            self.is_wide.into(),
            self.has_random_runs.into(),
            self.is_adjacent.into(),
            self.is_exclusive.into(),
            self.is_peeled.into(),
        ];
        let counts = [self.threads, self.width, self.packs << 8 | self.sure_packs, self.tile_width]
            .map(|count| count as u16);
        [u64::from_le_bytes(bytes), bytemuck::cast(counts), self.marked_slots]
    }
}

pub struct Launch {
    pub variant: Variant,
    /// Along x and y.
    pub blocks: [usize; 2],
    pub threads: usize,
    /// The kernel's `Dense` or `Geometry`.
    pub layout: SmallVec<[u8; 16]>,
    /// The 64-bit words of scratch memory that must start as zeros, and those that need not.
    pub zeroed_words: usize,
    pub partial_words: usize,
    /// It is launched twice, and the first time only finds the totals of its parts.
    pub has_totals_pass: bool,
}

impl Launch {
    #[inline]
    pub fn new(variant: Variant, blocks: [usize; 2], layout: SmallVec<[u8; 16]>) -> Self {
        Self {
            variant,
            blocks,
            threads: variant.threads,
            layout,
            zeroed_words: 0,
            partial_words: 0,
            has_totals_pass: false,
        }
    }

    /// `constant` has a bit for each slot of one element.
    #[inline]
    pub fn dense(mut variant: Variant, blocks: [usize; 2], count: usize, constant: u64) -> Self {
        // One map serves whichever arrays are such. The other kernels are quicker if they know.
        variant.marked_slots = match variant.schedule {
            Schedule::Dense => u64::MAX,
            _ if count > 1 => constant,
            _ => 0,
        };
        Self::new(variant, blocks, SmallVec::from_buf(bytemuck::cast([count as u64, constant])))
    }

    /// Adds what `LineThreads::combine_parts` needs, if a line is shared among blocks: a ticket for each
    /// block along x, and `block_bytes` of totals for each block.
    pub fn with_partial_totals(mut self, block_bytes: usize) -> Self {
        let [across, parts] = self.blocks;
        if parts > 1 {
            self.zeroed_words = across.div_ceil(2);
            self.partial_words = (across * parts * block_bytes).div_ceil(8);
        }
        self
    }

    #[inline]
    pub fn grid(&self) -> Grid {
        Grid::new(self.blocks, self.threads)
    }
}

/// The greatest power of two up to `count`, or 1.
pub fn floor_power_of_two(count: usize) -> usize {
    1 << count.max(1).ilog2()
}

/// The least power of two from `count` on, or `most` if that is less.
pub fn ceil_power_of_two(count: usize, most: usize) -> usize {
    count.min(most).next_power_of_two()
}

/// Whether a line that is cut into segments of this size uses seven eighths of them.
pub fn fills(length: usize, segment: usize) -> bool {
    let covered = length.next_multiple_of(segment);
    covered - length <= covered / 8
}
