//! The planner's choices for an H100. The arrays are on the CPU device, and nothing touches them.

use super::Schedule::{self, *};
use super::{Destination, Launch, Stages};
use crate::array::dag::Dag;
use crate::array::expr::Sealed;
use crate::array::layout::Layout;
use crate::array::op::Op;
use crate::array::{Array, ArrayOps, ArrayView, Element, IntoExpr, Random, Slice, iota};
use crate::{Device, Result, bf16};

const MULTIPROCESSORS: u32 = 132;
const N: usize = 2048;

fn zeros<T: Element>(count: usize) -> Array<T> {
    Array::alloc(&Device::cpu().open().unwrap().stream().unwrap(), count).unwrap()
}

/// The first elements, under this shape.
fn shaped<'a, T: Element>(array: &'a Array<T>, shape: &[usize]) -> ArrayView<'a, T> {
    array.slice(..shape.iter().product::<usize>()).unwrap().reshape(shape).unwrap()
}

fn plan<'a, T: Element>(expr: impl IntoExpr<'a, T>) -> (Dag<'a>, Stages) {
    let dag = expr.into_expr().dag;
    let layout = Layout::row_major(dag.shape().unwrap());
    let stages =
        Stages::of_arrays(&dag, &[Destination { layout: &layout, address: 0 }], MULTIPROCESSORS);
    (dag, stages.unwrap())
}

fn plan_selection<'a, T: Element>(values: ArrayView<'a, T>) -> (Dag<'a>, Stages) {
    let dag = values.into_expr().and::<bool>(values.cast::<bool>()).then::<T>(Op::Keep).dag;
    let stages = Stages::of_selection(&dag, MULTIPROCESSORS);
    (dag, stages.unwrap())
}

/// A selection has few registers to spare, and is half as fast if it spills.
#[test]
fn a_selection_with_a_long_mask_does_not_spill() -> Result<()> {
    let values = zeros::<u32>(N * N);
    let dag = (&values).into_expr().and::<bool>((&values % 100).equal(0)).then::<u32>(Op::Keep).dag;
    let (stage, launch) = &Stages::of_selection(&dag, MULTIPROCESSORS)?.list[0];
    let source = crate::array::codegen::generate(&dag, stage, &launch.variant);
    assert_eq!(source.compile(crate::Arch::new(9, 0))?.kernels()[0].local_bytes(), Some(0));
    Ok(())
}

fn schedules<'a, T: Element>(expr: impl IntoExpr<'a, T>) -> Vec<Schedule> {
    plan(expr).1.list.iter().map(|(_, launch)| launch.variant.schedule).collect()
}

/// The launch of an expression that is one stage.
#[track_caller]
fn launch<'a, T: Element>(expr: impl IntoExpr<'a, T>) -> Launch {
    let mut list = plan(expr).1.list;
    assert_eq!(list.len(), 1);
    list.remove(0).1
}

#[track_caller]
fn choice<'a, T: Element>(expr: impl IntoExpr<'a, T>) -> (Schedule, usize) {
    let variant = launch(expr).variant;
    (variant.schedule, variant.width)
}

/// Calls `check` with a plan of one stage for each schedule, in their order. Between them they use each
/// part of the kernels that depends on the architecture.
pub(in crate::array) fn for_each_schedule(
    mut check: impl FnMut(&Dag<'_>, &Stages) -> Result<()>,
) -> Result<()> {
    let (floats, brains, whole) = (zeros::<f32>(N * N), zeros::<bf16>(N * N), zeros::<i32>(N * N));
    let (a, b, i) = (shaped(&floats, &[N, N]), shaped(&brains, &[N, N]), shaped(&whole, &[N, N]));
    let plans = [
        plan(Random::new(1).normal::<bf16>(N)),
        plan(a.take(i.slice(0)?, 0)),
        plan(a.t()),
        plan(shaped(&brains, &[N * 8, 5]) * shaped(&brains, &[5])),
        plan(shaped(&floats, &[N, 12]) * shaped(&floats, &[12])),
        plan(i.sum()),
        plan(shaped(&floats, &[N, 1001]).var().axis(1)),
        plan(shaped(&brains, &[N * 8, 5]).sum().axis(1)),
        plan(a.argmax().axis(0)),
        plan(shaped(&brains, &[N, 8]).softmax(1)),
        plan((shaped(&floats, &[N, 1, 8]) * shaped(&floats, &[64, 8])).sum().axis(2).min().axis(1)),
        plan(i.cumsum()),
        plan(shaped(&brains, &[N * 8, 5]).cummax().axis(1)),
        plan(shaped(&brains, &[8, 5]).cummax().axis(1)),
        plan(a.cumsum().axis(1)),
        plan(a.cumsum().axis(0)),
        plan_selection(a),
        plan_selection(b.t()),
    ];
    assert!(
        plans.iter().map(|(_, it)| it.list[0].1.variant.schedule).eq(Schedule::ALL.iter().copied())
    );
    plans.iter().try_for_each(|(dag, stages)| check(dag, stages))
}

#[test]
fn a_pack_is_sixteen_bytes_where_rows_are_aligned() -> Result<()> {
    let (bytes, floats) = (zeros::<u8>(N * N), zeros::<f32>(N * N));
    let (a, row) = (shaped(&floats, &[N, N]), shaped(&floats, &[N]));
    assert_eq!(choice(&bytes + &bytes), (Dense, 16));
    assert_eq!(choice(bytes.cast::<f32>()), (Dense, 4));
    assert_eq!(choice(a + row), (Rows, 4));
    assert_eq!(choice(a + shaped(&floats, &[N, 1])), (Rows, 4));
    assert_eq!(choice(a.slice((.., 2..))? + a.slice((.., ..-2))?), (Rows, 2));
    assert_eq!(choice(a.slice((.., 1..))? + a.slice((.., ..-1))?), (Rows, 1));
    assert_eq!(choice(a.slice((.., Slice::stepping(.., -1)))?), (Rows, 1));
    assert_eq!(choice(shaped(&floats, &[N, 12]) + shaped(&floats, &[12])), (General, 4));
    Ok(())
}

#[test]
fn axes_that_every_array_crosses_as_one_are_merged() -> Result<()> {
    let floats = zeros::<f32>(N * N);
    let images = shaped(&floats, &[4, 64, 56, 56]);
    assert_eq!(launch(images.t().sum()).variant.schedule, DenseReduction);
    assert_eq!(launch(images.t().argmax()).variant.schedule, RowReduction);
    assert_eq!(launch(images.sum().axes([2, 3])).variant.simple_groups, 0b11);
    assert_eq!(launch(images.sum().axes([0, 2, 3])).variant.simple_groups, 0b10);
    let turned = launch(images.permute([0, 2, 3, 1])?).variant;
    assert_eq!((turned.schedule, turned.simple_groups, turned.marked_slots), (Tiles, 0b111, 1));
    Ok(())
}

#[test]
fn sizes_of_one_kind_share_a_variant() {
    let floats = zeros::<f32>(N * N);
    let variant = |shape: &[usize]| launch(shaped(&floats, shape).t() + 1.0).variant;
    assert_eq!(variant(&[2, 3]), variant(&[5, 7, 16, 4]));
    assert_eq!(variant(&[1000, 1001]), variant(&[N, N]));
}

#[test]
fn indices_widen_only_when_they_must() {
    let is_wide = |rows| launch(iota([rows, 1]) + iota(1 << 15)).variant.is_wide;
    assert_eq!([is_wide(1 << 15), is_wide((1 << 15) + 1)], [false, true]);
}

#[test]
fn few_long_lines_are_shared_among_blocks() {
    let floats = zeros::<f32>(N * N);
    let (wide, tall) = (shaped(&floats, &[4, N * N / 4]), shaped(&floats, &[N * N / 4, 4]));
    assert!(launch(wide.sum().axis(1)).blocks[1] > 1 && launch(tall.sum().axis(0)).blocks[1] > 1);
    assert!(launch(wide.sum().axis(0)).blocks[1] == 1 && launch(tall.sum().axis(1)).blocks[1] == 1);
    assert!(
        launch(tall.cumsum().axis(0)).has_totals_pass
            && !launch(wide.cumsum().axis(0)).has_totals_pass
    );
    assert_eq!(schedules(wide.cumsum().axis(1)), [ChainedScan]);
    assert_eq!(schedules(tall.cumsum().axis(1)), [DenseRowScan]);
}

#[test]
fn a_row_is_resident_if_it_fits_and_coalesces() {
    let floats = zeros::<f32>(N * N);
    let softmax = |shape: &[usize], axis: usize| schedules(shaped(&floats, shape).softmax(axis));
    assert_eq!(softmax(&[8, 32_768], 1), [ResidentRow]);
    assert_eq!(softmax(&[8, 32_769], 1), [RowReduction, Rows]);
    assert_eq!(softmax(&[21, N], 0), [ResidentRow]);
    assert_eq!(softmax(&[N, N], 0), [ColumnReduction, ColumnReduction, Rows]);
}

#[test]
fn a_fold_takes_in_what_comes_before_and_after_it() {
    let floats = zeros::<f32>(N * N);
    let a = shaped(&floats, &[N, N]);
    assert_eq!(schedules((a * a).sum().axis(1).sqrt() / a.max().axis(1)), [RowReduction]);
    assert_eq!(schedules(a.cumsum().axis(0) * a), [ColumnScan]);
    assert_eq!(schedules(a.sum().axis(0) + a.sum().axis(1)).len(), 2);
    assert_eq!(schedules((a - a.mean()) / a.std()), [DenseReduction, Dense]);
    // However many stages use a fold, it is computed once.
    let centred = a - a.mean().axis(0);
    let (_, stages) = plan(&centred / (&centred * &centred).sum().axis(0));
    assert_eq!(
        stages.list.iter().map(|(stage, _)| stage.folds.len()).collect::<Vec<_>>(),
        [1, 1, 0]
    );
}

#[test]
fn the_nearest_of_many_points_stores_no_distances() {
    let floats = zeros::<f32>(N * N);
    let distances = |points, centres, depth| {
        let gaps = shaped(&floats, &[points, 1, depth]) - shaped(&floats, &[centres, depth]);
        (&gaps * &gaps).sum().axis(2)
    };
    assert_eq!(schedules(distances(N, 256, 32).argmin().axis(1)), [Outer]);
    assert_eq!(schedules(distances(N, 256, 32).min().axis(0)), [Outer]);
    assert_eq!(schedules(distances(N, 256, 32).softmax(1)), [Outer, ResidentRow]);
    // These would leave most of a tile, or most multiprocessors, idle.
    assert_eq!(schedules(distances(N, 2, 32).argmin().axis(1)), [RowReduction, RowReduction]);
    assert_eq!(schedules(distances(64, 64, 4096)), [RowReduction]);
}
