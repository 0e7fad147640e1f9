//! What reductions and scans share: the way to combine elements, and the lines to combine them along.

use std::sync::Arc;

use super::axis::{SignedAxes, SignedAxis};
use super::custom::Snippet;
use super::dag::Dag;
use super::element::Dtype;
use super::layout::Sizes;
use super::operand::Scalar;
use super::{Element, Expr};
use crate::{Error, ErrorKind, Result};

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
    Variance,
    StandardDeviation,
    LogSumExp,
    /// The sum of e to the power of each element's distance from the greatest.
    ShiftedSumExp,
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
            Self::Variance => (16, "Variance"),
            Self::StandardDeviation => (17, "StandardDeviation"),
            Self::LogSumExp => (18, "LogSumExp"),
            Self::ShiftedSumExp => (19, "ShiftedSumExp"),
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

    /// Whether it raises a status for a result that is out of range.
    pub fn is_checked(&self) -> bool {
        use Fold::*;
        matches!(self, CheckedSum | CheckedProduct | CheckedCumsum | CheckedCumprod)
    }

    pub fn is_deviation(&self) -> bool {
        matches!(self, Self::Variance | Self::StandardDeviation)
    }

    pub fn is_commutative(&self) -> bool {
        self.snippet().is_none()
    }

    /// Whether its result depends on how the elements of a line are numbered.
    pub fn needs_row_major_order(&self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax | Self::Custom(_))
    }

    /// Whether its state is one small value, which takes in one element at a time.
    pub fn is_simple(&self) -> bool {
        use Fold::*;
        matches!(self, Sum | Product | CheckedSum | CheckedProduct | Mean | Min | Max | All | Any)
    }

    /// At least the size of its `Total` in `fold.cuh` or `checked.cuh`, for elements of this type.
    /// Scratch memory is sized by this. It is a multiple of 4.
    pub fn total_bytes(&self, dtype: Dtype) -> usize {
        use Dtype::*;
        match (self, dtype) {
            (Self::Variance | Self::StandardDeviation, _) => 24,
            (Self::CheckedSum | Self::ArgMin | Self::ArgMax, _) => 16,
            (Self::LogSumExp | Self::ShiftedSumExp, _) | (Self::Sum | Self::Mean, C32) => 16,
            (Self::CheckedProduct, _) | (Self::Sum | Self::Mean, F16 | Bf16 | F32) => 8,
            _ => dtype.size().max(4),
        }
    }
}

/// Some of a shape's axes, with a bit for each.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct AxisSet(u8);

impl AxisSet {
    #[inline]
    pub fn all(shape: &Sizes) -> Self {
        Self(((1_u32 << shape.len()) - 1) as u8)
    }

    #[inline]
    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// In row-major order, from the innermost.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        (0..(u8::BITS - self.0.leading_zeros()) as usize)
            .rev()
            .filter(move |&axis| self.contains(axis))
    }

    /// How many elements of the shape they span.
    pub fn count(self, shape: &Sizes) -> usize {
        self.iter().map(|axis| shape[axis]).product()
    }

    /// The shape with a size of 1 along each of them.
    pub fn collapse(self, shape: &Sizes) -> Sizes {
        shape.filter_map(|axis, size| Some(if self.contains(axis) { 1 } else { size }))
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |bits, axis| bits | 1 << axis))
    }
}

/// What a fold gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// One element for each line.
    Reduction,
    /// The same, with a size of 1 for each axis of the line.
    ReductionKeepingAxes,
    Scan,
    /// A scan of all the elements, whose result has one axis.
    FlatScan,
}

/// A fold along axes that its input is known to have.
#[derive(Clone)]
pub(super) struct Folding {
    pub fold: Fold,
    /// It has the type of the input's elements.
    pub identity: Scalar,
    pub line: AxisSet,
    pub form: Form,
    /// A variance's `ddof`, or whether a scan is exclusive.
    pub setting: usize,
    /// Its input has a device vector's length.
    pub has_vectors: bool,
}

impl Folding {
    pub fn is_scan(&self) -> bool {
        matches!(self.form, Form::Scan | Form::FlatScan)
    }

    pub fn result_shape(&self, input: &Sizes) -> Sizes {
        match self.form {
            Form::Reduction => {
                input.filter_map(|axis, size| (!self.line.contains(axis)).then_some(size))
            }
            Form::ReductionKeepingAxes => self.line.collapse(input),
            Form::Scan => *input,
            Form::FlatScan => Sizes::new(&[input.count()]).expect("the count of a shape fits"),
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let facts = |it: &Self| {
            let digest = it.fold.snippet().map(|snippet| snippet.digest);
            (
                it.fold.code(),
                digest,
                it.identity.dtype,
                it.line,
                it.form,
                it.setting,
                it.has_vectors,
            )
        };
        facts(self) == facts(other) && self.identity.bytes() == other.identity.bytes()
    }
}

/// An expression with a way to combine its elements, while the options are still being chosen.
#[derive(Clone)]
pub(super) struct FoldBuilder<'a> {
    pub dag: Dag<'a>,
    pub fold: Fold,
    identity: Scalar,
    /// `None` is all of them, in row-major order.
    axes: Option<SignedAxes>,
    /// A result that does not fit its integer type wraps, instead of raising a status.
    pub wraps: bool,
    /// As in [`Folding`].
    pub setting: usize,
}

impl<'a> FoldBuilder<'a> {
    pub fn new<T: Element>(expr: Expr<'a, T>, fold: Fold, identity: T) -> Self {
        let identity = Scalar::new(identity, 0);
        Self { dag: expr.dag, fold, identity, axes: None, wraps: false, setting: 0 }
    }

    pub fn choose(&mut self, axes: &[SignedAxis]) {
        if self.axes.replace(axes.into()).is_some() {
            let mistake = "the axes were chosen twice: to reduce several, use `axes([0, 1])`";
            self.dag.fail(Error::new(ErrorKind::InvalidInput, mistake));
        }
    }

    /// The expression whose last step is this fold.
    pub fn finish<T: Element>(mut self, form: Form) -> Expr<'a, T> {
        self.dag.push_fold(self.resolve(form), T::DTYPE);
        Expr::of(self.dag)
    }

    fn resolve(&self, form: Form) -> Result<Folding> {
        let is_scan = form == Form::Scan;
        let keeps_length = is_scan || self.axes.as_ref().is_some_and(|axes| axes.is_empty());
        let shape = if keeps_length { self.dag.fixed_shape() } else { self.dag.shape() }?;
        let chosen = self.axes.as_ref().map(|axes| shape.axes(axes)).transpose()?;
        let line = chosen.as_ref().map_or(AxisSet::all(&shape), |it| it.iter().copied().collect());
        if !is_scan && self.fold.needs_an_element() && line.count(&shape) == 0 {
            let along = chosen.iter().flatten().find(|&&axis| shape[axis] == 0);
            let along = along.map(|axis| format!(" along axis {axis}")).unwrap_or_default();
            let message = format!("the shape {shape:?} has no least or greatest element{along}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let dtype = self.identity.dtype;
        let is_checked = !self.wraps && dtype.is_integer() && dtype.size() < 8;
        let fold = match (&self.fold, is_scan, is_checked) {
            (Fold::Sum, false, true) => Fold::CheckedSum,
            (Fold::Sum, true, true) => Fold::CheckedCumsum,
            (Fold::Product, false, true) => Fold::CheckedProduct,
            (Fold::Product, true, true) => Fold::CheckedCumprod,
            (Fold::Product, true, false) => Fold::Cumprod,
            (fold, ..) => fold.clone(),
        };
        let form = if is_scan && chosen.is_none() { Form::FlatScan } else { form };
        let has_vectors = self.dag.vectors().next().is_some();
        Ok(Folding {
            fold,
            identity: self.identity,
            line,
            form,
            setting: self.setting,
            has_vectors,
        })
    }
}

/// Makes a reduction or a scan an operand, through its method `expr`.
macro_rules! fold_operands {
    ($name:ident) => {
        $crate::array::fold::fold_operands!($name<'a, T>, |it| it);
        $crate::array::fold::fold_operands!(&$name<'a, T>, |it| it.clone());
    };
    ($type:ty, |$it:ident| $owned:expr) => {
        impl<'a, T: Element> Pushable<'a, T> for $type {
            fn push_to(self, builder: &mut Builder<'_, 'a>) {
                Sealed::<T>::into_expr(self).push_to(builder);
            }
        }

        impl<'a, T: Element> Sealed<'a, T> for $type {
            fn into_expr(self) -> Expr<'a, T> {
                let $it = self;
                $owned.expr()
            }
        }
    };
}

pub(super) use fold_operands;
