//! The disk cache of compiled programs.
//!
//! An entry is one file, written under a temporary name and then renamed, so processes need no
//! lock. Whatever goes wrong here makes a miss, never an error.

mod dependencies;
mod digest;
mod entry;

use std::fs;
use std::hash::Hash;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

pub(super) use dependencies::{Dependencies, stamp_of};
pub(super) use digest::digest;
pub(super) use entry::Entry;

use super::random_state::keeping_random_state;
use crate::{Error, Result};

/// Raise this when an entry's layout changes, or what we hand the compilers does.
const FORMAT: u32 = 7;
const ENTRY_SUFFIX: &str = ".cudrive";
const TEMPORARY_SUFFIX: &str = ".cudrive-unfinished";
/// Keeps the listing after each store short.
const MAX_ENTRIES: usize = 4096;

/// A folder of compiled programs, which any number of threads and processes may share.
///
/// A compile is reused only if the source, the options, the architecture, the compiler and every
/// header are the same. Sources that include a header through a macro, or use `__TIME__` or
/// `__DATE__`, are compiled every time. Damaged entries are replaced, and a folder that cannot be
/// written only makes compiles slower.
///
/// ```
/// # use cudrive_program as cudrive;
/// use cudrive::{Arch, CompileCache, Source};
///
/// let folder = tempfile::tempdir()?;
/// let cache = CompileCache::new(folder.path()).max_bytes(16 << 20);
/// let source = Source::new("__global__ void clear(int* x) { *x = 0; }").cache(&cache);
/// source.compile(Arch::new(8, 0))?;
/// source.compile(Arch::new(8, 0))?;
/// assert_eq!((cache.misses(), cache.hits()), (1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct CompileCache {
    dir: Arc<Path>,
    max_bytes: u64,
    counts: Arc<Counts>,
}

#[derive(Debug, Default)]
struct Counts {
    hits: AtomicU64,
    misses: AtomicU64,
}

impl CompileCache {
    /// A cache of at most 256 MiB in `dir`, which is made when first needed.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into().into(), max_bytes: 256 << 20, counts: Arc::default() }
    }

    /// The cache that sources use by default: `CUDRIVE_CACHE_DIR`, or else `cudrive` in the
    /// user's cache folder. `None` if there is neither.
    pub fn shared() -> Option<Self> {
        static SHARED: LazyLock<Option<CompileCache>> = LazyLock::new(|| {
            let chosen = cudrive_base::environment::value_of("CUDRIVE_CACHE_DIR");
            let dir =
                chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("cudrive")));
            dir.map(CompileCache::new)
        });
        SHARED.clone()
    }

    /// Sets the size past which the least recently used entries are removed.
    #[must_use]
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.max_bytes = bytes;
        self
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// How many compiles were answered from the folder, through this value and its clones.
    pub fn hits(&self) -> u64 {
        self.counts.hits.load(Relaxed)
    }

    /// How many compiles were not.
    pub fn misses(&self) -> u64 {
        self.counts.misses.load(Relaxed)
    }

    /// Removes every entry. Other files in the folder stay.
    pub fn clear(&self) -> Result<()> {
        self.files(ENTRY_SUFFIX).try_for_each(|(path, _)| match fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("remove", &path, &cause))
            }
            _ => Ok(()),
        })
    }

    /// The key for a compile of `inputs`.
    pub(super) fn key(inputs: &impl Hash) -> u128 {
        digest(&(FORMAT, env!("CARGO_PKG_VERSION"), inputs))
    }

    /// What `accept` makes of the entry for `key`, if that is whole and still current.
    pub(super) fn load<T>(&self, key: u128, accept: impl FnOnce(Entry) -> Option<T>) -> Option<T> {
        let found = fs::File::open(self.path(key)).ok().and_then(|file| {
            let mut bytes = Vec::new();
            (&file).take(self.max_bytes).read_to_end(&mut bytes).ok()?;
            let entry = Entry::decode(key, &bytes).filter(|it| it.dependencies.are_unchanged())?;
            // Eviction goes by this time.
            file.set_modified(SystemTime::now()).ok();
            accept(entry)
        });
        let count = if found.is_some() { &self.counts.hits } else { &self.counts.misses };
        count.fetch_add(1, Relaxed);
        found
    }

    pub(super) fn store(&self, key: u128, entry: &Entry) {
        // nvcc reads headers for itself, so it may have seen an edit that came after our reading.
        if entry.nvcc.is_some() && !entry.dependencies.are_unchanged() {
            return;
        }
        if let Some(bytes) = entry.encode(key).filter(|bytes| bytes.len() as u64 <= self.max_bytes)
        {
            self.write(key, &bytes).ok();
            self.evict();
        }
    }

    fn write(&self, key: u128, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        let mut file = keeping_random_state(|| {
            tempfile::Builder::new().suffix(TEMPORARY_SUFFIX).tempfile_in(&self.dir)
        })?;
        // No sync is needed: the checksum exposes an entry that a crash has cut short.
        file.write_all(bytes)?;
        file.as_file().set_modified(SystemTime::now())?;
        file.persist(self.path(key))?;
        Ok(())
    }

    fn evict(&self) {
        let mut entries: Vec<_> = self.files(ENTRY_SUFFIX).collect();
        entries.sort_by_key(|(_, file)| std::cmp::Reverse(file.modified().ok()));
        let mut total = 0;
        let excess = entries.into_iter().enumerate().skip_while(|(count, (_, file))| {
            total += file.len();
            total <= self.max_bytes && *count < MAX_ENTRIES
        });
        let an_hour_ago = SystemTime::now() - Duration::from_secs(3600);
        let abandoned = self.files(TEMPORARY_SUFFIX);
        let abandoned =
            abandoned.filter(|(_, file)| file.modified().is_ok_and(|t| t < an_hour_ago));
        for (path, _) in excess.map(|(_, entry)| entry).chain(abandoned) {
            fs::remove_file(path).ok();
        }
    }

    fn path(&self, key: u128) -> PathBuf {
        self.dir.join(format!("{key:032x}{ENTRY_SUFFIX}"))
    }

    fn files(&self, ending: &str) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        entries
            .filter(move |entry| entry.file_name().to_string_lossy().ends_with(ending))
            .filter_map(|entry| {
                Some((entry.path(), entry.metadata().ok().filter(|it| it.is_file())?))
            })
    }
}
