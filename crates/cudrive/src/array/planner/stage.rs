//! The part of an expression that one kernel computes.
//!
//! A stage has one shape, which its kernel walks. Each array that it reads or writes has a *slot*, with
//! a stride along each axis of that shape. So a reduction's result is an array with strides of 0 along
//! the line, and a schedule needs to know nothing more about broadcasting.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Destination;
use super::cost::step_cost;
use crate::array::dag::{Dag, Node};
use crate::array::element::Dtype;
use crate::array::fold::{AxisSet, Folding};
use crate::array::layout::{Layout, MAX_AXES, Sizes};
use crate::array::op::Op;
use crate::array::operand::{GatheredAxis, Leaf, Origin};
use crate::core::Region;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It has no fold.
    Map,
    /// Its one output is a device vector, and its last node pairs the values with the mask.
    Select,
    /// Independent reductions of the line. Its outputs have an element for each line.
    Reduce,
    /// One scan of the line.
    Scan,
    /// Reductions of the line, whose results may be used anywhere in the same line.
    Resident,
    /// Its first fold reduces the depth, and the others reduce the line of those results.
    Nested,
}

/// When a kernel needs a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// For the first fold of a nested stage.
    Inner,
    /// For the folds along the line.
    Elements,
    /// For the outputs, once the folds are done.
    Outputs,
}

/// What is in a slot. A number is that of a leaf, a temporary array or a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Counter(u16),
    Leaf(u16),
    Temporary(u16),
    Result(u16),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    pub place: Place,
    pub dtype: Dtype,
    pub phase: Phase,
    /// The low bits of the address of its lowest element.
    pub address: u8,
    /// The offset of its first element, and how many lie from its lowest to its highest.
    pub start: usize,
    pub span: usize,
    /// Along the stage's axes. It is 0 along those of size 1.
    pub strides: [isize; MAX_AXES],
    pub gathered: Option<GatheredAxis>,
}

/// How the nodes of one phase lie in a stage.
#[derive(Clone, Copy)]
pub struct Placement {
    pub phase: Phase,
    /// The nodes broadcast to this.
    pub shape: Sizes,
    /// The same elements in the same order, with the stage's number of axes. Either only axes of size
    /// 1 differ, or `shape` has one axis.
    pub placed: Sizes,
}

impl Slot {
    #[inline]
    pub fn new(place: Place, dtype: Dtype, address: u64, layout: &Layout, at: &Placement) -> Self {
        let mut own = (0..at.shape.len()).rev().filter(|&axis| at.shape[axis] != 1);
        let (mut strides, mut left, mut stride) = ([0; MAX_AXES], 1, 0);
        for (axis, &size) in at.placed.iter().enumerate().rev().filter(|&(_, &size)| size != 1) {
            if left <= 1 {
                let next =
                    own.next().map(|own| (at.shape[own], layout.stride_within(&at.shape, own)));
                (left, stride) = next.unwrap_or((1, 0));
            }
            strides[axis] = stride;
            left = if left == size { 1 } else { left / size.max(1) };
            stride = stride.wrapping_mul(size as isize);
        }
        let (start, span) = layout.start_and_span();
        Self {
            place,
            dtype,
            phase: at.phase,
            address: address as u8,
            start,
            span,
            strides,
            gathered: None,
        }
    }

    /// The leaf is not a computed one.
    #[inline]
    pub fn of_leaf(number: u16, leaf: &Leaf<'_>, at: &Placement) -> Self {
        let place = match leaf.origin {
            Origin::Counter(_) => Place::Counter(number),
            _ => Place::Leaf(number),
        };
        let address = leaf.memory().map_or(0, |region| region.address());
        Self { gathered: leaf.gathered, ..Self::new(place, leaf.dtype, address, &leaf.layout, at) }
    }

    #[inline]
    pub fn is_memory(&self) -> bool {
        !matches!(self.place, Place::Counter(_))
    }

    /// Whether it is one element, or one line along its gathered axis.
    #[inline]
    pub fn is_constant(&self) -> bool {
        self.strides == [0; MAX_AXES]
    }

    /// About how many elements of memory it spans.
    pub fn extent(&self) -> usize {
        match self.is_memory() {
            true => self.span.saturating_mul(self.gathered.map_or(1, |axis| axis.length)),
            false => 0,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Output {
    pub node: u16,
    /// In a resident stage: it has one element for each line.
    pub is_per_line: bool,
    /// Its span has elements that are not its own.
    pub has_gaps: bool,
}

pub struct Stage {
    pub kind: Kind,
    pub shape: Sizes,
    pub line: AxisSet,
    pub depth: AxisSet,
    /// As in a [`Dag`], but an index is that of a slot, or of an entry in a list below.
    pub nodes: SmallVec<[Node; 6]>,
    /// Those that it reads, and then one for each output.
    pub slots: SmallVec<[Slot; 3]>,
    pub outputs: SmallVec<[Output; 2]>,
    /// Indices into the expression's lists.
    pub scalars: SmallVec<[u16; 8]>,
    pub draws: SmallVec<[u16; 4]>,
    pub snippets: SmallVec<[u16; 4]>,
    pub folds: SmallVec<[u16; 4]>,
    /// Its variant must not depend on its layouts, as in a [fallback](super::fallback).
    pub is_general: bool,
}

impl Stage {
    #[inline]
    pub fn empty(kind: Kind, shape: Sizes) -> Self {
        Self {
            kind,
            shape,
            line: AxisSet::default(),
            depth: AxisSet::default(),
            nodes: SmallVec::new(),
            slots: SmallVec::new(),
            outputs: SmallVec::new(),
            scalars: SmallVec::new(),
            draws: SmallVec::new(),
            snippets: SmallVec::new(),
            folds: SmallVec::new(),
            is_general: false,
        }
    }

    /// All of an elementwise expression, whose nodes serve as they are.
    #[inline]
    pub fn of_elementwise(dag: &Dag<'_>, destination: &Destination<'_>) -> Self {
        let (layout, node) = (destination.layout, dag.results()[0]);
        let at = Placement { phase: Phase::Outputs, shape: layout.shape, placed: layout.shape };
        let mut stage = Self::empty(Kind::Map, layout.shape);
        stage.nodes.extend_from_slice(&dag.nodes);
        for (number, leaf) in (0..).zip(&dag.leaves) {
            stage.slots.push(Slot::of_leaf(number, leaf, &at));
        }
        let dtype = dag.nodes[usize::from(node)].dtype;
        let slot = Slot::new(Place::Result(0), dtype, destination.address, layout, &at);
        stage.outputs.push(Output {
            node,
            is_per_line: false,
            has_gaps: slot.span != layout.shape.count(),
        });
        stage.slots.push(slot);
        (0..dag.scalars.len() as u16).for_each(|index| stage.scalars.push(index));
        (0..dag.draws.len() as u16).for_each(|index| stage.draws.push(index));
        (0..dag.snippets.len() as u16).for_each(|index| stage.snippets.push(index));
        stage
    }

    #[inline]
    pub fn input_slots(&self) -> &[Slot] {
        &self.slots[..self.slots.len() - self.outputs.len()]
    }

    #[inline]
    pub fn output_slots(&self) -> &[Slot] {
        &self.slots[self.slots.len() - self.outputs.len()..]
    }

    #[inline]
    pub fn foldings<'d>(&self, dag: &'d Dag<'_>) -> impl Iterator<Item = &'d Folding> + Clone {
        self.folds.iter().map(|&index| &dag.foldings[usize::from(index)])
    }

    /// How many device vectors it reads.
    #[inline]
    pub fn vectors(&self) -> usize {
        self.nodes.iter().filter(|node| node.op == Op::Vector).count()
    }

    /// About how many instructions its steps take at one place.
    pub fn cost(&self) -> usize {
        self.nodes.iter().map(|node| step_cost(&self.nodes, node)).sum()
    }

    /// Whether its kernel may raise a status. This covers each use of `raise` in the kernels.
    #[inline]
    pub fn can_fail(&self, dag: &Dag<'_>) -> bool {
        let vectors = self.vectors();
        let can_fail =
            |it: &Folding| it.fold.is_checked() || (vectors > 0 && it.fold.needs_an_element());
        vectors > 1
            || self.slots.iter().any(|slot| slot.gathered.is_some())
            || self.foldings(dag).any(can_fail)
    }

    /// The slots that it reads from memory whose span meets this region.
    #[inline]
    pub fn reads_of<'s>(
        &'s self,
        dag: &'s Dag<'_>,
        region: Region<'s>,
    ) -> impl Iterator<Item = (&'s Slot, Region<'s>)> {
        self.input_slots().iter().filter_map(move |slot| match slot.place {
            Place::Leaf(leaf) => Some((
                slot,
                dag.leaves[usize::from(leaf)].memory().filter(|it| it.overlaps(&region))?,
            )),
            _ => None,
        })
    }

    /// Whether its one output can be this region. A thread may read what it writes, but not what
    /// another one does.
    #[inline]
    pub fn can_overwrite(&self, dag: &Dag<'_>, region: Region<'_>) -> bool {
        let output = &self.output_slots()[0];
        dag.overlapping(region).next().is_none()
            || self.reads_of(dag, region).all(|(slot, memory)| {
                let is_read_by_its_writer = match self.kind {
                    Kind::Resident => !self.outputs[0].is_per_line,
                    Kind::Scan => true,
                    _ => slot.phase == Phase::Outputs,
                };
                is_read_by_its_writer
                    && slot.gathered.is_none()
                    && (slot.dtype, slot.start, slot.strides)
                        == (output.dtype, output.start, output.strides)
                    && memory.address() == region.address()
                    && Arc::ptr_eq(memory.allocation(), region.allocation())
            })
    }
}
