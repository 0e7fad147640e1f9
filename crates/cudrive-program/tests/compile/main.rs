//! Compiling CUDA C++. These tests need NVRTC and nvcc (`cudrive setup nvrtc nvcc`), and no device.

mod bad_input;
mod cache;
mod early_starts;
mod fatbins;
mod headers;
mod host_code;
mod names;
mod options;

use std::fs;
use std::path::PathBuf;

use cudrive_program::{Arch, Error, ErrorKind, Program, Source};

const SM_80: Arch = Arch::new(8, 0);
/// A kernel whose PTX shows the macro `VALUE`.
const STORE: &str = "__global__ void store(int* out) { *out = VALUE; }\n";
/// What sends a source to nvcc.
const MAIN: &str = "int main() { return 0; }\n";

fn source(text: impl Into<String>) -> Source {
    Source::new(text).no_cache()
}

/// A source that nvcc cannot compile in NVRTC's place.
fn for_nvrtc(text: &str) -> Source {
    source(format!("static_assert(__CUDACC_RTC__, \"\");\n{text}"))
}

#[track_caller]
fn ptx(source: &Source) -> Program {
    source.compile_ptx(SM_80).unwrap()
}

#[track_caller]
fn assert_stores(source: &Source, value: i32) {
    let program = ptx(source);
    assert!(program.ptx().unwrap().contains(&format!(" {value};")), "{}", program.ptx().unwrap());
}

#[track_caller]
fn refused(source: &Source, kind: ErrorKind, parts: &[&str]) -> Error {
    let error = source.compile(SM_80).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "no `{part}` in: {error}");
    }
    error
}

/// A temporary folder with an awkward name.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("my kernels, $x é ").tempdir().unwrap())
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.at(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    fn source(&self, name: &str, contents: impl AsRef<[u8]>) -> Source {
        Source::from_file(self.write(name, contents)).unwrap().no_cache()
    }
}

/// `text` as various editors save it.
fn encodings(text: &str) -> Vec<Vec<u8>> {
    let crlf = text.replace('\n', "\r\n");
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{crlf}").encode_utf16().flat_map(to_bytes).collect()
    };
    vec![
        utf16(u16::to_le_bytes),
        format!("\u{feff}{crlf}").into(),
        utf16(u16::to_be_bytes),
        [b"// caf\xe9\n", text.as_bytes()].concat(),
        text.trim_end().into(),
    ]
}
