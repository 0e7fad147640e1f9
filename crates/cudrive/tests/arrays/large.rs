//! Sizes past 2^32.

use cudrive::Context;
use cudrive::ErrorKind::Numerical;
use cudrive::array::{Array, ArrayOps, Expr, Slice, iota};
use cudrive_testkit::{Case, Outcome, cases, refused};

pub fn cases() -> Vec<Case> {
    cases! {
        each: offsets_past_32_bits;
        gpu: counts_past_32_bits, schedules_past_32_bits;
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

/// Each schedule with 64-bit indices. The matrix is zeros, but for a 5 in its last row.
fn schedules_past_32_bits(context: &Context) -> Outcome {
    const ROWS: usize = (1 << 20) + 1;
    const COLUMNS: usize = 1 << 12;
    let stream = context.stream()?;
    let mut a = Array::<u8>::zeros(&stream, [ROWS, COLUMNS])?;
    a.slice_mut((-1, 7))?.assign(&stream, 5)?;
    let place = ((ROWS - 1) * COLUMNS + 7) as u64;
    let summary = |result: Expr<'_, u8>, schedule: &str| -> Outcome<(u64, u64)> {
        assert_eq!((&result).plan(context)?.schedules(), [schedule]);
        let result = result.eval(&stream)?;
        Ok((result.cast::<u64>().sum().item(&stream)?, result.argmax().item(&stream)?))
    };
    let (ones, last) = (Array::full(&stream, COLUMNS, 1_u8)?, ROWS as u64 - 1);
    assert_eq!(summary(&a * &ones, "rows")?, (5, place));
    assert_eq!(summary(a.reshape((-1, 8))? * ones.slice(..8)?, "general")?, (5, place));
    assert_eq!(summary(Expr::new(a.t()), "tiles")?, (5, 7 * ROWS as u64 + last));
    assert_eq!(summary(Expr::new(a.max().axis(1)), "row reduction")?, (5, last));
    assert_eq!(a.argmax().axis(0).to_vec(&stream)?[6..8], [0, last]);
    assert_eq!(
        summary(Expr::new(a.reshape((-1, 8))?.max().axis(1)), "short row reduction")?,
        (5, place / 8)
    );
    assert_eq!(summary(a.reshape((-1, 2))? * ones.slice(..2)?, "flat")?, (5, place));
    let short_rows = a.reshape((-1, 512))?;
    let backwards = short_rows.flip(1)?.cummax().axis(1);
    assert_eq!(summary(Expr::new(backwards), "row scan")?, (5 * 8, place + 512 - 15));
    assert_eq!(
        summary(Expr::new(short_rows.cummax().axis(1)), "dense row scan")?,
        (5 * (512 - 7), place)
    );
    assert_eq!(summary(Expr::new(a.cummax().axis(0)), "column scan")?, (5, place));
    assert_eq!(summary(&a * a.max().axis(1).keep_axes(), "resident row")?, (25, place));
    let halves = a.reshape([2, ROWS * COLUMNS / 2])?;
    assert_eq!(summary(Expr::new(halves.cummax().axis(1)), "chained scan")?.1, place);
    let pairs = a.slice((.., Slice::NEW_AXIS))? * ones.broadcast([4, COLUMNS])?;
    assert_eq!(summary(Expr::new(pairs.max().axis(2)), "outer")?, (20, 4 * last));
    assert_eq!(a.reshape(ROWS * COLUMNS)?.take(iota(2) + place, 0).to_vec(&stream)?, [5, 0]);
    Ok(())
}
