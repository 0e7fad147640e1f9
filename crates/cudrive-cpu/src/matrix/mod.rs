//! The instructions in which a whole warp works on a matrix spread over its registers.
//!
//! Fragments are laid out as on the H100, even those of `wmma` that the ISA calls opaque, and sums
//! are rounded as its tensor cores round them.

mod accumulate;
mod dense;
mod layout;
mod product;
mod transfer;
mod words;

pub(crate) use accumulate::PRECISION;
pub(crate) use dense::{Dense, MAX_FACTOR, MAX_SUM};
pub(crate) use layout::Element;
pub use product::Product;
pub use transfer::{Access, Transfer};
pub(crate) use words::Words;

use crate::scalar::Type;

/// One register of each of a warp's 32 lanes, zero-extended.
pub type Lanes = [u64; 32];

/// An operand: `{r0, r1, ...}`, or a lone register or immediate where `registers` is 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fragment {
    /// How many registers each lane holds.
    pub registers: usize,
    /// `B32`, `S32`, `F32` or `F64`.
    pub ty: Type,
}
