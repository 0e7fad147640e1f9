//! Must not compile. Each comment is part of the error for the line below it.

use cudrive::{Context, CppType, Grid, Pod, Zeroable};

cudrive::include_kernels!(Physics);

#[derive(Clone, Copy, Pod, Zeroable, CppType)]
#[bytemuck(crate = "cudrive::bytemuck")]
#[repr(C)]
struct Params {
    n: i32,
    dt: f32,
}

fn main() -> cudrive::Result<()> {
    let context = Context::open()?;
    let (physics, stream) = (Physics::of(&context)?, context.stream()?);
    let (drag, mut speeds) = (stream.zeros(1)?, stream.zeros(1)?);
    // error: `dt` is at offset 0 in C++, and `dt` is at offset 4 in Rust
    physics.fall(&stream, Grid::new(1, 1), Params { n: 1, dt: 0.5 }, &drag, &mut speeds)
}
