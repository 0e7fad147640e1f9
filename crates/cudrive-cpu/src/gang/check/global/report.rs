//! Writes the report of a race on global memory.

use std::sync::atomic::Ordering::Relaxed;

use super::cells::Conflict;
use super::order::{EVENT_SHIFT, LANE, STRONG, unpack};
use crate::fault::{Fault, FaultKind};
use crate::gang::state::State;
use crate::launch::history::History;

/// `is_strong` and `writes` are of the lane's own access.
#[cold]
pub(super) fn race(
    state: &State<'_>,
    history: &History,
    lane: usize,
    (is_strong, writes): (bool, bool),
    earlier: Conflict,
) -> Box<Fault> {
    let place = state.grid.memory.describe(earlier.address, 1 << history.cell_shift);
    let what = format!("has a race on global memory: {place}");
    let mut fault = Fault::new(FaultKind::Race, state.grid.launch.name, &what);
    let event = history.event(earlier.stamp >> EVENT_SHIFT).expect("a conflict has an event");
    let (gang, other) = (unpack(event.gang.load(Relaxed)), (earlier.stamp & LANE) as usize);
    let verb = |writes| if writes { "written" } else { "read" };
    let lead = format!("first {} in", verb(earlier.wrote));
    state.add_location_in(&mut fault, &lead, gang, other, event.pc.load(Relaxed));
    state.add_backtrace(&mut fault, &format!("then {} in", verb(writes)), lane, state.pc - 1);
    let [(block, _), (other_block, _)] = [lane, other].map(|lane| state.shape.thread_of(lane));
    fault.add_line(if (gang, other_block) != (state.first_block, block) {
        "the threads are in different blocks, which only another launch, a grid-wide barrier, \
         or __threadfence() and then an atomic can order"
    } else if other / 32 == lane / 32 && !state.shape.packed {
        "the threads share a warp, and need __syncwarp() or __syncthreads() in between"
    } else {
        "the threads share a block, and need __syncthreads() in between"
    });
    if is_strong || earlier.stamp & STRONG != 0 {
        fault.add_line("only one of the two is atomic or volatile");
    }
    fault
}
