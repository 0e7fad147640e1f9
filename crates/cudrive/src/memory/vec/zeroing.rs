//! Putting off the zeroing of a vector's spare room, and the clearing of one that is about to be filled.
//!
//! That room may hold another buffer's contents. Pushing and selecting write all that they uncover, so
//! they need no zeros. Any other first write has the room zeroed ahead of it. Zeros never follow work
//! that may have written where they would go.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use bytemuck::Pod;

use super::{DeviceVec, write_len};
use crate::core::{VectorArg, VectorChange as Change, ignoring_recordings, recordings_here};
use crate::{Result, Stream};

/// Its length may cover elements that nothing has written.
const UNTOUCHED: u8 = 0;
/// The host has made its length 0.
const EMPTY: u8 = 1;
/// All within its length has been written, and nothing that matters lies past it.
const FILLED: u8 = 2;
const ZEROED: u8 = 3;
/// There is nothing to zero, or that was refused.
const WRITTEN: u8 = 4;

/// A vector's elements from `start` on, which had never been written when this was made.
pub(super) struct DeferredZeroing {
    stream: Stream,
    start: usize,
    /// A launch has only a shared borrow of its arguments.
    state: AtomicU8,
    /// Its length is left from an earlier use, and stands for 0.
    has_stale_len: AtomicBool,
}

impl<T: Pod> DeviceVec<T> {
    /// Makes the elements from `start` on read as zeros, and puts the zeroing off until other work
    /// could expose them. It is then done on `stream`. A vector that is only filled by pushing or
    /// selecting, which write all that they uncover, never pays for it.
    ///
    /// `len` is its length, if the host knows that.
    ///
    /// ```
    /// # let stream = cudrive::Context::open()?.stream()?;
    /// let mut values = cudrive::DeviceVec::<u32>::with_capacity(&stream, 4)?;
    /// values.defer_zeroing(&stream, 0, Some(0));
    /// values.set_len(&stream, 2)?;
    /// assert_eq!(values.to_vec(&stream)?, [0, 0]);
    /// assert!(values.end_deferral());
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    pub fn defer_zeroing(&mut self, stream: &Stream, start: usize, len: Option<usize>) {
        let state = len.map_or(FILLED, |len| if len == 0 { EMPTY } else { UNTOUCHED });
        self.zeroing = Some(DeferredZeroing {
            stream: stream.clone(),
            start,
            state: state.into(),
            has_stale_len: false.into(),
        });
    }

    /// Empties it, but puts that off so that work which sets its length anyway saves the step. Like the
    /// [zeroing](Self::defer_zeroing), which must be asked for first, it is done on `stream`.
    pub fn defer_clearing(&mut self, stream: &Stream) {
        let (state, has_stale_len) = (WRITTEN.into(), false.into());
        let new = || DeferredZeroing { stream: stream.clone(), start: 0, state, has_stale_len };
        *self.zeroing.get_or_insert_with(new).has_stale_len.get_mut() = true;
    }

    /// Does [deferred clearing](Self::defer_clearing) now, gives up [deferred zeroing](Self::defer_zeroing), and
    /// tells whether that had been done.
    pub fn end_deferral(&mut self) -> bool {
        // A stream that refuses this has lost its context.
        let _ = self.zeroing.iter().try_for_each(|it| self.finish_clearing(it));
        self.zeroing.take().is_some_and(|it| it.state.into_inner() == ZEROED)
    }

    /// Does all that has been put off now. The zeroing leaves what has been written.
    pub fn finish_zeroing(&mut self) -> Result<()> {
        let finished = self.try_prepare_for(Change::Storage);
        self.zeroing = None;
        finished
    }

    /// Called ahead of a change, by whoever has borrowed the vector mutably.
    #[inline]
    pub(crate) fn prepare_for(&self, change: Change) {
        // A stream that refuses this refuses the work that follows too.
        let _ = self.try_prepare_for(change);
    }

    #[inline]
    fn try_prepare_for(&self, change: Change) -> Result<()> {
        let Some(deferred) = &self.zeroing else { return Ok(()) };
        match recordings_here().next() {
            // Recorded work may run many times or never, so all must be done ahead of it.
            Some(_) => ignoring_recordings(|| self.advance(deferred, Change::Storage)),
            None => self.advance(deferred, change),
        }
    }

    fn advance(&self, deferred: &DeferredZeroing, change: Change) -> Result<()> {
        let DeferredZeroing { stream, start, state, has_stale_len } = deferred;
        let is_stale = match change {
            Change::Fill | Change::Resize | Change::SetLen(_) => has_stale_len.swap(false, Relaxed),
            _ => self.finish_clearing(deferred).map(|()| false)?,
        };
        let next = match (state.load(Relaxed), change) {
            (same @ (WRITTEN | ZEROED), _) => Ok(same),
            (_, Change::Fill) | (EMPTY | FILLED, Change::Append) => Ok(FILLED),
            (FILLED, _) if !is_stale || matches!(change, Change::Resize) => {
                self.zero_spare_from(stream, *start).map(|()| ZEROED)
            }
            (same, Change::Truncate) => Ok(same),
            (_, Change::SetLen(0)) => Ok(EMPTY),
            (_, Change::SetLen(len)) if len <= *start => Ok(UNTOUCHED),
            _ => self.zero_from(stream, *start).map(|()| ZEROED),
        };
        state.store(*next.as_ref().unwrap_or(&WRITTEN), Relaxed);
        next.map(drop)
    }

    fn finish_clearing(&self, deferred: &DeferredZeroing) -> Result<()> {
        if !deferred.has_stale_len.load(Relaxed) {
            return Ok(());
        }
        self.advance(deferred, Change::SetLen(0))?;
        write_len(&deferred.stream, self.header(), 0, 0)
    }

    fn zero_from(&self, stream: &Stream, start: usize) -> Result<()> {
        self.storage().slice(start..)?.region().fill(stream, &[0])
    }
}

impl<T: Pod> VectorArg for DeviceVec<T> {
    fn prepare_for_work(&self, change: Change) -> Result<()> {
        self.try_prepare_for(change)
    }
}
