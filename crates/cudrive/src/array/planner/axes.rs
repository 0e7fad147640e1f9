//! What every schedule asks about a stage's layouts: which axes merge, which is the fastest in memory,
//! and how many neighbours can move at once.

use smallvec::SmallVec;

use super::stage::{Phase, Slot, Stage};
use crate::array::fold::AxisSet;
use crate::array::layout::MAX_AXES;

/// Work on up to this many elements takes a launch's time under any schedule. So it gets the most
/// general variant of its kernel, which saves compiling others.
pub const SMALL: usize = 1 << 14;
/// The bytes of the widest load or store.
pub const PACK_BYTES: usize = 16;

/// One axis, or several that every slot crosses as one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Axis {
    pub size: usize,
    /// The innermost of the stage's axes within it, whose strides it has.
    pub inner: usize,
}

/// Axes that a kernel walks with one index, from the innermost. None has a size of 1.
#[derive(Clone, Default)]
pub struct Group(pub SmallVec<[Axis; 4]>);

impl Group {
    #[inline]
    pub fn size(&self) -> usize {
        self.0.iter().map(|axis| axis.size).product()
    }

    pub fn of<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> Self {
        Self(axes.into_iter().copied().collect())
    }
}

/// How many neighbours along a group move at once.
#[derive(Clone, Copy)]
pub struct Packing {
    pub width: usize,
    /// A bit for each slot in which those neighbours are one element.
    pub broadcast: u64,
    /// In the other slots they are adjacent, as they always are in packs of more than one.
    pub is_adjacent: bool,
}

impl Packing {
    pub const NONE: Self = Self { width: 1, broadcast: 0, is_adjacent: false };

    /// For arrays that are all contiguous.
    pub const fn dense(width: usize) -> Self {
        Self { width, broadcast: 0, is_adjacent: true }
    }
}

impl Slot {
    /// Whether each run of this many neighbours is aligned, if it starts at a multiple of that.
    #[inline]
    fn is_aligned_for(&self, width: usize) -> bool {
        let bytes = (width * self.dtype.size()).min(PACK_BYTES);
        let gathered = self.gathered.map_or(0, |axis| axis.stride.unsigned_abs());
        (self.start | gathered) & (width - 1) == 0 && usize::from(self.address) & (bytes - 1) == 0
    }
}

impl Stage {
    #[inline]
    pub fn all_axes(&self) -> AxisSet {
        AxisSet::all(&self.shape)
    }

    /// Whether it gets the most general variant of a schedule. A general stage does at any size.
    #[inline]
    pub fn is_small(&self) -> bool {
        self.is_general || self.shape.count() <= SMALL
    }

    /// The group of these axes, given from the innermost.
    #[inline]
    pub fn group(&self, axes: impl Iterator<Item = usize>) -> Group {
        self.merged(axes.map(|inner| Axis { size: self.shape[inner], inner }))
    }

    /// The same, for axes that may be several already.
    #[inline]
    pub fn merged(&self, axes: impl Iterator<Item = Axis>) -> Group {
        let mut group = Group::default();
        for axis in axes.filter(|axis| axis.size != 1) {
            let continues = |last: &&mut Axis| {
                let next = |slot: &Slot| slot.strides[last.inner].wrapping_mul(last.size as isize);
                self.slots.iter().all(|slot| slot.strides[axis.inner] == next(slot))
            };
            match group.0.last_mut().filter(continues) {
                Some(last) => last.size *= axis.size,
                None => group.0.push(axis),
            }
        }
        group
    }

    /// The group of these axes in the order in which they lie in a slot's memory.
    #[inline]
    pub fn group_following(&self, slot: &Slot, axes: AxisSet) -> Group {
        let mut order: SmallVec<[usize; MAX_AXES]> = axes.iter().collect();
        // Those that it is broadcast along come last.
        order.sort_by_key(|&axis| slot.strides[axis].unsigned_abs().wrapping_sub(1));
        self.group(order.into_iter())
    }

    /// The largest array that the folds take in, whose order in memory the kernel should follow.
    pub fn dominant_slot(&self) -> &Slot {
        let candidates = self
            .input_slots()
            .iter()
            .filter(|slot| slot.phase != Phase::Outputs && !slot.is_constant());
        let largest =
            candidates.rev().max_by_key(|slot| slot.extent().saturating_mul(slot.dtype.size()));
        largest.unwrap_or(&self.output_slots()[0])
    }

    /// Whether the dominant slot's neighbours in memory lie along the line, or there is only one line.
    pub fn runs_along_line(&self) -> bool {
        let slot = self.dominant_slot();
        let moving = self.all_axes().iter().filter(|&axis| slot.strides[axis] != 0);
        let fastest = moving.min_by_key(|&axis| slot.strides[axis].unsigned_abs());
        fastest.is_none_or(|axis| self.line.contains(axis))
            || self.all_axes().without(self.line).count(&self.shape) == 1
    }

    /// The slots whose traffic counts: those that are not much smaller than the stage.
    pub fn streams(&self) -> impl Iterator<Item = &Slot> + Clone {
        let least = self.shape.count() / 4;
        self.slots.iter().filter(move |slot| slot.is_memory() && slot.extent() >= least)
    }

    /// How many bytes of those it loads at each place.
    pub fn streamed_bytes(&self) -> usize {
        let inputs = self.input_slots().iter();
        let least = self.shape.count() / 4;
        inputs
            .filter(|slot| slot.is_memory() && slot.extent() >= least)
            .map(|slot| slot.dtype.size())
            .sum()
    }

    /// The width that gives the widest of these slots a full pack.
    #[inline]
    pub fn ideal_width<'s>(&self, slots: impl Iterator<Item = &'s Slot>) -> usize {
        let widest = slots.map(|slot| slot.dtype.size()).max().unwrap_or(4);
        let least = if self.draws.is_empty() { 1 } else { 4 };
        (PACK_BYTES / widest).max(least)
    }

    /// How many places a thread should take at most, so that its code stays quick to compile.
    pub fn most_places(&self) -> usize {
        match self.cost() {
            0..=100 => 32,
            101..=300 => 16,
            _ => 8,
        }
    }

    /// The widest packs, up to `most`, that can lie along the first of all the stage's groups.
    pub fn packing(&self, groups: &[&Group], most: usize) -> Packing {
        let Some(along) = groups[0].0.first().filter(|_| !self.is_small() && self.vectors() == 0)
        else {
            return Packing::NONE;
        };
        let others = || groups.iter().flat_map(|group| &group.0).skip(1);
        let suits = |slot: &Slot, width: usize| match slot.strides[along.inner] {
            0 => true,
            1 => {
                slot.is_aligned_for(width)
                    && others().all(|axis| slot.strides[axis.inner] % width as isize == 0)
            }
            _ => false,
        };
        // Single elements gain from being adjacent only along one axis.
        let least_power = u32::from(groups[0].0.len() > 1);
        let mut widths = (least_power..=most.ilog2()).rev().map(|power| 1 << power);
        let width = widths
            .find(|&width| along.size % width == 0 && self.slots.iter().all(|it| suits(it, width)));
        let broadcast = self.mask(|slot| slot.strides[along.inner] == 0);
        width.map_or(Packing::NONE, |width| Packing { width, broadcast, is_adjacent: true })
    }

    /// Packs of `width` along a line of one axis that need not be aligned, if it is equally far from that
    /// in each array that runs along it.
    pub fn peeled_packing(&self, line: &Group, lines: &Group, width: usize) -> Option<Packing> {
        let [along] = line.0[..] else { return None };
        let phases = |slot: &Slot| {
            let (address, size) = (usize::from(slot.address), slot.dtype.size());
            let strides = lines.0.iter().map(|axis| slot.strides[axis.inner] as usize % width);
            let phases: SmallVec<[usize; MAX_AXES]> =
                strides.chain([(address / size + slot.start) % width]).collect();
            let is_plain = slot.is_memory() && slot.gathered.is_none() && address % size == 0;
            (is_plain && slot.strides[along.inner] == 1 && width * size <= PACK_BYTES)
                .then_some(phases)
        };
        let mut running =
            self.slots.iter().filter(|slot| slot.strides[along.inner] != 0).map(phases);
        let first = running.next()??;
        let broadcast = self.mask(|slot| slot.strides[along.inner] == 0);
        (running.all(|it| it.as_ref() == Some(&first))
            && self.vectors() == 0
            && self.draws.is_empty())
        .then_some(Packing { width, broadcast, is_adjacent: true })
    }

    /// A bit for each array that is contiguous along this group of all its axes, and aligned for packs of `width`.
    pub fn contiguous_slots(&self, group: &Group, width: usize) -> u64 {
        self.mask(|slot| {
            let next = |stride: isize, axis: &Axis| {
                (slot.strides[axis.inner] == stride).then(|| stride * axis.size as isize)
            };
            slot.is_memory()
                && slot.gathered.is_none()
                && slot.is_aligned_for(width)
                && group.0.iter().try_fold(1, next).is_some()
        })
    }

    /// If this group of all its axes is contiguous or constant in each slot, and aligned for packs of
    /// `width`: a bit for each slot that is constant.
    #[inline]
    pub fn dense(&self, group: &Group, width: usize) -> Option<u64> {
        let mut constant = 0;
        for (number, slot) in self.slots.iter().enumerate() {
            match (&group.0[..], slot.is_constant()) {
                // A constant counter is 0, and the dense kernels take every counter for its place.
                ([_, ..], true) if !slot.is_memory() && slot.gathered.is_none() => return None,
                (_, true) if slot.start == 0 => constant |= 1 << number,
                ([axis], false)
                    if slot.strides[axis.inner] == 1
                        && slot.gathered.is_none()
                        && slot.is_aligned_for(width) => {}
                _ => return None,
            }
        }
        (!self.is_general).then_some(constant)
    }

    /// A bit for each slot that passes the test.
    pub fn mask(&self, test: impl Fn(&Slot) -> bool) -> u64 {
        self.slots
            .iter()
            .enumerate()
            .fold(0, |mask, (number, slot)| mask | u64::from(test(slot)) << number)
    }
}
