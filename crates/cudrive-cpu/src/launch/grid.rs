//! What all the gangs of one running grid share.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::time::Instant;

use parking_lot::Mutex;

use super::history::History;
use super::{Launch, LaunchMemory, Requests, Requirements};
use crate::fault::FaultKind;

/// Finds the kernel at a function's address. An error is a phrase that follows "launched".
type FindKernel<'a> = &'a (dyn Fn(u64) -> Result<Requirements, String> + Sync);

pub(crate) struct Grid<'a> {
    pub launch: &'a Launch<'a>,
    pub memory: LaunchMemory<'a>,
    /// Its accesses to global memory, if it is checked and may write there.
    pub history: Option<Box<History>>,
    /// Unique in the process, and never 0.
    pub number: u64,
    /// The work that its threads have launched.
    pub requests: Mutex<Requests>,
    pub find_kernel: FindKernel<'a>,
    /// When the launch from the host started, from which its timeout counts.
    pub started: Instant,
    /// Set by the first fault.
    pub halted: AtomicBool,
}

impl Grid<'_> {
    /// The kind and wording of a fault, if the grid should stop now.
    pub fn reason_to_stop(&self) -> Option<(FaultKind, String)> {
        if self.halted.load(Acquire) {
            return Some((FaultKind::Interrupted, "was interrupted".into()));
        }
        self.launch.reason_to_stop(self.started)
    }
}
