//! Sums, products and scans of narrow integers: the true result, or an error if that does not fit.

use cudrive::ErrorKind::Numerical;
use cudrive::array::{Array, ArrayOps, Integer, Slice};
use cudrive::{Context, DeviceVec, Result, Stream};
use cudrive_testkit::{Case, Outcome, cases, refused};
use fastrand::Rng;

pub fn cases() -> Vec<Case> {
    cases! {
        each: sums_are_true_or_refused, products_are_true_or_refused, one_line_of_many_is_enough,
            the_error_travels_as_a_status, wrapping_forms_wrap;
    }
}

trait Narrow: Integer + Into<i128> + TryFrom<i128> {}

impl<T: Integer + Into<i128> + TryFrom<i128>> Narrow for T {}

/// The results are the true ones if those all fit, and otherwise an error.
#[track_caller]
fn expect<T: Narrow>(ours: Result<Vec<T>>, truth: &[i128]) {
    match truth.iter().map(|&it| T::try_from(it).ok()).collect::<Option<Vec<_>>>() {
        Some(truth) => assert!(ours.unwrap() == truth),
        None => {
            let fit = format!("does not fit {}", std::any::type_name::<T>());
            refused(ours, Numerical, &[&fit, "`cast`", "wrapping()"]);
        }
    }
}

/// Checks the reduction and both scans of these values, as they are and spread thinly over several
/// tiles, in a dense array and in a strided one.
fn check<T: Narrow>(stream: &Stream, values: &[T], is_product: bool) -> Outcome {
    let identity = i128::from(is_product);
    let step = |total: &mut i128, &value: &T| {
        let value: i128 = value.into();
        *total = if is_product { total.saturating_mul(value) } else { *total + value };
        Some(*total)
    };
    for gap in [1, 9000 / values.len()] {
        let mut host = vec![T::try_from(identity).ok().unwrap(); (values.len() - 1) * gap + 1];
        host.iter_mut().step_by(gap).zip(values).for_each(|(place, value)| *place = *value);
        let totals: Vec<_> =
            [identity].into_iter().chain(host.iter().scan(identity, step)).collect();
        let forwards = Array::from_slice(stream, host.len(), &host)?;
        host.reverse();
        let backwards = Array::from_slice(stream, host.len(), &host)?;
        for view in [forwards.view(), backwards.slice(Slice::stepping(.., -1))?] {
            let (reduction, scan) = if is_product {
                (view.product(), view.cumprod())
            } else {
                (view.sum(), view.cumsum())
            };
            expect(reduction.to_vec(stream), &totals[host.len()..]);
            expect(scan.clone().to_vec(stream), &totals[1..]);
            expect(scan.exclusive().to_vec(stream), &totals[..host.len()]);
        }
    }
    Ok(())
}

fn sums_are_true_or_refused(context: &Context) -> Outcome {
    let (stream, mut random) = (context.stream()?, Rng::with_seed(1));
    let bytes: [&[i8]; 6] =
        [&[100, 100, -100], &[100, 27], &[100, 28], &[-128, 127, 127], &[-128, -1], &[64; 4]];
    bytes.into_iter().try_for_each(|values| check(&stream, values, false))?;
    let (least, most) = (i32::MIN, i32::MAX);
    for _ in 0..12 {
        let values = [(); 4].map(|()| random.choice([least, least + 1, -1, 0, 1, most]).unwrap());
        check(&stream, &values, false)?;
    }
    let words: [&[u32]; 4] = [&[u32::MAX, 0], &[u32::MAX, 1], &[1 << 31; 4], &[1, u32::MAX - 1, 7]];
    words.into_iter().try_for_each(|values| check(&stream, values, false))
}

fn products_are_true_or_refused(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let signed: [&[i32]; 6] = [
        &[1 << 16, -1 << 15],
        &[1 << 16, 1 << 15],
        &[1 << 16, 1 << 15, -1],
        &[i32::MIN; 5],
        &[i32::MAX, i32::MIN, i32::MAX, 0],
        &[0, i32::MAX, i32::MIN, i32::MAX],
    ];
    signed.into_iter().try_for_each(|values| check(&stream, values, true))?;
    let unsigned: [&[u16]; 4] =
        [&[255, 257], &[256, 256], &[256; 16], &[9, 65535, 65535, 65535, 0]];
    unsigned.into_iter().try_for_each(|values| check(&stream, values, true))
}

fn one_line_of_many_is_enough(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let mut table = Array::full(&stream, [3, 3000], 0_i8)?;
    table.slice_mut((.., 2999))?.assign(&stream, 42)?;
    assert_eq!(table.sum().axis(0).to_vec(&stream)?[2998..], [0, 126]);
    assert_eq!(table.cumsum().axis(0).to_vec(&stream)?[8998..], [0, 126]);
    table.slice_mut((2, 2999))?.assign(&stream, 44)?;
    expect(table.sum().axis(0).to_vec(&stream), &[128]);
    expect(table.cumsum().axis(0).to_vec(&stream), &[128]);
    assert_eq!(table.cumsum().axis(0).exclusive().to_vec(&stream)?[8999], 84);
    assert_eq!(table.sum().axis(1).to_vec(&stream)?, [42, 42, 44]);
    assert_eq!(table.slice(..0)?.sum().axis(1).to_vec(&stream)?, []);
    Ok(())
}

fn the_error_travels_as_a_status(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let mut values = DeviceVec::from_buffer(&stream, stream.full(5, 100_i8)?, 2)?;
    let mut sum = values.sum().eval(&stream)?;
    expect((&sum + 1).to_vec(&stream), &[201]);
    // This one passes through a temporary array.
    let mut spread = Array::zeros(&stream, 2)?;
    spread.assign(&stream, values.sum())?;
    expect(spread.to_vec(&stream), &[200]);

    let graph = context.record(|stream| sum.assign(stream, values.sum()))?;
    for len in [1, 3, 0] {
        values.set_len(&stream, len)?;
        stream.replay(&graph)?;
        expect(sum.to_vec(&stream), &[100 * len as i128]);
    }
    Ok(())
}

fn wrapping_forms_wrap(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let bytes = Array::from_slice(&stream, 3, &[200_u8, 100, 3])?;
    assert_eq!(bytes.cumsum().wrapping().to_vec(&stream)?, [200, 44, 47]);
    assert_eq!(bytes.product().wrapping().item(&stream)?, 96);
    Ok(())
}
