//! Keeps unoptimised builds away from the NVRTC that makes optimised ones.
//!
//! Once it has compiled with `-G` or `--Ofast-compile`, NVRTC leaves some optimisations off for the rest of
//! the process, on every thread: 12.0 and 13.0 then copy an indexed struct parameter to local memory. That
//! slower code would be cached too. So such builds go to a second instance, loaded from a copy of the library.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, io};

use cudrive_sys::locate;
use cudrive_sys::nvrtc::Nvrtc;

use crate::compile::cache;
use crate::compile::random_state::keeping_random_state;

const LASTING_OPTIONS: [&str; 2] = ["--device-debug", "--Ofast-compile"];

/// The instance for a compile with these options. It is `usual` if no second one can be loaded.
pub(super) fn for_options(usual: &'static Nvrtc, options: &[CString]) -> &'static Nvrtc {
    static SECOND: OnceLock<Option<Nvrtc>> = OnceLock::new();
    let lasts = |it: &CString| {
        LASTING_OPTIONS.iter().any(|name| it.as_bytes().starts_with(name.as_bytes()))
    };
    match options.iter().any(lasts) {
        true => SECOND.get_or_init(|| load_copy(usual)).as_ref().unwrap_or(usual),
        false => usual,
    }
}

/// The loader would know the same file under any name. The temporary folder may be full, or not let code run.
fn load_copy(usual: &Nvrtc) -> Option<Nvrtc> {
    let load_in = |parent: PathBuf| {
        fs::create_dir_all(&parent).ok()?;
        let folder = keeping_random_state(|| tempfile::tempdir_in(&parent)).ok()?;
        // Windows cannot remove a library that is loaded, so there all processes share one copy, which stays.
        let home = if cfg!(windows) { &parent } else { folder.path() };
        let copy = Nvrtc::open(&copy_into(home, usual.path(), folder.path()).ok()?).ok()?;
        // The original may have been upgraded since it was loaded.
        (copy.version() == usual.version()).then_some(copy)
    };
    // A copy that stays has a name that others could guess, so it belongs in the user's own folder.
    let temporary = (!cfg!(windows)).then(env::temp_dir);
    temporary.into_iter().chain(locate::home()).find_map(load_in)
}

/// The copy of `library` in `home`. If there is none, it is made in `scratch` and moved there whole.
fn copy_into(home: &Path, library: &Path, scratch: &Path) -> io::Result<PathBuf> {
    let metadata = fs::metadata(library)?;
    let identity = cache::digest(&(library, metadata.len(), metadata.modified()?));
    let copy = home.join(format!("cudrive-nvrtc-{identity:032x}{}", env::consts::DLL_SUFFIX));
    if !copy.is_file() {
        let unfinished = scratch.join("unfinished");
        fs::copy(library, &unfinished)?;
        // Another process may have made it, and loaded it, meanwhile.
        fs::rename(unfinished, &copy).or_else(|error| copy.is_file().then_some(()).ok_or(error))?;
    }
    Ok(copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_that_stays_serves_until_the_library_changes() -> io::Result<()> {
        let (home, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let library = scratch.path().join("nvrtc");
        fs::write(&library, "old")?;
        let first = copy_into(home.path(), &library, scratch.path())?;
        assert_eq!(copy_into(home.path(), &library, "no such folder".as_ref())?, first);
        fs::write(&library, "newer")?;
        assert_eq!(fs::read(copy_into(home.path(), &library, scratch.path())?)?, b"newer");
        Ok(())
    }
}
