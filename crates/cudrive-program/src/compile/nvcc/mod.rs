//! Runs nvcc, for sources that NVRTC refuses, and keeps their device code.
//!
//! nvcc hands its arguments to a shell and splits them at commas. So it runs in a scratch folder
//! on files with plain names, and the user's paths and macros go in a response file.

mod dead_code;
mod debug_ptx;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod host_uses;
mod preprocessed;
mod scratch;
mod symbol_copies;

use std::cell::RefCell;
use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use self::scratch::{BOUNDS, Scratch};
use super::cache::{self, Dependencies};
use super::compiler::{Assembled, Compiler, Output, PROBE, Pass, suits_debug_builds};
use super::diagnose;
use super::job::Job;
use crate::program::host_constants;
use crate::{Arch, Error, ErrorKind, Result, toolkit};

const MACROS: &str = include_str!("names.cuh");
/// Options that are always passed. They only let more sources compile. Without the first, a kernel's call of `std::min` is refused,
/// or worse, is dropped with a warning if it stands in a `__host__ __device__` function.
const DEFAULT_FLAGS: [&str; 2] = ["--expt-relaxed-constexpr", "--extended-lambda"];
const UNCHECKED_WARNING: &str = "warning: this source does not compile with -G, so a use of a host function \
                         or variable in its device code would go unnoticed\n";
/// What a shell would act on.
const SHELL_METACHARACTERS: [char; 8] = ['$', '`', '"', ';', '|', '&', '<', '>'];
/// The variables that change what nvcc and the host's compiler do.
const ENVIRONMENT: [&str; 6] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "INCLUDE",
];

pub(super) struct Nvcc {
    path: PathBuf,
    /// Its CUDA release, such as 13.
    release: u32,
    /// Where the headers of NVIDIA's libraries are, other than in its own folder.
    library_dirs: Vec<PathBuf>,
    /// The headers that its dependency files have listed so far.
    read: RefCell<Vec<PathBuf>>,
}

impl Nvcc {
    pub fn find() -> Result<Self> {
        let path = toolkit::nvcc()?;
        let (release, library_dirs) = toolkit::libraries_beside(&path);
        Ok(Self { path, release, library_dirs, read: RefCell::default() })
    }

    /// Changes with nvcc, the host's compiler and their environment.
    pub fn identity(&self) -> u128 {
        let host = if cfg!(windows) { "cl.exe" } else { "gcc" };
        let dirs = env::var_os("PATH").unwrap_or_default();
        let host = env::split_paths(&dirs).map(|dir| dir.join(host)).find(|path| path.is_file());
        // The programs that do nvcc's work come in packages of their own.
        let real = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let tools = ["ptxas", "../nvvm/bin/cicc"]
            .map(|tool| real.with_file_name(format!("{tool}{}", env::consts::EXE_SUFFIX)));
        let programs = [&self.path].into_iter().chain(&tools).chain(&host);
        let stamps: Vec<_> = programs.map(|path| cache::stamp_of(path)).collect();
        let settings = (ENVIRONMENT.map(env::var_os), MACROS, BOUNDS, DEFAULT_FLAGS);
        cache::digest(&(&self.path, &self.library_dirs, stamps, settings))
    }

    /// Adds the host's headers, which no scan has seen, and what could shadow them.
    pub fn record_headers(&self, job: &Job<'_>, dependencies: &mut Dependencies) {
        // A header may yet be installed where the host's compiler looks, for `__has_include` to see.
        let lists = ["CPATH", "CPLUS_INCLUDE_PATH", "INCLUDE"].into_iter().filter_map(env::var_os);
        let dirs = lists.flat_map(|list| Vec::from_iter(env::split_paths(&list)));
        for dir in dirs.chain(diagnose::system_dirs()).chain(self.library_dirs.iter().cloned()) {
            for name in job.unit.external_includes() {
                dependencies.stamp(&dir.join(name));
            }
        }
        for header in self.read.borrow().iter() {
            dependencies.stamp(header);
            // The `#include` named some suffix of this path, which a new file of the user's could shadow.
            for start in header.ancestors().skip(1) {
                let tail = header.strip_prefix(start).unwrap_or(header);
                for dir in &job.options.include_dirs {
                    dependencies.stamp(&dir.join(tail));
                }
            }
        }
    }

    fn explain(&self, job: &Job<'_>, log: String) -> Error {
        let fatal = log.lines().find(|line| line.starts_with("nvcc fatal"));
        match fatal {
            Some(line) if line.contains("host compiler") || line.contains("find compiler") => {
                let host = if cfg!(windows) { "Visual Studio's cl.exe" } else { "g++" };
                let message = format!("nvcc needs a C++ compiler for the host: install {host}");
                Error::new(ErrorKind::NotInstalled, message).note(&log).with_log(log)
            }
            Some(_) => diagnose::option_error("nvcc", log),
            None => diagnose::compile_error(
                job,
                self.release,
                log.replace("\"source.cu\"", "the source"),
            ),
        }
    }

    /// Returns whether nvcc succeeded, and all that it printed.
    fn execute(&self, command: &mut Command) -> Result<(bool, String)> {
        let output = command.stdin(Stdio::null()).output();
        let output = output.map_err(|cause| Error::io("run", &self.path, &cause))?;
        let mut log =
            String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        if !output.status.success() && log.trim().is_empty() {
            log = format!("nvcc failed: {}", output.status);
        }
        Ok((output.status.success(), log))
    }
}

impl Compiler for Nvcc {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn architectures(&self) -> Result<Vec<Arch>> {
        let (_, listing) = self.execute(Command::new(&self.path).arg("--list-gpu-arch"))?;
        let known: Vec<_> = listing.lines().filter_map(|line| line.trim().parse().ok()).collect();
        if known.is_empty() {
            let message = format!("{} does not work as nvcc", self.name());
            return Err(Error::new(ErrorKind::NotInstalled, message).note(listing));
        }
        Ok(known)
    }

    fn run(&self, job: &Job<'_>, pass: Pass<'_>) -> Result<Output> {
        let run = Invocation::new(self, job, pass)?;
        let mut output = Output::default();
        if pass.debug {
            (output.ptx, _) = run.compile_to_ptx("CUDRIVE_INSTANTIATE")?;
            return Ok(output);
        }
        if !pass.probe {
            (output.ptx, output.log) = run.compile_to_ptx("CUDRIVE_INSTANTIATE")?;
            self.read.borrow_mut().extend(prerequisites(&run.scratch.read_text("out.d")?));
            run.step(&["-E", "source.cu", "-o", "source.cup"], "compute")?;
            let preprocessed = run.scratch.read_text("source.cup")?;
            host_constants::append(
                symbol_copies::targets(&preprocessed).into_iter(),
                &mut output.ptx,
            );
            let debug_build = |text: &str| run.debug_build(text);
            if !host_uses::check(job, &preprocessed, pass.relocatable, debug_build)? {
                output.log += UNCHECKED_WARNING;
            }
        }
        if pass.cubin {
            let Assembled { cubin, log } = run.assemble()?;
            output.log += &log;
            output.cubin = Some(cubin);
        }
        if !pass.names.is_empty() {
            let (ptx, _) = run.compile_to_ptx("CUDRIVE_SYMBOL_OF")?;
            for (index, name) in pass.names.iter().enumerate() {
                output.symbols.push(symbol_of_name(&ptx, index).ok_or_else(|| {
                    let message =
                        format!("`{name}` is not a kernel or a device variable's address");
                    Error::new(ErrorKind::Compile, message)
                })?);
            }
        }
        Ok(output)
    }

    fn assemble(&self, job: &Job<'_>, pass: Pass<'_>, ptx: &str) -> Result<Assembled> {
        let run = Invocation::new(self, job, pass)?;
        run.scratch.write("out.ptx", ptx)?;
        run.assemble()
    }
}

/// The runs of nvcc that make up one pass, which share a scratch folder.
struct Invocation<'a> {
    nvcc: &'a Nvcc,
    job: &'a Job<'a>,
    pass: Pass<'a>,
    /// The user's options.
    flags: Vec<&'a String>,
    scratch: Scratch,
}

impl<'a> Invocation<'a> {
    fn new(nvcc: &'a Nvcc, job: &'a Job<'a>, pass: Pass<'a>) -> Result<Self> {
        let given = job.options.flags.iter().chain(&job.options.nvcc_flags);
        let flags: Vec<_> = given.filter(|flag| !pass.debug || suits_debug_builds(flag)).collect();
        if let Some(flag) = flags.iter().find(|flag| flag.contains(SHELL_METACHARACTERS)) {
            let message = format!("nvcc cannot be given `{flag}`, which it would pass to a shell");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self { nvcc, job, pass, flags, scratch: Scratch::new(job, &nvcc.library_dirs)? })
    }

    /// The command without the user's options. `kind` is `compute` for PTX, or `sm` for machine code.
    fn command(&self, arguments: &[&str], kind: &str) -> Command {
        let mut command = Command::new(&self.nvcc.path);
        command.current_dir(self.scratch.dir.path()).env("TMPDIR", ".").args(arguments);
        command.args(["-Xcompiler", "@host.rsp", &format!("-arch={kind}_{}", self.pass.target)]);
        command.args(self.pass.relocatable.then_some("-rdc=true")).args(DEFAULT_FLAGS);
        // Private symbols hold a hash of this path. With the scratch folder in it, they would differ between passes.
        command.args(["-Xcicc", "--orig_src_path_name,source.cu"]);
        command.args(self.pass.debug.then_some("-G"));
        command
    }

    /// Runs a step that must succeed, and returns its log.
    fn step(&self, arguments: &[&str], kind: &str) -> Result<String> {
        match self.nvcc.execute(self.command(arguments, kind).args(&self.flags))? {
            (true, log) => Ok(log),
            (false, log) => Err(self.nvcc.explain(self.job, log)),
        }
    }

    /// The PTX and the log. `per_name` is the macro of `names.cuh` to apply to each of the pass's names.
    fn compile_to_ptx(&self, per_name: &str) -> Result<(String, String)> {
        let Self { pass, scratch, .. } = self;
        let uses =
            pass.names.iter().enumerate().map(|(n, name)| format!("{per_name}({n}, {name})\n"));
        let probe = if pass.probe { PROBE } else { "" };
        let text = format!("{}#line 1 \"names\"\n{probe}{MACROS}", scratch.main_text);
        scratch.write("source.cu", &(text + &uses.collect::<String>()))?;
        let log =
            self.step(&["-ptx", "source.cu", "-o", "out.ptx", "-MD", "-MF", "out.d"], "compute")?;
        Ok((scratch.without_folder(&scratch.read_text("out.ptx")?), log))
    }

    /// Assembles `out.ptx`.
    fn assemble(&self) -> Result<Assembled> {
        let log = self.step(&["-cubin", "out.ptx", "-o", "out.cubin"], "sm")?;
        Ok(Assembled { cubin: self.scratch.read("out.cubin")?, log })
    }

    /// Compiles preprocessed text with `-G`. Returns the PTX if that succeeded, and the log.
    fn debug_build(&self, preprocessed: &str) -> Result<(Option<String>, String)> {
        let flags = self.flags.iter().filter(|flag| suits_debug_builds(flag));
        self.scratch.write("debug.cup", preprocessed)?;
        let mut command = self.command(&["-ptx", "-G", "debug.cup", "-o", "debug.ptx"], "compute");
        let (has_built, log) = self.nvcc.execute(command.args(flags))?;
        Ok((has_built.then(|| self.scratch.read_text("debug.ptx")).transpose()?, log))
    }
}

/// The absolute paths in a makefile rule of nvcc's, which has one on each line.
fn prerequisites(rule: &str) -> impl Iterator<Item = PathBuf> {
    let paths =
        rule.lines().skip(1).map(|line| line.trim_end_matches('\\').trim().replace("\\ ", " "));
    paths.map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The symbol in `cudrive_symbol_N = symbol;` or `cudrive_symbol_N = generic(symbol);`.
fn symbol_of_name(ptx: &str, index: usize) -> Option<String> {
    let value = ptx.split_once(&format!("cudrive_symbol_{index} = "))?.1.split_once(';')?.0;
    Some(value.trim_start_matches("generic(").trim_end_matches(')').into())
}
