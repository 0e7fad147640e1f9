//! Bundles: the array kernels that a program has collected, as compressed PTX in one file.
//!
//! Invariant: a bundle's bytes depend on which entries it has, and not on the order that they came in.

mod format;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::{Arch, DriverRelease, Error, ErrorKind, Program, Result, text};

/// The oldest PTX that any supported compiler writes, which every supported driver reads.
const OLDEST_PTX: &str = ".version 8.0";

/// Compiled sources, each under its [digest](crate::Source::digest).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bundle {
    /// Whose kernels it holds.
    pub maker: Maker,
    entries: BTreeMap<(u128, Arch), Entry>,
}

/// A version of the kernels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Maker {
    /// cudrive's version.
    pub release: String,
    /// A digest of the kernels' files.
    pub kernels: u128,
}

/// One source, compiled for one target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    source: u128,
    target: Arch,
    compiler: (u32, u32),
    description: String,
    ptx_bytes: usize,
    compressed: Vec<u8>,
}

impl Bundle {
    /// Whether these bytes start as a bundle does.
    pub fn is_one(bytes: &[u8]) -> bool {
        bytes.starts_with(format::MAGIC)
    }

    /// Whether this is an empty file as a shell or an editor makes one: at most a byte-order mark and a line end.
    pub fn is_blank(bytes: &[u8]) -> bool {
        bytes.len() <= 8 && text::decode_named("it", bytes).is_ok_and(|it| it.trim().is_empty())
    }

    /// Reads one, which errors call `name`. A [blank](Self::is_blank) file is an empty bundle, so that a program can
    /// be built before it has collected anything.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) for another version of the format, and otherwise
    /// [`InvalidProgram`](ErrorKind::InvalidProgram).
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self> {
        if Self::is_blank(bytes) { Ok(Self::default()) } else { format::decode(name, bytes) }
    }

    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        format::encode(self)
    }

    /// Its entries, in the order of their digests.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.values()
    }

    /// The entries for one source, from the oldest target.
    pub fn entries_of(&self, source: u128) -> impl Iterator<Item = &Entry> {
        let from_first = self.entries.range((source, Arch::new(0, 0))..).map(|(_, entry)| entry);
        from_first.take_while(move |entry| entry.source == source)
    }

    /// Adds an entry in place of any for its source and target, and of any that another compiler made
    /// from that source. It tells whether that has changed the bundle.
    pub fn insert(&mut self, entry: Entry) -> bool {
        let count = self.entries.len();
        self.entries.retain(|_, it| it.source != entry.source || it.compiler == entry.compiler);
        let key = (entry.source, entry.target);
        let is_news = self.entries.len() != count || self.entries.get(&key) != Some(&entry);
        self.entries.insert(key, entry);
        is_news
    }
}

impl Entry {
    /// `ptx` is what the compiler of this CUDA version made for `target`, from the source with this digest.
    pub fn new(
        source: u128,
        description: &str,
        compiler: (u32, u32),
        target: Arch,
        ptx: &str,
    ) -> Self {
        let description = description.replace(char::is_control, " ");
        let compressed = lz4_flex::block::compress(ptx.as_bytes());
        Self { source, target, compiler, description, ptx_bytes: ptx.len(), compressed }
    }

    /// The oldest architecture that runs it.
    pub fn target(&self) -> Arch {
        self.target
    }

    /// The CUDA version of its compiler.
    pub fn compiler(&self) -> (u32, u32) {
        self.compiler
    }

    /// The oldest driver that is sure to read its PTX.
    pub fn driver(&self) -> DriverRelease {
        DriverRelease::for_compiler(self.compiler)
    }

    /// One line on what it computes.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The size of its PTX.
    pub fn ptx_bytes(&self) -> usize {
        self.ptx_bytes
    }

    /// Its code.
    pub fn program(&self) -> Result<Program> {
        Program::from_ptx(&self.ptx()?)
    }

    /// Its code, declared as the oldest PTX. A compiler declares its own version whatever it has used,
    /// and a driver checks each instruction against the version that is declared. So an older driver
    /// either runs this as the original would run, or refuses it.
    pub fn program_for_older_drivers(&self) -> Result<Program> {
        let ptx = self.ptx()?;
        let lines = ptx.lines().map(|it| if it.starts_with(".version ") { OLDEST_PTX } else { it });
        Program::from_ptx(&lines.flat_map(|line| [line, "\n"]).collect::<String>())
    }

    fn ptx(&self) -> Result<String> {
        let bytes = lz4_flex::block::decompress(&self.compressed, self.ptx_bytes).ok();
        let text = bytes.filter(|it| it.len() == self.ptx_bytes).map(String::from_utf8);
        text.and_then(Result::ok).ok_or_else(|| {
            let message = format!("the bundled kernel `{}` is damaged", self.description);
            Error::new(ErrorKind::InvalidProgram, message)
        })
    }
}

/// Panics unless the bytes are refused, or are exactly those of a bundle. It tries them as they are, and
/// with their checksum mended, so that the rest of the parser is reached too.
#[cfg(any(test, feature = "fuzzing"))]
pub fn check_any_bytes(bytes: &[u8]) {
    for bytes in [bytes, &format::with_checksum(bytes.to_vec())] {
        let Ok(bundle) = Bundle::from_bytes("it", bytes) else { continue };
        assert!(Bundle::is_blank(bytes) || bundle.to_bytes() == bytes);
        for entry in bundle.entries() {
            assert!(bundle.entries_of(entry.source).any(|it| it == entry));
            _ = (entry.program(), entry.program_for_older_drivers());
        }
    }
}
