//! Failures that only the device knows of, such as a vector's overflow or a singular matrix.
//!
//! Each is a word of device memory beside the allocation that it concerns. Work that reads such an
//! allocation passes the word on to what it writes, and a read on the host turns it into an error.
//!
//! The host knows which allocations *may* have failed, and all others cost nothing. Invariant: the
//! word of any other allocation is zero.

pub(super) mod journal;
mod merge;
mod poison;
mod problem;
mod receipt;
mod snapshot;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use cudrive_base::get_or_make;
pub(super) use merge::{merge, pass_on};
pub(super) use poison::{Poison, PoisonUse, PoisonUses, pass_on as pass_on_poison};
pub(crate) use problem::{LENGTH_BITS, Problem};
pub use receipt::Receipt;
pub(crate) use receipt::copy_prefix_kernel;
pub(super) use snapshot::Snapshot;

use super::{Allocation, Mode, Region, Stream};
use crate::Result;
use crate::backend::Rows;

/// The status word, and then a device vector's length.
const CELL_BYTES: usize = 16;

#[derive(Default)]
pub(super) struct Status {
    /// The generation of the last operation that may have failed, or 0 if it is known to be clean.
    generation: AtomicU64,
    cell: OnceLock<Arc<Allocation>>,
}

impl Status {
    pub fn has_cell(&self) -> bool {
        self.cell.get().is_some()
    }

    fn mark_maybe_failed(&self) {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        self.generation.store(NEXT.fetch_add(1, Ordering::Relaxed), Ordering::Release);
    }

    #[inline]
    fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Says that its word was zero after `generation`, which still holds if no later one has come.
    fn mark_clean(&self, generation: u64) {
        let _ =
            self.generation.compare_exchange(generation, 0, Ordering::AcqRel, Ordering::Relaxed);
    }
}

impl Allocation {
    /// Whether work may have left a status on it. This does not wait.
    #[inline]
    pub fn may_have_failed(&self) -> bool {
        self.status.generation() != 0
    }

    /// Its status cell, which is made and zeroed now if it has none, even on a stream that records.
    pub fn status_cell(&self, stream: &Stream) -> Result<Region<'_>> {
        let cell = get_or_make(&self.status.cell, || {
            let stream = stream.immediate_in(&self.context)?;
            let mut cell = Self::scratch(&stream, CELL_BYTES)?;
            if cell.context == self.context {
                // The allocation may be in a slot, and then the cell must not hold that slot's context.
                Arc::get_mut(&mut cell).expect("it is new").context = self.context.clone();
            }
            Region::whole(&cell).fill(&stream, &[0]).map(|()| cell.clone())
        });
        cell.map(Region::whole)
    }

    /// Waits for its cell, reports its status, and gives the cell's second word.
    pub fn read_status_cell(&self, stream: &Stream) -> Result<u64> {
        stream.refuse_if_recording()?;
        let (generation, mut words) = (self.status.generation(), [0_u64; 2]);
        let (cell, bytes) = (self.status_cell(stream)?, bytemuck::bytes_of_mut(&mut words));
        cell.download_into(&stream.immediate_in(&self.context)?, bytes, Rows::one(CELL_BYTES))?;
        if words[0] != 0 {
            return Err(problem::explain(words[0]));
        }
        self.status.mark_clean(generation);
        Ok(words[1])
    }
}

impl Region<'_> {
    /// Says that its contents count as new, so that it loses its status and its poison.
    #[inline]
    pub fn forget_status(self, stream: &Stream) -> Result<()> {
        let may_have_poison =
            stream.context().survives_faults() || self.allocation.may_have_poison();
        if stream.is_recording() || may_have_poison || self.allocation.may_have_failed() {
            stream.declare(&[self.using(Mode::Overwrite)])?;
        }
        Ok(())
    }

    /// Reports its status and its poison. It waits only if there may be some.
    pub fn check_failures(self, stream: &Stream) -> Result<()> {
        check(stream, self.allocation)?;
        self.wait_and_check_poison()
    }
}

/// Waits if the allocation may have a status, and reports it.
#[inline]
pub(super) fn check(stream: &Stream, allocation: &Allocation) -> Result<()> {
    if allocation.may_have_failed() {
        allocation.read_status_cell(stream).map(drop)
    } else {
        Ok(())
    }
}

/// Says that the work just submitted may have set the allocation's word.
pub(super) fn mark_maybe_failed(stream: &Stream, allocation: &Arc<Allocation>) -> Result<()> {
    match stream.recorder() {
        Some(recorder) => merge(stream, &[allocation], &[&*recorder.failures(stream)?]),
        None => {
            allocation.status.mark_maybe_failed();
            Ok(())
        }
    }
}

/// Gives an allocation this status now. The stream is not recording.
pub(super) fn set(stream: &Stream, allocation: &Allocation, problem: Problem) -> Result<()> {
    allocation.status_cell(stream)?.part(0, 8).fill(stream, &problem.word().to_le_bytes())?;
    allocation.status.mark_maybe_failed();
    Ok(())
}
