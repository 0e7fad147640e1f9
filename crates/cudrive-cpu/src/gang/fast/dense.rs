//! The usual matrix products, eight columns at a time, with the bits that `matrix::Product` gives.
//!
//! The product of two factors of at most 11 bits is exact in f32, and so is scaling it by a power of
//! two. So all of a sum but its last step needs only 32-bit lanes. Values for which that does not
//! hold (infinities, NaNs and extreme exponents) are left to the general handler.

use super::simd;
use crate::matrix::{Dense, Element, MAX_FACTOR, MAX_SUM, PRECISION, Words};

/// The exponent of a zero, which is never the largest.
const ZERO: i32 = -1000;
/// The largest magnitude of a factor's exponent, and of an addend's.
const FACTOR_RANGE: i32 = 50;
const ADDEND_RANGE: i32 = 2 * FACTOR_RANGE;

/// A matrix's elements, as integers or as the bits of `f32`s with their exponents.
#[repr(align(32))]
struct Decoded<const N: usize> {
    values: [u32; N],
    exponents: [i32; N],
}

/// Room for one product, which the next can use again.
#[repr(align(32))]
pub(super) struct Scratch {
    ordered: Words,
    factors: [Decoded<MAX_FACTOR>; 2],
    sums: Decoded<MAX_SUM>,
    /// For each sum, its block of products as a multiple of its last bit.
    products: [i32; MAX_SUM],
}

impl Scratch {
    pub const EMPTY: Scratch = Scratch {
        ordered: Words::ZERO,
        factors: [Decoded::EMPTY; 2],
        sums: Decoded::EMPTY,
        products: [0; MAX_SUM],
    };
}

/// The f16 that equals an `f32`.
#[inline(always)]
fn narrow_half(bits: u32) -> u16 {
    let (sign, magnitude) = (bits >> 16 & 0x8000, bits & 0x7fff_ffff);
    // Adding a half moves the bits of a subnormal f16 to the end of the fraction.
    let subnormal = (f32::from_bits(magnitude) + 0.5).to_bits() & 0x3ff;
    let normal = magnitude.wrapping_sub(112 << 23) >> 13;
    (sign | if magnitude < 113 << 23 { subnormal } else { normal }) as u16
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

impl<const N: usize> Decoded<N> {
    const EMPTY: Self = Decoded { values: [0; N], exponents: [0; N] };

    #[inline(always)]
    fn load(&mut self, element: Element, count: usize, words: &Words) {
        #[inline(always)]
        fn convert<const SIZE: usize>(
            values: &mut [u32],
            words: &Words,
            value: impl Fn([u8; SIZE]) -> u32,
        ) {
            for (own, &bytes) in values.iter_mut().zip(words.0.as_chunks().0) {
                *own = value(bytes);
            }
        }
        let (values, half) =
            (&mut self.values[..count], |bytes| u32::from(u16::from_le_bytes(bytes)));
        match element {
            Element::U8 => convert(values, words, |[byte]| byte.into()),
            Element::S8 => convert(values, words, |[byte]| byte as i8 as u32),
            Element::F16 => {
                for (own, &halves) in values.as_chunks_mut().0.iter_mut().zip(words.0.as_chunks().0)
                {
                    *own = simd::widen_halves(halves);
                }
            }
            Element::Bf16 => convert(values, words, |bytes| half(bytes) << 16),
            _ => {
                let kept = if element == Element::Tf32 { !0x1fff } else { u32::MAX };
                convert(values, words, |bytes| u32::from_le_bytes(bytes) & kept)
            }
        }
    }

    /// The largest exponent of floats, or more if all are tiny. `None` if one is outside `range`.
    #[inline(always)]
    fn largest_exponent(&self, element: Element, count: usize, range: i32) -> Option<i32> {
        let (mut least, mut most) = (u32::MAX, 0);
        for &bits in &self.values[..count] {
            // Taking one off makes a zero the greatest.
            (least, most) = (least.min((bits << 1).wrapping_sub(1)), most.max(bits << 1));
        }
        let [least, most] = [least.saturating_add(1), most].map(|bits| (bits >> 24) as i32 - 127);
        (least >= -range && most <= limit(element, range)).then_some(most.max(floor(element)))
    }

    #[inline(always)]
    fn find_exponents(&mut self, element: Element, count: usize) {
        let floor = floor(element);
        for (exponent, &bits) in self.exponents.iter_mut().zip(&self.values[..count]) {
            let own = ((bits >> 23 & 0xff) as i32).wrapping_sub(127).max(floor);
            *exponent = if bits << 1 == 0 { ZERO } else { own };
        }
    }
}

/// The exponent of a subnormal number.
#[inline(always)]
fn floor(element: Element) -> i32 {
    if element == Element::F16 { -14 } else { -126 }
}

/// The largest exponent within `range` that a finite number has.
#[inline(always)]
fn limit(element: Element, range: i32) -> i32 {
    if element == Element::F16 { 15 } else { range }
}

/// Turns the registers of C into those of D. `None`, with those unchanged, if some value is out of
/// its range.
#[inline(always)]
pub(super) fn multiply(
    plan: &Dense,
    fragments: &mut [Words; 3],
    scratch: &mut Scratch,
) -> Option<()> {
    let (&Dense { m, n, k, elements, .. }, mut largest) = (plan, 0);
    for (index, count) in [m * k, k * n].into_iter().enumerate() {
        plan.loads[index].apply(&fragments[index], &mut scratch.ordered);
        scratch.factors[index].load(elements[index], count, &scratch.ordered);
        if elements[2] != Element::S32 {
            largest +=
                scratch.factors[index].largest_exponent(elements[index], count, FACTOR_RANGE)?;
        }
    }
    plan.loads[2].apply(&fragments[2], &mut scratch.ordered);
    scratch.sums.load(elements[2], m * n, &scratch.ordered);
    if elements[2] == Element::S32 {
        add_integers(plan, scratch);
    } else {
        for first in (0..k).step_by(plan.block) {
            scratch.sums.largest_exponent(elements[2], m * n, ADDEND_RANGE)?;
            scratch.sums.find_exponents(elements[2], m * n);
            // In a long sum the addend is usually the largest term.
            let bound = largest.max(-ADDEND_RANGE);
            if scratch.sums.exponents[..m * n].iter().fold(bound, |least, &own| least.min(own))
                < bound
            {
                scratch.factors[0].find_exponents(elements[0], m * k);
                scratch.factors[1].find_exponents(elements[1], k * n);
            }
            match plan.block {
                4 => add_products::<4>(plan, scratch, first, bound),
                8 => add_products::<8>(plan, scratch, first, bound),
                _ => add_products::<16>(plan, scratch, first, bound),
            }
            round_sums(elements[2], m * n, scratch);
        }
    }
    let (values, bytes) = (&scratch.sums.values[..m * n], &mut scratch.ordered.0);
    if elements[2] == Element::F16 {
        let mut most = 0;
        for (bytes, &value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
            (*bytes, most) = (narrow_half(value).to_le_bytes(), (value << 1).max(most));
        }
        (most < power_of_two(16).to_bits() << 1).then_some(())?;
    } else {
        for (bytes, &value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
            *bytes = value.to_le_bytes();
        }
    }
    plan.store.apply(&scratch.ordered, &mut fragments[2]);
    Some(())
}

#[inline(always)]
fn add_integers(&Dense { m, n, k, saturate, .. }: &Dense, scratch: &mut Scratch) {
    let Scratch { factors: [a, b], sums, products, .. } = scratch;
    let mut runs = products.as_chunks_mut().0.iter_mut();
    for row in a.values[..m * k].chunks_exact(k) {
        for (strip, run) in b.values[..k * n].as_chunks().0.chunks_exact(k).zip(&mut runs) {
            *run =
                row.iter().zip(strip).fold([0; 8], |sums, (&a, &b)| simd::add_products(sums, a, b));
        }
    }
    for (sum, product) in sums.values[..m * n].iter_mut().zip(products) {
        let (wrapped, saturated) =
            (product.wrapping_add(*sum as i32), product.saturating_add(*sum as i32));
        *sum = if saturate { saturated } else { wrapped } as u32;
    }
}

/// Sums the block of products from `first` on, each cut off as in `matrix`'s `fused_sum`, and leaves
/// the exponent that they are aligned to in place of the addend's. No product's exceeds `largest`.
#[inline(always)]
fn add_products<const BLOCK: usize>(
    &Dense { m, n, k, .. }: &Dense,
    scratch: &mut Scratch,
    first: usize,
    largest: i32,
) {
    #[inline(always)]
    fn block_at<T, const BLOCK: usize>(all: &[T], first: usize) -> &[T; BLOCK] {
        all[first..].first_chunk().expect("the plan's factors fit")
    }
    let Scratch { factors: [a, b], sums, products, .. } = scratch;
    let mut runs = products.as_chunks_mut().0.iter_mut().zip(sums.exponents.as_chunks_mut().0);
    for row in (first..m * k).step_by(k) {
        for (strip, (run, top)) in (first..n / 8 * k).step_by(k).zip(&mut runs) {
            if simd::any_below(*top, largest) {
                let (own, others) = (
                    block_at::<_, BLOCK>(&a.exponents, row),
                    block_at::<_, BLOCK>(b.exponents.as_chunks().0, strip),
                );
                let mut most = simd::max_of_sums(*top, -ADDEND_RANGE, [0; 8]);
                for term in 0..BLOCK {
                    most = simd::max_of_sums(most, own[term], others[term]);
                }
                *top = most;
            }
            let (own, others) = (
                block_at::<_, BLOCK>(&a.values, row),
                block_at::<_, BLOCK>(b.values.as_chunks().0, strip),
            );
            let (scales, mut sum) = (simd::powers_below(PRECISION, *top), [0; 8]);
            for term in 0..BLOCK {
                sum = simd::add_scaled_products(sum, own[term], others[term], scales);
            }
            *run = sum;
        }
    }
}

/// Adds the products to the sums, and rounds those as the tensor cores do.
#[inline(always)]
fn round_sums(element: Element, count: usize, scratch: &mut Scratch) {
    let Scratch { sums: Decoded { values, exponents }, products, .. } = scratch;
    let exact = |sum: u32, top: i32, products: i32| {
        let addend = (f32::from_bits(sum) * power_of_two(PRECISION.wrapping_sub(top))).trunc();
        let unit = power_of_two(top.wrapping_sub(PRECISION));
        (f64::from(products) + f64::from(addend)) * f64::from(unit)
    };
    let all = values[..count].iter_mut().zip(&exponents[..count]).zip(&products[..count]);
    if element == Element::F16 {
        for ((sum, &top), &products) in all {
            // Adding a number whose last bit is an f16's rounds to that bit.
            let exact = exact(*sum, top, products);
            let power = f64::from_bits(exact.to_bits() & 0x7ff << 52);
            let shift =
                if power < 1.0 / 16384.0 { 1.0 / 16384.0 } else { power } * (3_u64 << 41) as f64;
            *sum = ((exact + shift - shift) as f32).to_bits();
        }
    } else {
        for ((sum, &top), &products) in all {
            let truncated = exact(*sum, top, products).to_bits() & u64::MAX << 29;
            *sum = (f64::from_bits(truncated) as f32).to_bits();
        }
    }
}
