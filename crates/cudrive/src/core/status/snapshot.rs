//! What a graph's host function must know before it is shown a buffer: whether the replay has failed so far.

use std::ptr;
use std::sync::Arc;

use super::problem;
use crate::Result;
use crate::backend::{DeviceCopy, Rows};
use crate::core::recording::Recorder;
use crate::core::{Allocation, Mode, Region, Stream, Use, Work};

/// Four words of pinned memory that each replay writes: the buffer's status, and then those of [`Recorder::copy_failures`].
#[derive(Clone)]
pub(in crate::core) struct Snapshot(Arc<Allocation>);

impl Snapshot {
    /// Adds the copies to the stream's recording.
    pub fn record(stream: &Stream, recorder: &Recorder, buffer: &Allocation) -> Result<Self> {
        let mut words = Allocation::on_host(stream.context(), false, size_of::<[u64; 4]>())?;
        words.is_scratch = true;
        let words = Arc::new(words);
        let (from, to) = (buffer.status_cell(stream)?.part(0, 8), Region::whole(&words));
        let copy = DeviceCopy { to: to.address(), from: from.address(), rows: Rows::one(8) };
        // SAFETY: the copy is between the first words of its two uses, and 24 bytes of this context's follow.
        unsafe {
            recorder.copy_failures(stream, to.part(8, 24))?;
            if from.is_reachable_from(stream.context()) {
                stream.submit(
                    &[from.using(Mode::Read), to.using(Mode::Update)],
                    Work::Command(&copy),
                )?;
            }
        }
        Ok(Self(words))
    }

    pub fn as_use(&self) -> Use<'_> {
        Region::whole(&self.0).using(Mode::Read)
    }

    /// Reports a status, and otherwise tells whether a kernel has faulted, which the replay reports itself.
    ///
    /// # Safety
    /// It is called by work that makes [this use](Self::as_use).
    pub unsafe fn has_fault(&self) -> Result<bool> {
        // SAFETY: the memory is pinned, and the caller's use keeps writers away.
        let [own, inner, outer, claim] = unsafe {
            ptr::with_exposed_provenance::<[u64; 4]>(self.0.host_address()).read_volatile()
        };
        match own.max(inner).max(outer) {
            0 => Ok(claim != 0),
            word => Err(problem::explain(word)),
        }
    }
}
