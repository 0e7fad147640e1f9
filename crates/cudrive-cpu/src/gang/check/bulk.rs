//! Checks a whole instruction's accesses at once, for the fast paths.
//!
//! Between two barriers most kernels read and write different ranges of shared memory, or give each
//! thread its own elements. Such accesses are only listed, and the next barrier forgets the list.
//! They reach the cells of `races` if another access comes that might conflict with them.

use std::ops::Range;

use foldhash::HashMap;

use super::races::{Stamp, Strength};
use super::{Checker, WRITTEN};
use crate::code::{Kind, Order, Space};
use crate::gang::Gang;
use crate::gang::fast::Located;
use crate::gang::mask::{Active, Bits};
use crate::gang::patterns::{Pattern, VECTOR};

/// The most reads, and the most writes, that are listed. Each access looks through the other kind.
const MAX_LISTED: [usize; 2] = [1024, 64];
const MAX_ROWS: usize = 4096;

/// An access to shared memory that no cell knows of yet.
#[derive(Debug)]
struct Listed {
    active: Active,
    /// Offsets within a block's shared memory.
    range: Range<usize>,
    /// Accesses that agree in this give each thread the same bytes: the origin, pattern and size.
    places: (usize, u32, usize),
    /// Where its offsets start in the epoch's `rows`, if they have no pattern.
    first_row: usize,
    strength: Strength,
    time: u32,
    pc: u32,
}

/// What has happened to shared memory since all the gang's threads last met.
#[derive(Debug, Default)]
pub(super) struct Epoch {
    /// Reads, then writes.
    listed: [Vec<Listed>; 2],
    /// The offsets of listed reads that have no pattern.
    rows: Vec<[u32; 32]>,
    /// Covers the reads, then the writes, that cells know of.
    recorded: [Range<usize>; 2],
    /// Whether each pattern gives the threads of a block different offsets.
    distinct: HashMap<u32, bool>,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Epoch {
    pub fn clear(&mut self) {
        self.listed.iter_mut().for_each(Vec::clear);
        self.rows.clear();
        self.recorded = Default::default();
    }

    /// Cells now know of an access to these offsets within a block's shared memory.
    #[inline(always)]
    pub fn record(&mut self, range: Range<usize>, write: bool) {
        let old = &mut self.recorded[usize::from(write)];
        *old =
            if old.end == 0 { range } else { old.start.min(range.start)..old.end.max(range.end) };
    }
}

/// Calls `visit` on the flags of each running lane's bytes, or of several lanes', while it agrees.
/// The flags lie `shift` bytes on from the data.
#[inline(always)]
fn each_flag<const N: usize>(
    located: &Located<'_>,
    active: &Active,
    shift: usize,
    visit: impl Fn(*mut [u8; N]) -> bool,
) -> bool {
    Bits(active.warps).all(|warp| {
        // SAFETY: the warp is running.
        let (base, offsets) =
            (located.base(warp).wrapping_add(shift), unsafe { located.offsets(warp) });
        let flags = |lane: usize| base.wrapping_add(offsets[lane % 32] as usize).cast::<[u8; N]>();
        if (located.contiguous & active.full) >> warp & 1 == 1 {
            let run =
                |first| (0..8).fold(true, |all, lane| all & visit(flags(first).wrapping_add(lane)));
            run(0) & run(8) & run(16) & run(24)
        } else if (located.broadcast & active.full) >> warp & 1 == 1 {
            visit(flags(0)) & visit(flags(8)) & visit(flags(16)) & visit(flags(24))
        } else {
            Bits(active.lanes.0[warp % 32]).all(|lane| visit(flags(lane)))
        }
    })
}

/// Whether all the accessed bytes were written. With `write`, makes it so.
///
/// # Safety
///
/// Each byte of the window that `located` is in must have a flag `shift` bytes on.
unsafe fn settle_flags(
    located: &Located<'_>,
    active: &Active,
    shift: usize,
    bytes: usize,
    write: bool,
) -> bool {
    macro_rules! sized {
        ($($n:literal)*) => {
            match (bytes, write) {
                // SAFETY: the caller's promise, and `each_flag` gives only running lanes' places.
                $(($n, false) => each_flag::<$n>(located, active, shift, |flags| unsafe { flags.read() == [WRITTEN; $n] }),
                ($n, true) => each_flag::<$n>(located, active, shift, |flags| {
                    // SAFETY: as above.
                    unsafe { flags.write([WRITTEN; $n]) };
                    true
                }),)*
                _ => false,
            }
        };
    }
    sized!(1 2 4 8 16)
}

/// The least and greatest offset of the running lanes.
fn extent(pattern: &Pattern, active: &Active) -> (u32, u32) {
    let widen =
        |(least, most): (u32, u32), (low, high): (u32, u32)| (least.min(low), most.max(high));
    Bits(active.warps).fold((u32::MAX, 0), |all, warp| match active.full >> warp & 1 {
        1 => widen(all, pattern.extents[warp]),
        _ => Bits(active.lanes.0[warp])
            .map(|lane| pattern.rows[warp][lane])
            .fold(all, |all, at| widen(all, (at, at))),
    })
}

impl Checker {
    /// Whether an access that is not weak may release or acquire anything.
    fn may_synchronize(&self, order: Order) -> bool {
        order == Order::Ordered || self.order.has_released() || !self.order.fenced.is_empty()
    }
}

impl Gang<'_> {
    /// Notes an access of `bytes` by each running lane, unless it needs the general handler.
    #[inline(never)]
    pub(in crate::gang) fn is_innocent(
        &mut self,
        located: Located<'_>,
        bytes: usize,
        write: bool,
    ) -> bool {
        let Some(check) = &self.check else { return true };
        let (Kind::Load { access, .. } | Kind::Store(access)) = self.inst().kind else {
            return false;
        };
        let strength = match access.order {
            Order::Weak => check.plain_strength(self.pc - 1),
            order if check.may_synchronize(order) => return false,
            Order::Volatile => Strength::Volatile,
            _ => Strength::Atomic,
        };
        if write && check.marks.in_registers() {
            let values = &self.inst().ins[1..];
            if Bits(self.active.warps).any(|warp| check.marks.touches(values, warp)) {
                return false;
            }
        }
        match located.space {
            Space::Local => check.marks.local.is_empty(),
            // An element that nothing reads cannot race.
            Space::Shared if matches!(self.inst().kind, Kind::Load { unused: 1.., .. }) => false,
            Space::Shared => {
                // A store must not cover a byte that a copy has yet to write.
                let may_cover_any = write && !check.copies.are_in_flight();
                bytes <= 16
                    && (may_cover_any || self.settle_states(&located, bytes, false))
                    && (self.list(&located, bytes, write, strength)
                        || self.record(&located, bytes, write, strength))
                    && (!write || self.settle_states(&located, bytes, true))
            }
            _ => self.settle_buffer(&located, bytes, write),
        }
    }

    /// The same for an atomic update, which is innocent only if it orders nothing.
    #[inline(never)]
    pub(in crate::gang) fn is_innocent_update(
        &mut self,
        located: Located<'_>,
        bytes: usize,
        order: Order,
    ) -> bool {
        let Some(check) = &self.check else { return true };
        if check.may_synchronize(order) {
            false
        } else if located.space == Space::Shared {
            self.settle_states(&located, bytes, false)
                && self.record(&located, bytes, true, Strength::Atomic)
        } else {
            self.settle_buffer(&located, bytes, false)
        }
    }

    fn settle_buffer(&self, located: &Located<'_>, bytes: usize, write: bool) -> bool {
        // SAFETY: the window lies in the buffer, which has a flag for each byte.
        let settle = |shift| unsafe { settle_flags(located, &self.active, shift, bytes, write) };
        located.buffer.and_then(|buffer| buffer.flag_shift()).is_none_or(settle)
    }

    fn settle_states(&mut self, located: &Located<'_>, bytes: usize, write: bool) -> bool {
        let (start, Some(check)) = (self.shared.start(), &mut self.storage.check) else {
            return true;
        };
        let shift = check.states.as_mut_ptr().expose_provenance().wrapping_sub(start as usize);
        // SAFETY: there is a state for each byte of the gang's shared memory.
        unsafe { settle_flags(located, &self.active, shift, bytes, write) }
    }

    /// Lists the access, if it can conflict with none since the last barrier, nor with itself.
    fn list(
        &mut self,
        located: &Located<'_>,
        bytes: usize,
        write: bool,
        strength: Strength,
    ) -> bool {
        let storage = &mut self.storage;
        let Some(check) = &mut storage.check else { return false };
        let (epoch, scattered) = (&mut check.epoch, located.pattern == VECTOR);
        let origin = located.origin.addr().wrapping_sub(storage.shared.start() as usize);
        let (rows, (least, most)) = if !scattered {
            let pattern = storage.registers.patterns.get(located.pattern);
            (&pattern.rows, extent(pattern, &self.active))
        } else if write || epoch.rows.len() >= MAX_ROWS {
            return false;
        } else {
            // The lanes that are not running hold a running lane's offset.
            let offsets = Bits(self.active.warps).flat_map(|warp| storage.offsets[warp]);
            (
                &storage.offsets,
                offsets.fold((u32::MAX, 0), |(least, most), at| (least.min(at), most.max(at))),
            )
        };
        let range = origin.wrapping_add(least as usize)..origin.wrapping_add(most as usize) + bytes;
        let (places, shape) = ((origin, located.pattern, bytes), &storage.shape);
        let kinds = usize::from(!write)..2;
        let distinct = || {
            rows.chunks(shape.warps_per_block()).all(|block| {
                let mut offsets = block.as_flattened()[..shape.threads()].to_vec();
                offsets.sort_unstable();
                offsets.windows(2).all(|pair| pair[0] != pair[1])
            })
        };
        // A listed write is distinct, so an access to the same places is each thread's own.
        let conflicts = |other: &Listed| overlap(&other.range, &range) && other.places != places;
        if epoch.listed[usize::from(write)].len() == MAX_LISTED[usize::from(write)]
            || epoch.recorded[kinds.clone()].iter().any(|other| overlap(other, &range))
            || epoch.listed[kinds].iter().flatten().any(conflicts)
            || (write && !*epoch.distinct.entry(located.pattern).or_insert_with(distinct))
        {
            return false;
        }
        let (active, time, pc) = (self.active, check.order.now, self.pc - 1);
        let first_row = epoch.rows.len();
        if scattered {
            epoch.rows.extend_from_slice(rows);
        }
        epoch.listed[usize::from(write)].push(Listed {
            active,
            range,
            places,
            first_row,
            strength,
            time,
            pc,
        });
        check.order.busy |= active.warps;
        true
    }

    /// Tells the cells of every listed access. Those cannot conflict, so their order is of no account.
    #[inline(always)]
    pub(super) fn record_listed(&mut self) {
        let storage = &mut self.storage;
        let Some(check) = &mut storage.check else { return };
        for write in [false, true] {
            if check.epoch.listed[usize::from(write)].is_empty() {
                continue;
            }
            let mut listed = std::mem::take(&mut check.epoch.listed[usize::from(write)]);
            let kept = std::mem::take(&mut check.epoch.rows);
            for Listed { active, range, places, first_row, strength, time, pc } in listed.drain(..)
            {
                let (origin, pattern, bytes) = places;
                let rows = match pattern {
                    VECTOR => &kept[first_row..],
                    _ => &storage.registers.patterns.get(pattern).rows,
                };
                check.epoch.record(range, write);
                for warp in Bits(active.warps) {
                    let start = origin.wrapping_add(storage.shared_starts[warp] as usize);
                    for lane in Bits(active.lanes.0[warp]) {
                        let stamp = Stamp::new(time, pc, strength, 32 * warp + lane);
                        let cells =
                            check.cells(start.wrapping_add(rows[warp][lane] as usize), bytes);
                        for cell in &mut check.cells[cells] {
                            if write {
                                cell.add_write(stamp, &check.order)
                            } else {
                                cell.add_read(stamp, &check.order)
                            }
                        }
                    }
                }
            }
            check.epoch.listed[usize::from(write)] = listed;
        }
    }

    /// Tells the cells of the access, up to the first lane that may race. Doing so twice is harmless.
    fn record(
        &mut self,
        located: &Located<'_>,
        bytes: usize,
        write: bool,
        strength: Strength,
    ) -> bool {
        self.record_listed();
        let (pc, storage) = (self.pc - 1, &mut self.storage);
        let Some(check) = &mut storage.check else { return true };
        let Checker { cells, order, cell_shift, epoch, .. } = &mut **check;
        let origin = located.origin.addr().wrapping_sub(storage.shared.start() as usize);
        let (mut least, mut most, count) = (usize::MAX, 0, bytes.div_ceil(1 << *cell_shift));
        order.busy |= self.active.warps;
        let innocent = Bits(self.active.warps).all(|warp| {
            // SAFETY: the warp is running.
            let (start, offsets) =
                (storage.shared_starts[warp] as usize, unsafe { located.offsets(warp) });
            Bits(self.active.lanes.0[warp]).all(|lane| {
                let offset = origin.wrapping_add(offsets[lane] as usize);
                let stamp = Stamp::new(order.now, pc, strength, 32 * warp + lane);
                (least, most) = (least.min(offset), most.max(offset));
                cells[(start + offset) >> *cell_shift..][..count].iter_mut().all(|cell| {
                    if write { cell.write(stamp, order, false) } else { cell.read(stamp, order) }
                        .is_ok()
                })
            })
        });
        epoch.record(least..most + bytes, write);
        innocent
    }
}
