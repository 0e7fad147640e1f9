//! Device tasks of a section that are issued back to back, so that their work can become a graph.
//!
//! Each is a task like any other, with its own outcome. A device that has issued one takes
//! the next at once if that is ready, and so usually sees them in the same order each time.

use std::sync::Arc;

use cudrive::Stream;

use super::{Body, Profile};
use crate::Outcome;
use crate::codelet::DeviceSlot;

/// The most tasks in a series. The device starts on one while the next is submitted.
pub(crate) const SERIES_LEN: usize = 256;

/// What its tasks share. A device keeps its graphs for as long as it lives.
pub(crate) struct Series;

/// The body of one of a series' tasks.
pub(crate) struct Member {
    pub body: Arc<dyn Body>,
    pub series: Arc<Series>,
    pub index: usize,
}

impl Body for Arc<Member> {
    fn profile(&self) -> Option<&Profile> {
        self.body.profile()
    }

    unsafe fn on_device(&self, stream: &Stream, slots: &mut [DeviceSlot]) -> Outcome {
        // SAFETY: the task's slots are those of the body that it wraps.
        unsafe { self.body.on_device(stream, slots) }
    }

    #[inline]
    fn member(&self) -> Option<&Member> {
        Some(self)
    }
}
