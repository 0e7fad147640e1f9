//! Schedules for reductions: dense, by rows, by columns, and with each row resident in registers.

use super::axes::{Group, Packing};
use super::geometry::Geometry;
use super::launch::{Launch, Schedule, THREADS, Variant, ceil_power_of_two, floor_power_of_two};
use super::stage::{Phase, Stage};
use crate::array::dag::Dag;
use crate::array::fold::Folding;
use crate::array::op::Op;

/// A reduction is shared among up to this many blocks for each multiprocessor. Dense ones and columns get
/// only as many as run at once.
const BLOCKS_EACH: usize = 12;
const DENSE_BLOCKS_EACH: usize = 4;
const COLUMN_BLOCKS_EACH: usize = 4;
/// What a thread has in flight, at most.
const BATCH_BYTES: usize = 96;
const DENSE_BATCH_BYTES: usize = 192;
/// Columns get twice the blocks if it is no more than this.
const THIN_BATCH_BYTES: usize = 32;
/// A batch has more packs than this only in a line of at least `LONG_LINE`, where few batches are cut short.
const MAX_PACKS: usize = 8;
const LONG_LINE: usize = 128;
/// A line that is not aligned is peeled if it has this many packs.
const LEAST_PEELED_PACKS: usize = 48;
/// Lines under this many bytes leave a thread too little to do, so it takes up to `SHORT_ROW_LINES` of them.
const SHORT_ROW_BYTES: usize = 48;
const SHORT_ROW_LINES: usize = 4;
/// A line is worth another block if each thread then still takes this many batches.
const LEAST_BATCHES: usize = 4;
/// What the totals of a thread's several columns may take of its registers.
const THREAD_TOTAL_BYTES: usize = 64;
const MAX_COLUMN_WIDTH: usize = 4;
const MAX_RESIDENT_THREADS: usize = 1024;
/// What a thread holds of a resident row, with each element counted as at least a register.
const RESIDENT_BYTES: usize = 128;
/// A resident stage up to this cost needs few registers beside its row.
const MAX_LIGHT_COST: usize = 150;

/// At least the size of the `Totals<1>` of these folds.
pub fn total_bytes<'a>(foldings: impl Iterator<Item = &'a Folding>) -> usize {
    foldings.map(|it| it.fold.total_bytes(it.identity.dtype).next_multiple_of(8)).sum()
}

/// The size of the widest element that a fold takes in, as a register holds it.
pub fn element_bytes(stage: &Stage) -> usize {
    let folds = stage.nodes.iter().filter(|node| matches!(node.op, Op::Fold | Op::Keep));
    folds.map(|node| stage.nodes[usize::from(node.inputs()[0])].dtype.size()).fold(4, usize::max)
}

/// Packs of up to `batch_bytes` in all, and few enough for a thread's registers.
fn packs_for(stage: &Stage, width: usize, loaded_bytes: usize, batch_bytes: usize) -> usize {
    let places = stage.most_places().min(128 / element_bytes(stage));
    let loaded_bytes = if loaded_bytes == 0 { element_bytes(stage) } else { loaded_bytes };
    floor_power_of_two((batch_bytes / loaded_bytes).min(places) / width)
}

/// The same, for threads that each take about `length` of a line.
fn packs_along(stage: &Stage, width: usize, length: usize) -> usize {
    let packs = packs_for(stage, width, stage.streamed_bytes(), BATCH_BYTES);
    if length >= LONG_LINE { packs } else { packs.min(MAX_PACKS) }
}

pub fn reduce(dag: &Dag<'_>, stage: &Stage, multiprocessors: usize) -> Launch {
    let dominant = stage.dominant_slot();
    let line = match stage.foldings(dag).any(|it| it.fold.needs_row_major_order()) {
        true => stage.group(stage.line.iter()),
        false => stage.group_following(dominant, stage.line),
    };
    let lines = stage.group_following(dominant, stage.all_axes().without(stage.line));
    let (totals, most_blocks) = (total_bytes(stage.foldings(dag)), BLOCKS_EACH * multiprocessors);
    let is_commutative = stage.foldings(dag).all(|it| it.fold.is_commutative());
    if lines.size() == 1
        && let Some(launch) = dense(stage, &line, DENSE_BLOCKS_EACH * multiprocessors)
    {
        launch.with_partial_totals(totals)
    } else if stage.is_small() || stage.runs_along_line() {
        short_rows(stage, &line, &lines)
            .unwrap_or_else(|| rows(stage, &line, &lines, is_commutative, totals, most_blocks))
    } else {
        columns(stage, &line, &lines, totals, COLUMN_BLOCKS_EACH * multiprocessors)
    }
}

fn dense(stage: &Stage, line: &Group, most_blocks: usize) -> Option<Launch> {
    let loaded =
        || stage.input_slots().iter().filter(|it| it.is_memory() && it.phase == Phase::Elements);
    let width = stage.ideal_width(loaded()).min(stage.most_places()).max(4);
    let constant = stage.dense(line, width)?;
    let loaded_bytes: usize = loaded().map(|slot| slot.dtype.size()).sum();
    let packs = packs_for(stage, width, loaded_bytes, DENSE_BATCH_BYTES).min(MAX_PACKS);
    let parts = line.size().div_ceil(THREADS * (packs * width).max(16)).clamp(1, most_blocks);
    let variant = Variant::new(Schedule::DenseReduction, stage, Packing::dense(width), packs);
    Some(Launch::dense(variant, [1, parts], line.size(), constant))
}

/// Each thread takes several whole lines.
fn short_rows(stage: &Stage, line: &Group, lines: &Group) -> Option<Launch> {
    let length = line.size();
    let is_short = length * stage.streamed_bytes() < SHORT_ROW_BYTES;
    if stage.is_small() || stage.vectors() > 0 || !is_short || length == 0 {
        return None;
    }
    let packing = stage.packing(&[line, lines], stage.ideal_width(stage.streams()));
    let packs =
        [1, 2, 3, 4, 6, 8, 12, 16].into_iter().find(|packs| packs * packing.width >= length)?;
    let places = stage.most_places().min(128 / element_bytes(stage));
    let each = floor_power_of_two(places / (packs * packing.width)).min(SHORT_ROW_LINES);
    let variant = Variant {
        tile_width: each,
        ..Variant::new(Schedule::ShortRowReduction, stage, packing, packs)
    };
    let blocks = [lines.size().div_ceil(each * THREADS), 1];
    (each > 1).then(|| Geometry::new(&[line, lines]).launch(stage, variant, blocks))
}

/// Neighbouring threads walk along a line.
fn rows(
    stage: &Stage,
    line: &Group,
    lines: &Group,
    is_commutative: bool,
    totals: usize,
    most_blocks: usize,
) -> Launch {
    let length = line.size();
    let ideal = stage.ideal_width(stage.streams()).min(stage.most_places());
    let aligned = stage.packing(&[line, lines], ideal);
    // A warp has a lane for each element beside the packs, and should have a pack for most lanes.
    let peeled_width = ideal.min(floor_power_of_two(length / LEAST_PEELED_PACKS));
    let peeled = (!stage.is_small() && is_commutative && peeled_width > 2 * aligned.width)
        .then(|| stage.peeled_packing(line, lines, peeled_width))
        .flatten();
    let packing = peeled.unwrap_or(aligned);
    let least_lanes = if peeled.is_some() { 32 } else { 1 };
    let packs = match stage.is_small() {
        true => 4,
        false => ceil_power_of_two(
            length.div_ceil(packing.width * least_lanes),
            packs_along(stage, packing.width, length / 32),
        ),
    };
    let batches = length.div_ceil(packs * packing.width);
    // A warp needs no barrier, so a line gets more only if it is long, or if lines are few.
    let are_few = lines.size().saturating_mul(32) < most_blocks * THREADS / 4;
    let in_block =
        ceil_power_of_two(batches.div_ceil(if are_few { 1 } else { LEAST_BATCHES }), THREADS);
    // Two batches each leave fewer lanes idle in a short line of odd length.
    let is_odd = packing.width == 1 && !are_few;
    let in_warp = ceil_power_of_two(batches.div_ceil(if is_odd { 2 } else { 1 }), 32);
    let lanes = in_warp.max(in_block).max(least_lanes);
    let blocks = lines.size().div_ceil(THREADS / lanes);
    let parts = (batches / (lanes * LEAST_BATCHES)).min(most_blocks / blocks.max(1)).max(1);
    let variant =
        Variant::new(Schedule::RowReduction, stage, packing, packs).with_lanes(stage, lanes);
    let variant = Variant {
        is_peeled: peeled.is_some(),
        sure_packs: packs.saturating_sub(MAX_PACKS),
        ..variant
    };
    Geometry::with_lanes(&[line, lines], lanes)
        .launch(stage, variant, [blocks, parts])
        .with_partial_totals(THREADS / lanes * totals)
}

/// Neighbouring threads take neighbouring lines.
fn columns(
    stage: &Stage,
    line: &Group,
    lines: &Group,
    totals: usize,
    most_blocks: usize,
) -> Launch {
    let ideal = stage
        .ideal_width(stage.streams())
        .min(MAX_COLUMN_WIDTH)
        .min((THREAD_TOTAL_BYTES / totals).max(1));
    let packing = stage.packing(&[lines, line], ideal);
    let packs = ceil_power_of_two(line.size(), packs_along(stage, packing.width, line.size()));
    let (batches, columns) = (line.size().div_ceil(packs), lines.size() / packing.width);
    let lanes =
        ceil_power_of_two(batches / LEAST_BATCHES, THREADS / ceil_power_of_two(columns, 32));
    let blocks = columns.div_ceil(THREADS / lanes);
    // More blocks make up for threads that have little in flight.
    let is_thin = packs * packing.width * stage.streamed_bytes() <= THIN_BATCH_BYTES;
    let most_blocks = most_blocks << usize::from(is_thin);
    let parts = (batches / (lanes * LEAST_BATCHES)).min(most_blocks / blocks).max(1);
    let variant = Variant {
        sure_packs: packs.saturating_sub(MAX_PACKS),
        ..Variant::new(Schedule::ColumnReduction, stage, packing, packs)
    };
    Geometry::with_lanes(&[line, lines], lanes)
        .launch(stage, variant, [blocks, parts])
        .with_partial_totals(THREADS / lanes * packing.width * totals)
}

/// The longest row of elements of this size that a block can hold.
pub fn longest_resident_row(element_bytes: usize) -> usize {
    MAX_RESIDENT_THREADS * (RESIDENT_BYTES / element_bytes.max(4))
}

/// `None` if a row is too long for a block, or cannot be read in a coalesced way.
pub fn resident(stage: &Stage) -> Option<Launch> {
    let dominant = stage.dominant_slot();
    let (row, rows) = (
        stage.group(stage.line.iter()),
        stage.group_following(dominant, stage.all_axes().without(stage.line)),
    );
    let (length, most_places) = (row.size(), RESIDENT_BYTES / element_bytes(stage));
    let runs_along = stage.is_small() || stage.runs_along_line();
    // With a few lanes to a row, neighbouring rows still fill each sector of memory that a warp reads.
    let most_lanes = if runs_along { MAX_RESIDENT_THREADS } else { 4 };
    if length > most_lanes * most_places {
        return None;
    }
    let packing =
        stage.packing(&[&row, &rows], stage.ideal_width(stage.streams()).min(most_places));
    // Half as many places are quicker to compile and leave more threads, if each still has four packs.
    let half_lanes = match (runs_along, packing.width) {
        _ if stage.is_small() => MAX_RESIDENT_THREADS,
        (false, _) => 1,
        (true, 1) if stage.streamed_bytes() < 4 => 32,
        (true, ..=4) => MAX_RESIDENT_THREADS / 2,
        (true, _) => 16,
    };
    let places = match length {
        ..=8 if !stage.is_small() => 8,
        _ if length <= half_lanes * most_places / 2 => (most_places / 2).max(packing.width),
        _ => most_places,
    };
    let lanes = match length.div_ceil(places) {
        lanes @ ..=32 => lanes.next_power_of_two(),
        lanes => lanes.next_multiple_of(32),
    };
    // Places come in steps, and only those of the last step may be beyond the row.
    let step = match lanes {
        1 => 2,
        2..32 => 4,
        _ => most_places / 4,
    }
    .max(packing.width);
    let places = if stage.is_small() {
        places
    } else {
        length.div_ceil(lanes).next_multiple_of(step).min(places)
    };
    let sure_places = if lanes >= 32 && !stage.is_small() { places - step } else { 0 };
    let threads = if lanes > 32 { lanes } else { THREADS / 2 };
    // The bound on threads is one on registers too. A tight one lets more rows be in flight.
    let needs_registers = stage.streamed_bytes() * places > RESIDENT_BYTES
        || (places > 16 && !packing.is_adjacent)
        || stage.cost() > MAX_LIGHT_COST;
    let bound = if needs_registers { MAX_RESIDENT_THREADS / 2 } else { MAX_RESIDENT_THREADS };
    let variant = Variant {
        sure_packs: sure_places / packing.width,
        tile_width: if stage.is_small() { 0 } else { lanes.min(32) },
        threads: if threads <= bound { bound } else { MAX_RESIDENT_THREADS },
        ..Variant::new(Schedule::ResidentRow, stage, packing, places / packing.width)
    };
    Some(Launch {
        threads,
        ..Geometry::with_lanes(&[&row, &rows], lanes).launch(
            stage,
            variant,
            [rows.size().div_ceil(threads / lanes), 1],
        )
    })
}
