//! The layout of a Rust type, as a constant.

use crate::ScalarType;

/// A type's size and parts.
#[derive(Debug)]
pub struct Layout {
    pub(super) size: usize,
    pub(super) align: usize,
    pub(super) shape: Shape,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Scalar(ScalarType),
    Array(&'static Layout, usize),
    Struct(&'static str, &'static [Field]),
}

/// A field of a struct.
#[derive(Debug)]
pub struct Field {
    /// Its name, or `_0` and so on in a tuple struct.
    pub name: &'static str,
    /// Its offset in bytes.
    pub offset: usize,
    /// Its type.
    pub layout: &'static Layout,
}

impl Layout {
    pub(super) const fn of<T>(shape: Shape) -> Self {
        Self { size: size_of::<T>(), align: align_of::<T>(), shape }
    }

    /// The layout of the struct `T`.
    pub const fn of_struct<T>(name: &'static str, fields: &'static [Field]) -> Self {
        Self::of::<T>(Shape::Struct(name, fields))
    }
}

impl Field {
    pub(super) const fn contains(&self, offset: usize) -> bool {
        self.offset <= offset && offset - self.offset < self.layout.size
    }
}
