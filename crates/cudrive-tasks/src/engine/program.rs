//! The sequential program: the order of submission, and the dependencies that follow from it.
//!
//! Only submitting threads use this, under one lock. It also holds each task until a while after it
//! is done, so that the thread that allocated a task frees it, and workers share no counter.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

use slab::Slab;
use smallvec::SmallVec;

use super::node::prefetch;
use super::temporaries::{MIN_BYTES, Maker};
use super::{Access, Accesses, Body, Job, Jobs, Kind, Node, Piece, Plan, Temporaries};
use crate::cluster::Mode;
use crate::reduction::Partial;
use crate::trace::Graph;
use crate::{Data, Error, Result};

/// One argument of a step.
pub(crate) type Use<'a> = (&'a Data, Mode);

pub(crate) struct Program {
    runtime: u32,
    /// Every task from the oldest that may not be done. Their ids count up from `base`.
    pub window: VecDeque<Job>,
    pub base: u64,
    pub entries: Slab<Entry>,
    /// How many steps there have been, and how many pieces.
    pub steps: u64,
    pieces: u64,
    checks: u64,
    /// Present while a trace is taken.
    pub graph: Option<Graph>,
    /// The data that has a partial, by id. Every rank keeps it until that is closed.
    pub reduced: BTreeMap<u64, Data>,
    /// Handles to drop once the lock is released.
    pub litter: Vec<Data>,
    pub temporaries: Temporaries,
}

/// What submission knows of one piece.
#[derive(Default)]
pub(crate) struct Entry {
    pub standing: Standing,
    pub partial: Option<Box<Partial>>,
    pub(super) maker: Option<Maker>,
    /// Its latest users: one writer, or any number that all read or all commute.
    group: SmallVec<[u64; 2]>,
    sharing: Option<Mode>,
    /// The task that this group follows, or 0.
    before: u64,
    /// The last check that met it, and in which mode.
    checked: (u64, Mode),
}

#[derive(Default)]
pub(crate) enum Standing {
    #[default]
    Whole,
    Split(Vec<Data>),
    Gathered,
    /// It was borrowed, and its scope has ended.
    Returned,
}

impl Program {
    pub fn new(runtime: u32, temporaries: Temporaries) -> Self {
        Self {
            runtime,
            window: VecDeque::new(),
            base: 1,
            entries: Slab::new(),
            steps: 0,
            pieces: 0,
            checks: 0,
            graph: None,
            reduced: BTreeMap::new(),
            litter: Vec::new(),
            temporaries,
        }
    }

    /// Numbers a new piece.
    pub fn next_piece(&mut self) -> u64 {
        self.pieces += 1;
        self.pieces
    }

    pub fn next_id(&self) -> u64 {
        self.base + self.window.len() as u64
    }

    /// `None` if it is done, and has been let go.
    #[inline]
    pub fn task(&self, id: u64) -> Option<&Job> {
        self.window.get(id.checked_sub(self.base)? as usize)
    }

    /// Refuses data that a step cannot use in these modes, and gives the bytes that it takes.
    #[inline]
    pub fn check(&mut self, uses: &[Use<'_>]) -> Result<usize> {
        self.checks += 1;
        let mut bytes = 0_usize;
        for &(data, mode) in uses {
            data.require_runtime(self.runtime)?;
            let entry = &mut self.entries[data.slot()];
            if !matches!(entry.standing, Standing::Whole) {
                return Err(entry.standing.refusal(data));
            }
            if mode.writes() && data.is_read_only() {
                return Err(read_only(data));
            }
            match mem::replace(&mut entry.checked, (self.checks, mode)) {
                (check, _) if check != self.checks => bytes = bytes.saturating_add(data.bytes()),
                (_, Mode::Read) if mode == Mode::Read => {}
                (_, first) => return Err(named_twice(data, first, mode)),
            }
        }
        Ok(bytes)
    }

    /// Adds a task after those that it conflicts with, and puts it in `ready` if there are none.
    #[inline]
    pub fn add<B: Body + 'static>(
        &mut self,
        plan: Plan,
        uses: &[Use<'_>],
        body: B,
        ready: &mut Jobs,
    ) -> Job {
        let (mut accesses, mut may_allocate) = (Accesses::new(), false);
        for &(data, mode) in uses {
            let entry = &self.entries[data.slot()];
            may_allocate |= data.bytes() >= MIN_BYTES && !entry.is_used();
            if entry.group.len() > 1 && mode.is_shared() && entry.sharing != Some(mode) {
                self.join(data.slot(), ready);
            }
            accesses.push(Access { piece: data.piece().clone(), mode });
        }
        let job = self.node(plan, accesses, body);
        let waits = may_allocate && self.limit_maker(&job, uses.iter().map(|it| it.0.slot()));
        let job =
            self.link(job, uses.iter().map(|&(data, mode)| (data.slot(), mode)), waits, ready);
        if size_of::<B>() >= MIN_BYTES {
            self.count_parameters(&job, size_of::<B>(), ready);
        }
        job
    }

    /// Adds a task that frees a piece's memory.
    pub fn release(
        &mut self,
        piece: &Arc<Piece>,
        slot: usize,
        body: impl Body + 'static,
        ready: &mut Jobs,
    ) -> Job {
        let accesses = Accesses::from_iter([Access { piece: piece.clone(), mode: Mode::Write }]);
        let job = self.node(Plan::internal(Kind::Release), accesses, body);
        self.link(job, [(slot, Mode::Write)].into_iter(), false, ready)
    }

    #[cold]
    fn join(&mut self, slot: usize, ready: &mut Jobs) {
        let job = self.node(Plan::internal(Kind::Join), Accesses::new(), ());
        self.link(job, [(slot, Mode::ReadWrite)].into_iter(), false, ready);
    }

    #[inline]
    pub(super) fn node<B: Body + 'static>(&self, plan: Plan, accesses: Accesses, body: B) -> Job {
        let ids = (self.runtime, self.next_id(), self.steps);
        Arc::new(Node::new(ids, self.graph.is_some(), plan, accesses, body))
    }

    #[inline]
    pub(super) fn link(
        &mut self,
        job: Job,
        uses: impl Iterator<Item = (usize, Mode)>,
        mut waits: bool,
        ready: &mut Jobs,
    ) -> Job {
        let Self { window, base, entries, graph, .. } = self;
        let (base, keeps_all) = (*base, graph.is_some());
        if let Some(graph) = graph {
            graph.add_task(&job);
        }
        let mut follow = |id: u64| {
            if let Some(graph) = graph {
                graph.add_edge(id, job.id);
            }
            if let Some(index) = id.checked_sub(base) {
                waits |= window[index as usize].precede(&job);
            }
        };
        for (slot, mode) in uses {
            let entry = &mut entries[slot];
            if entry.sharing == Some(mode) {
                follow(entry.before);
                if entry.group.len() == entry.group.capacity() && !keeps_all {
                    entry.group.retain(|id| *id >= base);
                    entry.group.reserve(entry.group.len());
                }
            } else {
                entry.group.iter().for_each(|&id| follow(id));
                // A join has seen to it that a shared group follows at most one task.
                entry.before = entry.group.last().copied().unwrap_or(0);
                entry.sharing = mode.is_shared().then_some(mode);
                entry.group = SmallVec::new();
            }
            if entry.group.last() != Some(&job.id) {
                entry.group.push(job.id);
            }
        }
        window.push_back(job.clone());
        if !waits {
            ready.push(job.clone());
        } else if job.pending.fetch_sub(1, std::sync::atomic::Ordering::AcqRel) == 1 {
            job.clone().become_ready(ready);
        }
        job
    }

    /// Takes the oldest tasks, as far as they are done. Drop them after releasing the lock.
    pub fn sweep(&mut self) -> Vec<Job> {
        let count = self.window.iter().take_while(|job| job.is_done()).count();
        self.base += count as u64;
        self.window.range(..count).for_each(|job| prefetch(Arc::as_ptr(job).addr()));
        self.window.drain(..count).collect()
    }
}

#[cold]
fn read_only(data: &Data) -> Error {
    Error::invalid(format!("{data} cannot be written: it was borrowed with `&`"))
}

#[cold]
fn named_twice(data: &Data, first: Mode, then: Mode) -> Error {
    let message = format!("{data} is named twice, as {first:?} and as {then:?}");
    Error::invalid(message).note("only reads may name data twice")
}

impl Entry {
    /// Whether any task has been given the piece.
    pub fn is_used(&self) -> bool {
        !self.group.is_empty()
    }
}

impl Standing {
    #[cold]
    pub fn refusal(&self, data: &Data) -> Error {
        let (problem, hint) = match self {
            Self::Whole | Self::Split(_) => ("is split", "use its parts, or `gather` it first"),
            Self::Gathered => {
                ("is a part that has been gathered", "use the whole, or split it again")
            }
            Self::Returned => ("was borrowed for a scope that has ended", "use the memory itself"),
        };
        Error::invalid(format!("{} {problem}", data.piece())).note(hint)
    }
}
