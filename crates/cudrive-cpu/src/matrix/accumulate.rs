//! One element of a matrix product, summed as the H100's tensor cores sum it.
//!
//! They add the accumulator and a block of exact products in one step. Each term is cut off 25 bits
//! below the largest exponent among them, where a product's exponent is the sum of its factors'.
//! The sum is then truncated to f32, or rounded to nearest for f16.

use super::layout::Element;
use crate::scalar::fma::Fma;
use crate::scalar::format::{BF16, F16, F32, Format, Rounding, TF32, power_of_two};

/// Bits kept below the largest exponent.
pub(crate) const PRECISION: i32 = 25;
/// The terms are never aligned to an exponent below this.
const LOWEST_EXPONENT: i32 = -133;
/// Sentinel exponents: a zero's is never the largest, and that of an infinity or NaN always is.
const ZERO: i32 = -10_000;
const NOT_FINITE: i32 = 30_000;

/// A float, ready for multiplying.
#[derive(Clone, Copy, Debug)]
pub(super) struct Term {
    pub value: f64,
    exponent: i32,
}

impl Term {
    #[inline]
    pub fn new(element: Element, bits: u64) -> Term {
        let decode = |format: Format, bits: u64| {
            let value = format.widen(bits);
            let exponent = match value {
                0.0 => ZERO,
                _ if value.is_finite() => format.split(bits).1 + format.fraction as i32,
                _ => NOT_FINITE,
            };
            Term { value, exponent }
        };
        match element {
            Element::F16 => decode(F16, bits),
            Element::Bf16 => decode(BF16, bits),
            Element::Tf32 => decode(TF32, bits >> 13),
            _ => decode(F32, bits),
        }
    }
}

/// `addend + a · b`, as the bits of an f16 or f32 `result`.
#[inline]
pub(super) fn fused_sum(a: &[Term], b: &[Term], addend: Term, result: Element) -> u64 {
    let format = if result == Element::F16 { F16 } else { F32 };
    let pairs = || a.iter().zip(b);
    let top = pairs()
        .map(|(a, b)| a.exponent + b.exponent)
        .fold(addend.exponent, i32::max)
        .max(LOWEST_EXPONENT);
    if top > NOT_FINITE / 2 {
        return format.narrow(
            pairs().fold(addend.value, |sum, (a, b)| sum + a.value * b.value),
            Rounding::Nearest,
        );
    }
    let scale = power_of_two(PRECISION - top);
    let sum = pairs().map(|(a, b)| (a.value * b.value * scale) as i64).sum::<i64>()
        + (addend.value * scale) as i64;
    // Unlike IEEE's truncation, this one overflows to infinity.
    let overflows = sum != 0 && sum.unsigned_abs().ilog2() as i32 + top - PRECISION > F32.bias();
    let rounding = if format == F16 || overflows { Rounding::Nearest } else { Rounding::Zero };
    let bits = format.round(sum < 0, sum.unsigned_abs(), top - PRECISION, rounding);
    if format.abs(bits) == 0 { 0 } else { bits }
}

/// The same sum in f32 arithmetic, as ptxas emulates `mma.m8n8k4`, which the tensor cores no longer
/// have.
pub(super) fn chained_sum(a: &[Term], b: &[Term], addend: Term, result: Element) -> u64 {
    let chain = |start: f32, terms: std::ops::Range<usize>| {
        terms.fold(start, |sum, k| (a[k].value as f32).fma(b[k].value as f32, sum))
    };
    let (format, sum) = match result {
        Element::F16 => (F16, addend.value as f32 + chain(-0.0, 0..2) + chain(-0.0, 2..4)),
        _ => (F32, addend.value as f32 + chain(0.0, 0..4)),
    };
    format.narrow(sum.into(), Rounding::Nearest)
}

/// The value of an integer element.
#[inline]
pub(super) fn integer(element: Element, bits: u64) -> i32 {
    let spare = 32 - element.bits();
    match element {
        Element::S4 | Element::S8 => (bits << spare) as i32 >> spare,
        _ => bits as i32,
    }
}
