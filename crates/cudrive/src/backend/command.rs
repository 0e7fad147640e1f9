//! Work other than a launch, as plain data that can be kept and compared.

#[cfg(feature = "blas")]
use super::Workspace;
use super::{Queue, Route, Rows, Word};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Command {
    Fill {
        to: u64,
        word: Word,
        bytes: usize,
    },
    /// Both ends are addresses that the device sees.
    Copy {
        to: u64,
        from: u64,
        rows: Rows,
    },
    #[cfg(feature = "blas")]
    Blas(cudrive_linalg::Call, Workspace),
}

impl Command {
    /// # Safety
    /// As for the [`Queue`] method of the same name.
    #[inline]
    pub unsafe fn run(&self, queue: &dyn Queue) -> Result<()> {
        // SAFETY: the caller makes each method's promise.
        unsafe {
            match *self {
                Self::Fill { to, word, bytes } => queue.fill(to, word, bytes),
                Self::Copy { to, from, rows } => queue.copy(Route::Within { to, from }, rows),
                #[cfg(feature = "blas")]
                Self::Blas(ref call, workspace) => queue.blas(call, workspace),
            }
        }
    }
}
