//! The user's description of a compile: the text, its headers and its options, not yet checked.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use super::cache::CompileCache;
use super::headers;
use crate::{Error, ErrorKind, Result};

/// CUDA C++ with its compiler options.
///
/// Compiling needs NVRTC (`cudrive setup` installs it), but no GPU. The usual C and C++ headers
/// are built in, and CUDA's own are found by [`toolkit`](crate::toolkit). A source that NVRTC
/// refuses, such as one with host code, goes to nvcc if that is installed, which keeps its device
/// code. Results are kept in a [`CompileCache`].
///
/// ```
/// # use cudrive_program as cudrive;
/// use cudrive::{Arch, Source};
///
/// let source = Source::new("template <class T> __global__ void scale(T* xs) { *xs *= FACTOR; }")
///     .define("FACTOR", 3)
///     .instantiate("scale<float>");
/// let program = source.compile(Arch::new(9, 0))?;
/// assert_eq!(program.kernel("scale<float>")?.parameters().len(), 1);
/// # Ok::<(), cudrive::Error>(())
/// ```
///
/// # Limits
/// A source and its own headers may come to 64 MiB, with brackets nested 1,000 deep and 200,000
/// tokens in one expression or `else if` chain. Past that they are refused, because NVRTC runs
/// inside this process and could crash it. What macros expand to is not counted.
#[derive(Clone)]
#[must_use]
pub struct Source {
    pub(super) text: Arc<str>,
    pub(super) name: String,
    /// The folder that `#include "..."` looks in first.
    pub(super) folder: PathBuf,
    pub(super) headers: Vec<(String, Arc<str>)>,
    pub(super) include_dirs: Vec<PathBuf>,
    pub(super) defines: Vec<(String, String)>,
    pub(super) instances: Vec<String>,
    pub(super) options: Vec<String>,
    pub(super) fast_math: bool,
    pub(super) line_info: Option<bool>,
    pub(super) parameter_names: bool,
    pub(super) checks_structs: bool,
    pub(super) relocatable: bool,
    pub(super) max_registers: Option<u32>,
    pub(super) cache: Option<CompileCache>,
}

impl Source {
    /// Source held in a string. Its quoted includes are looked for in the current folder first.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into().into(),
            name: "source.cu".into(),
            folder: PathBuf::new(),
            headers: Vec::new(),
            include_dirs: Vec::new(),
            defines: Vec::new(),
            instances: Vec::new(),
            options: Vec::new(),
            fast_math: false,
            line_info: None,
            parameter_names: false,
            checks_structs: true,
            relocatable: false,
            max_registers: None,
            cache: CompileCache::shared(),
        }
    }

    /// Reads a file now, and its headers when it is compiled. Both may be UTF-8, UTF-16 or Latin-1.
    /// An empty file is refused.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = crate::text::read(path)?;
        if text.trim().is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{} is empty", path.display()),
            ));
        }
        let source = Self::new(text).name(path.to_string_lossy());
        Ok(Self { folder: path.parent().unwrap_or(path).into(), ..source })
    }

    /// What messages, line information and `__FILE__` call this source.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Adds a folder to look for headers in, like `-I`.
    pub fn include_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.include_dirs.push(dir.into());
        self
    }

    /// Defines a macro, like `-Dname=value`. A later value replaces an earlier one.
    pub fn define(mut self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        let name = name.into();
        self.defines.retain(|(other, _)| *other != name);
        self.defines.push((name, value.to_string()));
        self
    }

    /// Supplies the header `name` from memory. It comes before any file of that name.
    pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        let name = name.into();
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, text.into().into()));
        self
    }

    /// Instantiates a kernel template, such as `"scale<float>"`, or a variable template, such as
    /// `"&table<int>"`. The program then knows it by that name.
    pub fn instantiate(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        if !self.instances.contains(&name) {
            self.instances.push(name);
        }
        self
    }

    /// Passes one option of nvcc's or NVRTC's, such as `"-std=c++20"`, `"-Xptxas -v"` or
    /// `"-arch=sm_90a"`. Its value may also come in the next call.
    ///
    /// Options that concern only host code or linking, such as `-O3` and `-lcublas`, are accepted
    /// and change nothing. One that NVRTC lacks sends the source to nvcc. Of several `-gencode`,
    /// the one that best suits the architecture asked for is compiled.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Trades accuracy for speed in division, square roots and other functions. Off by default.
    pub fn fast_math(mut self, on: bool) -> Self {
        self.fast_math = on;
        self
    }

    /// Records source lines, for profilers and the reports of faults. It does not change the machine code. It is
    /// on by default for a context's `compile`, and off here, where the result is more likely to be shipped.
    pub fn line_info(mut self, on: bool) -> Self {
        self.line_info = Some(on);
        self
    }

    /// Turns line information on, unless it has been chosen either way or `-G` brings it.
    #[doc(hidden)] // For `Context::compile`.
    pub fn with_lines_by_default(mut self) -> Self {
        let is_debug = |option: &String| {
            option.split_whitespace().any(|it| matches!(it, "-G" | "--device-debug"))
        };
        self.line_info.get_or_insert(!self.options.iter().any(is_debug));
        self
    }

    /// Records the names of kernels' parameters and the types of variables, from which `cudrive-build` generates
    /// methods. It takes one more pass of the compiler, and is off by default.
    pub fn parameter_names(mut self, on: bool) -> Self {
        self.parameter_names = on;
        self
    }

    /// Skips the pass of the compiler that records the layouts of struct parameters.
    #[doc(hidden)] // For array kernels, whose arguments are bytes, and whose first evaluation waits for the compile.
    pub fn without_struct_layouts(mut self) -> Self {
        self.checks_structs = false;
        self
    }

    /// Makes code that other programs can be linked against, like `-rdc=true`. A source that
    /// launches kernels, or calls functions that it does not define, gets this by itself.
    pub fn relocatable(mut self, on: bool) -> Self {
        self.relocatable = on;
        self
    }

    /// Limits the registers per thread in the machine code.
    pub fn max_registers(mut self, registers: u32) -> Self {
        self.max_registers = Some(registers);
        self
    }

    /// Keeps results in `cache` instead of [`CompileCache::shared`].
    pub fn cache(mut self, cache: &CompileCache) -> Self {
        self.cache = Some(cache.clone());
        self
    }

    /// Compiles afresh every time, and stores nothing.
    pub fn no_cache(mut self) -> Self {
        self.cache = None;
        self
    }
}

impl Source {
    /// A digest of its text, of all that it was given, and of the built-in headers. It is the same on every
    /// system, whatever the line endings there. Files that it includes from the disk are not covered.
    #[doc(hidden)] // For bundles of array kernels.
    pub fn digest(&self) -> u128 {
        static BUILT_IN: LazyLock<u128> =
            LazyLock::new(|| digest_of(headers::all().flat_map(|(name, text)| [name, text])));
        let built_in = BUILT_IN.to_string();
        let headers = self.headers.iter().flat_map(|(name, text)| [&**name, text]);
        let defines = self.defines.iter().flat_map(|(name, value)| ["-D", name, value]);
        let others = self.options.iter().chain(&self.instances).map(String::as_str);
        digest_of([&*built_in, &*self.text].into_iter().chain(headers).chain(defines).chain(others))
    }
}

fn digest_of<'a>(texts: impl Iterator<Item = &'a str>) -> u128 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    for text in texts {
        text.split('\r').for_each(|part| hasher.update(part.as_bytes()));
        // No source holds a NUL.
        hasher.update(&[0]);
    }
    hasher.digest128()
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("name", &self.name)
            .field("bytes", &self.text.len())
            .finish_non_exhaustive()
    }
}
