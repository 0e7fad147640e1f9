//! What is collected for one shape, and what another then gets. Keys stand for kernels, and nothing is
//! compiled. The arrays are on the CPU device, and nothing touches them.

use std::collections::HashSet;

use fastrand::Rng;

use super::{choose, coverage};
use crate::array::cache::{Key, stage_key};
use crate::array::dag::Dag;
use crate::array::layout::Layout;
use crate::array::op::Op;
use crate::array::planner::{Destination, Goal, Stages};
use crate::array::{Array, ArrayOps, ArrayView, Expr, Random, Slice, copy, iota};
use crate::{Device, Result};

type View<'a> = ArrayView<'a, f32>;
/// An expression of two arrays of one shape, which has at least one axis.
type Build = for<'a> fn(View<'a>, View<'a>) -> Dag<'a>;

const ROOM: usize = 1 << 24;

const EXPRESSIONS: &[Build] = &[
    |a, b| (a * b + 1.0).dag,
    |a, b| (a.t().sin() - b.t()).dag,
    |a, b| Expr::new((a * b).sum().axis(-1)).sqrt().dag,
    |a, b| ((a - a.mean().axis(0)) / b.std()).dag,
    |a, b| (a.max().axis(0).sum() + b.max().axis(-1).sum() + a.max()).dag,
    |a, b| (a.softmax(-1) * b.softmax(0)).dag,
    |a, b| (a.cumsum().axis(0) * b).dag,
    |a, _| Expr::<u64>::new(a.argmax().axis(0)).dag,
    |a, b| (a.take(b.argmin().axis(-1), 0) + 1.0).dag,
    |a, _| (a * Random::new(1).uniform::<f32>(a.shape()) + iota(a.shape()).cast::<f32>()).dag,
    |a, b| Expr::new(a).and::<bool>(b.greater(b.mean())).then::<f32>(Op::Keep).dag,
];

fn arrays() -> Result<[Array<f32>; 2]> {
    let stream = Device::cpu().open()?.stream()?;
    Ok([Array::alloc(&stream, ROOM)?, Array::alloc(&stream, ROOM)?])
}

fn shaped<'a>(array: &'a Array<f32>, shape: &[usize]) -> View<'a> {
    array.slice(..shape.iter().product::<usize>()).unwrap().reshape(shape).unwrap()
}

fn with_goal<R>(dag: &Dag<'_>, work: impl FnOnce(Goal<'_>) -> Result<R>) -> Result<R> {
    let layout = Layout::row_major(dag.shape()?);
    match dag.nodes[dag.nodes.len() - 1].op {
        Op::Keep => work(Goal::Selection),
        _ => work(Goal::Arrays(&[Destination { layout: &layout, address: 0 }])),
    }
}

fn collected(dag: &Dag<'_>) -> Result<HashSet<Key>> {
    let mut keys = HashSet::new();
    with_goal(dag, |goal| {
        coverage::for_each_kernel(dag, goal, |dag, stage, variant, _| {
            keys.insert(stage_key(dag, stage, variant));
        })
    })?;
    Ok(keys)
}

/// The plan with these kernels alone, unless they are not enough.
fn planned(dag: &Dag<'_>, keys: &HashSet<Key>, multiprocessors: u32) -> Result<Option<Stages>> {
    let has = |stage: &_, variant: &_| keys.contains(&stage_key(dag, stage, variant));
    let stages = with_goal(dag, |goal| choose(dag, goal, multiprocessors, has))?;
    let runs =
        stages.list.iter().all(|(stage, it)| copy::is_copy(stage) || has(stage, &it.variant));
    Ok(runs.then_some(stages))
}

/// Of one to four axes, and up to 2^40 elements.
fn random_shape(random: &mut Rng) -> Vec<usize> {
    loop {
        let rank = random.usize(1..=4);
        let size = |_| random.choice([1, 1, 2, 3, 32, 129, 1024, 40_000, 1 << 31]).unwrap();
        let shape: Vec<usize> = (0..rank).map(size).collect();
        if shape.iter().fold(1_usize, |a, &b| a.saturating_mul(b)) <= 1 << 40 {
            return shape;
        }
    }
}

/// It is broadcast along the axes that would not fit, and perhaps transposed or reversed.
fn random_view<'a>(random: &mut Rng, array: &'a Array<f32>, shape: &[usize]) -> Result<View<'a>> {
    let mut room = ROOM;
    let mut own = shape.to_vec();
    for size in &mut own {
        *size = if *size > room || random.u8(..8) == 0 { 1 } else { *size };
        room /= *size;
    }
    let view = match random.u8(..3) {
        0 => shaped(array, &own),
        1 => shaped(array, &own).along(-1, Slice::stepping(.., -1))?,
        _ => shaped(array, &Vec::from_iter(own.into_iter().rev())).t(),
    };
    view.broadcast(shape)
}

#[test]
fn the_kernels_of_any_shape_serve_every_other() -> Result<()> {
    let (arrays, mut random) = (arrays()?, Rng::with_seed(14));
    for (number, build) in EXPRESSIONS.iter().enumerate() {
        let example = |random: &mut Rng| -> Result<_> {
            let shape = random_shape(random);
            let a = random_view(random, &arrays[0], &shape)?;
            // The same array twice makes fewer nodes.
            let b = if random.u8(..4) == 0 { a } else { random_view(random, &arrays[1], &shape)? };
            Ok((build(a, b), [a, b].map(|it| (shape.clone(), it.strides().to_vec()))))
        };
        let valid = |random: &mut Rng| loop {
            // Some take more indices than an array can have.
            match example(random) {
                Ok((dag, _)) if dag.shape().is_err() => {}
                other => return other,
            }
        };
        for _ in 0..6 {
            let (dag, first) = valid(&mut random)?;
            let keys = collected(&dag)?;
            for _ in 0..25 {
                let (dag, second) = valid(&mut random)?;
                let plan = planned(&dag, &keys, random.u32(1..200))?;
                assert!(plan.is_some(), "expression {number}: {first:?} and then {second:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_small_test_collects_the_tuned_kernels_of_large_arrays() -> Result<()> {
    let [a, b] = &arrays()?;
    let builds: [Build; 7] = [
        |a, b| (a * b + 1.0).dag,
        |a, b| (a + b.slice(0).unwrap()).dag,
        |a, b| Expr::new((a * b).sum().axis(1)).dag,
        |a, _| Expr::new(a.max().axis(0)).dag,
        |a, _| a.softmax(1).dag,
        |a, _| Expr::new(a.cumsum().axis(1)).dag,
        |a, b| (a.t() + b.reshape([b.shape()[1], b.shape()[0]]).unwrap()).dag,
    ];
    for (number, build) in builds.into_iter().enumerate() {
        let dag = |shape: [usize; 2]| build(shaped(a, &shape), shaped(b, &shape));
        let keys = collected(&dag([4, 768]))?;
        for shape in [[4096, 4096], [16_384, 768], [1001, 1001], [4, 1 << 22]] {
            let plan = planned(&dag(shape), &keys, 132)?.expect("it is covered");
            assert!(!plan.is_fallback, "expression {number} on {shape:?}");
        }
    }
    Ok(())
}

#[test]
fn a_fallback_is_still_fused_up_to_each_fold() -> Result<()> {
    let [a, b] = &arrays()?;
    let dag = |shape: &[usize]| {
        let (a, b) = (shaped(a, shape), shaped(b, shape));
        (a * b - (a + b).sin().sum().axis(0)).dag
    };
    let keys = collected(&dag(&[2]))?;
    let plan = planned(&dag(&[500, 7, 9]), &keys, 132)?.expect("it is covered");
    assert!(plan.is_fallback);
    assert_eq!((plan.list.len(), &plan.temporaries[..]), (2, &[7 * 9 * 4][..]));
    assert!(planned(&shaped(a, &[2]).cos().dag, &keys, 132)?.is_none());
    Ok(())
}
