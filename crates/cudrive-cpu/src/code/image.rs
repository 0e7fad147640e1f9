//! What a texture or surface instruction does. Its first source is the object's handle.

use crate::scalar::{Atomic, Type};

#[derive(Clone, Copy, Debug)]
pub(crate) enum ImageOp {
    /// `values ← handle, layer, coordinates, level or gradients, offsets`, of which only the handle
    /// and the coordinates are always there. `result` is the type of each value.
    Texture { read: TextureRead, geometry: Geometry, detail: DetailOperands, result: Type },
    /// `loaded elements ← handle, layer if any, coordinates, stored elements`.
    Surface { access: SurfaceAccess, geometry: Geometry, element: Type, boundary: BoundaryMode },
    /// `d ← handle, level`.
    Size { axis: usize, of_texture: bool },
}

/// The kind of image that an instruction expects, or that an object has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    /// How many axes a layer or face has.
    pub rank: usize,
    pub is_layered: bool,
    pub is_cube: bool,
}

impl Geometry {
    /// How many coordinates choose a place within a layer.
    pub fn coordinates(self) -> usize {
        if self.is_cube { 3 } else { self.rank }
    }

    /// As in `layered 2-D`.
    pub fn name(self) -> String {
        let layered = if self.is_layered { "layered " } else { "" };
        if self.is_cube { format!("{layered}cube") } else { format!("{layered}{}-D", self.rank) }
    }
}

/// The operands that choose a level of a mipmapped image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DetailOperands {
    None,
    /// One, of the coordinates' type.
    Level,
    /// Two for each coordinate.
    Gradients,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextureRead {
    Sample,
    /// The coordinates are integers, and the sampler is not used.
    Fetch,
    Gather {
        channel: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum SurfaceAccess {
    Load,
    Store,
    /// `x` counts texels, and each element is converted to a channel.
    StoreTexel,
    /// `ops` has the operation for unsigned channels, then for signed ones. With `counts_elements`,
    /// `x` counts elements instead of bytes.
    Reduce {
        ops: [Atomic; 2],
        counts_elements: bool,
    },
}

/// What an access outside a surface does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BoundaryMode {
    Trap,
    Clamp,
    Zero,
}
