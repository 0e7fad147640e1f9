//! What is known of an address.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::constants::pointer_attribute::*;
use crate::abi::constants::{access, memory_type, runtime_memory_type, special_device};
use crate::abi::structs::PointerAttributes;
use crate::abi::{Code, Handle, In, Out, Plain, Result, Value, ensure, entry_points};
use crate::context::{Context, stack};
use crate::device;
use crate::memory::{Allocation, Kind, mapping, table};

fn find(address: u64) -> Result<Option<Arc<Allocation>>> {
    device::ready()?;
    Ok(table::find(address).filter(|it| it.kind() != Kind::Array))
}

fn is_on_host(allocation: &Allocation) -> bool {
    matches!(allocation.kind(), Kind::Pinned | Kind::Registered)
}

/// An attribute's value, and whether it takes 8 bytes and not 4.
fn attribute(allocation: &Allocation, address: u64, which: u32) -> Result<(u64, bool)> {
    let (request, kind) = (&allocation.request, allocation.kind());
    let (wide, narrow) = (|value| Ok((value, true)), |value: u32| Ok((value.into(), false)));
    match which {
        CONTEXT if request.module.is_some() => wide(stack::top().0),
        CONTEXT => wide(
            Handle::<Context>::all()
                .iter()
                .find(|it| it.id == request.context)
                .map_or(0, |it| it.handle.0),
        ),
        MEMORY_TYPE => {
            narrow(if is_on_host(allocation) { memory_type::HOST } else { memory_type::DEVICE })
        }
        DEVICE_POINTER => wide(address),
        HOST_POINTER if kind.is_host_accessible() => wide(address),
        SYNC_MEMOPS => narrow((allocation.syncs_copies.load(Relaxed) || kind.is_managed()).into()),
        BUFFER_ID | MEMORY_BLOCK_ID => wide(allocation.id),
        IS_MANAGED => narrow(kind.is_managed().into()),
        IS_LEGACY_CUDA_IPC_CAPABLE => narrow((kind == Kind::Device && request.context != 0).into()),
        RANGE_START_ADDR | MAPPING_BASE_ADDR => wide(allocation.start),
        RANGE_SIZE | MAPPING_SIZE => wide(allocation.bytes() as u64),
        MAPPED => narrow(1),
        ACCESS_FLAGS => narrow(mapping::access_at(address).unwrap_or(access::READWRITE)),
        MEMPOOL_HANDLE => wide(request.pool.as_ref().map_or(0, |pool| pool.handle.0)),
        DEVICE_ORDINAL
        | IS_GPU_DIRECT_RDMA_CAPABLE
        | IS_HW_DECOMPRESS_CAPABLE
        | ALLOWED_HANDLE_TYPES => narrow(0),
        _ => Err(Code::INVALID_VALUE),
    }
}

/// What a query of several attributes gives where there is no answer.
fn default(which: u32, address: u64) -> Result<(u64, bool)> {
    ensure((CONTEXT..=IS_HW_DECOMPRESS_CAPABLE).contains(&which))?;
    Ok(match which {
        HOST_POINTER if !crate::memory::is_device_address(address) => (address, true),
        DEVICE_ORDINAL => (special_device::INVALID as u64, false),
        CONTEXT | DEVICE_POINTER | HOST_POINTER | BUFFER_ID | MEMORY_BLOCK_ID | MEMPOOL_HANDLE => {
            (0, true)
        }
        RANGE_START_ADDR | RANGE_SIZE | MAPPING_BASE_ADDR | MAPPING_SIZE => (0, true),
        _ => (0, false),
    })
}

fn write(place: Value, (value, is_wide): (u64, bool)) -> Result {
    if is_wide { place.output().set(value) } else { place.output().set(value as u32) }
}

entry_points!(
    #[export(cuPointerGetAttribute)]
    fn get(place: Value, which: u32, address: u64) -> Result {
        write(place, attribute(&*find(address)?.ok_or(Code::INVALID_VALUE)?, address, which)?)
    }

    #[export(cuPointerGetAttributes)]
    fn get_several(count: u32, which: In<u32>, places: In<Value>, address: u64) -> Result {
        let allocation = find(address)?;
        for (index, which) in which.list(count as usize)?.into_iter().enumerate() {
            let known = allocation.as_ref().and_then(|it| attribute(it, address, which).ok());
            write(places.at(index)?, known.map_or_else(|| default(which, address), Ok)?)?;
        }
        Ok(())
    }

    #[export(cuPointerSetAttribute)]
    fn set(value: Value, which: u32, address: u64) -> Result {
        let allocation =
            find(address)?.filter(|_| which == SYNC_MEMOPS).ok_or(Code::INVALID_VALUE)?;
        value.input::<u32>().get().map(|value| allocation.syncs_copies.store(value != 0, Relaxed))
    }

    #[export(cuMemGetAddressRange_v2)]
    fn range(start: Out<u64>, bytes: Out<usize>, address: u64) -> Result {
        Context::current()?;
        let allocation = find(address)?.ok_or(Code::NOT_FOUND)?;
        start.offer(allocation.start);
        bytes.offer(allocation.bytes());
        Ok(())
    }

    #[export(cudaPointerGetAttributes)]
    fn runtime_attributes(attributes: Out<PointerAttributes>, address: u64) -> Result {
        let (kind, device_pointer, host_pointer) = match find(address)? {
            None => (runtime_memory_type::UNREGISTERED, 0, address),
            Some(it) if it.kind().is_managed() => (runtime_memory_type::MANAGED, address, address),
            Some(it) if is_on_host(&it) => (runtime_memory_type::HOST, address, address),
            Some(_) => (runtime_memory_type::DEVICE, address, 0),
        };
        let device = if device_pointer == 0 { special_device::INVALID } else { 0 };
        attributes.set(PointerAttributes {
            kind,
            device,
            device_pointer,
            host_pointer,
            ..Plain::zeroed()
        })
    }
);
