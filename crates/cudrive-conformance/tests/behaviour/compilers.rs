//! PTX from compilers other than NVIDIA's. `kernels/compilers` has the sources and the commands.

use cudrive::{Context, Grid};
use cudrive_testkit::{Case, Outcome, cases};

use crate::rig::{counting, run};

pub fn cases() -> Vec<Case> {
    cases! {
        each: clangs_ptx_runs, rustcs_ptx_runs;
        // Its ISA is newer than most drivers, and its target runs on Hopper alone.
        cpu: tritons_ptx_runs;
    }
}

fn clangs_ptx_runs(context: &Context) -> Outcome {
    let module = context.load_ptx(include_str!("kernels/compilers/clang.ptx"))?;
    let out = run(&module, "block_sums", Grid::new(4, 256), 3)?;
    let sums = Vec::from_iter(counting().chunks(256).map(|part| 3 * part.iter().sum::<i32>()));
    assert_eq!((&out[..4], out[4]), (&sums[..], 512));
    Ok(())
}

fn rustcs_ptx_runs(context: &Context) -> Outcome {
    let module = context.load_ptx(include_str!("kernels/compilers/rustc.ptx"))?;
    let out = run(&module, "collatz", Grid::new(4, 256), 1000)?;
    assert_eq!(out[..10], [0, 0, 1, 7, 2, 5, 8, 16, 3, 19]);
    assert_eq!([out[27], out[871], out[1000], out[1001]], [111, 178, 178, 0]);
    Ok(())
}

fn tritons_ptx_runs(context: &Context) -> Outcome {
    let module = context.load_ptx(include_str!("kernels/compilers/triton.ptx"))?;
    assert_eq!(module.programs()[0].ptx_version(), Some((9, 4)));
    let (stream, grid) = (context.stream()?, Grid::new(1, 128).shared_bytes(2048));
    let (mut out, values) = (stream.zeros::<i32>(32)?, stream.upload(&counting())?);
    // Triton adds two pointers to scratch memory, which this kernel does not use.
    let args = (&mut out, &values, 7, 0_u64, 0_u64);
    // SAFETY: the kernel reads 32 × 32 values, and writes 32.
    unsafe { stream.launch(&module.kernel("row_sums")?, grid, args) }?;
    let at = |row: i32, column: i32| (32 * row + column) % 7;
    let product = |i, j| (0..32).map(|k| at(i, k) * at(j, k)).sum::<i32>();
    let sums = Vec::from_iter((0..32).map(|i| (0..32).map(|j| product(i, j)).sum::<i32>()));
    assert_eq!(stream.download(&out)?, sums);
    Ok(())
}
