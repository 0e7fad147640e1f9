//! Which levels of a mipmapped image a texture read takes, and with which weights.
//!
//! The ISA leaves the roundings open, and how gradients give a level. These are sm_90's.

use super::sample::ONE;
use super::{ImageObject, Mipmapping};

/// How an instruction gives the level of detail.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Detail {
    /// It gives none. That means level 0, to which no bias is added.
    Base,
    Level(f32),
    /// How the coordinates change from one pixel to the next, along x and along y.
    Gradients([[f32; 3]; 2]),
}

/// A vector's length as a GPU estimates it.
fn length(vector: [f32; 3]) -> f32 {
    let mut sizes = vector.map(f32::abs);
    sizes.sort_unstable_by(f32::total_cmp);
    sizes[2] + sizes[1] * (11.0 / 32.0) + sizes[0] / 4.0
}

/// The level at which a pixel's longest side or diagonal spans one texel. Level 0 is the image's own
/// size, and each further one halves it.
fn level_of(gradients: [[f32; 3]; 2], image: &ImageObject) -> f32 {
    let [x, y] = gradients.map(|it| [0, 1, 2].map(|axis| it[axis] * image.size[axis] as f32));
    let diagonal =
        |sign: f32| length([0, 1, 2].map(|axis| x[axis] + sign * y[axis])) * (11.0 / 16.0);
    length(x).max(length(y)).max(diagonal(1.0)).max(diagonal(-1.0)).log2()
}

impl Mipmapping {
    /// The first level to read, and the weight of the next one.
    pub(super) fn choose(&self, image: &ImageObject, detail: Detail) -> (u32, i64) {
        let steps = |level: f32| level.clamp(-64.0, 64.0) * ONE as f32;
        let wanted = match detail {
            Detail::Base => 0,
            Detail::Level(level) => steps(level).floor() as i64 + steps(self.bias) as i64,
            Detail::Gradients(both) => {
                steps(level_of(both, image)).round() as i64 + steps(self.bias) as i64
            }
        };
        let allowed = wanted.min(steps(self.max_level) as i64).max(steps(self.min_level) as i64);
        let steps = allowed.clamp(0, ONE * i64::from(image.levels.saturating_sub(1)));
        match self.is_linear {
            true => ((steps / ONE) as u32, steps % ONE),
            false => (((steps + ONE / 2) / ONE) as u32, 0),
        }
    }
}
