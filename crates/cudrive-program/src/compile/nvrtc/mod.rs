//! Runs NVRTC, on a thread whose stack is deep enough for the source.

mod inline_ptx;
mod instance;

use std::ffi::CString;
use std::hash::Hash;
use std::sync::OnceLock;
use std::thread;

use cudrive_base::Size;
use cudrive_sys::nvrtc::{self as sys, Input};

use super::compiler::{Assembled, Compiler, Output, PROBE, Pass, suits_debug_builds};
use super::job::Job;
use super::unit::FIRST_HEADER;
use super::{cache, diagnose, headers};
use crate::toolkit::{self, Nvrtc};
use crate::{Arch, Error, ErrorKind, Result};

/// Address space only: pages are touched as the compiler goes deeper. This part covers templates
/// and macros, which the scan cannot see into.
const BASE_STACK: usize = 256 << 20;
const STACK_PER_TOKEN: usize = 8 << 10;

/// Tells this build of NVRTC from any other, even of the same version.
pub(super) fn identity(nvrtc: &Nvrtc) -> impl Hash {
    // Taken once, since an upgrade on disk does not change what this process has loaded.
    static STAMP: OnceLock<u128> = OnceLock::new();
    (nvrtc.version(), *STAMP.get_or_init(|| cache::stamp_of(nvrtc.path())))
}

impl Compiler for Nvrtc {
    fn name(&self) -> String {
        format!("NVRTC {}.{}", self.version().0, self.version().1)
    }

    fn architectures(&self) -> Result<Vec<Arch>> {
        Ok(Nvrtc::architectures(self))
    }

    fn cuda_12_advice(&self) -> String {
        let folder = if cfg!(windows) { "bin" } else { "lib" };
        let dir = toolkit::install_dir(12, "nvrtc").ok();
        let dir = dir.map(|dir| dir.join("nvidia").join("cuda_nvrtc").join(folder));
        match dir.filter(|dir| dir.is_dir()) {
            Some(dir) => format!("it is installed, so set CUDRIVE_NVRTC={}", dir.display()),
            None => "run `cudrive setup --cuda 12`, and set CUDRIVE_NVRTC as it says".into(),
        }
    }

    fn lacks_standard_headers(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, pass: Pass<'_>) -> Result<Output> {
        let input = input(self.version(), job, pass)?;
        let chain = job.unit.files.iter().map(|file| file.scan.longest_chain).max().unwrap_or(0);
        match on_own_thread(self, &input, BASE_STACK + chain * STACK_PER_TOKEN)? {
            Ok(sys::Output { ptx, cubin, log, symbols }) => {
                let log = headers::without_spurious_warnings(&log, job.toolkit_dirs);
                Ok(Output { ptx, cubin: (!cubin.is_empty()).then_some(cubin), log, symbols })
            }
            Err(sys::Failure { status, log }) => Err(match status {
                sys::ERROR_OUT_OF_MEMORY => {
                    let message = format!("NVRTC ran out of memory on {}", job.source.name);
                    Error::new(ErrorKind::OutOfMemory, message)
                }
                sys::ERROR_INVALID_OPTION => diagnose::option_error(&self.name(), log),
                _ => diagnose::compile_error(job, self.version().0, log),
            }),
        }
    }

    fn assemble(&self, job: &Job<'_>, pass: Pass<'_>, ptx: &str) -> Result<Assembled> {
        let unsupported = || {
            Error::new(ErrorKind::Unsupported, format!("{} cannot assemble this PTX", self.name()))
        };
        let body = inline_ptx::without_header(ptx).ok_or_else(unsupported)?;
        // The PTX has its line table already, and the front end would add a second one.
        let for_assembler = |flag: &String| match flag.as_str() {
            "--generate-line-info" => format!("--ptxas-options={flag}"),
            _ => flag.clone(),
        };
        let given = job.options.flags.iter().chain(&job.options.nvrtc_flags).map(for_assembler);
        let flags = common_flags(self.version(), pass).into_iter().chain(given);
        let input = Input {
            name: c"ptx.cu".into(),
            source: c_string(inline_ptx::source_for(body))?,
            options: flags.map(c_string).collect::<Result<_>>()?,
            ..Input::default()
        };
        match on_own_thread(self, &input, BASE_STACK)? {
            Ok(sys::Output { ptx, cubin, log, .. }) if inline_ptx::is_intact(body, &ptx) => {
                Ok(Assembled { cubin, log })
            }
            Ok(sys::Output { log, .. }) | Err(sys::Failure { log, .. }) => {
                Err(unsupported().with_log(log))
            }
        }
    }
}

/// Compiles on a new thread with `stack` bytes of stack. The outer error means that none could start.
fn on_own_thread(
    nvrtc: &Nvrtc,
    input: &Input,
    stack: usize,
) -> Result<Result<sys::Output, sys::Failure>> {
    let nvrtc = instance::for_options(nvrtc.0, &input.options);
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("nvrtc".into()).stack_size(stack);
        let thread = builder.spawn_scoped(scope, || nvrtc.compile(input)).map_err(|cause| {
            let message = format!("cannot give NVRTC a stack of {}: {cause}", Size(stack));
            Error::new(ErrorKind::OutOfMemory, message)
        })?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// The options that do not depend on the user's.
fn common_flags(version: (u32, u32), pass: Pass<'_>) -> Vec<String> {
    let kind = if pass.cubin { "sm" } else { "compute" };
    let mut flags = vec![
        format!("--gpu-architecture={kind}_{}", pass.target),
        // By default NVRTC raises the stack limit of the whole process.
        "--modify-stack-limit=false".into(),
    ];
    flags.extend(pass.relocatable.then(|| "--relocatable-device-code=true".into()));
    // NVRTC's own cache starts the driver, which a compile should not do.
    flags.extend((version >= (12, 9)).then(|| "--no-cache".into()));
    flags.extend((pass.probe && version >= (12, 8)).then(|| "--fdevice-syntax-only".into()));
    flags.extend(pass.debug.then(|| "--device-debug".into()));
    flags
}

fn input(version: (u32, u32), job: &Job<'_>, pass: Pass<'_>) -> Result<Input> {
    let Job { source, options, unit, toolkit_dirs } = job;
    let mut flags = common_flags(version, pass);
    let dirs = options.include_dirs.iter().chain(*toolkit_dirs);
    flags.extend(dirs.map(|dir| format!("-I{}", dir.display())));
    let given = options.macros.iter().chain(&options.flags).chain(&options.nvrtc_flags);
    flags.extend(given.filter(|flag| !pass.debug || suits_debug_builds(flag)).cloned());

    // A copy goes by its real path, since NVRTC looks beside that for what a macro includes.
    let name_of = |index: usize| match unit.files[index].includable_name() {
        Some(name) => name.to_owned(),
        None => format!("cudrive-header-{index}"),
    };
    let copies = (FIRST_HEADER..unit.files.len()).map(|i| (name_of(i), unit.text(i, &name_of)));
    let cuda_h = unit.cuda_h.as_deref().map(headers::for_device);
    let built_in = headers::all().map(|(name, text)| (name.to_owned(), text.to_owned()));
    let built_in = built_in.chain(cuda_h.map(|text| ("cuda.h".into(), text)));
    let is_replaced = |name: &String| source.headers.iter().any(|(own, _)| own == name);
    let all_headers = copies.chain(built_in.filter(|(name, _)| !is_replaced(name)));

    let file_name = std::path::Path::new(&source.name).file_name().unwrap_or("source.cu".as_ref());
    let probe = if pass.probe { PROBE } else { "" };
    Ok(Input {
        name: c_string(source.folder.join(file_name).to_string_lossy())?,
        source: c_string(pass.prelude.text() + &unit.main_text(&name_of) + probe)?,
        headers: all_headers
            .map(|(name, text)| Ok((c_string(name)?, c_string(text)?)))
            .collect::<Result<_>>()?,
        names: pass.names.iter().map(c_string).collect::<Result<_>>()?,
        options: flags.into_iter().map(c_string).collect::<Result<_>>()?,
    })
}

fn c_string(text: impl Into<String>) -> Result<CString> {
    CString::new(text.into()).map_err(|error| {
        let text = String::from_utf8_lossy(&error.into_vec()).into_owned();
        Error::new(ErrorKind::InvalidInput, format!("{text:?} holds a NUL"))
    })
}
