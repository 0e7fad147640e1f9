//! The distinct elements of an array: a sort, and then the start of each run of equal ones.

use std::fmt;

use super::rows::{KeyOrder, PayloadType};
use super::search::{FILE, THREADS};
use super::{Sort, schedule};
use crate::array::cache::KernelCache;
use crate::array::standalone::{Arguments, Input, Memory, into_vector, length_variant, pending};
use crate::array::{Array, ArrayOps, Element, Expr};
use crate::core::Region;
use crate::{DeviceVec, Grid, Result, Stream};

/// There are often far fewer runs than elements, so each multiprocessor gets this many blocks, which loop.
const GATHERING_BLOCKS: usize = 8;

/// The distinct elements in ascending order, which have not been found yet.
///
/// All NaNs count as one element, and so do -0.0 and 0.0. Of equal ones, the first is kept. A vector of
/// `bool` holds them as `u8`.
#[derive(Clone)]
#[must_use = "it does nothing until it is evaluated"]
pub struct Unique<'a, T>(Expr<'a, T>);

impl<'a, T: Element> Unique<'a, T> {
    pub(in crate::array) fn new(elements: Expr<'a, T>) -> Self {
        Self(elements)
    }

    /// Runs it, into a new vector with room for every element. The host does not wait.
    pub fn eval(self, stream: &Stream) -> Result<DeviceVec<T::Stored>> {
        self.run(stream, false).map(|(distinct, _)| distinct)
    }

    /// As [`eval`](Self::eval), and gives how many times each occurs too.
    pub fn eval_with_counts(
        self,
        stream: &Stream,
    ) -> Result<(DeviceVec<T::Stored>, DeviceVec<u64>)> {
        let (distinct, counts) = self.run(stream, true)?;
        let counts = into_vector(counts, stream, Some(distinct.length_word()))?;
        Ok((distinct, counts))
    }

    /// Runs it, waits for the stream, and downloads the distinct elements, and no others.
    pub fn to_vec(self, stream: &Stream) -> Result<Vec<T>> {
        self.eval(stream)?.to_vec(stream).map(T::from_stored)
    }

    /// Compiles all that it needs at once, the first time that it sorts such keys in such a way.
    fn load_kernels(&self, stream: &Stream) -> Result<()> {
        let (context, length) = (stream.context(), self.0.dag.shape()?.count());
        let (cache, order) =
            (KernelCache::of(context), KeyOrder { dtype: T::DTYPE, descends: false });
        let sort = schedule::variant_for(context, order, PayloadType::Nothing, length);
        let own = [sort, (&FILE, order.macros()), length_variant()];
        let own: Vec<_> = own.into_iter().filter_map(|it| pending(cache, it)).collect();
        if !own.is_empty() {
            let marks = Array::<bool>::alloc(stream, length)?;
            cache.load_together(own.into_iter().chain((&marks).nonzero().pending(context)?));
        }
        Ok(())
    }

    fn run(self, stream: &Stream, has_counts: bool) -> Result<(DeviceVec<T::Stored>, Array<u64>)> {
        self.load_kernels(stream)?;
        let sorted = Input::<T>::Vector(Sort::new(self.0).eval_vector(stream)?);
        let sorted = sorted.memory();
        let capacity = sorted.layout.shape[0];
        let distinct = Array::<T>::alloc(stream, capacity)?;
        let counts = Array::alloc(stream, if has_counts { capacity } else { 0 })?;
        let counts_out = has_counts.then(|| counts.view().region);
        // SAFETY: each output has an element for each place of the vector.
        let starts = unsafe { gather_runs(stream, &sorted, distinct.view().region, counts_out) }?;
        Ok((into_vector(distinct, stream, Some(starts.length_word()))?, counts))
    }
}

/// Writes the first element and the length of each run, and gives where they start.
///
/// # Safety
/// `sorted` is a device vector, and each output has room for its capacity.
unsafe fn gather_runs(
    stream: &Stream,
    sorted: &Memory<'_>,
    firsts: Region<'_>,
    counts: Option<Region<'_>>,
) -> Result<DeviceVec<u64>> {
    let order = KeyOrder { dtype: sorted.dtype, descends: false };
    let (kernels, capacity) =
        (FILE.load(stream.context(), &order.macros())?, sorted.layout.shape[0]);
    let (marks, numbers) = (Array::<bool>::alloc(stream, capacity)?, [capacity]);
    let mut args = Arguments::default();
    args.read(sorted.region).read(sorted.in_use).overwrite(marks.view().region).numbers(&numbers);
    // SAFETY: it stays below the capacity, which `marks` has too.
    unsafe { args.launch(stream, &kernels[1], Grid::covering(capacity, THREADS)) }?;

    let starts = (&marks).nonzero().eval(stream)?;
    {
        let most = GATHERING_BLOCKS * stream.context().properties().multiprocessors() as usize;
        let mut args = Arguments::default();
        args.read(sorted.region).read(sorted.in_use);
        args.read(starts.storage().region()).read(starts.length_word());
        args.overwrite(firsts).overwrite(counts).numbers(&numbers);
        let grid = Grid::new(capacity.div_ceil(THREADS).clamp(1, most), THREADS);
        // SAFETY: each start is a place of `marks`, and the caller promises room for as many runs.
        unsafe { args.launch(stream, &kernels[2], grid) }?;
    }
    Ok(starts)
}

impl<T: Element> fmt::Debug for Unique<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Unique(of {})", T::DTYPE.name())
    }
}
