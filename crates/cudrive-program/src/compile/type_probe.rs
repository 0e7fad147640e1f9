//! Asks the compiler for the C++ types of `extern "C"` kernels, which their symbols do not spell.

use super::compiler::{Compiler, Pass};
use super::job::Job;
use crate::program::signatures;

/// For each `extern "C"` kernel, a mangled name that spells out its type.
///
/// This takes a pass of its own, to keep the helper kernels out of the program. If it fails, the
/// kernels are checked by their PTX types alone.
pub(super) fn mangled_types(
    compiler: &dyn Compiler,
    job: &Job<'_>,
    pass: Pass<'_>,
    ptx: &str,
) -> Vec<(String, String)> {
    let symbols = signatures::kernel_symbols(ptx);
    let mut kernels: Vec<_> = symbols.filter(|symbol| !symbol.contains("_Z")).collect();
    kernels.sort_unstable();
    kernels.dedup();

    let expression = |kernel: &&str| {
        let mut known = job.unit.files.iter().flat_map(|file| &file.scan.namespaced_kernels);
        let path = known.find(|(name, _)| name == kernel).map_or("", |(_, path)| path);
        format!("cudrive_signature<decltype({path}{kernel})>")
    };
    // One name that C++ cannot see fails the whole pass, so a second one leaves such names out.
    for _ in 0..2 {
        if kernels.is_empty() {
            break;
        }
        let names: Vec<_> = kernels.iter().map(expression).collect();
        match compiler.run(job, Pass { cubin: false, names: &names, probe: true, ..pass }) {
            Ok(output) => {
                return kernels.into_iter().map(String::from).zip(output.symbols).collect();
            }
            Err(error) => kernels.retain(|kernel| {
                error.log().is_some_and(|log| !log.contains(&format!("{kernel})>")))
            }),
        }
    }
    Vec::new()
}
