//! What a piece of device code defines and needs, whatever its format.

use std::collections::{HashMap, HashSet};

use super::info::{KernelInfo, VariableInfo};
use crate::{Arch, Error, ErrorKind};

/// The error for code that cannot be read.
pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidProgram, message)
}

pub(super) struct Contents {
    pub arch: Arch,
    pub kernels: Vec<KernelInfo>,
    pub variables: Vec<VariableInfo>,
    /// Symbols that only another module can define.
    pub undefined: Vec<String>,
    /// It has machine code that is not yet linked.
    pub is_relocatable: bool,
}

impl Contents {
    pub fn new(arch: Arch) -> Self {
        let (kernels, variables, undefined) = Default::default();
        Self { arch, kernels, variables, undefined, is_relocatable: false }
    }

    /// Lists a variable, unless it is one of the compiler's own, such as a string literal.
    pub fn define_variable(&mut self, symbol: &str, size: u64, constant: bool) {
        if !["$str", "__unnamed_", "__const_$"].iter().any(|prefix| symbol.starts_with(prefix)) {
            self.variables.push(VariableInfo::new(symbol, size, constant));
        }
    }

    /// Records a symbol that the code uses and does not define, unless the driver supplies it.
    pub fn require(&mut self, symbol: &str) {
        let supplied = ["vprintf", "malloc", "free", "__assertfail"].contains(&symbol)
            || ["cudaGraph", "__cuda_syscall"].iter().any(|prefix| symbol.starts_with(prefix));
        if !supplied {
            self.undefined.push(symbol.to_owned());
        }
    }

    /// Takes registers and memory from the cubin that this PTX was compiled to.
    pub fn copy_resources_from(&mut self, cubin: &Contents) {
        self.is_relocatable = cubin.is_relocatable;
        let compiled: HashMap<_, _> = cubin.kernels.iter().map(|k| (k.symbol(), k)).collect();
        for kernel in &mut self.kernels {
            if let Some(compiled) = compiled.get(kernel.symbol()) {
                kernel.resources = compiled.resources;
            }
        }
    }

    /// Merges in the same code as built for other architectures.
    ///
    /// The driver may pick any of them, so every name is listed. Where launch bounds differ the
    /// loosest are kept, since the driver enforces the true ones.
    pub fn merge(&mut self, others: Vec<Contents>) {
        let mut kernels: HashMap<String, usize> =
            self.kernels.iter().map(|kernel| kernel.symbol().to_owned()).zip(0..).collect();
        for other in others {
            for mut kernel in other.kernels {
                let next = self.kernels.len();
                let index = *kernels.entry(kernel.symbol().to_owned()).or_insert(next);
                let Some(known) = self.kernels.get_mut(index) else {
                    if other.arch != self.arch {
                        kernel.resources = Default::default();
                    }
                    self.kernels.push(kernel);
                    continue;
                };
                known.max_threads =
                    known.max_threads.zip(kernel.max_threads).map(|(a, b)| a.max(b));
                known.required_block.take_if(|block| Some(*block) != kernel.required_block);
                // Only PTX tells these.
                known.vector_calls.pushes |= kernel.vector_calls.pushes;
                known.vector_calls.places |= kernel.vector_calls.places;
                if known.host_constants.is_empty() {
                    known.host_constants = std::mem::take(&mut kernel.host_constants);
                }
                if other.arch == self.arch && kernel.registers().is_some() {
                    known.resources = kernel.resources;
                }
            }
            self.is_relocatable |= other.is_relocatable;
            self.variables.extend(other.variables);
            self.undefined.extend(other.undefined);
        }
        let mut seen = HashSet::new();
        self.variables.retain(|variable| seen.insert(variable.symbol().to_owned()));
        self.undefined.sort();
        self.undefined.dedup();
    }
}
