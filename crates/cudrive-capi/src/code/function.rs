//! A kernel in a context: its parameters, its attributes, and the form in which it runs.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use cudrive_program::KernelInfo;
use cudrive_program::occupancy::Calculator;
use parking_lot::Mutex;

use super::module::Instance;
use super::{Module, Refusal};
use crate::abi::constants::function_attribute::*;
use crate::abi::{Code, Handle, Result, ensure, object};
use crate::device::{self, attribute};
use crate::memory;

/// What a kernel is said to use. It is few enough that registers never limit occupancy.
const REGISTERS: i32 = 32;

#[derive(Debug)]
pub struct Function {
    pub handle: Handle<Function>,
    pub module: Handle<Module>,
    pub context_id: u64,
    pub symbol: CString,
    pub info: KernelInfo,
    /// The shape and parameters that the driver's oldest launch calls keep in the function.
    pub staged: Mutex<Staged>,
    target: u32,
    instance: Arc<Instance>,
    /// With the limit on stacks that it was lowered for.
    lowered: Mutex<Option<(usize, Result<Arc<cudrive_cpu::Kernel>>)>>,
    /// Negative until it is set.
    max_dynamic_shared: AtomicI32,
    carveout: AtomicI32,
}

object!(Function, INVALID_HANDLE);

#[derive(Clone, Debug, Default)]
pub struct Staged {
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub parameters: Vec<u8>,
}

impl Function {
    pub(super) fn new(
        module: &Module,
        instance: Arc<Instance>,
        symbol: &str,
    ) -> Result<Arc<Function>> {
        let (info, target) = instance.parsed.kernel(symbol).ok_or(Code::NOT_FOUND)?;
        let (info, symbol) = (info.clone(), CString::new(symbol).map_err(|_| Code::NOT_FOUND)?);
        Ok(Handle::create(|handle| Function {
            handle,
            module: module.handle,
            context_id: module.context_id,
            symbol,
            info,
            staged: Mutex::default(),
            target,
            instance,
            lowered: Mutex::default(),
            max_dynamic_shared: (-1).into(),
            carveout: (-1).into(),
        }))
    }

    /// The kernel as the CPU device runs it. If it cannot, that is reported once.
    pub fn lowered(&self) -> Result<Arc<cudrive_cpu::Kernel>> {
        let (stack_bytes, mut lowered) = (memory::machine().stack_bytes(), self.lowered.lock());
        lowered.take_if(|(made_for, _)| *made_for != stack_bytes);
        let lower = || {
            self.instance.loaded.kernel(self.info.symbol()).map_err(|error| {
                let Refusal { code, message } = error.into();
                Refusal::new(code, format!("`{}` cannot run: {message}", self.info.name())).report()
            })
        };
        lowered.get_or_insert_with(|| (stack_bytes, lower())).1.clone()
    }

    pub fn is_lowered(&self) -> bool {
        self.lowered.lock().is_some()
    }

    pub fn parameter_bytes(&self) -> usize {
        self.info.parameters().last().map_or(0, |last| last.offset() + last.size())
    }

    pub fn max_threads(&self) -> u32 {
        let required =
            self.info.required_block().map(|block| block.into_iter().fold(1, u32::saturating_mul));
        required
            .or(self.info.max_threads())
            .unwrap_or(u32::MAX)
            .min(attribute::MAX_THREADS_PER_BLOCK as u32)
    }

    /// The most dynamic shared memory that a launch may ask for, beside this much that is static.
    pub fn max_dynamic_shared(&self, static_bytes: usize) -> usize {
        let default =
            (attribute::MAX_SHARED_MEMORY_PER_BLOCK as usize).saturating_sub(static_bytes);
        usize::try_from(self.max_dynamic_shared.load(Relaxed)).unwrap_or(default)
    }

    pub fn attribute(&self, which: u32) -> Result<i32> {
        let lowered = self.lowered()?;
        Ok(match which {
            MAX_THREADS_PER_BLOCK => self.max_threads() as i32,
            SHARED_SIZE_BYTES => lowered.static_shared_bytes() as i32,
            CONST_SIZE_BYTES => self.instance.parsed.constant_bytes() as i32,
            LOCAL_SIZE_BYTES => lowered.local_bytes() as i32,
            NUM_REGS => REGISTERS,
            // CUB chooses its tuning by this, and must choose what the kernel was compiled with.
            PTX_VERSION => self.target as i32,
            BINARY_VERSION => (device::ARCH.major() * 10 + device::ARCH.minor()) as i32,
            MAX_DYNAMIC_SHARED_SIZE_BYTES => {
                self.max_dynamic_shared(lowered.static_shared_bytes()) as i32
            }
            PREFERRED_SHARED_MEMORY_CARVEOUT => self.carveout.load(Relaxed),
            CACHE_MODE_CA | CLUSTER_SIZE_MUST_BE_SET..=CLUSTER_SCHEDULING_POLICY_PREFERENCE => 0,
            _ => return Err(Code::INVALID_VALUE),
        })
    }

    pub fn set_attribute(&self, which: u32, value: i32) -> Result {
        match which {
            MAX_DYNAMIC_SHARED_SIZE_BYTES => {
                let most = attribute::MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
                    - self.attribute(SHARED_SIZE_BYTES)?;
                ensure((0..=most).contains(&value))
                    .map(|()| self.max_dynamic_shared.store(value, Relaxed))
            }
            PREFERRED_SHARED_MEMORY_CARVEOUT => {
                ensure((-1..=100).contains(&value)).map(|()| self.carveout.store(value, Relaxed))
            }
            // The device has no clusters.
            REQUIRED_CLUSTER_WIDTH..=CLUSTER_SCHEDULING_POLICY_PREFERENCE => ensure(value == 0),
            _ => Err(Code::INVALID_VALUE),
        }
    }

    /// How many blocks of this size a multiprocessor holds.
    pub fn occupancy(&self, threads: u32, dynamic_bytes: usize) -> Result<u32> {
        let static_bytes = self.lowered()?.static_shared_bytes();
        let calculator = Calculator::new(device::ARCH).map_err(|_| Code::UNKNOWN)?;
        let calculator =
            calculator.static_shared_bytes(static_bytes).dynamic_shared_bytes(dynamic_bytes);
        let occupancy = calculator.max_threads(self.max_threads()).occupancy(threads);
        let blocks = occupancy.map_err(|_| Code::INVALID_VALUE)?.blocks_per_multiprocessor();
        Ok(if dynamic_bytes <= self.max_dynamic_shared(static_bytes) { blocks } else { 0 })
    }
}
