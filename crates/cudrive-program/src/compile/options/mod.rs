//! A source's settings, checked and sorted by what they mean.
//!
//! Free-form options that name folders, headers, macros or the architecture are picked out, so
//! that they are tracked and quoted exactly like those given through the builder.

mod spelling;

use std::path::{Path, PathBuf};

use self::spelling::{Role, Spelling, Value};
use super::source::Source;
use crate::{Error, ErrorKind, Result};

/// Parts of the options that make a compiler read or write files unknown to the cache.
const UNCACHEABLE: [&str; 9] =
    ["pch", "time", "options-file", "optf", "isystem", "include", "compiler", "ccbin", "@"];
/// Prefixes of the host compiler's options that do not affect device code.
const HOST_ONLY: [&str; 10] =
    ["-W", "-O", "-g", "-fPI", "-fpi", "-fopenmp", "-fvisibility", "-pthread", "-march", "-mtune"];

#[derive(Debug, Default, Hash)]
pub(super) struct Options {
    pub include_dirs: Vec<PathBuf>,
    /// These join `include_dirs` at the end.
    system_dirs: Vec<PathBuf>,
    pub pre_includes: Vec<String>,
    /// Each is `-DNAME=VALUE` or `-UNAME`.
    pub macros: Vec<String>,
    /// An architecture that replaces the one asked for, such as `sm_90a`.
    pub arch: Option<String>,
    /// `-code` asks for machine code, even if `arch` is virtual.
    pub wants_machine_code: bool,
    /// The architectures of `-gencode`, as the `90a` of `compute_90a`. One is chosen.
    pub candidates: Vec<String>,
    pub relocatable: bool,
    /// What both compilers get. NVRTC refuses those that it lacks, which brings in nvcc.
    pub flags: Vec<String>,
    pub nvrtc_flags: Vec<String>,
    pub nvcc_flags: Vec<String>,
    /// What nvcc hands to the host's compiler.
    pub host_flags: Vec<String>,
}

impl Options {
    pub fn of(source: &Source) -> Result<Self> {
        let mut options = Self { include_dirs: source.include_dirs.clone(), ..Self::default() };
        options.relocatable = source.relocatable;
        for (name, value) in &source.defines {
            check_macro_name(name)?;
            options.macros.push(format!("-D{name}={value}"));
        }
        options.flags.extend(source.fast_math.then(|| "--use_fast_math".into()));
        options
            .flags
            .extend((source.line_info == Some(true)).then(|| "--generate-line-info".into()));
        options.flags.extend(source.max_registers.map(|count| format!("--maxrregcount={count}")));

        let mut given = source.options.iter().map(|option| option.trim());
        while let Some(option) = given.next() {
            let Some(Spelling { long, role, value }) = Spelling::of(option) else {
                options.flags.push(option.into());
                continue;
            };
            let value = match value {
                Value::None => None,
                Value::Given(value) => Some(value),
                Value::Next => {
                    Some(given.next().ok_or_else(|| invalid(format!("`{option}` needs a value")))?)
                }
            };
            options.add(long, role, value)?;
        }
        options.include_dirs.append(&mut options.system_dirs);

        // An empty path means the current folder to us, and a missing value to a compiler.
        for dir in options.include_dirs.iter_mut().filter(|dir| **dir == Path::new("")) {
            *dir = ".".into();
        }
        let names = source.headers.iter().map(|(name, _)| name).chain(&source.instances);
        let mut lines = names.chain(&options.macros).chain(&source.options);
        match lines.find(|line| line.trim().contains(['\n', '\r', '\0'])) {
            Some(line) => Err(invalid(format!("{line:?} must be a single line, without NUL"))),
            None => Ok(options),
        }
    }

    /// Records the option whose long spelling is `long`.
    fn add(&mut self, long: &str, role: Role, value: Option<&str>) -> Result<()> {
        let flag = value.map_or(long.into(), |value| format!("{long}={value}"));
        let text = value.unwrap_or_default();
        // nvcc runs in another folder.
        let with_path =
            || format!("{long}={}", std::path::absolute(text).unwrap_or_default().display());
        match role {
            Role::IncludeDir => self.include_dirs.push(text.into()),
            Role::SystemDir => self.system_dirs.push(text.into()),
            Role::PreInclude => self.pre_includes.push(text.into()),
            Role::Define => {
                check_macro_name(text.split('=').next().unwrap_or(text))?;
                self.macros.push(format!("-D{text}"));
            }
            Role::Undefine => self.macros.push(format!("-U{text}")),
            // These cover the architecture that was asked for.
            Role::Architecture if ["native", "all", "all-major"].contains(&text) => {
                self.arch = None
            }
            Role::Architecture => self.arch = Some(text.into()),
            Role::Code => self.wants_machine_code |= text.contains("sm_"),
            Role::GenerateCode => {
                let arch = text.split(',').find_map(|part| part.strip_prefix("arch=compute_"));
                let wrong =
                    || invalid(format!("`{flag}` must have the form arch=compute_90,code=sm_90"));
                self.candidates.push(arch.ok_or_else(wrong)?.into());
            }
            Role::Relocatable => {
                let wrong =
                    |_| invalid(format!("`{long}` takes true or false, and was given `{text}`"));
                self.relocatable = value.map_or(Ok(true), str::parse).map_err(wrong)?;
            }
            Role::HostOptions => return items(text).try_for_each(|item| self.add_for_host(item)),
            Role::HostCompiler if text.contains(['/', '\\']) => self.nvcc_flags.push(with_path()),
            Role::HostCompiler | Role::ForNvcc => self.nvcc_flags.push(flag),
            Role::OptionsFile => self.flags.push(with_path()),
            Role::Setting => {
                self.flags.retain(|other| other.split('=').next() != Some(long));
                self.flags.push(flag);
            }
            Role::List => self.flags.extend(items(text).map(|item| format!("{long}={item}"))),
            Role::ForNvrtc => self.nvrtc_flags.push(flag),
            Role::NoEffect if text.contains(" -") && !long.ends_with("-options") => {
                return Err(invalid(format!(
                    "`{long} {text}` is several options: give each by itself"
                )));
            }
            Role::NoEffect => {}
        }
        Ok(())
    }

    /// Records one item of `-Xcompiler`. The host's compiler preprocesses device code too.
    fn add_for_host(&mut self, item: &str) -> Result<()> {
        if let Some(Spelling { long, role, value: Value::Given(value) }) = Spelling::of(item)
            && matches!(role, Role::IncludeDir | Role::Define | Role::Undefine)
        {
            return self.add(long, role, Some(value));
        }
        if !HOST_ONLY.iter().any(|start| item.starts_with(start)) {
            // NVRTC refuses this, and so leaves the source to nvcc.
            self.nvrtc_flags.push(format!("-Xcompiler={item}"));
        }
        self.host_flags.push(item.into());
        Ok(())
    }

    /// Whether the result depends on nothing but what the cache records.
    pub fn is_cacheable(&self) -> bool {
        let mut flags = self.flags.iter().chain(&self.nvcc_flags).chain(&self.host_flags);
        !flags.any(|flag| UNCACHEABLE.iter().any(|part| flag.contains(part)))
            && !self
                .macros
                .iter()
                .any(|text| super::scan::TIME_MACROS.iter().any(|c| text.contains(c)))
    }
}

impl Source {
    /// Whether the compilers' `option` takes the next word as its value. `None` if it is unknown.
    #[doc(hidden)] // For the command line, which takes these among its own.
    pub fn option_takes_next_word(option: &str) -> Option<bool> {
        Spelling::of(option).map(|spelling| spelling.value == Value::Next)
    }
}

/// The items of a list of options for another tool, which nvcc splits at commas and blanks.
fn items(list: &str) -> impl Iterator<Item = &str> {
    list.trim_matches('"').split([',', ' ']).filter(|item| !item.is_empty())
}

fn check_macro_name(name: &str) -> Result<()> {
    let word = name.split_once('(').filter(|_| name.ends_with(')')).map_or(name, |(word, _)| word);
    let is_identifier = word.starts_with(|first: char| !first.is_ascii_digit())
        && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_identifier { Ok(()) } else { Err(invalid(format!("`{name}` is not a macro's name"))) }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
