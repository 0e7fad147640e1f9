//! A folder that looks like a CUDA toolkit: links to NVIDIA's compiler and headers, and to our libraries.
//!
//! Build folders remember its path, so that depends only on what would make its files conflict:
//! the layout's version, this program's path and the NVIDIA install. Each run brings it up to date.

mod files;
mod install;
mod layout;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cudrive::CompileCache;
use cudrive_base::environment::value_of;

use self::install::Install;
pub use self::install::find_nvcc;
use crate::failure::{Failure, Result};

/// The variable that names the folder to the command's processes.
pub const VARIABLE: &str = "CUDRIVE_EXEC_TOOLKIT";
/// The name that our library states in its header.
pub const SONAME: &str = "libcudart.so.13";
/// Raise it when a file changes its meaning, or goes away.
const VERSION: u32 = 1;
const LIBRARY: &str = "libcudrive-cuda";

pub struct Toolkit {
    root: PathBuf,
}

impl Toolkit {
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    /// Makes or mends the folder. Under another `cudrive exec`, whose environment hides NVIDIA's
    /// install, it is that one's.
    pub fn prepare() -> Result<Self> {
        let outer = value_of(VARIABLE).map(|root| Self::at(root.into()));
        if let Some(outer) = outer.filter(|it| it.own_libraries().join(SONAME).is_file()) {
            return Ok(outer);
        }
        let (program, library) = own_files()?;
        let install = Install::find();
        let headers = install.include_dirs.first();
        let id = digest([Some(&program), install.nvcc.as_ref(), headers]);
        let toolkit = Self::at(parent_folder()?.join(format!("v{VERSION}-{id:016x}")));
        let files = layout::files(&toolkit, &program, &library, &install);
        files::reconcile(&files).map_err(|cause| {
            Failure::io("write", &toolkit.root, cause)
                .note("CUDRIVE_CACHE_DIR chooses another place")
        })?;
        Ok(toolkit)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// What goes on `PATH`: the shims, and NVIDIA's other tools.
    pub fn programs(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// NVIDIA's tools alone. nvcc looks for the others beside the link that it was started by.
    pub fn nvidia_programs(&self) -> PathBuf {
        self.root.join("nvidia-bin")
    }

    /// What a build links with: our library under each name, and NVIDIA's others.
    pub fn libraries(&self) -> PathBuf {
        self.root.join("lib64")
    }

    /// Our library alone, under each name.
    pub fn own_libraries(&self) -> PathBuf {
        self.root.join("cudrive-lib")
    }
}

/// This program, and the library that is installed beside it.
pub fn own_files() -> Result<(PathBuf, PathBuf)> {
    let program = std::env::current_exe()
        .map_err(|cause| failure!("cannot tell where this program is: {cause}"))?;
    let library = program.with_file_name(LIBRARY);
    if !library.is_file() {
        return Err(failure!("{} is missing", library.display())
            .note("it is installed with `cudrive`, and must stay in the same folder"));
    }
    Ok((program, library))
}

fn parent_folder() -> Result<PathBuf> {
    let cache = CompileCache::shared()
        .ok_or_else(|| failure!("this user has no cache folder: set CUDRIVE_CACHE_DIR"))?;
    let folder = std::path::absolute(cache.dir().join("exec"))
        .map_err(|cause| Failure::io("find", cache.dir(), cause))?;
    // Search paths are split at the first two, and nvcc gives its paths to a shell in double quotes.
    match folder.as_os_str().as_bytes().iter().find(|byte| b":;\"$`\\\n".contains(byte)) {
        None => Ok(folder),
        Some(&byte) => {
            let (folder, character) = (folder.display(), char::from(byte));
            Err(failure!("{folder} cannot be on a search path, since it has a {character:?}")
                .note("CUDRIVE_CACHE_DIR chooses another place"))
        }
    }
}

/// FNV-1a, which unlike the standard library's hashers is the same in every build.
fn digest(paths: [Option<&PathBuf>; 3]) -> u64 {
    let bytes = paths.map(|path| path.map_or(&[][..], |it| it.as_os_str().as_bytes())).join(&0);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |sum, &byte| {
        (sum ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
