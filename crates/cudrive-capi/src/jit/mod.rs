//! NVRTC and nvJitLink. NVIDIA's own do the compiling, and these give PTX where a cubin is asked for.

mod link;
mod nvrtc;
mod real;
