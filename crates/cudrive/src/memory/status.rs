//! Failures that only the device knows of, such as a vector's overflow or a singular matrix.
//!
//! Each is a word of device memory beside the allocation that it spoiled. Work that reads such an
//! allocation passes the word on to what it writes, and a read on the host turns it into an error.
//!
//! The host knows which allocations *may* have a status, and all others cost nothing. Invariant:
//! unless an allocation is marked as suspect, its word is zero.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;

use super::{Allocation, Buffer, Damage, Mode, Region, Use, View};
use crate::backend::Space;
use crate::context::get_or_make;
use crate::launch::{BufferArg, Carried, Carrier, RawArg, SealedArg};
use crate::{Error, ErrorKind, Grid, Result, Stream};

/// A word has its [`Problem`] above this bit, and a number below. Of two words, the greater wins.
const PROBLEM_SHIFT: u32 = 56;

/// How many words the `merge` kernel takes.
const WORDS_AT_ONCE: usize = 64;

struct WordList<'a> {
    addresses: [u64; WORDS_AT_ONCE],
    cells: Carried<'a>,
}

impl Carrier for WordList<'_> {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.addresses)
    }

    fn buffers(&self, _writes: bool) -> Carried<'_> {
        self.cells.iter().copied().collect()
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Problem {
    /// The number is the capacity that was needed. `cudrive/vec.cuh` counts on this being 0.
    Overflow = 0,
    Empty,
    /// The number is the order of the leading minor.
    NotPositiveDefinite,
    /// The number is the pivot, from 1.
    Singular,
    /// The number holds the shorter length and then the longer, in [`LENGTH_BITS`] each, saturated.
    UnequalLengths,
    /// An integer result does not fit its type. The number is the type's width, plus 1 if it is signed.
    SumOutOfRange,
    /// As for a sum.
    ProductOutOfRange,
    /// It is a result of recorded work that has not run.
    NotReplayed,
}

/// How many bits each of the two lengths of [`Problem::UnequalLengths`] has.
pub(crate) const LENGTH_BITS: u32 = PROBLEM_SHIFT / 2;

impl Problem {
    pub fn word(self) -> u64 {
        (self as u64) << PROBLEM_SHIFT
    }
}

#[derive(Default)]
pub(crate) struct Status {
    /// A number that no other marking as suspect has had, or 0 once it has been seen to be sound.
    marks: AtomicU64,
    /// The word, and then a [`DeviceVec`](crate::DeviceVec)'s length.
    cell: OnceLock<Buffer<u64>>,
    /// The allocation is such a cell, or scratch memory, and takes no status.
    pub is_exempt: bool,
    /// The id of the recording stream that it was made on, if it was.
    pub recording: Option<u64>,
    /// The next scope when it was made, if its thread was recording, and otherwise 0.
    pub made_at: u64,
    /// Its buffer has been dropped. This is kept only for those that a recording made.
    pub is_abandoned: AtomicBool,
    /// It has been given [`Problem::NotReplayed`], which a replay that may write it clears.
    pub awaits_replay: AtomicBool,
    /// The faults that have spoiled it, which the host knows of.
    pub(super) damage: OnceLock<Arc<Damage>>,
}

impl Status {
    #[inline]
    pub fn is_suspect(&self) -> bool {
        self.marks.load(Ordering::Acquire) != 0
    }

    pub fn has_cell(&self) -> bool {
        self.cell.get().is_some()
    }

    pub fn mark(&self) {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        self.marks.store(NEXT.fetch_add(1, Ordering::Relaxed), Ordering::Release);
    }

    pub fn last_mark(&self) -> u64 {
        self.marks.load(Ordering::Acquire)
    }

    /// Says that its word was zero after `mark`, which holds still unless it has been marked since.
    pub fn acquit(&self, mark: u64) {
        let _ = self.marks.compare_exchange(mark, 0, Ordering::AcqRel, Ordering::Relaxed);
    }
}

impl<T: Pod> Buffer<T> {
    /// Makes a new buffer one that takes no status.
    pub(crate) fn exempt(mut self) -> Self {
        Arc::get_mut(&mut self.allocation).expect("the buffer is new").status.is_exempt = true;
        self
    }
}

impl Stream {
    /// Forgets a buffer's status: an overflow, a failed factorisation or a kernel's fault that it was
    /// computed from.
    ///
    /// A status stays until this is called or the whole buffer is overwritten by a fill, a copy or
    /// an array assignment. A kernel may read what it takes by `&mut`, so a launch does not count.
    pub fn clear_status<T: Pod, K>(&self, buffer: &mut Buffer<T, K>) -> Result<()> {
        self.forget_status(buffer.view().region)
    }

    /// Says that the next work overwrites the region without reading it.
    #[inline]
    pub(crate) fn forget_status(&self, region: Region<'_>) -> Result<()> {
        self.forget_status_reading(region, [].into_iter())
    }

    /// As [`forget_status`](Self::forget_status), unless a guard keeps the work from its inputs.
    #[inline]
    pub(crate) fn forget_status_reading<'a>(
        &self,
        region: Region<'a>,
        inputs: impl Iterator<Item = Region<'a>>,
    ) -> Result<()> {
        let may_have_damage = self.context().survives_faults();
        if self.is_recording() || may_have_damage || region.allocation.status.is_suspect() {
            let uses = [region.using(Mode::Overwrite)]
                .into_iter()
                .chain(inputs.map(|it| it.using(Mode::Read)));
            self.note_uses(&uses.collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// The allocation's cell, which is made and zeroed now if it has none, even while recording.
    pub(crate) fn status_cell<'a>(&self, allocation: &'a Allocation) -> Result<View<'a, u64>> {
        let cell = get_or_make(&allocation.status.cell, || {
            let stream = self.immediate_in(&allocation.context)?;
            let mut cell = stream.alloc(2)?.exempt();
            stream.fill(&mut cell, 0).map(|()| cell)
        });
        cell.map(Buffer::view)
    }

    /// Prepares for work with these uses: what it overwrites loses its status, and what it writes
    /// gains those of what it reads.
    #[inline]
    pub(crate) fn pass_on_status(&self, uses: &[Use<'_>]) -> Result<()> {
        if uses.iter().any(|it| it.region.allocation.status.is_suspect()) {
            self.pass_on_status_slowly(uses)?;
        }
        Ok(())
    }

    #[cold]
    fn pass_on_status_slowly(&self, uses: &[Use<'_>]) -> Result<()> {
        let those = |is_wanted: fn(&Use<'_>) -> bool| -> Vec<_> {
            uses.iter().filter(|it| is_wanted(it)).map(|it| &**it.region.allocation).collect()
        };
        let overwritten =
            those(|it| it.region.allocation.status.is_suspect() && it.overwrites_allocation());
        if !overwritten.is_empty() {
            // If a guard is going to refuse the work, the status must stay.
            self.submit(uses.iter().filter_map(Use::access), |_| Ok(()))?;
            for group in overwritten.chunk_by(|a, b| a.context == b.context) {
                self.immediate_in(&group[0].context)?.merge_words(&[], group, false)?;
            }
            overwritten.iter().for_each(|it| it.status.marks.store(0, Ordering::Release));
        }
        let sources =
            those(|it| it.region.allocation.status.is_suspect() && it.mode != Mode::Overwrite);
        self.merge_status(&sources, &those(|it| it.mode != Mode::Read))
    }

    /// Gives each target the statuses of the sources too.
    pub(crate) fn merge_status(
        &self,
        sources: &[&Allocation],
        targets: &[&Allocation],
    ) -> Result<()> {
        let gains = |it: &&Allocation| {
            !it.status.is_exempt && sources.iter().any(|source| !ptr::eq(*source, *it))
        };
        let targets: Vec<_> = targets.iter().copied().filter(gains).collect();
        let is_near = |it: &&Allocation| self.context().reaches(&it.context, Space::Device);
        if targets.is_empty() {
            return Ok(());
        } else if !sources.iter().chain(&targets).all(is_near) {
            return sources.iter().try_for_each(|source| self.check_status(source));
        }
        sources
            .chunks(WORDS_AT_ONCE / 2)
            .try_for_each(|sources| self.merge_words(sources, &targets, true))?;
        targets.iter().for_each(|target| target.status.mark());
        Ok(())
    }

    fn merge_words(
        &self,
        sources: &[&Allocation],
        targets: &[&Allocation],
        keeps: bool,
    ) -> Result<()> {
        let merge = &self.context().tiny_kernels()?.merge;
        for targets in targets.chunks(WORDS_AT_ONCE - sources.len()) {
            let mut list = WordList { addresses: [0; WORDS_AT_ONCE], cells: Carried::new() };
            for (index, allocation) in sources.iter().chain(targets).enumerate() {
                let cell = self.status_cell(allocation)?;
                list.addresses[index] = cell.region.address();
                list.cells.push(BufferArg::new(cell, index >= sources.len()));
            }
            let numbers = [sources.len() as u32, list.cells.len() as u32, keeps.into()];
            let [a, b, c] = numbers.each_ref().map(SealedArg::raw);
            // SAFETY: the kernel touches one word of each cell in the list.
            unsafe {
                self.launch_raw(
                    merge,
                    &Grid::new(1, 1),
                    &[a, b, c, RawArg::of_carrier(&list, true)],
                )
            }?;
        }
        Ok(())
    }

    /// Says that the work just submitted may have set the allocation's word.
    pub(crate) fn suspect(&self, allocation: &Arc<Allocation>) -> Result<()> {
        match self.recorder() {
            Some(recorder) => self.merge_status(&[allocation], &[&*recorder.witness(self)?]),
            None => {
                allocation.status.mark();
                Ok(())
            }
        }
    }

    /// Gives an allocation this status now. The stream is not recording.
    pub(crate) fn set_status(&self, allocation: &Allocation, problem: Problem) -> Result<()> {
        let word = self.status_cell(allocation)?.slice(..1)?.region;
        self.fill_with(word, &problem.word().to_le_bytes())?;
        allocation.status.mark();
        Ok(())
    }

    /// Waits if the allocation may have a status, and reports it.
    #[inline]
    pub(crate) fn check_status(&self, allocation: &Allocation) -> Result<()> {
        if allocation.status.is_suspect() { self.read_cell(allocation).map(drop) } else { Ok(()) }
    }

    /// Waits for the allocation's cell, reports its status, and gives its second word.
    pub(super) fn read_cell(&self, allocation: &Allocation) -> Result<u64> {
        self.refuse_if_recording()?;
        let (seen, mut words) = (allocation.status.last_mark(), [0; 2]);
        let cell = self.status_cell(allocation)?;
        self.immediate_in(&allocation.context)?.download_into(cell, &mut words)?;
        if words[0] != 0 {
            return Err(explain(words[0]));
        }
        allocation.status.acquit(seen);
        Ok(words[1])
    }
}

pub(super) fn explain(word: u64) -> Error {
    let number = word & ((1 << PROBLEM_SHIFT) - 1);
    let is = |problem: Problem| word - number == problem.word();
    let error = if is(Problem::Overflow) {
        let message = format!("a device vector overflowed: it needed a capacity of {number}");
        Error::new(ErrorKind::Overflow, message).with_needed_capacity(number as usize)
    } else if is(Problem::Empty) {
        Error::new(
            ErrorKind::InvalidInput,
            "an empty device vector has no least or greatest element",
        )
    } else if is(Problem::NotPositiveDefinite) {
        let message = format!(
            "the matrix is not positive definite: its leading minor of order {number} is not"
        );
        Error::new(ErrorKind::Numerical, message)
    } else if is(Problem::Singular) {
        Error::new(ErrorKind::Numerical, format!("the matrix is singular: pivot {number} is zero"))
    } else if is(Problem::UnequalLengths) {
        unequal_lengths(number)
    } else if is(Problem::SumOutOfRange) {
        out_of_range("sum", number)
    } else if is(Problem::ProductOutOfRange) {
        out_of_range("product", number)
    } else if is(Problem::NotReplayed) {
        Error::new(ErrorKind::InvalidInput, "a result of recorded work was used before any replay")
    } else {
        Error::new(ErrorKind::KernelFault, "a kernel overwrote a device vector's header")
    };
    error
        .note("what you read is that result, or was written by a kernel or a graph that used it")
        .note("`clear_status` forgets this, for one buffer")
}

fn unequal_lengths(number: u64) -> Error {
    let most = (1 << LENGTH_BITS) - 1;
    let [shorter, longer] = [number >> LENGTH_BITS, number & most]
        .map(|length| format!("{length}{}", if length == most { " or more" } else { "" }));
    let message =
        format!("device vectors of unequal lengths, {shorter} and {longer}, are in one expression");
    Error::new(ErrorKind::ShapeMismatch, message)
}

fn out_of_range(what: &str, number: u64) -> Error {
    let (letter, bits) = (if number & 1 == 1 { 'i' } else { 'u' }, number & !1);
    let message = format!("a {what} of {letter}{bits} elements does not fit {letter}{bits}");
    Error::new(ErrorKind::Numerical, message).note(format!(
        "`cast` them to a wider type first, such as {letter}64, or let it wrap, as in `{what}().wrapping()`"
    ))
}
