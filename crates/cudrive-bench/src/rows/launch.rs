//! The cost of a launch: many tiny kernels with four arguments on one stream, then a wait.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, CudaStream};
use cudarc::driver::{LaunchArgs, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use cudrive::{Buffer, Context, Grid, Kernel, Source, Stream};

use crate::bare::{self, Driver, Memory};
use crate::timing::{Measurement, Side, compare, timed};

pub const VEC_ADD: &str = include_str!("../../../cudrive/examples/vec_add.cu");
pub const LEN: usize = 32;
pub const LAUNCHES: usize = 5_000;
pub const ROUNDS: usize = 61;

pub fn check(sums: &[f32]) -> Result<()> {
    ensure!(!sums.is_empty() && sums.iter().all(|&sum| sum == 3.0), "the sums are wrong");
    Ok(())
}

/// One block adds two vectors, through cudrive.
pub struct Ours {
    kernel: Kernel,
    xs: Buffer<f32>,
    ys: Buffer<f32>,
    sums: Buffer<f32>,
}

impl Ours {
    pub fn new(stream: &Stream) -> Result<Self> {
        let kernel = stream.context().compile(&Source::new(VEC_ADD))?.kernel("vecAdd")?;
        let (xs, ys, sums) = (stream.full(LEN, 1.0)?, stream.full(LEN, 2.0)?, stream.zeros(LEN)?);
        Ok(Self { kernel, xs, ys, sums })
    }

    pub fn launch(&mut self, stream: &Stream, count: usize) -> cudrive::Result<()> {
        let len = self.xs.len();
        for _ in 0..count {
            let args = (&self.xs, &self.ys, &mut self.sums, len as i32);
            // SAFETY: the kernel touches only the first `len` elements, and each buffer has that many.
            unsafe { stream.launch(&self.kernel, Grid::new(1, len), args) }?;
        }
        Ok(())
    }

    pub fn round(&mut self, stream: &Stream) -> Result<()> {
        self.launch(stream, LAUNCHES)?;
        Ok(stream.synchronize()?)
    }

    pub fn check(&self, stream: &Stream) -> Result<()> {
        check(&stream.download(&self.sums)?)
    }
}

/// The same through `cuLaunchKernel`.
pub struct Bare<'a> {
    kernel: bare::Kernel<'a>,
    xs: Memory<'a, f32>,
    ys: Memory<'a, f32>,
    sums: Memory<'a, f32>,
    len: u32,
}

impl<'a> Bare<'a> {
    pub fn new(stream: &bare::Stream<'a>, len: usize) -> Result<Self> {
        let kernel = bare::Kernel::compile(stream.driver, VEC_ADD, c"vecAdd")?;
        let full = |value| Memory::of(stream, &vec![value; len]);
        Ok(Self { kernel, xs: full(1.0)?, ys: full(2.0)?, sums: full(0.0)?, len: len.try_into()? })
    }

    pub fn launch(&self, stream: &bare::Stream<'_>, count: usize) -> Result<()> {
        let args = [self.xs.address(), self.ys.address(), self.sums.address(), self.len.into()];
        // SAFETY: these are `vecAdd`'s four parameters. It touches only the first `len` elements,
        // each vector has that many, and dropping one waits for it.
        (0..count).try_for_each(|_| unsafe { self.kernel.launch(stream, (1, self.len), args) })
    }

    pub fn round(&self, stream: &bare::Stream<'_>, count: usize) -> Result<()> {
        self.launch(stream, count).and_then(|()| stream.synchronize())
    }

    pub fn check(&self, stream: &bare::Stream<'_>) -> Result<()> {
        check(&self.sums.to_vec(stream)?)
    }
}

/// The same through cudarc.
struct Cudarc {
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
    xs: CudaSlice<f32>,
    ys: CudaSlice<f32>,
    sums: CudaSlice<f32>,
}

impl Cudarc {
    const CONFIG: LaunchConfig =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (LEN as u32, 1, 1), shared_mem_bytes: 0 };

    fn new(stream: Arc<CudaStream>, cubin: &[u8]) -> Result<Self> {
        let module = stream.context().load_module(Ptx::from_binary(cubin.to_vec()))?;
        let (xs, ys) = (stream.clone_htod(&[1.0; LEN])?, stream.clone_htod(&[2.0; LEN])?);
        let (kernel, sums) = (module.load_function("vecAdd")?, stream.alloc_zeros(LEN)?);
        Ok(Self { stream, kernel, xs, ys, sums })
    }

    /// Builds the arguments once, and launches them `count` times.
    #[inline]
    fn launch(&mut self, count: usize) -> Result<()> {
        let (mut launch, len): (LaunchArgs<'_>, _) =
            (self.stream.launch_builder(&self.kernel), LEN as i32);
        launch.arg(&self.xs).arg(&self.ys).arg(&mut self.sums).arg(&len);
        for _ in 0..count {
            // SAFETY: these are `vecAdd`'s four parameters. It touches only the first `LEN`
            // elements, and each slice has that many.
            unsafe { launch.launch(Self::CONFIG) }?;
        }
        Ok(())
    }

    /// A round in which `per_builder` launches share their arguments.
    fn round(&mut self, per_builder: usize) -> Result<()> {
        (0..LAUNCHES / per_builder).try_for_each(|_| self.launch(per_builder))?;
        Ok(self.stream.synchronize()?)
    }
}

/// Times `ours` beside [`LAUNCHES`] calls of `cuLaunchKernel` on the same stream, with vectors of `len`.
pub fn against_bare(stream: &Stream, len: usize, ours: Side<'_>) -> Result<Measurement> {
    let raw = Driver::new(stream.context())?.borrow_stream(stream)?;
    let bare = Bare::new(&raw, len)?;
    let times = compare(ROUNDS, [ours, &mut timed(|| bare.round(&raw, LAUNCHES))])?;
    bare.check(&raw).map(|()| times.per(LAUNCHES))
}

pub fn against_driver(context: &Context) -> Result<Measurement> {
    super::with_and_without_early_starts(context, |context| {
        let stream = context.stream()?;
        let mut ours = Ours::new(&stream)?;
        let times = against_bare(&stream, LEN, &mut timed(|| ours.round(&stream)))?;
        ours.check(&stream).map(|()| times)
    })
}

/// The baseline is cudarc as its guide shows it, on a stream of its own. At its quickest it tracks
/// no events and builds the arguments once, on our stream or on the default one.
pub fn against_cudarc(context: &Context) -> Result<Measurement> {
    let cubin = bare::cubin(VEC_ADD, context.properties().arch())?;
    super::with_and_without_early_starts(context, |context| {
        let stream = context.stream()?;
        let (mut ours, raw) = (Ours::new(&stream)?, stream.as_raw().context("this needs a GPU")?);
        let untracked = CudaContext::new(0)?;
        // SAFETY: each of this context's slices is used on one stream alone, so none needs events.
        unsafe { untracked.disable_event_tracking() };
        // SAFETY: both libraries use GPU 0's primary context, `stream` is dropped after the wrapper,
        // and the two share no memory.
        let borrowed = unsafe { untracked.wrap_borrowed_stream(raw.cast()) };
        let mut usual = Cudarc::new(CudaContext::new(0)?.new_stream()?, &cubin)?;
        let mut on_ours = Cudarc::new(borrowed, &cubin)?;
        let mut on_default = Cudarc::new(untracked.default_stream(), &cubin)?;
        let times = compare(
            ROUNDS,
            [
                &mut timed(|| ours.round(&stream)),
                &mut timed(|| usual.round(1)),
                &mut timed(|| on_ours.round(LAUNCHES)),
                &mut timed(|| on_default.round(LAUNCHES)),
            ],
        )?;
        for side in [usual, on_ours, on_default] {
            check(&side.stream.clone_dtoh(&side.sums)?)?;
        }
        ours.check(&stream).map(|()| times.per(LAUNCHES))
    })
}
