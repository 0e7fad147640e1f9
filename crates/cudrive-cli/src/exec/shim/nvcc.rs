//! nvcc, made to embed PTX for the CPU device and to link the runtime as a shared library.
//!
//! The architecture options are replaced and not added to, since `-ptx` and `-cubin` allow only one.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cudrive_base::environment::value_of;

use super::words::{is_any, split, value};
use super::{Tool, hand_over};
use crate::exec::toolkit::Toolkit;
use crate::failure::Result;

/// The architecture that the CPU device calls its own.
const DEVICE: u32 = 80;
const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
/// Options whose values can look like options of nvcc's own.
const PASSING_ON: [&str; 14] = [
    "-Xcompiler",
    "--compiler-options",
    "-Xlinker",
    "--linker-options",
    "-Xptxas",
    "--ptxas-options",
    "-Xnvlink",
    "--nvlink-options",
    "-Xarchive",
    "--archive-options",
    "-run-args",
    "--run-args",
    "-Xcicc",
    "-Xfatbin",
];
/// How deep options files may name each other. nvcc itself reports a cycle.
const MAX_DEPTH: usize = 8;

/// A command line, less the options that we decide.
#[derive(Clone, Default, PartialEq)]
struct Request {
    kept: Vec<OsString>,
    /// Each architecture that was asked for: its number, and that with its suffix, as in `90a`.
    architectures: Vec<(u32, String)>,
    wants_cubin: bool,
    wants_lto: bool,
    has_no_runtime: bool,
}

pub fn run(toolkit: &Toolkit, arguments: &[OsString]) -> Result<()> {
    let [first, last] = FLAG_VARIABLES.map(|it| split(value_of(it).unwrap_or_default().as_bytes()));
    let mut request = Request::default();
    request.read([&first[..], arguments, &last].concat(), 0);
    let nvcc = |architecture: &str| {
        let mut nvcc = Tool::Nvcc.real(toolkit)?;
        for variable in FLAG_VARIABLES {
            nvcc.env_remove(variable);
        }
        nvcc.args(request.arguments(architecture));
        Result::<_>::Ok(nvcc)
    };
    let mut for_device = nvcc(&DEVICE.to_string())?;
    let Some(later) = request.later_architecture() else { return hand_over(&mut for_device) };

    // Code for a later GPU may need that one's declarations, and the CPU device has many of its
    // instructions. But it is the second choice, since libraries such as CUB would then use the others.
    match for_device.output() {
        Ok(output) if output.status.success() => {
            io::stderr().write_all(&output.stderr).ok();
            crate::console::write(&mut io::stdout(), &output.stdout)
        }
        _ => hand_over(&mut nvcc(later)?),
    }
}

impl Request {
    fn read(&mut self, words: Vec<OsString>, depth: usize) {
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            if is_any(&word, &PASSING_ON) {
                self.kept.extend([word].into_iter().chain(words.next()));
            } else if let Some(name) = value(&word, &["-arch", "--gpu-architecture"], &mut words) {
                self.architectures.push(architecture(&name.to_string_lossy()));
            } else if let Some(list) = value(&word, &["-gencode", "--generate-code"], &mut words) {
                let list = list.to_string_lossy();
                let name = list.split("arch=").nth(1).and_then(|it| it.split(',').next());
                self.architectures.push(architecture(name.unwrap_or_default()));
            } else if value(&word, &["-code", "--gpu-code"], &mut words).is_some() {
                // It comes with `-arch`, which says as much.
            } else if let Some(kind) = value(&word, &["-cudart", "--cudart"], &mut words) {
                self.has_no_runtime |= kind == "none";
            } else if let Some(files) = value(&word, &["-optf", "--options-file"], &mut words) {
                for file in files.as_bytes().split(|&byte| byte == b',') {
                    self.read_file(OsStr::from_bytes(file), depth);
                }
            } else if is_any(&word, &["-cubin", "--cubin"]) {
                self.wants_cubin = true;
            } else if is_any(&word, &["-dlto", "--dlink-time-opt", "-lto", "--lto"]) {
                self.wants_lto = true;
            } else if !is_any(&word, &["-gen-opt-lto", "--gen-opt-lto"]) {
                self.kept.push(word);
            }
        }
    }

    /// A file stays a file unless it has an option that matters here: it may be too long for a command line.
    fn read_file(&mut self, file: &OsStr, depth: usize) {
        let text = fs::read(file).ok().filter(|_| depth < MAX_DEPTH).unwrap_or_default();
        let words = split(&text);
        let mut alone = Self::default();
        alone.read(words.clone(), MAX_DEPTH);
        if alone.kept == words && !alone.has_source_lines() && alone.output_name().is_none() {
            self.kept.extend(["--options-file".into(), file.into()]);
        } else {
            self.read(words, depth + 1);
        }
    }

    fn has(&self, names: &[&str]) -> bool {
        self.kept.iter().any(|word| is_any(word, names))
    }

    fn has_source_lines(&self) -> bool {
        self.has(&["-G", "--device-debug", "-lineinfo", "--generate-line-info"])
    }

    fn output_name(&self) -> Option<OsString> {
        self.value_of(&["-o", "--output-file"])
    }

    fn value_of(&self, names: &[&str]) -> Option<OsString> {
        let mut words = self.kept.iter().cloned();
        std::iter::from_fn(|| Some(value(&words.next()?, names, &mut words))).flatten().last()
    }

    /// The earliest architecture that was asked for, if even that is later than the device's, and
    /// running nvcc twice does no harm.
    fn later_architecture(&self) -> Option<&str> {
        let (number, name) = self.architectures.iter().min()?;
        (*number > DEVICE && !self.has(&["-", "-run", "--run"])).then_some(name)
    }

    fn arguments(&self, architecture: &str) -> Vec<OsString> {
        let mut ours: Vec<OsString> = vec![format!("-arch=compute_{architecture}").into()];
        ours.push(if self.has_no_runtime { "-cudart=none" } else { "-cudart=shared" }.into());
        if !self.has_source_lines() {
            // So that a fault names its line.
            ours.push("-lineinfo".into());
        }
        if !self.has(&["-g", "--debug"]) {
            // And the line of the host's code that allocated the memory. A later `-g` of the build's wins.
            ours.push("-Xcompiler=-g1".into());
        }
        if self.wants_lto && self.has(&["-ltoir", "--ltoir"]) {
            ours.push("-dlto".into());
        } else if self.wants_lto && self.value_of(&["-rdc", "--relocatable-device-code"]).is_none()
        {
            // It implies that files may call each other.
            ours.push("-rdc=true".into());
        }
        if self.wants_cubin {
            // Like a cubin and unlike PTX, a fatbin states its length, and needs no NUL after it.
            ours.push("-fatbin".into());
            if let (None, Some(name)) = (self.output_name(), self.default_cubin()) {
                ours.extend(["-o".into(), name]);
            }
        }
        [ours, self.kept.clone()].concat()
    }

    /// What nvcc would call the cubin.
    fn default_cubin(&self) -> Option<OsString> {
        let is_source = |path: &&Path| path.extension().is_some_and(|it| it == "cu" || it == "ptx");
        let source = self.kept.iter().map(Path::new).rfind(is_source)?;
        let folder = self.value_of(&["-odir", "--output-directory"]).unwrap_or_default();
        Some(Path::new(&folder).join(source.file_name()?).with_extension("cubin").into())
    }
}

/// Of `sm_90a` or `compute_75`. `native`, `all` and the like take in the device's.
fn architecture(name: &str) -> (u32, String) {
    let version = name.split_once('_').map_or("", |(_, it)| it.trim_end_matches(['"', '\'']));
    let number = version.trim_end_matches(char::is_alphabetic).parse();
    (number.unwrap_or(DEVICE), version.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Request {
        let mut request = Request::default();
        request.read(split(line.as_bytes()), 0);
        request
    }

    fn rewritten(line: &str) -> String {
        read(line).arguments("80").join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn every_spelling_of_an_architecture_is_replaced() {
        for options in [
            "",
            "-arch native",
            "--gpu-architecture=compute_75 --gpu-code sm_75,sm_86",
            "-gencode arch=compute_90a,code=sm_90a -gencode=arch=compute_52,code=sm_52",
            "--generate-code=arch=compute_86,code=[compute_86,lto_86] --cudart static",
        ] {
            let expected = "-arch=compute_80 -cudart=shared -lineinfo -Xcompiler=-g1 -arch-ls a.cu";
            assert_eq!(rewritten(&format!("-arch-ls {options} a.cu")), expected);
        }
        assert!(rewritten("-dlto a.cu b.cu").ends_with("-rdc=true a.cu b.cu"));
        let passed_on = "-G -g -Xcompiler -arch=x -Xptxas -cubin";
        let line = format!("-cudart none {passed_on} -cudart shared");
        assert_eq!(rewritten(&line), format!("-arch=compute_80 -cudart=none {passed_on}"));
    }

    #[test]
    fn a_cubin_keeps_its_name() {
        assert!(rewritten("--cubin src/k.v2.cu").ends_with("-fatbin -o k.v2.cubin src/k.v2.cu"));
        assert!(rewritten("-cubin -odir out k.cu").contains("-o out/k.cubin"));
        assert!(rewritten("-cubin k.cu -o=x").ends_with("-fatbin k.cu -o=x"));
    }

    #[test]
    fn only_a_build_for_later_gpus_has_a_second_choice() {
        let later = |line| read(line).later_architecture().map(String::from);
        let both = "-gencode arch=compute_100,code=sm_100 -gencode code=sm_90a,arch=compute_90a";
        assert_eq!(later(both).as_deref(), Some("90a"));
        for line in ["", "-arch=all", "-arch=sm_90 -arch=sm_75", "-arch=sm_90 -x cu -"] {
            assert_eq!(later(line), None, "{line}");
        }
    }

    #[test]
    fn an_options_file_is_opened_only_if_it_matters() {
        let folder = tempfile::tempdir().unwrap();
        let [plain, own, cycle] = ["plain", "own", "cycle"].map(|it| folder.path().join(it));
        fs::write(&plain, "-Ia\n-Ib").unwrap();
        fs::write(&own, "-I\"c d\" -arch sm_70").unwrap();
        fs::write(&cycle, format!("-optf {}", cycle.display())).unwrap();
        let request = read(&format!("-optf {},{}", plain.display(), own.display()));
        assert_eq!(request.kept, ["--options-file".as_ref(), plain.as_os_str(), "-Ic d".as_ref()]);
        assert_eq!(read(&format!("-optf {}", cycle.display())).kept.len(), 2);
    }
}
