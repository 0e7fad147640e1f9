//! Reductions, whole or along an axis.

use std::fmt;
use std::marker::PhantomData;

use super::assign;
use super::expr::{Builder, Pushable, Sealed};
use super::fold::{Fold, FoldBuilder, Form, fold_operands};
use super::{Array, Axes, Axis, Element, Expr, Float, Integer};
use crate::{Error, ErrorKind, Result, Stream};

/// A reduction that has not been done yet. It runs in one kernel with the expression that it reduces,
/// and can be an operand of another.
///
/// The result has no axes, unless you give an [`axis`](Self::axis).
///
/// ```
/// use cudrive::array::{Array, ArrayOps};
///
/// # let stream = cudrive::Context::open()?.stream()?;
/// let x = Array::from_slice(&stream, [2, 2], &[1, 4, 9, 7])?;
/// assert_eq!((&x - x.max().axis(-1).keep_axes()).to_vec(&stream)?, [-3, 0, 0, -2]);
/// # Ok::<(), cudrive::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a reduction does nothing until it is evaluated or assigned"]
pub struct Reduction<'a, T> {
    builder: FoldBuilder<'a>,
    keeps_axes: bool,
    element: PhantomData<T>,
}

impl<'a, T: Element> Reduction<'a, T> {
    pub(super) fn new<U: Element>(expr: Expr<'a, U>, fold: Fold, identity: U) -> Self {
        Self {
            builder: FoldBuilder::new(expr, fold, identity),
            keeps_axes: false,
            element: PhantomData,
        }
    }

    fn expr(self) -> Expr<'a, T> {
        self.builder.finish(if self.keeps_axes {
            Form::ReductionKeepingAxes
        } else {
            Form::Reduction
        })
    }

    /// Reduces along this axis alone, which the result lacks. The last is -1.
    pub fn axis(self, axis: impl Axis) -> Self {
        self.axes(axis.signed())
    }

    /// Reduces along these axes together. An index then counts through them in row-major order.
    pub fn axes(mut self, axes: impl Axes) -> Self {
        self.builder.choose(&axes.signed_list());
        self
    }

    /// Leaves each reduced axis in the result with a size of 1, so that it broadcasts against the operands.
    pub fn keep_axes(self) -> Self {
        Self { keeps_axes: true, ..self }
    }

    /// Lets a sum or a product wrap around. Otherwise one that does not fit a type under 64 bits is
    /// an error.
    ///
    /// ```
    /// use cudrive::array::{Array, ArrayOps};
    ///
    /// # let stream = cudrive::Context::open()?.stream()?;
    /// let bytes = Array::from_slice(&stream, 2, &[200_u8, 100])?;
    /// assert!(bytes.sum().item(&stream).is_err());
    /// assert_eq!(bytes.sum().wrapping().item(&stream)?, 44);
    /// assert_eq!(bytes.cast::<u64>().sum().item(&stream)?, 300);
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    pub fn wrapping(mut self) -> Self
    where
        T: Integer,
    {
        self.builder.wraps = true;
        self
    }

    /// Makes a variance or a standard deviation divide by the count less `ddof`, as in NumPy. With 1,
    /// it is that of a sample.
    pub fn ddof(mut self, ddof: usize) -> Self
    where
        T: Float,
    {
        if !self.builder.fold.is_deviation() {
            let message = "only `var` and `std` take a `ddof`";
            self.builder.dag.fail(Error::new(ErrorKind::InvalidInput, message));
        }
        self.builder.setting = ddof;
        self
    }

    /// Runs it, into a new array. The host does not wait.
    pub fn eval(self, stream: &Stream) -> Result<Array<T>> {
        assign::eval(&self.expr(), stream)
    }

    /// Runs it, waits for the stream, and gives the results in row-major order.
    pub fn to_vec(self, stream: &Stream) -> Result<Vec<T>> {
        self.eval(stream)?.to_vec(stream)
    }

    /// Runs it, waits for the stream, and gives its one result.
    pub fn item(self, stream: &Stream) -> Result<T> {
        assign::item(&self.expr(), stream)
    }
}

fold_operands!(Reduction);

impl<T: Element> fmt::Debug for Reduction<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reduction({}, to {})", self.builder.fold.cpp(), T::DTYPE.name())
    }
}
