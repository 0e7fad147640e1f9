//! What a device's memory holds: reserving all of a task's at once, and evicting to make room.
//!
//! One task reserves at a time. Those that have their memory wait only for transfers, so they are
//! always issued in the end, which unpins their data. So a task that fits always gets its turn.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::lanes::UP;
use super::port::count;
use super::series::Graphs;
use super::store::Charge;
use super::{Driver, Held};
use crate::engine::{Job, Locked, Piece, Places};
use crate::{Error, ErrorKind, Result};

pub(super) struct Memory {
    /// Counts tasks, for the order of use.
    pub clock: u64,
    /// The device's capacity, or less while it has refused an allocation.
    limit: usize,
    refusal: Option<Error>,
    /// Every piece that has had memory here since the last look, by id.
    residents: HashMap<u64, Weak<Piece>>,
    /// The next to evict is last. Each has when it was last used, as of the look.
    victims: Vec<(u64, Weak<Piece>)>,
    /// Victims that are being written back.
    leaving: Vec<(u64, Arc<Piece>)>,
    /// They take memory too, and are the first to go.
    pub graphs: Graphs,
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        let (residents, victims, leaving, graphs) = Default::default();
        Self { clock: 0, limit, refusal: None, residents, victims, leaving, graphs }
    }
}

impl Driver<'_> {
    #[inline]
    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        bytes == 0 || self.port.used.load(Ordering::Acquire) + bytes <= self.memory.limit
    }

    pub(super) fn room(&self) -> usize {
        self.memory.limit.saturating_sub(self.port.used.load(Ordering::Acquire))
    }

    /// Gives all the task's pieces memory, and charges for its scratch, unless it has to wait.
    pub(super) fn reserve(&mut self, job: &Job) -> Result<Option<Charge>> {
        let outcome = self.try_to_reserve(job);
        if !matches!(outcome, Ok(None)) {
            (self.memory.limit, self.memory.refusal) = (self.port.capacity, None);
        }
        outcome
    }

    fn try_to_reserve(&mut self, job: &Job) -> Result<Option<Charge>> {
        loop {
            let lacks = |piece: &&Arc<Piece>| {
                let mut state = piece.lock();
                let replica = state.replica(self.index);
                replica.store.is_none() && !replica.is_lent
            };
            let mut lacking: Vec<_> =
                job.accesses.iter().map(|it| &it.piece).filter(lacks).collect();
            lacking.sort_by_key(|piece| piece.id);
            lacking.dedup_by_key(|piece| piece.id);
            let bytes =
                lacking.iter().map(|piece| piece.bytes()).sum::<usize>() + job.plan.scratch_bytes;
            if !self.make_room(bytes) {
                let is_stuck = self.memory.leaving.is_empty()
                    && self.staged.is_empty()
                    && self.lanes.is_empty();
                return self.memory.refusal.clone().filter(|_| is_stuck).map_or(Ok(None), Err);
            }
            match lacking.into_iter().try_for_each(|piece| self.allocate(piece)) {
                Ok(()) => return Ok(Some(self.charge(job.plan.scratch_bytes))),
                // Others use the device too, so what is held now is all that there is.
                Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                    self.memory.limit = self.port.used.load(Ordering::Acquire);
                    self.memory.refusal = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) fn charge(&self, bytes: usize) -> Charge {
        let charge = Charge::new(&self.port.used, bytes);
        let used = self.port.used.load(Ordering::Relaxed) as u64;
        self.port.counts.peak_bytes.fetch_max(used, Ordering::Relaxed);
        charge
    }

    fn allocate(&mut self, piece: &Arc<Piece>) -> Result<()> {
        // With one stream for all, cudrive reuses an evicted block without waiting for its work.
        let store = (piece.element.store)(&self.lanes.each[UP].stream, piece.shape)?;
        let held = Held::new(store, self.charge(piece.bytes()));
        let mut state = piece.lock();
        let replica = state.replica(self.index);
        (replica.store, replica.last_used) = (Some(Arc::new(held)), self.memory.clock);
        drop(state);
        let residents = &mut self.memory.residents;
        if residents.len() == residents.capacity() {
            residents.retain(|_, piece| piece.strong_count() > 0);
            residents.reserve(residents.len());
        }
        residents.insert(piece.id, Arc::downgrade(piece));
        Ok(())
    }

    /// Evicts until there is room, and tells whether there is. If not, write-backs may be under way.
    fn make_room(&mut self, bytes: usize) -> bool {
        if self.has_room_for(bytes) {
            return true;
        }
        self.memory.graphs.clear();
        for (last_used, piece) in std::mem::take(&mut self.memory.leaving) {
            self.evict(last_used, piece);
        }
        let mut has_looked = false;
        loop {
            let leaving: usize = self.memory.leaving.iter().map(|(_, piece)| piece.bytes()).sum();
            if self.has_room_for(bytes.saturating_sub(leaving)) {
                return self.has_room_for(bytes);
            }
            match self.memory.victims.pop() {
                Some((last_used, piece)) => {
                    piece.upgrade().into_iter().for_each(|it| self.evict(last_used, it))
                }
                None if has_looked => return false,
                None => {
                    self.find_victims();
                    has_looked = true;
                }
            }
        }
    }

    /// Stale copies go first, and then the least recently used.
    fn find_victims(&mut self) {
        let mut found = Vec::new();
        self.memory.residents.retain(|_, weak| {
            let Some(piece) = weak.upgrade() else { return false };
            let mut state = piece.lock();
            let is_valid = state.valid.meets(self.here);
            let replica = state.replica(self.index);
            if replica.store.is_some() && replica.pins == 0 {
                found.push((is_valid, replica.last_used, piece.id, weak.clone()));
            }
            replica.store.is_some() || replica.is_lent
        });
        found.retain(|it| self.memory.leaving.iter().all(|(_, piece)| piece.id != it.2));
        found.sort_by_key(|&(is_valid, last_used, id, _)| {
            std::cmp::Reverse((is_valid, last_used, id))
        });
        self.memory.victims =
            found.into_iter().map(|(_, last_used, _, piece)| (last_used, piece)).collect();
    }

    /// Frees a piece's memory, or starts to, unless it has been used since it was picked.
    fn evict(&mut self, last_used: u64, piece: Arc<Piece>) {
        let mut state = piece.lock();
        let is_only = state.valid == self.here && !state.is_blank;
        let is_downloading = state.is_downloading;
        let replica = state.replica(self.index);
        if replica.store.is_none() || replica.pins > 0 || replica.last_used != last_used {
            return;
        }
        if !is_only && !is_downloading && replica.uploads == 0 {
            let store = replica.take_store();
            count(&self.port.counts.evictions, state.valid.meets(self.here).into());
            state.valid = state.valid - self.here;
            drop(state);
            return drop(store);
        }
        let starts = is_only && !is_downloading;
        if starts {
            (state.is_downloading, state.download_source) = (true, self.index);
        }
        state.tell_device(self.index);
        drop(state);
        if starts {
            self.start_download(piece.clone());
        }
        self.memory.leaving.push((last_used, piece));
    }

    pub(super) fn residents(&self) -> Vec<Arc<Piece>> {
        self.memory.residents.values().filter_map(Weak::upgrade).collect()
    }

    /// Forgets all that a lost device held, and spoils what nothing else has.
    pub(super) fn abandon_memory(&mut self, loss: &Error) {
        (self.memory.victims, self.memory.leaving) = Default::default();
        self.memory.graphs.clear();
        for piece in self.memory.residents.drain().filter_map(|(_, piece)| piece.upgrade()) {
            let mut state = piece.lock();
            let store = forget(&mut state, self.index, loss);
            let waiters = state.take_waiters();
            drop(state);
            drop(store);
            self.engine.wake(waiters, &mut self.ready);
        }
    }
}

fn forget(state: &mut Locked<'_>, device: usize, loss: &Error) -> Option<Arc<Held>> {
    if state.valid == Places::device(device) && !state.is_blank {
        state.spoil(loss);
    }
    state.valid = state.valid - Places::device(device);
    state.replica(device).take_store()
}
