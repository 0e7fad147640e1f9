//! The `cudrive` program.
//!
//! Each subcommand is a module with its `Options` and a `main`.

#[macro_use]
mod console;
#[macro_use]
mod failure;

mod array;
mod assemble;
mod bundle;
mod compile;
mod devices;
mod doctor;
mod exec;
mod input;
mod inspect;
mod nvcc_options;
mod occupancy;
mod output;
mod run;
mod setup;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Runs, compiles and inspects CUDA kernels, on a GPU or on the built-in CPU device.
#[derive(Parser)]
#[command(name = "cudrive", version, max_term_width = 100)]
#[command(after_help = "Exit status: 0 on success, 2 for anything refused before a launch, \
                        1 for a failure after it.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Launch a kernel, and print or save its results
    Run(run::Options),
    /// Build or run a CUDA program, or its tests, on the CPU device
    Exec(exec::Options),
    /// Compile CUDA C++ to PTX, a cubin or a fatbin
    Compile(compile::Options),
    /// List a file's kernels, with their parameters, registers and shared memory, or a bundle's
    Inspect(inspect::Options),
    /// Find the best block size, and what limits it, for a kernel or for given figures
    Occupancy(occupancy::Options),
    /// List every device and its properties
    Devices(devices::Options),
    /// Show what was found where, what is missing, and how to fix it
    Doctor,
    /// Install the compilers and the headers, or other parts of CUDA, from NVIDIA's wheels
    Setup(setup::Options),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[cfg(shared_object)]
    #[command(hide = true)]
    Shim(exec::shim::Options),
}

fn main() -> ExitCode {
    let words = nvcc_options::wrap_compiler_options(&Cli::command(), std::env::args_os());
    let result = match Cli::parse_from(run::escape_negative_numbers(words.into_iter())).command {
        Command::Run(options) => run::main(&options),
        Command::Exec(options) => match exec::main(&options) {
            Ok(status) => return status,
            Err(failure) => Err(failure),
        },
        #[cfg(shared_object)]
        Command::Shim(options) => exec::shim::main(&options),
        Command::Compile(options) => compile::main(&options),
        Command::Inspect(options) => inspect::main(&options),
        Command::Occupancy(options) => occupancy::main(&options),
        Command::Devices(options) => devices::main(&options),
        Command::Doctor => doctor::main(),
        Command::Setup(options) => setup::main(&options),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cudrive", &mut script);
            console::write(&mut std::io::stdout(), &script)
        }
    };
    result.map_or_else(|failure| failure.report().into(), |()| ExitCode::SUCCESS)
}
