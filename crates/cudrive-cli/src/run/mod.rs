//! `cudrive run`: launches a kernel on buffers and scalars from the command line.
//!
//! All that can be refused is refused before the launch, and files change only after the last one.

mod argument;
mod buffers;
mod grid;
mod launcher;
mod options;
mod report;
mod scalar;
mod values;
mod variables;
mod watch;

use std::io::{self, Write};

use argument::Argument;
pub use argument::escape_negative_numbers;
use cudrive::{ErrorKind, Grid, GuardedKernel, Kernel};
pub use grid::parse_extent;
use launcher::Launcher;
pub use options::{Options, parse_seconds};
use report::Report;
use values::{Value, prepare, warn_of_wrapping};

use crate::failure::{Failure, Result};
use crate::input::{self, Input};
use crate::{console, devices, output};

pub fn main(options: &Options) -> Result<()> {
    let name = options.words.first().map(String::as_str).filter(|it| argument::is_kernel_name(it));
    let arguments =
        argument::parse_all(&options.words[usize::from(name.is_some())..], &options.file)?;
    let settings = variables::parse_all(&options.set)?;
    let input = Input::read(&options.file, name, &options.compile)?;
    let mut out = report_stream(&arguments, options.json)?;

    let context = options::open_context(options)?;
    let program = match input {
        Input::Compiled(program) => program,
        Input::Source(source) => input::with_warnings(context.compile_program(&source)?),
    };
    let mut targets = arguments.iter().filter_map(Argument::target);
    targets.try_for_each(|target| output::check_is_not_header(target, &program))?;
    let info = input::choose_kernel(&program, name)?;
    let kernel = context.load(&program)?.kernel(info.symbol())?;
    let stream = context.stream()?;
    variables::set_all(&settings, kernel.module(), &stream, options.seed)?;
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
    let guarded = if options.unguarded { None } else { guard(&kernel, &grid, options)? };
    let first = launcher.launch(guarded.as_ref())?;
    launcher.download(&mut outputs).map_err(Failure::after_start)?;
    let repeats =
        (0..options.repeat).map(|_| launcher.restore().and_then(|()| launcher.launch(None)));
    let mut times = repeats.collect::<Result<Vec<_>>>().map_err(Failure::after_start)?;
    let (is_guarded, has_repeats) = (guarded.is_some(), !times.is_empty());
    times.extend(times.is_empty().then_some(first));
    Report { kernel: &kernel, grid, outputs, times, is_guarded, has_repeats }
        .deliver(&mut out, options.json)
}

/// The kernel with bounds checks, unless the device has its own. If it cannot have them, this says so.
fn guard(kernel: &Kernel, grid: &Grid, options: &Options) -> Result<Option<GuardedKernel>> {
    if kernel.context().capabilities().survives_faults() {
        return Ok(None);
    }
    let fits = |guarded: &GuardedKernel| {
        let [blocks, threads] = [grid.grid_dim(), grid.block_dim()]
            .map(|it| it.into_iter().fold(1, u64::saturating_mul));
        let most =
            guarded.max_cooperative_blocks(threads.try_into().unwrap_or(u32::MAX), options.shared);
        most.map(|most| blocks <= most.into())
    };
    let reason = match kernel.guarded() {
        Ok(guarded) if !options.cooperative || fits(&guarded)? => return Ok(Some(guarded)),
        Ok(_) => format!(
            "`{}` cannot be guarded: its checks leave no room for a cooperative grid this large",
            kernel.name()
        ),
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            let report = error.to_string();
            report
                .lines()
                .filter(|line| !line.contains("Stream::launch"))
                .collect::<Vec<_>>()
                .join("\n")
        }
        Err(error) => return Err(error.into()),
    };
    say!(
        "warning: {reason}\n  it runs without bounds checks, which --unguarded asks for with no warning"
    );
    Ok(None)
}

/// Where the report goes. Standard output is reserved for an array that is saved to it, or else for
/// JSON. Everything else then goes to standard error, including what the kernel prints.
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
