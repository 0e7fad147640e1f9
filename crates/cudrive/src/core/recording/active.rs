//! The recordings that this thread is within.
//!
//! Work that the thread puts on another stream meanwhile runs at once, and so ahead of all that has
//! been recorded. It is refused if that order could be seen.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::{Recorder, Scope};
use crate::core::memory::Origin;
use crate::core::{Allocation, Mode, Stream, Use};
use crate::order::Access;
use crate::{Error, ErrorKind, Result, fork};

pub(super) const USE_OWN_STREAM: &str =
    "use the stream that the closure is given, and take `blas()` from that one too";

/// A bit of `DEPTH`, which sends a host function's work down the paths that check recordings, to be refused there.
const IN_HOST_FUNCTION: usize = 1 << (usize::BITS - 1);

thread_local! {
    /// The outermost first.
    static STREAMS: RefCell<Vec<Stream>> = const { RefCell::new(Vec::new()) };
    /// Its length. This has no destructor, which makes it quicker to reach.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// What recordings need to know of an allocation.
#[derive(Default)]
pub(in crate::core) struct History {
    /// The id of the recording stream that it was made on, if it was.
    pub recorded_on: Option<u64>,
    /// The next scope when it was made, if its thread was recording, and otherwise 0.
    pub made_at: u64,
    /// The next scope when its buffer was dropped, if a recording made it or saw that, and otherwise 0.
    dropped_at: AtomicU64,
    /// It has the status of a result that has not been written, which a replay that may write it clears.
    pub awaits_replay: AtomicBool,
}

impl History {
    #[inline]
    pub fn new() -> Self {
        Self { made_at: if is_recording_here() { Scope::next().0 } else { 0 }, ..Self::default() }
    }

    /// Whether its buffer has been dropped. This is known only if a recording made it, or saw the drop.
    pub fn is_dropped(&self) -> bool {
        self.dropped_at.load(Ordering::Relaxed) != 0
    }

    /// Whether it is older than the scope, and its buffer has been dropped since that began.
    pub fn was_dropped_within(&self, scope: Scope) -> bool {
        self.made_at <= scope.0 && scope.0 < self.dropped_at.load(Ordering::Relaxed)
    }
}

/// Runs `work` within the stream's recording.
pub(super) fn within<T>(stream: &Stream, work: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            DEPTH.set(DEPTH.get() - 1);
            drop(STREAMS.with_borrow_mut(Vec::pop));
        }
    }
    // A thread that is ending may have lost its list. Its recordings then go unchecked.
    let is_listed = STREAMS.try_with(|streams| streams.borrow_mut().push(stream.clone())).is_ok();
    let _leave = is_listed.then(|| (DEPTH.set(DEPTH.get() + 1), Leave));
    work()
}

/// Runs work that gives something back, and so must not be refused for a conflict.
pub(crate) fn ignoring_recordings<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            DEPTH.set(self.0);
        }
    }
    let _restore = Restore(DEPTH.replace(DEPTH.get() & IN_HOST_FUNCTION));
    work()
}

/// Runs a function that a stream may be waiting for. It does not panic.
pub(in crate::core) fn as_host_function<T>(function: impl FnOnce() -> T) -> T {
    let outer = DEPTH.replace(DEPTH.get() | IN_HOST_FUNCTION);
    let result = function();
    DEPTH.set(outer);
    result
}

#[inline]
pub(in crate::core) fn is_in_host_function() -> bool {
    DEPTH.get() & IN_HOST_FUNCTION != 0
}

/// Checks a call that could wait for work that is behind the host function which makes it.
#[inline]
pub(in crate::core) fn refuse_in_host_function() -> Result<()> {
    if !is_in_host_function() {
        return Ok(());
    }
    let message = "a host function cannot submit work, wait for the device or call its driver";
    Err(Error::new(ErrorKind::InvalidInput, message)
        .note("nor can the closure of `Handle::with`, since a stream may be waiting for either")
        .note("do it before or after, or tell another thread to"))
}

#[inline]
pub(in crate::core) fn is_recording_here() -> bool {
    DEPTH.get() > 0
}

/// Their streams, the innermost first.
pub(crate) fn recordings_here() -> impl Iterator<Item = Stream> {
    (0..DEPTH.get() & !IN_HOST_FUNCTION)
        .rev()
        .map(|index| STREAMS.with_borrow(|streams| streams[index].clone()))
}

fn recorder(stream: &Stream) -> &Recorder {
    stream.recorder().expect("only streams that record are listed")
}

/// Checks work that is about to run.
#[cold]
pub(in crate::core) fn refuse_conflict(accesses: &mut dyn Iterator<Item = Access>) -> Result<()> {
    refuse_in_host_function()?;
    refuse_ahead_of(recordings_here(), &accesses.collect::<Vec<_>>())
}

/// Checks work that is about to go into `target`, past any recordings that were begun within that one.
pub(super) fn refuse_conflict_beside(target: &Recorder, accesses: &[Access]) -> Result<()> {
    let is_other = |stream: &Stream| !std::ptr::eq(recorder(stream), target);
    refuse_ahead_of(recordings_here().take_while(is_other), accesses)
}

fn refuse_ahead_of(mut streams: impl Iterator<Item = Stream>, accesses: &[Access]) -> Result<()> {
    if streams.any(|stream| !recorder(&stream).admit_work_elsewhere(accesses)) {
        let message = "work on another stream conflicts with what this thread has recorded";
        return Err(Error::new(ErrorKind::InvalidInput, message)
            .note("it uses a buffer that the recorded work uses, and would run ahead of that")
            .note(USE_OWN_STREAM));
    }
    Ok(())
}

/// Checks work that is about to run while a loop's or a branch's body may be open. It would run once,
/// whatever the condition, which suits only filling a new buffer.
#[cold]
pub(in crate::core) fn refuse_write_beside_body(uses: &[Use<'_>]) -> Result<()> {
    let mut scopes = recordings_here().filter_map(|stream| recorder(&stream).scopes().ok());
    let Some((_, body)) = scopes.find(|(outermost, innermost)| outermost != innermost) else {
        return Ok(());
    };
    let mut written = uses.iter().filter(|it| it.mode != Mode::Read).map(|it| it.region.allocation);
    if written.any(|it| !it.is_scratch && it.history.made_at <= body.0) {
        let message =
            "the body of a loop or a branch wrote a buffer on the stream around it, or on another";
        return Err(Error::new(ErrorKind::InvalidInput, message).note(USE_OWN_STREAM));
    }
    Ok(())
}

/// Checks work for a stream whose loop or branch this thread may be recording. On that stream it would
/// run at once, whatever the condition.
#[cold]
pub(in crate::core) fn refuse_if_enclosing(stream: &Stream) -> Result<()> {
    if recordings_here().any(|it| recorder(&it).encloser == Some(stream.id())) {
        let message = "the body of a loop or a branch put work on the stream around it";
        return Err(Error::new(ErrorKind::InvalidInput, message).note(USE_OWN_STREAM));
    }
    Ok(())
}

/// Checks a guard that is about to be taken, or a read that has no stream of the user's.
#[inline]
pub(crate) fn refuse_host_access(access: Option<Access>) -> Result<()> {
    refuse_in_host_function()?;
    let conflicts = |stream: Stream| access.is_some_and(|it| recorder(&stream).conflicts_with(&it));
    if recordings_here().any(conflicts) {
        let message = "the host cannot use a buffer in the middle of recorded work that uses it";
        return Err(Error::new(ErrorKind::InvalidInput, message)
            .note("nothing has run yet: read or write it before or after a replay"));
    }
    Ok(())
}

/// Says that the allocation's buffer has been dropped.
#[cold]
pub(in crate::core) fn note_drop(allocation: &Allocation) {
    if fork::in_child() {
        return;
    }
    allocation.history.dropped_at.store(Scope::next().0, Ordering::Relaxed);
    if let Origin::Part(part) = &allocation.origin {
        part.give_back();
    }
    if !allocation.is_scratch {
        recordings_here().for_each(|stream| recorder(&stream).arena().note_drop(allocation));
    }
}
