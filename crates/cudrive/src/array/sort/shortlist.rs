//! Cuts long rows down to the keys that could be among their first `k`, so that only those are sorted.
//!
//! Each round keeps `k` of each chunk in their old order, so ties still go to the lowest index.

use super::rows::{KEY_HEADER, KeyOrder, Payload, PayloadType, Rows};
use crate::array::element::Dtype;
use crate::array::standalone::{Arguments, KernelFile, Macro, Macros, Temporary, Variant};
use crate::{Grid, Result, Stream};

pub(super) const FILE: KernelFile = KernelFile {
    name: "shortlist.cu",
    text: include_str!("kernels/shortlist.cu"),
    headers: KEY_HEADER,
    kernels: &["shortlist"],
};

const THREADS: usize = 256;
/// The threads for a long chunk, of which there may be too few to fill the device otherwise.
const MOST_THREADS: usize = 1024;
/// Rows up to this long are sorted whole, and so are those that would not shrink by this factor.
const SHORT_ROW: usize = 512;
const LEAST_SHRINKING: usize = 4;
/// A chunk is this long, so that it stays in the caches, or else this many times `k`.
const CHUNK: usize = 4096;
const SHRINKING: usize = 8;
/// One block takes a chunk, so those over this length are worth it only if there are this many.
const LONG_CHUNK: usize = 1 << 15;
const LEAST_LONG_CHUNKS: usize = 32;

/// Keys, with their indices in the first rows.
pub(super) struct Shortlist {
    keys: Temporary,
    indices: Temporary,
    length: usize,
    in_use: Option<Temporary>,
}

impl Shortlist {
    /// It, in place of the rows that it came from.
    pub fn rows<'a>(&'a self, old: &Rows<'a>) -> Rows<'a> {
        Rows {
            keys: self.keys.region(),
            payload: Payload::Values(self.indices.region(), Dtype::U64),
            length: self.length,
            in_use: self.in_use.as_ref().map(Temporary::region),
            ..*old
        }
    }
}

/// The length of a chunk, if another round is worth it.
fn chunk_for(rows: usize, length: usize, k: usize) -> Option<usize> {
    let chunk = k.saturating_mul(SHRINKING).max(CHUNK).min(length);
    let is_parallel = chunk <= LONG_CHUNK || rows * (length / chunk) >= LEAST_LONG_CHUNKS;
    let shrinks = length > SHORT_ROW && length / LEAST_SHRINKING >= k;
    (shrinks && is_parallel && chunk <= 1 << 30).then_some(chunk)
}

fn threads_for(chunk: usize) -> usize {
    if chunk > LONG_CHUNK { MOST_THREADS } else { THREADS }
}

/// How many of a row a round keeps.
fn kept_of(length: usize, chunk: usize, k: usize) -> usize {
    length / chunk * k + k.min(length % chunk)
}

/// The variant of each round that [`narrow`] would take, and the length that they leave.
pub(super) fn rounds(rows: &Rows<'_>, k: usize) -> (Vec<Variant>, usize) {
    let (mut rounds, mut length) = (Vec::new(), rows.length);
    while let Some(chunk) = chunk_for(rows.count, length, k) {
        rounds.push((&FILE, macros(rows.order, threads_for(chunk))));
        length = kept_of(length, chunk, k);
    }
    (rounds, length)
}

fn macros(order: KeyOrder, threads: usize) -> Macros {
    let mut macros = order.macros();
    macros.push(("THREADS", Macro::size(threads)));
    macros
}

/// What moves with the keys of a shortlist.
pub(super) const PAYLOAD: PayloadType = PayloadType::Values(Dtype::U64);

pub(super) fn variants(order: KeyOrder) -> [Variant; 2] {
    [THREADS, MOST_THREADS].map(|threads| (&FILE, macros(order, threads)))
}

/// Gives nothing if the rows had better be sorted as they are. Otherwise at least `k` of each are left.
///
/// # Safety
/// The keys are there, as [`Rows::assert_room`] says, and `k` is from 1 to their length.
pub(super) unsafe fn narrow(
    stream: &Stream,
    first: &Rows<'_>,
    k: usize,
) -> Result<Option<Shortlist>> {
    let mut list: Option<Shortlist> = None;
    if !matches!(first.payload, Payload::Indices) {
        return Ok(list);
    }
    loop {
        let rows = list.as_ref().map_or(*first, |it| it.rows(first));
        let Some(chunk) = chunk_for(rows.count, rows.length, k) else { return Ok(list) };
        let threads = threads_for(chunk);
        let kernels = FILE.load(stream.context(), &macros(rows.order, threads))?;
        let length = kept_of(rows.length, chunk, k);
        let next = Shortlist {
            keys: Temporary::new(stream, rows.count * length, rows.order.dtype.size())?,
            indices: Temporary::new(stream, rows.count * length, 8)?,
            length,
            in_use: rows.in_use.map(|_| Temporary::scratch(stream, 1, 8)).transpose()?,
        };
        {
            let chunks = rows.length.div_ceil(chunk);
            let numbers = [rows.length, length, chunk, chunks, k, rows.order.flip()];
            let mut args = Arguments::default();
            args.read(rows.keys).read(rows.payload.values()).read(rows.in_use);
            args.overwrite(next.keys.region()).overwrite(next.indices.region());
            args.overwrite(next.in_use.as_ref().map(Temporary::region)).numbers(&numbers);
            // SAFETY: the caller promises the first keys, later ones are a round's output, and `length`
            // counts what each chunk keeps. The kernel reads the keys twice, and nothing can write them meanwhile.
            unsafe { args.launch(stream, &kernels[0], Grid::new(rows.count * chunks, threads)) }?;
        }
        list = Some(next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::standalone::assert_portable;

    #[test]
    fn only_a_small_part_of_a_long_row_is_selected() {
        assert_eq!(chunk_for(256, 131_072, 50), Some(CHUNK));
        assert_eq!(chunk_for(64, 1 << 20, 10_000), Some(80_000));
        for (rows, length, k) in [(9, SHORT_ROW, 1), (9, 4000, 1001), (1, 1 << 22, 1 << 18)] {
            assert_eq!(chunk_for(rows, length, k), None);
        }
    }

    #[test]
    fn the_kernels_compile_for_old_and_new_gpus() -> Result<()> {
        assert_portable(
            &FILE,
            &macros(KeyOrder { dtype: Dtype::F32, descends: true }, MOST_THREADS),
        )
    }
}
