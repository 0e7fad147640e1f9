//! Sorts rows that fit in a block, in one launch.

use super::rows::{KEY_HEADER, KeyOrder, PayloadType, Rows, Sorted, as_bits};
use crate::array::element::Dtype;
use crate::array::standalone::{Arguments, KernelFile, Macro, Macros, Variant};
use crate::{Grid, Result, Stream};

pub(super) const FILE: KernelFile = KernelFile {
    name: "merge.cu",
    text: include_str!("kernels/merge.cu"),
    headers: KEY_HEADER,
    kernels: &["merge_sort"],
};

/// The keys that a thread holds. An odd number keeps the threads in different banks of shared memory.
const ITEMS: usize = 9;
const MOST_THREADS: usize = 1024;
/// Short rows share a block of about this many threads.
const USUAL_THREADS: usize = 128;

/// The size of a key with its index, which `merge.cu` calls an `Item`.
fn item_bytes(key: Dtype) -> usize {
    key.size().div_ceil(2).min(3) * 4
}

/// Longer rows do not fit, or have so few digits that a radix sort does less work.
pub(super) fn longest_row(key: Dtype, shared_bytes: usize) -> usize {
    let fitting = shared_bytes / (32 * ITEMS * item_bytes(key)) * 32;
    ITEMS * fitting.min(MOST_THREADS).min(key.size() * MOST_THREADS / 4)
}

fn macros(order: KeyOrder, value: Dtype) -> Macros {
    let mut macros = order.macros();
    macros.extend([
        ("VALUE_TYPE", Macro::Text(as_bits(value).cpp())),
        ("ITEMS", Macro::size(ITEMS)),
        ("MOST_THREADS", Macro::size(MOST_THREADS)),
    ]);
    macros
}

pub(super) fn variant(order: KeyOrder, payload: PayloadType) -> Variant {
    let value = if let PayloadType::Values(dtype) = payload { dtype } else { Dtype::U64 };
    (&FILE, macros(order, value))
}

/// # Safety
/// The regions have room, as [`Rows::assert_room`] says, and a row has from 1 to [`longest_row`] keys.
pub(super) unsafe fn sort(stream: &Stream, rows: &Rows<'_>, out: &Sorted<'_>) -> Result<()> {
    let kernels = FILE.load(stream.context(), &variant(rows.order, rows.payload.to_type()).1)?;
    let team = rows.length.div_ceil(ITEMS);
    let per_block = (USUAL_THREADS / team).clamp(1, rows.count);
    let threads = (per_block * team).next_multiple_of(32);
    let grid = Grid::new(rows.count.div_ceil(per_block), threads)
        .shared_bytes(threads * ITEMS * item_bytes(rows.order.dtype));

    let numbers = [rows.count, rows.length, out.kept, rows.order.flip(), per_block];
    let mut args = Arguments::default();
    args.read(rows.keys).read(rows.payload.values()).read(rows.in_use);
    args.overwrite(out.keys).overwrite(out.values).numbers(&numbers);
    // SAFETY: the caller promises room for these rows, and each thread has shared memory for its items.
    unsafe { args.launch(stream, &kernels[0], grid) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::standalone::assert_portable;

    #[test]
    fn a_row_fits_the_shared_memory_of_any_gpu() {
        assert_eq!([Dtype::U8, Dtype::F16, Dtype::F32, Dtype::F64].map(item_bytes), [4, 4, 8, 12]);
        assert_eq!(longest_row(Dtype::F64, 227 << 10), ITEMS * MOST_THREADS);
        for shared_bytes in [48 << 10, 64 << 10, 99 << 10] {
            let threads = longest_row(Dtype::F64, shared_bytes) / ITEMS;
            assert!(threads.next_multiple_of(32) * ITEMS * 12 <= shared_bytes);
        }
    }

    #[test]
    fn the_kernels_compile_for_old_and_new_gpus() -> Result<()> {
        assert_portable(&FILE, &macros(KeyOrder { dtype: Dtype::F32, descends: false }, Dtype::U64))
    }
}
