//! Compiles one source for several architectures, into a fatbin.

use std::collections::HashSet;

use super::options::Options;
use super::source::Source;
use crate::program::name_in_source;
use crate::{Arch, Error, ErrorKind, Program, Result, toolkit};

/// One for each generation, whose machine code also runs on that generation's later GPUs.
const DEFAULT_ARCHS: [Arch; 5] =
    [Arch::new(7, 5), Arch::new(8, 0), Arch::new(9, 0), Arch::new(10, 0), Arch::new(12, 0)];

/// An architecture, with the `a` or `f` that asks for its special instructions.
type Target = (Arch, String);

impl Source {
    /// Compiles to a [fatbin](Program::fatbin) with machine code and PTX for each of `archs`, which are
    /// [`Arch`]s or names such as `"sm_90a"`. It keeps source lines, and its parameters' names and types.
    ///
    /// With no `archs`, it takes those of the options `-arch` and `-gencode`, or else `sm_75`, `sm_80`,
    /// `sm_90`, `sm_100` and `sm_120`, as far as the compiler knows them.
    ///
    /// ```
    /// # use cudrive_program as cudrive;
    /// let source = cudrive::Source::new("__global__ void clear(int* x) { *x = 0; }");
    /// let program = source.compile_fatbin(&["sm_80", "sm_90a"])?;
    /// assert_eq!(program.kernel("clear")?.parameters()[0].name(), Some("x"));
    /// println!("it needs {}", program.oldest_driver().expect("it has PTX"));
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    pub fn compile_fatbin(&self, archs: &[impl ToString]) -> Result<Program> {
        let options = Options::of(self)?;
        let in_options = Vec::from_iter(options.arch.into_iter().chain(options.candidates));
        let mut targets = match (archs, &*in_options) {
            ([], []) => default_targets(),
            ([], names) => names.iter().map(|name| target(name)).collect::<Result<_>>()?,
            (_, []) => archs.iter().map(|arch| target(&arch.to_string())).collect::<Result<_>>()?,
            _ => {
                let message = "architectures are given both in a list and by `-arch` or `-gencode`";
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
        };
        targets.sort();
        targets.dedup();

        let has_lines = options.flags.iter().any(|flag| flag == "--device-debug");
        let source = self.clone().line_info(!has_lines).parameter_names(true);
        let build = |source: &Source| {
            let parts =
                targets.iter().map(|target| compile(source, target, !in_options.is_empty()));
            Program::fatbin_of(&parts.collect::<Result<Vec<_>>>()?)
        };
        // A file that exports nothing has the compiler's process id in its private symbols, so parts from the
        // cache may not agree with new ones.
        let mut program = build(&source)?;
        if item_with_two_symbols(&program).is_some() {
            program = build(&source.no_cache())?;
        }
        match item_with_two_symbols(&program) {
            None => Ok(program),
            Some(name) => {
                let message =
                    format!("the compiler gives `{name}` another symbol for each architecture");
                Err(Error::new(ErrorKind::Unsupported, message).note(
                    "take it out of its anonymous namespace, or define a function outside that",
                ))
            }
        }
    }
}

/// `overrides` says that the source's options name architectures too.
fn compile(source: &Source, (arch, letter): &Target, overrides: bool) -> Result<Program> {
    let option = (overrides || !letter.is_empty()).then(|| format!("-arch={arch}{letter}"));
    let program = option.into_iter().fold(source.clone(), Source::option).compile(*arch);
    let program = program.map_err(|error| match error.kind() {
        ErrorKind::Compile => error.note(format!("this was the compile for {arch}{letter}")),
        _ => error,
    })?;
    if program.cubin().is_none() {
        let message = format!("the compiler cannot make machine code for {arch}");
        return Err(Error::new(ErrorKind::Unsupported, message)
            .note("leave it out, since the driver compiles an earlier one's PTX, or install a newer NVRTC"));
    }
    Ok(program)
}

/// A kernel or a variable that is private to the file, and that the fatbin lists twice.
fn item_with_two_symbols(program: &Program) -> Option<String> {
    let kernels = program.kernels().iter().map(|it| (it.symbol(), it.to_string()));
    let items = kernels.chain(program.variables().iter().map(|it| (it.symbol(), it.to_string())));
    let private =
        items.filter(|(symbol, _)| symbol.contains("_GLOBAL__N_") || symbol.contains("_INTERNAL_"));
    let mut seen = HashSet::new();
    private.filter_map(|(_, name)| name_in_source(&name)).find(|name| !seen.insert(name.clone()))
}

fn default_targets() -> Vec<Target> {
    let known = toolkit::nvrtc().map(|nvrtc| nvrtc.architectures());
    // Every nvcc that cudrive works with goes as far as sm_90.
    let is_known =
        |arch: &Arch| known.as_ref().map_or(*arch <= Arch::new(9, 0), |known| known.contains(arch));
    DEFAULT_ARCHS.into_iter().filter(is_known).map(|arch| (arch, String::new())).collect()
}

fn target(name: &str) -> Result<Target> {
    let number = name.strip_suffix(['a', 'f']).unwrap_or(name);
    Ok((number.parse()?, name[number.len()..].into()))
}
