//! The cost of guards: each of fifteen kernels beside its plain form, and a tiny launch beside ours without them.

use std::sync::OnceLock;

use anyhow::{Result, ensure};
use cudrive::array::{Array, ArrayOps};
use cudrive::{Args, Buffer, Context, Grid, Source, Stream, f16};

use super::launch::{self, LAUNCHES, LEN, VEC_ADD};
use crate::timing::{Measurement, compare, timed};

const ELEMENTS: usize = 1 << 26;
const ROUNDS: usize = 11;

/// What a pointer is given. Each has [`ELEMENTS`].
#[derive(Clone, Copy)]
enum Input {
    /// Floats from 0 to 1.
    Floats,
    Halves,
    /// Random indices of the others.
    Indices,
    /// 0, 1, 2 and so on.
    Sorted,
}

struct Work {
    name: &'static str,
    grid: Grid,
    /// The kernel's output follows these, and then `n`.
    inputs: &'static [Input],
    n: usize,
}

fn work() -> [Work; 15] {
    use Input::*;
    let (line, square) =
        (Grid::covering(ELEMENTS, 256), |blocks: u32| Grid::new([blocks; 2], [16, 16]));
    let work = |name, grid, inputs: &'static [Input], n| Work { name, grid, inputs, n };
    [
        work("saxpy", line, &[Floats], ELEMENTS),
        work("gather", line, &[Floats, Indices], ELEMENTS),
        work("histogram", line, &[Indices], ELEMENTS),
        work("stencil", Grid::new([256, 1024], [32, 8]), &[Floats], 8192),
        work("total", Grid::new(1056, 256), &[Floats], ELEMENTS),
        work("sparse", Grid::new(ELEMENTS / 4096, 256), &[Floats, Indices, Floats], ELEMENTS / 16),
        work("naive", square(128), &[Floats, Floats], 2048),
        work("tiled", square(64), &[Floats, Floats], 4096),
        work("nbody", Grid::new(256, 256), &[Floats], 65536),
        work("transpose", Grid::new([256, 256], [32, 8]), &[Floats], 8192),
        work("softmax", Grid::new(16384, 256), &[Floats], 4096),
        work("blur", Grid::new([256, 1024], [32, 8]), &[Floats], 8192),
        work("search", Grid::covering(ELEMENTS / 16, 256), &[Sorted, Indices], ELEMENTS),
        work("block_sort", Grid::covering(ELEMENTS / 32, 256), &[Floats], ELEMENTS / 4),
        work("tensor", Grid::new([64, 64], [128, 4]), &[Halves, Halves], 4096),
    ]
}

struct Inputs {
    floats: Array<f32>,
    halves: Array<f16>,
    indices: Buffer<i32>,
    sorted: Buffer<i32>,
}

impl Inputs {
    fn new(stream: &Stream) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(1);
        let floats = Array::from_slice(
            stream,
            [ELEMENTS],
            &Vec::from_iter((0..ELEMENTS).map(|_| random.f32())),
        )?;
        let indices = stream
            .upload(&Vec::from_iter((0..ELEMENTS).map(|_| random.i32(0..ELEMENTS as i32))))?;
        let sorted = stream.upload(&Vec::from_iter(0..ELEMENTS as i32))?;
        Ok(Self { halves: floats.cast::<f16>().eval(stream)?, floats, indices, sorted })
    }

    fn args<'a>(&'a self, work: &Work, output: &'a mut Array<f32>) -> Result<Args<'a>> {
        let mut args = Args::new();
        for input in work.inputs {
            match input {
                Input::Floats => args.push(&self.floats),
                Input::Halves => args.push(&self.halves),
                Input::Indices => args.push(&self.indices),
                Input::Sorted => args.push(&self.sorted),
            };
        }
        // Counts this small are floats too, and compare as they do.
        match work.name {
            "histogram" => args.push(output.flat_mut().reinterpret::<i32>()?),
            _ => args.push(output),
        };
        args.push(work.n);
        Ok(args)
    }
}

fn measure_each(context: &Context) -> Result<Vec<Measurement>> {
    let (module, stream) =
        (context.compile(&Source::new(include_str!("kernels.cu")))?, context.stream()?);
    let inputs = Inputs::new(&stream)?;
    let measure = |work: &Work| {
        let (guarded, zeros) =
            (module.guarded_kernel(work.name)?, || Array::<f32>::zeros(&stream, [ELEMENTS]));
        let (plain, mut ours, mut theirs) = (guarded.unguarded(), zeros()?, zeros()?);
        let (for_guarded, for_plain) =
            (inputs.args(work, &mut ours)?, inputs.args(work, &mut theirs)?);
        let seconds = |launch: &dyn Fn() -> cudrive::Result<()>| {
            launch()?;
            Ok(stream.time(launch)?.1.as_secs_f64())
        };
        // SAFETY: each kernel keeps within `ELEMENTS` of each array, as the guarded launch before it shows.
        let unguarded = || unsafe { stream.launch(plain, work.grid, &for_plain) };
        let times = compare(
            ROUNDS,
            [&mut || seconds(&|| stream.run(&guarded, work.grid, &for_guarded)), &mut || {
                seconds(&unguarded)
            }],
        )?;
        drop((for_guarded, for_plain));
        // Only the order of `total`'s atomics varies.
        let tolerance = if work.name == "total" { 1e-3 } else { 0.0 };
        let differs =
            (&ours - &theirs).abs().greater(theirs.abs() * tolerance).any().eval(&stream)?;
        ensure!(!differs.item(&stream)?, "`{}` gives another result with guards", work.name);
        let registers = [guarded.registers(), plain.registers()].map(Option::unwrap_or_default);
        Ok(times
            .shown(&format!("{}, with {} registers for {}", work.name, registers[0], registers[1])))
    };
    work().iter().map(measure).collect()
}

/// Both rows come from one set of timings.
fn each(context: &Context) -> Result<&'static [Measurement]> {
    static TIMES: OnceLock<Vec<Measurement>> = OnceLock::new();
    if TIMES.get().is_none() {
        let _ = TIMES.set(measure_each(context)?);
    }
    Ok(TIMES.get().map_or(&[], Vec::as_slice))
}

pub fn mean(context: &Context) -> Result<Measurement> {
    let times = each(context)?;
    let mean = |side: fn(&Measurement) -> f64| {
        (times.iter().map(|it| side(it).ln()).sum::<f64>() / times.len() as f64).exp()
    };
    Ok(Measurement::of_two(mean(|it| it.ours), mean(|it| it.baseline)))
}

pub fn worst(context: &Context) -> Result<Measurement> {
    Ok(each(context)?.iter().copied().reduce(Measurement::worse).expect("there are kernels"))
}

pub fn launch(context: &Context) -> Result<Measurement> {
    let stream = context.stream()?;
    let (mut plain, guarded) = (
        launch::Ours::new(&stream)?,
        context.compile(&Source::new(VEC_ADD))?.guarded_kernel("vecAdd")?,
    );
    let (xs, ys, mut sums) =
        (stream.full(LEN, 1.0_f32)?, stream.full(LEN, 2.0_f32)?, stream.zeros::<f32>(LEN)?);
    let round = || {
        (0..LAUNCHES).try_for_each(|_| {
            stream.run(&guarded, Grid::new(1, LEN), (&xs, &ys, &mut sums, LEN as i32))
        })?;
        Ok(stream.synchronize()?)
    };
    let times = compare(launch::ROUNDS, [&mut timed(round), &mut timed(|| plain.round(&stream))])?;
    plain.check(&stream)?;
    launch::check(&stream.download(&sums)?).map(|()| times.per(LAUNCHES))
}
