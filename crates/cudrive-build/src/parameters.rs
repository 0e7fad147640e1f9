//! The Rust type that stands for each parameter in `cudrive::typed::Fits`.
//!
//! The types that it names without a path are those of `cudrive::typed`.

use std::sync::Arc;

use cudrive_program::internal::{Declared, ElementType, ParameterType, Passing, StructLayout};
use cudrive_program::{ParameterInfo, ParameterKind, ScalarType};

/// `generic_for` names the type parameter that stands for a struct.
pub(crate) fn rust_type(
    parameter: &ParameterInfo,
    generic_for: impl FnOnce(&Arc<StructLayout>) -> String,
) -> String {
    let Some(ParameterType { passing, element, is_const }) = parameter.cpp_type() else {
        return of_ptx(parameter);
    };
    let declared = parameter.declared();
    let element_type = || match (element, declared) {
        // Without its typedef, a 64-bit integer may be a `size_t`, for which both types are taken.
        (ElementType::Scalar(ScalarType::U64), Declared::Size | Declared::Unknown) => {
            "usize".into()
        }
        (ElementType::Scalar(ScalarType::I64), Declared::Size | Declared::Unknown) => {
            "isize".into()
        }
        (ElementType::Scalar(it), _) => it.to_string(),
        (ElementType::Char, _) => "Integer<1>".into(),
        (ElementType::Named, Declared::Integer(size)) => format!("Integer<{size}>"),
        (ElementType::Vector(component, count), _) => format!("[{component}; {count}]"),
        (ElementType::Pointer, _) => "u64".into(),
        (ElementType::Named, Declared::Struct(layout)) => {
            format!("Struct<{}>", generic_for(layout))
        }
        (ElementType::Named | ElementType::Opaque, _) => "Void".into(),
    };
    let pointer =
        |element: String| format!("*{} {element}", if is_const { "const" } else { "mut" });
    match (passing, element, declared) {
        (Passing::Pointer, ..) => pointer(element_type()),
        (Passing::Vec, ..) => format!("Vector<{}>", pointer(element_type())),
        (Passing::Strided(rank), ..) => format!("StridedView<{}, {rank}>", pointer(element_type())),
        (Passing::Texture, ..) | (Passing::Value, _, Declared::Texture) => "Texture".into(),
        (Passing::Surface, ..) if !is_const => "SurfaceMut".into(),
        (Passing::Surface, ..) | (Passing::Value, _, Declared::Surface) => "Surface".into(),
        (_, ElementType::Scalar(ScalarType::U64 | ScalarType::I64), Declared::Unknown) => {
            "Integer<8>".into()
        }
        (_, ElementType::Scalar(_) | ElementType::Vector(..), _) | (.., Declared::Struct(_)) => {
            element_type()
        }
        _ if parameter.kind() == ParameterKind::IntegerOrPointer => "Integer<8>".into(),
        _ => of_ptx(parameter),
    }
}

fn of_ptx(parameter: &ParameterInfo) -> String {
    match (parameter.kind(), parameter.size()) {
        (ParameterKind::Float(float), _) => float.to_string(),
        // PTX does not say whether it is written.
        (ParameterKind::Pointer(_), _) => "*const Void".into(),
        (ParameterKind::IntegerOrPointer, _) => "IntegerOrPointer".into(),
        (ParameterKind::Integer, size) => format!("Integer<{size}>"),
        (ParameterKind::Unknown, size @ (1 | 2 | 4 | 8)) => format!("Bits<{size}>"),
        (_, size) => format!("Bytes<{size}>"),
    }
}
