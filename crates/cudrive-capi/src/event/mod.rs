//! Events: the latest point in some stream that each was recorded at.

mod shared;

use std::sync::Arc;

use cudrive_cpu::stream::Progress;
use parking_lot::Mutex;

use crate::abi::constants::event_flag::{BLOCKING_SYNC, DISABLE_TIMING, INTERPROCESS};
use crate::abi::{Code, Handle, Result, ensure, object};
use crate::context::{Context, Queue};
use shared::Shared;

#[derive(Debug)]
pub struct Event {
    pub handle: Handle<Event>,
    pub context: Arc<Context>,
    has_timing: bool,
    /// For an interprocess event, its records in every process.
    shared: Option<Arc<Shared>>,
    mark: Mutex<Mark>,
}

object!(Event, INVALID_HANDLE);

/// What an event stands for.
#[derive(Clone, Debug)]
pub enum Mark {
    Nothing,
    Work(Arc<cudrive_cpu::stream::Event>),
    /// Nodes of the graph that a capture is building. Both are named by number, since they are of higher layers.
    Captured {
        capture: u64,
        nodes: Vec<u64>,
    },
}

impl Event {
    pub fn create(flags: u32) -> Result<Arc<Event>> {
        let (context, has_timing) = (Context::current()?, flags & DISABLE_TIMING == 0);
        ensure(flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS) == 0)?;
        ensure(flags & INTERPROCESS == 0 || !has_timing)?;
        let shared = (flags & INTERPROCESS != 0).then(Shared::create).transpose()?;
        Ok(Event::new(context, has_timing, shared))
    }

    /// Another process's event.
    pub fn open(handle: [u8; 64]) -> Result<Arc<Event>> {
        Ok(Event::new(Context::current()?, false, Some(Shared::open(handle)?)))
    }

    fn new(context: Arc<Context>, has_timing: bool, shared: Option<Arc<Shared>>) -> Arc<Event> {
        let mark = Mutex::new(Mark::Nothing);
        Handle::create(|handle| Event { handle, context, has_timing, shared, mark })
    }

    /// What another process can open it with.
    pub fn export(&self) -> Result<[u8; 64]> {
        Ok(self.shared.as_ref().ok_or(Code::INVALID_HANDLE)?.handle)
    }

    pub fn mark(&self) -> Mark {
        self.mark.lock().clone()
    }

    pub fn set_mark(&self, mark: Mark) {
        *self.mark.lock() = mark;
    }

    pub fn record(&self, queue: &Queue) {
        self.shared.iter().for_each(|shared| shared.record(queue));
        self.set_mark(Mark::Work(queue.record().into()));
    }

    /// Makes a queue's later work wait for it.
    pub fn hold_back(&self, queue: &Queue) {
        if let Some(shared) = &self.shared {
            queue.push(shared.waiter());
        } else if let Mark::Work(point) = self.mark() {
            queue.wait_for(&point);
        }
    }

    pub fn query(&self) -> Result {
        self.context.health.check()?;
        Code::NOT_READY.unless(self.point()?.is_none_or(|it| it.poll() != Progress::Running))?;
        Code::NOT_READY.unless(self.shared.as_ref().is_none_or(|it| it.is_reached()))?;
        self.context.notice()
    }

    pub fn synchronize(&self) -> Result {
        let point = self.point()?;
        self.context.wait(|| {
            point.iter().for_each(|point| point.wait());
            self.shared.iter().for_each(|shared| shared.waiter()(&self.context));
        })
    }

    /// Negative if `start` came later.
    pub fn milliseconds_since(&self, start: &Event) -> Result<f32> {
        self.context.health.check()?;
        let (Some(from), Some(to)) = (start.point()?, self.point()?) else {
            return Err(Code::INVALID_HANDLE);
        };
        Code::INVALID_HANDLE.unless(self.has_timing && start.has_timing)?;
        // Polling also gets the streams' threads going.
        let _ = (from.poll(), to.poll());
        let (forward, backward) = to.since(&from).zip(from.since(&to)).ok_or(Code::NOT_READY)?;
        Ok(((forward.as_secs_f64() - backward.as_secs_f64()) * 1e3) as f32)
    }

    fn point(&self) -> Result<Option<Arc<cudrive_cpu::stream::Event>>> {
        match self.mark() {
            Mark::Nothing => Ok(None),
            Mark::Work(point) => Ok(Some(point)),
            Mark::Captured { .. } => Err(Code::INVALID_VALUE),
        }
    }
}
