//! A user's function that a queue calls on the host.
//!
//! The thread that gets to it may be the driver's, on which no driver call is allowed, or one that holds our locks. So
//! the function runs, and is dropped, on a thread of its own.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use parking_lot::Mutex;

use super::Owner;
use crate::{Error, Result};

/// It does not panic. Beside its outcome, it gives what must not be dropped until its queue has gone on.
type Function = Box<dyn FnMut() -> (Result<()>, Vec<Owner>) + Send>;

pub(crate) struct Callback {
    function: Mutex<Function>,
    /// It is skipped for the rest of a replay that has failed.
    pub reads_results: bool,
    /// Shared by the callbacks of the replay that is running, and set when one of them fails.
    replay_has_failed: Mutex<Option<Arc<AtomicBool>>>,
    /// The first that nobody has taken.
    failure: Mutex<Option<Error>>,
}

impl Callback {
    pub fn new(
        reads_results: bool,
        function: impl FnMut() -> (Result<()>, Vec<Owner>) + Send + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            function: Mutex::new(Box::new(function)),
            reads_results,
            replay_has_failed: Mutex::default(),
            failure: Mutex::default(),
        })
    }

    pub fn has_failure(&self) -> bool {
        self.failure.lock().is_some()
    }

    pub fn take_failure(&self) -> Option<Error> {
        self.failure.lock().take().map(|it| it.note("this comes from a host function on a stream"))
    }

    /// Says that a replay with these callbacks is starting, and how the check of its inputs went.
    pub fn begin_replay(all: &[Arc<Self>], inputs: Result<()>) {
        let has_failed = Arc::<AtomicBool>::default();
        all.iter().for_each(|it| *it.replay_has_failed.lock() = Some(has_failed.clone()));
        if let (Err(error), Some(first)) = (inputs, all.first()) {
            first.fail(&error);
        }
    }

    fn is_skipped(&self) -> bool {
        self.reads_results
            && self.replay_has_failed.lock().as_ref().is_some_and(|it| it.load(Ordering::Relaxed))
    }

    fn fail(&self, error: &Error) {
        self.replay_has_failed.lock().iter().for_each(|it| it.store(true, Ordering::Relaxed));
        self.failure.lock().get_or_insert_with(|| error.clone());
    }

    /// Returns when the function has.
    pub(super) fn call(self: Arc<Self>) {
        let (running, ended) = mpsc::channel::<()>();
        // If there is no thread, it is leaked and not dropped here.
        let (weak, own) = (Arc::downgrade(&self), ManuallyDrop::new(self));
        let run = move || {
            let own = ManuallyDrop::into_inner(own);
            let (outcome, _dropped) =
                if own.is_skipped() { (Ok(()), Vec::new()) } else { own.function.lock()() };
            if let Err(error) = &outcome {
                own.fail(error);
            }
            // Dropping any of these may wait for later work.
            drop(running);
        };
        match thread::Builder::new().name("cudrive-host-function".into()).spawn(run) {
            Ok(_) => _ = ended.recv(),
            Err(cause) => {
                let error = Error::host_out_of_memory("a host function's thread").note(cause);
                weak.upgrade().inspect(|own| own.fail(&error));
            }
        }
    }
}
