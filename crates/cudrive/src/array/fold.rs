//! What reductions and scans share: the way to combine elements, and the lines to combine them along.

use std::sync::Arc;

use super::cache::{Kernels, Template};
use super::custom::Snippet;
use super::dag::Dag;
use super::layout::Sizes;
use super::operand::Scalar;
use super::plan::Plan;
use super::{Element, Expr};
use crate::{Error, ErrorKind, Result, Stream};

/// A way to combine elements, from `fold.cuh` or `checked.cuh`.
#[derive(Clone)]
pub(super) enum Fold {
    Sum,
    Product,
    Cumprod,
    CheckedSum,
    CheckedProduct,
    CheckedCumsum,
    CheckedCumprod,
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
            Self::CheckedSum => (3, "CheckedSum"),
            Self::CheckedProduct => (4, "CheckedProduct"),
            Self::CheckedCumsum => (5, "CheckedCumsum"),
            Self::CheckedCumprod => (6, "CheckedCumprod"),
            Self::Mean => (7, "Mean"),
            Self::Min => (8, "Min"),
            Self::Max => (9, "Max"),
            Self::All => (10, "All"),
            Self::Any => (11, "Any"),
            Self::ArgMin => (12, "ArgMin"),
            Self::ArgMax => (13, "ArgMax"),
            Self::Custom(_) => (14, "Custom"),
            Self::Cumprod => (15, "Cumprod"),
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

    pub fn needs_an_element(&self) -> bool {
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
    /// A result that does not fit its integer type wraps, instead of raising a status.
    pub wraps: bool,
}

impl<'a> Folding<'a> {
    pub fn new<T: Element>(expr: Expr<'a, T>, fold: Fold, identity: T) -> Self {
        Self { dag: expr.dag, fold, identity: Scalar::new(identity, 0), axes: None, wraps: false }
    }

    /// Whether its kernel raises a status for a result that is out of range.
    pub fn is_checked(&self) -> bool {
        let dtype = self.identity.dtype;
        !self.wraps
            && matches!(self.fold, Fold::Sum | Fold::Product)
            && dtype.is_integer()
            && dtype.size() < 8
    }

    pub fn plan<'p>(
        &'p self,
        stream: &'p Stream,
        template: Template,
    ) -> Result<(Plan<'p>, Arc<Kernels>)> {
        let fold = match (&self.fold, template) {
            (Fold::Product, Template::Scan) if !self.is_checked() => &Fold::Cumprod,
            (fold, _) if !self.is_checked() => fold,
            (Fold::Sum, Template::Scan) => &Fold::CheckedCumsum,
            (Fold::Sum, _) => &Fold::CheckedSum,
            (_, Template::Scan) => &Fold::CheckedCumprod,
            _ => &Fold::CheckedProduct,
        };
        let plan = Plan::new(stream, &self.dag, self.dag.shape()?)?;
        let kernels = plan.kernels(template, self.identity.dtype, Some(fold))?;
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
