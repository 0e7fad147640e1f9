//! Fills with a value of any size.

use bytemuck::Pod;

use super::{Buffer, Mode, Region, ViewMut};
use crate::backend::{Command, Queue, Route, Rows, Word};
use crate::{Result, Stream};

/// A value that is no repeated word is first laid out on the host, up to this many bytes.
const SEED_BYTES: usize = 16 << 10;

impl Stream {
    /// A new buffer of `len` zeroed elements.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.full(len, T::zeroed())
    }

    /// A new buffer with `len` copies of `value`.
    pub fn full<T: Pod>(&self, len: usize, value: T) -> Result<Buffer<T>> {
        let mut buffer = self.alloc(len)?;
        self.fill(&mut buffer, value)?;
        Ok(buffer)
    }

    /// Sets every element of a buffer or view to `value`. The host does not wait.
    pub fn fill<'a, T: Pod>(&self, target: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        self.fill_with(target.into().region(), bytemuck::bytes_of(&value))
    }

    /// The region is a whole number of values.
    pub(crate) fn fill_with(&self, region: Region<'_>, value: &[u8]) -> Result<()> {
        region.require_reachable_from(self.context())?;
        let (to, bytes, target) = (region.address(), region.bytes(), region.using(Mode::Overwrite));
        if bytes == 0 {
            return self.context().0.health.check();
        }
        if let Some(word) = repeated_word(value, to) {
            // SAFETY: the fill is of that region, whose address the word divides.
            return unsafe { self.issue(&[target], Command::Fill { to, word, bytes }) };
        }
        let seed = value.repeat((bytes.min(SEED_BYTES) / value.len()).max(1));
        let seed_bytes = seed.len();
        if self.is_recording() {
            let seed = self.immediate_in(self.context())?.upload(&seed)?;
            let (seed, from) = (seed.view().region.using(Mode::Read), seed.view().region.address());
            // SAFETY: both regions outlive their work, and the seed is no longer than the target.
            return self.enqueue(&[seed, target], move |queue| unsafe {
                fill_by_doubling(queue, Route::Within { to, from }, seed_bytes, bytes)
            });
        }
        // SAFETY: the region outlives its work, and the seed is no longer than it.
        self.enqueue(&[target], move |queue| unsafe {
            fill_by_doubling(queue, Route::Upload { to, from: seed.as_ptr() }, seed_bytes, bytes)
        })
    }
}

/// The word that `value` repeats, if there is one that is aligned at `address`.
fn repeated_word(value: &[u8], address: u64) -> Option<Word> {
    fn period<const N: usize>(value: &[u8], address: u64) -> Option<[u8; N]> {
        let (words, []) = value.as_chunks::<N>() else { return None };
        let is_periodic = words.iter().all(|word| word == &words[0]);
        words.first().copied().filter(|_| is_periodic && address.is_multiple_of(N as u64))
    }
    (period(value, address).map(u8::from_ne_bytes).map(Word::U8))
        .or_else(|| period(value, address).map(u16::from_ne_bytes).map(Word::U16))
        .or_else(|| period(value, address).map(u32::from_ne_bytes).map(Word::U32))
}

/// Copies the first `done` bytes by `seed`, and then repeats them up to `bytes`.
///
/// # Safety
/// The seed's source is valid for `done` bytes, and its target for `bytes`, until this has run.
unsafe fn fill_by_doubling(
    queue: &dyn Queue,
    seed: Route,
    mut done: usize,
    bytes: usize,
) -> Result<()> {
    let (Route::Within { to, .. } | Route::Upload { to, .. }) = seed else { return Ok(()) };
    // SAFETY: the caller's promise.
    unsafe { queue.copy(seed, Rows::one(done)) }?;
    while done < bytes {
        let more = done.min(bytes - done);
        // SAFETY: both ranges are within the target, one after the other.
        unsafe { queue.copy(Route::Within { to: to + done as u64, from: to }, Rows::one(more)) }?;
        done += more;
    }
    Ok(())
}
