//! ptxas as clang and Triton call it, with the PTX itself as the result. nvcc calls NVIDIA's.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use super::words::{is_any, value};
use super::{Tool, hand_over};
use crate::exec::toolkit::Toolkit;
use crate::failure::{Failure, Result};

pub fn run(toolkit: &Toolkit, arguments: &[OsString]) -> Result<()> {
    let (mut input, mut output) = (None, PathBuf::from("elf.o"));
    let mut words = arguments.iter().cloned();
    while let Some(word) = words.next() {
        if let Some(path) = value(&word, &["-o", "--output-file"], &mut words) {
            output = path.into();
        } else if let Some(ptx) = fs::read(&word).ok().filter(|it| is_ptx(it)) {
            input = Some(ptx);
        }
    }
    let Some(mut ptx) = input else {
        return match Tool::Ptxas.real(toolkit) {
            Ok(mut ptxas) => hand_over(ptxas.args(arguments)),
            // Triton chooses its PTX version by this, and has no other need of NVIDIA's tools.
            Err(_) if arguments.iter().any(|word| is_any(word, &["--version", "-V"])) => {
                crate::console::print("ptxas of `cudrive exec`, for release 13.0, V13.0.0")
            }
            Err(missing) => Err(missing),
        };
    };
    // Whoever loads a cubin passes no length.
    ptx.push(0);
    fs::write(&output, ptx).map_err(|cause| Failure::io("write", &output, cause))
}

pub(super) fn is_ptx(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    !bytes.starts_with(b"\x7fELF") && lines.any(|it| it.trim_ascii().starts_with(b".version"))
}
