//! One launch in progress: how its blocks are shared out among workers.
//!
//! Blocks start in order, so one that waits for an earlier block always makes progress. A gang that
//! can only wait goes into a queue, and its worker starts another. That gives cooperative launches
//! all their blocks at once, and lets others hold as many as a small GPU would.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::kernel::RESIDENT_WARPS;
use super::nested::{Family, Requests};
use super::{Kernel, Launch};
use crate::gang::{Gang, Pause, Shape};
use crate::memory::Reach;
use crate::{Fault, FaultKind, MULTIPROCESSORS};

/// The most memory that the running blocks of one launch may take, beside its buffers.
const MAX_STORAGE: usize = 2 << 30;
/// A launch that ends sooner than this is not worth waking helpers for.
const ALONE: Duration = Duration::from_micros(20);
/// The most gangs that a worker claims at once.
const MAX_CLAIM: u64 = 64;
/// How often a worker finds its gangs waiting before it tries starting another beside them.
const PATIENCE: u32 = 64;

static LAUNCHES: AtomicU64 = AtomicU64::new(1);

pub(crate) struct Job<'a> {
    pub kernel: &'a Kernel,
    pub launch: &'a Launch<'a>,
    pub reach: Reach<'a>,
    pub number: u64,
    pub family: Family<'a>,
    pub requests: Mutex<Requests>,
    shape: Shape,
    gangs_per_row: u64,
    gangs: u64,
    /// The most gangs that may exist at once.
    room: usize,
    workers: usize,
    /// Set by the first fault.
    halted: AtomicBool,
}

/// What the workers of a job change together.
#[derive(Default)]
struct Progress<'a> {
    next: AtomicU64,
    resident: AtomicUsize,
    idle: Mutex<VecDeque<Box<Gang<'a>>>>,
    fault: Mutex<Option<Box<Fault>>>,
}

impl<'a> Job<'a> {
    /// Runs one grid, and adds what it asks for to `requests`.
    pub(super) fn run(
        kernel: &Kernel,
        family: Family<'_>,
        launch: &Launch<'_>,
        requests: Requests,
    ) -> Result<Requests, Box<Fault>> {
        let (machine, shape) = (&kernel.image.machine, kernel.shape(launch));
        let gangs_per_row = u64::from(launch.grid[0]).div_ceil(shape.blocks as u64);
        let gangs = gangs_per_row * u64::from(launch.grid[1]) * u64::from(launch.grid[2]);
        let (affordable, needed) = (
            MAX_STORAGE / kernel.storage_bytes(&shape),
            if launch.cooperative { gangs as usize } else { 1 },
        );
        if affordable < needed {
            let bytes = needed.saturating_mul(kernel.storage_bytes(&shape));
            return Err(Self::no_memory(launch, bytes));
        }
        // Stacks of calls seldom fill, so they hold back other gangs and refuse none that is needed.
        let calls =
            if kernel.code.recurses { 8 * kernel.code.call_words * shape.lanes() } else { 0 };
        let affordable = (MAX_STORAGE / (kernel.storage_bytes(&shape) + calls)).max(needed);
        let workers =
            machine.settings.workers.min(affordable).min(gangs.try_into().unwrap_or(usize::MAX));
        let on_a_gpu = (u64::from(MULTIPROCESSORS) * RESIDENT_WARPS) as usize / shape.warps();
        let job = Job {
            kernel,
            launch,
            reach: Reach {
                snapshot: family.memory,
                grants: family.grants,
                arguments: launch.buffers,
                exports: launch.exports,
                image: &kernel.image,
                workspace: family.workspace,
            },
            number: LAUNCHES.fetch_add(1, Relaxed),
            shape,
            family,
            requests: Mutex::new(requests),
            gangs_per_row,
            gangs,
            room: on_a_gpu.max(needed).max(workers).min(affordable),
            workers,
            halted: AtomicBool::new(false),
        };
        let progress = Progress::default();
        machine.pool.share(&|| job.work(&progress, &mut || {}), |offer| {
            let mut alone = (workers > 1).then(Instant::now);
            job.work(&progress, &mut || {
                if alone.is_some_and(|since| since.elapsed() > ALONE) {
                    offer.post(workers - 1);
                    alone = None;
                }
            });
        });
        let mut requests = std::mem::take(&mut *job.requests.lock());
        requests.free_buffers(&machine.heap);
        progress.fault.lock().take().map_or(Ok(requests), Err)
    }

    fn no_memory(launch: &Launch<'_>, bytes: usize) -> Box<Fault> {
        let what = format!(
            "could not get {bytes} bytes for its threads' registers and stacks; the limit is {MAX_STORAGE}"
        );
        Fault::new(FaultKind::OutOfMemory, launch.name, &what)
    }

    /// The kind and wording of a fault, if the launch should end now.
    pub fn reason_to_stop(&self) -> Option<(FaultKind, String)> {
        if self.halted.load(Acquire) {
            return Some((FaultKind::Interrupted, "was interrupted".into()));
        }
        self.launch.reason_to_stop(self.family.started)
    }

    fn work(&'a self, progress: &Progress<'a>, tick: &mut dyn FnMut()) {
        if let Err(fault) = self.run_gangs(progress, tick) {
            // The fault comes first, so that the others' interruptions find it there.
            progress.fault.lock().get_or_insert(fault);
            self.halted.store(true, Release);
        }
    }

    /// The next gang to start, from what this worker has claimed or else from the rest.
    fn claim(&self, progress: &Progress<'_>, claimed: &mut Range<u64>) -> Option<u64> {
        if claimed.is_empty() {
            let left =
                self.gangs.checked_sub(progress.next.load(Relaxed)).filter(|&left| left > 0)?;
            // A gang that others may be waiting for must not sit unstarted in a worker's claim.
            let count = if self.kernel.code.polls {
                1
            } else {
                (left / (8 * self.workers as u64)).clamp(1, MAX_CLAIM)
            };
            let first = progress.next.fetch_add(count, Relaxed);
            *claimed = first..self.gangs.min(first + count);
        }
        claimed.next()
    }

    fn start(&self, gang: &mut Gang<'_>, number: u64) {
        let ([width, height, _], row) = (self.launch.grid, number / self.gangs_per_row);
        let x = (number % self.gangs_per_row) as u32 * self.shape.blocks as u32;
        let first = [x, (row % u64::from(height)) as u32, (row / u64::from(height)) as u32];
        gang.start(first, self.shape.blocks.min((width - x) as usize), number);
    }

    /// Starts one more gang, if any is left and there is room.
    fn add_gang(
        &'a self,
        progress: &Progress<'a>,
        claimed: &mut Range<u64>,
    ) -> Result<Option<Box<Gang<'a>>>, Box<Fault>> {
        let admitted = progress
            .resident
            .fetch_update(Relaxed, Relaxed, |count| (count < self.room).then_some(count + 1));
        let Some(number) = admitted.ok().and_then(|_| self.claim(progress, claimed)) else {
            return Ok(None);
        };
        let storage = self.kernel.take_storage(self.shape);
        let mut gang = Gang::new(
            self,
            storage.ok_or_else(|| {
                Self::no_memory(self.launch, self.kernel.storage_bytes(&self.shape))
            })?,
        );
        self.start(&mut gang, number);
        Ok(Some(gang))
    }

    fn run_gangs(
        &'a self,
        progress: &Progress<'a>,
        tick: &mut dyn FnMut(),
    ) -> Result<(), Box<Fault>> {
        let (mut claimed, mut waits) = (0..0, 0u32);
        let mut current = self.add_gang(progress, &mut claimed)?;
        while let Some(mut gang) = current.or_else(|| progress.idle.lock().pop_front()) {
            let pause = loop {
                match gang.run()? {
                    Pause::Done => match self.claim(progress, &mut claimed) {
                        Some(number) => self.start(&mut gang, number),
                        None => break Pause::Done,
                    },
                    pause => {
                        gang.poll()?;
                        tick();
                        if pause == Pause::Idle && self.kernel.code.polls {
                            break pause;
                        }
                        continue;
                    }
                }
                waits = 0;
            };
            if pause == Pause::Done {
                self.kernel.keep_storage(gang.into_storage(), &self.shape);
                current = None;
                continue;
            }
            progress.idle.lock().push_back(gang);
            waits = waits.saturating_add(1);
            current = if self.launch.cooperative || waits > PATIENCE {
                self.add_gang(progress, &mut claimed)?
            } else {
                None
            };
            if current.is_none() {
                // Whoever is being waited for may need this core.
                std::thread::yield_now();
            }
        }
        Ok(())
    }
}
