//! The structs that describe copies and fills.

use super::Location;
use crate::abi::{Pointer, Union, c_structs};

c_structs! {
    Extent = "cudaExtent" | "CUextent3D" { width: usize, height: usize, depth: usize }

    PitchedPointer = "cudaPitchedPtr" {
        pointer: Pointer = "ptr",
        pitch: usize,
        width: usize = "xsize",
        height: usize = "ysize",
    }

    Copy2D = "CUDA_MEMCPY2D" {
        from_x: usize = "srcXInBytes",
        from_y: usize = "srcY",
        from_type: u32 = "srcMemoryType",
        from_host: Pointer = "srcHost",
        from_device: Pointer = "srcDevice",
        from_array: u64 = "srcArray",
        from_pitch: usize = "srcPitch",
        to_x: usize = "dstXInBytes",
        to_y: usize = "dstY",
        to_type: u32 = "dstMemoryType",
        to_host: Pointer = "dstHost",
        to_device: Pointer = "dstDevice",
        to_array: u64 = "dstArray",
        to_pitch: usize = "dstPitch",
        width: usize = "WidthInBytes",
        height: usize = "Height",
    }

    Copy3D = "CUDA_MEMCPY3D" | "CUDA_MEMCPY3D_PEER" {
        from_x: usize = "srcXInBytes",
        from_y: usize = "srcY",
        from_z: usize = "srcZ",
        from_level: usize = "srcLOD",
        from_type: u32 = "srcMemoryType",
        from_host: Pointer = "srcHost",
        from_device: Pointer = "srcDevice",
        from_array: u64 = "srcArray",
        _from_context: u64,
        from_pitch: usize = "srcPitch",
        from_height: usize = "srcHeight",
        to_x: usize = "dstXInBytes",
        to_y: usize = "dstY",
        to_z: usize = "dstZ",
        to_level: usize = "dstLOD",
        to_type: u32 = "dstMemoryType",
        to_host: Pointer = "dstHost",
        to_device: Pointer = "dstDevice",
        to_array: u64 = "dstArray",
        _to_context: u64,
        to_pitch: usize = "dstPitch",
        to_height: usize = "dstHeight",
        width: usize = "WidthInBytes",
        height: usize = "Height",
        depth: usize = "Depth",
    }

    RuntimeCopy3D = "cudaMemcpy3DParms" {
        from_array: u64 = "srcArray",
        from_position: [usize; 3] = "srcPos",
        from: PitchedPointer = "srcPtr",
        to_array: u64 = "dstArray",
        to_position: [usize; 3] = "dstPos",
        to: PitchedPointer = "dstPtr",
        extent: Extent,
        kind: u32,
    }

    RuntimePeerCopy3D = "cudaMemcpy3DPeerParms" {
        from_array: u64 = "srcArray",
        from_position: [usize; 3] = "srcPos",
        from: PitchedPointer = "srcPtr",
        from_device: i32 = "srcDevice",
        to_array: u64 = "dstArray",
        to_position: [usize; 3] = "dstPos",
        to: PitchedPointer = "dstPtr",
        to_device: i32 = "dstDevice",
        extent: Extent,
    }

    CopyAttributes = "CUmemcpyAttributes" | "cudaMemcpyAttributes" {
        source_order: u32 = "srcAccessOrder",
        _hints: [Location; 2],
        flags: u32,
    }

    BatchedCopy = "CUDA_MEMCPY3D_BATCH_OP" | "cudaMemcpy3DBatchOp" {
        from: Operand = "src",
        to: Operand = "dst",
        extent: Extent,
        source_order: u32 = "srcAccessOrder",
        flags: u32,
    }

    Operand = "CUmemcpy3DOperand" | "cudaMemcpy3DOperand" { kind: u32 = "type", place: Union<4> = "op" }

    PointerOperand = "decltype(CUmemcpy3DOperand::op.ptr)" | "decltype(cudaMemcpy3DOperand::op.ptr)" {
        pointer: Pointer = "ptr",
        row_length: usize = "rowLength",
        layer_height: usize = "layerHeight",
        _hint: Location,
    }

    ArrayOperand = "decltype(CUmemcpy3DOperand::op.array)" | "decltype(cudaMemcpy3DOperand::op.array)" {
        array: u64,
        offset: [usize; 3],
    }

    FillParams = "CUDA_MEMSET_NODE_PARAMS" | "cudaMemsetParams" {
        to: u64 = "dst",
        pitch: usize,
        value: u32,
        element_size: u32 = "elementSize",
        width: usize,
        height: usize,
    }

    /// A wait for a word of memory, or a write of one.
    ValueOperation = "CUstreamBatchMemOpParams" {
        kind: u32 = "operation",
        address: u64 = "waitValue.address",
        value: u64 = "waitValue.value64",
        flags: u32 = "waitValue.flags",
        _rest: [u64; 2],
    }
}
