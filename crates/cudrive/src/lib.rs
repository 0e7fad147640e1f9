//! Run CUDA kernels from Rust through the driver API.
//!
//! The crate needs no CUDA toolkit to build, and finds NVIDIA's driver at run time. Without a GPU,
//! the same PTX runs on a built-in CPU device, which also names kernel bugs.
//!
//! ```standalone_crate
//! use cudrive::{Context, Grid};
//!
//! let context = Context::open()?; // The first GPU, or else the CPU device.
//! let vec_add = context.load_ptx(include_str!("../examples/vec_add.ptx"))?.kernel("vecAdd")?;
//! let stream = context.stream()?;
//!
//! let xs = stream.upload(&[1.0_f32, 2.0, 3.0])?;
//! let ys = stream.upload(&[10.0_f32, 20.0, 30.0])?;
//! let mut sums = stream.zeros::<f32>(3)?;
//! // SAFETY: the kernel touches only the first 3 elements of each buffer.
//! unsafe { stream.launch(&vec_add, Grid::covering(3, 256), (&xs, &ys, &mut sums, 3)) }?;
//! assert_eq!(stream.download(&sums)?, [11.0, 22.0, 33.0]);
//! # Ok::<(), cudrive::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | choose and open a device | [`Context`], [`Device`], [`ContextOptions`] |
//! | load PTX, a cubin or a fatbin | [`Context::load_ptx`], [`Program`], [`Module`] |
//! | compile CUDA C++ | [`Source`], [`Context::compile`] |
//! | hold and move data | [`Buffer`], [`View`], [`Pinned`], [`Managed`], [`Stream::upload`] |
//! | launch | [`Stream::run`], [`Stream::launch`], [`Grid`], [`Arg`] |
//! | check a struct against C++, or generate typed methods | [`CppType`](trait@CppType), [`typed`] |
//! | wait, time and await | [`Stream`], [`Event`], [`Completion`], [`Transfer`] |
//! | compute on n-dimensional arrays | [`array`](mod@array), and `blas` and `fft` with those features |
//! | let a kernel decide a length | [`DeviceVec`], [`Receipt`] |
//! | record and replay work, or loop on the device | [`graph`], [`Stream::repeat_while`] |
//! | sample textures, or draw into OpenGL | [`image`], and `gl` with that feature |
//! | choose a block size | [`Kernel::best_occupancy`], [`occupancy`] |
//! | keep a library's kernels or handles | [`Context::slot`], [`Stream::slot`] |
//! | work beside another CUDA library | [`foreign`], [`Stream::borrow`], [`Stream::export`], and `dlpack` with that feature |
//! | share memory with other processes | [`ipc`] |
//! | run the host's code in a stream's order | [`Stream::call_on_host`] |
//! | use Hopper's clusters and TMA | [`Grid::cluster`], [`array::TensorMap`] |
//! | name work for a profiler | [`profile`] |
//!
//! Only running code with no guards, and trusting a handle, memory or a GL loader from elsewhere, are `unsafe`.
//! Everything else is safe, in any order of drops and from any thread.

// The core knows no library, so it cannot tell which of its functions the chosen features leave unused.
#![cfg_attr(
    not(all(
        feature = "blas",
        feature = "cpu",
        feature = "dlpack",
        feature = "fft",
        feature = "gl"
    )),
    allow(dead_code, unused_imports)
)]

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("cudrive, like CUDA, needs a 64-bit little-endian host");

pub mod array;
mod backend;
#[cfg(feature = "cublas")]
pub mod blas;
mod core;
mod cpp;
#[cfg(feature = "dlpack")]
pub mod dlpack;
#[cfg(feature = "fft")]
pub mod fft;
pub mod foreign;
#[cfg(feature = "gl")]
pub mod gl;
pub mod graph;
pub mod image;
pub mod ipc;
mod launch;
mod memory;
mod order;
pub mod profile;
pub mod typed;

pub use backend::{Advice, Capabilities, Driver, Properties};
/// The crate behind [`Pod`], for `#[bytemuck(crate = "cudrive::bytemuck")]`.
pub use bytemuck;
pub use bytemuck::{Pod, Zeroable};
#[doc(inline)]
pub use cudrive_base::{Arch, Error, ErrorKind, Rejected, Result, ScalarType};
use cudrive_base::{fork, scalar};
pub use cudrive_derive::CppType;
use cudrive_program::internal as program;
#[doc(inline)]
pub use cudrive_program::{
    CompileCache, DriverRelease, KernelInfo, ParameterInfo, ParameterKind, Program, Source,
    VariableInfo, occupancy, toolkit,
};
pub use graph::Graph;
pub use half::{bf16, f16};
pub use launch::{Arg, ArgList, Args, LaunchArg, LaunchArgs};
pub use memory::{
    Buffer, Copy2d, DeviceVec, Exported, Managed, Pinned, ReadGuard, Transfer, View, ViewMut,
    WriteGuard, kind,
};
pub use num_complex::Complex;

pub use self::core::{
    Completion, Context, ContextOptions, Device, Event, Extent, Grid, GuardedKernel, Kernel,
    MemoryUsage, Module, Receipt, Stream,
};
pub use self::cpp::CppType;

/// What derived and generated code refers to. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use inventory;

    pub use crate::cpp::{CppStruct, Field, Layout, Registration};
    pub use crate::program::{Member, MemberType};
}
