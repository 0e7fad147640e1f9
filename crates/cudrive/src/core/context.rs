//! Contexts: a device opened for work.
//!
//! Every buffer, stream and module holds its context, so they may be dropped in any order.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::last_wait::LastWait;
use super::memory::{Allocator, RetiredLists, Staging, report_returned_status};
use super::recording::refuse_in_host_function;
use super::slots::Slots;
use super::status::journal;
use super::stream::defer_in_host_function;
use super::{ContextOptions, Device};
use crate::backend::{self, Backend, Capabilities, Properties, Space};
use crate::order::{BatchingQueue, Health};
use crate::{Error, ErrorKind, Result, fork};

/// A device opened for work. It makes streams, loads modules and owns a memory cache.
///
/// Clones are cheap and refer to the same context. It works from any thread, and there is no
/// context stack to manage.
///
/// ```
/// let context = cudrive::Context::open()?;
/// println!("running on {}", context.properties().name());
/// # Ok::<(), cudrive::Error>(())
/// ```
#[derive(Clone)]
pub struct Context(pub(super) Arc<Shared>);

pub(super) struct Shared {
    slots: Slots,
    /// The same context with no slots, for their values to hold. Holding this one would be a cycle.
    without_slots: OnceLock<Context>,
    last_wait: Arc<LastWait>,
    device: Device,
    properties: Properties,
    pub health: Arc<Health>,
    pub allocator: Arc<Allocator>,
    pub staging: Arc<Staging>,
    pub retired: Arc<RetiredLists>,
    pub backend: Arc<dyn Backend>,
    capabilities: Capabilities,
}

static CONTEXTS: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

impl Context {
    /// Opens the [preferred](Device::preferred) device: the one that `CUDRIVE_DEVICE` names, or
    /// else the first GPU, or else the CPU device.
    pub fn open() -> Result<Self> {
        Device::preferred()?.open()
    }

    /// Uses a `CUcontext` that another library made. The primary context needs no import.
    ///
    /// `owner` is dropped once cudrive is done with the handle.
    ///
    /// # Safety
    /// `handle` is a `CUcontext` that stays valid while `owner` lives.
    pub unsafe fn from_raw(handle: *mut c_void, owner: impl Any + Send + Sync) -> Result<Self> {
        if handle.is_null() {
            return Err(Error::new(ErrorKind::InvalidInput, "the context's handle is null"));
        }
        // SAFETY: the caller promises that the handle is a context that outlives `owner`.
        let (backend, ordinal) = unsafe { backend::import(handle, Box::new(owner)) }?;
        Self::around(backend, Device::gpu(ordinal)?, &ContextOptions::new())
    }

    /// The `CUcontext`, valid while this context lives, or `None` on the CPU device.
    pub fn as_raw(&self) -> Option<*mut c_void> {
        self.0.backend.raw()
    }

    /// The device that it runs on.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// The device's name, size and limits.
    pub fn properties(&self) -> &Properties {
        &self.0.properties
    }

    /// What it can do, which depends on its device and on its [options](ContextOptions).
    #[inline]
    pub fn capabilities(&self) -> Capabilities {
        self.0.capabilities
    }

    /// Whether its work can use `other`'s [pinned](crate::Pinned) memory in place.
    pub fn shares_pinned_memory_with(&self, other: &Self) -> bool {
        self.reaches(other, Space::Pinned)
    }

    /// Whether its streams copy to and from `other`'s buffers with no wait on the host.
    #[inline]
    pub fn copies_directly_with(&self, other: &Self) -> bool {
        self == other || self.0.backend.copies_with(&*other.0.backend)
    }

    /// Waits for all work in this context, on every stream.
    pub fn synchronize(&self) -> Result<()> {
        refuse_in_host_function()?;
        self.0.health.run(|| {
            self.0.retired.release_after(|| {
                BatchingQueue::flush_all();
                self.0.backend.synchronize()
            })?;
            journal::report(&self.0.health, || None)
        })?;
        report_returned_status(self)
    }

    /// Stops the kernels that are running or waiting to run on the CPU device. The next wait for
    /// them gives an error of kind [`Stopped`](ErrorKind::Stopped). Later launches run as usual.
    ///
    /// A GPU cannot do this.
    pub fn interrupt(&self) -> Result<()> {
        self.0.health.run(|| self.0.backend.interrupt())
    }

    /// Has a profiler start to collect, if it was told to wait for this: by `nsys profile -c cudaProfilerApi`, or by
    /// `ncu --profile-from-start off`. With no profiler it does nothing. See also [`profile`](crate::profile).
    pub fn start_profiler(&self) -> Result<()> {
        self.set_profiling(true)
    }

    /// Has it stop again. To be sure that it has seen all work so far, [`synchronize`](Self::synchronize) first.
    pub fn stop_profiler(&self) -> Result<()> {
        self.set_profiling(false)
    }

    fn set_profiling(&self, is_on: bool) -> Result<()> {
        self.0.health.run(|| {
            BatchingQueue::flush_all();
            self.0.backend.set_profiling(is_on)
        })
    }

    /// Lets this context's kernels take `peer`'s buffers as arguments, and lets copies between the
    /// two go directly. [`Stream::copy`](crate::Stream::copy) works without it.
    pub fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        if self.reaches(peer, Space::Device) {
            return Ok(());
        }
        let enabled = self.0.health.run(|| self.0.backend.enable_peer_access(&*peer.0.backend));
        enabled.map_err(|error| match error.kind() {
            ErrorKind::Unsupported => {
                let (ours, theirs) = (self.device(), peer.device());
                let message = format!("{ours} cannot reach that context on {theirs}: {error}");
                Error::new(ErrorKind::Unsupported, message)
                    .note("`Stream::copy` works between them")
            }
            _ => error,
        })
    }

    /// This context's value of type `T`, which `make` gives when it is first wanted. A library keeps
    /// its kernels, handles and caches here, under a type of its own.
    ///
    /// The value is dropped with the context. What it holds must be made in the context that `make`
    /// is given. That one equals this one, but has slots of its own, and so does not keep the value
    /// alive. If `make` fails, the next
    /// call tries again. Two threads may both run it, and one result is then dropped.
    ///
    /// ```standalone_crate
    /// use cudrive::{Context, Kernel};
    ///
    /// struct Kernels(Kernel);
    ///
    /// fn vec_add(context: &Context) -> cudrive::Result<&Kernel> {
    ///     let ptx = include_str!("../../examples/vec_add.ptx");
    ///     let load = |context: &Context| context.load_ptx(ptx)?.kernel("vecAdd").map(Kernels);
    ///     Ok(&context.slot(load)?.0)
    /// }
    /// # let context = Context::open()?;
    /// assert!(std::ptr::eq(vec_add(&context)?, vec_add(&context)?));
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    #[inline]
    pub fn slot<T: Any + Send + Sync>(&self, make: impl FnOnce(&Self) -> Result<T>) -> Result<&T> {
        self.0.slots.get_or_make(|| make(self.without_slots()))
    }

    /// The same, if it has been made.
    #[inline]
    pub(super) fn slot_so_far<T: Any>(&self) -> Option<&T> {
        self.0.slots.get()
    }

    #[cold]
    fn without_slots(&self) -> &Self {
        let own = &*self.0;
        own.without_slots.get_or_init(|| {
            Self::listed(Shared {
                slots: Slots::default(),
                without_slots: OnceLock::new(),
                last_wait: own.last_wait.clone(),
                device: own.device,
                properties: own.properties.clone(),
                health: own.health.clone(),
                allocator: own.allocator.clone(),
                staging: own.staging.clone(),
                retired: own.retired.clone(),
                backend: own.backend.clone(),
                capabilities: own.capabilities,
            })
        })
    }

    /// Its backend, whose results must pass through [`call_backend`](Self::call_backend) or
    /// [`retry_with_empty_caches`](Self::retry_with_empty_caches).
    pub(crate) fn backend(&self) -> &Arc<dyn Backend> {
        &self.0.backend
    }

    /// Makes a call if the context is usable, and notices if the result says that it is lost.
    #[inline]
    pub(crate) fn call_backend<T>(
        &self,
        call: impl FnOnce(&dyn Backend) -> Result<T>,
    ) -> Result<T> {
        refuse_in_host_function()?;
        self.0.health.run(|| call(&*self.0.backend))
    }

    /// Reports that the context is lost, if it is.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.0.health.check()
    }

    #[inline]
    pub(super) fn survives_faults(&self) -> bool {
        self.0.capabilities.survives_faults()
    }

    /// Whether the two can share kernels: they have one backend, or wrap one `CUcontext`.
    #[inline]
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.backend, &other.0.backend)
            || self.as_raw().is_some_and(|raw| other.as_raw() == Some(raw))
    }

    /// Whether work in this context can use `other`'s memory of this kind.
    #[inline]
    pub(crate) fn reaches(&self, other: &Self, space: Space) -> bool {
        self == other || self.0.backend.reaches(&*other.0.backend, space)
    }

    pub(super) fn shared_on(device: Device) -> Result<Self> {
        /// Held while one is opened, so that there is only one for each device.
        static SHARED: Mutex<Vec<(Device, Weak<Shared>)>> = Mutex::new(Vec::new());
        fork::check()?;
        let mut shared = SHARED.lock();
        let known = shared.iter().find(|(other, _)| *other == device);
        if let Some(context) = known.and_then(|(_, context)| context.upgrade()).map(Self) {
            drop(shared);
            return context.check().map(|()| context);
        }
        let context = Self::new(device, &ContextOptions::new())?;
        shared.retain(|(other, _)| *other != device);
        shared.push((device, Arc::downgrade(&context.0)));
        Ok(context)
    }

    /// Every live context on the device.
    pub(super) fn all_on(device: Device) -> Vec<Self> {
        let all: Vec<_> = CONTEXTS.lock().iter().filter_map(Weak::upgrade).map(Self).collect();
        all.into_iter().filter(|context| context.device() == device).collect()
    }

    pub(super) fn new(device: Device, options: &ContextOptions) -> Result<Self> {
        fork::check()?;
        let open = || backend::open(device.ordinal(), &options.backend);
        let backend = device.retry_with_empty_caches(open)?;
        Self::around(backend, device, options)
    }

    fn around(backend: Arc<dyn Backend>, device: Device, options: &ContextOptions) -> Result<Self> {
        let properties = device.properties()?;
        let health = Health::new(backend.capabilities());
        Ok(Self::listed(Shared {
            device,
            last_wait: Arc::new(LastWait { health: health.clone(), backend: backend.clone() }),
            health,
            allocator: Allocator::new(backend.clone(), options, properties.total_memory())?.into(),
            staging: Staging::new(backend.clone(), options).into(),
            retired: Arc::default(),
            properties,
            slots: Slots::default(),
            without_slots: OnceLock::new(),
            capabilities: backend.capabilities(),
            backend,
        }))
    }

    fn listed(shared: Shared) -> Self {
        let (shared, mut contexts) = (Arc::new(shared), CONTEXTS.lock());
        contexts.retain(|context| context.strong_count() > 0);
        contexts.push(Arc::downgrade(&shared));
        Self(shared)
    }
}

impl Drop for Context {
    #[inline]
    fn drop(&mut self) {
        defer_in_host_function(|| self.0.clone());
    }
}

impl PartialEq for Context {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // A context shares its health with its form without slots, and with no other.
        Arc::ptr_eq(&self.0, &other.0) || Arc::ptr_eq(&self.0.health, &other.0.health)
    }
}

impl Eq for Context {}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({}, {})", self.device(), self.properties().name())
    }
}
