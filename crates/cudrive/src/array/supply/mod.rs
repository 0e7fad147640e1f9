//! Plans an expression for the kernels that a context can get.
//!
//! With a compiler, that is the planner's own choice. Without one, it is the first of these whose kernels
//! are all embedded: that choice, fixed stages that are fused up to each fold, and a stage for each step.
//! While a bundle is being collected, [`coverage`] adds the kernels of all three.

mod coverage;
mod resize;
#[cfg(all(test, feature = "cpu"))]
mod tests;

use super::cache::KernelCache;
use super::dag::Dag;
use super::planner::{Fusion, Goal, Stage, Stages, Variant};
use super::{codegen, copy};
use crate::{Context, Result};

#[inline]
pub(super) fn plan(context: &Context, dag: &Dag<'_>, goal: Goal<'_>) -> Result<Stages> {
    let (cache, multiprocessors) =
        (KernelCache::of(context), context.properties().multiprocessors());
    if cache.compiles && cache.collector.is_none() {
        return Stages::tuned(dag, goal, multiprocessors);
    }
    collect_or_fall_back(cache, dag, goal, multiprocessors)
}

#[inline(never)]
fn collect_or_fall_back(
    cache: &KernelCache,
    dag: &Dag<'_>,
    goal: Goal<'_>,
    multiprocessors: u32,
) -> Result<Stages> {
    let stages = choose(dag, goal, multiprocessors, |stage, it| cache.has_stage(dag, stage, it))?;
    cache.collect(
        || coverage::key(dag, goal),
        || {
            // A mistake in users' code is reported as it is without a collector.
            for (stage, launch) in &stages.list {
                if codegen::snippets(dag, stage).next().is_some() {
                    cache.of_stage(dag, stage, &launch.variant)?;
                }
            }
            coverage::recipes(dag, goal)
        },
    )?;
    Ok(stages)
}

/// If no plan has all its kernels it gives the tuned one, and loading the kernel that is missing says why.
fn choose(
    dag: &Dag<'_>,
    goal: Goal<'_>,
    multiprocessors: u32,
    has: impl Fn(&Stage, &Variant) -> bool,
) -> Result<Stages> {
    let can_run = |stage: &Stage, variant: &Variant| copy::is_copy(stage) || has(stage, variant);
    let is_complete = |it: &Stages| it.list.iter().all(|(stage, it)| can_run(stage, &it.variant));
    let tuned = Stages::tuned(dag, goal, multiprocessors)?;
    if !is_complete(&tuned) {
        for fusion in [Fusion::UpToFolds, Fusion::None] {
            let fallback = Stages::fallback(dag, goal, fusion, multiprocessors, can_run)?;
            if is_complete(&fallback) {
                return Ok(fallback);
            }
        }
    }
    Ok(tuned)
}
