//! Support for kernels that depend on element types, and never on an expression: sorts and scatters.
//!
//! They read plain memory, so an operand that is an expression is evaluated first. Sizes are arguments,
//! and a variant is compiled when it is first needed. Where sizes choose among variants, the work names them
//! all to [`collect`], so that a bundle serves every size.

mod arguments;
mod file;
mod input;
mod length;
mod temporary;

pub(super) use arguments::{Arguments, pass_statuses};
#[cfg(test)]
pub(super) use file::assert_portable;
pub(super) use file::{KernelFile, Macro, Macros, Variant, are_available, collect, pending};
pub(super) use input::{Input, Memory, common_shape, is_vector, overlaps};
pub(super) use length::{CommonLength, into_vector, length_variant, needs_eval_vector};
pub(super) use temporary::Temporary;

pub(super) const FILES: &[&KernelFile] = &[&length::FILE];
