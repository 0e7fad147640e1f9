//! [`Backend`] for the CPU device. Each one is a machine with a memory of its own.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use cudrive_cpu::{Machine, Settings};
use parking_lot::Mutex;

use super::event::Failures;
use super::module::CpuModule;
use super::queue::CpuQueue;
use super::worker::Line;
use crate::backend::{
    Backend, Block, Capabilities, Executable, Module, Owner, Queue, Recipe, Space,
};
use crate::{ContextOptions, Error, ErrorKind, Program, Result, context, fork};

pub(crate) struct CpuBackend(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub machine: Arc<Machine>,
    pub timeout: Option<Duration>,
    /// 0 means one for each core.
    #[cfg(feature = "blas")]
    pub workers: usize,
    /// What launches submitted now will watch. An interrupt sets it, and puts a new one here.
    pub stop: Mutex<Arc<AtomicBool>>,
    /// A line lives while it has a stream, an event or work.
    lines: Mutex<Vec<Weak<Line>>>,
    /// Failures that outlived their stream unreported.
    pub orphans: Arc<Mutex<Failures>>,
    /// The start and size of each block that the machine knows.
    blocks: Mutex<BTreeMap<u64, usize>>,
}

impl Shared {
    fn lines(&self) -> Vec<Arc<Line>> {
        self.lines.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// # Safety
    /// The memory stays valid until `disown`.
    unsafe fn adopt(&self, address: u64, bytes: usize) {
        self.blocks.lock().insert(address, bytes);
        // SAFETY: the caller's promise, and `disown` waits for earlier launches.
        unsafe { self.machine.adopt(address, bytes) };
    }

    /// Takes host memory out of the machine. Any launch submitted while it was there can reach it
    /// through a forgotten export, so all of them must end before its owner may free it.
    fn disown(&self, address: u64) {
        if !fork::in_child() {
            self.blocks.lock().remove(&address);
            self.machine.free(address);
            self.lines().iter().for_each(|line| line.drain());
        }
    }
}

impl CpuBackend {
    pub fn open(options: &ContextOptions) -> Result<Self> {
        fork::watch();
        let settings = Settings {
            workers: options
                .cpu_workers
                .map_or_else(|| context::number_from("CUDRIVE_CPU_WORKERS"), |n| Ok(Some(n)))?
                .unwrap_or(0),
            check: options
                .check_kernels
                .map_or_else(|| context::switch_from("CUDRIVE_CHECK"), |on| Ok(Some(on)))?
                .unwrap_or(false),
            plain: options.plain_path,
            heap_bytes: options.heap_bytes,
            stack_bytes: options.stack_bytes,
        };
        let machine = Machine::new(settings);
        if let Some(bytes) = options.heap_bytes.filter(|_| !machine.reserve_heap()) {
            let message = format!("the host has no room for a heap of {bytes} bytes");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        Ok(Self(Arc::new(Shared {
            #[cfg(feature = "blas")]
            workers: settings.workers,
            machine,
            timeout: options.kernel_timeout,
            stop: Mutex::default(),
            lines: Mutex::default(),
            orphans: Arc::default(),
            blocks: Mutex::default(),
        })))
    }

    fn is(&self, other: &dyn Backend) -> bool {
        (other as &dyn Any)
            .downcast_ref::<Self>()
            .is_some_and(|other| Arc::ptr_eq(&self.0, &other.0))
    }
}

struct Imported(Arc<Shared>, u64);

impl Drop for Imported {
    fn drop(&mut self) {
        self.0.disown(self.1);
    }
}

impl Backend for CpuBackend {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            runs_machine_code: false,
            gains_from_staging: false,
            concurrent_managed_access: true,
            runs_graphs: false,
            survives_faults: true,
        }
    }

    fn raw(&self) -> Option<*mut c_void> {
        None
    }

    fn synchronize(&self) -> Result<()> {
        let lines = self.0.lines();
        lines.iter().for_each(|line| line.drain());
        lines.iter().try_for_each(|line| line.report())?;
        drop(lines);
        self.0.orphans.lock().report()
    }

    fn interrupt(&self) -> Result<()> {
        mem::take(&mut *self.0.stop.lock()).store(true, Ordering::Relaxed);
        Ok(())
    }

    fn reaches(&self, other: &dyn Backend, _space: Space) -> bool {
        self.is(other)
    }

    fn copies_with(&self, other: &dyn Backend) -> bool {
        self.is(other)
    }

    fn enable_peer_access(&self, _other: &dyn Backend) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "the CPU device has no peers"))
    }

    fn free_bytes(&self) -> Result<Option<usize>> {
        Ok(None)
    }

    fn allocate(&self, space: Space, bytes: usize) -> Result<Block> {
        let address = self.0.machine.allocate(bytes);
        let address =
            address.ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "the host refused"))?;
        self.0.blocks.lock().insert(address, bytes);
        if space == Space::Device {
            return Ok(Block { address, host: 0 });
        }
        self.0.machine.open(address, bytes, true);
        Ok(Block { address, host: address as usize })
    }

    unsafe fn free(&self, _space: Space, block: Block) {
        self.0.blocks.lock().remove(&block.address);
        self.0.machine.free(block.address);
    }

    unsafe fn register(&self, host: *mut u8, bytes: usize) -> Result<Block> {
        let host = host.expose_provenance();
        // SAFETY: the caller's promise.
        unsafe { self.0.adopt(host as u64, bytes) };
        Ok(Block { address: host as u64, host })
    }

    unsafe fn unregister(&self, block: Block) -> Result<()> {
        self.0.disown(block.address);
        Ok(())
    }

    unsafe fn import(&self, address: u64, bytes: usize) -> Result<Owner> {
        let below =
            self.0.blocks.lock().range(..=address).next_back().map(|(&at, &size)| at + size as u64);
        if below.is_some_and(|end| address < end) {
            return Ok(Box::new(()));
        }
        // SAFETY: the caller's promise.
        unsafe { self.0.adopt(address, bytes) };
        Ok(Box::new(Imported(self.0.clone(), address)))
    }

    fn open(&self, address: u64, bytes: usize) {
        self.0.machine.open(address, bytes, false);
    }

    fn close(&self, address: u64) {
        self.0.machine.close(address);
    }

    fn queue(&self, _priority: i32) -> Result<Arc<dyn Queue>> {
        let line = Line::new(self.0.orphans.clone());
        let mut lines = self.0.lines.lock();
        lines.retain(|line| line.strong_count() > 0);
        lines.push(Arc::downgrade(&line));
        Ok(Arc::new(CpuQueue { shared: self.0.clone(), line, exports: Mutex::default() }))
    }

    unsafe fn import_queue(&self, _handle: *mut c_void, _owner: Owner) -> Result<Arc<dyn Queue>> {
        Err(Error::new(ErrorKind::Unsupported, "the CPU device cannot use a CUDA stream"))
    }

    fn load(&self, programs: &[Program]) -> Result<Box<dyn Module>> {
        Ok(Box::new(CpuModule::load(&self.0.machine, programs)?))
    }

    fn capture(&self, _recipe: &mut Recipe<'_>) -> Result<Box<dyn Executable>> {
        Err(Error::new(ErrorKind::Unsupported, "the CPU device is the host"))
    }

    #[cfg(feature = "blas")]
    fn prepare_blas(
        &self,
        _: Option<&cudrive_linalg::Call>,
        _: bool,
    ) -> Result<crate::backend::Workspace> {
        Ok(Default::default())
    }
}
