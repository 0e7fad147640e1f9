//! What it takes to get some kernels: the source to compile, or to look for in a bundle.

use std::sync::Arc;

use super::custom::{self, Snippet};
use crate::{Error, Kernel, Module, Result, Source};

pub(super) struct Recipe {
    pub source: Source,
    /// The kernels that it defines, in the namespace `cudrive`.
    pub kernels: Vec<&'static str>,
    /// One line on what they compute. It depends on the source alone.
    pub description: String,
    /// The users' code in it, in the order of its definitions.
    pub snippets: Vec<Arc<Snippet>>,
    /// It computes with `bf16`, for which only `sm_80` and later have instructions.
    pub has_bf16: bool,
}

impl Recipe {
    pub fn kernels_in(&self, module: &Module) -> Result<Arc<[Kernel]>> {
        self.kernels.iter().map(|name| module.kernel(&format!("cudrive::{name}"))).collect()
    }

    /// Rewords a failed compile in terms of the users' code.
    pub fn blame(&self, error: Error) -> Error {
        custom::blame(error, self.snippets.iter().map(|it| &**it))
    }
}
