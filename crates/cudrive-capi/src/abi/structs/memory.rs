//! The structs that describe memory, and where it lies.

use crate::abi::c_structs;

c_structs! {
    Location = "CUmemLocation" | "cudaMemLocation" { kind: u32 = "type", id: i32 }

    Access = "CUmemAccessDesc" | "cudaMemAccessDesc" { location: Location, flags: u32 }

    PoolProperties = "CUmemPoolProps" | "cudaMemPoolProps" {
        kind: u32 = "allocType",
        handle_types: u32 = "handleTypes",
        location: Location,
        _windows: u64,
        max_bytes: usize = "maxSize",
        _rest: [u8; 56],
    }

    PhysicalProperties = "CUmemAllocationProp" {
        kind: u32 = "type",
        handle_types: u32 = "requestedHandleTypes",
        location: Location,
        _windows: u64,
        compression: u8 = "allocFlags.compressionType",
        _rest: [u8; 7],
    }

    PointerAttributes = "cudaPointerAttributes" {
        kind: u32 = "type",
        device: i32,
        device_pointer: u64 = "devicePointer",
        host_pointer: u64 = "hostPointer",
        _reserved: [u64; 8],
    }

    /// Its bytes are ours to define.
    IpcHandle = "CUipcMemHandle" | "cudaIpcMemHandle_t" | "CUipcEventHandle" | "cudaIpcEventHandle_t" {
        bytes: [u8; 64] = "reserved",
    }
}
