//! Stream-ordered allocation, and its pools.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::allocation::is_freed_by_device;
use crate::abi::constants::pool_attribute::*;
use crate::abi::constants::{access, location, shared_handle};
use crate::abi::structs::{Access, Location, PoolProperties};
use crate::abi::{Code, Handle, In, Out, Result, Value, call, ensure, entry_points};
use crate::device;
use crate::memory::{Allocation, Kind, Pool, Usage, table};
use crate::stream::Stream;

fn allocate_in(address: Out<u64>, bytes: usize, pool: Arc<Pool>, stream: &Stream) -> Result {
    address.set_with(|| if bytes == 0 { Ok(0) } else { stream.allocate(pool.request(bytes)) })
}

/// What a graph's node may free. Its allocation need not have run yet.
pub(super) fn graph_memory(address: u64) -> Result<Arc<Allocation>> {
    table::find(address)
        .filter(|it| it.start == address && it.request.is_of_graph)
        .ok_or(Code::INVALID_VALUE)
}

fn kind_at(place: In<Location>, allocation: u32) -> Result<Kind> {
    device::ready()?;
    Pool::kind_at(place.get()?, allocation)
}

entry_points!(
    #[export(cuMemAllocAsync, cudaMallocAsync; "_ptsz")]
    fn allocate(address: Out<u64>, bytes: usize, stream: Handle<Stream>) -> Result {
        allocate_in(address, bytes, Pool::current_for(Kind::Device), &*Stream::named(stream)?)
    }

    #[export(cuMemAllocFromPoolAsync, cudaMallocFromPoolAsync; "_ptsz")]
    fn allocate_from(
        address: Out<u64>,
        bytes: usize,
        pool: Handle<Pool>,
        stream: Handle<Stream>,
    ) -> Result {
        allocate_in(address, bytes, pool.get()?, &*Stream::named(stream)?)
    }

    #[export(cuMemFreeAsync, cudaFreeAsync; "_ptsz")]
    fn free(address: u64, stream: Handle<Stream>) -> Result {
        let stream = Stream::named(stream)?;
        let find = |in_graph| {
            if in_graph {
                graph_memory(address)
            } else {
                table::to_free(address, is_freed_by_device)
            }
        };
        if address == 0 { Ok(()) } else { stream.free(find) }
    }

    #[export(cuMemPoolCreate, cudaMemPoolCreate)]
    fn create(pool: Out<Handle<Pool>>, properties: In<PoolProperties>) -> Result {
        device::ready()?;
        let PoolProperties { kind, handle_types, location, max_bytes, .. } = properties.get()?;
        if handle_types != shared_handle::NONE {
            return Err(call::lacks("a pool that other processes can share"));
        }
        pool.set_with(|| Ok(Pool::create(Pool::kind_at(location, kind)?, max_bytes, false).handle))
    }

    #[export(cuMemPoolDestroy, cudaMemPoolDestroy)]
    fn destroy(pool: Handle<Pool>) -> Result {
        pool.get()?.destroy()
    }

    #[export(cuDeviceGetDefaultMemPool, cudaDeviceGetDefaultMemPool)]
    fn device_default(pool: Out<Handle<Pool>>, ordinal: i32) -> Result {
        device::check(ordinal)?;
        pool.set(Pool::default_for(Kind::Device).handle)
    }

    #[export(cuDeviceGetMemPool, cudaDeviceGetMemPool)]
    fn device_current(pool: Out<Handle<Pool>>, ordinal: i32) -> Result {
        device::check(ordinal)?;
        pool.set(Pool::current_for(Kind::Device).handle)
    }

    #[export(cuDeviceSetMemPool, cudaDeviceSetMemPool)]
    fn set_device_current(ordinal: i32, pool: Handle<Pool>) -> Result {
        let pool = device::check(ordinal).and(pool.get())?;
        ensure(pool.kind == Kind::Device).map(|()| pool.make_current())
    }

    #[export(cuMemGetDefaultMemPool, cudaMemGetDefaultMemPool)]
    fn default_at(pool: Out<Handle<Pool>>, place: In<Location>, allocation: u32) -> Result {
        pool.set(Pool::default_for(kind_at(place, allocation)?).handle)
    }

    #[export(cuMemGetMemPool, cudaMemGetMemPool)]
    fn current_at(pool: Out<Handle<Pool>>, place: In<Location>, allocation: u32) -> Result {
        pool.set(Pool::current_for(kind_at(place, allocation)?).handle)
    }

    #[export(cuMemSetMemPool, cudaMemSetMemPool)]
    fn set_current_at(place: In<Location>, allocation: u32, pool: Handle<Pool>) -> Result {
        let pool = pool.get()?;
        ensure(pool.kind == kind_at(place, allocation)?).map(|()| pool.make_current())
    }

    /// A pool keeps nothing that is not in use.
    #[export(cuMemPoolTrimTo, cudaMemPoolTrimTo)]
    fn trim(pool: Handle<Pool>, _kept_bytes: usize) -> Result {
        pool.get().map(drop)
    }

    #[export(cuMemPoolGetAttribute, cudaMemPoolGetAttribute)]
    fn attribute(pool: Handle<Pool>, which: u32, value: Value) -> Result {
        let pool = pool.get()?;
        let option =
            || pool.options[(which - REUSE_FOLLOW_EVENT_DEPENDENCIES) as usize].load(Relaxed);
        value.output().set(match which {
            REUSE_FOLLOW_EVENT_DEPENDENCIES..=REUSE_ALLOW_INTERNAL_DEPENDENCIES => {
                return value.output().set(option() as u32);
            }
            RELEASE_THRESHOLD => option() as usize,
            RESERVED_MEM_CURRENT => Usage::reserved(pool.usage.current()),
            RESERVED_MEM_HIGH => Usage::reserved(pool.usage.highest()),
            USED_MEM_CURRENT => pool.usage.current(),
            USED_MEM_HIGH => pool.usage.highest(),
            _ => return Err(Code::INVALID_VALUE),
        })
    }

    #[export(cuMemPoolSetAttribute, cudaMemPoolSetAttribute)]
    fn set_attribute(pool: Handle<Pool>, which: u32, value: Value) -> Result {
        let pool = pool.get()?;
        let value: u64 = match which {
            REUSE_FOLLOW_EVENT_DEPENDENCIES..=REUSE_ALLOW_INTERNAL_DEPENDENCIES => {
                (value.input::<u32>().get()? != 0).into()
            }
            RELEASE_THRESHOLD => value.input().get()?,
            RESERVED_MEM_HIGH | USED_MEM_HIGH => {
                return ensure(value.input::<u64>().get()? == 0)
                    .map(|()| pool.usage.reset_highest());
            }
            _ => return Err(Code::INVALID_VALUE),
        };
        pool.options[(which - REUSE_FOLLOW_EVENT_DEPENDENCIES) as usize].store(value, Relaxed);
        Ok(())
    }

    /// The one device can always reach a pool's memory.
    #[export(cuMemPoolSetAccess, cudaMemPoolSetAccess)]
    fn set_access(pool: Handle<Pool>, accesses: In<Access>, count: usize) -> Result {
        pool.get()?;
        for Access { location: place, flags } in accesses.list(count)? {
            ensure(place.kind == location::DEVICE)?;
            Code::INVALID_DEVICE.unless(place.id == 0 && flags == access::READWRITE)?;
        }
        Ok(())
    }

    #[export(cuMemPoolGetAccess, cudaMemPoolGetAccess)]
    fn get_access(flags: Out<u32>, pool: Handle<Pool>, place: In<Location>) -> Result {
        let (pool, place) = (pool.get()?, place.get()?);
        let is_device = place.kind == location::DEVICE;
        ensure(!is_device || place.id == 0)?;
        flags.set(if is_device || pool.kind.is_host_accessible() {
            access::READWRITE
        } else {
            access::NONE
        })
    }
);
