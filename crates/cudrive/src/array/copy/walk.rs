//! Where a copy's bytes lie, in the widest units that its layouts allow. It sees no device.

use smallvec::SmallVec;

use crate::array::layout::MAX_AXES;

/// The widest load or store.
const WIDEST_UNIT: usize = 16;
/// How many units a thread of `copy` moves, and the side of a tile of `transpose`.
pub const UNITS_EACH: usize = 4;
pub const TILE_SIDE: usize = 32;
/// With a shorter side, too little of a tile is used.
const LEAST_SIDE: usize = 8;
/// An axis of this length leaves few threads idle when it is cut in four.
const LONG_AXIS: usize = 32;

/// Its strides are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub size: usize,
    pub target: isize,
    pub source: isize,
}

impl Axis {
    /// The axis whose steps are this many of its own, and that covers it.
    pub fn in_steps_of(self, count: usize) -> Self {
        let [target, source] = [self.target, self.source].map(|it| it.wrapping_mul(count as isize));
        Self { size: self.size.div_ceil(count), target, source }
    }
}

pub struct Walk {
    /// From the target's fastest. There is at least one.
    pub axes: SmallVec<[Axis; MAX_AXES]>,
    /// The offsets of the first unit in the target and in the source.
    pub starts: [isize; 2],
    /// The bytes that move together. It is a whole number of items, and they are aligned.
    pub unit: usize,
}

impl Walk {
    /// A walk over items of this size, which are aligned to it. No axis is empty. `addresses` are those
    /// that the `starts` count from, and there is none for the source of a fill.
    pub fn new(
        given: impl Iterator<Item = Axis>,
        item: usize,
        mut starts: [isize; 2],
        addresses: (u64, Option<u64>),
    ) -> Self {
        let mut sorted: SmallVec<[_; MAX_AXES]> = given.filter(|axis| axis.size > 1).collect();
        for axis in sorted.iter_mut().filter(|axis| axis.target < 0) {
            starts[0] += axis.target * (axis.size - 1) as isize;
            starts[1] += axis.source * (axis.size - 1) as isize;
            (axis.target, axis.source) = (-axis.target, -axis.source);
        }
        sorted.sort_by_key(|axis| axis.target);

        // The bytes of an item are the first axis, and others are merged into it while they are contiguous.
        let bytes = Axis { size: item, target: 1, source: addresses.1.is_some().into() };
        let mut axes = SmallVec::<[_; MAX_AXES + 1]>::from_slice(&[bytes]);
        for axis in sorted {
            let last = axes.last_mut().expect("it starts with one");
            let next = last.in_steps_of(last.size);
            match (axis.target, axis.source) == (next.target, next.source) {
                true => last.size *= axis.size,
                false => axes.push(axis),
            }
        }
        let firsts = [Some(addresses.0), addresses.1].into_iter().zip(starts);
        let firsts = firsts.filter_map(|(address, start)| Some(address? as usize + start as usize));
        let strides = axes[1..].iter().map(|axis| (axis.target | axis.source) as usize);
        let all_bits = firsts.chain(strides).fold(axes[0].size | WIDEST_UNIT, |a, b| a | b);
        let unit = 1 << all_bits.trailing_zeros();
        assert!(unit >= item, "the items are aligned");
        axes[0] = axes[0].in_steps_of(unit);
        let skipped = usize::from(axes[0].size == 1 && axes.len() > 1);
        Self { axes: SmallVec::from_slice(&axes[skipped..]), starts, unit }
    }

    /// The source's fastest axis, if that is not the target's and both are long enough for tiles.
    pub fn axis_to_transpose(&self) -> Option<usize> {
        let moving = self.axes.iter().enumerate().filter(|(_, axis)| axis.source != 0);
        let (down, axis) = moving.min_by_key(|(_, axis)| axis.source.unsigned_abs())?;
        let across = self.axes[0];
        (down != 0 && across.source != 0 && axis.size.min(across.size) >= LEAST_SIDE)
            .then_some(down)
    }

    /// The axis along which a thread's units lie: the outermost long one, so that rows stay whole.
    pub fn long_axis(&self) -> usize {
        let length = |&number: &usize| self.axes[number].size.min(LONG_AXIS);
        (0..self.axes.len()).max_by_key(length).expect("there is an axis")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A copy of four-byte items between aligned addresses.
    fn walk(axes: &[(usize, isize, isize)], starts: [isize; 2]) -> Walk {
        let axes = axes.iter().map(|&(size, target, source)| Axis { size, target, source });
        Walk::new(axes, 4, starts, (256, Some(512)))
    }

    #[test]
    fn units_are_as_wide_as_the_alignment_allows() {
        let unit = |columns, pitch, start| {
            walk(&[(9, 4 * columns as isize, pitch), (columns, 4, 4)], [0, start]).unit
        };
        assert_eq!([unit(8, 64, 0), unit(6, 64, 0), unit(8, 40, 0), unit(8, 64, 4)], [16, 8, 8, 4]);
        // Reversing both is no change.
        let reversed = walk(&[(5, -32, -32), (8, -4, -4)], [156, 156]);
        assert_eq!(reversed.starts, [0, 0]);
        assert_eq!(reversed.axes[..], [Axis { size: 10, target: 16, source: 16 }]);
    }

    #[test]
    fn only_long_crossed_axes_get_tiles() {
        let down = |axes| walk(axes, [0, 0]).axis_to_transpose();
        assert_eq!(down(&[(50, 400, 4), (100, 4, 200)]), Some(1));
        assert_eq!(down(&[(3, 400, 4), (100, 4, 12)]), None);
        assert_eq!(down(&[(50, 400, 4), (100, 4, 0)]), None);
        assert_eq!(down(&[(50, 400, 800), (100, 4, 8)]), None);
    }
}
