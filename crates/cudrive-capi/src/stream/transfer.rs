//! When a copy or a fill makes the host wait. That follows CUDA's rules, and a program that leaves out a
//! wait that it needs sees stale data here too.
//!
//! | Memory | A synchronous call | An asynchronous one |
//! |---|---|---|
//! | all on the device | returns at once | returns at once |
//! | pinned or managed, and the device's | waits | returns at once |
//! | a pageable source | waits | returns once the source has been read |
//! | a pageable target, or all on the host | waits | waits |

use super::Stream;
use crate::abi::Result;
use crate::work::{Copy, Fill, Work};

/// A pageable source of up to this many bytes is copied aside, so that the host need not wait for the stream.
const STAGED_BYTES: usize = 16 << 20;

impl Stream {
    pub fn copy(&self, mut copy: Copy, is_async: bool) -> Result {
        if is_async && self.is_capturing()? {
            return self.submit(Work::Copy(copy.into()));
        }
        self.forbid_capture()?;
        let waits = match copy.pageable_ends() {
            _ if !is_async => copy.involves_host(),
            [true, _] => true,
            _ if copy.is_within_host() => true,
            [_, true] if copy.bytes() > STAGED_BYTES || !self.queue.is_blocked() => true,
            [_, true] => {
                copy.stage();
                false
            }
            _ => false,
        };
        if !waits {
            return self.submit(Work::Copy(copy.into()));
        }
        self.queue.settle()?;
        copy.run(self.context());
        self.context().health.notice()
    }

    pub fn fill(&self, fill: Fill, is_async: bool) -> Result {
        if !is_async {
            self.forbid_capture()?;
        }
        let waits = !is_async && fill.involves_host();
        self.submit(Work::Fill(fill))?;
        if waits { self.queue.synchronize() } else { Ok(()) }
    }
}
