//! What a declaration in C++ says beyond a type's name: typedefs, and the layouts of structs.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use crate::ScalarType;

/// The type of a value, or of what a pointer, an array or a `cudrive::Vec` holds.
#[derive(Clone, Debug, Default)]
pub enum Declared {
    /// The code was compiled without this information.
    #[default]
    Unknown,
    /// None of those below.
    Other,
    /// A built-in type.
    Scalar(ScalarType),
    /// One of CUDA's vector types, with its number of components.
    Vector(ScalarType, usize),
    /// An integer of this many bytes whose sign is open: a `char` or an enum.
    Integer(usize),
    /// `size_t`, `ptrdiff_t` or their kind, which are as wide as a pointer on any host.
    Size,
    /// `cudaTextureObject_t`.
    Texture,
    /// `cudaSurfaceObject_t`.
    Surface,
    /// A struct or a class.
    Struct(Arc<StructLayout>),
}

/// Where a C++ struct keeps its members.
#[derive(Debug)]
pub struct StructLayout {
    /// Its name, without namespaces.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
    /// Its own and its inherited members. Each that is a struct is followed by that one's members, for the
    /// first and the last element if it is an array. Bit fields and the members of unions are left out.
    pub members: Vec<Member<String>>,
    /// Identifies the last Rust type that was found to match, so that a launch need not compare again.
    pub last_match: AtomicUsize,
}

/// A member of a struct, at any depth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member<S> {
    /// How C++ reaches it, such as `bodies[0].mass`.
    pub path: S,
    /// Its offset in the outermost struct.
    pub offset: usize,
    /// Its type, or that of its elements.
    pub ty: MemberType,
    /// The number of elements, which is 1 unless it is an array.
    pub count: usize,
}

/// The type of a [`Member`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberType {
    /// A built-in type.
    Scalar(ScalarType),
    /// An integer of this many bytes whose sign is open: a `char` or an enum.
    Integer(usize),
    /// An address.
    Pointer,
    /// A byte of anything else, such as a struct or a union. Only the member's name and offset are compared.
    Byte,
}

impl MemberType {
    /// The size in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Scalar(scalar) => scalar.size(),
            Self::Integer(size) => size,
            Self::Pointer => 8,
            Self::Byte => 1,
        }
    }
}

impl StructLayout {
    pub(crate) fn new(name: &str, size: usize, members: Vec<Member<String>>) -> Self {
        Self { name: name.into(), size, members, last_match: AtomicUsize::new(0) }
    }
}

/// What the declaration of a kernel says of one parameter.
#[derive(Clone, Debug, Default)]
pub(crate) struct DeclaredParameter {
    /// It may be empty.
    pub name: String,
    /// Whether it is a pointer or a reference. A symbol does not spell that for a type such as `typename T::Pointer`.
    pub pointer: Option<Mutability>,
    pub ty: Declared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mutability {
    Const,
    Mut,
}

/// The declarations of a program's kernels and variables, each under its symbol.
#[derive(Debug, Default)]
pub(crate) struct Declarations {
    pub kernels: Vec<(String, Vec<DeclaredParameter>)>,
    pub variables: Vec<(String, Declared)>,
}
