//! Adds two vectors of 1024 elements with a PTX kernel, on the GPU if there is one.

use cudrive::{Context, Grid, Result};

fn main() -> Result<()> {
    let context = Context::open()?;
    let vec_add = context.load_ptx(include_str!("vec_add.ptx"))?.guarded_kernel("vecAdd")?;
    let stream = context.stream()?;

    let xs: Vec<f32> = (0..1024).map(|i| i as f32).collect();
    let ys: Vec<f32> = xs.iter().map(|x| 2.0 * x).collect();
    let (device_xs, device_ys) = (stream.upload(&xs)?, stream.upload(&ys)?);
    let mut device_sums = stream.zeros::<f32>(1024)?;

    let args = (&device_xs, &device_ys, &mut device_sums, 1024);
    stream.run(&vec_add, Grid::new(4, 256), args)?;
    let sums = stream.download(&device_sums)?;

    assert!(sums.iter().zip(&xs).all(|(sum, x)| *sum == 3.0 * x), "the sums are wrong");
    println!("on {}: {:?} ... {:?}", context.properties().name(), &sums[..4], &sums[1022..]);
    Ok(())
}
