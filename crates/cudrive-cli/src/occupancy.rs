//! `cudrive occupancy`: from the driver for a kernel on a GPU, and otherwise from figures.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use cudrive::occupancy::{Calculator, Occupancy};
use cudrive::{Arch, Device, KernelInfo};
use serde_json::{Value, json};

use crate::assemble::assemble;
use crate::console;
use crate::failure::Result;
use crate::input::{self, CompileOptions, Input};
use crate::run::parse_extent;

#[derive(Args)]
#[command(after_help = "Examples:\n  cudrive occupancy kernels.cu tiledGemm\n  \
                        cudrive occupancy --arch sm_90 --registers 64 --shared 16384 --block 256")]
pub struct Options {
    /// PTX, a cubin, a fatbin or CUDA C++; leave it out to give figures instead
    #[arg(value_hint = ValueHint::FilePath, required_unless_present = "registers")]
    file: Option<PathBuf>,
    /// The kernel, if there are several
    kernel: Option<String>,
    /// Calculate for this architecture [default: the first GPU's, or else sm_80]
    #[arg(long)]
    arch: Option<Arch>,
    /// Ask the driver of this GPU: gpu or gpu:N
    #[arg(long, conflicts_with = "arch")]
    device: Option<String>,
    /// Registers per thread, in place of the kernel's
    #[arg(long, value_name = "N")]
    registers: Option<u32>,
    /// Shared memory per block, on top of what the kernel declares
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: usize,
    /// The block to judge [default: find the best]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_extent)]
    block: Option<[u32; 3]>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compile: CompileOptions,
}

/// The figures to calculate with, and the loaded kernel if the driver is asked instead.
struct Query {
    kernel: Option<KernelInfo>,
    arch: Arch,
    registers: Option<u32>,
    static_shared: usize,
    loaded: Option<cudrive::Kernel>,
}

impl Query {
    fn of(options: &Options) -> Result<Self> {
        let device = options.device.as_deref().map(str::parse::<Device>).transpose()?;
        let arch =
            device.map(|it| it.properties().map(|it| it.arch())).transpose()?.or(options.arch);
        let Some(file) = &options.file else {
            let (arch, registers) = (input::arch_or_default(arch)?, options.registers);
            return Ok(Self { kernel: None, arch, registers, static_shared: 0, loaded: None });
        };
        let by_figures = options.arch.is_some() || options.registers.is_some();
        match if by_figures { Device::cpu() } else { device.map_or_else(Device::preferred, Ok)? } {
            gpu if gpu.is_gpu() => Self::on_gpu(gpu, file, options),
            _ => Self::in_file(arch, file, options),
        }
    }

    fn on_gpu(gpu: Device, file: &Path, options: &Options) -> Result<Self> {
        let (name, context) = (options.kernel.as_deref(), gpu.open()?);
        let arch = context.properties().arch();
        let program = Input::read(file, name, &options.compile)?.program(|| Ok(arch))?;
        let info = input::choose_kernel(&program, name)?;
        let kernel = context.load(&program)?.kernel(info.symbol())?;
        let (registers, static_shared) = (kernel.registers(), kernel.static_shared_bytes());
        Ok(Self {
            kernel: Some(info.clone()),
            arch,
            registers,
            static_shared,
            loaded: Some(kernel),
        })
    }

    fn in_file(arch: Option<Arch>, file: &Path, options: &Options) -> Result<Self> {
        let name = options.kernel.as_deref();
        let program =
            Input::read(file, name, &options.compile)?.program(|| input::arch_or_default(arch))?;
        let program = input::part_for(&program, arch)?;
        let arch = input::arch_of(&program, arch)?;
        let declared = input::choose_kernel(&program, name)?;
        let assembled = assemble(&program, arch)?;
        let kernel =
            assembled.iter().find_map(|it| it.kernel(declared.symbol()).ok()).unwrap_or(declared);
        let registers = options.registers.or(kernel.registers()).ok_or_else(|| {
            failure!(
                "the registers of `{}` on {arch} are unknown: PTX does not state them",
                kernel.name()
            )
            .note(assembled.as_ref().err().map_or("", |reason| reason))
            .note("give --registers, or a cubin or the CUDA C++")
        })?;
        let static_shared = kernel.static_shared_bytes().unwrap_or(0);
        Ok(Self {
            kernel: Some(kernel.clone()),
            arch,
            registers: Some(registers),
            static_shared,
            loaded: None,
        })
    }

    /// The occupancy with blocks of `threads`, or with the best size.
    fn occupancy(&self, threads: Option<u32>, shared: usize) -> cudrive::Result<Occupancy> {
        if let Some(kernel) = &self.loaded {
            return threads
                .map_or_else(|| kernel.best_occupancy(shared), |it| kernel.occupancy(it, shared));
        }
        let mut calculator = Calculator::new(self.arch)?
            .registers(self.registers.unwrap_or(0))
            .static_shared_bytes(self.static_shared)
            .dynamic_shared_bytes(shared);
        if let Some(kernel) = &self.kernel {
            calculator = kernel.barriers().into_iter().fold(calculator, Calculator::barriers);
            calculator = kernel.max_threads().into_iter().fold(calculator, Calculator::max_threads);
        }
        threads.map_or_else(|| calculator.best(), |threads| calculator.occupancy(threads))
    }
}

fn threads_in(block: [u32; 3]) -> u32 {
    block.into_iter().fold(1, u32::saturating_mul)
}

pub fn main(options: &Options) -> Result<()> {
    let query = Query::of(options)?;
    let required = query.kernel.as_ref().and_then(KernelInfo::required_block).map(threads_in);
    let threads = options.block.map(threads_in).or(required);
    if let Some((required, threads)) = required.zip(threads).filter(|(a, b)| a != b) {
        return Err(failure!(
            "the kernel requires blocks of {}, and --block has {threads}",
            console::count(required as usize, "thread")
        ));
    }
    let result = query.occupancy(threads, options.shared)?;
    let Query { kernel, arch, registers, static_shared, loaded } = &query;
    let shared = static_shared.saturating_add(options.shared);
    let limits: Vec<_> = result.limited_by().iter().map(ToString::to_string).collect();
    let source = if loaded.is_some() { "driver" } else { "calculator" };
    if options.json {
        return console::print_json(&json!({
            "kernel": kernel.as_ref().map(KernelInfo::name),
            "arch": arch.to_string(),
            "source": source,
            "registers": registers,
            "shared_bytes": shared,
            "block_size": result.block_size(),
            "blocks_per_multiprocessor": result.blocks_per_multiprocessor(),
            "active_warps": result.active_warps(),
            "max_warps": result.max_warps(),
            "occupancy": result.fraction(),
            "limited_by": Value::from(limits),
        }));
    }

    let name = kernel.as_ref().map_or("a kernel", KernelInfo::name);
    let registers = registers
        .map_or("unknown registers".into(), |count| console::count(count as usize, "register"));
    let bytes = console::count(shared, "byte");
    let mut text =
        format!("{name} on {arch}, from the {source}: {registers}, {bytes} of shared memory\n");
    if threads.is_some() {
        return console::print(&format!("{text}{result}"));
    }
    text += &format!("best: {result}\n\nthreads  blocks  warps  occupancy  limited by\n");
    for threads in [32, 64, 128, 192, 256, 384, 512, 768, 1024] {
        let it = query.occupancy(Some(threads), options.shared)?;
        let limits: Vec<_> = it.limited_by().iter().map(ToString::to_string).collect();
        let (blocks, warps, percent) =
            (it.blocks_per_multiprocessor(), it.active_warps(), it.fraction() * 100.0);
        text +=
            &format!("{threads:7}  {blocks:6}  {warps:5}  {percent:8.0}%  {}\n", limits.join(", "));
    }
    console::print(&text)
}
