//! BLAS inside a kernel, and kernels that launch kernels.

use cudrive::array::{Array, ArrayOps, Float};
use cudrive::{Context, ContextOptions, Device, Grid, Source};
use cudrive_testkit::{Case, Outcome, cases};
use fastrand::Rng;
use ndarray::{Array2, ArrayViewD, Axis, Ix2};

use crate::fixtures::Pair;

pub fn cases() -> Vec<Case> {
    cases! {
        each: warps_in_f32, blocks_in_f32, warps_in_f64, blocks_in_f64, a_norm_does_not_overflow,
            long_sums_stay_accurate, kernels_launch_kernels;
        host: the_routines_have_no_races;
    }
}

fn kernel(context: &Context, element: &str, team: &str) -> Outcome<cudrive::Kernel> {
    let name = format!("run<{element}, cudrive::blas::{team}>");
    let source = Source::new(include_str!("sources/in_kernel.cu")).instantiate(&name);
    Ok(context.compile(&source)?.kernel(&name)?)
}

fn matrix<T: Copy + Into<f64>>(stack: &ArrayViewD<'_, T>, index: usize) -> Array2<f64> {
    stack.index_axis(Axis(0), index).into_dimensionality::<Ix2>().unwrap().mapv(T::into)
}

fn check<T: Float + From<f32> + Into<f64>>(
    context: &Context,
    element: &str,
    team: &str,
    rounds: usize,
) -> Outcome {
    let (stream, kernel, mut random) =
        (context.stream()?, kernel(context, element, team)?, Rng::with_seed(10));
    for round in 0..rounds {
        let routine = round % 7;
        let sizes = if routine < 2 && round % 3 != 0 { [4, 8, 32, 64] } else { [2, 3, 12, 37] };
        let [m, n, mut k] = [0; 3].map(|_| sizes[random.usize(..4)]);
        k = if routine >= 5 { m } else { k };
        let value = |random: &mut Rng| T::from(random.i8(-4..4) as f32 / 64.0 + 1.0 / 128.0);
        let [mut a, b, mut c] = [[m, k], [k, n], [m, n]].map(|[rows, columns]| {
            let mut pair = Pair::new(&stream, &mut random, &[2, rows, columns], value).unwrap();
            // Only plain matrices take the quick way.
            while routine < 2 && round % 3 == 1 && pair.ours().flat().is_err() {
                pair = Pair::new(&stream, &mut random, &[2, rows, columns], value).unwrap();
            }
            pair
        });
        for index in (0..2).filter(|_| routine >= 5) {
            let (ours, mut theirs) = a.both_mut();
            ours.into_slice(index)?.diagonal()?.assign(&stream, T::from(2.0))?;
            theirs.index_axis_mut(Axis(0), index).diag_mut().fill(T::from(2.0));
        }
        if routine == 1 {
            c.both_mut().0.assign(&stream, T::from(f32::NAN))?;
        }
        let block = [(1, 1), (32, 1), (10, 7), (32, 4)][random.usize(..4)];
        let grid = if team == "Warp" { Grid::new(1, (16, 4)) } else { Grid::new(2, block) };
        let args = (routine, a.ours().strided()?, b.ours().strided()?, c.both_mut().0.strided()?);
        // SAFETY: there is a matrix of each stack for each team.
        unsafe { stream.launch(&kernel, grid, args) }?;

        let found = c.ours().to_ndarray(&stream)?;
        for index in 0..2 {
            let [a, b, old, mut found] =
                [a.theirs(), b.theirs(), c.theirs(), found.view()].map(|it| matrix(&it, index));
            let mut expected = old.clone();
            match routine {
                0 => expected = 2.0 * a.dot(&b) - old,
                1 => expected = a.dot(&b),
                2 => expected.column_mut(0).assign(&(2.0 * a.dot(&b.column(0)) - old.column(0))),
                3 => expected.column_mut(0).scaled_add(3.0, &a.column(0)),
                4 => {
                    (expected[[0, 0]], expected[[1, 0]]) =
                        (a.row(0).dot(&b.column(0)), a.row(0).dot(&a.row(0)).sqrt())
                }
                5 => {
                    (found, expected) = (
                        Array2::from_shape_fn((m, m), |(i, j)| a[[i, j]] * f64::from(j <= i))
                            .dot(&found),
                        2.0 * old,
                    )
                }
                _ => {
                    found = (Array2::from_shape_fn((m, m), |(i, j)| a[[i, j]] * f64::from(j > i))
                        + Array2::<f64>::eye(m))
                    .dot(&found)
                }
            }
            let tolerance = if element == "float" { 1e-6 } else { 1e-14 };
            assert!(
                (found - expected).iter().all(|error| error.abs() < tolerance),
                "round {round}: {m} {n} {k}"
            );
        }
    }
    Ok(())
}

fn warps_in_f32(context: &Context) -> Outcome {
    check::<f32>(context, "float", "Warp", 84)
}

fn blocks_in_f32(context: &Context) -> Outcome {
    check::<f32>(context, "float", "Block", 84)
}

fn warps_in_f64(context: &Context) -> Outcome {
    check::<f64>(context, "double", "Warp", 21)
}

fn blocks_in_f64(context: &Context) -> Outcome {
    check::<f64>(context, "double", "Block", 21)
}

fn the_routines_have_no_races() -> Outcome {
    check::<f32>(
        &ContextOptions::new().check_kernels(true).open(Device::cpu())?,
        "float",
        "Block",
        28,
    )
}

fn a_norm_does_not_overflow(context: &Context) -> Outcome {
    let (stream, kernel) = (context.stream()?, kernel(context, "float", "Warp")?);
    for (scale, expected) in
        [(2e30, 1e31), (2e-30, 1e-29), (0.0, 0.0), (f32::INFINITY, f32::INFINITY)]
    {
        let a = (&Array::from_slice(&stream, [1, 1, 2], &[3.0, 4.0])? * scale).eval(&stream)?;
        let mut c = Array::<f32>::zeros(&stream, [1, 2, 1])?;
        let args =
            (4, a.view().strided()?, a.reshape([1, 2, 1])?.strided()?, c.view_mut().strided()?);
        // SAFETY: there is a matrix of each stack for the one warp.
        unsafe { stream.launch(&kernel, Grid::new(1, 32), args) }?;
        let norm = c.to_vec(&stream)?[1];
        assert!(norm == expected || (norm / expected - 1.0).abs() < 1e-6, "{norm}");
    }
    Ok(())
}

fn long_sums_stay_accurate(context: &Context) -> Outcome {
    let (stream, kernel) = (context.stream()?, kernel(context, "float", "Block")?);
    // `gemm` takes each of these lengths in another way.
    for k in [40_000, 40_001, 270_000] {
        let (a, b) =
            (Array::full(&stream, [1, 4, k], 0.1_f32)?, Array::full(&stream, [1, k, 4], 1.0_f32)?);
        let run = |routine: i32| -> Outcome<Vec<f32>> {
            let mut c = Array::full(&stream, [1, 4, 4], 0.1 * k as f32)?;
            let args = (routine, a.view().strided()?, b.view().strided()?, c.view_mut().strided()?);
            // SAFETY: there is a matrix of each stack for the one block.
            unsafe {
                stream.launch(&kernel, Grid::new(1, if routine == 0 { 16 } else { 2 }), args)
            }?;
            Ok(c.to_vec(&stream)?)
        };
        let (gemm, gemv, dot) = (run(0)?, run(2)?, run(4)?);
        for sum in gemm.into_iter().chain([gemv[12], dot[0], 10.0 * dot[4] * dot[4]]) {
            assert!((sum / (0.1 * k as f32) - 1.0).abs() < 3e-5, "{sum} for {k} tenths");
        }
    }
    Ok(())
}

fn kernels_launch_kernels(context: &Context) -> Outcome {
    let parent =
        context.compile(&Source::new(include_str!("sources/children.cu")))?.kernel("parent")?;
    let stream = context.stream()?;
    let (mut values, count, mut sum) =
        (stream.upload(&[1, 2, 3, 4])?, stream.upload(&[3])?, stream.upload(&[0])?);
    // SAFETY: the children stay below the count.
    let mut launch = |stream: &cudrive::Stream| unsafe {
        stream.launch(&parent, Grid::new(1, 1), (&mut values, &count, &mut sum))
    };
    launch(&stream)?;
    stream.replay(&context.record(launch)?)?;
    assert_eq!(
        (stream.download(&values)?, stream.download(&sum)?),
        (vec![1, 16, 81, 4], vec![14 + 98])
    );
    Ok(())
}
