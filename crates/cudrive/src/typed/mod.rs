//! The parameters of the methods that `cudrive-build` generates.
//!
//! In a build script, that crate compiles a `.cu` file or reads PTX, and writes a type with one method for each
//! kernel. [`include_kernels!`](crate::include_kernels) puts the type in your crate. For
//!
//! ```cpp
//! __global__ void saxpy(float a, const float* xs, float* ys, int n)
//! ```
//!
//! it has the method
//!
//! ```ignore
//! pub fn saxpy(
//!     &self, stream: &Stream, grid: Grid,
//!     a: impl Fits<f32>, xs: impl Fits<*const f32>, ys: impl Fits<*mut f32>, n: impl Fits<i32>,
//! ) -> Result<()>
//! ```
//!
//! [`Fits`] lists what each kind of parameter takes. The other types here have no values: each stands for a C++
//! type that Rust lacks.

// Each group of modules imports only from the groups above it.
#[doc(hidden)]
pub mod types;

mod fits;

mod arrays;
mod images;
mod pointers;
mod values;

mod generated;
mod macros;

pub use self::fits::Fits;
#[doc(hidden)]
pub use self::generated::{Loaded, RawArgs, raw};
#[doc(inline)]
pub use self::types::*;
