//! Runs kernels that were made at build time, and then array work on as many rows as its argument says.

#![forbid(unsafe_code)]

mod arrays;

use cudrive::{Buffer, Context, CppType, Grid, Pod, Zeroable};

cudrive::include_kernels!(Physics);
cudrive::include_kernels!(VecAdd);

#[derive(Clone, Copy, Pod, Zeroable, CppType)]
#[bytemuck(crate = "cudrive::bytemuck")]
#[repr(C)]
struct Params {
    dt: f32,
    n: i32,
}

fn main() -> cudrive::Result<()> {
    println!("NVRTC is {}", if cudrive::toolkit::nvrtc().is_ok() { "found" } else { "hidden" });
    println!("a GPU needs {}", Physics::DRIVER);
    let context = Context::open()?;
    let (stream, grid) = (context.stream()?, Grid::covering(3, 64));
    let (physics, params) = (Physics::of(&context)?, Params { dt: 0.5, n: 3 });

    let drag = stream.upload(&[0.0, 2.0, 4.0])?;
    let (mut speeds, mut sums) = (stream.zeros(3)?, stream.zeros::<f32>(3)?);
    physics.fall(&stream, grid, params, &drag, &mut speeds)?;
    physics.fall(&stream, grid, params, None::<&Buffer<f32>>, &mut speeds)?;
    physics.scale_f32(&stream, grid, &mut speeds, 2.0, 3)?;
    VecAdd::of(&context)?.vec_add(&stream, grid, &speeds, &drag, &mut sums, 3)?;
    println!("sums: {:?}", stream.download(&sums)?);
    arrays::run(&stream, std::env::args().nth(1).map_or(1, |it| it.parse().expect("a number")))
}
