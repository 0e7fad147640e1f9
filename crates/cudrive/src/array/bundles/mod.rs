//! Running without a compiler. With `CUDRIVE_COLLECT` set, the [`collector`] writes kernels to a bundle,
//! and a later build has them [`embedded`].
//!
//! Invariant: an entry is found by the digest of its whole source, so it never stands in for other code.

mod collector;
pub(super) mod embedded;
mod version;

pub(super) use collector::{Collector, Need};
pub use embedded::add_bundle;

/// The environment variable that names the bundle to collect into.
const VARIABLE: &str = "CUDRIVE_COLLECT";
