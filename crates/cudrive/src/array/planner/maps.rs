//! Schedules for a stage with no fold: dense, tiles, rows, flat and general.

use super::axes::{Axis, Group, Packing};
use super::geometry::Geometry;
use super::launch::{Launch, Schedule, THREADS, Variant, ceil_power_of_two, fills};
use super::stage::{Slot, Stage};

/// From this cost on, an expression keeps the arithmetic units about as busy as the memory.
const LEAST_BUSY_COST: usize = 50;
/// A tile's side is long enough to coalesce from here on.
const TILE_SIDE: usize = 32;
const SECTOR_BYTES: usize = 32;
const LEAST_TILE_SIDE: usize = 4;
/// The most that a block's tiles hold, and the static shared memory that they must fit with their padding.
const TILE_BYTES: usize = 32 << 10;
const SHARED_BYTES: usize = 48 << 10;
/// How many elements a thread takes at most, where it moves them singly.
const MOST_SINGLES: usize = 16;
/// Gathered rows that are not aligned are cut into segments only from this length on.
const LONG_GATHERED_ROW: usize = 1 << 13;
/// Rows of single elements from this length on are worth a warp each, however many of its places stay idle.
const LONG_ROW: usize = 128;
/// The flat schedule's packs. In wider ones, the elements that a warp loads singly would be too far apart.
const FLAT_WIDTH: usize = 4;
/// Up to this many rows of an array can be interleaved by reading from all at once, with no tile.
const FEW_ROWS: usize = 8;
/// The width of a tile whose rows start within a sector.
const ODD_TILE_WIDTH: usize = 128;

#[inline]
pub fn map(stage: &Stage) -> Launch {
    let all = stage.group_following(&stage.output_slots()[0], stage.all_axes());
    dense(stage, &all).unwrap_or_else(|| tiles(stage, &all).unwrap_or_else(|| strided(stage, &all)))
}

#[inline]
fn dense(stage: &Stage, all: &Group) -> Option<Launch> {
    let width = stage.ideal_width(stage.slots.iter().filter(|slot| slot.is_memory())).max(4);
    // Only a short expression is quick to compile for so many places.
    let width = if width > 4 { width.min(stage.most_places()) } else { width };
    let (constant, count) = (stage.dense(all, width)?, all.size());
    // A second pack hides the latency of long steps, and only slows an expression that waits for memory.
    let packs =
        if stage.cost() >= LEAST_BUSY_COST && 2 * width <= stage.most_places() { 2 } else { 1 };
    let variant = Variant::new(Schedule::Dense, stage, Packing::dense(width), packs);
    Some(Launch::dense(variant, [count.div_ceil(packs * width * THREADS), 1], count, constant))
}

/// Rows if they fill their threads well, and otherwise the flat schedule or the general one.
fn strided(stage: &Stage, all: &Group) -> Launch {
    if stage.is_small() {
        return general(stage, all, Packing::NONE, 4);
    }
    let ideal = stage.ideal_width(stage.streams()).min(stage.most_places());
    let packing = stage.packing(&[all], ideal);
    let packs = packs_for(stage, packing.width, ideal, 1);
    let flat = || flat(stage, all, ideal).filter(|_| packing.width < ideal.min(FLAT_WIDTH));
    // Rows of narrow packs pay if they save long steps on a row's own values, or finding a large array's elements.
    let is_simple = || {
        let contiguous = stage.contiguous_slots(all, FLAT_WIDTH);
        let is_large =
            |slot: &Slot| slot.extent() >= stage.shape.count() / 4 || slot.gathered.is_some();
        stage.cost() < LEAST_BUSY_COST && stage.mask(is_large) & !contiguous == 0
    };
    match rows(stage, all, ideal) {
        Some(rows) if is_simple() => flat().unwrap_or(rows),
        Some(rows) => rows,
        None => flat().unwrap_or_else(|| general(stage, all, packing, packs)),
    }
}

/// A thread should have this many full packs' bytes in flight, of `ideal` elements each.
fn packs_for(stage: &Stage, width: usize, ideal: usize, full_packs: usize) -> usize {
    let packs = (full_packs * ideal / width).min(stage.most_places() / width);
    if width == 1 { packs.clamp(4, MOST_SINGLES) } else { packs.clamp(1, 8) }
}

fn general(stage: &Stage, all: &Group, packing: Packing, packs: usize) -> Launch {
    let variant = Variant::new(Schedule::General, stage, packing, packs);
    let blocks = all.size().div_ceil(THREADS * packs * packing.width);
    Geometry::new(&[all]).launch(stage, variant, [blocks, 1])
}

fn flat(stage: &Stage, all: &Group, ideal: usize) -> Option<Launch> {
    let marked_slots = stage.contiguous_slots(all, FLAT_WIDTH);
    let places = ideal.clamp(FLAT_WIDTH, 4 * FLAT_WIDTH);
    let variant = Variant {
        tile_width: FLAT_WIDTH,
        marked_slots,
        ..Variant::new(Schedule::Flat, stage, Packing::NONE, places)
    };
    let blocks = [all.size().div_ceil(THREADS * places), 1];
    (marked_slots != 0).then(|| Geometry::new(&[all]).launch(stage, variant, blocks))
}

fn rows(stage: &Stage, all: &Group, ideal: usize) -> Option<Launch> {
    let (row, rows) = (Group::of(&all.0[..1]), Group::of(&all.0[1..]));
    let (groups, length) = ([&row, &rows], row.size());
    let packing = stage.packing(&groups, ideal);
    // Rows that are gathered go segment by segment, so that a row which is wanted twice is still in the cache.
    let is_gathered_row =
        |slot: &Slot| slot.gathered.is_some() && slot.strides[row.0[0].inner] != 0;
    let is_gathered = !rows.0.is_empty() && stage.slots.iter().any(is_gathered_row);
    let goes_down_first = is_gathered && (packing.width > 1 || length >= LONG_GATHERED_ROW);
    // More packs hide the wait for an index, or the latency of long steps.
    let full_packs = match (is_gathered, packing.width) {
        (true, 1) => 4,
        (true, _) => 2,
        (false, _) => 1 + usize::from(stage.cost() >= LEAST_BUSY_COST),
    };
    let packs = packs_for(stage, packing.width, ideal, full_packs);
    let tile_widths: &[usize] = if is_gathered { &[32] } else { &[THREADS, 32] };
    let mut shapes = tile_widths.iter().map(|&threads| (threads, packs));
    let (tile_width, packs) = shapes
        .find(|&(threads, packs)| fills(length, threads * packs * packing.width))
        .or((packing.width == 1 && packing.is_adjacent && length >= LONG_ROW)
            .then(|| (32, ceil_power_of_two(length.div_ceil(32), packs))))?;

    let part_length = tile_width * packs * packing.width;
    let (across, down) = (length.div_ceil(part_length), rows.size().div_ceil(THREADS / tile_width));
    let variant = Variant { tile_width, ..Variant::new(Schedule::Rows, stage, packing, packs) };
    let geometry =
        Geometry { part_length, ..Geometry::tiled(&groups, across, down, goes_down_first) };
    Some(geometry.launch(stage, variant, [across * down, 1]))
}

/// Tiles, if a large array's neighbours lie along another axis than the output's.
fn tiles(stage: &Stage, all: &Group) -> Option<Launch> {
    let across = *all.0.first().filter(|_| !stage.is_small())?;
    let step = |slot: &Slot, axis: &Axis| slot.strides[axis.inner].unsigned_abs();
    let prefers = |slot: &Slot, axis: &Axis| {
        slot.is_memory()
            && slot.gathered.is_none()
            && (1..step(slot, &across)).contains(&step(slot, axis))
    };
    let turned =
        stage.input_slots().iter().filter(|slot| all.0.iter().any(|axis| prefers(slot, axis)));
    let lead = turned.max_by_key(|slot| slot.span)?;
    let mut theirs = Group::of(all.0.iter().filter(|axis| step(lead, axis) != 0));
    theirs.0.sort_by_key(|axis| step(lead, axis));
    let down = theirs.0[0];

    let across = tile_side(all.0.iter().take_while(|axis| **axis != down));
    let down_axes = tile_side(theirs.0.iter().take_while(|axis| !across.0.contains(axis)));
    let rest = Group::of(
        all.0.iter().filter(|axis| !across.0.contains(axis) && !down_axes.0.contains(axis)),
    );

    let (mut marked_slots, mut bytes, mut padding) = (0, 0, 0);
    for (number, slot) in
        stage.input_slots().iter().enumerate().filter(|(_, slot)| prefers(slot, &down))
    {
        if (bytes + slot.dtype.size()) * 4 * THREADS <= TILE_BYTES {
            marked_slots |= 1 << number;
            bytes += slot.dtype.size();
            padding += slot.dtype.size().max(4);
        }
    }
    let most_packs = if lead.dtype.size() < 4 { 16 } else { 8 }.min(stage.most_places());
    let [width, height] = [&across, &down_axes].map(Group::size);
    if width <= FEW_ROWS {
        return None;
    }
    // Where rows of the output start within a sector, the tiles on both sides write to it. Wider ones do less of that.
    let is_odd = !(width * stage.output_slots()[0].dtype.size()).is_multiple_of(SECTOR_BYTES);
    let shapes = [16, 8, 4]
        .into_iter()
        .filter(|&packs| packs <= most_packs && packs * THREADS * bytes <= TILE_BYTES);
    let mut shapes =
        shapes.map(|packs| (packs, tile_width(width, height, packs * THREADS, is_odd))).filter(
            |&(packs, tile_width)| packs * THREADS * bytes + tile_width * padding <= SHARED_BYTES,
        );
    let used = |&(packs, tile_width): &(usize, usize)| {
        let share = |size: usize, side: usize| size as f64 / size.next_multiple_of(side) as f64;
        share(width, tile_width) * share(height, packs * THREADS / tile_width)
    };
    let (packs, tile_width) = shapes
        .clone()
        .find(|it| used(it) >= 0.7)
        .or(shapes.next_back().filter(|it| used(it) >= 0.3))?;

    let tiles = [width.div_ceil(tile_width), height.div_ceil(packs * THREADS / tile_width)];
    let variant = Variant {
        tile_width,
        marked_slots,
        ..Variant::new(Schedule::Tiles, stage, Packing::NONE, packs)
    };
    // Tiles share the sectors at their edges. With a far shorter way first, all neighbours run close in time.
    let groups = [&across, &down_axes, &rest];
    let geometry = Geometry::tiled(&groups, tiles[0], tiles[1], 4 * height < width);
    Some(geometry.launch(stage, variant, [tiles[0] * tiles[1] * rest.size(), 1]))
}

/// The first of these axes, until they are long enough together.
fn tile_side<'a>(mut axes: impl Iterator<Item = &'a Axis>) -> Group {
    let mut side = Group::default();
    while side.size() < TILE_SIDE
        && let Some(axis) = axes.next()
    {
        side.0.push(*axis);
    }
    side
}

/// How wide a tile of this area should be. A short side is covered whole.
fn tile_width(width: usize, height: usize, area: usize, is_odd: bool) -> usize {
    let cover = |size| ceil_power_of_two(size, TILE_SIDE).max(LEAST_TILE_SIDE);
    if width <= TILE_SIDE {
        cover(width)
    } else if height <= TILE_SIDE {
        area / cover(height)
    } else {
        match area > TILE_SIDE * TILE_SIDE {
            true if is_odd && width > 2 * ODD_TILE_WIDTH => ODD_TILE_WIDTH,
            true => 2 * TILE_SIDE,
            false => TILE_SIDE,
        }
    }
}
