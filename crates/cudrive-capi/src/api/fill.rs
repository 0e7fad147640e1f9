//! Fills.

use crate::abi::structs::{Extent, FillParams, PitchedPointer};
use crate::abi::{Handle, Result, ensure, entry_points};
use crate::stream::Stream;
use crate::work::Fill;

/// Fills rows on a stream, or with `None` synchronously. Each has `width` elements of the value's size.
fn issue<T: Into<u32>>(
    stream: Option<Handle<Stream>>,
    to: u64,
    pitch: usize,
    value: T,
    [width, height]: [usize; 2],
) -> Result {
    let params = FillParams {
        to,
        pitch,
        value: value.into(),
        element_size: size_of::<T>() as u32,
        width,
        height,
    };
    Stream::named(stream.unwrap_or(Handle::NULL))?.fill(Fill::new(params)?, stream.is_some())
}

fn issue_slices(
    stream: Option<Handle<Stream>>,
    to: PitchedPointer,
    value: u8,
    extent: Extent,
) -> Result {
    let (Extent { width, height, depth }, start) = (extent, to.pointer.address());
    ensure(depth <= 1 || height <= to.height)?;
    if height == to.height || width == 0 || height == 0 {
        return issue(stream, start, to.pitch, value, [width, height.saturating_mul(depth)]);
    }
    let slice = |index: usize| {
        start.saturating_add(to.pitch.saturating_mul(to.height).saturating_mul(index) as u64)
    };
    (0..depth).try_for_each(|index| issue(stream, slice(index), to.pitch, value, [width, height]))
}

entry_points!(
    #[export(cuMemsetD8_v2; "_ptds")]
    fn fill_8(to: u64, value: u8, count: usize) -> Result {
        issue(None, to, 0, value, [count, 1])
    }

    #[export(cuMemsetD8Async; "_ptsz")]
    fn fill_8_async(to: u64, value: u8, count: usize, stream: Handle<Stream>) -> Result {
        issue(Some(stream), to, 0, value, [count, 1])
    }

    #[export(cuMemsetD2D8_v2; "_ptds")]
    fn fill_rows_8(to: u64, pitch: usize, value: u8, width: usize, height: usize) -> Result {
        issue(None, to, pitch, value, [width, height])
    }

    #[export(cuMemsetD2D8Async; "_ptsz")]
    fn fill_rows_8_async(
        to: u64,
        pitch: usize,
        value: u8,
        width: usize,
        height: usize,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), to, pitch, value, [width, height])
    }

    #[export(cuMemsetD16_v2; "_ptds")]
    fn fill_16(to: u64, value: u16, count: usize) -> Result {
        issue(None, to, 0, value, [count, 1])
    }

    #[export(cuMemsetD16Async; "_ptsz")]
    fn fill_16_async(to: u64, value: u16, count: usize, stream: Handle<Stream>) -> Result {
        issue(Some(stream), to, 0, value, [count, 1])
    }

    #[export(cuMemsetD2D16_v2; "_ptds")]
    fn fill_rows_16(to: u64, pitch: usize, value: u16, width: usize, height: usize) -> Result {
        issue(None, to, pitch, value, [width, height])
    }

    #[export(cuMemsetD2D16Async; "_ptsz")]
    fn fill_rows_16_async(
        to: u64,
        pitch: usize,
        value: u16,
        width: usize,
        height: usize,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), to, pitch, value, [width, height])
    }

    #[export(cuMemsetD32_v2; "_ptds")]
    fn fill_32(to: u64, value: u32, count: usize) -> Result {
        issue(None, to, 0, value, [count, 1])
    }

    #[export(cuMemsetD32Async; "_ptsz")]
    fn fill_32_async(to: u64, value: u32, count: usize, stream: Handle<Stream>) -> Result {
        issue(Some(stream), to, 0, value, [count, 1])
    }

    #[export(cuMemsetD2D32_v2; "_ptds")]
    fn fill_rows_32(to: u64, pitch: usize, value: u32, width: usize, height: usize) -> Result {
        issue(None, to, pitch, value, [width, height])
    }

    #[export(cuMemsetD2D32Async; "_ptsz")]
    fn fill_rows_32_async(
        to: u64,
        pitch: usize,
        value: u32,
        width: usize,
        height: usize,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), to, pitch, value, [width, height])
    }

    #[export(cudaMemset; "_ptds")]
    fn fill(to: u64, value: i32, bytes: usize) -> Result {
        issue(None, to, 0, value as u8, [bytes, 1])
    }

    #[export(cudaMemsetAsync; "_ptsz")]
    fn fill_async(to: u64, value: i32, bytes: usize, stream: Handle<Stream>) -> Result {
        issue(Some(stream), to, 0, value as u8, [bytes, 1])
    }

    #[export(cudaMemset2D; "_ptds")]
    fn fill_rows(to: u64, pitch: usize, value: i32, width: usize, height: usize) -> Result {
        issue(None, to, pitch, value as u8, [width, height])
    }

    #[export(cudaMemset2DAsync; "_ptsz")]
    fn fill_rows_async(
        to: u64,
        pitch: usize,
        value: i32,
        width: usize,
        height: usize,
        stream: Handle<Stream>,
    ) -> Result {
        issue(Some(stream), to, pitch, value as u8, [width, height])
    }

    #[export(cudaMemset3D; "_ptds")]
    fn fill_slices(to: PitchedPointer, value: i32, extent: Extent) -> Result {
        issue_slices(None, to, value as u8, extent)
    }

    #[export(cudaMemset3DAsync; "_ptsz")]
    fn fill_slices_async(
        to: PitchedPointer,
        value: i32,
        extent: Extent,
        stream: Handle<Stream>,
    ) -> Result {
        issue_slices(Some(stream), to, value as u8, extent)
    }
);
