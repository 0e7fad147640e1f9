//! Must not compile. Each comment is part of the error for the line below it.

use cudrive::{Buffer, Grid, Result, Stream};

cudrive::include_kernels!(Physics);

fn mistakes(physics: &Physics, stream: &Stream, grid: Grid) -> Result<()> {
    let (mut floats, mut doubles): (Buffer<f32>, Buffer<f64>) =
        (stream.zeros(1)?, stream.zeros(1)?);
    // error: this method takes 5 arguments but 4 arguments were supplied
    physics.scale_f32(stream, grid, &mut floats, 2.0)?;
    // error: `f64` does not fit a kernel's parameter of type `f32`
    physics.scale_f32(stream, grid, &mut floats, 2.0_f64, 1)?;
    // error: Buffer<f64>` does not fit a kernel's parameter of type `*mut f32`
    physics.scale_f32(stream, grid, &mut doubles, 2.0, 1)?;
    // error: Buffer<f32>` does not fit a kernel's parameter of type `*mut f32`
    physics.scale_f32(stream, grid, &floats, 2.0, 1)
}

fn main() {}
