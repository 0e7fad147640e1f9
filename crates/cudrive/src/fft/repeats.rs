//! Graphs for the calls of a plan that keep coming back.
//!
//! A tiny transform takes the device less time than cuFFT's launch takes the host. Launching a graph of that
//! same kernel takes the host less than half as long.

use crate::Result;
use crate::backend::Executable;

/// A call gets its graph when it has been seen this often, so that making one adds about 1 µs to each at worst.
const SIGHTINGS: u32 = 64;
/// How many calls are remembered.
const CAPACITY: usize = 32;

/// The latest calls by their keys, with the last at the end.
pub(super) struct Repeats<K>(Vec<Repeat<K>>);

struct Repeat<K> {
    key: K,
    sightings: u32,
    graph: Option<Box<dyn Executable>>,
}

impl<K> Default for Repeats<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq> Repeats<K> {
    /// Counts a call, and gives its graph if it has one. If `capture` fails, it is not tried again.
    #[inline]
    pub fn graph_for(
        &mut self,
        key: K,
        capture: impl FnOnce() -> Result<Box<dyn Executable>>,
    ) -> Option<&dyn Executable> {
        match self.0.iter().rposition(|it| it.key == key) {
            Some(index) if index + 1 == self.0.len() => {}
            Some(index) => self.0[index..].rotate_left(1),
            None => {
                self.0.drain(..self.0.len().saturating_sub(CAPACITY - 1));
                self.0.push(Repeat { key, sightings: 0, graph: None });
            }
        }
        let repeat = self.0.last_mut()?;
        repeat.sightings = repeat.sightings.saturating_add(1);
        if repeat.sightings == SIGHTINGS {
            repeat.graph = capture().ok();
        }
        repeat.graph.as_deref()
    }
}
