//! LU factorisations of many small matrices, and the solutions and inverses that they give.

use super::batch::Place;
use super::element::Element::{self, *};
use super::element::{Number, ONE, ZERO, times};
use super::handle::on_host;
use super::matrix::{Address, Operation, Shape, View, size};
use super::stage::{Stage, Triangle};

const LOWER: Triangle = Triangle { is_lower: true, has_unit_diagonal: true };
const UPPER: Triangle = Triangle { is_lower: false, has_unit_diagonal: false };

/// The row that each step swapped in, counted from 1. A null pointer asks for no pivoting.
fn pivots(address: Address, n: usize) -> (Place, Shape) {
    (Place::Strided(address, n as i64), Shape::vector(I32, if address == 0 { 0 } else { n }, 1))
}

fn infos(address: Address) -> (Place, Shape) {
    (Place::Strided(address, 1), Shape::vector(I32, 1, 1))
}

fn integer(value: usize) -> Number {
    (value as f64).into()
}

fn swap_rows(a: View, one: usize, other: usize) {
    for column in 0..a.columns {
        let kept = a.get(one, column);
        a.set(one, column, a.get(other, column));
        a.set(other, column, kept);
    }
}

/// The number of the first zero on the diagonal, counted from 1, or else 0.
fn first_zero(a: View) -> Number {
    integer((0..a.rows).position(|it| a.get(it, it) == ZERO).map_or(0, |it| it + 1))
}

fn factorise(a: View, pivots: View) {
    for step in 0..a.rows {
        if !pivots.is_empty() {
            let size = |row| a.get(row, step).l1_norm();
            let best =
                (step..a.rows).fold(step, |best, it| if size(it) > size(best) { it } else { best });
            pivots.set(step, 0, integer(best + 1));
            swap_rows(a, step, best);
        }
        let pivot = a.get(step, step);
        for row in (step + 1..a.rows).filter(|_| pivot != ZERO) {
            let below = a.get(row, step);
            a.set(row, step, if pivot.im == 0.0 { below / pivot.re } else { below.fdiv(pivot) });
            let factor = a.get(row, step);
            for column in step + 1..a.columns {
                a.set(row, column, a.get(row, column) - times(factor, a.get(step, column)));
            }
        }
    }
}

/// Replaces `b` with the solution for the matrix whose factors are `lu`, with `operation` applied.
fn solve(lu: View, pivots: View, operation: Operation, b: View) {
    let swap = |step| {
        let other = (pivots.get(step, 0).re as usize).wrapping_sub(1);
        (other < b.rows).then(|| swap_rows(b, step, other));
    };
    let solve =
        |triangle| Stage::new(b.element).solve(true, ONE, (lu.after(operation), triangle), b);
    if operation == Operation::None {
        (0..pivots.rows).for_each(swap);
        [LOWER, UPPER].into_iter().for_each(solve);
    } else {
        [UPPER, LOWER].into_iter().for_each(|it| solve(Triangle { is_lower: !it.is_lower, ..it }));
        (0..pivots.rows).rev().for_each(swap);
    }
}

routine! {
    "SgetrfBatched": F32, "DgetrfBatched": F64, "CgetrfBatched": C32, "ZgetrfBatched": C64; handle, of => Element,
    (n: Int, a: Address, lda: Int, p: Address, info: Address, count: Int) {
        let n = size("n", n)?;
        let a = (Place::Listed(a), Shape::matrix(of, [n, n], ("lda", lda))?);
        handle.submit_batch(size("batchSize", count)?, [a, pivots(p, n), infos(info)], 3, |[a, pivots, info]| {
            factorise(a, pivots);
            info.set(0, 0, first_zero(a));
        })
    }
}

routine! {
    "SgetrsBatched": F32, "DgetrsBatched": F64, "CgetrsBatched": C32, "ZgetrsBatched": C64; handle, of => Element,
    (trans: u32, n: Int, nrhs: Int, a: Address, lda: Int, p: Address, b: Address, ldb: Int, info: Address, count: Int) {
        let (operation, n) = (Operation::of(trans)?, size("n", n)?);
        let a = (Place::Listed(a), Shape::matrix(of, [n, n], ("lda", lda))?);
        let b = (Place::Listed(b), Shape::matrix(of, [n, size("nrhs", nrhs)?], ("ldb", ldb))?);
        on_host("info", info, I32, 1)?.set(0, 0, ZERO);
        handle.submit_batch(size("batchSize", count)?, [a, pivots(p, n), b], 1, move |[a, pivots, b]| {
            solve(a, pivots, operation, b);
        })
    }
}

routine! {
    "SgetriBatched": F32, "DgetriBatched": F64, "CgetriBatched": C32, "ZgetriBatched": C64; handle, of => Element,
    (n: Int, a: Address, lda: Int, p: Address, c: Address, ldc: Int, info: Address, count: Int) {
        let n = size("n", n)?;
        let a = (Place::Listed(a), Shape::matrix(of, [n, n], ("lda", lda))?);
        let c = (Place::Listed(c), Shape::matrix(of, [n, n], ("ldc", ldc))?);
        let operands = [a, pivots(p, n), c, infos(info)];
        handle.submit_batch(size("batchSize", count)?, operands, 2, |[a, pivots, c, info]| {
            info.set(0, 0, first_zero(a));
            c.fill_with(|row, column| if row == column { ONE } else { ZERO });
            solve(a, pivots, Operation::None, c);
        })
    }
}
