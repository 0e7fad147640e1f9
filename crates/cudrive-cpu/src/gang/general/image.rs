//! Texture reads and surface accesses, lane by lane.
//!
//! Where a GPU answers a mistake with zeros or raw bits, such as a 2-D read of a 3-D image, these
//! report a fault. Images are never uninitialised, so they give no tainted values.

use cudrive_ptx::wording::describe_surface;

use crate::code::{BoundaryMode, ImageOp, Space, SurfaceAccess, TextureRead};
use crate::fault::{Fault, FaultKind};
use crate::gang::handler::Gang;
use crate::gang::state::ExecResult;
use crate::gang::state::memory::{Place, Request};
use crate::image::{ImageObject, Texel, encode};
use crate::scalar::Type;
use crate::scalar::format::{F16, Rounding};

impl<'a> Gang<'a> {
    pub(super) fn image(&mut self, op: &ImageOp) -> ExecResult {
        let inst = self.inst();
        let mut last = None;
        for lane in self.active.lanes.lanes() {
            let mut operands = [0; 8];
            for (operand, &slot) in operands.iter_mut().zip(&inst.ins) {
                *operand = self.registers.lane(slot, lane);
            }
            let [handle, operands @ ..] = operands;
            let image = match last {
                Some((known, image)) if known == handle => image,
                _ => last.insert((handle, self.object(lane, handle, op)?)).1,
            };
            let results = match *op {
                ImageOp::Texture { read, result, .. } => {
                    narrow(self.texture(lane, &image, read, &operands)?, result)
                }
                ImageOp::Surface { access, element, boundary, .. } => {
                    self.surface(lane, &image, access, element, boundary, &operands)?
                }
                ImageOp::Size { axis, of_texture } => {
                    // A GPU's texture always has a height.
                    let axes = if of_texture { image.rank.max(2) } else { image.rank };
                    let exists = axis < axes && operands[0] as u32 == 0;
                    [if exists { image.size[axis].into() } else { 0 }; 4]
                }
            };
            for (&slot, value) in inst.outs.iter().zip(results) {
                self.registers.set_lane(slot, lane, value);
            }
        }
        Ok(())
    }

    /// The object with this handle, or a fault if the instruction cannot use it.
    fn object(&self, lane: usize, handle: u64, op: &ImageOp) -> ExecResult<ImageObject> {
        let refuse = |what: String| Err(self.fault(FaultKind::IllegalOperation, lane, &what));
        let noun = |is_texture| if is_texture { "texture" } else { "surface" };
        let (wants_texture, rank) = match *op {
            ImageOp::Texture { rank, .. } => (true, Some(rank)),
            ImageOp::Surface { rank, .. } => (false, Some(rank)),
            ImageOp::Size { of_texture, .. } => (of_texture, None),
        };
        let wanted = noun(wants_texture);
        let image = match self.grid.memory.program.machine.objects.read().get(handle) {
            Ok(image) => image,
            Err(instead) => return refuse(format!("used {handle:#x}, {instead}, as a {wanted}")),
        };
        if image.sampling.is_some() != wants_texture {
            return refuse(format!("used a {} as a {wanted}", noun(!wants_texture)));
        }
        if let Some(rank) = rank.filter(|&rank| rank != image.rank) {
            let (has, shape) = (image.rank, image.shape());
            return refuse(format!("used a {has}-D {wanted} of {shape} as a {rank}-D one"));
        }
        if let (&ImageOp::Texture { read, result, .. }, Some(sampling)) = (op, image.sampling) {
            match (result.is_integer(), image.channel.is_integer() && !sampling.normalized_values) {
                (true, false) => {
                    return refuse("read integers from a texture that gives floats".into());
                }
                (false, true) => {
                    return refuse(
                        "read floats from a texture that gives integers: its sampler does not normalise values"
                            .into(),
                    );
                }
                _ if read == TextureRead::Fetch && image.rank == 1 => {
                    return refuse(
                        "used tex1Dfetch, which cannot read an image: tex1D does".into(),
                    );
                }
                _ => {}
            }
        }
        Ok(image)
    }

    #[inline]
    fn image_place(
        &mut self,
        lane: usize,
        address: u64,
        bytes: usize,
        element: usize,
        write: bool,
    ) -> ExecResult<Place<'a>> {
        let request = Request { space: Space::Global, bytes, align: element as u64, write };
        self.check_access(lane, address, request)
    }

    fn texture(
        &mut self,
        lane: usize,
        image: &ImageObject,
        read: TextureRead,
        operands: &[u64; 7],
    ) -> ExecResult<[u32; 4]> {
        let sampling = image.sampling.as_ref().expect("the object is a texture");
        let per_axis = |first: usize| {
            [0, 1, 2].map(|axis| if axis < image.rank { operands[first + axis] as u32 } else { 0 })
        };
        let (at, offset) = (per_axis(0), per_axis(image.rank).map(|bits| i64::from(bits as i32)));
        let (bytes, size) = (image.texel_bytes(), image.channel_bytes());
        let fetch = &mut |[x, y, z]: [u64; 3]| -> ExecResult<Texel> {
            let place = self.image_place(
                lane,
                image.address_of(x * bytes as u64, y, z),
                bytes,
                size,
                false,
            )?;
            let mut texel = [0; 4];
            for (channel, bits) in texel.iter_mut().enumerate().take(image.channels) {
                *bits = self.read_value(lane, place, channel * size, size) as u32;
            }
            Ok(texel)
        };
        match read {
            TextureRead::Sample => sampling.sample(image, at.map(f32::from_bits), offset, fetch),
            TextureRead::Gather { channel } => {
                sampling.gather(image, at.map(f32::from_bits), offset, channel, fetch)
            }
            TextureRead::Fetch => {
                let index =
                    [0, 1, 2].map(|axis| (i64::from(at[axis] as i32) + offset[axis]) as u64);
                let is_inside = (0..3).all(|axis| index[axis] < image.size[axis].into());
                Ok(if is_inside { sampling.decode(image, fetch(index)?) } else { [0; 4] })
            }
        }
    }

    fn surface(
        &mut self,
        lane: usize,
        image: &ImageObject,
        access: SurfaceAccess,
        element: Type,
        boundary: BoundaryMode,
        operands: &[u64; 7],
    ) -> ExecResult<[u64; 4]> {
        let (inst, mut values) = (self.inst(), [0; 4]);
        values.copy_from_slice(&operands[image.rank..][..4]);
        let (size, count) = match access {
            SurfaceAccess::StoreTexel => (image.channel_bytes(), image.channels),
            SurfaceAccess::Load => (element.bits() as usize / 8, inst.outs.len()),
            _ => (element.bits() as usize / 8, inst.ins.len() - 1 - image.rank),
        };
        let (bytes, writes) = ((size * count) as i64, !matches!(access, SurfaceAccess::Load));
        let mut at = [0, 1, 2]
            .map(|axis| if axis < image.rank { (operands[axis] as i32).into() } else { 0 });
        if matches!(
            access,
            SurfaceAccess::StoreTexel | SurfaceAccess::Reduce { counts_elements: true, .. }
        ) {
            at[0] *= bytes;
        }
        let [_, height, depth] = image.size.map(i64::from);
        let last = [(image.row_bytes() as i64 / bytes - 1) * bytes, height - 1, depth - 1];
        let is_inside = (0..3).all(|axis| (0..=last[axis]).contains(&at[axis]));
        if at[0] % bytes != 0 || (!is_inside && boundary == BoundaryMode::Trap) {
            return Err(self.surface_fault(lane, image, at, bytes, writes));
        } else if !is_inside && (boundary == BoundaryMode::Zero || last[0] < 0) {
            return Ok([0; 4]);
        }
        let [x, y, z] = [0, 1, 2].map(|axis| at[axis].clamp(0, last[axis]) as u64);
        let address = image.address_of(x, y, z);
        // Rows have no padding here, so an access that is wider than a texel may be less aligned.
        let piece = 1 << (address | size as u64).trailing_zeros();
        let place = self.image_place(lane, address, bytes as usize, piece, writes)?;
        for (index, value) in values.iter_mut().enumerate().take(count) {
            let pieces = (0..size).step_by(piece).map(|byte| (index * size + byte, 8 * byte));
            let load = || {
                pieces
                    .clone()
                    .map(|(at, shift)| self.read_value(lane, place, at, piece) << shift)
                    .sum()
            };
            let store = |bits: u64| {
                pieces.clone().for_each(|(at, shift)| {
                    self.write_value(lane, place, at, piece, bits >> shift)
                });
            };
            match access {
                SurfaceAccess::Load => *value = load(),
                SurfaceAccess::Store => store(*value),
                SurfaceAccess::StoreTexel => store(encode(image.channel, *value as u32).into()),
                SurfaceAccess::Reduce { ops, .. } => {
                    let reduce =
                        |old| ops[usize::from(image.channel.is_signed())].apply(old, *value, 0);
                    if piece == size {
                        self.update(lane, place, 0, size, reduce);
                    } else {
                        let _exclusive = self.grid.memory.program.machine.objects.write();
                        store(reduce(load()));
                    }
                }
            }
        }
        Ok(values)
    }

    #[cold]
    fn surface_fault(
        &self,
        lane: usize,
        image: &ImageObject,
        at: [i64; 3],
        bytes: i64,
        wrote: bool,
    ) -> Box<Fault> {
        let (at, size) = (&at[..image.rank], &image.size[..image.rank]);
        let (what, advice) = describe_surface(at, size, image.texel_bytes(), bytes, wrote);
        let kind = if advice.is_some() { FaultKind::Misaligned } else { FaultKind::OutOfBounds };
        let mut fault = self.fault(kind, lane, &what);
        advice.into_iter().for_each(|advice| fault.add_line(advice));
        fault
    }
}

/// Converts a texture's four values to register contents of this type.
fn narrow(values: [u32; 4], result: Type) -> [u64; 4] {
    let halves = || values.map(|bits| F16.narrow(f32::from_bits(bits).into(), Rounding::Nearest));
    match result {
        Type::F16 => halves(),
        Type::F16x2 => {
            let [x, y, z, w] = halves();
            [x | y << 16, z | w << 16, 0, 0]
        }
        _ => values.map(|bits| result.extend(bits.into())),
    }
}
