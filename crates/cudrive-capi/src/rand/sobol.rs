//! Sobol's quasi-random sequence.

use super::engine::philox;

pub const MAX_DIMENSIONS: usize = 20_000;

/// Joe and Kuo's initial direction numbers, which NVIDIA uses too, from the second dimension on.
const INITIAL: [&[u8]; 36] = [
    &[1],
    &[1, 3],
    &[1, 3, 1],
    &[1, 1, 1],
    &[1, 1, 3, 3],
    &[1, 3, 5, 13],
    &[1, 1, 5, 5, 17],
    &[1, 1, 5, 5, 5],
    &[1, 1, 7, 11, 19],
    &[1, 1, 5, 1, 1],
    &[1, 1, 1, 3, 11],
    &[1, 3, 5, 5, 31],
    &[1, 3, 3, 9, 7, 49],
    &[1, 1, 1, 15, 21, 21],
    &[1, 3, 1, 13, 27, 49],
    &[1, 1, 1, 15, 7, 5],
    &[1, 3, 1, 15, 13, 25],
    &[1, 1, 5, 5, 19, 61],
    &[1, 3, 7, 11, 23, 15, 103],
    &[1, 3, 7, 13, 13, 15, 69],
    &[1, 1, 3, 13, 7, 35, 63],
    &[1, 3, 5, 9, 1, 25, 53],
    &[1, 3, 1, 13, 9, 35, 107],
    &[1, 3, 1, 5, 27, 61, 31],
    &[1, 1, 5, 11, 19, 41, 61],
    &[1, 3, 5, 3, 3, 13, 69],
    &[1, 1, 7, 13, 1, 19, 1],
    &[1, 3, 7, 5, 13, 19, 59],
    &[1, 1, 3, 9, 25, 29, 41],
    &[1, 3, 5, 13, 23, 1, 55],
    &[1, 3, 7, 3, 13, 59, 17],
    &[1, 3, 1, 3, 5, 53, 69],
    &[1, 1, 5, 5, 23, 33, 13],
    &[1, 1, 7, 7, 1, 61, 123],
    &[1, 1, 7, 9, 13, 61, 49],
    &[1, 3, 3, 5, 3, 55, 33],
];

/// Later dimensions get random initial numbers, which keep the sequence's guarantees but are not tuned.
pub const TUNED_DIMENSIONS: usize = INITIAL.len() + 1;

/// For each bit of a point's Gray code, what it flips in a 64-bit coordinate.
pub type Directions = [u64; 64];

pub fn directions(dimensions: usize) -> Vec<Directions> {
    let first = std::array::from_fn(|bit| 1 << (63 - bit));
    let polynomials = (3..).step_by(2).filter(|&it| is_primitive(it));
    let others = polynomials.enumerate().map(|(index, polynomial)| {
        let (degree, mut all) = (polynomial.ilog2() as usize, [0_u64; 64]);
        for bit in 0..64 {
            all[bit] = if bit < degree {
                let random = || philox(0, index as u64, bit as u64)[0] | 1;
                let initial = INITIAL.get(index).map_or_else(random, |it| it[bit].into());
                u64::from(initial) << (63 - bit)
            } else {
                let terms = (1..=degree).filter(|back| polynomial >> (degree - back) & 1 == 1);
                terms.fold(all[bit - degree] >> degree, |sum, back| sum ^ all[bit - back])
            };
        }
        all
    });
    [first].into_iter().chain(others).take(dimensions).collect()
}

pub fn point(directions: &Directions, index: u64) -> u64 {
    let (mut code, mut sum) = (index ^ (index >> 1), 0);
    while code != 0 {
        sum ^= directions[code.trailing_zeros() as usize];
        code &= code - 1;
    }
    sum
}

/// What a scrambled sequence flips in every coordinate of a dimension.
pub fn scramble(dimension: usize) -> u64 {
    let [low, high, ..] = philox(1, dimension as u64, 0);
    u64::from(high) << 32 | u64::from(low)
}

/// Whether `x` has the greatest possible order modulo this polynomial over GF(2).
fn is_primitive(polynomial: u32) -> bool {
    let degree = polynomial.ilog2();
    let reduce = |it: u32| if it >> degree == 1 { it ^ polynomial } else { it };
    let times = |a: u32, b: u32| {
        (0..degree)
            .rev()
            .fold(0, |sum, bit| reduce(sum << 1) ^ if b >> bit & 1 == 1 { a } else { 0 })
    };
    let is_one = |power: u32| {
        let step = |it, bit: u32| reduce(times(it, it) << (power >> bit & 1));
        (0..degree).rev().fold(1, step) == 1
    };
    let order = (1_u32 << degree) - 1;
    let mut divisors = (3..=order.isqrt()).step_by(2).filter(|it| order.is_multiple_of(*it));
    // One with an even number of terms is divisible by x + 1.
    (polynomial == 3 || polynomial.count_ones() % 2 == 1)
        && is_one(order)
        && !divisors.any(|it| is_one(it) || is_one(order / it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_dimension_spreads_its_points_evenly() {
        for directions in directions(100) {
            let mut cells: Vec<_> = (0..256).map(|index| point(&directions, index) >> 56).collect();
            cells.sort();
            assert!(cells.into_iter().eq(0..256));
        }
    }
}
