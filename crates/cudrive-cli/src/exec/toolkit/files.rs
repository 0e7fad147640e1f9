//! Makes files be as a list says, while other processes use them or do the same.
//!
//! A file that is right is not touched, so builds do not go stale, and one that is wrong is replaced
//! by a rename. That needs no lock, and mends whatever a killed run or a cache cleaner left.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

pub enum File {
    Link(PathBuf),
    Data(Vec<u8>),
    Script(Vec<u8>),
}

/// By their absolute paths. None lies below another.
pub type Files = BTreeMap<PathBuf, File>;

pub fn reconcile(files: &Files) -> io::Result<()> {
    let mut wrong = files.iter().filter(|(path, file)| !file.is_at(path));
    wrong.try_for_each(|(path, file)| file.put_at(path))
}

impl File {
    fn is_at(&self, path: &Path) -> bool {
        let has = |bytes: &[u8]| fs::read(path).is_ok_and(|it| it == bytes);
        let is_executable = |it: fs::Metadata| it.permissions().mode() & 0o100 != 0;
        match self {
            Self::Link(target) => fs::read_link(path).is_ok_and(|it| it == *target),
            Self::Data(bytes) => has(bytes),
            Self::Script(bytes) => has(bytes) && fs::metadata(path).is_ok_and(is_executable),
        }
    }

    fn put_at(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut builder = tempfile::Builder::new();
        let (bytes, mode) = match self {
            Self::Link(target) => {
                return match symlink(target, path) {
                    Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                        let link = builder.make_in(folder, |link| symlink(target, link))?;
                        Ok(link.persist(path)?)
                    }
                    made => made,
                };
            }
            Self::Data(bytes) => (bytes, 0o644),
            Self::Script(bytes) => (bytes, 0o755),
        };
        let mut file = builder.permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
        file.write_all(bytes)?;
        // Closed first: a script that is open for writing cannot be run.
        Ok(file.into_temp_path().persist(path)?)
    }
}
