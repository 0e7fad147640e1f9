//! Turns each of CUDA's descriptions of a copy into a [`Copy`], and back, for calls and for graphs' nodes alike.

use std::sync::Arc;

use crate::abi::constants::{copy_kind, copy_operand, memory_type};
use crate::abi::structs::*;
use crate::abi::{Code, Handle, Plain, Pointer, Result, call, ensure};
use crate::code::registry;
use crate::context::Context;
use crate::image::Array;
use crate::report::count;
use crate::stream::Stream;
use crate::work::{Copy, End, Place, Side};

/// Makes a copy on a stream, or with `None` synchronously. The stream comes first, since it initialises the device.
pub(super) fn issue(stream: Option<Handle<Stream>>, copy: impl FnOnce() -> Result<Copy>) -> Result {
    Stream::named(stream.unwrap_or(Handle::NULL))?.copy(copy()?, stream.is_some())
}

fn array(handle: u64) -> Result<Arc<Array>> {
    Handle::from_raw(handle).get()
}

pub(super) fn flat(to: Pointer, from: Pointer, bytes: usize, kind: u32) -> Result<Copy> {
    let [to_side, from_side] = Side::of_kind(kind)?;
    Copy::flat(End::flat(to, to_side), End::flat(from, from_side), bytes)
}

/// The sides of a copy of which one end, 0 for the target, is known to be on the device.
pub(super) fn sides_with_device(kind: u32, end: usize) -> Result<[Side; 2]> {
    let sides = Side::of_kind(kind)?;
    Code::INVALID_MEMCPY_DIRECTION.unless(sides[end] != Side::Host).map(|()| sides)
}

fn in_symbol(symbol: u64, offset: usize, bytes: usize) -> Result<End> {
    let variable = registry::variable(symbol, &*Context::current()?)?;
    if offset.saturating_add(bytes) > variable.bytes() {
        let (bytes, size) = (count(bytes, "byte"), count(variable.bytes(), "byte"));
        return Err(call::misuse(
            Code::INVALID_VALUE,
            format_args!("copies {bytes} at offset {offset} of a variable of {size}"),
        ));
    }
    // SAFETY: the address lies in an allocation, or at its end with nothing to copy.
    Ok(End::flat(unsafe { Pointer::new(variable.start + offset as u64) }, Side::Device))
}

pub(super) fn to_symbol(
    symbol: u64,
    from: Pointer,
    bytes: usize,
    offset: usize,
    kind: u32,
) -> Result<Copy> {
    let to = in_symbol(symbol, offset, bytes)?;
    Copy::flat(to, End::flat(from, sides_with_device(kind, 0)?[1]), bytes)
}

pub(super) fn from_symbol(
    to: Pointer,
    symbol: u64,
    bytes: usize,
    offset: usize,
    kind: u32,
) -> Result<Copy> {
    let from = in_symbol(symbol, offset, bytes)?;
    Copy::flat(End::flat(to, sides_with_device(kind, 1)?[0]), from, bytes)
}

pub(super) fn of_driver(it: Copy3D) -> Result<Copy> {
    let place = |kind, host, device, handle, pitch, height| match kind {
        memory_type::HOST => Ok(Place::Address { base: host, side: Side::Host, pitch, height }),
        memory_type::DEVICE => {
            Ok(Place::Address { base: device, side: Side::Device, pitch, height })
        }
        memory_type::UNIFIED => {
            Ok(Place::Address { base: device, side: Side::Either, pitch, height })
        }
        memory_type::ARRAY => array(handle).map(Place::Array),
        _ => Err(Code::INVALID_VALUE),
    };
    ensure(it.to_level == 0 && it.from_level == 0)?;
    // A pitch or a height of 0 means that the rows or the slices have no gaps.
    let or = |given: usize, origin: usize, size: usize| {
        if given == 0 { origin.saturating_add(size) } else { given }
    };
    let (pitch, height) =
        (or(it.to_pitch, it.to_x, it.width), or(it.to_height, it.to_y, it.height));
    let to = place(it.to_type, it.to_host, it.to_device, it.to_array, pitch, height)?;
    let (pitch, height) =
        (or(it.from_pitch, it.from_x, it.width), or(it.from_height, it.from_y, it.height));
    let from = place(it.from_type, it.from_host, it.from_device, it.from_array, pitch, height)?;
    Copy::new(
        End { place: to, origin: [it.to_x, it.to_y, it.to_z] },
        End { place: from, origin: [it.from_x, it.from_y, it.from_z] },
        [it.width, it.height, it.depth],
    )
}

pub(super) fn of_driver_2d(it: Copy2D) -> Result<Copy> {
    let Copy2D {
        from_x,
        from_y,
        from_type,
        from_host,
        from_device,
        from_array,
        from_pitch,
        width,
        height,
        ..
    } = it;
    let Copy2D { to_x, to_y, to_type, to_host, to_device, to_array, to_pitch, .. } = it;
    let from = Copy3D {
        from_x,
        from_y,
        from_type,
        from_host,
        from_device,
        from_array,
        from_pitch,
        ..Plain::zeroed()
    };
    of_driver(Copy3D {
        to_x,
        to_y,
        to_type,
        to_host,
        to_device,
        to_array,
        to_pitch,
        width,
        height,
        depth: 1,
        ..from
    })
}

pub(super) fn to_driver(copy: &Copy) -> Copy3D {
    let describe = |end: &End| match end.place {
        Place::Array(ref array) => {
            (memory_type::ARRAY, Pointer::default(), Pointer::default(), array.handle.0, 0, 0)
        }
        Place::Address { base, side: Side::Host, pitch, height } => {
            (memory_type::HOST, base, Pointer::default(), 0, pitch, height)
        }
        Place::Address { base, side, pitch, height } => {
            let kind =
                if side == Side::Device { memory_type::DEVICE } else { memory_type::UNIFIED };
            (kind, Pointer::default(), base, 0, pitch, height)
        }
    };
    let mut it = Copy3D::zeroed();
    (it.to_type, it.to_host, it.to_device, it.to_array, it.to_pitch, it.to_height) =
        describe(&copy.to);
    (it.from_type, it.from_host, it.from_device, it.from_array, it.from_pitch, it.from_height) =
        describe(&copy.from);
    ([it.to_x, it.to_y, it.to_z], [it.from_x, it.from_y, it.from_z]) =
        (copy.to.origin, copy.from.origin);
    [it.width, it.height, it.depth] = copy.extent;
    it
}

/// The runtime counts along a row in an array's texels, and where there is no array in bytes.
fn unit(place: &Place) -> Option<usize> {
    if let Place::Array(array) = place { Some(array.format.bytes()) } else { None }
}

fn in_bytes([x, y, z]: [usize; 3], unit: Option<usize>) -> [usize; 3] {
    [x.saturating_mul(unit.unwrap_or(1)), y, z]
}

pub(super) fn of_runtime(it: RuntimeCopy3D) -> Result<Copy> {
    let end = |handle: u64, rows: PitchedPointer, position, side| -> Result<End> {
        ensure((handle == 0) != (rows.pointer.address() == 0))?;
        Code::INVALID_MEMCPY_DIRECTION.unless(handle == 0 || side != Side::Host)?;
        let place = match handle {
            0 => {
                Place::Address { base: rows.pointer, side, pitch: rows.pitch, height: rows.height }
            }
            _ => Place::Array(array(handle)?),
        };
        Ok(End { origin: in_bytes(position, unit(&place)), place })
    };
    let [to_side, from_side] = Side::of_kind(it.kind)?;
    let to = end(it.to_array, it.to, it.to_position, to_side)?;
    let from = end(it.from_array, it.from, it.from_position, from_side)?;
    let units = [unit(&to.place), unit(&from.place)];
    ensure(units.contains(&None) || units[0] == units[1])?;
    Copy::new(
        to,
        from,
        in_bytes([it.extent.width, it.extent.height, it.extent.depth], units[0].or(units[1])),
    )
}

pub(super) fn to_runtime(copy: &Copy) -> RuntimeCopy3D {
    let describe = |end: &End| {
        let [x, y, z] = end.origin;
        match end.place {
            Place::Array(ref array) => {
                (array.handle.0, Plain::zeroed(), [x / array.format.bytes(), y, z], Side::Device)
            }
            Place::Address { base, side, pitch, height } => (
                0,
                PitchedPointer { pointer: base, pitch, width: copy.extent[0], height },
                end.origin,
                side,
            ),
        }
    };
    let (to_array, to, to_position, to_side) = describe(&copy.to);
    let (from_array, from, from_position, from_side) = describe(&copy.from);
    let kind = (0..copy_kind::DEFAULT).find(|&it| Side::of_kind(it) == Ok([to_side, from_side]));
    let ([width, height, depth], unit) =
        (copy.extent, unit(&copy.to.place).or(unit(&copy.from.place)));
    let (extent, kind) = (
        Extent { width: width / unit.unwrap_or(1), height, depth },
        kind.unwrap_or(copy_kind::DEFAULT),
    );
    RuntimeCopy3D { from_array, from_position, from, to_array, to_position, to, extent, kind }
}

/// A batch counts all lengths along a row in texels, if either end is an array.
pub(super) fn of_batched(it: BatchedCopy) -> Result<Copy> {
    let array_of = |operand: Operand| {
        (operand.kind == copy_operand::ARRAY)
            .then(|| array(operand.place.member::<ArrayOperand>().array))
            .transpose()
    };
    let arrays = [array_of(it.to)?, array_of(it.from)?];
    let unit = arrays.iter().flatten().map(|array| array.format.bytes()).next();
    let Extent { width, height, depth } = it.extent;
    let end = |operand: Operand, array: Option<Arc<Array>>| {
        if let Some(array) = array {
            let origin = in_bytes(operand.place.member::<ArrayOperand>().offset, unit);
            return Ok(End { place: Place::Array(array), origin });
        }
        let PointerOperand { pointer, row_length, layer_height, .. } = operand.place.member();
        let or = |given, size| if given == 0 { size } else { given };
        let [pitch, height, _] =
            in_bytes([or(row_length, width), or(layer_height, height), 0], unit);
        let place = Place::Address { base: pointer, side: Side::Either, pitch, height };
        ensure(operand.kind == copy_operand::POINTER).map(|()| End { place, origin: [0; 3] })
    };
    let [to, from] = arrays;
    Copy::new(end(it.to, to)?, end(it.from, from)?, in_bytes([width, height, depth], unit))
}
