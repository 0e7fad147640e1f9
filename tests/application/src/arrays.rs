//! Array work: some that is built in, and some whose kernels come from a bundle.

use cudrive::array::{Array, ArrayOps, include_bundle};
use cudrive::{Result, Stream};

pub fn run(stream: &Stream, rows: usize) -> Result<()> {
    // The file is empty until `CUDRIVE_COLLECT=arrays.bundle cargo run` fills it.
    include_bundle!("arrays.bundle")?;

    let mut a = Array::from_slice(stream, [2, 3], &[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
    a.slice_mut((.., 1))?.assign(stream, 0.0)?;
    println!("transposed: {:?}", a.t().to_vec(stream)?);

    let many = a.broadcast([rows, 2, 3])?;
    println!("squares: {:?}", (many * many).sum().axes([0, 1]).to_vec(stream)?);
    Ok(())
}
