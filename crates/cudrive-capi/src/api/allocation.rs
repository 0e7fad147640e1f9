//! Allocating and freeing device, managed and pinned memory, registering the host's, and sharing with other processes.

use std::sync::Arc;

use crate::abi::constants::{attach, host_flag, register_flag};
use crate::abi::structs::{Extent, IpcHandle, PitchedPointer};
use crate::abi::{Code, Out, Plain, Pointer, Result, call, ensure, entry_points};
use crate::context::Context;
use crate::device::attribute::TEXTURE_ALIGNMENT;
use crate::memory::{self, Allocation, Kind, Request, ipc, table};
use crate::stream::capture;

/// The current context, for a call that a graph could not repeat.
pub(super) fn context_outside_capture() -> Result<Arc<Context>> {
    let context = Context::current()?;
    capture::forbid_unsafe_call().map(|()| context)
}

/// Frees memory once all work has ended, as CUDA does. It gives the fault of any that it waited for.
pub(super) fn free_when_idle(context: &Context, allocation: &Allocation) -> Result {
    Context::drain_all()?;
    context.notice()?;
    allocation.give_up().map(|()| allocation.close())
}

/// What `cudaFree` and `cudaFreeAsync` take.
pub(super) fn is_freed_by_device(allocation: &Allocation) -> bool {
    matches!(allocation.kind(), Kind::Device | Kind::Managed)
        || allocation.request.pool.is_some()
        || allocation.request.is_of_graph
}

/// The driver refuses a size of 0, where the runtime gives null.
fn allocate(address: Out<u64>, kind: Kind, bytes: usize, flags: u32) -> Result {
    let context = context_outside_capture()?;
    if bytes == 0 {
        return ensure(call::is_runtime() || kind == Kind::Pinned).and_then(|()| address.set(0));
    }
    address.set_with(|| {
        Ok(Request { flags, ..Request::new(kind, bytes, context.id) }.allocate()?.start)
    })
}

fn host_allocation(address: u64) -> Result<Arc<Allocation>> {
    Context::current()?;
    table::find(address).filter(|it| it.kind().is_host_accessible()).ok_or(Code::INVALID_VALUE)
}

entry_points!(
    #[export(cuMemGetInfo_v2, cudaMemGetInfo)]
    fn information(free: Out<usize>, total: Out<usize>) -> Result {
        Context::current()?;
        let bytes = memory::free_and_total();
        free.offer(bytes.0);
        total.offer(bytes.1);
        Ok(())
    }

    #[export(cuMemAlloc_v2, cudaMalloc)]
    fn allocate_on_device(address: Out<u64>, bytes: usize) -> Result {
        allocate(address, Kind::Device, bytes, 0)
    }

    #[export(cudaMallocPitch)]
    fn allocate_rows(address: Out<u64>, pitch: Out<usize>, width: usize, height: usize) -> Result {
        let row = width
            .checked_next_multiple_of(TEXTURE_ALIGNMENT as usize)
            .ok_or(Code::OUT_OF_MEMORY)?;
        pitch.set(row)?;
        allocate(address, Kind::Device, row.saturating_mul(height), 0)
    }

    #[export(cuMemAllocPitch_v2)]
    fn allocate_rows_of(
        address: Out<u64>,
        pitch: Out<usize>,
        width: usize,
        height: usize,
        element_bytes: u32,
    ) -> Result {
        ensure(matches!(element_bytes, 4 | 8 | 16))?;
        allocate_rows(address, pitch, width, height)
    }

    #[export(cudaMalloc3D)]
    fn allocate_slices(allocated: Out<PitchedPointer>, extent: Extent) -> Result {
        let Extent { width, height, depth } = extent;
        allocated.set(PitchedPointer { width, height, ..Plain::zeroed() })?;
        // The address and the pitch are the struct's first two words.
        let words = allocated.cast::<u64>();
        allocate_rows(words, words.at(1).cast(), width, height.saturating_mul(depth))
    }

    #[export(cuMemAllocManaged, cudaMallocManaged)]
    fn allocate_managed(address: Out<u64>, bytes: usize, flags: u32) -> Result {
        ensure(flags == attach::GLOBAL || flags == attach::HOST)?;
        allocate(address, Kind::Managed, bytes, 0)
    }

    #[export(cuMemHostAlloc, cudaHostAlloc)]
    fn allocate_pinned_with(address: Out<u64>, bytes: usize, flags: u32) -> Result {
        ensure(
            flags & !(host_flag::PORTABLE | host_flag::DEVICEMAP | host_flag::WRITECOMBINED) == 0,
        )?;
        allocate(address, Kind::Pinned, bytes, flags)
    }

    #[export(cuMemAllocHost_v2, cudaMallocHost)]
    fn allocate_pinned(address: Out<u64>, bytes: usize) -> Result {
        allocate(address, Kind::Pinned, bytes, 0)
    }

    #[export(cuMemFree_v2, cudaFree)]
    fn free(address: u64) -> Result {
        let context = context_outside_capture()?;
        if address == 0 {
            Ok(())
        } else {
            free_when_idle(&context, &*table::to_free(address, is_freed_by_device)?)
        }
    }

    #[export(cuMemFreeHost, cudaFreeHost)]
    fn free_pinned(address: u64) -> Result {
        let (context, is_pinned) =
            (context_outside_capture()?, |it: &Allocation| it.kind() == Kind::Pinned);
        if address == 0 {
            Ok(())
        } else {
            free_when_idle(&context, &*table::to_free(address, is_pinned)?)
        }
    }

    #[export(cuMemHostRegister, cuMemHostRegister_v2, cudaHostRegister)]
    fn register(start: Pointer, bytes: usize, flags: u32) -> Result {
        let context = context_outside_capture()?;
        if flags & (register_flag::IOMEMORY | register_flag::READ_ONLY) != 0 {
            return Err(call::lacks("registering read-only or I/O memory"));
        }
        ensure(flags & !(host_flag::PORTABLE | host_flag::DEVICEMAP) == 0)?;
        Request { flags, ..Request::new(Kind::Registered, bytes, context.id) }
            .register(start)
            .map(drop)
    }

    /// The memory is given back even after a fault, since the program may free it next.
    #[export(cuMemHostUnregister, cudaHostUnregister)]
    fn unregister(start: u64) -> Result {
        let context = Context::current_even_if_lost()?;
        capture::forbid_unsafe_call()?;
        ensure(start != 0)?;
        let found = table::find(start).filter(|it| it.kind() == Kind::Registered);
        let allocation = found.ok_or(Code::HOST_MEMORY_NOT_REGISTERED)?;
        ensure(allocation.start == start)?;
        Context::drain_all()?;
        allocation.free();
        // Another thread's kernel may have started meanwhile, and can reach the memory until it ends.
        Context::drain_all()?;
        context.notice()
    }

    #[export(cuMemHostGetDevicePointer_v2, cudaHostGetDevicePointer)]
    fn device_pointer(address: Out<u64>, host: u64, flags: u32) -> Result {
        host_allocation(host).and(ensure(flags == 0))?;
        address.set(host)
    }

    #[export(cuMemHostGetFlags, cudaHostGetFlags)]
    fn host_flags(flags: Out<u32>, host: u64) -> Result {
        flags.set(host_allocation(host)?.request.flags | host_flag::DEVICEMAP)
    }

    #[export(cuIpcGetMemHandle, cudaIpcGetMemHandle)]
    fn export(handle: Out<IpcHandle>, address: u64) -> Result {
        Context::current()?.synchronize()?;
        handle.set_with(|| {
            Ok(IpcHandle {
                bytes: ipc::export(&*table::find(address).ok_or(Code::INVALID_VALUE)?)?,
            })
        })
    }

    #[export(cuIpcOpenMemHandle, cuIpcOpenMemHandle_v2, cudaIpcOpenMemHandle)]
    fn import(address: Out<u64>, handle: IpcHandle, flags: u32) -> Result {
        let context = Context::current()?;
        ensure(flags <= 1)?;
        address.set_with(|| ipc::open(handle.bytes, context.id))
    }

    #[export(cuIpcCloseMemHandle, cudaIpcCloseMemHandle)]
    fn close_import(address: u64) -> Result {
        Context::current()?.synchronize()?;
        ipc::close(address)
    }
);
