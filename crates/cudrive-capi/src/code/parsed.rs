//! PTX modules that have been read, and what they define.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cudrive_program::{KernelInfo, Program};
use cudrive_ptx::{Linkage, Space};

use super::Refusal;
use crate::abi::Code;

/// Later minor versions are read, as they are from a cubin that a later CUDA 13 has made for a GPU.
const NEXT_PTX_MAJOR: u32 = 10;

#[derive(Debug)]
pub struct Parsed {
    programs: Vec<Program>,
    pub(super) trees: Vec<Arc<cudrive_ptx::Module>>,
    /// The program that each kernel is in, and its place among that one's.
    kernels: HashMap<String, (usize, usize)>,
}

impl Parsed {
    pub fn read(modules: &[String]) -> Result<Parsed, Refusal> {
        let invalid = |error| Refusal::new(Code::INVALID_PTX, error);
        let (mut programs, mut trees, mut kernels) = (Vec::new(), Vec::new(), HashMap::new());
        let syncs_grid = modules.iter().any(|text| text.contains("cudaCGGetIntrinsicHandle"));
        let built_in = syncs_grid.then_some(include_str!("grid_sync.ptx"));
        for (index, text) in modules.iter().map(String::as_str).chain(built_in).enumerate() {
            let program = Program::from_ptx(text).map_err(invalid)?;
            if let Some((major @ NEXT_PTX_MAJOR.., minor)) = program.ptx_version() {
                let message = format!("PTX {major}.{minor} is of a later CUDA than 13");
                return Err(Refusal::new(Code::UNSUPPORTED_PTX_VERSION, message));
            }
            trees.extend(program.ptx_modules().map_err(invalid)?);
            for (place, kernel) in program.kernels().iter().enumerate() {
                kernels.entry(kernel.symbol().to_owned()).or_insert((index, place));
            }
            programs.push(program);
        }
        Ok(Parsed { programs, trees, kernels })
    }

    /// Fails if it uses a function or a variable that neither it nor the device defines.
    pub fn check_complete(&self) -> Result<(), Refusal> {
        let mut defined = HashSet::new();
        for tree in &self.trees {
            let functions = tree.functions.iter().filter(|it| it.body.is_some()).map(|it| it.name);
            let variables =
                tree.variables.iter().filter(|it| it.linkage != Linkage::Extern).map(|it| it.name);
            let aliases = tree.aliases.iter().map(|it| it.name);
            defined.extend(functions.chain(variables).chain(aliases).map(|name| &tree[name]));
        }
        // The device runtime is built in, and a call of a pure virtual function faults when it is made.
        let is_built_in = |name: &str| {
            name.trim_start_matches('_').starts_with("cuda") || name.starts_with("__cxa_")
        };
        let mut used = self.programs.iter().flat_map(Program::undefined_symbols);
        match used.find(|name| !defined.contains(name.as_str()) && !is_built_in(name)) {
            Some(name) => {
                Err(Refusal::new(Code::INVALID_PTX, format!("undefined reference to `{name}`")))
            }
            None => Ok(()),
        }
    }

    /// A kernel, and the `sm_` number that its PTX targets.
    pub fn kernel(&self, symbol: &str) -> Option<(&KernelInfo, u32)> {
        let &(program, place) = self.kernels.get(symbol)?;
        Some((&self.programs[program].kernels()[place], self.trees[program].target.sm))
    }

    pub fn kernel_symbols(&self) -> Vec<&str> {
        let mut symbols: Vec<_> = self.kernels.keys().map(String::as_str).collect();
        symbols.sort_by_key(|&symbol| self.kernels[symbol]);
        symbols
    }

    /// The symbol of each variable in global or constant memory, and whether it is managed.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, bool)> {
        self.trees.iter().flat_map(|tree| {
            let stored =
                tree.variables.iter().filter(|it| matches!(it.space, Space::Global | Space::Const));
            stored.filter(|it| it.linkage != Linkage::Extern).map(|it| (&tree[it.name], it.managed))
        })
    }

    pub fn constant_bytes(&self) -> usize {
        let variables = self.programs.iter().flat_map(Program::variables);
        variables.filter(|it| it.is_constant()).map(|it| it.size()).sum()
    }
}
