//! A context's first fault, which is sticky: its remaining work is skipped, and its calls fail.
//!
//! Calls start to fail once a wait or a query has noticed the fault, and not when it happens. A GPU
//! allows either, and this way a program's output does not depend on timing.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use crate::abi::{Code, Result, call};

#[derive(Debug, Default)]
pub struct Health {
    fault: OnceLock<Code>,
    /// What calls fail with, once a fault has been noticed or the context is ending.
    refusal: OnceLock<Code>,
    /// A fault that only the next call to notice faults fails with.
    passing: Mutex<Option<Code>>,
    started: AtomicU64,
    /// Set by a fault, and as the context ends. Running kernels watch it.
    stop: AtomicBool,
}

impl Health {
    /// Ends the context's work, and says whether this is its first fault.
    pub fn fail(&self, code: Code) -> bool {
        let is_first = self.fault.set(code).is_ok();
        self.stop.store(true, Release);
        is_first
    }

    /// Fails one wait, and lets the context go on.
    pub fn fail_once(&self, code: Code) {
        self.passing.lock().get_or_insert(code);
    }

    /// Takes no more calls. The work that it has goes on.
    pub fn close(&self, code: Code) {
        let _ = self.refusal.set(code);
    }

    pub fn count_work(&self) {
        self.started.fetch_add(1, Relaxed);
    }

    /// How many pieces of its work have started.
    pub fn work_count(&self) -> u64 {
        self.started.load(Relaxed)
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Acquire)
    }

    pub fn stop_flag(&self) -> &AtomicBool {
        &self.stop
    }

    /// The fault so far, noticed or not.
    pub fn status(&self) -> Code {
        self.fault.get().copied().unwrap_or(Code::SUCCESS)
    }

    /// Fails if a fault has been noticed.
    #[inline]
    pub fn check(&self) -> Result {
        self.refusal.get().map_or(Ok(()), |&code| Err(code))
    }

    /// Fails if there has been a fault, as every call will from now on unless it [passes](Self::fail_once).
    pub fn notice(&self) -> Result {
        let Some(&code) = self.fault.get() else {
            return self.passing.lock().take().map_or(Ok(()), Err);
        };
        self.close(code);
        Err(code)
    }
}

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// The program has run its destructors, so none of its functions is called from now on.
pub fn end_callbacks() {
    IS_EXITING.store(true, Release);
}

/// Runs a function of the program's, and says whether it could.
pub fn run_callback(callback: impl FnOnce()) -> bool {
    if IS_EXITING.load(Acquire) {
        return false;
    }
    let outer = IN_CALLBACK.replace(true);
    callback();
    IN_CALLBACK.set(outer);
    true
}

/// CUDA allows a host function no calls. Those that wait are refused, since they would wait for themselves.
pub(super) fn forbid_in_callback() -> Result {
    if IN_CALLBACK.get() {
        crate::report::warn_once(format_args!(
            "{} cannot be called from a stream's host function",
            call::name()
        ));
        return Err(Code::NOT_PERMITTED);
    }
    Ok(())
}
