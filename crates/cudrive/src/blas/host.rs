//! BLAS calls on the CPU device, which faer runs.

use std::sync::Arc;

use cudrive_linalg::Call;

use crate::Result;
use crate::backend::{Command, Queue};

#[derive(Clone, Copy)]
pub(super) struct HostCall(pub Call);

impl Command for HostCall {
    unsafe fn run(&self, queue: &dyn Queue) -> Result<()> {
        let call = self.0;
        queue.call_on_host(Box::new(move |workers| {
            // SAFETY: a command's memory stays valid until it has run, and here it is the host's.
            unsafe { cudrive_linalg_host::run(&call, workers) };
            call.results()
        }))
    }

    fn keep(&self) -> Arc<dyn Command> {
        Arc::new(*self)
    }
}
