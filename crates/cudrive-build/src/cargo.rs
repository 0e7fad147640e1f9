//! What a build script tells Cargo.

use std::path::Path;

/// The variables that choose the compiler and its headers.
const TOOLKIT_VARIABLES: [&str; 6] =
    ["CUDRIVE_NVRTC", "CUDRIVE_NVCC", "CUDRIVE_HEADERS", "CUDRIVE_HOME", "CUDA_HOME", "CUDA_PATH"];

pub(crate) fn rerun_if_changed(path: &Path) {
    // A line end would start another instruction. Without it there is no such file, and Cargo always reruns.
    println!("cargo::rerun-if-changed={}", path.to_string_lossy().replace(['\n', '\r'], "?"));
}

pub(crate) fn rerun_if_toolkit_changed() {
    TOOLKIT_VARIABLES.iter().for_each(|name| println!("cargo::rerun-if-env-changed={name}"));
}

pub(crate) fn warning(text: &str) {
    lines(text).for_each(|line| println!("cargo::warning={line}"));
}

/// The build fails once the script has ended.
pub(crate) fn error(text: &str) {
    lines(text).for_each(|line| println!("cargo::error={line}"));
}

/// The lines that have text, each with `file(12): ` spelt `file:12: `, which editors and terminals follow.
fn lines(text: &str) -> impl Iterator<Item = String> {
    let respell = |line: &str| {
        let (place, message) = line.split_once("): ")?;
        let (file, number) = place.rsplit_once('(')?;
        let is_diagnostic =
            ["error", "warning", "remark", "catastrophic"].iter().any(|it| message.starts_with(it));
        (is_diagnostic && number.parse::<u32>().is_ok())
            .then(|| format!("{file}:{number}: {message}"))
    };
    let lines = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    lines.map(move |line| respell(line).unwrap_or_else(|| line.into()))
}
