//! Compiles CUDA kernels in a build script, and generates a Rust type with a method for each.
//!
//! ```no_run
//! // In the `main` of build.rs:
//! cudrive_build::Kernels::from_file("src/physics.cu").generate();
//! ```
//!
//! ```ignore
//! // In src/main.rs:
//! cudrive::include_kernels!(Physics);
//!
//! let physics = Physics::load(&context)?;
//! physics.saxpy(&stream, Grid::covering(1000, 256), 2.0, &xs, &mut ys, 1000)?;
//! ```
//!
//! A wrong count or type of arguments, or `&` for an output, does not compile. The code is embedded, so the
//! program needs only NVIDIA's driver. CUDA C++ needs NVRTC where it is built, and PTX needs nothing.

// Each group of modules imports only from the groups above it.
mod cargo;
mod names;
mod parameters;

mod bindings;

mod kernels;

#[doc(inline)]
pub use cudrive_program::{Arch, Error, ErrorKind, Program, Result};
pub use kernels::{Generated, Kernels};
