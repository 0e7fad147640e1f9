//! Texture and surface objects. The driver's descriptor of a texture is the one that is kept.

use std::sync::Arc;

use crate::abi::constants::resource_type::*;
use crate::abi::constants::texture_flag::*;
use crate::abi::structs::*;
use crate::abi::{Code, Handle, In, Out, Plain, Result, Union, call, ensure, entry_points};
use crate::context::Context;
use crate::image::{Format, Memory, Texture};
use crate::stream::Stream;

fn memory_of(Resource { kind, place, .. }: Resource) -> Result<Memory> {
    Ok(match (kind, call::is_runtime()) {
        (ARRAY, _) => Memory::Array(place.member::<Handle<_>>().get()?),
        (MIPMAPPED_ARRAY, _) => Memory::Mipmap(place.member::<Handle<_>>().get()?),
        (LINEAR, false) => {
            let LinearResource { address, format, channels, bytes } = place.member();
            Memory::Linear { address, format: Format::of_driver(format, channels)?, bytes }
        }
        (LINEAR, true) => {
            let RuntimeLinearResource { address, format, bytes } = place.member();
            Memory::Linear { address, format: Format::of_runtime(format)?, bytes }
        }
        (PITCH2D, false) => {
            let PitchedResource { address, format, channels, width, height, pitch } =
                place.member();
            Memory::Pitched {
                address,
                format: Format::of_driver(format, channels)?,
                width,
                height,
                pitch,
            }
        }
        (PITCH2D, true) => {
            let RuntimePitchedResource { address, format, width, height, pitch } = place.member();
            Memory::Pitched { address, format: Format::of_runtime(format)?, width, height, pitch }
        }
        _ => return Err(Code::INVALID_VALUE),
    })
}

fn resource_of(memory: &Memory) -> Resource {
    let (format, channels, runtime_format) =
        (memory.format().to_driver(), memory.format().channels, memory.format().to_runtime());
    let (kind, place) = match (memory, call::is_runtime()) {
        (Memory::Array(array), _) => (ARRAY, Union::of(array.handle)),
        (Memory::Mipmap(mipmap), _) => (MIPMAPPED_ARRAY, Union::of(mipmap.handle)),
        (&Memory::Linear { address, bytes, .. }, false) => {
            (LINEAR, Union::of(LinearResource { address, format, channels, bytes }))
        }
        (&Memory::Linear { address, bytes, .. }, true) => {
            (LINEAR, Union::of(RuntimeLinearResource { address, format: runtime_format, bytes }))
        }
        (&Memory::Pitched { address, width, height, pitch, .. }, false) => (
            PITCH2D,
            Union::of(PitchedResource { address, format, channels, width, height, pitch }),
        ),
        (&Memory::Pitched { address, width, height, pitch, .. }, true) => (
            PITCH2D,
            Union::of(RuntimePitchedResource {
                address,
                format: runtime_format,
                width,
                height,
                pitch,
            }),
        ),
    };
    Resource { kind, place, flags: 0 }
}

fn to_driver(it: RuntimeTextureDescriptor) -> TextureDescriptor {
    let RuntimeTextureDescriptor {
        address_modes,
        filter,
        border,
        max_anisotropy,
        level_filter,
        level_bias,
        min_level,
        max_level,
        ..
    } = it;
    let flags = [
        (it.normalizes_values == 0, READ_AS_INTEGER),
        (it.normalizes_coordinates != 0, NORMALIZED_COORDINATES),
        (it.is_srgb != 0, SRGB),
        (it.is_exactly_trilinear != 0, DISABLE_TRILINEAR_OPTIMIZATION),
        (it.is_seamless != 0, SEAMLESS_CUBEMAP),
    ];
    let flags = flags.into_iter().filter(|it| it.0).map(|it| it.1).sum();
    TextureDescriptor {
        address_modes,
        filter,
        flags,
        max_anisotropy,
        level_filter,
        level_bias,
        min_level,
        max_level,
        border,
        ..Plain::zeroed()
    }
}

fn to_runtime(it: TextureDescriptor) -> RuntimeTextureDescriptor {
    let has = |flag| u32::from(it.flags & flag != 0);
    RuntimeTextureDescriptor {
        address_modes: it.address_modes,
        filter: it.filter,
        normalizes_values: 1 - has(READ_AS_INTEGER),
        is_srgb: has(SRGB),
        border: it.border,
        normalizes_coordinates: has(NORMALIZED_COORDINATES),
        max_anisotropy: it.max_anisotropy,
        level_filter: it.level_filter,
        level_bias: it.level_bias,
        min_level: it.min_level,
        max_level: it.max_level,
        is_exactly_trilinear: has(DISABLE_TRILINEAR_OPTIMIZATION),
        is_seamless: has(SEAMLESS_CUBEMAP),
    }
}

fn descriptor_of(texture: &Arc<Texture>) -> Result<TextureDescriptor> {
    texture.descriptor.ok_or(Code::INVALID_VALUE)
}

entry_points!(
    #[export(cuTexObjectCreate)]
    fn create(
        texture: Out<Handle<Texture>>,
        resource: In<Resource>,
        descriptor: In<TextureDescriptor>,
        view: In<ResourceView>,
    ) -> Result {
        let (context, memory) = (Context::current()?, memory_of(resource.get()?)?);
        texture.set_with(|| {
            Texture::create(&context, memory, Some(descriptor.get()?), view.optional())
        })
    }

    #[export(cudaCreateTextureObject)]
    fn runtime_create(
        texture: Out<Handle<Texture>>,
        resource: In<Resource>,
        descriptor: In<RuntimeTextureDescriptor>,
        view: In<ResourceView>,
    ) -> Result {
        let (context, memory, descriptor) =
            (Context::current()?, memory_of(resource.get()?)?, descriptor.get()?);
        let format = memory.format();
        let is_refused = descriptor.normalizes_values != 0 && format.channel_bits() == 32;
        Code::INVALID_NORM_SETTING.unless(!is_refused)?;
        texture.set_with(|| {
            Texture::create(&context, memory, Some(to_driver(descriptor)), view.optional())
        })
    }

    #[export(cuSurfObjectCreate, cudaCreateSurfaceObject)]
    fn create_surface(surface: Out<Handle<Texture>>, resource: In<Resource>) -> Result {
        let (context, memory) = (Context::current()?, memory_of(resource.get()?)?);
        ensure(matches!(memory, Memory::Array(_)))?;
        surface.set_with(|| Texture::create(&context, memory, None, None))
    }

    /// Kernels that have been launched with it may still use it.
    #[export(
        cuTexObjectDestroy,
        cuSurfObjectDestroy,
        cudaDestroyTextureObject,
        cudaDestroySurfaceObject
    )]
    fn destroy(texture: Handle<Texture>) -> Result {
        let context = Context::current()?;
        if texture.is_null() {
            return Ok(());
        }
        let texture = texture.remove()?;
        if context.is_busy() {
            Stream::join_all(context).push(move |_| drop(texture));
        }
        Ok(())
    }

    #[export(
        cuTexObjectGetResourceDesc,
        cuSurfObjectGetResourceDesc,
        cudaGetTextureObjectResourceDesc,
        cudaGetSurfaceObjectResourceDesc
    )]
    fn resource(resource: Out<Resource>, texture: Handle<Texture>) -> Result {
        resource.set(resource_of(&texture.get()?.memory))
    }

    #[export(cuTexObjectGetTextureDesc)]
    fn descriptor(descriptor: Out<TextureDescriptor>, texture: Handle<Texture>) -> Result {
        descriptor.set(descriptor_of(&texture.get()?)?)
    }

    #[export(cudaGetTextureObjectTextureDesc)]
    fn runtime_descriptor(
        descriptor: Out<RuntimeTextureDescriptor>,
        texture: Handle<Texture>,
    ) -> Result {
        descriptor.set(to_runtime(descriptor_of(&texture.get()?)?))
    }

    #[export(cuTexObjectGetResourceViewDesc, cudaGetTextureObjectResourceViewDesc)]
    fn view(view: Out<ResourceView>, texture: Handle<Texture>) -> Result {
        view.set(texture.get()?.view.ok_or(Code::INVALID_VALUE)?)
    }
);
