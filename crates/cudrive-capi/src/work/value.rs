//! Stream memory operations: writing a word, and waiting for one to have some value.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use super::{fault, is_still_open, pointer};
use crate::abi::constants::value_operation::*;
use crate::abi::constants::wait_flag;
use crate::abi::structs::ValueOperation;
use crate::abi::{Code, Result, ensure};
use crate::context::Context;
use crate::memory;
use crate::memory::table::{self, Span};

const POLL_INTERVAL: Duration = Duration::from_micros(50);
const MAX_BATCH: usize = 255;

#[derive(Clone)]
pub struct Values {
    pub operations: Vec<ValueOperation>,
    /// The word of each operation that has one.
    words: Vec<Option<Span>>,
}

fn is_wide(operation: &ValueOperation) -> bool {
    matches!(operation.kind, WAIT_VALUE_64 | WRITE_VALUE_64)
}

impl Values {
    pub fn new(operations: Vec<ValueOperation>) -> Result<Values> {
        ensure(operations.len() <= MAX_BATCH)?;
        let locate = |it: &ValueOperation| {
            let (verb, most_flags) = match it.kind {
                WAIT_VALUE_32 | WAIT_VALUE_64 => ("reads", wait_flag::NOR),
                WRITE_VALUE_32 | WRITE_VALUE_64 => ("writes", 1),
                BARRIER => return Ok(None),
                _ => return Err(Code::INVALID_VALUE),
            };
            let bytes = if is_wide(it) { 8 } else { 4 };
            ensure(it.flags <= most_flags && it.address.is_multiple_of(bytes as u64))?;
            table::locate_on_device(it.address, bytes, verb).map(Some)
        };
        Ok(Values { words: operations.iter().map(locate).collect::<Result<_>>()?, operations })
    }

    pub fn run(&self, context: &Context) {
        for (operation, word) in self.operations.iter().zip(&self.words) {
            let Some(word) = word.as_ref().filter(|it| is_still_open(it, context, "a stream"))
            else {
                continue;
            };
            if matches!(operation.kind, WRITE_VALUE_32 | WRITE_VALUE_64) {
                access(word, is_wide(operation), Some(operation.value));
                memory::machine()
                    .snapshot()
                    .note_write(word.host, if is_wide(operation) { 8 } else { 4 });
            } else {
                wait(operation, word, context);
            }
        }
    }
}

/// Reads the word, after writing it if there is a value. One of 32 bits is given in the upper half, so
/// that comparisons wrap as they do for 64.
fn access(word: &Span, is_wide: bool, value: Option<u64>) -> u64 {
    // SAFETY: `Values::new` found the word aligned and inside an allocation, whose bytes the span keeps valid.
    unsafe {
        if is_wide {
            let cell = AtomicU64::from_ptr(pointer(word.host).cast());
            value.inspect(|&value| cell.store(value, SeqCst));
            cell.load(SeqCst)
        } else {
            let cell = AtomicU32::from_ptr(pointer(word.host).cast());
            value.inspect(|&value| cell.store(value as u32, SeqCst));
            u64::from(cell.load(SeqCst)) << 32
        }
    }
}

fn wait(operation: &ValueOperation, word: &Span, context: &Context) {
    let (shift, started) = (if is_wide(operation) { 0 } else { 32 }, Instant::now());
    let wanted = operation.value << shift;
    let is_met = |now: u64| match operation.flags {
        wait_flag::GEQ => now.wrapping_sub(wanted) as i64 >= 0,
        wait_flag::EQ => now == wanted,
        wait_flag::AND => now & wanted != 0,
        _ => !(now | wanted) >> shift != 0,
    };
    while !context.health.is_stopped() && !is_met(access(word, is_wide(operation), None)) {
        if let Some(timeout) = context.settings.timeout.filter(|&it| started.elapsed() > it) {
            let message = format!(
                "a stream's wait for a value at {:#x} timed out after {timeout:?}",
                operation.address
            );
            fault(context, Code::LAUNCH_TIMEOUT, message);
        }
        thread::sleep(POLL_INTERVAL);
    }
}
