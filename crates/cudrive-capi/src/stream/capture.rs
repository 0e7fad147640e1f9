//! Stream capture: turning the work that streams are given into a graph, and refusing the calls that
//! CUDA does not allow meanwhile. A refusal invalidates the capture, which must still be ended.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use super::Stream;
use crate::abi::constants::capture_mode::{GLOBAL, RELAXED};
use crate::abi::structs::EdgeData;
use crate::abi::{Code, Handle, In, Result, call, ensure};
use crate::context::Context;
use crate::event::Mark;
use crate::graph::{Dependency, Graph, Node, Operation, Role};
use crate::report;

pub struct Capture {
    pub id: u64,
    pub graph: Arc<Graph>,
    /// Whether the graph was made for it, and goes if it fails.
    owns_graph: bool,
    origin: Handle<Stream>,
    context_id: u64,
    mode: u32,
    thread: ThreadId,
    is_invalid: AtomicBool,
}

/// A stream's part in a capture.
pub(super) struct Capturing {
    capture: Arc<Capture>,
    /// The nodes that its next one follows, and the data of those edges. The program may have pointers to both.
    nodes: Vec<Handle<Node>>,
    data: Vec<EdgeData>,
}

/// What a stream's next node follows, as arrays that stay until the next call on that stream.
pub struct Frontier {
    pub nodes: In<Handle<Node>>,
    pub data: In<EdgeData>,
    pub count: usize,
    pub has_data: bool,
}

static ACTIVE: Mutex<Vec<Arc<Capture>>> = Mutex::new(Vec::new());
/// The length of [`ACTIVE`]. While it is 0, no call pays for capture.
static ACTIVE_COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static THREAD_MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

pub fn exchange_thread_mode(mode: u32) -> Result<u32> {
    ensure(mode <= RELAXED).map(|()| THREAD_MODE.replace(mode))
}

/// Refuses a call that a graph could not repeat, such as an allocation or a wait, unless the modes allow it.
pub fn forbid_unsafe_call() -> Result {
    let mode = THREAD_MODE.get();
    forbid(|it| {
        let is_own = it.mode != RELAXED && it.thread == thread::current().id();
        mode != RELAXED && (is_own || (mode, it.mode) == (GLOBAL, GLOBAL))
    })
}

/// Refuses a wait for a whole context while one of its streams is capturing.
pub fn forbid_waiting_for(context: &Context) -> Result {
    forbid(|it| it.context_id == context.id)
}

/// A query of an event that stands for nodes spoils their capture.
pub fn forbid_captured(mark: &Mark) -> Result {
    let Mark::Captured { capture, .. } = *mark else { return Ok(()) };
    forbid(|it| it.id == capture).map_err(|_| Code::CAPTURED_EVENT)
}

fn forbid(conflicts: impl Fn(&Capture) -> bool) -> Result {
    if ACTIVE_COUNT.load(Relaxed) == 0 {
        return Ok(());
    }
    let spoiled: Vec<_> = ACTIVE.lock().iter().filter(|it| conflicts(it)).cloned().collect();
    invalidate_all(&spoiled, Code::STREAM_CAPTURE_UNSUPPORTED)
}

/// Fails with the code, unless there are none.
fn invalidate_all(captures: &[Arc<Capture>], code: Code) -> Result {
    captures.iter().for_each(|capture| _ = capture.invalidate(code));
    code.unless(captures.is_empty())
}

impl Capture {
    pub fn is_invalid(&self) -> bool {
        self.is_invalid.load(Relaxed)
    }

    fn invalidate(&self, code: Code) -> Code {
        if !self.is_invalid.swap(true, Relaxed) {
            report::warn(format_args!(
                "{} {} has invalidated a stream capture",
                call::name(),
                call::site().place()
            ));
        }
        code
    }

    /// Takes every stream out of it, and gives what each one's next node would have followed.
    fn close(&self) -> Vec<(Handle<Stream>, Vec<Handle<Node>>)> {
        let mut active = ACTIVE.lock();
        active.retain(|it| it.id != self.id);
        ACTIVE_COUNT.store(active.len(), Relaxed);
        drop(active);
        let leave = |stream: Arc<Stream>| {
            Some((
                stream.handle,
                stream.capturing.lock().take_if(|it| it.capture.id == self.id)?.nodes,
            ))
        };
        Handle::<Stream>::all().into_iter().filter_map(leave).collect()
    }

    fn fail(&self, code: Code) -> Code {
        if self.owns_graph {
            self.graph.destroy();
        }
        code
    }
}

impl Capturing {
    fn extend(&mut self, dependencies: impl IntoIterator<Item = Dependency>) {
        for (node, data) in dependencies {
            if !self.nodes.contains(&node) {
                self.nodes.push(node);
                self.data.push(data);
            }
        }
    }

    fn clear(&mut self) {
        self.nodes.clear();
        self.data.clear();
    }
}

impl Stream {
    /// Starts a capture, into a new graph unless one is given.
    pub fn begin_capture(
        &self,
        graph: Option<Arc<Graph>>,
        after: &[Dependency],
        mode: u32,
    ) -> Result {
        static IDS: AtomicU64 = AtomicU64::new(1);
        ensure(mode <= RELAXED)?;
        Code::STREAM_CAPTURE_UNSUPPORTED.unless(!self.queue.is_legacy())?;
        graph.iter().try_for_each(|graph| graph.check_has(after.iter().map(|it| it.0)))?;
        let mut capturing = self.capturing.lock();
        Code::ILLEGAL_STATE.unless(capturing.is_none())?;
        let capture = Arc::new(Capture {
            id: IDS.fetch_add(1, Relaxed),
            owns_graph: graph.is_none(),
            graph: graph.unwrap_or_else(|| Graph::create(Role::Root)),
            origin: self.handle,
            context_id: self.context().id,
            mode,
            thread: thread::current().id(),
            is_invalid: false.into(),
        });
        let (nodes, data) = after.iter().copied().unzip();
        *capturing = Some(Capturing { capture: capture.clone(), nodes, data });
        let mut active = ACTIVE.lock();
        active.push(capture);
        ACTIVE_COUNT.store(active.len(), Relaxed);
        Ok(())
    }

    pub fn end_capture(&self) -> Result<Handle<Graph>> {
        let capture = self.current_capture().ok_or(Code::ILLEGAL_STATE)?;
        if capture.origin != self.handle {
            return Err(capture.invalidate(Code::STREAM_CAPTURE_UNMATCHED));
        }
        let ends = capture.close();
        let own = ends.iter().filter(|it| it.0 == self.handle).flat_map(|it| it.1.iter().copied());
        let joined = capture.graph.ancestors(own);
        if capture.mode != RELAXED && capture.thread != thread::current().id() {
            Err(capture.fail(Code::STREAM_CAPTURE_WRONG_THREAD))
        } else if capture.is_invalid() {
            Err(capture.fail(Code::STREAM_CAPTURE_INVALIDATED))
        } else if ends.iter().flat_map(|it| &it.1).any(|node| !joined.contains(&node.0)) {
            Err(capture.fail(Code::STREAM_CAPTURE_UNJOINED))
        } else {
            Ok(capture.graph.handle)
        }
    }

    /// Ends the capture that it began, if any, with no result.
    pub fn abandon_capture(&self) {
        if let Some(capture) = self.current_capture().filter(|it| it.origin == self.handle) {
            capture.close();
            capture.fail(Code::SUCCESS);
        }
    }

    /// Its capture, and its place in that. The legacy stream has no answer while it could not be used.
    pub fn capture_state(&self) -> Result<Option<(Arc<Capture>, Frontier)>> {
        Code::STREAM_CAPTURE_IMPLICIT.unless(self.implied_captures().is_empty())?;
        Ok(self.capturing.lock().as_ref().map(|Capturing { capture, nodes, data }| {
            let (count, has_data) = (nodes.len(), data.iter().any(|&it| it != 0));
            (
                capture.clone(),
                Frontier { nodes: In::lend(nodes), data: In::lend(data), count, has_data },
            )
        }))
    }

    /// Adds to the nodes that its next one follows, or replaces them.
    pub fn update_dependencies(&self, after: &[Dependency], replaces: bool) -> Result {
        self.with_capturing(|capturing| {
            capturing.capture.graph.check_has(after.iter().map(|it| it.0))?;
            if replaces {
                capturing.clear();
            }
            capturing.extend(after.iter().copied());
            Ok(())
        })
    }

    /// Whether new work goes into a graph. Work on the legacy stream would have to wait for a blocking
    /// stream that is capturing, so it is refused.
    #[inline]
    pub(super) fn is_capturing(&self) -> Result<bool> {
        if ACTIVE_COUNT.load(Relaxed) == 0 {
            return Ok(false);
        }
        invalidate_all(&self.implied_captures(), Code::STREAM_CAPTURE_IMPLICIT)?;
        Ok(self.capturing.lock().is_some())
    }

    /// Refuses a call that cannot be captured.
    pub(super) fn forbid_capture(&self) -> Result {
        if self.is_capturing()? {
            Err(self.invalidate(Code::STREAM_CAPTURE_UNSUPPORTED))
        } else {
            Ok(())
        }
    }

    pub(super) fn invalidate(&self, code: Code) -> Code {
        self.current_capture().map_or(code, |capture| capture.invalidate(code))
    }

    /// Adds a node after the stream's latest.
    pub(super) fn capture(&self, operation: impl FnOnce() -> Result<Operation>) -> Result {
        self.with_capturing(|capturing| {
            let after: Vec<_> =
                capturing.nodes.iter().copied().zip(capturing.data.iter().copied()).collect();
            let added = capturing.capture.graph.add(operation()?, &after);
            let node = added
                .map_err(|_| capturing.capture.invalidate(Code::STREAM_CAPTURE_UNSUPPORTED))?;
            capturing.clear();
            capturing.extend([(node, 0)]);
            Ok(())
        })
    }

    /// What an event that is recorded now stands for.
    pub(super) fn captured_mark(&self) -> Result<Mark> {
        self.with_capturing(|it| {
            Ok(Mark::Captured {
                capture: it.capture.id,
                nodes: it.nodes.iter().map(|node| node.0).collect(),
            })
        })
    }

    /// Waits for such an event, which brings the stream into its capture.
    pub(super) fn join(&self, id: u64, nodes: &[u64]) -> Result {
        let capture =
            ACTIVE.lock().iter().find(|it| it.id == id).cloned().ok_or(Code::INVALID_VALUE)?;
        if self.queue.is_legacy() {
            return Err(capture.invalidate(Code::STREAM_CAPTURE_IMPLICIT));
        }
        let mut capturing = self.capturing.lock();
        let nodes = nodes.iter().map(|&it| (Handle::from_raw(it), 0));
        let own = capturing.get_or_insert_with(|| Capturing {
            capture: capture.clone(),
            nodes: Vec::new(),
            data: Vec::new(),
        });
        if own.capture.id != id {
            capture.invalidate(Code::STREAM_CAPTURE_MERGE);
            return Err(own.capture.invalidate(Code::STREAM_CAPTURE_MERGE));
        }
        own.extend(nodes);
        Code::STREAM_CAPTURE_INVALIDATED.unless(!capture.is_invalid())
    }

    fn current_capture(&self) -> Option<Arc<Capture>> {
        self.capturing.lock().as_ref().map(|it| it.capture.clone())
    }

    fn with_capturing<T>(&self, act: impl FnOnce(&mut Capturing) -> Result<T>) -> Result<T> {
        let mut capturing = self.capturing.lock();
        let capturing = capturing.as_mut().ok_or(Code::ILLEGAL_STATE)?;
        Code::STREAM_CAPTURE_INVALIDATED.unless(!capturing.capture.is_invalid())?;
        act(capturing)
    }

    /// For the legacy stream, the captures of the blocking streams in its context.
    fn implied_captures(&self) -> Vec<Arc<Capture>> {
        if !self.queue.is_legacy() || ACTIVE_COUNT.load(Relaxed) == 0 {
            return Vec::new();
        }
        let streams = Handle::<Stream>::all().into_iter();
        let blocking =
            streams.filter(|it| it.queue.is_blocking() && it.context().id == self.context().id);
        blocking.filter_map(|stream| stream.current_capture()).collect()
    }
}
