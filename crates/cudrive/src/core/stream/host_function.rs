//! Functions of the host that run in a stream's order.
//!
//! Their stream waits for them, so they must not wait for it, nor call the driver, whose locks a thread that does wait may
//! hold. Such calls are refused, and drops are put off. A failure
//! stays with its callback until the end of the operation that called it, which may be a graph's replay.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use super::{Stream, Work};
use crate::backend::{Callback, Command, Owner, Queue};
use crate::core::recording::{as_host_function, is_in_host_function};
use crate::core::status::{self, Snapshot, journal};
use crate::core::{Allocation, Mode, Region};
use crate::order::Point;
use crate::{Error, ErrorKind, Result};

thread_local! {
    /// What this thread's host function has dropped.
    static DEFERRED: RefCell<Vec<Owner>> = const { RefCell::new(Vec::new()) };
}

/// For a destructor that may wait, or call the driver. In a host function, it keeps what `own` gives until that has returned.
#[inline]
pub(crate) fn defer_in_host_function<T: Send + Sync + 'static>(own: impl FnOnce() -> T) {
    #[cold]
    fn defer(owner: Owner) {
        DEFERRED.with_borrow_mut(|all| all.push(owner));
    }
    if is_in_host_function() {
        defer(Box::new(own()));
    }
}

/// Runs a user's code that must not wait for a stream, and also gives what that has dropped.
pub(crate) fn without_waits<T>(code: impl FnOnce() -> T) -> (std::thread::Result<T>, Vec<Owner>) {
    let outcome = as_host_function(|| panic::catch_unwind(AssertUnwindSafe(code)));
    (outcome, if is_in_host_function() { Vec::new() } else { DEFERRED.take() })
}

/// The failure of an operation's host functions, which is set before the operation ends.
pub(in crate::core) type HostFault = Arc<OnceLock<Error>>;

/// Puts a call on the queue that makes the callbacks' first failure the fault of this operation.
pub(super) fn collect_failures(
    queue: &dyn Queue,
    callbacks: &[Arc<Callback>],
    point: Point,
) -> Result<HostFault> {
    let (callbacks, fault) = (callbacks.to_vec(), HostFault::default());
    let own = fault.clone();
    let collect = Callback::new(false, move || {
        let failures = Vec::from_iter(callbacks.iter().filter_map(|it| it.take_failure()));
        if let Some(first) = failures.first() {
            point.timeline.health().faults.add(&point, own.get_or_init(|| first.clone()).clone());
            journal::raise_alarm();
        }
        (Ok(()), vec![Box::new(failures) as Owner])
    });
    // SAFETY: a stream's own queue is not being captured.
    unsafe { queue.call_back(&collect) }.map(|()| fault)
}

struct HostCall(Arc<Callback>);

impl Command for HostCall {
    unsafe fn run(&self, queue: &dyn Queue) -> Result<()> {
        // SAFETY: only a recorded command is captured, since this equals no other, and its graph's token keeps the callback.
        unsafe { queue.call_back(&self.0) }
    }

    fn keep(&self) -> Arc<dyn Command> {
        Arc::new(Self(self.0.clone()))
    }

    fn callback(&self) -> Option<&Arc<Callback>> {
        Some(&self.0)
    }
}

impl Stream {
    /// Calls `function` on the host after the work so far, and holds later work back until it returns. This thread
    /// does not wait. In a graph it is called in each replay. It is neither called nor dropped once a GPU's context is lost.
    ///
    /// It runs on a thread of its own, which also drops it. It must not wait for anything that comes later on the stream,
    /// and must make no CUDA call. So cudrive refuses its own there, and puts drops off until it has
    /// returned. A GPU may run all streams' functions one at a time, so it must not wait for another either.
    ///
    /// Its error, or its panic, is reported as a [guarded](crate::GuardedKernel) kernel's fault is. To only learn that work
    /// has ended, [`completion`](Self::completion) is cheaper.
    ///
    /// ```
    /// # let stream = cudrive::Context::open()?.stream()?;
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// let zeros = stream.zeros::<f32>(1 << 20)?;
    /// stream.call_on_host(move || sender.send("zeroed").map_err(cudrive::Error::other))?;
    /// assert_eq!(receiver.recv(), Ok("zeroed"));
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    pub fn call_on_host(
        &self,
        function: impl FnMut() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        // SAFETY: a safe function can reach none of the device's memory.
        unsafe { self.submit_host_function(None, Box::new(function)) }
    }

    /// The same for a function that uses a region. It fails instead of being shown a status or poison.
    ///
    /// # Safety
    /// The function touches only this region, as its mode allows.
    pub(crate) unsafe fn submit_host_function(
        &self,
        memory: Option<(Region<'_>, Mode)>,
        mut function: Box<dyn FnMut() -> Result<()> + Send>,
    ) -> Result<()> {
        // The call keeps its memory, since the wait of a drop ends at once if the context is lost.
        let held = memory.map(|(region, _)| region.hold());
        let latest = (!self.is_recording()).then(journal::latest);
        if let Some((region, _)) = memory {
            region.require_reachable_from(self.context())?;
        }
        let record = |(recorder, (region, _)): (_, (Region<'_>, _))| {
            Snapshot::record(self, recorder, region.allocation)
        };
        let snapshot = self.recorder().zip(memory).map(record).transpose()?;
        let seen = snapshot.clone();
        let callback = Callback::new(snapshot.is_some(), move || {
            let (outcome, dropped) = without_waits(|| {
                if let (Some(held), Some(latest)) = (&held, latest) {
                    held.as_region().check_poison_in_operation(latest)?;
                }
                // SAFETY: the snapshot is among this call's uses.
                let has_fault = seen.as_ref().map_or(Ok(false), |it| unsafe { it.has_fault() })?;
                if has_fault { Ok(()) } else { function() }
            });
            let outcome = outcome.unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
                Err(Error::other(format!("a host function panicked: {text}")))
            });
            // Such an error of another context's must not be taken for the loss of this one.
            let own =
                |it: Error| if it.kind() == ErrorKind::ContextLost { Error::other(it) } else { it };
            (outcome.map_err(own), dropped)
        });
        // A graph holds this, and so its drop waits for its replays.
        let token = self
            .is_recording()
            .then(|| Allocation::token(self.context(), Box::new(callback.clone())));
        let mut uses = Vec::from_iter(token.iter().map(|it| Region::whole(it).using(Mode::Update)));
        uses.extend(snapshot.iter().map(Snapshot::as_use));
        if let Some((region, mode)) = memory {
            if !self.is_recording() {
                status::check(self, region.allocation)?;
            }
            uses.push(region.using(mode));
        }
        // SAFETY: the caller promises that the function keeps to its region.
        unsafe { self.submit(&uses, Work::Command(&HostCall(callback))) }
    }
}
