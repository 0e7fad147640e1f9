//! Texture and surface objects. Their handles are the CPU device's own, which kernels take.

use std::sync::Arc;

use cudrive_cpu::{Backing, Edge, ImageObject, Mipmapping, Sampling};

use super::{Array, Format, Mipmap};
use crate::abi::constants::{address_mode, filter_mode, texture_flag};
use crate::abi::structs::{ResourceView, TextureDescriptor};
use crate::abi::{Code, Handle, Result, call, ensure, object};
use crate::context::Context;
use crate::device::attribute::*;
use crate::memory::{self, table};

/// What an object reads.
#[derive(Clone, Debug)]
pub enum Memory {
    Array(Arc<Array>),
    Mipmap(Arc<Mipmap>),
    Linear { address: u64, format: Format, bytes: usize },
    Pitched { address: u64, format: Format, width: usize, height: usize, pitch: usize },
}

/// A texture, or with no descriptor a surface.
pub struct Texture {
    handle: Handle<Texture>,
    pub context_id: u64,
    pub memory: Memory,
    pub descriptor: Option<TextureDescriptor>,
    pub view: Option<ResourceView>,
}

object!(Texture, INVALID_VALUE);

impl Memory {
    pub fn format(&self) -> Format {
        match self {
            Memory::Array(array) => array.format,
            Memory::Mipmap(mipmap) => mipmap.levels[0].format,
            Memory::Linear { format, .. } | Memory::Pitched { format, .. } => *format,
        }
    }

    fn layout(&self) -> Result<ImageObject> {
        let format = self.format();
        let (address, size, rank, backing) = match *self {
            Memory::Array(ref array) => return Ok(array.layout),
            Memory::Mipmap(ref mipmap) => return Ok(mipmap.layout),
            Memory::Linear { address, bytes, .. } => {
                let width = bytes / format.bytes();
                ensure((1..=MAXIMUM_TEXTURE1D_LINEAR_WIDTH as usize).contains(&width))?;
                (address, [width as u32, 1, 1], 1, Backing::Linear)
            }
            Memory::Pitched { address, width, height, pitch, .. } => {
                ensure((1..=MAXIMUM_TEXTURE2D_LINEAR_WIDTH as usize).contains(&width))?;
                ensure((1..=MAXIMUM_TEXTURE2D_LINEAR_HEIGHT as usize).contains(&height))?;
                ensure(
                    (width * format.bytes()..=MAXIMUM_TEXTURE2D_LINEAR_PITCH as usize)
                        .contains(&pitch),
                )?;
                ensure(pitch.is_multiple_of(TEXTURE_PITCH_ALIGNMENT as usize))?;
                (address, [width as u32, height as u32, 1], 2, Backing::Pitched(pitch as u64))
            }
        };
        // Its extent is not checked: a kernel faults if it reads a texel beyond the allocation.
        ensure(address.is_multiple_of(TEXTURE_ALIGNMENT as u64) && table::find(address).is_some())?;
        Ok(ImageObject {
            backing,
            ..ImageObject::new(address, size, rank, format.channel(), format.channels as usize)
        })
    }
}

impl Texture {
    pub fn create(
        context: &Context,
        memory: Memory,
        descriptor: Option<TextureDescriptor>,
        view: Option<ResourceView>,
    ) -> Result<Handle<Texture>> {
        let (mut layout, mut format) = (memory.layout()?, memory.format());
        if let Some(view) = view {
            ensure(layout.backing == Backing::Array)?;
            format = format.viewed_as(view.format)?;
            layout = narrow(layout, &view, format)?;
        }
        layout.sampling = descriptor.map(|it| sampling(&it, format, layout.backing)).transpose()?;
        let handle = Handle::from_raw(memory::machine().create_object(layout));
        Ok(handle.bind(Texture { handle, context_id: context.id, memory, descriptor, view }).handle)
    }
}

impl Drop for Texture {
    fn drop(&mut self) {
        memory::machine().destroy_object(self.handle.0);
    }
}

/// The levels and layers that a view selects.
fn narrow(whole: ImageObject, view: &ResourceView, format: Format) -> Result<ImageObject> {
    ensure(view.first_level <= view.last_level && view.last_level < whole.levels)?;
    let levels = view.last_level - view.first_level + 1;
    let mut part = ImageObject { levels, ..whole.level(view.first_level) };
    (part.channel, part.channels) = (format.channel(), format.channels as usize);
    if whole.layers > 0 && (view.first_layer, view.last_layer) != (0, whole.layers - 1) {
        ensure(view.first_layer <= view.last_layer && view.last_layer < whole.layers)?;
        if levels > 1 {
            return Err(call::lacks("a view of some layers of several levels"));
        }
        part.address += u64::from(view.first_layer) * (part.bytes() / u64::from(whole.layers));
        part.layers = view.last_layer - view.first_layer + 1;
    }
    Ok(part)
}

fn sampling(descriptor: &TextureDescriptor, format: Format, backing: Backing) -> Result<Sampling> {
    let has = |flag| descriptor.flags & flag != 0;
    let is_sampled = backing != Backing::Linear;
    let normalized_coordinates = is_sampled && has(texture_flag::NORMALIZED_COORDINATES);
    let normalized_values = format.is_always_normalized()
        || (format.can_be_normalized() && !has(texture_flag::READ_AS_INTEGER));
    let is_linear = is_sampled && descriptor.filter == filter_mode::LINEAR;
    ensure(descriptor.filter <= filter_mode::LINEAR)?;
    if is_linear && !normalized_values && !format.is_float() {
        return Err(call::either(Code::INVALID_VALUE, Code::INVALID_FILTER_SETTING));
    }
    let edge = |mode| match mode {
        address_mode::BORDER => Edge::Border,
        address_mode::WRAP if normalized_coordinates => Edge::Wrap,
        address_mode::MIRROR if normalized_coordinates => Edge::Mirror,
        _ => Edge::Clamp,
    };
    Ok(Sampling {
        is_linear,
        normalized_coordinates,
        normalized_values,
        edges: descriptor.address_modes.map(edge),
        border: descriptor.border.map(|value| stored_border(value, format, normalized_values)),
        is_srgb: has(texture_flag::SRGB),
        is_seamless: has(texture_flag::SEAMLESS_CUBEMAP),
        mipmapping: Mipmapping {
            is_linear: descriptor.level_filter == filter_mode::LINEAR,
            bias: descriptor.level_bias,
            min_level: descriptor.min_level,
            max_level: descriptor.max_level,
        },
    })
}

/// A border is given as a read would give it, and the CPU device takes it as a texel would hold it.
fn stored_border(value: f32, format: Format, is_normalized: bool) -> u32 {
    if is_normalized {
        let most =
            (u32::MAX >> (32 - format.channel_bits() + u32::from(format.is_signed()))) as f32;
        (value.clamp(if format.is_signed() { -1.0 } else { 0.0 }, 1.0) * most).round() as i32 as u32
    } else if format.is_float() && format.channel_bits() == 16 {
        half::f16::from_f32(value).to_bits().into()
    } else {
        value.to_bits()
    }
}
