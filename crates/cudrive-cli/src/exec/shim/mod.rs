//! The toolkit folder's compilers, which make NVIDIA's give PTX where machine code is asked for.
//!
//! Each is a script there that runs the hidden command `cudrive shim TOOL FOLDER -- ARGUMENT...`.

mod fatbinary;
mod nvcc;
mod ptxas;
mod words;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use clap::{Args, ValueEnum};

use super::toolkit::{Toolkit, find_nvcc};
use crate::failure::{Failure, Result};

#[derive(Clone, Copy, ValueEnum)]
pub enum Tool {
    Nvcc,
    Ptxas,
    Fatbinary,
}

#[derive(Args)]
pub struct Options {
    tool: Tool,
    toolkit: PathBuf,
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

pub fn main(options: &Options) -> Result<()> {
    let toolkit = Toolkit::at(options.toolkit.clone());
    match options.tool {
        Tool::Nvcc => nvcc::run(&toolkit, &options.arguments),
        Tool::Ptxas => ptxas::run(&toolkit, &options.arguments),
        Tool::Fatbinary => fatbinary::run(&toolkit, &options.arguments),
    }
}

impl Tool {
    pub const ALL: [Self; 3] = [Self::Nvcc, Self::Ptxas, Self::Fatbinary];

    pub fn name(self) -> &'static str {
        match self {
            Self::Nvcc => "nvcc",
            Self::Ptxas => "ptxas",
            Self::Fatbinary => "fatbinary",
        }
    }

    /// NVIDIA's tool of this name, or why there is none.
    fn real(self, toolkit: &Toolkit) -> Result<Command> {
        let path = toolkit.nvidia_programs().join(self.name());
        if path.is_file() {
            return Ok(Command::new(path));
        }
        Err(match find_nvcc() {
            Ok(found) if !found.starts_with(toolkit.root()) => {
                failure!("{} was installed after this toolkit folder was made", found.display())
                    .note("configure the build again, under a new `cudrive exec`")
            }
            Ok(_) => failure!("NVIDIA's {} of CUDA 13 was not found", self.name())
                .note("run `cudrive setup nvcc --cuda 13`"),
            Err(missing) => missing,
        })
    }
}

/// Becomes `command`, so that signals and the exit status are its own.
fn hand_over(command: &mut Command) -> Result<()> {
    let cause = command.exec();
    Err(Failure::io("run", command.get_program().as_ref(), cause))
}
