//! Nodes that copy, fill, allocate and free memory, and that write or wait for words of it.

use super::{Nodes, Target, parameters};
use crate::abi::constants::{allocation_type, location};
use crate::abi::structs::*;
use crate::abi::{Code, Handle, In, Out, Plain, Pointer, Result, Value, entry_points};
use crate::api::copy;
use crate::context::{Context, stack};
use crate::graph::{Executable, Graph, Node, Operation};
use crate::work::Work;

entry_points!(
    #[export(cuGraphAddMemcpyNode)]
    fn add_copy(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        params: In<Copy3D>,
        _context: Handle<Context>,
    ) -> Result {
        Target::New(node, graph, after, count)
            .set(|_| parameters::copy(copy::of_driver(params.get()?)))
    }

    #[export(cuGraphMemcpyNodeSetParams)]
    fn set_copy(node: Handle<Node>, params: In<Copy3D>) -> Result {
        Target::Node(node).set(|_| parameters::copy(copy::of_driver(params.get()?)))
    }

    #[export(cuGraphExecMemcpyNodeSetParams)]
    fn update_copy(
        executable: Handle<Executable>,
        node: Handle<Node>,
        params: In<Copy3D>,
        _context: Handle<Context>,
    ) -> Result {
        Target::Instance(executable, node).set(|_| parameters::copy(copy::of_driver(params.get()?)))
    }

    #[export(cuGraphMemcpyNodeGetParams)]
    fn get_copy(node: Handle<Node>, result: Out<Copy3D>) -> Result {
        let Operation::Work(Work::Copy(it)) = node.get()?.operation() else {
            return Err(Code::INVALID_VALUE);
        };
        result.set(copy::to_driver(&it))
    }

    #[export(cudaGraphAddMemcpyNode)]
    fn add_runtime_copy(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        params: In<RuntimeCopy3D>,
    ) -> Result {
        Target::New(node, graph, after, count)
            .set(|_| parameters::copy(copy::of_runtime(params.get()?)))
    }

    #[export(cudaGraphMemcpyNodeSetParams)]
    fn set_runtime_copy(node: Handle<Node>, params: In<RuntimeCopy3D>) -> Result {
        Target::Node(node).set(|_| parameters::copy(copy::of_runtime(params.get()?)))
    }

    #[export(cudaGraphExecMemcpyNodeSetParams)]
    fn update_runtime_copy(
        executable: Handle<Executable>,
        node: Handle<Node>,
        params: In<RuntimeCopy3D>,
    ) -> Result {
        Target::Instance(executable, node)
            .set(|_| parameters::copy(copy::of_runtime(params.get()?)))
    }

    #[export(cudaGraphAddMemcpyNode1D)]
    fn add_flat_copy(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        to: Pointer,
        from: Pointer,
        bytes: usize,
        kind: u32,
    ) -> Result {
        Target::New(node, graph, after, count)
            .set(|_| parameters::copy(copy::flat(to, from, bytes, kind)))
    }

    #[export(cudaGraphMemcpyNodeSetParams1D)]
    fn set_flat_copy(
        node: Handle<Node>,
        to: Pointer,
        from: Pointer,
        bytes: usize,
        kind: u32,
    ) -> Result {
        Target::Node(node).set(|_| parameters::copy(copy::flat(to, from, bytes, kind)))
    }

    #[export(cudaGraphExecMemcpyNodeSetParams1D)]
    fn update_flat_copy(
        executable: Handle<Executable>,
        node: Handle<Node>,
        to: Pointer,
        from: Pointer,
        bytes: usize,
        kind: u32,
    ) -> Result {
        Target::Instance(executable, node)
            .set(|_| parameters::copy(copy::flat(to, from, bytes, kind)))
    }

    #[export(cudaGraphAddMemcpyNodeToSymbol)]
    fn add_copy_to_symbol(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        symbol: u64,
        from: Pointer,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) -> Result {
        Target::New(node, graph, after, count)
            .set(|_| parameters::copy(copy::to_symbol(symbol, from, bytes, offset, kind)))
    }

    #[export(cudaGraphMemcpyNodeSetParamsToSymbol)]
    fn set_copy_to_symbol(
        node: Handle<Node>,
        symbol: u64,
        from: Pointer,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) -> Result {
        Target::Node(node)
            .set(|_| parameters::copy(copy::to_symbol(symbol, from, bytes, offset, kind)))
    }

    #[export(cudaGraphExecMemcpyNodeSetParamsToSymbol)]
    fn update_copy_to_symbol(
        executable: Handle<Executable>,
        node: Handle<Node>,
        symbol: u64,
        from: Pointer,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) -> Result {
        Target::Instance(executable, node)
            .set(|_| parameters::copy(copy::to_symbol(symbol, from, bytes, offset, kind)))
    }

    #[export(cudaGraphAddMemcpyNodeFromSymbol)]
    fn add_copy_from_symbol(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        to: Pointer,
        symbol: u64,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) -> Result {
        Target::New(node, graph, after, count)
            .set(|_| parameters::copy(copy::from_symbol(to, symbol, bytes, offset, kind)))
    }

    #[export(cudaGraphMemcpyNodeSetParamsFromSymbol)]
    fn set_copy_from_symbol(
        node: Handle<Node>,
        to: Pointer,
        symbol: u64,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) -> Result {
        Target::Node(node)
            .set(|_| parameters::copy(copy::from_symbol(to, symbol, bytes, offset, kind)))
    }

    #[export(cudaGraphExecMemcpyNodeSetParamsFromSymbol)]
    fn update_copy_from_symbol(
        executable: Handle<Executable>,
        node: Handle<Node>,
        to: Pointer,
        symbol: u64,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) -> Result {
        Target::Instance(executable, node)
            .set(|_| parameters::copy(copy::from_symbol(to, symbol, bytes, offset, kind)))
    }

    #[export(cudaGraphMemcpyNodeGetParams)]
    fn get_runtime_copy(node: Handle<Node>, result: Out<RuntimeCopy3D>) -> Result {
        let Operation::Work(Work::Copy(it)) = node.get()?.operation() else {
            return Err(Code::INVALID_VALUE);
        };
        result.set(copy::to_runtime(&it))
    }

    #[export(cuGraphAddMemsetNode)]
    fn add_fill(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        params: In<FillParams>,
        _context: Handle<Context>,
    ) -> Result {
        Target::New(node, graph, after, count).set(|_| parameters::fill(params.get()?))
    }

    #[export(cuGraphMemsetNodeSetParams, cudaGraphMemsetNodeSetParams)]
    fn set_fill(node: Handle<Node>, params: In<FillParams>) -> Result {
        Target::Node(node).set(|_| parameters::fill(params.get()?))
    }

    #[export(cuGraphExecMemsetNodeSetParams)]
    fn update_fill(
        executable: Handle<Executable>,
        node: Handle<Node>,
        params: In<FillParams>,
        _context: Handle<Context>,
    ) -> Result {
        Target::Instance(executable, node).set(|_| parameters::fill(params.get()?))
    }

    #[export(cudaGraphAddMemsetNode)]
    fn add_runtime_fill(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        params: In<FillParams>,
    ) -> Result {
        Target::New(node, graph, after, count).set(|_| parameters::fill(params.get()?))
    }

    #[export(cudaGraphExecMemsetNodeSetParams)]
    fn update_runtime_fill(
        executable: Handle<Executable>,
        node: Handle<Node>,
        params: In<FillParams>,
    ) -> Result {
        Target::Instance(executable, node).set(|_| parameters::fill(params.get()?))
    }

    #[export(cuGraphMemsetNodeGetParams, cudaGraphMemsetNodeGetParams)]
    fn get_fill(node: Handle<Node>, result: Out<FillParams>) -> Result {
        let Operation::Work(Work::Fill(it)) = node.get()?.operation() else {
            return Err(Code::INVALID_VALUE);
        };
        result.set(it.params)
    }

    #[export(cuGraphAddBatchMemOpNode)]
    fn add_values(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        params: In<ValueParams>,
    ) -> Result {
        Target::New(node, graph, after, count).set(|_| parameters::values(params.get()?))
    }

    #[export(cuGraphBatchMemOpNodeSetParams)]
    fn set_values(node: Handle<Node>, params: In<ValueParams>) -> Result {
        Target::Node(node).set(|_| parameters::values(params.get()?))
    }

    #[export(cuGraphExecBatchMemOpNodeSetParams)]
    fn update_values(
        executable: Handle<Executable>,
        node: Handle<Node>,
        params: In<ValueParams>,
    ) -> Result {
        Target::Instance(executable, node).set(|_| parameters::values(params.get()?))
    }

    #[export(cuGraphBatchMemOpNodeGetParams)]
    fn get_values(node: Handle<Node>, result: Out<ValueParams>) -> Result {
        let node = node.get()?;
        let Operation::Work(Work::Values(it)) = node.operation() else {
            return Err(Code::INVALID_VALUE);
        };
        let (count, operations) = (it.operations.len() as u32, In::lend(&it.operations));
        node.keep(it.operations);
        result.set(ValueParams { context: stack::top().0, count, operations, flags: 0 })
    }

    #[export(cuGraphAddMemAllocNode, cudaGraphAddMemAllocNode)]
    fn add_allocation(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        params: Out<AllocationParams>,
    ) -> Result {
        let given = params.get()?;
        Target::New(node, graph, after, count).set(|_| parameters::allocation(given))?;
        let Operation::Allocate(held) = node.get()?.get()?.operation() else {
            return Err(Code::INVALID_VALUE);
        };
        params.set(AllocationParams { address: held.0.start, ..given })
    }

    #[export(cuGraphMemAllocNodeGetParams, cudaGraphMemAllocNodeGetParams)]
    fn get_allocation(node: Handle<Node>, result: Out<AllocationParams>) -> Result {
        let Operation::Allocate(held) = node.get()?.operation() else {
            return Err(Code::INVALID_VALUE);
        };
        let place =
            if held.0.kind().is_host_accessible() { location::HOST } else { location::DEVICE };
        let kind = if held.0.kind().is_managed() {
            allocation_type::MANAGED
        } else {
            allocation_type::PINNED
        };
        let pool =
            PoolProperties { kind, location: Location { kind: place, id: 0 }, ..Plain::zeroed() };
        result.set(AllocationParams {
            pool,
            bytes: held.0.bytes(),
            address: held.0.start,
            ..Plain::zeroed()
        })
    }

    #[export(cuGraphAddMemFreeNode, cudaGraphAddMemFreeNode)]
    fn add_free(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        address: u64,
    ) -> Result {
        Target::New(node, graph, after, count).set(|_| parameters::free(address))
    }

    #[export(cuGraphMemFreeNodeGetParams, cudaGraphMemFreeNodeGetParams)]
    fn get_free(node: Handle<Node>, result: Value) -> Result {
        let Operation::Free(it) = node.get()?.operation() else { return Err(Code::INVALID_VALUE) };
        result.output().set(it.start)
    }
);
