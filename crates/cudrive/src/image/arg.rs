//! Images and textures as arguments of a launch, and which parameters they fit.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use cudrive_guard::table;
use smallvec::smallvec;

use super::{Image, Layout, Storage, Texture};
use crate::core::{Allocation, BufferArg, Mode, Pointees, RawArg, Region, StructArg};
use crate::launch::SealedArg;
use crate::scalar::Element;
use crate::{
    Context, Error, ErrorKind, KernelInfo, ParameterInfo, ParameterKind, Result, ScalarType,
};

/// The layout of the structs of `cudrive/image.cuh`. A parameter that is a bare handle takes only
/// the first field.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub handle: u64,
    size: [u32; 3],
    padding: u32,
}

impl Header {
    pub fn new(handle: u64, layout: &Layout) -> Self {
        Self { handle, size: layout.size.map(|size| size as u32), padding: 0 }
    }
}

/// An image without its Rust type.
pub(super) struct UntypedImage {
    /// Represents the texels in the ledger and in graphs, which track work by allocation.
    pub allocation: Arc<Allocation>,
    pub storage: Arc<Storage>,
    pub element: Element,
    pub surface: Header,
}

impl UntypedImage {
    pub fn region(&self) -> Region<'_> {
        Region::whole(&self.allocation)
    }

    /// Describes one of its handles to a guarded kernel.
    fn for_guards(&self, header: &Header, uses: u32) -> table::Image {
        let Layout { rank, format, .. } = self.storage.layout;
        let (uses, texel_bytes) = (uses | 1 << (rank - 1), format.bytes() as u32);
        table::Image { handle: header.handle, uses, texel_bytes, size: header.size, padding: 0 }
    }

    pub fn require_context(&self, context: &Context, what: impl FnOnce() -> String) -> Result<()> {
        let own = self.allocation.context();
        if own.is_same_as(context) {
            return Ok(());
        }
        let (what, theirs, ours) = (what(), own.device(), context.device());
        let message =
            format!("{what} belongs to another context (on {theirs}) than the stream (on {ours})");
        Err(Error::new(ErrorKind::InvalidInput, message)
            .note("bring its texels over through a buffer"))
    }
}

/// An image as a surface (`None`), or as a texture whose reads return channels of this type.
struct ImageArg<'a>(&'a UntypedImage, Option<ScalarType>);

impl ImageArg<'_> {
    fn check(&self, kernel: &KernelInfo, index: usize, context: &Context) -> Result<()> {
        let (Self(image, gives), parameter) = (self, &kernel.parameters()[index]);
        let what = || format!("argument {} of `{}`", index + 1, kernel.name());
        image.require_context(context, what)?;
        let Err(fix) = self.check_type(parameter) else { return Ok(()) };
        let layout = image.storage.layout;
        let given = match gives {
            Some(gives) => format!("a {}-D texture ({layout}) that gives {gives}", layout.rank),
            None => format!("a {}-D surface ({layout})", layout.rank),
        };
        Err(Error::new(ErrorKind::ArgumentMismatch, format!("{} has the wrong type", what()))
            .note(format!("the kernel takes `{parameter}`, and {given} was given"))
            .note(kernel.underline(index))
            .note(fix))
    }

    /// Checks that the image fits the parameter. The error is a hint for the user, and may be empty.
    fn check_type(&self, parameter: &ParameterInfo) -> Result<(), &'static str> {
        let require = |holds: bool, fix| if holds { Ok(()) } else { Err(fix) };
        let Layout { rank, format, .. } = self.0.storage.layout;
        let is_header = parameter.size() == size_of::<Header>();
        let Some(wanted) = parameter.cudrive_image() else {
            let is_pointer = matches!(parameter.kind(), ParameterKind::Pointer(_));
            require(!is_pointer, "an image has no address: copy it to a buffer")?;
            let is_handle =
                parameter.size() == 8 && !matches!(parameter.kind(), ParameterKind::Float(_));
            return require((is_handle || is_header) && parameter.cudrive_template().is_none(), "");
        };
        match (self.1, wanted.is_texture) {
            (None, true) => Err("pass `image.texture(sampler)?`"),
            (Some(_), false) => Err("a texture only samples: pass `&image` or `&mut image`"),
            _ if !is_header || wanted.rank != rank => Err(""),
            (Some(gives), true) => wanted.channel.map_or(Ok(()), |channel| {
                let is_compatible = channel.is_float() == gives.is_float();
                let fix = "a sampler with `normalized_values()` gives floats for integers";
                require(is_compatible, if format.channel.is_float() { "" } else { fix })?;
                require(channel.size() >= gives.size(), "")
            }),
            (None, false) => {
                // CUDA code often takes halves, or a whole texel, as unsigned integers.
                let is_compatible = |channel: ScalarType| match channel.is_float() {
                    true => channel == format.channel,
                    false => format.channel != ScalarType::F32,
                };
                require(
                    wanted.bytes == format.bytes() && wanted.channel.is_none_or(is_compatible),
                    "",
                )
            }
        }
    }
}

impl StructArg for UntypedImage {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.surface)
    }

    fn buffers(&self, writes: bool) -> Pointees<'_> {
        smallvec![BufferArg::new(
            self.region(),
            self.element,
            if writes { Mode::Update } else { Mode::Read }
        )]
    }

    fn image(&self, writes: bool) -> Option<table::Image> {
        let writing = if writes { table::Image::WRITABLE } else { 0 };
        Some(self.for_guards(&self.surface, table::Image::SURFACE | writing))
    }

    fn check(&self, kernel: &KernelInfo, index: usize, context: &Context) -> Option<Result<()>> {
        Some(ImageArg(self, None).check(kernel, index, context))
    }
}

impl StructArg for Texture<'_> {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.header)
    }

    fn buffers(&self, _writes: bool) -> Pointees<'_> {
        self.image.buffers(false)
    }

    fn image(&self, _writes: bool) -> Option<table::Image> {
        let gives = if self.gives.is_float() {
            table::Image::GIVES_FLOATS
        } else {
            table::Image::GIVES_INTEGERS
        };
        Some(self.image.for_guards(&self.header, table::Image::TEXTURE | gives))
    }

    fn check(&self, kernel: &KernelInfo, index: usize, context: &Context) -> Option<Result<()>> {
        Some(ImageArg(self.image, Some(self.gives)).check(kernel, index, context))
    }
}

impl<T> Image<T> {
    pub(crate) fn as_arg(&self, writes: bool) -> RawArg<'_> {
        RawArg::of_struct(&self.untyped, writes)
    }
}

impl<T> SealedArg for &Image<T> {
    fn raw(&self) -> RawArg<'_> {
        self.as_arg(false)
    }
}

impl<T> SealedArg for &mut Image<T> {
    fn raw(&self) -> RawArg<'_> {
        self.as_arg(true)
    }
}

impl SealedArg for Texture<'_> {
    fn raw(&self) -> RawArg<'_> {
        RawArg::of_struct(self, false)
    }
}

impl SealedArg for &Texture<'_> {
    fn raw(&self) -> RawArg<'_> {
        (**self).raw()
    }
}
