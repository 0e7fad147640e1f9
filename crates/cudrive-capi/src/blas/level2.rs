//! Routines on a matrix and vectors, each as the routine on matrices that has a vector for a column.

use super::batch::Place;
use super::element::Element::{self, *};
use super::element::{ONE, ZERO};
use super::handle::{Handle, Scalar};
use super::level3::{rank_update, triangle};
use super::matrix::{Address, Operation, Shape, is_first, size};
use super::stage::Stage;
use super::status::{Error, Result};

fn vector(element: Element, len: usize, (name, step): (&str, i64)) -> Result<Shape> {
    match step {
        0 => Err(Error::invalid(format!("{name} is 0"))),
        _ => Ok(Shape::vector(element, len, step)),
    }
}

/// Each operand comes with its pitch or its step.
fn gemv(
    handle: Handle,
    (of, trans, m, n): (Element, u32, i64, i64),
    [alpha, beta]: [Address; 2],
    [(a, lda), (x, incx), (y, incy)]: [(Place, i64); 3],
    count: i64,
) -> Result {
    let stored = Shape::matrix(of, [size("m", m)?, size("n", n)?], ("lda", lda))?;
    let (shape, count) = (stored.after(Operation::of(trans)?), size("batchCount", count)?);
    let x = (x, vector(of, shape.columns, ("incx", incx))?);
    let y = (y, vector(of, shape.rows, ("incy", incy))?);
    if shape.is_empty() {
        return Ok(());
    }
    let (alpha, beta) = (handle.scalar("alpha", alpha, of)?, handle.scalar("beta", beta, of)?);
    handle.submit_batch(count, [(a, shape), x, y], 1, move |[a, x, y]| {
        Stage::new(of).multiply(alpha.get(), a, x, beta.get(), y);
    })
}

routine! {
    "Sgemv_v2": F32, "Dgemv_v2": F64, "Cgemv_v2": C32, "Zgemv_v2": C64; handle, of => Element,
    (trans: u32, m: Int, n: Int, alpha: Address, a: Address, lda: Int, x: Address, incx: Int,
     beta: Address, y: Address, incy: Int) {
        let operands = [(a, lda), (x, incx), (y, incy)].map(|(at, step)| (Place::single(at), step));
        gemv(handle, (of, trans, m, n), [alpha, beta], operands, 1)
    }
}

routine! {
    "SgemvBatched": F32, "DgemvBatched": F64, "CgemvBatched": C32, "ZgemvBatched": C64; handle, of => Element,
    (trans: u32, m: Int, n: Int, alpha: Address, a: Address, lda: Int, x: Address, incx: Int,
     beta: Address, y: Address, incy: Int, count: Int) {
        let operands = [(a, lda), (x, incx), (y, incy)].map(|(at, step)| (Place::Listed(at), step));
        gemv(handle, (of, trans, m, n), [alpha, beta], operands, count)
    }
}

routine! {
    "SgemvStridedBatched": F32, "DgemvStridedBatched": F64, "CgemvStridedBatched": C32,
    "ZgemvStridedBatched": C64; handle, of => Element,
    (trans: u32, m: Int, n: Int, alpha: Address, a: Address, lda: Int, stride_a: i64,
     x: Address, incx: Int, stride_x: i64, beta: Address, y: Address, incy: Int, stride_y: i64, count: Int) {
        let operands = [(a, lda, stride_a), (x, incx, stride_x), (y, incy, stride_y)]
            .map(|(at, step, stride)| (Place::Strided(at, stride), step));
        gemv(handle, (of, trans, m, n), [alpha, beta], operands, count)
    }
}

routine! {
    "Ssymv_v2": (F32, false), "Dsymv_v2": (F64, false), "Csymv_v2": (C32, false), "Zsymv_v2": (C64, false),
    "Chemv_v2": (C32, true), "Zhemv_v2": (C64, true); handle, (of, is_hermitian) => (Element, bool),
    (uplo: u32, n: Int, alpha: Address, a: Address, lda: Int, x: Address, incx: Int,
     beta: Address, y: Address, incy: Int) {
        let (is_lower, n) = (is_first("uplo", uplo)?, size("n", n)?);
        let a = Shape::matrix(of, [n, n], ("lda", lda))?.at(a)?;
        let (x, y) = (vector(of, n, ("incx", incx))?.at(x)?, vector(of, n, ("incy", incy))?.at(y)?);
        let (alpha, beta) = (handle.scalar("alpha", alpha, of)?, handle.scalar("beta", beta, of)?);
        handle.submit(move || {
            let mut stage = Stage::new(of);
            let a = stage.whole_symmetric(a, is_lower, is_hermitian);
            stage.multiply(alpha.get(), a, x, beta.get(), y);
            [y]
        })
    }
}

routine! {
    "Strmv_v2": (F32, false), "Dtrmv_v2": (F64, false), "Ctrmv_v2": (C32, false), "Ztrmv_v2": (C64, false),
    "Strsv_v2": (F32, true), "Dtrsv_v2": (F64, true), "Ctrsv_v2": (C32, true), "Ztrsv_v2": (C64, true);
    handle, (of, solves) => (Element, bool),
    (uplo: u32, trans: u32, diag: u32, n: Int, a: Address, lda: Int, x: Address, incx: Int) {
        let (n, operation) = (size("n", n)?, Operation::of(trans)?);
        let triangle = triangle(uplo, operation, diag)?;
        let a = Shape::operand(of, operation, [n, n], ("lda", lda))?.at(a)?;
        let x = vector(of, n, ("incx", incx))?.at(x)?;
        handle.submit(move || {
            let mut stage = Stage::new(of);
            if solves {
                stage.solve(true, ONE, (a, triangle), x);
            } else {
                let a = stage.whole_triangular(a, triangle);
                stage.multiply(ONE, a, x, ZERO, x);
            }
            [x]
        })
    }
}

routine! {
    "Sger_v2": (F32, false), "Dger_v2": (F64, false), "Cgeru_v2": (C32, false), "Zgeru_v2": (C64, false),
    "Cgerc_v2": (C32, true), "Zgerc_v2": (C64, true); handle, (of, conjugates) => (Element, bool),
    (m: Int, n: Int, alpha: Address, x: Address, incx: Int, y: Address, incy: Int, a: Address, lda: Int) {
        let (m, n) = (size("m", m)?, size("n", n)?);
        let (x, y) = (vector(of, m, ("incx", incx))?.at(x)?, vector(of, n, ("incy", incy))?.at(y)?);
        let a = Shape::matrix(of, [m, n], ("lda", lda))?.at(a)?;
        let row = if conjugates { y.conjugate() } else { y }.after(Operation::Transpose);
        let alpha = handle.scalar("alpha", alpha, of)?;
        handle.submit(move || {
            Stage::new(of).multiply(alpha.get(), x, row, ONE, a);
            [a]
        })
    }
}

routine! {
    "Ssyr_v2": (F32, false), "Dsyr_v2": (F64, false), "Csyr_v2": (C32, false), "Zsyr_v2": (C64, false),
    "Cher_v2": (C32, true), "Zher_v2": (C64, true); handle, (of, is_hermitian) => (Element, bool),
    (uplo: u32, n: Int, alpha: Address, x: Address, incx: Int, a: Address, lda: Int) {
        let (is_lower, n) = (is_first("uplo", uplo)?, size("n", n)?);
        let x = vector(of, n, ("incx", incx))?.at(x)?;
        let a = Shape::matrix(of, [n, n], ("lda", lda))?.at(a)?;
        let alpha = handle.scalar("alpha", alpha, if is_hermitian { of.real() } else { of })?;
        rank_update(handle, (is_hermitian, is_lower), [alpha, Scalar::Host(ONE)], x, a)
    }
}
