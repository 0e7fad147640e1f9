//! Kernel nodes.

use super::{Nodes, Target, parameters};
use crate::abi::structs::{AttributeValue, DriverKernelParams, KernelParams};
use crate::abi::{Bytes, Code, Handle, In, Out, Result, call, entry_points};
use crate::context::stack;
use crate::graph::{Executable, Graph, Node, Operation};
use crate::work::Work;

/// Its arguments point into copies that the node keeps.
fn describe(node: Handle<Node>) -> Result<KernelParams> {
    let node = node.get()?;
    let Operation::Work(Work::Launch(launch)) = node.operation() else {
        return Err(Code::INVALID_VALUE);
    };
    // Words of 16 bytes are aligned for any parameter that the host reads.
    let word = |bytes: &[u8]| {
        u128::from_ne_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
    };
    let values: Vec<u128> = launch.parameters.chunks(16).map(word).collect();
    let pointers: Vec<_> = launch
        .function
        .info
        .parameters()
        .iter()
        .map(|it| Bytes::lend(&values, it.offset()))
        .collect();
    let arguments = In::lend(&pointers);
    node.keep(values);
    node.keep(pointers);
    Ok(KernelParams {
        function: if call::is_runtime() { launch.named_by } else { launch.function.handle.0 },
        grid: launch.shape.grid.into(),
        block: launch.shape.block.into(),
        shared_bytes: launch.shape.shared_bytes as u32,
        arguments,
        extra: In::NULL,
    })
}

entry_points!(
    #[export(cuGraphAddKernelNode, cudaGraphAddKernelNode)]
    fn add_kernel(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        params: In<KernelParams>,
    ) -> Result {
        Target::New(node, graph, after, count)
            .set(|context| parameters::kernel(context, params.get()?))
    }

    #[export(cuGraphKernelNodeSetParams, cudaGraphKernelNodeSetParams)]
    fn set_kernel(node: Handle<Node>, params: In<KernelParams>) -> Result {
        Target::Node(node).set(|context| parameters::kernel(context, params.get()?))
    }

    #[export(cuGraphExecKernelNodeSetParams, cudaGraphExecKernelNodeSetParams)]
    fn update_kernel(
        executable: Handle<Executable>,
        node: Handle<Node>,
        params: In<KernelParams>,
    ) -> Result {
        Target::Instance(executable, node).set(|context| parameters::kernel(context, params.get()?))
    }

    #[export(cuGraphAddKernelNode_v2)]
    fn add_driver_kernel(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        params: In<DriverKernelParams>,
    ) -> Result {
        Target::New(node, graph, after, count)
            .set(|context| parameters::driver_kernel(context, params.get()?))
    }

    #[export(cuGraphKernelNodeSetParams_v2)]
    fn set_driver_kernel(node: Handle<Node>, params: In<DriverKernelParams>) -> Result {
        Target::Node(node).set(|context| parameters::driver_kernel(context, params.get()?))
    }

    #[export(cuGraphExecKernelNodeSetParams_v2)]
    fn update_driver_kernel(
        executable: Handle<Executable>,
        node: Handle<Node>,
        params: In<DriverKernelParams>,
    ) -> Result {
        Target::Instance(executable, node)
            .set(|context| parameters::driver_kernel(context, params.get()?))
    }

    #[export(cuGraphKernelNodeGetParams, cudaGraphKernelNodeGetParams)]
    fn kernel(node: Handle<Node>, params: Out<KernelParams>) -> Result {
        params.set(describe(node)?)
    }

    #[export(cuGraphKernelNodeGetParams_v2)]
    fn driver_kernel(node: Handle<Node>, params: Out<DriverKernelParams>) -> Result {
        params.set(DriverKernelParams {
            first: describe(node)?,
            kernel: 0,
            context: stack::top().0,
        })
    }

    #[export(cuGraphKernelNodeGetAttribute, cudaGraphKernelNodeGetAttribute)]
    fn attribute(node: Handle<Node>, id: u32, value: Out<AttributeValue>) -> Result {
        node.get()?.with_attributes(|attributes| value.set(attributes.get(id)))
    }

    #[export(cuGraphKernelNodeSetAttribute, cudaGraphKernelNodeSetAttribute)]
    fn set_attribute(node: Handle<Node>, id: u32, value: In<AttributeValue>) -> Result {
        node.get()?.with_attributes(|attributes| attributes.set(id, value.get()?))
    }

    #[export(cuGraphKernelNodeCopyAttributes, cudaGraphKernelNodeCopyAttributes)]
    fn copy_attributes(to: Handle<Node>, from: Handle<Node>) -> Result {
        let copied = from.get()?.with_attributes(|attributes| Ok(attributes.clone()))?;
        to.get()?.with_attributes(|attributes| Ok(std::mem::replace(attributes, copied))).map(drop)
    }
);
