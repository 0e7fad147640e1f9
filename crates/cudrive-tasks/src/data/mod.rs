//! Handles to data, and what all kinds of data can do.

mod matrix;
mod memory;
mod parts;
mod value;
mod vector;

use std::sync::{Arc, mpsc};
use std::{fmt, mem};

use cudrive::Pod;

pub use matrix::{Matrix, Tiles};
pub(crate) use memory::Loan;
pub use memory::Memory;
pub use value::Value;
pub use vector::Vector;

use crate::cluster::{Mode, Name, StepKind};
use crate::codelet::{HostSlot, Reducer};
use crate::engine::{
    self, About, Block, Engine, Entry, Grant, Holding, Kind, Lease, Piece, Places, Plan, Program,
    Region, Role, Shape, Standing, announce_wait, require_none_waits,
};
use crate::runtime::Core;
use crate::{Error, ErrorKind, Result, Runtime, Task, digest};

/// What data can consist of: plain values, as in cudrive's buffers.
pub trait Element: Pod + Send + Sync {}

impl<T: Pod + Send + Sync> Element for T {}

/// A handle to a [`Value`], a [`Vector`] or a [`Matrix`], each of which derefs to this.
///
/// Clones are cheap and refer to the same data. When the last is dropped, the memory is freed after
/// the tasks that use it, with no wait.
#[derive(Clone)]
pub struct Data(Arc<Handle>, Facts);

struct Handle {
    piece: Arc<Piece>,
    slot: usize,
    core: Arc<Core>,
    is_released: bool,
}

/// All that checking a step needs. Each clone has it, which saves a cache miss for each argument.
#[derive(Clone, Copy)]
struct Facts {
    id: u64,
    bytes: usize,
    /// Its entry in the program.
    slot: usize,
    runtime: u32,
    is_read_only: bool,
}

impl Data {
    /// Data in `block`, or else of zeros.
    fn new<T: Element>(runtime: &Runtime, shape: Shape, block: Option<Block>) -> Result<Self> {
        let Shape { rows, cols, .. } = shape;
        // Each side is bounded too, so that the offsets within an empty matrix cannot overflow.
        let fits = |&len: &usize| len.max(rows).max(cols) <= isize::MAX as usize / size_of::<T>();
        let Some(len) = rows.checked_mul(cols).filter(fits) else {
            let message =
                format!("{rows} × {cols} elements of {} bytes fit no memory", size_of::<T>());
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        };
        if let Some(given) = block.as_ref().map(|block| block.len).filter(|&given| given != len) {
            return Err(Error::invalid(format!(
                "a {rows} × {cols} matrix has {len} elements, and {given} were given"
            )));
        }
        let (element, home) =
            (engine::Element::of::<T>(), block.map(|block| Region::whole(block, shape)));
        let made = runtime.engine().router.as_ref().map(|router| {
            let all = home.as_ref().map(|home| home.rows(shape, len, element.size));
            // SAFETY: the block has these elements, and no task has it yet.
            let elements = all.map(|all| unsafe { digest::of_elements(all) });
            (router, digest::of((rows, cols, std::any::type_name::<T>(), elements)))
        });
        let mut program = runtime.engine().program.lock();
        let piece = Piece::new(program.next_piece(), shape, element, home);
        let data = Self::enter(&runtime.core, &mut program, piece);
        made.inspect(|(router, digest)| router.made(&data, *digest));
        Ok(data)
    }

    fn enter(core: &Arc<Core>, program: &mut Program, piece: Piece) -> Self {
        let (slot, runtime) = (program.entries.insert(Entry::default()), core.engine.id);
        let (id, bytes, is_read_only) = (piece.id, piece.bytes(), piece.is_read_only);
        let handle =
            Handle { piece: Arc::new(piece), slot, core: core.clone(), is_released: false };
        Self(Arc::new(handle), Facts { id, bytes, slot, runtime, is_read_only })
    }

    /// New data of this shape, whose every element is the operator's identity.
    pub(crate) fn accumulator(&self, program: &mut Program, reducer: &Reducer) -> Self {
        let piece =
            Piece::new(program.next_piece(), self.piece().shape, self.piece().element, None);
        piece.lock().fill =
            reducer.identity.iter().any(|&byte| byte != 0).then(|| reducer.identity.clone());
        Self::enter(&self.0.core, program, piece)
    }

    #[inline]
    pub(crate) fn piece(&self) -> &Arc<Piece> {
        &self.0.piece
    }

    #[inline]
    pub(crate) fn slot(&self) -> usize {
        self.1.slot
    }

    #[inline]
    pub(crate) fn is_read_only(&self) -> bool {
        self.1.is_read_only
    }

    #[inline]
    pub(crate) fn runtime(&self) -> u32 {
        self.1.runtime
    }

    #[inline]
    pub(crate) fn require_runtime(&self, runtime: u32) -> Result<()> {
        if self.runtime() == runtime { Ok(()) } else { Err(self.foreign()) }
    }

    #[cold]
    fn foreign(&self) -> Error {
        Error::invalid(format!("{self} belongs to another runtime"))
    }

    fn engine(&self) -> &Arc<Engine> {
        &self.0.core.engine
    }

    /// A number that no other data of its runtime has. Errors show it, unless the data has a name.
    #[inline]
    pub fn id(&self) -> u64 {
        self.1.id
    }

    /// Its capacity in bytes.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.1.bytes
    }

    /// Waits for the tasks so far that write it, and reports a failure that has spoiled it. Other
    /// tasks go on, and the data stays where it is.
    pub fn wait(&self) -> Result<()> {
        self.ready()?.wait()
    }

    /// As [`wait`](Self::wait), as a task to await.
    pub fn ready(&self) -> Result<Task> {
        self.step(StepKind::Wait, Plan::internal(Kind::Settle), "wait for data")
    }

    /// Brings it to the host as soon as the tasks so far have written it, ahead of a read.
    ///
    /// Into [pinned](Memory) memory, the copy follows a device's task with no wait on the host, even
    /// if only the device knows the length.
    pub fn fetch(&self) -> Result<Task> {
        self.step(StepKind::Host, Plan::internal(Kind::Fetch), "fetch data")
    }

    /// Brings it to a device as soon as the tasks so far have written it. Tasks do this for their own
    /// inputs, so it is only needed to place data ahead of time.
    pub fn prefetch(&self, device: usize) -> Result<Task> {
        let (engine, mut plan) =
            (self.engine(), Plan { priority: 0, ..Plan::internal(Kind::Fetch) });
        let devices = engine.devices.len();
        if device < devices {
            plan.allowed = Places::device(device);
        } else {
            let message = format!("there is no device {device}: the runtime has {devices}");
            engine.refuse(&mut plan, "fetch", Error::new(ErrorKind::NoWorker, message))?;
        }
        self.step(StepKind::Prefetch, plan, "prefetch data")
    }

    /// Frees the copies that were made for its readers, after the tasks so far: those on devices, if
    /// the host has the value, and in a cluster all but its owner's. Call it when no task will read
    /// the data for a while. One that does is sent the value again.
    ///
    /// This does not wait. If the data is split, call it on the parts.
    pub fn drop_copies(&self) -> Result<()> {
        Role::require_none(self.runtime(), "drop copies")?;
        let engine = self.engine();
        engine.edit_and_pace(|program, ready| {
            let reads = [(self, Mode::Read)];
            program.check(&reads)?;
            if engine.begin(program, ready, About::of(StepKind::DropCopies), &reads)?.is_here {
                // It follows the readers as a write does.
                let plan = Plan::internal(Kind::DropCopies);
                program.add(plan, &[(self, Mode::ReadWrite)], (), ready);
            }
            Ok(())
        })
    }

    fn step(&self, kind: StepKind, mut plan: Plan, what: &str) -> Result<Task> {
        Role::require_none(self.runtime(), what)?;
        self.engine().enter(About::of(kind), &mut plan, &[(self, Mode::Read)], || ())
    }

    /// Runs `work` on this thread, as a task with this access. With [`Kind::Settle`], its slot has
    /// only the length.
    fn hold<R>(&self, kind: Kind, mode: Mode, work: impl FnOnce(&mut HostSlot) -> R) -> Result<R> {
        let (engine, piece) = (self.engine(), self.piece());
        if let Some(role @ (Role::Worker(_) | Role::Recorder)) = Role::current(engine.id) {
            return Err(role.refusal("read or write data on the host"));
        }
        if Role::holds(engine.id, piece.id, mode.writes()) {
            return Err(Error::invalid(format!(
                "{piece} is being read or written by this thread already"
            )));
        }
        if engine.router.is_some() {
            // A wait here could close a cycle through another rank, which this one would not see.
            require_none_waits(engine.id)?;
        } else if let Some(mut slot) = Holding::slot_of(piece) {
            // A writer that another thread has submitted since is waiting for the outer read.
            return Ok(work(&mut slot));
        }
        let _role = Role::Holder { piece: piece.id, writes: mode.writes() }.play(engine.id);
        let (sender, receiver) = mpsc::sync_channel::<Lease>(1);
        let step = About::of(if kind == Kind::Settle { StepKind::Wait } else { StepKind::Host });
        let body = || Grant::to(move |lease| drop(sender.send(lease)));
        let task = engine.enter(step, &mut Plan::internal(kind), &[(self, mode)], body)?;
        let Some(job) = task.job() else {
            return Err(Error::invalid(format!("{piece} is not brought to this process")));
        };
        let mut lease = None;
        engine::watch_for(engine.patience, || {
            lease = receiver.try_recv().ok();
            lease.is_some()
        });
        if lease.is_none()
            && let Err(error) = announce_wait(job)
            && engine.withdraw(job)
        {
            return Err(error);
        }
        let mut lease = lease.or_else(|| receiver.recv().ok()).expect("a lease is always granted");
        let slot = lease.slot.clone().map_err(|error| {
            engine.mark_seen(&error);
            error.note(format!("so {piece} has no value"))
        })?;
        let _holding = Holding::new(job, slot);
        if engine.router.is_some()
            && mode == Mode::Write
            && let Ok(rows) = lease.rows()
        {
            // What `work` leaves alone must be the same on every rank.
            // SAFETY: the lease keeps everyone else out.
            unsafe { rows.fill(None) };
        }
        let result = work(lease.slot.as_mut().expect("it was seen to be good"));
        if let Some(router) = engine.router.as_ref().filter(|_| mode.writes()) {
            // SAFETY: the lease keeps everyone else out.
            router.written(unsafe { digest::of_elements(lease.rows()?) });
        }
        lease.verdict = Ok(());
        Ok(result)
    }

    fn describe<T>(&self, kind: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape { rows, cols, .. } = self.piece().shape;
        write!(f, "{kind}({}, {rows} × {cols} {})", self.piece(), std::any::type_name::<T>())
    }
}

impl Handle {
    /// Has its memory freed after the tasks that use it, and gives the handles of its parts.
    fn release(&mut self) -> Vec<Data> {
        if mem::replace(&mut self.is_released, true) {
            return Vec::new();
        }
        let engine = &self.core.engine;
        // It may hold handles, which must be dropped outside the lock.
        let entry = engine.edit_and_sweep(|program, ready| {
            if program.entries[self.slot].is_used() {
                program.release_temporary(engine, &self.piece, self.slot, ready);
            }
            program.entries.remove(self.slot)
        });
        let name = Name { id: self.piece.id, slot: self.slot };
        engine.router.iter().for_each(|router| router.forget(name));
        if let Standing::Split(parts) = entry.standing { parts } else { Vec::new() }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Splits can nest deeper than the stack could, so this does not recurse.
        let mut parts = self.release();
        while let Some(Data(part, _)) = parts.pop() {
            parts.extend(Arc::into_inner(part).into_iter().flat_map(|mut part| part.release()));
        }
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Data({})", self.piece())
    }
}

/// Its name, or else its number.
impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.piece().fmt(f)
    }
}

/// Defines a typed handle.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name<T>(Data, std::marker::PhantomData<fn() -> T>);

        impl<T> $name<T> {
            fn around(data: Data) -> Self {
                Self(data, std::marker::PhantomData)
            }

            /// Names it in errors and traces. Parts that are made later take the name too.
            #[must_use]
            pub fn named(self, name: impl Into<String>) -> Self {
                *self.0.piece().name.lock() = Some(name.into());
                self
            }
        }

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                Self::around(self.0.clone())
            }
        }

        impl<T> std::ops::Deref for $name<T> {
            type Target = Data;

            fn deref(&self) -> &Data {
                &self.0
            }
        }

        impl<T> AsRef<Data> for $name<T> {
            fn as_ref(&self) -> &Data {
                &self.0
            }
        }

        impl<T> std::fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.describe::<T>(stringify!($name), f)
            }
        }
    };
}

use handle;
