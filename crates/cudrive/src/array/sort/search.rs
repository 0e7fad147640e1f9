//! Binary searches: where elements would go among sorted ones.

use std::fmt;

use super::rows::{KEY_HEADER, KeyOrder};
use crate::array::layout::mismatch;
use crate::array::standalone::{
    Arguments, Input, KernelFile, Memory, into_vector, is_vector, needs_eval_vector,
};
use crate::array::{Array, Element, Expr};
use crate::core::Region;
use crate::{DeviceVec, Grid, Result, Stream};

pub(super) const FILE: KernelFile = KernelFile {
    name: "search.cu",
    text: include_str!("kernels/search.cu"),
    headers: KEY_HEADER,
    kernels: &["search", "mark_runs", "gather_runs"],
};

pub(super) const THREADS: usize = 256;

/// A search that has not been done yet. It gives an index for each value, in the shape of the values.
///
/// The sorted elements have one axis. Or they are sorted along their last, and each such line serves
/// the line of values that has the same first indices. If they are not in the order that
/// [`sort`](crate::array::ArrayOps::sort) gives, an index is in range but means nothing.
#[derive(Clone)]
#[must_use = "a search does nothing until it is evaluated"]
pub struct Search<'a, T> {
    sorted: Expr<'a, T>,
    values: Expr<'a, T>,
    is_right: bool,
    descends: bool,
}

impl<'a, T: Element> Search<'a, T> {
    pub(in crate::array) fn new(sorted: Expr<'a, T>, values: Expr<'a, T>) -> Self {
        Self { sorted, values, is_right: false, descends: false }
    }

    /// Gives the index after any elements that are equal to a value, and not that of the first of them.
    pub fn right(self) -> Self {
        Self { is_right: true, ..self }
    }

    /// Says that the greatest of the sorted elements comes first.
    pub fn descending(self) -> Self {
        Self { descends: true, ..self }
    }

    /// Runs it, into a new array. The host does not wait.
    pub fn eval(self, stream: &Stream) -> Result<Array<u64>> {
        if is_vector(&self.values) {
            return Err(needs_eval_vector());
        }
        self.run(stream).map(|(places, _)| places)
    }

    /// Runs it, into a new device vector, as it must be if the values are one. The host does not wait.
    pub fn eval_vector(self, stream: &Stream) -> Result<DeviceVec<u64>> {
        let (places, values) = self.run(stream)?;
        into_vector(places, stream, values.memory().in_use)
    }

    /// Runs it, waits for the stream, and gives the indices in row-major order.
    pub fn to_vec(self, stream: &Stream) -> Result<Vec<u64>> {
        match is_vector(&self.values) {
            true => self.eval_vector(stream)?.to_vec(stream),
            false => self.eval(stream)?.to_vec(stream),
        }
    }

    fn run(self, stream: &Stream) -> Result<(Array<u64>, Input<'a, T>)> {
        let shape = self.values.dag.shape()?;
        let sizes = row_sizes(&self.sorted.dag.shape()?, &shape)?;
        let (sorted, values) =
            (Input::dense(self.sorted, stream)?, Input::dense(self.values, stream)?);
        let places = Array::of_shape(stream, shape)?;
        let (order, inputs) = (
            KeyOrder { dtype: T::DTYPE, descends: self.descends },
            [sorted.memory(), values.memory()],
        );
        // SAFETY: both are dense, the sizes are from their shapes, and `places` has that of the values.
        unsafe { search(stream, inputs, places.view().region, sizes, order, self.is_right) }?;
        Ok((places, values))
    }
}

/// The length of a sorted row, and how many values each serves.
fn row_sizes(sorted: &[usize], values: &[usize]) -> Result<[usize; 2]> {
    match (sorted, values) {
        ([length], _) => Ok([*length, values.iter().product()]),
        ([ours @ .., length], [theirs @ .., served]) if ours == theirs => Ok([*length, *served]),
        _ => Err(mismatch(format!(
            "values of shape {values:?} cannot be sought in the shape {sorted:?}"
        ))
        .note("what is sorted must have one axis, or differ from the values only in its last")),
    }
}

/// # Safety
/// The inputs are in row-major order, with these [`row_sizes`], and `places` has a word for each value.
unsafe fn search(
    stream: &Stream,
    [sorted, values]: [Memory<'_>; 2],
    places: Region<'_>,
    [length, served]: [usize; 2],
    order: KeyOrder,
    is_right: bool,
) -> Result<()> {
    let (kernels, count) =
        (FILE.load(stream.context(), &order.macros())?, values.layout.shape.count());
    let (numbers, mut args) =
        ([length, count, served, order.flip(), is_right.into()], Arguments::default());
    args.read(sorted.region).read(sorted.in_use).read(values.region).read(values.in_use);
    args.overwrite(places).numbers(&numbers);
    // SAFETY: a search stays within its row whatever is in it, and the caller promises the sizes.
    unsafe { args.launch(stream, &kernels[0], Grid::covering(count, THREADS)) }
}

impl<T: Element> fmt::Debug for Search<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Search(of {})", T::DTYPE.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::element::Dtype;
    use crate::array::standalone::assert_portable;

    #[test]
    fn the_kernels_compile_for_old_and_new_gpus() -> Result<()> {
        assert_portable(&FILE, &KeyOrder { dtype: Dtype::F64, descends: false }.macros())
    }
}
