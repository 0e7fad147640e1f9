//! CUDA arrays, and the texture and surface objects over them and over plain memory.

mod array;
mod format;
mod texture;

pub use array::{Array, Mipmap};
pub use format::Format;
pub use texture::{Memory, Texture};
