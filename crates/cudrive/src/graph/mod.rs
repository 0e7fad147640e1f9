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

mod control;
mod parameter;

use std::fmt;

use bytemuck::NoUninit;
pub use control::Condition;
pub(crate) use control::{Candidate, FlagElement, Flagged};
pub use parameter::Parameter;

use crate::Result;
pub use crate::core::GraphCache;
use crate::core::{Context, Recording, Stream};

/// Recorded work, for [`Stream::replay`].
///
/// It keeps the buffers and kernels that it uses alive, so those may be dropped. A replay is ordered
/// against other work on its buffers just as a launch is.
pub struct Graph(Recording);

impl Context {
    /// Records what `work` puts on the stream that it is given. Nothing runs until a replay.
    ///
    /// That stream refuses whatever involves the host: copies to or from slices, events, and waits.
    /// Buffers that are made on it exist at once, and belong to the graph too, so each replay
    /// writes the same ones. The memory of one that is dropped meanwhile goes to later ones.
    ///
    /// `work` runs once, so state must be written in place. Assigning or swapping Rust variables has no effect on
    /// later replays.
    ///
    /// Work that this thread puts on another stream runs at once. That is refused if it conflicts with
    /// what has been recorded, and the recording fails if it gets no work and other streams do.
    pub fn record(&self, work: impl FnOnce(&Stream) -> Result<()>) -> Result<Graph> {
        self.record_with(work).map(|(graph, ())| graph)
    }

    /// As [`record`](Self::record), and also gives what `work` returns, such as arrays that it made.
    ///
    /// Reading one that the graph writes is an error until the first replay.
    pub fn record_with<T>(&self, work: impl FnOnce(&Stream) -> Result<T>) -> Result<(Graph, T)> {
        Recording::new(self, work).map(|(recording, result)| (Graph(recording), result))
    }
}

impl Graph {
    /// Gives a parameter a new value for the replays from now on.
    pub fn set<T: NoUninit>(&mut self, parameter: &Parameter<T>, value: T) -> Result<()> {
        self.0.set(parameter.id(), bytemuck::bytes_of(&value))
    }

    /// Why a replay is driven by the host, step by step, or `None` if the GPU runs it by itself.
    ///
    /// The results are the same. But it saves no time, and waits for the stream at each loop test
    /// or branch. This is how the CPU device works, and a driver before CUDA 12.4 if there are any.
    pub fn host_driven(&self) -> Option<&str> {
        self.0.host_driven()
    }

    /// How many launches were recorded. Those in a loop or a branch count once.
    pub fn launches(&self) -> usize {
        self.0.launches()
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        self.0.context()
    }
}

impl Stream {
    /// Runs a graph. On a stream that is recording, this adds the graph's work to the new one.
    ///
    /// For [statuses](crate::DeviceVec#overflow), a replay counts as one operation: all that it
    /// writes depends on all that it reads, and on every overflow within it. A buffer that was
    /// made while recording, and that the graph writes, starts each replay with no status.
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        graph.0.replay(self)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} steps on {})", self.0.steps(), self.context().device())
    }
}
