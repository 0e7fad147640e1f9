//! Finds races on global memory, among the threads of a block and between blocks.
//!
//! Two accesses race if one writes, one is weak, and nothing orders them (`order`). Each access is
//! compared with the latest ones to its cells of the buffer's shadow (`cells`), which all the gangs
//! of a launch share. Buffers that the kernel only reads have no stamps.

mod cells;
mod order;
mod report;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, fence};

use super::Checker;
use super::happens_before::HappensBefore;
use crate::code::{Kind, Order};
use crate::gang::state::features::{prefetch, vectorised};
use crate::gang::state::located::Located;
use crate::gang::state::mask::Bits;
use crate::gang::state::memory::{Place, host_pointer};
use crate::gang::state::patterns::VECTOR;
use crate::gang::state::shape::Shape;
use crate::gang::state::{ExecResult, State};
use crate::launch::history::History;
use crate::memory::shadow::Shadow;
use cells::{Conflict, IsSilent, Visitor};
use order::{EVENT_SHIFT, GlobalOrder, STRONG};

/// The most shadows that a gang keeps at hand.
const MAX_SHADOWS: usize = 32;
/// The shadow of a larger buffer is unlikely to be in the cache.
const CACHED_BYTES: u64 = 256 << 10;

/// What an access does to global memory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Effect<'v> {
    Read,
    /// The current instruction, a store, writes its registers.
    Store,
    Write(&'v [u8]),
    /// An atomic operation.
    Update,
}

/// What is remembered of an instruction from one run to the next.
#[derive(Clone, Copy, Debug, Default)]
struct Site {
    /// Its latest event, and the gang's time then.
    event: u32,
    time: u32,
    /// Which of the gang's shadows it last used.
    shadow: u8,
}

/// What is left to do once the current instruction has run.
#[derive(Clone, Copy, Debug, Default)]
struct Pending {
    /// The event of its stores, or 0.
    storing: u32,
    has_signalled: bool,
    /// The warps that have read what may be a signal.
    acquiring: u32,
    is_at_grid_barrier: bool,
}

#[derive(Debug)]
pub(super) struct GlobalRaces {
    order: GlobalOrder,
    sites: Vec<Site>,
    shadows: Vec<Arc<Shadow>>,
    pending: Option<Pending>,
}

impl GlobalRaces {
    pub fn new(instructions: usize) -> GlobalRaces {
        let sites = vec![Site::default(); instructions];
        GlobalRaces { order: GlobalOrder::default(), sites, shadows: Vec::new(), pending: None }
    }

    /// Prepares for new blocks of the same launch.
    pub fn reset(&mut self) {
        self.order.reset();
    }

    /// Lets go of all that belongs to a launch.
    pub fn leave_launch(&mut self) {
        (self.order, self.pending) = Default::default();
        self.shadows.clear();
    }

    /// The gang's time starts again, so its earlier events cannot be compared with later ones.
    pub fn on_clock_reset(&mut self, state: &State<'_>) {
        self.sites.fill(Site::default());
        state.grid.history.iter().for_each(|history| history.end());
    }

    #[inline(always)]
    pub fn synchronize_blocks(&mut self, shape: &Shape, warps: u32, all: bool) {
        self.order.synchronize_blocks(shape, warps, all);
    }

    /// Notes what a strong access releases, which must come before it, and what it will acquire.
    fn synchronize(
        &mut self,
        state: &State<'_>,
        (history, happens_before): (&History, &mut HappensBefore),
        address: u64,
        (effect, order): (Effect<'_>, Order),
    ) {
        let pending = self.pending.get_or_insert_default();
        let workspace = state.grid.memory.workspace;
        pending.is_at_grid_barrier = workspace.is_some_and(|own| own.range().contains(&address));
        if !state.inst().outs.is_empty() {
            pending.acquiring = state.active.warps;
        }
        if matches!(effect, Effect::Read) || std::mem::replace(&mut pending.has_signalled, true) {
            return;
        }
        if order == Order::Ordered {
            self.order.fence(state, happens_before);
        }
        self.order.publish(state, history);
        if pending.is_at_grid_barrier {
            let all = state.grid.launch.grid.iter().map(|&size| u64::from(size)).product();
            history.arrive(state.active.lanes.count().into(), all);
        }
    }

    /// The index of the shadow that holds a host address, if any does.
    #[inline(always)]
    fn find_shadow(&mut self, state: &State<'_>, history: &History, address: u64) -> Option<usize> {
        let (site, holds) = (&mut self.sites[state.pc as usize - 1], |it: &Arc<Shadow>| {
            it.range.contains(&address)
        });
        if !self.shadows.get(usize::from(site.shadow)).is_some_and(holds) {
            site.shadow = match self.shadows.iter().position(holds) {
                Some(index) => index as u8,
                None => {
                    let new = history.shadow(&state.grid.memory, address)?;
                    self.shadows.truncate(MAX_SHADOWS - 1);
                    self.shadows.push(new);
                    self.shadows.len() as u8 - 1
                }
            };
        }
        Some(site.shadow.into())
    }
}

impl Checker {
    /// The active lanes run a fence.
    pub fn on_fence(&mut self, state: &State<'_>) {
        self.order.fenced.add(&state.active.lanes);
        self.global.order.fence(state, &mut self.order);
    }

    /// To be called after each instruction.
    #[inline(always)]
    pub fn after_step(&mut self, state: &State<'_>) {
        if self.global.pending.is_some() {
            self.finish_pending(state);
        }
    }

    #[inline(never)]
    fn finish_pending(&mut self, state: &State<'_>) {
        let (Some(pending), Some(history)) = (self.global.pending.take(), &state.grid.history)
        else {
            return;
        };
        if let Some(event) = history.event(pending.storing) {
            event.is_storing.store(false, Release);
        }
        if pending.acquiring != 0 {
            let clock = match pending.is_at_grid_barrier {
                true => history.acquire_at_barrier(),
                false => history.acquire(),
            };
            self.global.order.acquire(pending.acquiring, clock);
        }
    }

    /// Prepares for the current instruction's accesses to the buffer that holds a host address.
    /// `None` if they need no stamps.
    #[inline(always)]
    fn visitor<'v, 'a>(
        &'v mut self,
        state: &'v State<'a>,
        address: u64,
        (effect, order): (Effect<'_>, Order),
        is_silent: IsSilent<'v>,
    ) -> Option<Visitor<'v, 'a>> {
        let history = state.grid.history.as_deref().filter(|history| !history.has_ended())?;
        let (global, pc) = (&mut self.global, state.pc as usize - 1);
        if order != Order::Weak {
            global.synchronize(state, (history, &mut self.order), address, (effect, order));
        }
        let (index, writes) =
            (global.find_shadow(state, history, address)?, !matches!(effect, Effect::Read));
        let shadow = &*global.shadows[index];
        match (shadow.is_written.load(Relaxed), writes) {
            (false, false) => return None,
            (false, true) => shadow.is_written.store(true, Relaxed),
            (true, _) => {}
        }
        let is_strong = order != Order::Weak || self.global_seed_loads.get(pc) == Some(&true);
        let (site, time) = (&mut global.sites[pc], self.order.now);
        if site.time != time {
            let event = global.order.new_event(state, history, time, is_strong)?;
            (site.event, site.time) = (event, time);
        }
        if writes {
            let pending = global.pending.get_or_insert_default();
            let earlier = std::mem::replace(&mut pending.storing, site.event);
            if earlier != site.event {
                history.event(earlier).inspect(|event| event.is_storing.store(false, Release));
                history.event(site.event)?.is_storing.store(true, Relaxed);
                fence(Release);
            }
        }
        Some(Visitor {
            state,
            history,
            happens_before: &self.order,
            order: &mut global.order,
            shadow,
            is_silent,
            stamp: site.event << EVENT_SHIFT | if is_strong { STRONG } else { 0 },
            writes,
            block: 0..0,
            followed: [(0, 0); 4],
        })
    }

    /// Checks one lane's whole access for a race if it is to global memory. A write has yet to
    /// happen.
    #[inline(never)]
    pub fn on_global(
        &mut self,
        state: &State<'_>,
        lane: usize,
        place: Place<'_>,
        bytes: usize,
        access: (Effect<'_>, Order),
    ) -> ExecResult {
        let Place::Host { address, .. } = place else { return Ok(()) };
        let is_silent = |lane, cell, stamp| is_silent(state, lane, address, access.0, cell, stamp);
        let Some(mut visitor) = self.visitor(state, address, access, &is_silent) else {
            return Ok(());
        };
        visitor.enter(lane);
        visitor.lane(lane, address, bytes).map_err(|earlier| {
            let own = (visitor.stamp & STRONG != 0, visitor.writes);
            report::race(state, visitor.history, lane, own, earlier)
        })
    }

    /// Stamps an access to global memory by each active lane, and stops with false at the first
    /// that may race. The general handler then stamps them again, which is harmless.
    #[inline(always)]
    pub(super) fn accept_global(
        &mut self,
        state: &State<'_>,
        located: &Located<'_>,
        bytes: usize,
        access: (Effect<'_>, Order),
    ) -> bool {
        let (pc, first) = (state.pc - 1, state.active.first());
        let is_silent = |lane, cell, stamp: u32| {
            // An earlier lane of this instruction has not stored yet.
            let event = state.grid.history.as_ref().and_then(|it| it.event(stamp >> EVENT_SHIFT));
            event.is_some_and(|event| {
                !order::is_of_gang(event, state) || event.pc.load(Relaxed) != pc
            }) && is_silent(state, lane, address_of(located, lane), access.0, cell, stamp)
        };
        match self.visitor(state, address_of(located, first), access, &is_silent) {
            None => true,
            // An element that nothing reads cannot race, which only the general handler knows.
            Some(_) if matches!(state.inst().kind, Kind::Load { unused: 1.., .. }) => false,
            Some(mut visitor) => visit_all(&mut visitor, located, bytes).is_ok(),
        }
    }
}

/// The host address of an active lane's access.
#[inline(always)]
fn address_of(located: &Located<'_>, lane: usize) -> u64 {
    // SAFETY: the lane is active, so the gang has its warp.
    let offset = unsafe { located.offsets(lane / 32) }[lane % 32];
    located.origin.wrapping_add(offset as usize).addr() as u64
}

vectorised! {
    /// Takes the lanes in order, and those with adjacent addresses together.
    fn visit_all(visitor: &mut Visitor<'_, '_>, located: &Located<'_>, bytes: usize) -> Result<(), Conflict> {
        let (state, covers_cells) = (visitor.state, bytes >> visitor.history.cell_shift != 0);
        if !visitor.writes && located.pattern != VECTOR {
            let (start, span) = (located.origin.addr() as u64, state.registers.patterns.get(located.pattern).span);
            if visitor.ignores_reads_in(start..start.saturating_add(u64::from(span) + bytes as u64)) {
                return Ok(());
            }
        }
        let adjacent = if covers_cells { located.contiguous & state.active.full } else { 0 };
        let mut next = 0;
        for warp in Bits(state.active.warps) {
            visitor.enter(32 * warp);
            if adjacent >> warp & 1 == 0 {
                visit_lanes(visitor, located, warp, bytes)?;
                continue;
            }
            next = next.max(32 * warp);
            while next < 32 * (warp + 1) {
                let (first, address) = (next, address_of(located, next));
                next += 8;
                while next < visitor.block.end as usize
                    && adjacent >> (next / 32) & 1 == 1
                    && address_of(located, next) == address + ((next - first) * bytes) as u64
                {
                    next += 8;
                }
                visitor.run(first..next, address, bytes)?;
            }
        }
        Ok(())
    }
}

/// Takes a warp's active lanes one by one.
#[inline(never)]
fn visit_lanes(
    visitor: &mut Visitor<'_, '_>,
    located: &Located<'_>,
    warp: usize,
    bytes: usize,
) -> Result<(), Conflict> {
    let (state, address) = (visitor.state, |lane: usize| address_of(located, 32 * warp + lane));
    let mut lanes = state.active.lanes.0[warp];
    // A cell keeps only two readers, and only one strong writer.
    let is_sampled = !visitor.writes || visitor.stamp & STRONG != 0;
    if located.broadcast >> warp & 1 == 1 && lanes == u32::MAX && is_sampled {
        let starts = [0, 8, 16, 24].map(address);
        lanes = if starts == [starts[0]; 4] { 0x8000_0001 } else { 0x8181_8181 };
    } else if visitor.shadow.range.end - visitor.shadow.range.start > CACHED_BYTES {
        Bits(lanes).filter_map(|lane| visitor.stamp_at(address(lane))).for_each(prefetch);
    }
    let mut previous = (0, 0);
    for (lane, address) in Bits(lanes).map(|lane| (32 * warp + lane, address(lane))) {
        if is_sampled || previous.1 != address || !store_alike(state, previous.0, lane) {
            visitor.lane(lane, address, bytes)?;
            previous = (lane, address);
        }
    }
    Ok(())
}

/// Whether two lanes give the current instruction, a store, the same values.
#[inline(never)]
fn store_alike(state: &State<'_>, lane: usize, other: usize) -> bool {
    let (registers, values) = (&state.registers, &state.inst().ins[1..]);
    values.iter().all(|&slot| registers.lane(slot, lane) == registers.lane(slot, other))
}

/// Whether a lane's write at `address`, which covers `cell`, would leave that as the write of a stamp
/// has. Such writes do not race with each other.
#[inline(never)]
fn is_silent(
    state: &State<'_>,
    lane: usize,
    address: u64,
    effect: Effect<'_>,
    cell: u64,
    stamp: u32,
) -> bool {
    let (Some(history), inst) = (&state.grid.history, state.inst()) else { return false };
    let new_byte = |offset: usize| match (effect, &inst.kind) {
        (Effect::Write(bytes), _) => Some(bytes[offset]),
        (Effect::Store, Kind::Store(access)) => {
            let size = access.ty.bits() as usize / 8;
            let element = state.registers.lane(inst.ins[1 + offset / size], lane);
            Some(element.to_le_bytes()[offset % size])
        }
        _ => None,
    };
    // There is no telling what another worker is about to store.
    let is_undecided = history
        .event(stamp >> EVENT_SHIFT)
        .is_some_and(|event| !order::is_of_gang(event, state) && event.is_storing.load(Acquire));
    (cell..cell + (1 << history.cell_shift)).all(|byte| {
        // SAFETY: the lane's write passed its bounds check and covers this cell.
        let old = unsafe { AtomicU8::from_ptr(host_pointer(byte)) }.load(Relaxed);
        new_byte((byte - address) as usize).is_some_and(|new| new == old || is_undecided)
    })
}
