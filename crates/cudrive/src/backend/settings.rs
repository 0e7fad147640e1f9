//! What a backend is opened with.

use std::time::Duration;

/// The part of the context's options that concerns a backend. `None` leaves a choice to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub separate: bool,
    pub stack_bytes: Option<usize>,
    pub heap_bytes: Option<usize>,
    pub check_kernels: Option<bool>,
    pub kernel_timeout: Option<Duration>,
    pub cpu_workers: Option<usize>,
    pub early_starts: Option<bool>,
    pub sticky_faults: bool,
    pub no_graphs: bool,
    pub no_gl_interop: bool,
    pub no_cpu_fast_paths: bool,
}

impl Settings {
    pub fn checks_kernels(&self) -> crate::Result<bool> {
        let from_environment = || cudrive_base::environment::switch_from("CUDRIVE_CHECK");
        Ok(self.check_kernels.map_or_else(from_environment, |on| Ok(Some(on)))?.unwrap_or(false))
    }
}
