//! What the code that `cudrive-build` generates is made of. It may change in any release.

use std::fmt;
use std::sync::{Arc, OnceLock};

use cudrive_base::get_or_make;

use crate::core::RawArg;
use crate::launch::{Plain, SealedArg, SealedList};
use crate::{Context, GuardedKernel, Kernel, LaunchArgs, Module, Program, Result};

/// A module, with each of its kernels once that has been asked for. A fatbin may have some for other GPUs only.
#[doc(hidden)]
#[derive(Clone)]
pub struct Loaded {
    module: Module,
    kernels: Arc<[Entry]>,
}

struct Entry {
    symbol: &'static str,
    plain: OnceLock<Kernel>,
    guarded: OnceLock<GuardedKernel>,
}

impl Loaded {
    pub fn new(
        context: &Context,
        name: &str,
        code: &[u8],
        symbols: &[&'static str],
    ) -> Result<Self> {
        let module = context.load(&Program::from_named_bytes(name, code)?)?;
        let entry = |&symbol| Entry { symbol, plain: OnceLock::new(), guarded: OnceLock::new() };
        Ok(Self { module, kernels: symbols.iter().map(entry).collect() })
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    #[inline]
    pub fn kernel(&self, index: usize) -> Result<&Kernel> {
        let entry = &self.kernels[index];
        get_or_make(&entry.plain, || self.module.kernel(entry.symbol))
    }

    #[inline]
    pub fn guarded(&self, index: usize) -> Result<&GuardedKernel> {
        get_or_make(&self.kernels[index].guarded, || self.kernel(index)?.guarded())
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.fmt(f)
    }
}

/// The arguments of a launch, of which a tuple could hold only 24.
#[doc(hidden)]
#[allow(missing_debug_implementations, reason = "only generated code names it")]
pub struct RawArgs<'a, const N: usize>(pub [RawArg<'a>; N]);

impl<const N: usize> LaunchArgs<Plain> for RawArgs<'_, N> {}

impl<const N: usize> SealedList<Plain> for RawArgs<'_, N> {
    #[inline]
    fn with_raw<R>(&self, then: impl FnOnce(&[RawArg<'_>]) -> R) -> R {
        then(&self.0)
    }
}

#[doc(hidden)]
#[inline]
pub fn raw(arg: &impl SealedArg) -> RawArg<'_> {
    arg.raw()
}
