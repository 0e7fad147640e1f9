//! The file to which each of the command's processes appends a line for each fault.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use cudrive_base::environment::value_of;
use tempfile::NamedTempFile;

use crate::console::count;
use crate::failure::{Failure, Result};

/// The variable that names the file.
pub const VARIABLE: &str = "CUDRIVE_EXEC_REPORT";
/// How many faults the summary repeats. A test runner may have hidden the full reports.
const SHOWN: usize = 5;

pub struct Report(NamedTempFile);

#[derive(Default)]
pub struct Faults {
    first: Vec<String>,
    total: usize,
}

impl Report {
    pub fn create() -> Result<Self> {
        let file = tempfile::Builder::new().prefix("cudrive-exec-").tempfile();
        file.map(Self).map_err(|cause| {
            Failure::io("write in", &std::env::temp_dir(), cause)
                .note("TMPDIR chooses another place")
        })
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Reads the file, and removes it.
    pub fn finish(self) -> Result<Faults> {
        let mut faults = Faults::default();
        for line in BufReader::new(self.0.as_file()).split(b'\n') {
            let line = line.map_err(|it| Failure::io("read", self.path(), it).after_start())?;
            faults.total += 1;
            if faults.first.len() < SHOWN {
                faults.first.push(String::from_utf8_lossy(&line).into_owned());
            }
        }
        Ok(faults)
    }
}

impl Faults {
    pub fn is_empty(&self) -> bool {
        self.total == 0
    }

    /// Tells the `cudrive exec` that this one runs under, if there is one.
    pub fn pass_outwards(&self) {
        let outer = value_of(VARIABLE).and_then(|it| OpenOptions::new().append(true).open(it).ok());
        if let Some(mut outer) = outer {
            outer.write_all((self.first.join("\n") + "\n").as_bytes()).ok();
        }
    }

    /// Why the run fails although `program` succeeded.
    pub fn failure(&self, program: &OsStr) -> Failure {
        let faults = count(self.total, "fault");
        let mut failure = failure!("`{}` exited with 0, but had {faults}", program.display())
            .note(self.first.join("\n"));
        if self.total > SHOWN {
            failure = failure.note(format_args!("and {} more", self.total - SHOWN));
        }
        failure.note("if faults are provoked on purpose, pass --allow-faults").after_start()
    }
}
