//! What the spelling of a demangled C++ type says: whether it is a pointer, a built-in type or a vector.

use std::ffi::{c_char, c_long};

use crate::ScalarType;

/// What a pointer or reference points to. It is empty for a function or an array.
pub(super) fn pointee(ty: &str) -> Option<&str> {
    let ty = unqualified(ty);
    if ty.ends_with([')', ']']) && (ty.contains("(*)") || ty.contains("(&)")) {
        return Some("");
    }
    // A pointer to a member is an offset.
    ty.strip_suffix(['*', '&']).filter(|element| !element.ends_with("::"))
}

/// The type without its outer `const`, `volatile` and `restrict`.
pub(super) fn unqualified(mut ty: &str) -> &str {
    for qualifier in [" restrict", " volatile", " const"] {
        ty = ty.strip_suffix(qualifier).unwrap_or(ty);
    }
    ty.trim_start_matches("const ").trim_start_matches("volatile ").trim_start_matches("const ")
}

/// The type of each component of one of CUDA's vector types.
pub(super) fn component(ty: &str) -> Option<ScalarType> {
    vector(ty).map(|(component, _)| component)
}

/// The type and the number of the components of one of CUDA's vector types.
pub(crate) fn vector(ty: &str) -> Option<(ScalarType, usize)> {
    let ty = unqualified(ty);
    // CUDA 13 states the alignment of the widest ones, as in `double4_32a`.
    let ty = ty.strip_suffix("_16a").or(ty.strip_suffix("_32a")).unwrap_or(ty);
    let component = built_in(match ty.strip_suffix(['1', '2', '3', '4'])? {
        "uchar" => "unsigned char",
        "ushort" => "unsigned short",
        "uint" => "unsigned int",
        "ulong" => "unsigned long",
        "longlong" => "long long",
        "ulonglong" => "unsigned long long",
        same @ ("char" | "short" | "int" | "long" | "float" | "double") => same,
        half @ ("__half" | "__nv_bfloat16") if ty.ends_with('2') => half,
        _ => return None,
    })?;
    Some((component, ty[ty.len() - 1..].parse().ok()?))
}

/// The scalar type that a built-in C++ type is.
pub(super) fn built_in(ty: &str) -> Option<ScalarType> {
    use ScalarType::*;
    // Device code takes the width of `long` and the sign of `char` from its host.
    let wide = size_of::<c_long>() == 8;
    Some(match unqualified(ty) {
        "bool" => Bool,
        "char" if c_char::MIN == 0 => U8,
        "char" | "signed char" => I8,
        "unsigned char" | "char8_t" => U8,
        "short" => I16,
        "unsigned short" | "char16_t" => U16,
        "long" if wide => I64,
        "unsigned long" if wide => U64,
        "int" | "long" => I32,
        "unsigned int" | "unsigned long" | "char32_t" => U32,
        "long long" => I64,
        "unsigned long long" => U64,
        "__half" | "_Float16" => F16,
        "__nv_bfloat16" => Bf16,
        "float" => F32,
        "double" => F64,
        _ => return None,
    })
}
