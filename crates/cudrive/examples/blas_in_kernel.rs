//! Calls BLAS from inside a kernel: each block iterates on a matrix of its own until it converges.

use cudrive::array::{Array, ArrayOps, iota};
use cudrive::{Context, Grid, Result, Source};

fn main() -> Result<()> {
    let (context, count, n) = (Context::open()?, 4, 48);
    let source = Source::new(include_str!("power_iteration.cu")).define("N", n);
    let (stream, kernel) =
        (context.stream()?, context.compile(&source)?.guarded_kernel("largest_eigenvalues")?);

    // Matrix k is all ones, plus k on the diagonal, so its largest eigenvalue is n + k.
    let is_diagonal = iota([n, 1]).equal(iota(n));
    let matrices =
        (is_diagonal.choose(iota([count, 1, 1]).cast::<f32>(), 0.0) + 1.0).eval(&stream)?;
    let mut eigenvalues = Array::<f32>::alloc(&stream, count)?;
    stream.run(&kernel, Grid::new(count, 128), (&matrices, &mut eigenvalues))?;

    let eigenvalues = eigenvalues.to_vec(&stream)?;
    println!("the largest eigenvalues are {eigenvalues:.3?}");
    assert!(eigenvalues.iter().zip(n..).all(|(found, exact)| (found - exact as f32).abs() < 1e-3));
    Ok(())
}
