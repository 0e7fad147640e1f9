//! The typed front of a registration, and the guard that holds it while it is mapped.
//!
//! A guard borrows its registration exclusively, so safe code cannot map an object twice.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::resource::Resource;
use crate::backend::MapHint;
use crate::core::{BufferArg, RawArg};
use crate::image::{Image, Texel};
use crate::launch::{Pointer, PointerMut, SealedArg};
use crate::{Buffer, Context, View, ViewMut};

/// A registered buffer, which maps as a [`Buffer`].
pub type RegisteredBuffer<T> = Registered<Buffer<T>>;
/// A registered texture or renderbuffer, which maps as an [`Image`].
pub type RegisteredImage<T> = Registered<Image<T>>;

/// An OpenGL object that can be [mapped](super::map), from one of [`Interop`](super::Interop)'s methods.
///
/// It does not own the object, and the two may be dropped in either order. Dropping it waits for
/// the work that used it. Registering is slow, so keep it from frame to frame. Drop it before you
/// resize the object: NVIDIA's OpenGL refuses to resize a texture that is registered.
pub struct Registered<C> {
    pub(super) resource: Resource,
    contents: PhantomData<fn() -> C>,
}

impl<C> Registered<C> {
    pub(super) fn new(resource: Resource) -> Self {
        Self { resource, contents: PhantomData }
    }

    /// Asks [`map`](super::map) for a guard that only reads. Nothing is then copied back.
    pub fn read_only(&mut self) -> Request<'_, C, ReadOnly> {
        Request(self, MapHint::ReadOnly, PhantomData)
    }

    /// Tells [`map`](super::map) that all of it will be overwritten. The mapping starts with unspecified
    /// contents, and whatever is left unwritten is lost.
    pub fn discard(&mut self) -> Request<'_, C, ReadWrite> {
        Request(self, MapHint::Discard, PhantomData)
    }

    /// Whether mapping copies the contents through the host, instead of using them in place.
    pub fn copies(&self) -> bool {
        self.copy_reason().is_some()
    }

    /// Why mapping copies, if it does.
    pub fn copy_reason(&self) -> Option<&str> {
        self.resource.copy_reason()
    }

    /// The context that it was registered with.
    pub fn context(&self) -> &Context {
        &self.resource.context
    }
}

/// Marks a [`Mapped`] that work may write.
#[derive(Debug)]
pub enum ReadWrite {}

/// Marks a [`Mapped`] that work may only read.
#[derive(Debug)]
pub enum ReadOnly {}

/// A registration with a hint, for [`map`](super::map).
#[must_use = "pass it to `gl::map`"]
pub struct Request<'a, C, A>(
    pub(super) &'a mut Registered<C>,
    pub(super) MapHint,
    pub(super) PhantomData<A>,
);

/// An OpenGL object while a device has it. It dereferences to a [`Buffer`] or an [`Image`], and
/// `&mapped` and `&mut mapped` serve wherever those do. OpenGL must leave the object alone meanwhile.
///
/// Dropping it gives the object back, after all work that uses it on any stream. If its GL context
/// is not current then, that is put off until the next [`map`](super::map) or the registration's drop, and
/// after that until its [`Interop`](super::Interop) is next used or dropped. A failure is reported by
/// the next `map`; [`unmap`](super::unmap) reports it at once.
///
/// An object cannot be mapped twice:
///
/// ```compile_fail,E0499
/// # use cudrive::{Stream, gl};
/// fn twice(stream: &Stream, mut vertices: gl::RegisteredBuffer<f32>) -> cudrive::Result<()> {
///     let first = gl::map(stream, &mut vertices)?;
///     let second = gl::map(stream, &mut vertices)?;
///     Ok(())
/// }
/// ```
///
/// Nothing of a mapping can be used after it ends:
///
/// ```compile_fail,E0505
/// # use cudrive::{Stream, gl};
/// fn late(stream: &Stream, mut vertices: gl::RegisteredBuffer<f32>) -> cudrive::Result<()> {
///     let mut mapped = gl::map(stream, &mut vertices)?;
///     let view = mapped.view_mut();
///     drop(mapped);
///     stream.fill(view, 0.0)
/// }
/// ```
///
/// ```compile_fail,E0597
/// # use cudrive::{Stream, gl, image::Sampler};
/// fn late(stream: &Stream, mut canvas: gl::RegisteredImage<f32>) -> cudrive::Result<u64> {
///     let texture = {
///         let mapped = gl::map(stream, &mut canvas)?;
///         mapped.texture(Sampler::new())?
///     };
///     Ok(texture.handle())
/// }
/// ```
///
/// A mapping that is read-only cannot be written:
///
/// ```compile_fail,E0277
/// # use cudrive::{Stream, gl};
/// fn write(stream: &Stream, mut vertices: gl::RegisteredBuffer<f32>) -> cudrive::Result<()> {
///     let mut mapped = gl::map(stream, vertices.read_only())?;
///     stream.fill(&mut mapped, 0.0)
/// }
/// ```
#[must_use = "dropping it unmaps the object"]
pub struct Mapped<'a, C, A = ReadWrite> {
    /// Declared first, so that it is dropped before the unmap counts who still holds the allocation.
    pub(super) contents: C,
    pub(super) unmap_on_drop: UnmapOnDrop<'a>,
    pub(super) access: PhantomData<A>,
}

pub(super) struct UnmapOnDrop<'a>(pub &'a mut Resource);

impl Drop for UnmapOnDrop<'_> {
    fn drop(&mut self) {
        self.0.unmap_deferring_errors();
    }
}

/// The type that a guard dereferences to: a buffer or an image.
pub trait Contents {
    /// # Panics
    /// Unless the resource is mapped.
    fn of(resource: &Resource) -> Self;
    fn as_arg(&self, writes: bool) -> RawArg<'_>;
}

impl<T: Pod> Contents for Buffer<T> {
    fn of(resource: &Resource) -> Self {
        let mapping = resource.mapping.as_ref().expect("it is mapped");
        // SAFETY: the allocation spans the object's bytes, which registration checked to be whole
        // `T`s, and the mapping's one guard holds the only buffer over it.
        unsafe { Buffer::sharing(&mapping.allocation, resource.store.bytes() / size_of::<T>()) }
    }

    fn as_arg(&self, writes: bool) -> RawArg<'_> {
        RawArg::of_buffer(BufferArg::of::<T>(self.view().region(), writes))
    }
}

impl<T: Texel> Contents for Image<T> {
    fn of(resource: &Resource) -> Self {
        let mapping = resource.mapping.as_ref().expect("it is mapped");
        let storage = mapping.image.clone().expect("it is an image");
        // SAFETY: the texels were checked at registration, and the mapping is sealed before it ends.
        unsafe { Image::new(mapping.allocation.clone(), storage) }
    }

    fn as_arg(&self, writes: bool) -> RawArg<'_> {
        Image::as_arg(self, writes)
    }
}

impl<C, A> Deref for Mapped<'_, C, A> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.contents
    }
}

/// Contents that are swapped out of their guard refuse all work once it is dropped.
impl<C> DerefMut for Mapped<'_, C> {
    fn deref_mut(&mut self) -> &mut C {
        &mut self.contents
    }
}

impl<C: Contents, A> SealedArg for &Mapped<'_, C, A> {
    fn raw(&self) -> RawArg<'_> {
        self.contents.as_arg(false)
    }
}

impl<C: Contents> SealedArg for &mut Mapped<'_, C> {
    fn raw(&self) -> RawArg<'_> {
        self.contents.as_arg(true)
    }
}

impl<T: Pod, A> Pointer for &Mapped<'_, Buffer<T>, A> {
    type Element = T;
}

impl<T: Pod> Pointer for &mut Mapped<'_, Buffer<T>> {
    type Element = T;
}

impl<T: Pod> PointerMut for &mut Mapped<'_, Buffer<T>> {}

impl<'a, T: Pod, A> From<&'a Mapped<'_, Buffer<T>, A>> for View<'a, T> {
    fn from(mapped: &'a Mapped<'_, Buffer<T>, A>) -> Self {
        mapped.view()
    }
}

impl<'a, T: Pod> From<&'a mut Mapped<'_, Buffer<T>>> for ViewMut<'a, T> {
    fn from(mapped: &'a mut Mapped<'_, Buffer<T>>) -> Self {
        mapped.view_mut()
    }
}

impl<C> fmt::Debug for Registered<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Resource { object, store, context, .. } = &self.resource;
        write!(f, "Registered({object}, {store}, on {})", context.device())
    }
}

impl<C, A> fmt::Debug for Request<'_, C, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Request").field(&self.0).field(&self.1).finish()
    }
}

impl<C: fmt::Debug, A> fmt::Debug for Mapped<'_, C, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mapped({}, {:?})", self.unmap_on_drop.0.object, self.contents)
    }
}
