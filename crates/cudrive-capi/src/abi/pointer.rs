//! The pointers that C passes.
//!
//! Each of these types carries *the caller's promise*: the pointer is null, or is valid for the type,
//! the count and the time that CUDA documents for that parameter. Their fields are private, so a value
//! comes from C, or is on its way there. Whoever holds one must keep within what is documented.

use std::ffi::{CStr, CString, OsStr};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{ptr, slice};

use super::{Code, Plain, Result, ensure};

/// A `const T*`, to one value or to an array.
#[repr(transparent)]
pub struct In<T>(usize, PhantomData<fn() -> T>);

/// A `T*` for a result, or for an array of them.
#[repr(transparent)]
pub struct Out<T>(usize, PhantomData<fn() -> T>);

/// A `void*` whose type another argument decides, such as an attribute's value.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Value(usize);

/// A `const void*` to bytes whose number another argument gives, or they themselves do.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Bytes(usize);

/// A `const char*` that ends in NUL.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Text(usize);

/// An end of a copy, or memory to register. If it lies in no allocation of ours, the caller promises
/// that it is the host's memory, and valid for the extent that the call names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Pointer(u64);

impl<T: Plain> In<T> {
    pub const NULL: Self = In(0, PhantomData);

    /// Points to an array of ours, for C to read. Its owner keeps it for as long as CUDA documents.
    pub fn lend(values: &[T]) -> Self {
        In(if values.is_empty() { 0 } else { values.as_ptr().expose_provenance() }, PhantomData)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn get(self) -> Result<T> {
        self.at(0)
    }

    pub fn optional(self) -> Option<T> {
        self.get().ok()
    }

    #[inline]
    pub fn at(self, index: usize) -> Result<T> {
        ensure(self.0 != 0)?;
        // SAFETY: it is not null, so the caller's promise covers this element. Any bits are a `Plain` value.
        Ok(unsafe { ptr::with_exposed_provenance::<T>(self.0).add(index).read_unaligned() })
    }

    /// An empty array may be null.
    pub fn list(self, count: usize) -> Result<Vec<T>> {
        ensure(count <= isize::MAX as usize / size_of::<T>())?;
        (0..count).map(|index| self.at(index)).collect()
    }
}

impl<T: Plain> Out<T> {
    pub const NULL: Self = Out(0, PhantomData);

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// The value of a parameter that is both read and written.
    pub fn get(self) -> Result<T> {
        In(self.0, PhantomData).get()
    }

    /// The same place, where CUDA documents that it holds another type that is no larger.
    pub fn cast<U>(self) -> Out<U> {
        const { assert!(size_of::<U>() <= size_of::<T>()) };
        Out(self.0, PhantomData)
    }

    /// Gives the place of an array's element. That of a null array is null.
    pub fn at(self, index: usize) -> Self {
        Out(if self.0 == 0 { 0 } else { self.0 + index * size_of::<T>() }, PhantomData)
    }

    #[inline]
    pub fn set(self, value: T) -> Result {
        ensure(self.0 != 0)?;
        // SAFETY: it is not null, so the caller's promise says that a `T` may be written there.
        unsafe { ptr::with_exposed_provenance_mut::<T>(self.0).write_unaligned(value) };
        Ok(())
    }

    /// Makes the value only if there is a place for it, so that nothing is made in vain.
    pub fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result {
        ensure(self.0 != 0)?;
        self.set(make()?)
    }

    /// For a result that the caller may decline with null.
    pub fn offer(self, value: T) {
        let _ = self.set(value);
    }
}

impl Out<u8> {
    /// Writes as much of `text` as `capacity` bytes hold beside a NUL, and says how much that was.
    pub fn set_text(self, text: &str, capacity: usize) -> Result<usize> {
        let kept = text.len().min(capacity.checked_sub(1).ok_or(Code::INVALID_VALUE)?);
        let bytes = text.as_bytes()[..kept].iter().chain([&0]);
        bytes.enumerate().try_for_each(|(index, &byte)| self.at(index).set(byte)).map(|()| kept)
    }
}

impl Value {
    pub fn address(self) -> usize {
        self.0
    }

    pub fn input<T>(self) -> In<T> {
        In(self.0, PhantomData)
    }

    pub fn output<T>(self) -> Out<T> {
        Out(self.0, PhantomData)
    }

    pub fn bytes(self) -> Bytes {
        Bytes(self.0)
    }
}

impl Bytes {
    /// As [`In::lend`].
    pub fn lend<T>(values: &[T], offset: usize) -> Bytes {
        Bytes(values.as_ptr().expose_provenance() + offset)
    }

    /// The first `count` bytes.
    #[inline]
    pub fn first(&self, count: usize) -> Result<&[u8]> {
        ensure(self.0 != 0 && count <= isize::MAX as usize)?;
        // SAFETY: it is not null, so the caller's promise covers these bytes, for as long as it holds
        // this pointer.
        Ok(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.0), count) })
    }

    pub fn text(self) -> Text {
        Text(self.0)
    }

    pub fn input<T>(self) -> In<T> {
        In(self.0, PhantomData)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl Text {
    /// As [`In::lend`].
    pub fn lend(text: &CStr) -> Text {
        Text(text.as_ptr().expose_provenance())
    }

    pub fn get(&self) -> Result<&CStr> {
        ensure(self.0 != 0)?;
        // SAFETY: it is not null, so the caller's promise says that it ends in NUL.
        Ok(unsafe { CStr::from_ptr(ptr::with_exposed_provenance(self.0)) })
    }

    pub fn string(self) -> Result<String> {
        Ok(self.get()?.to_string_lossy().into_owned())
    }

    pub fn owned(self) -> Result<CString> {
        Ok(self.get()?.to_owned())
    }

    pub fn path(self) -> Result<PathBuf> {
        Ok(OsStr::from_bytes(self.get()?.to_bytes()).into())
    }
}

impl Pointer {
    /// # Safety
    /// It lies in one of our allocations, or meets the caller's promise for each use that is made of it.
    pub unsafe fn new(address: u64) -> Pointer {
        Pointer(address)
    }

    pub fn address(self) -> u64 {
        self.0
    }
}

macro_rules! copy_for_any_type {
    ($($pointer:ident)*) => {$(
        impl<T> Clone for $pointer<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $pointer<T> {}
    )*};
}
copy_for_any_type!(In Out);
