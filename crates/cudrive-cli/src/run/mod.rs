//! `cudrive run`: launches a kernel on buffers and scalars from the command line.
//!
//! All that can be refused is refused before the launch, and files change only after the last one.

mod argument;
mod buffers;
mod grid;
mod report;
mod scalar;
mod watch;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;
use cudrive::{
    Args, Context, ContextOptions, Device, ErrorKind, Grid, Kernel, KernelInfo, ParameterKind,
    Stream,
};

pub use argument::shield_negative_numbers;
use argument::{Argument, Role};
use buffers::DeviceArray;
pub use grid::parse_extent;
use report::{Output, Report};
use scalar::Scalar;

use crate::array::Array;
use crate::failure::{Failure, Result};
use crate::input::{self, CompileOptions, Input};
use crate::{console, devices, output};

#[derive(clap::Args)]
#[command(override_usage = "cudrive run FILE [KERNEL] [OPTIONS] ARG...", after_help = argument::FORMS)]
pub struct Options {
    /// PTX, a cubin, a fatbin or CUDA C++
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// The kernel's name, unless there is only one; then its arguments, as shown below
    #[arg(value_name = "ARG", value_hint = ValueHint::FilePath)]
    words: Vec<String>,
    /// cpu, gpu or gpu:N [default: CUDRIVE_DEVICE, or else the first GPU, or else cpu]
    #[arg(long)]
    device: Option<String>,
    /// Blocks along each axis [default: enough to cover the largest buffer]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_extent)]
    grid: Option<[u32; 3]>,
    /// A block's threads along each axis
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_extent)]
    block: Option<[u32; 3]>,
    /// Dynamic shared memory per block
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: usize,
    /// The least stack for each thread, for deep recursion: up to 524288
    #[arg(long, value_name = "BYTES")]
    stack: Option<usize>,
    /// The heap for malloc in kernels
    #[arg(long, value_name = "BYTES")]
    heap: Option<usize>,
    /// Run all blocks at once, for grid-wide synchronisation
    #[arg(long)]
    cooperative: bool,
    /// Also look for races on shared memory and reads of uninitialised memory, on the CPU device
    #[arg(long)]
    check: bool,
    /// Stop a launch that takes longer
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// After the first launch, time this many more
    #[arg(long, value_name = "N", default_value_t = 0)]
    repeat: u32,
    /// The seed for rand: buffers
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print one JSON object; what the kernel prints goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compile: CompileOptions,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= 1e9);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("write a number of seconds above 0, such as 10 or 0.5")
}

/// An argument that is ready to pass.
enum Value<'a> {
    Scalar(Scalar),
    Buffer { start: Array, on_device: Box<dyn DeviceArray>, role: &'a Role },
}

pub fn main(options: &Options) -> Result<()> {
    let name = options.words.first().map(String::as_str).filter(|it| argument::is_kernel_name(it));
    let arguments = parse_arguments(&options.words[usize::from(name.is_some())..], options)?;
    let input = Input::read(&options.file, name, &options.compile)?;
    let mut out = report_stream(&arguments, options.json)?;

    let context = open(options)?;
    let program = match input {
        Input::Compiled(program) => program,
        // Line information lets the CPU device name the source line of a fault.
        Input::Source(source) => input::with_warnings(
            context.compile_program(&source.line_info(!context.device().is_gpu()))?,
        ),
    };
    let mut targets = arguments.iter().filter_map(Argument::target);
    targets.try_for_each(|target| output::spare_headers(target, &program))?;
    let info = input::choose_kernel(&program, name)?;
    let kernel = context.load(&program)?.kernel(info.symbol())?;
    let stream = context.stream()?;
    let values =
        (0..arguments.len()).map(|index| prepare(&arguments, index, info, &stream, options.seed));
    let values = values.collect::<Result<Vec<_>>>()?;
    warn_of_wrapping(&values, info);

    watch::stop_on_ctrl_c(&context);
    say!(
        "running `{}` on {}",
        kernel.name(),
        devices::title(context.device(), context.properties())
    );
    let layouts = values.iter().filter_map(|value| match value {
        Value::Buffer { start, .. } => Some(&start.layout),
        Value::Scalar(_) => None,
    });
    let grid = grid::choose(&kernel, options.grid, options.block, &Vec::from_iter(layouts))?
        .shared_bytes(options.shared);
    let grid = if options.cooperative { grid.cooperative() } else { grid };
    let timeout = options.timeout.filter(|_| context.device().is_gpu());
    let mut launcher = Launcher { kernel: &kernel, stream, grid, timeout, values };

    let mut outputs = launcher.outputs()?;
    let first = launcher.launch()?;
    launcher.download(&mut outputs).map_err(Failure::late)?;
    let repeats = (0..options.repeat).map(|_| launcher.restore().and_then(|()| launcher.launch()));
    let mut times = repeats.collect::<Result<Vec<_>>>().map_err(Failure::late)?;
    times.extend(times.is_empty().then_some(first));
    Report { kernel: &kernel, grid, outputs, times }.deliver(&mut out, options.json)
}

/// Where the report goes. An array that is saved to standard output has that to itself, and failing
/// that, so has JSON. All else then goes to standard error, what the kernel prints included.
fn report_stream(arguments: &[Argument], as_json: bool) -> Result<Box<dyn Write>> {
    let reserve = || {
        console::reserve_stdout().map_err(|cause| failure!("cannot use standard output: {cause}"))
    };
    let targets = arguments.iter().filter_map(Argument::target);
    match targets.filter(|target| target.is_standard_output()).count() {
        0 if as_json => reserve(),
        0 => Ok(Box::new(io::stdout())),
        // The target has a descriptor of its own by now.
        1 => reserve().map(|_| Box::new(io::stderr()) as _),
        _ => Err(failure!("two outputs would be saved to standard output")
            .note("a .npy file holds one array: save the other to a file")),
    }
}

fn parse_arguments(words: &[String], options: &Options) -> Result<Vec<Argument>> {
    let mut arguments: Vec<Argument> = Vec::new();
    for (word, position) in words.iter().zip(1..) {
        let place =
            |failure: Failure| failure.note(format!("in argument {position}, `{}`", word.trim()));
        let argument = Argument::parse(word).map_err(place)?;
        if let Some(target) = argument.target() {
            output::spare(target, &options.file).map_err(place)?;
            if arguments
                .iter()
                .filter_map(Argument::target)
                .any(|other| other.collides_with(target))
            {
                return Err(place(failure!(
                    "two outputs would be saved as {}",
                    target.path().display()
                )));
            }
            if target.path().extension().is_some_and(|it| !it.eq_ignore_ascii_case("npy")) {
                say!(
                    "warning: {} will be in NumPy's .npy format, whatever its name; \
                     for text, leave out =FILE, and add --json to get every value",
                    target.path().display()
                );
            }
        }
        arguments.push(argument);
    }
    Ok(arguments)
}

fn open(options: &Options) -> Result<Context> {
    let device = match &options.device {
        Some(name) => name.parse()?,
        None if options.check => Device::cpu(),
        None => Device::preferred()?,
    };
    let mut settings = ContextOptions::new();
    if options.check {
        if device.is_gpu() {
            return Err(failure!("--check works on the CPU device alone: add --device cpu")
                .note("on a GPU, run cudrive under NVIDIA's compute-sanitizer"));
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

fn prepare<'a>(
    arguments: &'a [Argument],
    index: usize,
    kernel: &KernelInfo,
    stream: &Stream,
    seed: u64,
) -> Result<Value<'a>> {
    let (position, parameters) = (index + 1, kernel.parameters());
    match &arguments[index] {
        Argument::Stated(scalar) => Ok(Value::Scalar(scalar.clone())),
        // The launch will refuse the count. A conversion would only blame the wrong thing first.
        Argument::Number(_) if arguments.len() != parameters.len() => {
            Ok(Value::Scalar(Scalar::default()))
        }
        Argument::Number(text) => {
            let parameter = &parameters[index];
            let scalar = Scalar::for_parameter(parameter, text).map_err(|why| {
                failure!("argument {position} of `{}` does not fit", kernel.name())
                    .note(format!("the kernel takes `{parameter}`, and {why}"))
                    .note(underline(kernel, index))
            })?;
            if parameter.kind() == ParameterKind::Unknown {
                say!(
                    "the file gives no type for argument {position}, so {text} is passed as {}; \
                     to choose, state a type as in f32:2 or i32:2",
                    scalar.guess()
                );
            }
            Ok(Value::Scalar(scalar))
        }
        Argument::Buffer(start, role) => {
            let place = |failure: Failure| failure.note(format!("in argument {position}"));
            // Each position has a sequence of its own.
            let start = start.make(seed.rotate_left(32) ^ index as u64).map_err(place)?;
            let on_device = buffers::upload(stream, &start).map_err(|error| place(error.into()))?;
            Ok(Value::Buffer { start, on_device, role })
        }
    }
}

/// An integer of either sign is accepted, but where C++ tells the sign, the other may be a mistake.
fn warn_of_wrapping(values: &[Value<'_>], kernel: &KernelInfo) {
    // With a wrong count, values may stand against the wrong parameters.
    if values.len() != kernel.parameters().len() {
        return;
    }
    for ((value, parameter), position) in values.iter().zip(kernel.parameters()).zip(1..) {
        if let Value::Scalar(scalar) = value
            && let Some((written, seen)) = scalar.wrapped(parameter)
        {
            say!(
                "warning: argument {position} is {written}, which `{parameter}` cannot hold: \
                 the kernel will see {seen}"
            );
        }
    }
}

/// The signature, with carets under one parameter.
fn underline(kernel: &KernelInfo, index: usize) -> String {
    let widths: Vec<_> =
        kernel.parameters()[index..].iter().map(|it| it.to_string().chars().count()).collect();
    let (signature, tail) =
        (kernel.to_string(), widths.iter().sum::<usize>() + 2 * widths.len() - 1);
    let indent = signature.chars().count().saturating_sub(tail);
    format!("{signature}\n{:indent$}{}", "", "^".repeat(widths[0]))
}

/// What to change on the command line, after a kernel's fault. It may be empty.
fn advice_on(fault: &str) -> &'static str {
    if fault.contains("read-only") {
        "inputs are read-only: put inout: before one that the kernel writes"
    } else if fault.contains("dynamic shared memory") {
        "--shared BYTES sets the size of dynamic shared memory"
    } else if fault.contains("overflowed its stack") {
        "--stack BYTES sets its size, up to 524288"
    } else if fault.contains("malloc has returned null") {
        "--heap BYTES sets its size"
    } else {
        ""
    }
}

struct Launcher<'a> {
    kernel: &'a Kernel,
    stream: Stream,
    grid: Grid,
    /// For a device that has no timeout of its own.
    timeout: Option<Duration>,
    values: Vec<Value<'a>>,
}

impl<'a> Launcher<'a> {
    /// Room on the host for each result.
    fn outputs(&self) -> Result<Vec<Output<'a>>> {
        let mut outputs = Vec::new();
        for (value, position) in self.values.iter().zip(1..) {
            let (start, target) = match value {
                Value::Buffer { start, role: Role::Printed, .. } => (start, None),
                Value::Buffer { start, role: Role::Saved(target), .. } => (start, Some(target)),
                _ => continue,
            };
            outputs.push(Output { position, array: Array::zeros(start.layout.clone())?, target });
        }
        Ok(outputs)
    }

    fn launch(&mut self) -> Result<Duration> {
        let Self { kernel, stream, grid, timeout, values } = self;
        let mut args = Args::new();
        for value in values {
            match value {
                Value::Scalar(scalar) => scalar.push_to(&mut args),
                Value::Buffer { on_device, role, .. } => {
                    on_device.push_to(&mut args, !matches!(role, Role::Input))
                }
            }
        }
        let mut accepted = false;
        let result = watch::within(*timeout, kernel.name(), || {
            stream.time(|| {
                // SAFETY: running the user's kernel is this command's purpose. It is handed only
                // device buffers of this process, which holds nothing else of value.
                unsafe { stream.launch(kernel, *grid, &args) }.map(|()| accepted = true)
            })
        });
        let result = result.map(|((), time)| time);
        console::flush_kernel_output();
        result.map_err(|error| {
            use ErrorKind::{ContextLost, KernelFault, Stopped};
            let has_run = accepted || matches!(error.kind(), KernelFault | Stopped | ContextLost);
            let advice =
                if error.kind() == KernelFault { advice_on(&error.to_string()) } else { "" };
            let failure = Failure::from(error).note(advice);
            if has_run { failure.late() } else { failure }
        })
    }

    fn download(&self, outputs: &mut [Output<'_>]) -> Result<()> {
        for Output { position, array, .. } in outputs {
            if let Value::Buffer { on_device, .. } = &self.values[*position - 1] {
                on_device.download(&self.stream, array)?;
            }
        }
        Ok(())
    }

    /// Puts back what the kernel may have changed: it may count on its counters being zero.
    fn restore(&mut self) -> Result<()> {
        for value in &mut self.values {
            if let Value::Buffer { start, on_device, role: Role::Printed | Role::Saved(_) } = value
            {
                on_device.restore(&self.stream, start)?;
            }
        }
        Ok(())
    }
}
