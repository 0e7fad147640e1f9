//! Queries and settings of kernels, and their occupancy.
//!
//! A kernel is named by a function's handle, a library's kernel's, or in the runtime a host address.

use std::sync::Arc;

use cudrive_cpu::MULTIPROCESSORS;

use crate::abi::constants::function_attribute::*;
use crate::abi::constants::{bank_size, cache_preference};
use crate::abi::structs::FunctionAttributes;
use crate::abi::{Code, Handle, Out, Plain, Result, Text, ensure, entry_points};
use crate::code::{Function, Kernel, Library, Module, registry};
use crate::context::Context;
use crate::device;

/// Gives the dynamic shared memory that a block of some size needs.
type SharedBytes = Option<extern "C" fn(i32) -> usize>;

const WARP: u32 = device::attribute::WARP_SIZE as u32;

pub(super) fn named(function: u64) -> Result<Arc<Function>> {
    registry::function(function, &*Context::current()?)
}

/// A kernel's queries need no current context, so the primary one serves if there is none.
fn context_for(ordinal: i32) -> Result<Arc<Context>> {
    device::check(ordinal)?;
    Context::current().or_else(|_| crate::context::primary::start())
}

fn give_parameter(
    function: &cudrive_program::KernelInfo,
    index: usize,
    offset: Out<usize>,
    bytes: Out<usize>,
) -> Result {
    let parameter = function.parameters().get(index).ok_or(Code::INVALID_VALUE)?;
    bytes.offer(parameter.size());
    offset.set(parameter.offset())
}

fn threads(count: i32) -> Result<u32> {
    count.try_into().map_err(|_| Code::INVALID_VALUE)
}

entry_points!(
    #[export(cuFuncGetAttribute)]
    fn attribute(value: Out<i32>, which: u32, function: u64) -> Result {
        value.set(named(function)?.attribute(which)?)
    }

    #[export(cudaFuncGetAttributes)]
    fn attributes(attributes: Out<FunctionAttributes>, function: u64) -> Result {
        let function = named(function)?;
        let get = |which| function.attribute(which);
        attributes.set(FunctionAttributes {
            shared_bytes: get(SHARED_SIZE_BYTES)? as usize,
            constant_bytes: get(CONST_SIZE_BYTES)? as usize,
            local_bytes: get(LOCAL_SIZE_BYTES)? as usize,
            max_threads: get(MAX_THREADS_PER_BLOCK)?,
            registers: get(NUM_REGS)?,
            ptx_version: get(PTX_VERSION)?,
            binary_version: get(BINARY_VERSION)?,
            max_dynamic_shared_bytes: get(MAX_DYNAMIC_SHARED_SIZE_BYTES)?,
            carveout: get(PREFERRED_SHARED_MEMORY_CARVEOUT)?,
            ..Plain::zeroed()
        })
    }

    #[export(cuFuncSetAttribute, cudaFuncSetAttribute)]
    fn set_attribute(function: u64, which: u32, value: i32) -> Result {
        named(function)?.set_attribute(which, value)
    }

    #[export(cuFuncSetCacheConfig, cudaFuncSetCacheConfig)]
    fn set_cache(function: u64, preference: u32) -> Result {
        named(function).and(ensure(preference <= cache_preference::EQUAL))
    }

    #[export(cuFuncSetSharedMemConfig, cudaFuncSetSharedMemConfig)]
    fn set_banks(function: u64, size: u32) -> Result {
        named(function).and(ensure(size <= bank_size::EIGHT_BYTE_BANK_SIZE))
    }

    #[export(cuFuncGetModule)]
    fn module(module: Out<Handle<Module>>, function: Handle<Function>) -> Result {
        module.set(function.get()?.module)
    }

    #[export(cuFuncGetName, cudaFuncGetName)]
    fn name(name: Out<Text>, function: u64) -> Result {
        name.set(Text::lend(&named(function)?.symbol))
    }

    #[export(cuFuncGetParamInfo, cudaFuncGetParamInfo)]
    fn parameter(function: u64, index: usize, offset: Out<usize>, bytes: Out<usize>) -> Result {
        give_parameter(&named(function)?.info, index, offset, bytes)
    }

    #[export(cuFuncIsLoaded)]
    fn is_loaded(is_loaded: Out<u32>, function: Handle<Function>) -> Result {
        is_loaded.set(function.get()?.is_lowered().into())
    }

    #[export(cuFuncLoad)]
    fn load(function: Handle<Function>) -> Result {
        function.get()?.lowered().map(drop)
    }

    #[export(cuKernelGetFunction, cudaGetFuncBySymbol)]
    fn function_of(function: Out<Handle<Function>>, kernel: u64) -> Result {
        function.set(named(kernel)?.handle)
    }

    #[export(cudaGetKernel, __cudaGetKernel)]
    fn kernel_of(kernel: Out<Handle<Kernel>>, stub: u64) -> Result {
        kernel.set(registry::kernel(stub).ok_or(Code::INVALID_DEVICE_FUNCTION)?.handle)
    }

    #[export(cuKernelGetLibrary)]
    fn library(library: Out<Handle<Library>>, kernel: Handle<Kernel>) -> Result {
        library.set(kernel.get()?.library)
    }

    #[export(cuKernelGetName)]
    fn kernel_name(name: Out<Text>, kernel: Handle<Kernel>) -> Result {
        name.set(Text::lend(&kernel.get()?.symbol))
    }

    #[export(cuKernelGetParamInfo)]
    fn kernel_parameter(
        kernel: Handle<Kernel>,
        index: usize,
        offset: Out<usize>,
        bytes: Out<usize>,
    ) -> Result {
        let kernel = kernel.get()?;
        let parsed = kernel.library.get()?.parsed()?;
        give_parameter(
            parsed.kernel(&kernel.symbol.to_string_lossy()).ok_or(Code::NOT_FOUND)?.0,
            index,
            offset,
            bytes,
        )
    }

    #[export(cuKernelGetAttribute)]
    fn kernel_attribute(
        value: Out<i32>,
        which: u32,
        kernel: Handle<Kernel>,
        ordinal: i32,
    ) -> Result {
        value.set(kernel.get()?.function(&*context_for(ordinal)?)?.attribute(which)?)
    }

    #[export(cuKernelSetAttribute)]
    fn set_kernel_attribute(
        which: u32,
        value: i32,
        kernel: Handle<Kernel>,
        ordinal: i32,
    ) -> Result {
        kernel.get()?.set_attribute(&*context_for(ordinal)?, which, value)
    }

    #[export(cudaKernelSetAttributeForDevice)]
    fn set_attribute_for_device(
        kernel: Handle<Kernel>,
        which: u32,
        value: i32,
        ordinal: i32,
    ) -> Result {
        set_kernel_attribute(which, value, kernel, ordinal)
    }

    #[export(cuKernelSetCacheConfig)]
    fn set_kernel_cache(kernel: Handle<Kernel>, preference: u32, ordinal: i32) -> Result {
        device::check(ordinal).and(kernel.get()).and(ensure(preference <= cache_preference::EQUAL))
    }

    #[export(
        cuOccupancyMaxActiveBlocksPerMultiprocessor,
        cudaOccupancyMaxActiveBlocksPerMultiprocessor
    )]
    fn occupancy(blocks: Out<i32>, function: u64, block: i32, shared_bytes: usize) -> Result {
        blocks.set(named(function)?.occupancy(threads(block)?, shared_bytes)? as i32)
    }

    #[export(
        cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
        cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    )]
    fn occupancy_with_flags(
        blocks: Out<i32>,
        function: u64,
        block: i32,
        shared_bytes: usize,
        flags: u32,
    ) -> Result {
        ensure(flags <= 1)?;
        occupancy(blocks, function, block, shared_bytes)
    }

    /// The block size that keeps the most threads running, and among equals the largest.
    #[export(cuOccupancyMaxPotentialBlockSize)]
    fn best_block(
        grid: Out<i32>,
        block: Out<i32>,
        function: u64,
        shared_for: SharedBytes,
        shared_bytes: usize,
        limit: i32,
    ) -> Result {
        let function = named(function)?;
        let most = Some(threads(limit)?)
            .filter(|&it| it > 0)
            .unwrap_or(u32::MAX)
            .min(function.max_threads());
        let (mut best_blocks, mut best_size) = (0, 0);
        for size in (1..=most.div_ceil(WARP)).rev().map(|warps| most.min(warps * WARP)) {
            let blocks =
                function.occupancy(size, shared_for.map_or(shared_bytes, |it| it(size as i32)))?;
            if blocks * size > best_blocks * best_size {
                (best_blocks, best_size) = (blocks, size);
            }
        }
        grid.set((best_blocks * MULTIPROCESSORS) as i32)?;
        block.set(best_size as i32)
    }

    #[export(cuOccupancyMaxPotentialBlockSizeWithFlags)]
    fn best_block_with_flags(
        grid: Out<i32>,
        block: Out<i32>,
        function: u64,
        shared_for: SharedBytes,
        shared_bytes: usize,
        limit: i32,
        flags: u32,
    ) -> Result {
        ensure(flags <= 1)?;
        best_block(grid, block, function, shared_for, shared_bytes, limit)
    }

    #[export(cuOccupancyAvailableDynamicSMemPerBlock, cudaOccupancyAvailableDynamicSMemPerBlock)]
    fn available_shared_bytes(bytes: Out<usize>, function: u64, blocks: i32, block: i32) -> Result {
        let (function, blocks, block) = (named(function)?, threads(blocks)?, threads(block)?);
        ensure(blocks > 0 && function.occupancy(block, 0)? >= blocks)?;
        let (mut fits, mut too_much) =
            (0, function.attribute(MAX_DYNAMIC_SHARED_SIZE_BYTES)? as usize + 1);
        while too_much - fits > 1 {
            let middle = fits.midpoint(too_much);
            if function.occupancy(block, middle)? >= blocks {
                fits = middle
            } else {
                too_much = middle
            }
        }
        bytes.set(fits)
    }
);
