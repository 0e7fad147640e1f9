//! Divides an expression into stages by its nodes alone, so that they are the same for every shape.

use std::mem::take;

use smallvec::smallvec;

use super::{Splitter, Wanted};
use crate::array::op::Op;
use crate::array::planner::stage::{Kind, Stage};

/// How much each of those stages computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fusion {
    /// One fold or one result, with the elementwise steps before it.
    UpToFolds,
    /// One step. This is slow, but its kernels do not even depend on which operands are the same array,
    /// or on which axes are the same axis. Both can change an expression's nodes: in `a + a.t()`, the
    /// two are one node if the shape is `[1, 1]`.
    None,
}

impl Splitter<'_> {
    /// Adds stages for all that is stored, and for the results unless this is a selection.
    pub fn add_fixed_stages(&mut self, fusion: Fusion) {
        let dag = self.dag;
        let mut must_store: Vec<bool> = (dag.nodes.iter())
            .map(|node| match node.op {
                Op::Fold => true,
                Op::Keep => false,
                _ => fusion == Fusion::None && !node.elementwise_inputs().is_empty(),
            })
            .collect();
        for input in dag.nodes.iter().filter_map(|node| node.stored_input()) {
            must_store[usize::from(input)] = true;
        }
        for (node, must_store) in (0..).zip(must_store) {
            let (shape, is_fold) = (self.shapes[usize::from(node)], self.node(node).op == Op::Fold);
            let results = (0..).zip(dag.results()).zip(self.destinations);
            let results = results.filter(|((_, result), _)| **result == node);
            let mut outputs: Vec<_> = results
                .map(|((number, _), to)| Wanted {
                    node,
                    shape: to.layout.shape,
                    result: Some(number),
                })
                .collect();
            // A fold's own kernel cannot broadcast its result.
            if outputs.first().map_or(must_store, |it| is_fold && !it.shape.matches(&shape)) {
                outputs.insert(0, Wanted { node, shape, result: None });
            }
            for (number, wanted) in outputs.into_iter().enumerate() {
                // Any output but the first is a copy.
                let kind = if is_fold && number == 0 { Kind::Reduce } else { Kind::Map };
                assert!(self.add(kind, &mut smallvec![wanted]), "all that it needs is stored");
            }
        }
    }

    pub fn into_stages(self) -> super::Stages {
        self.stages
    }
}

impl Stage {
    /// For a stage of one step: gives each input a node and an operand of its own, in their order, so that
    /// `x * x` has the kernel of `x * y`. Its launch no longer suits it.
    pub fn separate_inputs(&mut self) {
        let (nodes, slots) = (take(&mut self.nodes), take(&mut self.slots));
        let (scalars, draws) = (take(&mut self.scalars), take(&mut self.draws));
        let mut step = nodes[usize::from(self.outputs[0].node)];
        let inputs: Vec<_> = step.inputs().iter().map(|&it| nodes[usize::from(it)]).collect();
        step.inputs_mut().iter_mut().zip(0..).for_each(|(input, position)| *input = position);
        for mut node in inputs.into_iter().chain([step]) {
            let old = usize::from(node.index);
            if node.has_leaf() {
                node.index = self.slots.len() as u16;
                self.slots.push(slots[old]);
            } else if node.op == Op::Scalar {
                node.index = self.scalars.len() as u16;
                self.scalars.push(scalars[old]);
            } else if node.op == Op::Draw {
                node.index = self.draws.len() as u16;
                self.draws.push(draws[old]);
            }
            self.nodes.push(node);
        }
        self.outputs[0].node = self.nodes.len() as u16 - 1;
        self.slots.push(slots[slots.len() - 1]);
    }
}
