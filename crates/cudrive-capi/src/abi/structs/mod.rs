//! CUDA's structs. Where the driver's and the runtime's have one layout, one type stands for both.
//!
//! Handles are plain numbers here, since the types that they name belong to higher layers.

mod copy;
mod graph;
mod image;
mod launch;
mod memory;

pub use copy::*;
pub use graph::*;
pub use image::*;
pub use launch::*;
pub use memory::*;
