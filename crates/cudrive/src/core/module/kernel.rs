//! A kernel that is ready to launch: what it uses, and how well it fills the device.

use std::ffi::c_void;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crate::backend::{Function, Resources};
use crate::core::guard::Form;
use crate::core::status::PoisonUse;
use crate::occupancy::{Calculator, Occupancy};
use crate::order::LastLaunch;
use crate::{Context, Error, ErrorKind, Grid, KernelInfo, Module, Program, Result, VariableInfo};

/// The shared memory that any block may use without opting in.
const PLAIN_SHARED_BYTES: usize = 48 << 10;

/// A kernel of a loaded module, for [`Stream::launch`](crate::Stream::launch). Clones are cheap.
#[derive(Clone)]
pub struct Kernel(pub(in crate::core) Arc<Loaded>);

pub(in crate::core) struct Loaded {
    pub function: Arc<dyn Function>,
    pub info: KernelInfo,
    /// That of its context, which each launch asks.
    pub runs_on_host: bool,
    pub required_block: Option<[u32; 3]>,
    /// It must run in clusters.
    pub has_cluster_rules: bool,
    /// The sizes of the last cluster that was found to fit, in one word.
    pub fitting_cluster: AtomicU64,
    /// Whether `unsafe` launches run its guarded form, and that form once it has been asked for.
    pub is_checked: bool,
    pub checked_form: OnceLock<Option<Form>>,
    /// It reads constants that its source's host code would have filled, and that may not have been set.
    awaits_constants: AtomicBool,
    pub last_launch: Arc<LastLaunch>,
    pub module: Module,
    resources: Resources,
    /// The dynamic shared memory that it may use now.
    allowed_shared_bytes: AtomicUsize,
    best_block_size: OnceLock<u32>,
    poison_uses: OnceLock<Box<[PoisonUse]>>,
}

impl Kernel {
    pub(super) fn new(module: &Module, info: &KernelInfo, function: Arc<dyn Function>) -> Self {
        let capabilities = module.context().capabilities();
        let resources = function.resources();
        let allowed = PLAIN_SHARED_BYTES.saturating_sub(resources.static_shared_bytes);
        Self(Arc::new(Loaded {
            function,
            info: info.clone(),
            runs_on_host: capabilities.runs_on_host(),
            is_checked: capabilities.checks_kernels() && !capabilities.survives_faults(),
            checked_form: OnceLock::new(),
            required_block: info.required_block(),
            has_cluster_rules: resources.needs_cluster || resources.required_cluster.is_some(),
            fitting_cluster: AtomicU64::new(0),
            awaits_constants: AtomicBool::new(!info.host_constants().is_empty()),
            last_launch: module.context().0.health.track(info.name()),
            module: module.clone(),
            resources,
            allowed_shared_bytes: AtomicUsize::new(allowed),
            best_block_size: OnceLock::new(),
            poison_uses: OnceLock::new(),
        }))
    }

    /// The same kernel with other code, which its module keeps.
    pub(in crate::core) fn with_function(&self, function: Arc<dyn Function>) -> Self {
        Self::new(self.module(), self.info(), function)
    }

    /// Refuses a launch that would read zeros in place of what the host code copies to a constant.
    #[inline]
    pub(in crate::core) fn require_constants(&self) -> Result<()> {
        if self.0.awaits_constants.load(Ordering::Relaxed) {
            self.check_constants()
        } else {
            Ok(())
        }
    }

    #[cold]
    fn check_constants(&self) -> Result<()> {
        let module = self.module();
        let is_unset = |it: &&VariableInfo| {
            self.info().host_constants().iter().any(|symbol| symbol == it.symbol())
                && !module.has_handed_out(it.symbol())
        };
        let variables = module.programs().iter().flat_map(Program::variables);
        let unset = variables.filter(is_unset).map(|it| format!("`{it}` ({} bytes)", it.size()));
        let unset = Vec::from_iter(unset).join(", ");
        if unset.is_empty() {
            self.0.awaits_constants.store(false, Ordering::Relaxed);
            return Ok(());
        }
        let message = format!("`{}` reads constants that have not been set: {unset}", self.name());
        Err(Error::new(ErrorKind::InvalidInput, message)
            .note("the source's host code fills them, as with `cudaMemcpyToSymbol`, and that code never runs")
            .note("fill them through `module.variable`, or with `--set` in `cudrive run`"))
    }

    /// Its uses of its module's variables.
    #[inline]
    pub(in crate::core) fn poison_uses(&self) -> &[PoisonUse] {
        self.0.poison_uses.get_or_init(|| self.module().poison_uses(self.info().symbol()))
    }

    /// Whether any of its module's variables is poisoned, or may be.
    #[inline]
    pub(in crate::core) fn may_meet_poison(&self) -> bool {
        self.module().poison(false).is_suspect()
    }

    /// Its C++ name, or else its symbol.
    pub fn name(&self) -> &str {
        self.0.info.name()
    }

    /// Its signature and directives.
    pub fn info(&self) -> &KernelInfo {
        &self.0.info
    }

    /// The module that it is part of.
    pub fn module(&self) -> &Module {
        &self.0.module
    }

    /// The context that it is loaded in.
    #[inline]
    pub fn context(&self) -> &Context {
        self.0.module.context()
    }

    /// The registers of each thread, or `None` on the CPU device, which has no such limit.
    pub fn registers(&self) -> Option<u32> {
        self.0.resources.registers
    }

    /// The size of its `__shared__` variables.
    pub fn static_shared_bytes(&self) -> usize {
        self.0.resources.static_shared_bytes
    }

    /// The local memory of each thread: its arrays and spilled registers.
    pub fn local_bytes(&self) -> usize {
        self.0.resources.local_bytes
    }

    /// The most threads in one of its blocks, given its registers and its launch bounds.
    #[inline]
    pub fn max_threads(&self) -> u32 {
        self.0.resources.max_threads
    }

    /// The one [cluster](Grid::cluster) that it takes, by `__cluster_dims__` or `.reqnctapercluster`.
    pub fn required_cluster(&self) -> Option<[u32; 3]> {
        self.0.resources.required_cluster
    }

    /// The `CUfunction`, valid while this kernel lives, or `None` on the CPU device.
    ///
    /// If it is from PTX, that may have been raised to `sm_90` for
    /// [early starts](crate::ContextOptions::early_starts), so its PTX version does not tell whether
    /// a kernel waits.
    pub fn as_raw(&self) -> Option<*mut c_void> {
        self.0.function.raw()
    }

    /// How well blocks of this size, with this much dynamic shared memory, fill a multiprocessor,
    /// and what limits them. On a GPU the number of blocks is the driver's.
    pub fn occupancy(&self, block_size: u32, shared_bytes: usize) -> Result<Occupancy> {
        let device = self.context().properties();
        let most = device.max_threads_per_block();
        if !(1..=most).contains(&block_size) {
            let message = format!("a block has 1 to {most} threads, not {block_size}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        self.allow_shared_bytes(shared_bytes)?;
        let ask = || self.0.function.blocks_per_multiprocessor(block_size, shared_bytes);
        let blocks =
            if block_size > self.max_threads() { 0 } else { self.context().0.health.run(ask)? };
        let explanation = Calculator::new(device.arch()).ok().and_then(|calculator| {
            let calculator = calculator
                .registers(self.registers().unwrap_or(0))
                .barriers(self.info().barriers().unwrap_or(0))
                .static_shared_bytes(self.static_shared_bytes())
                .dynamic_shared_bytes(shared_bytes)
                .max_threads(self.info().max_threads().unwrap_or(most));
            calculator.occupancy(block_size).ok()
        });
        let max_warps = device.max_threads_per_multiprocessor() / device.warp_size();
        Ok(Occupancy::from_driver(block_size, blocks, max_warps, explanation))
    }

    /// The block size that keeps the most threads resident, and the largest of those that do.
    pub fn best_occupancy(&self, shared_bytes: usize) -> Result<Occupancy> {
        if let Some(block) = self.0.required_block {
            return self.occupancy(block.into_iter().fold(1, u32::saturating_mul), shared_bytes);
        }
        let (most, warp) = (self.max_threads(), self.context().properties().warp_size());
        let resident =
            |occupancy: &Occupancy| occupancy.blocks_per_multiprocessor() * occupancy.block_size();
        let mut best = self.occupancy(most, shared_bytes)?;
        for warps in (1..most.div_ceil(warp)).rev() {
            let smaller = self.occupancy(warps * warp, shared_bytes)?;
            if resident(&smaller) > resident(&best) {
                best = smaller;
            }
        }
        Ok(best)
    }

    /// A one-dimensional grid with a thread for each element, in blocks of the best size, and in whole clusters.
    pub fn grid_for(&self, elements: usize) -> Result<Grid> {
        let threads = match self.0.best_block_size.get() {
            Some(&threads) => threads,
            None => {
                let best = self.best_occupancy(0)?.block_size();
                *self.0.best_block_size.get_or_init(|| best)
            }
        };
        let block = self.0.required_block.unwrap_or([threads, 1, 1]);
        let [x, y, z] = self.required_cluster().unwrap_or([1; 3]).map(|count| count as usize);
        let blocks = elements.div_ceil(threads as usize);
        match (y, z) {
            (1, 1) => {
                Ok(Grid::new(blocks.checked_next_multiple_of(x).unwrap_or(usize::MAX), block))
            }
            _ => {
                let message = format!(
                    "`{}` runs in clusters of several axes, and this grid has one",
                    self.name()
                );
                Err(Error::new(ErrorKind::LaunchLimit, message))
            }
        }
    }

    /// The most blocks of this size in a [cooperative](Grid::cooperative) launch.
    pub fn max_cooperative_blocks(&self, block_size: u32, shared_bytes: usize) -> Result<u32> {
        let device = self.context().properties();
        if !device.cooperative_launch() {
            let message = format!("{} cannot run cooperative launches", device.name());
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(self.occupancy(block_size, shared_bytes)?.blocks_per_multiprocessor()
            * device.multiprocessors())
    }

    #[inline]
    pub(in crate::core) fn allow_shared_bytes(&self, bytes: usize) -> Result<()> {
        if bytes <= self.0.allowed_shared_bytes.load(Ordering::Acquire) {
            Ok(())
        } else {
            self.opt_in(bytes)
        }
    }

    /// Opts in to all that there is, so that threads which ask for different sizes cannot clash.
    #[cold]
    fn opt_in(&self, bytes: usize) -> Result<()> {
        let (limit, fixed) =
            (self.context().properties().shared_bytes_per_block(), self.static_shared_bytes());
        let most = limit.saturating_sub(fixed);
        if bytes > most {
            let total = bytes as u128 + fixed as u128;
            let message = format!(
                "`{}` would need {total} bytes of shared memory, and the device allows a block {limit}",
                self.name()
            );
            return Err(Error::new(ErrorKind::LaunchLimit, message)
                .note(format!("{bytes} are dynamic, and {fixed} are static")));
        }
        self.context().0.health.run(|| self.0.function.allow_shared_bytes(most))?;
        self.0.allowed_shared_bytes.store(most, Ordering::Release);
        Ok(())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} on {})", self.info(), self.context().device())
    }
}
