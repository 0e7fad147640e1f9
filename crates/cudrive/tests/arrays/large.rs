//! Sizes past 2^32.

use cudrive::Context;
use cudrive::ErrorKind::Numerical;
use cudrive::array::{Array, ArrayOps, Slice, iota};
use cudrive_testkit::{Case, Outcome, cases, refused};

pub fn cases() -> Vec<Case> {
    cases! {
        each: offsets_past_32_bits;
        gpu: counts_past_32_bits;
    }
}

const LEN: usize = (1 << 32) + 5;

/// It touches few of the elements, so that the CPU device need not find memory for the rest.
fn offsets_past_32_bits(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let mut bytes = Array::<u8>::alloc(&stream, LEN)?;
    bytes
        .slice_mut(Slice::stepping(.., (1 << 31) + 2))?
        .assign(&stream, iota(3).cast::<u8>() + 7)?;
    assert_eq!(bytes.slice(-1)?.item(&stream)?, 9);
    assert_eq!(
        bytes.slice(Slice::stepping(.., -(1 << 31) - 2))?.cumsum().to_vec(&stream)?,
        [9, 17, 24]
    );
    Ok(())
}

fn counts_past_32_bits(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let mut bytes = Array::full(&stream, LEN, 1_u8)?;
    bytes.update(&stream, |old| old + iota(LEN).equal(LEN as u64 - 2).cast::<u8>())?;
    assert_eq!(bytes.cast::<u64>().sum().item(&stream)?, LEN as u64 + 1);
    assert_eq!(bytes.argmax().item(&stream)?, LEN as u64 - 2);
    assert_eq!(bytes.slice(Slice::stepping(.., -1))?.argmax().item(&stream)?, 1);
    assert_eq!(bytes.cumsum().wrapping().eval(&stream)?.slice(-3..)?.to_vec(&stream)?, [3, 5, 6]);
    // This sum is 2^64, which 64 bits would take for 0.
    let half = Array::full(&stream, [], 1_u32 << 31)?;
    refused(half.broadcast(1 << 33)?.sum().item(&stream), Numerical, &["does not fit u32"]);
    let kept = bytes.select(iota(LEN).not_equal(7)).eval(&stream)?;
    assert_eq!(stream.download(kept.prefix(&stream)?.slice(LEN - 4..)?)?, [1, 2, 1]);
    Ok(())
}
