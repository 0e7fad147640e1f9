//! Routines on matrices.
//!
//! BLAS writes only column-major results. For a row-major one, it is given the transposed equation.

use cudrive_linalg::{Batch, Routine};

use super::job::Job;
use super::level2::triangular;
use super::operand::{Given, misfit};
use super::scalar::Source;
use super::{Blas, Diagonal, Factor, GemmElement, Matrix, Scalar, Side, Triangle};
use crate::Result;
use crate::array::{Array, ArrayViewMut, Expr, conjugate};

impl Blas<'_> {
    /// `c = alpha a b + beta c`. If `beta` is 0, `c` is not read. `f16` and `bf16` add up in `f32`.
    ///
    /// If `c` has three axes, it is a stack of results, which are computed as one batch. Each of `a`
    /// and `b` is then a stack too, or one matrix for all.
    #[inline]
    pub fn gemm<'a, 'b, 'c, T: GemmElement>(
        &self,
        alpha: impl Factor<T::Factor>,
        a: impl Into<Matrix<'a, T>>,
        b: impl Into<Matrix<'b, T>>,
        beta: impl Factor<T::Factor>,
        c: impl Into<ArrayViewMut<'c, T>>,
    ) -> Result<()> {
        self.multiply([alpha.source(), beta.source()], &a.into(), &b.into(), &c.into())
    }

    /// The product `a b` of two matrices, or of stacks as in [`gemm`](Self::gemm), as a new array.
    pub fn matmul<'a, 'b, T: GemmElement>(
        &self,
        a: impl Into<Matrix<'a, T>>,
        b: impl Into<Matrix<'b, T>>,
    ) -> Result<Array<T>> {
        use crate::array::Values;
        let (a, b) = (a.into(), b.into());
        let shape = match (a.view.shape(), b.view.shape()) {
            (&[m, k], &[l, n]) if k == l => vec![m, n],
            (&[1, m, k] | &[m, k], &[count, l, n]) | (&[count, m, k], &[1, l, n] | &[l, n])
                if k == l =>
            {
                vec![count, m, n]
            }
            (&[count, m, k], &[other, l, n]) if (count, k) == (other, l) => vec![count, m, n],
            _ => {
                let rule = "[m, k] and [k, n], or stacks of them; for a vector, use `gemv`";
                return Err(misfit("matmul", rule, &[Given::of("a", &a), Given::of("b", &b)]));
            }
        };
        let mut c = Array::alloc(self.0, shape)?;
        self.gemm(T::Factor::ONE, a, b, T::Factor::ZERO, &mut c).map(|()| c)
    }

    fn multiply<T: GemmElement>(
        &self,
        factors: [Source<'_>; 2],
        left: &Matrix<'_, T>,
        right: &Matrix<'_, T>,
        target: &ArrayViewMut<'_, T>,
    ) -> Result<()> {
        let (a, b, c) = (Given::of("a", left), Given::of("b", right), Given::new("c", &target.0));
        let count = match (stack(&a), stack(&b), stack(&c)) {
            (Some([p, m, k]), Some([q, l, n]), Some([count, rows, columns]))
                if [m, k, n] == [rows, l, columns]
                    && [p, q].iter().all(|&it| it == 1 || it == count) =>
            {
                count
            }
            _ => {
                return Err(misfit(
                    "gemm",
                    "[m, k], [k, n] and [m, n], or stacks of them",
                    &[a, b, c],
                ));
            }
        };
        let (stored, is_transposed) = c.plane()?.output();
        let Some(first) = a.plane()?.t_if(is_transposed).operand() else {
            return self.multiply(factors, &(&self.resolve(left, false)?).into(), right, target);
        };
        let Some(second) = b.plane()?.t_if(is_transposed).operand() else {
            return self.multiply(factors, left, &(&self.resolve(right, false)?).into(), target);
        };
        let mut job = Job::new(self.0, T::KIND);
        let [alpha, beta] = job.factors(factors)?;
        job.read(&a)?.read(&b)?.accumulate(&c, beta)?;
        let mut inputs = [(first, a.stack_stride()?), (second, b.stack_stride()?)];
        if is_transposed {
            inputs.reverse();
        }
        let batch = Batch { count, strides: [inputs[0].1, inputs[1].1, c.stack_stride()?] };
        // SAFETY: all are entered, and their shapes fit.
        unsafe {
            job.run(Routine::Gemm { alpha, a: inputs[0].0, b: inputs[1].0, beta, c: stored, batch })
        }
    }

    /// A row-major copy of the matrix, or of its transpose, with any conjugate worked out.
    fn resolve<T: GemmElement>(
        &self,
        matrix: &Matrix<'_, T>,
        transposes: bool,
    ) -> Result<Array<T>> {
        let values = Expr::new(if transposes { matrix.view.t() } else { matrix.view });
        crate::array::ArrayOps::eval(
            if matrix.conjugates { conjugate(values) } else { values },
            self.0,
        )
    }

    /// `c = alpha a aᵀ + beta c`, in one triangle of `c`. For `aᵀ a`, pass `a.t()`.
    pub fn syrk<'a, 'c, T: Scalar>(
        &self,
        triangle: Triangle,
        alpha: impl Factor<T>,
        a: impl Into<Matrix<'a, T>>,
        beta: impl Factor<T>,
        c: impl Into<ArrayViewMut<'c, T>>,
    ) -> Result<()> {
        self.rank_update(false, triangle, [alpha.source(), beta.source()], &a.into(), &c.into())
    }

    /// `c = alpha a aᴴ + beta c`, in one triangle of `c`. For real numbers it is [`syrk`](Self::syrk).
    pub fn herk<'a, 'c, T: Scalar>(
        &self,
        triangle: Triangle,
        alpha: impl Factor<T::Real>,
        a: impl Into<Matrix<'a, T>>,
        beta: impl Factor<T::Real>,
        c: impl Into<ArrayViewMut<'c, T>>,
    ) -> Result<()> {
        self.rank_update(
            T::KIND.is_complex(),
            triangle,
            [alpha.source(), beta.source()],
            &a.into(),
            &c.into(),
        )
    }

    fn rank_update<T: Scalar>(
        &self,
        is_hermitian: bool,
        triangle: Triangle,
        factors: [Source<'_>; 2],
        matrix: &Matrix<'_, T>,
        target: &ArrayViewMut<'_, T>,
    ) -> Result<()> {
        let (a, c) = (Given::of("a", matrix), Given::new("c", &target.0));
        if !matches!(a.shape[..], [n, _] if c.shape[..] == [n, n]) {
            return Err(misfit(
                if is_hermitian { "herk" } else { "syrk" },
                "[n, k] and [n, n]",
                &[a, c],
            ));
        }
        let ((stored, is_transposed), mut plane) = (c.plane()?.output(), a.plane()?);
        // The transpose of a Hermitian matrix is its conjugate.
        plane.conjugates ^= is_hermitian && is_transposed;
        let Some(operand) =
            plane.as_stored().or(plane.transposed().filter(|_| plane.conjugates == is_hermitian))
        else {
            let copy = self.resolve(matrix, !is_transposed)?;
            return self.rank_update(
                is_hermitian,
                triangle,
                factors,
                &if is_transposed { copy.view() } else { copy.t() }.into(),
                target,
            );
        };
        let mut job = Job::new(self.0, T::KIND);
        let [alpha, beta] = job.read(&a)?.update(&c)?.factors(factors)?;
        let is_lower = (triangle == Triangle::Lower) != is_transposed;
        // SAFETY: both are entered, and their shapes fit.
        unsafe {
            job.run(Routine::Syrk { is_hermitian, is_lower, alpha, a: operand, beta, c: stored })
        }
    }

    /// Solves `a x = alpha b` or `x a = alpha b` for a triangular `a`, and puts `x` in `b`.
    ///
    /// `triangle` is said of `a` as you pass it: the transpose of a lower triangle is an upper one.
    ///
    /// # Errors
    /// With a zero on the diagonal, reading `b` gives an error, as for [`cholesky`](Self::cholesky).
    pub fn trsm<'a, 'b, T: Scalar>(
        &self,
        side: Side,
        triangle: Triangle,
        diagonal: Diagonal,
        alpha: impl Factor<T>,
        a: impl Into<Matrix<'a, T>>,
        b: impl Into<ArrayViewMut<'b, T>>,
    ) -> Result<()> {
        let (matrix, target, copy) = (a.into(), b.into().0, &mut None);
        let (mut a, b) = (Given::of("a", &matrix), Given::new("b", &target));
        if b.shape.len() != 2 || a.shape[..] != [b.shape[usize::from(side == Side::Right)]; 2] {
            let rule = if side == Side::Left { "[m, m] and [m, n]" } else { "[n, n] and [m, n]" };
            return Err(misfit("trsm", rule, &[a, b]));
        }
        let ((stored, is_transposed), view) = (b.plane()?.output(), &mut None);
        if a.plane()?.t_if(is_transposed).operand().is_none() {
            a = Given::new("a", view.insert(copy.insert(self.resolve(&matrix, false)?).view()));
        }
        let operand = a.plane()?.t_if(is_transposed).operand().expect("it has no conjugate now");
        let mut job = Job::new(self.0, T::KIND);
        let [alpha] = job.read(&a)?.update(&b)?.factors([alpha.source()])?;
        let square = triangular(operand, (triangle == Triangle::Lower) != is_transposed, diagonal);
        let is_left = (side == Side::Left) != is_transposed;
        // SAFETY: both are entered, and their shapes fit.
        unsafe { job.run(Routine::Trsm { is_left, alpha, a: square, b: stored }) }?;
        // With an alpha of 0, BLAS clears `b` without reading `a`.
        if matches!(alpha, cudrive_linalg::Factor::Host([0, 0])) {
            return Ok(());
        }
        // SAFETY: the square is that of its view.
        unsafe { self.check_diagonal(T::KIND, (square, a.region), b.region) }
    }
}

/// How many matrices there are, and their rows and columns.
#[inline]
fn stack(given: &Given<'_>) -> Option<[usize; 3]> {
    match given.shape[..] {
        [rows, columns] => Some([1, rows, columns]),
        [count, rows, columns] => Some([count, rows, columns]),
        _ => None,
    }
}
