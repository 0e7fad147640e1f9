//! CUDA's C interfaces over the CPU device.
//!
//! This crate is internal to `cudrive`. `cudrive-cli` links it into one shared object.

#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
#![allow(non_snake_case, reason = "the exported names are CUDA's")]

/// The CUDA release whose interfaces these are.
#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Option<&mut i32>) -> u32 {
    version.map_or(1, |version| {
        *version = 13000;
        0
    })
}
