//! What evaluating an expression would launch, for people and tests to read.

use std::fmt;

use super::cache::KernelCache;
use super::dag::Dag;
use super::layout::{Layout, Sizes};
use super::planner::{Destination, Goal, Place};
use super::together::result_shapes;
use super::{Elements, Operands, supply};
use crate::{Context, Grid, Result};

/// The kernels that an expression runs as, in their order. [`ArrayOps::plan`](super::ArrayOps::plan)
/// gives it, and it prints with a line for each. Another release may plan in another way.
///
/// ```
/// use cudrive::array::{Array, ArrayOps};
///
/// # let context = cudrive::Context::open()?;
/// let x = Array::<f32>::zeros(&context.stream()?, [64, 1000])?;
/// let plan = x.softmax(-1).plan(&context)?;
/// assert_eq!(plan.schedules(), ["resident row"]);
/// assert_eq!(plan.temporary_bytes(), 0);
/// println!("{plan}");
/// # Ok::<(), cudrive::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan {
    kernels: Vec<PlannedKernel>,
    temporary_bytes: usize,
    is_fallback: bool,
}

#[derive(Clone)]
struct PlannedKernel {
    schedule: &'static str,
    shape: Sizes,
    /// How many neighbouring elements move at once, and the grid. A built-in copy chooses those as it runs.
    launch: Option<(usize, Grid)>,
    /// How many arrays it reads, and how many reductions or scans it has.
    arrays: usize,
    folds: usize,
    /// The size of the temporary arrays that it writes, unless it writes results.
    temporary_bytes: Option<usize>,
}

impl Plan {
    /// The plan of [`eval_all`](super::eval_all) for these results.
    pub fn of_all<'a, E: Elements>(
        context: &Context,
        results: impl Operands<'a, E>,
    ) -> Result<Self> {
        Self::of_arrays(&results.joined().dag, context)
    }

    pub(super) fn of_arrays(dag: &Dag<'_>, context: &Context) -> Result<Self> {
        let layouts: Vec<_> = result_shapes(dag)?.into_iter().map(Layout::row_major).collect();
        let new: Vec<_> = layouts.iter().map(|layout| Destination { layout, address: 0 }).collect();
        Self::new(context, dag, Goal::Arrays(&new))
    }

    pub(super) fn new(context: &Context, dag: &Dag<'_>, goal: Goal<'_>) -> Result<Self> {
        let (stages, cache) = (supply::plan(context, dag, goal)?, KernelCache::of(context));
        let kernels = stages.list.iter().map(|(stage, launch)| {
            let temporaries = stage.output_slots().iter().filter_map(|slot| match slot.place {
                Place::Temporary(number) => Some(stages.temporaries[usize::from(number)]),
                _ => None,
            });
            let tuned =
                (launch.variant.schedule.name(), Some((launch.variant.width, launch.grid())));
            let (schedule, launch) =
                if cache.uses_built_in(stage) { ("built-in copy", None) } else { tuned };
            PlannedKernel {
                schedule,
                shape: stage.shape,
                launch,
                arrays: stage.input_slots().iter().filter(|slot| slot.is_memory()).count(),
                folds: stage.folds.len(),
                temporary_bytes: temporaries.reduce(usize::saturating_add),
            }
        });
        let temporary_bytes = stages.temporaries.iter().copied().fold(0, usize::saturating_add);
        Ok(Self { kernels: kernels.collect(), temporary_bytes, is_fallback: stages.is_fallback })
    }

    /// The name of each kernel's schedule, such as `"tiles"`. The guide to arrays lists them.
    pub fn schedules(&self) -> Vec<&'static str> {
        self.kernels.iter().map(|kernel| kernel.schedule).collect()
    }

    /// The size of the arrays that pass from one kernel to another.
    pub fn temporary_bytes(&self) -> usize {
        self.temporary_bytes
    }

    /// Whether it is slower than it could be, because there is no NVRTC and the kernels that are tuned for
    /// these layouts are not [embedded](super::include_bundle).
    pub fn is_fallback(&self) -> bool {
        self.is_fallback
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        for (index, kernel) in self.kernels.iter().enumerate() {
            let PlannedKernel { schedule, shape, launch, arrays, folds, .. } = *kernel;
            let separator = if index == 0 { "" } else { "\n" };
            write!(f, "{separator}{}. {schedule} over {shape:?}: ", index + 1)?;
            write!(f, "{arrays} array{}, {folds} fold{}", plural(arrays), plural(folds))?;
            if let Some((width, grid)) = launch {
                write!(f, ", {width} element{} at a time, {grid}", plural(width))?;
            }
            if let Some(bytes) = kernel.temporary_bytes {
                write!(f, ", into {bytes} temporary bytes")?;
            }
        }
        if self.is_fallback {
            f.write_str(
                "\nThis is a fallback: the tuned kernels for these layouts are not embedded.",
            )?;
        }
        Ok(())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({:?}, {} temporary bytes)", self.schedules(), self.temporary_bytes)
    }
}
