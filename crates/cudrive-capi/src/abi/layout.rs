//! Types with C's layout, and the macro that declares structs.

use std::mem::{self, MaybeUninit};

use super::{Bytes, Code, Handle, In, Out, Pointer, Text, Value};

/// A type that C may fill in.
///
/// # Safety
/// It has C's layout, and any bits that C may give it, zeros among them, are a valid value.
pub unsafe trait Plain: Copy {
    fn zeroed() -> Self {
        // SAFETY: the implementer promises that zeros are a valid value.
        unsafe { mem::zeroed() }
    }
}

macro_rules! plain {
    ($([$($generics:tt)*] $type:ty,)*) => {$(
        // SAFETY: each of these is a number, a transparent wrapper of one, or an array of such.
        unsafe impl<$($generics)*> Plain for $type {}
    )*};
}

plain! {
    [] u8, [] u16, [] u32, [] u64, [] usize, [] i32, [] f32, [] Code,
    [] Bytes, [] Pointer, [] Text, [] Value, [T] In<T>, [T] Out<T>, [T] Handle<T>,
    [T: Plain, const N: usize] [T; N], [const N: usize] Union<N>,
}

// SAFETY: `None` is the null pointer, and C promises that any other value is a function of this type.
unsafe impl Plain for Option<extern "C" fn(u64)> {}

/// A union of `WORDS` words, whose member some other field selects.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Union<const WORDS: usize>(MaybeUninit<[u64; WORDS]>);

impl<const WORDS: usize> Union<WORDS> {
    pub fn of<T: Plain>(member: T) -> Self {
        let mut all = Self::zeroed();
        all.set(member);
        all
    }

    /// The bytes beyond the member stay as they are.
    pub fn set<T: Plain>(&mut self, member: T) {
        const { assert!(size_of::<T>() <= 8 * WORDS && align_of::<T>() <= 8) };
        // SAFETY: the assertion shows that the words have the room and the alignment.
        unsafe { self.0.as_mut_ptr().cast::<T>().write(member) };
    }

    pub fn member<T: Plain>(&self) -> T {
        const { assert!(size_of::<T>() <= 8 * WORDS && align_of::<T>() <= 8) };
        // SAFETY: the assertion shows that a `T` fits. Whoever selected this member has filled it in,
        // and `Plain` promises that its bits are then a valid value.
        unsafe { self.0.as_ptr().cast::<T>().read() }
    }
}

/// Declares structs, each with the C types that it stands for.
///
/// A field has its own name in C unless `= "name"` gives another, or `= "a|b"` one for each type. One whose
/// name starts with `_` is only room.
macro_rules! c_structs {
    ($(
        $(#[doc = $doc:literal])*
        $name:ident = $($c:literal)|+ {
            $($(#[doc = $field_doc:literal])* $field:ident: $type:ty $(= $c_field:literal)?),* $(,)?
        }
    )*) => {$(
        $(#[doc = $doc])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        #[allow(missing_debug_implementations, reason = "a union cannot be printed")]
        #[allow(non_snake_case, reason = "some fields keep their names in C")]
        pub struct $name {
            $($(#[doc = $field_doc])* pub $field: $type,)*
        }

        // SAFETY: it is `repr(C)`, and the bounds show that each field is `Plain`.
        unsafe impl $crate::abi::Plain for $name where $($type: $crate::abi::Plain,)* {}

        #[cfg(test)]
        impl $crate::abi::tests::Parameter for $name {}

        #[cfg(test)]
        $crate::abi::tests::declare!(|facts| {
            let fields = [$((
                [$($c_field,)? stringify!($field)][0],
                std::mem::offset_of!($name, $field),
                size_of::<$type>(),
            )),*];
            facts.layout(&[$($c),+], size_of::<$name>(), &fields);
        });
    )*};
}
pub(crate) use c_structs;
