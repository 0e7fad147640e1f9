//! BLAS calls on a GPU, which cuBLAS and cuSOLVER run.
//!
//! A stream's slots hold its handles and its workspace, which the ledger orders like any buffer.

mod cublas;
mod cusolver;
mod descriptors;
mod handles;
mod host_workspace;
mod product;
mod small_gemm;
mod tuning;

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

use cudrive_linalg::{Call, Routine};

use self::handles::{Lease, is_for_solver};
use self::host_workspace::HostWorkspace;
pub(super) use self::product::Plan;
use super::builder::Uses;
use crate::backend::{Command, Queue};
use crate::core::{Mode, Use, Work};
use crate::{Buffer, Error, ErrorKind, Result, Stream};

/// Device memory for a library's call to use as it likes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Workspace {
    address: u64,
    bytes: usize,
    /// The exposed address of cuSOLVER's workspace on the host, or 0 if the call needs none.
    host_address: usize,
    host_bytes: usize,
}

impl Workspace {
    fn in_buffer(buffer: &Buffer<u8>) -> Self {
        Self { address: buffer.view().as_raw(), bytes: buffer.len(), ..Self::default() }
    }
}

/// cuBLAS's workspace for one stream.
struct StreamWorkspace(Buffer<u8>);

impl StreamWorkspace {
    #[inline]
    fn of<'a>(stream: &'a Stream, lease: &Lease) -> Result<&'a Buffer<u8>> {
        let make = |stream: &Stream| Buffer::scratch(stream, lease.cublas_workspace_bytes());
        stream.slot(|stream| make(stream).map(Self)).map(|it| &it.0)
    }
}

#[derive(Clone)]
struct CudaCall {
    call: Call,
    workspace: Workspace,
    lease: Arc<Lease>,
}

impl Command for CudaCall {
    unsafe fn run(&self, queue: &dyn Queue) -> Result<()> {
        // SAFETY: the caller keeps the call's memory and its workspace valid until it has run.
        unsafe { self.lease.run(queue, &self.call, self.workspace) }
    }

    fn keep(&self) -> Arc<dyn Command> {
        Arc::new(self.clone())
    }

    fn equals(&self, other: &dyn Command) -> bool {
        let other = (other as &dyn Any).downcast_ref::<Self>();
        other.is_some_and(|other| (self.call, self.workspace) == (other.call, other.workspace))
            && !cusolver::needs_host(&self.call)
    }

    fn prepare_capture(&self) -> Result<()> {
        if cusolver::needs_host(&self.call) {
            let message = "cuSOLVER needs the host while it finds eigenvalues or singular values";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.lease.make_handle(&self.call)
    }
}

/// # Safety
/// The call names only the memory of `uses`, each in that mode or a weaker one, and its sizes fit.
#[inline]
pub(super) unsafe fn submit(stream: &Stream, call: Call, uses: &[Use<'_>]) -> Result<()> {
    let (context, lease, solver_buffer) = (stream.context(), Lease::of(stream)?, &mut None);
    let (memory, host_bytes) = if is_for_solver(&call) {
        let wanted = context.retry_with_empty_caches(|| lease.solver_workspace(&call))?;
        (&*solver_buffer.insert(Buffer::scratch(stream, wanted.bytes)?), wanted.host_bytes)
    } else {
        (StreamWorkspace::of(stream, lease)?, 0)
    };
    let on_host = (host_bytes != 0).then(|| HostWorkspace::of(stream, host_bytes)).transpose()?;
    let host_address = on_host.as_ref().map_or(0, |it| it.address);
    let workspace = Workspace { host_address, host_bytes, ..Workspace::in_buffer(memory) };
    let command = CudaCall { call, workspace, lease: lease.clone() };
    // SAFETY: the caller promises that the call keeps to `uses`, beside which it has its workspaces.
    let submit = || unsafe { submit_command(stream, &command, uses, memory, on_host.as_ref()) };
    if is_for_solver(&call) || matches!(call.routine, Routine::LuOfStack { .. }) {
        // A factorisation that fails midway has spoiled its input, so only its handle gets a second try.
        context.retry_with_empty_caches(|| lease.make_handle(&call))?;
        return submit();
    }
    context.retry_with_empty_caches(submit)
}

/// # Safety
/// The command touches only the memory of `uses`, each in that mode or a weaker one, and the workspaces.
#[inline]
unsafe fn submit_command(
    stream: &Stream,
    command: &dyn Command,
    given: &[Use<'_>],
    workspace: &Buffer<u8>,
    on_host: Option<&HostWorkspace>,
) -> Result<()> {
    let mut uses = Uses::new();
    given.iter().for_each(|it| uses.push(*it));
    uses.push(workspace.view().region().using(Mode::Update));
    uses.extend(on_host.map(HostWorkspace::as_use));
    // SAFETY: the caller promises that the call keeps to `uses`, which now have the workspaces too.
    let submitted = unsafe { stream.submit(&uses, Work::Command(command)) };
    submitted.map_err(|error| stream.cause_of(error))
}

/// Lends a cuBLAS handle that is set to this stream, which is not recording.
pub(super) fn with_handle<R>(stream: &Stream, work: impl FnOnce(*mut c_void) -> R) -> Result<R> {
    let lease = Lease::of(stream)?;
    let memory = StreamWorkspace::of(stream, lease)?;
    let _export = stream.export_shared(memory)?;
    let raw = stream.as_raw().unwrap_or_default();
    // SAFETY: the stream is live, and the export orders the workspace until after the work.
    unsafe { lease.lend(raw, Workspace::in_buffer(memory), work) }
}
