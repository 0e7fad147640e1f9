//! Pseudo-random engines. A GPU gives each of its threads a subsequence, and so each can jump far ahead.

use std::array::from_fn;
use std::sync::LazyLock;

pub trait Engine: Copy + Send + 'static {
    type Output;

    fn new(seed: u64) -> Self;
    fn next(&mut self) -> Self::Output;
    fn skip(&mut self, draws: u64);
    /// Moves to the same place in the next subsequence.
    fn next_subsequence(&mut self);
}

/// Marsaglia's xorshift generator with a Weyl sequence. Subsequences lie 2^67 draws apart.
#[derive(Clone, Copy)]
pub struct Xorwow {
    words: Bits,
    weyl: u32,
}

type Bits = [u32; 5];
/// A linear map over GF(2), as the image of each bit.
type BitMatrix = [Bits; 160];

const WEYL_STEP: u32 = 362_437;

fn shift([first, b, c, d, last]: Bits) -> Bits {
    let mixed = first ^ (first >> 2);
    [b, c, d, last, last ^ (last << 4) ^ mixed ^ (mixed << 1)]
}

fn apply(matrix: &BitMatrix, bits: Bits) -> Bits {
    let mut sum = [0; 5];
    for (images, mut word) in matrix.chunks(32).zip(bits) {
        while word != 0 {
            let [a, b, c, d, e] = images[word.trailing_zeros() as usize];
            sum = [sum[0] ^ a, sum[1] ^ b, sum[2] ^ c, sum[3] ^ d, sum[4] ^ e];
            word &= word - 1;
        }
    }
    sum
}

/// The map of 2^n shifts, for each n up to 67.
static SHIFTS: LazyLock<Vec<BitMatrix>> = LazyLock::new(|| {
    let one = from_fn(|bit| shift(from_fn(|word| u32::from(word == bit / 32) << (bit % 32))));
    let square = |matrix: &BitMatrix| Some(matrix.map(|image| apply(matrix, image)));
    std::iter::successors(Some(one), square).take(68).collect()
});

fn set_bits(number: u64) -> impl Iterator<Item = usize> {
    (0..64).filter(move |bit| number >> bit & 1 == 1)
}

impl Engine for Xorwow {
    type Output = u32;

    fn new(seed: u64) -> Self {
        let low = (seed as u32 ^ 0xaad2_6b49).wrapping_mul(1_099_087_573);
        let high = ((seed >> 32) as u32 ^ 0xf7dc_efdd).wrapping_mul(2_591_861_531);
        let words = [
            low.wrapping_add(123_456_789),
            low ^ 362_436_069,
            high.wrapping_add(521_288_629),
            high ^ 88_675_123,
            low.wrapping_add(5_783_321),
        ];
        Self { words, weyl: low.wrapping_add(high).wrapping_add(6_615_241) }
    }

    fn next(&mut self) -> u32 {
        (self.words, self.weyl) = (shift(self.words), self.weyl.wrapping_add(WEYL_STEP));
        self.words[4].wrapping_add(self.weyl)
    }

    fn skip(&mut self, draws: u64) {
        set_bits(draws).for_each(|bit| self.words = apply(&SHIFTS[bit], self.words));
        self.weyl = self.weyl.wrapping_add(WEYL_STEP.wrapping_mul(draws as u32));
    }

    fn next_subsequence(&mut self) {
        self.words = apply(&SHIFTS[67], self.words);
    }
}

/// L'Ecuyer's combination of two recurrences. Subsequences lie 2^76 draws apart, and draws are 1 to [`MODULI`]`[0]`.
#[derive(Clone, Copy)]
pub struct Mrg32k3a([[u64; 3]; 2]);

pub const MODULI: [u64; 2] = [4_294_967_087, 4_294_944_443];

type Matrix = [[u64; 3]; 3];

/// Each recurrence's matrix for 2^n steps, for each n up to 76.
static STEPS: LazyLock<Vec<[Matrix; 2]>> = LazyLock::new(|| {
    let last_rows = [[MODULI[0] - 810_728, 1_403_580, 0], [MODULI[1] - 1_370_589, 0, 527_612]];
    let one = last_rows.map(|row| [[0, 1, 0], [0, 0, 1], row]);
    let square = |both: &[Matrix; 2]| {
        Some(from_fn(|n| {
            both[n].map(|row| from_fn(|column| dot(row, both[n].map(|it| it[column]), MODULI[n])))
        }))
    };
    std::iter::successors(Some(one), square).take(77).collect()
});

fn dot(a: [u64; 3], b: [u64; 3], modulus: u64) -> u64 {
    (a[0] * b[0] % modulus + a[1] * b[1] % modulus + a[2] * b[2] % modulus) % modulus
}

impl Mrg32k3a {
    fn advance(&mut self, power: usize) {
        self.0 = from_fn(|n| STEPS[power][n].map(|row| dot(row, self.0[n], MODULI[n])));
    }
}

impl Engine for Mrg32k3a {
    type Output = u32;

    fn new(seed: u64) -> Self {
        let (low, high) = match seed {
            0 => (1, 1),
            _ => ((seed & 0xffff_ffff) ^ 0x5555_5555, (seed >> 32) ^ 0xaaaa_aaaa),
        };
        let factors = [[low, high, low], [high, low, high]];
        Self(from_fn(|n| factors[n].map(|factor| factor * 12345 % MODULI[n])))
    }

    fn next(&mut self) -> u32 {
        self.advance(0);
        let (a, b) = (self.0[0][2], self.0[1][2]);
        (if a > b { a - b } else { a + MODULI[0] - b }) as u32
    }

    fn skip(&mut self, draws: u64) {
        set_bits(draws).for_each(|bit| self.advance(bit));
    }

    fn next_subsequence(&mut self) {
        self.advance(76);
    }
}

#[derive(Clone, Copy)]
pub struct Philox {
    seed: u64,
    subsequence: u64,
    place: u64,
}

impl Engine for Philox {
    type Output = [u32; 4];

    fn new(seed: u64) -> Self {
        Self { seed, subsequence: 0, place: 0 }
    }

    fn next(&mut self) -> [u32; 4] {
        self.place += 1;
        philox(self.seed, self.subsequence, self.place - 1)
    }

    fn skip(&mut self, draws: u64) {
        self.place += draws;
    }

    fn next_subsequence(&mut self) {
        self.subsequence += 1;
    }
}

/// Philox 4×32 with 10 rounds (Salmon and others): four words for each place in each subsequence.
pub fn philox(seed: u64, subsequence: u64, place: u64) -> [u32; 4] {
    let halves = |number: u64| [number as u32, (number >> 32) as u32];
    let ([mut a, mut b], [mut c, mut d], mut key) =
        (halves(place), halves(subsequence), halves(seed));
    for _ in 0..10 {
        let [a_low, a_high] = halves(u64::from(a) * 0xd251_1f53);
        let [c_low, c_high] = halves(u64::from(c) * 0xcd9e_8d57);
        [a, b, c, d] = [c_high ^ b ^ key[0], c_low, a_high ^ d ^ key[1], a_low];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    [a, b, c, d]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skips_as_it_draws<E: Engine<Output = u32>>() {
        let (mut drawing, mut skipping) = (E::new(u64::MAX), E::new(u64::MAX));
        let last = (0..=1234).map(|_| drawing.next()).reduce(|_, it| it);
        skipping.skip(1234);
        assert_eq!(Some(skipping.next()), last);
    }

    #[test]
    fn a_skip_equals_as_many_draws() {
        skips_as_it_draws::<Xorwow>();
        skips_as_it_draws::<Mrg32k3a>();
    }
}
