//! Whether a context is still usable, and which kernels to name when it is not.
//!
//! A fault on a GPU is sticky, and surfaces in some later call. The first such error is given the
//! names of the recent kernels, and every call after it returns that same error.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::faults::Faults;
use crate::backend::Capabilities;
use crate::{Error, ErrorKind, Result, fork};

/// How many kernels the error names.
const NAMED_KERNELS: usize = 4;

pub(crate) struct Health {
    is_on_host: bool,
    lost: OnceLock<Error>,
    pub faults: Faults,
    kernels: Mutex<Vec<Arc<LastLaunch>>>,
}

/// When a kernel was last launched, by the ledger's clock. 0 means never.
pub(crate) struct LastLaunch {
    name: String,
    at: AtomicU64,
}

impl LastLaunch {
    #[inline]
    pub fn set(&self, at: u64) {
        self.at.store(at, Ordering::Relaxed);
    }
}

impl Health {
    pub fn new(capabilities: Capabilities) -> Arc<Self> {
        let (lost, faults, kernels) = Default::default();
        Arc::new(Self { is_on_host: capabilities.runs_on_host(), lost, faults, kernels })
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        fork::check()?;
        self.lost.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    /// Passes a backend's result on, noticing if it says that the context is lost.
    #[inline]
    pub fn watch<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.notice(error))
    }

    /// Runs a backend call if the context is usable, and watches its result.
    #[inline]
    pub fn run<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        self.watch(call())
    }

    pub fn track(&self, name: &str) -> Arc<LastLaunch> {
        let launch = Arc::new(LastLaunch { name: name.into(), at: AtomicU64::new(0) });
        let mut kernels = self.kernels.lock();
        if kernels.len() == kernels.capacity() {
            // A dropped kernel stays while it is among those that an error would name.
            sort(&mut kernels);
            let mut rank = 0..;
            kernels.retain(|kernel| {
                rank.next() < Some(NAMED_KERNELS) || Arc::strong_count(kernel) > 1
            });
        }
        kernels.push(launch.clone());
        launch
    }

    #[cold]
    fn notice(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::ContextLost || fork::in_child() {
            return error;
        }
        // It has been through here already, perhaps for another context that we waited for.
        if error.to_string().contains(LOST) {
            return error;
        }
        let explain = || {
            if self.is_on_host {
                // Its own report names the kernel and the line.
                return Error::new(ErrorKind::ContextLost, format!("the device {LOST}: {error}"));
            }
            let mut kernels = self.kernels.lock();
            sort(&mut kernels);
            let launched = kernels.iter().filter(|kernel| kernel.at.load(Ordering::Relaxed) > 0);
            let names: Vec<_> =
                launched.take(NAMED_KERNELS).map(|k| format!("`{}`", k.name)).collect();
            let mut lost = Error::new(ErrorKind::ContextLost, format!("the GPU {LOST}: {error}"));
            if !names.is_empty() {
                lost = lost.note(format!("recent kernels, the latest first: {}", names.join(", ")));
            }
            let lost = lost
                .note("its buffers are gone, and only a new process is sure to get the GPU back")
                .note("to find the line, set CUDRIVE_CHECK=1, or run on the CPU device (CUDRIVE_DEVICE=cpu)");
            error.driver_code().into_iter().fold(lost, Error::with_driver_code)
        };
        self.lost.get_or_init(explain).clone()
    }
}

const LOST: &str = "faulted, and the context is lost";

fn sort(kernels: &mut [Arc<LastLaunch>]) {
    // The keys are cached, because other threads change them meanwhile.
    kernels.sort_by_cached_key(|kernel| Reverse(kernel.at.load(Ordering::Relaxed)));
}
