//! `bincount` and `histogram`.

use cudrive::Context;
use cudrive::ErrorKind::{InvalidInput, ShapeMismatch};
use cudrive::array::{Array, ArrayOps, iota};
use cudrive_testkit::{Case, Outcome, cases, refused};
use fastrand::Rng;

use super::samples::{checked_stream, failed_array, vector};
use crate::fixtures::{Pair, shape};

pub fn cases() -> Vec<Case> {
    cases! {
        each: bincount_counts_and_weighs, samples_on_an_edge_go_to_the_bin_above, bad_bins_are_refused,
            edges_are_rounded_as_the_samples_are, sorted_samples_are_counted;
        gpu: many_samples_are_counted;
    }
}

fn bincount_counts_and_weighs(context: &Context) -> Outcome {
    let (stream, random) = (&checked_stream(context)?, &mut Rng::with_seed(1));
    for round in 0..12 {
        let shape = if round % 3 == 0 { vec![3, 1400] } else { shape(random) };
        let bins = [1, 10, 1024, 1025][round % 4];
        let samples = Pair::new(stream, random, &shape, |it| it.i32(0..bins as i32))?;
        let mut expected = vec![0; bins];
        samples.theirs().for_each(|&bin| expected[bin as usize] += 1);
        assert_eq!(
            samples.ours().bincount(bins).to_vec(stream)?,
            expected,
            "{shape:?} into {bins}"
        );
    }
    let (samples, weights) =
        (vector(stream, &[2, 0, 2], 7)?, vector(stream, &[0.5_f32, 1.0, 2.0], 7)?);
    assert_eq!(samples.bincount(4).to_vec(stream)?, [1, 0, 2, 0]);
    assert_eq!(samples.bincount(3).weights(&weights).repeatable().to_vec(stream)?, [1.0, 0.0, 2.5]);
    Ok(())
}

fn samples_on_an_edge_go_to_the_bin_above(context: &Context) -> Outcome {
    let (stream, random) = (&checked_stream(context)?, &mut Rng::with_seed(2));
    for _ in 0..10 {
        let (bins, low, high) = (random.usize(1..300), -random.f64(), 100.0 * random.f64());
        let step = (high - low) / bins as f64;
        let edges: Vec<_> = (0..bins).map(|bin| bin as f64 * step + low).chain([high]).collect();
        let near = edges.iter().flat_map(|edge| [edge.next_down(), *edge, edge.next_up()]);
        let host: Vec<_> = near.chain([f64::NAN, f64::INFINITY, -0.0]).collect();
        let mut expected = vec![0; bins];
        for sample in host.iter().filter(|it| (low..=high).contains(*it)) {
            expected[edges[..bins].partition_point(|edge| edge <= sample) - 1] += 1;
        }
        let (samples, edges) = (stream.upload(&host)?, stream.upload(&edges)?);
        assert_eq!(samples.histogram(bins, low..=high).to_vec(stream)?, expected);
        assert_eq!(samples.histogram_with_edges(&edges).to_vec(stream)?, expected);
    }
    Ok(())
}

/// Their bins get too few each for shared memory to pay, and neighbours share one, in runs of any length.
fn sorted_samples_are_counted(context: &Context) -> Outcome {
    let (stream, mut random) = (&checked_stream(context)?, Rng::with_seed(5));
    let counts: Vec<u64> =
        (0..2000).map(|bin| random.u64(..if bin % 500 < 100 { 70 } else { 4 })).collect();
    let samples: Vec<_> =
        (0_i32..).zip(&counts).flat_map(|(bin, &count)| vec![bin; count as usize]).collect();
    assert_eq!(stream.upload(&samples)?.bincount(counts.len()).to_vec(stream)?, counts);
    Ok(())
}

fn bad_bins_are_refused(context: &Context) -> Outcome {
    let stream = &context.stream()?;
    refused(
        stream.upload(&[1, 4])?.bincount(4).to_vec(stream),
        InvalidInput,
        &["index 4", "length 4"],
    );
    refused(
        stream.upload(&[1])?.bincount(0).to_vec(stream),
        InvalidInput,
        &["index 1", "length 0"],
    );
    refused(stream.upload(&[1, -1])?.bincount(4).to_vec(stream), InvalidInput, &["no bin for -1"]);
    let samples = stream.upload(&[0.5, 1.5])?;
    for edges in [[0.0, 2.0, 1.0], [0.0, 1.0, f64::NAN]] {
        let edges = stream.upload(&edges)?;
        let (counts, words) = (samples.histogram_with_edges(&edges), &["must ascend", "edge 2"]);
        refused(counts.clone().to_vec(stream), InvalidInput, words);
        refused(counts.weights(1.0_f64).repeatable().to_vec(stream), InvalidInput, words);
    }
    let repeated = stream.upload(&[0.0, 1.0, 1.0, 2.0])?;
    assert_eq!(samples.histogram_with_edges(&repeated).to_vec(stream)?, [1, 0, 1]);
    let failed = failed_array(stream, 1)?;
    for (bins, range) in [
        (0, 0.0..=1.0),
        (2, 1.0..=1.0),
        (2, 1.0..=0.0),
        (2, 0.0..=f64::INFINITY),
        (2, f64::NAN..=1.0),
    ] {
        refused(failed.histogram(bins, range).eval(stream), InvalidInput, &["cannot be split"]);
    }
    refused(
        failed.histogram_with_edges(&failed).eval(stream),
        ShapeMismatch,
        &["two edges", "[1]"],
    );
    refused(failed.histogram(2, 0.0..=1.0).to_vec(stream), InvalidInput, &["index 12345678"]);
    Ok(())
}

/// Up to 100,000 bins are on each side of what any GPU's shared memory holds.
fn many_samples_are_counted(context: &Context) -> Outcome {
    let stream = &context.stream()?;
    for bins in [1, 200, 4096, 12_288, 50_000, 100_000] {
        let each = (1 << 24) / bins;
        let samples: Array<u32> = (iota(bins * each) % bins as u64).cast().eval(stream)?;
        assert_eq!(samples.bincount(bins).to_vec(stream)?, vec![each as u64; bins]);
        let weighted = samples.histogram(bins, 0.0..=bins as f64).weights(1.0_f32);
        assert_eq!(weighted.to_vec(stream)?, vec![each as f32; bins]);
    }
    Ok(())
}

fn edges_are_rounded_as_the_samples_are(context: &Context) -> Outcome {
    let stream = &context.stream()?;
    let samples = Array::from_slice(stream, 2, &[0.3_f32, 0.7])?;
    assert_eq!(samples.histogram(3, 0.0..=0.3).to_vec(stream)?, [0, 0, 1]);
    assert_eq!(samples.histogram(3, 0.7..=1.0).to_vec(stream)?, [1, 0, 0]);
    assert_eq!(samples.histogram(10, 0.0..=1.0).to_vec(stream)?, [0, 0, 0, 1, 0, 0, 0, 1, 0, 0]);
    refused(samples.histogram(100, 1.0..=1.000001).eval(stream), InvalidInput, &["f32"]);
    Ok(())
}
