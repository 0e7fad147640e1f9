//! The structs that describe launches and kernels.

use crate::abi::{Bytes, In, Union, Value, c_structs};

pub type AttributeValue = Union<8>;

/// A function of the host that a stream calls, with its argument.
pub type HostFunction = Option<extern "C" fn(u64)>;

c_structs! {
    Dim3 = "dim3" { x: u32, y: u32, z: u32 }

    LaunchAttribute = "CUlaunchAttribute" | "cudaLaunchAttribute" {
        id: u32,
        value: AttributeValue = "value|val",
    }

    LaunchConfig = "CUlaunchConfig" {
        grid_x: u32 = "gridDimX",
        grid_y: u32 = "gridDimY",
        grid_z: u32 = "gridDimZ",
        block_x: u32 = "blockDimX",
        block_y: u32 = "blockDimY",
        block_z: u32 = "blockDimZ",
        shared_bytes: u32 = "sharedMemBytes",
        stream: u64 = "hStream",
        attributes: In<LaunchAttribute> = "attrs",
        attribute_count: u32 = "numAttrs",
    }

    RuntimeLaunchConfig = "cudaLaunchConfig_t" {
        grid: Dim3 = "gridDim",
        block: Dim3 = "blockDim",
        shared_bytes: usize = "dynamicSmemBytes",
        stream: u64,
        attributes: In<LaunchAttribute> = "attrs",
        attribute_count: u32 = "numAttrs",
    }

    /// The runtime's description of a kernel node, and the first version of the driver's.
    KernelParams = "cudaKernelNodeParams" | "CUDA_KERNEL_NODE_PARAMS_v1" {
        function: u64 = "func",
        grid: Dim3 = "gridDim|_",
        block: Dim3 = "blockDim|_",
        shared_bytes: u32 = "sharedMemBytes",
        arguments: In<Bytes> = "kernelParams",
        extra: In<Value>,
    }

    DriverKernelParams = "CUDA_KERNEL_NODE_PARAMS_v2" | "CUDA_KERNEL_NODE_PARAMS_v3" {
        first: KernelParams = "_",
        kernel: u64 = "kern",
        context: u64 = "ctx",
    }

    FunctionAttributes = "cudaFuncAttributes" {
        shared_bytes: usize = "sharedSizeBytes",
        constant_bytes: usize = "constSizeBytes",
        local_bytes: usize = "localSizeBytes",
        max_threads: i32 = "maxThreadsPerBlock",
        registers: i32 = "numRegs",
        ptx_version: i32 = "ptxVersion",
        binary_version: i32 = "binaryVersion",
        _cache_mode: i32,
        max_dynamic_shared_bytes: i32 = "maxDynamicSharedSizeBytes",
        carveout: i32 = "preferredShmemCarveout",
        _clusters: [i32; 6],
        _reserved: [i32; 16],
    }

    /// What nvcc puts around a fatbin in a host's object file.
    FatbinWrapper = "__fatBinC_Wrapper_t" {
        magic: u32,
        version: u32,
        fatbin: Bytes = "data",
        /// In version 2, the fatbins that were linked, up to a null.
        linked: In<Bytes> = "filename_or_fatbins",
    }
}

impl From<Dim3> for [u32; 3] {
    fn from(Dim3 { x, y, z }: Dim3) -> Self {
        [x, y, z]
    }
}

impl From<[u32; 3]> for Dim3 {
    fn from([x, y, z]: [u32; 3]) -> Self {
        Dim3 { x, y, z }
    }
}
