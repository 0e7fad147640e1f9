//! Packs PTX and cubins into a fatbin.
//!
//! NVIDIA's `fatbinary` comes only with nvcc, and drops the comments that hold the C++ types. The format
//! is not documented, so each header is written as that tool writes it, which a test compares.

use cudrive_ptx::Module;

use super::{
    ENTRY_HEADER_BYTES, FLAG_ARCH_SPECIFIC, FLAG_FAMILY_SPECIFIC, FLAG_LZ4, HEADER_BYTES,
    KIND_CUBIN, KIND_PTX, MAGIC,
};
use crate::Result;
use crate::program::image::Image;
use crate::program::{cubin, signatures};

const FLAG_64_BIT: u64 = 0x1;
/// The host that it was built on.
const FLAG_HOST: u64 = if cfg!(windows) { 0x40 } else { 0x10 };
/// The header has a copy of the cubin's `.nv.compat` section, as it does from `sm_100` on.
const FLAG_COMPATIBILITY: u64 = 0x100_0000;
/// Where an ELF file keeps the version of its ABI.
const EI_ABIVERSION: usize = 8;

/// A fatbin with each PTX module, and the cubin that was compiled from it.
pub(in crate::program) fn write(parts: &[(&Module, &[u8])]) -> Result<Vec<u8>> {
    let mut entries = Vec::new();
    for &(module, cubin) in parts {
        let cubin = signatures::split_cubin(cubin).0;
        let compatibility =
            cubin::section(cubin, ".nv.compat")?.filter(|_| module.target.sm >= 100);
        let version = (1, cubin[EI_ABIVERSION].into());
        entries.extend(entry(KIND_CUBIN, version, module, compatibility, cubin));
        let text = Image::ptx(&module.text);
        entries.extend(entry(KIND_PTX, module.version, module, Some(&[]), text.bytes()));
    }
    let mut header = vec![0; HEADER_BYTES as usize];
    header[..4].copy_from_slice(&MAGIC);
    set(&mut header, 4..6, 1);
    set(&mut header, 6..8, HEADER_BYTES);
    set(&mut header, 8..16, entries.len() as u64);
    Ok([header, entries].concat())
}

/// `extra` goes into the header: for PTX it is the options of its assembler.
fn entry(
    kind: u64,
    version: (u32, u32),
    module: &Module,
    extra: Option<&[u8]>,
    code: &[u8],
) -> Vec<u8> {
    let mut flags = FLAG_64_BIT | FLAG_HOST | FLAG_LZ4;
    flags |= match module.target.suffix {
        Some('a') => FLAG_ARCH_SPECIFIC,
        Some('f') => FLAG_FAMILY_SPECIFIC,
        _ => 0,
    };
    let mut header = vec![0; ENTRY_HEADER_BYTES as usize];
    if let Some(extra) = extra {
        // A record of an offset and a size, and then an empty name and the bytes.
        set(&mut header, 20..24, ENTRY_HEADER_BYTES);
        header.extend((ENTRY_HEADER_BYTES as u32 + 8).to_le_bytes());
        header.extend((extra.len() as u32).to_le_bytes());
        header.push(0);
        header.extend(extra);
        flags |= if kind == KIND_CUBIN { FLAG_COMPATIBILITY } else { 0 };
    }
    let mut packed = lz4_flex::block::compress(code);
    let (header_bytes, packed_bytes) = (header.len().next_multiple_of(8), packed.len());
    header.resize(header_bytes, 0);
    packed.resize(packed_bytes.next_multiple_of(8), 0);

    set(&mut header, 0..2, kind);
    set(&mut header, 2..4, 0x101);
    set(&mut header, 4..8, header_bytes as u64);
    set(&mut header, 8..16, packed.len() as u64);
    set(&mut header, 16..20, packed_bytes as u64);
    set(&mut header, 24..26, version.1.into());
    set(&mut header, 26..28, version.0.into());
    set(&mut header, 28..32, module.target.sm.into());
    set(&mut header, 40..48, flags);
    set(&mut header, 56..64, code.len() as u64);
    [header, packed].concat()
}

fn set(header: &mut [u8], range: std::ops::Range<usize>, number: u64) {
    let width = range.len();
    header[range].copy_from_slice(&number.to_le_bytes()[..width]);
}
