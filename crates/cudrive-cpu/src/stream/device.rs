//! A machine with its streams, and what they share: the timeout, interrupts and sticky faults.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::failure::{Failure, Failures, Progress, Report};
use super::jobs::JobQueue;
use crate::Machine;

/// A [`Machine`] that takes work on streams.
#[derive(Debug)]
pub struct Device {
    machine: Arc<Machine>,
    pub(super) timeout: Option<Duration>,
    has_sticky_faults: bool,
    /// The first failure, if faults are sticky.
    lost: OnceLock<Failure>,
    /// The flag that launches submitted now will watch. An interrupt sets it, and puts a new one here.
    stop: Mutex<Arc<AtomicBool>>,
    /// A queue lives while it has a stream, an event or work.
    queues: Mutex<Vec<Weak<JobQueue>>>,
    /// Failures that outlived their stream unreported.
    orphans: Arc<Mutex<Failures>>,
    /// The start and size of each block that the machine knows.
    blocks: Mutex<BTreeMap<u64, usize>>,
}

impl Device {
    /// Kernels are stopped after `timeout`. With sticky faults, as on a GPU, the first failure stops
    /// all work, and every later wait reports it.
    pub fn new(
        machine: Arc<Machine>,
        timeout: Option<Duration>,
        has_sticky_faults: bool,
    ) -> Arc<Self> {
        let (lost, stop, queues, orphans, blocks) = Default::default();
        Arc::new(Self { machine, timeout, has_sticky_faults, lost, stop, queues, orphans, blocks })
    }

    /// Its memory and its workers.
    pub fn machine(&self) -> &Arc<Machine> {
        &self.machine
    }

    /// Whether the first failure stops all work.
    pub fn has_sticky_faults(&self) -> bool {
        self.has_sticky_faults
    }

    /// The most threads that one piece of work may use.
    pub fn workers(&self) -> usize {
        self.machine.settings.workers
    }

    /// Waits for every stream, and reports a failure.
    pub fn synchronize(&self) -> Result<(), Report> {
        let queues = self.drain();
        self.check()?;
        queues.iter().try_for_each(|queue| queue.report())?;
        drop(queues);
        self.orphans.lock().report()
    }

    /// Whether any stream has work that has not ended. This does not wait.
    pub fn is_busy(&self) -> bool {
        let queues: Vec<_> = self.queues.lock().iter().filter_map(Weak::upgrade).collect();
        queues.iter().any(|queue| queue.poll() == Progress::Running)
    }

    /// Stops the kernels that have been submitted so far.
    pub fn interrupt(&self) {
        mem::take(&mut *self.stop.lock()).store(true, Ordering::Relaxed);
    }

    /// Reports the failure that lost the device, if one has. All its work has ended by then.
    pub fn check(&self) -> Result<(), Report> {
        let Some(failure) = self.lost.get() else { return Ok(()) };
        self.drain();
        Err(Report { failure: failure.clone(), has_more: false, is_fatal: true })
    }

    /// As [`Machine::allocate`].
    pub fn allocate(&self, bytes: usize) -> Option<u64> {
        let address = self.machine.allocate(bytes)?;
        self.blocks.lock().insert(address, bytes);
        Some(address)
    }

    /// As [`Machine::free`].
    pub fn free(&self, address: u64) {
        self.blocks.lock().remove(&address);
        self.machine.free(address);
    }

    /// Whether the address is within a block that was allocated or adopted.
    pub fn contains(&self, address: u64) -> bool {
        let blocks = self.blocks.lock();
        let below = blocks.range(..=address).next_back();
        below.is_some_and(|(&start, &bytes)| address < start + bytes as u64)
    }

    /// Makes the caller's own memory a buffer.
    ///
    /// # Safety
    /// It stays valid until [`disown`](Self::disown) returns, and overlaps no block of this device.
    pub unsafe fn adopt(&self, address: u64, bytes: usize) {
        self.blocks.lock().insert(address, bytes);
        // SAFETY: the caller keeps it valid until `disown`, which waits for the work that has snapshots.
        unsafe { self.machine.adopt(address, bytes) };
    }

    /// Gives adopted memory back. This waits for every stream, since any launch that was submitted
    /// meanwhile can reach that memory through a forgotten export.
    pub fn disown(&self, address: u64) {
        self.free(address);
        self.drain();
    }

    pub(super) fn new_queue(&self) -> Arc<JobQueue> {
        let (queue, mut queues) = (JobQueue::new(self.orphans.clone()), self.queues.lock());
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        queue
    }

    pub(super) fn stop_flag(&self) -> Arc<AtomicBool> {
        self.stop.lock().clone()
    }

    pub(super) fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    /// Loses the device, if its faults are sticky.
    pub(super) fn note_failure(&self, failure: &Failure) {
        if self.has_sticky_faults && self.lost.set(failure.clone()).is_ok() {
            self.interrupt();
        }
    }

    /// What to say of a stream or an event that has got this far.
    pub(super) fn progress(&self, own: Progress) -> Progress {
        if own == Progress::Done && self.is_lost() { Progress::Failed } else { own }
    }

    fn drain(&self) -> Vec<Arc<JobQueue>> {
        let queues: Vec<_> = self.queues.lock().iter().filter_map(Weak::upgrade).collect();
        queues.iter().for_each(|queue| queue.drain());
        queues
    }
}
