//! Compiles CUDA C++ at run time, with a macro, a template, constant memory and a struct by value.
//!
//! This needs NVRTC, which `cudrive setup` installs.

use cudrive::{Context, Pod, Result, Source, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "cudrive::bytemuck")]
#[repr(C)]
struct Range {
    start: f32,
    step: f32,
}

fn main() -> Result<()> {
    let context = Context::open()?;
    let source = Source::new(include_str!("polynomial.cu"))
        .name("polynomial.cu")
        .define("DEGREE", 2)
        .instantiate("evaluate<double>");
    let module = context.compile(&source)?;
    let evaluate = module.guarded_kernel("evaluate<double>")?;
    println!("{} on {}", evaluate.info(), context.properties().name());

    let stream = context.stream()?;
    stream.upload_into(&[1.0_f32, -2.0, 1.0], &mut module.variable("coefficients")?)?;
    let (range, n) = (Range { start: 0.0, step: 0.5 }, 8);
    let grid = evaluate.grid_for(n)?;
    let mut ys = stream.alloc::<f64>(n)?;
    stream.run(&evaluate, grid, (&mut ys, range, n))?;
    let ys = stream.download(&ys)?;
    assert!(ys.iter().zip(0..).all(|(y, i)| *y == (0.5 * f64::from(i) - 1.0).powi(2)));
    println!("(x - 1)² from 0 in steps of 0.5: {ys:?}");

    // The C++ types are known, so a buffer of the wrong type never reaches the kernel.
    let mut floats = stream.alloc::<f32>(2 * n)?;
    let refused = stream.run(&evaluate, grid, (&mut floats, range, n));
    println!("\nwith a buffer of f32 instead:\n{}", refused.expect_err("f32 is not double"));
    Ok(())
}
