//! Turns random bits into the values that a program asked for.

use std::f64::consts::{SQRT_2, TAU};

use super::engine::MODULI;

/// The result of an engine, which says how many bits it has.
#[derive(Clone, Copy)]
pub enum Draw {
    Bits32(u32),
    /// Two 32-bit draws for one `f64`.
    Pair(u32, u32),
    Bits64(u64),
    Mrg(u32),
}

impl Draw {
    pub fn bits(self) -> u64 {
        match self {
            Self::Bits32(bits) | Self::Pair(bits, _) => bits.into(),
            Self::Bits64(bits) => bits,
            // Stretched over all 32 bits.
            Self::Mrg(draw) => (f64::from(draw) * 1.000_000_048_662) as u64,
        }
    }

    /// Above 0, and at most 1.
    pub fn single(self) -> f32 {
        let bits = match self {
            Self::Bits32(bits) | Self::Pair(bits, _) => bits,
            Self::Bits64(bits) => (bits >> 32) as u32,
            Self::Mrg(_) => return self.double() as f32,
        };
        (bits as f32 + 0.5) / (1_u64 << 32) as f32
    }

    /// Above 0, and at most 1.
    pub fn double(self) -> f64 {
        match self {
            Self::Bits32(bits) => (f64::from(bits) + 1.0) / (1_u64 << 32) as f64,
            Self::Pair(low, high) => middle(u64::from(low) ^ u64::from(high) << 21, 53),
            Self::Bits64(bits) => middle(bits >> 11, 53),
            Self::Mrg(draw) => f64::from(draw) * (1.0 / MODULI[0] as f64),
        }
    }

    /// The normal value that has this draw's share of the distribution below it.
    fn normal(self, is_double: bool) -> f64 {
        let (cell, bits) = match self {
            Self::Bits64(bits) if is_double => (bits >> 11, 53),
            Self::Bits64(bits) => (bits >> 32, 32),
            other => (other.bits(), 32),
        };
        // The upper half is mirrored, since floats are coarse near 1.
        match cell > 1 << (bits - 1) {
            true => -normal_quantile(middle((1 << bits) - 1 - cell, bits)),
            false => normal_quantile(middle(cell, bits)),
        }
    }
}

/// The middle of one of 2^`bits` cells between 0 and 1.
fn middle(cell: u64, bits: u32) -> f64 {
    (cell as f64 + 0.5) / (1_u64 << bits) as f64
}

/// By Halley's method, for a `share` of up to about one half.
fn normal_quantile(share: f64) -> f64 {
    unsafe extern "C" {
        safe fn erfc(x: f64) -> f64;
    }
    let tail = (-2.0 * share.ln()).sqrt();
    // The first guess is formula 26.2.22 of Abramowitz and Stegun.
    let guess = (2.30753 + 0.27061 * tail) / (1.0 + tail * (0.99229 + 0.04481 * tail)) - tail;
    (0..3).fold(guess, |x, _| {
        let step = (erfc(-x / SQRT_2) / 2.0 - share) * TAU.sqrt() * (x * x / 2.0).exp();
        x - step / (1.0 + x * step / 2.0)
    })
}

/// The chance of each count or a lower one, for the counts that are at all likely.
pub struct Poisson {
    first: u32,
    sums: Vec<f64>,
}

impl Poisson {
    /// `None` unless `mean` is above 0, and its counts fit in 32 bits.
    pub fn new(mean: f64) -> Option<Self> {
        let reach = 9.0 * mean.sqrt() + 20.0;
        if !(mean > 0.0 && mean + reach < u32::MAX.into()) {
            return None;
        }
        let (first, last) = ((mean - reach) as u32, (mean + reach) as u32);
        let (mut weight, mut total) = (1.0, 0.0);
        let add = |count: u32| {
            total += weight;
            weight *= mean / (f64::from(count) + 1.0);
            total
        };
        let mut sums: Vec<_> = (first..=last).map(add).collect();
        sums.iter_mut().for_each(|sum| *sum /= total);
        Some(Self { first, sums })
    }
}

pub enum Distribution {
    Bits,
    Uniform,
    Normal { mean: f64, deviation: f64, is_log: bool },
    Poisson(Poisson),
}

/// What a call writes.
pub struct Request {
    pub distribution: Distribution,
    /// Whether each value has 8 bytes, and not 4.
    pub is_wide: bool,
}

impl Request {
    pub fn value_bytes(&self) -> usize {
        if self.is_wide { 8 } else { 4 }
    }

    pub fn is_normal(&self) -> bool {
        matches!(self.distribution, Distribution::Normal { .. })
    }

    /// The bits of the value for one draw.
    pub fn value(&self, draw: Draw) -> u64 {
        match &self.distribution {
            Distribution::Bits => draw.bits(),
            Distribution::Uniform if self.is_wide => draw.double().to_bits(),
            Distribution::Uniform => draw.single().to_bits().into(),
            Distribution::Normal { .. } => self.scaled(draw.normal(self.is_wide)),
            Distribution::Poisson(Poisson { first, sums }) => {
                let share = draw.double().min(1.0 - 0.5 / (1_u64 << 32) as f64);
                u64::from(*first) + sums.partition_point(|&sum| sum < share) as u64
            }
        }
    }

    /// The bits of two normal values, by Box and Muller's transform.
    pub fn normal_pair(&self, draws: [Draw; 2]) -> [u64; 2] {
        let [radius, turn] =
            draws.map(|it| if self.is_wide { it.double() } else { it.single().into() });
        let (radius, (sine, cosine)) = ((-2.0 * radius.ln()).sqrt(), (TAU * turn).sin_cos());
        [sine, cosine].map(|it| self.scaled(radius * it))
    }

    fn scaled(&self, standard: f64) -> u64 {
        let value = match self.distribution {
            Distribution::Normal { mean, deviation, is_log: true } => {
                (mean + deviation * standard).exp()
            }
            Distribution::Normal { mean, deviation, .. } => mean + deviation * standard,
            _ => standard,
        };
        if self.is_wide { value.to_bits() } else { (value as f32).to_bits().into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_exact_in_the_tail_too() {
        for (share, x) in
            [(0.5, 0.0), (0.025, -1.959_963_984_540_054), (1e-10, -6.361_340_902_404_056)]
        {
            assert!((normal_quantile(share) - x).abs() < 1e-14, "{share}");
        }
    }

    #[test]
    fn poisson_counts_have_their_mean_as_their_variance() {
        for mean in [0.01, 3.0, 80.0, 500.0, 4e5] {
            let Poisson { first, sums } = Poisson::new(mean).unwrap();
            let chances = sums.iter().zip([0.0].iter().chain(&sums)).map(|(sum, less)| sum - less);
            let squares =
                chances.zip(first..).map(|(it, count)| it * (f64::from(count) - mean).powi(2));
            assert!((squares.sum::<f64>() / mean - 1.0).abs() < 1e-6, "{mean}");
        }
        assert!([0.0, -1.0, f64::NAN, 1e10].iter().all(|&mean| Poisson::new(mean).is_none()));
    }
}
