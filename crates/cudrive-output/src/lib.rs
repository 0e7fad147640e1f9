//! Writes output files, so that each ends up with all of its new contents or keeps its old ones.
//!
//! A [`Target`] is checked before the work that makes its contents. Those are [`Staged`] in a file
//! that has no name, so the system removes it however the process ends. [`commit()`] then puts any
//! number of them in place, all or none.
//!
//! This crate is internal to `cudrive`. Its interface may change in any release.

mod commit;
#[cfg(unix)]
mod descriptor;
mod metadata;
mod signals;
mod target;
mod temporary;

pub use commit::{CommitError, Staged, commit};
pub use target::Target;
