//! A submitted task, in one allocation with its arguments.
//!
//! It passes two points. It is *released* when its successors may go ahead: on the host once it has
//! run, and on a device once its work is on a stream. It is *done* when its outcome is known.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use cudrive::Stream;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::temporaries::Budget;
use super::{Engine, Lease, Member, Model, Piece, Places, ScopeTag};
use crate::cluster::Mode;
use crate::codelet::{DeviceSlot, HostSlot};
use crate::error::contain;
use crate::{Error, Outcome, Result};

pub(crate) type Job = Arc<Node<dyn Body>>;
pub(crate) type Jobs = SmallVec<[Job; 2]>;
pub(crate) type Accesses = SmallVec<[Access; 3]>;

#[derive(Clone)]
pub(crate) struct Access {
    pub piece: Arc<Piece>,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A codelet.
    Call,
    /// Stands between two groups of tasks, so that they need no edge for each pair.
    Join,
    /// Brings its data to its place.
    Fetch,
    /// Waits until its data's value is settled, wherever that is.
    Settle,
    /// Hands its data on the host to someone outside.
    Lease,
    /// A lease to write, whose data gets no memory until its holder asks.
    Import,
    /// Frees the devices' copies of a value that the host has.
    DropCopies,
    /// The whole comes first among the accesses, and then the parts.
    Split,
    Gather,
    /// Frees its data's memory. A `Discard` leaves the piece usable by a later write.
    Release,
    Discard,
}

/// What a codelet's tasks share.
pub(crate) struct Profile {
    pub name: String,
    pub model: Model,
}

impl Profile {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), model: Model::default() }
    }
}

/// What a task does.
pub(crate) trait Body: Send + Sync {
    fn profile(&self) -> Option<&Profile> {
        None
    }

    /// # Safety
    /// The slots are those of the task's accesses, and it has the right to use them in its modes.
    /// No other thread has the task meanwhile.
    unsafe fn on_host(&self, _slots: &mut [HostSlot]) -> Outcome {
        Ok(())
    }

    /// # Safety
    /// As for [`on_host`](Self::on_host).
    unsafe fn on_device(&self, _stream: &Stream, _slots: &mut [DeviceSlot]) -> Outcome {
        Ok(())
    }

    /// Whether it is known to set all that is in use of each output, which then needs no zeroing.
    fn writes_every_element(&self) -> bool {
        false
    }

    fn grant(&self, _lease: Lease) {}

    /// Called as a [`Kind::Release`] ends, to start the tasks that waited for memory.
    fn freed(&self, _ready: &mut Jobs) {}

    /// Starts those tasks now, and holds back no others, since its memory may not be freed before they end.
    fn stop_holding_back(&self) {}

    /// Whether it is a lease that its holder has [abandoned](Self::abandon) before it was granted.
    fn is_withdrawn(&self) -> bool {
        false
    }

    /// Drops the arguments of a task that will not run.
    fn abandon(&self) {}

    /// Its place in a series, if it has one.
    #[inline]
    fn member(&self) -> Option<&Member> {
        None
    }
}

impl Body for () {}

/// A body that many tasks share.
impl Body for Arc<dyn Body> {
    fn profile(&self) -> Option<&Profile> {
        (**self).profile()
    }

    unsafe fn on_host(&self, slots: &mut [HostSlot]) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { (**self).on_host(slots) }
    }

    unsafe fn on_device(&self, stream: &Stream, slots: &mut [DeviceSlot]) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { (**self).on_device(stream, slots) }
    }
}

/// All that is known of a task before it is submitted, but for its data and its body.
#[derive(Clone)]
pub(crate) struct Plan {
    pub kind: Kind,
    pub priority: i32,
    pub allowed: Places,
    /// The one CPU worker that may run it.
    pub worker: Option<u16>,
    pub scratch_bytes: usize,
    pub name: Option<Arc<str>>,
    /// Why no place is allowed. It fails with this when its turn comes.
    pub refusal: Option<Error>,
}

impl Plan {
    /// The runtime's own work, which others wait for, and so goes first.
    pub fn internal(kind: Kind) -> Self {
        let (priority, allowed) = (i32::MAX, Places::HOST);
        Self { kind, priority, allowed, worker: None, scratch_bytes: 0, name: None, refusal: None }
    }
}

const WAITING: u8 = 0;
const RELEASED: u8 = 1;
const DONE: u8 = 2;
const FAILED: u8 = 3;

pub(crate) struct Node<B: ?Sized> {
    /// Its place in the window.
    pub id: u64,
    /// Its place among the program's steps.
    pub step: u64,
    /// Its runtime's.
    pub runtime: u32,
    /// That of the scope that it was submitted in, or 0.
    pub scope_tag: u32,
    /// One more than the number of the device whose thread has taken it on, or 0.
    driver: AtomicU8,
    pub is_traced: bool,
    pub commutes: bool,
    pub has_turn: AtomicBool,
    /// Whether `links` has a budget.
    has_budget: AtomicBool,
    /// Changed only while `links` is locked.
    stage: AtomicU8,
    /// Its unreleased predecessors, and one more while it is being submitted.
    pub pending: AtomicU32,
    /// The allowed places, less those that have been ruled out, and then the chosen one.
    places: AtomicU64,
    /// Its address, or 0. It is only a hint for the cache.
    first_successor: AtomicUsize,
    links: Mutex<Links>,
    pub plan: Plan,
    pub accesses: Accesses,
    pub body: B,
}

#[derive(Default)]
struct Links {
    successors: SmallVec<[Job; 1]>,
    rare: Option<Box<Rare>>,
}

#[derive(Default)]
struct Rare {
    wakers: Vec<Waker>,
    failure: Option<Failure>,
    /// What must have room before it starts.
    budget: Option<Arc<Budget>>,
}

/// A task's error, and the engine that wants to know when it has been seen.
type Failure = (Error, Weak<Engine>);

impl<B> Node<B> {
    #[inline]
    pub fn new(
        ids: (u32, u64, u64),
        is_traced: bool,
        plan: Plan,
        accesses: Accesses,
        body: B,
    ) -> Self {
        Self {
            runtime: ids.0,
            id: ids.1,
            step: ids.2,
            scope_tag: ScopeTag::current(),
            driver: AtomicU8::new(0),
            is_traced,
            commutes: accesses.iter().any(|access| access.mode == Mode::Commute),
            has_turn: AtomicBool::new(false),
            has_budget: AtomicBool::new(false),
            stage: AtomicU8::new(WAITING),
            pending: AtomicU32::new(1),
            places: AtomicU64::new(plan.allowed.0),
            first_successor: AtomicUsize::new(0),
            links: Mutex::default(),
            plan,
            accesses,
            body,
        }
    }
}

impl Node<dyn Body> {
    pub fn name(&self) -> &str {
        let profile = || self.body.profile().map(|profile| &*profile.name);
        self.plan.name.as_deref().or_else(profile).unwrap_or(match self.plan.kind {
            Kind::Call => "task",
            Kind::Join => "join",
            Kind::Fetch => "fetch",
            Kind::Settle => "wait",
            Kind::Lease => "host access",
            Kind::Import => "receive",
            Kind::DropCopies => "drop copies",
            Kind::Split => "split",
            Kind::Gather => "gather",
            Kind::Release | Kind::Discard => "free",
        })
    }

    #[inline]
    pub fn places(&self) -> Places {
        Places(self.places.load(Ordering::Relaxed))
    }

    pub fn set_places(&self, places: Places) {
        self.places.store(places.0, Ordering::Relaxed);
    }

    pub fn driver(&self) -> Option<usize> {
        usize::from(self.driver.load(Ordering::Relaxed)).checked_sub(1)
    }

    #[inline]
    pub fn set_driver(&self, device: Option<usize>) {
        self.driver.store(device.map_or(0, |it| it as u8 + 1), Ordering::Relaxed);
    }

    /// The capacity of all its data, which its run time is taken to depend on.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.accesses.iter().map(|access| access.piece.bytes()).fold(0, usize::saturating_add)
    }

    /// Makes `successor` wait for this one, unless it has been released. Tells whether it waits.
    #[inline]
    pub fn precede(&self, successor: &Job) -> bool {
        if self.stage.load(Ordering::Acquire) != WAITING {
            return false;
        }
        let mut links = self.links.lock();
        let is_new = self.stage.load(Ordering::Relaxed) == WAITING
            && links.successors.last().is_none_or(|last| last.id != successor.id);
        if is_new {
            successor.pending.fetch_add(1, Ordering::Relaxed);
            if links.successors.is_empty() {
                self.first_successor.store(Arc::as_ptr(successor).addr(), Ordering::Relaxed);
            }
            links.successors.push(successor.clone());
        }
        is_new
    }

    /// The tasks that wait for it to be released.
    pub fn successors(&self) -> Vec<Job> {
        self.links.lock().successors.to_vec()
    }

    /// Has a task that is being submitted wait, after its predecessors, for room in a budget.
    pub(super) fn set_budget(&self, budget: Arc<Budget>) {
        self.links.lock().rare.get_or_insert_default().budget = Some(budget);
        self.has_budget.store(true, Ordering::Relaxed);
    }

    /// Keeps a task that is being submitted, or has predecessors, from becoming ready until it is
    /// [unblocked](Self::unblock). False if it is ready already.
    pub fn block(&self) -> bool {
        let more = |pending| (pending > 0).then_some(pending + 1);
        self.pending.fetch_update(Ordering::AcqRel, Ordering::Acquire, more).is_ok()
    }

    /// Adds it to `ready` if it waited for nothing else.
    #[inline]
    pub fn unblock(self: Arc<Self>, ready: &mut Jobs) {
        if self.pending.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.become_ready(ready);
        }
    }

    /// Adds a task that has no predecessors left to `ready`, unless its budget holds it back.
    #[inline]
    pub(super) fn become_ready(self: Arc<Self>, ready: &mut Jobs) {
        if self.has_budget.load(Ordering::Relaxed) {
            self.ask_budget(ready);
        } else {
            ready.push(self);
        }
    }

    #[cold]
    fn ask_budget(self: Arc<Self>, ready: &mut Jobs) {
        let budget = self.links.lock().rare.as_mut().and_then(|rare| rare.budget.take());
        budget.expect("a task becomes ready once").start_or_hold_back(self, ready);
    }

    /// Starts to bring its first successor into this core's cache.
    #[inline]
    pub fn prefetch_successor(&self) {
        if let next @ 1.. = self.first_successor.load(Ordering::Relaxed) {
            prefetch(next);
        }
    }

    /// Its first successor, if that waits for nothing else.
    #[inline]
    pub fn follower(&self) -> Option<Job> {
        let links = self.links.lock();
        links.successors.first().filter(|next| next.pending.load(Ordering::Acquire) == 1).cloned()
    }

    /// As [`release`](Self::release), once its [follower](Self::follower) has been taken on ahead.
    #[inline]
    pub fn release_but_follower(&self, ready: &mut Jobs) {
        let mut successors = self.take_successors();
        successors.remove(0);
        unblock(successors, ready);
    }

    #[inline]
    fn take_successors(&self) -> SmallVec<[Job; 1]> {
        let mut links = self.links.lock();
        self.stage.store(RELEASED, Ordering::Release);
        mem::take(&mut links.successors)
    }

    /// Adds the successors that waited for nothing else to `ready`.
    #[inline]
    pub fn release(&self, ready: &mut Jobs) {
        unblock(self.take_successors(), ready);
    }

    /// Makes it done, and releases it if that has not happened.
    #[inline]
    pub fn conclude(&self, outcome: Result<(), Failure>, ready: &mut Jobs) {
        let mut links = self.links.lock();
        let stage = if outcome.is_ok() { DONE } else { FAILED };
        if let Err(failure) = outcome {
            links.rare.get_or_insert_default().failure = Some(failure);
        }
        self.stage.store(stage, Ordering::Release);
        let successors = mem::take(&mut links.successors);
        let wakers = links.rare.as_mut().map(|rare| mem::take(&mut rare.wakers));
        drop(links);
        unblock(successors, ready);
        wakers.into_iter().flatten().for_each(|waker| contain(|| waker.wake()));
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.stage.load(Ordering::Acquire) >= DONE
    }

    pub fn is_released(&self) -> bool {
        self.stage.load(Ordering::Acquire) != WAITING
    }

    fn failure(&self) -> Option<Failure> {
        self.links.lock().rare.as_ref()?.failure.clone()
    }

    /// Notes that the program is being given its error.
    #[cold]
    pub fn mark_seen(&self) {
        if let Some((error, engine)) = self.failure() {
            engine.upgrade().inspect(|engine| engine.mark_seen(&error));
        }
    }

    #[inline]
    pub fn outcome(&self) -> Option<Result<()>> {
        match self.stage.load(Ordering::Acquire) {
            DONE => Some(Ok(())),
            FAILED => self.failure().map(|(error, _)| Err(error)),
            _ => None,
        }
    }

    /// Has `waker` woken when it is done, in place of `earlier`. False if it is done already.
    pub fn watch(&self, waker: &Waker, earlier: Option<&Waker>) -> bool {
        let waker = waker.clone();
        let mut links = self.links.lock();
        if self.is_done() {
            return false;
        }
        let wakers = &mut links.rare.get_or_insert_default().wakers;
        let at = earlier.and_then(|earlier| wakers.iter().position(|it| it.will_wake(earlier)));
        let replaced = at.map(|at| wakers.swap_remove(at));
        wakers.push(waker);
        drop(links);
        drop(replaced);
        true
    }

    /// Blocks until it is done. It watches for `patience` before it sleeps, since waking is slow.
    pub fn wait(&self, patience: Duration) {
        if !watch_for(patience, || self.is_done()) && self.watch(&crate::task::unparker(), None) {
            while !self.is_done() {
                thread::park();
            }
        }
    }
}

/// Starts to take the task at this address over from the core that used it last. Left to the
/// instructions that need them, its cache lines would come one at a time.
#[inline]
pub(crate) fn prefetch(address: usize) {
    // The reference counts lie just before it, and its body after it.
    for _line in (address - 16..address + size_of::<Node<()>>() + 64).step_by(64) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is only a hint, which is harmless at any address.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags))
        };
    }
}

/// Asks `is_there` until it says so or the time is up, and lets other threads have the core.
pub(crate) fn watch_for(patience: Duration, mut is_there: impl FnMut() -> bool) -> bool {
    let mut start = None;
    while !is_there() {
        if start.get_or_insert_with(Instant::now).elapsed() > patience {
            return false;
        }
        relax();
    }
    true
}

/// Passes about a microsecond without touching shared memory.
pub(crate) fn relax() {
    (0..16).for_each(|_| std::hint::spin_loop());
    thread::yield_now();
}

#[inline]
fn unblock(successors: SmallVec<[Job; 1]>, ready: &mut Jobs) {
    if successors.is_empty() {
        return;
    }
    for successor in successors {
        successor.unblock(ready);
    }
}

impl fmt::Display for Node<dyn Body> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {} (`{}`)", self.step, self.name())
    }
}

/// A task in a heap whose top is the most urgent, and of those the earliest.
pub(crate) struct Ranked(pub Job);

impl Ranked {
    fn rank(&self) -> (i32, u64) {
        (self.0.plan.priority, !self.0.id)
    }
}

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Ranked {}
