//! A runtime's threads, from their start to their end.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};
use std::{env, fmt, mem, process};

use crossbeam_utils::sync::Parker;
use cudrive::{Context, Device};
use parking_lot::Mutex;

use crate::device::{Outfit, Port};
use crate::engine::{Engine, MAX_DEVICES, Program, Role, Temporaries, Workers};
use crate::error::catch_internal;
use crate::section::Entry;
use crate::{Error, ErrorKind, Result, RuntimeOptions};

const WINDOW: usize = 16_384;
const MAX_CPU_WORKERS: usize = 4096;
/// As much as a main thread has, so that code which works there works in a task.
const STACK_BYTES: usize = 8 << 20;

/// CPU workers and devices, and the program of tasks that they run.
///
/// Any thread may submit, but not a task itself. Dropping the runtime waits for its tasks, and prints
/// a failure that no call has returned. Its data can still be read afterwards.
///
/// ```
/// use cudrive_tasks::{Codelet, Param, ReadWrite, Runtime, Value};
///
/// let add = Codelet::<(ReadWrite<Value<i32>>, Param<i32>)>::new("add").cpu(|(sum, more)| {
///     *sum += more;
///     Ok(())
/// });
/// let runtime = Runtime::new()?;
/// let sum = runtime.value(0);
/// for more in 1..=4 {
///     runtime.submit(&add, (&sum, more))?;
/// }
/// assert_eq!(sum.get()?, 10);
/// # Ok::<(), cudrive_tasks::Error>(())
/// ```
pub struct Runtime {
    pub(crate) core: Arc<Core>,
    /// What each thread that is in [`record`](Self::record) has submitted.
    pub(crate) recordings: Mutex<HashMap<ThreadId, Vec<Entry>>>,
}

/// Held by the runtime and by each handle to data. The threads end with it.
pub(crate) struct Core {
    pub engine: Arc<Engine>,
    threads: Vec<JoinHandle<()>>,
}

/// Where a task may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Worker {
    /// Any CPU worker.
    AnyCpu,
    /// The CPU worker with this number.
    Cpu(usize),
    /// Any device.
    AnyDevice,
    /// The device with this number in [`Runtime::devices`].
    Device(usize),
}

impl Worker {
    /// Inside a codelet's implementation, the worker that runs it.
    pub fn current() -> Option<Self> {
        Role::worker()
    }
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let builder = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    // Each thread turns its panics into tasks' errors. If even that fails, every wait would hang.
    let work = || catch_internal(work).unwrap_or_else(|_| process::abort());
    builder.spawn(work).map_err(|error| {
        Error::new(ErrorKind::System, format!("cannot start a thread: {error}"))
            .caused_by(error.into())
    })
}

/// The GPUs that a runtime takes by itself: all, unless `CUDRIVE_DEVICE` names a device.
pub fn default_gpus() -> cudrive::Result<Vec<Device>> {
    if env::var_os("CUDRIVE_DEVICE").is_some_and(|name| !name.is_empty()) {
        return Ok(Vec::from_iter(Some(Device::preferred()?).filter(|it| it.is_gpu())));
    }
    (0..Device::gpu_count()?).map(Device::gpu).collect()
}

fn default_devices() -> cudrive::Result<Vec<Context>> {
    match &default_gpus()?[..] {
        [] => Ok(vec![Context::open()?]),
        gpus => gpus.iter().map(|gpu| gpu.open()).collect(),
    }
}

impl Runtime {
    /// Starts workers for all cores and all GPUs. Without a GPU, the CPU device stands in for one.
    pub fn new() -> Result<Self> {
        RuntimeOptions::new().start()
    }

    pub(crate) fn start(options: RuntimeOptions) -> Result<Self> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        let contexts = options.devices.map_or_else(default_devices, Ok)?;
        let gpus = contexts.iter().filter(|context| context.device().is_gpu()).count();
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let cpus = options.cpu_workers.unwrap_or(cores.saturating_sub(gpus).max(1));
        let window = options.window.unwrap_or(WINDOW);
        if cpus > MAX_CPU_WORKERS || contexts.len() > MAX_DEVICES {
            return Err(Error::invalid(format!(
                "{cpus} CPU workers and {} devices were asked for, and the most are {MAX_CPU_WORKERS} and {MAX_DEVICES}",
                contexts.len()
            )));
        }
        if cpus == 0 && contexts.is_empty() {
            return Err(Error::invalid("a runtime needs a CPU worker or a device"));
        }
        if window == 0 {
            return Err(Error::invalid("the window must hold at least one task"));
        }
        let (mut devices, mut outfits) = (Vec::new(), Vec::new());
        for context in contexts {
            let memory = context.memory_usage()?;
            let capacity =
                options.device_memory.unwrap_or((memory.free() + memory.cached()) / 10 * 9);
            let parker = Parker::new();
            let port = Port::new(context, capacity.min(memory.total()), parker.unparker().clone());
            outfits.push(Outfit::new(&port, parker)?);
            devices.push(port);
        }
        let (id, (workers, seats)) =
            (NEXT_ID.fetch_add(1, Ordering::Relaxed), Workers::new(cpus.max(1)));
        let memories = devices.iter().map(|port| port.capacity);
        let temporaries = Temporaries::new(
            options.temporary_memory,
            cpus,
            Device::cpu().properties()?.total_memory(),
            memories,
        );
        let engine = Arc::new_cyclic(|weak| Engine {
            id,
            weak: weak.clone(),
            window,
            // As CUDA's own waits do, one for a GPU's work watches for a good while.
            patience: Duration::from_micros(if gpus > 0 { 2000 } else { 50 }),
            cpus,
            epoch: Instant::now(),
            devices,
            router: options.router,
            lost: Default::default(),
            is_stopping: Default::default(),
            workers,
            choice: Default::default(),
            program: Mutex::new(Program::new(id, temporaries)).into(),
            turns: Default::default(),
            failures: Default::default(),
            recorder: Default::default(),
            folds: Default::default(),
        });
        let mut core = Core { engine, threads: Vec::new() };
        for seat in seats {
            let engine = core.engine.clone();
            core.threads.push(spawn("cudrive-worker", move || seat.work(&engine))?);
        }
        for (index, outfit) in outfits.into_iter().enumerate() {
            let engine = core.engine.clone();
            core.threads.push(spawn("cudrive-device", move || outfit.drive(&engine, index))?);
        }
        Ok(Self { core: Arc::new(core), recordings: Mutex::default() })
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.core.engine
    }

    /// How many CPU workers it has.
    pub fn cpu_workers(&self) -> usize {
        self.engine().cpus
    }

    /// Its devices, in the order of their numbers.
    pub fn devices(&self) -> impl ExactSizeIterator<Item = &Context> {
        self.engine().devices.iter().map(|port| &port.context)
    }

    /// Waits for every task so far. If any have failed since the last call, this gives the error of
    /// the earliest that failed by itself. The runtime stays usable.
    pub fn wait(&self) -> Result<()> {
        self.engine().wait()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if Role::current(self.engine().id).is_none() {
            self.engine().drain();
            self.engine().print_unseen();
        }
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        let (engine, threads) = (self.engine.clone(), mem::take(&mut self.threads));
        let stop = move || {
            engine.drain();
            engine.print_unseen();
            engine.is_stopping.store(true, Ordering::SeqCst);
            engine.workers.wake_all();
            engine.devices.iter().for_each(Port::wake);
            threads.into_iter().for_each(|thread| drop(thread.join()));
        };
        // A task may hold the last handle, and cannot wait for itself.
        match Role::current(self.engine.id) {
            None => stop(),
            Some(_) => drop(spawn("cudrive-stop", stop)),
        }
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let devices: Vec<_> = self.devices().map(Context::device).collect();
        write!(f, "Runtime({} CPU workers, {devices:?})", self.cpu_workers())
    }
}
