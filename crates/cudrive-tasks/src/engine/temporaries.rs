//! Bounding the memory of temporaries: accumulators, and data whose last handle has been dropped.
//!
//! A temporary counts against a [`Budget`] from when its *maker*, the task that gives it memory, may
//! start, until the task that frees it has run. So a chain counts only for the link that it has
//! reached, however far ahead it has been submitted. Past the limit:
//! - a maker that is otherwise ready is held back, and submission goes on;
//! - where the memory is there already, or comes from another rank, submission waits.
//!
//! Either waits only for temporaries that were dropped before it was submitted, which earlier tasks
//! will free. So neither can close a cycle. Data that the program still holds is not counted, since no
//! wait would free it.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

use super::{Accesses, Body, Engine, Job, Jobs, Kind, Piece, Places, Plan, Program, Standing};
use crate::digest;

/// The window alone bounds anything smaller, which keeps tiny tasks clear of all this.
pub(super) const MIN_BYTES: usize = 4 << 10;
const DEFAULT_BYTES: usize = 64 << 20;

/// Temporaries, and how many tasks made them.
#[derive(Clone, Copy, Default)]
struct Amount {
    bytes: u128,
    tasks: u64,
}

impl Amount {
    fn plus(self, more: Self) -> Self {
        Self { bytes: self.bytes + more.bytes, tasks: self.tasks + more.tasks }
    }

    fn minus(self, less: Self) -> Self {
        Self { bytes: self.bytes - less.bytes, tasks: self.tasks - less.tasks }
    }
}

#[derive(Clone, Copy)]
struct Limit {
    bytes: usize,
    /// The temporaries of this many tasks are allowed beyond `bytes`, up to `most_bytes`.
    tasks: usize,
    most_bytes: usize,
}

impl Limit {
    fn allows(self, Amount { bytes, tasks }: Amount) -> bool {
        let is_few = tasks <= self.tasks as u64;
        bytes <= self.bytes as u128 || (is_few && bytes <= self.most_bytes as u128)
    }
}

/// The temporaries that count, each by the id of the task that frees it.
struct Counted {
    limit: Limit,
    /// As many of the earliest as the limit allows, their sum, and the rest.
    within: BTreeMap<u64, Amount>,
    sum: Amount,
    beyond: BTreeMap<u64, Amount>,
}

impl Counted {
    /// Whether those that were dropped before the task with this id are within the limit.
    fn allows(&self, id: u64) -> bool {
        self.beyond.first_key_value().is_none_or(|(&first, _)| id < first)
    }

    fn get(&self, id: u64) -> Option<Amount> {
        self.within.get(&id).or_else(|| self.beyond.get(&id)).copied()
    }

    fn insert(&mut self, id: u64, amount: Amount) {
        if !self.allows(id) {
            self.beyond.insert(id, amount);
            return;
        }
        self.within.insert(id, amount);
        self.sum = self.sum.plus(amount);
        while !self.limit.allows(self.sum)
            && let Some((id, amount)) = self.within.pop_last()
        {
            self.sum = self.sum.minus(amount);
            self.beyond.insert(id, amount);
        }
    }

    fn remove(&mut self, id: u64) {
        match self.within.remove(&id) {
            Some(amount) => self.sum = self.sum.minus(amount),
            None => _ = self.beyond.remove(&id),
        }
        while let Some(first) = self.beyond.first_entry()
            && self.limit.allows(self.sum.plus(*first.get()))
        {
            let (id, amount) = first.remove_entry();
            self.sum = self.sum.plus(amount);
            self.within.insert(id, amount);
        }
    }
}

pub(crate) struct Budget {
    state: Mutex<State>,
    was_freed: Condvar,
}

struct State {
    counted: Counted,
    last_maker: u64,
    /// By maker, the temporaries that will count once it starts.
    unstarted: HashMap<u64, SmallVec<[(u64, Amount); 1]>>,
    /// By id, the makers that wait for nothing but memory.
    held_back: BTreeMap<u64, Job>,
}

impl State {
    /// Adds the makers that there is room for to `ready`.
    fn start_allowed(&mut self, ready: &mut Jobs) {
        while let Some(first) = self.held_back.first_entry()
            && self.counted.allows(*first.key())
        {
            let job = first.remove();
            let made = self.unstarted.remove(&job.id).unwrap_or_default();
            self.discount_inputs(&job, made.iter().map(|it| it.1.bytes).sum());
            made.into_iter().for_each(|(id, amount)| self.counted.insert(id, amount));
            ready.push(job);
        }
    }

    /// Lets a maker's temporaries, of this many bytes, take the place of those that only it still
    /// uses. So a running chain counts for one link, and every worker can have a chain.
    fn discount_inputs(&mut self, maker: &Job, mut bytes: u128) {
        if bytes == 0 {
            return;
        }
        for next in maker.successors().iter().filter(|it| it.pending.load(Ordering::Acquire) == 1) {
            if let Some(input) = self.counted.get(next.id).filter(|it| it.bytes <= bytes) {
                bytes -= input.bytes;
                self.counted.remove(next.id);
            }
        }
    }
}

impl Budget {
    fn new(limit: Limit) -> Arc<Self> {
        let (within, sum, beyond, unstarted, held_back) = Default::default();
        let counted = Counted { limit, within, sum, beyond };
        let state = Mutex::new(State { counted, last_maker: 0, unstarted, held_back });
        Arc::new(Self { state, was_freed: Condvar::new() })
    }

    /// Counts the temporary that task `id` frees, and its maker, unless that is counted already.
    fn count(self: &Arc<Self>, id: u64, bytes: usize, maker: Option<u64>) -> Refund {
        let mut state = self.state.lock();
        let is_first = maker.is_some_and(|it| mem::replace(&mut state.last_maker, it) != it);
        let amount = Amount { bytes: bytes as u128, tasks: is_first.into() };
        match maker.and_then(|it| state.unstarted.get_mut(&it)) {
            Some(made) => made.push((id, amount)),
            None => state.counted.insert(id, amount),
        }
        Refund { budget: self.clone(), id, maker, engine: Weak::new() }
    }

    fn is_exceeded(&self) -> bool {
        !self.state.lock().counted.beyond.is_empty()
    }

    /// Adds a maker whose predecessors have released it to `ready`, now or once there is room.
    pub(super) fn start_or_hold_back(&self, job: Job, ready: &mut Jobs) {
        let mut state = self.state.lock();
        state.held_back.insert(job.id, job);
        state.start_allowed(ready);
    }

    /// Blocks until what has been counted so far is within the limit.
    pub fn wait(&self) {
        let mut state = self.state.lock();
        if let Some((&last, _)) = state.counted.beyond.last_key_value() {
            self.was_freed.wait_while(&mut state, |state| !state.counted.allows(last));
        }
    }
}

/// The body of the task that frees a temporary.
struct Refund {
    budget: Arc<Budget>,
    /// Its task's.
    id: u64,
    maker: Option<u64>,
    /// Whose tasks the temporary may hold back, if any.
    engine: Weak<Engine>,
}

impl Body for Refund {
    fn freed(&self, ready: &mut Jobs) {
        let mut state = self.budget.state.lock();
        match self.maker.and_then(|it| state.unstarted.get_mut(&it)) {
            Some(made) => made.retain(|it| it.0 != self.id),
            None => state.counted.remove(self.id),
        }
        state.start_allowed(ready);
        self.budget.was_freed.notify_all();
    }

    fn stop_holding_back(&self) {
        if let Some(engine) = self.engine.upgrade() {
            let mut ready = Jobs::new();
            self.freed(&mut ready);
            engine.advance(&mut ready);
        }
    }
}

/// The id of the task that first gave a piece memory, and that task's budget.
pub(super) type Maker = (u64, Arc<Budget>);

pub(crate) struct Temporaries {
    limit: Limit,
    /// For what tasks make, by their codelet's name, so that one's backlog does not hold up another.
    by_codelet: HashMap<u64, Arc<Budget>>,
    /// For each codelet's first task, since a program may give every task a codelet of its own.
    first_tasks: Arc<Budget>,
    /// For memory that no task can put off.
    given: Arc<Budget>,
    /// That may be exceeded.
    pub is_full: bool,
}

impl Temporaries {
    pub fn new(
        bytes: Option<usize>,
        cpus: usize,
        host_bytes: usize,
        device_bytes: impl ExactSizeIterator<Item = usize>,
    ) -> Self {
        // Each worker has one to run, and some are ready or wait for their turn to be combined.
        let tasks = cpus + cpus / 2 + 2 * device_bytes.len() + 2;
        let quarters = device_bytes.chain([host_bytes]).map(|it| it / 4);
        let bytes = bytes.unwrap_or_else(|| quarters.fold(DEFAULT_BYTES, usize::min));
        let limit = Limit { bytes, tasks, most_bytes: host_bytes / 4 };
        let (first_tasks, given) = (Budget::new(limit), Budget::new(limit));
        Self { limit, by_codelet: HashMap::new(), first_tasks, given, is_full: false }
    }

    fn budget_for(&mut self, codelet: &str) -> Arc<Budget> {
        let (all, key) = (&mut self.by_codelet, digest::of(codelet));
        if let Some(budget) = all.get(&key) {
            return budget.clone();
        }
        if all.len() == all.capacity() {
            all.retain(|_, budget| Arc::strong_count(budget) > 1);
            all.reserve(all.len() + 64);
        }
        all.insert(key, Budget::new(self.limit));
        self.first_tasks.clone()
    }

    fn count_given(&mut self, id: u64, bytes: usize, maker: Option<u64>) -> Refund {
        let refund = self.given.count(id, bytes, maker);
        self.is_full = self.given.is_exceeded();
        refund
    }

    /// The budget that submission must wait for, if any.
    pub fn take_exceeded(&mut self) -> Option<Arc<Budget>> {
        mem::take(&mut self.is_full).then(|| self.given.clone())
    }
}

impl Program {
    /// Notes the pieces that a new task gives memory to, and has it start only while not too many
    /// earlier ones have yet to be freed. Tells whether it is such a maker.
    #[inline(never)]
    pub(super) fn limit_maker(&mut self, job: &Job, slots: impl Iterator<Item = usize>) -> bool {
        let Some(profile) = job.body.profile() else { return false };
        let mut budget = None;
        for (access, slot) in job.accesses.iter().zip(slots) {
            // Only data of zeros is at hand everywhere before its first use.
            if !self.entries[slot].is_used() && access.piece.at_hand() == Places::ALL {
                let budget =
                    budget.get_or_insert_with(|| self.temporaries.budget_for(&profile.name));
                self.entries[slot].maker = Some((job.id, budget.clone()));
            }
        }
        let Some(budget) = budget else { return false };
        budget.state.lock().unstarted.insert(job.id, SmallVec::new());
        job.set_budget(budget);
        true
    }

    /// Counts a task's large parameters until it has run.
    #[inline(never)]
    pub(super) fn count_parameters(&mut self, job: &Job, bytes: usize, ready: &mut Jobs) {
        let refund = self.temporaries.count_given(self.next_id(), bytes, Some(job.id));
        let release = self.node(Plan::internal(Kind::Release), Accesses::new(), refund);
        let waits = job.precede(&release);
        self.link(release, [].into_iter(), waits, ready);
    }

    /// As [`release`](Self::release), for a piece whose last handle has been dropped.
    pub fn release_temporary(
        &mut self,
        engine: &Arc<Engine>,
        piece: &Arc<Piece>,
        slot: usize,
        ready: &mut Jobs,
    ) {
        let (bytes, id) = (piece.bytes(), self.next_id());
        let entry = &mut self.entries[slot];
        // Lent memory is not freed, and that of a split whole or a gathered part has moved on.
        let is_own = piece.scope_tag == 0 && matches!(entry.standing, Standing::Whole);
        let refund = match entry.maker.take() {
            _ if bytes < MIN_BYTES || !is_own => None,
            Some((maker, budget)) => Some(Refund {
                engine: Arc::downgrade(engine),
                ..budget.count(id, bytes, Some(maker))
            }),
            // All the parts of one whole count as one task's.
            None => Some(self.temporaries.count_given(
                id,
                bytes,
                (piece.origin == (0, 0)).then_some(id),
            )),
        };
        match refund {
            Some(refund) => self.release(piece, slot, refund, ready),
            None => self.release(piece, slot, (), ready),
        };
    }
}
