//! The descriptions of a program's kernels and variables.

use std::collections::HashSet;
use std::fmt;

use super::cpp;
use super::declared::{Declared, DeclaredParameter};
use super::parameter::ParameterInfo;

/// A kernel's name, signature and needs.
///
/// It prints as its signature: `vecAdd(const float*, const float*, float*, int)`, or
/// `vecAdd(.u64, .u64, .u64, .u32)` where the C++ types are not known.
#[derive(Clone, Debug)]
pub struct KernelInfo {
    symbol: String,
    name: String,
    parameters: Vec<ParameterInfo>,
    pub(super) resources: Resources,
    pub(super) max_threads: Option<u32>,
    pub(super) required_block: Option<[u32; 3]>,
    pub(super) grid_counts_clusters: bool,
    pub(super) vector_calls: VectorCalls,
    pub(super) host_constants: Vec<String>,
}

/// The methods of `cudrive::Vec` that a kernel is known to call. They show in its PTX by the names of registers.
#[derive(Clone, Copy, Debug, Default)]
#[doc(hidden)]
pub struct VectorCalls {
    pub pushes: bool,
    /// It calls `resize` or `set`.
    pub places: bool,
}

impl VectorCalls {
    pub(super) fn among(names: &HashSet<&str>) -> Self {
        Self {
            pushes: names.contains("cudrive_vec_push"),
            places: names.contains("cudrive_vec_place"),
        }
    }
}

/// What a kernel uses once it is compiled for one architecture.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Resources {
    pub registers: Option<u32>,
    pub barriers: Option<u32>,
    pub shared_bytes: Option<usize>,
    pub local_bytes: Option<usize>,
}

impl KernelInfo {
    pub(super) fn new(symbol: &str, parameters: Vec<ParameterInfo>) -> Self {
        let (name, types) = cpp::demangle(symbol);
        let (resources, max_threads, required_block, grid_counts_clusters) = Default::default();
        let symbol = symbol.to_owned();
        let mut kernel = Self {
            symbol,
            name,
            parameters,
            resources,
            max_threads,
            required_block,
            grid_counts_clusters,
            vector_calls: VectorCalls::default(),
            host_constants: Vec::new(),
        };
        if let Some(types) = types {
            kernel.apply_cpp_types(&types);
        }
        kernel
    }

    /// Takes these C++ types, if all of them agree with the parameters. Numba's names, for one,
    /// spell one type for an array that is passed as seven parameters.
    pub(super) fn apply_cpp_types(&mut self, types: &[String]) {
        let typed = self.parameters.iter().zip(types).map(|(known, ty)| known.with_cpp_type(ty));
        if types.len() == self.parameters.len()
            && let Some(typed) = typed.collect()
        {
            self.parameters = typed;
        }
    }

    /// Takes the name and the declared type of each parameter, unless their number is wrong.
    pub(super) fn apply_declarations(&mut self, declarations: Vec<DeclaredParameter>) {
        if declarations.len() == self.parameters.len() {
            for (parameter, declaration) in self.parameters.iter_mut().zip(declarations) {
                parameter.declare(declaration);
            }
        }
    }

    /// The C++ name, such as `ns::scale<float>`, or the symbol if that is not mangled.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name that the code itself uses, such as `_ZN2ns5scaleIfEEvPT_S1_`.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// The parameters in order.
    #[inline]
    pub fn parameters(&self) -> &[ParameterInfo] {
        &self.parameters
    }

    /// Registers per thread. Only machine code tells.
    pub fn registers(&self) -> Option<u32> {
        self.resources.registers
    }

    /// How many of a block's barriers it uses. Only machine code tells.
    pub fn barriers(&self) -> Option<u32> {
        self.resources.barriers
    }

    /// Bytes of static shared memory per block. For PTX alone it is the sum of the variables that
    /// the kernel can reach, which the driver's compiler may still lay out more tightly.
    pub fn static_shared_bytes(&self) -> Option<usize> {
        self.resources.shared_bytes
    }

    /// Bytes of local memory per thread: the stack and spilled registers. Only machine code tells.
    pub fn local_bytes(&self) -> Option<usize> {
        self.resources.local_bytes
    }

    /// The most threads that a block may have, by `__launch_bounds__` or `.maxntid`.
    #[inline]
    pub fn max_threads(&self) -> Option<u32> {
        self.max_threads
    }

    /// The one block shape that the kernel takes, by `.reqntid`.
    #[inline]
    pub fn required_block(&self) -> Option<[u32; 3]> {
        self.required_block
    }

    /// Whether a launch's grid counts its clusters and not its blocks, by `__block_size__` or `.blocksareclusters`.
    pub fn grid_counts_clusters(&self) -> bool {
        self.grid_counts_clusters
    }

    #[doc(hidden)]
    pub fn vector_calls(&self) -> VectorCalls {
        self.vector_calls
    }

    /// The symbols of the constants that it reads, and that its source's host code would have filled.
    #[doc(hidden)]
    pub fn host_constants(&self) -> &[String] {
        &self.host_constants
    }

    /// Two lines: the signature, and `^^^` under a parameter, or under `)` if there is none such.
    #[doc(hidden)]
    pub fn underline(&self, index: usize) -> String {
        let width = |parameter: &ParameterInfo| parameter.to_string().chars().count();
        let signature = self.to_string();
        let (lead, marks) = match self.parameters.get(index) {
            Some(parameter) => {
                let before: usize = self.parameters[..index].iter().map(|p| width(p) + 2).sum();
                (self.name.chars().count() + 1 + before, width(parameter))
            }
            None => (signature.chars().count() - 1, 1),
        };
        format!("{signature}\n{}{}", " ".repeat(lead), "^".repeat(marks))
    }
}

impl fmt::Display for KernelInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types: Vec<_> = self.parameters.iter().map(ParameterInfo::to_string).collect();
        f.pad(&format!("{}({})", self.name, types.join(", ")))
    }
}

/// The number of threads in a block of this shape, or `u32::MAX`.
pub(super) fn thread_count(block: [u32; 3]) -> u32 {
    block.into_iter().fold(1, u32::saturating_mul)
}

/// A variable in global or constant memory. It prints as its name.
#[derive(Clone, Debug)]
pub struct VariableInfo {
    symbol: String,
    name: String,
    size: usize,
    constant: bool,
    pub(super) declared: Declared,
}

impl VariableInfo {
    pub(super) fn new(symbol: &str, size: u64, constant: bool) -> Self {
        let size = usize::try_from(size).unwrap_or(usize::MAX);
        let (name, declared) = (cpp::demangle(symbol).0, Declared::Unknown);
        Self { symbol: symbol.to_owned(), name, size, constant, declared }
    }

    /// The C++ name, such as `ns::table`, or the symbol if that is not mangled.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name that the code itself uses.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether it is in constant memory, which kernels can only read.
    pub fn is_constant(&self) -> bool {
        self.constant
    }

    /// What its declaration says of it, or of its elements.
    #[doc(hidden)]
    pub fn declared(&self) -> &Declared {
        &self.declared
    }
}

impl fmt::Display for VariableInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}
