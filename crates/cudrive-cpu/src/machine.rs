//! One CPU device: its address space, its heap and its workers.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, RwLock};

use crate::condition::{Condition, Conditions};
use crate::image::{ImageObject, Objects};
use crate::memory::shadow::StampPool;
use crate::memory::{AddressSpace, Block, Buffer, Heap, Snapshot};
use crate::owner::{Owner, Ownership};
use crate::pool::Pool;

/// How many multiprocessors the device claims, whatever the host. It bounds cooperative grids.
pub const MULTIPROCESSORS: u32 = 16;

/// How a [`Machine`] runs kernels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// The most threads that work on one launch, the caller included. 0 means one per core.
    pub workers: usize,
    /// Whether to look for races and for uses of uninitialised memory.
    pub check: bool,
    /// Whether to run one thread at a time, with no fast path: the reference for those paths.
    pub plain: bool,
    /// What `malloc` in kernels may have in use at once. `None` means a GPU's default, 8 MiB.
    pub heap_bytes: Option<usize>,
    /// Each thread's room for recursion and `alloca`, from the usual 32 KiB up to 512 KiB.
    pub stack_bytes: Option<usize>,
}

/// A device with an address space of its own. Its addresses are host addresses.
#[derive(Debug)]
pub struct Machine {
    pub(crate) settings: Settings,
    pub(crate) space: Mutex<AddressSpace>,
    pub(crate) objects: RwLock<Objects>,
    pub(crate) conditions: Arc<RwLock<Conditions>>,
    pub(crate) heap: Heap,
    pub(crate) stamps: Arc<StampPool>,
    pub(crate) pool: Pool,
    ownership: Option<Ownership>,
    stack_bytes: AtomicUsize,
}

impl Machine {
    /// A device with nothing allocated. Its threads start with the first launch that needs them.
    pub fn new(settings: Settings) -> Arc<Machine> {
        Machine::create(settings, None)
    }

    /// A device whose launches may reach every open buffer, and whose reports ask an owner to name them.
    pub fn owned(settings: Settings, ownership: Ownership) -> Arc<Machine> {
        Machine::create(settings, Some(ownership))
    }

    fn create(settings: Settings, ownership: Option<Ownership>) -> Arc<Machine> {
        let workers = match settings.workers {
            0 => std::thread::available_parallelism().map_or(1, NonZero::get),
            workers => workers,
        };
        Arc::new(Machine {
            settings: Settings { workers, ..settings },
            space: Mutex::default(),
            objects: RwLock::default(),
            conditions: Arc::default(),
            heap: Heap::new(settings.heap_bytes, ownership.as_ref().map(|it| it.owner)),
            stamps: Arc::default(),
            pool: Pool::new(workers - 1),
            ownership,
            stack_bytes: settings.stack_bytes.unwrap_or(0).into(),
        })
    }

    pub(crate) fn owner(&self) -> Option<&'static dyn Owner> {
        self.ownership.as_ref().map(|it| it.owner)
    }

    /// What to add to a global address that a kernel uses, wrapping, for the host's.
    pub(crate) fn to_host(&self, address: u64) -> u64 {
        let ownership = self.ownership.as_ref().filter(|it| it.aliases.contains(&address));
        ownership.map_or(0, |it| it.to_host)
    }

    /// The address that kernels have for memory that the host may not use.
    pub(crate) fn alias_of(&self, host: u64) -> u64 {
        host.wrapping_sub(self.ownership.as_ref().map_or(0, |it| it.to_host))
    }

    /// Each thread's room for recursion, as it was asked for.
    pub fn stack_bytes(&self) -> usize {
        self.stack_bytes.load(Relaxed)
    }

    /// Changes that, for the kernels that modules give from now on.
    pub fn set_stack_bytes(&self, bytes: usize) {
        self.stack_bytes.store(bytes, Relaxed);
    }

    /// Whether a host address lies in the heap of `malloc`.
    pub fn is_in_heap(&self, host: u64) -> bool {
        self.heap.contains(host)
    }

    /// A kernel's `malloc`.
    pub(crate) fn malloc(&self, bytes: u64) -> Option<u64> {
        self.heap.allocate(bytes).map(|host| self.alias_of(host))
    }

    /// A kernel's `free`, which tells whether the address was a live allocation's.
    pub(crate) fn free_malloced(&self, address: u64) -> bool {
        self.heap.free(address.wrapping_add(self.to_host(address)))
    }

    /// How many times kernels have allocated from `malloc`'s heap.
    pub fn heap_uses(&self) -> u64 {
        self.heap.allocations()
    }

    /// Changes the size of `malloc`'s heap, and returns whether it could. Once used, it can grow to 1 GiB.
    pub fn set_heap_bytes(&self, bytes: usize) -> bool {
        self.heap.resize(bytes as u64)
    }

    /// Whether it looks for races and for uses of uninitialised memory.
    pub fn checks(&self) -> bool {
        self.settings.check
    }

    /// A zeroed block, aligned to 256 bytes, with unreachable gaps around it. Kernels cannot touch
    /// it until it is [opened](Self::open). `None` if the host refuses.
    pub fn allocate(&self, bytes: usize) -> Option<u64> {
        let block = Block::allocate(bytes)?;
        block.prefer_large_pages();
        let address = block.start();
        self.space.lock().insert(Buffer::closed(Arc::new(block), bytes));
        Some(address)
    }

    /// Starts a buffer of `bytes` (at most the block's size) at the start of a block. With
    /// `defined`, checking treats all of it as initialised.
    pub fn open(&self, address: u64, bytes: usize, defined: bool) {
        let tracked = self.settings.check && !defined;
        self.space.lock().replace(address, |old| Buffer::open(old.block(), bytes, tracked));
    }

    /// The buffer was dropped: launches submitted from now on fault if they touch it.
    pub fn close(&self, address: u64) {
        self.space.lock().replace(address, |old| Buffer::closed(old.block(), old.len()));
    }

    /// Makes the caller's own memory an open, initialised buffer.
    ///
    /// # Safety
    ///
    /// The range must stay valid for reads and writes until it has been [freed](Self::free) and
    /// no earlier [`Snapshot`] is used any more, and must overlap no block of this machine.
    pub unsafe fn adopt(&self, address: u64, bytes: usize) {
        // SAFETY: `borrowed` needs the range to be valid whenever the block is used. Only the
        // address space and its snapshots hold the block, and the caller guarantees the range until
        // it is freed and those snapshots are done with.
        let block = unsafe { Block::borrowed(address, bytes) };
        self.space.lock().insert(Buffer::open(Arc::new(block), bytes, false));
    }

    /// Reserves the address space of `malloc`'s heap now, and returns whether the host gave it.
    pub fn reserve_heap(&self) -> bool {
        self.heap.arena().is_some()
    }

    /// The block goes back to the host, once no [`Snapshot`] holds it.
    pub fn free(&self, address: u64) {
        self.space.lock().remove(address);
    }

    /// The buffers that are live now, in constant time.
    pub fn snapshot(&self) -> Snapshot {
        self.space.lock().snapshot()
    }

    /// The handle of a new object, which kernels can use at once.
    pub fn create_object(&self, object: ImageObject) -> u64 {
        self.objects.write().insert(object)
    }

    /// Kernels that use this handle fault from now on.
    pub fn destroy_object(&self, handle: u64) {
        self.objects.write().remove(handle);
    }

    /// A new value for a conditional node, which kernels can set at once.
    pub fn create_condition(&self, value: u32) -> Condition {
        Condition::new(&self.conditions, value)
    }
}
