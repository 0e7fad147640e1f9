//! Compares what this crate declares with NVIDIA's headers.
//!
//! In a test build, each macro that declares something for C also registers it here. The tests turn all
//! that into C++ assertions, for the host's compiler to check.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::process::Command;

use parking_lot::Mutex;

use super::{Bytes, Handle, In, Out, Pointer, Text, Value};

const HEADERS: &str = "#include <cuda.h>\n#include <cuda_runtime_api.h>\n";
/// Has `cuda.h` declare every version of each function, under its symbol.
const ALL_VERSIONS: &str = "-D__CUDA_API_VERSION_INTERNAL";

pub static DECLARED: Mutex<Vec<fn(&mut Facts)>> = Mutex::new(Vec::new());

/// Registers a function that states facts, before `main`.
macro_rules! declare {
    ($facts:expr) => {
        const _: () = {
            #[used]
            #[unsafe(link_section = ".init_array")]
            static REGISTER: extern "C" fn() = {
                extern "C" fn register() {
                    $crate::abi::tests::DECLARED.lock().push($facts);
                }
                register
            };
        };
    };
}
pub(crate) use declare;

#[derive(Clone, Copy)]
pub struct Shape {
    bytes: usize,
    is_float: bool,
    /// The size of what it points to, if the Rust type says.
    pointee: Option<usize>,
}

/// A type that an entry point may take.
pub trait Parameter: Sized {
    const SHAPE: Shape = Shape { bytes: size_of::<Self>(), is_float: false, pointee: None };
}

macro_rules! parameters {
    ($($type:ty),*) => { $(impl Parameter for $type {})* };
}
parameters!(u8, u16, u32, u64, usize, i32, Bytes, Pointer, Text, Value);
parameters!(Option<extern "C" fn(u64)>, Option<extern "C" fn(u64, u32, u64)>);
parameters!(Option<extern "C" fn(i32) -> usize>);

impl<T> Parameter for Handle<T> {}

impl Parameter for f32 {
    const SHAPE: Shape = Shape { is_float: true, ..u32::SHAPE };
}

impl<T> Parameter for In<T> {
    const SHAPE: Shape = Shape { pointee: Some(size_of::<T>()), ..u64::SHAPE };
}

impl<T> Parameter for Out<T> {
    const SHAPE: Shape = In::<T>::SHAPE;
}

#[derive(Default)]
pub struct Facts {
    assertions: String,
    symbols: BTreeSet<String>,
}

impl Facts {
    fn all() -> Facts {
        let mut facts = Facts::default();
        DECLARED.lock().iter().for_each(|declare| declare(&mut facts));
        facts
    }

    pub fn assert(&mut self, condition: String) {
        writeln!(self.assertions, "static_assert({condition});").unwrap();
    }

    pub fn constant(&mut self, name: &str, value: i64) {
        self.assert(format!("(long long)({name}) == {value}"));
    }

    pub fn function(&mut self, name: &str, suffix: &str, parameters: Option<&[Shape]>) {
        self.symbols.insert(format!("{name}{suffix}"));
        // nvcc's own calls are declared only for the code that it generates.
        let Some(parameters) = parameters.filter(|_| !name.starts_with("__")) else { return };
        // The runtime's header declares one variant or the other.
        let name = if name.starts_with("cuda") { name.into() } else { format!("{name}{suffix}") };
        self.assert(format!("Of<decltype({name})>::count == {}", parameters.len()));
        for (index, Shape { bytes, is_float, pointee }) in parameters.iter().enumerate() {
            let parameter = format!("Of<decltype({name})>::At<{index}>");
            self.assert(format!("sizeof({parameter}) == {bytes}"));
            self.assert(format!("std::is_floating_point_v<{parameter}> == {is_float}"));
            if let Some(pointee) = pointee {
                self.assert(format!("sizeof(*({parameter})0) == {pointee}"));
            }
        }
    }

    pub fn layout(&mut self, types: &[&str], bytes: usize, fields: &[(&str, usize, usize)]) {
        for (index, c_type) in types.iter().enumerate() {
            self.assert(format!("sizeof({c_type}) == {bytes}"));
            for (names, offset, bytes) in fields {
                let name = names.split('|').nth(index).unwrap_or(names);
                if !name.starts_with('_') {
                    self.assert(format!("offsetof({c_type}, {name}) == {offset}"));
                    self.assert(format!("sizeof((({c_type}*)0)->{name}) == {bytes}"));
                }
            }
        }
    }
}

/// Runs the host's C++ compiler, and gives its output.
fn compile(source: &str, options: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("check.cpp");
    fs::write(&path, source).unwrap();
    let headers = cudrive_program::toolkit::include_dirs().unwrap();
    let mut command = Command::new("c++");
    command.args(["-std=c++17", "-w"]).args(options).arg(path);
    command.args(headers.iter().map(|folder| format!("-I{}", folder.display())));
    let output = command.output().expect("a C++ compiler is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn signatures_layouts_and_constants_are_those_of_the_headers() {
    let facts = Facts::all();
    assert!(facts.assertions.lines().count() > 5000);
    let prelude = include_str!("tests.hpp");
    compile(&format!("{HEADERS}{prelude}{}", facts.assertions), &["-fsyntax-only", ALL_VERSIONS]);
}

#[test]
fn every_declared_function_is_exported() {
    let exported = Facts::all().symbols;
    let mut declared = BTreeSet::new();
    for option in [ALL_VERSIONS, "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] {
        let text = compile(HEADERS, &["-E", "-P", option]);
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        // A function's name is followed by its parameters. That of a pointer to one is not.
        for before in text.split('(').map(str::trim_end) {
            let name = before.rsplit(|c| !is_word(c)).next().unwrap();
            let rest = name.strip_prefix("cuda").or(name.strip_prefix("cu")).unwrap_or_default();
            if rest.starts_with(|c: char| c.is_ascii_uppercase()) && !name.ends_with("_t") {
                declared.insert(name.to_owned());
            }
        }
    }
    // The header defines this one itself.
    declared.remove("cuGetProcAddress_v2_ptsz");
    assert!(declared.len() > 1000, "{}", declared.len());
    let missing: Vec<_> = declared.difference(&exported).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
