//! The same expression on larger arrays, which do not exist, for the planner alone to see.
//!
//! Tests use small arrays, whose kernels are not those of large ones. What carries over is the kind of
//! layout: which axes are broadcast, their order in memory, and the gaps between rows.

use crate::Result;
use crate::array::dag::Dag;
use crate::array::layout::{Layout, Sizes};
use crate::array::planner::Goal;
use crate::array::softmax;

/// Sizes to give all axes at once: round ones, which allow packs, and odd ones, which do not.
const SIDES: [usize; 12] =
    [16, 64, 256, 1024, 4096, 16_384, 1 << 20, 63, 1001, 2047, 4001, 1_000_001];
/// How many places a resized expression may have.
const COUNTS: std::ops::RangeInclusive<usize> = 1 << 16..=1 << 28;
/// One size alone, such as that of a batch, grows until there are about this many.
const GROWN_COUNT: usize = 1 << 24;

/// Its leaves' memory is not their span, so it must never be executed.
pub struct Resized<'a> {
    pub dag: Dag<'a>,
    /// The layout of each destination.
    pub results: Vec<Layout>,
}

pub fn likely_sizes<'a>(dag: &Dag<'a>, goal: Goal<'_>) -> Result<Vec<Resized<'a>>> {
    let mut shapes = dag.node_shapes()?;
    shapes.extend(goal.destinations().iter().map(|it| it.layout.shape));
    let factor = (GROWN_COUNT / most_places(&shapes).max(1)).next_power_of_two();
    let mut sizes: Vec<_> = shapes.iter().flat_map(|it| it.to_vec()).filter(|&it| it > 1).collect();
    sizes.sort();
    sizes.dedup();

    let even = SIDES.map(|side| resized(dag, goal, &|size| if size == 1 { 1 } else { side }));
    let grown = sizes.iter().filter(|_| factor > 1).map(|&chosen| {
        resized(dag, goal, &|size| if size == chosen { size.saturating_mul(factor) } else { size })
    });
    Ok(even.into_iter().chain(grown).chain([contiguous(dag, goal)]).flatten().collect())
}

fn most_places(shapes: &[Sizes]) -> usize {
    shapes.iter().map(Sizes::count).max().unwrap_or(0)
}

/// With each size changed by one function, so that those that were equal still are.
fn resized<'a>(
    dag: &Dag<'a>,
    goal: Goal<'_>,
    resize: &dyn Fn(usize) -> usize,
) -> Option<Resized<'a>> {
    let mut dag = dag.clone();
    for leaf in &mut dag.leaves {
        let gathered = leaf.gathered.map(|it| (it.length, it.stride));
        let mut axes = resized_axes(leaf.layout.axes().chain(gathered).collect(), resize)?;
        if let Some(gathered) = &mut leaf.gathered {
            (gathered.length, gathered.stride) = axes.pop()?;
        }
        leaf.layout = Layout::from_axes(axes).ok()?;
    }
    let shapes = dag.node_shapes().ok().filter(|it| COUNTS.contains(&most_places(it)))?;
    let results = dag.results().iter().zip(goal.destinations()).map(|(&node, own)| {
        let shape = shapes[usize::from(node)];
        let axes = resized_axes(own.layout.axes().collect(), resize);
        let layout = axes.and_then(|axes| Layout::from_axes(axes).ok());
        layout.filter(|it| it.shape == shape).unwrap_or(Layout::row_major(shape))
    });
    let results = results.collect();
    // A device vector must still have the shape of what it is used with.
    dag.shape().ok()?;
    Some(Resized { dag: softmax::refit(&dag, softmax::is_long).unwrap_or(dag), results })
}

/// Each axis keeps its direction, and the gap that it leaves after those with smaller strides.
fn resized_axes(
    mut axes: Vec<(usize, isize)>,
    resize: &dyn Fn(usize) -> usize,
) -> Option<Vec<(usize, isize)>> {
    let mut order: Vec<_> = axes.iter_mut().filter(|(size, _)| *size != 1).collect();
    order.sort_by_key(|(_, stride)| stride.unsigned_abs());
    let (mut old_reach, mut new_reach) = (1_usize, 1_usize);
    for (size, stride) in order {
        let (old_size, old_step) = (*size, stride.unsigned_abs());
        *size = resize(old_size);
        if old_step != 0 {
            let step = new_reach.checked_add(old_step.saturating_sub(old_reach))?;
            *stride = isize::try_from(step).ok()? * stride.signum();
            (old_reach, new_reach) =
                (old_step.checked_mul(old_size.max(1))?, step.checked_mul(*size)?);
        }
    }
    Some(axes)
}

/// An elementwise expression on contiguous arrays of one shape, which is the commonest layout of all.
fn contiguous<'a>(dag: &Dag<'a>, goal: Goal<'_>) -> Option<Resized<'a>> {
    if !dag.is_elementwise() || dag.leaves.iter().any(|leaf| leaf.gathered.is_some()) {
        return None;
    }
    let (mut dag, layout) = (dag.clone(), Layout::row_major(Sizes::new(&[GROWN_COUNT]).ok()?));
    dag.leaves.iter_mut().for_each(|leaf| leaf.layout = layout);
    Some(Resized { dag, results: vec![layout; goal.destinations().len()] })
}
