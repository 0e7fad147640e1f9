//! Tells the strided kernels where each place's operands are: `Geometry` in `operands.cuh`.

use smallvec::SmallVec;

use super::layout::Layout;
use super::plan::Plan;

pub(super) struct Geometry(SmallVec<[u64; 64]>);

impl Geometry {
    /// Places count along `axes`, the innermost first. Axes that every operand crosses as one are
    /// merged, since each costs the kernel a division.
    pub fn new(
        plan: &Plan<'_>,
        axes: impl Iterator<Item = usize>,
        output: Option<&Layout>,
    ) -> Self {
        let (shape, leaves) = (&plan.shape, &plan.dag.leaves);
        let slots = || leaves.iter().map(|leaf| Some(&leaf.layout)).chain([output]);
        let (head, width) = (2 + leaves.len(), 4 + leaves.len());
        let mut words: SmallVec<[u64; 64]> = smallvec::smallvec![0];
        words.extend(slots().map(|layout| layout.map_or(0, Layout::start) as u64));

        for axis in axes.filter(|&axis| shape[axis] > 1) {
            let size = shape[axis] as u64;
            let strides = || {
                slots().map(|layout| layout.map_or(0, |it| it.stride_within(shape, axis)) as u64)
            };
            let last = words.len().checked_sub(width).filter(|&last| last >= head);
            let continues = |&last: &usize| {
                words[last + 3..].iter().map(|inner| inner.wrapping_mul(words[last])).eq(strides())
            };
            match last.filter(continues) {
                Some(last) => words[last] *= size,
                None => words.extend([size, 0, 0].into_iter().chain(strides())),
            }
        }
        words[0] = ((words.len() - head) / width) as u64;
        for axis in words[head..].chunks_mut(width) {
            (axis[1], axis[2]) = reciprocal(axis[0]);
        }
        words.resize(head + plan.dag.max_axes() * width, 0);
        Self(words)
    }
}

/// For a divisor above 1: the high word of `n` times the first, shifted by the second, is `n` divided
/// by it, for any `n` below 2^63.
fn reciprocal(divisor: u64) -> (u64, u64) {
    let shift = (divisor - 1).ilog2();
    (((1_u128 << (64 + shift)) / u128::from(divisor) + 1) as u64, shift.into())
}

impl AsRef<[u8]> for Geometry {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn reciprocals_divide_exactly() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..100_000 {
            let power = 1_u64 << random.u32(1..62);
            let divisor =
                [power, power + 1, 2 * power - 1, random.u64(2..=2 * power)][random.usize(..4)];
            let multiple = random.u64(1..=(i64::MAX as u64) / divisor) * divisor;
            let (factor, shift) = super::reciprocal(divisor);
            for n in [0, multiple - 1, multiple, i64::MAX as u64] {
                assert_eq!(
                    ((u128::from(n) * u128::from(factor)) >> 64) as u64 >> shift,
                    n / divisor
                );
            }
        }
    }
}
