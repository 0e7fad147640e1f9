//! Scatters with atomics, through shared memory where that pays.

use super::job::{Combine, HEADERS, Job};
use crate::array::element::Dtype;
use crate::array::standalone::{Arguments, KernelFile, Macro, Macros, Temporary, Variant};
use crate::{Grid, Result, Stream};

pub(super) const FILE: KernelFile = KernelFile {
    name: "atomic.cu",
    text: include_str!("kernels/atomic.cu"),
    headers: HEADERS,
    kernels: &["scatter", "finish"],
};

const THREADS: usize = 512;
/// How many values a thread has in flight: in a flat scatter, and along an axis, which takes more registers.
const FLAT_LOADS: usize = 8;
const AXIS_LOADS: usize = 4;
/// Bins pay if each gets this many values, or if they are so few that atomics on them would queue.
const VALUES_FOR_EACH_BIN: usize = 128;
const FEW_BINS: usize = 1024;
/// A block that uses shared memory takes at least this many values, and at least this many for each bin.
const LEAST_SHARE: usize = 4096;
const LEAST_SHARE_OF_BIN: usize = 4;
/// Bins are repeated, up to once for each lane, while they fit this much, and half of what a block may have.
const COPIES_BYTES: usize = 64 << 10;

/// How values reach the totals.
#[derive(Clone, Copy)]
enum Route {
    Direct,
    /// Each block has this many copies of each total.
    Bins(usize),
    /// Each block has a copy of some of the totals.
    Cache,
}

/// How many copies of each bin a block has, if it has bins.
fn copies_of_bins(places: usize, bins: usize, bin_bytes: usize, room: usize) -> Option<usize> {
    let pays = places / VALUES_FOR_EACH_BIN >= bins || bins <= FEW_BINS;
    (pays && places >= LEAST_SHARE && (1..=room / bin_bytes).contains(&bins))
        .then(|| 1 << (COPIES_BYTES.min(room / 2) / (bins * bin_bytes)).clamp(1, 32).ilog2())
}

/// The bits of `identity` in `combine.cuh`, for the types that totals are staged in.
fn staged_identity(combine: Combine, total: Dtype) -> u32 {
    match (combine, total) {
        (Combine::Least, Dtype::F32) => f32::INFINITY.to_bits(),
        (Combine::Greatest, Dtype::F32) => f32::NEG_INFINITY.to_bits(),
        (_, Dtype::F32) => (-0.0_f32).to_bits(),
        (Combine::Least, _) => i32::MAX as u32,
        (Combine::Greatest, _) => i32::MIN as u32,
        _ => 0,
    }
}

fn loads(is_flat: bool) -> usize {
    if is_flat { FLAT_LOADS } else { AXIS_LOADS }
}

/// Those that [`scatter`] chooses among, by the job's shapes.
pub(super) fn variants(job: &Job<'_>) -> Vec<Variant> {
    let routes = |is_flat| match job.options.combine {
        Combine::Put => &[Route::Direct][..],
        _ if is_flat => &[Route::Direct, Route::Bins(1), Route::Cache],
        _ => &[Route::Direct, Route::Bins(1)],
    };
    let of = |&is_flat| routes(is_flat).iter().map(move |&it| (&FILE, macros(job, is_flat, it)));
    job.flatnesses().iter().flat_map(of).collect()
}

fn macros(job: &Job<'_>, is_flat: bool, route: Route) -> Macros {
    let route = match route {
        Route::Direct => "DIRECT",
        Route::Bins(_) => "BINS",
        Route::Cache => "CACHE",
    };
    let mut macros = job.macros(is_flat);
    macros.extend([
        ("ROUTE", Macro::Text(route)),
        ("IS_COUNTING", Macro::flag(job.values.is_none())),
        ("THREADS", Macro::size(THREADS)),
        ("LOADS", Macro::size(loads(is_flat))),
    ]);
    macros
}

/// # Safety
/// The job's regions have room for its shapes, and it has a value to send.
pub(super) unsafe fn scatter(stream: &Stream, job: &Job<'_>) -> Result<()> {
    let (device, walk, combine) = (stream.context().properties(), job.walk(), job.options.combine);
    let (places, targets) = (walk.outer * walk.count * walk.inner, job.targets());
    let bin_bytes = if job.values.is_some() { job.total().size() } else { 4 };
    let route = match copies_of_bins(places, targets, bin_bytes, device.shared_bytes_per_block()) {
        _ if combine == Combine::Put => Route::Direct,
        Some(copies) => Route::Bins(copies),
        // Along an axis, the values for a popular index are spread over its slice or over the lines.
        None if job.is_flat() && places >= LEAST_SHARE => Route::Cache,
        None => Route::Direct,
    };
    let copies = if let Route::Bins(copies) = route { copies } else { 0 };
    let kernels = FILE.load(stream.context(), &macros(job, job.is_flat(), route))?;
    let grid = if let Route::Direct = route {
        Grid::new(places.div_ceil(loads(job.is_flat()) * THREADS).min(i32::MAX as usize), THREADS)
    } else {
        let (bytes, bins) = (targets * copies * bin_bytes, if copies > 0 { targets } else { 0 });
        let resident = kernels[0].occupancy(THREADS as u32, bytes)?.blocks_per_multiprocessor();
        let busy = places / LEAST_SHARE.max(LEAST_SHARE_OF_BIN * bins);
        let blocks = busy.min((resident * device.multiprocessors()) as usize);
        // A block's counts have 32 bits.
        Grid::new(blocks.max(places.div_ceil(1 << 31)), THREADS).shared_bytes(bytes)
    };

    let staged = job.is_staged().then(|| Temporary::scratch(stream, targets, job.total().size()));
    let staged = staged.transpose()?;
    let totals = staged.as_ref().map(Temporary::region);
    if let Some(totals) = totals {
        totals.fill(stream, &staged_identity(combine, job.total()).to_le_bytes())?;
    }
    let (status, numbers) = (job.status(stream)?, [targets, copies]);
    let mut args = Arguments::default();
    args.read(job.indices.region).read(job.values.map(|it| it.region)).read(job.edges());
    args.read(job.in_use).update(totals.unwrap_or(job.target)).buffer(status);
    args.bytes(bytemuck::bytes_of(&walk)).numbers(if copies > 0 { &numbers } else { &[] });
    // SAFETY: the caller promises that the walk stays within the operands. The kernel checks each index
    // against the length, and there is a total, and a bin if it has those, for each element of the target.
    unsafe { args.launch(stream, &kernels[0], grid) }?;

    let Some(totals) = totals else { return Ok(()) };
    let mut args = Arguments::default();
    args.read(totals).update(job.target).buffer(status).numbers(&numbers[..1]);
    // SAFETY: both have `targets` elements, and a checked sum has its status.
    unsafe { args.launch(stream, &kernels[1], Grid::covering(targets, THREADS)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::standalone::assert_portable;

    #[test]
    fn the_kernels_compile_for_old_and_new_gpus() -> Result<()> {
        Job::with_example(|job| assert_portable(&FILE, &macros(job, true, Route::Cache)))
    }

    #[test]
    fn bins_are_used_where_they_fit_and_pay() {
        let copies = |places, bins| copies_of_bins(places, bins, 4, 48 << 10);
        assert_eq!([10, 1024, 4096].map(|bins| copies(1 << 26, bins)), [32, 4, 1].map(Some));
        assert_eq!([0, 12_288, 12_289].map(|bins| copies(1 << 26, bins)), [None, Some(1), None]);
        assert_eq!([copies(4095, 10), copies(100_000, 4096)], [None; 2]);
    }
}
