//! Rust types whose fields are known, so that they can be compared with C++ structs or declared as such.

// Each group of modules imports only from the groups above it.
mod layout;
mod text;

mod compare;
mod header;

mod cpp_type;

mod registry;

pub use self::compare::CppStruct;
pub use self::cpp_type::CppType;
pub use self::layout::{Field, Layout};
pub use self::registry::Registration;
pub(crate) use self::registry::mismatch;
