//! Recordings: work that is kept as steps, to be replayed.
//!
//! Steps are noted above the seam, and cost no driver call. The device's own graph is built from them
//! afterwards, and the same steps serve where the host must issue them one by one.

mod active;
mod arena;
mod captured;
mod contents;
mod control;
mod native;
mod recorder;
mod step;

use std::sync::Arc;

pub(super) use active::{
    History, as_host_function, is_in_host_function, is_recording_here, note_drop, refuse_conflict,
    refuse_if_enclosing, refuse_in_host_function, refuse_write_beside_body,
};
pub(crate) use active::{ignoring_recordings, recordings_here, refuse_host_access};
pub(super) use arena::Part;
pub(super) use captured::Captured;
pub(crate) use recorder::{Recorder, Scope};

use self::contents::{Contents, Held};
use self::native::Native;
use self::recorder::Ending;
use self::step::Step;
use super::guard::{Description, Watch};
use super::{Context, HeldRegion, Kernel, Mode, Stream, Work, defer_in_host_function, status};
use crate::backend::{Callback, Queue};
use crate::order::Entry;
use crate::{Error, ErrorKind, Result};

/// Recorded work, which keeps alive all that it uses.
pub(crate) struct Recording {
    /// The device's own form of the steps, or why they are run one by one instead.
    native: Result<Native, String>,
    steps: Vec<Step>,
    contents: Contents,
    /// Those of `contents`, for replays to keep until they end.
    guarded: Arc<[Description]>,
    /// Those of its host functions.
    callbacks: Vec<Arc<Callback>>,
    context: Context,
}

impl Recording {
    /// Records what `work` puts on the stream that it is given.
    pub fn new<T>(context: &Context, work: impl FnOnce(&Stream) -> Result<T>) -> Result<(Self, T)> {
        Self::on(&Stream::recording(context, None)?, work)
    }

    fn on<T>(stream: &Stream, work: impl FnOnce(&Stream) -> Result<T>) -> Result<(Self, T)> {
        let (ending, context) = (Ending(stream), stream.context().clone());
        let result = active::within(stream, || work(stream))?;
        let (steps, contents) = ending.finish()?;
        let mut entries = contents.held.iter().filter_map(|it| it.allocation().entry());
        entries.try_for_each(Entry::refuse_if_revoked)?;
        let native = Native::build(&context, &steps, &contents.values)?;
        let guarded = contents.guarded[..].into();
        let callbacks = steps.iter().flat_map(Step::callbacks).collect();
        Ok((Self { native, steps, contents, guarded, callbacks, context }, result))
    }

    /// Gives a parameter a new value for the replays from now on.
    ///
    /// # Panics
    /// If its size is not that of the old value.
    pub fn set(&mut self, id: u64, bytes: &[u8]) -> Result<()> {
        let unused =
            || Error::new(ErrorKind::InvalidInput, "the graph does not use this parameter");
        let values = &mut self.contents.values;
        values.get_mut(&id).ok_or_else(unused)?.bytes.copy_from_slice(bytes);
        if self.native.as_ref().is_ok_and(|native| native.update(id, values).is_err()) {
            // The old one must not run with the old value, even if a new one cannot be made.
            self.native = Err("a parameter could not be changed".into());
            self.native = Native::build(&self.context, &self.steps, values)?;
        }
        Ok(())
    }

    /// Why the host issues its steps one by one, if it does.
    pub fn host_driven(&self) -> Option<&str> {
        self.native.as_ref().err().map(String::as_str)
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    pub fn launches(&self) -> usize {
        self.steps.iter().map(Step::launches).sum()
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Runs it as one operation, or adds its steps to the stream's recording.
    pub fn replay(&self, stream: &Stream) -> Result<()> {
        if !stream.context().is_same_as(&self.context) {
            let message = "the graph was recorded in another context than the stream's";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let Contents { held, values, failures, .. } = &self.contents;
        if !stream.is_recording() {
            self.kernels().iter().try_for_each(Kernel::require_constants)?;
            let mut mirrors =
                values.values().flat_map(|it| it.mirrors.iter().map(move |at| (it, at)));
            mirrors
                .try_for_each(|(value, mirror)| mirror.as_region().fill(stream, &value.bytes))?;
        }
        let uses: Vec<_> = held.iter().map(Held::as_use).collect();
        let mailbox = contents::mailbox(values).filter(|_| !stream.is_recording());
        let watch = mailbox.map(|it| Watch::of_replay(stream, &self.guarded, it)).transpose()?;
        // SAFETY: the context is checked, and these uses span the mailbox, and those that each step was
        // submitted with.
        unsafe { stream.submit_watched(&uses, Work::Replay(self), watch) }?;
        if stream.is_recording() {
            return failures.iter().try_for_each(|it| status::mark_maybe_failed(stream, it));
        }
        self.contents.note_replay();
        let Some(failures) = failures else { return Ok(()) };
        let written = held.iter().filter(|it| it.mode != Mode::Read).map(|it| &**it.allocation());
        status::merge(stream, &[failures], &written.collect::<Vec<_>>())
    }

    pub(super) fn callbacks(&self) -> &[Arc<Callback>] {
        &self.callbacks
    }

    pub(super) fn kernels(&self) -> &[Kernel] {
        &self.contents.kernels
    }

    /// A call that keeps its host functions from being shown what comes from an earlier fault.
    fn input_check(&self) -> Arc<Callback> {
        let (callbacks, inputs, latest) =
            (self.callbacks.clone(), self.contents.inputs(), status::journal::latest());
        Callback::new(false, move || {
            let check = |it: &HeldRegion| it.as_region().check_poison_in_operation(latest);
            Callback::begin_replay(&callbacks, inputs.iter().try_for_each(check));
            (Ok(()), Vec::new())
        })
    }

    /// # Safety
    /// The queue is of its context, and all that it uses stays valid until the queue has run it.
    pub(super) unsafe fn start(&self, queue: &dyn Queue) -> Result<()> {
        if self.callbacks.iter().any(|it| it.reads_results) {
            // SAFETY: a stream's own queue is not being captured.
            unsafe { queue.call_back(&self.input_check()) }?;
        }
        // SAFETY: both ask only for the context and the lifetimes that the caller promises.
        unsafe {
            match &self.native {
                Ok(native) => native.launch(queue),
                Err(_) => step::run(&self.steps, queue, &self.contents.values, &self.callbacks),
            }
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        defer_in_host_function(|| std::mem::replace(&mut self.native, Err(String::new())));
    }
}
