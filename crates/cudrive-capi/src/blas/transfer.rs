//! Copies of vectors and matrices to and from the device, which take no handle.

use super::matrix::{Address, size};
use super::status::{Error, Result, Status, call};
use crate::library;

/// Each side comes with its pitch, in elements. Without a stream, it waits.
fn copy(
    [rows, columns, element]: [i64; 3],
    from: (Address, i64),
    to: (Address, i64),
    stream: Option<u64>,
) -> Result {
    let (height, width) = (size("a size", columns)?, size("a size", rows)?);
    if element <= 0 || from.1 <= 0 || to.1 <= 0 {
        return Err(Error::invalid("the element size, pitches and steps must be above 0"));
    }
    if width == 0 || height == 0 {
        return Ok(());
    }
    let bytes = |elements: usize| elements.saturating_mul(element as usize);
    let [from_pitch, to_pitch] = [from.1, to.1].map(|it| bytes(it as usize));
    // Dense data is one row, and not a great many.
    let (width, height) = match [from_pitch, to_pitch] == [bytes(width); 2] || height == 1 {
        true => (bytes(width).saturating_mul(height), 1),
        false => (bytes(width), height),
    };
    let [from_pitch, to_pitch] = if height == 1 { [width; 2] } else { [from_pitch, to_pitch] };
    let (stream, is_async) = (stream.unwrap_or(0), stream.is_some());
    // SAFETY: the exported functions ask of the host's end what `cudaMemcpy2D` does.
    unsafe { library::copy_2d(to.0, to_pitch, from.0, from_pitch, width, height, stream, is_async) }
        .map_err(|_| Status::MAPPING_ERROR.into())
}

macro_rules! transfers {
    ($($direction:literal),*) => {$(
        transfers!(@ $direction, i32, "", None,);
        transfers!(@ $direction, i64, "_64", None,);
        transfers!(@ $direction, i32, "Async", Some(stream), stream);
        transfers!(@ $direction, i64, "Async_64", Some(stream), stream);
    )*};
    (@ $direction:literal, $int:ty, $suffix:literal, $order:expr, $($stream:ident)?) => {
        #[allow(clippy::useless_conversion, reason = "only 32-bit integers widen")]
        const _: () = {
            #[unsafe(export_name = concat!("cublas", $direction, "Vector", $suffix))]
            unsafe extern "C" fn vector(
                n: $int, element: $int, x: Address, incx: $int, y: Address, incy: $int, $($stream: u64)?
            ) -> Status {
                call(concat!("cublas", $direction, "Vector", $suffix), || {
                    copy([1, n.into(), element.into()], (x, incx.into()), (y, incy.into()), $order)
                })
            }

            #[unsafe(export_name = concat!("cublas", $direction, "Matrix", $suffix))]
            unsafe extern "C" fn matrix(
                rows: $int, columns: $int, element: $int, a: Address, lda: $int, b: Address, ldb: $int,
                $($stream: u64)?
            ) -> Status {
                call(concat!("cublas", $direction, "Matrix", $suffix), || {
                    copy([rows, columns, element].map(Into::into), (a, lda.into()), (b, ldb.into()), $order)
                })
            }
        };
    };
}

transfers!("Set", "Get");
