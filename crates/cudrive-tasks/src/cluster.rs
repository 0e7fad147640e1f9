//! What `cudrive-mpi` needs to run one program in several processes. It is internal, as is all that is
//! hidden from the reference, and may change in any release.
//!
//! Every process makes the same data and takes the same [`Step`]s, so a [`Name`]'s id and
//! [`Step::number`] mean the same in each. The runtime shows each step to its [`Router`] first. That
//! says whether the step runs here, and puts the sends and receives that it needs ahead of it. Those
//! are ordered like tasks, so they overlap with work, and follow data to and from devices.
//!
//! Data of zeros takes no memory until it is used, and [`Local::discard`] frees a copy, so a process
//! holds only what it needs. Failures travel as data does.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, slice};

pub use crate::digest::mix;
use crate::engine::{Engine, Grant, Jobs, Kind, Lease, Plan, Program, Tasks, Use};
pub use crate::runtime::default_gpus;
use crate::{Data, Error, Result, Runtime, Trace};

/// Decides which steps a process runs. Set it with [`RuntimeOptions::router`](crate::RuntimeOptions::router).
///
/// It keeps ids rather than handles, which would keep the runtime alive for ever.
pub trait Router: Send + Sync + 'static {
    /// Called for each step, in order, once the step is known to be valid. An error refuses it.
    ///
    /// Submission is locked meanwhile, so this uses the runtime only through `local`, and does not
    /// drop a handle to data. The callbacks that it gives to `local` run later.
    fn route(&self, step: &Step<'_>, local: &mut Local<'_>) -> Result<Route>;

    /// Called before a thread takes steps or waits for all tasks. An error refuses that.
    fn admit(&self) -> Result<()> {
        Ok(())
    }

    /// Refuses a task's hint as it is recorded, which [`route`](Self::route) would refuse later.
    fn check_hint(&self, _hint: u64) -> Result<()> {
        Ok(())
    }

    /// The process that runs the tasks which write this data. Submission is locked meanwhile.
    fn owner(&self, _data: &Data) -> Option<usize> {
        None
    }

    /// Called when the program has made data, with a digest of that.
    fn made(&self, _data: &Data, _digest: u64) {}

    /// Called when the program has written data on the host, with a digest of its elements.
    fn written(&self, _digest: u64) {}

    /// The outcome of a step that another process runs, for its [`Task`](crate::Task). Several may ask
    /// about one step, each with its own waker.
    fn poll_elsewhere(&self, _step: u64, _runner: usize, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Called again and again by a CPU worker that has nothing to do. While this says so, the worker
    /// stays awake.
    fn on_idle(&self) -> bool {
        false
    }

    /// Called on one of the runtime's threads when a codelet's task or a fetch has ended here.
    fn finished(&self, _step: u64, _outcome: Result<(), &Error>) {}

    /// Called by [`Runtime::wait`](crate::Runtime::wait) with the outcome here, which it may replace.
    fn all_finished(&self, outcome: Result<()>) -> Result<()> {
        outcome
    }

    /// Gives every process the pairs of all. Each calls this at the end of a scope that took steps.
    fn all_gather(&self, ours: Vec<[u64; 2]>) -> Result<Vec<[u64; 2]>> {
        Ok(ours)
    }

    /// Gives every process the failure with the lowest number of all, if any has one.
    fn earliest(&self, ours: Option<(u64, Error)>) -> Result<Option<Error>> {
        Ok(ours.map(|it| it.1))
    }

    /// Called when the last handle to some data has been dropped, on whichever thread did that.
    fn forget(&self, _data: Name) {}

    /// Called by [`Runtime::start_trace`](crate::Runtime::start_trace).
    fn trace_started(&self) {}

    /// Called by [`Runtime::finish_trace`](crate::Runtime::finish_trace) with the trace here, which it
    /// may replace.
    fn trace_finished(&self, trace: Trace) -> Result<Trace> {
        Ok(trace)
    }
}

/// Where a step runs. A split or a gather always runs here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// If not, it is passed over, and the data that it writes keeps its old value here.
    pub is_here: bool,
    /// The process that runs it, if just one does.
    pub runner: Option<usize>,
}

impl Route {
    /// It runs here, and perhaps in other processes too.
    pub const HERE: Self = Self { is_here: true, runner: None };
}

/// What data is known by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name {
    /// The same in every process. Data and parts count up from 1 as they are made.
    pub id: u64,
    /// A small number for tables. It is this process's own, and later data takes it over.
    pub slot: usize,
}

impl Name {
    /// That of this data.
    #[inline]
    pub fn of(data: &Data) -> Self {
        Self { id: data.id(), slot: data.slot() }
    }
}

/// Refuses data of another runtime.
pub fn check_data(runtime: &Runtime, data: &Data) -> Result<()> {
    data.require_runtime(runtime.engine().id)
}

/// Waits for every task, and gives the earliest failure that no process has seen. Each calls this.
pub fn wait_for_unseen(runtime: &Runtime) -> Result<Option<Error>> {
    runtime.engine().wait_for_unseen(Tasks::All)
}

/// The CPU workers, as those who call [`Router::on_idle`].
pub struct Idlers(Arc<Engine>);

impl Idlers {
    /// Those of this runtime.
    pub fn of(runtime: &Runtime) -> Self {
        Self(runtime.engine().clone())
    }

    /// Sees to it that one calls, if any is free.
    pub fn summon(&self) {
        self.0.workers.notify();
    }

    /// Wakes one if tasks are waiting. They are left to a worker that seems idle, but may be in a long call.
    pub fn relieve(&self) {
        if self.0.workers.has_work() || !self.0.choice.is_empty() {
            self.0.workers.wake(None);
        }
    }
}

/// How a step uses one piece of data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    /// See [`Read`](crate::Read).
    #[default]
    Read,
    /// See [`Write`](crate::Write).
    Write,
    /// See [`ReadWrite`](crate::ReadWrite).
    ReadWrite,
    /// See [`Commute`](crate::Commute).
    Commute,
    /// The data is a new accumulator, which any process can make, and which a later task reads.
    Reduce,
}

impl Mode {
    /// Whether the step needs the data's value.
    #[inline]
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    /// Whether the step changes it.
    #[inline]
    pub fn writes(self) -> bool {
        self != Self::Read
    }

    /// Whether steps in a row in this mode need no order among themselves.
    #[inline]
    pub(crate) fn is_shared(self) -> bool {
        matches!(self, Self::Read | Self::Commute)
    }
}

/// What a step is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// A codelet's task.
    Task,
    /// The program reads or writes the data itself, or [fetches](Data::fetch) it.
    Host,
    /// [`Data::prefetch`].
    Prefetch,
    /// The program waits for the data, or asks for a vector's length.
    Wait,
    /// [`Data::drop_copies`].
    DropCopies,
    /// The whole comes first, and then a grid of its parts, row by row. A vector's have one row.
    Split {
        /// How many rows of parts there are.
        rows: usize,
        /// How many parts are in each row.
        cols: usize,
    },
    /// The whole comes first, and then its parts.
    Gather,
}

/// One step of the program.
#[derive(Debug)]
pub struct Step<'a> {
    /// Its place in the program, from 1.
    pub number: u64,
    /// What it is.
    pub kind: StepKind,
    /// A task's name.
    pub name: &'a str,
    /// A task's [hint](crate::TaskBuilder::hint).
    pub hint: Option<u64>,
    /// A digest of a task's codelet, name and parameters, or of a split's sizes.
    pub digest: u64,
    /// Its data, in the order of its arguments.
    pub uses: &'a [(&'a Data, Mode)],
}

/// Adds work in this process, ahead of the step that is being routed.
///
/// A callback runs on whichever thread makes the data ready, so it should only hand its argument on.
pub struct Local<'a> {
    pub(crate) program: &'a mut Program,
    pub(crate) ready: &'a mut Jobs,
}

impl Local<'_> {
    /// Calls `send` once the data's value at this point is on the host, or has failed.
    pub fn export(
        &mut self,
        data: &Data,
        send: impl FnOnce(Export) + Send + 'static,
    ) -> Result<()> {
        self.lend(Kind::Lease, (data, Mode::Read), move |lease| send(Export(lease, true)))
    }

    /// As [`export`](Self::export), for its length alone. The elements stay where they are.
    pub fn export_length(
        &mut self,
        data: &Data,
        send: impl FnOnce(Export) + Send + 'static,
    ) -> Result<()> {
        self.lend(Kind::Settle, (data, Mode::Read), move |lease| send(Export(lease, false)))
    }

    /// Calls `receive` once the data can take a new value. It gets no memory until that arrives.
    pub fn import(
        &mut self,
        data: &Data,
        receive: impl FnOnce(Import) + Send + 'static,
    ) -> Result<()> {
        self.lend(Kind::Import, (data, Mode::Write), move |lease| receive(Import(lease)))
    }

    fn lend(
        &mut self,
        kind: Kind,
        it: Use<'_>,
        holder: impl FnOnce(Lease) + Send + 'static,
    ) -> Result<()> {
        self.program.check(&[it])?;
        self.program.add(Plan::internal(kind), &[it], Grant::to(holder), self.ready);
        Ok(())
    }

    /// Frees the data's memory once earlier steps are done with it. If they used it, reading it
    /// is then an error, until it is written or imported.
    pub fn discard(&mut self, data: &Data) -> Result<()> {
        self.program.check(&[(data, Mode::Write)])?;
        if self.program.entries[data.slot()].is_used() {
            self.program.add(Plan::internal(Kind::Discard), &[(data, Mode::Write)], (), self.ready);
        }
        Ok(())
    }
}

/// A value on its way out. Steps that write the data wait until this is dropped.
pub struct Export(Lease, bool);

impl Export {
    /// The size of the elements in use, or the failure that spoiled them.
    pub fn bytes(&self) -> Result<usize> {
        Ok(self.0.slot.as_ref().map_err(Error::clone)?.len * self.0.element_size())
    }

    /// Their bytes, in order, unless it has failed or is only a length. They are one run, unless the
    /// data is a tile within a larger matrix's memory.
    pub fn runs(&self) -> Option<impl Iterator<Item = &[u8]>> {
        let rows = self.1.then(|| self.0.rows())?.ok()?;
        // SAFETY: the lease keeps writers out.
        Some(rows.iter().map(|run| unsafe { slice::from_raw_parts(run.cast::<u8>(), run.len()) }))
    }
}

/// Room for a value on its way in. Steps that use the data wait until this is finished or failed.
/// Dropping it fails it.
pub struct Import(Lease);

impl Import {
    /// The data's whole capacity, in runs as for [`Export::runs`]. It fails if the host has no room.
    pub fn runs(&mut self) -> Result<impl Iterator<Item = &mut [u8]>> {
        self.0.house();
        // SAFETY: the lease keeps everyone else out, the runs do not overlap, and any bytes are valid
        // elements.
        Ok(self.0.rows()?.iter().map(|run| unsafe { &mut *run }))
    }

    /// Says that the first `bytes` are the new value. Only a vector's may be less than its capacity.
    pub fn finish(mut self, bytes: usize) {
        self.0.house();
        self.finish_length(bytes);
    }

    /// Gives the data only a new length. Its elements are unspecified, and take no memory.
    pub fn finish_length(mut self, bytes: usize) {
        let size = self.0.element_size();
        let Ok(slot) = &mut self.0.slot else { return };
        let (len, capacity) = (bytes / size, slot.shape.capacity());
        if bytes.is_multiple_of(size)
            && (len == capacity || (slot.shape.is_vector && len < capacity))
        {
            (slot.len, self.0.verdict) = (len, Ok(()));
        } else {
            self.fail(Error::invalid(format!(
                "{bytes} bytes arrived for {capacity} elements of {size} bytes"
            )));
        }
    }

    /// Spoils the data, so that what reads it fails with this error.
    pub fn fail(mut self, error: Error) {
        self.0.verdict = Err(error);
    }
}

macro_rules! opaque_debug {
    ($($type:ty),*) => {$(
        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($type)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque_debug!(Local<'_>, Idlers, Export, Import);
