//! Poison: memory that a kernel was writing when it faulted or was stopped, on a device that outlives that.
//!
//! A fault is reported once, to whoever waits first, so it cannot be what keeps the kernel's outputs
//! from being read. Instead each operation is followed, in stream order, by a call on the host that
//! marks what it wrote if it faulted or read marked memory, and unmarks what it overwrote. On any
//! other device only guarded kernels poison memory, and the [journal](super::journal) stands in for those calls.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::journal;
use crate::backend::Queue;
use crate::core::memory::Origin;
use crate::core::stream::HostFault;
use crate::core::{Allocation, Mode, Region, Stream, Use};
use crate::program::{VariableUse, demangle_quoted};
use crate::{Error, Result};

/// The poisoned addresses of an allocation, or of a module's variables, each with its fault.
#[derive(Default)]
pub(in crate::core) struct Poison {
    list: Mutex<Vec<(Range<u64>, Error)>>,
    has_any: AtomicBool,
    /// The number of the journal's latest entry that writes the memory.
    entry: AtomicU64,
}

const EVERYWHERE: Range<u64> = 0..u64::MAX;

fn meet(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl Poison {
    fn cause(&self, range: &Range<u64>) -> Option<Error> {
        self.list
            .lock()
            .iter()
            .find(|(other, _)| meet(other, range))
            .map(|(_, fault)| fault.clone())
    }

    /// Gives the range this fault, or none.
    fn set(&self, range: &Range<u64>, fault: Option<&Error>) {
        let mut list = self.list.lock();
        for (old, cause) in std::mem::take(&mut *list) {
            let rest = [old.start..old.end.min(range.start), old.start.max(range.end)..old.end];
            list.extend(rest.into_iter().filter(|it| !it.is_empty()).map(|it| (it, cause.clone())));
        }
        list.extend(fault.map(|fault| (range.clone(), fault.clone())));
        self.has_any.store(!list.is_empty(), Ordering::Release);
    }

    /// Whether it has any, or may get some from the journal.
    #[inline]
    pub fn is_suspect(&self) -> bool {
        // In this order, since an entry is applied before it stops being pending.
        journal::is_pending(self.entry.load(Ordering::Acquire))
            || self.has_any.load(Ordering::Acquire)
    }

    fn check_range(self: &Arc<Self>, range: &Range<u64>) -> Result<()> {
        self.check_after(range, |read| journal::update_poison(read, u64::MAX))
    }

    /// `update` brings the poison that a read of the range meets up to date.
    fn check_after(
        self: &Arc<Self>,
        range: &Range<u64>,
        update: impl FnOnce(&[PoisonUse]),
    ) -> Result<()> {
        if !self.is_suspect() {
            return Ok(());
        }
        let (poison, range) = (self.clone(), range.clone());
        let read = PoisonUse {
            poison,
            range: range.clone(),
            reads: true,
            writes: false,
            replaces: false,
            variable: None,
        };
        update(&[read]);
        self.cause(&range).map_or(Ok(()), |fault| {
            Err(fault
                .note("what you read was written by that kernel or function, or computed from what it wrote")
                .note("this stays until a fill, a copy or an assignment overwrites it, or `clear_status`"))
        })
    }

    /// Reports poison anywhere in it.
    pub fn check(self: &Arc<Self>) -> Result<()> {
        self.check_range(&EVERYWHERE)
    }
}

impl Allocation {
    /// Scratch memory and status cells take none.
    fn poison(&self) -> Option<&Arc<Poison>> {
        match &self.origin {
            _ if self.is_scratch => None,
            Origin::Variable { module, is_constant } => Some(module.poison(*is_constant)),
            _ => Some(self.poison.get_or_init(Arc::default)),
        }
    }

    /// The same, if any work has needed it.
    #[inline]
    fn poison_so_far(&self) -> Option<&Arc<Poison>> {
        match &self.origin {
            Origin::Variable { module, is_constant } => Some(module.poison(*is_constant)),
            _ => self.poison.get(),
        }
    }

    /// Whether it is poisoned, or was written by work that depends on a guarded kernel whose outcome is not known.
    #[inline]
    pub(in crate::core) fn may_have_poison(&self) -> bool {
        self.poison_so_far().is_some_and(|it| it.is_suspect())
    }
}

impl Region<'_> {
    /// Reports a fault that poisoned it. The work that wrote it has ended.
    #[inline]
    pub(in crate::core) fn check_poison(&self) -> Result<()> {
        self.allocation.poison_so_far().map_or(Ok(()), |it| it.check_range(&self.addresses()))
    }

    /// The same from within an operation that uses it, and that came after the journal's entry `latest`. This does not wait.
    pub(in crate::core) fn check_poison_in_operation(&self, latest: u64) -> Result<()> {
        let update = |read: &[PoisonUse]| journal::update_poison_in_operation(read, latest);
        self.allocation
            .poison_so_far()
            .map_or(Ok(()), |it| it.check_after(&self.addresses(), update))
    }

    /// The same, after a wait for that work, if it may be poisoned.
    pub fn wait_and_check_poison(&self) -> Result<()> {
        if self.context().survives_faults() || self.allocation.may_have_poison() {
            self.allocation
                .entry()
                .iter()
                .flat_map(|entry| entry.writes())
                .for_each(|it| it.wait_quietly());
        }
        self.check_poison()
    }
}

/// One operation's use of memory that can be poisoned.
#[derive(Clone)]
pub(in crate::core) struct PoisonUse {
    poison: Arc<Poison>,
    range: Range<u64>,
    /// The operation's results depend on what is there.
    reads: bool,
    writes: bool,
    /// Nothing that was there is left.
    replaces: bool,
    /// The symbol of the variable, if a kernel names it. An error must say so, since no argument leads there.
    variable: Option<Arc<String>>,
}

impl PoisonUse {
    #[inline]
    pub fn of(Use { region, mode, .. }: &Use<'_>) -> Option<Self> {
        let allocation = region.allocation;
        let matters = *mode != Mode::Read
            || allocation.may_have_poison()
            || allocation.context.survives_faults();
        Some(Self {
            poison: matters.then(|| allocation.poison())??.clone(),
            range: region.addresses(),
            reads: *mode != Mode::Overwrite,
            writes: *mode != Mode::Read,
            replaces: *mode == Mode::Overwrite,
            variable: None,
        })
    }

    /// Whether the ledger has ordered it against all uses that conflict with it. Launches that share a variable are not.
    pub(super) fn is_ordered(&self) -> bool {
        self.variable.is_none()
    }

    pub fn writes(&self) -> bool {
        self.writes
    }

    /// Whether applying it could pass on, or remove, poison that is there now.
    pub(super) fn meets_poison(&self) -> bool {
        (self.reads || self.replaces) && self.poison.has_any.load(Ordering::Acquire)
    }

    pub(super) fn note_entry(&self, number: u64) {
        if self.writes {
            self.poison.entry.store(number, Ordering::Release);
        }
    }

    /// A kernel's use of one of its module's variables.
    pub fn of_variable(
        poison: &Arc<Poison>,
        range: Range<u64>,
        variable: &VariableUse<'_>,
    ) -> Self {
        let &VariableUse { symbol, is_read: reads, is_written: writes } = variable;
        let (poison, variable) = (poison.clone(), Some(Arc::new(symbol.to_owned())));
        Self { poison, range, reads, writes, replaces: false, variable }
    }

    /// Memory that is poisoned by a failure, and passes none on.
    pub fn of_target(poison: &Arc<Poison>) -> Self {
        let poison = poison.clone();
        Self {
            poison,
            range: EVERYWHERE,
            reads: false,
            writes: true,
            replaces: false,
            variable: None,
        }
    }
}

pub(in crate::core) type PoisonUses = SmallVec<[PoisonUse; 2]>;

/// The uses of several operations, by their memory.
#[derive(Default)]
pub(super) struct UseSet(HashMap<*const Poison, Vec<PoisonUse>>);

impl UseSet {
    pub fn extend(&mut self, uses: &[PoisonUse]) {
        let facts = |it: &PoisonUse| (it.range.clone(), it.reads, it.writes, it.replaces);
        for new in uses {
            let known = self.0.entry(Arc::as_ptr(&new.poison)).or_default();
            if !known.iter().any(|it| facts(it) == facts(new)) {
                known.push(new.clone());
            }
        }
    }

    /// Whether it matters which are applied first. The ledger has then ordered their operations, unless they are
    /// launches that share a variable.
    pub fn conflicts_with(&self, uses: &[PoisonUse]) -> bool {
        let affects = |a: &PoisonUse, b: &PoisonUse| a.writes && (b.reads || b.replaces);
        uses.iter().any(|new| {
            let mut known = self.0.get(&Arc::as_ptr(&new.poison)).into_iter().flatten();
            known.any(|it| meet(&it.range, &new.range) && (affects(it, new) || affects(new, it)))
        })
    }
}

/// Passes poison on once the operation that was just put on the queue has run. One that was not
/// `is_whole` stopped early, and so has replaced nothing.
pub(in crate::core) fn pass_on(
    queue: &dyn Queue,
    uses: PoisonUses,
    is_whole: bool,
    host_fault: Option<HostFault>,
) {
    // Later entries may wait for this call.
    let latest = journal::latest();
    queue.after(Box::new(move |fault| {
        // It may have used pinned memory after another context's guarded kernel.
        if uses.iter().any(|it| journal::is_pending(it.poison.entry.load(Ordering::Acquire))) {
            journal::update_poison(&uses, latest);
        }
        apply(&uses, fault.or_else(|| host_fault?.get().cloned()), is_whole);
    }));
}

/// Passes poison through an operation that has ended, with this fault of its own.
pub(super) fn apply(uses: &[PoisonUse], fault: Option<Error>, is_whole: bool) {
    // A graph may reset a variable before its kernels read it.
    let is_reset = |it: &PoisonUse| {
        let covers = |other: &PoisonUse| {
            other.range.start <= it.range.start && it.range.end <= other.range.end
        };
        uses.iter()
            .any(|other| other.replaces && Arc::ptr_eq(&other.poison, &it.poison) && covers(other))
    };
    let inputs = uses.iter().filter(|it| it.reads);
    let inherited = |it: &PoisonUse| {
        let cause =
            it.poison.cause(&it.range).filter(|_| !(it.variable.is_some() && is_reset(it)))?;
        let through =
            |symbol| demangle_quoted(&format!("it has spoilt the module's variable `{symbol}`"));
        Some(match it.variable.as_ref().map(through) {
            Some(note) if !cause.to_string().contains(&note) => cause.note(note),
            _ => cause,
        })
    };
    let fault = inputs.filter_map(inherited).next().or(fault);
    let changes = |it: &&PoisonUse| it.writes && (fault.is_some() || (it.replaces && is_whole));
    uses.iter().filter(changes).for_each(|it| it.poison.set(&it.range, fault.as_ref()));
}

/// Gives `target` the poison that the region has at this point in the stream, or the fault of a launch
/// that passed none on.
pub(super) fn copy(stream: &Stream, region: Region<'_>, target: &Arc<Poison>) -> Result<()> {
    let source = PoisonUse::of(&region.using(Mode::Read));
    let uses = source.into_iter().chain([PoisonUse::of_target(target)]).collect();
    stream.enter(region.access(false).into_iter(), |operation| {
        if stream.context().survives_faults() {
            return operation.queue.flushed().map(|queue| pass_on(queue, uses, true, None));
        }
        // SAFETY: there is no watch.
        unsafe { journal::add(stream.point(operation.number), uses, true, None, None) };
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn ranges_agree_with_a_list_of_bytes() {
        let (poison, mut bytes) = (Poison::default(), [false; 24]);
        let (mut random, fault) =
            (fastrand::Rng::with_seed(1), Error::new(ErrorKind::KernelFault, ""));
        for _ in 0..2000 {
            let [a, b] = [random.u64(..=24), random.u64(..=24)];
            let (range, is_poisoned) = (a.min(b)..a.max(b), random.bool());
            let part = &mut bytes[range.start as usize..range.end as usize];
            assert_eq!(poison.cause(&range).is_some(), part.contains(&true));
            poison.set(&range, is_poisoned.then_some(&fault));
            part.fill(is_poisoned);
        }
    }
}
