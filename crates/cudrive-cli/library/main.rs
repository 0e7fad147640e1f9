//! `libcudrive-cuda`: the shared object that stands in for NVIDIA's libraries under `cudrive exec`.
//!
//! `cargo install` installs only programs, so this is one, which `build.rs` links as a library. It must
//! have no code of its own, since rustc compiles that on the assumption that it is in an executable.

#![cfg_attr(shared_object, no_main)]

use cudrive_capi as _;

#[cfg(not(shared_object))]
fn main() -> std::process::ExitCode {
    eprintln!("error: `cudrive exec` needs 64-bit Linux with glibc");
    std::process::ExitCode::FAILURE
}
