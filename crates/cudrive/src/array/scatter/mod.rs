//! Indexing that writes: `put`, the scatters, `bincount` and `histogram`; and `nonzero`, which finds indices.
//!
//! Invariant: a kernel checks each index before it uses it, so a bad one touches nothing.

mod atomic;
mod builder;
mod histogram;
mod job;
mod ordered;

pub use builder::Scatter;
pub use histogram::Histogram;

use super::{ArrayOps, Expr, Selection, iota};

pub(super) const FILES: &[&super::standalone::KernelFile] = &[&atomic::FILE, &ordered::FILE];

pub(super) fn nonzero(mask: Expr<'_, bool>) -> Selection<'_, u64> {
    // A mask that has no shape brings its own error along.
    iota(mask.shape().unwrap_or_default()).select(mask)
}
