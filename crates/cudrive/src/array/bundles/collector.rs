//! Compiles recipes to portable PTX, and adds them to the file that `CUDRIVE_COLLECT` names.
//!
//! Any number of threads and processes may do so at once. Each addition is merged into the file under a
//! lock, and the file is replaced as a whole, so it is complete however a process ends.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use cudrive_base::{environment, get_or_make};
use cudrive_program::bundle::{Bundle, Entry};
use parking_lot::Mutex;

use super::{VARIABLE, version};
use crate::array::recipe::Recipe;
use crate::{Arch, Error, ErrorKind, Result, toolkit};

const MAXWELL: Arch = Arch::new(5, 0);
const PASCAL: Arch = Arch::new(6, 0);
/// Code for an older target cannot start early, and newer GPUs run it with its warps in step.
const VOLTA: Arch = Arch::new(7, 0);
const AMPERE: Arch = Arch::new(8, 0);

/// Why a kernel is collected, which decides the targets that it is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Some shapes have no other, so every GPU must be able to run it.
    Required,
    /// It is quicker than a required one. Old GPUs do without.
    Tuned,
}

pub struct Collector {
    path: PathBuf,
    /// What the file held at first, which need not be compiled again.
    earlier: OnceLock<Bundle>,
    /// The keys of the work whose kernels are in the file.
    finished: Mutex<HashSet<Box<[u64]>>>,
    /// The sources that this process has added, each with the target that was asked for.
    added: Mutex<HashSet<(u128, Arch)>>,
}

impl Collector {
    /// There is one if the variable was set when this was first asked.
    pub fn of_process() -> Option<&'static Self> {
        static COLLECTOR: LazyLock<Option<Collector>> = LazyLock::new(|| {
            let given = PathBuf::from(environment::value_of(VARIABLE)?);
            // The program may change its folder later.
            let path = std::path::absolute(&given).unwrap_or(given);
            let (earlier, finished, added) = Default::default();
            Some(Collector { path, earlier, finished, added })
        });
        COLLECTOR.as_ref()
    }

    /// Adds the recipes for some work, unless that has been done for this key. They compile for `device`.
    #[cold]
    pub fn add_once(
        &self,
        key: &[u64],
        device: Arch,
        recipes: impl FnOnce() -> Result<Vec<(Recipe, Need)>>,
    ) -> Result<()> {
        if !self.finished.lock().contains(key) {
            self.add(&recipes()?, device)?;
            self.finished.lock().insert(key.into());
        }
        Ok(())
    }

    fn add(&self, recipes: &[(Recipe, Need)], device: Arch) -> Result<()> {
        if recipes.is_empty() {
            return Ok(());
        }
        let nvrtc = toolkit::nvrtc().map_err(|error| {
            Error::new(error.kind(), format!("{VARIABLE} is set, and collecting needs NVRTC"))
                .note(error)
        })?;
        let (known, compiler) = (nvrtc.architectures(), nvrtc.version());
        let earlier = get_or_make(&self.earlier, || self.merge(Vec::new()))?;
        let (mut entries, mut done) = (Vec::new(), Vec::new());
        for (recipe, need) in recipes {
            let source = recipe.source.digest();
            for target in targets(&known, *need, recipe.has_bf16) {
                let is_same = |it: &Entry| (it.target(), it.compiler()) == (target, compiler);
                // Users' code may include files, which its digest does not cover.
                let is_there =
                    recipe.snippets.is_empty() && earlier.entries_of(source).any(is_same);
                if !is_there && !self.added.lock().contains(&(source, target)) {
                    let (actual, ptx) = compile(recipe, target, &known, device)?;
                    entries.push(Entry::new(source, &recipe.description, compiler, actual, &ptx));
                    done.push((source, target));
                }
            }
        }
        if !entries.is_empty() {
            self.merge(entries)?;
            self.added.lock().extend(done);
        }
        Ok(())
    }

    /// Adds entries to the file, and gives what it then holds. A bundle that is out of date starts afresh.
    fn merge(&self, entries: Vec<Entry>) -> Result<Bundle> {
        let failed = |cause| Error::io("collect array kernels into", &self.path, &cause);
        let (mut file, path) = lock(&self.path).map_err(failed)?;
        let (name, mut bytes) = (self.path.display().to_string(), Vec::new());
        file.read_to_end(&mut bytes).map_err(failed)?;
        let mut bundle = match version::read_current(&name, &bytes) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                version::read_current(&name, &[])
            }
            other => other,
        }
        .map_err(|error| {
            error.note(format!(
                "{VARIABLE} names it: empty it to start afresh, or name another file"
            ))
        })?;
        let mut has_changed = false;
        for entry in entries {
            has_changed |= bundle.insert(entry);
        }
        // Cargo would build the program again after any write.
        if has_changed {
            replace(&file, &path, &bundle.to_bytes()).map_err(failed)?;
        }
        Ok(bundle)
    }
}

/// The targets to compile for, among those that the compiler knows, which are in ascending order.
fn targets(known: &[Arch], need: Need, has_bf16: bool) -> Vec<Arch> {
    let least = match need {
        Need::Required => &[MAXWELL, VOLTA][..],
        Need::Tuned if has_bf16 => &[AMPERE],
        Need::Tuned => &[VOLTA],
    };
    let first_from = |least: &Arch| known.iter().copied().find(|it| it >= least);
    let mut targets: Vec<_> = least.iter().filter_map(first_from).collect();
    targets.dedup();
    targets
}

/// The PTX for this target. If the code needs a newer one, as atomic sums of `f64` do and users' code
/// may, it is for the first generation that will do, up to that of `device`.
fn compile(recipe: &Recipe, target: Arch, known: &[Arch], device: Arch) -> Result<(Arch, String)> {
    let newer = [PASCAL, VOLTA, AMPERE].into_iter().filter(|it| known.contains(it) && *it < device);
    let own = known.iter().copied().rfind(|&it| it <= device);
    let (mut target, mut later) = (target, newer.chain(own).filter(move |&it| it > target));
    loop {
        match (recipe.source.compile_ptx(target), later.next()) {
            (Ok(program), _) => return Ok((target, program.ptx().expect("it is PTX").into())),
            (Err(error), Some(next)) if error.kind() == ErrorKind::Compile => target = next,
            (Err(error), _) => return Err(recipe.blame(error)),
        }
    }
}

/// Opens or makes the file, and waits until no other has it locked. It also gives its path without links.
fn lock(path: &Path) -> io::Result<(File, PathBuf)> {
    let stamp = |it: Metadata| (it.len(), it.modified().ok());
    loop {
        if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
            return Err(io::Error::other("it is not an ordinary file"));
        }
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        fs4::FileExt::lock(&file)?;
        // Whoever had the lock may have replaced the file, and ours is then the old one.
        if stamp(file.metadata()?) == stamp(fs::metadata(path)?) {
            return Ok((file, fs::canonicalize(path)?));
        }
    }
}

/// Only the holder of the lock writes, so one temporary name serves all.
fn replace(locked: &File, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut temporary = path.as_os_str().to_owned();
    temporary.push(".cudrive-unfinished");
    fs::write(&temporary, bytes)
        .and_then(|()| fs::set_permissions(&temporary, locked.metadata()?.permissions()))
        .and_then(|()| fs::rename(&temporary, path))
        .inspect_err(|_| _ = fs::remove_file(&temporary))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_for_newer_gpus_gets_the_first_generation_that_will_do() -> Result<()> {
        let text = "#if __CUDA_ARCH__ < 800\n#error too old\n#endif\n__global__ void k() {}";
        let (source, description) = (crate::Source::new(text), String::new());
        let recipe =
            Recipe { source, kernels: vec![], description, snippets: vec![], has_bf16: false };
        let (known, turing) = (toolkit::nvrtc()?.architectures(), Arch::new(7, 5));
        assert_eq!(compile(&recipe, turing, &known, Arch::new(9, 0))?.0, AMPERE);
        assert_eq!(
            compile(&recipe, turing, &known, turing).unwrap_err().kind(),
            ErrorKind::Compile
        );
        Ok(())
    }

    #[test]
    fn required_kernels_reach_back_as_far_as_the_compiler() {
        let cuda_12 = [50, 52, 60, 70, 75, 80, 90].map(Arch::from_number);
        let chosen = |known, need, has_bf16| {
            Vec::from_iter(targets(known, need, has_bf16).iter().map(Arch::to_string))
        };
        assert_eq!(chosen(&cuda_12, Need::Required, true), ["sm_50", "sm_70"]);
        assert_eq!(chosen(&cuda_12, Need::Tuned, false), ["sm_70"]);
        assert_eq!(chosen(&cuda_12[4..], Need::Required, false), ["sm_75"]);
        assert_eq!(chosen(&cuda_12[4..], Need::Tuned, true), ["sm_80"]);
    }
}
