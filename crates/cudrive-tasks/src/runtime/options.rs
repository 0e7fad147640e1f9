//! Settings for a new runtime.

use std::fmt;
use std::time::Duration;

use cudrive::Context;

use super::Runtime;
use crate::engine::Router;
use crate::error::Result;

/// Starts a runtime with workers and limits of your own.
///
/// ```
/// use cudrive::Context;
/// use cudrive_tasks::RuntimeOptions;
///
/// let options = RuntimeOptions::new().cpu_workers(2).devices([Context::open()?]);
/// let runtime = options.device_memory(1 << 30).start()?;
/// assert_eq!(runtime.cpu_workers(), 2);
/// # Ok::<(), cudrive_tasks::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct RuntimeOptions {
    pub(crate) cpu_workers: Option<usize>,
    pub(crate) devices: Option<Vec<Context>>,
    pub(crate) device_memory: Option<usize>,
    pub(crate) window: Option<usize>,
    pub(crate) temporary_memory: Option<usize>,
    pub(crate) idle_spin: Option<Duration>,
    pub(crate) router: Option<Box<dyn Router>>,
}

impl RuntimeOptions {
    /// The settings that [`Runtime::new`] uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many threads run CPU implementations. With 0, every task runs on a device.
    ///
    /// The default is one for each core, less one for each GPU.
    pub fn cpu_workers(self, workers: usize) -> Self {
        Self { cpu_workers: Some(workers), ..self }
    }

    /// The devices, which are numbered in this order. There may be none.
    ///
    /// The default is the device that `CUDRIVE_DEVICE` names, or else every GPU, or else the CPU
    /// device. Each context that [`ContextOptions`](cudrive::ContextOptions) opens on the CPU
    /// device has a memory of its own, so several of them stand in for several GPUs.
    pub fn devices(self, contexts: impl IntoIterator<Item = Context>) -> Self {
        Self { devices: Some(contexts.into_iter().collect()), ..self }
    }

    /// The most bytes of data and scratch memory to keep on each device. Beyond that, the least
    /// recently used data is evicted, and written back if the host lacks it.
    ///
    /// The default is nine tenths of what is free at the start.
    pub fn device_memory(self, bytes: usize) -> Self {
        Self { device_memory: Some(bytes), ..self }
    }

    /// How far submission may run ahead of the oldest unfinished task before it waits. The default
    /// is 16,384 tasks, which take a few MiB.
    pub fn window(self, tasks: usize) -> Self {
        Self { window: Some(tasks), ..self }
    }

    /// How many bytes of accumulators and dropped data may wait for their last task. Beyond that, a
    /// task that would make more starts only once earlier ones are freed. If their memory came with
    /// them, as a `Vec`'s does, submission waits instead.
    ///
    /// It holds for each codelet by itself. Enough to keep every worker busy are always allowed,
    /// within a quarter of the host's memory. The default is 64 MiB, or a quarter of the smallest
    /// device's memory.
    pub fn temporary_memory(self, bytes: usize) -> Self {
        Self { temporary_memory: Some(bytes), ..self }
    }

    /// How long a device's thread keeps polling for work before it sleeps. A thread that has slept issues its next
    /// hundred launches at about half speed. It yields its core to any other thread meanwhile.
    ///
    /// The default is 200 ms for a GPU, if the host has more cores than GPUs, and otherwise none.
    pub fn idle_spin(self, time: Duration) -> Self {
        Self { idle_spin: Some(time), ..self }
    }

    /// Makes the runtime one of several that run the same program. See [`cluster`](crate::cluster).
    #[doc(hidden)]
    pub fn router(self, router: impl Router) -> Self {
        Self { router: Some(Box::new(router)), ..self }
    }

    /// Starts the workers.
    pub fn start(self) -> Result<Runtime> {
        Runtime::start(self)
    }
}

impl fmt::Debug for RuntimeOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeOptions")
            .field("cpu_workers", &self.cpu_workers)
            .field("devices", &self.devices)
            .field("device_memory", &self.device_memory)
            .field("window", &self.window)
            .field("temporary_memory", &self.temporary_memory)
            .field("idle_spin", &self.idle_spin)
            .finish_non_exhaustive()
    }
}
