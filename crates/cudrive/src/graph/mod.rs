//! Graphs: work that is recorded once and replayed, with loops and branches that the device decides.
//!
//! [`Context::record`] hands out a stream on which launches, array expressions, BLAS calls, fills
//! and copies between buffers are noted instead of run. [`Stream::replay`] then runs them all for
//! about the cost of one launch.
//!
//! ```
//! use cudrive::array::Array;
//! use cudrive::graph::Parameter;
//!
//! let context = cudrive::Context::open()?;
//! let stream = context.stream()?;
//! let mut xs = Array::from_slice(&stream, [2], &[1.0_f32, 2.0])?;
//! let factor = Parameter::new(2.0_f32);
//! let mut graph = context.record(|stream| xs.update(stream, |xs| xs * &factor))?;
//!
//! stream.replay(&graph)?;
//! graph.set(&factor, 10.0)?;
//! stream.replay(&graph)?;
//! assert_eq!(xs.to_vec(&stream)?, [20.0, 40.0]);
//! # Ok::<(), cudrive::Error>(())
//! ```

mod active;
mod cache;
mod contents;
mod control;
mod enclosing;
mod native;
mod parameter;
mod recorder;
mod step;

use std::fmt;

use bytemuck::NoUninit;

pub(crate) use active::{
    is_recording_here, note_drop, recordings_here, refuse_conflict, refuse_host_access,
    refuse_write_beside_body, unchecked,
};
pub use cache::GraphCache;
pub use control::Condition;
pub(crate) use enclosing::Enclosing;
pub use parameter::Parameter;
pub(crate) use recorder::{Recorder, Scope};
pub(crate) use step::Step;

use self::contents::{Contents, Held};
use self::native::Native;
use self::recorder::Ending;
use crate::memory::Mode;
use crate::order::Slot;
use crate::{Context, Error, ErrorKind, Result, Stream};

/// Recorded work, for [`Stream::replay`].
///
/// It keeps the buffers and kernels that it uses alive, so those may be dropped. A replay is ordered
/// against other work on its buffers just as a launch is.
pub struct Graph {
    /// The device's own form of the steps, or why they are run one by one instead.
    native: Result<Native, String>,
    steps: Vec<Step>,
    contents: Contents,
    context: Context,
}

impl Context {
    /// Records what `work` puts on the stream that it is given. Nothing runs until a replay.
    ///
    /// That stream refuses whatever involves the host: copies to or from slices, events, and waits.
    /// Buffers that are made on it exist at once, and belong to the graph too, so each replay
    /// writes the same ones. The memory of one that is dropped meanwhile goes to later ones.
    ///
    /// Work that this thread puts on another stream runs at once. That is refused if it conflicts with
    /// what has been recorded, and the recording fails if it gets no work and other streams do.
    pub fn record(&self, work: impl FnOnce(&Stream) -> Result<()>) -> Result<Graph> {
        self.record_with(work).map(|(graph, ())| graph)
    }

    /// As [`record`](Self::record), and also gives what `work` returns, such as arrays that it made.
    /// Reading one before a replay has written it is an error.
    pub fn record_with<T>(&self, work: impl FnOnce(&Stream) -> Result<T>) -> Result<(Graph, T)> {
        let stream = Stream::recording(self)?;
        let ending = Ending(&stream);
        let result = active::within(&stream, || work(&stream))?;
        let (steps, contents) = ending.finish()?;
        let mut slots = contents.held.iter().filter_map(|it| it.allocation().slot());
        slots.try_for_each(Slot::refuse_if_revoked)?;
        let native = Native::build(self, &steps, &contents.values)?;
        Ok((Graph { native, steps, contents, context: self.clone() }, result))
    }
}

impl Graph {
    /// Gives a parameter a new value for the replays from now on.
    pub fn set<T: NoUninit>(&mut self, parameter: &Parameter<T>, value: T) -> Result<()> {
        let unused =
            || Error::new(ErrorKind::InvalidInput, "the graph does not use this parameter");
        let values = &mut self.contents.values;
        values.get_mut(&parameter.id()).ok_or_else(unused)?.bytes =
            bytemuck::bytes_of(&value).into();
        if self.native.as_ref().is_ok_and(|native| native.update(parameter.id(), values).is_err()) {
            // The old one must not run with the old value, even if a new one cannot be made.
            self.native = Err("a parameter could not be changed".into());
            self.native = Native::build(&self.context, &self.steps, values)?;
        }
        Ok(())
    }

    /// Why a replay is driven by the host, step by step, or `None` if the GPU runs it by itself.
    ///
    /// The results are the same. But it saves no time, and waits for the stream at each loop test
    /// or branch. This is how the CPU device works, and a driver before CUDA 12.4 if there are any.
    pub fn host_driven(&self) -> Option<&str> {
        self.native.as_ref().err().map(String::as_str)
    }

    /// How many launches were recorded. Those in a loop or a branch count once.
    pub fn launches(&self) -> usize {
        self.steps.iter().map(Step::launches).sum()
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }
}

impl Stream {
    /// Runs a graph. On a stream that is recording, this adds the graph's work to the new one.
    ///
    /// For [statuses](crate::DeviceVec#overflow), a replay counts as one operation: all that it
    /// writes depends on all that it reads, and on every overflow within it. A buffer that was
    /// made while recording, and that the graph writes, starts each replay with no status.
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        self.refuse_if_enclosing()?;
        if !self.context().is_same_as(&graph.context) {
            let message = "the graph was recorded in another context than the stream's";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let Contents { held, kernels, values, witness, .. } = &graph.contents;
        if let Some(recorder) = self.recorder() {
            recorder.include(&graph.steps, &graph.contents)?;
            return witness.iter().try_for_each(|witness| self.suspect(witness));
        }
        values.values().try_for_each(|value| value.refresh_mirrors(self))?;
        let uses: Vec<_> = held.iter().map(Held::as_use).collect();
        self.run(&uses, kernels, |operation| {
            let queue = operation.queue.flushed()?;
            // SAFETY: each step was sound when it was recorded, the graph has kept all that it uses
            // alive, and the ledger now does.
            unsafe {
                match &graph.native {
                    Ok(native) => native.launch(queue),
                    Err(_) => step::run(&graph.steps, queue, values),
                }
            }
        })?;

        graph.contents.note_replay();

        let Some(witness) = witness else { return Ok(()) };
        let written = held.iter().filter(|it| it.mode != Mode::Read).map(|it| &**it.allocation());
        self.merge_status(&[witness], &written.collect::<Vec<_>>())
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} steps on {})", self.steps.len(), self.context.device())
    }
}
