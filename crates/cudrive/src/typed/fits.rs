//! [`Fits`]: which Rust arguments a generated method takes for each C++ parameter.

use crate::Result;
use crate::launch::SealedArg;

/// An argument for a kernel's parameter of the type that `P` stands for. This trait is sealed.
///
/// | In C++ | `P` | Fits |
/// |---|---|---|
/// | `float`, `int`, `bool`, `__half` and so on | `f32`, `i32`, `bool`, `f16` | that very type |
/// | `size_t`, `ptrdiff_t` | `usize`, `isize` | that very type |
/// | `float4` and its kind | `[f32; 4]` | that array, and for two floats a [`Complex`](crate::Complex) |
/// | an enum, `char` | [`Integer`](super::Integer) | an integer of that width |
/// | a struct | [`Struct`](super::Struct) | a [`CppType`](trait@crate::CppType) that matches it |
/// | `const T*`, `const T&` | `*const T` | `&buffer`, a view, `&array`, `&exported`, all that fits `T*`, and an `Option` of any |
/// | `T*`, `T&` | `*mut T` | `&mut buffer`, a `ViewMut`, `&mut array`, `&exported`, and an `Option` of any |
/// | `cudrive::Vec<T>` | [`Vector`](super::Vector) | `&mut vector`, and `&vector` if `T` is `const` |
/// | `cudrive::Strided<T, Rank>` | [`StridedView`](super::StridedView) | `&mut array`, an `ArrayViewMut`, and if `T` is `const` `&array` or an `ArrayView` |
/// | textures | [`Texture`](super::Texture) | an [`image::Texture`](crate::image::Texture), or a reference to one |
/// | surfaces | [`SurfaceMut`](super::SurfaceMut), [`Surface`](super::Surface) | `&mut image`, and for the second `&image` |
///
/// Where a value fits, so does a reference to a graph's [`Parameter`](crate::graph::Parameter) that holds it.
///
/// | Elements of | May be |
/// |---|---|
/// | a built-in type | that very type, and also `u8` for `bool`, `u64` for `size_t` and `i64` for `ptrdiff_t` |
/// | `float4` and its kind | `[f32; 4]` or `f32`, and for two floats `Complex` |
/// | a struct | a `CppType` that matches it |
/// | a pointer | `u64` |
/// | an enum, `char` | an integer of that width |
/// | [`Void`](super::Void) | anything |
///
/// The launch checks what a Rust type does not tell: an array's rank, and an image's rank and texels.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit a kernel's parameter of type `{P}`",
    note = "a number must have that very type, as in `n as i32`, and a `Struct` takes a type that derives `CppType`",
    note = "a pointer takes a buffer or a view of its own element type, which `reinterpret` can change",
    note = "`*mut` takes `&mut buffer`: if the kernel only reads through the pointer, declare it `const`"
)]
pub trait Fits<P>: Sealed<P> {}

#[diagnostic::do_not_recommend]
impl<P, A: Sealed<P>> Fits<P> for A {}

pub trait Sealed<P> {
    type Arg: SealedArg;
    fn into_arg(self) -> Result<Self::Arg>;
}

/// Says of each type, which is an `Arg`, that it fits a parameter as it is.
macro_rules! fits {
    ($([$($generics:tt)*] $arg:ty => $parameter:ty;)*) => {$(
        impl<$($generics)*> $crate::typed::fits::Sealed<$parameter> for $arg {
            type Arg = Self;

            #[inline]
            fn into_arg(self) -> $crate::Result<Self> {
                Ok(self)
            }
        }
    )*};
}

pub(super) use fits;

/// A pointer to this type takes memory that holds `E`s. This way round, Rust can infer `E`.
pub trait Accepts<E> {}
