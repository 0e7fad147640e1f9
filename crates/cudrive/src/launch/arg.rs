//! One argument of a launch. Types of higher layers become one where they are defined.

use bytemuck::{NoUninit, Pod};

use crate::core::{BufferArg, RawArg};
use crate::memory::{Buffer, DeviceVec, Exported, View, ViewMut};

/// Something that a kernel can take as a parameter. This trait is sealed.
///
/// | Argument | Fits |
/// |---|---|
/// | `&buffer`, a [`View`] | a pointer that the kernel only reads through |
/// | `&mut buffer`, a [`ViewMut`] | any pointer |
/// | `&`[`Exported`] | as `&mut buffer`, or as `&buffer` if the export is shared |
/// | an `Option` of a buffer, a view or an array | what it holds fits, and `None` is null. It is a [`LaunchArg`](crate::LaunchArg) only |
/// | `f16`, `bf16`, `f32`, `f64` | that very type |
/// | `bool`, `i8` to `u64` | an integer of that width, whatever its sign; a `u64` also fits a pointer, so `0_u64` is null |
/// | `usize`, `isize` | an integer of any width that holds the value, so `buffer.len()` fits an `int` |
/// | `&array`, `&mut array` | a pointer to its elements, which are in row-major order |
/// | [`Strided`](crate::array::Strided) | `cudrive::Strided<T, Rank>` |
/// | [`TensorMap`](crate::array::TensorMap) | `CUtensorMap` |
/// | `&`[`DeviceVec`], `&mut DeviceVec` | `cudrive::Vec<T>` |
/// | `&image`, `&mut image`, a [`Texture`](crate::image::Texture) | a surface or a texture: see [`image`](crate::image) |
/// | `&`[`Parameter`](crate::graph::Parameter) | what its value fits |
/// | any other [`Pod`] or [`NoUninit`] value | a struct of that size, passed by value. The fields of a [`CppType`](trait@crate::CppType) are checked too |
///
/// Where the kernel's C++ types are known, a buffer of one built-in type is refused for a pointer
/// to another, signs aside, and so is one of `Complex` or short arrays for a pointer to another float. [`Buffer::reinterpret`] says that you mean it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "pass `&buffer`, `&mut buffer`, a view, a number, or a `#[repr(C)]` struct that derives `Pod`",
    note = "a slice or `Vec` is host memory: `stream.upload` it first",
    note = "pass a view of an array as `view.flat()?` or `view.strided()?`"
)]
pub trait Arg: Sealed {}

#[diagnostic::do_not_recommend]
impl<T: Sealed> Arg for T {}

pub trait Sealed {
    fn raw(&self) -> RawArg<'_>;
}

impl<T: NoUninit> Sealed for T {
    #[inline]
    fn raw(&self) -> RawArg<'_> {
        RawArg::of_value(self)
    }
}

impl Sealed for BufferArg<'_> {
    fn raw(&self) -> RawArg<'_> {
        RawArg::of_buffer(*self)
    }
}

impl<T: Pod> Sealed for &DeviceVec<T> {
    fn raw(&self) -> RawArg<'_> {
        RawArg::of_struct(*self, false)
    }
}

impl<T: Pod> Sealed for &mut DeviceVec<T> {
    fn raw(&self) -> RawArg<'_> {
        RawArg::of_struct(*self, true)
    }
}

impl<T: Pod> Sealed for &Exported<'_, T> {
    fn raw(&self) -> RawArg<'_> {
        RawArg::of_buffer(self.as_arg())
    }
}

macro_rules! pointers {
    ($([$($generics:tt)*] $type:ty, |$it:ident| $view:expr, $writes:literal;)*) => {$(
        impl<$($generics)*> Sealed for $type {
            #[inline]
            fn raw(&self) -> RawArg<'_> {
                let $it = self;
                RawArg::of_buffer(BufferArg::of::<T>($view.region(), $writes))
            }
        }
    )*};
}

pointers! {
    [T: Pod, K] &Buffer<T, K>, |it| it.view(), false;
    [T: Pod, K] &mut Buffer<T, K>, |it| it.view(), true;
    [T: Pod] View<'_, T>, |it| *it, false;
    [T: Pod] &View<'_, T>, |it| **it, false;
    [T: Pod] ViewMut<'_, T>, |it| it.view(), true;
    [T: Pod] &ViewMut<'_, T>, |it| it.view(), false;
    [T: Pod] &mut ViewMut<'_, T>, |it| it.view(), true;
}
