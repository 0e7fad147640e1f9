//! The core: contexts, streams, allocations, modules, launches, statuses and recordings, all untyped.
//!
//! These refer to each other, and are the crate's only cycle. Their fields are private to this folder,
//! and each function that skips a check is `unsafe`, so safe code in a higher layer cannot make work
//! outlive its memory. All work enters through [`Stream::submit`].
//!
//! `docs/architecture.md` gives the order in which locks are taken.

mod context;
mod device;
mod guard;
mod last_wait;
mod launch;
mod memory;
mod module;
mod options;
mod recording;
mod slots;
mod status;
mod stream;

pub use context::Context;
pub use device::Device;
pub use guard::GuardedKernel;
#[cfg(feature = "gl")]
pub(crate) use last_wait::print_unseen;
pub(crate) use launch::{BufferArg, Pointees, StructArg, VectorArg, VectorChange};
pub use launch::{Extent, Grid, RawArg};
pub use memory::MemoryUsage;
pub(crate) use memory::{
    Allocation, Charge, Export, HeldRegion, HostAccess, Lent, Mode, Region, Release, Use,
    advise_huge_pages,
};
pub use module::{Kernel, Module};
pub use options::ContextOptions;
pub(crate) use recording::{
    Recording, Scope, ignoring_recordings, recordings_here, refuse_host_access,
};
pub use status::Receipt;
pub(crate) use status::{LENGTH_BITS, Problem, copy_prefix_kernel};
pub use stream::{Completion, Event, ForeignStreams, GraphCache, Stream};
pub(crate) use stream::{Queued, Work, defer_in_host_function, without_waits};
