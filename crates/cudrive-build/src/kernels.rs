//! [`Kernels`]: one file of kernels, how to compile it, and what to call the result.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use cudrive_program::internal::{Declared, name_in_source};
use cudrive_program::{Error, ErrorKind, ParameterInfo, Program, Result, Source, toolkit};

use crate::bindings::Bindings;
use crate::{cargo, names};

/// A file of kernels, from which [`generate`](Self::generate) makes a Rust type.
///
/// ```no_run
/// cudrive_build::Kernels::from_file("src/physics.cu")
///     .archs(["sm_80", "sm_90"])
///     .define("BLOCK", 256)
///     .instantiate("scale<float>")
///     .rename("scale<float>", "scale")
///     .generate();
/// ```
#[derive(Debug)]
#[must_use = "nothing is built until `generate` is called"]
pub struct Kernels {
    path: PathBuf,
    /// Errors wait here, so that `generate` reports all of them in one way.
    input: Result<Input>,
    type_name: String,
    archs: Vec<String>,
    include_dirs: Vec<PathBuf>,
    renames: Vec<(String, String)>,
}

#[derive(Debug)]
enum Input {
    Source(Box<Source>),
    Compiled(Program),
}

/// What [`Kernels::generate_in`] has made.
#[derive(Debug)]
pub struct Generated {
    program: Program,
    rust_file: PathBuf,
    warnings: Vec<String>,
}

impl Kernels {
    /// Reads CUDA C++, or else, if the name ends in `.ptx`, `.fatbin` or `.cubin`, code that needs no compiler.
    ///
    /// The type is named after the file: `NBody` for `n_body.cu`.
    pub fn from_file(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let extension = path.extension().unwrap_or_default();
        let input =
            match ["ptx", "fatbin", "cubin"].iter().any(|it| extension.eq_ignore_ascii_case(it)) {
                true => Program::from_file(path).map(Input::Compiled),
                false => Source::from_file(path).map(|source| Input::Source(source.into())),
            };
        let type_name =
            names::camel_case(&path.file_stem().unwrap_or_default().to_string_lossy(), "Kernels");
        let (archs, include_dirs, renames) = Default::default();
        Self { path: path.into(), input, type_name, archs, include_dirs, renames }
    }

    /// Names the type.
    pub fn type_name(mut self, name: impl Into<String>) -> Self {
        self.type_name = name.into();
        self
    }

    /// Names the method of a kernel, which is found as by [`Program::kernel`].
    pub fn rename(mut self, kernel: impl Into<String>, method: impl Into<String>) -> Self {
        self.renames.push((kernel.into(), method.into()));
        self
    }

    /// The architectures to compile for, as [`Arch`](crate::Arch)s or names such as `"sm_90a"`. Each gets machine
    /// code and PTX. By default they are `sm_75`, `sm_80`, `sm_90`, `sm_100` and `sm_120`, as far as the compiler
    /// knows them.
    pub fn archs(mut self, archs: impl IntoIterator<Item: ToString>) -> Self {
        self.archs = archs.into_iter().map(|arch| arch.to_string()).collect();
        self.configure("archs", |source| source)
    }

    /// Adds a folder to look for headers in, like `-I`.
    pub fn include_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        self.include_dirs.push(dir.clone());
        self.configure("include_dir", |source| source.include_dir(dir))
    }

    /// Defines a macro, like `-Dname=value`.
    pub fn define(self, name: impl Into<String>, value: impl Display) -> Self {
        self.configure("define", |source| source.define(name, value))
    }

    /// Supplies the header `name` from memory, such as what `CppType::cpp_header` gives.
    pub fn header(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.configure("header", |source| source.header(name, text))
    }

    /// Instantiates a kernel template, such as `"scale<float>"`.
    pub fn instantiate(self, name: impl Into<String>) -> Self {
        self.configure("instantiate", |source| source.instantiate(name))
    }

    /// Passes one option of nvcc's or NVRTC's, such as `"-std=c++20"` or `"--use_fast_math"`.
    pub fn option(self, option: impl Into<String>) -> Self {
        self.configure("option", |source| source.option(option))
    }

    fn configure(mut self, setting: &str, change: impl FnOnce(Source) -> Source) -> Self {
        self.input = self.input.and_then(|input| match input {
            Input::Source(source) => Ok(Input::Source(change(*source).into())),
            Input::Compiled(program) => Err(invalid(format!(
                "`{setting}` is for CUDA C++, and {} is compiled already",
                program.name()
            ))),
        });
        self
    }

    /// Builds the kernels, and writes the type for `cudrive::include_kernels!`. Call it in a build script.
    ///
    /// Cargo shows the compiler's warnings and errors as its own, and after an error fails the build once the script
    /// has ended. It runs the script again when the file, a header or the compiler changes.
    ///
    /// # Panics
    /// If `OUT_DIR` is not set, as it is for a build script.
    pub fn generate(self) {
        /// In lower case, since file systems may not tell the difference.
        static TYPES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let out_dir = env::var_os("OUT_DIR")
            .expect("`generate` is for build scripts: elsewhere, use `generate_in`");
        if !TYPES
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(self.type_name.to_lowercase())
        {
            let (path, name) = (self.path.display(), &self.type_name);
            return cargo::error(&format!(
                "{path} would make a second type named `{name}`: choose one with `type_name`"
            ));
        }
        cargo::rerun_if_changed(&self.path);
        if matches!(self.input, Ok(Input::Source(_))) {
            cargo::rerun_if_toolkit_changed();
            toolkit::nvrtc().iter().for_each(|nvrtc| cargo::rerun_if_changed(nvrtc.path()));
        }
        let own_dir =
            self.path.parent().filter(|dir| *dir != Path::new("")).unwrap_or(".".as_ref());
        let header_dirs = Vec::from_iter(self.include_dirs.iter().cloned().chain([own_dir.into()]));
        match self.generate_in(Path::new(&out_dir).join("cudrive")) {
            Ok(Generated { program, warnings, .. }) => {
                // If a macro names a header, any file in these folders may be one.
                program
                    .headers()
                    .unwrap_or(&header_dirs)
                    .iter()
                    .for_each(|path| cargo::rerun_if_changed(path));
                warnings.iter().for_each(|text| cargo::warning(text));
                if let Some(driver) = program.oldest_driver() {
                    println!("{} needs NVIDIA's {driver} or later", program.name());
                }
            }
            Err(error) => cargo::error(&error.to_string()),
        }
    }

    /// Builds the kernels, and writes the type and its code into `dir`, with no word to Cargo. The two files can be
    /// committed, and the first be named in `include!`.
    pub fn generate_in(self, dir: impl AsRef<Path>) -> Result<Generated> {
        let (dir, type_name) = (dir.as_ref(), &*self.type_name);
        if !names::is_identifier(type_name) || names::is_keyword(type_name) {
            return Err(invalid(format!(
                "`{type_name}` cannot name a Rust type: choose another with `type_name`"
            )));
        }
        let (program, is_source) = match self.input? {
            Input::Source(source) => (source.compile_fatbin(&self.archs)?, true),
            Input::Compiled(program) => (program, false),
        };
        if program.kernels().is_empty() {
            return Err(invalid(format!("{} has no kernels", program.name()))
                .note("a template becomes one once it is instantiated, as by `instantiate(\"scale<float>\")`"));
        }
        let (code, extension) = match (program.fatbin(), program.ptx(), program.cubin()) {
            (Some(fatbin), ..) => (fatbin, "fatbin"),
            (_, Some(ptx), _) => (ptx.as_bytes(), "ptx"),
            (.., cubin) => (cubin.expect("a program has one of the three formats"), "cubin"),
        };
        let code_file = &format!("{type_name}.{extension}");
        let parts =
            program.archs().into_iter().filter_map(|arch| program.ptx_for(arch).transpose());
        let parts = &parts.collect::<Result<Vec<_>>>()?;
        let (rust, mut warnings) =
            Bindings { program: &program, parts, type_name, code_file, renames: &self.renames }
                .write()?;
        warnings.extend(is_source.then(|| undescribed(&program)).flatten());
        warnings.extend(Some(program.log().to_owned()).filter(|log| !log.trim().is_empty()));
        let rust_file = dir.join(format!("{type_name}.rs"));
        fs::create_dir_all(dir).map_err(|cause| Error::io("make", dir, &cause))?;
        write_if_changed(&dir.join(code_file), code)?;
        write_if_changed(&rust_file, rust.as_bytes())?;
        Ok(Generated { program, rust_file, warnings })
    }
}

impl Generated {
    /// The code that is embedded. It tells [which driver it needs](Program::oldest_driver).
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The file that declares the type.
    pub fn rust_file(&self) -> &Path {
        &self.rust_file
    }

    /// The compiler's warnings and this crate's own, which [`generate`](Kernels::generate) gives to Cargo.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// A warning, if the compiler's debug information has left out any kernel's parameters.
fn undescribed(program: &Program) -> Option<String> {
    let is_unknown = |it: &ParameterInfo| matches!(it.declared(), Declared::Unknown);
    let own = program.kernels().iter().filter(|it| name_in_source(it.name()).is_some());
    let lacking = own.filter(|kernel| kernel.parameters().iter().any(is_unknown));
    let names = Vec::from_iter(lacking.map(|kernel| format!("`{}`", kernel.name()))).join(", ");
    (!names.is_empty()).then(|| {
        format!(
            "a build of {} with `-G` did not describe the parameters of {names}, so they have no names, \
             and the fields of their structs are not checked",
            program.name()
        )
    })
}

fn write_if_changed(path: &Path, contents: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    fs::write(path, contents).map_err(|cause| Error::io("write", path, &cause))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
