//! Chooses the kernels for a sort, by the length of its rows and by how much of each is wanted.

use super::rows::{KeyOrder, PayloadType, Rows, Sorted};
use super::{merge, radix, shortlist};
use crate::array::cache::KernelCache;
use crate::array::standalone::{Variant, are_available, collect, pass_statuses, pending};
use crate::core::Mode;
use crate::{Context, Result, Stream};

/// Sorts each row stably.
pub(in crate::array) fn sort(stream: &Stream, rows: &Rows<'_>, out: &Sorted<'_>) -> Result<()> {
    rows.assert_room(out);
    let (context, payload) = (stream.context(), rows.payload.to_type());
    let may_narrow = matches!(payload, PayloadType::Indices) && out.kept < rows.length;
    collect(context, || variants(rows.order, payload))?;
    collect(context, || if may_narrow { narrowing_variants(rows.order) } else { Vec::new() })?;
    if rows.count * out.kept == 0 {
        let sources = [Some(rows.keys), rows.payload.values(), rows.in_use];
        return pass_statuses(stream, &sources, &[Some(out.keys), out.values], Mode::Overwrite);
    }
    if may_narrow {
        let (rounds, length) = shortlist::rounds(rows, out.kept);
        let last = (!rounds.is_empty())
            .then(|| variant_for(context, rows.order, shortlist::PAYLOAD, length));
        let cache = KernelCache::of(context);
        cache.load_together(rounds.into_iter().chain(last).filter_map(|it| pending(cache, it)));
    }
    // SAFETY: the regions have just been found to have room, and there is something to sort.
    unsafe {
        if may_narrow
            && are_available(context, || narrowing_variants(rows.order))
            && let Some(shortlist) = shortlist::narrow(stream, rows, out.kept)?
        {
            sort_whole(stream, &shortlist.rows(rows), out)
        } else {
            sort_whole(stream, rows, out)
        }
    }
}

/// Between them, these sort rows of any length.
pub(in crate::array) fn variants(order: KeyOrder, payload: PayloadType) -> Vec<Variant> {
    let radix = [false, true].map(|is_wide| radix::variant(order, payload, is_wide));
    radix.into_iter().chain([merge::variant(order, payload)]).collect()
}

/// The one that sorts whole rows of this length.
pub(super) fn variant_for(
    context: &Context,
    order: KeyOrder,
    payload: PayloadType,
    length: usize,
) -> Variant {
    match fits_a_block(context, order, length) {
        true => merge::variant(order, payload),
        false => radix::variant(order, payload, length > radix::LONGEST_NARROW_ROW),
    }
}

fn fits_a_block(context: &Context, order: KeyOrder, length: usize) -> bool {
    length <= merge::longest_row(order.dtype, context.properties().shared_bytes_per_block())
}

/// With these too, the first few of a row are found without sorting the rest.
fn narrowing_variants(order: KeyOrder) -> Vec<Variant> {
    shortlist::variants(order).into_iter().chain(variants(order, shortlist::PAYLOAD)).collect()
}

/// # Safety
/// The regions have room, as [`Rows::assert_room`] says, and `out` is not empty.
unsafe fn sort_whole(stream: &Stream, rows: &Rows<'_>, out: &Sorted<'_>) -> Result<()> {
    // SAFETY: each asks for the room that the caller promises, and a merge for rows that fit a block.
    unsafe {
        if fits_a_block(stream.context(), rows.order, rows.length) {
            merge::sort(stream, rows, out)
        } else {
            radix::sort(stream, rows, out, rows.length > radix::LONGEST_NARROW_ROW)
        }
    }
}
