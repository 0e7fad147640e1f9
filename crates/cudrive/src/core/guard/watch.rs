//! What the host keeps of a guarded launch until it has ended, to word its fault.

use std::sync::Arc;

use cudrive_guard::table::{Image, Record};
use cudrive_guard::{Granted, Guarded};
use cudrive_ptx::wording::name_argument;
use smallvec::SmallVec;

use super::mailbox::Lease;
use crate::backend::BufferRange;
use crate::core::Stream;
use crate::core::memory::with_raw_exports;
use crate::order::BatchingQueue;
use crate::{Error, ErrorKind, Result};

/// The `position` of a range that is no argument's.
pub(super) const NO_ARGUMENT: usize = usize::MAX;

/// What all launches of a kernel share. It keeps no module alive.
pub(super) struct Plan {
    pub name: String,
    pub guarded: Guarded,
    /// The module's variables that the kernel may reach.
    pub variables: Vec<Granted>,
    /// The address of each of the layout's globals.
    pub globals: Vec<u64>,
}

/// One launch.
#[derive(Clone)]
pub(in crate::core) struct Description {
    pub(super) id: u64,
    pub(super) plan: Arc<Plan>,
    /// Its arguments' memory, and then its exports.
    pub(super) ranges: SmallVec<[BufferRange; 4]>,
    /// The start of each root's range.
    pub(super) roots: SmallVec<[u64; 4]>,
    pub(super) images: Vec<Image>,
    pub(super) shared_bytes: u32,
    pub(super) is_cooperative: bool,
}

impl Description {
    fn explain(&self, record: &Record) -> String {
        let granted = self.ranges.iter().map(|it| {
            let argument = (it.position != NO_ARGUMENT).then_some((it.position, it.element.size));
            let name = match argument {
                Some((index, size)) => name_argument(index, it.bytes, it.element.name(), size),
                None => format!("an export of {} bytes", it.bytes),
            };
            Granted {
                range: it.address..it.address + it.bytes as u64,
                is_writable: it.writes,
                name,
                argument,
            }
        });
        let Self { plan, roots, images, shared_bytes, is_cooperative, .. } = self;
        let launch = cudrive_guard::Launch {
            name: &plan.name,
            granted: &granted.chain(plan.variables.iter().cloned()).collect::<Vec<_>>(),
            roots,
            globals: &plan.globals,
            images,
            shared_bytes: *shared_bytes,
            is_cooperative: *is_cooperative,
        };
        plan.guarded.explain(record, &launch)
    }
}

#[allow(clippy::large_enum_variant, reason = "a launch must not allocate")]
enum Launches {
    One(Description),
    /// Those of a graph, with the address of the mailbox that they are given.
    Replayed(Arc<[Description]>, u64),
}

/// An operation with guarded launches, and where they report.
pub(in crate::core) struct Watch {
    lease: Lease,
    launches: Launches,
}

impl Watch {
    #[inline]
    pub(super) fn of_launch(lease: Lease, launch: Description) -> Self {
        Self { lease, launches: Launches::One(launch) }
    }

    /// A graph's launches all have one mailbox, which each replay starts by overwriting with a leased one.
    pub fn of_replay(stream: &Stream, launches: &Arc<[Description]>, mailbox: u64) -> Result<Self> {
        Ok(Self {
            lease: Lease::take(stream.context())?,
            launches: Launches::Replayed(launches.clone(), mailbox),
        })
    }

    /// Readies the mailbox, and calls `start`, which puts the work on the stream's queue.
    ///
    /// # Safety
    /// It was made for this stream's context, and is dropped only after that work has ended. A graph's
    /// mailbox is among that work's uses.
    #[inline]
    pub unsafe fn around<T>(
        &mut self,
        stream: &Stream,
        queue: &BatchingQueue,
        start: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (copy, uses_barrier) = match self.launches {
            Launches::One(ref launch) => (None, launch.is_cooperative),
            Launches::Replayed(_, mailbox) => (Some(mailbox), false),
        };
        // SAFETY: the caller promises the context, and the life of both mailboxes.
        unsafe { self.lease.prepare(queue, copy, uses_barrier) }?;
        if !stream.context().capabilities().runs_on_host() {
            return start();
        }
        with_raw_exports(stream, &self.lease.ranges(copy.unwrap_or(self.lease.address())), start)
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// Its fault, if it had one.
    ///
    /// # Safety
    /// Its work has ended.
    #[inline]
    pub unsafe fn fault(&self) -> Option<Error> {
        // SAFETY: the caller promises that the work has ended.
        let record = self.lease.has_fault().then(|| unsafe { self.lease.record() })?;
        let launch = match &self.launches {
            Launches::One(launch) => Some(launch),
            Launches::Replayed(launches, _) => launches.iter().find(|it| it.id == record.launch),
        };
        let report =
            launch.map_or_else(|| "a guarded kernel faulted".into(), |it| it.explain(&record));
        Some(Error::new(ErrorKind::KernelFault, report))
    }
}
