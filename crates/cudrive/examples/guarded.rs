//! Launches a kernel from safe code, makes it fault, and goes on in the same context.

#![forbid(unsafe_code)]

use cudrive::{Context, ErrorKind, Grid, Result, Source};

fn main() -> Result<()> {
    let context = Context::open()?;
    let source = Source::new(include_str!("look_up.cu")).name("look_up.cu");
    let (look_up, stream) =
        (context.compile(&source)?.guarded_kernel("look_up")?, context.stream()?);
    let table = stream.upload(&[0.5_f32, 1.5, 2.5])?;
    let find = |indices: &[i32]| {
        let (count, mut found) = (indices.len(), stream.zeros::<f32>(indices.len())?);
        let args = (&table, &stream.upload(indices)?, &mut found, count);
        stream.run(&look_up, Grid::covering(count, 32), args)?;
        stream.download(&found)
    };

    assert_eq!(find(&[2, 0])?, [2.5, 0.5]);
    println!("on {}, good indices give {:?}\n", context.properties().name(), find(&[2, 0])?);

    let fault = find(&[1, 3]).expect_err("the table has no element 3");
    assert_eq!(fault.kind(), ErrorKind::KernelFault);
    println!("{fault}\n");

    assert_eq!(find(&[1, 1])?, [1.5, 1.5]);
    println!("the context lives on, and gives {:?}", find(&[1, 1])?);
    Ok(())
}
