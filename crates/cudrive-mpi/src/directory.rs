//! Where each value is, and so where a step runs and what must move first.
//!
//! Every rank works out the same owners and homes from the same steps, with no messages. Only a
//! value's home knows who else has it, so passing over a step costs the same with any number of ranks.

use std::sync::Arc;

use cudrive_tasks::cluster::{Local, Mode, Name, Step, StepKind};
use cudrive_tasks::{Data, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::agreement::{History, Mark};
use crate::errand::Errand;
use crate::exchange::{Exchange, Key, Ticket};
use crate::lifetime::or_abort;
use crate::{Layout, checked};

/// Who takes a step, or who has a value for certain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Who {
    All,
    Rank(usize),
    Nobody,
}

impl Who {
    #[inline]
    pub fn includes(self, rank: usize) -> bool {
        self == Self::All || self == Self::Rank(rank)
    }
}

/// What a step adds to the digest for its kind. All lie below [`Occasion`](crate::rank::Occasion)'s.
#[derive(Clone, Copy)]
enum Code {
    Task = 1,
    Prefetch,
    Wait,
    Host,
    SetOwner,
    Distribute,
    DropCopies,
    Access,
    Split,
    Gather,
}

#[derive(Clone)]
struct Entry {
    /// Its data's, which tells it from the entry of earlier data in the same slot.
    id: u64,
    owner: usize,
    /// Where the present value was made, and is sent from.
    home: Who,
    /// This rank has the present value.
    is_here: bool,
    /// This rank may have memory for it.
    is_resident: bool,
    /// Its parts are its owner's too, unless it has a layout.
    keeps_parts: bool,
    /// At its home: a bit for each rank that has been sent the present value.
    copies: SmallVec<[u64; 1]>,
}

impl Entry {
    /// Every rank has made new data for itself.
    fn new(id: u64) -> Self {
        let (owner, copies) = (0, SmallVec::new());
        Self {
            id,
            owner,
            home: Who::All,
            is_here: true,
            is_resident: true,
            keeps_parts: false,
            copies,
        }
    }

    /// Notes that `rank` gets the value, and tells whether it lacked it.
    fn add_copy(&mut self, rank: usize) -> bool {
        let is_new = !self.has_copy(rank);
        self.copies.resize(self.copies.len().max(rank / 64 + 1), 0);
        self.copies[rank / 64] |= 1 << (rank % 64);
        is_new
    }

    fn has_copy(&self, rank: usize) -> bool {
        self.copies.get(rank / 64).is_some_and(|word| word >> (rank % 64) & 1 == 1)
    }
}

fn name_of(data: &Data) -> String {
    data.to_string().trim_matches('`').into()
}

pub(crate) struct Directory {
    me: usize,
    size: usize,
    /// The owner of the next data that is made.
    turn: usize,
    entries: Vec<Entry>,
    layouts: FxHashMap<u64, Layout>,
    exchange: Arc<Exchange>,
    pub history: History,
    pub is_tracing: bool,
}

impl Directory {
    pub fn new(me: usize, size: usize, exchange: Arc<Exchange>) -> Self {
        let (entries, layouts) = (Vec::new(), FxHashMap::default());
        let history = History::new(me, size);
        Self { me, size, turn: 0, entries, layouts, exchange, history, is_tracing: false }
    }

    #[inline]
    fn entry(&mut self, data: &Data) -> &mut Entry {
        let Name { id, slot } = Name::of(data);
        if self.entries.get(slot).is_none_or(|entry| entry.id != id) {
            self.enter(slot, Entry::new(id));
        }
        &mut self.entries[slot]
    }

    #[cold]
    fn enter(&mut self, slot: usize, entry: Entry) {
        self.entries.resize(self.entries.len().max(slot + 1), Entry::new(0));
        self.entries[slot] = entry;
    }

    /// Gives new data to the next rank in turn.
    pub fn deal(&mut self, data: &Data, digest: u64) {
        self.entry(data).owner = self.turn;
        self.turn = (self.turn + 1) % self.size;
        self.history.mix(digest);
    }

    pub fn owner(&mut self, data: &Data) -> usize {
        self.entry(data).owner
    }

    /// Gives its layout, whose function may own handles, and so is dropped outside the lock.
    pub fn forget(&mut self, data: Name) -> Option<Layout> {
        self.layouts.remove(&data.id)
    }

    /// Enters a task, and the transfers that this rank has a part in.
    #[inline]
    pub fn route_task(&mut self, step: &Step<'_>, local: &mut Local<'_>) -> Result<Who> {
        let who = Who::Rank(self.place(step)?);
        self.history.trail.add("submit", step.name);
        self.take(Code::Task, step, who, local)
    }

    /// As [`route_task`](Self::route_task), for any other step. It takes what it keeps out of the errand.
    pub fn route(
        &mut self,
        step: &Step<'_>,
        errand: Option<&mut Errand>,
        local: &mut Local<'_>,
    ) -> Result<Who> {
        let (data, mode) = step.uses[0];
        let verb = match (step.kind, &errand) {
            (_, Some(Errand::SetOwner(_) | Errand::Distribute(_))) => "choose owners for",
            (StepKind::Host, _) if mode.writes() => "write",
            (StepKind::Host | StepKind::Task, _) => "read",
            (StepKind::Prefetch, _) => "prefetch",
            (StepKind::Wait, _) => "wait for",
            (StepKind::DropCopies, _) => "drop copies of",
            (StepKind::Split { .. }, _) => "split",
            (StepKind::Gather, _) => "gather",
        };
        self.history.trail.add(verb, &name_of(data));
        match (step.kind, errand) {
            (StepKind::Gather, Some(&mut Errand::GatherAt(rank))) => self.gather(step, rank, local),
            (_, Some(errand)) => self.run_errand(errand, step, local),
            (StepKind::Split { rows, cols }, _) => self.split(step, rows, cols),
            (StepKind::Gather, _) => {
                let owner = self.owner(data);
                self.gather(step, owner, local)
            }
            (StepKind::Prefetch, _) => {
                let owner = self.owner(data);
                self.take(Code::Prefetch, step, Who::Rank(owner), local)
            }
            (StepKind::Wait, _) => {
                let mark = self.note(Code::Wait, step, Who::All);
                self.bring(data, Who::All, (mark, false), local).map(|()| Who::All)
            }
            (StepKind::DropCopies, _) => {
                let (mark, owner) =
                    (self.note(Code::DropCopies, step, Who::All), Who::Rank(self.owner(data)));
                if self.entry(data).home != Who::All {
                    self.bring(data, owner, (mark, true), local)?;
                    self.settle(data, owner, local)?;
                }
                Ok(Who::All)
            }
            (StepKind::Host | StepKind::Task, _) => self.take(Code::Host, step, Who::All, local),
        }
    }

    fn run_errand(
        &mut self,
        errand: &mut Errand,
        step: &Step<'_>,
        local: &mut Local<'_>,
    ) -> Result<Who> {
        let data = step.uses[0].0;
        match errand {
            Errand::SetOwner(rank) => {
                self.note(Code::SetOwner, step, Who::Rank(*rank));
                let entry = self.entry(data);
                (entry.owner, entry.keeps_parts) = (*rank, true);
                // An earlier layout is dropped with the errand, outside the lock.
                if let Some(layout) = self.layouts.remove(&data.id()) {
                    *errand = Errand::Distribute(layout);
                }
            }
            Errand::Distribute(layout) => {
                self.note(Code::Distribute, step, Who::All);
                std::mem::swap(self.layouts.entry(data.id()).or_insert_with(Layout::block), layout);
            }
            Errand::Access(rank, failure) => {
                let who = self.take(Code::Access, step, Who::Rank(*rank), local)?;
                match failure.take() {
                    _ if !who.includes(self.me) => *errand = Errand::PassedOver,
                    None => return Ok(who),
                    Some(error) => local.import(data, |import| import.fail(error))?,
                }
            }
            Errand::GatherAt(_) | Errand::PassedOver => unreachable!("no such step is taken"),
        }
        Ok(Who::Nobody)
    }

    #[inline(always)]
    fn note(&mut self, code: Code, step: &Step<'_>, who: Who) -> Mark {
        let history = &mut self.history;
        history
            .mix(code as u64 | if let Who::Rank(rank) = who { (rank as u64 + 1) << 8 } else { 0 });
        history.mix(step.digest);
        for &(data, mode) in step.uses {
            history.mix(data.id() << 4 | mode as u64);
        }
        history.advance()
    }

    /// The owner of a task's first output, or else of its largest input.
    #[inline]
    fn place(&mut self, step: &Step<'_>) -> Result<usize> {
        if let Some(rank) = step.hint {
            return checked(rank as usize, self.size);
        }
        let output = step.uses.iter().find(|it| !matches!(it.1, Mode::Read | Mode::Reduce));
        let inputs = || step.uses.iter().filter(|it| it.1 == Mode::Read);
        Ok(match output.or_else(|| inputs().rev().max_by_key(|it| it.0.bytes())) {
            Some((data, _)) => self.owner(data),
            None => (step.number % self.size as u64) as usize,
        })
    }

    /// Enters a step that `who` takes.
    #[inline(always)]
    fn take(
        &mut self,
        code: Code,
        step: &Step<'_>,
        who: Who,
        local: &mut Local<'_>,
    ) -> Result<Who> {
        let (mark, me) = (self.note(code, step, who), self.me);
        let is_here = who.includes(me);
        for &(data, mode) in step.uses {
            let entry = self.entry(data);
            let is_concerned = is_here || entry.home == Who::Rank(me);
            if !is_concerned && !mode.writes() {
                continue;
            }
            if !is_concerned && !entry.is_resident {
                entry.home = who;
                continue;
            }
            if mode.reads() && entry.home != who {
                self.bring(data, who, (mark, true), local)?;
            }
            if mode.writes() {
                self.settle(data, who, local)?;
            }
        }
        Ok(who)
    }

    /// Sends a value to those who lack it. Without its elements, they get only its length or its
    /// failure, and still lack it.
    #[inline(never)]
    fn bring(
        &mut self,
        data: &Data,
        to: Who,
        (mark, has_elements): (Mark, bool),
        local: &mut Local<'_>,
    ) -> Result<()> {
        let Self { me, size, is_tracing, .. } = *self;
        let entry = self.entry(data);
        let Who::Rank(home) = entry.home else { return Ok(()) };
        let ticket = |peer| Ticket {
            key: Key { count: mark.count, data: data.id(), peer },
            digest: mark.digest,
            name: is_tracing.then(|| name_of(data)),
        };
        if home == me {
            let ranks = if let Who::Rank(rank) = to { rank..rank + 1 } else { 0..size };
            for rank in ranks.filter(|&rank| rank != me) {
                let entry = self.entry(data);
                let lacks = if has_elements { entry.add_copy(rank) } else { !entry.has_copy(rank) };
                if lacks {
                    let (exchange, ticket) = (self.exchange.clone(), ticket(rank));
                    let send = move |it| or_abort(|| exchange.send(&ticket, it));
                    if has_elements {
                        local.export(data, send)
                    } else {
                        local.export_length(data, send)
                    }?;
                }
            }
        } else if to.includes(me) && !entry.is_here {
            (entry.is_here, entry.is_resident) = (has_elements, true);
            let (exchange, ticket) = (self.exchange.clone(), ticket(home));
            local.import(data, move |it| or_abort(|| exchange.receive(ticket, it)))?;
        }
        Ok(())
    }

    /// From here on only `home` has the value, and the others free theirs.
    #[inline]
    fn settle(&mut self, data: &Data, home: Who, local: &mut Local<'_>) -> Result<()> {
        let is_here = home.includes(self.me);
        let entry = self.entry(data);
        let is_stale = entry.is_resident && !is_here;
        (entry.home, entry.is_here, entry.is_resident) = (home, is_here, is_here);
        entry.copies.clear();
        if is_stale { local.discard(data) } else { Ok(()) }
    }

    /// The parts start wherever the whole is, and move when they are needed.
    fn split(&mut self, step: &Step<'_>, rows: usize, cols: usize) -> Result<Who> {
        let (data, parts) = (step.uses[0].0, &step.uses[1..]);
        let whole = self.entry(data).clone();
        let owners = match self.layouts.get(&data.id()) {
            Some(layout) => layout.owners(rows, cols, self.size)?,
            None if whole.keeps_parts => vec![whole.owner; parts.len()],
            None => Layout::usual(rows, cols, self.size).owners(rows, cols, self.size)?,
        };
        for ((part, _), owner) in parts.iter().zip(owners) {
            self.history.mix(owner as u64);
            let Name { id, slot } = Name::of(part);
            self.enter(slot, Entry { id, owner, keeps_parts: true, ..whole.clone() });
        }
        self.note(Code::Split, step, Who::All);
        Ok(Who::All)
    }

    /// The whole is made where all its parts are, or else at `rank`.
    fn gather(&mut self, step: &Step<'_>, rank: usize, local: &mut Local<'_>) -> Result<Who> {
        let (whole, parts) = (step.uses[0].0, &step.uses[1..]);
        let homes =
            parts.iter().map(|(part, _)| self.entry(part).home).filter(|&it| it != Who::All);
        let home =
            homes.reduce(|a, b| if a == b { a } else { Who::Rank(rank) }).unwrap_or(Who::All);
        let (mark, is_here) = (self.note(Code::Gather, step, home), home.includes(self.me));
        for (part, _) in parts {
            self.bring(part, home, (mark, true), local)?;
        }
        if !is_here {
            // That spoils the whole here, so it takes no memory.
            local.discard(parts[0].0)?;
        }
        let entry = self.entry(whole);
        (entry.home, entry.is_here, entry.is_resident) = (home, is_here, true);
        entry.copies.clear();
        Ok(Who::All)
    }
}
