//! The advice that a program has given about managed memory. It changes nothing here, but can be read back.

use std::ops::Range;

use super::arena::page_size;

/// A value for each page. Later entries cover earlier ones.
#[derive(Debug, Default)]
pub struct PageValues<T>(Vec<(Range<u64>, T)>);

/// A place is a `CUmemLocationType` and its id.
#[derive(Debug, Default)]
pub struct Advised {
    pub is_read_mostly: PageValues<bool>,
    pub preferred_place: PageValues<(u32, i32)>,
    pub last_prefetch: PageValues<(u32, i32)>,
    pub device_accesses: PageValues<bool>,
    pub host_accesses: PageValues<bool>,
}

impl<T: Copy + Default + PartialEq> PageValues<T> {
    pub fn set(&mut self, range: Range<u64>, value: T) {
        let page = page_size() as u64;
        let range = range.start / page * page..range.end.next_multiple_of(page);
        self.0.retain(|(old, _)| old.start < range.start || range.end < old.end);
        self.0.push((range, value));
    }

    /// The value that all of a range has, or else the default.
    pub fn common(&self, range: Range<u64>) -> T {
        let at = |address| {
            let entry = self.0.iter().rev().find(|(range, _)| range.contains(&address));
            entry.map_or_else(T::default, |&(_, value)| value)
        };
        let borders = self.0.iter().flat_map(|(range, _)| [range.start, range.end]);
        let first = at(range.start);
        let is_uniform = borders.filter(|it| range.contains(it)).all(|it| at(it) == first);
        if is_uniform { first } else { T::default() }
    }
}
