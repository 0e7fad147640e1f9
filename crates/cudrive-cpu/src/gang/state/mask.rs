//! Sets of a gang's lanes.

/// The most warps in a gang, which is also the most in a block.
pub(crate) const WARPS: usize = 32;

/// One word for each warp, one bit for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(32))]
pub(crate) struct Mask(pub [u32; WARPS]);

/// The positions of the set bits of a word, lowest first.
#[derive(Clone, Copy)]
pub(crate) struct Bits(pub u32);

impl Iterator for Bits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.0 == 0 {
            return None;
        }
        let position = self.0.trailing_zeros() as usize;
        self.0 &= self.0 - 1;
        Some(position)
    }
}

/// The runs of set bits in a word, lowest first.
pub(crate) struct Runs(pub u32);

impl Iterator for Runs {
    type Item = std::ops::Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0 == 0 {
            return None;
        }
        let (start, carried) =
            (self.0.trailing_zeros(), self.0.wrapping_add(self.0 & self.0.wrapping_neg()));
        self.0 &= carried;
        Some(start as usize..carried.trailing_zeros() as usize)
    }
}

/// The word whose bit `i` is `test(i)`.
#[inline(always)]
pub(crate) fn collect_bits(test: impl Fn(usize) -> bool) -> u32 {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_movemask_epi8};
        let mut bytes = [0u8; 32];
        for (index, byte) in bytes.iter_mut().enumerate() {
            *byte = if test(index) { 0xff } else { 0 };
        }
        // SAFETY: any 32 bytes are two vectors, and every x86-64 processor has SSE2.
        unsafe {
            let [low, high] = std::mem::transmute::<[u8; 32], [__m128i; 2]>(bytes);
            _mm_movemask_epi8(low) as u32 | (_mm_movemask_epi8(high) as u32) << 16
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    (0..32).fold(0, |word, index| word | if test(index) { 1 << index } else { 0 })
}

impl Mask {
    pub const NONE: Mask = Mask([0; WARPS]);

    #[inline(always)]
    pub fn zip(&self, other: &Mask, combine: impl Fn(u32, u32) -> u32) -> Mask {
        let mut result = Mask::NONE;
        for warp in 0..WARPS {
            result.0[warp] = combine(self.0[warp], other.0[warp]);
        }
        result
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Mask) {
        *self = self.zip(other, |own, other| own | other);
    }

    #[inline(always)]
    pub fn remove(&mut self, other: &Mask) {
        *self = self.zip(other, |own, other| own & !other);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        let mut any = 0;
        for lanes in self.0 {
            any |= lanes;
        }
        any == 0
    }

    /// The warps that have any lane in the set.
    #[inline(always)]
    pub fn warps(&self) -> u32 {
        !collect_bits(|warp| self.0[warp] == 0)
    }

    pub fn lanes(self) -> impl Iterator<Item = usize> {
        Bits(self.warps())
            .flat_map(move |warp| Bits(self.0[warp]).map(move |lane| 32 * warp + lane))
    }

    pub fn contains(&self, lane: usize) -> bool {
        self.0[lane / 32] >> (lane % 32) & 1 == 1
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|lanes| lanes.count_ones()).sum()
    }
}

/// The lanes that are running, with the per-warp summaries that every instruction needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Active {
    pub lanes: Mask,
    /// The warps with any active lane.
    pub warps: u32,
    /// The warps in which all 32 lanes are active.
    pub full: u32,
}

impl Active {
    pub const NONE: Active = Active { lanes: Mask::NONE, warps: 0, full: 0 };

    #[inline(always)]
    pub fn of(lanes: Mask) -> Active {
        Active { lanes, warps: lanes.warps(), full: collect_bits(|warp| lanes.0[warp] == u32::MAX) }
    }

    /// The lowest active lane; 0 if there is none.
    #[inline(always)]
    pub fn first(&self) -> usize {
        let warp = self.warps.trailing_zeros() as usize % WARPS;
        32 * warp + self.lanes.0[warp].trailing_zeros() as usize % 32
    }
}
