//! Schedules for scans, and for selections, which scan their masks.

use super::axes::{Group, PACK_BYTES, Packing};
use super::geometry::Geometry;
use super::launch::{
    Launch, Schedule, THREADS, Variant, ceil_power_of_two, fills, floor_power_of_two,
};
use super::reductions::element_bytes;
use super::stage::{Phase, Stage};
use crate::array::dag::Dag;

/// The dense kernels take rows of four neighbours, whatever their type.
const DENSE: Packing = Packing::dense(4);
/// A warp walks along a line of up to this many batches, however few the lines are.
const SHORT_LINE_BATCHES: usize = 2;
/// The most places that a thread takes at each step of a walk along a line.
const WALK_PLACES: usize = 16;
/// What a block of a column scan should at least read of each row.
const LEAST_ROW_BYTES: usize = 128;
/// How many warps each multiprocessor needs, if they walk along long lines.
const LEAST_WALKING_WARPS: usize = 8;
/// The packs that a thread takes at each step of a dense walk, and the most that it takes down a column.
const DENSE_WALK_PACKS: usize = 4;
const COLUMN_PACKS: usize = 16;
/// Columns that are cut into parts get this many blocks for each multiprocessor, which is as many as run at once.
const COLUMN_BLOCKS_EACH: usize = 3;
/// A selection posts a count of 64 bits for each tile, in two words.
const COUNT_WORDS: usize = 2;

/// As many places as a thread's registers hold. The more a tile has, the less its wait for others counts.
fn tile_places(stage: &Stage) -> usize {
    let loaded = stage
        .input_slots()
        .iter()
        .filter(|it| it.is_memory() && (it.phase == Phase::Elements || stage.folds.is_empty()));
    let bytes =
        loaded.map(|slot| slot.dtype.size().max(4)).sum::<usize>().max(element_bytes(stage));
    (4 * floor_power_of_two(32 / bytes)).min(stage.most_places())
}

/// The look-back's posts for these tiles: one for each whole node of its tree. A lone tile needs none.
fn post_count(tiles: usize) -> usize {
    if tiles > 1 { tiles + tiles / 31 } else { 0 }
}

pub fn scan(dag: &Dag<'_>, stage: &Stage, multiprocessors: usize) -> Launch {
    let line = stage.group(stage.line.iter());
    let lines = stage.group_following(stage.dominant_slot(), stage.all_axes().without(stage.line));
    let folding = stage.foldings(dag).next().expect("a scan has a fold");
    let total_bytes = folding.fold.total_bytes(folding.identity.dtype);
    let mut launch = if lines.size() == 1
        && let Some(constant) = stage.dense(&line, DENSE.width)
    {
        let places = tile_places(stage);
        let tiles = line.size().div_ceil(places * THREADS);
        let variant = Variant::new(Schedule::DenseScan, stage, DENSE, places / DENSE.width);
        let zeroed_words = post_count(tiles) * total_bytes / 4;
        Launch { zeroed_words, ..Launch::dense(variant, [tiles, 1], line.size(), constant) }
    } else if stage.is_small() || stage.runs_along_line() {
        rows(stage, &line, &lines, total_bytes, multiprocessors)
    } else {
        columns(stage, &line, &lines, total_bytes, multiprocessors)
    };
    launch.variant.is_exclusive = folding.setting != 0;
    launch
}

/// Neighbouring threads take neighbours within a line.
fn rows(
    stage: &Stage,
    line: &Group,
    lines: &Group,
    total_bytes: usize,
    multiprocessors: usize,
) -> Launch {
    let (length, packing) = (line.size(), stage.packing(&[line, lines], 4));
    let most_places = tile_places(stage).min(if stage.is_small() { 4 } else { 16 * packing.width });
    let places = most_places.min(WALK_PLACES);
    let block_places = ceil_power_of_two(length.div_ceil(THREADS), most_places).max(4);
    // Blocks are a little quicker than warps, if lines fill them. Warps need many lines.
    let fills_blocks = fills(length, block_places * THREADS);
    let are_many = lines.size() >= 32 * multiprocessors;
    let is_short = length <= SHORT_LINE_BATCHES * 32 * places;
    let suits_blocks =
        !is_short && fills_blocks && packing.width * stage.streamed_bytes() >= PACK_BYTES;
    if !suits_blocks && let Some(launch) = dense_rows(stage, line, lines, multiprocessors) {
        return launch;
    }
    if is_short || (are_many && !fills_blocks) {
        // A short line is best spread over lanes, whose stores then coalesce.
        let places = ceil_power_of_two(length / 8, places).max(4);
        let lanes = ceil_power_of_two(length.div_ceil(places), 32);
        let variant = Variant::new(Schedule::RowScan, stage, packing, places / packing.width)
            .with_lanes(stage, lanes);
        let blocks = if length == 0 { 0 } else { lines.size().div_ceil(THREADS / lanes) };
        return Geometry::with_lanes(&[line, lines], lanes).launch(stage, variant, [blocks, 1]);
    }
    let tiles = length.div_ceil(block_places * THREADS);
    let variant = Variant::new(Schedule::ChainedScan, stage, packing, block_places / packing.width);
    let (groups, part_length) = ([line, lines], post_count(tiles) * total_bytes / 4);
    let geometry = Geometry { part_length, ..Geometry::tiled(&groups, tiles, 1, false) };
    let launch = geometry.launch(stage, variant, [lines.size() * tiles, 1]);
    Launch { zeroed_words: lines.size() * part_length, ..launch }
}

/// If the lines lie one after another, and are short or many enough for a warp to walk along several.
fn dense_rows(
    stage: &Stage,
    line: &Group,
    lines: &Group,
    multiprocessors: usize,
) -> Option<Launch> {
    let length = u32::try_from(line.size()).ok().filter(|&it| it < 1 << 24 && !stage.is_small())?;
    let all = stage.merged(line.0.iter().chain(&lines.0).copied());
    let ideal = stage.ideal_width(stage.streams()).min(stage.most_places());
    // Narrower packs need fewer lines to make whole ones.
    [16, 8, 4].into_iter().filter(|&width| width <= ideal.max(4)).find_map(|width| {
        let constant = stage.dense(&all, width)?;
        let packs =
            (tile_places(stage).min(DENSE_WALK_PACKS * ideal) / width).clamp(1, DENSE_WALK_PACKS);
        let batch = 32 * packs * width;
        let least = line.size() * (width >> length.trailing_zeros().min(width.ilog2()));
        let mut spans = [1, 2, 4, 8].into_iter().map(|batches| batches * batch / least * least);
        let span = spans.find(|&span| span > 0 && fills(span, batch)).unwrap_or(least);
        let warps = all.size().div_ceil(span);
        if span > SHORT_LINE_BATCHES * batch && warps < LEAST_WALKING_WARPS * multiprocessors {
            return None;
        }
        let variant = Variant {
            threads: THREADS / 2,
            ..Variant::new(Schedule::DenseRowScan, stage, Packing::dense(width), packs)
        };
        let blocks = [warps.div_ceil(variant.threads / 32), 1];
        let mut launch = Launch::dense(variant, blocks, all.size(), constant);
        let multiples = (0..32).step_by(line.size()).map(|bit| 1_u32 << bit).sum();
        let rest = [length, span as u32, multiples, 32 * width as u32 % length];
        launch.layout.extend_from_slice(bytemuck::bytes_of(&rest));
        Some(launch)
    })
}

/// Neighbouring threads take neighbouring lines.
fn columns(
    stage: &Stage,
    line: &Group,
    lines: &Group,
    total_bytes: usize,
    multiprocessors: usize,
) -> Launch {
    let packing = stage.packing(&[lines, line], stage.ideal_width(stage.streams()).min(4));
    let packs = (tile_places(stage) / packing.width).clamp(1, COLUMN_PACKS);
    let packs = ceil_power_of_two(line.size(), packs);
    let (batches, columns) = (line.size().div_ceil(packs), lines.size() / packing.width);
    let lanes_for =
        |across| ceil_power_of_two(batches, THREADS / ceil_power_of_two(columns, across));
    let blocks_for = |lanes| columns.div_ceil(THREADS / lanes);
    // Narrower blocks are more. If even the narrowest are too few, the lines are cut into parts.
    let narrowest =
        (LEAST_ROW_BYTES / (packing.width * stage.dominant_slot().dtype.size())).clamp(4, 32);
    let widths = [THREADS, 128, 64, 32, 16, 8, 4].into_iter().filter(|&across| across >= narrowest);
    let enough = |blocks_each: usize| {
        widths.clone().map(lanes_for).find(|&it| blocks_for(it) >= blocks_each * multiprocessors)
    };
    let (lanes, parts) = match enough(4).or_else(|| enough(2)).or_else(|| enough(1)) {
        Some(lanes) => (lanes, 1),
        None => {
            let lanes = lanes_for(if columns <= 64 { 64 } else { 32 });
            (
                lanes,
                (batches / (2 * lanes))
                    .clamp(1, (COLUMN_BLOCKS_EACH * multiprocessors / blocks_for(lanes)).max(1)),
            )
        }
    };
    let part_length = line.size().div_ceil(parts).next_multiple_of(lanes * packs);
    let blocks = [blocks_for(lanes), line.size().div_ceil(part_length)];
    let variant = Variant::new(Schedule::ColumnScan, stage, packing, packs);
    let groups = [line, lines];
    let geometry = Geometry { lanes, part_length, ..Geometry::new(&groups) };
    let has_totals_pass = blocks[1] > 1;
    let totals =
        if has_totals_pass { blocks[0] * blocks[1] * (THREADS / lanes) * packing.width } else { 0 };
    Launch {
        has_totals_pass,
        partial_words: (totals * total_bytes).div_ceil(8),
        ..geometry.launch(stage, variant, blocks)
    }
}

pub fn select(stage: &Stage) -> Launch {
    let (all, places) = (stage.group(stage.all_axes().iter()), tile_places(stage));
    // With no places, one block still sets the length.
    let tiles_of = |places: usize| all.size().div_ceil(places * THREADS).max(1);
    let launch = match stage.dense(&all, DENSE.width) {
        Some(constant) => {
            let variant =
                Variant::new(Schedule::DenseSelection, stage, DENSE, places / DENSE.width);
            Launch::dense(variant, [tiles_of(places), 1], all.size(), constant)
        }
        None => {
            let places = places.min(8);
            let variant = Variant::new(Schedule::GeneralSelection, stage, Packing::NONE, places);
            Geometry::new(&[&all]).launch(stage, variant, [tiles_of(places), 1])
        }
    };
    Launch { zeroed_words: post_count(launch.blocks[0]) * COUNT_WORDS, ..launch }
}
