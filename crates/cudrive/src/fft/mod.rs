//! Fourier transforms of arrays and views, with NumPy's names and conventions, in stream order.
//!
//! A GPU uses cuFFT, which is loaded on first use (`cudrive setup cufft` installs it). The CPU device
//! uses RustFFT. Plans are made and kept for you, and all of it can be recorded in a [graph](crate::graph).
//!
//! ```
//! use cudrive::Complex;
//! use cudrive::array::Array;
//! use cudrive::fft::{irfft, rfft};
//!
//! let stream = cudrive::Context::open()?.stream()?;
//! let signal = Array::from_slice(&stream, 4, &[1.0_f32, 2.0, 3.0, 4.0])?;
//! let spectrum = rfft(&signal).eval(&stream)?;
//! assert_eq!(spectrum.to_vec(&stream)?[1], Complex::new(-2.0, 2.0));
//! assert_eq!(irfft(&spectrum).eval(&stream)?.to_vec(&stream)?, [1.0, 2.0, 3.0, 4.0]);
//! # Ok::<(), cudrive::Error>(())
//! ```
//!
//! Inputs and outputs may have any strides. The axes that are not transformed are a batch.

mod cuda;
mod frequencies;
mod host;
mod job;
mod kernels;
mod options;
mod repeats;
mod samples;
mod transform;

pub use frequencies::{fftfreq, fftshift, ifftshift, rfftfreq};
pub use options::Norm;
pub use samples::{Real, Sample};
pub use transform::{
    InPlace, Transform, fft, fft_in_place, fft2, fftn, ifft, ifft_in_place, ifft2, ifftn, irfft,
    irfft2, irfftn, rfft, rfft2, rfftn,
};
