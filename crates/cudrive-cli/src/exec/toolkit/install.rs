//! The parts of CUDA 13 that this machine has. Any may be missing: a program that is built needs none.

use std::path::PathBuf;

use cudrive_sys::locate::{NVRTC, Search};

use crate::failure::{Failure, Result};

/// The release whose interfaces our library has. The machine's own driver, if any, plays no part.
const RELEASE: u32 = 13;

pub struct Install {
    pub nvcc: Option<PathBuf>,
    pub nvrtc: Option<PathBuf>,
    /// The first has `cuda_runtime.h`.
    pub include_dirs: Vec<PathBuf>,
}

fn search() -> Search {
    Search::new(Some(RELEASE * 1000))
}

pub fn find_nvcc() -> Result<PathBuf> {
    let nvcc = search().nvcc().map_err(|missing| Failure::new(missing.to_string()))?;
    match search().beside(&nvcc, None).release() {
        // A link on `PATH` does not lie beside the other tools.
        RELEASE => nvcc.canonicalize().map_err(|cause| Failure::io("read", &nvcc, cause)),
        other => Err(failure!(
            "{} is of CUDA {other}, and `cudrive exec` needs {RELEASE}",
            nvcc.display()
        )
        .note(format_args!("run `cudrive setup nvcc --cuda {RELEASE}`"))),
    }
}

impl Install {
    pub fn find() -> Self {
        let nvcc = find_nvcc().ok();
        let search = nvcc.iter().fold(search(), |it, nvcc| it.beside(nvcc, Some(RELEASE)));
        let name = format!("libnvrtc.so.{RELEASE}");
        let nvrtc = search.library(&NVRTC, |file| {
            let is_right = file.ends_with(&name) && file.is_file();
            std::path::absolute(file).ok().filter(|_| is_right).ok_or_else(String::new)
        });
        Self { nvcc, nvrtc: nvrtc.ok(), include_dirs: search.include_dirs().unwrap_or_default() }
    }
}
