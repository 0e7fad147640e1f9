//! Host code that is run again in a batch gives what it would without one.

use cudrive::array::{Array, ArrayOps, Random};
use cudrive::graph::GraphCache;
use cudrive::{Context, ContextOptions, Grid, Result, Stream};
use cudrive_testkit::{Case, Outcome, cases};

use crate::vectors::kernels;

pub fn cases() -> Vec<Case> {
    cases! {
        each: changing_work_is_followed, others_see_held_work, a_panic_issues_what_was_held;
        gpu: repeated_work_becomes_graphs, a_limit_bounds_the_graphs, a_kernel_may_be_unloaded,
            memory_may_be_freed_between_runs, products_round_alike_in_every_run;
    }
}

struct Solver {
    x: Array<f32>,
    y: Array<f32>,
    random: Random<'static>,
}

impl Solver {
    fn new(stream: &Stream) -> Result<Self> {
        let [x, y] = [1.0, 2.0].map(|it| Array::full(stream, [8, 8], it));
        Ok(Self { x: x?, y: y?, random: Random::new(3) })
    }

    /// Every sum is of small whole numbers, and so is exact in any order.
    fn step(&mut self, stream: &Stream, round: usize) -> Result<()> {
        let Self { x, y, random } = self;
        for _ in 0..70 + 3 * usize::from(round == 5) {
            let product = stream.blas().matmul(&*x, &*y)?;
            let noise = (random.uniform::<f32>([8, 8]) * 4.0).floor();
            let next = ((&product + noise + round as f32) % 13.0).eval(stream)?;
            stream.copy(next.buffer(), x.flat_mut())?;
            y.slice_mut(..1 + round % 3)?.update(stream, |y| (y + 1.0) % 7.0)?;
        }
        if round % 4 == 3 && x.sum().item(stream)? > 300.0 {
            stream.upload_into(&[1.0; 64], y.flat_mut())?;
        }
        if round == 6 {
            std::mem::swap(x, y);
        }
        Ok(())
    }
}

fn changing_work_is_followed(context: &Context) -> Outcome {
    let (stream, mut cache) = (context.stream()?, GraphCache::new());
    let (mut plain, mut batched) = (Solver::new(&stream)?, Solver::new(&stream)?);
    let rounds = if context.device().is_gpu() { 24 } else { 8 };
    (0..rounds).try_for_each(|round| plain.step(&stream, round))?;
    (0..rounds).try_for_each(|round| stream.batch(&mut cache, || batched.step(&stream, round)))?;
    assert_eq!(batched.x.to_vec(&stream)?, plain.x.to_vec(&stream)?);
    assert_eq!(batched.y.to_vec(&stream)?, plain.y.to_vec(&stream)?);
    assert_eq!(cache.replayed_steps() > 2000, context.device().is_gpu(), "{cache:?}");
    Ok(())
}

fn count(stream: &Stream, total: &mut Array<i32>, steps: usize) -> Result<()> {
    (0..steps).try_for_each(|_| total.update(stream, |total| total + 1))
}

fn others_see_held_work(context: &Context) -> Outcome {
    let (stream, other, mut cache) = (context.stream()?, context.stream()?, GraphCache::new());
    let (mut total, mut host) = (Array::<i32>::zeros(&stream, 1)?, context.pinned::<i32>(1)?);
    for round in 0..4 {
        stream.batch(&mut cache, || -> Outcome {
            count(&stream, &mut total, 5)?;
            count(&other, &mut total, 1)?;
            count(&stream, &mut total, 4)?;
            stream.copy(total.buffer(), &mut host)?;
            assert_eq!(host.read()?[0], 15 * round + 10);
            count(&stream, &mut total, 5)?;
            let seen = std::thread::scope(|scope| scope.spawn(|| total.item(&other)).join());
            assert_eq!(seen.unwrap()?, 15 * round + 15);
            Ok(())
        })?;
    }
    Ok(())
}

fn a_panic_issues_what_was_held(context: &Context) -> Outcome {
    let (stream, mut cache) = (context.stream()?, GraphCache::new());
    let mut total = Array::<i32>::zeros(&stream, 1)?;
    let work = || -> Result<()> {
        count(&stream, &mut total, 5)?;
        std::panic::resume_unwind(Box::new(()))
    };
    let batch = std::panic::AssertUnwindSafe(|| stream.batch(&mut cache, work));
    assert!(std::panic::catch_unwind(batch).is_err());
    assert_eq!(total.item(&stream)?, 5);
    Ok(())
}

fn repeated_work_becomes_graphs(context: &Context) -> Outcome {
    let (stream, mut cache) = (context.stream()?, GraphCache::new());
    let mut total = Array::<i32>::zeros(&stream, 1)?;
    for round in 0..4 {
        stream.batch(&mut cache, || count(&stream, &mut total, 600))?;
        assert_eq!(cache.replayed_steps(), 600 * round);
    }
    assert_eq!(total.item(&stream)?, 2400);
    Ok(())
}

fn a_limit_bounds_the_graphs(context: &Context) -> Outcome {
    let (stream, mut cache) = (context.stream()?, GraphCache::new());
    let mut total = Array::<i32>::zeros(&stream, 1)?;
    let mut twice = |cache: &mut GraphCache| {
        (0..2).try_for_each(|_| stream.batch(cache, || count(&stream, &mut total, 1024)))
    };
    twice(&mut cache)?;
    let half = cache.bytes() / 2;
    cache.set_limit(half);
    twice(&mut cache)?;
    assert_eq!((cache.bytes(), cache.replayed_steps()), (half, 2048));
    assert_eq!(total.item(&stream)?, 4096);
    Ok(())
}

fn a_kernel_may_be_unloaded(context: &Context) -> Outcome {
    let (stream, mut cache) = (context.stream()?, GraphCache::new());
    let mut total = stream.zeros::<i32>(1)?;
    for _ in 0..6 {
        let add = kernels(context)?.kernel("add")?;
        // SAFETY: there is an element for each thread.
        let mut launch = |_| unsafe { stream.launch(&add, Grid::new(1, 1), (&mut total, 1)) };
        (0..3).try_for_each(|_| stream.batch(&mut cache, || (0..10).try_for_each(&mut launch)))?;
    }
    assert_eq!((stream.download(&total)?, cache.replayed_steps()), (vec![180], 120));
    Ok(())
}

fn memory_may_be_freed_between_runs(context: &Context) -> Outcome {
    let context = ContextOptions::new().caching(false).open(context.device())?;
    let (stream, mut cache) = (context.stream()?, GraphCache::new());
    for round in 0..8 {
        let [mut input, mut output] = [(); 2].map(|()| context.pinned::<i32>(1 << 20).unwrap());
        let mut values = stream.alloc(1 << 20)?;
        input.write()?.fill(round);
        stream.batch(&mut cache, || {
            stream.copy(&input, &mut values)?;
            stream.fill(values.slice_mut(..1)?, -1)?;
            stream.copy(&values, &mut output)
        })?;
        assert_eq!(output.read()?[..2], [-1, round]);
    }
    Ok(())
}

fn products_round_alike_in_every_run(context: &Context) -> Outcome {
    let (stream, mut random) = (context.stream()?, Random::new(1));
    for [m, k, n] in [[8, 8, 8], [64, 64, 64], [16, 4096, 16], [100, 30, 7], [512, 512, 512]] {
        let [a, b] = [[m, k], [k, n]].map(|it| random.normal::<f32>(it).eval(&stream).unwrap());
        let (mut c, mut cache) = (stream.blas().matmul(&a, &b)?, GraphCache::new());
        let direct = c.to_vec(&stream)?;
        for _ in 0..3 {
            let mut gemm = |_| stream.blas().gemm(1.0, &a, &b, 0.0, &mut c);
            stream.batch(&mut cache, || (0..3).try_for_each(&mut gemm))?;
            assert!(c.to_vec(&stream)? == direct, "{m} × {k} × {n}");
        }
    }
    Ok(())
}
