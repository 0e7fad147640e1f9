//! What other threads see of a device: its inbox, its load, and its counts.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::Unparker;
use cudrive::Context;
use parking_lot::Mutex;

use super::transfers::Landing;
use crate::Error;
use crate::engine::{Job, Piece, Recent};

pub(crate) enum Message {
    Task(Job),
    /// The piece is marked as downloading.
    Download(Arc<Piece>),
    /// A copier has finished.
    Landed(Box<Landing>),
    /// A piece that it was waiting for has changed.
    Look,
}

pub(crate) struct Port {
    pub context: Context,
    /// The most bytes of data that it may hold.
    pub capacity: usize,
    pub used: Arc<AtomicUsize>,
    pub up: Link,
    pub down: Link,
    pub counts: CachePadded<Counts>,
    pub(super) inbox: SegQueue<Message>,
    pub(super) loss: OnceLock<Error>,
    unparker: Unparker,
}

/// Only the device's thread changes these.
#[derive(Default)]
pub(crate) struct Counts {
    pub tasks: AtomicU64,
    pub replayed: AtomicU64,
    pub evictions: AtomicU64,
    pub peak_bytes: AtomicU64,
    pub from_peers: AtomicU64,
    /// The nanoseconds of work that it has taken on, and when it last finished or began some.
    pub(super) backlog: AtomicU64,
    pub(super) progressed: AtomicU64,
}

#[inline]
pub(super) fn count(counter: &AtomicU64, more: usize) {
    counter.store(counter.load(Ordering::Relaxed) + more as u64, Ordering::Relaxed);
}

/// One direction between the host and the device.
#[derive(Default)]
pub(crate) struct Link {
    pub bytes: AtomicU64,
    /// Nanoseconds for each byte.
    rate: Mutex<Recent>,
}

impl Link {
    const LATENCY_NANOS: f64 = 10e3;
    /// 20 GB/s, until a transfer has been timed.
    const FIRST_RATE: f64 = 0.05;
    /// Smaller transfers say little about the rate.
    pub const TIMED_BYTES: usize = 256 << 10;

    pub fn nanos(&self, bytes: usize) -> f64 {
        match bytes {
            0 => 0.0,
            _ => {
                Self::LATENCY_NANOS
                    + self.rate.lock().median().unwrap_or(Self::FIRST_RATE) * bytes as f64
            }
        }
    }

    pub fn learn(&self, bytes: usize, time: Duration) {
        if bytes >= Self::TIMED_BYTES {
            self.rate.lock().add(time.as_nanos() as f64 / bytes as f64);
        }
    }
}

impl Port {
    pub fn new(context: Context, capacity: usize, unparker: Unparker) -> Self {
        let (used, up, down, counts, inbox, loss) = Default::default();
        Self { context, capacity, used, up, down, counts, inbox, loss, unparker }
    }

    #[inline]
    pub fn send(&self, message: Message) {
        self.inbox.push(message);
        self.wake();
    }

    #[inline]
    pub fn wake(&self) {
        self.unparker.unpark();
    }

    /// In how many nanoseconds it should be free. If it is late, it will be as late again.
    pub fn free_in(&self, now: u64) -> f64 {
        let backlog = self.counts.backlog.load(Ordering::Relaxed);
        let waited = now.saturating_sub(self.counts.progressed.load(Ordering::Relaxed));
        if backlog == 0 { 0.0 } else { backlog.max(waited) as f64 }
    }

    /// Why it is lost, which it is.
    pub fn loss(&self) -> Error {
        self.loss.get().expect("the reason is set first").clone()
    }
}
