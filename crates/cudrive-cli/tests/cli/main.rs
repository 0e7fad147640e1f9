//! Runs the `cudrive` program as a user would, on each device present.

mod arguments;
#[cfg(shared_object)]
mod c_interface;
#[cfg(shared_object)]
mod exec;
mod files;
mod running;
#[cfg(unix)]
mod setup;
mod tools;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs};

use cudrive::Context;
use cudrive_testkit::{Outcome, cases};
use serde_json::{Value, json};

fn main() -> ExitCode {
    cudrive_testkit::run([
        arguments::all(),
        #[cfg(shared_object)]
        c_interface::all(),
        #[cfg(shared_object)]
        exec::all(),
        files::all(),
        running::all(),
        #[cfg(unix)]
        setup::all(),
        tools::all(),
    ])
}

/// The program: beside this test if both were copied to another machine, else where cargo put it.
fn program() -> PathBuf {
    let beside =
        env::current_exe().unwrap().with_file_name(format!("cudrive{}", env::consts::EXE_SUFFIX));
    if beside.is_file() { beside } else { env!("CARGO_BIN_EXE_cudrive").into() }
}

/// A folder to work in, which starts with `k.cu` and `mark.ptx`.
struct Shell {
    folder: tempfile::TempDir,
    variables: Vec<(&'static str, String)>,
}

struct Ran {
    out: String,
    err: String,
}

impl Shell {
    /// One whose default device is the CPU device.
    fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("cudrive cli ").tempdir().unwrap();
        let shell = Self { folder, variables: Vec::new() };
        shell.write("k.cu", include_str!("kernels/kernels.cu"));
        shell.write("mark.ptx", include_str!("kernels/mark.ptx"));
        let cache = shell.at("cache").display().to_string();
        shell.with("CUDRIVE_DEVICE", "cpu").with("CUDRIVE_CACHE_DIR", cache)
    }

    fn on(context: &Context) -> Self {
        Self::new().with("CUDRIVE_DEVICE", context.device().to_string())
    }

    fn with(mut self, variable: &'static str, value: impl Into<String>) -> Self {
        self.variables.push((variable, value.into()));
        self
    }

    fn at(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        fs::write(self.at(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.at(name)).unwrap()
    }

    /// The words of `line` are the arguments; `~` stands for a blank within one.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(program());
        command.args(line.split_whitespace().map(|word| word.replace('~', " ")));
        command.current_dir(&self.folder).envs(self.variables.iter().cloned());
        command
    }

    /// Asserts the exit status, and that standard error has each of `parts`.
    #[track_caller]
    fn exits(&self, status: i32, line: &str, parts: &[&str]) -> Ran {
        let output = self.command(line).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        assert_eq!(output.status.code(), Some(status), "cudrive {line}\n{out}\n{err}");
        assert_has(&err, parts);
        Ran { out, err }
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Ran {
        self.exits(0, line, &[])
    }

    #[track_caller]
    fn refuses(&self, line: &str, parts: &[&str]) {
        assert_eq!(self.exits(2, line, parts).out, "");
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json")).out).unwrap()
    }

    /// The first output of a run.
    #[track_caller]
    fn values(&self, line: &str) -> Value {
        self.json(line)["outputs"][0]["values"].take()
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}
