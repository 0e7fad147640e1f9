//! Changes a vector part by part on a device, and then lets a kernel shorten each part.

use cudrive::{Grid, Source};
use cudrive_tasks::{Codelet, Param, ReadWrite, Result, Runtime, Vector};

fn main() -> Result<()> {
    let source = Source::new(include_str!("partitioned_vector.cu"));
    let add_to_odd = Codelet::<(ReadWrite<Vector<i32>>, Param<i32>)>::new("add to odd")
        .guarded_kernel(source.clone(), "add_to_odd", |stream, kernel, (mut part, more)| {
            let len = part.len()?;
            let args = (part.view_mut()?, len, more);
            Ok(stream.run(kernel, Grid::covering(len, 256), args)?)
        });
    let keep_first = Codelet::<ReadWrite<Vector<i32>>>::new("keep first").guarded_kernel(
        source,
        "keep_first",
        |stream, kernel, mut part| {
            Ok(stream.run(kernel, Grid::new(1, 1), (part.as_vec_mut()?,))?)
        },
    );

    let runtime = Runtime::new()?;
    let values = runtime.vector(Vec::from_iter(0..8))?;

    for part in &values.split(2)? {
        runtime.submit(&add_to_odd, (part, 100))?;
    }
    values.gather()?;
    println!("{:?}", values.to_vec()?);
    assert_eq!(values.to_vec()?, [0, 101, 2, 103, 4, 105, 6, 107]);

    let before = runtime.stats().downloaded();
    for part in &values.split(2)? {
        runtime.submit(&keep_first, part)?;
    }
    values.gather()?;
    println!(
        "{:?}, for which {} bytes came back",
        values.to_vec()?,
        runtime.stats().downloaded() - before
    );
    assert_eq!(values.to_vec()?, [0, 4, 105, 6]);
    Ok(())
}
