//! A file of kernels, whose variants are kept in the same cache as expressions' kernels.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::array::bundles::Need;
use crate::array::cache::{FILE_KEY, KernelCache, Key, Pending};
use crate::array::codegen::{local, with_headers};
use crate::array::recipe::Recipe;
use crate::{Context, Kernel, Result, Source};

const HEADERS: [(&str, &str); 4] = [
    ("types.cuh", include_str!("../kernels/types.cuh")),
    ("status.cuh", include_str!("../kernels/status.cuh")),
    ("warp.cuh", include_str!("../kernels/warp.cuh")),
    ("common.cuh", include_str!("kernels/common.cuh")),
];

/// A file of kernels, which is compiled once for each set of macros.
pub(in crate::array) struct KernelFile {
    pub name: &'static str,
    pub text: &'static str,
    /// The names and texts of what it includes, beside [`HEADERS`].
    pub headers: &'static [(&'static str, &'static str)],
    pub kernels: &'static [&'static str],
}

/// A macro's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::array) enum Macro {
    Text(&'static str),
    Number(u64),
}

impl Macro {
    pub fn flag(is_set: bool) -> Self {
        Self::Number(is_set.into())
    }

    pub fn size(size: usize) -> Self {
        Self::Number(size as u64)
    }
}

impl fmt::Display for Macro {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
        }
    }
}

pub(in crate::array) type Macros = SmallVec<[(&'static str, Macro); 16]>;

/// A file, with the values of its macros.
pub(in crate::array) type Variant = (&'static KernelFile, Macros);

/// If a bundle is being collected, adds these variants to it. Each is [loaded](KernelFile::load) for some
/// sizes only, so work that uses one of them names them all.
#[inline]
pub(in crate::array) fn collect(
    context: &Context,
    variants: impl FnOnce() -> Vec<Variant>,
) -> Result<()> {
    let cache = KernelCache::of(context);
    if cache.collector.is_some() {
        for (file, macros) in variants() {
            file.collect(cache, &macros)?;
        }
    }
    Ok(())
}

/// Whether these can all be loaded. Work asks this of variants that it can do without.
#[inline]
pub(in crate::array) fn are_available(
    context: &Context,
    variants: impl FnOnce() -> Vec<Variant>,
) -> bool {
    let cache = KernelCache::of(context);
    let has = |(file, macros): &Variant| cache.has(&file.key(macros), || file.recipe(macros));
    cache.compiles || variants().iter().all(has)
}

/// For [`KernelCache::load_together`], unless the variant is loaded.
pub(in crate::array) fn pending(cache: &KernelCache, (file, macros): Variant) -> Option<Pending> {
    cache.pending(file.key(&macros), || file.recipe(&macros))
}

impl KernelFile {
    /// Its kernels, in the order in which it lists them.
    pub fn load(&self, context: &Context, macros: &Macros) -> Result<Arc<[Kernel]>> {
        let cache = KernelCache::of(context);
        self.collect(cache, macros)?;
        cache.get(&self.key(macros), || self.recipe(macros))
    }

    fn collect(&self, cache: &KernelCache, macros: &Macros) -> Result<()> {
        cache.collect(|| self.key(macros), || Ok(vec![(self.recipe(macros), Need::Required)]))
    }

    fn key(&self, macros: &Macros) -> Key {
        let word = |value: Macro| match value {
            Macro::Text(text) => xxhash_rust::xxh3::xxh3_64(text.as_bytes()),
            Macro::Number(number) => number,
        };
        let values = macros.iter().map(|&(_, value)| word(value));
        [FILE_KEY, word(Macro::Text(self.name))].into_iter().chain(values).collect()
    }

    fn recipe(&self, macros: &Macros) -> Recipe {
        let types = macros.iter().filter(|(_, value)| !matches!(value, Macro::Number(0)));
        let types: Vec<_> =
            types.map(|(name, value)| format!("{} {value}", name.to_lowercase())).collect();
        let separator = if types.is_empty() { "" } else { ": " };
        Recipe {
            source: self.source(macros),
            kernels: self.kernels.into(),
            description: [self.kernels.join(" and "), types.join(", ")].join(separator),
            snippets: Vec::new(),
            has_bf16: false,
        }
    }

    pub fn source(&self, macros: &Macros) -> Source {
        let headers = HEADERS.iter().chain(self.headers).copied();
        let source = with_headers(Source::new(local(self.text)).name(self.name), headers);
        macros.iter().fold(source, |source, (name, value)| source.define(*name, value))
    }
}

/// Asserts that a file compiles for old and new GPUs, and that its kernels start early on Hopper. With
/// CUDA 12, which `scripts/test` also runs this with, it is compiled for sm_60 alone.
#[cfg(test)]
pub(in crate::array) fn assert_portable(file: &KernelFile, macros: &Macros) -> Result<()> {
    use crate::Arch;
    let (source, known) = (file.source(macros), crate::toolkit::nvrtc()?.architectures());
    let [pascal, turing, hopper, blackwell] =
        [(6, 0), (7, 5), (9, 0), (12, 0)].map(|(major, minor)| Arch::new(major, minor));
    if known.contains(&pascal) {
        return source.compile(pascal).map(drop);
    }
    [turing, blackwell].into_iter().try_for_each(|arch| source.compile(arch).map(drop))?;
    assert_eq!(source.compile(hopper)?.early_start(hopper).kernels.len(), file.kernels.len());
    Ok(())
}
