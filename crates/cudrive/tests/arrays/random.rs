//! Seeded random numbers.

use cudrive::array::{Array, ArrayOps, Expr, Random};
use cudrive::graph::Parameter;
use cudrive::{Context, ContextOptions, Device, ErrorKind, Result, Stream, f16};
use cudrive_testkit::{Case, Outcome, cases, refused};

pub fn cases() -> Vec<Case> {
    cases! {
        each: the_bits_are_philox, the_distributions_are_right, a_graph_can_change_its_seed,
            graphs_draw_what_the_code_would, draws_that_a_graph_cannot_count_are_refused;
    }
}

fn philox(mut x: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (a, b) = (0xD251_1F53 * u64::from(x[0]), 0xCD9E_8D57 * u64::from(x[2]));
        x = [
            (b >> 32) as u32 ^ x[1] ^ key[0],
            b as u32,
            (a >> 32) as u32 ^ x[3] ^ key[1],
            a as u32,
        ];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    x
}

fn the_bits_are_philox(context: &Context) -> Outcome {
    let stream = context.stream()?;
    // The known answer that comes with the Random123 library.
    assert_eq!(
        Random::new(0).bits(4).to_vec(&stream)?,
        [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]
    );
    let mut random = Random::new(5 << 32 | 9);
    let draw = |number| (0..300).flat_map(move |block| philox([block, 0, number, 0], [9, 5]));
    assert_eq!(random.bits([3, 400]).to_vec(&stream)?, draw(0).collect::<Vec<_>>());
    let floats: Vec<_> = draw(1).map(|bits| (bits >> 8) as f32 / (1 << 24) as f32).collect();
    assert_eq!(random.uniform::<f32>(1200).to_vec(&stream)?, floats);
    let words: Vec<_> = draw(2).map(u64::from).collect();
    let doubles: Vec<_> = words
        .chunks(2)
        .map(|it| ((it[1] << 32 | it[0]) >> 11) as f64 / (1_u64 << 53) as f64)
        .collect();
    assert_eq!(random.uniform::<f64>(600).to_vec(&stream)?, doubles);
    // Broadcasting repeats a draw, as it would an array.
    let column = Array::zeros(&stream, [2, 1])?;
    let repeated = random.bits(2) + &column;
    assert_eq!(repeated.to_vec(&stream)?, draw(3).take(2).collect::<Vec<_>>().repeat(2));
    Ok(())
}

fn the_distributions_are_right(context: &Context) -> Outcome {
    let (stream, mut random) = (context.stream()?, Random::new(1));
    let singles = random.normal::<f32>(100_000).cast::<f64>().to_vec(&stream)?;
    for values in [singles, random.normal::<f64>(100_000).to_vec(&stream)?] {
        let moment = |power| values.iter().map(|value| value.powi(power)).sum::<f64>() / 1e5;
        let neighbours = values.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / 1e5;
        let found = [moment(1), moment(2) - 1.0, (moment(4) - 3.0) / 7.0, neighbours];
        assert!(found.iter().all(|error| error.abs() < 0.015), "{found:?}");
    }
    assert_eq!(random.uniform::<f16>(100_000).max().item(&stream)?, f16::from_f32(2047.0 / 2048.0));
    Ok(())
}

fn a_graph_can_change_its_seed(context: &Context) -> Outcome {
    let (stream, seed) = (context.stream()?, Parameter::new(1));
    let (mut graph, bits) =
        context.record_with(|stream| Random::new(&seed).bits(4).eval(stream))?;
    graph.set(&seed, 2)?;
    stream.replay(&graph)?;
    assert_eq!(bits.to_vec(&stream)?, philox([0; 4], [2, 0]));
    Ok(())
}

type Draws<'a> = dyn FnMut(&Stream, &mut Random<'static>, &mut Array<u32>) -> Result<()> + 'a;

fn mix(stream: &Stream, state: &mut Array<u32>, bits: Expr<'_, u32>) -> Result<()> {
    state.update(stream, |state| state * 31 + bits)
}

/// Runs `body` so many times, on the host or as a loop on the device.
fn repeat(stream: &Stream, passes: i32, mut body: impl FnMut(&Stream) -> Result<()>) -> Result<()> {
    if !stream.is_recording() {
        return (0..passes).try_for_each(|_| body(stream));
    }
    stream.repeat_while(&mut Array::full(stream, [], passes)?, |stream, left| {
        body(stream).and_then(|()| left.update(stream, |left| left - 1))
    })
}

fn graphs_draw_what_the_code_would(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let programs: [&mut Draws<'_>; 6] = [
        &mut |stream, random, state| {
            let (first, _unused, second) = (random.bits(3), random.bits(3), random.bits(3));
            [second, first.clone(), first].into_iter().try_for_each(|it| mix(stream, state, it))
        },
        &mut |stream, random, state| {
            let fixed = random.bits(3);
            repeat(stream, 3, |stream| {
                mix(stream, state, fixed.clone())?;
                repeat(stream, 2, |stream| mix(stream, state, random.bits(3)))
            })
        },
        &mut |stream, _, state| {
            let mut local = Random::new(9);
            mix(stream, state, local.bits(3))?;
            repeat(stream, 3, |stream| {
                mix(stream, state, local.bits(3))?;
                mix(stream, state, Random::new(4).bits(3))
            })?;
            mix(stream, state, local.bits(3))
        },
        &mut |stream, random, state| {
            let mut twin = random.clone();
            mix(stream, state, random.bits(3))?;
            repeat(stream, 2, |stream| mix(stream, state, twin.bits(3)))
        },
        &mut |stream, random, state| {
            repeat(stream, 0, |stream| mix(stream, state, random.bits(3)))?;
            mix(stream, state, random.bits(3))
        },
        &mut |stream, random, state| {
            if !stream.is_recording() {
                return (0..2).try_for_each(|_| mix(stream, state, random.bits(3)));
            }
            let inner = stream.context().record(|stream| mix(stream, state, random.bits(3)))?;
            (0..2).try_for_each(|_| stream.replay(&inner))
        },
    ];
    for (index, program) in programs.into_iter().enumerate() {
        let start = || (Random::new(7), Array::<u32>::zeros(&stream, 3).unwrap());
        let ((mut random, mut direct), (mut again, mut replayed)) = (start(), start());
        assert_eq!(again.bits(3).to_vec(&stream)?, random.bits(3).to_vec(&stream)?);
        let graph = context.record(|stream| program(stream, &mut again, &mut replayed))?;
        for _ in 0..3 {
            let early = (again.bits(3), random.bits(3));
            stream.replay(&graph)?;
            program(&stream, &mut random, &mut direct)?;
            assert_eq!(replayed.to_vec(&stream)?, direct.to_vec(&stream)?, "program {index}");
            assert_eq!(early.0.to_vec(&stream)?, early.1.to_vec(&stream)?, "program {index}");
        }
        let elsewhere = ContextOptions::new().open(Device::cpu())?.stream()?;
        assert_eq!(again.clone().bits(3).to_vec(&elsewhere)?, random.bits(3).to_vec(&stream)?);
    }
    Ok(())
}

fn draws_that_a_graph_cannot_count_are_refused(context: &Context) -> Outcome {
    let mut random = Random::new(1);
    let recorded = context.record(|stream| {
        std::thread::scope(|scope| {
            let local = scope.spawn(|| Random::new(1).bits(3).eval(stream).map(drop));
            local.join().unwrap().unwrap();
            scope.spawn(|| random.bits(3).eval(stream).map(drop)).join().unwrap()
        })
    });
    refused(recorded, ErrorKind::InvalidInput, &["another thread"]);
    let outer = context.stream()?;
    let at_once = context.record(|_| random.bits(3).eval(&outer).map(drop));
    refused(at_once, ErrorKind::InvalidInput, &["do not exist yet"]);
    let other = ContextOptions::new().open(Device::cpu())?;
    let elsewhere = other.record(|stream| random.bits(3).eval(stream).map(drop));
    refused(elsewhere, ErrorKind::InvalidInput, &["a generator for each context"]);
    Ok(())
}
