//! A task whose work is done by someone outside the runtime, who holds its data until they let go.

use std::cell::Cell;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Body, Engine, Job, Jobs, Places, Rows};
use crate::codelet::HostSlot;
use crate::error::contain;
use crate::{Error, Result};

/// A lease that is dropped as it is granted grants the next one, so they nest, up to this depth.
const MAX_DEPTH: usize = 16;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// The right to one piece's host copy. Dropping it ends its task.
pub(crate) struct Lease {
    engine: Arc<Engine>,
    job: Job,
    pub slot: Result<HostSlot>,
    /// What a writer leaves its data as.
    pub verdict: Result<()>,
}

/// The body of a task that hands its lease to a closure.
pub(crate) struct Grant<F>(Mutex<Option<F>>);

impl<F: FnOnce(Lease) + Send> Grant<F> {
    pub fn to(holder: F) -> Self {
        Self(Mutex::new(Some(holder)))
    }
}

impl<F: FnOnce(Lease) + Send> Body for Grant<F> {
    fn grant(&self, lease: Lease) {
        let holder = self.0.lock().take();
        holder.into_iter().zip([lease]).for_each(|(holder, lease)| holder(lease));
    }

    fn is_withdrawn(&self) -> bool {
        self.0.lock().is_none()
    }

    fn abandon(&self) {
        let _holder = self.0.lock().take();
    }
}

impl Engine {
    /// Gives up a lease that has had to wait, so that it leaves its data alone. False if it is too late.
    pub fn withdraw(self: &Arc<Self>, job: &Job) -> bool {
        let is_waiting = job.block();
        if is_waiting {
            let mut ready = Jobs::new();
            job.body.abandon();
            job.clone().unblock(&mut ready);
            self.advance(&mut ready);
        }
        is_waiting
    }
}

impl Lease {
    pub(super) fn is_nested_deeply() -> bool {
        DEPTH.get() >= MAX_DEPTH
    }

    pub(super) fn grant(engine: &Arc<Engine>, job: Job, slot: Result<HostSlot>) {
        let access = &job.accesses[0];
        let verdict = match &slot {
            Err(error) => Err(error.clone()),
            Ok(_) if access.mode.writes() => {
                Err(Error::invalid(format!("the host left {} half written", access.piece)))
            }
            Ok(_) => Ok(()),
        };
        let lease = Self { engine: engine.clone(), job: job.clone(), slot, verdict };
        DEPTH.set(DEPTH.get() + 1);
        contain(|| job.body.grant(lease));
        DEPTH.set(DEPTH.get() - 1);
    }

    /// Gives an import's data memory, or else fails it.
    pub fn house(&mut self) {
        if self.slot.is_ok()
            && let Err(error) = self.job.accesses[0].piece.lock().house()
        {
            (self.slot, self.verdict) = (Err(error.clone()), Err(error));
        }
    }

    /// The bytes of the elements in use.
    pub fn rows(&self) -> Result<Rows> {
        let len = self.slot.as_ref().map_err(Error::clone)?.len;
        Ok(self.job.accesses[0].piece.lock().rows(len))
    }

    pub fn element_size(&self) -> usize {
        self.job.accesses[0].piece.element.size
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let access = &self.job.accesses[0];
        if let (Ok(slot), true) = (&self.slot, access.mode.writes()) {
            let mut state = access.piece.lock();
            // If an import was not given memory, its verdict spoils it next.
            let valid = if state.host.is_some() { Places::HOST } else { Places::NONE };
            (state.len, state.valid) = (Some(slot.len), valid);
        }
        let mut ready = Jobs::new();
        self.engine.finish(&self.job, self.verdict.clone(), &mut ready);
        self.engine.advance(&mut ready);
    }
}
