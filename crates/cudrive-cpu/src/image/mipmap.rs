//! Which levels of a mipmapped image a texture read takes, and with which weights.

use super::sample::ONE;
use super::{ImageObject, Mipmapping};

/// How an instruction gives the level of detail.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Detail {
    Level(f32),
    /// How the coordinates change from one pixel to the next, along x and along y.
    Gradients([[f32; 3]; 2]),
}

impl Detail {
    /// Level 0 is the image's own size, and each further one halves it.
    fn level(self, image: &ImageObject, normalized_coordinates: bool) -> f32 {
        let texels = |gradient: [f32; 3]| {
            let scale = |axis: usize| if normalized_coordinates { image.size[axis] } else { 1 };
            let along = (0..image.rank).map(|axis| gradient[axis] * scale(axis) as f32);
            along.fold(0.0, f32::hypot)
        };
        match self {
            Detail::Level(level) => level,
            Detail::Gradients([x, y]) => texels(x).max(texels(y)).log2(),
        }
    }
}

impl Mipmapping {
    /// The first level to read, and the weight of the next one.
    pub(super) fn choose(
        &self,
        image: &ImageObject,
        detail: Detail,
        normalized_coordinates: bool,
    ) -> (u32, i64) {
        let fixed = |level: f32| (level.clamp(-64.0, 64.0) * ONE as f32).floor() as i64;
        let wanted = fixed(detail.level(image, normalized_coordinates)) + fixed(self.bias);
        let clamped = wanted.min(fixed(self.max_level)).max(fixed(self.min_level));
        let steps = clamped.clamp(0, ONE * i64::from(image.levels.saturating_sub(1)));
        match self.is_linear {
            true => ((steps / ONE) as u32, steps % ONE),
            false => (((steps + ONE / 2) / ONE) as u32, 0),
        }
    }
}
