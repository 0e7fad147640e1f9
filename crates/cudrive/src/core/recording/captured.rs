//! Recorded work that goes into a graph which another library is capturing.
//!
//! That library replays the graph, so the ledger never hears of it. All that the steps use is ready before they are
//! added, and is kept until the driver says that the graph is gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::contents::{self, Contents, Held};
use super::recorder::{Ending, Recorder};
use super::step::{self, Step};
use super::{active, native};
use crate::backend::{Fill, Queue, Word};
use crate::core::guard::Watch;
use crate::core::{HeldRegion, Mode, Stream};
use crate::order::BatchingQueue;
use crate::{Error, ErrorKind, Result};

pub(in crate::core) struct Captured {
    steps: Vec<Step>,
    contents: Contents,
    /// Where its guarded launches report, in every replay.
    watch: Option<Watch>,
    is_released: Arc<AtomicBool>,
    /// A stream that runs its work at once.
    side: Stream,
}

impl Captured {
    /// Records what `work` puts on the stream that it is given, and waits for earlier work on all that this uses.
    ///
    /// `side` runs its work at once. Its slots serve all that are recorded with it, which must never run side by side.
    pub fn record<T, E: From<Error>>(
        side: Stream,
        work: impl FnOnce(&Stream) -> Result<T, E>,
    ) -> Result<(Self, T), E> {
        let stream = Stream::with_recorder(side.context(), Recorder::foreign(&side))?;
        stream.make_foreign();
        let ending = Ending(&stream);
        let value = active::within(&stream, || work(&stream))?;
        let (steps, contents) = ending.take()?;
        Ok((Self::prepare(side, steps, contents)?, value))
    }

    fn prepare(side: Stream, mut steps: Vec<Step>, mut contents: Contents) -> Result<Self> {
        if steps.iter().any(|step| matches!(step, Step::While(..) | Step::If(..))) {
            let message = "a loop or a branch cannot be added to another library's graph";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        native::prepare(&steps)?;
        // The host never learns of the statuses that a replay leaves, so each ends by clearing them. `failures` has them all.
        let written = contents.held.iter().filter(|it| it.mode != Mode::Read);
        let cells = written.map(Held::allocation).filter(|it| it.status.has_cell());
        let cells: Vec<_> =
            cells.map(|it| it.status_cell(&side).map(|it| it.hold())).collect::<Result<_>>()?;
        for cell in cells.iter().map(HeldRegion::as_region) {
            contents.hold(&cell.using(Mode::Update), true);
            steps.push(Step::Command(Arc::new(Fill {
                to: cell.address(),
                word: Word::U8(0),
                bytes: 8,
            })));
        }
        for value in contents.values.values() {
            value.mirrors.iter().try_for_each(|it| it.as_region().fill(&side, &value.bytes))?;
        }
        for held in &contents.held {
            match held.as_use() {
                it if it.mode == Mode::Overwrite && it.region.allocation.may_have_failed() => {
                    it.region.forget_status(&side)?
                }
                it if it.mode == Mode::Overwrite => {}
                it => it.region.check_failures(&side)?,
            }
            if let Some(entry) = held.allocation().entry() {
                entry.refuse_if_revoked()?;
                entry.wait_quietly();
            }
        }
        side.synchronize()?;
        let watch = contents::mailbox(&contents.values)
            .map(|mailbox| Watch::of_replay(&side, &contents.guarded[..].into(), mailbox))
            .transpose()?;
        Ok(Self { steps, contents, watch, is_released: Arc::default(), side })
    }

    /// What the driver is to set once the graph is gone.
    pub fn release_flag(&self) -> Arc<AtomicBool> {
        self.is_released.clone()
    }

    pub fn is_released(&self) -> bool {
        self.is_released.load(Ordering::Acquire)
    }

    pub fn side(&self) -> &Stream {
        &self.side
    }

    /// # Safety
    /// The queue is of its context, and is capturing a graph. This is not dropped until that has released it.
    pub unsafe fn add_to(&mut self, queue: Arc<dyn Queue>) -> Result<()> {
        let Self { steps, contents, watch, side, .. } = self;
        // SAFETY: this keeps all that the steps use, and the watch, for as long as the graph can run.
        let added = unsafe {
            // There is no loop or branch for a host function to end.
            let add = || step::run(steps, &*queue, &contents.values, &[]);
            match watch {
                Some(watch) => watch.around(side, &BatchingQueue::new(queue.clone(), true), add),
                None => add(),
            }
        };
        // Their lender keeps them for its graph, and could not reuse a temporary within that if we held it.
        contents.held.retain(|held| !held.allocation().is_borrowed_in_stream_order());
        added
    }

    /// Reports, once, a fault or a status in any replay. Those have ended.
    pub fn report(&mut self) -> Result<()> {
        let in_graph =
            |error: Error| error.note("this was in a graph that another library replayed");
        if let Some(fault) = self.watch.as_mut().and_then(Watch::take_fault) {
            return Err(in_graph(fault));
        }
        if let Some(failure) =
            self.steps.iter().flat_map(Step::callbacks).find_map(|it| it.take_failure())
        {
            return Err(in_graph(failure));
        }
        let Some(failures) = &self.contents.failures else { return Ok(()) };
        let stream = &self.side;
        failures.read_status_cell(stream).map(drop).or_else(|error| {
            failures.status_cell(stream)?.fill(stream, &[0])?;
            stream.synchronize().and(Err(in_graph(error)))
        })
    }
}
