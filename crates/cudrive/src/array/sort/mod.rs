//! Order: sorts, `top_k`, `searchsorted` and `unique`.
//!
//! The kernels take rows that lie one after another, so an operand that is not laid out that way is copied.
//! Every sort is stable, and so its result depends neither on the schedule nor on the device.

mod builders;
mod merge;
mod radix;
pub(super) mod rows;
pub(super) mod schedule;
mod search;
mod shortlist;
mod unique;

pub use builders::{ArgSort, Sort, SortByKey, SortWithIndices, TopK};
pub use search::Search;
pub use unique::Unique;

pub(super) const FILES: &[&super::standalone::KernelFile] =
    &[&merge::FILE, &radix::FILE, &search::FILE, &shortlist::FILE];
