//! CUDA's driver and runtime interfaces, in C, over the CPU device.
//!
//! This crate is internal to `cudrive`. `cudrive-cli` links it into one shared object.
//!
//! Each module imports only from the rows above its own:
//!
//! | Modules | Job |
//! |---|---|
//! | `settings` | what the environment asks for |
//! | `report` | messages, where a call came from, and what kernels print |
//! | `abi` | the boundary with C: codes, structs, pointers, handles, and the wrapper of every entry point |
//! | `memory` | the address space, its allocations, and catching the host's use of device memory |
//! | `device` | initialisation, and what the device says of itself |
//! | `context` | contexts, their stack, their health, and the default stream's rules |
//! | `code`, `event`, `image` | modules and kernels; events; arrays and textures |
//! | `work` | checked launches, copies, fills and calls, which can run now or be kept |
//! | `graph` | graphs, and their executable form |
//! | `stream` | streams, and their capture |
//! | `teardown` | the end of a context, and of the process |
//! | `api`, `library` | the exported functions; what cuBLAS and cuRAND build on |
//! | `blas`, `rand`, `jit` | cuBLAS; cuRAND; NVRTC and nvJitLink, which forward to NVIDIA's |

#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]

mod abi;
mod api;
mod blas;
mod code;
mod context;
mod device;
mod event;
mod graph;
mod image;
mod jit;
pub mod library;
mod memory;
mod rand;
mod report;
mod settings;
mod stream;
mod teardown;
mod work;
