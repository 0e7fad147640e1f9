//! Reductions, whole or along an axis.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::assign::{self, Producer};
use super::cache::{Kernels, Shape, Template};
use super::custom::Snippet;
use super::dag::Dag;
use super::element::Dtype;
use super::layout::Sizes;
use super::operand::Scalar;
use super::plan::{Output, Plan, THREADS};
use super::{Array, ArrayView, Element, Expr, IntoShape};
use crate::memory::Problem;
use crate::{Error, ErrorKind, Grid, Result, Stream, View, ViewMut};

/// A reduction is shared among up to this many blocks for each multiprocessor.
const BLOCKS_EACH: usize = 12;
/// The most 64-bit words that a partial result takes.
const STATE_WORDS: usize = 2;

/// A way to combine elements, from `fold.cuh`.
#[derive(Clone)]
pub(super) enum Fold {
    Sum,
    Product,
    Mean,
    Min,
    Max,
    All,
    Any,
    ArgMin,
    ArgMax,
    Custom(Arc<Snippet>),
}

impl Fold {
    fn entry(&self) -> (u8, &'static str) {
        match self {
            Self::Sum => (1, "Sum"),
            Self::Product => (2, "Product"),
            Self::Mean => (3, "Mean"),
            Self::Min | Self::All => (4, "Min"),
            Self::Max | Self::Any => (5, "Max"),
            Self::ArgMin => (6, "ArgMin"),
            Self::ArgMax => (7, "ArgMax"),
            Self::Custom(_) => (8, "Custom"),
        }
    }

    pub fn code(&self) -> u8 {
        self.entry().0
    }

    pub fn cpp(&self) -> &'static str {
        self.entry().1
    }

    pub fn snippet(&self) -> Option<&Arc<Snippet>> {
        if let Self::Custom(snippet) = self { Some(snippet) } else { None }
    }

    fn needs_an_element(&self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::ArgMin | Self::ArgMax)
    }
}

/// An expression with a way to combine its elements, along some axes or else all in row-major order.
#[derive(Clone)]
pub(super) struct Folding<'a> {
    pub dag: Dag<'a>,
    pub fold: Fold,
    /// It has the type of the expression's elements.
    pub identity: Scalar,
    /// In rising order, or `None` for all.
    pub axes: Option<Vec<usize>>,
}

impl<'a> Folding<'a> {
    pub fn new<T: Element>(expr: Expr<'a, T>, fold: Fold, identity: T) -> Self {
        Self { dag: expr.dag, fold, identity: Scalar::new(identity, 0), axes: None }
    }

    pub fn plan<'p>(
        &'p self,
        stream: &'p Stream,
        template: Template,
    ) -> Result<(Plan<'p>, Arc<Kernels>)> {
        let plan = Plan::new(stream, &self.dag, self.dag.shape()?)?;
        let kernels = plan.kernels(template, self.identity.dtype, Some(&self.fold))?;
        Ok((plan, kernels))
    }

    /// How many lines there are, and the length of each.
    pub fn lines(&self, shape: &Sizes) -> (usize, usize) {
        let axes = self.axes.as_deref();
        let is_folded = |axis| axes.is_none_or(|axes| axes.contains(&axis));
        let count = |folded| {
            (0..shape.len())
                .filter(|&axis| is_folded(axis) == folded)
                .map(|axis| shape[axis])
                .product()
        };
        (count(false), count(true))
    }

    pub fn choose(&mut self, axes: &[usize]) {
        let mut sorted = axes.to_vec();
        sorted.sort();
        let is_repeated = sorted.windows(2).any(|pair| pair[0] == pair[1]);
        let mistake = match self.axes.replace(sorted) {
            Some(_) => "the axes were chosen twice: to reduce several, use `axes([0, 1])`".into(),
            None if is_repeated => format!("{axes:?} names an axis twice"),
            None => return,
        };
        self.dag.mistake.get_or_insert(Error::new(ErrorKind::InvalidInput, mistake));
    }

    /// The axes that were chosen, if any were.
    pub fn line(&self) -> &[usize] {
        self.axes.as_deref().unwrap_or_default()
    }
}

/// A reduction that has not been done yet. It runs in one kernel with the expression that it closes.
///
/// The result has no axes, unless you give an [`axis`](Self::axis).
#[derive(Clone)]
#[must_use = "a reduction does nothing until it is evaluated or assigned"]
pub struct Reduction<'a, T> {
    folding: Folding<'a>,
    keeps_axes: bool,
    element: PhantomData<T>,
}

impl<'a, T: Element> Reduction<'a, T> {
    pub(super) fn new<U: Element>(expr: Expr<'a, U>, fold: Fold, identity: U) -> Self {
        Self {
            folding: Folding::new(expr, fold, identity),
            keeps_axes: false,
            element: PhantomData,
        }
    }

    /// Reduces along this axis alone, which the result lacks.
    pub fn axis(self, axis: usize) -> Self {
        self.axes(axis)
    }

    /// Reduces along these axes together. An index then counts through them in row-major order.
    pub fn axes(mut self, axes: impl IntoShape) -> Self {
        self.folding.choose(axes.sizes());
        self
    }

    /// Leaves each reduced axis in the result with a size of 1, so that it broadcasts against the operands.
    pub fn keep_axes(self) -> Self {
        Self { keeps_axes: true, ..self }
    }

    /// Runs it, into a new array. The host does not wait.
    pub fn eval(self, stream: &Stream) -> Result<Array<T>> {
        assign::eval(&self, stream)
    }

    /// Runs it, waits for the stream, and gives the results in row-major order.
    pub fn to_vec(self, stream: &Stream) -> Result<Vec<T>> {
        self.eval(stream)?.to_vec(stream)
    }

    /// Runs it, waits for the stream, and gives its one result.
    pub fn item(self, stream: &Stream) -> Result<T> {
        assign::item(&self, stream)
    }
}

impl<T: Element> Producer<T> for Reduction<'_, T> {
    fn shape(&self) -> Result<Sizes> {
        let (folding, shape) = (&self.folding, self.folding.dag.shape()?);
        folding.line().iter().try_for_each(|&axis| shape.check_axis(axis))?;
        if folding.fold.needs_an_element() && folding.lines(&shape).1 == 0 {
            let along = folding.line().iter().find(|&&axis| shape[axis] == 0);
            let along = along.map(|axis| format!(" along axis {axis}")).unwrap_or_default();
            let message = format!("the shape {shape:?} has no least or greatest element{along}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let stays = |axis| folding.axes.as_ref().is_some_and(|axes| !axes.contains(&axis));
        let size =
            |axis| if stays(axis) { Some(shape[axis]) } else { self.keeps_axes.then_some(1) };
        Sizes::new(&(0..shape.len()).filter_map(size).collect::<Vec<_>>())
    }

    fn can_write(&self, target: &ArrayView<'_, T>, shape: &Sizes) -> bool {
        let is_apart = self.folding.dag.overlapping(target.region).next().is_none();
        is_apart && target.layout.is_row_major() && target.len() == shape.count()
    }

    fn write(&self, stream: &Stream, target: &ArrayView<'_, T>) -> Result<()> {
        reduce(&self.folding, stream, &target.output())
    }
}

fn reduce(folding: &Folding<'_>, stream: &Stream, output: &Output<'_>) -> Result<()> {
    let (plan, kernels) = folding.plan(stream, Template::Reduce)?;
    let (lines, length) = folding.lines(&plan.shape);
    let dense = plan.dense(None).filter(|_| lines == 1);
    let along = lines == 1 || plan.runs_along(folding.line());
    // How many of a block's threads share a line, and how much of it is worth another block.
    let for_length = (length / 4).clamp(1, THREADS).next_power_of_two();
    let lanes = if along {
        for_length
    } else {
        for_length.min(THREADS / lines.clamp(1, 64).next_power_of_two())
    };
    let worthwhile = if dense.is_some() { 4 * THREADS * kernels.rows.max(4) } else { 16 * lanes };
    let groups = lines.div_ceil(THREADS / lanes);
    let blocks = BLOCKS_EACH * stream.context().properties().multiprocessors() as usize;
    let parts = length.div_ceil(worthwhile).min(blocks / groups.max(1)).max(1);

    let (tickets, states) =
        if parts > 1 { (groups.div_ceil(2), lines * parts * STATE_WORDS) } else { (0, 0) };
    let scratch = plan.scratch(tickets + states, tickets)?;
    let (tickets, states) = scratch.view().split_at(tickets)?;
    let (words, mut args) = ([length, lines, lanes, along.into()], plan.arguments());
    args.output(output)?.buffer(tickets.region, Dtype::U32, true).buffer(
        states.region,
        Dtype::U32,
        true,
    );
    args.bytes(folding.identity.bytes()).words(&words[..if dense.is_some() { 1 } else { 4 }]);
    let grid = Grid::new((groups, parts), THREADS);
    // SAFETY: the layouts are the operands', the output has an element for each line, and the scratch
    // memory a ticket for each group and a state for each part of each line.
    unsafe {
        match dense {
            Some(layout) => args.launch(kernels.get(Shape::Dense), grid, &layout),
            None => {
                args.launch(kernels.get(Shape::Strided), grid, &plan.along(folding.line(), None))
            }
        }
    }?;

    for length in folding
        .dag
        .leaves
        .iter()
        .filter_map(|it| it.length)
        .filter(|_| folding.fold.needs_an_element())
    {
        let (raise, allocation) =
            (&stream.context().tiny_kernels()?.raise_on_zero, output.region.allocation);
        let args = (
            ViewMut::new(stream.status_cell(allocation)?),
            View::<u64>::new(length.word, 1),
            Problem::Empty.word(),
        );
        // SAFETY: the kernel touches one word of each.
        unsafe { stream.launch(raise, Grid::new(1, 1), args) }?;
        stream.suspect(allocation)?;
    }
    Ok(())
}

impl<T: Element> fmt::Debug for Reduction<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reduction({}, to {})", self.folding.fold.cpp(), T::DTYPE.name())
    }
}
