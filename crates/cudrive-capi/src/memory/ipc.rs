//! Device memory that several processes share.
//!
//! Exporting moves an allocation's pages into an anonymous file. A handle names the process and its
//! descriptor for that file, which others open through `/proc`.

use std::fs::OpenOptions;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::{process, ptr, slice};

use parking_lot::Mutex;

use super::mapping::anonymous_file;
use super::{Allocation, Kind, Request, arena, memory};
use crate::abi::{Code, Result, ensure};

/// A handle is this, which includes the format's version, and four more words.
const MAGIC: u64 = u64::from_le_bytes(*b"cudrive1");

/// A handle, its memory, and how often it was opened.
type Opened = ([u8; 64], Arc<Allocation>, usize);

static OPEN: Mutex<Vec<Opened>> = Mutex::new(Vec::new());

fn pages(allocation: &Allocation) -> std::ops::Range<u64> {
    allocation.host
        ..allocation.host + allocation.bytes().next_multiple_of(arena::page_size()) as u64
}

/// Writes that are made to it during this call may be lost.
pub fn export(allocation: &Allocation) -> Result<[u8; 64]> {
    let request = &allocation.request;
    ensure(request.kind == Kind::Device && request.pool.is_none() && !request.is_of_graph)?;
    let mut state = allocation.state.lock();
    if state.file.is_none() {
        let pages = pages(allocation);
        let file = anonymous_file(pages.end - pages.start)?;
        let start = ptr::with_exposed_provenance(allocation.host as usize);
        // SAFETY: the arena's bytes are always readable, and the caller has waited for the work that
        // could write them.
        let contents = unsafe { slice::from_raw_parts(start, allocation.bytes()) };
        file.write_all_at(contents, 0).map_err(|_| Code::OUT_OF_MEMORY)?;
        Code::OUT_OF_MEMORY.unless(memory().arena.back_with(pages, Some(file.as_fd())))?;
        // Checking cannot see what other processes write.
        memory().machine.snapshot().note_write(allocation.host, allocation.bytes());
        state.file = Some(file);
    }
    let file = state.file.as_ref().expect("it was just set");
    let inode = file.metadata().map_err(|_| Code::OPERATING_SYSTEM)?.ino();
    let words =
        [MAGIC, process::id().into(), file.as_raw_fd() as u64, inode, allocation.bytes() as u64];
    Ok(std::array::from_fn(|at| words.get(at / 8).map_or(0, |word| word.to_le_bytes()[at % 8])))
}

/// The device address of another process's memory.
pub fn open(handle: [u8; 64], context: u64) -> Result<u64> {
    let word = |index: usize| u64::from_le_bytes(std::array::from_fn(|at| handle[8 * index + at]));
    let [magic, owner, descriptor, inode, bytes] = std::array::from_fn(word);
    ensure(magic == MAGIC)?;
    Code::INVALID_CONTEXT.unless(owner != process::id().into())?;
    let mut open = OPEN.lock();
    open.retain(|(_, allocation, _)| allocation.is_open());
    if let Some((_, allocation, times)) = open.iter_mut().find(|it| it.0 == handle) {
        *times += 1;
        return Ok(allocation.start);
    }
    let file =
        OpenOptions::new().read(true).write(true).open(format!("/proc/{owner}/fd/{descriptor}"));
    // The owner may have freed it, and opened something else under that number.
    let is_that_file =
        |it: &std::fs::File| it.metadata().is_ok_and(|it| it.ino() == inode && it.len() >= bytes);
    let file = file.ok().filter(is_that_file).ok_or(Code::INVALID_HANDLE)?;
    let allocation = Request::new(Kind::Imported, bytes as usize, context).allocate()?;
    let is_mapped = memory().arena.back_with(pages(&allocation), Some(file.as_fd()));
    allocation.state.lock().file = Some(file);
    if !is_mapped {
        allocation.free();
        return Err(Code::OUT_OF_MEMORY);
    }
    open.push((handle, allocation.clone(), 1));
    Ok(allocation.start)
}

pub fn close(address: u64) -> Result {
    let mut open = OPEN.lock();
    let found = open.iter_mut().find(|(_, it, _)| it.start == address && it.is_open());
    let (_, allocation, times) = found.ok_or(Code::INVALID_VALUE)?;
    *times -= 1;
    if *times == 0 {
        allocation.free();
    }
    Ok(())
}
