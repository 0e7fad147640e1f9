//! Compiles CUDA C++, reads PTX, cubins and fatbins, and works out occupancy, all without a device.
//!
//! The `cudrive` crate re-exports all of this. A build script can use it, to compile kernels ahead of
//! time: the program that you ship then needs only NVIDIA's driver. `cudrive-build` does that for you,
//! and generates a typed method for each kernel.
//!
//! ```
//! use cudrive_program::{Arch, Source};
//!
//! # let (kernels, out_dir) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let (path, out_dir) = (kernels.path().join("fill.cu"), out_dir.path());
//! # std::fs::write(&path, r#"extern "C" __global__ void fill(float* xs) { xs[threadIdx.x] = 1; }"#)?;
//! // In build.rs, `out_dir` comes from the variable OUT_DIR.
//! let program = Source::from_file(&path)?.compile_ptx(Arch::new(7, 5))?;
//! std::fs::write(out_dir.join("fill.ptx"), program.ptx().expect("it was compiled to PTX"))?;
//! for input in program.headers().unwrap_or_default().iter().chain([&path]) {
//!     println!("cargo::rerun-if-changed={}", input.display());
//! }
//! # let shipped = cudrive_program::Program::from_file(out_dir.join("fill.ptx"))?;
//! # assert_eq!(shipped.kernel("fill")?.to_string(), "fill(float*)");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// `compile` imports `program` and `toolkit`, and `bundle` imports `program`. There are no other imports among these.
#[doc(hidden)] // For arrays, and for `cudrive inspect`.
pub mod bundle;
mod compile;
pub mod occupancy;
mod program;
mod report;
pub mod toolkit;

pub use compile::{CompileCache, Source};
use cudrive_base::text;
#[doc(inline)]
pub use cudrive_base::{Arch, Error, ErrorKind, Result, ScalarType};
pub use program::{DriverRelease, KernelInfo, ParameterInfo, ParameterKind, Program, VariableInfo};

/// What `cudrive` needs to load a program. It may change in any release.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "tracing")]
    pub use tracing;

    pub use crate::__report as report;
    #[cfg(feature = "fuzzing")]
    pub use crate::compile::fuzzing;
    pub use crate::program::{
        Declared, ElementType, Format, ImageParameter, Member, MemberType, ParameterType, Passing,
        StructLayout, VariableUse, VariableUsers, VectorCalls, demangle_quoted, fatbin_length,
        lookup, name_in_source, ptx_in_fatbin,
    };
}
