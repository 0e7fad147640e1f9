//! The end of a context: a failure that no wait has reported is printed, so that it is not lost.

use std::sync::Arc;

use super::status::journal;
use crate::backend::Backend;
use crate::order::Health;
use crate::{Error, ErrorKind, fork};

/// It is dropped after the context's modules, which have waited for their kernels.
pub(super) struct LastWait {
    pub health: Arc<Health>,
    pub backend: Arc<dyn Backend>,
}

impl LastWait {
    fn unseen_failure(&self) -> Option<Error> {
        let Self { health, backend } = self;
        journal::close(health);
        // A GPU's context may be shared with other libraries, whose work is not ours to wait for. Any call
        // there gives a kernel's fault.
        let probe = || match backend.capabilities().runs_on_host() {
            true => backend.synchronize(),
            false => backend.beside_captures(|| backend.free_bytes())?.map(drop),
        };
        let of_kernel = |it: &Error| {
            matches!(
                it.kind(),
                ErrorKind::KernelFault | ErrorKind::Stopped | ErrorKind::ContextLost
            )
        };
        let fault = (!health.is_lost()).then(|| health.watch(probe()).err()).flatten();
        fault.filter(of_kernel).or_else(|| health.faults.first_unseen(None))
    }
}

impl Drop for LastWait {
    fn drop(&mut self) {
        if let Some(error) = (!fork::in_child()).then(|| self.unseen_failure()).flatten() {
            print_unseen(&error);
        }
    }
}

/// For a destructor, which cannot return it.
pub(crate) fn print_unseen(error: &Error) {
    use std::io::Write;
    // `eprintln!` would panic if standard error is closed.
    let _ = writeln!(std::io::stderr(), "cudrive: no wait has reported this error: {error}");
}
