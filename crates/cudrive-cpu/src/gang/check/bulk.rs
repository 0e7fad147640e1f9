//! Checks all the accesses of one instruction at once, for the fast paths.
//!
//! Between two barriers most kernels read and write different ranges of shared memory, or give each
//! thread its own elements. Such accesses are only added to a list, which the next barrier clears.
//! They are written to the shadow cells only if a later access might conflict with them.

use std::ops::Range;

use foldhash::HashMap;

use super::global::Effect;
use super::races::{Stamp, Strength};
use super::shared_bounds::is_within_origin;
use super::{Checker, WRITTEN};
use crate::code::{Access, Kind, Order, Space};
use crate::gang::state::State;
use crate::gang::state::located::Located;
use crate::gang::state::mask::{Active, Bits};
use crate::gang::state::patterns::{Pattern, VECTOR};

/// The most reads, and the most writes, that are deferred. Each new access scans these lists.
const MAX_DEFERRED: [usize; 2] = [1024, 64];
const MAX_ROWS: usize = 4096;

/// An access to shared memory that is not in the shadow cells yet.
#[derive(Debug)]
struct Deferred {
    active: Active,
    /// Offsets within a block's shared memory.
    range: Range<usize>,
    /// The origin, pattern and size. Two accesses that agree in these give each thread the same
    /// bytes.
    places: (usize, u32, usize),
    /// Where its offsets start in the epoch's `rows`, if they have no pattern.
    first_row: usize,
    strength: Strength,
    time: u32,
    pc: u32,
}

/// The accesses to shared memory since the last barrier that all the gang's threads passed.
#[derive(Debug, Default)]
pub(crate) struct Epoch {
    /// Reads, then writes.
    deferred: [Vec<Deferred>; 2],
    /// The offsets of deferred reads that have no pattern.
    rows: Vec<[u32; 32]>,
    /// A range that covers the reads in the shadow cells, and one that covers the writes.
    recorded: [Range<usize>; 2],
    /// Whether each pattern gives the threads of a block different offsets.
    distinct: HashMap<u32, bool>,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Epoch {
    pub fn clear(&mut self) {
        self.deferred.iter_mut().for_each(Vec::clear);
        self.rows.clear();
        self.recorded = Default::default();
    }

    /// Notes that the shadow cells hold an access to these offsets within a block's shared memory.
    #[inline(always)]
    pub fn record(&mut self, range: Range<usize>, write: bool) {
        let old = &mut self.recorded[usize::from(write)];
        *old =
            if old.end == 0 { range } else { old.start.min(range.start)..old.end.max(range.end) };
    }
}

/// Whether `visit` returns true for the shadow bytes of every active lane's access. Those lie
/// `shift` bytes after the data. Lanes that share an address may be visited once.
#[inline(always)]
fn all_shadows<const N: usize>(
    located: &Located<'_>,
    active: &Active,
    shift: usize,
    visit: impl Fn(*mut [u8; N]) -> bool,
) -> bool {
    Bits(active.warps).all(|warp| {
        // SAFETY: the warp is active, so the gang has it.
        let (base, offsets) =
            (located.base(warp).wrapping_add(shift), unsafe { located.offsets(warp) });
        let shadow = |lane: usize| base.wrapping_add(offsets[lane % 32] as usize).cast::<[u8; N]>();
        if (located.contiguous & active.full) >> warp & 1 == 1 {
            let run = |first| {
                (0..8).fold(true, |all, lane| all & visit(shadow(first).wrapping_add(lane)))
            };
            run(0) & run(8) & run(16) & run(24)
        } else if (located.broadcast & active.full) >> warp & 1 == 1 {
            visit(shadow(0)) & visit(shadow(8)) & visit(shadow(16)) & visit(shadow(24))
        } else {
            Bits(active.lanes.0[warp % 32]).all(|lane| visit(shadow(lane)))
        }
    })
}

/// Whether all the accessed bytes are initialised. With `write`, marks them so instead.
///
/// # Safety
///
/// Each byte of the window that `located` is in must have a shadow byte `shift` bytes after it.
unsafe fn test_or_set_shadow(
    located: &Located<'_>,
    active: &Active,
    shift: usize,
    bytes: usize,
    write: bool,
) -> bool {
    macro_rules! sized {
        ($($n:literal)*) => {
            match (bytes, write) {
                // SAFETY: `all_shadows` passes only the shadows of active lanes' accesses. Those
                // lie in the window, and the caller guarantees a shadow byte for each byte of it.
                $(($n, false) => all_shadows::<$n>(located, active, shift, |shadow| unsafe { shadow.read() == [WRITTEN; $n] }),
                ($n, true) => all_shadows::<$n>(located, active, shift, |shadow| {
                    // SAFETY: the shadow bytes exist as for a read, and are never borrowed as plain
                    // data meanwhile.
                    unsafe { shadow.write([WRITTEN; $n]) };
                    true
                }),)*
                _ => false,
            }
        };
    }
    sized!(1 2 4 8 16)
}

/// The least and greatest offset of the active lanes.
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

    /// Records an access of `bytes` by each active lane, if it is certainly correct. Otherwise
    /// returns false, and the general handler must run the instruction.
    #[inline(never)]
    pub fn accept_access(
        &mut self,
        state: &State<'_>,
        located: Located<'_>,
        bytes: usize,
        write: bool,
    ) -> bool {
        let (Kind::Load { access, .. } | Kind::Store(access)) = state.inst().kind else {
            return false;
        };
        let strength = match access.order {
            Order::Weak => self.weak_strength(state.pc - 1),
            order if self.may_synchronize(order) => return false,
            Order::Volatile => Strength::Volatile,
            _ => Strength::Atomic,
        };
        if write && self.taints.in_registers() {
            let values = &state.inst().ins[1..];
            if Bits(state.active.warps).any(|warp| self.taints.touches(values, warp)) {
                return false;
            }
        }
        match located.space {
            Space::Local => self.taints.local.is_empty(),
            // An element that nothing reads cannot race, which only the general handler knows.
            Space::Shared if matches!(state.inst().kind, Kind::Load { unused: 1.., .. }) => false,
            Space::Shared => {
                // A store must not overwrite a byte that a `cp.async` has yet to write.
                let may_cover_any = write && !self.copies.are_in_flight();
                bytes <= 16
                    && self.may_access_shared(state, &located, &access, bytes, write)
                    && (may_cover_any || self.test_or_set_shared(state, &located, bytes, false))
                    && (self.defer(state, &located, bytes, write, strength)
                        || self.record(state, &located, bytes, write, strength))
                    && (!write || self.test_or_set_shared(state, &located, bytes, true))
            }
            Space::Global if write => {
                self.accept_global(state, &located, bytes, (Effect::Store, access.global_order()))
                    && test_or_set_global(state, &located, bytes, true)
            }
            Space::Global => {
                test_or_set_global(state, &located, bytes, false)
                    && self.accept_global(
                        state,
                        &located,
                        bytes,
                        (Effect::Read, access.global_order()),
                    )
            }
            _ => true,
        }
    }

    /// Like `accept_access`, for an atomic update. It is accepted only if it synchronises nothing.
    #[inline(never)]
    pub fn accept_atomic(
        &mut self,
        state: &State<'_>,
        located: Located<'_>,
        bytes: usize,
        access: &Access,
    ) -> bool {
        if self.may_synchronize(access.order) {
            false
        } else if located.space == Space::Shared {
            self.may_access_shared(state, &located, access, bytes, true)
                && self.test_or_set_shared(state, &located, bytes, false)
                && self.record(state, &located, bytes, true, Strength::Atomic)
        } else {
            test_or_set_global(state, &located, bytes, false)
                && self.accept_global(state, &located, bytes, (Effect::Update, access.order))
        }
    }

    /// Whether an access is to the variable that it is meant for, and overwrites no bulk copy's
    /// source.
    #[inline(always)]
    fn may_access_shared(
        &self,
        state: &State<'_>,
        located: &Located<'_>,
        access: &Access,
        bytes: usize,
        write: bool,
    ) -> bool {
        let origin = located.origin.addr().wrapping_sub(state.shared.start() as usize);
        let offset = |lane: usize| {
            // SAFETY: this is called only for active lanes, whose warps the gang has.
            let offsets = unsafe { located.offsets(lane / 32) };
            origin.wrapping_add(offsets[lane % 32] as usize)
        };
        let spares_copies = |lane: usize| {
            let start = state.shared_starts[lane / 32] as usize + offset(lane);
            self.copy_out_of(start..start + bytes).is_none()
        };
        // All lanes are in one variable, so the first speaks for them.
        is_within_origin(state, access, offset(state.active.first()))
            && (!write || self.outgoing.is_empty() || state.active.lanes.lanes().all(spares_copies))
    }

    fn test_or_set_shared(
        &mut self,
        state: &State<'_>,
        located: &Located<'_>,
        bytes: usize,
        write: bool,
    ) -> bool {
        let shift = self
            .byte_states
            .as_mut_ptr()
            .expose_provenance()
            .wrapping_sub(state.shared.start() as usize);
        // SAFETY: the window lies in the gang's shared memory, and `byte_states` has an entry for
        // each byte of that.
        unsafe { test_or_set_shadow(located, &state.active, shift, bytes, write) }
    }

    /// Defers the access, if it conflicts neither with itself nor with any since the last barrier.
    fn defer(
        &mut self,
        state: &State<'_>,
        located: &Located<'_>,
        bytes: usize,
        write: bool,
        strength: Strength,
    ) -> bool {
        let (epoch, scattered) = (&mut self.epoch, located.pattern == VECTOR);
        let origin = located.origin.addr().wrapping_sub(state.shared.start() as usize);
        let (rows, (least, most)) = if !scattered {
            let pattern = state.registers.patterns.get(located.pattern);
            (&pattern.rows, extent(pattern, &state.active))
        } else if write || epoch.rows.len() >= MAX_ROWS {
            return false;
        } else {
            // Inactive lanes hold a copy of an active lane's offset.
            let offsets = Bits(state.active.warps).flat_map(|warp| state.offsets[warp]);
            (
                &state.offsets,
                offsets.fold((u32::MAX, 0), |(least, most), at| (least.min(at), most.max(at))),
            )
        };
        let range = origin.wrapping_add(least as usize)..origin.wrapping_add(most as usize) + bytes;
        let (places, shape) = ((origin, located.pattern, bytes), &state.shape);
        let kinds = usize::from(!write)..2;
        let distinct = || {
            rows.chunks(shape.warps_per_block()).all(|block| {
                let mut offsets = block.as_flattened()[..shape.threads()].to_vec();
                offsets.sort_unstable();
                offsets.windows(2).all(|pair| pair[0] != pair[1])
            })
        };
        // In a deferred write no two threads share bytes. So in another access with the same
        // `places`, each thread touches only what it wrote itself.
        let conflicts = |other: &Deferred| overlap(&other.range, &range) && other.places != places;
        if epoch.deferred[usize::from(write)].len() == MAX_DEFERRED[usize::from(write)]
            || epoch.recorded[kinds.clone()].iter().any(|other| overlap(other, &range))
            || epoch.deferred[kinds].iter().flatten().any(conflicts)
            || (write && !*epoch.distinct.entry(located.pattern).or_insert_with(distinct))
        {
            return false;
        }
        let (active, time, pc) = (state.active, self.order.now, state.pc - 1);
        let first_row = epoch.rows.len();
        if scattered {
            epoch.rows.extend_from_slice(rows);
        }
        epoch.deferred[usize::from(write)].push(Deferred {
            active,
            range,
            places,
            first_row,
            strength,
            time,
            pc,
        });
        self.order.warps_with_accesses |= active.warps;
        true
    }

    /// Writes every deferred access to the shadow cells. They cannot conflict, so order does not
    /// matter.
    #[inline(always)]
    pub fn flush_deferred(&mut self, state: &State<'_>) {
        for write in [false, true] {
            if self.epoch.deferred[usize::from(write)].is_empty() {
                continue;
            }
            let mut deferred = std::mem::take(&mut self.epoch.deferred[usize::from(write)]);
            let kept = std::mem::take(&mut self.epoch.rows);
            for Deferred { active, range, places, first_row, strength, time, pc } in
                deferred.drain(..)
            {
                let (origin, pattern, bytes) = places;
                let rows = match pattern {
                    VECTOR => &kept[first_row..],
                    _ => &state.registers.patterns.get(pattern).rows,
                };
                self.epoch.record(range, write);
                for warp in Bits(active.warps) {
                    let start = origin.wrapping_add(state.shared_starts[warp] as usize);
                    for lane in Bits(active.lanes.0[warp]) {
                        let stamp = Stamp::new(time, pc, strength, 32 * warp + lane);
                        let cells =
                            self.cells(start.wrapping_add(rows[warp][lane] as usize), bytes);
                        for cell in &mut self.cells[cells] {
                            if write {
                                cell.add_write(stamp, &self.order)
                            } else {
                                cell.add_read(stamp, &self.order)
                            }
                        }
                    }
                }
            }
            self.epoch.deferred[usize::from(write)] = deferred;
        }
    }

    /// Writes the access to the shadow cells, and stops with false at the first lane that may race.
    /// The general handler then records it again, which is harmless.
    fn record(
        &mut self,
        state: &State<'_>,
        located: &Located<'_>,
        bytes: usize,
        write: bool,
        strength: Strength,
    ) -> bool {
        self.flush_deferred(state);
        let pc = state.pc - 1;
        let Checker { cells, order, cell_shift, epoch, .. } = self;
        let origin = located.origin.addr().wrapping_sub(state.shared.start() as usize);
        let (mut least, mut most, count) = (usize::MAX, 0, bytes.div_ceil(1 << *cell_shift));
        order.warps_with_accesses |= state.active.warps;
        let is_race_free = Bits(state.active.warps).all(|warp| {
            // SAFETY: the warp is active, so the gang has it.
            let (start, offsets) =
                (state.shared_starts[warp] as usize, unsafe { located.offsets(warp) });
            Bits(state.active.lanes.0[warp]).all(|lane| {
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
        is_race_free
    }
}

fn test_or_set_global(state: &State<'_>, located: &Located<'_>, bytes: usize, write: bool) -> bool {
    // SAFETY: the window lies in the buffer, and `shadow_offset` leads to a shadow byte for
    // each byte of that.
    let test_or_set =
        |shift| unsafe { test_or_set_shadow(located, &state.active, shift, bytes, write) };
    located.buffer.and_then(|buffer| buffer.shadow_offset()).is_none_or(test_or_set)
}
