//! Lets work on a stream use a region that is none of its arguments.

use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::{HeldRegion, Mode, Region, Use};
use crate::Result;
use crate::backend::{Closure, Queue};
use crate::core::{Stream, Work, ignoring_recordings};

/// Both its start and its drop are ordered as writes, so the work between them is too.
pub(crate) struct Export<'a> {
    region: Region<'a>,
    is_writable: bool,
    id: u64,
    stream: Stream,
}

/// What a stream keeps of an export while that lasts, which is for ever if it is forgotten.
#[derive(Clone)]
pub(in crate::core) struct StreamExport {
    pub id: u64,
    pub region: HeldRegion,
    pub is_writable: bool,
}

impl StreamExport {
    pub fn as_use(&self) -> Use<'_> {
        self.region.as_region().using(if self.is_writable { Mode::Update } else { Mode::Read })
    }
}

fn next_id() -> u64 {
    static EXPORTS: AtomicU64 = AtomicU64::new(0);
    EXPORTS.fetch_add(1, Ordering::Relaxed)
}

/// An operation with this use, which also tells the queue something if that checks kernels' accesses.
fn announce(
    stream: &Stream,
    region: Region<'_>,
    mode: Mode,
    tell: impl Fn(&dyn Queue) + Clone + Send + Sync + 'static,
) -> Result<()> {
    // A command would end a batch.
    if !stream.is_recording() && !stream.context().capabilities().runs_on_host() {
        return stream.declare(&[region.using(mode)]);
    }
    let command = Closure(move |queue: &dyn Queue| {
        tell(queue);
        Ok(())
    });
    // SAFETY: the command touches no memory.
    unsafe { stream.submit(&[region.using(mode)], Work::Command(&command)) }
}

impl<'a> Export<'a> {
    pub fn new(stream: &Stream, region: Region<'a>, is_writable: bool) -> Result<Self> {
        region.require_reachable_from(stream.context())?;
        let (id, address, bytes) = (next_id(), region.address(), region.bytes());
        announce(stream, region, Mode::Update, move |queue| {
            queue.begin_export(id, address, bytes, is_writable)
        })?;
        stream.change_exports(|list| {
            list.push(StreamExport { id, region: region.hold(), is_writable })
        });
        Ok(Self { region, is_writable, id, stream: stream.clone() })
    }

    pub fn address(&self) -> u64 {
        self.region.address()
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }
}

impl Drop for Export<'_> {
    fn drop(&mut self) {
        let id = self.id;
        let end =
            |mode| announce(&self.stream, self.region, mode, move |queue| queue.end_export(id));
        // If the host has begun to read it, the export was shared, and so was only read.
        let _ = ignoring_recordings(|| end(Mode::Update).or_else(|_| end(Mode::Read)));
        self.stream.change_exports(|list| list.retain(|other| other.id != id));
    }
}

/// Lets the kernels that `launch` starts write ranges that are none of their arguments, and that the caller
/// orders. Each is an address and a size. The stream is not recording.
pub(in crate::core) fn with_raw_exports<R>(
    stream: &Stream,
    ranges: &[(u64, usize)],
    launch: impl FnOnce() -> R,
) -> R {
    let queue = stream.queue().unflushed();
    let ids: SmallVec<[_; 3]> = ranges.iter().map(|_| next_id()).collect();
    ids.iter()
        .zip(ranges)
        .for_each(|(&id, &(address, bytes))| queue.begin_export(id, address, bytes, true));
    let result = launch();
    ids.into_iter().for_each(|id| queue.end_export(id));
    result
}
