//! The methods that build and evaluate expressions.

use std::ops::RangeInclusive;

use bytemuck::Pod;

use super::fold::Fold;
use super::op::Op;
use super::scatter::Histogram;
use super::sort::{ArgSort, Search, Sort, SortByKey, TopK, Unique};
use super::{
    Array, ArrayView, ArrayViewMut, Axis, Element, Expr, Float, Inexact, Integer, IntoExpr, Number,
    Operand, Operator, Ordered, Plan, Reduction, Scan, Selection,
};
use crate::{Buffer, Complex, Context, DeviceVec, Result, Stream, View};

macro_rules! elementwise {
    ($($doc:literal $name:ident($($operand:ident),*) -> $result:ty = $op:ident where $bound:ident;)*) => {$(
        #[doc = $doc]
        fn $name(self $(, $operand: impl Operand<'a, T>)*) -> Expr<'a, $result>
        where
            T: $bound,
        {
            self.into_expr()$(.and::<T>($operand))*.then(Op::$op)
        }
    )*};
}

macro_rules! folds {
    ($($doc:literal $name:ident -> $kind:ident<$result:ty> = $fold:ident($identity:expr) where $bound:ident;)*) => {$(
        #[doc = $doc]
        fn $name(self) -> $kind<'a, $result>
        where
            T: $bound,
        {
            $kind::new(self.into_expr(), Fold::$fold, $identity)
        }
    )*};
}

/// Maths, comparisons, reductions and scans on arrays, views, buffers, device vectors and expressions.
///
/// Only [`eval`](Self::eval) runs anything. The rest build on an [`Expr`].
#[allow(clippy::wrong_self_convention, reason = "`is_nan` builds on an expression like the rest")]
pub trait ArrayOps<'a, T: Element>: IntoExpr<'a, T> {
    /// Runs it, into a new array. The host does not wait.
    #[inline]
    fn eval(self, stream: &Stream) -> Result<Array<T>> {
        super::assign::eval(&self.into_expr(), stream)
    }

    /// The kernels that [`eval`](Self::eval) would launch in this context. Nothing is compiled or run.
    fn plan(self, context: &Context) -> Result<Plan> {
        Plan::of_arrays(&self.into_expr().dag, context)
    }

    /// Converts as Rust's `as` does: to an integer, a float saturates and NaN gives 0. Anything but
    /// zero is `true`, and a complex number gives its real part.
    fn cast<U: Element>(self) -> Expr<'a, U> {
        self.into_expr().then(Op::Cast)
    }

    elementwise! {
        "Whether it is equal to `other`." equal(other) -> bool = Equal where Element;
        "Whether it is not equal to `other`, as NaN never is." not_equal(other) -> bool = NotEqual where Element;
        "Whether it is less than `other`." less(other) -> bool = Less where Ordered;
        "Whether it is at most `other`." less_equal(other) -> bool = LessEqual where Ordered;
        "Whether it is greater than `other`." greater(other) -> bool = Greater where Ordered;
        "Whether it is at least `other`." greater_equal(other) -> bool = GreaterEqual where Ordered;
        "The lesser of it and `other`, or NaN if either is." minimum(other) -> T = Minimum where Ordered;
        "The greater of it and `other`, or NaN if either is." maximum(other) -> T = Maximum where Ordered;
        "Its magnitude." abs() -> T::Real = Abs where Number;
        "Its real part." re() -> T::Real = Re where Inexact;
        "Its imaginary part." im() -> T::Real = Im where Inexact;
        "Its complex conjugate." conj() -> T = Conj where Inexact;
        "Whether it is NaN." is_nan() -> bool = IsNan where Inexact;
        "Whether it is neither infinite nor NaN." is_finite() -> bool = IsFinite where Inexact;
        "Its square root." sqrt() -> T = Sqrt where Inexact;
        "e to its power." exp() -> T = Exp where Inexact;
        "Its natural logarithm." ln() -> T = Ln where Inexact;
        "It to the power of `exponent`." pow(exponent) -> T = Pow where Inexact;
        "Its sine." sin() -> T = Sin where Inexact;
        "Its cosine." cos() -> T = Cos where Inexact;
        "Its tangent." tan() -> T = Tan where Float;
        "Its arcsine." asin() -> T = Asin where Float;
        "Its arccosine." acos() -> T = Acos where Float;
        "Its arctangent." atan() -> T = Atan where Float;
        "The angle of the point at `x`, with it for y." atan2(x) -> T = Atan2 where Float;
        "Its hyperbolic sine." sinh() -> T = Sinh where Float;
        "Its hyperbolic cosine." cosh() -> T = Cosh where Float;
        "Its hyperbolic tangent." tanh() -> T = Tanh where Float;
        "Its cube root." cbrt() -> T = Cbrt where Float;
        "2 to its power." exp2() -> T = Exp2 where Float;
        "e to its power, less 1." exp_m1() -> T = ExpM1 where Float;
        "Its logarithm to base 2." log2() -> T = Log2 where Float;
        "Its logarithm to base 10." log10() -> T = Log10 where Float;
        "The natural logarithm of 1 more than it." ln_1p() -> T = Ln1p where Float;
        "Its error function." erf() -> T = Erf where Float;
        "The hypotenuse of it and `other`." hypot(other) -> T = Hypot where Float;
        "It times `factor` plus `term`, fused." mul_add(factor, term) -> T = MulAdd where Float;
        "It rounded down." floor() -> T = Floor where Float;
        "It rounded up." ceil() -> T = Ceil where Float;
        "It rounded towards zero." trunc() -> T = Trunc where Float;
        "The nearest integer, with halves away from zero." round() -> T = Round where Float;
        "The nearest integer, with halves to even, as in NumPy." round_ties_even() -> T = RoundTiesEven where Float;
    }

    /// The remainder that is not negative, as Rust's `rem_euclid` gives it. For a positive divisor this is
    /// NumPy's `%`, while ours takes the dividend's sign, as Rust's does.
    fn rem_euclid(self, divisor: impl Operand<'a, T>) -> Expr<'a, T>
    where
        T: Number + Ordered,
    {
        self.into_expr().and::<T>(divisor).then(Op::RemEuclid)
    }

    /// It, kept between `low` and `high`.
    fn clamp(self, low: impl Operand<'a, T>, high: impl Operand<'a, T>) -> Expr<'a, T>
    where
        T: Ordered,
    {
        self.maximum(low).minimum(high)
    }

    /// The complex number with it for the real part.
    fn with_im(self, im: impl Operand<'a, T>) -> Expr<'a, Complex<T>>
    where
        Complex<T>: Element,
    {
        self.into_expr().and::<T>(im).then(Op::Complex)
    }

    /// `then` where this mask is true, and `otherwise` where it is not: NumPy's `where`.
    fn choose<U: Element>(
        self,
        then: impl IntoExpr<'a, U>,
        otherwise: impl Operand<'a, U>,
    ) -> Expr<'a, U>
    where
        Self: IntoExpr<'a, bool>,
    {
        Expr::<bool>::new(self).and::<U>(then).and::<U>(otherwise).then(Op::Choose)
    }

    folds! {
        "The sum, in the same type. For integers under 64 bits, one that does not fit is an [error](Reduction::wrapping)."
            sum -> Reduction<T> = Sum(T::ZERO) where Number;
        "The product, which must fit as a [`sum`](Self::sum) must."
            product -> Reduction<T> = Product(T::ONE) where Number;
        "The mean." mean -> Reduction<T> = Mean(T::ZERO) where Inexact;
        "The variance: the mean square distance from the mean, in one pass. See also [`ddof`](Reduction::ddof)."
            var -> Reduction<T> = Variance(T::ZERO) where Float;
        "The standard deviation, which is the square root of [`var`](Self::var)."
            std -> Reduction<T> = StandardDeviation(T::ZERO) where Float;
        "The logarithm of the sum of e to the power of each element, in one pass and with no overflow."
            logsumexp -> Reduction<T> = LogSumExp(T::BOUNDS[0]) where Float;
        "The least element, or NaN if there is one. There must be an element."
            min -> Reduction<T> = Min(T::BOUNDS[1]) where Ordered;
        "The greatest element, or NaN if there is one. There must be an element."
            max -> Reduction<T> = Max(T::BOUNDS[0]) where Ordered;
        "The row-major index of the first least element, or of the first NaN."
            argmin -> Reduction<u64> = ArgMin(T::BOUNDS[1]) where Ordered;
        "The row-major index of the first greatest element, or of the first NaN."
            argmax -> Reduction<u64> = ArgMax(T::BOUNDS[0]) where Ordered;
        "The running sum. For integers under 64 bits, one that does not fit is an [error](Scan::wrapping)."
            cumsum -> Scan<T> = Sum(T::ZERO) where Number;
        "The running product, which must fit as a [`cumsum`](Self::cumsum) must."
            cumprod -> Scan<T> = Product(T::ONE) where Number;
        "The least element so far." cummin -> Scan<T> = Min(T::BOUNDS[1]) where Ordered;
        "The greatest element so far." cummax -> Scan<T> = Max(T::BOUNDS[0]) where Ordered;
    }

    /// The elements in ascending order. Equal ones keep their order, and NaN comes last.
    fn sort(self) -> Sort<'a, T>
    where
        T: Ordered,
    {
        Sort::new(self.into_expr())
    }

    /// The indices that would [`sort`](Self::sort) it.
    fn argsort(self) -> ArgSort<'a, T>
    where
        T: Ordered,
    {
        ArgSort::new(self.into_expr())
    }

    /// The keys as [`sort`](Self::sort) gives them, and its elements in the same order. The two are
    /// broadcast together.
    fn sort_by_key<K: Ordered>(self, keys: impl IntoExpr<'a, K>) -> SortByKey<'a, K, T> {
        SortByKey::new(keys.into_expr(), self.into_expr())
    }

    /// The `k` greatest elements in descending order, and their indices. NaN is taken last. An array
    /// must have that many, and a device vector gives all that it has.
    fn top_k(self, k: usize) -> TopK<'a, T>
    where
        T: Ordered,
    {
        TopK::new(self.into_expr(), k)
    }

    /// For each value, the first index at which it could be put into this sorted array, to keep it sorted.
    fn searchsorted(self, values: impl IntoExpr<'a, T>) -> Search<'a, T>
    where
        T: Ordered,
    {
        Search::new(self.into_expr(), values.into_expr())
    }

    /// The distinct elements, in ascending order.
    fn unique(self) -> Unique<'a, T>
    where
        T: Ordered,
    {
        Unique::new(self.into_expr())
    }

    /// The row-major indices of the elements that are true, or not zero, in ascending order.
    fn nonzero(self) -> Selection<'a, u64> {
        super::scatter::nonzero(self.cast())
    }

    /// How many times each integer from 0 to `bins - 1` occurs. Any other is an error.
    fn bincount(self, bins: usize) -> Histogram<'a, T>
    where
        T: Integer,
    {
        Histogram::of_integers(self.into_expr(), bins)
    }

    /// How many elements fall in each of `bins` equal parts of a range. As in NumPy, a bin has its
    /// lower edge, and the last has both. NaN and what lies outside the range are left out.
    fn histogram(self, bins: usize, range: RangeInclusive<f64>) -> Histogram<'a, T>
    where
        T: Ordered,
    {
        Histogram::of_range(self.into_expr(), bins, range)
    }

    /// As [`histogram`](Self::histogram), for the bins between `edges`, which ascend. If they do
    /// not, reading the counts is an error.
    fn histogram_with_edges(self, edges: impl IntoExpr<'a, T>) -> Histogram<'a, T>
    where
        T: Ordered,
    {
        Histogram::of_edges(self.into_expr(), edges.into_expr())
    }

    /// e to the power of each element, over the sum of those along `axis`. Large elements do not
    /// overflow. `f16` and `bf16` are computed in `f32`, and rounded once.
    fn softmax(self, axis: impl Axis) -> Expr<'a, T>
    where
        T: Float,
    {
        super::softmax::softmax(self.into_expr(), axis.signed())
    }

    /// The slices at these indices along an axis, as NumPy's `take` gives them: in the result's shape,
    /// the axes of `indices` stand in place of that axis.
    ///
    /// A negative index counts from the end. One that is out of range reads nothing, and makes reading
    /// the result an error that names it.
    ///
    /// ```
    /// use cudrive::array::{Array, ArrayOps};
    ///
    /// # let stream = cudrive::Context::open()?.stream()?;
    /// let table = Array::from_slice(&stream, [3, 2], &[0, 1, 10, 11, 20, 21])?;
    /// let rows = Array::from_slice(&stream, 2, &[-1, 1])?;
    /// assert_eq!(table.take(&rows, 0).to_vec(&stream)?, [20, 21, 10, 11]);
    /// assert!(table.take(&rows + 2, 0).to_vec(&stream).is_err());
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    fn take<I: Integer>(self, indices: impl IntoExpr<'a, I>, axis: impl Axis) -> Expr<'a, T> {
        Expr::of(super::take::take(self.into_expr().dag, indices.into_expr().dag, axis.signed()))
    }

    /// For each line along an axis, its elements at that line's own indices, as NumPy's
    /// `take_along_axis` gives them. `indices` has as many axes, and the others are broadcast together.
    /// Indices are checked as for [`take`](Self::take).
    ///
    /// ```
    /// use cudrive::array::{Array, ArrayOps};
    ///
    /// # let stream = cudrive::Context::open()?.stream()?;
    /// let a = Array::from_slice(&stream, [2, 3], &[1, -7, 3, 9, 5, -6])?;
    /// let largest = a.abs().argmax().axis(1).keep_axes();
    /// assert_eq!(a.take_along_axis(largest, 1).to_vec(&stream)?, [-7, 9]);
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    fn take_along_axis<I: Integer>(
        self,
        indices: impl IntoExpr<'a, I>,
        axis: impl Axis,
    ) -> Expr<'a, T> {
        let (source, indices) = (self.into_expr().dag, indices.into_expr().dag);
        Expr::of(super::take::take_along_axis(source, indices, axis.signed()))
    }

    /// Whether any element is true, or not zero.
    fn any(self) -> Reduction<'a, bool> {
        Reduction::new(self.cast::<bool>(), Fold::Any, false)
    }

    /// Whether every element is true, or not zero.
    fn all(self) -> Reduction<'a, bool> {
        Reduction::new(self.cast::<bool>(), Fold::All, true)
    }

    /// How many elements are true, or not zero.
    fn count_nonzero(self) -> Reduction<'a, u64> {
        self.cast::<bool>().cast::<u64>().sum()
    }

    /// Combines the elements with your own operator, which gets its operands in their order.
    fn reduce(self, operator: &Operator<T>) -> Reduction<'a, T> {
        Reduction::new(self.into_expr(), operator.fold(), operator.identity)
    }

    /// The running result of your own operator, which gets its operands in their order.
    fn scan(self, operator: &Operator<T>) -> Scan<'a, T> {
        Scan::new(self.into_expr(), operator.fold(), operator.identity)
    }

    /// The elements where `mask` is true, in row-major order. The two are broadcast together, and must
    /// have as many axes as each other, unless one has none.
    fn select(self, mask: impl IntoExpr<'a, bool>) -> Selection<'a, T> {
        Selection::new(self.into_expr(), mask.into_expr())
    }
}

impl<'a, T: Element> ArrayOps<'a, T> for Expr<'a, T> {}
impl<'a, T: Element> ArrayOps<'a, T> for &Expr<'a, T> {}
impl<'a, T: Element> ArrayOps<'a, T> for Reduction<'a, T> {}
impl<'a, T: Element> ArrayOps<'a, T> for &Reduction<'a, T> {}
impl<'a, T: Element> ArrayOps<'a, T> for Scan<'a, T> {}
impl<'a, T: Element> ArrayOps<'a, T> for &Scan<'a, T> {}
// Not `Array<T>` itself, since `a.sum()` would then move `a`.
impl<'a, T: Element> ArrayOps<'a, T> for &'a Array<T> {}
impl<'a, T: Element> ArrayOps<'a, T> for ArrayView<'a, T> {}
impl<'a, T: Element> ArrayOps<'a, T> for &'a ArrayViewMut<'_, T> {}
impl<'a, T: Element<Stored = T> + Pod> ArrayOps<'a, T> for View<'a, T> {}
impl<'a, T: Element<Stored = T> + Pod, K> ArrayOps<'a, T> for &'a Buffer<T, K> {}
impl<'a, T: Element<Stored = T> + Pod> ArrayOps<'a, T> for &'a DeviceVec<T> {}
