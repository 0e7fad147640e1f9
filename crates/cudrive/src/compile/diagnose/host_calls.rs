//! Calls of host functions from device code, of which nvcc only warns.
//!
//! It compiles such a call as one through a null pointer, and the optimiser then deletes the code
//! around it. The warning also comes for a `__host__ __device__` function that only the host uses.
//! What tells the two apart is whether the call is in the PTX of a debug build.

use std::collections::HashSet;

use super::shortened;
use crate::compile::pipeline::Job;
use crate::{Error, ErrorKind, Result};

/// Each warning of such a call in nvcc's `log`, with its line number.
pub(in crate::compile) fn warnings(log: &str) -> impl Iterator<Item = (usize, &str)> {
    log.lines().filter_map(|line| {
        let marks = ["): warning #20011-D", "): warning #20014-D"];
        let start = marks.iter().find_map(|mark| line.split_once(mark))?.0;
        Some((start.rsplit_once('(')?.1.parse().ok()?, line))
    })
}

/// Fails if one of the calls that `log` warns of is in `debug_ptx`.
pub(in crate::compile) fn refuse(job: &Job<'_>, log: &str, debug_ptx: &str) -> Result<()> {
    let lines = null_call_lines(debug_ptx);
    let Some((_, warning)) = warnings(log).find(|(line, _)| lines.contains(line)) else {
        return Ok(());
    };
    let message = format!("device code in {} calls a host function", job.source.name);
    Err(Error::new(ErrorKind::Compile, message)
        .note(shortened(warning))
        .note("nvcc would drop the call and the code around it: mark the function `__device__` too")
        .note("if no kernel ever gets there, pass `-diag-suppress 20011,20014`")
        .with_log(log))
}

/// The source lines on which `ptx` calls through a register that the same line has set to zero.
fn null_call_lines(ptx: &str) -> HashSet<usize> {
    let (mut found, mut line, mut zeros) = (HashSet::new(), 0, Vec::new());
    let mut in_call = false;
    for text in ptx.lines() {
        let words = text.split(|c: char| c.is_whitespace() || ",;".contains(c));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        match words[..] {
            [".loc", _, number, ..] => (line, zeros) = (number.parse().unwrap_or(0), Vec::new()),
            ["mov.u64" | "mov.b64", register, "0"] => zeros.push(register),
            ["call" | "call.uni", ..] => in_call = true,
            _ => {}
        }
        // The arguments of a call are parameters, so a register in it is its target.
        found.extend((in_call && words.iter().any(|word| zeros.contains(word))).then_some(line));
        in_call &= !text.contains(';');
    }
    found
}
