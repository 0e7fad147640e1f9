//! The seam: what a device must do, with one implementation for CUDA and one for the host.
//!
//! It takes plain bytes, address ranges and the descriptors of this folder. Backends are thin and
//! check nothing. Validation, ordering, lifetimes and caching live above
//! this module, which never asks which backend it has, only for its [`Capabilities`].

mod advice;
mod callback;
mod capabilities;
mod command;
#[cfg(feature = "cpu")]
mod cpu;
mod cuda;
mod driver;
mod foreign;
mod graphics;
mod image;
mod launch;
mod open;
mod properties;
mod settings;
mod sharing;
mod tensor_map;

use std::any::Any;
use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

pub use advice::Advice;
pub(crate) use callback::Callback;
pub use capabilities::Capabilities;
pub(crate) use command::{Closure, Command, DeviceCopy, Fill, LONG_COPY_BYTES};
pub use driver::Driver;
pub(crate) use foreign::{Foreign, StreamState};
pub use graphics::MapHint;
pub(crate) use graphics::{GlObject, Graphics, Registration};
pub use image::{AddressMode, Format};
pub(crate) use image::{
    Band, Border, Direction, Image, Images, Kind, Layout, Levels, Sampling, Sizes,
};
pub(crate) use launch::{BufferRange, INLINE_ARGS, Launch, Shape};
pub(crate) use open::{gl_devices, gpu_count, import, open, properties};
pub use properties::Properties;
pub(crate) use settings::Settings;
pub(crate) use sharing::{SharedBlock, SharedEvent, SharedName, Sharing};
pub use tensor_map::{L2Promotion, Swizzle};
pub(crate) use tensor_map::{MAX_TENSOR_AXES, TensorLayout, Traversal};

use crate::{Error, ErrorKind, KernelInfo, Program, Result};

/// An opaque handle of the driver's, or of one of NVIDIA's libraries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Handle(pub *mut c_void);

// SAFETY: we never follow the pointer, and the driver and its libraries take handles from any thread.
unsafe impl Send for Handle {}
// SAFETY: a shared handle can only be copied.
unsafe impl Sync for Handle {}

/// Keeps a foreign handle valid for as long as we hold it.
pub(crate) type Owner = Box<dyn Any + Send + Sync>;

/// Every block that a backend allocates is aligned to this.
pub(crate) const ALIGNMENT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Device,
    Pinned,
    Managed,
}

/// Memory from [`Backend::allocate`] or [`Backend::register`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Block {
    /// Where the device sees it.
    pub address: u64,
    /// Where the host sees it, as an exposed address, or 0 if it does not.
    pub host: usize,
}

/// `height` rows of `width` bytes, each side with its own distance between rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rows {
    pub width: usize,
    pub height: usize,
    pub to_pitch: usize,
    pub from_pitch: usize,
}

impl Rows {
    pub fn one(bytes: usize) -> Self {
        Self { width: bytes, height: 1, to_pitch: bytes, from_pitch: bytes }
    }

    /// The bytes from the first row's start to the last row's end, in the target and in the source.
    pub fn spans(self) -> Option<[usize; 2]> {
        let span = |pitch: usize| {
            (self.height.checked_sub(1)?).checked_mul(pitch)?.checked_add(self.width)
        };
        Some([span(self.to_pitch)?, span(self.from_pitch)?])
    }

    /// The offset of each row in the target and in the source.
    pub fn offsets(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.height).map(move |row| (row * self.to_pitch, row * self.from_pitch))
    }
}

/// The two ends of a copy.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Route {
    /// Both ends are addresses that the device sees.
    Within { to: u64, from: u64 },
    /// The source is any host memory, and has been read when the call returns.
    Upload { to: u64, from: *const u8 },
    /// The target is any host memory. The queue is idle when the call returns.
    Download { to: *mut u8, from: u64 },
}

/// A value to fill memory with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Word {
    U8(u8),
    U16(u16),
    U32(u32),
}

/// An integer of 1, 2, 4 or 8 bytes that the device sees, which is true unless it is zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flag {
    pub address: u64,
    pub bytes: usize,
    /// The address of 32 bits that make it false unless they are zero.
    pub unless: Option<u64>,
}

/// A launch within an [`Executable`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node(pub usize);

/// Puts a graph's work, or a part of it, on a capture. It may be called more than once.
pub(crate) type Builder<'a> = dyn FnMut(&mut dyn Capture) -> Result<()> + 'a;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Resources {
    pub registers: Option<u32>,
    pub static_shared_bytes: usize,
    pub local_bytes: usize,
    /// The largest block that its registers and directives allow.
    pub max_threads: u32,
    /// The one cluster that it takes, and whether it must be launched in clusters.
    pub required_cluster: Option<[u32; 3]>,
    pub needs_cluster: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Running,
    Done,
    /// The work has ended, and `synchronize` will say what went wrong.
    Failed,
}

/// A context on a device.
pub(crate) trait Backend: Images + Sharing + Any + Send + Sync {
    fn capabilities(&self) -> Capabilities;
    fn raw(&self) -> Option<*mut c_void>;
    fn synchronize(&self) -> Result<()>;
    fn interrupt(&self) -> Result<()>;
    /// Tells a profiler to start or to stop collecting.
    fn set_profiling(&self, _is_on: bool) -> Result<()> {
        Ok(())
    }

    /// Whether kernels here can use memory of this kind that belongs to `other`.
    fn reaches(&self, other: &dyn Backend, space: Space) -> bool;
    /// Whether [`Route::Within`] may name memory of `other`.
    fn copies_with(&self, other: &dyn Backend) -> bool;
    fn enable_peer_access(&self, other: &dyn Backend) -> Result<()>;

    /// The device's free bytes, where the backend knows more than our own count.
    fn free_bytes(&self) -> Result<Option<usize>>;
    fn allocate(&self, space: Space, bytes: usize) -> Result<Block>;
    /// # Safety
    /// The block came from `allocate` with this space, and no work uses it any more.
    unsafe fn free(&self, space: Space, block: Block);
    /// # Safety
    /// The memory stays valid, and the host leaves it alone while work uses it, until `unregister`.
    unsafe fn register(&self, host: *mut u8, bytes: usize) -> Result<Block>;
    /// # Safety
    /// The block came from `register`, and no work uses it any more.
    unsafe fn unregister(&self, block: Block) -> Result<()>;
    /// Announces memory that someone else allocated, until the result is dropped.
    ///
    /// # Safety
    /// The device can use the memory until then.
    unsafe fn import(&self, address: u64, bytes: usize) -> Result<Owner>;
    /// A buffer of exactly this size now lives at the start of a block of device memory.
    fn open(&self, _address: u64, _bytes: usize) {}
    /// That buffer was dropped, though its block may live on in the cache.
    fn close(&self, _address: u64) {}

    /// # Safety
    /// The range is managed memory.
    unsafe fn advise(&self, _address: u64, _bytes: usize, _advice: Advice) -> Result<()> {
        Ok(())
    }
    /// A `CUtensorMap`, where the device [has those](Capabilities::has_tensor_maps).
    fn encode_tensor_map(&self, _layout: &TensorLayout) -> Result<[u64; 16]> {
        Err(Error::new(ErrorKind::Unsupported, "this device has no tensor maps"))
    }

    /// A greater priority runs sooner.
    fn queue(&self, priority: i32) -> Result<Arc<dyn Queue>>;
    /// # Safety
    /// The handle is a stream that stays valid while `owner` lives.
    unsafe fn import_queue(&self, handle: *mut c_void, owner: Owner) -> Result<Arc<dyn Queue>>;
    fn load(&self, programs: &[Program]) -> Result<Box<dyn Module>>;
    /// A graph of the builder's work, or an error of kind `Unsupported` where there can be none.
    fn capture(&self, builder: &mut Builder<'_>) -> Result<Box<dyn Executable>>;

    /// The device's way of using OpenGL's memory in place, if it has one.
    fn graphics(&self) -> Option<&dyn Graphics> {
        None
    }

    /// The device's way of working on other libraries' streams, if there can be any.
    fn foreign(&self) -> Option<&dyn Foreign> {
        None
    }

    /// Runs another library's calls with this context current.
    fn with_current(&self, calls: &mut dyn FnMut()) -> Result<()> {
        calls();
        Ok(())
    }
    /// The same for a destructor's calls, which must not disturb a capture on another thread.
    fn release_with_current(&self, calls: &mut dyn FnMut()) {
        calls();
    }
}

impl dyn Backend {
    /// As [`with_current`](Backend::with_current), for calls that give a result.
    #[inline]
    pub fn while_current<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let (mut calls, mut result) = (Some(calls), None);
        self.with_current(&mut || result = calls.take().map(|calls| calls()))?;
        result.expect("the calls have been made")
    }

    /// As [`release_with_current`](Backend::release_with_current), for a user's calls, which may panic.
    pub fn beside_captures<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        let (mut calls, mut result) = (Some(calls), None);
        self.release_with_current(&mut || {
            result = calls.take().map(|calls| panic::catch_unwind(AssertUnwindSafe(calls)))
        });
        match result {
            Some(result) => Ok(result.unwrap_or_else(|panic| panic::resume_unwind(panic))),
            None => Err(self.with_current(&mut || {}).err().unwrap_or_else(|| {
                Error::new(ErrorKind::Driver, "the context could not be made current")
            })),
        }
    }
}

/// A stream. Work runs in order, and the calls that submit it do not wait for it.
pub(crate) trait Queue: Any + Send + Sync {
    fn raw(&self) -> Option<*mut c_void>;
    fn synchronize(&self) -> Result<()>;
    fn poll(&self) -> Progress;
    /// Whether its work goes into a graph, instead of being run.
    fn is_capturing(&self) -> bool {
        false
    }

    /// Whether another library owns it.
    #[cfg(feature = "fft")]
    fn is_imported(&self) -> bool {
        false
    }

    /// Whether the library that owns it is capturing it now. Our events must then stay off it.
    fn is_captured_by_owner(&self) -> bool {
        false
    }

    /// Marks the work so far. `spare` is an untimed event of this queue that may be used again.
    fn record(&self, timed: bool, spare: Option<Arc<dyn Event>>) -> Result<Arc<dyn Event>>;
    /// Makes later work wait for the event. False if the event is of another kind of device.
    fn wait(&self, event: &Arc<dyn Event>) -> Result<bool>;
    /// Where the context survives faults, makes a call on the host after the work so far, with this
    /// queue's first fault since the last such call.
    fn after(&self, _callback: Box<dyn FnOnce(Option<Error>) + Send>) {}

    /// Until `end_export` with the same id, launches may follow pointers into this range.
    fn begin_export(&self, _id: u64, _address: u64, _bytes: usize, _writable: bool) {}
    fn end_export(&self, _id: u64) {}

    /// # Safety
    /// Both ends are valid for `rows`, do not overlap, and device ends stay valid until it has run.
    unsafe fn copy(&self, route: Route, rows: Rows) -> Result<()>;
    /// # Safety
    /// `to` is aligned for the word, and valid for `bytes` until the fill has run.
    unsafe fn fill(&self, to: u64, word: Word, bytes: usize) -> Result<()>;
    /// # Safety
    /// The range is managed memory.
    unsafe fn prefetch(&self, address: u64, bytes: usize, to_host: bool) -> Result<()>;

    /// Has later work wait for the callback, which is called after the work so far, unless the context is lost.
    ///
    /// # Safety
    /// If the queue is capturing, the callback outlives every replay of the graph.
    unsafe fn call_back(&self, callback: &Arc<Callback>) -> Result<()>;

    /// Where the device [is the host](Capabilities::runs_on_host), runs a function after the work so
    /// far. It is told how many threads it may use, and gives the address and size of what it wrote.
    fn call_on_host(&self, _function: HostFunction) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "the host cannot reach this device's memory"))
    }
}

/// See [`Queue::call_on_host`].
pub(crate) type HostFunction = Box<dyn FnOnce(usize) -> Vec<(u64, usize)> + Send>;

/// A graph that is being made.
pub(crate) trait Capture {
    /// Work on this queue is added to the graph, in order, instead of run.
    fn queue(&self) -> &dyn Queue;
    /// The launch that was just added.
    fn last_node(&self) -> Result<Node>;
    /// The nodes that the next work would follow.
    fn last_nodes(&self) -> Result<Vec<Node>>;
    /// Lets the next work follow only these nodes. A driver that cannot do so keeps all work in order.
    fn continue_from(&mut self, nodes: &[Node]) -> Result<()>;
    /// Adds a loop that tests the flag before each pass. `ends_plainly` says that the body's last step
    /// is a launch that is not cooperative and has no children.
    fn repeat(&mut self, flag: Flag, ends_plainly: bool, body: &mut Builder<'_>) -> Result<()>;
    /// Adds arm 0 for a flag that is set and arm 1 for one that is not, where they are used.
    fn branch(
        &mut self,
        flag: Flag,
        is_used: [bool; 2],
        arm: &mut dyn FnMut(&mut dyn Capture, usize) -> Result<()>,
    ) -> Result<()>;
}

/// A graph that the device runs by itself.
pub(crate) trait Executable: Send + Sync {
    /// # Safety
    /// The queue is of this context, and all that the graph uses stays valid until it has run.
    unsafe fn launch(&self, queue: &dyn Queue) -> Result<()>;
    /// Changes a launch's arguments for later replays.
    ///
    /// # Safety
    /// The node is this graph's launch of that function, and the new arguments fit it.
    unsafe fn update(&self, node: Node, function: &dyn Function, launch: &Launch<'_>)
    -> Result<()>;
}

/// A point in a queue.
pub(crate) trait Event: Any + Send + Sync {
    fn raw(&self) -> Option<*mut c_void>;
    fn poll(&self) -> Progress;
    /// Waits, and reports what went wrong before this point.
    fn synchronize(&self) -> Result<()>;
    /// A fault of its own queue's work that this has not given yet, if the context outlives those.
    fn take_fault(&self) -> Option<Error> {
        None
    }
    /// Waits, and leaves any failure for someone else to report.
    fn wait_quietly(&self);
    /// The time from `start` to this event. Both are timed, finished, and of one context.
    fn since(&self, start: &dyn Event) -> Result<Duration>;
}

/// Loaded code. It is dropped only once no work uses it.
pub(crate) trait Module: Send + Sync {
    fn raw(&self) -> Option<*mut c_void>;
    /// The result must not outlive this module.
    fn function(&self, kernel: &KernelInfo) -> Result<Box<dyn Function>>;
    /// A variable's address and size.
    fn variable(&self, symbol: &str) -> Result<(u64, usize)>;
}

/// A kernel of a loaded module.
pub(crate) trait Function: Send + Sync {
    fn raw(&self) -> Option<*mut c_void>;
    fn resources(&self) -> Resources;
    /// Opts in to this much dynamic shared memory.
    fn allow_shared_bytes(&self, bytes: usize) -> Result<()>;
    fn blocks_per_multiprocessor(&self, threads: u32, shared_bytes: usize) -> Result<u32>;
    /// The most blocks in a cluster, for a shape that has none. This and the next opt in to all sizes.
    fn largest_cluster(&self, _shape: &Shape) -> Result<u32> {
        Ok(1)
    }
    /// How many of the shape's clusters can be resident, if they are not too large.
    fn resident_clusters(&self, _shape: &Shape) -> Result<u32> {
        Ok(0)
    }
    /// # Safety
    /// The queue is of this context, the arguments fit the signature, and the kernel is sound.
    unsafe fn launch(&self, queue: &dyn Queue, launch: &Launch<'_>) -> Result<()>;
}
