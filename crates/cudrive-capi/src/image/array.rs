//! CUDA arrays. Here their texels lie in rows, in device memory that only their handles lead to.

use std::sync::Arc;

use cudrive_cpu::ImageObject;

use super::Format;
use crate::abi::constants::array_flag::{CUBEMAP, LAYERED, SURFACE_LDST, TEXTURE_GATHER};
use crate::abi::{Handle, Result, call, ensure, object};
use crate::context::Context;
use crate::device::attribute::*;
use crate::memory::{Allocation, Kind, Request};

#[derive(Debug)]
pub struct Array {
    pub handle: Handle<Array>,
    /// Its width, height and depth as the program gave them, with 0 for an axis that it lacks.
    pub extent: [usize; 3],
    pub format: Format,
    pub flags: u32,
    pub layout: ImageObject,
    pub allocation: Arc<Allocation>,
    /// Whether it is a level of a [`Mipmap`], and ends with that.
    pub is_level: bool,
}

object!(Array, INVALID_HANDLE);

#[derive(Debug)]
pub struct Mipmap {
    pub handle: Handle<Mipmap>,
    pub layout: ImageObject,
    pub levels: Vec<Arc<Array>>,
}

object!(Mipmap, INVALID_HANDLE);

/// Checks an array's shape, and lays out one level of it at address 0.
fn lay_out([width, height, depth]: [usize; 3], format: Format, flags: u32) -> Result<ImageObject> {
    if flags & !(LAYERED | SURFACE_LDST | CUBEMAP | TEXTURE_GATHER) != 0 {
        ensure(flags < 1 << 9)?;
        return Err(call::lacks("a sparse, deferred, depth or video array"));
    }
    let (is_layered, is_cube) = (flags & LAYERED != 0, flags & CUBEMAP != 0);
    let (rank, limits) = match (is_cube, is_layered, height, depth) {
        (true, ..) => {
            ensure(width == height && depth != 0 && depth % 6 == 0 && (is_layered || depth == 6))?;
            let side = MAXIMUM_TEXTURECUBEMAP_WIDTH;
            (2, [side, side, MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS])
        }
        (_, true, 0, 1..) => {
            (1, [MAXIMUM_TEXTURE1D_LAYERED_WIDTH, 0, MAXIMUM_TEXTURE1D_LAYERED_LAYERS])
        }
        (_, true, 1.., 1..) => {
            let side = MAXIMUM_TEXTURE2D_LAYERED_WIDTH;
            (2, [side, side, MAXIMUM_TEXTURE2D_LAYERED_LAYERS])
        }
        (_, false, 0, 0) if flags & SURFACE_LDST != 0 => (1, [MAXIMUM_SURFACE1D_WIDTH, 0, 0]),
        (_, false, 0, 0) => (1, [MAXIMUM_TEXTURE1D_WIDTH, 0, 0]),
        (_, false, 1.., 0) => (2, [MAXIMUM_TEXTURE2D_WIDTH, MAXIMUM_TEXTURE2D_HEIGHT, 0]),
        (_, false, 1.., 1..) => (3, [MAXIMUM_TEXTURE3D_WIDTH; 3]),
        _ => (0, [0; 3]),
    };
    ensure(
        width != 0
            && [width, height, depth].iter().zip(limits).all(|(&size, most)| size <= most as usize),
    )?;
    ensure(flags & TEXTURE_GATHER == 0 || (rank == 2 && depth == 0))?;
    let size = [width, height.max(1), if rank == 3 { depth } else { 1 }].map(|size| size as u32);
    let layers = if is_layered { depth / if is_cube { 6 } else { 1 } } else { 0 } as u32;
    Ok(ImageObject {
        layers,
        is_cube,
        ..ImageObject::new(0, size, rank, format.channel(), format.channels as usize)
    })
}

fn allocate(context: &Context, layout: &mut ImageObject) -> Result<Arc<Allocation>> {
    let allocation = Request::new(Kind::Array, layout.bytes() as usize, context.id).allocate()?;
    layout.address = allocation.start;
    Ok(allocation)
}

impl Array {
    pub fn create(
        context: &Context,
        extent: [usize; 3],
        format: Format,
        flags: u32,
    ) -> Result<Arc<Array>> {
        let mut layout = lay_out(extent, format, flags)?;
        let allocation = allocate(context, &mut layout)?;
        Ok(Handle::create(|handle| Array {
            handle,
            extent,
            format,
            flags,
            layout,
            allocation,
            is_level: false,
        }))
    }

    /// The bytes in a row, the rows in a slice, and the slices, as copies see it.
    pub fn rows(&self) -> [usize; 3] {
        [self.layout.pitch() as usize, self.layout.size[1] as usize, self.layout.slices() as usize]
    }
}

impl Mipmap {
    /// The number of levels is clamped to what the size allows.
    pub fn create(
        context: &Context,
        extent: [usize; 3],
        format: Format,
        flags: u32,
        levels: u32,
    ) -> Result<Arc<Mipmap>> {
        let mut layout = lay_out(extent, format, flags)?;
        layout.levels = levels.clamp(1, 1 + layout.size.into_iter().fold(1, u32::max).ilog2());
        let allocation = allocate(context, &mut layout)?;
        let level = |index| {
            let (layout, allocation) = (layout.level(index), allocation.clone());
            let extent = [0, 1, 2].map(|axis| {
                if axis < layout.rank { layout.size[axis] as usize } else { extent[axis] }
            });
            Handle::create(|handle| Array {
                handle,
                extent,
                format,
                flags,
                layout,
                allocation,
                is_level: true,
            })
        };
        let levels = (0..layout.levels).map(level).collect();
        Ok(Handle::create(|handle| Mipmap { handle, layout, levels }))
    }
}
