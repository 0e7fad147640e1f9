//! The arguments that are pointers, and an `Option` of one, which may be null.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::arg::{Arg, Sealed};
use crate::core::RawArg;
use crate::memory::{Buffer, Exported, View, ViewMut};

/// An argument that a kernel gets as the address of some elements.
pub trait Pointer: Sealed {
    type Element;
}

/// A [`Pointer`] that the kernel may write through.
pub trait PointerMut: Pointer {}

macro_rules! pointers {
    ($([$($generics:tt)*] $type:ty $(: $writable:ident)?;)*) => {$(
        impl<$($generics)*> Pointer for $type {
            type Element = T;
        }
        pointers!(@also $($writable)? [$($generics)*] $type);
    )*};
    (@also [$($generics:tt)*] $type:ty) => {};
    (@also $trait:ident [$($generics:tt)*] $type:ty) => { impl<$($generics)*> $trait for $type {} };
}

pointers! {
    [T: Pod, K] &Buffer<T, K>;
    [T: Pod, K] &mut Buffer<T, K>: PointerMut;
    [T: Pod] View<'_, T>;
    [T: Pod] &View<'_, T>;
    [T: Pod] ViewMut<'_, T>: PointerMut;
    [T: Pod] &ViewMut<'_, T>;
    [T: Pod] &mut ViewMut<'_, T>: PointerMut;
    // Only its value knows whether an export is shared.
    [T: Pod] &Exported<'_, T>: PointerMut;
}

/// An [`Arg`], or an `Option` of a buffer, a view or an array, which is a null pointer if it is `None`. This trait
/// is sealed.
///
/// `M` is always inferred. Without it, Rust would refuse the `Option`s, since they might become `Pod` one day.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "an `Option` can be passed if it holds a buffer, a view or an array"
)]
pub trait LaunchArg<M>: SealedAs<M> {}

impl<T: Arg> LaunchArg<Plain> for T {}
impl<P: Pointer> LaunchArg<Optional> for Option<P> {}

#[derive(Debug)]
pub enum Plain {}

#[derive(Debug)]
pub enum Optional {}

pub trait SealedAs<M> {
    fn to_raw(&self) -> RawArg<'_>;
}

impl<T: Arg> SealedAs<Plain> for T {
    #[inline(always)]
    fn to_raw(&self) -> RawArg<'_> {
        self.raw()
    }
}

impl<P: Pointer> SealedAs<Optional> for Option<P> {
    #[inline]
    fn to_raw(&self) -> RawArg<'_> {
        self.as_ref().map_or(RawArg::of_value(&0_u64), P::raw)
    }
}

/// A [`LaunchArg`] as an [`Arg`].
#[allow(missing_debug_implementations, reason = "public only for the sealed traits")]
pub struct AsArg<A, M>(A, PhantomData<fn() -> M>);

impl<A, M> AsArg<A, M> {
    pub(crate) fn new(arg: A) -> Self {
        Self(arg, PhantomData)
    }
}

impl<A: LaunchArg<M>, M> Sealed for AsArg<A, M> {
    #[inline]
    fn raw(&self) -> RawArg<'_> {
        self.0.to_raw()
    }
}
