//! Divides an expression into stages.
//!
//! For the nodes that are wanted, it proposes the most ambitious kind of stage that their nearest folds
//! allow. Whatever that stage cannot compute itself is stored first, by stages of its own. If no schedule
//! suits the stage's layouts, the next kind is tried, down to a plain map of stored folds.
//!
//! It recurses only from one stored node to another, and the limit on an expression's arrays bounds those.

mod build;
mod fixed;
mod outline;

use smallvec::{SmallVec, smallvec};

pub use self::fixed::Fusion;
use self::outline::Outline;
use super::stage::{Kind, Place, Stage};
use super::{Destination, Stages};
use crate::Result;
use crate::array::dag::{Dag, Node};
use crate::array::fold::Folding;
use crate::array::layout::Sizes;
use crate::array::op::Op;

/// An array that two phases read has two slots. More than this many would overflow a kernel's parameters.
const MAX_SLOTS: usize = 41;

/// Positions of the expression's nodes.
type Nodes = SmallVec<[u16; 8]>;

/// A node to write to memory.
#[derive(Clone, Copy)]
struct Wanted {
    node: u16,
    shape: Sizes,
    /// The number of the result that it is. Otherwise it goes to a new temporary array.
    result: Option<u16>,
}

pub struct Splitter<'s> {
    dag: &'s Dag<'s>,
    destinations: &'s [Destination<'s>],
    multiprocessors: usize,
    shapes: Vec<Sizes>,
    /// Where each node is, in row-major order, once a stage has written it.
    stored: SmallVec<[Option<Place>; 16]>,
    stages: Stages,
}

impl<'s> Splitter<'s> {
    pub fn new<'a: 's>(
        dag: &'s Dag<'a>,
        destinations: &'s [Destination<'s>],
        multiprocessors: usize,
    ) -> Result<Self> {
        let (shapes, stored) = (dag.node_shapes()?, smallvec![None; dag.nodes.len()]);
        Ok(Self { dag, destinations, multiprocessors, shapes, stored, stages: Stages::default() })
    }

    pub fn into_results(mut self) -> Stages {
        let results = (0..).zip(self.dag.results()).zip(self.destinations);
        let mut wanted: SmallVec<[_; 1]> = results
            .map(|((number, &node), to)| Wanted {
                node,
                shape: to.layout.shape,
                result: Some(number),
            })
            .collect();
        let has_one_shape = wanted.iter().all(|it| it.shape.matches(&wanted[0].shape));
        if has_one_shape || !self.add(Kind::Resident, &mut wanted.clone()) {
            // A small result is often a reduction that a larger one needs.
            wanted.sort_by(|a, b| (a.shape.count(), &*a.shape).cmp(&(b.shape.count(), &*b.shape)));
            for group in wanted.chunk_by(|a, b| a.shape.matches(&b.shape)) {
                self.compute(group.into());
            }
        }
        self.stages
    }

    pub fn into_selection(mut self, shape: Sizes) -> Stages {
        let wanted = Wanted { node: self.dag.results()[0], shape, result: Some(0) };
        assert!(
            self.add(Kind::Select, &mut smallvec![wanted]),
            "a selection always has a schedule"
        );
        self.stages
    }

    /// Adds stages that write these nodes, which have one shape.
    fn compute(&mut self, mut wanted: SmallVec<[Wanted; 1]>) {
        let kinds = [Kind::Resident, Kind::Nested, Kind::Reduce, Kind::Map];
        assert!(
            kinds.into_iter().any(|kind| self.add(kind, &mut wanted)),
            "a map always has a schedule"
        );
    }

    /// Tries to write the nodes with a stage of this kind, where [`Kind::Reduce`] stands for a scan too.
    fn add(&mut self, kind: Kind, wanted: &mut SmallVec<[Wanted; 1]>) -> bool {
        loop {
            wanted.retain(|it| it.result.is_some() || self.stored[usize::from(it.node)].is_none());
            if wanted.is_empty() {
                return true;
            }
            let outline = match kind {
                Kind::Map | Kind::Select => Some(Outline::elementwise(kind, wanted[0].shape)),
                Kind::Reduce | Kind::Scan => self.outline_fold(wanted),
                Kind::Nested => self.outline_nested(wanted),
                Kind::Resident => self.outline_resident(wanted),
            };
            let Some(outline) = outline else { return false };
            match self.phases_of_nodes(&outline, wanted) {
                Ok(phases) => return self.push(self.build(&outline, wanted, &phases), wanted),
                Err(missing) => self.store(missing),
            }
        }
    }

    fn push(&mut self, stage: Stage, wanted: &[Wanted]) -> bool {
        // Only what is fused around folds can be left to another stage.
        let is_divisible =
            !stage.folds.is_empty() && wanted.iter().any(|it| self.node(it.node).op != Op::Fold);
        if stage.slots.len() > MAX_SLOTS && is_divisible {
            return false;
        }
        let Some(launch) = super::schedule(self.dag, &stage, self.multiprocessors) else {
            return false;
        };
        for (wanted, slot) in wanted.iter().zip(stage.output_slots()) {
            self.stored[usize::from(wanted.node)] = Some(slot.place);
            if wanted.result.is_none() {
                self.stages.temporaries.push(slot.span.saturating_mul(slot.dtype.size()));
            }
        }
        self.stages.list.push((stage, launch));
        true
    }

    /// Writes these nodes to temporary arrays. Reductions that could share a pass go together.
    fn store(&mut self, mut nodes: Nodes) {
        nodes.sort();
        nodes.dedup();
        while let Some(&first) = nodes.first() {
            let shape = self.shapes[usize::from(first)];
            let belongs = |node: u16| {
                node == first
                    || (self.can_share(first, node) && self.shapes[usize::from(node)] == shape)
            };
            let group: SmallVec<[_; 1]> = nodes
                .iter()
                .filter(|&&it| belongs(it))
                .take(8)
                .map(|&node| Wanted { node, shape, result: None })
                .collect();
            nodes.retain(|node| group.iter().all(|it| it.node != *node));
            self.compute(group);
        }
    }

    fn node(&self, position: u16) -> &'s Node {
        &self.dag.nodes[usize::from(position)]
    }

    /// A fold's description, and the shape of its input.
    fn folding(&self, fold: u16) -> (&'s Folding, &Sizes) {
        let node = self.node(fold);
        (&self.dag.foldings[usize::from(node.index)], &self.shapes[usize::from(node.inputs()[0])])
    }

    /// Whether both are reductions that can take in the same lines, in any order.
    fn can_share(&self, a: u16, b: u16) -> bool {
        if [a, b].iter().any(|&it| self.node(it).op != Op::Fold) {
            return false;
        }
        let ((ours, our_shape), (theirs, their_shape)) = (self.folding(a), self.folding(b));
        // Other device vectors may have other lengths.
        let has_one_length = !(ours.has_vectors || theirs.has_vectors)
            || self.node(a).inputs() == self.node(b).inputs();
        [ours, theirs].iter().all(|it| !it.is_scan() && it.fold.is_commutative())
            && (ours.line, our_shape) == (theirs.line, their_shape)
            && has_one_length
    }

    /// The folds that these nodes are elementwise functions of, and that are not stored yet, from the last.
    fn nearest_folds(&self, roots: impl Iterator<Item = u16>) -> Nodes {
        let mut is_needed: SmallVec<[bool; 32]> = smallvec![false; self.dag.nodes.len()];
        roots.for_each(|root| is_needed[usize::from(root)] = true);
        let mut folds = Nodes::new();
        for (position, node) in self.dag.nodes.iter().enumerate().rev() {
            if is_needed[position] && self.stored[position].is_none() {
                node.elementwise_inputs().iter().for_each(|&it| is_needed[usize::from(it)] = true);
                folds.extend((node.op == Op::Fold).then_some(position as u16));
            }
        }
        folds
    }

    fn folds_under(&self, folds: impl Iterator<Item = u16>) -> Nodes {
        self.nearest_folds(folds.map(|fold| self.node(fold).inputs()[0]))
    }

    /// For each node, a bit for each phase that needs it. Or else the nodes that must be stored first.
    fn phases_of_nodes(
        &self,
        outline: &Outline,
        wanted: &[Wanted],
    ) -> Result<SmallVec<[u8; 32]>, Nodes> {
        let mut phases: SmallVec<[u8; 32]> = smallvec![0; self.dag.nodes.len()];
        for it in wanted {
            phases[usize::from(it.node)] |= 1 << outline.phase_of(&it.shape).0 as u8;
        }
        let mut missing = Nodes::new();
        for (position, node) in self.dag.nodes.iter().enumerate().rev() {
            let own = if self.stored[position].is_some() { 0 } else { phases[position] };
            for &input in node.elementwise_inputs() {
                phases[usize::from(input)] |= own;
            }
            missing.extend(
                node.stored_input()
                    .filter(|&it| own != 0 && self.stored[usize::from(it)].is_none()),
            );
            for at in outline
                .placements
                .iter()
                .filter(|at| node.op == Op::Fold && own >> at.phase as u8 & 1 == 1)
            {
                match outline.fused(position, at.phase) {
                    Some(fused) => phases[usize::from(node.inputs()[0])] |= 1 << fused.input as u8,
                    None => missing.push(position as u16),
                }
            }
        }
        if missing.is_empty() { Ok(phases) } else { Err(missing) }
    }
}
