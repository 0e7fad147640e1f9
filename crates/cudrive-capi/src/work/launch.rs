//! Launches: checking one against its kernel, packing its parameters, and giving its fault CUDA's code.

use std::sync::Arc;

use cudrive_cpu::{FaultKind, MULTIPROCESSORS};
use smallvec::{SmallVec, smallvec};

use super::fault;
use crate::abi::constants::{launch_attribute, launch_extra};
use crate::abi::structs::{AttributeValue, LaunchAttribute};
use crate::abi::{Bytes, Code, In, Plain, Result, Value, call, ensure};
use crate::code::Function;
use crate::context::Context;
use crate::device::attribute::*;
use crate::{memory, report};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: usize,
}

/// A launch's parameters, as a program gives them.
#[derive(Clone, Copy)]
pub enum Arguments<'a> {
    /// A pointer to each, or else a list of options that names one buffer with all.
    Pointers {
        each: In<Bytes>,
        extra: In<Value>,
    },
    Packed(&'a [u8]),
}

/// The attributes that were set on a launch, a kernel node or a stream. Most are hints, and are only kept.
#[derive(Clone, Default)]
pub struct Attributes(Vec<LaunchAttribute>);

#[derive(Clone)]
pub struct Launch {
    pub function: Arc<Function>,
    /// The handle or the address by which the program named the kernel.
    pub named_by: u64,
    pub shape: Shape,
    pub parameters: SmallVec<[u8; 128]>,
    pub attributes: Attributes,
    kernel: Arc<cudrive_cpu::Kernel>,
}

impl Attributes {
    pub fn cooperative() -> Attributes {
        Attributes(vec![LaunchAttribute {
            id: launch_attribute::COOPERATIVE,
            value: AttributeValue::of(1_i32),
        }])
    }

    pub fn of(list: In<LaunchAttribute>, count: u32) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        list.list(count as usize)?
            .into_iter()
            .try_for_each(|it| attributes.set(it.id, it.value))?;
        Ok(attributes)
    }

    pub fn get(&self, id: u32) -> AttributeValue {
        self.0.iter().find(|it| it.id == id).map_or(AttributeValue::zeroed(), |it| it.value)
    }

    pub fn set(&mut self, id: u32, value: AttributeValue) -> Result {
        ensure(id <= launch_attribute::NVLINK_UTIL_CENTRIC_SCHEDULING)?;
        match id {
            launch_attribute::CLUSTER_DIMENSION
                if value.member::<[u32; 3]>().iter().any(|&it| it > 1) =>
            {
                call::lacks("a launch of clusters");
                return Err(Code::INVALID_CLUSTER_SIZE);
            }
            launch_attribute::DEVICE_UPDATABLE_KERNEL_NODE if value.member::<i32>() != 0 => {
                return Err(call::lacks("updating a graph from a kernel"));
            }
            _ => {}
        }
        self.0.retain(|it| it.id != id);
        self.0.push(LaunchAttribute { id, value });
        Ok(())
    }

    pub fn is_cooperative(&self) -> bool {
        !self.0.is_empty() && self.get(launch_attribute::COOPERATIVE).member::<i32>() != 0
    }

    /// The handles of the events that the launch records. Here that happens when its kernel has ended.
    pub fn events(&self) -> impl Iterator<Item = u64> {
        let ids = [launch_attribute::PROGRAMMATIC_EVENT, launch_attribute::LAUNCH_COMPLETION_EVENT];
        self.0.iter().filter(move |it| ids.contains(&it.id)).map(|it| it.value.member())
    }
}

impl Arguments<'_> {
    pub fn each(each: In<Bytes>) -> Self {
        Arguments::Pointers { each, extra: In::NULL }
    }

    fn pack(self, function: &Function) -> Result<SmallVec<[u8; 128]>> {
        let mut packed = smallvec![0; function.parameter_bytes()];
        match self {
            Arguments::Pointers { each, extra } if extra.is_null() => {
                for (index, parameter) in function.info.parameters().iter().enumerate() {
                    let (offset, size) = (parameter.offset(), parameter.size());
                    packed[offset..offset + size].copy_from_slice(each.at(index)?.first(size)?);
                }
            }
            Arguments::Pointers { each, extra } => {
                ensure(each.is_null())?;
                let (buffer, bytes) = read_extra(extra)?;
                let buffer = buffer.as_ref().filter(|_| bytes > 0);
                return Arguments::Packed(buffer.map_or(Ok(&[][..]), |it| it.first(bytes))?)
                    .pack(function);
            }
            // A short buffer leaves zeros.
            Arguments::Packed(given) => {
                let start = packed.get_mut(..given.len()).ok_or(Code::LAUNCH_OUT_OF_RESOURCES)?;
                start.copy_from_slice(given);
            }
        }
        Ok(packed)
    }
}

/// The buffer of parameters that a list of options names, and its size.
fn read_extra(extra: In<Value>) -> Result<(Option<Bytes>, usize)> {
    let (mut buffer, mut bytes) = (None, 0);
    for index in (0..).step_by(2) {
        match extra.at(index)?.address() {
            launch_extra::END_AS_INT => break,
            launch_extra::BUFFER_POINTER_AS_INT => buffer = Some(extra.at(index + 1)?.bytes()),
            launch_extra::BUFFER_SIZE_AS_INT => bytes = extra.at(index + 1)?.input().get()?,
            _ => return Err(Code::INVALID_VALUE),
        }
    }
    Ok((buffer, bytes))
}

impl Launch {
    pub fn new(
        context: &Context,
        named_by: u64,
        shape: Shape,
        arguments: Arguments<'_>,
        attributes: Attributes,
    ) -> Result<Launch> {
        let function = crate::code::registry::function(named_by, context)?;
        let (kernel, parameters) = (function.lowered()?, arguments.pack(&function)?);
        let launch = Launch { function, named_by, shape, parameters, attributes, kernel };
        launch.check().map(|()| launch)
    }

    /// A refusal is explained, since `<<<...>>>` gives a program no error unless it asks. Under checking
    /// it is a bug, unless the grid is empty, as a correct program's is when it has no data.
    pub fn check(&self) -> Result {
        let (Shape { grid, block, shared_bytes }, function) = (self.shape, &self.function);
        let refuse = |code, why: String| {
            let message = format!("`{}` was not launched: {why}", function.info.name());
            if crate::memory::machine().checks() && !grid.contains(&0) {
                report::bug(format_args!("{message}\n  it was asked for {}", call::site().place()));
            } else {
                report::warn_once(message);
            }
            Err(code)
        };
        let within = |sizes: [u32; 3], most: [i32; 3]| {
            (0..3).all(|axis| (1..=most[axis] as u32).contains(&sizes[axis]))
        };
        let product =
            |sizes: [u32; 3]| sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        let most_grid = [MAX_GRID_DIM_X, MAX_GRID_DIM_Y, MAX_GRID_DIM_Z];
        let most_block = [MAX_BLOCK_DIM_X, MAX_BLOCK_DIM_Y, MAX_BLOCK_DIM_Z];
        let most_shared = function.max_dynamic_shared(self.kernel.static_shared_bytes());
        if !within(grid, most_grid) {
            refuse(
                Code::INVALID_VALUE,
                format!("its grid is {grid:?}, and may be from 1 to {most_grid:?}"),
            )
        } else if !within(block, most_block) || product(block) > MAX_THREADS_PER_BLOCK as u64 {
            let limit = format!("1 to {MAX_THREADS_PER_BLOCK} threads, within {most_block:?}");
            refuse(Code::INVALID_VALUE, format!("its blocks are {block:?}, and may have {limit}"))
        } else if let Some(required) = function.info.required_block().filter(|&it| it != block) {
            refuse(
                Code::INVALID_VALUE,
                format!("its blocks are {block:?}, and must be {required:?}"),
            )
        } else if product(block) > function.max_threads().into() {
            let most = function.max_threads();
            refuse(
                Code::INVALID_VALUE,
                format!("its blocks are {block:?}, and its launch bounds allow {most} threads"),
            )
        } else if shared_bytes > most_shared {
            let why = format!(
                "it asks for {shared_bytes} bytes of dynamic shared memory, and may have {most_shared}"
            );
            refuse(
                Code::INVALID_VALUE,
                why + "\n  cudaFuncAttributeMaxDynamicSharedMemorySize raises that limit",
            )
        } else if self.attributes.is_cooperative() {
            let resident =
                function.occupancy(product(block) as u32, shared_bytes)? * MULTIPROCESSORS;
            if product(grid) <= resident.into() {
                return Ok(());
            }
            let why = format!(
                "it is cooperative with {} blocks, and {resident} fit at once",
                product(grid)
            );
            refuse(Code::COOPERATIVE_LAUNCH_TOO_LARGE, why)
        } else {
            Ok(())
        }
    }

    /// The kernel may touch whatever is allocated as it starts.
    pub(super) fn run(&self, context: &Context) {
        let launch = cudrive_cpu::Launch {
            grid: self.shape.grid,
            block: self.shape.block,
            shared_bytes: self.shape.shared_bytes as u32,
            cooperative: self.attributes.is_cooperative(),
            params: &self.parameters,
            buffers: &[],
            exports: &[],
            timeout: context.settings.timeout,
            stop: context.health.stop_flag(),
            name: self.function.info.name(),
        };
        let Err(error) = self.kernel.run(&memory::machine().snapshot(), &launch) else { return };
        let code = match error.kind() {
            FaultKind::Interrupted => return,
            FaultKind::OutOfBounds
            | FaultKind::InPadding
            | FaultKind::FreedMemory
            | FaultKind::NullPointer
            | FaultKind::ReadOnly
            | FaultKind::StackOverflow => Code::ILLEGAL_ADDRESS,
            FaultKind::Misaligned => Code::MISALIGNED_ADDRESS,
            FaultKind::Assertion => Code::ASSERT,
            FaultKind::IllegalOperation => Code::ILLEGAL_INSTRUCTION,
            FaultKind::Timeout | FaultKind::Deadlock => Code::LAUNCH_TIMEOUT,
            FaultKind::OutOfMemory => Code::LAUNCH_OUT_OF_RESOURCES,
            _ => Code::LAUNCH_FAILED,
        };
        let is_missed_by_gpus = matches!(
            error.kind(),
            FaultKind::InPadding | FaultKind::Race | FaultKind::Uninitialized
        );
        if is_missed_by_gpus && context.settings.allows_faults {
            report::bug(error);
            context.health.fail_once(code);
        } else {
            fault(context, code, error);
        }
    }
}
