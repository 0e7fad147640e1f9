//! Poison on a device that has no host to pass it on: a journal of the work that may depend on a guarded kernel.
//!
//! Passing a status on takes a launch, which every use of a guarded kernel's output would pay for. So the host
//! only notes such operations here, in the order of the ledger. Nearly always they end with no fault, and are
//! forgotten. If a kernel raises the alarm, the host waits for them, and passes poison through them in order.
//!
//! Invariant: unless an alarm is raised or `is_dirty` is set, no entry that has ended changes any poison.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::poison::{self, PoisonUse, PoisonUses};
use crate::core::guard::{Mailboxes, Watch};
use crate::order::{Health, Point};
use crate::{Result, fork};

/// The device is asked how far it has got each time that this many entries have been added.
const POLL_EVERY: u64 = 256;

/// One for the process, as the ledger is, since work in one context may use another's memory.
static JOURNAL: Mutex<Journal> =
    Mutex::new(Journal { entries: VecDeque::new(), alarms: Vec::new(), is_dirty: false });
/// The numbers of the latest entry, and of the latest that has been applied. The first is 1.
static ADDED: AtomicU64 = AtomicU64::new(0);
static APPLIED: AtomicU64 = AtomicU64::new(0);

struct Journal {
    entries: VecDeque<Entry>,
    /// Where the entries' kernels raise the alarm.
    alarms: Vec<Arc<Mailboxes>>,
    /// An entry touches memory that is poisoned, or was added after its own fault.
    is_dirty: bool,
}

struct Entry {
    point: Point,
    uses: PoisonUses,
    is_whole: bool,
    watch: Option<Watch>,
}

/// Whether the entry with this number has yet to be applied.
#[inline]
pub(super) fn is_pending(number: u64) -> bool {
    number > APPLIED.load(Ordering::Acquire)
}

#[inline]
fn is_empty() -> bool {
    !is_pending(ADDED.load(Ordering::Acquire)) || fork::in_child()
}

/// Notes an operation that has been put on its queue. One that was not `is_whole` stopped early.
///
/// # Safety
/// The watch was given to the work of this point, and to no other.
pub(in crate::core) unsafe fn add(
    point: Point,
    uses: PoisonUses,
    is_whole: bool,
    watch: Option<Watch>,
) {
    let mut journal = JOURNAL.lock();
    let number = ADDED.load(Ordering::Relaxed) + 1;
    if number.is_multiple_of(POLL_EVERY) {
        journal.apply_while(Point::is_done);
    }
    if let Some(watch) = &watch {
        journal.is_dirty |= watch.has_fault();
        if !journal.alarms.iter().any(|it| Arc::ptr_eq(it, watch.pool())) {
            journal.alarms.push(watch.pool().clone());
        }
    }
    journal.is_dirty |= uses.iter().any(PoisonUse::meets_poison);
    uses.iter().for_each(|it| it.note_entry(number));
    journal.entries.push_back(Entry { point, uses, is_whole, watch });
    ADDED.store(number, Ordering::Release);
}

/// Brings poison and faults up to date with all work that has ended. It waits only after a fault.
#[inline]
pub(in crate::core) fn update() {
    if !is_empty() {
        JOURNAL.lock().update();
    }
}

/// Reports a guarded kernel's fault in this context, up to a point or else on any stream. That work has ended.
#[inline]
pub(in crate::core) fn report(
    health: &Health,
    until: impl FnOnce() -> Option<Point>,
) -> Result<()> {
    update();
    if health.faults.has_any() { health.faults.report(until().as_ref()) } else { Ok(()) }
}

/// Waits for a context's entries, so that the journal keeps nothing of it alive for long.
pub(in crate::core) fn close(health: &Health) {
    if !is_empty() {
        let mut journal = JOURNAL.lock();
        let own = journal
            .entries
            .iter()
            .rev()
            .filter(|it| std::ptr::eq(it.point.timeline.health(), health));
        own.filter(|it| !it.point.is_done()).for_each(|it| it.point.wait_quietly());
        journal
            .apply_while(|point| std::ptr::eq(point.timeline.health(), health) || point.is_done());
    }
}

impl Journal {
    fn update(&mut self) {
        // The alarms are reset first, so that one which is raised meanwhile stays.
        if self.alarms.iter().fold(self.is_dirty, |any, it| it.take_alarm() | any) {
            self.apply_while(|point| {
                point.wait_quietly();
                true
            });
        } else {
            self.apply_while(|point| point.timeline.has_finished(point.op));
        }
    }

    /// Applies and forgets the oldest entries, as far as they have ended.
    fn apply_while(&mut self, has_ended: impl Fn(&Point) -> bool) {
        while let Some(Entry { point, uses, is_whole, watch }) = self.entries.front()
            && (point.timeline.is_lost() || has_ended(point))
        {
            // SAFETY: its work has ended, or its context is lost.
            let fault = watch.as_ref().and_then(|watch| unsafe { watch.fault() });
            if let Some(fault) = &fault {
                point.timeline.health().faults.add(point, fault.clone());
                self.is_dirty = true;
            }
            if self.is_dirty {
                poison::apply(uses, fault, *is_whole);
            }
            self.entries.pop_front();
            APPLIED.store(APPLIED.load(Ordering::Relaxed) + 1, Ordering::Release);
        }
        if self.entries.is_empty() {
            self.alarms.clear();
            self.is_dirty = false;
        }
    }
}
