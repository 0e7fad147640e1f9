//! Texture and surface instructions, on objects of one to three axes, with layers or faces.

use cudrive_ptx::Operand;

use super::Result;
use super::builder::{Builder, Parts, Slots};
use crate::code::{
    BoundaryMode, DetailOperands, Geometry, ImageOp, Kind, SurfaceAccess, TextureRead,
};
use crate::link::LoadError;
use crate::scalar::{Atomic, Type};

impl Parts<'_, '_> {
    /// The index of the first of `words` that is among the modifiers.
    fn position_among(&self, words: &[&str]) -> Result<usize> {
        words.iter().position(|word| self.has(word)).ok_or_else(|| self.unsupported())
    }

    fn geometry(&self) -> Result<Geometry> {
        if self.has("2dms") || self.has("a2dms") {
            return Err(LoadError::unsupported("multisampled textures"));
        }
        let index = self.position_among(&["1d", "2d", "3d", "cube", "a1d", "a2d", "acube"])?;
        let rank = [1, 2, 3, 2, 1, 2, 2][index];
        Ok(Geometry { rank, is_layered: index >= 4, is_cube: index == 3 || index == 6 })
    }

    fn types(&self) -> Vec<Type> {
        self.modifiers.iter().filter_map(|word| Type::parse(word)).collect()
    }
}

impl<'a> Builder<'a, '_> {
    pub fn image(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        match parts.opcode {
            "tex" | "tld4" => self.texture(parts),
            "txq" | "suq" => self.image_size(parts),
            _ => self.surface(parts),
        }
    }

    /// One value for each axis. PTX pads three to four, and the fourth is ignored.
    fn per_axis(&mut self, operand: &'a Operand, ty: Type, rank: usize) -> Result<Slots> {
        let count = match self.element_count(operand)? {
            count if (rank..=4).contains(&count) => count,
            _ => rank.next_power_of_two(),
        };
        let mut slots = self.sources(operand, ty, count)?;
        slots.truncate(rank);
        Ok(slots)
    }

    /// The handle, the layer if any, and the coordinates of `[object, {x, y}]`.
    fn object_at(
        &mut self,
        parts: &Parts<'a, '_>,
        operand: &'a Operand,
        ty: Type,
    ) -> Result<Slots> {
        let Operand::Coordinates(inside) = operand else { return Err(parts.bad_operands()) };
        let [object, coordinates] = inside.as_slice() else {
            return Err(LoadError::unsupported("samplers that are separate from their textures"));
        };
        let geometry = parts.geometry()?;
        let count = usize::from(geometry.is_layered) + geometry.coordinates();
        let mut slots = self.per_axis(coordinates, ty, count)?;
        if let (true, Operand::Vector(elements)) = (geometry.is_layered, coordinates) {
            // A layer is an integer, even among floats.
            slots[0] = self.source(&elements[0], Type::U32)?;
        }
        slots.insert(0, self.source(object, Type::B64)?);
        Ok(slots)
    }

    fn texture(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        let (geometry, is_gather) = (parts.geometry()?, parts.opcode == "tld4");
        parts.allow(match is_gather {
            true => "r g b a 2d a2d cube acube v4 u32 s32 f32",
            false => "base level grad 1d 2d 3d a1d a2d cube acube v4 v2 u32 s32 f32 f16 f16x2",
        })?;
        let &[result, coordinate] = parts.types().as_slice() else {
            return Err(parts.unsupported());
        };
        let read = match coordinate {
            Type::F32 if is_gather => {
                TextureRead::Gather { channel: parts.position_among(&["r", "g", "b", "a"])? }
            }
            Type::F32 => TextureRead::Sample,
            Type::S32 if !is_gather && !geometry.is_cube => TextureRead::Fetch,
            _ => return Err(parts.unsupported()),
        };
        let [target, place, rest @ ..] = parts.operands else { return Err(parts.bad_operands()) };
        let mut ins = self.object_at(parts, place, coordinate)?;
        let (detail, rest) = match (parts.position_among(&["level", "grad"]), rest) {
            (Err(_), rest) => (DetailOperands::None, rest),
            (Ok(0), [level, rest @ ..]) => {
                ins.push(self.source(level, coordinate)?);
                (DetailOperands::Level, rest)
            }
            (Ok(1), [along_x, along_y, rest @ ..]) => {
                for gradient in [along_x, along_y] {
                    ins.extend(self.per_axis(gradient, Type::F32, geometry.coordinates())?);
                }
                (DetailOperands::Gradients, rest)
            }
            _ => return Err(parts.bad_operands()),
        };
        match rest {
            [] => {}
            [offsets]
                if matches!(offsets, Operand::Vector(_)) || self.element_count(offsets)? > 1 =>
            {
                if geometry.is_cube {
                    return Err(parts.bad_operands());
                }
                ins.extend(self.per_axis(offsets, Type::S32, geometry.rank)?)
            }
            _ => return Err(LoadError::unsupported("depth textures")),
        }
        let (values, resident) = match target {
            Operand::Pair(pair) => (&pair[0], Some(self.target(&pair[1], Type::Pred)?)),
            _ => (target, None),
        };
        let count = if result == Type::F16x2 { 2 } else { 4 };
        let outs = self.targets(values, result, count)?;
        self.emit(Kind::Image(ImageOp::Texture { read, geometry, detail, result }), &outs, &ins);
        if let Some(resident) = resident {
            let always = self.constant(1);
            self.emit(Kind::Move, &[resident], &[always]);
        }
        Ok(())
    }

    fn surface(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        let (geometry, is_formatted) = (parts.geometry()?, parts.position_among(&["b", "p"])? == 1);
        let own = match (parts.opcode, is_formatted) {
            ("suld", _) => "b ca cg cs cv v2 v4 b8 b16 b32 b64",
            ("sust", false) => "b wb cg cs wt v2 v4 b8 b16 b32 b64",
            ("sust", true) => "p v2 v4 b32",
            _ => "b p add min max and or b32 b64 u32 u64 s32 s64",
        };
        parts.allow(&format!("{own} 1d 2d 3d a1d a2d trap clamp zero"))?;
        let count = parts.position_among(&["v2", "v4"]).map_or(1, |index| 2 << index);
        let element = match parts.types().as_slice() {
            &[element] if element.bits() as usize * count <= 128 => element,
            _ => return Err(parts.unsupported()),
        };
        let boundary = parts
            .position_among(&["clamp", "zero"])
            .map_or(BoundaryMode::Trap, |index| [BoundaryMode::Clamp, BoundaryMode::Zero][index]);
        let access = match parts.opcode {
            "suld" => SurfaceAccess::Load,
            "sust" if is_formatted => SurfaceAccess::StoreTexel,
            "sust" => SurfaceAccess::Store,
            _ => reduction(parts, element, is_formatted)?,
        };
        let [first, second] = parts.operands else { return Err(parts.bad_operands()) };
        let (outs, ins) = if parts.opcode == "suld" {
            let ins = self.object_at(parts, second, Type::S32)?;
            (self.targets(first, element, count)?, ins)
        } else {
            let mut ins = self.object_at(parts, first, Type::S32)?;
            ins.extend(self.sources(second, element, count)?);
            (Slots::new(), ins)
        };
        self.emit(
            Kind::Image(ImageOp::Surface { access, geometry, element, boundary }),
            &outs,
            &ins,
        );
        Ok(())
    }

    /// `txq` and `suq` of a size. The driver, too, refuses every other query on an object.
    fn image_size(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        let of_texture = parts.opcode == "txq";
        parts.allow(if of_texture {
            "level width height depth b32"
        } else {
            "width height depth b32"
        })?;
        let axis = parts.position_among(&["width", "height", "depth"])?;
        let [target, Operand::Address { base: Some(object), offset: 0 }, rest @ ..] =
            parts.operands
        else {
            return Err(parts.bad_operands());
        };
        let level = match (rest, parts.has("level")) {
            ([], false) => self.constant(0),
            ([level], true) => self.source(level, Type::S32)?,
            _ => return Err(parts.bad_operands()),
        };
        let (handle, target) =
            (self.named_source(*object, Type::B64)?, self.target(target, Type::B32)?);
        self.emit(Kind::Image(ImageOp::Size { axis, of_texture }), &[target], &[handle, level]);
        Ok(())
    }
}

fn reduction(parts: &Parts<'_, '_>, element: Type, is_formatted: bool) -> Result<SurfaceAccess> {
    const OPERATIONS: [&str; 5] = ["add", "min", "max", "and", "or"];
    let operation = OPERATIONS[parts.position_among(&OPERATIONS)?];
    let op = |has_signed_channels: bool| {
        let is_signed = if is_formatted { has_signed_channels } else { element.is_signed() };
        let letter = match operation {
            "and" | "or" => 'b',
            "min" | "max" if is_signed => 's',
            _ => 'u',
        };
        Atomic::decode(&[operation, &format!("{letter}{}", element.bits())])
            .map_err(|_| parts.unsupported())
    };
    Ok(SurfaceAccess::Reduce { ops: [op(false)?, op(true)?], counts_elements: is_formatted })
}
