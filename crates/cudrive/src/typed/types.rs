//! Types that stand for those of C++ and PTX in [`Fits`](super::Fits).

use std::marker::PhantomData;

/// What `void*` points to. It also stands for any type whose contents are not known.
#[derive(Debug)]
pub enum Void {}

/// A C++ struct that the [`CppType`](trait@crate::CppType) `S` must match.
#[derive(Debug)]
pub struct Struct<S>(PhantomData<S>);

/// `cudrive::Vec`, whose elements the kernel reaches as through the pointer `P`.
#[derive(Debug)]
pub struct Vector<P>(PhantomData<P>);

/// `cudrive::Strided`, whose elements the kernel reaches as through the pointer `P`.
#[derive(Debug)]
pub struct StridedView<P, const RANK: usize>(PhantomData<P>);

/// `cudrive::Texture` or `cudaTextureObject_t`.
#[derive(Debug)]
pub enum Texture {}

/// `cudrive::Surface<const T>`, or `cudaSurfaceObject_t`, which does not say whether it is written.
#[derive(Debug)]
pub enum Surface {}

/// `cudrive::Surface<T>`.
#[derive(Debug)]
pub enum SurfaceMut {}

/// An integer whose sign is open: an enum, a `char`, or PTX's `.u32` and its kind.
#[derive(Debug)]
pub enum Integer<const BYTES: usize> {}

/// PTX's `.u64`, which is how it declares both a pointer and a 64-bit integer.
#[derive(Debug)]
pub enum IntegerOrPointer {}

/// PTX's `.b32` and its kind, which say nothing but a width.
#[derive(Debug)]
pub enum Bits<const BYTES: usize> {}

/// A struct of which only the size is known.
#[derive(Debug)]
pub enum Bytes<const BYTES: usize> {}
