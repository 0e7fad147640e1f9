//! Notes the work that is put on a recording stream.

use std::collections::HashSet;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use cudrive_base::get_or_make;
use cudrive_guard::table::Mailbox;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::active::{self, USE_OWN_STREAM};
use super::arena::{Arena, Survivor};
use super::contents::{Contents, FAILURES_PARAMETER, Value, mailbox};
use super::step::{HeldLaunch, Step};
use crate::backend::{DeviceCopy, Fill, Rows, Space, Word};
use crate::core::guard::{Description, MAILBOX_PARAMETER};
use crate::core::launch::CheckedLaunch;
use crate::core::memory::Origin;
use crate::core::{Allocation, Context, HeldRegion, Kernel, Mode, Region, Stream, Use, Work};
use crate::order::{Access, RecordedAccesses};
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(crate) struct Recorder {
    /// The id of the stream that it records a loop or a branch for, if that one is not recording.
    pub(super) encloser: Option<u64>,
    /// Empty once the recording has ended, since clones of its stream may live on.
    recording: Mutex<Option<State>>,
    arena: Arc<Arena>,
    side_stream: OnceLock<Stream>,
    /// Its steps go into another library's graph.
    is_foreign: bool,
}

#[derive(Default)]
struct State {
    /// The thread that is within a body. Another's work would land there.
    thread: Option<ThreadId>,
    /// The innermost body that is being recorded.
    body: Body,
    /// The bodies around it.
    outer: Vec<Body>,
    contents: Contents,
    accesses: RecordedAccesses,
}

/// Names a recording's outermost steps, or those of a loop or a branch. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Scope(pub u64);

static NEXT_SCOPE: AtomicU64 = AtomicU64::new(0);

impl Scope {
    /// It is greater than every scope so far.
    pub fn next() -> Self {
        Self(NEXT_SCOPE.load(Ordering::Relaxed))
    }
}

impl Default for Scope {
    fn default() -> Self {
        Self(NEXT_SCOPE.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Default)]
pub(super) struct Body {
    scope: Scope,
    /// What must run ahead of its steps.
    prologue: Vec<Step>,
    pub steps: Vec<Step>,
    pub survivors: Vec<Survivor>,
    /// The allocations that it writes, by their device address.
    written: HashSet<u64>,
    /// Whether it was given any work, and whether its thread ran some on another stream.
    has_work: bool,
    has_work_elsewhere: bool,
}

impl Body {
    /// A kernel can write a module's variable without being given it.
    pub fn may_write(&self, allocation: &Allocation) -> bool {
        matches!(allocation.origin, Origin::Variable { .. })
            || self.written.contains(&allocation.block.address)
    }

    fn refuse_if_bypassed(&self) -> Result<()> {
        if self.has_work_elsewhere && !self.has_work {
            return Err(invalid("nothing was recorded: all the work went to another stream")
                .note(USE_OWN_STREAM));
        }
        Ok(())
    }
}

impl State {
    fn hold(&mut self, it: &Use<'_>, arena: &Arc<Arena>) {
        if it.mode != Mode::Read {
            self.body.written.insert(it.region.allocation.block.address);
        }
        arena.note_use(it.region.allocation, it.overwrites_allocation());
        it.access().into_iter().for_each(|access| self.accesses.add(access));
        self.contents.hold(it, self.outer.is_empty());
    }

    fn bodies(&mut self) -> impl Iterator<Item = &mut Body> {
        self.outer.iter_mut().chain([&mut self.body])
    }
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

fn copy(from: Region<'_>, to: Region<'_>) -> Step {
    let rows = Rows::one(from.bytes());
    Step::Command(Arc::new(DeviceCopy { to: to.address(), from: from.address(), rows }))
}

impl Recorder {
    pub(in crate::core) fn new(encloser: Option<u64>) -> Self {
        Self { encloser, ..Self::default() }
    }

    /// One of the recordings that follow each other in another library's graph. They share the slots of `side`.
    pub(super) fn foreign(side: &Stream) -> Self {
        Self { side_stream: side.clone().into(), is_foreign: true, ..Self::default() }
    }

    /// The stream whose slots it uses, if not its own.
    #[inline]
    pub(in crate::core) fn lender_of_slots(&self) -> Option<&Stream> {
        self.side_stream.get().filter(|_| self.is_foreign)
    }

    pub(in crate::core) fn start(&self, stream: u64) {
        self.recording.lock().insert(State::default()).contents.stream = stream;
    }

    fn lock(&self) -> Result<MappedMutexGuard<'_, State>> {
        let recording = MutexGuard::try_map(self.recording.lock(), Option::as_mut)
            .map_err(|_| invalid("this stream recorded a graph, and that recording has ended"))?;
        if recording.thread.is_some_and(|id| id != thread::current().id()) {
            return Err(invalid("another thread is recording a loop or a branch on this stream"));
        }
        Ok(recording)
    }

    pub(super) fn arena(&self) -> &Arc<Arena> {
        &self.arena
    }

    /// A stream for the library's own work that must run at once.
    pub(in crate::core) fn side_stream(&self, context: &Context) -> Result<Stream> {
        get_or_make(&self.side_stream, || context.stream()).cloned()
    }

    /// Memory for a buffer that is made on its stream.
    pub(in crate::core) fn allocate(&self, stream: &Stream, bytes: usize) -> Result<Allocation> {
        let position = self.lock().map(|recording| recording.body.steps.len());
        let mut allocation = match (position, bytes) {
            (Ok(position), 1..) => self.arena.allocate(stream, bytes, position)?,
            _ => Allocation::from_cache(stream, bytes)?,
        };
        if let Origin::Part(part) = &allocation.origin {
            self.lock()?.accesses.release(part.access(0, bytes, true));
        }
        allocation.history.recorded_on = Some(stream.id());
        Ok(allocation)
    }

    pub(super) fn conflicts_with(&self, access: &Access) -> bool {
        self.recording.lock().as_ref().is_some_and(|it| it.accesses.conflict_with(access))
    }

    /// Notes work on another stream, unless it conflicts with what has been recorded.
    pub(super) fn admit_work_elsewhere(&self, accesses: &[Access]) -> bool {
        let Some(recording) = &mut *self.recording.lock() else { return true };
        let admits = !accesses.iter().any(|access| recording.accesses.conflict_with(access));
        if admits && accesses.iter().any(|access| access.writes) {
            recording.bodies().for_each(|body| body.has_work_elsewhere = true);
        }
        admits
    }

    /// Adds steps that make these uses and launch these kernels.
    pub(super) fn add(
        &self,
        uses: &[Use<'_>],
        kernels: &[Kernel],
        steps: impl IntoIterator<Item = Step>,
    ) -> Result<()> {
        let modules = kernels.iter().map(|kernel| kernel.module().access(false));
        let accesses: Vec<_> = uses.iter().filter_map(Use::access).chain(modules.clone()).collect();
        active::refuse_conflict_beside(self, &accesses)?;
        let mut recording = self.lock()?;
        uses.iter().for_each(|it| recording.hold(it, &self.arena));
        kernels.iter().for_each(|kernel| recording.contents.hold_kernel(kernel));
        modules.for_each(|access| recording.accesses.add(access));
        let before = recording.body.steps.len();
        recording.body.steps.extend(steps);
        recording.body.has_work |= recording.body.steps.len() > before;
        Ok(())
    }

    /// Adds work that makes these uses. With no step of its own, it only holds their regions.
    pub(in crate::core) fn record(&self, uses: &[Use<'_>], work: &Work<'_>) -> Result<()> {
        match work {
            Work::Nothing | Work::Immediate { .. } => self.add(uses, &[], []),
            Work::Command(command) => self.add(uses, &[], [Step::Command(command.keep())]),
            Work::Launch(launch) => self.add_launch(uses, launch),
            Work::Replay(other) => self.include(uses, &other.steps, &other.contents),
        }
    }

    fn add_launch(&self, uses: &[Use<'_>], launch: &CheckedLaunch<'_>) -> Result<()> {
        let mut recording = self.lock()?;
        for arg in launch.args {
            arg.parameter().map(|id| recording.contents.value(id, arg.bytes())).transpose()?;
        }
        drop(recording);
        let step = Step::Launch(Arc::new(HeldLaunch::new(launch)));
        self.add(uses, std::slice::from_ref(launch.kernel), [step])
    }

    /// Adds another graph's work. Its parameters become this one's, with their present values.
    fn include(&self, uses: &[Use<'_>], steps: &[Step], contents: &Contents) -> Result<()> {
        let mut recording = self.lock()?;
        recording.contents.guarded.extend_from_slice(&contents.guarded);
        // Its guarded launches report through this one's mailbox, if this has one already.
        let has_mailbox = mailbox(&recording.contents.values).is_some();
        let values = contents.values.iter().filter(|(id, _)| {
            **id != FAILURES_PARAMETER && (!has_mailbox || **id != MAILBOX_PARAMETER)
        });
        for (&id, Value { bytes, mirrors }) in values {
            recording.contents.value(id, bytes)?.mirrors.extend(mirrors.iter().cloned());
        }
        let locals = recording.contents.new_locals_of(contents);
        drop(recording);
        self.add(uses, &contents.kernels, steps.iter().cloned())?;
        self.lock().map(|mut recording| recording.contents.mark_as_locals(&locals))
    }

    /// Has each replay start by writing a parameter's value to `mirror`.
    pub fn mirror(&self, id: u64, first: &[u8], mirror: HeldRegion) -> Result<()> {
        self.lock()?.contents.value(id, first).map(|value| value.mirrors.push(mirror))
    }

    /// The allocation whose status gathers those that a replay raises.
    pub(in crate::core) fn failures(&self, stream: &Stream) -> Result<Arc<Allocation>> {
        if let Some(failures) = &self.lock()?.contents.failures {
            return Ok(failures.clone());
        }
        let failures = Arc::new(Allocation::empty(stream.context(), Space::Device));
        let cell = failures.status_cell(stream)?;
        let reset = Fill { to: cell.address(), word: Word::U8(0), bytes: 8 };
        let mut recording = self.lock()?;
        recording.hold(&cell.using(Mode::Update), &self.arena);
        // Nobody looks after each of another library's replays, so there a status stays until it is reported.
        if let Some(top) = recording.bodies().next().filter(|_| !self.is_foreign) {
            top.prologue.push(Step::Command(Arc::new(reset)));
        }
        if recording.contents.failures.is_none() {
            recording.contents.value(FAILURES_PARAMETER, &cell.address().to_le_bytes())?;
        }
        Ok(recording.contents.failures.get_or_insert(failures.clone()).clone())
    }

    /// Adds steps that write three words: the status that this recording's steps have gathered, that of the
    /// outermost graph that it may become part of, and a guarded kernel's claim.
    ///
    /// # Safety
    /// `to` has 24 aligned bytes that the recording's context can reach.
    pub(in crate::core) unsafe fn copy_failures(
        &self,
        stream: &Stream,
        to: Region<'_>,
    ) -> Result<()> {
        let failures = self.lock()?.contents.failures.clone();
        let cell = failures.as_ref().map(|it| it.status_cell(stream)).transpose()?;
        let own = cell.map(|cell| copy(cell.part(0, 8), to));
        self.add(
            &[to.using(Mode::Update)],
            &[],
            own.into_iter().chain([Step::Observe(to.address() + 8)]),
        )
    }

    /// Notes a guarded launch that is about to be added, and gives the address of the recording's mailbox.
    pub(in crate::core) fn note_guarded_launch(
        &self,
        stream: &Stream,
        launch: Description,
    ) -> Result<u64> {
        let mut recording = self.lock()?;
        recording.contents.guarded.push(launch);
        if let Some(address) = mailbox(&recording.contents.values) {
            return Ok(address);
        }
        drop(recording);
        let own = Allocation::scratch(&self.side_stream(stream.context())?, size_of::<Mailbox>())?;
        let mut recording = self.lock()?;
        recording.hold(&Region::whole(&own).using(Mode::Update), &self.arena);
        let address = mailbox(&recording.contents.values).unwrap_or(own.address());
        recording.contents.value(MAILBOX_PARAMETER, &address.to_le_bytes()).map(|_| address)
    }

    /// Its outermost scope, and its innermost.
    pub fn scopes(&self) -> Result<(Scope, Scope)> {
        self.lock().map(|it| (it.outer.first().unwrap_or(&it.body).scope, it.body.scope))
    }

    /// Adds a copy to a scope's steps so far, ahead of any body that is open within it. False if the
    /// scope is not open here.
    ///
    /// # Safety
    /// The regions are equally long and apart, and the recording's context can reach them.
    pub unsafe fn copy_in(&self, scope: Scope, from: Region<'_>, to: Region<'_>) -> Result<bool> {
        let mut recording = self.lock()?;
        let Some(body) = recording.bodies().find(|body| body.scope == scope) else {
            return Ok(false);
        };
        body.steps.push(copy(from, to));
        recording.hold(&from.using(Mode::Read), &self.arena);
        recording.hold(&to.using(Mode::Update), &self.arena);
        Ok(true)
    }

    /// Makes a body's steps whole: its prologue, and the copies that keep its survivors' contents.
    pub(super) fn close(
        &self,
        stream: &Stream,
        body: &mut Body,
        survivors: &[Survivor],
    ) -> Result<()> {
        let (mut steps, mut position) = (mem::take(&mut body.steps).into_iter(), 0);
        for survivor in survivors.iter().filter(|it| !it.is_overwritten) {
            let place = survivor.place.as_region();
            let store = Allocation::scratch(&self.side_stream(stream.context())?, place.bytes())?;
            let store = Region::whole(&store);
            let mut recording = self.lock()?;
            for region in [place, store] {
                recording.contents.hold(&region.using(Mode::Update), false);
            }
            body.prologue.push(copy(place, store));
            body.steps.extend(steps.by_ref().take(survivor.position.saturating_sub(position)));
            body.steps.push(copy(store, place));
            position = position.max(survivor.position);
        }
        body.steps.extend(steps);
        body.steps.splice(..0, mem::take(&mut body.prologue));
        Ok(())
    }

    /// Records what `work` puts on the stream as a body of its own.
    pub(super) fn body(&self, stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<Body> {
        /// Leaves the body, even if `work` fails or panics.
        struct Inside<'a>(&'a Recorder, &'a mut (Body, Vec<Survivor>));
        impl Drop for Inside<'_> {
            fn drop(&mut self) {
                if let Ok(mut recording) = self.0.lock() {
                    let outer = recording.outer.pop().unwrap_or_default();
                    let survivors = self.0.arena.leave_body(outer.steps.len());
                    *self.1 = (mem::replace(&mut recording.body, outer), survivors);
                    recording.body.written.extend(&self.1.0.written);
                    recording.thread = recording.thread.filter(|_| !recording.outer.is_empty());
                }
            }
        }
        let mut recording = self.lock()?;
        let outer = mem::take(&mut recording.body);
        recording.outer.push(outer);
        recording.thread = Some(thread::current().id());
        self.arena.enter_body(recording.body.scope.0);
        drop(recording);
        let mut left = Default::default();
        let inside = Inside(self, &mut left);
        active::within(stream, work)?;
        let recording = self.lock()?;
        let has_rebinding = recording.contents.has_rebinding(recording.body.scope);
        drop(recording);
        if has_rebinding || self.arena.has_rebinding() {
            return Err(invalid("the body of a loop or a branch replaced a buffer with a new one")
                .note("a body is recorded once, so each pass would start from the old buffer, and the new one is not written if no pass runs")
                .note("write into the buffer instead, with `assign`, `update` or `copy`"));
        }
        drop(inside);
        let (mut body, survivors) = left;
        body.refuse_if_bypassed()?;
        self.close(stream, &mut body, &survivors).map(|()| Body { survivors, ..body })
    }
}

/// Ends its stream's recording when it is dropped, so that a stream that lives on holds nothing.
pub(super) struct Ending<'a>(pub &'a Stream);

impl Ending<'_> {
    fn recorder(&self) -> &Recorder {
        self.0.recorder().expect("it records")
    }

    fn mark_results(&self, contents: &Contents) -> Result<()> {
        contents.mark_results(|| self.recorder().side_stream(self.0.context()))
    }

    pub fn finish(self) -> Result<(Vec<Step>, Contents)> {
        let (steps, contents) = self.take()?;
        self.mark_results(&contents).map(|()| (steps, contents))
    }

    /// The same for work whose replays we will not hear of, so that its results can always be read.
    pub fn take(&self) -> Result<(Vec<Step>, Contents)> {
        let recorder = self.recorder();
        let busy = |_| invalid("another thread is still recording a loop or a branch");
        let mut body = mem::take(&mut recorder.lock().map_err(busy)?.body);
        body.refuse_if_bypassed()?;
        recorder.close(self.0, &mut body, &recorder.arena.survivors())?;
        let mut contents = mem::take(&mut recorder.lock()?.contents);
        contents.merge_temporaries(&recorder.arena);
        Ok((body.steps, contents))
    }
}

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        // Taken first, so that what it holds is dropped after the lock is released.
        let recording = self.recorder().recording.lock().take();
        // The caller may still have results of a recording that failed, which nothing will write.
        let _ = recording.map(|recording| self.mark_results(&recording.contents));
        self.recorder().arena.clear();
    }
}
