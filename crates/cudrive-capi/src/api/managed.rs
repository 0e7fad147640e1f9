//! Hints about managed memory. They are checked and kept, and move nothing, since there is one memory.

use std::ops::Range;
use std::sync::Arc;

use crate::abi::constants::{advice, attach, location, range_attribute, special_device};
use crate::abi::structs::Location;
use crate::abi::{Code, Handle, In, Out, Result, Value, ensure, entry_points};
use crate::context::Context;
use crate::memory::{Advised, Allocation, table};
use crate::stream::Stream;

fn managed(address: u64, bytes: usize) -> Result<(Arc<Allocation>, Range<u64>)> {
    Context::current()?;
    let allocation =
        table::find(address).filter(|it| it.kind().is_managed()).ok_or(Code::INVALID_VALUE)?;
    ensure(bytes > 0 && bytes as u64 <= allocation.range().end - address)?;
    Ok((allocation, address..address + bytes as u64))
}

fn checked(place: Location) -> Result<(u32, i32)> {
    match place.kind {
        location::DEVICE => Code::INVALID_DEVICE.unless(place.id == 0).map(|()| (place.kind, 0)),
        location::HOST => Ok((place.kind, special_device::CPU)),
        location::HOST_NUMA => ensure(place.id == 0).map(|()| (place.kind, 0)),
        location::HOST_NUMA_CURRENT => Ok((location::HOST_NUMA, 0)),
        _ => Err(Code::INVALID_VALUE),
    }
}

fn place_of(device: i32) -> Location {
    Location {
        kind: if device == special_device::CPU { location::HOST } else { location::DEVICE },
        id: device,
    }
}

fn device_of((kind, id): (u32, i32)) -> i32 {
    match kind {
        location::NONE => special_device::INVALID,
        location::DEVICE => id,
        _ => special_device::CPU,
    }
}

/// The words of an attribute's value, as far as they say anything.
fn read(advised: &Advised, range: Range<u64>, which: u32) -> Result<Vec<i32>> {
    use range_attribute::*;
    let (preferred, prefetched) = (
        advised.preferred_place.common(range.clone()),
        advised.last_prefetch.common(range.clone()),
    );
    Ok(vec![match which {
        READ_MOSTLY => advised.is_read_mostly.common(range).into(),
        PREFERRED_LOCATION => device_of(preferred),
        PREFERRED_LOCATION_TYPE => preferred.0 as i32,
        PREFERRED_LOCATION_ID => preferred.1,
        LAST_PREFETCH_LOCATION => device_of(prefetched),
        LAST_PREFETCH_LOCATION_TYPE => prefetched.0 as i32,
        LAST_PREFETCH_LOCATION_ID => prefetched.1,
        ACCESSED_BY => {
            let users =
                [(0, &advised.device_accesses), (special_device::CPU, &advised.host_accesses)];
            return Ok(users
                .into_iter()
                .filter(|it| it.1.common(range.clone()))
                .map(|it| it.0)
                .collect());
        }
        _ => return Err(Code::INVALID_VALUE),
    }])
}

entry_points!(
    #[export(cuMemPrefetchAsync_v2, cudaMemPrefetchAsync; "_ptsz")]
    fn prefetch(
        address: u64,
        bytes: usize,
        to: Location,
        flags: u32,
        stream: Handle<Stream>,
    ) -> Result {
        Stream::named(stream).and(ensure(flags == 0))?;
        let (allocation, range) = managed(address, bytes)?;
        checked(to).map(|to| allocation.advised.lock().last_prefetch.set(range, to))
    }

    #[export(cuMemPrefetchAsync; "_ptsz")]
    fn prefetch_to_device(
        address: u64,
        bytes: usize,
        device: i32,
        stream: Handle<Stream>,
    ) -> Result {
        prefetch(address, bytes, place_of(device), 0, stream)
    }

    /// Each place is for the ranges from its index up to the next one's. What is discarded may hold
    /// anything afterwards, so it may as well keep its contents.
    #[export(
        cuMemPrefetchBatchAsync, cudaMemPrefetchBatchAsync, cuMemDiscardAndPrefetchBatchAsync,
        cudaMemDiscardAndPrefetchBatchAsync; "_ptsz"
    )]
    fn prefetch_batch(
        addresses: In<u64>,
        sizes: In<usize>,
        count: usize,
        places: In<Location>,
        firsts: In<usize>,
        place_count: usize,
        flags: u64,
        stream: Handle<Stream>,
    ) -> Result {
        let firsts = firsts.list(place_count)?;
        ensure(flags == 0 && firsts.first() == Some(&0) && firsts.is_sorted())?;
        (0..count).try_for_each(|index| {
            let place = places.at(firsts.partition_point(|&first| first <= index) - 1)?;
            prefetch(addresses.at(index)?, sizes.at(index)?, place, 0, stream)
        })
    }

    #[export(cuMemDiscardBatchAsync, cudaMemDiscardBatchAsync; "_ptsz")]
    fn discard_batch(
        addresses: In<u64>,
        sizes: In<usize>,
        count: usize,
        flags: u64,
        stream: Handle<Stream>,
    ) -> Result {
        Stream::named(stream).and(ensure(flags == 0))?;
        (0..count).try_for_each(|index| managed(addresses.at(index)?, sizes.at(index)?).map(drop))
    }

    #[export(cuMemAdvise_v2, cudaMemAdvise)]
    fn advise(address: u64, bytes: usize, which: u32, place: Location) -> Result {
        let (allocation, range) = managed(address, bytes)?;
        let advised = &mut *allocation.advised.lock();
        match which {
            advice::SET_READ_MOSTLY | advice::UNSET_READ_MOSTLY => {
                advised.is_read_mostly.set(range, which == advice::SET_READ_MOSTLY)
            }
            advice::SET_PREFERRED_LOCATION => advised.preferred_place.set(range, checked(place)?),
            advice::UNSET_PREFERRED_LOCATION => {
                advised.preferred_place.set(range, Default::default())
            }
            advice::SET_ACCESSED_BY | advice::UNSET_ACCESSED_BY => {
                let is_device = checked(place)?.0 == location::DEVICE;
                let accesses = if is_device {
                    &mut advised.device_accesses
                } else {
                    &mut advised.host_accesses
                };
                accesses.set(range, which == advice::SET_ACCESSED_BY);
            }
            _ => return Err(Code::INVALID_VALUE),
        }
        Ok(())
    }

    #[export(cuMemAdvise)]
    fn advise_for_device(address: u64, bytes: usize, which: u32, device: i32) -> Result {
        advise(address, bytes, which, place_of(device))
    }

    #[export(cuMemRangeGetAttribute, cudaMemRangeGetAttribute)]
    fn attribute(value: Value, size: usize, which: u32, address: u64, bytes: usize) -> Result {
        let (allocation, range) = managed(address, bytes)?;
        ensure(
            size == 4
                || (which == range_attribute::ACCESSED_BY && size > 0 && size.is_multiple_of(4)),
        )?;
        let (words, places): (_, Out<i32>) =
            (read(&allocation.advised.lock(), range, which)?, value.output());
        (0..size / 4).try_for_each(|at| {
            places.at(at).set(words.get(at).copied().unwrap_or(special_device::INVALID))
        })
    }

    #[export(cuMemRangeGetAttributes, cudaMemRangeGetAttributes)]
    fn attributes(
        values: In<Value>,
        sizes: In<usize>,
        which: In<u32>,
        count: usize,
        address: u64,
        bytes: usize,
    ) -> Result {
        (0..count).try_for_each(|at| {
            attribute(values.at(at)?, sizes.at(at)?, which.at(at)?, address, bytes)
        })
    }

    #[export(cuStreamAttachMemAsync, cudaStreamAttachMemAsync; "_ptsz")]
    fn attach_to(stream: Handle<Stream>, address: u64, bytes: usize, flags: u32) -> Result {
        Stream::named(stream)
            .and(ensure([attach::GLOBAL, attach::HOST, attach::SINGLE].contains(&flags)))?;
        let (allocation, _) = managed(address, 1)?;
        ensure(allocation.start == address && (bytes == 0 || bytes == allocation.bytes()))
    }
);
