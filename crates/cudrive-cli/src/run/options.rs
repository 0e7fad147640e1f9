//! The options of `cudrive run`, and the context that they ask for.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;
use cudrive::{Context, ContextOptions, Device};

use super::argument;
use super::grid::parse_extent;
use crate::failure::Result;
use crate::input::CompileOptions;

#[derive(clap::Args)]
#[command(override_usage = "cudrive run FILE [KERNEL] [OPTIONS] ARG...", after_help = argument::ARGUMENT_HELP)]
pub struct Options {
    /// PTX, a cubin, a fatbin or CUDA C++
    #[arg(value_hint = ValueHint::FilePath)]
    pub(super) file: PathBuf,
    /// The kernel's name, unless there is only one; then its arguments, as shown below
    #[arg(value_name = "ARG", value_hint = ValueHint::FilePath)]
    pub(super) words: Vec<String>,
    /// cpu, gpu or gpu:N [default: CUDRIVE_DEVICE, or else the first GPU, or else cpu]
    #[arg(long)]
    device: Option<String>,
    /// Blocks along each axis [default: enough to cover the largest buffer]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_extent)]
    pub(super) grid: Option<[u32; 3]>,
    /// A block's threads along each axis
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_extent)]
    pub(super) block: Option<[u32; 3]>,
    /// Fill a __constant__ or __device__ variable with an input buffer or a scalar
    #[arg(long, value_name = "NAME=ARG")]
    pub(super) set: Vec<String>,
    /// Dynamic shared memory per block
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    pub(super) shared: usize,
    /// The least stack for each thread, for deep recursion: up to 524288
    #[arg(long, value_name = "BYTES")]
    stack: Option<usize>,
    /// The heap for malloc in kernels
    #[arg(long, value_name = "BYTES")]
    heap: Option<usize>,
    /// Run all blocks at once, for grid-wide synchronisation
    #[arg(long)]
    pub(super) cooperative: bool,
    /// Also look for races and reads of uninitialised memory, on the CPU device
    #[arg(long)]
    check: bool,
    /// On a GPU, make the first launch without bounds checks too
    #[arg(long)]
    pub(super) unguarded: bool,
    /// Stop a launch that takes longer
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub(super) timeout: Option<Duration>,
    /// After the first launch, time this many more, without bounds checks
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) repeat: u32,
    /// The seed for rand: buffers
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) seed: u64,
    /// Print one JSON object; what the kernel prints goes to standard error
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) compile: CompileOptions,
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= 1e9);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("write a number of seconds above 0, such as 10 or 0.5")
}

pub(super) fn open_context(options: &Options) -> Result<Context> {
    let device = match &options.device {
        Some(name) => name.parse()?,
        None if options.check => Device::cpu(),
        None => Device::preferred()?,
    };
    let mut settings = ContextOptions::new();
    if device.is_gpu() {
        // Otherwise CUDRIVE_CHECK would guard the launches that are meant to be plain.
        settings = settings.check_kernels(false);
    }
    if options.check {
        if device.is_gpu() {
            return Err(failure!("--check works on the CPU device alone: add --device cpu")
                .note("a GPU checks only bounds, which it does unasked"));
        }
        settings = settings.check_kernels(true);
    }
    if let Some(timeout) = options.timeout.filter(|_| !device.is_gpu()) {
        settings = settings.kernel_timeout(timeout);
    }
    if let Some(bytes) = options.stack {
        settings = settings.stack_bytes(bytes);
    }
    if let Some(bytes) = options.heap {
        settings = settings.heap_bytes(bytes);
    }
    Ok(settings.open(device)?)
}
