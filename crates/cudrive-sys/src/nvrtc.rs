//! NVRTC, NVIDIA's run-time compiler, behind one safe call.
//!
//! Only functions that every release from 12.0 has are bound. The library is never unloaded.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use crate::locate::{self, NotFound, Search};

/// An `nvrtcResult`.
pub type Status = c_int;
/// `NVRTC_SUCCESS`.
pub const SUCCESS: Status = 0;
/// `NVRTC_ERROR_OUT_OF_MEMORY`.
pub const ERROR_OUT_OF_MEMORY: Status = 1;
/// `NVRTC_ERROR_INVALID_OPTION`.
pub const ERROR_INVALID_OPTION: Status = 5;
/// `NVRTC_ERROR_COMPILATION`.
pub const ERROR_COMPILATION: Status = 6;

type Handle = *mut c_void;
type Text = *const c_char;
type GetSize = unsafe extern "C" fn(Handle, *mut usize) -> Status;
type GetBytes = unsafe extern "C" fn(Handle, *mut c_char) -> Status;

macro_rules! functions {
    ($($field:ident = $symbol:literal: $type:ty;)*) => {
        #[derive(Debug)]
        struct Functions { $($field: $type,)* }

        impl Functions {
            fn bind(library: &libloading::Library) -> Result<Self, String> {
                Ok(Self { $(
                    // SAFETY: the type is the function's prototype in nvrtc.h.
                    $field: *unsafe { library.get::<$type>($symbol.as_bytes()) }
                        .map_err(|_| concat!("it has no function ", $symbol))?,
                )* })
            }
        }

        #[cfg(test)]
        const SYMBOLS: &[&str] = &[$($symbol),*];
    };
}

functions! {
    version = "nvrtcVersion": unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status;
    describe = "nvrtcGetErrorString": unsafe extern "C" fn(Status) -> Text;
    arch_count = "nvrtcGetNumSupportedArchs": unsafe extern "C" fn(*mut c_int) -> Status;
    archs = "nvrtcGetSupportedArchs": unsafe extern "C" fn(*mut c_int) -> Status;
    create = "nvrtcCreateProgram":
        unsafe extern "C" fn(*mut Handle, Text, Text, c_int, *const Text, *const Text) -> Status;
    destroy = "nvrtcDestroyProgram": unsafe extern "C" fn(*mut Handle) -> Status;
    add_name = "nvrtcAddNameExpression": unsafe extern "C" fn(Handle, Text) -> Status;
    compile = "nvrtcCompileProgram": unsafe extern "C" fn(Handle, c_int, *const Text) -> Status;
    lowered = "nvrtcGetLoweredName": unsafe extern "C" fn(Handle, Text, *mut Text) -> Status;
    log_size = "nvrtcGetProgramLogSize": GetSize;
    log = "nvrtcGetProgramLog": GetBytes;
    ptx_size = "nvrtcGetPTXSize": GetSize;
    ptx = "nvrtcGetPTX": GetBytes;
    cubin_size = "nvrtcGetCUBINSize": GetSize;
    cubin = "nvrtcGetCUBIN": GetBytes;
}

/// What to compile.
#[derive(Clone, Debug, Default)]
pub struct Input {
    /// The source's name in messages.
    pub name: CString,
    /// The source.
    pub source: CString,
    /// Headers, as the exact text between an `#include`'s delimiters and the contents.
    pub headers: Vec<(CString, CString)>,
    /// Expressions whose symbols are wanted.
    pub names: Vec<CString>,
    /// Command-line options.
    pub options: Vec<CString>,
}

/// What a compile made.
#[derive(Debug)]
pub struct Output {
    /// The PTX.
    pub ptx: String,
    /// The cubin; empty for a virtual architecture.
    pub cubin: Vec<u8>,
    /// Warnings.
    pub log: String,
    /// The symbol of each of [`Input::names`].
    pub symbols: Vec<String>,
}

/// Why a compile failed.
#[derive(Debug)]
pub struct Failure {
    /// NVRTC's result code.
    pub status: Status,
    /// The compiler's log, or the code's name if there is none.
    pub log: String,
}

/// A loaded NVRTC. It may compile on several threads at once.
#[derive(Debug)]
pub struct Nvrtc {
    functions: Functions,
    path: PathBuf,
    version: (u32, u32),
}

impl Nvrtc {
    /// Loads the best NVRTC that `search` finds.
    pub fn load(search: &Search) -> Result<Self, NotFound> {
        search.library(&locate::NVRTC, Self::open)
    }

    /// Loads this file, which is an NVRTC that was found, or a copy of one.
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: the file has NVRTC's name, or the user's override says that it is NVRTC.
        let (library, path) = unsafe { locate::open(path, "nvrtcVersion") }?;
        let functions = Functions::bind(&library)?;
        std::mem::forget(library);
        let (mut major, mut minor) = (0, 0);
        // SAFETY: `nvrtcVersion` writes one integer through each pointer, and both are to locals.
        unsafe { (functions.version)(&mut major, &mut minor) };

        // NVRTC asks the loader for its builtins by name alone. That fails outside the loader's
        // path, unless a library of that name is loaded already.
        let builtins = if cfg!(windows) {
            format!("nvrtc-builtins64_{major}{minor}.dll")
        } else {
            format!("libnvrtc-builtins.so.{major}.{minor}")
        };
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let beside = [&path, &real].map(|path| path.with_file_name(&builtins));
        let file = beside.into_iter().find(|file| file.is_file()).unwrap_or(builtins.into());
        // SAFETY: loading runs the initialisers of NVRTC's builtins library, which NVRTC would load itself.
        std::mem::forget(unsafe { libloading::Library::new(file) }.map_err(|e| e.to_string())?);
        Ok(Self { functions, path, version: (major as u32, minor as u32) })
    }

    /// The library's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its version, such as `(13, 0)`.
    pub fn version(&self) -> (u32, u32) {
        self.version
    }

    /// The architectures that it compiles for, such as 90.
    pub fn architectures(&self) -> Vec<u32> {
        let mut count = 0;
        // SAFETY: the call writes one integer through this pointer, which is to a local of that type.
        unsafe { (self.functions.arch_count)(&mut count) };
        let mut archs = vec![0; count as usize];
        // SAFETY: the array has the length that NVRTC has just stated.
        unsafe { (self.functions.archs)(archs.as_mut_ptr()) };
        archs.into_iter().map(|arch| arch as u32).collect()
    }

    /// Compiles `input` on this thread, whose stack must be deep enough for the source's nesting.
    pub fn compile(&self, input: &Input) -> Result<Output, Failure> {
        let functions = &self.functions;
        let (names, texts): (Vec<_>, Vec<_>) =
            input.headers.iter().map(|(name, text)| (name.as_ptr(), text.as_ptr())).unzip();
        let options: Vec<_> = input.options.iter().map(|option| option.as_ptr()).collect();
        let mut program = Program { functions, handle: ptr::null_mut() };

        // SAFETY: all strings outlive the program, and both arrays have the stated length.
        let status = unsafe {
            (functions.create)(
                &mut program.handle,
                input.source.as_ptr(),
                input.name.as_ptr(),
                names.len() as c_int,
                texts.as_ptr(),
                names.as_ptr(),
            )
        };
        program.check(status)?;
        for name in &input.names {
            // SAFETY: the program is live, and the name outlives it.
            program.check(unsafe { (functions.add_name)(program.handle, name.as_ptr()) })?;
        }
        // SAFETY: the program is live, and the array has the stated length.
        program.check(unsafe {
            (functions.compile)(program.handle, options.len() as c_int, options.as_ptr())
        })?;
        Ok(Output {
            ptx: program.text(functions.ptx_size, functions.ptx),
            cubin: program.bytes(functions.cubin_size, functions.cubin),
            log: program.text(functions.log_size, functions.log),
            symbols: input
                .names
                .iter()
                .map(|name| program.symbol(name))
                .collect::<Result<_, _>>()?,
        })
    }
}

/// An `nvrtcProgram`, or null, which every function refuses cleanly.
struct Program<'a> {
    functions: &'a Functions,
    handle: Handle,
}

impl Program<'_> {
    fn check(&self, status: Status) -> Result<(), Failure> {
        if status == SUCCESS {
            return Ok(());
        }
        let mut log = self.text(self.functions.log_size, self.functions.log);
        if log.is_empty() {
            // SAFETY: NVRTC returns a static string for any code.
            log = unsafe { CStr::from_ptr((self.functions.describe)(status)) }
                .to_string_lossy()
                .into();
        }
        Err(Failure { status, log })
    }

    /// One of the program's products; empty if it has none.
    fn bytes(&self, size: GetSize, get: GetBytes) -> Vec<u8> {
        let mut length = 0;
        // SAFETY: the call writes one integer through this pointer, which is to a local of that type.
        if unsafe { size(self.handle, &mut length) } != SUCCESS || length == 0 {
            return Vec::new();
        }
        let mut bytes = vec![0_u8; length];
        // SAFETY: the buffer has the length that NVRTC has just stated.
        let status = unsafe { get(self.handle, bytes.as_mut_ptr().cast()) };
        if status == SUCCESS { bytes } else { Vec::new() }
    }

    fn text(&self, size: GetSize, get: GetBytes) -> String {
        String::from_utf8_lossy(&self.bytes(size, get)).trim_end_matches('\0').into()
    }

    fn symbol(&self, name: &CStr) -> Result<String, Failure> {
        let mut symbol = ptr::null();
        // SAFETY: the program is live, and the pointers are valid for the call.
        self.check(unsafe { (self.functions.lowered)(self.handle, name.as_ptr(), &mut symbol) })?;
        // SAFETY: on success this is a C string that lives as long as the program.
        Ok(unsafe { CStr::from_ptr(symbol) }.to_string_lossy().into())
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is null or a program that only this value owns, and is not used again.
        unsafe { (self.functions.destroy)(&mut self.handle) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_and_functions_match_nvrtc_h() {
        let nvrtc = Nvrtc::load(&Search::new(None)).unwrap_or_else(|error| panic!("{error}"));
        let prefixes = locate::Place::of_library(nvrtc.path()).unwrap().prefixes("cuda_nvrtc");
        let read = |prefix: &PathBuf| std::fs::read_to_string(prefix.join("include/nvrtc.h")).ok();
        let header = prefixes.iter().find_map(read).expect("nvrtc.h lies beside NVRTC");
        for (name, value) in [
            ("SUCCESS", SUCCESS),
            ("ERROR_OUT_OF_MEMORY", ERROR_OUT_OF_MEMORY),
            ("ERROR_INVALID_OPTION", ERROR_INVALID_OPTION),
            ("ERROR_COMPILATION", ERROR_COMPILATION),
        ] {
            assert!(header.contains(&format!("NVRTC_{name} = {value},")), "{name}");
        }
        for symbol in SYMBOLS {
            assert!(header.contains(&format!("{symbol}(")), "{symbol}");
        }
    }
}
