//! Scatters that repeat bit for bit: a stable sort of the destinations, and then a fold of each run.

use super::job::{HEADERS, Job, Walk};
use crate::array::element::Dtype;
use crate::array::sort::rows::{KeyOrder, Payload, PayloadType, Rows, Sorted};
use crate::array::sort::schedule;
use crate::array::standalone::{Arguments, KernelFile, Macro, Macros, Temporary, Variant};
use crate::{Grid, Kernel, Result, Stream};

pub(super) const FILE: KernelFile = KernelFile {
    name: "ordered.cu",
    text: include_str!("kernels/ordered.cu"),
    headers: HEADERS,
    kernels: &["find_destinations", "fold_runs"],
};

const THREADS: usize = 256;
/// How many entries a thread folds. It decides the order of a float sum, and so the last digits.
const SPAN: usize = 32;

/// # Safety
/// The job's regions have room for its shapes, and it has values, at least one.
pub(super) unsafe fn scatter(stream: &Stream, job: &Job<'_>) -> Result<()> {
    let macros = macros(job, job.is_flat(), destination_type(job));
    let (kernels, walk) = (FILE.load(stream.context(), &macros)?, job.walk());

    // Lines that share their indices share one sort.
    let is_shared = job.indices.layout.axes().step_by(2).all(|(size, step)| size == 1 || step == 0);
    let [outer, inner] = if is_shared { [walk.outer, walk.inner] } else { [1, 1] };
    let sorted_walk = walk.with_shape([walk.outer / outer, walk.count, walk.inner / inner]);
    // SAFETY: this walk is the job's, or the part of it that is one line.
    let [mut destinations, from] =
        unsafe { sort_destinations(stream, job, &kernels[0], &sorted_walk) }?;

    let (mut entries, mut totals) = (from.region().bytes() / 8, None::<Temporary>);
    let status = job.status(stream)?;
    loop {
        let spans = entries.div_ceil(SPAN);
        let passed_on = if spans > 1 { 2 * spans } else { 0 };
        let next_destinations =
            Temporary::scratch(stream, passed_on, destination_type(job).size())?;
        let next_totals =
            Temporary::scratch(stream, outer * passed_on * inner, job.total().size())?;
        {
            let (numbers, mut args) = ([entries, outer, inner], Arguments::default());
            args.read(destinations.region())
                .read(from.region())
                .read(job.values.map(|it| it.region));
            args.read(totals.as_ref().map(Temporary::region)).update(job.target);
            args.overwrite(next_destinations.region()).overwrite(next_totals.region());
            args.buffer(status).bytes(bytemuck::bytes_of(&walk)).numbers(&numbers);
            // SAFETY: the destinations were checked, `from` holds places of the walk, for which the
            // caller promises values, and each span has its two slots if there is another round.
            unsafe {
                args.launch(stream, &kernels[1], Grid::covering(outer * spans * inner, THREADS))
            }?;
        }
        if passed_on == 0 {
            return Ok(());
        }
        (entries, destinations, totals) = (passed_on, next_destinations, Some(next_totals));
    }
}

/// Those that [`scatter`] and its sort choose among, by the job's shapes.
pub(super) fn variants(job: &Job<'_>) -> Vec<Variant> {
    let of = |dtype| {
        let own = job.flatnesses().iter().map(move |&is_flat| (&FILE, macros(job, is_flat, dtype)));
        own.chain(schedule::variants(KeyOrder { dtype, descends: false }, PayloadType::Indices))
    };
    [Dtype::U32, Dtype::U64].into_iter().flat_map(of).collect()
}

fn macros(job: &Job<'_>, is_flat: bool, destination: Dtype) -> Macros {
    let mut macros = job.macros(is_flat);
    macros.push(("SPAN", Macro::size(SPAN)));
    macros.push(("DESTINATION_TYPE", Macro::Text(destination.cpp())));
    macros
}

/// It holds each offset in the target, and all ones besides.
fn destination_type(job: &Job<'_>) -> Dtype {
    if u32::try_from(job.targets()).is_ok() { Dtype::U32 } else { Dtype::U64 }
}

/// Gives the destinations in ascending order, and the place that each came from.
///
/// # Safety
/// The walk stays within the job's indices.
unsafe fn sort_destinations(
    stream: &Stream,
    job: &Job<'_>,
    kernel: &Kernel,
    walk: &Walk,
) -> Result<[Temporary; 2]> {
    let length = walk.outer * walk.count * walk.inner;
    let (dtype, list) = (destination_type(job), |size| Temporary::scratch(stream, length, size));
    let (unsorted, destinations, from) = (list(dtype.size())?, list(dtype.size())?, list(8)?);
    let mut args = Arguments::default();
    args.read(job.indices.region).read(job.edges()).read(job.in_use).overwrite(unsorted.region());
    args.buffer(job.status(stream)?).bytes(bytemuck::bytes_of(walk));
    // SAFETY: the caller promises the indices, and there is a destination for each place.
    unsafe { args.launch(stream, kernel, Grid::covering(length, THREADS)) }?;

    // Every destination is below this, so even in these digits `NO_DESTINATION`, which is all ones, comes last.
    let bound = walk.outer * job.length * walk.inner;
    let digits = (bound.max(1).ilog2() as usize / 8 + 1).min(dtype.size());
    let (keys, order) = (unsorted.region(), KeyOrder { dtype, descends: false });
    let rows =
        Rows { keys, payload: Payload::Indices, order, digits, count: 1, length, in_use: None };
    let out = Sorted { keys: destinations.region(), values: Some(from.region()), kept: length };
    schedule::sort(stream, &rows, &out)?;
    Ok([destinations, from])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::standalone::assert_portable;

    #[test]
    fn the_kernels_compile_for_old_and_new_gpus() -> Result<()> {
        Job::with_example(|job| assert_portable(&FILE, &macros(job, true, Dtype::U32)))
    }
}
