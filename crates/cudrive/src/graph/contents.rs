//! All that a graph's steps use, which it keeps alive and tells the ledger of.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::parameter::{Value, Values};
use crate::memory::{Allocation, Arena, HeldRegion, Mode, Origin, Region, Use};
use crate::{Error, ErrorKind, Kernel, Result};

#[derive(Default)]
pub(super) struct Contents {
    pub held: Vec<Held>,
    pub kernels: Vec<Kernel>,
    pub values: Values,
    /// Its status gathers those that a replay raises, if any can.
    pub witness: Option<Arc<Allocation>>,
    /// The ids of the streams that it and the graphs within it were recorded on.
    pub streams: HashSet<u64>,
    /// The index in `held` of each allocation, by the address of its `Arc`.
    places: HashMap<usize, usize>,
    /// The address of the `Arc` of each of `kernels`.
    known_kernels: HashSet<usize>,
}

/// The span of one allocation that a graph uses.
pub(super) struct Held {
    region: HeldRegion,
    /// It overwrites if the graph's first use is sure to overwrite the whole allocation, or if the graph
    /// made the allocation, whose status nobody else might be able to clear.
    pub mode: Mode,
}

impl Held {
    pub fn as_use(&self) -> Use<'_> {
        self.region.as_region().using(self.mode)
    }

    pub fn allocation(&self) -> &Arc<Allocation> {
        self.region.as_region().allocation
    }
}

impl Contents {
    /// `is_sure` says that the use is in no loop or branch.
    pub fn hold(&mut self, it: &Use<'_>, is_sure: bool) {
        let (held, allocation) = (&mut self.held, it.region.allocation);
        let place = *self.places.entry(Arc::as_ptr(allocation).addr()).or_insert(held.len());
        let is_sure = is_sure && it.overwrites_allocation();
        let mode = if it.mode == Mode::Read || is_sure { it.mode } else { Mode::Update };
        match held.get_mut(place) {
            None => held.push(Held { region: it.region.hold(), mode }),
            Some(held) => {
                held.region.widen(it.region);
                if held.mode == Mode::Read && mode != Mode::Read {
                    held.mode = Mode::Update;
                }
            }
        }
        let is_own = allocation.status.recording.is_some_and(|id| self.streams.contains(&id));
        if mode != Mode::Read && is_own {
            let region = Region::new(allocation, allocation.bytes).hold();
            held[place] = Held { region, mode: Mode::Overwrite };
        }
    }

    pub fn hold_kernel(&mut self, kernel: &Kernel) {
        if self.known_kernels.insert(Arc::as_ptr(&kernel.0).addr()) {
            self.kernels.push(kernel.clone());
        }
    }

    pub fn value(&mut self, id: u64, first: &[u8]) -> Result<&mut Value> {
        let new = || Value { bytes: first.into(), mirrors: Vec::new() };
        let value = self.values.entry(id).or_insert_with(new);
        if *value.bytes != *first {
            let message =
                "a parameter has one value throughout a graph, and this one would have two";
            return Err(Error::new(ErrorKind::InvalidInput, message).note(
                "a graph that is replayed into a recording brings the value that it has then",
            ));
        }
        Ok(value)
    }

    /// Holds the blocks of dropped temporaries in place of each one, so that a replay's cost does not
    /// grow with their number. One with a status cell stays, since each replay must clear that.
    pub fn merge_temporaries(&mut self, arena: &Arc<Arena>) {
        self.places.clear();
        for held in std::mem::take(&mut self.held) {
            match &held.allocation().origin {
                Origin::Part(part)
                    if arena.has_recycled(part) && !held.allocation().status.has_cell() =>
                {
                    self.hold(&part.block().using(Mode::Update), true)
                }
                _ => self.hold(&held.as_use(), true),
            }
        }
    }
}
