//! What kernels print. As on a GPU, it is held back until the host waits for the device, so that it
//! keeps its place among the host's own output.

use std::mem;

use parking_lot::Mutex;

/// More than this is written at once, where a GPU would drop the oldest text.
const CAPACITY: usize = 1 << 20;

static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

pub fn add(text: &[u8]) {
    let mut pending = PENDING.lock();
    pending.extend_from_slice(text);
    if pending.len() > CAPACITY {
        write(&mem::take(&mut *pending));
    }
}

pub fn flush() {
    let mut pending = PENDING.lock();
    if !pending.is_empty() {
        write(&mem::take(&mut *pending));
    }
}

fn write(text: &[u8]) {
    // SAFETY: the C library promises that `stdout` is a stream for the life of the process, and
    // `fwrite` reads only the slice's own bytes.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
