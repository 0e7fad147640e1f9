//! fatbinary as clang calls it: with an option that CUDA 13 dropped, and with our ptxas's "cubins".

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::ptxas::is_ptx;
use super::words::{is_any, value};
use super::{Tool, hand_over};
use crate::exec::toolkit::Toolkit;
use crate::failure::Result;

/// The earliest architecture that CUDA 13's fatbinary knows. clang's default is earlier.
const EARLIEST: u32 = 75;

pub fn run(toolkit: &Toolkit, arguments: &[OsString]) -> Result<()> {
    let mut fatbinary = Tool::Fatbinary.real(toolkit)?;
    let mut packed = Vec::new();
    let mut words = arguments.iter().cloned();
    while let Some(word) = words.next() {
        let Some(image) = value(&word, &["--image", "-image", "--image3", "-image3"], &mut words)
        else {
            // CUDA 13 dropped these too.
            if !is_any(&word, &["--cuda", "-g"]) {
                fatbinary.arg(word);
            }
            continue;
        };
        let field = |name: &str| {
            let mut fields = image.as_bytes().split(|&byte| byte == b',');
            fields.find_map(|it| it.strip_prefix(name.as_bytes())).map(OsStr::from_bytes)
        };
        let (Some(file), Some(profile)) = (field("file="), field("profile=").or(field("sm=")))
        else {
            fatbinary.arg(OsString::from_iter(["--image3=".as_ref(), &*image]));
            continue;
        };
        let profile = profile.to_string_lossy();
        let version = profile.rsplit('_').next().unwrap_or_default();
        let version =
            version.parse().map_or(version.into(), |it: u32| it.max(EARLIEST).to_string());
        let kind = match fs::read(file).is_ok_and(|it| is_ptx(&it)) {
            true => "ptx".into(),
            false => field("kind=").map_or("elf".into(), OsStr::to_string_lossy),
        };
        // clang passes an architecture's PTX twice: as itself, and as what ptxas made of it.
        let option = format!("--image3=kind={kind},sm={version},file=");
        if !packed.contains(&option) {
            fatbinary.arg(OsString::from_iter([option.as_ref(), file]));
            packed.push(option);
        }
    }
    hand_over(&mut fatbinary)
}
