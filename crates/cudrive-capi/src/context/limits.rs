//! A context's limits. Those on the heap and the stack take effect, for the whole process, and the
//! others are only kept.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::constants::limit;
use crate::abi::{Code, Result, ensure};
use crate::device::attribute::MAX_PERSISTING_L2_CACHE_SIZE;
use crate::memory;

const MAX_STACK_BYTES: usize = 512 << 10;

#[derive(Debug)]
pub struct Limits {
    /// By `CUlimit`.
    values: [AtomicUsize; 7],
    /// How often kernels had used the heap when the context was made. Once they do again, its size is fixed.
    heap_uses: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        let values = [1024, 1 << 20, 8 << 20, 0, 2048, 64, 0].map(AtomicUsize::new);
        Limits { values, heap_uses: memory::machine().heap_uses() }
    }
}

impl Limits {
    pub fn get(&self, which: u32) -> Result<usize> {
        Ok(self.slot(which)?.load(Relaxed))
    }

    pub fn set(&self, which: u32, value: usize) -> Result {
        let (slot, machine) = (self.slot(which)?, memory::machine());
        let value = match which {
            limit::STACK_SIZE => {
                ensure(value <= MAX_STACK_BYTES)?;
                machine.set_stack_bytes(value);
                value.next_multiple_of(16)
            }
            limit::MALLOC_HEAP_SIZE => {
                Code::OUT_OF_MEMORY.unless(value <= memory::free_and_total().0)?;
                ensure(machine.heap_uses() == self.heap_uses || value == slot.load(Relaxed))?;
                ensure(machine.set_heap_bytes(value)).map(|()| value)?
            }
            limit::MAX_L2_FETCH_GRANULARITY => ensure(value <= 128).map(|()| value)?,
            limit::PERSISTING_L2_CACHE_SIZE => value.min(MAX_PERSISTING_L2_CACHE_SIZE as usize),
            _ => value,
        };
        slot.store(value, Relaxed);
        Ok(())
    }

    fn slot(&self, which: u32) -> Result<&AtomicUsize> {
        Code::UNSUPPORTED_LIMIT.unless(which != limit::DEV_RUNTIME_SYNC_DEPTH)?;
        self.values.get(which as usize).ok_or(Code::INVALID_VALUE)
    }
}
