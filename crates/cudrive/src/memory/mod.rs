//! Memory: typed buffers and views, the allocator's cache, and moving data.

mod allocation;
mod allocator;
mod buffer;
mod cache;
mod copy;
mod copy_2d;
mod export;
mod fill;
mod host;
pub mod kind;
mod receipt;
mod region;
mod size;
mod staging;
mod status;
mod transfer;
mod vec;
mod view;

pub(crate) use allocation::{Allocation, Origin};
pub use allocator::MemoryUsage;
pub(crate) use allocator::{Allocator, Charge};
pub use buffer::Buffer;
pub use copy_2d::Copy2d;
pub use export::Exported;
pub use host::{Managed, Pinned, ReadGuard, WriteGuard};
pub use receipt::Receipt;
pub(crate) use receipt::Receipts;
pub(crate) use region::{HeldRegion, Mode, Region, Use};
pub(crate) use size::Size;
pub(crate) use staging::Staging;
pub(crate) use status::{LENGTH_BITS, Problem};
pub use transfer::Transfer;
pub use vec::DeviceVec;
pub use view::{View, ViewMut};
