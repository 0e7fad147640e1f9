//! Device code, from the bytes that a program hands over to the kernels that it launches.
//!
//! | Belongs to no context | Its instance in one |
//! |---|---|
//! | [`Library`] | [`Module`] |
//! | [`Kernel`] | [`Function`] |
//!
//! Code is parsed, loaded and lowered when each is first needed, so a program pays only for what it runs.

mod function;
pub mod image;
mod library;
mod link;
mod module;
mod parsed;
pub mod registry;

pub use function::Function;
pub use library::{Kernel, Library};
pub use link::{Linker, Log};
pub use module::Module;
pub use parsed::Parsed;

use crate::abi::Code;

/// Why some code cannot be used.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: Code,
    pub message: String,
}

impl Refusal {
    fn new(code: Code, message: impl ToString) -> Refusal {
        Refusal { code, message: message.to_string() }
    }

    /// Fails the run. That is for code that a GPU would run: a program that ignored the error would
    /// go on with no results.
    fn report(self) -> Code {
        crate::report::bug(self.message);
        self.code
    }
}

impl From<Code> for Refusal {
    fn from(code: Code) -> Refusal {
        Refusal::new(code, "")
    }
}

impl From<cudrive_cpu::LoadError> for Refusal {
    fn from(error: cudrive_cpu::LoadError) -> Refusal {
        let code = if error.is_unsupported() { Code::NOT_SUPPORTED } else { Code::INVALID_PTX };
        Refusal::new(code, cudrive_program::internal::demangle_quoted(&error.to_string()))
    }
}
