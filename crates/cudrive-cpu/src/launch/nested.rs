//! Kernels that launch kernels.
//!
//! What a grid asks for runs once that grid has ended, one piece at a time and in the order asked,
//! each with all that it asks for in turn, and tail launches last. That keeps every order that
//! streams and events promise, so those need no state.

use std::ptr;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::{Job, Kernel, Launch};
use crate::memory::{Block, Buffer, Grants, Heap};
use crate::{Fault, FaultKind, Snapshot};

/// The most memory that work which has not started may take.
pub(crate) const MAX_PENDING_BYTES: usize = 256 << 20;
/// Cooperative groups keep a size and a barrier here.
const WORKSPACE_BYTES: usize = 64;

/// A launch from a kernel, apart from its parameters.
#[derive(Clone, Debug)]
pub(crate) struct Child {
    pub kernel: Arc<Kernel>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// Addresses were checked against the memory of the [`Family`], which outlives the work.
#[derive(Debug)]
pub(crate) enum Work {
    Launch(Child, Vec<u8>),
    Copy { to: u64, from: u64, bytes: usize },
    Fill { to: u64, value: u8, bytes: usize },
}

impl Work {
    fn bytes(&self) -> usize {
        size_of::<Work>() + if let Work::Launch(_, params) = self { params.len() } else { 0 }
    }
}

/// What the threads of one grid have asked for.
#[derive(Debug, Default)]
pub(crate) struct Requests {
    /// The parameter buffers that are being filled, with their launch if it is known yet.
    pub open: HashMap<u64, Option<Child>>,
    /// Ordinary work, then tail launches.
    queues: [Vec<Work>; 2],
    /// The size of these, and of all other work that is pending.
    bytes: usize,
}

impl Requests {
    /// Whether there was room.
    pub fn add(&mut self, work: Work, tail: bool) -> bool {
        self.bytes += work.bytes();
        self.queues[usize::from(tail)].push(work);
        self.bytes <= MAX_PENDING_BYTES
    }

    pub fn free_buffers(&mut self, heap: &Heap) {
        self.open.drain().for_each(|(address, _)| _ = heap.free(address));
    }
}

/// What all the grids of one launch from the host have in common. No grid has global memory of
/// its own, since the work that it asks for runs after it has ended.
#[derive(Clone, Copy)]
pub(crate) struct Family<'a> {
    pub root: &'a Kernel,
    pub memory: &'a Snapshot,
    pub grants: &'a Grants,
    /// That of the grid-wide barrier, if the launch from the host is cooperative.
    pub workspace: Option<&'a Buffer>,
    pub started: Instant,
}

impl Child {
    pub fn launch<'a>(&'a self, parent: &Launch<'a>, params: &'a [u8]) -> Launch<'a> {
        let Child { kernel, grid, block, shared_bytes } = self;
        let (grid, block, shared_bytes) = (*grid, *block, *shared_bytes);
        Launch {
            grid,
            block,
            shared_bytes,
            cooperative: false,
            params,
            name: kernel.name(),
            ..*parent
        }
    }
}

/// Runs a launch from the host, and all that comes of it.
pub(super) fn run(root: &Kernel, memory: &Snapshot, launch: &Launch<'_>) -> Result<(), Box<Fault>> {
    let new_workspace = || {
        let what = "could not get memory for its grid-wide barrier";
        Block::allocate(WORKSPACE_BYTES)
            .map(|block| Buffer::open(Arc::new(block), WORKSPACE_BYTES, false))
            .ok_or_else(|| Fault::new(FaultKind::OutOfMemory, launch.name, what))
    };
    let workspace = launch.cooperative.then(new_workspace).transpose()?;
    let (grants, workspace) = (&Grants::of(launch), workspace.as_ref());
    let family = Family { root, memory, grants, workspace, started: Instant::now() };
    let mut requests = Job::run(root, family, launch, Requests::default())?;
    // A stack, so that a chain of tail launches takes no more room as it goes on.
    let mut pending = Vec::new();
    loop {
        requests.queues.iter_mut().rev().for_each(|queue| pending.extend(queue.drain(..).rev()));
        let Some(work) = pending.pop() else { return Ok(()) };
        requests.bytes -= work.bytes();
        if let Some((kind, what)) = launch.reason_to_stop(family.started) {
            return Err(Fault::new(
                kind,
                launch.name,
                &format!("{what} in the work that it launched"),
            ));
        }
        let pointer = |address: u64| ptr::with_exposed_provenance_mut::<u8>(address as usize);
        match work {
            Work::Launch(child, params) => {
                requests =
                    Job::run(&child.kernel, family, &child.launch(launch, &params), requests)
                        .map_err(|mut fault| {
                            fault.add_line(&format!(
                                "it was launched on the device, and arguments are those of `{}`",
                                launch.name
                            ));
                            fault
                        })?;
            }
            Work::Copy { to, from, bytes } => {
                // SAFETY: see `Work`.
                unsafe { ptr::copy(pointer(from), pointer(to), bytes) };
                memory.note_copy(to, from, bytes);
            }
            Work::Fill { to, value, bytes } => {
                // SAFETY: see `Work`.
                unsafe { pointer(to).write_bytes(value, bytes) };
                memory.note_write(to, bytes);
            }
        }
    }
}
