//! What the toolkit folder holds.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Toolkit;
use super::files::{File, Files};
use super::install::Install;
use crate::exec::shim::Tool;

/// The libraries that ours stands in for, and the version in each one's soname.
const REPLACED: [(&str, u32); 6] =
    [("cuda", 1), ("cudart", 13), ("cublas", 13), ("curand", 10), ("nvrtc", 13), ("nvJitLink", 13)];
/// Where the library looks for the compilers that it forwards to.
const FORWARDED: &str = "nvidia-lib";
/// How the names of NVIDIA's other libraries and tools begin. A conda environment has much else beside them.
const LIBRARY_NAMES: [&str; 14] = [
    "libcublasLt",
    "libcudadevrt",
    "libcudnn",
    "libcufft",
    "libcufile",
    "libcupti",
    "libcusolver",
    "libcusparse",
    "libnccl",
    "libnpp",
    "libnvfatbin",
    "libnvjpeg",
    "libnvptxcompiler",
    "libnvvm",
];
const TOOL_NAMES: [&str; 12] = [
    "__nvcc_",
    "bin2c",
    "crt",
    "cu++filt",
    "cudafe++",
    "cuobjdump",
    "fatbinary",
    "nvcc",
    "nvdisasm",
    "nvlink",
    "nvprune",
    "ptxas",
];
/// Headers that `cudrive setup` does not install by default, and their components.
const OPTIONAL_HEADERS: [(&str, &str); 3] =
    [("cublas.h", "cublas"), ("cublas_v2.h", "cublas"), ("nvJitLink.h", "nvjitlink")];

/// Where two files have one path, the one that is added first stays.
struct Layout<'a> {
    toolkit: &'a Toolkit,
    files: Files,
}

pub fn files(toolkit: &Toolkit, program: &Path, library: &Path, install: &Install) -> Files {
    let mut layout = Layout { toolkit, files: Files::new() };
    layout.add_shims(program);
    layout.add_own_library(library);
    if let Some(programs) = install.nvcc.as_deref().and_then(Path::parent) {
        layout.add_compiler(programs);
    }
    layout.add_headers(&install.include_dirs);
    if let Some(nvrtc) = &install.nvrtc {
        layout.link(toolkit.root().join(FORWARDED).join("libnvrtc.so.13"), nvrtc);
    }
    for prefix in install.include_dirs.iter().filter_map(|dir| dir.parent()) {
        for folder in ["lib64", "lib", "nvvm/lib64"] {
            layout.add_other_libraries(&prefix.join(folder));
        }
    }
    layout.files
}

impl Layout<'_> {
    fn add(&mut self, path: PathBuf, file: File) {
        self.files.entry(path).or_insert(file);
    }

    fn link(&mut self, path: PathBuf, target: impl Into<PathBuf>) {
        self.add(path, File::Link(target.into()));
    }

    /// Scripts and not links, since tools follow a compiler's links to find its toolkit.
    fn add_shims(&mut self, program: &Path) {
        for tool in Tool::ALL {
            let script = [
                b"#!/bin/sh\nexec ",
                &quoted(program)[..],
                format!(" shim {} ", tool.name()).as_bytes(),
                &quoted(self.toolkit.root()),
                b" -- \"$@\"\n",
            ]
            .concat();
            self.add(self.toolkit.programs().join(tool.name()), File::Script(script));
        }
    }

    fn add_own_library(&mut self, library: &Path) {
        let libraries = self.toolkit.libraries();
        for (stem, version) in REPLACED {
            for name in [format!("lib{stem}.so"), format!("lib{stem}.so.{version}")] {
                self.link(self.toolkit.own_libraries().join(&name), library);
                self.link(libraries.join(&name), library);
            }
            // A linker script, so that a build which asks for the static library gets the shared one.
            let shared = libraries.join(format!("lib{stem}.so.{version}"));
            let script = [b"INPUT(\"", shared.as_os_str().as_bytes(), b"\")\n"].concat();
            self.add(libraries.join(format!("lib{stem}_static.a")), File::Data(script));
        }
        self.link(libraries.join("stubs/libcuda.so"), library);
        // Builds name these beside the static libraries, which no longer need them.
        for stem in ["culibos", "cublasLt_static", "nvrtc-builtins_static"] {
            self.add(libraries.join(format!("lib{stem}.a")), File::Data(b"!<arch>\n".into()));
        }
        self.link(self.toolkit.root().join("lib"), "lib64");
    }

    fn add_compiler(&mut self, programs: &Path) {
        // NVIDIA's own profile depends on who packaged it.
        let profile = File::Data(include_bytes!("nvcc.profile").into());
        self.add(self.toolkit.nvidia_programs().join("nvcc.profile"), profile);
        for (name, path) in children(programs) {
            if TOOL_NAMES.iter().any(|start| name.starts_with(start)) && name != "nvcc.profile" {
                self.link(self.toolkit.nvidia_programs().join(&name), &path);
                self.link(self.toolkit.programs().join(&name), &path);
            }
        }
        // A wheel has libNVVM and its header among the others, and builds look for them here.
        let (theirs, ours) = (programs.with_file_name("nvvm"), self.toolkit.root().join("nvvm"));
        for name in ["bin", "libdevice", "include", "lib64"] {
            let own = Some(theirs.join(name)).filter(|it| it.is_dir());
            self.link(ours.join(name), own.unwrap_or_else(|| Path::new("..").join(name)));
        }
    }

    fn add_headers(&mut self, include_dirs: &[PathBuf]) {
        let include = self.toolkit.root().join("include");
        // Those within others, such as `include/cccl`, come along as folders.
        for dir in include_dirs.iter().filter(|dir| dir.ends_with("include")) {
            for (name, path) in children(dir) {
                self.link(include.join(name), path);
            }
        }
        // clang includes this, which CUDA 13 no longer has.
        self.add(include.join("texture_fetch_functions.h"), File::Data(Vec::new()));
        for (name, component) in OPTIONAL_HEADERS {
            let text =
                format!("#error \"{name} is not installed: run `cudrive setup {component}`\"\n");
            self.add(include.join(name), File::Data(text.into()));
        }
    }

    /// Some cannot run, but a project builds only if all its libraries are there.
    fn add_other_libraries(&mut self, folder: &Path) {
        for (name, path) in children(folder) {
            if name == "libnvJitLink.so.13" {
                self.link(self.toolkit.root().join(FORWARDED).join(name), path);
            } else if LIBRARY_NAMES.iter().any(|start| name.starts_with(start)) {
                // Wheels lack the name that a linker looks for.
                if let Some((stem, _)) = name.split_once(".so.") {
                    self.link(self.toolkit.libraries().join(format!("{stem}.so")), &path);
                }
                self.link(self.toolkit.libraries().join(name), path);
            }
        }
    }
}

/// The names and paths of what is in `folder`, in order.
fn children(folder: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter_map(|it| Some((it.file_name().into_string().ok()?, it.path())));
    let mut all: Vec<_> = named.collect();
    all.sort();
    all
}

/// One word for the shell.
fn quoted(path: impl AsRef<OsStr>) -> Vec<u8> {
    let parts: Vec<_> = path.as_ref().as_bytes().split(|&byte| byte == b'\'').collect();
    [b"'", &parts.join(&b"'\\''"[..])[..], b"'"].concat()
}
