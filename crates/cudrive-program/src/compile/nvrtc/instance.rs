//! Keeps unoptimised builds away from the NVRTC that makes optimised ones.
//!
//! Once it has compiled with `-G` or `--Ofast-compile`, NVRTC leaves some optimisations off for the rest of
//! the process, on every thread: 12.0 and 13.0 then copy an indexed struct parameter to local memory. That
//! slower code would be cached too. So such builds go to a second instance, loaded from a copy of the library.

use std::ffi::CString;
use std::fs;
use std::sync::OnceLock;

use cudrive_sys::nvrtc::Nvrtc;

use crate::compile::random_state::keeping_random_state;

const LASTING_OPTIONS: [&str; 2] = ["--device-debug", "--Ofast-compile"];

/// The instance for a compile with these options. It is `usual` if no second one can be loaded.
pub(super) fn for_options(usual: &'static Nvrtc, options: &[CString]) -> &'static Nvrtc {
    static SECOND: OnceLock<Option<Nvrtc>> = OnceLock::new();
    let lasts = |it: &CString| {
        LASTING_OPTIONS.iter().any(|name| it.as_bytes().starts_with(name.as_bytes()))
    };
    // Windows cannot remove the file of a library that is loaded, so each process would leave one behind.
    match cfg!(unix) && options.iter().any(lasts) {
        true => SECOND.get_or_init(|| load_copy(usual)).as_ref().unwrap_or(usual),
        false => usual,
    }
}

/// The loader would know the same file under any name. The copy is removed once it is mapped.
fn load_copy(usual: &Nvrtc) -> Option<Nvrtc> {
    let folder = keeping_random_state(tempfile::tempdir).ok()?;
    let copy = folder.path().join(usual.path().file_name()?);
    fs::copy(usual.path(), &copy).ok()?;
    // The original may have been upgraded since it was loaded.
    Nvrtc::open(&copy).ok().filter(|it| it.version() == usual.version())
}
