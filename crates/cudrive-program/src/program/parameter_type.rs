//! A parameter's C++ type taken apart, for code that declares the kernel in another language.

use super::cpp::{self, before_group};
use super::cpp_types::{built_in, pointee, unqualified, vector};
use crate::ScalarType;

/// How a kernel takes a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// By value.
    Value,
    /// As a pointer or a reference.
    Pointer,
    /// As a `cudrive::Vec`.
    Vec,
    /// As a `cudrive::Strided` of this rank.
    Strided(usize),
    /// As a `cudrive::Texture`.
    Texture,
    /// As a `cudrive::Surface`.
    Surface,
}

/// What a parameter is, or what it points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElementType {
    /// A built-in type other than `char`.
    Scalar(ScalarType),
    /// `char`, whose sign depends on the host.
    Char,
    /// One of CUDA's vector types, with its number of components.
    Vector(ScalarType, usize),
    /// An address.
    Pointer,
    /// `void`, a function or an array.
    Opaque,
    /// A class or an enum.
    Named,
}

/// A parameter's C++ type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParameterType {
    /// How it is passed.
    pub passing: Passing,
    /// The value, or the element that it refers to.
    pub element: ElementType,
    /// Whether the element is `const`.
    pub is_const: bool,
}

impl ParameterType {
    /// Reads a demangled type.
    pub(super) fn of(ty: &str) -> Self {
        let (passing, element) = match pointee(ty) {
            Some("") => {
                let is_const = ty.starts_with("const ");
                return Self { passing: Passing::Pointer, element: ElementType::Opaque, is_const };
            }
            // What `pointee` gives has lost its `const`.
            Some(_) => (Passing::Pointer, ty[..ty.rfind(['*', '&']).unwrap_or(0)].to_owned()),
            None => own_template(unqualified(ty)).unwrap_or((Passing::Value, ty.to_owned())),
        };
        let element = &*element;
        if pointee(element).is_some() {
            let mut qualifiers = element.rsplit('*').next().unwrap_or("").split(' ');
            let is_const = qualifiers.any(|word| word == "const");
            return Self { passing, element: ElementType::Pointer, is_const };
        }
        let is_const = element.trim_start_matches("volatile ").starts_with("const ");
        let element = match (unqualified(element), built_in(element), vector(element)) {
            ("void", ..) => ElementType::Opaque,
            ("char", ..) => ElementType::Char,
            (_, Some(scalar), _) => ElementType::Scalar(scalar),
            (_, _, Some((component, count))) => ElementType::Vector(component, count),
            _ => ElementType::Named,
        };
        Self { passing, element, is_const }
    }
}

/// For a type from cudrive's headers: which it is, and its element.
fn own_template(ty: &str) -> Option<(Passing, String)> {
    let template = before_group(ty, '<', '>')?;
    let mut arguments = cpp::types(&ty[template.len() + 1..ty.len() - 1])?.into_iter();
    let element = arguments.next()?;
    let passing = match template {
        "cudrive::Vec" => Passing::Vec,
        "cudrive::Strided" => Passing::Strided(arguments.next()?.parse().ok()?),
        "cudrive::Texture" => Passing::Texture,
        "cudrive::Surface" => Passing::Surface,
        _ => return None,
    };
    Some((passing, element))
}
