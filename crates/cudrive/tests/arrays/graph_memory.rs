//! A recording shares its temporaries' memory, which no result may show.

use cudrive::array::{Array, ArrayOps};
use cudrive::{Context, ContextOptions, DeviceVec, Grid, Result, Stream};
use cudrive_testkit::{Case, Outcome, cases};

use crate::vectors::kernels;

pub fn cases() -> Vec<Case> {
    cases! {
        each: a_transformer_holds_about_what_it_does_when_run, growing_temporaries_stay_bounded,
            what_is_put_in_from_outside_is_kept, a_loop_keeps_what_it_reads, a_result_outlasts_runs_that_skip_its_body,
            an_included_graph_erases_no_status,
            a_temporarys_status_does_not_outlast_its_replay, random_programs_agree_with_direct_runs;
    }
}

fn in_use(context: &Context) -> Result<usize> {
    context.memory_usage().map(|usage| usage.in_use())
}

type Model = fn(&Stream, &Array<f32>, &mut dyn FnMut()) -> Result<Array<f32>>;

/// How many times as much memory the model holds as a graph as it does at its peak when it is run.
fn growth(context: &Context, model: Model) -> Outcome<f64> {
    let context = ContextOptions::new().caching(true).open(context.device())?;
    let stream = context.stream()?;
    let input = Array::full(&stream, [64, 64], 0.01)?;
    // A BLAS workspace belongs to a stream, and a graph has one too.
    let before = in_use(&context)?;
    drop(stream.blas().matmul(&input, &input)?);
    let (base, mut peak) = (in_use(&context)?, 0);
    let direct = model(&stream, &input, &mut || peak = peak.max(in_use(&context).unwrap()))?;
    let expected = direct.to_vec(&stream)?;
    drop(direct);
    let (graph, output) = context.record_with(|stream| {
        drop(stream.blas().matmul(&input, &input)?);
        model(stream, &input, &mut || ())
    })?;
    for _ in 0..2 {
        stream.replay(&graph)?;
        let found = output.to_vec(&stream)?;
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-4 * b.abs()));
    }
    let held = in_use(&context)? - base - (base - before);
    drop((graph, output));
    assert_eq!(in_use(&context)?, base);
    Ok(held as f64 / (peak - base) as f64)
}

fn a_transformer_holds_about_what_it_does_when_run(context: &Context) -> Outcome {
    let growth = growth(context, |stream, weights, look| {
        let (blas, tokens) = (stream.blas(), 96);
        let (up, mut x) =
            (Array::full(stream, [64, 256], 0.01)?, Array::full(stream, [tokens, 64], 1.0)?);
        let normal = |x: &Array<f32>| (x / &x.sum().axis(1).keep_axes().eval(stream)?).eval(stream);
        for _ in 0..12 {
            let h = normal(&x)?;
            let [q, k, v] = [(); 3].map(|()| blas.matmul(&h, weights).unwrap());
            let scores = normal(&blas.matmul(&q, k.t())?)?;
            let mixed = blas.matmul(&blas.matmul(&scores, &v)?, weights)?;
            x = (&x + &mixed).eval(stream)?;
            let hidden = blas.matmul(&normal(&x)?, &up)?;
            let active = (&hidden + &hidden).eval(stream)?;
            look();
            x = (&x + &blas.matmul(&active, up.t())?).eval(stream)?;
        }
        Ok(x)
    })?;
    assert!(growth <= 1.5, "{growth}");
    Ok(())
}

fn growing_temporaries_stay_bounded(context: &Context) -> Outcome {
    let growth = growth(context, |stream, _, look| {
        let mut total = Array::zeros(stream, [])?;
        for step in 1..=100 {
            let ones = Array::full(stream, 500 * step, 1.0)?;
            total = (&total + &ones.sum().eval(stream)?).eval(stream)?;
            look();
        }
        Ok(total)
    })?;
    // With no sharing it would be 50.
    assert!(growth <= 3.0, "{growth}");
    Ok(())
}

fn scribble(stream: &Stream) -> Result<()> {
    stream.full(4, -1).map(drop)
}

fn what_is_put_in_from_outside_is_kept(context: &Context) -> Outcome {
    let (outer, add) = (context.stream()?, kernels(context)?.kernel("add")?);
    let (graph, [mut input, sum]) = context.record_with(|stream| {
        scribble(stream)?;
        let mut count = Array::<i32>::alloc(stream, 4)?;
        count.assign(&outer, 100)?;
        scribble(stream)?;
        let input = Array::<i32>::alloc(stream, 4)?;
        // SAFETY: there is an element for each thread.
        unsafe { stream.launch(&add, Grid::new(1, 4), (&mut count, 100)) }?;
        let sum = (&input + &count).eval(stream)?;
        drop(count);
        scribble(stream).map(|()| [input, sum])
    })?;
    input.assign(&outer, 7)?;
    for expected in [207, 307] {
        outer.replay(&graph)?;
        assert_eq!((sum.to_vec(&outer)?, input.to_vec(&outer)?), (vec![expected; 4], vec![7; 4]));
    }

    let (mut input, mut is_first) = (None, Array::full(&outer, [], true)?);
    let graph = context.record(|stream| {
        stream.branch(&is_first, |stream, is_first| {
            scribble(stream)?;
            input = (!is_first).then(|| stream.alloc::<i32>(4)).transpose()?;
            Ok(())
        })
    })?;
    let mut input = input.unwrap();
    outer.fill(&mut input, 9)?;
    for arm in [true, false] {
        is_first.assign(&outer, arm)?;
        outer.replay(&graph)?;
        assert_eq!(outer.download(&input)?, [9; 4]);
    }
    Ok(())
}

fn a_loop_keeps_what_it_reads(context: &Context) -> Outcome {
    let (graph, total) = context.record_with(|stream| {
        let (mut total, step) = (Array::<i32>::zeros(stream, 4)?, Array::full(stream, 4, 5)?);
        stream.repeat_while(&mut Array::full(stream, [], 3)?, |stream, left| {
            total.update(stream, |total| total + &step)?;
            drop(step);
            scribble(stream)?;
            left.update(stream, |left| left - 1)
        })?;
        Ok(total)
    })?;
    let stream = context.stream()?;
    stream.replay(&graph)?;
    assert_eq!(total.to_vec(&stream)?, [15; 4]);
    Ok(())
}

fn a_temporarys_status_does_not_outlast_its_replay(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let mut values = Array::full(&stream, 4, 1_i32)?;
    let (graph, sum) = context.record_with(|stream| {
        let mut kept = DeviceVec::with_capacity(stream, 2)?;
        values.select(values.greater(0)).eval_into(stream, &mut kept)?;
        kept.sum().eval(stream)
    })?;
    stream.replay(&graph)?;
    assert_eq!(sum.item(&stream).unwrap_err().needed_capacity(), Some(4));
    values.slice_mut(1..)?.assign(&stream, 0)?;
    stream.replay(&graph)?;
    assert_eq!(sum.item(&stream)?, 1);
    Ok(())
}

/// Makes, combines and drops arrays of many sizes. A loop is one on the device if `is_recorded`.
fn churn(
    stream: &Stream,
    seed: u64,
    depth: u32,
    total: &mut Array<i64>,
    is_recorded: bool,
) -> Result<Vec<Array<i64>>> {
    let (mut random, mut live) = (fastrand::Rng::with_seed(seed), Vec::<Array<i64>>::new());
    for _ in 0..24 {
        let index = random.usize(..live.len().max(1));
        match random.u32(..6) {
            0 | 1 => live.push(Array::full(stream, random.usize(1..300), random.i64(..))?),
            2 if !live.is_empty() => live.push((&live[index] * 3 + &*total).eval(stream)?),
            3 if !live.is_empty() => {
                let sum = live.swap_remove(index).sum().eval(stream)?;
                total.update(stream, |total| total * 3 + &sum)?;
            }
            4 if depth > 0 => {
                let (seed, passes) = (random.u64(..), random.i64(1..3));
                let mut body =
                    |stream: &Stream| churn(stream, seed, depth - 1, total, is_recorded).map(drop);
                match is_recorded {
                    false => (0..passes).try_for_each(|_| body(stream))?,
                    true => stream.repeat_while(
                        &mut Array::full(stream, [], passes)?,
                        |stream, left| {
                            body(stream).and_then(|()| left.update(stream, |left| left - 1))
                        },
                    )?,
                }
            }
            _ => {}
        }
    }
    Ok(live)
}

fn random_programs_agree_with_direct_runs(context: &Context) -> Outcome {
    let stream = context.stream()?;
    for seed in 0..8 {
        let [mut direct, mut replayed] = [(); 2].map(|()| Array::zeros(&stream, []).unwrap());
        let (graph, results) =
            context.record_with(|stream| churn(stream, seed, 2, &mut replayed, true))?;
        for _ in 0..2 {
            stream.replay(&graph)?;
            for (found, expected) in
                results.iter().zip(churn(&stream, seed, 2, &mut direct, false)?)
            {
                assert_eq!(found.to_vec(&stream)?, expected.to_vec(&stream)?, "seed {seed}");
            }
            assert_eq!(replayed.item(&stream)?, direct.item(&stream)?, "seed {seed}");
        }
    }
    Ok(())
}

fn a_result_outlasts_runs_that_skip_its_body(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let (mut left, mut kept) = (Array::full(&stream, [], 3)?, None);
    stream.repeat_while(&mut left, |stream, left| {
        let is_first = left.equal(3).eval(stream)?;
        scribble(stream)?;
        stream.when(&is_first, |stream, _| stream.full(4, 7).map(|new| kept = Some(new)))?;
        left.update(stream, |left| left - 1)
    })?;
    assert_eq!(stream.download(&kept.take().unwrap())?, [7; 4]);

    let graph = context.record(|stream| {
        stream.branch(&left, |stream, is_set| match is_set {
            true => scribble(stream),
            false => stream.full(4, 8).map(|new| kept = Some(new)),
        })
    })?;
    for flag in [0, 1] {
        left.assign(&stream, flag)?;
        stream.replay(&graph)?;
        assert_eq!(stream.download(kept.as_ref().unwrap())?, [8; 4]);
    }
    Ok(())
}

fn an_included_graph_erases_no_status(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let (mut values, mut last) = (Array::full(&stream, 4, i32::MAX)?, Array::zeros(&stream, [])?);
    let (inner, sum) = context.record_with(|stream| values.sum().eval(stream)?.eval(stream))?;
    let reads_first =
        context.record(|stream| last.assign(stream, &sum).and(stream.replay(&inner)))?;
    let mut flag = Array::full(&stream, [], false)?;
    let may_skip =
        context.record(|stream| stream.when(&flag, |stream, _| stream.replay(&inner)))?;
    stream.replay(&inner)?;
    values.assign(&stream, 1)?;
    stream.replay(&may_skip)?;
    assert!(sum.item(&stream).is_err());
    stream.replay(&reads_first)?;
    assert!(last.item(&stream).is_err());

    // The temporary within `inner` has a status too, which only a replay can clear.
    let mut sum = sum;
    values.assign(&stream, i32::MAX)?;
    stream.replay(&inner)?;
    values.assign(&stream, 1)?;
    sum.assign(&stream, 0)?;
    flag.assign(&stream, true)?;
    stream.replay(&may_skip)?;
    assert_eq!(sum.item(&stream)?, 4);
    Ok(())
}
