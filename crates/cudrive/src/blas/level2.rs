//! Routines on a matrix and vectors.
//!
//! Some cases have no level 2 routine: a conjugate without a transpose, and an empty sum, for which
//! gemv would leave `y` unscaled. They are level 3 calls with the vector as a matrix.

use cudrive_linalg::{Routine, Triangular};

use super::job::Job;
use super::operand::{Given, misfit};
use super::{Blas, Diagonal, Factor, Matrix, Scalar, Side, Triangle, adjoint};
use crate::Result;
use crate::array::{ArrayView, ArrayViewMut};

impl Blas<'_> {
    /// `y = alpha a x + beta y`. If `beta` is 0, `y` is not read.
    pub fn gemv<'a, 'x, 'y, T: Scalar>(
        &self,
        alpha: impl Factor<T>,
        a: impl Into<Matrix<'a, T>>,
        x: impl Into<ArrayView<'x, T>>,
        beta: impl Factor<T>,
        y: impl Into<ArrayViewMut<'y, T>>,
    ) -> Result<()> {
        let (matrix, from, to) = (a.into(), x.into(), y.into().0);
        let (a, x, y) = (Given::of("a", &matrix), Given::new("x", &from), Given::new("y", &to));
        let (&[m], &[n]) = (&y.shape[..], &x.shape[..]) else { return Err(gemv_misfit([a, x, y])) };
        if a.shape[..] != [m, n] {
            return Err(gemv_misfit([a, x, y]));
        }
        let (vectors, operand) = ((x.vector()?, y.vector()?), a.plane()?.operand());
        let Some(operand) = operand.filter(|_| n != 0) else {
            let (x, y) = (from.reshape([1, n])?, ArrayViewMut(to.reshape([1, m])?));
            return self.gemm(alpha, x, Matrix { view: matrix.view.t(), ..matrix }, beta, y);
        };
        let mut job = Job::new(self.0, T::KIND);
        let [alpha, beta] = job.factors([alpha.source(), beta.source()])?;
        job.read(&a)?.read(&x)?.accumulate(&y, beta)?;
        // SAFETY: all are entered, and their shapes fit.
        unsafe { job.run(Routine::Gemv { alpha, a: operand, x: vectors.0, beta, y: vectors.1 }) }
    }

    /// `a += alpha x yᵀ`
    pub fn ger<'x, 'a, T: Scalar>(
        &self,
        alpha: impl Factor<T>,
        x: impl Into<ArrayView<'x, T>>,
        y: impl Into<ArrayView<'x, T>>,
        a: impl Into<ArrayViewMut<'a, T>>,
    ) -> Result<()> {
        self.outer(false, alpha, x.into(), y.into(), a.into())
    }

    /// `a += alpha x yᴴ`
    pub fn gerc<'x, 'a, T: Scalar>(
        &self,
        alpha: impl Factor<T>,
        x: impl Into<ArrayView<'x, T>>,
        y: impl Into<ArrayView<'x, T>>,
        a: impl Into<ArrayViewMut<'a, T>>,
    ) -> Result<()> {
        self.outer(T::KIND.is_complex(), alpha, x.into(), y.into(), a.into())
    }

    fn outer<T: Scalar>(
        &self,
        conjugates: bool,
        alpha: impl Factor<T>,
        left: ArrayView<'_, T>,
        right: ArrayView<'_, T>,
        target: ArrayViewMut<'_, T>,
    ) -> Result<()> {
        let (x, y, a) =
            (Given::new("x", &left), Given::new("y", &right), Given::new("a", &target.0));
        if !matches!((&x.shape[..], &y.shape[..]), (&[m], &[n]) if a.shape[..] == [m, n]) {
            return Err(misfit("ger", "[m], [n] and [m, n]", &[x, y, a]));
        }
        let (vectors, (stored, is_transposed)) = ((x.vector()?, y.vector()?), a.plane()?.output());
        if is_transposed && conjugates {
            let (x, y) = (left.reshape([left.len(), 1])?, right.reshape([right.len(), 1])?);
            return self.gemm(alpha, x, adjoint(y), T::ONE, target);
        }
        let mut job = Job::new(self.0, T::KIND);
        let [alpha] = job.read(&x)?.read(&y)?.update(&a)?.factors([alpha.source()])?;
        let (x, y) = if is_transposed { (vectors.1, vectors.0) } else { vectors };
        // SAFETY: all are entered, and their shapes fit.
        unsafe { job.run(Routine::Ger { conjugates, alpha, x, y, a: stored }) }
    }

    /// Solves `a x = b` for a triangular `a`. `x` holds `b` at first.
    ///
    /// # Errors
    /// With a zero on the diagonal, reading `x` gives an error, as for [`cholesky`](Self::cholesky).
    pub fn trsv<'a, 'x, T: Scalar>(
        &self,
        triangle: Triangle,
        diagonal: Diagonal,
        a: impl Into<Matrix<'a, T>>,
        x: impl Into<ArrayViewMut<'x, T>>,
    ) -> Result<()> {
        let (matrix, target) = (a.into(), x.into().0);
        let (a, x) = (Given::of("a", &matrix), Given::new("x", &target));
        if !matches!(x.shape[..], [n] if a.shape[..] == [n, n]) {
            return Err(misfit("trsv", "[n, n] and [n]", &[a, x]));
        }
        let (vector, operand) = (x.vector()?, a.plane()?.operand());
        let Some(operand) = operand else {
            // xᵀ aᵀ = bᵀ
            let (a, x) = (
                Matrix { view: matrix.view.t(), ..matrix },
                ArrayViewMut(target.reshape([1, vector.len])?),
            );
            let other = if triangle == Triangle::Lower { Triangle::Upper } else { Triangle::Lower };
            return self.trsm(Side::Right, other, diagonal, T::ONE, a, x);
        };
        let mut job = Job::new(self.0, T::KIND);
        job.read(&a)?.update(&x)?;
        let square = triangular(operand, triangle == Triangle::Lower, diagonal);
        // SAFETY: both are entered, their shapes fit, and the square is that of its view.
        unsafe {
            job.run(Routine::Trsv { a: square, x: vector })?;
            self.check_diagonal(T::KIND, (square, a.region), x.region)
        }
    }
}

fn gemv_misfit(given: [Given<'_>; 3]) -> crate::Error {
    misfit("gemv", "[m, n], [n] and [m]", &given)
}

/// `is_lower` is said of the operand once its operation is applied.
pub(super) fn triangular(
    a: cudrive_linalg::Operand,
    is_lower: bool,
    diagonal: Diagonal,
) -> Triangular {
    let is_lower = is_lower == (a.op == cudrive_linalg::Op::AsStored);
    Triangular { a, is_lower, has_unit_diagonal: diagonal == Diagonal::Unit }
}
