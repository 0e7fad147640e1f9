//! Counts the Collatz steps of each of the first `n` inputs, and puts the most after them.

#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};
use core::iter::successors;
use core::sync::atomic::{AtomicU32, Ordering};

#[inline(never)]
fn next(number: u64) -> Option<u64> {
    match number {
        0 | 1 => None,
        _ if number % 2 == 0 => Some(number / 2),
        _ => number.checked_mul(3)?.checked_add(1),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn collatz(out: *mut u32, input: *const u32, n: u32) {
    unsafe {
        let index = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        if let Some(&start) = core::slice::from_raw_parts(input, n as usize).get(index) {
            let steps = successors(next(start.into()), |&number| next(number)).count() as u32;
            out.add(index).write(steps);
            AtomicU32::from_ptr(out.add(n as usize)).fetch_max(steps, Ordering::Relaxed);
        }
    }
}
