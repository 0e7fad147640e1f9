//! Routines on vectors. As in BLAS, a length below 1 is no error, and means that there is nothing to do.

use cudrive_linalg::Routine;

use super::element::Element::{self, *};
use super::element::{ZERO, times};
use super::handle::Handle;
use super::matrix::{Address, Shape, View};
use super::stage::Stage;
use super::status::Result;

/// A vector's type, pointer and step.
type Vector = (Element, Address, i64);

fn vector(n: i64, (element, address, step): Vector) -> Result<View> {
    Shape::vector(element, n.max(0) as usize, step).at(address)
}

/// For the routines of one vector, to which a step below 1 makes it empty.
fn forwards(n: i64, x: Vector) -> Result<View> {
    vector(if x.2 > 0 { n } else { 0 }, x)
}

fn axpy(handle: Handle, n: i64, alpha: (Element, Address), x: Vector, y: Vector) -> Result {
    if n <= 0 {
        return Ok(());
    }
    let (alpha, x, y) = (handle.scalar("alpha", alpha.1, alpha.0)?, vector(n, x)?, vector(n, y)?);
    handle.submit(move || {
        let mut stage = Stage::new(y.element);
        let (to, x, alpha) = (stage.output_vector(y), stage.vector(x), stage.factor(alpha.get()));
        stage.run(Routine::Axpy { alpha, x, y: to });
        [y]
    })
}

routine! {
    "Saxpy_v2": F32, "Daxpy_v2": F64, "Caxpy_v2": C32, "Zaxpy_v2": C64; handle, of => Element,
    (n: Int, alpha: Address, x: Address, incx: Int, y: Address, incy: Int) {
        axpy(handle, n, (of, alpha), (of, x, incx), (of, y, incy))
    }
}

routine! {
    "AxpyEx": (); handle, () => (),
    (n: Int, alpha: Address, alpha_type: u32, x: Address, x_type: u32, incx: Int,
     y: Address, y_type: u32, incy: Int, _execution_type: u32) {
        let (x, y) = ((Element::of(x_type)?, x, incx), (Element::of(y_type)?, y, incy));
        axpy(handle, n, (Element::of(alpha_type)?, alpha), x, y)
    }
}

fn scal(handle: Handle, n: i64, alpha: (Element, Address), x: Vector) -> Result {
    let x = forwards(n, x)?;
    if x.is_empty() {
        return Ok(());
    }
    let alpha = handle.scalar("alpha", alpha.1, alpha.0)?;
    handle.submit(move || {
        let mut stage = Stage::new(x.element);
        let routine = Routine::Scal { x: stage.output_vector(x), alpha: stage.factor(alpha.get()) };
        stage.run(routine);
        [x]
    })
}

routine! {
    "Sscal_v2": (F32, F32), "Dscal_v2": (F64, F64), "Cscal_v2": (C32, C32), "Zscal_v2": (C64, C64),
    "Csscal_v2": (C32, F32), "Zdscal_v2": (C64, F64); handle, (of, factor) => (Element, Element),
    (n: Int, alpha: Address, x: Address, incx: Int) {
        scal(handle, n, (factor, alpha), (of, x, incx))
    }
}

routine! {
    "ScalEx": (); handle, () => (),
    (n: Int, alpha: Address, alpha_type: u32, x: Address, x_type: u32, incx: Int, _execution_type: u32) {
        scal(handle, n, (Element::of(alpha_type)?, alpha), (Element::of(x_type)?, x, incx))
    }
}

/// Copies the bits of `x` to `y`, and if it `swaps`, those of `y` to `x`.
fn exchange(handle: Handle, swaps: bool, n: i64, x: Vector, y: Vector) -> Result {
    let (x, y) = (vector(n, x)?, vector(n, y)?);
    handle.submit(move || {
        for index in 0..x.rows {
            if x.element != y.element {
                let (from, to) = (x.get(index, 0), y.get(index, 0));
                y.set(index, 0, from);
                swaps.then(|| x.set(index, 0, to));
                continue;
            }
            let (from, to, size) = (x.pointer(index, 0), y.pointer(index, 0), x.element.size());
            // SAFETY: both are elements of that size in views, and these functions allow them to overlap.
            unsafe {
                match swaps {
                    true => (0..size).for_each(|byte| from.add(byte).swap(to.add(byte))),
                    false => from.copy_to(to, size),
                }
            }
        }
        [y].into_iter().chain(swaps.then_some(x))
    })
}

routine! {
    "Scopy_v2": (F32, false), "Dcopy_v2": (F64, false), "Ccopy_v2": (C32, false), "Zcopy_v2": (C64, false),
    "Sswap_v2": (F32, true), "Dswap_v2": (F64, true), "Cswap_v2": (C32, true), "Zswap_v2": (C64, true);
    handle, (of, swaps) => (Element, bool),
    (n: Int, x: Address, incx: Int, y: Address, incy: Int) {
        exchange(handle, swaps, n, (of, x, incx), (of, y, incy))
    }
}

routine! {
    "CopyEx": false, "SwapEx": true; handle, swaps => bool,
    (n: Int, x: Address, x_type: u32, incx: Int, y: Address, y_type: u32, incy: Int) {
        exchange(handle, swaps, n, (Element::of(x_type)?, x, incx), (Element::of(y_type)?, y, incy))
    }
}

routine! {
    "Srot_v2": (F32, F32), "Drot_v2": (F64, F64), "Crot_v2": (C32, C32), "Zrot_v2": (C64, C64),
    "Csrot_v2": (C32, F32), "Zdrot_v2": (C64, F64); handle, (of, sine) => (Element, Element),
    (n: Int, x: Address, incx: Int, y: Address, incy: Int, c: Address, s: Address) {
        let (x, y) = (vector(n, (of, x, incx))?, vector(n, (of, y, incy))?);
        let (c, s) = (handle.scalar("c", c, of.real())?, handle.scalar("s", s, sine)?);
        handle.submit(move || {
            let (c, s) = (c.get(), s.get());
            for index in 0..x.rows {
                let (u, v) = (x.get(index, 0), y.get(index, 0));
                x.set(index, 0, times(c, u) + times(s, v));
                y.set(index, 0, times(c, v) - times(s.conj(), u));
            }
            [x, y]
        })
    }
}

fn dot(
    handle: Handle,
    conjugates: bool,
    n: i64,
    [x, y]: [Vector; 2],
    to: (Address, Element),
) -> Result {
    let (x, y) = (vector(n, x)?, vector(n, y)?);
    handle.reduce(to, move |to| {
        if x.is_empty() {
            return to.set(0, 0, ZERO);
        }
        let mut stage = Stage::new(x.element);
        let result = stage.result(to, x.element.for_sums().0);
        let routine = Routine::Dot { conjugates, x: stage.vector(x), y: stage.vector(y), result };
        stage.run(routine);
    })
}

routine! {
    "Sdot_v2": (F32, false), "Ddot_v2": (F64, false), "Cdotu_v2": (C32, false), "Zdotu_v2": (C64, false),
    "Cdotc_v2": (C32, true), "Zdotc_v2": (C64, true); handle, (of, conjugates) => (Element, bool),
    (n: Int, x: Address, incx: Int, y: Address, incy: Int, result: Address) {
        dot(handle, conjugates, n, [(of, x, incx), (of, y, incy)], (result, of))
    }
}

routine! {
    "DotEx": false, "DotcEx": true; handle, conjugates => bool,
    (n: Int, x: Address, x_type: u32, incx: Int, y: Address, y_type: u32, incy: Int,
     result: Address, result_type: u32, _execution_type: u32) {
        let vectors = [(Element::of(x_type)?, x, incx), (Element::of(y_type)?, y, incy)];
        dot(handle, conjugates, n, vectors, (result, Element::of(result_type)?))
    }
}

#[derive(Clone, Copy)]
enum Fold {
    Norm,
    Sum,
    Greatest,
    Least,
}

use Fold::*;

fn fold(handle: Handle, fold: Fold, n: i64, x: Vector, to: (Address, Element)) -> Result {
    let x = forwards(n, x)?;
    handle.reduce(to, move |to| {
        if x.is_empty() {
            return to.set(0, 0, ZERO);
        }
        let (mut stage, real) = (Stage::new(x.element), x.element.for_sums().0.real());
        let routine = match fold {
            Norm => Routine::Nrm2 { result: stage.result(to, real), x: stage.vector(x) },
            Sum => Routine::Asum { result: stage.result(to, real), x: stage.vector(x) },
            Greatest => Routine::Iamax { result: stage.result(to, I64), x: stage.vector(x) },
            Least => {
                let size = |index| x.get(index, 0).l1_norm();
                let first =
                    (1..x.rows).fold(0, |best, it| if size(it) < size(best) { it } else { best });
                return to.set(0, 0, (first as f64 + 1.0).into());
            }
        };
        stage.run(routine);
    })
}

routine! {
    "Snrm2_v2": (F32, Norm), "Dnrm2_v2": (F64, Norm), "Scnrm2_v2": (C32, Norm), "Dznrm2_v2": (C64, Norm),
    "Sasum_v2": (F32, Sum), "Dasum_v2": (F64, Sum), "Scasum_v2": (C32, Sum), "Dzasum_v2": (C64, Sum);
    handle, (of, which) => (Element, Fold),
    (n: Int, x: Address, incx: Int, result: Address) {
        fold(handle, which, n, (of, x, incx), (result, of.real()))
    }
}

routine! {
    "Nrm2Ex": Norm, "AsumEx": Sum; handle, which => Fold,
    (n: Int, x: Address, x_type: u32, incx: Int, result: Address, result_type: u32, _execution_type: u32) {
        fold(handle, which, n, (Element::of(x_type)?, x, incx), (result, Element::of(result_type)?))
    }
}

routine! {
    "Isamax_v2": (F32, Greatest), "Idamax_v2": (F64, Greatest), "Icamax_v2": (C32, Greatest),
    "Izamax_v2": (C64, Greatest), "Isamin_v2": (F32, Least), "Idamin_v2": (F64, Least),
    "Icamin_v2": (C32, Least), "Izamin_v2": (C64, Least); handle, (of, which) => (Element, Fold),
    (n: Int, x: Address, incx: Int, result: Address) {
        fold(handle, which, n, (of, x, incx), (result, handle.int()))
    }
}

routine! {
    "IamaxEx": Greatest, "IaminEx": Least; handle, which => Fold,
    (n: Int, x: Address, x_type: u32, incx: Int, result: Address) {
        fold(handle, which, n, (Element::of(x_type)?, x, incx), (result, handle.int()))
    }
}
