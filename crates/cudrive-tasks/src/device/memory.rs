//! A device's memory: reserving all that a task needs at once, and evicting to make room.
//!
//! One task reserves at a time. A task that has its memory waits only for transfers, so it is
//! always issued in the end, which unpins its data. So every task that fits the device eventually
//! runs.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::DeviceWorker;
use super::run_history::RunHistories;
use super::streams::UPLOADS;
use super::transfer::SMALL_BYTES;
use crate::engine::{Job, LockedPiece, Piece, add_to};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Allocation, Charge, Places};

pub(super) struct DeviceMemory {
    /// Counts tasks, as the clock for least-recently-used eviction.
    pub clock: u64,
    /// The device's capacity, or less after an allocation has failed.
    limit: usize,
    allocation_error: Option<Error>,
    /// Every piece that has had memory here since the last scan for victims, by id.
    residents: HashMap<u64, Weak<Piece>>,
    /// The pieces to evict, the next one last. Each has its `last_used` as of the scan.
    victims: Vec<(u64, Weak<Piece>)>,
    /// Victims whose write-back to the host is in flight.
    writing_back: Vec<(u64, Arc<Piece>)>,
    /// Graphs take memory too, and are evicted first.
    pub graphs: RunHistories,
}

impl DeviceMemory {
    pub fn new(limit: usize) -> Self {
        let (residents, victims, writing_back, graphs) = Default::default();
        Self { clock: 0, limit, allocation_error: None, residents, victims, writing_back, graphs }
    }
}

impl DeviceWorker<'_> {
    #[inline]
    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        bytes == 0 || self.proxy.used.load(Ordering::Acquire) + bytes <= self.memory.limit
    }

    pub(super) fn room(&self) -> usize {
        self.memory.limit.saturating_sub(self.proxy.used.load(Ordering::Acquire))
    }

    /// Allocates all the task's pieces and charges for its scratch. Returns `None` if it must wait
    /// for room.
    pub(super) fn reserve(&mut self, job: &Job) -> Result<Option<Charge>> {
        let outcome = self.try_to_reserve(job);
        if !matches!(outcome, Ok(None)) {
            (self.memory.limit, self.memory.allocation_error) = (self.proxy.capacity, None);
        }
        outcome
    }

    fn try_to_reserve(&mut self, job: &Job) -> Result<Option<Charge>> {
        loop {
            let lacks = |piece: &&Arc<Piece>| {
                let mut state = piece.lock();
                let replica = state.replica(self.index);
                replica.store.is_none() && !replica.is_with_copier
            };
            let mut lacking: Vec<_> =
                job.accesses.iter().map(|it| &it.piece).filter(lacks).collect();
            lacking.sort_by_key(|piece| piece.id);
            lacking.dedup_by_key(|piece| piece.id);
            let bytes =
                lacking.iter().map(|piece| piece.bytes()).sum::<usize>() + job.spec.scratch_bytes;
            if !self.make_room(bytes) {
                let is_stuck = self.memory.writing_back.is_empty()
                    && self.staged.is_empty()
                    && self.streams.is_empty();
                return self
                    .memory
                    .allocation_error
                    .clone()
                    .filter(|_| is_stuck)
                    .map_or(Ok(None), Err);
            }
            match lacking.into_iter().try_for_each(|piece| self.allocate(piece)) {
                Ok(()) => return Ok(Some(self.charge(job.spec.scratch_bytes))),
                // Others use the device's memory too, so treat what is held now as the capacity.
                Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                    self.memory.limit = self.proxy.used.load(Ordering::Acquire);
                    self.memory.allocation_error = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) fn charge(&self, bytes: usize) -> Charge {
        let charge = Charge::new(&self.proxy.used, bytes);
        let used = self.proxy.used.load(Ordering::Relaxed) as u64;
        self.proxy.counters.peak_bytes.fetch_max(used, Ordering::Relaxed);
        charge
    }

    fn allocate(&mut self, piece: &Arc<Piece>) -> Result<()> {
        // All allocations use one stream, so that cudrive reuses an evicted block without waiting
        // for its work. But in a run, tasks that took turns with one small block could not overlap.
        let stream_id =
            self.streams.run_stream.filter(|_| piece.bytes() <= SMALL_BYTES).unwrap_or(UPLOADS);
        let store = (piece.element.new_store)(&self.streams.all[stream_id].stream, piece.shape)?;
        let allocation = Allocation::new(store, self.charge(piece.bytes()));
        let mut state = piece.lock();
        let replica = state.replica(self.index);
        (replica.store, replica.last_used) = (Some(Arc::new(allocation)), self.memory.clock);
        drop(state);
        let residents = &mut self.memory.residents;
        if residents.len() == residents.capacity() {
            residents.retain(|_, piece| piece.strong_count() > 0);
            residents.reserve(residents.len());
        }
        residents.insert(piece.id, Arc::downgrade(piece));
        Ok(())
    }

    /// Evicts until there is room, and returns whether there is. If not, write-backs may be in
    /// flight.
    fn make_room(&mut self, bytes: usize) -> bool {
        if self.has_room_for(bytes) {
            return true;
        }
        self.memory.graphs.clear();
        for (last_used, piece) in std::mem::take(&mut self.memory.writing_back) {
            self.evict(last_used, piece);
        }
        let mut has_scanned = false;
        loop {
            let writing_back: usize =
                self.memory.writing_back.iter().map(|(_, piece)| piece.bytes()).sum();
            if self.has_room_for(bytes.saturating_sub(writing_back)) {
                return self.has_room_for(bytes);
            }
            match self.memory.victims.pop() {
                Some((last_used, piece)) => {
                    piece.upgrade().into_iter().for_each(|it| self.evict(last_used, it))
                }
                None if has_scanned => return false,
                None => {
                    self.find_victims();
                    has_scanned = true;
                }
            }
        }
    }

    /// Lists the evictable pieces: stale copies first, and then the least recently used.
    fn find_victims(&mut self) {
        let mut found = Vec::new();
        self.memory.residents.retain(|_, weak| {
            let Some(piece) = weak.upgrade() else { return false };
            let mut state = piece.lock();
            let is_valid = state.valid.intersects(self.here);
            let replica = state.replica(self.index);
            if replica.store.is_some() && replica.pins == 0 {
                found.push((is_valid, replica.last_used, piece.id, weak.clone()));
            }
            replica.store.is_some() || replica.is_with_copier
        });
        found.retain(|it| self.memory.writing_back.iter().all(|(_, piece)| piece.id != it.2));
        found.sort_by_key(|&(is_valid, last_used, id, _)| {
            std::cmp::Reverse((is_valid, last_used, id))
        });
        self.memory.victims =
            found.into_iter().map(|(_, last_used, _, piece)| (last_used, piece)).collect();
    }

    /// Frees a piece's memory, or starts to, unless it has been used since it was picked.
    fn evict(&mut self, last_used: u64, piece: Arc<Piece>) {
        let mut state = piece.lock();
        let is_only = state.valid == self.here && !state.is_unwritten;
        let is_downloading = state.is_downloading;
        let replica = state.replica(self.index);
        if replica.store.is_none() || replica.pins > 0 || replica.last_used != last_used {
            return;
        }
        if !is_only && !is_downloading && replica.uploads == 0 {
            let store = replica.take_store();
            add_to(&self.proxy.counters.evictions, state.valid.intersects(self.here).into());
            state.valid = state.valid - self.here;
            drop(state);
            return drop(store);
        }
        let starts = is_only && !is_downloading;
        if starts {
            (state.is_downloading, state.download_source) = (true, self.index);
        }
        state.add_device_waiter(self.index);
        drop(state);
        if starts {
            self.start_download(piece.clone());
        }
        self.memory.writing_back.push((last_used, piece));
    }

    pub(super) fn residents(&self) -> Vec<Arc<Piece>> {
        self.memory.residents.values().filter_map(Weak::upgrade).collect()
    }

    /// Drops all that a lost device held, and poisons the pieces that were valid only there.
    pub(super) fn drop_lost_memory(&mut self, loss: &Error) {
        (self.memory.victims, self.memory.writing_back) = Default::default();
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

fn forget(state: &mut LockedPiece<'_>, device: usize, loss: &Error) -> Option<Arc<Allocation>> {
    if state.valid == Places::device(device) && !state.is_unwritten {
        state.poison(loss);
    }
    state.valid = state.valid - Places::device(device);
    state.replica(device).take_store()
}
