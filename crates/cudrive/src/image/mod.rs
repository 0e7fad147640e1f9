//! Images of one to three axes, which kernels sample as textures, or read and write as surfaces.
//!
//! An image may have [layers, or a cube's faces](Shape). A [`Mipmap`] has several levels, and a [`BufferImage`] lets
//! textures read a buffer.
//!
//! | Argument | Fits | With `#include <cudrive/image.cuh>` |
//! |---|---|---|
//! | [`image.texture(sampler)?`](Image::texture) | `cudaTextureObject_t` | `cudrive::Texture<T, Rank>` |
//! | `&image` to read, `&mut image` to write | `cudaSurfaceObject_t` | `cudrive::Surface<T, Rank>` |
//!
//! CUDA's two handle types are the same integer, so a launch cannot tell them apart, and only guards and the
//! CPU device notice a mix-up. The header's types are checked in full, and know their size.
//!
//! ```
//! use cudrive::image::{Image, Sampler};
//! use cudrive::{Context, Grid, Source};
//!
//! let context = Context::open()?;
//! let stream = context.stream()?;
//! let source = "
//!     #include <cudrive/image.cuh>
//!     __global__ void stretch(cudrive::Texture<float, 1> from, cudrive::Surface<float, 1> to) {
//!         int x = threadIdx.x;
//!         to.write(from((x + 0.5f) / to.width), x);
//!     }";
//! let stretch = context.compile(&Source::new(source))?.kernel("stretch")?;
//!
//! let small = Image::from_slice(&stream, [2], &[0.0_f32, 4.0])?;
//! let mut large = Image::<f32>::zeros(&stream, [4])?;
//! let smooth = small.texture(Sampler::new().linear().normalized_coordinates())?;
//! // SAFETY: the kernel writes one texel of `large` for each thread.
//! unsafe { stream.launch(&stretch, Grid::new(1, 4), (smooth, &mut large)) }?;
//! assert_eq!(large.to_vec(&stream)?, [0.0, 1.0, 3.0, 4.0]);
//! # Ok::<(), cudrive::Error>(())
//! ```

mod arg;
mod buffer;
mod copy;
mod layout;
mod mipmap;
mod sampler;
mod storage;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use buffer::BufferImage;
pub use layout::{Shape, Texel};
pub(crate) use layout::{checked_layout, format_of};
pub use mipmap::Mipmap;
pub use sampler::Sampler;
pub(crate) use storage::Storage;

use self::arg::{Header, UntypedImage};
pub use crate::backend::AddressMode;
pub(crate) use crate::backend::{Format, Layout, Sampling};
use crate::core::{Allocation, Region};
use crate::scalar::Element;
use crate::{Context, Result, ScalarType, Stream};

/// [`Texel`]s along one to three axes, in a layout of the device's own.
///
/// A size lists the width, then the height and the depth. In a slice or a buffer, x runs fastest.
/// Work on an image is ordered across streams, and a graph keeps it alive, as for a
/// [`Buffer`](crate::Buffer). Unlike a buffer's, its drop waits for that work.
///
/// ```
/// use cudrive::image::Image;
/// # let stream = cudrive::Context::open()?.stream()?;
/// let mut picture = Image::<[u8; 4]>::zeros(&stream, [640, 480])?;
/// picture.fill(&stream, [255, 0, 0, 255])?;
/// assert_eq!(picture.to_vec(&stream)?[640 * 479], [255, 0, 0, 255]);
/// # Ok::<(), cudrive::Error>(())
/// ```
pub struct Image<T> {
    untyped: UntypedImage,
    texel: PhantomData<T>,
}

#[allow(clippy::len_without_is_empty, reason = "an image is never empty")]
impl<T: Texel> Image<T> {
    /// An image of zeros.
    pub fn zeros(stream: &Stream, shape: impl Into<Shape>) -> Result<Self> {
        let context = stream.context();
        let mut image =
            Self::allocate(context, shape.into().checked(context, format_of::<T>(), false)?)?;
        image.fill(stream, T::zeroed())?;
        Ok(image)
    }

    /// An image with a copy of `texels`, which lists them row by row.
    pub fn from_slice(stream: &Stream, shape: impl Into<Shape>, texels: &[T]) -> Result<Self> {
        let layout = shape.into().checked(stream.context(), format_of::<T>(), false)?;
        layout.require_len(texels.len())?;
        let mut image = Self::allocate(stream.context(), layout)?;
        image.upload(stream, texels)?;
        Ok(image)
    }

    fn allocate(context: &Context, layout: Layout) -> Result<Self> {
        Ok(Self::owning(context, Storage::allocate(context, layout)?))
    }

    fn owning(context: &Context, storage: Arc<Storage>) -> Self {
        assert_eq!(storage.layout.format, format_of::<T>());
        let (address, owner) = (storage.memory.address(), Box::new(storage.clone()));
        let allocation = Allocation::image(context, address, storage.layout.bytes(), owner);
        // SAFETY: the storage holds `T`s, and the allocation owns it.
        unsafe { Self::new(allocation.into(), storage) }
    }

    /// # Safety
    /// The storage holds `T`s, and its memory lasts for as long as the allocation admits work.
    pub(crate) unsafe fn new(allocation: Arc<Allocation>, storage: Arc<Storage>) -> Self {
        let surface = Header::new(storage.surface, &storage.layout);
        let untyped = UntypedImage { allocation, storage, element: Element::of::<T>(), surface };
        Self { untyped, texel: PhantomData }
    }

    /// The image as a kernel samples it.
    ///
    /// The texture object is made once for each sampler, and lasts as long as the image, so it is
    /// cheap to ask at every launch.
    pub fn texture(&self, sampler: Sampler) -> Result<Texture<'_>> {
        let sampling = sampler.for_image(self.layout(), None)?;
        let handle = self.untyped.storage.texture(self.context(), sampling)?;
        Ok(Texture::new::<T>(handle, self.layout(), &sampling, self.untyped.region(), &[]))
    }

    /// The texels along each axis of one layer or face.
    pub fn size(&self) -> &[usize] {
        self.layout().size()
    }

    /// The texels in a row.
    pub fn width(&self) -> usize {
        self.layout().size[0]
    }

    /// The rows in a slice, which is 1 for a 1-D image.
    pub fn height(&self) -> usize {
        self.layout().size[1]
    }

    /// The slices: those of a 3-D image, or all layers and faces.
    pub fn depth(&self) -> usize {
        self.layout().size[2]
    }

    /// How many texels it has.
    pub fn len(&self) -> usize {
        self.layout().len()
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        self.untyped.allocation.context()
    }

    /// Its `cudaSurfaceObject_t`, to put in a struct or a table.
    ///
    /// A launch that uses it must also take the image as an argument, which is what orders the work.
    pub fn surface_handle(&self) -> u64 {
        self.untyped.surface.handle
    }

    fn layout(&self) -> &Layout {
        &self.untyped.storage.layout
    }
}

impl<T: Texel> fmt::Debug for Image<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({} on {})", self.layout(), self.context().device())
    }
}

/// An image with a [`Sampler`]: an argument for a kernel, from [`Image::texture`].
///
/// It borrows the image, so one launch cannot both sample and write it:
///
/// ```compile_fail,E0502
/// # use cudrive::{Grid, Kernel, Stream, image::{Image, Sampler}};
/// fn blur(stream: &Stream, kernel: &Kernel, mut image: Image<f32>) -> cudrive::Result<()> {
///     let texture = image.texture(Sampler::new())?;
///     unsafe { stream.launch(kernel, Grid::new(1, 1), (texture, &mut image)) }
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Texture<'a> {
    /// Its image, its first level or its buffer.
    region: Region<'a>,
    /// What else work on it uses.
    others: &'a [Arc<Allocation>],
    layout: &'a Layout,
    element: Element,
    header: Header,
    gives: ScalarType,
}

impl<'a> Texture<'a> {
    fn new<T: Texel>(
        handle: u64,
        layout: &'a Layout,
        sampling: &Sampling,
        region: Region<'a>,
        others: &'a [Arc<Allocation>],
    ) -> Self {
        let (element, header) = (Element::of::<T>(), Header::new(handle, layout));
        Self { region, others, layout, element, header, gives: sampling.gives }
    }

    /// Its `cudaTextureObject_t`, to put in a struct or a table. It lasts as long as the image.
    ///
    /// A launch that uses it must also take the image or one of its textures as an argument, which
    /// is what orders the work.
    pub fn handle(&self) -> u64 {
        self.header.handle
    }
}

impl fmt::Debug for Texture<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Texture({} on {})", self.layout, self.region.context().device())
    }
}
