//! The built-in number types that Rust, PTX and C++ have in common.

use std::fmt;

/// A built-in number type. It prints as its Rust name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is the Rust type of that name")]
pub enum ScalarType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl ScalarType {
    /// The size in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// Whether the two differ at most in sign.
    #[inline]
    #[doc(hidden)]
    pub fn is_alike(self, other: Self) -> bool {
        self == other || (!self.is_float() && !other.is_float() && self.size() == other.size())
    }

    /// The type that `T` is, if it is built in. This folds to a constant.
    #[cfg(feature = "half")]
    #[inline]
    #[doc(hidden)]
    pub fn of<T: 'static>() -> Option<Self> {
        use std::any::TypeId;
        macro_rules! first_match {
            ($($rust:ty => $variant:ident),*) => {
                $(if TypeId::of::<T>() == TypeId::of::<$rust>() {
                    return Some(Self::$variant);
                })*
            };
        }
        first_match!(
            bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, isize => I64,
            u8 => U8, u16 => U16, u32 => U32, u64 => U64, usize => U64,
            half::f16 => F16, half::bf16 => Bf16, f32 => F32, f64 => F64
        );
        None
    }

    /// The type of each part of `T`, if that is a complex number or a short array of wide numbers.
    #[cfg(feature = "half")]
    fn of_parts<T: 'static>() -> Option<Self> {
        use std::any::TypeId;
        fn has_parts<T: 'static, P: 'static>() -> bool {
            let arrays = [
                TypeId::of::<[P; 1]>(),
                TypeId::of::<[P; 2]>(),
                TypeId::of::<[P; 3]>(),
                TypeId::of::<[P; 4]>(),
            ];
            arrays.contains(&TypeId::of::<T>())
                || TypeId::of::<T>() == TypeId::of::<num_complex::Complex<P>>()
        }
        macro_rules! first_match {
            ($($part:ty),*) => { None$(.or(Self::of::<$part>().filter(|_| has_parts::<T, $part>())))* };
        }
        first_match!(f32, f64, half::f16, half::bf16, i32, u32, i64, u64)
    }

    #[doc(hidden)]
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What a buffer holds, for checks and messages.
#[cfg(feature = "half")]
#[derive(Clone, Copy, Debug)]
pub struct Element {
    /// The type, if it is built in.
    pub scalar: Option<ScalarType>,
    /// The size in bytes.
    pub size: usize,
    rust_type: &'static RustType,
}

#[cfg(feature = "half")]
#[derive(Debug)]
struct RustType {
    name: fn() -> &'static str,
    id: fn() -> std::any::TypeId,
    part: fn() -> Option<ScalarType>,
}

#[cfg(feature = "half")]
impl Element {
    /// Describes `T`.
    #[inline]
    pub fn of<T: 'static>() -> Self {
        Self {
            scalar: ScalarType::of::<T>(),
            size: size_of::<T>(),
            rust_type: &RustType {
                name: std::any::type_name::<T>,
                id: std::any::TypeId::of::<T>,
                part: ScalarType::of_parts::<T>,
            },
        }
    }

    /// The type's name in Rust.
    pub fn name(&self) -> &'static str {
        self.scalar.map_or_else(self.rust_type.name, ScalarType::name)
    }

    /// Whether it is a complex number or a short array whose parts would be misread as this float type.
    /// Integers and bytes are how kernels move any data, so they misread nothing.
    pub fn is_misread_as(&self, wanted: ScalarType) -> bool {
        wanted.is_float() && (self.rust_type.part)().is_some_and(|part| part != wanted)
    }

    /// The type's id in Rust.
    pub fn id(&self) -> std::any::TypeId {
        (self.rust_type.id)()
    }
}
