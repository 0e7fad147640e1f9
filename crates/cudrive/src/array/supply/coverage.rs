//! Which kernels to collect for an expression: enough for every shape and layout, and the tuned ones for
//! those that it is likely to meet. They do not depend on the device that collects them.

use std::collections::HashMap;

use super::resize;
use crate::Result;
use crate::array::bundles::Need;
use crate::array::cache::{Key, push_steps, stage_key};
use crate::array::dag::Dag;
use crate::array::layout::Layout;
use crate::array::planner::{Destination, Fusion, Goal, Stage, Stages, Variant};
use crate::array::recipe::Recipe;
use crate::array::{codegen, copy, softmax};

/// A small device's and a large one's, since the planner's choice can depend on it.
const MULTIPROCESSORS: [u32; 2] = [16, 132];

/// All that [`recipes`] depends on.
pub fn key(dag: &Dag<'_>, goal: Goal<'_>) -> Key {
    let mut key = Key::new();
    let operators = dag.foldings.iter().filter_map(|it| it.fold.snippet());
    push_steps(&mut key, &dag.nodes, dag.snippets.iter().chain(operators).map(|it| &**it));
    key.extend(dag.results().iter().map(|&it| it.into()));
    for folding in &dag.foldings {
        let line = folding.line.iter().map(|axis| 1 << axis).sum();
        key.extend([folding.fold.code().into(), folding.form as u64, line, folding.setting as u64]);
    }
    let mut push_array = |layout: &Layout, address: u64| {
        key.extend([layout.shape.len() as u64, address % 256]);
        key.extend(layout.axes().flat_map(|(size, stride)| [size as u64, stride as u64]));
    };
    for leaf in &dag.leaves {
        push_array(&leaf.layout, leaf.memory().map_or(0, |it| it.address()));
    }
    goal.destinations().iter().for_each(|it| push_array(it.layout, it.address));
    let gathered = dag.leaves.iter().filter_map(|leaf| leaf.gathered);
    key.extend(gathered.flat_map(|it| [it.length as u64, it.stride as u64]));
    key
}

pub fn recipes(dag: &Dag<'_>, goal: Goal<'_>) -> Result<Vec<(Recipe, Need)>> {
    let mut recipes = HashMap::new();
    for_each_kernel(dag, goal, |dag, stage, variant, need| {
        let recipe = || (codegen::recipe(dag, stage, variant), need);
        recipes.entry(stage_key(dag, stage, variant)).or_insert_with(recipe);
    })?;
    Ok(recipes.into_values().collect())
}

/// The required ones come first. A kernel may come many times.
pub fn for_each_kernel(
    dag: &Dag<'_>,
    goal: Goal<'_>,
    mut visit: impl FnMut(&Dag<'_>, &Stage, &Variant, Need),
) -> Result<()> {
    let softmaxes = [false, true].map(|is_long| softmax::refit(dag, |_, _| is_long));
    for dag in softmaxes.iter().flatten().chain([dag]) {
        for fusion in [Fusion::UpToFolds, Fusion::None] {
            let stages = Stages::fallback(dag, goal, fusion, MULTIPROCESSORS[0], |_, _| false)?;
            for (stage, launch) in stages.list.iter().filter(|(stage, _)| !copy::is_copy(stage)) {
                launch
                    .general_variants()
                    .iter()
                    .for_each(|it| visit(dag, stage, it, Need::Required));
            }
        }
    }
    let mut visit_tuned = |dag: &Dag<'_>, goal: Goal<'_>| -> Result<()> {
        for multiprocessors in MULTIPROCESSORS {
            let stages = Stages::tuned(dag, goal, multiprocessors)?;
            for (stage, launch) in stages.list.iter().filter(|(stage, _)| !copy::is_copy(stage)) {
                visit(dag, stage, &launch.variant, Need::Tuned);
            }
        }
        Ok(())
    };
    visit_tuned(dag, goal)?;
    for resized in resize::likely_sizes(dag, goal)? {
        let destinations: Vec<_> = (resized.results.iter().zip(goal.destinations()))
            .map(|(layout, own)| Destination { layout, address: own.address })
            .collect();
        let goal = if destinations.is_empty() { goal } else { Goal::Arrays(&destinations) };
        visit_tuned(&resized.dag, goal)?;
    }
    Ok(())
}
