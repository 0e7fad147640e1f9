//! Finds the PTX in an image: text, a fatbin, nvcc's wrapper around fatbins, or a host's object file or archive.

use cudrive_program::internal::{fatbin_length, ptx_in_fatbin};

use super::Refusal;
use crate::abi::structs::FatbinWrapper;
use crate::abi::{Bytes, Code};

/// Stands between the modules of an image that has several, as the result of a link does.
pub const SEPARATOR: &str = "\n//cudrive:next-module\n";

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const LINKED_WRAPPER: u32 = 2;
const FATBIN_MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const FATBIN_HEADER_BYTES: usize = 16;
const ELF_MAGIC: &[u8] = b"\x7fELF";
const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
/// An ELF file's `e_machine` lies here, and has this value in a cubin.
const ELF_MACHINE: (usize, [u8; 2]) = (18, [190, 0]);

type Modules = Result<Vec<String>, Refusal>;

/// The PTX modules of an image that comes with no length.
pub fn at(image: Bytes) -> Modules {
    // Text may be shorter than any magic number, but those have no NUL in them.
    let starts_with = |magic: &[u8]| (1..=magic.len()).all(|n| image.first(n) == Ok(&magic[..n]));
    if starts_with(&WRAPPER_MAGIC.to_le_bytes()) {
        in_wrapper(image.input().get()?)
    } else if starts_with(&FATBIN_MAGIC) {
        in_fatbins([whole_fatbin(&image)?], false)
    } else if starts_with(ELF_MAGIC) {
        Err(only_machine_code())
    } else {
        in_text(image.text().get()?.to_bytes())
    }
}

/// The PTX modules of an image. An object file or an archive may have none.
pub fn in_bytes(bytes: &[u8]) -> Modules {
    let (at, machine) = ELF_MACHINE;
    if bytes.starts_with(ELF_MAGIC) && bytes.get(at..at + 2) == Some(&machine) {
        Err(only_machine_code())
    } else if bytes.starts_with(ELF_MAGIC) || bytes.starts_with(ARCHIVE_MAGIC) {
        in_fatbins(embedded_fatbins(bytes), true)
    } else if bytes.starts_with(&FATBIN_MAGIC) {
        let length = fatbin_length(bytes).filter(|&length| length <= bytes.len());
        in_fatbins([&bytes[..length.unwrap_or(bytes.len())]], false)
    } else {
        in_text(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
    }
}

fn in_text(bytes: &[u8]) -> Modules {
    let text = String::from_utf8_lossy(bytes);
    if !cudrive_ptx::looks_like_ptx(&text) {
        return Err(Refusal::new(Code::INVALID_IMAGE, "the image is neither PTX nor a fatbin"));
    }
    Ok(text.split(SEPARATOR.trim_start()).map(String::from).collect())
}

fn in_wrapper(wrapper: FatbinWrapper) -> Modules {
    if wrapper.version != LINKED_WRAPPER {
        return in_fatbins([whole_fatbin(&wrapper.fatbin)?], false);
    }
    // The device link makes only machine code. Its inputs are listed beside that.
    let inputs = (0..).map_while(|index| wrapper.linked.at(index).ok().filter(|it| !it.is_null()));
    let inputs: Vec<Bytes> = inputs.collect();
    in_fatbins(inputs.iter().map(whole_fatbin).collect::<Result<Vec<_>, _>>()?, true)
}

fn whole_fatbin(start: &Bytes) -> Result<&[u8], Refusal> {
    let length = fatbin_length(start.first(FATBIN_HEADER_BYTES)?);
    Ok(start
        .first(length.ok_or_else(|| {
            Refusal::new(Code::INVALID_IMAGE, "the fatbin's header is damaged")
        })?)?)
}

/// A host's file keeps its fatbins whole, in sections of data, so their headers are enough to find them.
fn embedded_fatbins(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while let Some(start) = bytes.windows(FATBIN_MAGIC.len()).position(|it| it == FATBIN_MAGIC) {
        bytes = &bytes[start..];
        let fatbin = fatbin_length(bytes).and_then(|length| bytes.get(..length));
        found.extend(fatbin);
        bytes = &bytes[fatbin.map_or(1, <[u8]>::len)..];
    }
    found
}

fn in_fatbins<'a>(fatbins: impl IntoIterator<Item = &'a [u8]>, are_linked: bool) -> Modules {
    let mut modules = Vec::new();
    for fatbin in fatbins {
        let ptx =
            ptx_in_fatbin(fatbin).map_err(|error| Refusal::new(Code::INVALID_IMAGE, error))?;
        let ptx = ptx.ok_or_else(only_machine_code)?;
        if !(are_linked && is_device_runtime(&ptx)) {
            modules.push(ptx);
        }
    }
    Ok(modules)
}

/// Whether this is `libcudadevrt`, whose functions the CPU device has built in.
fn is_device_runtime(ptx: &str) -> bool {
    ptx.match_indices("LaunchDeviceV2").any(|(at, _)| {
        let line = ptx[..at].rsplit('\n').next().unwrap_or_default();
        line.starts_with(".visible .func") || line.starts_with(".weak .func")
    })
}

fn only_machine_code() -> Refusal {
    let message = "the device code is only machine code for a GPU, and the CPU device runs PTX\n  \
        rebuild it under `cudrive exec`, or with `-arch=compute_80`";
    Refusal::new(Code::NO_BINARY_FOR_GPU, message)
}

#[test]
fn damaged_images_are_refused_without_a_panic() {
    let ptx = ".version 8.0\n.target sm_80\n.address_size 64\n";
    let mut entry =
        [[1, 0, 1, 1, 64, 0, 0, 0].as_slice(), &[0; 56], ptx.as_bytes(), &[0; 4]].concat();
    (entry[8], entry[28]) = (entry.len() as u8 - 64, 80);
    let header =
        [FATBIN_MAGIC.as_slice(), &[1, 0, 16, 0], &(entry.len() as u64).to_le_bytes()].concat();
    let archive = [ARCHIVE_MAGIC, &FATBIN_MAGIC, &header, &entry, &header, &entry].concat();
    assert_eq!(in_bytes(&archive).unwrap(), [ptx, ptx]);
    assert_eq!(in_bytes([ptx, SEPARATOR, ptx].concat().as_bytes()).unwrap().len(), 2);

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut damaged =
            archive[random.choice([0, 12]).unwrap()..random.usize(13..archive.len())].to_vec();
        for _ in 0..3 {
            let at = random.usize(..damaged.len());
            damaged[at] = random.u8(..);
        }
        assert!(in_bytes(&damaged).map_or_else(|it| !it.message.is_empty(), |it| it.len() <= 2));
    }
}
