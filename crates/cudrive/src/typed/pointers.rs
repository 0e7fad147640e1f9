//! What fits a pointer or a `cudrive::Vec`, and which elements those may hold.

use bytemuck::Pod;

use super::fits::{Accepts, Sealed, fits};
use super::types::{Bits, Integer, IntegerOrPointer, Struct, Vector, Void};
use crate::launch::{AsArg, Optional, Pointer, PointerMut};
use crate::{Complex, CppType, DeviceVec, Result};

impl<T: Pod> Accepts<T> for T {}
impl<T: Pod, const N: usize> Accepts<T> for [T; N] {}
impl<T: Pod> Accepts<Complex<T>> for [T; 2] {}
impl<S: CppType> Accepts<S> for Struct<S> {}
impl<T> Accepts<T> for Void {}
// No buffer holds `bool`, and no array holds `usize` or `isize`.
impl Accepts<u8> for bool {}
impl Accepts<u64> for usize {}
impl Accepts<i64> for isize {}

macro_rules! integers {
    ($($integer:ty)*) => {$(impl Accepts<$integer> for Integer<{ size_of::<$integer>() }> {})*};
}

integers!(i8 u8 i16 u16 i32 u32 i64 u64);

fits! {
    [A: Pointer, T: Accepts<A::Element>] A => *const T;
    [A: PointerMut, T: Accepts<A::Element>] A => *mut T;
    [A: Pointer] A => IntegerOrPointer;
    [A: Pointer] A => Bits<8>;
    [E: Pod, T: Accepts<E>] &DeviceVec<E> => Vector<*const T>;
    [E: Pod, T: Accepts<E>] &mut DeviceVec<E> => Vector<*const T>;
    [E: Pod, T: Accepts<E>] &mut DeviceVec<E> => Vector<*mut T>;
}

macro_rules! optional {
    ($([$($generic:ident)?] $parameter:ty;)*) => {$(
        impl<A: Pointer + Sealed<$parameter>, $($generic)?> Sealed<$parameter> for Option<A> {
            type Arg = AsArg<Self, Optional>;

            #[inline]
            fn into_arg(self) -> Result<Self::Arg> {
                Ok(AsArg::new(self))
            }
        }
    )*};
}

optional! {
    [T] *const T;
    [T] *mut T;
    [] IntegerOrPointer;
    [] Bits<8>;
}
