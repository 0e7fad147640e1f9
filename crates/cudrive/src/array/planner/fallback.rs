//! Plans for a program that cannot compile, and so must have collected its kernels beforehand.
//!
//! Invariant: the stages depend on the expression's nodes alone, and each has one of its own few
//! [general variants](Launch::general_variants), whatever the shapes, the strides and the device. Those are
//! the ones that small work gets, with 64-bit indices. What is still tuned is what is an argument: the
//! order of the axes, and how many threads and blocks share a line.

use super::axes::Packing;
use super::geometry::Geometry;
use super::launch::{Launch, Schedule, THREADS, Variant, ceil_power_of_two};
use super::reductions::total_bytes;
use super::split::{Fusion, Splitter};
use super::stage::{Kind, Stage};
use super::{Goal, Stages};
use crate::Result;
use crate::array::dag::Dag;
use crate::array::op::Op;

/// The places that a thread of a reduction takes at a time.
const PLACES: usize = 4;
/// A reduction is shared among up to this many blocks for each multiprocessor.
const BLOCKS_EACH: usize = 8;
/// A line is worth more threads or blocks if each thread then still takes this many batches.
const LEAST_BATCHES: usize = 4;

impl Stages {
    /// Each stage gets its tuned launch if `is_available` accepts that, and otherwise a general one.
    pub fn fallback(
        dag: &Dag<'_>,
        goal: Goal<'_>,
        fusion: Fusion,
        multiprocessors: u32,
        is_available: impl Fn(&Stage, &Variant) -> bool,
    ) -> Result<Self> {
        // A temporary array has no length, so steps on a device vector stay with what takes them in.
        let has_vectors = dag.nodes.iter().any(|node| node.op == Op::Vector);
        let fusion = if has_vectors { Fusion::UpToFolds } else { fusion };
        let multiprocessors = multiprocessors as usize;
        let mut splitter = Splitter::new(dag, goal.destinations(), multiprocessors)?;
        splitter.add_fixed_stages(fusion);
        let mut stages = match goal {
            Goal::Arrays(_) => splitter.into_stages(),
            Goal::Selection => splitter.into_selection(dag.shape()?),
        };
        for (stage, launch) in &mut stages.list {
            match fusion {
                Fusion::UpToFolds if is_available(stage, &launch.variant) => continue,
                Fusion::UpToFolds => {}
                Fusion::None => stage.separate_inputs(),
            }
            stage.is_general = true;
            *launch = match stage.kind {
                Kind::Reduce => reduce(dag, stage, multiprocessors),
                _ => super::schedule(dag, stage, multiprocessors).expect("it has at most one fold"),
            };
        }
        stages.is_fallback = true;
        Ok(stages)
    }
}

impl Launch {
    /// Of a general stage: all the variants that it could have for other layouts, and its own.
    pub fn general_variants(&self) -> Vec<Variant> {
        // Short lines are walked along, and long ones are cut into tiles.
        let scans = [Schedule::RowScan, Schedule::ChainedScan];
        match scans.contains(&self.variant.schedule) {
            true => scans.map(|schedule| Variant { schedule, ..self.variant }).into(),
            false => vec![self.variant],
        }
    }
}

/// The row reduction serves columns too: with few lanes to a line, a warp takes neighbouring lines.
fn reduce(dag: &Dag<'_>, stage: &Stage, multiprocessors: usize) -> Launch {
    let dominant = stage.dominant_slot();
    let line = match stage.foldings(dag).any(|it| it.fold.needs_row_major_order()) {
        true => stage.group(stage.line.iter()),
        false => stage.group_following(dominant, stage.line),
    };
    let lines = stage.group_following(dominant, stage.all_axes().without(stage.line));
    let batches = line.size().div_ceil(PLACES);
    let in_block = ceil_power_of_two(batches.div_ceil(LEAST_BATCHES), THREADS);
    let lanes = match stage.runs_along_line() {
        true => in_block.max(ceil_power_of_two(batches, 32)),
        false => in_block.min((THREADS / ceil_power_of_two(lines.size(), THREADS)).max(4)),
    };
    let blocks = lines.size().div_ceil(THREADS / lanes);
    let most_parts = BLOCKS_EACH * multiprocessors / blocks.max(1);
    let parts = (batches / (lanes * LEAST_BATCHES)).min(most_parts).max(1);
    let variant = Variant::new(Schedule::RowReduction, stage, Packing::NONE, PLACES);
    Geometry::with_lanes(&[&line, &lines], lanes)
        .launch(stage, variant, [blocks, parts])
        .with_partial_totals(THREADS / lanes * total_bytes(stage.foldings(dag)))
}
