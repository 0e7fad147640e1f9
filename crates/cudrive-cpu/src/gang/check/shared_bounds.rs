//! Finds an index that jumps from one shared variable into another.

use std::ops::Range;

use crate::code::{Access, SharedOrigin};
use crate::fault::FaultKind;
use crate::gang::state::memory::Place;
use crate::gang::state::{ExecResult, State};

/// The variable that an access is meant for, with its name unless it is dynamic shared memory.
fn meant<'a>(state: &State<'a>, origin: SharedOrigin) -> Option<(Range<u64>, Option<&'a str>)> {
    let declared = &state.code.shared;
    let index = match origin {
        SharedOrigin::Variable(start) => declared.partition_point(|it| it.range.start < start),
        SharedOrigin::Dynamic => declared.len(),
    };
    state.shared_ranges(index).next()
}

/// Whether an offset into a block's shared memory is in the variable that the access is meant for,
/// if that is known.
#[inline(always)]
pub(super) fn is_within_origin(state: &State<'_>, access: &Access, offset: usize) -> bool {
    let meant = access.origin.and_then(|origin| meant(state, origin));
    meant.is_none_or(|(range, _)| range.contains(&(offset as u64)))
}

/// Checks a lane's access, which has passed its bounds check.
pub(crate) fn check_origin(
    state: &State<'_>,
    lane: usize,
    access: &Access,
    place: Place<'_>,
    (bytes, write): (usize, bool),
) -> ExecResult {
    let Place::Shared(offset) = place else { return Ok(()) };
    let offset = offset - state.shared_starts[lane / 32] as usize;
    let meant = access.origin.and_then(|origin| meant(state, origin));
    let Some(variable) = meant.filter(|(range, _)| !range.contains(&(offset as u64))) else {
        return Ok(());
    };
    let (verb, offset, bytes) = (if write { "wrote" } else { "read" }, offset as u32, bytes as u64);
    let what = format!("{verb} out of bounds: {}", state.describe_beside(offset, bytes, variable));
    let mut fault = state.fault(FaultKind::OutOfBounds, lane, &what);
    fault.add_line(&format!("here that is {}", state.describe_shared(offset, bytes)));
    Err(fault)
}
