//! Device code before it is loaded: PTX, cubins and fatbins, and what they say about themselves.
//!
//! A [`Program`] exists only for bytes that were checked, so a driver can be handed them as they
//! are. The reader of each format reduces its input to the same [`Contents`](contents::Contents).

// Each group of modules imports only from the groups above it.
mod bounds;
mod cpp;
pub(crate) mod cpp_types;
mod declared;
mod driver_release;
pub(crate) mod host_constants;
mod image;
mod log;
mod references;

mod parameter_type;

pub(crate) mod early;
mod parameter;

mod info;

mod contents;

mod declaration_comments;

pub(crate) mod signatures;

mod cubin;
mod ptx;

mod fatbin;

mod code;

mod guard;
mod loading;
pub mod lookup;
mod variable_use;

#[cfg(test)]
mod tests;

pub(crate) use self::code::Compiled;
pub use self::code::Program;
pub use self::cpp::{demangle_quoted, name_in_source};
pub(crate) use self::declared::{Declarations, DeclaredParameter, Mutability};
pub use self::declared::{Declared, Member, MemberType, StructLayout};
pub use self::driver_release::DriverRelease;
pub use self::fatbin::{fatbin_length, ptx_in_fatbin};
pub use self::info::{KernelInfo, VariableInfo, VectorCalls};
pub use self::loading::Format;
pub use self::parameter::{ImageParameter, ParameterInfo, ParameterKind};
pub use self::parameter_type::{ElementType, ParameterType, Passing};
pub use self::variable_use::{VariableUse, VariableUsers};
