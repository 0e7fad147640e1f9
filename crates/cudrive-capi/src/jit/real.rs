//! Finds and loads the library of NVIDIA's that one of ours forwards to.
//!
//! The program's own copy comes first, since its other compilers and headers were chosen to suit that.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cudrive_base::environment::value_of;

use crate::report;

/// The folder in `cudrive exec`'s toolkit that has links to the copies which it found.
const FORWARDED: &str = "nvidia-lib";
/// Where NVIDIA's wheels put their libraries, below `site-packages`.
const IN_WHEELS: &str = "nvidia/cu13/lib";

pub struct Real {
    soname: &'static str,
    /// What `cudrive setup` calls it.
    component: &'static str,
    handle: OnceLock<usize>,
}

impl Real {
    pub const fn new(soname: &'static str, component: &'static str) -> Self {
        Self { soname, component, handle: OnceLock::new() }
    }

    pub fn is_installed(&self) -> bool {
        self.handle().is_some()
    }

    /// What to tell a program that needs it and lacks it.
    pub fn missing(&self) -> String {
        let Self { soname, component, .. } = self;
        format!("NVIDIA's {soname} was not found: run `cudrive setup {component} --cuda 13`")
    }

    /// A failure is not kept: a Python program may yet import the package that leads to it.
    fn handle(&self) -> Option<usize> {
        if self.handle.get().is_none() {
            let _ = self.handle.set(self.load()?);
        }
        self.handle.get().copied()
    }

    fn load(&self) -> Option<usize> {
        let own = own_file()?;
        let loaded = loaded_files();
        let is_site =
            |dir: &&Path| dir.ends_with("site-packages") || dir.ends_with("dist-packages");
        let wheels =
            loaded.iter().filter_map(|file| Some(file.ancestors().find(is_site)?.join(IN_WHEELS)));
        let searched = value_of("LD_LIBRARY_PATH").unwrap_or_default();
        let found = own.ancestors().nth(2).map(|toolkit| toolkit.join(FORWARDED));
        let folders = wheels.chain(std::env::split_paths(&searched)).chain(found);
        let files = folders.filter_map(|folder| folder.join(self.soname).canonicalize().ok());
        let own = own.canonicalize().ok()?;
        files.filter(|file| file.file_name() != own.file_name()).find_map(|file| {
            let handle = open(&file)?;
            if self.soname.starts_with("libnvrtc") {
                open_builtins(&file);
            }
            Some(handle)
        })
    }

    /// The address of the function `name`, which ends in NUL. If there is none, it says why.
    pub fn function(&self, name: &str) -> Option<*mut c_void> {
        let Some(handle) = self.handle() else {
            report::warn_once(self.missing());
            return None;
        };
        let name = CStr::from_bytes_with_nul(name.as_bytes()).ok()?;
        // SAFETY: the handle came from `dlopen` and is never closed, and the name ends in NUL.
        Some(unsafe { libc::dlsym(handle as *mut c_void, name.as_ptr()) })
            .filter(|it| !it.is_null())
    }
}

/// Loads one of NVIDIA's libraries, for good.
fn open(file: &Path) -> Option<usize> {
    let file = CString::new(file.as_os_str().as_bytes()).ok()?;
    // SAFETY: the path ends in NUL. The file is NVIDIA's library, which the program asked for by name.
    let handle = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
    (!handle.is_null()).then_some(handle as usize)
}

/// NVRTC asks the loader for these by name alone, which outside its path works only if they are loaded already.
fn open_builtins(nvrtc: &Path) {
    for entry in std::fs::read_dir(nvrtc.with_file_name("")).into_iter().flatten().flatten() {
        if entry.file_name().as_bytes().starts_with(b"libnvrtc-builtins.so.13") {
            open(&entry.path());
        }
    }
}

/// Calls a function of a [`Real`] that returns a status, or gives `None`. Each argument comes with its C type.
macro_rules! call_real {
    ($real:expr, $name:expr $(, $argument:expr => $type:ty)*) => {
        $real.function(concat!($name, "\0")).map(|address| {
            let function: unsafe extern "C" fn($($type),*) -> u32 = std::mem::transmute(address);
            function($($argument),*)
        })
    };
}
pub(super) use call_real;

/// # Safety
/// `name` is null, or ends in NUL.
unsafe fn path_of(name: *const libc::c_char) -> Option<PathBuf> {
    // SAFETY: it is not null, so the caller promises the NUL.
    (!name.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).into())
}

/// The path by which this library was loaded, which is a link in the toolkit folder.
fn own_file() -> Option<PathBuf> {
    // SAFETY: all zeros are a valid `Dl_info`. `dladdr` takes any address, and gives a C string or leaves null.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_file as *const c_void, &mut info);
        path_of(info.dli_fname)
    }
}

fn loaded_files() -> Vec<PathBuf> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry with a C string, and the vector that it was given.
        unsafe { (*all.cast::<Vec<PathBuf>>()).extend(path_of((*info).dlpi_name)) };
        0
    }
    let mut all = Vec::new();
    // SAFETY: `add` expects this vector, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast::<Vec<PathBuf>>().cast()) };
    all
}
