//! Adds 100 to the odd elements of 0..8, and brings back only the first n, where the kernel decides n.

use cudrive::{Context, DeviceVec, Grid, Result, Source};

fn main() -> Result<()> {
    let context = Context::open()?;
    let add_and_cut =
        context.compile(&Source::new(include_str!("first_n.cu")))?.guarded_kernel("add_and_cut")?;
    let stream = context.stream()?;
    let mut values = DeviceVec::from_buffer(&stream, stream.upload(&[0, 1, 2, 3, 4, 5, 6, 7])?, 8)?;
    stream.run(&add_and_cut, Grid::new(1, 8), (&mut values, 104))?;

    let first = values.to_vec(&stream)?;
    println!("the kernel kept {} of {}: {first:?}", first.len(), values.capacity());
    assert_eq!(first, [0, 101, 2, 103, 4]);
    Ok(())
}
