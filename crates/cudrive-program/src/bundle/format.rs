//! A bundle as bytes. Numbers are little-endian, and a text or a block comes after its length, in 32 bits.
//!
//! | Field | Bytes |
//! |---|---|
//! | [`MAGIC`], and the [`VERSION`] of the format | 16, 4 |
//! | an XXH3 checksum of all that follows | 16 |
//! | the maker's digest of the kernels, and its release | 16, a text |
//! | how many entries there are | 4 |
//!
//! Each entry has its source's digest (16), its target and its compiler's version (4 × 4), its description,
//! the size of its PTX (4), and that PTX as one LZ4 block. They are in the order of digest and target.

use xxhash_rust::xxh3::xxh3_128;

use super::{Bundle, Entry, Maker};
use crate::{Arch, Error, ErrorKind, Result, text};

/// The NUL keeps Git and editors from taking the file for text.
pub(super) const MAGIC: &[u8; 16] = b"cudrive bundle\n\0";
const VERSION: u32 = 1;
const CHECKSUM_START: usize = MAGIC.len() + 4;
const BODY_START: usize = CHECKSUM_START + 16;
/// No LZ4 block expands by more than this.
const MAX_RATIO: usize = 255;

pub(super) fn encode(bundle: &Bundle) -> Vec<u8> {
    let mut out = Writer([&MAGIC[..], &VERSION.to_le_bytes(), &[0; 16]].concat());
    out.digest(bundle.maker.kernels);
    out.block(bundle.maker.release.as_bytes());
    out.length(bundle.entries.len());
    for entry in bundle.entries() {
        out.digest(entry.source);
        out.pair((entry.target.major(), entry.target.minor()));
        out.pair(entry.compiler);
        out.block(entry.description.as_bytes());
        out.length(entry.ptx_bytes);
        out.block(&entry.compressed);
    }
    with_checksum(out.0)
}

pub(super) fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    if let Some(checksum) = bytes.get(BODY_START..).map(xxh3_128) {
        bytes[CHECKSUM_START..BODY_START].copy_from_slice(&checksum.to_le_bytes());
    }
    bytes
}

pub(super) fn decode(name: &str, bytes: &[u8]) -> Result<Bundle> {
    let invalid = |what: &str| Error::new(ErrorKind::InvalidProgram, format!("{name} {what}"));
    let Some(mut input) = bytes.strip_prefix(MAGIC).map(Reader) else {
        return Err(invalid("is not a bundle of array kernels"));
    };
    if let Some(version) = input.number().filter(|&it| it != VERSION) {
        let message = format!(
            "{name} is a bundle in format {version}, and this cudrive reads format {VERSION}"
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    if input.digest() != Some(xxh3_128(input.0)) {
        return Err(invalid("is damaged: it has been cut short or changed"));
    }
    body(&mut input).ok_or_else(|| invalid("is damaged: its entries are malformed"))
}

fn body(input: &mut Reader<'_>) -> Option<Bundle> {
    let maker = Maker { kernels: input.digest()?, release: input.line()? };
    let mut bundle = Bundle { maker, ..Bundle::default() };
    for _ in 0..input.number()? {
        let entry = Entry {
            source: input.digest()?,
            target: Arch::new(input.number()?, input.number()?),
            compiler: (input.number()?, input.number()?),
            description: input.line()?,
            ptx_bytes: input.number()? as usize,
            compressed: input.block()?.into(),
        };
        let key = (entry.source, entry.target);
        let most_bytes = entry.compressed.len().saturating_mul(MAX_RATIO).min(text::MAX_BYTES);
        let is_in_order = bundle.entries.last_key_value().is_none_or(|(last, _)| *last < key);
        if entry.ptx_bytes > most_bytes || !is_in_order {
            return None;
        }
        bundle.entries.insert(key, entry);
    }
    input.0.is_empty().then_some(bundle)
}

struct Writer(Vec<u8>);

impl Writer {
    fn digest(&mut self, digest: u128) {
        self.0.extend(digest.to_le_bytes());
    }

    fn pair(&mut self, (major, minor): (u32, u32)) {
        self.0.extend([major, minor].map(u32::to_le_bytes).as_flattened());
    }

    fn length(&mut self, length: usize) {
        self.0.extend(u32::try_from(length).expect("a program is far smaller").to_le_bytes());
    }

    fn block(&mut self, bytes: &[u8]) {
        self.length(bytes.len());
        self.0.extend_from_slice(bytes);
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    fn digest(&mut self) -> Option<u128> {
        Some(u128::from_le_bytes(self.take(16)?.try_into().ok()?))
    }

    fn block(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.take(length as usize)
    }

    /// A text that is safe to print.
    fn line(&mut self) -> Option<String> {
        let text = str::from_utf8(self.block()?).ok()?;
        (!text.contains(char::is_control)).then(|| text.into())
    }
}
