//! Sorts long rows, with one launch to count their digits and one more for each byte of a key.

use super::rows::{KEY_HEADER, KeyOrder, Payload, PayloadType, Rows, Sorted, as_bits};
use crate::array::element::Dtype;
use crate::array::standalone::{Arguments, KernelFile, Macro, Macros, Temporary, Variant};
use crate::{Grid, Result, Stream};

pub(super) const FILE: KernelFile = KernelFile {
    name: "radix.cu",
    text: include_str!("kernels/radix.cu"),
    headers: KEY_HEADER,
    kernels: &["count_digits", "sort_by_digit"],
};

const THREADS: usize = 512;
const WARPS: usize = THREADS / 32;
const DIGITS: usize = 256;
/// How many earlier tiles' posts a thread asks for at once.
const LOOK_BACK: usize = 2;
/// How many blocks count digits on each multiprocessor, if there are keys enough.
const COUNTING_BLOCKS: usize = 10;
/// A short input is cut into smaller tiles, so that each multiprocessor gets this many.
const LEAST_TILES: usize = 2;
/// Every GPU lets a block have this much shared memory.
const LEAST_SHARED_BYTES: usize = 48 << 10;
/// What a block needs beside its tile: its counters and offsets, and the driver's reserve.
const OTHER_SHARED_BYTES: usize = (WARPS + 2) * DIGITS * 4 + (1 << 10) + 256;
/// Up to this length, a place in a row and its padding fit the 30 bits of a narrow post.
pub(super) const LONGEST_NARROW_ROW: usize = (1 << 30) - (1 << 16);

/// What a variant of the kernels is compiled for.
#[derive(Clone, Copy)]
struct Types {
    order: KeyOrder,
    value: Option<Dtype>,
    count: Dtype,
}

pub(super) fn variant(order: KeyOrder, payload: PayloadType, is_wide: bool) -> Variant {
    (&FILE, Types::new(order, payload, is_wide).macros())
}

impl Types {
    fn new(order: KeyOrder, payload: PayloadType, is_wide: bool) -> Self {
        let count = if is_wide { Dtype::U64 } else { Dtype::U32 };
        let value = match payload {
            PayloadType::Nothing => None,
            PayloadType::Indices => Some(count),
            PayloadType::Values(dtype) => Some(dtype),
        };
        Self { order, value, count }
    }

    /// The size of a key with its value.
    fn item_bytes(self) -> usize {
        self.order.dtype.size() + self.value.map_or(0, Dtype::size)
    }

    /// How many keys a thread loads at once. A tile of one batch fits [`LEAST_SHARED_BYTES`].
    fn batch(self) -> usize {
        match self.item_bytes() {
            ..=4 if self.value.is_none() => 8,
            ..=12 => 4,
            _ => 2,
        }
    }

    /// How many blocks a multiprocessor is to hold. Larger items need more of its shared memory for a tile.
    fn resident_blocks(self) -> usize {
        if self.item_bytes() <= 4 { 3 } else { 2 }
    }

    /// How many keys of a tile each warp takes. A row's tiles are about equally full.
    fn stretch(
        self,
        [rows, length]: [usize; 2],
        multiprocessors: usize,
        shared_bytes: usize,
    ) -> usize {
        let room =
            (shared_bytes / self.resident_blocks()).max(LEAST_SHARED_BYTES) - OTHER_SHARED_BYTES;
        let step = 32 * self.batch();
        let fitting = room / (WARPS * step * self.item_bytes());
        let wanted = (rows * length).div_ceil(LEAST_TILES * multiprocessors * WARPS * step);
        let tiles = length.div_ceil(WARPS * step * fitting.min(wanted));
        length.div_ceil(tiles * WARPS).next_multiple_of(step)
    }

    fn macros(self) -> Macros {
        let mut macros = self.order.macros();
        macros.extend([
            ("HAS_VALUES", Macro::flag(self.value.is_some())),
            ("VALUE_TYPE", Macro::Text(self.value.map_or(Dtype::U8, as_bits).cpp())),
            ("COUNT_TYPE", Macro::Text(self.count.cpp())),
            ("THREADS", Macro::size(THREADS)),
            ("BATCH", Macro::size(self.batch())),
            ("LEAST_BLOCKS", Macro::size(self.resident_blocks())),
            ("LOOK_BACK", Macro::size(LOOK_BACK)),
        ]);
        macros
    }
}

/// # Safety
/// The regions have room, as [`Rows::assert_room`] says, and `out` is not empty. It `is_wide` if a row is
/// longer than [`LONGEST_NARROW_ROW`].
pub(super) unsafe fn sort(
    stream: &Stream,
    rows: &Rows<'_>,
    out: &Sorted<'_>,
    is_wide: bool,
) -> Result<()> {
    let types @ Types { value, count, .. } =
        Types::new(rows.order, rows.payload.to_type(), is_wide);
    let kernels = FILE.load(stream.context(), &types.macros())?;
    let (passes, flip, all) = (rows.digits, rows.order.flip(), rows.count * rows.length);
    let (key_size, value_size) = (rows.order.dtype.size(), value.map_or(0, Dtype::size));
    let device = stream.context().properties();
    let multiprocessors = device.multiprocessors() as usize;
    let shared_bytes = device.shared_bytes_per_multiprocessor();
    let stretch = types.stretch([rows.count, rows.length], multiprocessors, shared_bytes);
    let tile = WARPS * stretch;
    let tiles = rows.length.div_ceil(tile);

    // The totals, the posts and the tickets are zeroed as one.
    let words = [rows.count * key_size * DIGITS, (LOOK_BACK + rows.count * tiles) * DIGITS, passes];
    let board = Temporary::scratch(stream, words.iter().sum(), count.size())?;
    board.region().fill(stream, &[0; 4])?;
    let mut end = 0;
    let [totals, posts, tickets] = words.map(|words| {
        end += words * count.size();
        board.region().part(end - words * count.size(), words * count.size())
    });

    // A block's counts have 32 bits.
    let share = all.div_ceil(COUNTING_BLOCKS * multiprocessors).next_multiple_of(tile).min(1 << 30);
    let shares = rows.length.div_ceil(share);
    let (numbers, mut args) = ([rows.length, share, shares, flip], Arguments::default());
    args.read(rows.keys).read(rows.in_use).update(totals).numbers(&numbers);
    let grid = Grid::new(rows.count * shares, THREADS);
    // SAFETY: the caller promises that the keys are there, and `totals` has each digit of each row.
    unsafe { args.launch(stream, &kernels[0], grid) }?;

    // The passes take turns with two pairs of buffers, and the output serves as one if it has room.
    let pair = |is_needed: bool| -> Result<_> {
        let new = |size| Temporary::new(stream, if is_needed { all } else { 0 }, size);
        Ok([new(key_size)?, new(value_size)?])
    };
    let (odd, even) = (pair(passes > 1)?, pair(passes > 2 && out.kept < rows.length)?);
    let (mut keys, mut values) = (rows.keys, rows.payload.values());
    let grid = Grid::new(rows.count * tiles, THREADS).shared_bytes(tile * types.item_bytes());
    for pass in 0..passes {
        let spare = [&even, &odd][(passes - 1 - pass) % 2];
        let is_last = pass == passes - 1;
        let to = if is_last {
            *out
        } else if spare[0].region().bytes() == 0 {
            Sorted { values: out.values.map(|it| it.part(0, all * value_size)), ..*out }
        } else {
            let values = value.map(|_| spare[1].region());
            Sorted { keys: spare[0].region(), values, kept: rows.length }
        };
        let widens = is_last && matches!(rows.payload, Payload::Indices);
        let numbers = [rows.length, tiles, stretch, to.kept, pass, flip, widens.into()];
        let mut args = Arguments::default();
        args.read(keys).read(values).read(rows.in_use).overwrite(to.keys).overwrite(to.values);
        args.read(totals).update(tickets).update(posts).numbers(&numbers);
        // SAFETY: it writes only a row's first `kept` places, for which `to` has room. Each tile has its
        // shared memory and its posts, and the caller promises that those are wide enough. The places come
        // from an earlier count of the keys, which the ledger keeps from changing meanwhile.
        unsafe { args.launch(stream, &kernels[1], grid) }?;
        (keys, values) = (to.keys, to.values);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;
    use crate::array::standalone::assert_portable;

    const ORDER: KeyOrder = KeyOrder { dtype: Dtype::U16, descends: false };

    #[test]
    fn a_tile_fits_the_shared_memory_of_any_gpu() {
        let values = [None, Some(Dtype::U32), Some(Dtype::U64), Some(Dtype::C64)];
        for (dtype, value) in
            [Dtype::U8, Dtype::U32, Dtype::U64].into_iter().flat_map(|it| values.map(|v| (it, v)))
        {
            let types = Types { order: KeyOrder { dtype, ..ORDER }, value, count: Dtype::U64 };
            for shape in [[1, 1], [1, 1 << 30], [1000, 10_001]] {
                let tile = WARPS * types.stretch(shape, 20, 64 << 10);
                assert!(tile > 0 && tile * types.item_bytes() + OTHER_SHARED_BYTES <= 48 << 10);
            }
        }
    }

    #[test]
    fn the_kernels_compile_for_old_and_new_gpus() -> Result<()> {
        let types = Types { order: ORDER, value: Some(Dtype::U64), count: Dtype::U64 };
        assert_portable(&FILE, &types.macros())
    }

    /// Only a row of over a billion keys would get them by itself.
    #[test]
    fn wide_posts_sort_too() -> Result<()> {
        let (stream, length) = (Context::open()?.stream()?, 10_000);
        let host: Vec<_> = (0..length as u32).map(|it| (it * 7919 % 1009) as u16).collect();
        let (keys, sorted) = (stream.upload(&host)?, stream.alloc::<u16>(length)?);
        let indices = stream.alloc::<u64>(length)?;
        let (keys, payload) = (keys.view().region(), Payload::Indices);
        let rows = Rows { keys, payload, order: ORDER, digits: 2, count: 1, length, in_use: None };
        let values = Some(indices.view().region());
        let out = Sorted { keys: sorted.view().region(), values, kept: length };
        // SAFETY: each buffer has `length` elements.
        unsafe { sort(&stream, &rows, &out, true) }?;
        let mut expected: Vec<_> = (0..length as u64).collect();
        expected.sort_by_key(|&index| host[index as usize]);
        assert_eq!(stream.download(&indices)?, expected);
        Ok(())
    }
}
