//! Scalars from text. A number becomes a value only of a type that can hold it.

use std::ops::RangeInclusive;

use cudrive::ScalarType::{self, *};
use cudrive::{Args, ParameterInfo, ParameterKind};
use half::{bf16, f16};

use crate::array::with_element;
use crate::console;
use crate::failure::Result;

/// A value's little-endian bytes, with its type unless it is a struct.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scalar {
    element: Option<ScalarType>,
    bytes: Vec<u8>,
    /// The value of an integer as it was written.
    written: Option<i128>,
}

/// Whether `text` is a number: decimal, hexadecimal, `inf`, `nan`, `true` or `false`.
pub fn is_number(text: &str) -> bool {
    float(text).is_some()
}

/// The value of text in an integer's notation.
fn integer(text: &str) -> Option<i128> {
    match (text, text.split_once("0x").or(text.split_once("0X"))) {
        ("true", _) => Some(1),
        ("false", _) => Some(0),
        (_, Some((sign @ ("" | "-" | "+"), digits))) if !digits.starts_with(['-', '+']) => {
            i128::from_str_radix(&format!("{sign}{digits}"), 16).ok()
        }
        _ => text.parse().ok(),
    }
}

fn float(text: &str) -> Option<f64> {
    without_suffix(text).parse().ok().or(integer(text).map(|value| value as f64))
}

/// `2.5` for C's `2.5f`.
fn without_suffix(text: &str) -> &str {
    text.strip_suffix('f').filter(|rest| rest.contains('.')).unwrap_or(text)
}

/// The value of an integer, or of a float such as `1e6` that is surely an integer exactly.
fn whole(text: &str) -> Option<i128> {
    let is_exact = |value: &f64| {
        value.fract() == 0.0 && value.abs() < 2_f64.powi(53) && (*value != 0.0 || is_zero(text))
    };
    integer(text).or(float(text).filter(is_exact).map(|value| value as i128))
}

/// Whether `text` is zero as written, rather than once it is rounded.
fn is_zero(text: &str) -> bool {
    let digits = without_suffix(text).split(['e', 'E']).next().unwrap_or(text);
    integer(text).map_or_else(|| digits.chars().all(|c| "+-.0".contains(c)), |value| value == 0)
}

fn signed(size: usize) -> RangeInclusive<i128> {
    i128::MIN >> (128 - 8 * size)..=i128::MAX >> (128 - 8 * size)
}

fn unsigned(size: usize) -> RangeInclusive<i128> {
    0..=signed(size).end().saturating_mul(2).saturating_add(1)
}

fn range_of(integer: ScalarType) -> RangeInclusive<i128> {
    match integer {
        I8 | I16 | I32 | I64 => signed(integer.size()),
        _ => unsigned(integer.size()),
    }
}

impl Scalar {
    pub fn contents(&self) -> (Option<ScalarType>, &[u8]) {
        (self.element, &self.bytes)
    }

    /// Reads what follows `i32:` and the like.
    pub fn of_type(element: ScalarType, text: &str) -> Result<Self> {
        match element {
            _ if !is_number(text) => Err(failure!("`{text}` is not a number")),
            _ if element.is_float() => Self::float(element, text),
            _ => Self::integer(Some(element), element.size(), range_of(element), text),
        }
    }

    /// Reads what follows `bytes:`.
    pub fn from_hex(text: &str) -> Result<Self> {
        let digits: Option<Vec<_>> = text.chars().map(|digit| digit.to_digit(16)).collect();
        let digits = digits.filter(|digits| digits.len().is_multiple_of(2));
        let digits = digits
            .ok_or_else(|| failure!("`{text}` is not bytes: write two hex digits for each"))?;
        Ok(Self {
            element: None,
            written: None,
            bytes: digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect(),
        })
    }

    /// Converts a number without a stated type.
    pub fn for_parameter(parameter: &ParameterInfo, text: &str) -> Result<Self> {
        let size = parameter.size();
        // PTX integers carry no sign.
        let any_sign =
            || Self::integer(None, size, *signed(size).start()..=*unsigned(size).end(), text);
        let as_bytes = |what: &str| {
            failure!("{what} is written as bytes:HEX, here with {}", console::count(size, "byte"))
        };
        match parameter.kind() {
            ParameterKind::Float(element) => Self::float(element, text),
            ParameterKind::Integer if parameter.integer_type() == Some(Bool) => {
                Self::integer(None, 1, 0..=1, text)
            }
            ParameterKind::Integer | ParameterKind::IntegerOrPointer if size <= 16 => any_sign(),
            ParameterKind::Pointer(_) if integer(text) == Some(0) => any_sign(),
            ParameterKind::Pointer(_) => {
                Err(failure!("a pointer needs a buffer, or u64:0 for null"))
            }
            ParameterKind::Unknown if integer(text).is_some() && (1..=8).contains(&size) => {
                any_sign()
            }
            ParameterKind::Unknown => {
                match [F16, F32, F64].into_iter().find(|it| it.size() == size) {
                    Some(element) => Self::float(element, text),
                    None => Err(as_bytes("a value of that size")),
                }
            }
            _ => Err(as_bytes("a struct")),
        }
    }

    /// The integer as it was written and as the kernel will see it, if their signs make them differ.
    pub fn wrapped(&self, parameter: &ParameterInfo) -> Option<(i128, i128)> {
        let size = parameter.size();
        let written = self.written.filter(|_| self.bytes.len() == size)?;
        let range = range_of(parameter.integer_type()?);
        let seen = (written - range.start()).rem_euclid(1 << (8 * size)) + range.start();
        (seen != written).then_some((written, seen))
    }

    /// What it was taken for, where the parameter did not say.
    pub fn guess(&self) -> &'static str {
        if self.element.is_some() { "a float" } else { "an integer" }
    }

    fn integer(
        element: Option<ScalarType>,
        size: usize,
        range: RangeInclusive<i128>,
        text: &str,
    ) -> Result<Self> {
        match whole(text).filter(|value| range.contains(value)) {
            Some(value) => Ok(Self {
                element,
                bytes: value.to_le_bytes()[..size].into(),
                written: Some(value),
            }),
            None => {
                Err(failure!("{text} is not an integer from {} to {}", range.start(), range.end()))
            }
        }
    }

    fn float(element: ScalarType, text: &str) -> Result<Self> {
        let wide = float(text).unwrap_or(f64::NAN);
        let (rounded, bits) = match element {
            F16 => (f16::from_f64(wide).to_f64(), f16::from_f64(wide).to_bits().into()),
            Bf16 => (bf16::from_f64(wide).to_f64(), bf16::from_f64(wide).to_bits().into()),
            F32 => {
                // Straight from the text, since going through f64 would round twice.
                let value = without_suffix(text).parse().unwrap_or(wide as f32);
                (value.into(), value.to_bits().into())
            }
            _ => (wide, wide.to_bits()),
        };
        let overflows = rounded.is_infinite() && !text.to_ascii_lowercase().contains("inf");
        if overflows || (rounded == 0.0 && !is_zero(text)) {
            let size = if rounded == 0.0 { "small" } else { "large" };
            return Err(failure!("{text} is too {size} for {element}"));
        }
        Ok(Self {
            element: Some(element),
            bytes: bits.to_le_bytes()[..element.size()].into(),
            written: None,
        })
    }

    pub fn push_to(&self, args: &mut Args<'_>) {
        match self.element {
            Some(element) => {
                with_element!(element, T => args.push(bytemuck::pod_read_unaligned::<T>(&self.bytes)))
            }
            None => args.push_bytes(&self.bytes),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stated_types_take_their_own_range_only() {
        let bytes = |element, text| Scalar::of_type(element, text).ok().map(|it| it.bytes);
        assert_eq!(bytes(I8, "-128"), Some(vec![0x80]));
        assert_eq!(bytes(U8, "0xff"), Some(vec![0xff]));
        assert_eq!(bytes(U64, "18446744073709551615"), Some(vec![0xff; 8]));
        assert_eq!(bytes(I32, "1e6"), Some(1_000_000_i32.to_le_bytes().into()));
        assert_eq!(bytes(F16, "-inf"), Some(vec![0x00, 0xfc]));
        assert_eq!(bytes(F16, "0x0"), Some(vec![0; 2]));
        assert_eq!(bytes(F16, "0.0e5f"), Some(vec![0; 2]));
        assert_eq!(bytes(F32, "-0"), Some((-0.0_f32).to_le_bytes().into()));
        assert_eq!(bytes(F32, "2.5f"), Some(2.5_f32.to_le_bytes().into()));
        assert_eq!(bytes(F32, "1.00000005960464478"), Some(1.000_000_1_f32.to_le_bytes().into()));
        for (element, text) in [
            (I8, "128"),
            (U8, "-1"),
            (I32, "2.5"),
            (I32, "1e-400"),
            (I32, "nan"),
            (I64, "9007199254740993.0"),
            (F16, "65520"),
            (F16, "0xffff"),
            (F16, "-0xeffff"),
            (F32, "1e39"),
            (F32, "1e-50"),
            (F64, "1e999"),
            (F32, "1,5"),
            (U8, "0x-0"),
        ] {
            assert_eq!(bytes(element, text), None, "{element}:{text}");
        }
    }
}
