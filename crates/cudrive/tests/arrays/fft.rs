//! Fourier transforms, against NumPy's recorded values and against plain sums, on random layouts.

use std::f64::consts::TAU;

use cudrive::ErrorKind::{InvalidInput, NotInstalled, Numerical, OutOfMemory, ShapeMismatch};
use cudrive::array::{Array, ArrayOps, ArrayView};
use cudrive::fft::{
    Norm, Real, Sample, fft, fft_in_place, fft2, fftfreq, fftn, fftshift, ifft, ifft_in_place,
    ifft2, ifftshift, irfft, irfft2, irfftn, rfft, rfftfreq, rfftn,
};
use cudrive::graph::GraphCache;
use cudrive::{Complex, Context, ContextOptions, Device, Stream};
use cudrive_testkit::{Case, Outcome, cases, child_on, refused, succeeds};
use fastrand::Rng;
use ndarray::Axis;

use crate::fixtures::checking_stream;
use crate::numbers::{
    C, Host, Number, Scattered, assert_close, download, drawn, recorded, resized, upload,
};

pub fn cases() -> Vec<Case> {
    cases! {
        each: numpys_values, any_layout_in_f32, any_layout_in_f64, broadcast_and_unaligned_views,
            bad_input_is_named, nan_and_statuses_pass_through, graphs_and_batches_keep_their_plans;
        cpu: working_memory_counts_towards_the_limit;
        gpu: large_sizes, tiny_calls_repeat, streams_share_a_plan, a_missing_library_is_named;
        child: without_cufft;
    }
}

fn working_memory_counts_towards_the_limit(context: &Context) -> Outcome {
    let stream = &ContextOptions::new().memory_limit(28 << 20).open(context.device())?.stream()?;
    // It and its spectrum take 8 MiB each, and the signal as complex `f64` takes 32 MiB.
    let x = Array::<f32>::zeros(stream, 1 << 21)?;
    refused(rfft(&x).eval(stream), OutOfMemory, &["32 MiB", "complex `f64`"]);
    assert_eq!(rfft(x.slice(..8)?).eval(stream)?.to_vec(stream)?, [Complex::ZERO; 5]);
    Ok(())
}

fn numpys_values(context: &Context) -> Outcome {
    let stream = &checking_stream(context)?;
    let (x, z) = (upload::<f64>(stream, &recorded("x")), upload::<C>(stream, &recorded("z")));
    for (name, transform) in [
        ("fft", fft(&x)),
        ("ifft2", ifft2(&z)),
        ("fftn", fftn(&z).axes([2, 0]).sizes([5, 1]).norm(Norm::Ortho)),
        ("rfft", rfft(&x).axis(0).size(4).norm(Norm::Forward)),
        ("rfftn", rfftn(&x).axes([1, 0]).sizes([6, 3])),
    ] {
        assert_close(&download(stream, &transform.eval(stream)?), &recorded(name), 1e-13, name);
    }
    for (name, result) in [
        ("irfft", irfft(&z).eval(stream)),
        ("irfftn", irfftn(&z).eval(stream)),
        ("irfft2", irfft2(&z).sizes([4, 5]).eval(stream)),
        ("fftshift", fftshift(stream, &x, [0, 1])),
        ("ifftshift", ifftshift(stream, &x, -1)),
        ("fftfreq", fftfreq(5, 0.1).eval(stream)),
        ("fftfreq_even", fftfreq(4, 1.0).eval(stream)),
        ("rfftfreq", rfftfreq(7, 2.0).eval(stream)),
    ] {
        assert_close(&download(stream, &result?), &recorded(name), 1e-13, name);
    }
    Ok(())
}

/// The transform along one axis, term by term.
fn sums(input: &Host, axis: usize, n: usize, sign: f64) -> Host {
    let mut result = resized(input, axis, n);
    let roots: Vec<_> = (0..n).map(|k| C::cis(sign * TAU * k as f64 / n as f64)).collect();
    for mut line in result.lanes_mut(Axis(axis)) {
        let old = line.to_vec();
        for (k, bin) in line.iter_mut().enumerate() {
            *bin = old.iter().enumerate().map(|(j, it)| it * roots[j * k % n]).sum();
        }
    }
    result
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Forward,
    Inverse,
    ForwardOfReal,
    InPlace,
    FromReal,
    ToReal,
}

#[derive(Debug)]
struct Trial {
    kind: Kind,
    shape: Vec<usize>,
    axes: Vec<usize>,
    sizes: Vec<usize>,
    norm: Norm,
}

impl Trial {
    fn new(random: &mut Rng) -> Self {
        use Kind::*;
        let kind = [Forward, Inverse, ForwardOfReal, InPlace, FromReal, ToReal][random.usize(..6)];
        let rank = random.usize(1..=5);
        let choices: &[usize] = if rank > 2 { &[1, 2, 2, 3, 3] } else { &[1, 2, 7, 8, 12, 31] };
        let size = |random: &mut Rng| choices[random.usize(..choices.len())];
        let shape: Vec<_> = (0..rank).map(|_| size(random)).collect();
        let mut axes = Vec::from_iter(0..rank);
        random.shuffle(&mut axes);
        axes.truncate(random.usize(1..=rank + 1));
        let is_resized = kind != InPlace && random.u8(..3) == 0;
        let sizes =
            axes.iter().map(|&axis| if is_resized { size(random) } else { shape[axis] }).collect();
        Self {
            kind,
            shape,
            axes,
            sizes,
            norm: [Norm::Backward, Norm::Ortho, Norm::Forward][random.usize(..3)],
        }
    }

    fn expected(&self, input: &Host) -> Host {
        let is_inverse = matches!(self.kind, Kind::Inverse | Kind::ToReal);
        let (sign, mut result) = (if is_inverse { 1.0 } else { -1.0 }, input.clone());
        for (&axis, &n) in self.axes.iter().zip(&self.sizes) {
            let is_last = self.axes.last() == Some(&axis);
            if is_last && self.kind == Kind::ToReal {
                // A frequency that has an opposite counts for that too.
                result = resized(&result, axis, n / 2 + 1);
                (1..n.div_ceil(2))
                    .for_each(|k| result.index_axis_mut(Axis(axis), k).mapv_inplace(|it| it * 2.0));
                result = sums(&result, axis, n, sign).mapv(|it| it.re.into());
            } else if is_last && self.kind == Kind::FromReal {
                result = resized(&sums(&result, axis, n, sign), axis, n / 2 + 1);
            } else {
                result = sums(&result, axis, n, sign);
            }
        }
        let count = self.sizes.iter().product::<usize>() as f64;
        let divisor = match (self.norm, is_inverse) {
            (Norm::Ortho, _) => count.sqrt(),
            (Norm::Backward, true) | (Norm::Forward, false) => count,
            _ => 1.0,
        };
        result.mapv(|it| it / divisor)
    }

    fn run<R>(&self, stream: &Stream, random: &mut Rng) -> Outcome
    where
        R: Real<Complex = Complex<R>> + Number,
        Complex<R>: Sample<Complex = Complex<R>> + Number,
    {
        let Self { kind, ref axes, ref sizes, norm, .. } = *self;
        let input =
            drawn(random, &self.shape, !matches!(kind, Kind::ForwardOfReal | Kind::FromReal));
        let (expected, what) = (self.expected(&input), format!("{self:?}"));
        let real = Scattered::<R>::new(stream, random, &input);
        let mut complex = Scattered::<Complex<R>>::new(stream, random, &input);
        let found = match kind {
            Kind::InPlace => {
                fft_in_place(complex.view_mut()).axes(axes).norm(norm).run(stream)?;
                complex.found(stream)
            }
            Kind::ToReal => {
                let mut target = Scattered::<R>::new(stream, random, &expected.mapv(|_| C::ONE));
                irfft(complex.view())
                    .axes(axes)
                    .sizes(sizes)
                    .norm(norm)
                    .eval_into(stream, target.view_mut())?;
                target.found(stream)
            }
            _ => {
                let transform = match kind {
                    Kind::Forward => fft(complex.view()),
                    Kind::Inverse => ifft(complex.view()),
                    Kind::ForwardOfReal => fft(real.view()),
                    _ => rfft(real.view()),
                };
                let mut target = Scattered::new(stream, random, &expected.mapv(|_| C::ONE));
                transform
                    .axes(axes)
                    .sizes(sizes)
                    .norm(norm)
                    .eval_into(stream, target.view_mut())?;
                target.found(stream)
            }
        };
        // The offset keeps a result that should be 0 from having no tolerance.
        assert_close(&(found + 1e-1), &(expected + 1e-1), R::TOLERANCE, &what);
        if kind != Kind::InPlace {
            assert!(
                complex.found(stream) == input
                    && real.found(stream) == input.mapv(|it| it.re.into()),
                "{what}"
            );
        }
        Ok(())
    }
}

fn any_layout_in_f32(context: &Context) -> Outcome {
    let (stream, random) = (checking_stream(context)?, &mut Rng::with_seed(1));
    (0..150).try_for_each(|_| Trial::new(random).run::<f32>(&stream, random))
}

fn any_layout_in_f64(context: &Context) -> Outcome {
    let (stream, random) = (checking_stream(context)?, &mut Rng::with_seed(2));
    (0..100).try_for_each(|_| Trial::new(random).run::<f64>(&stream, random))
}

fn broadcast_and_unaligned_views(context: &Context) -> Outcome {
    let stream = &context.stream()?;
    let row = Array::from_slice(stream, 5, &[9.0_f32, 1.0, 2.0, 3.0, 4.0])?;
    let expected = [(20.0, 0.0), (-4.0, 4.0), (-4.0, 0.0), (-4.0, -4.0), (0.0, 0.0)]
        .map(|(re, im)| Complex::new(re, im));
    assert_eq!(
        fft2(row.slice(1..)?.broadcast([2, 4])?).eval(stream)?.to_vec(stream)?[..5],
        expected
    );
    let pairs = ArrayView::from(row.buffer().slice(1..)?.reinterpret::<Complex<f32>>()?);
    assert_eq!(
        fft(pairs).eval(stream)?.to_vec(stream)?,
        [Complex::new(4.0, 6.0), Complex::new(-2.0, -2.0)]
    );
    assert_eq!(fftn(row.slice(0)?).eval(stream)?.item(stream)?, Complex::new(9.0, 0.0));
    Ok(())
}

fn bad_input_is_named(context: &Context) -> Outcome {
    let stream = &context.stream()?;
    let zeros = |shape: &[usize]| Array::<f32>::zeros(stream, shape).unwrap();
    let (x, mut z) = (zeros(&[2, 7]), Array::<Complex<f32>>::zeros(stream, [2, 4])?);
    refused(fft(&x).eval_into(stream, &mut z), ShapeMismatch, &["[2, 7]", "[2, 4]"]);
    refused(irfft(&z).eval_into(stream, &mut zeros(&[2, 7])), ShapeMismatch, &["[2, 6]", "[2, 7]"]);
    refused(fft(&x).axis(2).eval(stream), ShapeMismatch, &["[2, 7]", "no axis 2"]);
    refused(fft(&x).axes([1, -1]).eval(stream), InvalidInput, &["twice"]);
    refused(fft2(&x).size(4).eval(stream), ShapeMismatch, &["[4]", "[0, 1]"]);
    refused(fft2(&zeros(&[3])).eval(stream), ShapeMismatch, &["2 axes", "[3]"]);
    refused(fft(&zeros(&[])).eval(stream), ShapeMismatch, &["an axis"]);
    refused(rfftn(&zeros(&[])).eval(stream), InvalidInput, &["an axis"]);
    refused(fft(&zeros(&[2, 0])).eval(stream), InvalidInput, &["axis 1", "0 points"]);
    refused(irfft(z.slice((.., ..1))?).eval(stream), InvalidInput, &["0 points"]);
    refused(fft(&x).size(usize::MAX).eval(stream), InvalidInput, &["more elements"]);
    let foreign = Array::<f32>::zeros(&ContextOptions::new().open(Device::cpu())?.stream()?, 4)?;
    refused(rfft(&foreign).eval(stream), InvalidInput, &["another context"]);
    assert_eq!(rfft(&zeros(&[0, 6])).eval(stream)?.shape(), [0, 4]);
    assert_eq!(fft(&zeros(&[0])).size(3).eval(stream)?.to_vec(stream)?, [Complex::ZERO; 3]);
    Ok(())
}

fn nan_and_statuses_pass_through(context: &Context) -> Outcome {
    let stream = &context.stream()?;
    let x = Array::from_slice(stream, [2, 2], &[1.0_f32, f32::NAN, 1.0, 2.0])?;
    let found = rfft(&x).eval(stream)?.to_vec(stream)?;
    assert!(found[..2].iter().all(|it| it.is_nan()) && found[2..] == [3.0.into(), (-1.0).into()]);
    let ignored =
        Array::from_slice(stream, 2, &[Complex::new(3.0_f32, f32::NAN), Complex::new(-1.0, 5.0)])?;
    assert_eq!(irfft(&ignored).eval(stream)?.to_vec(stream)?, [1.0, 2.0]);

    let singular = Array::<f32>::zeros(stream, [2, 2])?;
    let failed = rfft(stream.blas().inv(&singular)?.t()).eval(stream)?;
    refused(irfft(&failed).eval(stream)?.to_vec(stream), Numerical, &["singular"]);
    Ok(())
}

fn graphs_and_batches_keep_their_plans(context: &Context) -> Outcome {
    let (stream, random) = (&context.stream()?, &mut Rng::with_seed(3));
    // cuFFT needs a work area for this prime.
    let (shape, mut cache) = ([2, 4099], GraphCache::new());
    let (mut x, mut y) = (Array::<f32>::zeros(stream, shape)?, Array::<f32>::zeros(stream, shape)?);
    let there_and_back = |stream: &Stream, x: &Array<f32>, y: &mut Array<f32>| {
        let mut spectrum = rfft(x).eval(stream)?;
        fft_in_place(&mut spectrum).axis(0).run(stream)?;
        ifft_in_place(&mut spectrum).axis(0).run(stream)?;
        irfft(&spectrum).size(shape[1]).eval_into(stream, y)
    };
    let graph = context.record(|stream| {
        stream.when(&Array::full(stream, [], true)?, |stream, _| there_and_back(stream, &x, &mut y))
    })?;
    assert_eq!(
        graph.host_driven().is_some(),
        context.device() == Device::cpu(),
        "{:?}",
        graph.host_driven()
    );
    for round in 0..6 {
        // More plans than a context keeps.
        (0..16)
            .try_for_each(|it| fft(x.slice((0, ..2 + 16 * round + it))?).eval(stream).map(drop))?;
        let input = drawn(random, &shape, false);
        x.assign(stream, upload::<f32>(stream, &input))?;
        match round % 5 {
            0 => stream.replay(&graph)?,
            _ => stream.batch(&mut cache, || there_and_back(stream, &x, &mut y))?,
        }
        assert_close(&download(stream, &y), &input, 2e-5, "a round trip");
    }
    Ok(())
}

fn large_sizes(context: &Context) -> Outcome {
    let (stream, random) = (&context.stream()?, &mut Rng::with_seed(4));
    // cuFFT's algorithms for these treat a spectrum that is not Hermitian in several ways.
    for (kind, shape, axes, sizes) in [
        (Kind::ToReal, &[2, 1025][..], &[1][..], &[2048][..]),
        (Kind::ToReal, &[64, 129], &[0, 1], &[64, 256]),
        (Kind::ToReal, &[3, 10, 9, 66], &[1, 2, 3], &[10, 9, 131]),
        (Kind::FromReal, &[3, 1009], &[1], &[1009]),
        (Kind::FromReal, &[2, 127, 64], &[1, 2], &[127, 64]),
        (Kind::Forward, &[257, 33], &[0], &[257]),
        (Kind::InPlace, &[32, 48, 5], &[0, 1], &[32, 48]),
    ] {
        let trial = Trial {
            kind,
            shape: shape.into(),
            axes: axes.into(),
            sizes: sizes.into(),
            norm: Norm::Backward,
        };
        trial.run::<f32>(stream, random)?;
    }
    // The spectrum of an impulse at 1 goes once round the circle.
    let n = 3 << 30;
    let mut x = Array::<Complex<f32>>::zeros(stream, n)?;
    x.slice_mut(1)?.assign(stream, Complex::new(n as f32, 0.0))?;
    ifft_in_place(&mut x).run(stream)?;
    assert!((x.slice(n / 4 * 3)?.item(stream)? + Complex::I).norm() < 1e-4);
    Ok(())
}

fn streams_share_a_plan(context: &Context) -> Outcome {
    let work = |value: f32| -> Outcome {
        let stream = &context.stream()?;
        let mut x = Array::full(stream, 1_000_003, Complex::new(value, 0.0))?;
        for _ in 0..20 {
            fft_in_place(&mut x).run(stream)?;
            ifft_in_place(&mut x).run(stream)?;
        }
        assert!((&x - Complex::new(value, 0.0)).abs().max().item(stream)? < 1e-2);
        Ok(())
    };
    std::thread::scope(|scope| {
        [1.0, 2.0, 3.0].map(|it| scope.spawn(move || work(it))).map(|it| it.join().unwrap())
    })
    .into_iter()
    .collect()
}

/// Far more often than it takes for a call to get a graph, and at times on more arrays than are remembered.
fn tiny_calls_repeat(context: &Context) -> Outcome {
    let work = |arrays: usize| -> Outcome {
        let (stream, mut cache) = (&context.stream()?, GraphCache::new());
        let mut x = Array::<Complex<f32>>::zeros(stream, [2, 60])?;
        let mut spectra =
            (0..arrays).map(|_| Array::zeros(stream, [2, 60])).collect::<Result<Vec<_>, _>>()?;
        for round in 1..150 {
            let value = Complex::new(round as f32, 1.0);
            let mut step = || {
                x.assign(stream, value)?;
                spectra.iter_mut().try_for_each(|it| fft(&x).eval_into(stream, it))?;
                ifft(&spectra[0]).eval_into(stream, &mut x)
            };
            if round % 10 == 0 { stream.batch(&mut cache, step) } else { step() }?;
            for (array, wanted) in [(&x, value), (&spectra[arrays - 1], value * 60.0)] {
                let found = array.to_vec(stream)?[60];
                assert!((found - wanted).norm() < 1e-5 * wanted.norm(), "{found} in round {round}");
            }
        }
        Ok(())
    };
    let run = |counts: [usize; 2]| {
        std::thread::scope(|scope| {
            counts.map(|it| scope.spawn(move || work(it))).map(|it| it.join().unwrap())
        })
    };
    [[1, 3], [2, 40]].into_iter().flat_map(run).collect()
}

fn a_missing_library_is_named(context: &Context) -> Outcome {
    let output = succeeds(child_on(context, without_cufft).env("CUDRIVE_CUFFT", "/nowhere"));
    assert!(output.contains("CUDRIVE_CUFFT") && output.contains("/nowhere"), "{output}");
    Ok(())
}

fn without_cufft() -> Outcome {
    let stream = Context::open()?.stream()?;
    println!(
        "{}",
        refused(rfft(&Array::<f32>::zeros(&stream, 4)?).eval(&stream), NotInstalled, &[])
    );
    Ok(())
}
