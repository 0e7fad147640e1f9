//! All that a graph's steps use, which it keeps alive and tells the ledger of.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Scope;
use super::arena::Arena;
use crate::backend::{Command, DeviceCopy, Fill, Flag, Rows, Word};
use crate::core::guard::{Description, MAILBOX_PARAMETER};
use crate::core::memory::Origin;
use crate::core::{Allocation, HeldRegion, Kernel, Mode, Problem, Region, Stream, Use, status};
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Contents {
    pub held: Vec<Held>,
    pub kernels: Vec<Kernel>,
    pub values: Values,
    /// Its status gathers those that a replay raises, if any can.
    pub failures: Option<Arc<Allocation>>,
    /// Its guarded launches, which all report through the parameter [`MAILBOX_PARAMETER`].
    pub guarded: Vec<Description>,
    /// The id of the stream that it was recorded on.
    pub stream: u64,
    /// The index in `held` of each allocation, by the address of its `Arc`.
    places: HashMap<usize, usize>,
    /// The address of the `Arc` of each of `kernels`.
    known_kernels: HashSet<usize>,
}

/// The span of one allocation that a graph uses.
pub(super) struct Held {
    region: HeldRegion,
    /// It overwrites if the graph's first use is sure to overwrite the whole allocation, or to write one
    /// that the graph made.
    pub mode: Mode,
    /// The graph made it, and writes it first, though perhaps only in a loop or a branch. Once its
    /// buffer has been dropped, each replay must clear its status, since nobody else can.
    is_local: bool,
    /// The graph made it, and overwrites it first, so nothing that it holds before a replay matters.
    is_overwritten: bool,
}

impl Held {
    pub fn as_use(&self) -> Use<'_> {
        let history = &self.allocation().history;
        let starts_clean = self.is_local
            && (history.is_dropped() || history.awaits_replay.load(Ordering::Relaxed));
        let mode = if starts_clean { Mode::Overwrite } else { self.mode };
        self.region.as_region().using(mode)
    }

    pub fn allocation(&self) -> &Arc<Allocation> {
        self.region.as_region().allocation
    }

    fn key(&self) -> usize {
        Arc::as_ptr(self.allocation()).addr()
    }
}

impl Contents {
    /// `is_unconditional` says that the use is in no loop or branch.
    pub fn hold(&mut self, it: &Use<'_>, is_unconditional: bool) {
        let (held, allocation) = (&mut self.held, it.region.allocation);
        let place = *self.places.entry(Arc::as_ptr(allocation).addr()).or_insert(held.len());
        if let Some(held) = held.get_mut(place) {
            held.region.widen(it.region);
            if held.mode == Mode::Read && it.mode != Mode::Read {
                held.mode = Mode::Update;
            }
            return;
        }
        let is_local = it.mode != Mode::Read && allocation.history.recorded_on == Some(self.stream);
        let region = if is_local { Region::whole(allocation) } else { it.region };
        let mode = match it.mode {
            Mode::Read => Mode::Read,
            _ if is_unconditional && (is_local || it.overwrites_allocation()) => Mode::Overwrite,
            _ => Mode::Update,
        };
        let is_overwritten = is_local && it.overwrites_allocation();
        held.push(Held { region: region.hold(), mode, is_local, is_overwritten });
    }

    /// The user's buffers that it made and writes, and that are still in use.
    fn results(&self) -> impl Iterator<Item = &Held> {
        self.held.iter().filter(|held| {
            let Allocation { history, is_scratch, .. } = &**held.allocation();
            let is_own = history.recorded_on == Some(self.stream);
            held.is_local && is_own && !is_scratch && !history.is_dropped()
        })
    }

    /// Whether a device buffer that it uses has been dropped within the scope while one that was made there lives
    /// on, as when a variable is given a new buffer.
    pub fn has_rebinding(&self, scope: Scope) -> bool {
        let mut used = self.held.iter().map(Held::allocation);
        used.any(|it| {
            !it.is_scratch && it.host_address() == 0 && it.history.was_dropped_within(scope)
        }) && self.results().any(|it| it.allocation().history.made_at > scope.0)
    }

    /// Makes it an error to read the results that outlive the recording, until a replay.
    pub fn mark_results(&self, stream: impl Fn() -> Result<Stream>) -> Result<()> {
        self.results().try_for_each(|held| {
            let (stream, result) = (stream()?, held.allocation());
            // A body that never runs must leave zeros. And kernels that use a result too soon still run, and
            // must not fail checking with a worse error.
            let needs_zeros =
                held.mode == Mode::Update || stream.context().capabilities().runs_on_host();
            if held.is_overwritten && needs_zeros && !result.is_image {
                Region::whole(result).fill(&stream, &[0])?;
            }
            result.history.awaits_replay.store(true, Ordering::Relaxed);
            status::set(&stream, result, Problem::NotReplayed)
        })
    }

    /// What a replay reads that was there before it.
    pub fn inputs(&self) -> Vec<HeldRegion> {
        let uses = self.held.iter().map(Held::as_use);
        uses.filter(|it| it.mode != Mode::Overwrite).map(|it| it.region.hold()).collect()
    }

    pub fn note_replay(&self) {
        let locals = self.held.iter().filter(|held| held.is_local);
        locals.for_each(|it| it.allocation().history.awaits_replay.store(false, Ordering::Relaxed));
    }

    /// Names the local allocations of a graph that is about to be included, if they are new here.
    pub fn new_locals_of(&self, other: &Self) -> Vec<usize> {
        let locals = other.held.iter().filter(|held| held.is_local).map(Held::key);
        locals.filter(|key| !self.places.contains_key(key)).collect()
    }

    pub fn mark_as_locals(&mut self, keys: &[usize]) {
        keys.iter().for_each(|key| self.held[self.places[key]].is_local = true);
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
        let mut blocks = Vec::new();
        self.held.retain(|held| match &held.allocation().origin {
            Origin::Part(part)
                if arena.has_recycled(part) && !held.allocation().status.has_cell() =>
            {
                blocks.push(part.block().hold());
                false
            }
            _ => true,
        });
        self.places = self.held.iter().map(Held::key).zip(0..).collect();
        blocks.iter().for_each(|block| self.hold(&block.as_region().using(Mode::Update), true));
    }
}

/// A graph's parameters, by id.
pub(super) type Values = HashMap<u64, Value>;

/// The address of the mailbox of a graph's guarded launches, if it has any.
pub(super) fn mailbox(values: &Values) -> Option<u64> {
    values.get(&MAILBOX_PARAMETER).map(|value| bytemuck::pod_read_unaligned(&value.bytes))
}

/// Stands for the address of the cell of the outermost graph's `failures`.
pub(super) const FAILURES_PARAMETER: u64 = MAILBOX_PARAMETER - 1;

/// Writes two words to this address: the status that the replay has gathered, and a guarded kernel's claim.
pub(super) fn observe(to: u64, values: &Values) -> [Box<dyn Command>; 2] {
    [(FAILURES_PARAMETER, to), (MAILBOX_PARAMETER, to + 8)].map(|(id, to)| match values.get(&id) {
        Some(from) => Box::new(DeviceCopy {
            to,
            from: bytemuck::pod_read_unaligned(&from.bytes),
            rows: Rows::one(8),
        }) as _,
        None => Box::new(Fill { to, word: Word::U32(0), bytes: 8 }) as _,
    })
}

/// A loop's flag, which a guarded kernel's fault makes false. The thread that would end the loop may have stopped.
pub(super) fn until_fault(flag: Flag, values: &Values) -> Flag {
    Flag { unless: mailbox(values), ..flag }
}

#[derive(Clone)]
pub(super) struct Value {
    pub bytes: Box<[u8]>,
    /// Its copies in device memory, for libraries whose kernels we cannot change.
    pub mirrors: Vec<HeldRegion>,
}
