//! The types that operands can have, and one type of number that holds any of their values.

use cudrive_linalg::Kind;
use half::{bf16, f16};

use super::status::{Error, Result};

pub type Number = num_complex::Complex64;

pub const ZERO: Number = Number::ZERO;
pub const ONE: Number = Number::ONE;

/// A product that stays real if both are: the usual formula makes a NaN of an infinity times `0i`.
pub fn times(a: Number, b: Number) -> Number {
    match (a.im == 0.0, b.im == 0.0) {
        (true, true) => (a.re * b.re).into(),
        _ => a * b,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
    I8,
    I32,
    I64,
}

use Element::*;

impl Element {
    /// From a `cudaDataType`.
    pub fn of(code: u32) -> Result<Self> {
        let all =
            [(0, F32), (1, F64), (2, F16), (3, I8), (4, C32), (5, C64), (10, I32), (14, Bf16)];
        let found = all.iter().find(|(known, _)| *known == code).map(|&(_, element)| element);
        found.ok_or_else(|| Error::not_supported(format!("data type {code} is not supported")))
    }

    pub fn size(self) -> usize {
        match self {
            I8 => 1,
            F16 | Bf16 => 2,
            F32 | I32 => 4,
            F64 | C32 | I64 => 8,
            C64 => 16,
        }
    }

    pub fn is_complex(self) -> bool {
        matches!(self, C32 | C64)
    }

    pub fn real(self) -> Self {
        match self {
            C32 => F32,
            C64 => F64,
            real => real,
        }
    }

    /// The type that sums of these are made in. Those of 8-bit integers are exact in `f64`.
    pub fn for_sums(self) -> (Self, Kind) {
        match self {
            F16 | Bf16 | F32 => (F32, Kind::F32),
            F64 | I8 | I32 | I64 => (F64, Kind::F64),
            C32 => (C32, Kind::C32),
            C64 => (C64, Kind::C64),
        }
    }

    /// # Safety
    /// `at` is readable for the element's size.
    pub unsafe fn load(self, at: *const u8) -> Number {
        // SAFETY: each read is of the element's size, which the caller vouches for, and needs no alignment.
        let real = |at: *const u8| unsafe {
            match self.real() {
                F16 => at.cast::<f16>().read_unaligned().to_f64(),
                Bf16 => at.cast::<bf16>().read_unaligned().to_f64(),
                F32 => at.cast::<f32>().read_unaligned().into(),
                I8 => at.cast::<i8>().read().into(),
                I32 => at.cast::<i32>().read_unaligned().into(),
                I64 => at.cast::<i64>().read_unaligned() as f64,
                F64 | C32 | C64 => at.cast::<f64>().read_unaligned(),
            }
        };
        let imaginary = self.is_complex().then(|| real(at.wrapping_add(self.size() / 2)));
        Number::new(real(at), imaginary.unwrap_or(0.0))
    }

    /// # Safety
    /// `at` is writable for the element's size.
    pub unsafe fn store(self, at: *mut u8, value: Number) {
        // SAFETY: each write is within the element's size, which the caller vouches for, and needs no alignment.
        let real = |at: *mut u8, value: f64| unsafe {
            match self.real() {
                F16 => at.cast::<f16>().write_unaligned(f16::from_f64(value)),
                Bf16 => at.cast::<bf16>().write_unaligned(bf16::from_f64(value)),
                F32 => at.cast::<f32>().write_unaligned(value as f32),
                I8 => at.cast::<i8>().write(value as i8),
                I32 => at.cast::<i32>().write_unaligned(value as i64 as i32),
                I64 => at.cast::<i64>().write_unaligned(value as i64),
                F64 | C32 | C64 => at.cast::<f64>().write_unaligned(value),
            }
        };
        real(at, value.re);
        if self.is_complex() {
            real(at.wrapping_add(self.size() / 2), value.im);
        }
    }
}
