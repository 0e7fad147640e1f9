//! The calls with which nvcc's generated code registers its kernels and variables, before `main`.
//!
//! C declares most of them as giving nothing, and ignores the status that they give here.

use crate::abi::call::{Entry, enter};
use crate::abi::{Bytes, Code, Handle, Out, Result, Text, Value, entry_points, plain_functions};
use crate::code::{Library, registry};

entry_points!(
    #[export(__cudaRegisterFatBinaryEnd)]
    fn end(_library: Handle<Library>) -> Result {
        Ok(())
    }

    #[export(__cudaUnregisterFatBinary)]
    fn unregister(library: Handle<Library>) -> Result {
        registry::remove_library(library)
    }

    /// Six more arguments follow, which are always empty.
    #[export(__cudaRegisterFunction)]
    fn kernel(library: Handle<Library>, stub: u64, _device_address: Value, symbol: Text) -> Result {
        registry::add_kernel(library, stub, symbol.owned()?)
    }

    /// Four more arguments follow, which say what the PTX says too.
    #[export(__cudaRegisterVar)]
    fn variable(
        library: Handle<Library>,
        shadow: u64,
        _device_address: Value,
        symbol: Text,
    ) -> Result {
        symbol.string().map(|symbol| registry::add_variable(library, shadow, symbol))
    }

    #[export(__cudaRegisterManagedVar)]
    fn managed_variable(
        library: Handle<Library>,
        pointer: Out<u64>,
        _device_address: Value,
        symbol: Text,
    ) -> Result {
        symbol.string().map(|symbol| registry::add_managed(library, pointer, symbol))
    }
);

plain_functions!(
    fn __cudaRegisterFatBinary(image: Bytes) -> Handle<Library> {
        registry::add_library(image)
    }

    // The host's code calls this before it first uses a managed variable.
    fn __cudaInitModule(library: Handle<Library>) -> u8 {
        const ENTRY: Entry = Entry::new("__cudaInitModule", "");
        (enter(&ENTRY, &mut || registry::place_managed(library)) == Code::SUCCESS).into()
    }
);
