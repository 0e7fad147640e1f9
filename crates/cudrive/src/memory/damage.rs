//! Memory that a kernel was writing when it faulted or was stopped, on a device that outlives that.
//!
//! A fault is reported once, to whoever waits first, so it cannot be what keeps the kernel's outputs
//! from being read. Instead each operation is followed, in stream order, by a call on the host that
//! marks what it wrote if it faulted or read marked memory, and unmarks what it overwrote.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Allocation, Mode, Origin, Region, Use};
use crate::backend::Queue;
use crate::{Error, Result, Stream};

/// The damaged addresses of an allocation, or of a module's variables, each with its fault.
#[derive(Default)]
pub(crate) struct Damage(Mutex<Vec<(Range<u64>, Error)>>);

const EVERYWHERE: Range<u64> = 0..u64::MAX;

impl Damage {
    fn cause(&self, range: &Range<u64>) -> Option<Error> {
        let meets = |other: &Range<u64>| other.start.max(range.start) < other.end.min(range.end);
        self.0.lock().iter().find(|(other, _)| meets(other)).map(|(_, fault)| fault.clone())
    }

    /// Gives the range this fault, or none.
    fn set(&self, range: &Range<u64>, fault: Option<&Error>) {
        let mut list = self.0.lock();
        for (old, cause) in std::mem::take(&mut *list) {
            let rest = [old.start..old.end.min(range.start), old.start.max(range.end)..old.end];
            list.extend(rest.into_iter().filter(|it| !it.is_empty()).map(|it| (it, cause.clone())));
        }
        list.extend(fault.map(|fault| (range.clone(), fault.clone())));
    }

    fn check_range(&self, range: &Range<u64>) -> Result<()> {
        self.cause(range).map_or(Ok(()), |fault| {
            Err(fault
                .note("what you read was written by that kernel, or computed from what it wrote")
                .note("this stays until a fill, a copy or an assignment overwrites it, or `clear_status`"))
        })
    }

    /// Reports damage anywhere in it.
    pub fn check(&self) -> Result<()> {
        self.check_range(&EVERYWHERE)
    }
}

impl Allocation {
    /// Scratch memory and status cells take none, and nor does anything on a device whose faults
    /// end its context.
    fn damage(&self) -> Option<&Arc<Damage>> {
        match &self.origin {
            _ if self.status.is_exempt || !self.context.survives_faults() => None,
            Origin::Variable { module, is_constant } => Some(module.damage(*is_constant)),
            _ => Some(self.status.damage.get_or_init(Arc::default)),
        }
    }
}

impl Region<'_> {
    /// Reports a fault that spoiled it. The work that wrote it has ended.
    #[inline]
    pub fn check_damage(&self) -> Result<()> {
        self.allocation.damage().map_or(Ok(()), |it| it.check_range(&self.addresses()))
    }

    /// The same, after a wait for that work, where the context survives faults.
    pub fn wait_and_check_damage(&self) -> Result<()> {
        if self.allocation.damage().is_some() {
            self.allocation.slot().iter().flat_map(|slot| slot.writes()).for_each(|it| it.settle());
        }
        self.check_damage()
    }
}

/// One operation's use of memory that can be damaged.
#[derive(Clone)]
pub(crate) struct Exposure {
    damage: Arc<Damage>,
    range: Range<u64>,
    /// The operation's results depend on what is there.
    reads: bool,
    writes: bool,
    /// Nothing that was there is left.
    replaces: bool,
}

impl Exposure {
    pub fn of(Use { region, mode }: &Use<'_>) -> Option<Self> {
        Some(Self {
            damage: region.allocation.damage()?.clone(),
            range: region.addresses(),
            reads: *mode != Mode::Overwrite,
            writes: *mode != Mode::Read,
            replaces: *mode == Mode::Overwrite,
        })
    }

    /// Memory that is damaged by a failure, and passes none on. For a module's variables, that keeps
    /// one fault from spoiling every later launch of its kernels.
    pub fn of_target(damage: &Arc<Damage>) -> Self {
        let damage = damage.clone();
        Self { damage, range: EVERYWHERE, reads: false, writes: true, replaces: false }
    }
}

pub(crate) type Exposures = SmallVec<[Exposure; 4]>;

/// Passes damage on once the operation that was just put on the queue has run. One that was not
/// `is_whole` stopped early, and so has replaced nothing.
pub(crate) fn pass_on(queue: &dyn Queue, exposures: Exposures, is_whole: bool) {
    queue.after(Box::new(move |fault| {
        let inputs = exposures.iter().filter(|it| it.reads);
        let fault = inputs.filter_map(|it| it.damage.cause(&it.range)).next().or(fault);
        let changes = |it: &&Exposure| it.writes && (fault.is_some() || (it.replaces && is_whole));
        exposures.iter().filter(changes).for_each(|it| it.damage.set(&it.range, fault.as_ref()));
    }));
}

impl Stream {
    /// Gives `target` the damage that the region has at this point in the stream, or the fault of a
    /// launch that passed none on.
    pub(super) fn copy_damage(&self, region: Region<'_>, target: &Arc<Damage>) -> Result<()> {
        let source = Exposure::of(&region.using(Mode::Read));
        let exposures = source.into_iter().chain([Exposure::of_target(target)]).collect();
        self.submit(region.access(false).into_iter(), |operation| {
            operation.queue.flushed().map(|queue| pass_on(queue, exposures, true))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn ranges_agree_with_a_list_of_bytes() {
        let (damage, mut bytes) = (Damage::default(), [false; 24]);
        let (mut random, fault) =
            (fastrand::Rng::with_seed(1), Error::new(ErrorKind::KernelFault, ""));
        for _ in 0..2000 {
            let [a, b] = [random.u64(..=24), random.u64(..=24)];
            let (range, is_spoiled) = (a.min(b)..a.max(b), random.bool());
            let part = &mut bytes[range.start as usize..range.end as usize];
            assert_eq!(damage.cause(&range).is_some(), part.contains(&true));
            damage.set(&range, is_spoiled.then_some(&fault));
            part.fill(is_spoiled);
        }
    }
}
