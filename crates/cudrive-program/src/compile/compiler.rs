//! The interface that NVRTC and nvcc share, so that the pipeline drives both in the same way.

use super::job::Job;
use super::prelude::Prelude;
use crate::{Arch, Result};

/// One run of a compiler.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    /// The architecture, as the `90a` of `sm_90a`.
    pub target: &'a str,
    pub cubin: bool,
    pub relocatable: bool,
    /// What comes before the source.
    pub prelude: &'a Prelude,
    /// Expressions to instantiate, whose symbols are wanted.
    pub names: &'a [String],
    /// Only the symbols matter, and `probe.cuh` follows the source.
    pub probe: bool,
    /// Only the debug information matters, so this is a build with `-G`.
    pub debug: bool,
}

#[derive(Default)]
pub(super) struct Output {
    pub ptx: String,
    pub cubin: Option<Vec<u8>>,
    pub log: String,
    /// The symbol of each of the pass's names.
    pub symbols: Vec<String>,
}

/// Machine code, with the assembler's messages.
pub(super) struct Assembled {
    pub cubin: Vec<u8>,
    pub log: String,
}

pub(super) trait Compiler {
    /// What messages call it.
    fn name(&self) -> String;
    /// The architectures that it can compile for.
    fn architectures(&self) -> Result<Vec<Arch>>;
    /// What the user must do to compile with CUDA 12 instead.
    fn cuda_12_advice(&self) -> String {
        "install its toolkit, and set CUDRIVE_NVCC to its nvcc".into()
    }
    /// Whether it needs a [`Prelude`] for what nvcc includes by itself.
    fn lacks_standard_headers(&self) -> bool {
        false
    }
    /// An error that has a log means that the compiler ran and refused the source.
    fn run(&self, job: &Job<'_>, pass: Pass<'_>) -> Result<Output>;
    /// Assembles an edited copy of the PTX that `pass` gave, with the options of that pass.
    fn assemble(&self, job: &Job<'_>, pass: Pass<'_>, ptx: &str) -> Result<Assembled>;
}

/// Whether the user's option can stay in a build that is made only for its debug information.
pub(super) fn suits_debug_builds(flag: &str) -> bool {
    const UNSUITED: [&str; 6] = [
        "--dopt",
        "--Ofast-compile",
        "--generate-line-info",
        "--device-debug",
        "--Werror",
        "--disable-warnings",
    ];
    !UNSUITED.iter().any(|start| flag.starts_with(start))
}

/// The template whose instances spell out the types of `extern "C"` kernels.
pub(super) const PROBE: &str = include_str!("probe.cuh");
