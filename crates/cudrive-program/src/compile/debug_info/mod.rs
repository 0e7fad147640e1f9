//! Asks the compiler for the names of parameters and the layouts of structs, which symbols do not spell.
//!
//! A pass of its own builds the source with `-G`, and the DWARF in that PTX is read. So the answers are the
//! compiler's, whatever macros, templates and `#pragma`s are involved. If the pass fails, nothing is recorded.

mod entries;
mod sections;
#[cfg(test)]
mod tests;
mod types;

use std::collections::HashSet;

use self::entries::{Entries, tag};
use self::types::Types;
use super::compiler::{Compiler, Pass};
use super::job::Job;
use crate::program::{Declarations, signatures};

/// The declarations of the kernels and variables in `ptx`, if the source asks for them or has a struct to check.
pub(super) fn declarations(
    compiler: &dyn Compiler,
    job: &Job<'_>,
    pass: Pass<'_>,
    ptx: &str,
    probes: &[(String, String)],
) -> Declarations {
    let kernels = Vec::from_iter(signatures::kernel_symbols(ptx));
    // A library's headers bring hundreds.
    let is_users = |symbol: &&str| signatures::identifier(symbol).is_some();
    let variables = Vec::from_iter(variable_symbols(ptx).filter(is_users));
    // PTX does not tell a struct from an array, but the source must at least name both it and a struct.
    let mentions = |word: &str| job.unit.files.iter().any(|file| file.text.contains(word));
    let is_wanted = job.source.parameter_names
        || (job.source.checks_structs && signatures::takes_struct(&kernels, probes))
        || (job.source.checks_structs
            && variables
                .iter()
                .filter_map(|it| signatures::identifier(it))
                .any(|it| mentions(&it))
            && (mentions("struct") || mentions("class")));
    if !is_wanted {
        return Declarations::default();
    }
    let symbols = HashSet::from_iter(kernels.into_iter().chain(variables));
    let own_pass = || {
        let output = compiler.run(job, Pass { cubin: false, debug: true, ..pass }).ok()?;
        read(&output.ptx, &symbols)
    };
    read(ptx, &symbols).or_else(own_pass).unwrap_or_default()
}

fn variable_symbols(ptx: &str) -> impl Iterator<Item = &str> {
    ptx.lines().filter(|line| line.starts_with('.')).filter_map(|line| {
        let declaration = line.split(['[', '=', ';']).next()?;
        let mut words = declaration.split_whitespace();
        words.any(|word| word == ".global" || word == ".const").then(|| words.last())?
    })
}

/// What the DWARF in `ptx` says of `symbols`. `None` if there is none, or it cannot be read.
fn read(ptx: &str, symbols: &HashSet<&str>) -> Option<Declarations> {
    let info = sections::bytes_of(ptx, ".debug_info")?;
    let entries = Entries::read(&info, &sections::bytes_of(ptx, ".debug_abbrev")?)?;
    let (mut types, mut declarations) = (Types::new(&entries), Declarations::default());
    let mut left = symbols.clone();
    for entry in entries.all() {
        let symbol = entry.symbol.or(entry.name).filter(|_| entry.is_global);
        let Some(symbol) = symbol.filter(|_| [tag::SUBPROGRAM, tag::VARIABLE].contains(&entry.tag))
        else {
            continue;
        };
        if !left.remove(symbol) {
            continue;
        }
        if entry.tag == tag::VARIABLE {
            declarations.variables.push((symbol.into(), types.of_variable(entry)));
            continue;
        }
        let parameters = entries.children(entry).filter(|child| child.tag == tag::FORMAL_PARAMETER);
        let parameters = parameters.map(|it| types.of_parameter(it));
        declarations.kernels.push((symbol.into(), parameters.collect()));
    }
    Some(declarations)
}
