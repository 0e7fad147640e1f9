//! The interpreter loop, which runs a gang's steps and switches among its groups of lanes.
//!
//! It returns after each time slice, so that no kernel can keep its worker from noticing a timeout.

mod dispatch;
mod setup;

pub(crate) use dispatch::steps_of;
pub(crate) use setup::GangMemory;

use crate::gang::handler::Gang;
use crate::gang::state::features::vectorised;
use crate::gang::state::mask::{Active, Mask};
use crate::gang::state::{ExecResult, FUEL};

/// Why [`Gang::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    /// Every thread has exited.
    Done,
    /// Its time slice is over, and it can go on.
    Preempted,
    /// All its threads seem to be waiting for another block.
    Spinning,
}

impl Gang<'_> {
    pub fn run(&mut self) -> ExecResult<Status> {
        run(self)
    }

    #[inline(always)]
    fn run_steps<const CHECK: bool>(&mut self) -> ExecResult<Status> {
        let steps = self.steps;
        loop {
            while self.pc >= self.next_ready_pc {
                if let Some(status) = self.reschedule()? {
                    return Ok(status);
                }
            }
            if self.fuel == 0 {
                self.fuel = FUEL;
                self.spin.on_slice_end();
                if let Some(check) = &mut self.check {
                    check.prevent_clock_overflow(&self.state);
                }
                return Ok(Status::Preempted);
            }
            let step = &steps[self.pc as usize];
            self.fuel -= 1;
            self.pc += 1;
            if CHECK && let Some(check) = &mut self.check {
                check.propagate_taint(&self.state)?;
            }
            step.run(self)?;
            if CHECK && let Some(check) = &mut self.check {
                check.after_step(&self.state);
            }
        }
    }

    /// Chooses the lanes to run, once the active ones have reached `next_ready_pc` or been parked.
    #[inline(always)]
    fn reschedule(&mut self) -> ExecResult<Option<Status>> {
        let mut lanes = Mask::NONE;
        if self.active.warps != 0 {
            lanes = self.active.lanes;
            if self.pc != self.next_ready_pc {
                self.state.park(self.state.pc, &lanes);
                lanes = Mask::NONE;
            }
        }
        let Some(next) = self.state.storage.ready.pop() else { return self.unblock() };
        lanes.add(&next.lanes);
        (self.pc, self.active) = (next.pc, Active::of(lanes));
        self.next_ready_pc = self.ready.last().map_or(u32::MAX, |group| group.pc);
        let mut live_in = 0;
        for groups in [&self.ready, &self.waiting, &self.yielded] {
            for group in groups {
                live_in |= self.code.live_in[group.pc as usize];
            }
        }
        self.parked_slots = live_in;
        Ok(None)
    }

    /// Called when no lanes are ready. Barriers and collectives are resolved only now, so that as
    /// many lanes as possible leave them together.
    #[inline(never)]
    fn unblock(&mut self) -> ExecResult<Option<Status>> {
        if !self.waiting.is_empty() {
            self.resolve_collectives()?;
            if self.ready.is_empty() {
                self.resolve_barriers()?;
            }
            self.waiting.retain(|group| group.lanes != Mask::NONE);
        }
        if !self.ready.is_empty() {
            Ok(None)
        } else if !self.yielded.is_empty() {
            while let Some(group) = self.yielded.pop() {
                self.park(group.pc, &group.lanes);
            }
            Ok(self.spin.on_resume().then_some(Status::Spinning))
        } else if self.waiting.is_empty() {
            Ok(Some(Status::Done))
        } else {
            Err(self.deadlock())
        }
    }
}

vectorised! {
    fn run(gang: &mut Gang<'_>) -> ExecResult<Status> {
        if gang.check.is_some() { gang.run_steps::<true>() } else { gang.run_steps::<false>() }
    }
}
