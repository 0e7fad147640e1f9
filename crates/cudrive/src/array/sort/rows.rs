//! A sort without its Rust types: rows of keys, what moves with them, and where the results go.

use smallvec::smallvec;

use crate::array::element::Dtype;
use crate::array::standalone::{Macro, Macros};
use crate::core::Region;

pub(super) const KEY_HEADER: &[(&str, &str)] = &[("key.cuh", include_str!("kernels/key.cuh"))];

/// A type of key, and a direction.
#[derive(Clone, Copy)]
pub(in crate::array) struct KeyOrder {
    pub dtype: Dtype,
    pub descends: bool,
}

impl KeyOrder {
    /// What `key.cuh` needs. Integers that differ in sign share their kernels, as the two directions do.
    pub fn macros(self) -> Macros {
        let infinity = match self.dtype {
            Dtype::F16 => crate::f16::INFINITY.to_bits().into(),
            Dtype::Bf16 => crate::bf16::INFINITY.to_bits().into(),
            Dtype::F32 => f32::INFINITY.to_bits().into(),
            Dtype::F64 => f64::INFINITY.to_bits(),
            _ => 0,
        };
        smallvec![
            ("KEY_TYPE", Macro::Text(as_bits(self.dtype).cpp())),
            ("INFINITY_BITS", Macro::Number(infinity)),
            ("IS_BOOL", Macro::flag(self.dtype == Dtype::Bool)),
        ]
    }

    /// The bits to invert, so that unsigned comparisons give this order.
    pub fn flip(self) -> usize {
        let all = usize::MAX >> (64 - 8 * self.dtype.size());
        let is_signed = matches!(self.dtype, Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64);
        (if is_signed { all / 2 + 1 } else { 0 }) ^ (if self.descends { all } else { 0 })
    }
}

/// The type as which elements are moved. A complex one keeps its own, for the sake of its alignment.
pub(in crate::array) fn as_bits(dtype: Dtype) -> Dtype {
    match (dtype, dtype.size()) {
        (Dtype::C32 | Dtype::C64, _) => dtype,
        (_, 1) => Dtype::U8,
        (_, 2) => Dtype::U16,
        (_, 4) => Dtype::U32,
        _ => Dtype::U64,
    }
}

/// What moves with each key.
#[derive(Clone, Copy)]
pub(in crate::array) enum Payload<'a> {
    Nothing,
    /// Its index in its row, which comes out as a `u64`.
    Indices,
    /// They are laid out as the keys are.
    Values(Region<'a>, Dtype),
}

/// A [`Payload`] without its memory, which is all that kernels are compiled for.
#[derive(Clone, Copy)]
pub(in crate::array) enum PayloadType {
    Nothing,
    Indices,
    Values(Dtype),
}

impl<'a> Payload<'a> {
    pub fn to_type(self) -> PayloadType {
        match self {
            Self::Nothing => PayloadType::Nothing,
            Self::Indices => PayloadType::Indices,
            Self::Values(_, dtype) => PayloadType::Values(dtype),
        }
    }

    pub fn values(self) -> Option<Region<'a>> {
        match self {
            Self::Values(region, _) => Some(region),
            _ => None,
        }
    }
}

/// `count` rows of `length` keys, one after another.
#[derive(Clone, Copy)]
pub(in crate::array) struct Rows<'a> {
    pub keys: Region<'a>,
    pub payload: Payload<'a>,
    pub order: KeyOrder,
    /// How many of a key's lowest bytes decide the order. Sorting by more of them gives the same.
    pub digits: usize,
    pub count: usize,
    pub length: usize,
    /// A device vector's length. It is one row, and `length` is its capacity.
    pub in_use: Option<Region<'a>>,
}

/// Room for exactly the first `kept` of each row, which is at most all of it. It overlaps no input.
#[derive(Clone, Copy)]
pub(in crate::array) struct Sorted<'a> {
    pub keys: Region<'a>,
    /// There are some unless the payload is nothing.
    pub values: Option<Region<'a>>,
    pub kept: usize,
}

impl Rows<'_> {
    /// Asserts that the regions are as large as the kernels will take them to be.
    pub fn assert_room(&self, out: &Sorted<'_>) {
        let (key, all, kept) =
            (self.order.dtype.size(), self.count * self.length, self.count * out.kept);
        let value = match self.payload {
            Payload::Nothing => None,
            Payload::Indices => Some(8),
            Payload::Values(region, dtype) => {
                assert!(region.bytes() >= all * dtype.size());
                Some(dtype.size())
            }
        };
        assert!(self.keys.bytes() >= all * key && out.keys.bytes() == kept * key);
        assert_eq!(out.values.map(|it| it.bytes()), value.map(|size| kept * size));
        assert!((1..=key).contains(&self.digits));
        assert!(out.kept <= self.length && (self.in_use.is_none() || self.count == 1));
    }
}
