//! Measures each row beside its two baselines, which take turns in one process, and checks the results.

mod bare;
#[path = "../../cudrive/examples/display/egl.rs"]
mod egl;
mod rows;
mod timing;
mod worker;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Parser;
use cudrive::Device;

use rows::{Goal, ROWS, Row};
use timing::Measurement;
use worker::Worker;

/// Measures cudrive beside the bare driver and its peers.
#[derive(Parser)]
struct Options {
    /// The rows to measure [default: all]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    rows: Vec<String>,
    /// Print one JSON object for each row instead of a table
    #[arg(long)]
    json: bool,
    /// Give up on a row after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
    /// Measure in this process, and print bare figures
    #[arg(long, hide = true)]
    worker: bool,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    let is_wanted = |row: &&Row| match &options.rows[..] {
        [] => row.obstacle().inspect(|why| eprintln!("leaving {} out: {why}", row.name)).is_none(),
        names => names.iter().any(|name| name == row.name),
    };
    let rows: Vec<_> = ROWS.iter().filter(is_wanted).collect();
    let needs_gpu = rows.iter().any(|row| row.needs_gpu());
    let device = if needs_gpu { Device::gpu(0)? } else { Device::cpu() };
    if options.worker {
        return worker::serve(device, &rows);
    }
    if cfg!(debug_assertions) {
        eprintln!(
            "warning: this is a debug build, so the figures mean little; build with --release"
        );
    }
    if !options.json {
        println!(
            "{:<14} {:>12} {:>12} {:>9} {:>7} {:>12} {:>9} {:>7}  best; baseline",
            "row", "ours", "best", "speed-up", "target", "baseline", "speed-up", "target"
        );
    }
    let (mut worker, mut failed) = (None, Vec::new());
    for (index, row) in rows.iter().enumerate() {
        let mut running = worker.take().map_or_else(|| Worker::start(&rows[index..]), Ok)?;
        match running.next_figures(Duration::from_secs(options.timeout)) {
            Ok(figures) => {
                report(row, figures, options.json);
                worker = Some(running);
            }
            Err(error) => {
                eprintln!("error: {}: {error:#}", row.name);
                failed.push(row.name);
            }
        }
    }
    if !failed.is_empty() {
        bail!("these rows failed: {}", failed.join(", "));
    }
    Ok(())
}

fn report(row: &Row, seconds: Measurement, json: bool) {
    let Row { name, unit: (unit, scale), baseline, best, .. } = row;
    let figures = seconds.map(|seconds| seconds * scale);
    if json {
        let mut line = figures.json(name, unit);
        (line["target"], line["best_target"]) = (baseline.target.into(), best.target.into());
        return println!("{line}");
    }
    let (ours, mut misses) = (figures.ours, String::new());
    let mut columns = |goal: &Goal, theirs: f64, which: &str| {
        let speed_up = theirs / ours;
        if goal.target.is_some_and(|target| speed_up < target) {
            misses += &format!("  (below its target over the {which})");
        }
        let target = goal.target.map_or("-".into(), |target| format!("{target:.2}x"));
        format!("{theirs:>9.3} {unit} {speed_up:>8.2}x {target:>7}")
    };
    let first = columns(best, figures.best, "best");
    let second = columns(baseline, figures.baseline, "baseline");
    let usual = if baseline.against == best.against { "the same" } else { baseline.against };
    println!("{name:<14} {ours:>9.3} {unit} {first} {second}  {}; {usual}{misses}", best.against);
}
