//! `cudrive compile`: CUDA C++ to PTX, a cubin or a fatbin.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum, ValueHint};
use cudrive::{Arch, CompileCache, Program, Source};

use crate::console;
use crate::failure::Result;
use crate::input::{self, CompileOptions, Input};
use crate::output;

#[derive(Args)]
pub struct Options {
    /// CUDA C++
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Where to write: a name that ends in .ptx, .cubin or .fatbin, or - for standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// What to write [default: by the output's name]
    #[arg(long)]
    format: Option<Format>,
    /// The architecture, such as sm_90 or sm_90a [default: the first GPU's, or else sm_80]. A fatbin takes
    /// several, as in sm_80,sm_90 [default: one for each generation from sm_75 on]
    #[arg(long, value_parser = architecture, value_delimiter = ',')]
    arch: Vec<(Arch, String)>,
    /// Record source lines, for profilers and the CPU device's fault reports. A fatbin always has them
    #[arg(long)]
    line_info: bool,
    /// Make code that other programs can be linked against
    #[arg(long)]
    relocatable: bool,
    #[command(flatten)]
    compile: CompileOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Ptx,
    Cubin,
    Fatbin,
}

/// An architecture, and the letter after it that asks for its special instructions.
fn architecture(text: &str) -> cudrive::Result<(Arch, String)> {
    let number = text.strip_suffix(['a', 'f']).unwrap_or(text);
    Ok((number.parse()?, text[number.len()..].into()))
}

pub fn main(options: &Options) -> Result<()> {
    let Options { file, output, .. } = options;
    let to_stdout = output == Path::new("-");
    let target = (!to_stdout).then(|| output::check(output)).transpose()?;
    target.iter().try_for_each(|target| output::check_is_not_input(target, file))?;
    let by_name = Format::from_str(&output.extension().unwrap_or_default().to_string_lossy(), true);
    let format =
        options.format.or(by_name.ok()).or(to_stdout.then_some(Format::Ptx)).ok_or_else(|| {
            failure!("cannot tell what to write to {}", output.display())
                .note("end its name in .ptx, .cubin or .fatbin, or give --format")
        })?;

    let Input::Source(source) = Input::read(file, None, &options.compile)? else {
        return Err(failure!("{} is compiled already: `compile` takes CUDA C++", file.display()));
    };
    let source =
        source.line_info(options.line_info).relocatable(options.relocatable).parameter_names(true);
    let (program, archs) = compile(source, format, &options.arch)?;
    target.iter().try_for_each(|target| output::check_is_not_header(target, &program))?;
    let bytes = match format {
        Format::Ptx => program.ptx().map(str::as_bytes),
        Format::Cubin => program.cubin(),
        Format::Fatbin => program.fatbin(),
    };
    let bytes = bytes.expect("`compile` has checked that it is of this format");

    match target {
        Some(target) => {
            output::commit(Vec::from_iter(output::stage(&target, |out| out.write_all(bytes))?))?
        }
        None => console::write(&mut std::io::stdout(), bytes)?,
    }
    let cached =
        CompileCache::shared().is_some_and(|cache| cache.hits() > 0 && cache.misses() == 0);
    say!(
        "compiled {} for {archs}{}",
        console::count(program.kernels().len(), "kernel"),
        if cached { " (from the cache)" } else { "" }
    );
    if let Some(driver) = program.oldest_driver() {
        match (format, driver.for_machine_code()) {
            (Format::Cubin, older) => say!("  it needs {older} or later"),
            (Format::Fatbin, older) if older != driver => {
                say!("  its machine code needs {older} or later");
                say!(
                    "  guarded launches, and newer GPUs, use its PTX, which needs {driver} or later"
                );
            }
            _ => say!("  it needs {driver} or later"),
        }
    }
    if program.kernels().is_empty() && !options.relocatable {
        say!("  {}: pass that name to --instantiate", input::TEMPLATE_ADVICE);
    }
    Ok(())
}

/// The program, and the names of the architectures that it is for.
fn compile(
    mut source: Source,
    format: Format,
    archs: &[(Arch, String)],
) -> Result<(Program, String)> {
    if format == Format::Fatbin {
        let mut names =
            Vec::from_iter(archs.iter().map(|(arch, letter)| format!("{arch}{letter}")));
        let program = input::with_warnings(source.compile_fatbin(&names)?);
        if names.is_empty() {
            names.extend(program.archs().iter().map(Arch::to_string));
        }
        return Ok((program, names.join(", ")));
    }
    if archs.len() > 1 {
        return Err(failure!("only a fatbin holds code for several architectures")
            .note("end the output's name in .fatbin, or give --format fatbin"));
    }
    let arch = input::arch_or_default(archs.first().map(|(arch, _)| *arch))?;
    let letter = archs.first().map_or("", |(_, letter)| letter);
    if !letter.is_empty() {
        source = source.option(format!("-arch={arch}{letter}"));
    }
    let compiled =
        if format == Format::Ptx { source.compile_ptx(arch) } else { source.compile(arch) };
    let program = input::with_warnings(compiled?);
    input::warn_of_other_arch(&program, arch);
    if format == Format::Cubin && program.cubin().is_none() {
        return Err(failure!("the compiler cannot make machine code for {arch}")
            .note("write PTX, which the driver compiles further, or install a newer NVRTC"));
    }
    let name = format!("{}{letter}", program.arch().unwrap_or(arch));
    Ok((program, name))
}
