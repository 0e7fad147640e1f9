//! A context's first fault, which is sticky: its remaining work is skipped, and its calls fail.
//!
//! Calls start to fail once a wait or a query has noticed the fault, and not when it happens. A GPU
//! allows either, and this way a program's output does not depend on timing.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::abi::{Code, Result, call};

#[derive(Debug, Default)]
pub struct Health {
    fault: OnceLock<Code>,
    is_noticed: AtomicBool,
    /// Set by a fault, and as the context ends. Running kernels watch it.
    stop: AtomicBool,
}

impl Health {
    /// Ends the context's work, and says whether this is its first fault.
    pub fn fail(&self, code: Code) -> bool {
        let is_first = self.fault.set(code).is_ok();
        self.stop();
        is_first
    }

    pub fn stop(&self) {
        self.stop.store(true, Release);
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
        if self.is_noticed.load(Acquire) { Err(self.status()) } else { Ok(()) }
    }

    /// Fails if there has been a fault, as every call will from now on.
    pub fn notice(&self) -> Result {
        let Some(&code) = self.fault.get() else { return Ok(()) };
        self.is_noticed.store(true, Release);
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

/// Runs a function of the program's, as a stream's work.
pub fn run_callback(callback: impl FnOnce()) {
    if IS_EXITING.load(Acquire) {
        return;
    }
    let outer = IN_CALLBACK.replace(true);
    callback();
    IN_CALLBACK.set(outer);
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
