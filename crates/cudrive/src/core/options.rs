//! Settings for a new context, and the environment variables that give their defaults.

use std::time::Duration;

use super::{Context, Device};
use crate::backend::Settings;
use crate::{Error, ErrorKind, Result};

/// The local memory of a thread, on every architecture.
const MAX_STACK_BYTES: usize = 512 << 10;

/// Opens a context with settings of your own.
///
/// On a GPU it is still the primary CUDA context unless [`separate`](Self::separate) is set, so its
/// buffers work with those of [`Device::open`]. On the CPU device it has a memory of its own.
///
/// ```
/// use cudrive::{ContextOptions, Device};
/// use std::time::Duration;
///
/// let context = ContextOptions::new()
///     .check_kernels(true)
///     .kernel_timeout(Duration::from_secs(10))
///     .open(Device::cpu())?;
/// # Ok::<(), cudrive::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ContextOptions {
    pub(super) backend: Settings,
    pub(super) caching: Option<bool>,
    pub(super) cache_limit: Option<usize>,
    pub(super) memory_limit: Option<usize>,
    pub(super) transfer_threads: Option<usize>,
}

impl ContextOptions {
    /// The settings that [`Device::open`] uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes a CUDA context of its own, instead of using the primary one that libraries share.
    pub fn separate(self, separate: bool) -> Self {
        Self { backend: Settings { separate, ..self.backend }, ..self }
    }

    /// Whether to keep dropped buffers' memory for reuse. The default is `CUDRIVE_CACHING`, or on.
    ///
    /// Switch it off under compute-sanitizer, which then sees each buffer's exact size and life.
    pub fn caching(self, caching: bool) -> Self {
        Self { caching: Some(caching), ..self }
    }

    /// The most bytes to keep for reuse. The default is a quarter of the device's memory.
    pub fn cache_limit(self, bytes: usize) -> Self {
        Self { cache_limit: Some(bytes), ..self }
    }

    /// The most device memory that this context takes for buffers, its cache included.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// The most threads that stage a large transfer through pinned memory. No more than 16 are used. With 0, all
    /// transfers go straight to the driver.
    ///
    /// The default is three quarters of the host's cores on a GPU, and 0 on the CPU device.
    pub fn transfer_threads(self, threads: usize) -> Self {
        Self { transfer_threads: Some(threads), ..self }
    }

    /// The least stack that each thread gets, for deep recursion: up to 512 KiB. On a GPU it applies
    /// to the whole CUDA context.
    pub fn stack_bytes(self, bytes: usize) -> Self {
        Self { backend: Settings { stack_bytes: Some(bytes), ..self.backend }, ..self }
    }

    /// The heap for `malloc` in kernels. On a GPU it applies to the whole CUDA context.
    pub fn heap_bytes(self, bytes: usize) -> Self {
        Self { backend: Settings { heap_bytes: Some(bytes), ..self.backend }, ..self }
    }

    /// Makes the CPU device also look for races on shared and global memory, and for reads of uninitialised
    /// memory, and a GPU run `unsafe` launches [guarded](crate::GuardedKernel). The default is
    /// `CUDRIVE_CHECK`, or off.
    pub fn check_kernels(self, check: bool) -> Self {
        Self { backend: Settings { check_kernels: Some(check), ..self.backend }, ..self }
    }

    /// Makes the CPU device stop any kernel that runs for longer. A GPU refuses this.
    pub fn kernel_timeout(self, timeout: Duration) -> Self {
        Self { backend: Settings { kernel_timeout: Some(timeout), ..self.backend }, ..self }
    }

    /// How many threads the CPU device runs a kernel on. The default is `CUDRIVE_CPU_WORKERS`, or
    /// 0, which means one for each core.
    pub fn cpu_workers(self, workers: usize) -> Self {
        Self { backend: Settings { cpu_workers: Some(workers), ..self.backend }, ..self }
    }

    /// Whether a GPU's kernels may start while the one before them ends, for which PTX is edited as it
    /// is loaded. The default is `CUDRIVE_EARLY_STARTS`, or on.
    pub fn early_starts(self, early_starts: bool) -> Self {
        Self { backend: Settings { early_starts: Some(early_starts), ..self.backend }, ..self }
    }

    /// Makes the CPU device lose its context at the first fault, timeout or interrupt, as a GPU does
    /// for a kernel with no guards. Every later call then fails with [`ContextLost`](ErrorKind::ContextLost). This tests, with
    /// no GPU, how a program recovers from that. Guarded kernels then run with their checks written in, as on a GPU.
    pub fn sticky_faults(self, sticky_faults: bool) -> Self {
        Self { backend: Settings { sticky_faults, ..self.backend }, ..self }
    }

    /// Whether a GPU runs [graphs](crate::graph) by itself, which is the default. If not, the host
    /// issues their steps, as it does on the CPU device.
    pub fn graphs(self, graphs: bool) -> Self {
        Self { backend: Settings { no_graphs: !graphs, ..self.backend }, ..self }
    }

    /// Whether a GPU uses OpenGL's objects in place where it can, which is the default. If not, they
    /// are copied, as they are on the CPU device.
    pub fn gl_interop(self, gl_interop: bool) -> Self {
        Self { backend: Settings { no_gl_interop: !gl_interop, ..self.backend }, ..self }
    }

    /// Whether the CPU device runs many threads at once, which is the default. If not, it runs one at
    /// a time, far more slowly. That is the reference that its fast paths are tested against.
    pub fn cpu_fast_paths(self, cpu_fast_paths: bool) -> Self {
        Self { backend: Settings { no_cpu_fast_paths: !cpu_fast_paths, ..self.backend }, ..self }
    }

    /// Opens a new context on the device. A stack or a heap that it cannot give is refused.
    pub fn open(&self, device: Device) -> Result<Context> {
        if let Some(bytes) = self.backend.stack_bytes.filter(|&bytes| bytes > MAX_STACK_BYTES) {
            let message = format!(
                "{bytes} bytes of stack for each thread were asked for, and the limit is {MAX_STACK_BYTES}"
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Context::new(device, self)
    }
}
