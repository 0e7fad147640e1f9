//! Virtual memory management.

use std::fs::File;
use std::os::fd::{BorrowedFd, IntoRawFd};

use crate::abi::constants::{allocation_type, location, shared_handle};
use crate::abi::structs::{Access, Location, PhysicalProperties};
use crate::abi::{Code, Handle, In, Out, Plain, Result, Value, call, ensure, entry_points};
use crate::context::Context;
use crate::device;
use crate::memory::LARGE_PAGE;
use crate::memory::mapping::{self, Physical};

fn check_place(place: Location) -> Result {
    if place.kind != location::DEVICE {
        ensure(place.kind != location::NONE)?;
        return Err(call::lacks("virtual memory management of the host's memory"));
    }
    device::check(place.id)
}

fn checked(properties: In<PhysicalProperties>) -> Result<PhysicalProperties> {
    let properties = properties.get()?;
    check_place(properties.location)?;
    ensure(properties.kind == allocation_type::PINNED)?;
    Code::NOT_SUPPORTED
        .unless(properties.handle_types <= shared_handle::POSIX_FILE_DESCRIPTOR)
        .map(|()| properties)
}

entry_points!(
    #[export(cuMemGetAllocationGranularity)]
    fn granularity(bytes: Out<usize>, properties: In<PhysicalProperties>, option: u32) -> Result {
        checked(properties).and(ensure(option <= 1))?;
        bytes.set(LARGE_PAGE)
    }

    #[export(cuMemAddressReserve)]
    fn reserve(address: Out<u64>, bytes: usize, align: usize, hint: u64, flags: u64) -> Result {
        device::ready().and(ensure(flags == 0))?;
        address.set_with(|| mapping::reserve(bytes, align, hint))
    }

    #[export(cuMemAddressFree)]
    fn unreserve(address: u64, bytes: usize) -> Result {
        device::ready()?;
        mapping::unreserve(address, bytes)
    }

    /// Compression is only a hint.
    #[export(cuMemCreate)]
    fn create(
        physical: Out<Handle<Physical>>,
        bytes: usize,
        properties: In<PhysicalProperties>,
        flags: u64,
    ) -> Result {
        let properties = checked(properties)?;
        ensure(flags == 0)?;
        physical.set_with(|| Physical::create(bytes, properties.handle_types))
    }

    #[export(cuMemRelease)]
    fn release(physical: Handle<Physical>) -> Result {
        physical.get()?.release()
    }

    #[export(cuMemRetainAllocationHandle)]
    fn retain(physical: Out<Handle<Physical>>, address: u64) -> Result {
        device::ready()?;
        physical.set_with(|| Physical::retain_at(address))
    }

    #[export(cuMemGetAllocationPropertiesFromHandle)]
    fn properties_of(properties: Out<PhysicalProperties>, physical: Handle<Physical>) -> Result {
        let (handle_types, location) =
            (physical.get()?.handle_types, Location { kind: location::DEVICE, id: 0 });
        properties.set(PhysicalProperties {
            kind: allocation_type::PINNED,
            handle_types,
            location,
            ..Plain::zeroed()
        })
    }

    #[export(cuMemMap)]
    fn map(
        address: u64,
        bytes: usize,
        offset: usize,
        physical: Handle<Physical>,
        flags: u64,
    ) -> Result {
        ensure(offset == 0 && flags == 0)?;
        mapping::map(address, bytes, physical.get()?)
    }

    #[export(cuMemUnmap)]
    fn unmap(address: u64, bytes: usize) -> Result {
        device::ready()?;
        Context::drain_all()?;
        mapping::unmap(address, bytes)
    }

    #[export(cuMemSetAccess)]
    fn set_access(address: u64, bytes: usize, accesses: In<Access>, count: usize) -> Result {
        ensure(count > 0)?;
        accesses.list(count)?.iter().try_for_each(|it| {
            check_place(it.location).and_then(|()| mapping::set_access(address, bytes, it.flags))
        })
    }

    #[export(cuMemGetAccess)]
    fn get_access(flags: Out<u64>, place: In<Location>, address: u64) -> Result {
        check_place(place.get()?)?;
        flags.set(mapping::access_at(address)?.into())
    }

    #[export(cuMemExportToShareableHandle)]
    fn export(descriptor: Value, physical: Handle<Physical>, kind: u32, flags: u64) -> Result {
        let physical = physical.get()?;
        ensure(
            flags == 0
                && kind == shared_handle::POSIX_FILE_DESCRIPTOR
                && kind == physical.handle_types,
        )?;
        descriptor.output().set_with(|| {
            Ok(physical.file.try_clone().map_err(|_| Code::OPERATING_SYSTEM)?.into_raw_fd())
        })
    }

    #[export(cuMemImportFromShareableHandle)]
    fn import(physical: Out<Handle<Physical>>, descriptor: Value, kind: u32) -> Result {
        device::ready()?;
        Code::NOT_SUPPORTED.unless(kind == shared_handle::POSIX_FILE_DESCRIPTOR)?;
        let descriptor = i32::try_from(descriptor.address()).map_err(|_| Code::INVALID_VALUE)?;
        // SAFETY: it is not -1, and the caller promises that it is open during this call. It is only duplicated.
        let own = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned();
        physical
            .set_with(|| Physical::import(File::from(own.map_err(|_| Code::INVALID_VALUE)?), kind))
    }
);
