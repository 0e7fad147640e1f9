//! The free parts of an address range, handed out by best fit.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// No two of its ranges touch.
#[derive(Debug, Default)]
pub struct FreeRanges {
    ends_by_start: BTreeMap<u64, u64>,
    by_length: BTreeSet<(u64, u64)>,
}

impl FreeRanges {
    /// Takes `bytes` at a multiple of `align`, given that all ranges start at multiples of `granule`.
    pub fn take(&mut self, bytes: u64, align: u64, granule: u64) -> Option<u64> {
        let needed = bytes.checked_add(align.saturating_sub(granule))?;
        let &(length, from) = self.by_length.range((needed, 0)..).next()?;
        let start = from.next_multiple_of(align);
        self.remove(from..from + length);
        self.insert(from..start);
        self.insert(start + bytes..from + length);
        Some(start)
    }

    /// Takes exactly this range, if it is free.
    pub fn take_exactly(&mut self, range: Range<u64>) -> bool {
        let around = self.ends_by_start.range(..=range.start).next_back();
        let Some((&start, &end)) = around.filter(|(_, end)| **end >= range.end) else {
            return false;
        };
        self.remove(start..end);
        self.insert(start..range.start);
        self.insert(range.end..end);
        true
    }

    pub fn give(&mut self, mut range: Range<u64>) {
        let before = self.ends_by_start.range(..range.start).next_back();
        if let Some((&start, &end)) = before.filter(|(_, end)| **end == range.start) {
            self.remove(start..end);
            range.start = start;
        }
        if let Some(&end) = self.ends_by_start.get(&range.end) {
            self.remove(range.end..end);
            range.end = end;
        }
        self.insert(range);
    }

    fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.ends_by_start.insert(range.start, range.end);
            self.by_length.insert((range.end - range.start, range.start));
        }
    }

    fn remove(&mut self, range: Range<u64>) {
        self.ends_by_start.remove(&range.start);
        self.by_length.remove(&(range.end - range.start, range.start));
    }
}

#[test]
fn taken_ranges_are_aligned_and_apart_and_all_join_up_again() {
    let (mut random, mut free) = (fastrand::Rng::with_seed(1), FreeRanges::default());
    let mut taken: Vec<Range<u64>> = Vec::new();
    free.give(16..1 << 16);
    for _ in 0..5000 {
        let (bytes, align) = (16 * random.u64(1..64), 16 << random.u32(0..6));
        let wanted = 16 * random.u64(0..4096);
        let start = match random.u8(0..4) {
            0 => free.take_exactly(wanted..wanted + bytes).then_some(wanted),
            1 => free.take(bytes, align, 16).inspect(|start| assert_eq!(start % align, 0)),
            _ if taken.is_empty() => None,
            _ => {
                free.give(taken.swap_remove(random.usize(..taken.len())));
                None
            }
        };
        if let Some(start) = start {
            assert!(start >= 16 && start + bytes <= 1 << 16);
            assert!(taken.iter().all(|it| it.end <= start || start + bytes <= it.start));
            taken.push(start..start + bytes);
        }
    }
    taken.into_iter().for_each(|range| free.give(range));
    assert_eq!(Vec::from_iter(free.ends_by_start), [(16, 1 << 16)]);
}
