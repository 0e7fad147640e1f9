//! One life of a block: its exact size, and under checking which of its bytes were written.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, OnceLock};

use super::Block;

/// A buffer at the start of a block, never longer than it.
#[derive(Debug)]
pub(crate) struct Buffer {
    block: Arc<Block>,
    len: usize,
    pub is_open: bool,
    /// The module variable that this is.
    pub name: Option<String>,
    /// Set once every byte counts as written, after which `written` is not consulted.
    complete: AtomicBool,
    /// A flag for each byte, made by the first partial write. `None` inside if the host refused.
    written: OnceLock<Option<Block>>,
}

impl Buffer {
    pub fn open(block: Arc<Block>, len: usize, tracked: bool) -> Buffer {
        Buffer {
            len: len.min(block.len()),
            block,
            is_open: true,
            name: None,
            complete: AtomicBool::new(!tracked),
            written: OnceLock::new(),
        }
    }

    pub fn closed(block: Arc<Block>, len: usize) -> Buffer {
        Buffer { is_open: false, ..Buffer::open(block, len, false) }
    }

    pub fn variable(block: Block, name: &str) -> Buffer {
        Buffer { name: Some(name.to_owned()), ..Buffer::open(Arc::new(block), usize::MAX, false) }
    }

    pub fn block(&self) -> Arc<Block> {
        Arc::clone(&self.block)
    }

    pub fn start(&self) -> u64 {
        self.block.start()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn range(&self) -> Range<u64> {
        self.start()..self.start() + self.len as u64
    }

    /// Whether no byte can be uninitialised.
    pub fn is_complete(&self) -> bool {
        self.complete.load(Relaxed)
    }

    /// The flags of the part of a range that is inside the buffer, unless it is complete.
    fn flags(&self, address: u64, bytes: usize) -> Option<&[AtomicU8]> {
        if self.is_complete() {
            return None;
        }
        let block = self.written.get_or_init(|| Block::allocate(self.len)).as_ref()?;
        // SAFETY: the block has `len` zeroed bytes, lives as long as `self`, and is only used here.
        let all =
            unsafe { std::slice::from_raw_parts(block.pointer().cast::<AtomicU8>(), self.len) };
        let rest = all.get(usize::try_from(address.checked_sub(self.start())?).ok()?..)?;
        Some(&rest[..bytes.min(rest.len())])
    }

    /// What to add to a byte's address for that of its flag, which is 1 once it was written.
    pub fn flag_shift(&self) -> Option<usize> {
        let flags = self.flags(self.start(), self.len)?;
        Some(flags.as_ptr().expose_provenance().wrapping_sub(self.start() as usize))
    }

    /// Whether any of these bytes was written. The others may be a struct's padding.
    #[inline]
    pub fn is_defined(&self, address: u64, bytes: usize) -> bool {
        self.flags(address, bytes)
            .is_none_or(|flags| flags.iter().any(|flag| flag.load(Relaxed) != 0))
    }

    #[inline]
    pub fn define(&self, address: u64, bytes: usize) {
        if address == self.start() && bytes >= self.len {
            self.complete.store(true, Relaxed);
        }
        for flag in self.flags(address, bytes).unwrap_or_default() {
            flag.store(1, Relaxed);
        }
    }

    pub fn define_like(&self, address: u64, source: &Buffer, from: u64, bytes: usize) {
        let Some(sources) = source.flags(from, bytes) else { return self.define(address, bytes) };
        // Read them all first: the ranges may overlap.
        let values: Vec<u8> = sources.iter().map(|flag| flag.load(Relaxed)).collect();
        for (flag, value) in self.flags(address, bytes).unwrap_or_default().iter().zip(values) {
            flag.store(value, Relaxed);
        }
    }
}
