//! Long `f32` sums of equal terms, where a running total would round the same way each time.

use cudrive::array::{Array, ArrayOps, ArrayView, iota};
use cudrive::blas::{Diagonal, Scalar, Triangle};
use cudrive::{Complex, Context, Stream, f16};
use cudrive_testkit::{Case, Outcome, cases};

pub fn cases() -> Vec<Case> {
    cases! {
        cpu: long_real_sums, long_complex_sums, a_long_sum_of_halves, large_triangles, long_norms_keep_their_range;
    }
}

/// Lengths that take the most partial sums of one level, and two levels. A running total of either is
/// off by more than 1e-4.
const LENGTHS: [usize; 2] = [131_000, 140_001];

#[track_caller]
fn all_near<T: Into<Complex<f32>>>(found: impl IntoIterator<Item = T>, expected: f32) {
    for found in found.into_iter().map(T::into) {
        assert!((found / expected - 1.0).norm() < 2e-5, "{found} is not {expected}");
    }
}

fn long_sums<T>(stream: &Stream, len: usize) -> Outcome
where
    T: Scalar<Real = f32> + From<f32> + Into<Complex<f32>>,
{
    let (blas, [zero, tenth, one]) = (stream.blas(), [0.0, 0.1, 1.0].map(T::from));
    let (sum, squares) = (0.1 * len as f32, 0.01 * len as f32);
    let (tall, wide) =
        (Array::full(stream, [len, 2], tenth)?, Array::full(stream, [2, len], tenth)?);
    let layouts: [ArrayView<'_, T>; 2] = [tall.t(), wide.view()];
    for a in layouts {
        let x = a.slice(0)?;
        all_near(blas.nrm2(x)?.to_vec(stream)?, squares.sqrt());
        all_near(blas.asum(x)?.to_vec(stream)?, sum);
        let mut c = Array::zeros(stream, [2, 2])?;
        blas.syrk(Triangle::Lower, one, a, zero, &mut c)?;
        blas.herk(Triangle::Upper, 1.0, a, 0.0, &mut c)?;
        all_near(c.to_vec(stream)?, squares);
        for b in layouts {
            all_near(blas.dotc(x, b.slice(1)?)?.to_vec(stream)?, squares);
            all_near(blas.matmul(a, b.t())?.to_vec(stream)?, squares);
            let mut y = Array::full(stream, 2, T::from(squares))?;
            blas.gemv(T::from(3.0), a, b.slice(1)?, T::from(-1.0), &mut y)?;
            all_near(y.to_vec(stream)?, 2.0 * squares);
        }
    }
    Ok(())
}

fn long_real_sums(context: &Context) -> Outcome {
    LENGTHS.into_iter().try_for_each(|len| long_sums::<f32>(&context.stream()?, len))
}

fn long_complex_sums(context: &Context) -> Outcome {
    LENGTHS.into_iter().try_for_each(|len| long_sums::<Complex<f32>>(&context.stream()?, len))
}

fn a_long_sum_of_halves(context: &Context) -> Outcome {
    let (stream, tenth, len) = (context.stream()?, f16::from_f32(0.1), 400_001);
    let row = Array::full(&stream, [1, len], tenth)?;
    let square = stream.blas().matmul(&row, row.t())?.item(&stream)?;
    assert_eq!(square, f16::from_f64(tenth.to_f64().powi(2) * len as f64));
    Ok(())
}

/// These are split into blocks.
fn large_triangles(context: &Context) -> Outcome {
    let (stream, n) = (context.stream()?, 1100);
    let (blas, a) = (stream.blas(), Array::full(&stream, [n, n], 0.1_f32)?);
    for triangle in [Triangle::Lower, Triangle::Upper] {
        let terms = |row| if triangle == Triangle::Lower { row + 1 } else { n - row };
        let sums = Vec::from_iter((0..n).map(|row| 0.1 * terms(row) as f32));
        let mut x = Array::from_slice(&stream, n, &sums)?;
        blas.trsv(triangle, Diagonal::Stored, &a, &mut x)?;
        assert!(x.to_vec(&stream)?.iter().all(|x| (x - 1.0).abs() < 0.01));
    }
    let (n, mut c) = (150, Array::full(&stream, [150, 150], -1.0_f32)?);
    blas.syrk(Triangle::Lower, 1.0, &iota([n, 1]).cast::<f32>().eval(&stream)?, 2.0, &mut c)?;
    let expected = (0..n * n).map(|at| (at / n, at % n));
    let expected = expected.map(|(i, j)| if j <= i { (i * j) as f32 - 2.0 } else { -1.0 });
    assert!(c.to_vec(&stream)?.into_iter().eq(expected));
    Ok(())
}

fn long_norms_keep_their_range(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let norm = |value: f32| {
        let table = Array::full(&stream, [2500, 2], value)?;
        stream.blas().nrm2(table.slice((.., 0))?)?.item(&stream)
    };
    for value in [1e-40, 1e-36, 1e-25, 1e25, 1e36] {
        all_near([norm(value)? / value], 50.0);
    }
    assert_eq!([norm(0.0)?, norm(f32::INFINITY)?], [0.0, f32::INFINITY]);
    assert!(norm(f32::NAN)?.is_nan());
    Ok(())
}
