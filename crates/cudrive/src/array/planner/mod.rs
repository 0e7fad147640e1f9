//! Decides how an expression runs. It sees shapes, strides and alignments, and no device.
//!
//! [`split`] divides the expression into [stages](Stage), of one kernel each, with temporary arrays
//! between them. [`maps`], [`reductions`], [`outer`] and [`scans`] then give each stage a schedule,
//! from the [groups of axes](axes) that are left once neighbouring ones are merged. A program
//! that has no compiler may need a [`fallback`] instead, whose kernels serve every layout.
//!
//! Invariant: a stage's [`Launch`] keeps its kernel within the spans of the stage's slots, and within
//! the scratch memory that the launch asks for.

mod axes;
mod cost;
mod fallback;
mod geometry;
mod launch;
mod maps;
mod outer;
mod reductions;
mod scans;
mod split;
mod stage;
#[cfg(all(test, feature = "cpu"))]
pub(super) mod tests;

pub(super) use axes::PACK_BYTES;
pub(super) use cost::{MEDIUM_STEP, step_cost};
pub(super) use launch::{Launch, Schedule, Variant};
pub(super) use reductions::longest_resident_row;
use smallvec::SmallVec;
pub(super) use split::Fusion;
pub(super) use stage::{Kind, Phase, Place, Stage};

use super::dag::Dag;
use super::layout::Layout;
use crate::Result;

/// An array that a result is written to.
pub(super) struct Destination<'a> {
    pub layout: &'a Layout,
    /// That of its lowest element. Only its alignment matters.
    pub address: u64,
}

/// What an expression is evaluated into.
#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    /// As for [`Stages::of_arrays`].
    Arrays(&'a [Destination<'a>]),
    Selection,
}

impl<'a> Goal<'a> {
    pub fn destinations(self) -> &'a [Destination<'a>] {
        if let Self::Arrays(destinations) = self { destinations } else { &[] }
    }
}

/// The kernels of one evaluation, in their order.
#[derive(Default)]
pub(super) struct Stages {
    pub list: SmallVec<[(Stage, Launch); 1]>,
    /// The size of each temporary array in bytes, saturated.
    pub temporaries: Vec<usize>,
    pub is_fallback: bool,
}

impl Stages {
    /// The quickest that the planner knows for these layouts.
    #[inline]
    pub fn tuned(dag: &Dag<'_>, goal: Goal<'_>, multiprocessors: u32) -> Result<Self> {
        match goal {
            Goal::Arrays(destinations) => Self::of_arrays(dag, destinations, multiprocessors),
            Goal::Selection => Self::of_selection(dag, multiprocessors),
        }
    }

    /// There is a destination for each result. If there are several, each is a new array of its
    /// result's shape. A single one may be any that the result broadcasts to.
    #[inline]
    pub fn of_arrays(
        dag: &Dag<'_>,
        destinations: &[Destination<'_>],
        multiprocessors: u32,
    ) -> Result<Self> {
        if let ([destination], true) = (destinations, dag.is_elementwise()) {
            let stage = Stage::of_elementwise(dag, destination);
            let launch = maps::map(&stage);
            return Ok(Self { list: SmallVec::from_buf([(stage, launch)]), ..Self::default() });
        }
        Ok(split::Splitter::new(dag, destinations, multiprocessors as usize)?.into_results())
    }

    /// The expression's last step pairs its values with its mask.
    pub fn of_selection(dag: &Dag<'_>, multiprocessors: u32) -> Result<Self> {
        let shape = dag.shape()?;
        Ok(split::Splitter::new(dag, &[], multiprocessors as usize)?.into_selection(shape))
    }

    /// If there is one result, only this stage writes it.
    #[inline]
    pub fn last(&self) -> &Stage {
        &self.list[self.list.len() - 1].0
    }
}

/// `None` if the stage has fused more than any schedule for its layouts can.
fn schedule(dag: &Dag<'_>, stage: &Stage, multiprocessors: usize) -> Option<Launch> {
    match stage.kind {
        Kind::Map => Some(maps::map(stage)),
        Kind::Select => Some(scans::select(stage)),
        Kind::Scan => Some(scans::scan(dag, stage, multiprocessors)),
        Kind::Reduce => outer::outer(dag, stage, multiprocessors)
            .or_else(|| Some(reductions::reduce(dag, stage, multiprocessors))),
        Kind::Resident => reductions::resident(stage),
        Kind::Nested => outer::outer(dag, stage, multiprocessors),
    }
}
