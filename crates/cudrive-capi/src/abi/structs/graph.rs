//! The structs that describe graphs' nodes and edges.

use super::{Access, Copy3D, HostFunction, PoolProperties, RuntimeCopy3D, ValueOperation};
use crate::abi::{In, Union, c_structs};

/// An edge's ports and type. Zeros make an ordinary dependency.
pub type EdgeData = u64;

c_structs! {
    NodeParams = "CUgraphNodeParams" | "cudaGraphNodeParams" {
        kind: u32 = "type",
        _reserved: [u32; 3],
        node: Union<29> = "reserved1",
        _end: u64,
    }

    HostParams = "CUDA_HOST_NODE_PARAMS" | "cudaHostNodeParams" {
        function: HostFunction = "fn",
        data: u64 = "userData",
    }

    CopyNodeParams = "CUDA_MEMCPY_NODE_PARAMS" { flags: u32, _context: u64, copy: Copy3D = "copyParams" }

    RuntimeCopyNodeParams = "cudaMemcpyNodeParams" {
        flags: u32,
        _reserved: [u32; 3],
        copy: RuntimeCopy3D = "copyParams",
    }

    ChildParams = "CUDA_CHILD_GRAPH_NODE_PARAMS" | "cudaChildGraphNodeParams" { graph: u64, ownership: u32 }

    AllocationParams = "CUDA_MEM_ALLOC_NODE_PARAMS" | "cudaMemAllocNodeParams" {
        pool: PoolProperties = "poolProps",
        accesses: In<Access> = "accessDescs",
        access_count: usize = "accessDescCount",
        bytes: usize = "bytesize",
        address: u64 = "dptr",
    }

    ValueParams = "CUDA_BATCH_MEM_OP_NODE_PARAMS" {
        context: u64 = "ctx",
        count: u32,
        operations: In<ValueOperation> = "paramArray",
        flags: u32,
    }

    /// The driver's has a context after these.
    ConditionalParams = "cudaConditionalNodeParams" {
        handle: u64,
        kind: u32 = "type",
        count: u32 = "size",
        bodies: In<u64> = "phGraph_out",
    }

    InstantiateParams = "CUDA_GRAPH_INSTANTIATE_PARAMS" | "cudaGraphInstantiateParams" {
        flags: u64,
        upload_stream: u64 = "hUploadStream|uploadStream",
        failed_node: u64 = "hErrNode_out|errNode_out",
        result: u32 = "result_out",
    }

    UpdateResult = "CUgraphExecUpdateResultInfo" | "cudaGraphExecUpdateResultInfo" {
        result: u32,
        node: u64 = "errorNode",
        from_node: u64 = "errorFromNode",
    }
}
