//! Records a GPU's results, and shows where the CPU device's differ from them.

mod speed;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::{Parser, Subcommand};
use cudrive::{Context, ContextOptions, Device};
use cudrive_conformance::{
    Batch, Case, Expected, Results, corpus, images, random, recording, sweep,
};

/// Records a GPU's results, and shows where the CPU device's differ from them.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Takes only the cases whose names start like this, such as sweep/float or corpus/cub/debug.
    #[arg(long, global = true, default_value = "")]
    only: String,
    /// How many random kernels there are.
    #[arg(long, global = true, default_value_t = 0)]
    random: u64,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the cases, and saves all their results in a folder.
    Save {
        folder: PathBuf,
        #[arg(long, default_value = "gpu")]
        device: Device,
        /// Switches the CPU device's fast paths off.
        #[arg(long)]
        plain: bool,
    },
    /// Runs the cases on the CPU device, and shows the values that differ from the saved ones.
    Compare { folder: PathBuf },
    /// Prints saved results in the form of the files in `recorded/`.
    Record { folder: PathBuf },
    /// Writes each module's PTX into a folder.
    Ptx { folder: PathBuf },
    /// Measures launches, loading, scaling, memory and checking. --only takes one of those names.
    Speed {
        #[arg(long, hide = true)]
        serve: Option<String>,
    },
}

fn main() -> Result<ExitCode> {
    let Arguments { command, only, random } = Arguments::parse();
    let batches = || select(&only, random);
    let mut failures = 0;
    match &command {
        Command::Save { folder, device, plain } => {
            let context = ContextOptions::new().cpu_fast_paths(!*plain).open(*device)?;
            failures = run_all(&context, batches()?, |case, results| {
                fs::write(new_file(folder, case, "bin")?, results.concat())?;
                Ok(Vec::new())
            });
        }
        Command::Compare { folder } => {
            failures = run_all(&Device::cpu().open()?, batches()?, |case, results| {
                let expected: Vec<_> =
                    saved(folder, case)?.into_iter().map(Expected::Values).collect();
                Ok(case.differences(&results, &expected))
            });
        }
        Command::Record { folder } => {
            for case in batches()?.flat_map(|batch| batch.cases) {
                std::io::stdout()
                    .write_all(recording::line(&case, &saved(folder, &case)?).as_bytes())?;
            }
        }
        Command::Speed { serve: Some(kernel) } => speed::serve(kernel)?,
        Command::Speed { serve: None } => speed::report(&only)?,
        Command::Ptx { folder } => {
            for batch in batches()? {
                fs::write(
                    new_file(folder, &batch.cases[0], "ptx")?,
                    batch.program()?.ptx().unwrap_or_default(),
                )?;
            }
        }
    }
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn select(only: &str, random: u64) -> Result<impl Iterator<Item = Batch>> {
    let may_match = |prefix: String| prefix.starts_with(only) || only.starts_with(&prefix);
    let mut batches = Vec::new();
    for file in sweep::FILES.into_iter().filter(|(name, _)| may_match(format!("sweep/{name}"))) {
        batches.extend(sweep::batches(file)?);
    }
    let parts = images::PARTS.into_iter().filter(|(name, _)| may_match(format!("images/{name}")));
    batches.extend(parts.map(|(_, batch)| batch()));
    for file in corpus::FILES {
        batches.extend(corpus::batches(file)?);
    }
    Ok(batches.into_iter().chain((0..random).map(random::batch)).filter_map(move |mut batch| {
        batch.cases.retain(|case| case.name.starts_with(only));
        (!batch.cases.is_empty()).then_some(batch)
    }))
}

/// Prints the problems that `judge` finds with each case's results, and counts the failures.
fn run_all(
    context: &Context,
    batches: impl Iterator<Item = Batch>,
    judge: impl Fn(&Case, Results) -> Result<Vec<String>>,
) -> usize {
    let (mut cases, mut failures) = (0, 0);
    for batch in batches {
        cases += batch.cases.len();
        let problems = batch.program().map(|program| {
            batch.problems(context, &program, cudrive_conformance::Form::Plain, &judge)
        });
        for problem in problems.unwrap_or_else(|error| vec![format!("{error:#}")]) {
            failures += 1;
            println!("{problem}");
        }
    }
    eprintln!("{cases} cases, {failures} problems");
    failures + usize::from(cases == 0)
}

fn new_file(folder: &Path, case: &Case, extension: &str) -> Result<PathBuf> {
    let path = folder.join(&case.name).with_extension(extension);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    Ok(path)
}

fn saved(folder: &Path, case: &Case) -> Result<Results> {
    let path = folder.join(&case.name).with_extension("bin");
    case.split(&fs::read(&path).with_context(|| format!("reading {}", path.display()))?)
}
