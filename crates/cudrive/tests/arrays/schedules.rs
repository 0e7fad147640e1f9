//! Each schedule against `ndarray`, on layouts that make the planner choose it.
//!
//! Each case names the schedule that it expects. Sizes lie beside the limits of packs, tiles and blocks.
//! Cases of one type share their expression, so that they share kernels too.

use std::fmt::Debug;

use cudrive::array::{Array, ArrayOps, ArrayView, Number, Operator, Ordered, Plan, eval_all};
use cudrive::{Complex, Context, Stream, f16};
use cudrive_testkit::{Case, Outcome, cases};
use fastrand::Rng;
use ndarray::{ArrayD, ArrayViewD, Axis};

use crate::fixtures::Lay::{self, *};
use crate::fixtures::{Pair, SMALL, checking_stream, small};

pub fn cases() -> Vec<Case> {
    cases! {
        each: maps, maps_of_other_types, reductions, reductions_of_other_types, scans, resident_rows,
            outer_products, ordered_folds;
    }
}

type Laid = (&'static [usize], Lay);

#[track_caller]
fn expect(plan: Plan, schedules: &[&str], case: impl Debug) {
    assert_eq!(plan.schedules(), schedules, "{case:?}\n{plan}");
}

fn values<T: Clone>(view: ArrayViewD<'_, T>) -> Vec<T> {
    view.iter().cloned().collect()
}

/// Checks the greater of two arrays, in a new array and in place of a copy of the first.
fn check_maps<T: Number + Ordered + PartialOrd>(
    stream: &Stream,
    cases: &[(&str, Laid, Laid)],
    value: fn(&mut Rng) -> T,
) -> Outcome {
    let mut random = Rng::with_seed(21);
    for case @ &(schedule, first, second) in cases {
        let (mut a, b) = (
            Pair::laid(stream, &mut random, first, value)?,
            Pair::laid(stream, &mut random, second, value)?,
        );
        expect(a.ours().maximum(b.ours()).plan(stream.context())?, &[schedule], case);
        let new = a.ours().maximum(b.ours()).to_vec(stream)?;
        let (mut ours, mut theirs) = a.both_mut();
        ours.update(stream, |old| old.maximum(b.ours()))?;
        theirs.zip_mut_with(&b.theirs(), |old, &other| {
            *old = if *old > other { *old } else { other }
        });
        assert!(new == values(theirs.view()), "{case:?}");
        assert!(a.device.to_vec(stream)? == a.host.as_slice().unwrap(), "{case:?}");
    }
    Ok(())
}

fn maps(context: &Context) -> Outcome {
    let cases: &[(&str, Laid, Laid)] = &[
        ("dense", (&[SMALL + 1], RowMajor), (&[], RowMajor)),
        ("general", (&[16, 1024], RowMajor), (&[1024], RowMajor)),
        ("rows", (&[9, 2048], Flipped), (&[2048], RowMajor)),
        ("rows", (&[5, 4092], RowMajor), (&[5, 1], RowMajor)),
        ("rows", (&[9, 2047], Shifted), (&[2047], RowMajor)),
        ("rows", (&[3, 23, 252], RowMajor), (&[3, 1, 252], RowMajor)),
        ("general", (&[1400, 12], RowMajor), (&[12], RowMajor)),
        ("flat", (&[11, 13, 9, 5, 3], Shifted), (&[13, 1, 5, 1], RowMajor)),
        ("flat", (&[3301, 5], RowMajor), (&[5], RowMajor)),
        ("flat", (&[8201, 2], Flipped), (&[8201, 1], RowMajor)),
        ("flat", (&[167, 99], RowMajor), (&[167, 1], RowMajor)),
        ("rows", (&[131, 129], Shifted), (&[131, 1], RowMajor)),
        ("tiles", (&[127, 191], RowMajor), (&[127, 191], ColumnMajor)),
        ("tiles", (&[129, 193], Flipped), (&[129, 193], ColumnMajor)),
        ("flat", (&[2051, 8], RowMajor), (&[2051, 8], ColumnMajor)),
        ("tiles", (&[2051, 9], RowMajor), (&[2051, 9], ColumnMajor)),
        ("tiles", (&[3, 6001], RowMajor), (&[3, 6001], ColumnMajor)),
        ("tiles", (&[3, 9, 7, 13, 9], RowMajor), (&[3, 9, 7, 13, 9], Permuted(&[0, 4, 3, 2, 1]))),
        ("flat", (&[2000, 3, 3], RowMajor), (&[2000, 3, 3], Permuted(&[0, 2, 1]))),
    ];
    check_maps(&checking_stream(context)?, cases, small)
}

fn maps_of_other_types(context: &Context) -> Outcome {
    let stream = checking_stream(context)?;
    let bias = ("general", (&[400, 48][..], RowMajor), (&[48][..], RowMajor));
    let transposed = ("tiles", (&[127, 191][..], RowMajor), (&[127, 191][..], ColumnMajor));
    let odd = ("dense", (&[SMALL + 13][..], RowMajor), (&[SMALL + 13][..], RowMajor));
    let pixels = ("flat", (&[5501, 3][..], RowMajor), (&[3][..], RowMajor));
    check_maps(&stream, &[odd, bias, transposed, pixels], |random| random.u8(..))?;
    check_maps(&stream, &[bias], |random| f16::from_f32(random.f32()))?;
    check_maps(&stream, &[bias, transposed], Rng::f64)?;

    // A complex number need be only as aligned as its parts.
    let parts = stream.upload(&[0.0_f64, 1.0, 2.0, 3.0, 4.0])?;
    let sums = (ArrayView::from(parts.slice(1..)?.reinterpret::<Complex<f64>>()?) + Complex::ONE)
        .to_vec(&stream)?;
    assert_eq!(sums, [Complex::new(2.0, 2.0), Complex::new(4.0, 4.0)]);
    Ok(())
}

/// The lines along these axes, in row-major order.
fn lines<T: Clone>(view: ArrayViewD<'_, T>, axes: &[usize]) -> Vec<Vec<T>> {
    let length: usize = axes.iter().map(|&axis| view.shape()[axis]).product();
    let order: Vec<_> =
        (0..view.ndim()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
    values(view.permuted_axes(order)).chunks(length).map(<[T]>::to_vec).collect()
}

fn first_greatest<T: PartialOrd>(line: &[T]) -> u64 {
    (0..line.len()).fold(0, |best, at| if line[at] > line[best] { at } else { best }) as u64
}

fn reductions(context: &Context) -> Outcome {
    let (stream, mut random) = (checking_stream(context)?, Rng::with_seed(22));
    let cases: &[(&str, Laid, &[usize])] = &[
        ("dense reduction", (&[3, 11_001], RowMajor), &[0, 1]),
        ("row reduction", (&[128, 128], ColumnMajor), &[1]),
        ("short row reduction", (&[2049, 8], RowMajor), &[1]),
        ("row reduction", (&[1367, 12], RowMajor), &[1]),
        ("row reduction", (&[33, 508], Flipped), &[1]),
        ("row reduction", (&[33, 516], RowMajor), &[1]),
        ("row reduction", (&[2, 33_004], RowMajor), &[1]),
        ("short row reduction", (&[3301, 5], RowMajor), &[1]),
        ("short row reduction", (&[4101, 4], Flipped), &[1]),
        ("row reduction", (&[1261, 13], RowMajor), &[1]),
        ("row reduction", (&[87, 191], RowMajor), &[1]),
        ("row reduction", (&[65, 257], Shifted), &[1]),
        ("row reduction", (&[2, 17_001], Shifted), &[1]),
        ("row reduction", (&[7, 5, 9, 53], RowMajor), &[1, 3]),
        ("column reduction", (&[129, 132], RowMajor), &[0]),
        ("column reduction", (&[2100, 20], Flipped), &[0]),
        ("column reduction", (&[132, 129], ColumnMajor), &[1]),
        ("column reduction", (&[9001, 3], RowMajor), &[0]),
        ("column reduction", (&[33, 513], Shifted), &[0]),
        ("column reduction", (&[5, 3, 1101], RowMajor), &[1]),
    ];
    for case @ &(schedule, laid, axes) in cases {
        let pair = Pair::laid(&stream, &mut random, laid, small)?;
        let results = || (pair.ours().sum().axes(axes), pair.ours().argmax().axes(axes));
        expect(Plan::of_all(stream.context(), results())?, &[schedule], case);
        let ((sums, places), lines) = (eval_all(&stream, results())?, lines(pair.theirs(), axes));
        assert!(
            sums.to_vec(&stream)?.into_iter().eq(lines.iter().map(|it| it.iter().sum::<i32>())),
            "{case:?}"
        );
        assert!(
            places.to_vec(&stream)?.into_iter().eq(lines.iter().map(|it| first_greatest(it))),
            "{case:?}"
        );
    }
    Ok(())
}

fn reductions_of_other_types(context: &Context) -> Outcome {
    let (stream, mut random) = (checking_stream(context)?, Rng::with_seed(23));
    for axes in [&[0][..], &[1], &[0, 1]] {
        let laid = (&[67, 272][..], RowMajor);
        let bytes = Pair::laid(&stream, &mut random, laid, |random| random.u8(..))?;
        let places = bytes.ours().argmax().axes(axes).to_vec(&stream)?;
        assert!(
            places.into_iter().eq(lines(bytes.theirs(), axes).iter().map(|it| first_greatest(it)))
        );
        // The mean is far from 0, so a sum of squares would lose the variance.
        let doubles = Pair::laid(&stream, &mut random, laid, |random| 1e9 + random.f64())?;
        let variances = doubles.ours().var().axes(axes).ddof(1).to_vec(&stream)?;
        for (ours, line) in variances.into_iter().zip(lines(doubles.theirs(), axes)) {
            let theirs = (ndarray::Array::from(line) - 1e9).var(1.0);
            assert!((ours / theirs - 1.0).abs() < 1e-5, "{ours} {theirs}");
        }
    }
    Ok(())
}

fn scans(context: &Context) -> Outcome {
    let (stream, mut random) = (checking_stream(context)?, Rng::with_seed(24));
    let cases: &[(&str, Laid, usize)] = &[
        ("dense scan", (&[1, SMALL + 1], RowMajor), 1),
        ("row scan", (&[64, 256], ColumnMajor), 1),
        ("chained scan", (&[63, 257], ColumnMajor), 1),
        ("dense scan", (&[1, 33 * 8192 + 3], RowMajor), 1),
        ("dense row scan", (&[3301, 5], RowMajor), 1),
        ("dense row scan", (&[8201, 2], RowMajor), 1),
        ("dense row scan", (&[71, 233], RowMajor), 1),
        ("dense row scan", (&[17, 1024], RowMajor), 1),
        ("row scan", (&[3301, 5], Flipped), 1),
        ("row scan", (&[17, 1024], Flipped), 1),
        ("row scan", (&[33, 511], Shifted), 1),
        ("chained scan", (&[2, 8196], RowMajor), 1),
        ("chained scan", (&[3, 8192], RowMajor), 1),
        ("chained scan", (&[3, 6145], Shifted), 1),
        ("column scan", (&[129, 132], RowMajor), 0),
        ("column scan", (&[2100, 20], Flipped), 0),
        ("column scan", (&[9001, 3], RowMajor), 0),
        ("column scan", (&[33, 513], Shifted), 0),
        ("column scan", (&[5, 3, 1101], RowMajor), 1),
    ];
    for case @ &(schedule, laid, axis) in cases {
        let pair = Pair::laid(&stream, &mut random, laid, small)?;
        let scan = pair.ours().cumsum().axis(axis);
        expect((&scan).plan(stream.context())?, &[schedule], case);
        let mut theirs = pair.theirs().to_owned();
        theirs.accumulate_axis_inplace(Axis(axis), |before, it| *it += before);
        let is_exclusive = random.bool();
        let (ours, theirs) =
            if is_exclusive { (scan.exclusive(), theirs - pair.theirs()) } else { (scan, theirs) };
        assert!(ours.to_vec(&stream)? == values(theirs.view()), "{case:?} {is_exclusive}");
    }

    // Each line's total overflows, but no result of an exclusive scan does. A pack holds several lines.
    let bytes = Array::full(&stream, [5501, 3], 100_u8)?;
    let before = bytes.cumsum().axis(1).exclusive();
    expect((&before).plan(stream.context())?, &["dense row scan"], "bytes");
    assert!(before.to_vec(&stream)? == [0, 100, 200].repeat(5501));
    Ok(())
}

fn resident_rows(context: &Context) -> Outcome {
    let (stream, mut random) = (checking_stream(context)?, Rng::with_seed(25));
    const RESIDENT: &[&str] = &["resident row"];
    let cases: &[(&[&str], Laid, usize)] = &[
        (RESIDENT, (&[3, 2], RowMajor), 1),
        (RESIDENT, (&[513, 7], RowMajor), 0),
        (RESIDENT, (&[2049, 8], RowMajor), 1),
        (RESIDENT, (&[33, 512], Flipped), 1),
        (RESIDENT, (&[33, 516], RowMajor), 1),
        (RESIDENT, (&[171, 97], Shifted), 1),
        (RESIDENT, (&[11, 1537], Shifted), 1),
        (RESIDENT, (&[43, 385], RowMajor), 1),
        (RESIDENT, (&[13, 1301], RowMajor), 0),
        (RESIDENT, (&[2, 32_768], RowMajor), 1),
        (&["row reduction", "row reduction", "rows"], (&[2, 32_772], RowMajor), 1),
    ];
    for case @ &(schedules, laid, axis) in cases {
        let pair = Pair::laid(&stream, &mut random, laid, small)?;
        let below = pair.ours() - pair.ours().max().axis(axis).keep_axes();
        let ours = &below + (&below).sum().axis(axis).keep_axes();
        expect((&ours).plan(stream.context())?, schedules, case);
        let theirs = pair.theirs();
        let below = &theirs
            - &theirs.fold_axis(Axis(axis), i32::MIN, |a, b| *a.max(b)).insert_axis(Axis(axis));
        let theirs = &below + &below.sum_axis(Axis(axis)).insert_axis(Axis(axis));
        assert!(ours.to_vec(&stream)? == values(theirs.view()), "{case:?}");
    }
    Ok(())
}

fn outer_products(context: &Context) -> Outcome {
    let (stream, mut random) = (checking_stream(context)?, Rng::with_seed(26));
    for case @ [batches, rows, columns, depth] in
        [[1, 65, 63, 17], [1, 33, 130, 16], [2, 257, 9, 9], [1, 5, 515, 9]]
    {
        let mut array =
            |shape: [usize; 4]| ArrayD::from_shape_simple_fn(&shape[..], || small(&mut random));
        let (points, centres) =
            (array([batches, rows, 1, depth]), array([batches, 1, columns, depth]));
        let gaps = &points - &centres;
        let theirs = (&gaps * &gaps).sum_axis(Axis(3));
        let (points, centres) =
            (Array::from_ndarray(&stream, &points)?, Array::from_ndarray(&stream, &centres)?);
        let gaps = &points - &centres;
        let distances = (&gaps * &gaps).sum().axis(-1);
        expect((&distances).plan(stream.context())?, &["outer"], case);
        assert!(distances.clone().to_vec(&stream)? == values(theirs.view()), "{case:?}");
        if rows > 5 {
            let farthest = distances.argmax().axis(-1);
            expect((&farthest).plan(stream.context())?, &["outer"], case);
            let places =
                lines(theirs.view(), &[2]).iter().map(|it| first_greatest(it)).collect::<Vec<_>>();
            assert_eq!(farthest.to_vec(&stream)?, places, "{case:?}");
        }
    }
    Ok(())
}

/// An operator that is not commutative gets its operands in row-major order, however they lie.
fn ordered_folds(context: &Context) -> Outcome {
    let (stream, mut random) = (checking_stream(context)?, Rng::with_seed(27));
    // SAFETY: it touches no memory.
    let last_nonzero = unsafe { Operator::new("b != 0 ? b : a", 0) };
    let last = |line: &Vec<i32>| line.iter().copied().rfind(|&it| it != 0).unwrap_or(0);
    let sparse = |random: &mut Rng| if random.u32(..300) == 0 { small(random) } else { 0 };
    let pair = Pair::laid(&stream, &mut random, (&[2052, 20], ColumnMajor), sparse)?;
    for axes in [&[1][..], &[0, 1]] {
        let ours = pair.ours().reduce(&last_nonzero).axes(axes).to_vec(&stream)?;
        assert!(ours.into_iter().eq(lines(pair.theirs(), axes).iter().map(last)), "{axes:?}");
    }
    let running = pair.ours().scan(&last_nonzero).axis(1).eval(&stream)?;
    let ends = running.slice((.., -1))?.to_vec(&stream)?;
    assert!(ends.into_iter().eq(lines(pair.theirs(), &[1]).iter().map(last)));
    Ok(())
}
