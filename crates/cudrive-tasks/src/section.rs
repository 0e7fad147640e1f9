//! Recorded sections: tasks that can be submitted again and again.

use std::collections::HashSet;
use std::sync::Arc;
use std::{fmt, thread};

use smallvec::SmallVec;

use crate::cluster::{Mode, StepKind};
use crate::codelet::Reducer;
use crate::engine::{About, Body, Engine, Member, Place, Plan, Role, SERIES_LEN, Series, Use};
use crate::{Data, Error, Result, Runtime};

/// Tasks that were recorded by [`Runtime::record`], for [`Runtime::replay`]. It keeps their data alive.
pub struct Section {
    runtime: u32,
    tasks: Vec<Entry>,
    /// The bodies of each series, after the index of its first task.
    series: Vec<(usize, Vec<Arc<Member>>)>,
    /// Each way in which its tasks use data, once.
    uses: Vec<(Data, Mode)>,
}

/// A task that can be submitted again and again.
#[derive(Clone)]
pub(crate) struct Entry {
    pub plan: Plan,
    pub hint: Option<u64>,
    pub digest: u64,
    pub uses: Vec<(Data, Mode)>,
    pub reducers: Vec<Reducer>,
    pub body: Arc<dyn Body>,
}

impl Entry {
    fn name(&self) -> &str {
        self.plan.name.as_deref().or(self.body.profile().map(|it| &*it.name)).unwrap_or_default()
    }

    fn uses(&self) -> SmallVec<[Use<'_>; 4]> {
        self.uses.iter().map(|(data, mode)| (data, *mode)).collect()
    }

    fn about(&self) -> About<'_> {
        About { kind: StepKind::Task, name: self.name(), hint: self.hint, digest: self.digest }
    }

    /// Whether a series can hold both.
    fn is_alike(&self, other: &Self) -> bool {
        let fits = |it: &Self| !it.plan.allowed.meets(Place::Host) && it.reducers.is_empty();
        let likeness = |it: &Self| (it.plan.allowed, it.plan.priority);
        fits(self) && fits(other) && likeness(self) == likeness(other)
    }
}

impl Runtime {
    /// Records the tasks that `work` submits on this thread. Nothing runs until a replay. Splits,
    /// gathers and waits are refused meanwhile.
    ///
    /// A replay gives what submitting the tasks again would: their host code runs each time, and each
    /// has its own outcome. Tasks in a row that can only go to a device are issued on one stream, as
    /// a [batch](cudrive::Stream::batch), so on a GPU the work that comes again costs what a graph does.
    /// Pin a codelet that has both implementations to include it. A cluster makes no graphs.
    ///
    /// ```
    /// # use cudrive_tasks::{Codelet, Read, Runtime, Value, Write};
    /// let copy = Codelet::<(Read<Value<i32>>, Write<Value<i32>>)>::new("copy")
    ///     .device(|stream, (from, to)| Ok(stream.copy(from, to)?));
    /// let runtime = Runtime::new()?;
    /// let [a, b, c] = [1, 2, 3].map(|value| runtime.value(value));
    /// let swap = runtime.record(|| {
    ///     [(&a, &c), (&b, &a), (&c, &b)].into_iter().try_for_each(|it| runtime.submit(&copy, it).map(drop))
    /// })?;
    /// (0..5).try_for_each(|_| runtime.replay(&swap))?;
    /// assert_eq!((a.get()?, b.get()?), (2, 1));
    /// # Ok::<(), cudrive_tasks::Error>(())
    /// ```
    pub fn record<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Section> {
        /// Takes this thread's recording away, even if `work` panics.
        struct Ending<'a>(&'a Runtime, &'a mut Vec<Entry>);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                *self.1 =
                    self.0.recordings.lock().remove(&thread::current().id()).unwrap_or_default();
            }
        }
        Role::require_none(self.engine().id, "record")?;
        let mut tasks = Vec::new();
        let guards = (Role::Recorder.play(self.engine().id), Ending(self, &mut tasks));
        work()?;
        drop(guards);
        Ok(Section::new(self.engine(), tasks))
    }

    pub(crate) fn note(&self, entry: Entry) {
        self.recordings.lock().entry(thread::current().id()).or_default().push(entry);
    }

    /// Submits a section's tasks, or else none of them. Inside [`record`](Self::record), it adds them
    /// to the new section.
    pub fn replay(&self, section: &Section) -> Result<()> {
        if section.runtime != self.engine().id {
            return Err(Error::invalid("the section was recorded by another runtime"));
        }
        match Role::current(self.engine().id) {
            None => {
                let mut program = self.engine().program.lock();
                let mut uses = section.uses.iter();
                uses.try_for_each(|(data, mode)| program.check(&[(data, *mode)]).map(drop))?;
                drop(program);
                let mut next = 0;
                for (start, members) in &section.series {
                    self.enter_each(&section.tasks[next..*start])?;
                    next = start + members.len();
                    enter_series(self.engine(), &section.tasks[*start..next], members)?;
                }
                self.enter_each(&section.tasks[next..])
            }
            Some(Role::Recorder) => {
                section.tasks.iter().for_each(|entry| self.note(entry.clone()));
                Ok(())
            }
            Some(role) => Err(role.refusal("replay a section")),
        }
    }

    fn enter_each(&self, tasks: &[Entry]) -> Result<()> {
        tasks.iter().try_for_each(|task| {
            let (plan, body) = (&mut task.plan.clone(), || task.body.clone());
            self.enter(task.about(), plan, (&task.uses(), &task.reducers), body).map(drop)
        })
    }
}

/// Adds all the tasks before any of them starts.
fn enter_series(engine: &Arc<Engine>, tasks: &[Entry], members: &[Arc<Member>]) -> Result<()> {
    // Submission's is one of the orders that those which commute allow, and the same each time.
    let in_order = |mode| if mode == Mode::Commute { Mode::ReadWrite } else { mode };
    engine.edit_and_pace(|program, ready| {
        tasks.iter().zip(members).try_for_each(|(task, member)| {
            let uses = task.uses.iter().map(|(data, mode)| (data, in_order(*mode)));
            let uses: SmallVec<[_; 4]> = uses.collect();
            program.check(&uses)?;
            engine.begin(program, ready, task.about(), &uses)?;
            program.add(task.plan.clone(), &uses, member.clone(), ready);
            Ok(())
        })
    })
}

impl Section {
    fn new(engine: &Engine, tasks: Vec<Entry>) -> Self {
        let (mut series, mut start) = (Vec::new(), 0);
        for run in tasks.chunk_by(Entry::is_alike).flat_map(|alike| alike.chunks(SERIES_LEN)) {
            if run.len() > 1 && engine.router.is_none() {
                let shared = Arc::new(Series);
                let member = |(index, task): (usize, &Entry)| {
                    let (body, series) = (task.body.clone(), shared.clone());
                    Arc::new(Member { body, series, index })
                };
                series.push((start, run.iter().enumerate().map(member).collect()));
            }
            start += run.len();
        }
        let mut seen = HashSet::new();
        let uses = tasks.iter().flat_map(|task| &task.uses);
        let uses = uses.filter(|(data, mode)| seen.insert((data.id(), mode.writes())));
        Self { runtime: engine.id, series, uses: uses.cloned().collect(), tasks }
    }
}

impl fmt::Debug for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Section({} tasks)", self.tasks.len())
    }
}
