//! Hands programs to the driver's compiler and linker, and explains what they refuse.

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_void};
use std::{fs, ptr};

use cudrive_sys::driver::{self as sys, CUmodule};

use super::context::RawContext;
use super::device;
use crate::program::Format;
use crate::{Arch, Error, ErrorKind, Program, Result, toolkit};

const LOG_BYTES: usize = 64 << 10;

/// Loads a module. With `starts_early`, it also returns the symbols of the kernels that can start early.
///
/// A driver that refuses the machine code that was compiled for it, as the one under `cudrive exec` does, is
/// given the PTX of the same compile.
pub(super) fn load(
    context: &RawContext,
    arch: Arch,
    programs: &[Program],
    starts_early: bool,
) -> Result<(CUmodule, HashSet<String>)> {
    let loaded = load_as_given(context, arch, programs, starts_early);
    let has_both = |program: &Program| program.cubin().is_some() && program.ptx().is_some();
    match &loaded {
        Err(error)
            if error.driver_code() == Some(sys::CUDA_ERROR_NO_BINARY_FOR_GPU)
                && programs.iter().any(has_both) =>
        {
            let as_ptx = |program: &Program| match program.ptx().filter(|_| has_both(program)) {
                Some(ptx) => Program::from_named_bytes(program.name(), ptx.as_bytes()),
                None => Ok(program.clone()),
            };
            let programs = programs.iter().map(as_ptx).collect::<Result<Vec<_>>>()?;
            load_as_given(context, arch, &programs, starts_early)
        }
        _ => loaded,
    }
}

fn load_as_given(
    context: &RawContext,
    arch: Arch,
    programs: &[Program],
    starts_early: bool,
) -> Result<(CUmodule, HashSet<String>)> {
    let program = match programs {
        [program] if !program.is_relocatable() && program.undefined_symbols().is_empty() => program,
        _ => return Ok((link(context, arch, programs)?, HashSet::new())),
    };
    let load = |image: &[u8]| {
        let (mut log, mut module, image) = (Log::new(), ptr::null_mut(), image.as_ptr().cast());
        // SAFETY: `Program` has checked that the image ends where its headers or its NUL say.
        let loaded = context.call(|api| unsafe {
            api.cuModuleLoadDataEx(&mut module, image, 2, log.keys(), log.values())
        });
        loaded.map(|()| module).map_err(|error| explain(error, &log, arch, Some(program)))
    };
    let load_original = || load(program.driver_image(arch, false).1);
    let plan = if starts_early { program.early_start(arch) } else { Default::default() };
    match plan.ptx().map(load) {
        None => Ok((load_original()?, plan.kernels)),
        Some(Ok(module)) => Ok((module, plan.kernels)),
        // If the rewritten PTX is refused, load the original, so that any error is about the user's code.
        Some(Err(_)) => Ok((load_original()?, HashSet::new())),
    }
}

fn link(context: &RawContext, arch: Arch, programs: &[Program]) -> Result<CUmodule> {
    let runtime = if programs.iter().any(Program::launches_kernels) {
        let path = toolkit::device_runtime()?;
        Some(fs::read(&path).map_err(|cause| Error::io("read", &path, &cause))?)
    } else {
        None
    };
    // The linker writes to the log until it is destroyed, so the log is made first.
    let mut log = Log::new();
    let linker = Linker::new(context, &mut log)?;
    for program in programs {
        let (format, image) = program.driver_image(arch, true);
        let kind = match format {
            Format::Cubin if !program.is_relocatable() => return Err(already_linked(program)),
            Format::Ptx => sys::CU_JIT_INPUT_PTX,
            Format::Cubin => sys::CU_JIT_INPUT_CUBIN,
            Format::Fatbin => sys::CU_JIT_INPUT_FATBINARY,
        };
        let added = linker.add(kind, image, program.name());
        added.map_err(|error| explain(error, &log, arch, Some(program)))?;
    }
    let linked = runtime
        .map_or(Ok(()), |library| linker.add(sys::CU_JIT_INPUT_LIBRARY, &library, "libcudadevrt.a"))
        .and_then(|()| linker.finish());
    linked.map_err(|error| explain(error, &log, arch, None))
}

/// The options that make the driver write its errors to a buffer.
struct Log {
    text: Vec<u8>,
    keys: [u32; 2],
    values: Vec<*mut c_void>,
}

impl Log {
    fn new() -> Self {
        let mut text = vec![0; LOG_BYTES + 1];
        let values = vec![text.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
        let keys = [sys::CU_JIT_ERROR_LOG_BUFFER, sys::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        Self { text, keys, values }
    }

    fn keys(&mut self) -> *mut u32 {
        self.keys.as_mut_ptr()
    }

    fn values(&mut self) -> *mut *mut c_void {
        self.values.as_mut_ptr()
    }

    fn text(&self) -> String {
        // SAFETY: the driver is not writing now, and never touches the final NUL.
        unsafe { CStr::from_ptr(self.text.as_ptr().cast()) }.to_string_lossy().trim().to_owned()
    }
}

struct Linker<'a> {
    context: &'a RawContext,
    state: sys::CUlinkState,
}

impl<'a> Linker<'a> {
    fn new(context: &'a RawContext, log: &mut Log) -> Result<Self> {
        let mut state = ptr::null_mut();
        // SAFETY: the call writes one handle, and our one caller keeps the log for longer than the state.
        context.call(|api| unsafe { api.cuLinkCreate(2, log.keys(), log.values(), &mut state) })?;
        Ok(Self { context, state })
    }

    fn add(&self, kind: u32, data: &[u8], name: &str) -> Result<()> {
        let name = CString::new(name).unwrap_or_default();
        let (bytes, data) = (data.len(), data.as_ptr().cast());
        // SAFETY: the driver only reads the data and the name, during the call.
        self.context.call(|api| unsafe {
            let (keys, values) = (ptr::null_mut(), ptr::null_mut());
            api.cuLinkAddData(self.state, kind, data, bytes, name.as_ptr(), 0, keys, values)
        })
    }

    fn finish(&self) -> Result<CUmodule> {
        let (mut cubin, mut bytes, mut module) = (ptr::null_mut(), 0, ptr::null_mut());
        // SAFETY: the cubin belongs to the state, which outlives the load.
        self.context.call(|api| unsafe {
            api.cuLinkComplete(self.state, &mut cubin, &mut bytes)?;
            api.cuModuleLoadDataEx(&mut module, cubin, 0, ptr::null_mut(), ptr::null_mut())
        })?;
        Ok(module)
    }
}

impl Drop for Linker<'_> {
    fn drop(&mut self) {
        // SAFETY: we own the state.
        self.context.release(|api| unsafe { api.cuLinkDestroy(self.state) });
    }
}

/// `program` is the one at fault, or `None` if the link as a whole failed.
fn explain(error: Error, log: &Log, arch: Arch, program: Option<&Program>) -> Error {
    let (Some(code), ErrorKind::Driver | ErrorKind::NotFound) = (error.driver_code(), error.kind())
    else {
        return error;
    };
    let log = log.text();
    let refused = |message: String| Error::new(ErrorKind::InvalidProgram, message);
    let explained = match (code, program) {
        (sys::CUDA_ERROR_UNSUPPORTED_PTX_VERSION, Some(program)) => ptx_too_new(program),
        (sys::CUDA_ERROR_NO_BINARY_FOR_GPU, Some(program))
            if log.is_empty() || program.ptx().is_none() =>
        {
            let built = program.arch().map_or("another GPU".into(), |arch| arch.to_string());
            refused(format!("{} was built for {built}, and this GPU is {arch}", program.name()))
                .note(format!("compile it for {arch}, or load its PTX"))
        }
        (_, Some(program)) => refused(format!("the driver refused {}", program.name()))
            .note(if log.is_empty() { error.to_string() } else { program.annotate_log(&log) }),
        (_, None) => refused("the programs do not link".into()).note(if log.is_empty() {
            error.to_string()
        } else {
            log.clone()
        }),
    };
    explained.with_driver_code(code).with_log(log)
}

fn already_linked(program: &Program) -> Error {
    let message = format!("{} is finished machine code, which cannot be linked", program.name());
    Error::new(ErrorKind::InvalidProgram, message)
        .note("compile it as relocatable (`-rdc=true`), or link its PTX")
}

/// The newest version of PTX that the driver reads.
pub(super) fn newest_ptx() -> (u32, u32) {
    // PTX's versions follow CUDA's, except that CUDA 12.6 brought no new one.
    match device::split_version(sys::version().unwrap_or(0)) {
        (12, minor @ 6..) => (8, minor - 1),
        (major, minor) => (major.saturating_sub(4), minor),
    }
}

fn ptx_too_new(program: &Program) -> Error {
    let ours = program.ptx_version().map_or("PTX".into(), |(a, b)| format!("PTX {a}.{b}"));
    let cuda = device::split_version(sys::version().unwrap_or(0));
    let newest = newest_ptx();
    let message = format!(
        "{} is {ours}, and this driver (CUDA {}.{}) reads up to PTX {}.{}",
        program.name(),
        cuda.0,
        cuda.1,
        newest.0,
        newest.1
    );
    Error::new(ErrorKind::InvalidProgram, message).note(
        "update the driver, or compile with a toolkit that is no newer than it, or compile to a cubin",
    )
}
