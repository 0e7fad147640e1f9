//! Initialisation, versions, and queries of the device.

use crate::abi::structs::ChannelFormat;
use crate::abi::{Code, In, Out, Result, Text, ensure, entry_points};
use crate::device::{self, OldProperties, Properties, attribute};
use crate::image::Format;
use crate::memory;

fn capacity(length: i32) -> Result<usize> {
    length.try_into().map_err(|_| Code::INVALID_VALUE)
}

entry_points!(
    #[export(cuInit)]
    fn initialise(flags: u32) -> Result {
        ensure(flags == 0)?;
        device::initialise().map(drop)
    }

    #[export(cuDriverGetVersion, cudaDriverGetVersion, cudaRuntimeGetVersion)]
    fn version(version: Out<i32>) -> Result {
        version.set(device::CUDA_VERSION)
    }

    #[export(cuDeviceGetCount, cudaGetDeviceCount)]
    fn count(count: Out<i32>) -> Result {
        count.set(device::ready().is_ok().into())?;
        device::ready().map(drop)
    }

    #[export(cuDeviceGet)]
    fn get(device: Out<i32>, ordinal: i32) -> Result {
        device::check(ordinal)?;
        device.set(ordinal)
    }

    #[export(cudaGetDevice)]
    fn current(device: Out<i32>) -> Result {
        get(device, 0)
    }

    #[export(cudaChooseDevice)]
    fn choose(device: Out<i32>, wanted: In<Properties>) -> Result {
        ensure(!wanted.is_null())?;
        get(device, 0)
    }

    #[export(cudaSetValidDevices)]
    fn set_valid(devices: In<i32>, count: i32) -> Result {
        devices.list(capacity(count)?)?.into_iter().try_for_each(device::check)
    }

    #[export(cuDeviceGetName)]
    fn name(name: Out<u8>, length: i32, ordinal: i32) -> Result {
        device::check(ordinal)?;
        name.set_text(device::NAME, capacity(length)?).map(drop)
    }

    #[export(cuDeviceGetUuid, cuDeviceGetUuid_v2)]
    fn uuid(uuid: Out<[u8; 16]>, ordinal: i32) -> Result {
        device::check(ordinal)?;
        uuid.set(device::UUID)
    }

    #[export(cuDeviceGetPCIBusId, cudaDeviceGetPCIBusId)]
    fn pci_address(address: Out<u8>, length: i32, ordinal: i32) -> Result {
        device::check(ordinal)?;
        ensure(
            address.set_text(device::PCI_ADDRESS, capacity(length)?)? == device::PCI_ADDRESS.len(),
        )
    }

    #[export(cuDeviceGetByPCIBusId, cudaDeviceGetByPCIBusId)]
    fn by_pci_address(device: Out<i32>, address: Text) -> Result {
        let address = address.string()?;
        let numbers: Option<Vec<u32>> =
            address.split([':', '.']).map(|it| u32::from_str_radix(it, 16).ok()).collect();
        let numbers =
            numbers.filter(|it| (3..=4).contains(&it.len())).ok_or(Code::INVALID_VALUE)?;
        get(device, numbers.iter().any(|&it| it != 0).into())
    }

    #[export(cuDeviceTotalMem_v2)]
    fn total_memory(bytes: Out<usize>, ordinal: i32) -> Result {
        device::check(ordinal)?;
        bytes.set(memory::free_and_total().1)
    }

    #[export(cuDeviceGetAttribute, cudaDeviceGetAttribute)]
    fn get_attribute(value: Out<i32>, which: u32, ordinal: i32) -> Result {
        device::check(ordinal)?;
        value.set(attribute::get(which)?)
    }

    #[export(cuDeviceComputeCapability)]
    fn compute_capability(major: Out<i32>, minor: Out<i32>, ordinal: i32) -> Result {
        device::check(ordinal)?;
        major.set(attribute::COMPUTE_CAPABILITY_MAJOR)?;
        minor.set(attribute::COMPUTE_CAPABILITY_MINOR)
    }

    #[export(cudaGetDeviceProperties)]
    fn properties(properties: Out<Properties>, ordinal: i32) -> Result {
        device::check(ordinal)?;
        properties.set(Properties::of_device())
    }

    #[export(cuDeviceGetProperties)]
    fn old_properties(properties: Out<OldProperties>, ordinal: i32) -> Result {
        device::check(ordinal)?;
        properties.set(OldProperties::OF_DEVICE)
    }

    #[export(cuDeviceGetTexture1DLinearMaxWidth)]
    fn linear_width(width: Out<usize>, format: u32, channels: u32, ordinal: i32) -> Result {
        device::check(ordinal)?;
        Format::of_driver(format, channels)?;
        width.set(attribute::MAXIMUM_TEXTURE1D_LINEAR_WIDTH as usize)
    }

    #[export(cudaDeviceGetTexture1DLinearMaxWidth)]
    fn runtime_linear_width(width: Out<usize>, format: In<ChannelFormat>, ordinal: i32) -> Result {
        let format = Format::of_runtime(format.get()?)?;
        linear_width(width, format.to_driver(), format.channels, ordinal)
    }

    #[export(cuDeviceGetExecAffinitySupport)]
    fn has_affinity(is_supported: Out<i32>, _kind: u32, ordinal: i32) -> Result {
        device::check(ordinal)?;
        is_supported.set(0)
    }

    /// A device is not its own peer, and there is no other.
    #[export(cuDeviceCanAccessPeer, cudaDeviceCanAccessPeer)]
    fn can_access_peer(can: Out<i32>, ordinal: i32, peer: i32) -> Result {
        device::check(ordinal)?;
        device::check(peer)?;
        can.set(0)
    }

    #[export(cuDeviceGetP2PAttribute, cudaDeviceGetP2PAttribute)]
    fn peer_attribute(_value: Out<i32>, _which: u32, _from: i32, _to: i32) -> Result {
        device::ready().and(Err(Code::INVALID_DEVICE))
    }

    #[export(cudaDeviceEnablePeerAccess)]
    fn enable_peer(_peer: i32, _flags: u32) -> Result {
        device::ready().and(Err(Code::INVALID_DEVICE))
    }

    #[export(cudaDeviceDisablePeerAccess)]
    fn disable_peer(peer: i32) -> Result {
        device::check(peer).and(Err(Code::PEER_ACCESS_NOT_ENABLED))
    }

    /// With no profiler attached these do nothing, as with a GPU.
    #[export(cuProfilerStart, cuProfilerStop, cudaProfilerStart, cudaProfilerStop)]
    fn profile() -> Result {
        device::ready().map(drop)
    }
);
