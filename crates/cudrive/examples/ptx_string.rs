//! Holds PTX in a string, and hides the device behind an ordinary Rust function.

use std::sync::LazyLock;

use cudrive::{Context, GuardedKernel, Result};

const PTX: &str = "
.version 8.0
.target sm_50
.address_size 64

.visible .entry square(.param .u64 values, .param .u32 count)
{
    .reg .pred %past;
    .reg .b32 %i, %block, %size, %count;
    .reg .b64 %at;
    .reg .f32 %x;

    mov.u32 %block, %ctaid.x;
    mov.u32 %size, %ntid.x;
    mov.u32 %i, %tid.x;
    mad.lo.u32 %i, %block, %size, %i;
    ld.param.u32 %count, [count];
    setp.ge.u32 %past, %i, %count;
    @%past ret;

    ld.param.u64 %at, [values];
    mad.wide.u32 %at, %i, 4, %at;
    ld.f32 %x, [%at];
    mul.f32 %x, %x, %x;
    st.f32 [%at], %x;
    ret;
}
";

/// Loaded on first use, and shared by all threads.
static SQUARE: LazyLock<Result<GuardedKernel>> =
    LazyLock::new(|| Context::open()?.load_ptx(PTX)?.guarded_kernel("square"));

fn squares(values: &[f32]) -> Result<Vec<f32>> {
    let kernel = SQUARE.clone()?;
    let stream = kernel.context().stream()?;
    let mut buffer = stream.upload(values)?;
    stream.run(&kernel, kernel.grid_for(values.len())?, (&mut buffer, values.len()))?;
    stream.download(&buffer)
}

fn main() -> Result<()> {
    let result = squares(&[1.0, -2.0, 3.5])?;
    assert_eq!(result, [1.0, 4.0, 12.25]);
    assert_eq!(squares(&[])?, []);
    println!("{result:?}");
    Ok(())
}
