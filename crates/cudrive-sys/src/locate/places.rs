//! The places where people's installs of NVIDIA's software end up, best first.
//!
//! Nothing here runs a program: Python's folders are worked out from where `python3` lies.

use std::env::consts::{ARCH, EXE_SUFFIX};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// One install.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A folder with `lib`, `include` and `bin`: a toolkit, a conda environment or `/usr`.
    Prefix(PathBuf),
    /// The `nvidia` folder that NVIDIA's wheels unpack into.
    Wheels(PathBuf),
}

impl Place {
    /// The install that the library file `path` belongs to.
    pub fn of_library(path: &Path) -> Option<Self> {
        let is_lib = |dir: &&Path| ["lib", "lib64", "bin"].iter().any(|name| dir.ends_with(name));
        let prefix = path.ancestors().skip(1).take(2).find(is_lib)?.parent()?;
        Some(match prefix.parent() {
            Some(wheels) if wheels.ends_with("nvidia") => Self::Wheels(wheels.into()),
            _ => Self::Prefix(prefix.into()),
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        match self {
            Self::Prefix(path) | Self::Wheels(path) => path,
        }
    }

    /// The folders here that may have a `lib`, `include` or `bin` with the files of `wheel`.
    ///
    /// CUDA 12's wheels each have their own folder; later ones share `cu13` and so on.
    pub fn prefixes(&self, wheel: &str) -> Vec<PathBuf> {
        match self {
            Self::Prefix(path) => {
                let target = if ARCH == "aarch64" { "sbsa" } else { ARCH };
                let target = path.join("targets").join(format!("{target}-linux"));
                vec![path.clone(), target, path.join("Library")]
            }
            Self::Wheels(path) => {
                let mut prefixes = children(path, "cu1");
                prefixes.push(path.join(wheel));
                prefixes
            }
        }
    }
}

/// The subfolders of a prefix that hold libraries.
pub(super) fn library_dirs() -> Vec<String> {
    if cfg!(windows) {
        vec!["bin".into(), "bin/x64".into(), format!("bin/{ARCH}"), "lib/x64".into()]
    } else {
        vec!["lib64".into(), "lib".into(), format!("lib/{ARCH}-linux-gnu")]
    }
}

/// Every place to look in. `variable` reads the environment; `home` is where `cudrive setup`
/// installs. Places that were asked for by name are listed even if they do not exist.
pub(super) fn all(variable: &dyn Fn(&str) -> Option<OsString>, home: Option<&Path>) -> Vec<Place> {
    let folder = |name| variable(name).map(PathBuf::from);
    let folders = |name| {
        let list = variable(name).unwrap_or_default();
        std::env::split_paths(&list).filter(|dir| dir.is_absolute()).collect::<Vec<_>>()
    };
    let owners_of = |program: &str| {
        let program = format!("{program}{EXE_SUFFIX}");
        let dirs = folders("PATH").into_iter().filter(move |dir| dir.join(&program).is_file());
        dirs.filter_map(|dir| dir.parent().map(PathBuf::from))
    };

    let mut places = Vec::new();
    for release in home.map(|home| children(home, "cu1")).unwrap_or_default() {
        places.extend(children(&release, "").iter().map(|part| Place::Wheels(part.join("nvidia"))));
    }
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(folder);
    places.extend(named.map(Place::Prefix));

    let mut pythons: Vec<_> =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(folder).collect();
    pythons.extend(folder("HOME").map(|home| home.join(".local")));
    for owner in owners_of(if cfg!(windows) { "python" } else { "python3" }) {
        // pyenv puts a shim on the path, and keeps the interpreters beside it.
        pythons.extend(children(&owner.join("versions"), ""));
        pythons.push(owner);
    }
    pythons.extend(["/usr/local".into(), "/usr".into()]);
    let sites = folders("PYTHONPATH").into_iter().chain(pythons.iter().flat_map(|p| sites_of(p)));
    places.extend(sites.map(|site| site.join("nvidia")).filter(|p| p.is_dir()).map(Place::Wheels));

    places.extend(owners_of("nvcc").map(Place::Prefix));
    if cfg!(unix) {
        places.push(Place::Prefix("/usr/local/cuda".into()));
        places.extend(children("/usr/local".as_ref(), "cuda-").into_iter().map(Place::Prefix));
        places.extend(["/opt/cuda", "/usr"].map(|path| Place::Prefix(path.into())));
    }

    let mut distinct = Vec::new();
    for place in places {
        if !distinct.contains(&place) {
            distinct.push(place);
        }
    }
    distinct
}

fn sites_of(python: &Path) -> Vec<PathBuf> {
    let mut dirs = children(&python.join("lib"), "python3");
    dirs.push(python.join("Lib"));
    dirs.iter().flat_map(|dir| [dir.join("site-packages"), dir.join("dist-packages")]).collect()
}

/// The visible entries of `dir` whose names begin with `start`, last name (newest release) first.
pub(super) fn children(dir: &Path, start: &str) -> Vec<PathBuf> {
    let wanted = |name: &str| name.starts_with(start) && !name.starts_with('.');
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .filter(|entry| entry.file_name().to_str().is_some_and(wanted))
        .map(|entry| entry.path())
        .collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}
