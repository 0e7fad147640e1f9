//! Asks for a kernel in guarded form, and words a refusal.

use cudrive_guard::{Guarded, Options};

use super::code::Program;
use super::cpp::demangle_quoted;
use super::info::KernelInfo;
use super::parameter::ParameterKind;
use crate::{Error, ErrorKind, Result};

const WAY_OUT: &str = "`Stream::launch` runs it without guards, and is `unsafe`";

impl Program {
    /// Tells whether one of its kernels can be launched from safe code, which needs no device.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported), with the instruction that cannot be guarded and its line.
    pub fn check_can_guard(&self, kernel: &KernelInfo) -> Result<()> {
        self.guard(kernel).map(drop)
    }

    /// One of its kernels in guarded form.
    #[doc(hidden)]
    pub fn guard(&self, kernel: &KernelInfo) -> Result<Guarded> {
        Self::guard_linked(std::slice::from_ref(self), kernel, Options::default())
    }

    /// The same for programs that are linked together.
    #[doc(hidden)]
    pub fn guard_linked(
        programs: &[Self],
        kernel: &KernelInfo,
        options: Options,
    ) -> Result<Guarded> {
        let refuse = |reason: String| {
            Error::new(
                ErrorKind::Unsupported,
                format!("`{}` cannot be guarded: {reason}", kernel.name()),
            )
        };
        let module_of = |program: &Self| {
            program.module().cloned().ok_or_else(|| {
                refuse(format!("{} has no PTX for this device, only machine code", program.name()))
                    .note("load its PTX or its source, or a fatbin with PTX")
                    .note(WAY_OUT)
            })
        };
        let modules = programs.iter().map(module_of).collect::<Result<Vec<_>>>()?;
        let pointers =
            kernel.parameters().iter().map(|it| matches!(it.kind(), ParameterKind::Pointer(_)));
        let options = Options { pointers: pointers.collect(), ..options };
        cudrive_guard::guard(&modules, kernel.symbol(), &options).map_err(|refusal| {
            let lines = refusal.lines.iter().map(|line| cudrive_ptx::wording::printable(line));
            lines.fold(refuse(demangle_quoted(&refusal.reason)), Error::note).note(WAY_OUT)
        })
    }
}
