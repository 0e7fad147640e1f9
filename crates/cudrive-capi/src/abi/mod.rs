//! The boundary with C.
//!
//! C's callers promise that each pointer is null or valid for what CUDA documents of it. The types of
//! [`pointer`](mod@pointer) can be made only by such callers, and carry that promise, so that entry points need
//! no `unsafe` of their own. Everything else that comes from C is checked: handles are looked up, and
//! enums arrive as integers.
//!
//! Every signature, struct and constant that is declared through this module's macros is compared with
//! NVIDIA's headers by `tests`.

pub mod call;
mod code;
pub mod constants;
mod entry;
mod handle;
mod layout;
mod pointer;
pub mod structs;
#[cfg(test)]
pub mod tests;

pub use code::{Code, Result, ensure};
pub(crate) use entry::{entry_points, export, plain_functions, unsupported};
pub(crate) use handle::object;
pub use handle::{Handle, Object, Table};
pub(crate) use layout::c_structs;
pub use layout::{Plain, Union};
pub use pointer::{Bytes, In, Out, Pointer, Text, Value};
