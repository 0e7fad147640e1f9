//! CUDA C++ to a [`Program`](crate::Program), through NVRTC or, for what that refuses, nvcc.
//!
//! A compile is looked up in the disk [`cache`]. On a miss, [`unit`] gathers the source with the
//! headers that it includes, and [`pipeline`] drives a compiler over them.

// Each group of modules imports only from the groups above it.
mod random_state;
mod scan;

mod cache;

mod headers;

mod source;

mod options;

mod unit;

mod job;

mod diagnose;

mod prelude;

mod compiler;

mod debug_info;
mod early_starts;
mod nvcc;
mod nvrtc;
mod target;
mod type_probe;

mod pipeline;

mod fatbin;

pub use cache::CompileCache;
#[cfg(feature = "fuzzing")]
pub use nvcc::fuzzing;
pub use source::Source;
