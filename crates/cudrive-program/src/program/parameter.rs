//! One parameter of a kernel: its place, and what is known of its type.
//!
//! A [`ParameterKind`] states only what is certain, because a launch that contradicts it is refused.

use std::fmt;

use super::cpp_types::{built_in, component, pointee, unqualified};
use super::declared::{Declared, DeclaredParameter, Mutability};
use super::parameter_type::{ElementType, ParameterType, Passing};
use crate::ScalarType;

/// The most bytes that a kernel's parameters may take on any GPU.
pub(super) const MAX_PARAMETER_BYTES: u64 = 32764;

/// A kernel's parameter. It prints as its C++ type, or else as its PTX type.
#[derive(Clone, Debug)]
pub struct ParameterInfo {
    pub(super) offset: usize,
    pub(super) size: usize,
    pub(super) align: usize,
    pub(super) kind: ParameterKind,
    pub(super) integer_type: Option<ScalarType>,
    pub(super) spelling: Box<str>,
    /// Whether `spelling` is C++.
    has_cpp_type: bool,
    pub(super) declaration: DeclaredParameter,
}

/// What is known about the values that a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParameterKind {
    /// An integer or a `bool`, of either sign.
    Integer,
    /// A floating-point number of this type.
    Float(ScalarType),
    /// A pointer, with its element where that is a built-in type, `__half` or `__nv_bfloat16`.
    /// For one of CUDA's vector types, such as `float4`, it is the type of a component.
    Pointer(Option<ScalarType>),
    /// 64 bits that are not a floating-point number. PTX alone often tells no more.
    IntegerOrPointer,
    /// A struct, passed by value.
    Bytes,
    /// Only the size is known, as in a cubin or for PTX's untyped `.b32`.
    Unknown,
}

impl ParameterInfo {
    /// One of which only what PTX or a cubin says is known.
    pub(super) fn new(
        offset: usize,
        size: usize,
        align: usize,
        kind: ParameterKind,
        spelling: &str,
    ) -> Self {
        let (integer_type, has_cpp_type, declaration) = Default::default();
        Self {
            offset,
            size,
            align,
            kind,
            integer_type,
            spelling: spelling.into(),
            has_cpp_type,
            declaration,
        }
    }

    /// Its name in C++, if it was compiled with [`parameter_names`](crate::Source::parameter_names).
    pub fn name(&self) -> Option<&str> {
        Some(&*self.declaration.name).filter(|name| !name.is_empty())
    }

    /// What its declaration says of it, or of what it points to.
    #[doc(hidden)]
    #[inline]
    pub fn declared(&self) -> &Declared {
        &self.declaration.ty
    }

    /// Its C++ type, if that is known.
    #[doc(hidden)] // For `cudrive-build`.
    pub fn cpp_type(&self) -> Option<ParameterType> {
        let spelled = self.has_cpp_type.then(|| ParameterType::of(&self.spelling));
        let is_resolved = |it: &ParameterType| {
            it.element != ElementType::Named
                || !matches!(it.passing, Passing::Value | Passing::Pointer)
        };
        spelled.filter(is_resolved).or_else(|| self.declared_type()).or(spelled)
    }

    /// A template's symbol spells `typename Traits<T>::Type` as it stands. The declaration has what that is.
    fn declared_type(&self) -> Option<ParameterType> {
        let element = match self.declaration.ty {
            Declared::Scalar(scalar) => ElementType::Scalar(scalar),
            Declared::Vector(component, count) => ElementType::Vector(component, count),
            _ => ElementType::Named,
        };
        let passing = match (self.declaration.pointer, element) {
            (Some(_), _) => Passing::Pointer,
            (None, ElementType::Vector(component, count))
                if component.size() * count == self.size =>
            {
                Passing::Value
            }
            (None, _) => return None,
        };
        let is_const = self.declaration.pointer == Some(Mutability::Const);
        Some(ParameterType { passing, element, is_const })
    }

    pub(super) fn declare(&mut self, declaration: DeclaredParameter) {
        if declaration.pointer.is_some() && self.kind == ParameterKind::IntegerOrPointer {
            self.kind = ParameterKind::Pointer(None);
        }
        self.declaration = declaration;
    }

    /// The size in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The alignment in bytes. A cubin does not record it, so there it is inferred from the layout.
    #[inline]
    pub fn align(&self) -> usize {
        self.align
    }

    /// Where it starts among the kernel's parameters, in bytes. After a parameter aligned to more
    /// than 16 bytes, a GPU's own layout can differ from the one that PTX declares.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// What it takes.
    #[inline]
    pub fn kind(&self) -> ParameterKind {
        self.kind
    }

    /// The type of an integer or a `bool`, with its sign. Only C++ tells, since PTX declares an
    /// `int` as `.u32`.
    #[inline]
    pub fn integer_type(&self) -> Option<ScalarType> {
        self.integer_type
    }

    /// This parameter with a C++ type, or `None` if the code contradicts that type.
    pub(super) fn with_cpp_type(&self, ty: &str) -> Option<Self> {
        use ParameterKind::*;
        let (kind, size) = match (pointee(ty), built_in(ty)) {
            (Some(element), _) => (Pointer(built_in(element).or_else(|| component(element))), 8),
            (None, Some(float)) if float.is_float() => (Float(float), float.size()),
            (None, Some(integer)) => (Integer, integer.size()),
            // A class or an enum, whose name does not tell how it is passed.
            (None, None) => (self.kind, self.size),
        };
        let agrees = match (self.kind, kind) {
            (Unknown, _) | (IntegerOrPointer, Integer | Pointer(_)) | (Pointer(_), Pointer(_)) => {
                true
            }
            // `__half` and `__nv_bfloat16` are structs around 16 bits.
            (Bytes | Integer, Float(_)) => size == 2,
            (declared, spelled) => declared == spelled,
        };
        let integer_type = built_in(ty).filter(|_| kind == Integer);
        (agrees && size == self.size).then(|| Self {
            kind,
            integer_type,
            spelling: ty.into(),
            has_cpp_type: true,
            ..self.clone()
        })
    }
}

impl fmt::Display for ParameterInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.spelling)
    }
}

// The types of cudrive's own headers.
impl ParameterInfo {
    /// For a type from cudrive's own headers, its template, and its element if that is built in.
    #[doc(hidden)]
    pub fn cudrive_template(&self) -> Option<(&str, Option<ScalarType>)> {
        let (template, arguments) = unqualified(&self.spelling).split_once('<')?;
        let element = arguments.split([',', '>']).next()?;
        template.starts_with("cudrive::").then(|| (template, built_in(element)))
    }

    /// What it asks for, if it is a `cudrive::Texture` or a `cudrive::Surface`.
    #[doc(hidden)]
    pub fn cudrive_image(&self) -> Option<ImageParameter> {
        let (template, arguments) =
            unqualified(&self.spelling).strip_suffix('>')?.split_once('<')?;
        let is_texture = template == "cudrive::Texture";
        let mut arguments = arguments.rsplitn(3, ", ");
        let (bytes, rank) = (arguments.next()?.parse().ok()?, arguments.next()?.parse().ok()?);
        let channel =
            arguments.next().and_then(|texel| built_in(texel).or_else(|| component(texel)));
        (is_texture || template == "cudrive::Surface").then_some(ImageParameter {
            is_texture,
            channel,
            rank,
            bytes,
        })
    }
}

/// What a `cudrive::Texture` or `cudrive::Surface` parameter asks for.
#[derive(Clone, Copy, Debug)]
pub struct ImageParameter {
    /// Whether it is a texture, and not a surface.
    pub is_texture: bool,
    /// The type of the texel's channels, if the texel is a built-in type or one of CUDA's vectors.
    pub channel: Option<ScalarType>,
    /// The number of dimensions.
    pub rank: usize,
    /// The texel's size.
    pub bytes: usize,
}
