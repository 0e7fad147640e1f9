//! Bounding the memory of temporaries: accumulators, and data whose last handle has been dropped.
//!
//! A temporary counts against a [`Budget`] until the task that frees it has run. Past the limit:
//! - a task that would give memory to new data is held back, and submission goes on;
//! - where the memory is there already, or comes from another rank, submission waits.
//!
//! Either waits only for as much as was counted before it, which earlier tasks will free. So neither
//! can close a cycle. Data that the program still holds is not counted, since no wait would free it.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Accesses, Body, Job, Jobs, Kind, Piece, Places, Plan, Program, Standing};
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
    fn add(&mut self, more: Self) {
        self.bytes += more.bytes;
        self.tasks += more.tasks;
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
    fn allows(self, counted: Amount, freed: Amount) -> bool {
        let bytes = counted.bytes.saturating_sub(freed.bytes);
        let is_few = counted.tasks.saturating_sub(freed.tasks) <= self.tasks as u64;
        bytes <= self.bytes as u128 || (is_few && bytes <= self.most_bytes as u128)
    }
}

pub(crate) struct Budget {
    limit: Limit,
    totals: Mutex<Totals>,
    was_freed: Condvar,
}

#[derive(Default)]
struct Totals {
    /// Both only grow.
    counted: Amount,
    freed: Amount,
    last_maker: u64,
    /// Oldest first, each with what had been counted when it was submitted.
    held_back: VecDeque<(Job, Amount)>,
}

impl Budget {
    fn new(limit: Limit) -> Arc<Self> {
        Arc::new(Self { limit, totals: Mutex::default(), was_freed: Condvar::new() })
    }

    /// Counts a temporary, and the task with this id that made it, unless that is counted already.
    fn count(self: &Arc<Self>, bytes: usize, maker: Option<u64>) -> Refund {
        let mut totals = self.totals.lock();
        let is_first = maker.is_some_and(|id| mem::replace(&mut totals.last_maker, id) != id);
        let amount = Amount { bytes: bytes as u128, tasks: is_first.into() };
        totals.counted.add(amount);
        Refund { budget: self.clone(), amount }
    }

    fn is_exceeded(&self) -> bool {
        let totals = self.totals.lock();
        !self.limit.allows(totals.counted, totals.freed)
    }

    /// Holds back a task that is being submitted, if the limit is exceeded, and tells whether it is.
    fn hold_back(&self, job: &Job) -> bool {
        let mut totals = self.totals.lock();
        let counted = totals.counted;
        let waits = !self.limit.allows(counted, totals.freed) && job.block();
        totals.held_back.extend(waits.then(|| (job.clone(), counted)));
        waits
    }

    /// Blocks until what has been counted so far is within the limit.
    pub fn wait(&self) {
        let mut totals = self.totals.lock();
        let counted = totals.counted;
        self.was_freed.wait_while(&mut totals, |totals| !self.limit.allows(counted, totals.freed));
    }
}

/// The body of the task that frees a temporary.
struct Refund {
    budget: Arc<Budget>,
    amount: Amount,
}

impl Body for Refund {
    fn freed(&self, ready: &mut Jobs) {
        let Budget { limit, totals, was_freed } = &*self.budget;
        let mut totals = totals.lock();
        totals.freed.add(self.amount);
        let freed = totals.freed;
        while let Some((job, _)) = totals.held_back.pop_front_if(|it| limit.allows(it.1, freed)) {
            job.unblock(ready);
        }
        was_freed.notify_all();
    }

    fn held_back(&self) -> Vec<Job> {
        self.budget.totals.lock().held_back.iter().map(|it| it.0.clone()).collect()
    }
}

/// The id of the task that first gave a piece memory, and the budget that held that task back.
pub(super) type Maker = (u64, Arc<Budget>);

pub(crate) struct Temporaries {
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
        Self { by_codelet: HashMap::new(), first_tasks, given, is_full: false }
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
        all.insert(key, Budget::new(self.first_tasks.limit));
        self.first_tasks.clone()
    }

    fn count_given(&mut self, bytes: usize, id: Option<u64>) -> Refund {
        let refund = self.given.count(bytes, id);
        self.is_full = self.given.is_exceeded();
        refund
    }

    /// The budget that submission must wait for, if any.
    pub fn take_exceeded(&mut self) -> Option<Arc<Budget>> {
        mem::take(&mut self.is_full).then(|| self.given.clone())
    }
}

impl Program {
    /// Notes the pieces that a new task gives memory to, and holds it back if too many earlier ones
    /// have yet to be freed. Tells whether it is held back.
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
        budget.is_some_and(|budget| budget.hold_back(job))
    }

    /// Counts a task's large parameters until it has run.
    #[inline(never)]
    pub(super) fn count_parameters(&mut self, job: &Job, bytes: usize, ready: &mut Jobs) {
        let refund = self.temporaries.count_given(bytes, Some(job.id));
        let release = self.node(Plan::internal(Kind::Release), Accesses::new(), refund);
        let waits = job.precede(&release);
        self.link(release, [].into_iter(), waits, ready);
    }

    /// As [`release`](Self::release), for a piece whose last handle has been dropped.
    pub fn release_temporary(&mut self, piece: &Arc<Piece>, slot: usize, ready: &mut Jobs) {
        let (bytes, id) = (piece.bytes(), self.next_id());
        let entry = &mut self.entries[slot];
        // Lent memory is not freed, and that of a split whole or a gathered part has moved on.
        let is_own = piece.scope_tag == 0 && matches!(entry.standing, Standing::Whole);
        let refund = match entry.maker.take() {
            _ if bytes < MIN_BYTES || !is_own => None,
            Some((maker, budget)) => Some(budget.count(bytes, Some(maker))),
            // All the parts of one whole count as one task's.
            None => {
                Some(self.temporaries.count_given(bytes, (piece.origin == (0, 0)).then_some(id)))
            }
        };
        match refund {
            Some(refund) => self.release(piece, slot, refund, ready),
            None => self.release(piece, slot, (), ready),
        };
    }
}
