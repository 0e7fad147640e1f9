//! Tells a kernel where each place's operands are: `Geometry` in `geometry.cuh`.

use smallvec::SmallVec;

use super::axes::Group;
use super::launch::{Launch, Variant};
use super::stage::Stage;
use crate::array::layout::MAX_AXES;

/// Up to here, 32-bit indices have room for a block's or a loop's overshoot, and keep their top bit clear.
const MAX_NARROW_COUNT: usize = 1 << 30;
const MAX_NARROW_SPAN: usize = 1 << 31;

pub struct Geometry<'a> {
    /// In the order that the schedule's kernel gives them. Each of the stage's axes is in one.
    pub groups: &'a [&'a Group],
    /// How many threads share a line.
    pub lanes: usize,
    /// How much of a line one block takes.
    pub part_length: usize,
    /// How many tiles there are along the way that blocks go first, and along the other.
    pub tiles: [usize; 2],
    pub goes_down_first: bool,
}

impl Variant {
    /// How many axes its geometry has room for, beside the outermost of each group.
    pub fn inner_axes(&self) -> usize {
        if u32::from(self.simple_groups) + 1 == 1 << self.groups { 1 } else { MAX_AXES - 1 }
    }
}

impl<'a> Geometry<'a> {
    pub fn new(groups: &'a [&'a Group]) -> Self {
        Self { groups, lanes: 1, part_length: 0, tiles: [1, 1], goes_down_first: false }
    }

    pub fn with_lanes(groups: &'a [&'a Group], lanes: usize) -> Self {
        Self { lanes, ..Self::new(groups) }
    }

    /// With a block for each tile, of which there are this many across and down.
    pub fn tiled(
        groups: &'a [&'a Group],
        across: usize,
        down: usize,
        goes_down_first: bool,
    ) -> Self {
        let tiles = if goes_down_first { [down, across] } else { [across, down] };
        Self { tiles, goes_down_first, ..Self::new(groups) }
    }

    /// Completes the variant with what the groups decide.
    pub fn launch(&self, stage: &Stage, mut variant: Variant, blocks: [usize; 2]) -> Launch {
        let count: usize = stage.shape.iter().map(|&size| size.max(1)).product();
        variant.is_wide = stage.is_general
            || count > MAX_NARROW_COUNT
            || stage.slots.iter().any(|it| it.span > MAX_NARROW_SPAN);
        variant.groups = self.groups.len();
        // A device vector's one axis leaves room among the parameters for the lengths.
        let is_specialised = !stage.is_small() || stage.vectors() > 0;
        for (number, group) in self.groups.iter().enumerate() {
            variant.simple_groups |= u8::from(is_specialised && group.0.len() <= 1) << number;
        }

        let bits = if variant.is_wide { 64 } else { 32 };
        let strides = |axis: Option<usize>| {
            stage.slots.iter().map(move |it| axis.map_or(0, |axis| it.strides[axis] as u64))
        };
        let inner_axes = |group: &Group| group.0.len().saturating_sub(1);
        let mut words: SmallVec<[u64; 96]> = SmallVec::from_slice(&[
            self.lanes as u64,
            self.part_length as u64,
            self.goes_down_first.into(),
        ]);
        words.extend(self.tiles.iter().flat_map(|&size| divisor(size, bits)));
        words.extend(stage.slots.iter().map(|slot| slot.start as u64));
        let mut begin = 0;
        for group in self.groups {
            let end = begin + inner_axes(group);
            words.extend([group.size(), begin, end].map(|it| it as u64));
            words.extend(strides(group.0.last().map(|axis| axis.inner)));
            begin = end;
        }
        let length = words.len() + variant.inner_axes() * (3 + stage.slots.len());
        for axis in self.groups.iter().flat_map(|group| &group.0[..inner_axes(group)]) {
            words.extend(divisor(axis.size, bits));
            words.extend(strides(Some(axis.inner)));
        }
        words.resize(length, 0);
        let layout = match variant.is_wide {
            true => SmallVec::from_slice(bytemuck::cast_slice(&words)),
            false => {
                let narrow: SmallVec<[u32; 96]> = words.iter().map(|&word| word as u32).collect();
                SmallVec::from_slice(bytemuck::cast_slice(&narrow))
            }
        };
        Launch::new(variant, blocks, layout)
    }
}

/// A `Divisor` with words of this many bits: the size, a multiplier and a shift. A size of 0 counts as 1.
fn divisor(size: usize, bits: u32) -> [u64; 3] {
    let size = size.max(1) as u64;
    let shift = size.next_power_of_two().ilog2();
    let multiplier = (u128::from((1 << shift) - size) << bits) / u128::from(size) + 1;
    [size, multiplier as u64, shift.into()]
}

#[cfg(test)]
mod tests {
    #[test]
    fn divisors_divide_exactly() {
        let mut random = fastrand::Rng::with_seed(4);
        for bits in [32, 64].repeat(20_000) {
            let (power, most) = (1_u64 << random.u32(0..bits - 2), (1_u64 << (bits - 1)) - 1);
            let size =
                [power, power + 1, 2 * power - 1, random.u64(1..=2 * power)][random.usize(..4)];
            let multiple = random.u64(1..=most / size) * size;
            let [_, multiplier, shift] = super::divisor(size as usize, bits);
            for n in [0, multiple - 1, multiple, most] {
                let high = ((u128::from(n) * u128::from(multiplier)) >> bits) as u64;
                assert_eq!((high + n) >> shift, n / size);
            }
        }
    }
}
