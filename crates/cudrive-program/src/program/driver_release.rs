//! Which of NVIDIA's drivers can load a program.

use std::fmt;

/// A release of NVIDIA's driver. It prints as `driver 580 (CUDA 13.0)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DriverRelease {
    cuda: (u32, u32),
}

/// The oldest that cudrive works with.
const OLDEST: (u32, u32) = (12, 0);

impl DriverRelease {
    /// The first that reads whatever a compiler of this CUDA version makes.
    pub(crate) fn for_compiler(cuda: (u32, u32)) -> Self {
        Self { cuda: cuda.max(OLDEST) }
    }

    /// The first that reads this version of PTX.
    pub(super) fn for_ptx(version: (u32, u32)) -> Self {
        // PTX's versions follow CUDA's, except that CUDA 12.6 brought no new one.
        let cuda = match version {
            (8, minor @ 6..) => (12, minor.saturating_add(1)),
            (major, minor) => (major.saturating_add(4), minor),
        };
        Self { cuda: cuda.max(OLDEST) }
    }

    /// The first that runs the machine code of a compiler whose PTX needs this one.
    #[doc(hidden)] // For `cudrive compile`.
    pub fn for_machine_code(self) -> Self {
        Self { cuda: (self.cuda.0, 0) }
    }

    /// The CUDA version that it supports, as `nvidia-smi` shows it, such as `(13, 0)`.
    pub fn cuda_version(self) -> (u32, u32) {
        self.cuda
    }

    /// The first number of the driver's own version, such as 580, if this library knows it.
    pub fn branch(self) -> Option<u32> {
        match self.cuda {
            (12, minor) => {
                [525, 530, 535, 545, 550, 555, 560, 565, 570, 575].get(minor as usize).copied()
            }
            (13, minor) => [580, 590].get(minor as usize).copied(),
            _ => None,
        }
    }
}

impl fmt::Display for DriverRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.cuda;
        match self.branch() {
            Some(branch) => write!(f, "driver {branch} (CUDA {major}.{minor})"),
            None => write!(f, "a driver for CUDA {major}.{minor}"),
        }
    }
}
