//! Checks `cp.async.bulk`. One into shared memory is in flight as any asynchronous copy is. One out
//! of it may read its source until its thread has waited for it.

use std::ops::Range;

use super::global::Effect;
use super::races::{Conflict, Stamp, Strength};
use super::taint::{Source, Taint};
use super::{Checker, WRITTEN};
use crate::code::Order;
use crate::gang::state::mask::Mask;
use crate::gang::state::memory::Place;
use crate::gang::state::{ExecResult, State};

/// The most unfinished copies out of shared memory that are tracked. Older ones count as done.
const MAX_OUTGOING: usize = 64;
/// Which bytes were written is passed on in words of this size.
const WORD: usize = 4;

/// A copy out of shared memory that has not been waited for.
#[derive(Debug)]
pub(super) struct Outgoing {
    range: Range<usize>,
    lane: usize,
    pc: u32,
    /// How many groups its thread has committed since it began.
    age: u32,
}

impl Checker {
    /// Checks a lane's copy before it happens.
    pub fn on_bulk_copy(
        &mut self,
        state: &State<'_>,
        lane: usize,
        target: Place<'_>,
        source: Place<'_>,
        bytes: usize,
    ) -> ExecResult {
        match target {
            Place::Shared(_) => self.on_read_range(state, lane, source, bytes)?,
            _ => self.on_bulk_read(state, lane, source, bytes)?,
        }
        // The runs of words that were all written in the source, or all not.
        let mut runs: Vec<(Range<usize>, bool)> = Vec::new();
        for at in (0..bytes).step_by(WORD) {
            let is_written = match source.plus(at) {
                Place::Host { address, buffer } => {
                    buffer.is_none_or(|buffer| buffer.is_initialized(address, WORD))
                }
                Place::Shared(at) => self.byte_states[at..at + WORD].contains(&WRITTEN),
                Place::Local(_) => true,
            };
            match runs.last_mut() {
                Some((run, was_written)) if *was_written == is_written => run.end += WORD,
                _ => runs.push((at..at + WORD, is_written)),
            }
        }
        if let Place::Host { address, buffer } = target {
            let load = |at| state.read_value(lane, source, at, 8).to_le_bytes();
            let data: Vec<u8> = (0..bytes).step_by(8).flat_map(load).collect();
            for (run, _) in runs.iter().filter(|(_, is_written)| *is_written) {
                buffer.inspect(|it| it.mark_initialized(address + run.start as u64, run.len()));
            }
            return self.on_global(state, lane, target, bytes, (Effect::Write(&data), Order::Weak));
        }
        let (Place::Shared(offset), pc) = (target, state.pc - 1) else { return Ok(()) };
        self.before_copy(state, lane, offset, bytes)?;
        for (run, is_written) in runs {
            let (address, source) = match source.plus(run.start) {
                Place::Host { address, .. } => (address, Source::Global),
                Place::Shared(at) | Place::Local(at) => ((at % self.stride) as u64, Source::Shared),
            };
            let (own, bytes, bits) = (lane as u16, WORD as u8, u64::MAX);
            let taint = Taint { address, pc, lane: own, bytes, source, is_copy: true, bits };
            let range = offset + run.start..offset + run.end;
            self.start_copy(lane, pc, range, (!is_written).then_some(taint));
        }
        Ok(())
    }

    /// Checks the source of a lane's copy or reduction that belongs to a group.
    pub fn on_bulk_read(
        &mut self,
        state: &State<'_>,
        lane: usize,
        source: Place<'_>,
        bytes: usize,
    ) -> ExecResult {
        self.on_read_range(state, lane, source, bytes)?;
        if let (Place::Shared(offset), true) = (source, state.inst().kind.is_in_bulk_group()) {
            if self.outgoing.len() == MAX_OUTGOING {
                self.outgoing.remove(0);
            }
            let range = offset..offset + bytes;
            self.outgoing.push(Outgoing { range, lane, pc: state.pc - 1, age: 0 });
        }
        Ok(())
    }

    pub fn commit_bulk_copies(&mut self, lanes: &Mask) {
        let own = self.outgoing.iter_mut().filter(|copy| lanes.contains(copy.lane));
        own.for_each(|copy| copy.age = copy.age.saturating_add(1));
    }

    /// Completes the lanes' committed copies, except those of the newest `groups` groups.
    pub fn finish_bulk_copies(&mut self, lanes: &Mask, groups: u32) {
        self.outgoing.retain(|copy| !lanes.contains(copy.lane) || copy.age <= groups);
    }

    /// An unfinished copy out of any of these bytes of shared memory.
    #[inline]
    pub(super) fn copy_out_of(&self, range: Range<usize>) -> Option<Conflict> {
        let overlaps =
            |copy: &&Outgoing| copy.range.start < range.end && range.start < copy.range.end;
        let copy = self.outgoing.iter().find(overlaps)?;
        Some(Conflict { stamp: Stamp::new(0, copy.pc, Strength::Weak, copy.lane), wrote: false })
    }
}
