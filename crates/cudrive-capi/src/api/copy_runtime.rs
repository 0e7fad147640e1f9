//! The runtime's copies, and its variables.

use super::copy::{self, flat, issue, sides_with_device};
use crate::abi::constants::copy_kind::DEVICE_TO_DEVICE;
use crate::abi::structs::{RuntimeCopy3D, RuntimePeerCopy3D};
use crate::abi::{Handle, In, Out, Pointer, Result, ensure, entry_points};
use crate::code::registry;
use crate::context::Context;
use crate::device;
use crate::image::Array;
use crate::stream::Stream;
use crate::work::{Copy, End, Place, Side};

/// A single row may have a pitch of 0. The pitch of several is checked with the rest of the copy.
fn pitched(base: Pointer, pitch: usize, side: Side, [width, height]: [usize; 2]) -> Result<End> {
    ensure(height > 1 || pitch == 0 || width <= pitch).map(|()| End::pitched(base, side, pitch))
}

fn in_array(array: Handle<Array>, x: usize, y: usize) -> Result<End> {
    Ok(End::array(array.get()?, x, y))
}

fn of_rows(
    to: (Pointer, usize),
    from: (Pointer, usize),
    width: usize,
    height: usize,
    kind: u32,
) -> Result<Copy> {
    let [to_side, from_side] = Side::of_kind(kind)?;
    Copy::new(
        pitched(to.0, to.1, to_side, [width, height])?,
        pitched(from.0, from.1, from_side, [width, height])?,
        [width, height, 1],
    )
}

fn into_array(
    to: End,
    from: (Pointer, usize),
    width: usize,
    height: usize,
    kind: u32,
) -> Result<Copy> {
    Copy::new(
        to,
        pitched(from.0, from.1, sides_with_device(kind, 0)?[1], [width, height])?,
        [width, height, 1],
    )
}

fn out_of_array(
    to: (Pointer, usize),
    from: End,
    width: usize,
    height: usize,
    kind: u32,
) -> Result<Copy> {
    Copy::new(
        pitched(to.0, to.1, sides_with_device(kind, 1)?[0], [width, height])?,
        from,
        [width, height, 1],
    )
}

/// The runtime's oldest array copies run on from one row into the next, as the rows here do in memory.
fn along_array(array: Handle<Array>, x: usize, y: usize) -> Result<End> {
    let array = array.get()?;
    // SAFETY: the address is that of an allocation, and as the device's side it is never taken for the host's.
    let base = unsafe { Pointer::new(array.layout.address) };
    let place = Place::Address { base, side: Side::Device, pitch: array.rows()[0], height: 0 };
    Ok(End { place, origin: [x, y, 0] })
}

fn between_devices(to: i32, from: i32) -> Result {
    device::check(to).and(device::check(from))
}

fn of_peers(it: RuntimePeerCopy3D) -> Result<Copy> {
    let RuntimePeerCopy3D {
        from_array,
        from_position,
        from,
        to_array,
        to_position,
        to,
        extent,
        ..
    } = it;
    between_devices(it.to_device, it.from_device)?;
    let kind = DEVICE_TO_DEVICE;
    copy::of_runtime(RuntimeCopy3D {
        from_array,
        from_position,
        from,
        to_array,
        to_position,
        to,
        extent,
        kind,
    })
}

entry_points!(
    #[export(cudaMemcpy; "_ptds")]
    fn any(to: Pointer, from: Pointer, bytes: usize, kind: u32) -> Result {
        issue(None, || flat(to, from, bytes, kind))
    }

    #[export(cudaMemcpyAsync; "_ptsz")]
    fn any_async(
        to: Pointer,
        from: Pointer,
        bytes: usize,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || flat(to, from, bytes, kind))
    }

    #[export(cudaMemcpyPeer)]
    fn peer(to: Pointer, to_device: i32, from: Pointer, from_device: i32, bytes: usize) -> Result {
        issue(None, || {
            between_devices(to_device, from_device)
                .and_then(|()| flat(to, from, bytes, DEVICE_TO_DEVICE))
        })
    }

    #[export(cudaMemcpyPeerAsync)]
    fn peer_async(
        to: Pointer,
        to_device: i32,
        from: Pointer,
        from_device: i32,
        bytes: usize,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || {
            between_devices(to_device, from_device)
                .and_then(|()| flat(to, from, bytes, DEVICE_TO_DEVICE))
        })
    }

    #[export(cudaMemcpy2D; "_ptds")]
    fn rows(
        to: Pointer,
        to_pitch: usize,
        from: Pointer,
        from_pitch: usize,
        width: usize,
        height: usize,
        kind: u32,
    ) -> Result {
        issue(None, || of_rows((to, to_pitch), (from, from_pitch), width, height, kind))
    }

    #[export(cudaMemcpy2DAsync; "_ptsz")]
    fn rows_async(
        to: Pointer,
        to_pitch: usize,
        from: Pointer,
        from_pitch: usize,
        width: usize,
        height: usize,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || of_rows((to, to_pitch), (from, from_pitch), width, height, kind))
    }

    #[export(cudaMemcpy2DToArray; "_ptds")]
    fn rows_to_array(
        to: Handle<Array>,
        x: usize,
        y: usize,
        from: Pointer,
        pitch: usize,
        width: usize,
        height: usize,
        kind: u32,
    ) -> Result {
        issue(None, || into_array(in_array(to, x, y)?, (from, pitch), width, height, kind))
    }

    #[export(cudaMemcpy2DToArrayAsync; "_ptsz")]
    fn rows_to_array_async(
        to: Handle<Array>,
        x: usize,
        y: usize,
        from: Pointer,
        pitch: usize,
        width: usize,
        height: usize,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || into_array(in_array(to, x, y)?, (from, pitch), width, height, kind))
    }

    #[export(cudaMemcpy2DFromArray; "_ptds")]
    fn rows_from_array(
        to: Pointer,
        pitch: usize,
        from: Handle<Array>,
        x: usize,
        y: usize,
        width: usize,
        height: usize,
        kind: u32,
    ) -> Result {
        issue(None, || out_of_array((to, pitch), in_array(from, x, y)?, width, height, kind))
    }

    #[export(cudaMemcpy2DFromArrayAsync; "_ptsz")]
    fn rows_from_array_async(
        to: Pointer,
        pitch: usize,
        from: Handle<Array>,
        x: usize,
        y: usize,
        width: usize,
        height: usize,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || {
            out_of_array((to, pitch), in_array(from, x, y)?, width, height, kind)
        })
    }

    #[export(cudaMemcpy2DArrayToArray; "_ptds")]
    fn rows_between_arrays(
        to: Handle<Array>,
        to_x: usize,
        to_y: usize,
        from: Handle<Array>,
        x: usize,
        y: usize,
        width: usize,
        height: usize,
        kind: u32,
    ) -> Result {
        issue(None, || {
            sides_with_device(kind, 0).and(sides_with_device(kind, 1))?;
            Copy::new(in_array(to, to_x, to_y)?, in_array(from, x, y)?, [width, height, 1])
        })
    }

    #[export(cudaMemcpyToArray; "_ptds")]
    fn to_array(
        to: Handle<Array>,
        x: usize,
        y: usize,
        from: Pointer,
        bytes: usize,
        kind: u32,
    ) -> Result {
        issue(None, || into_array(along_array(to, x, y)?, (from, bytes), bytes, 1, kind))
    }

    #[export(cudaMemcpyToArrayAsync; "_ptsz")]
    fn to_array_async(
        to: Handle<Array>,
        x: usize,
        y: usize,
        from: Pointer,
        bytes: usize,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || into_array(along_array(to, x, y)?, (from, bytes), bytes, 1, kind))
    }

    #[export(cudaMemcpyFromArray; "_ptds")]
    fn from_array(
        to: Pointer,
        from: Handle<Array>,
        x: usize,
        y: usize,
        bytes: usize,
        kind: u32,
    ) -> Result {
        issue(None, || out_of_array((to, bytes), along_array(from, x, y)?, bytes, 1, kind))
    }

    #[export(cudaMemcpyFromArrayAsync; "_ptsz")]
    fn from_array_async(
        to: Pointer,
        from: Handle<Array>,
        x: usize,
        y: usize,
        bytes: usize,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || out_of_array((to, bytes), along_array(from, x, y)?, bytes, 1, kind))
    }

    #[export(cudaMemcpyArrayToArray; "_ptds")]
    fn between_arrays(
        to: Handle<Array>,
        to_x: usize,
        to_y: usize,
        from: Handle<Array>,
        x: usize,
        y: usize,
        bytes: usize,
        kind: u32,
    ) -> Result {
        issue(None, || {
            sides_with_device(kind, 0).and(sides_with_device(kind, 1))?;
            Copy::flat(along_array(to, to_x, to_y)?, along_array(from, x, y)?, bytes)
        })
    }

    #[export(cudaMemcpy3D; "_ptds")]
    fn slices(description: In<RuntimeCopy3D>) -> Result {
        issue(None, || copy::of_runtime(description.get()?))
    }

    #[export(cudaMemcpy3DAsync; "_ptsz")]
    fn slices_async(description: In<RuntimeCopy3D>, stream: Handle<Stream>) -> Result {
        issue(Some(stream), || copy::of_runtime(description.get()?))
    }

    #[export(cudaMemcpy3DPeer; "_ptds")]
    fn peer_slices(description: In<RuntimePeerCopy3D>) -> Result {
        issue(None, || of_peers(description.get()?))
    }

    #[export(cudaMemcpy3DPeerAsync; "_ptsz")]
    fn peer_slices_async(description: In<RuntimePeerCopy3D>, stream: Handle<Stream>) -> Result {
        issue(Some(stream), || of_peers(description.get()?))
    }

    #[export(cudaMemcpyToSymbol; "_ptds")]
    fn to_symbol(symbol: u64, from: Pointer, bytes: usize, offset: usize, kind: u32) -> Result {
        issue(None, || copy::to_symbol(symbol, from, bytes, offset, kind))
    }

    #[export(cudaMemcpyToSymbolAsync; "_ptsz")]
    fn to_symbol_async(
        symbol: u64,
        from: Pointer,
        bytes: usize,
        offset: usize,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || copy::to_symbol(symbol, from, bytes, offset, kind))
    }

    #[export(cudaMemcpyFromSymbol; "_ptds")]
    fn from_symbol(to: Pointer, symbol: u64, bytes: usize, offset: usize, kind: u32) -> Result {
        issue(None, || copy::from_symbol(to, symbol, bytes, offset, kind))
    }

    #[export(cudaMemcpyFromSymbolAsync; "_ptsz")]
    fn from_symbol_async(
        to: Pointer,
        symbol: u64,
        bytes: usize,
        offset: usize,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), || copy::from_symbol(to, symbol, bytes, offset, kind))
    }

    #[export(cudaGetSymbolAddress)]
    fn symbol_address(address: Out<u64>, symbol: u64) -> Result {
        address.set(registry::variable(symbol, &*Context::current()?)?.start)
    }

    #[export(cudaGetSymbolSize)]
    fn symbol_size(bytes: Out<usize>, symbol: u64) -> Result {
        bytes.set(registry::variable(symbol, &*Context::current()?)?.bytes())
    }
);
