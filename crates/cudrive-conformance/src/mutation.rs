//! Makes small mistakes in real PTX, of the kinds that still parse, and runs the result.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use cudrive::{Context, ContextOptions, Device, ErrorKind};
use fastrand::Rng;

use crate::{Batch, Form};

const NUMBERS: &[&str] = &[
    "0",
    "1",
    "-1",
    "3",
    "31",
    "32",
    "-4",
    "4096",
    "65536",
    "2147483647",
    "-2147483648",
    "9223372036854775807",
];
const WORDS: &[&[&str]] = &[
    &[
        "u8", "s8", "u16", "s16", "b16", "u32", "s32", "b32", "f32", "u64", "s64", "b64", "f64",
        "pred",
    ],
    &["global", "shared", "local", "const", "param"],
    &["add", "sub", "div", "rem", "min", "shl", "shr", "and", "xor"],
    &["v2", "v4", "v8"],
];

/// How a mutated program came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// It was not launched.
    Refused,
    /// It faulted or timed out.
    Faulted,
    /// It ran to its end.
    Ran,
}

fn mutate(text: &str, rng: &mut Rng) -> String {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let statements: Vec<usize> =
        (0..lines.len()).filter(|&at| lines[at].trim_end().ends_with(';')).collect();
    for _ in 0..rng.u32(1..4) {
        let [at, other] = [(); 2].map(|()| statements[rng.usize(..statements.len())]);
        match rng.u32(0..8) {
            0 => lines[at].clear(),
            1 => lines.swap(at, other),
            2 => lines[at] = lines[other].clone(),
            _ => lines[at] = change_a_word(&lines[at], rng),
        }
    }
    lines.join("\n")
}

fn change_a_word(line: &str, rng: &mut Rng) -> String {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "%_$".contains(c);
    let mut pieces: Vec<String> =
        line.split_inclusive(|c| !is_part(c)).map(str::to_owned).collect();
    for _ in 0..8 {
        let Some(at) = rng.choice(0..pieces.len()) else { break };
        let word = pieces[at].trim_end_matches(|c| !is_part(c));
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let new = match WORDS.iter().find(|family| family.contains(&word)) {
            Some(family) => family[rng.usize(..family.len())].to_owned(),
            None if stem == word => continue,
            None if stem.is_empty() => NUMBERS[rng.usize(..NUMBERS.len())].to_owned(),
            None => format!("{stem}{}", rng.u32(0..8)),
        };
        pieces[at] = new + &pieces[at][word.len()..];
        break;
    }
    pieces.concat()
}

/// Runs the batch's first case with this seed's mistakes. It fails if the device itself did.
pub fn try_one(batch: &Batch, seed: u64) -> Result<Ending> {
    let mut rng = Rng::with_seed(seed);
    let text = mutate(batch.program()?.ptx().unwrap_or_default(), &mut rng);
    let options = ContextOptions::new().kernel_timeout(Duration::from_millis(50)).cpu_workers(1);
    let context = options
        .check_kernels(rng.u32(0..3) == 0)
        .cpu_fast_paths(rng.u32(0..8) != 0)
        .open(Device::cpu())?;
    let outcome = context
        .load_ptx(&text)
        .map_err(anyhow::Error::from)
        .and_then(|module| batch.cases[0].run(&context, &module, Form::Plain));
    let stream = context.stream()?;
    ensure!(stream.download(&stream.full(2, 7_u8)?)? == [7, 7], "the context no longer works");
    let Err(error) = outcome else { return Ok(Ending::Ran) };
    Ok(match error.downcast_ref::<cudrive::Error>().map(cudrive::Error::kind) {
        _ if error.to_string().contains("panicked") => bail!(error),
        Some(ErrorKind::KernelFault | ErrorKind::Stopped) => Ending::Faulted,
        _ => Ending::Refused,
    })
}

/// Whether it stores to a parameter through a register. That is invalid, and crashes NVIDIA's assembler.
fn crashes_assembler(text: &str) -> bool {
    let mut stores = text.split("st.param").skip(1);
    stores.any(|rest| rest.split_once('[').is_some_and(|it| it.1.starts_with('%')))
}

/// What the CPU device may stop a guarded kernel for. None of these is an access.
const NO_ACCESS: [&str; 2] = ["timed out", "barrier"];

/// Runs the batch's first case with this seed's mistakes in guarded form, where any bad access that slipped through
/// would end the CPU device's context. If it ends there, it also runs on `gpu`. It fails unless guards held.
pub fn try_guarded(batch: &Batch, seed: u64, gpu: Option<&Context>) -> Result<Ending> {
    let text = mutate(batch.program()?.ptx().unwrap_or_default(), &mut Rng::with_seed(seed));
    let run = |context: &Context| {
        let loaded = context.load_ptx(&text).map_err(anyhow::Error::from);
        let Err(error) =
            loaded.and_then(|module| batch.cases[0].run(context, &module, Form::Guarded))
        else {
            return Ok(Ending::Ran);
        };
        let first_line = error.to_string().lines().next().unwrap_or_default().to_owned();
        match error.downcast_ref::<cudrive::Error>().map(cudrive::Error::kind) {
            Some(ErrorKind::KernelFault) => Ok(Ending::Faulted),
            Some(ErrorKind::ContextLost) if NO_ACCESS.iter().any(|it| first_line.contains(it)) => {
                Ok(Ending::Refused)
            }
            Some(ErrorKind::ContextLost) | None => Err(error),
            _ => Ok(Ending::Refused),
        }
    };
    let options = ContextOptions::new().kernel_timeout(Duration::from_millis(100)).cpu_workers(1);
    match (run(&options.sticky_faults(true).check_kernels(false).open(Device::cpu())?)?, gpu) {
        (Ending::Ran | Ending::Faulted, Some(gpu)) if !crashes_assembler(&text) => run(gpu),
        (ending, _) => Ok(ending),
    }
}
