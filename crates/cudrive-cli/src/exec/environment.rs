//! The variables that lead loaders, build systems and Python packages to the toolkit folder.
//!
//! Applying them twice changes nothing, so one `cudrive exec` can run under another.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cudrive_base::environment::value_of;

use super::toolkit::{self, Toolkit};
use super::{Options, report};

/// What build systems take for the toolkit's root.
const ROOTS: [&str; 3] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"];
/// More of them, which are only overridden: CMake warns of the first in an old project.
const RARE_ROOTS: [&str; 4] =
    ["CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDA_BIN_PATH", "CUDA_TOOLKIT_PATH"];
/// These may name a compiler by its path.
const COMPILERS: [&str; 3] = ["CUDACXX", "CUDA_NVCC_EXECUTABLE", "NVCC"];
/// Packages that cache what they take for cubins. A GPU must never be given ours, nor we theirs.
const CACHES: [(&str, &str); 4] = [
    ("NUMBA_CACHE_DIR", "numba"),
    ("PYCUDA_CACHE_DIR", "pycuda"),
    ("TRITON_CACHE_DIR", "triton"),
    ("CUPY_CACHE_DIR", "cupy"),
];
/// The folder that we take within a cache that the user chose.
const OWN_CACHE: &str = "cudrive-exec";

/// What to set, on top of our own environment.
pub fn variables(
    options: &Options,
    toolkit: &Toolkit,
    report: &Path,
) -> Vec<(&'static str, OsString)> {
    let mut all =
        vec![(toolkit::VARIABLE, toolkit.root().into()), (report::VARIABLE, report.into())];
    if options.check {
        all.push(("CUDRIVE_CHECK", "1".into()));
    }
    // It is always set, since this may be running within another `cudrive exec`.
    all.push(("CUDRIVE_EXEC_ALLOW_FAULTS", u8::from(options.allow_faults).to_string().into()));
    if let Some(timeout) = options.timeout {
        all.push(("CUDRIVE_KERNEL_TIMEOUT", timeout.as_secs_f64().to_string().into()));
    }
    all.extend(for_the_loader(toolkit));
    all.extend(for_builds(toolkit));
    all.push(("TRITON_PTXAS_PATH", toolkit.programs().join("ptxas").into()));
    all.push(("TRITON_LIBCUDA_PATH", toolkit.own_libraries().into()));
    all.extend(CACHES.map(|(variable, name)| {
        let folder = match value_of(variable).map(PathBuf::from) {
            Some(ours) if ours.ends_with(OWN_CACHE) => ours,
            Some(chosen) => chosen.join(OWN_CACHE),
            None => toolkit.root().join("caches").join(name).join(OWN_CACHE),
        };
        // The others make theirs. If this fails, PyCUDA will say so, and nothing else needs it.
        if name == "pycuda" {
            std::fs::create_dir_all(&folder).ok();
        }
        (variable, folder.into())
    }));
    all
}

fn for_the_loader(toolkit: &Toolkit) -> [(&'static str, OsString); 3] {
    // A program's DT_RPATH beats LD_LIBRARY_PATH, but not a library that is loaded already.
    // A blank would split the path in two, and then the loader must search for the name.
    let library = toolkit.own_libraries().join(toolkit::SONAME);
    let has_blank = library.as_os_str().as_bytes().contains(&b' ');
    let preloaded = if has_blank { toolkit::SONAME.as_ref() } else { library.as_os_str() };
    // Other libraries of NVIDIA's come last, so that they hide none of the user's.
    let path = prepend(toolkit.own_libraries(), value_of("LD_LIBRARY_PATH"));
    [
        ("LD_LIBRARY_PATH", append(Some(path), toolkit.libraries())),
        ("LD_PRELOAD", append(value_of("LD_PRELOAD"), preloaded)),
        // AddressSanitizer refuses to start after a preloaded library, which might replace `malloc`.
        ("ASAN_OPTIONS", prepend("verify_asan_link_order=0", value_of("ASAN_OPTIONS"))),
    ]
}

fn for_builds(toolkit: &Toolkit) -> Vec<(&'static str, OsString)> {
    let path = value_of("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let mut all = vec![
        ("PATH", prepend(toolkit.programs(), Some(path))),
        ("LIBRARY_PATH", prepend(toolkit.libraries(), value_of("LIBRARY_PATH"))),
    ];
    let roots = ROOTS.into_iter().chain(RARE_ROOTS.into_iter().filter(|it| value_of(it).is_some()));
    all.extend(roots.map(|variable| (variable, toolkit.root().into())));
    let is_nvcc = |it: &&str| value_of(it).is_some_and(|it| Path::new(&it).ends_with("nvcc"));
    let compilers = COMPILERS.into_iter().filter(is_nvcc);
    all.extend(compilers.map(|variable| (variable, toolkit.programs().join("nvcc").into())));

    // This much reaches even a Makefile that names NVIDIA's nvcc by its path.
    const SHARED_RUNTIME: &str = " -cudart shared";
    let mut flags = value_of("NVCC_APPEND_FLAGS").unwrap_or_default();
    if !flags.as_bytes().ends_with(SHARED_RUNTIME.as_bytes()) {
        flags.push(SHARED_RUNTIME);
    }
    all.push(("NVCC_APPEND_FLAGS", flags));
    all
}

fn prepend(first: impl AsRef<OsStr>, list: Option<OsString>) -> OsString {
    let others = without(first.as_ref(), list.as_deref());
    [vec![first.as_ref()], others].concat().join(":".as_ref())
}

fn append(list: Option<OsString>, last: impl AsRef<OsStr>) -> OsString {
    let others = without(last.as_ref(), list.as_deref());
    [others, vec![last.as_ref()]].concat().join(":".as_ref())
}

/// The other entries of a list that colons separate.
fn without<'a>(entry: &OsStr, list: Option<&'a OsStr>) -> Vec<&'a OsStr> {
    let entries = list.into_iter().flat_map(|list| list.as_bytes().split(|&byte| byte == b':'));
    entries.map(OsStr::from_bytes).filter(|other| *other != entry).collect()
}
