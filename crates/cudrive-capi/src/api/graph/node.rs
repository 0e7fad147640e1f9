//! Nodes of any kind at once, and those of host functions, child graphs, events and conditions.

use super::{Nodes, Target, dependencies, parameters};
use crate::abi::constants::conditional;
use crate::abi::structs::{AllocationParams, ConditionalParams, EdgeData, HostParams, NodeParams};
use crate::abi::{Code, Handle, In, Out, Result, ensure, entry_points};
use crate::context::Context;
use crate::event::Event;
use crate::graph::{Executable, Graph, Node, Operation};
use crate::work::Work;

/// Writes what adding a node has decided into its parameters: an allocation's address, or a conditional's bodies.
fn complete(mut params: NodeParams, node: &Node) -> NodeParams {
    match node.operation() {
        Operation::Allocate(held) => {
            params.node.set(AllocationParams { address: held.0.start, ..params.node.member() })
        }
        Operation::Conditional(it) => {
            let bodies: Vec<u64> = it.bodies.iter().map(|body| body.handle.0).collect();
            params
                .node
                .set(ConditionalParams { bodies: In::lend(&bodies), ..params.node.member() });
            node.keep(bodies);
        }
        _ => {}
    }
    params
}

entry_points!(
    #[export(cuGraphAddNode_v2, cudaGraphAddNode)]
    fn add(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        data: In<EdgeData>,
        count: usize,
        params: Out<NodeParams>,
    ) -> Result {
        let (context, given, after) =
            (Context::current()?, params.get()?, dependencies(after, data, count)?);
        node.set_with(|| graph.get()?.add(parameters::any(&context, given, graph)?, &after))?;
        params.set(complete(given, &*node.get()?.get()?))
    }

    #[export(cuGraphAddNode)]
    fn add_without_data(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        params: Out<NodeParams>,
    ) -> Result {
        add(node, graph, after, In::NULL, count, params)
    }

    #[export(cuGraphNodeSetParams, cudaGraphNodeSetParams)]
    fn set(node: Handle<Node>, params: In<NodeParams>) -> Result {
        Target::Node(node)
            .set(|context| parameters::any(context, params.get()?, node.get()?.graph()?.handle))
    }

    #[export(cuGraphExecNodeSetParams, cudaGraphExecNodeSetParams)]
    fn update(
        executable: Handle<Executable>,
        node: Handle<Node>,
        params: In<NodeParams>,
    ) -> Result {
        Target::Instance(executable, node)
            .set(|context| parameters::any(context, params.get()?, Handle::NULL))
    }

    #[export(cuGraphNodeGetType, cudaGraphNodeGetType)]
    fn kind(node: Handle<Node>, kind: Out<u32>) -> Result {
        kind.set(node.get()?.operation().kind())
    }

    #[export(cuGraphAddEmptyNode, cudaGraphAddEmptyNode)]
    fn add_empty(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
    ) -> Result {
        Target::New(node, graph, after, count).set(|_| Ok(Operation::Empty))
    }

    #[export(cuGraphAddHostNode, cudaGraphAddHostNode)]
    fn add_host(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        params: In<HostParams>,
    ) -> Result {
        Target::New(node, graph, after, count).set(|_| parameters::host(params.get()?))
    }

    #[export(cuGraphHostNodeSetParams, cudaGraphHostNodeSetParams)]
    fn set_host(node: Handle<Node>, params: In<HostParams>) -> Result {
        Target::Node(node).set(|_| parameters::host(params.get()?))
    }

    #[export(cuGraphExecHostNodeSetParams, cudaGraphExecHostNodeSetParams)]
    fn update_host(
        executable: Handle<Executable>,
        node: Handle<Node>,
        params: In<HostParams>,
    ) -> Result {
        Target::Instance(executable, node).set(|_| parameters::host(params.get()?))
    }

    #[export(cuGraphHostNodeGetParams, cudaGraphHostNodeGetParams)]
    fn get_host(node: Handle<Node>, result: Out<HostParams>) -> Result {
        let Operation::Work(Work::Host(function, data)) = node.get()?.operation() else {
            return Err(Code::INVALID_VALUE);
        };
        result.set(HostParams { function: Some(function), data })
    }

    #[export(cuGraphAddChildGraphNode, cudaGraphAddChildGraphNode)]
    fn add_child(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        child: Handle<Graph>,
    ) -> Result {
        Target::New(node, graph, after, count).set(|_| parameters::child(child))
    }

    #[export(cuGraphExecChildGraphNodeSetParams, cudaGraphExecChildGraphNodeSetParams)]
    fn update_child(
        executable: Handle<Executable>,
        node: Handle<Node>,
        child: Handle<Graph>,
    ) -> Result {
        Target::Instance(executable, node).set(|_| child.get().map(Operation::Child))
    }

    #[export(cuGraphChildGraphNodeGetGraph, cudaGraphChildGraphNodeGetGraph)]
    fn get_child(node: Handle<Node>, result: Out<Handle<Graph>>) -> Result {
        let Operation::Child(it) = node.get()?.operation() else { return Err(Code::INVALID_VALUE) };
        result.set(it.handle)
    }

    #[export(cuGraphAddEventRecordNode, cudaGraphAddEventRecordNode)]
    fn add_record(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        event: Handle<Event>,
    ) -> Result {
        Target::New(node, graph, after, count).set(|_| event.get().map(Operation::Record))
    }

    #[export(cuGraphEventRecordNodeSetEvent, cudaGraphEventRecordNodeSetEvent)]
    fn set_record(node: Handle<Node>, event: Handle<Event>) -> Result {
        Target::Node(node).set(|_| event.get().map(Operation::Record))
    }

    #[export(cuGraphExecEventRecordNodeSetEvent, cudaGraphExecEventRecordNodeSetEvent)]
    fn update_record(
        executable: Handle<Executable>,
        node: Handle<Node>,
        event: Handle<Event>,
    ) -> Result {
        Target::Instance(executable, node).set(|_| event.get().map(Operation::Record))
    }

    #[export(cuGraphEventRecordNodeGetEvent, cudaGraphEventRecordNodeGetEvent)]
    fn get_record(node: Handle<Node>, result: Out<Handle<Event>>) -> Result {
        let Operation::Record(it) = node.get()?.operation() else {
            return Err(Code::INVALID_VALUE);
        };
        result.set(it.handle)
    }

    #[export(cuGraphAddEventWaitNode, cudaGraphAddEventWaitNode)]
    fn add_wait(
        node: Out<Handle<Node>>,
        graph: Handle<Graph>,
        after: Nodes,
        count: usize,
        event: Handle<Event>,
    ) -> Result {
        Target::New(node, graph, after, count).set(|_| event.get().map(Operation::Wait))
    }

    #[export(cuGraphEventWaitNodeSetEvent, cudaGraphEventWaitNodeSetEvent)]
    fn set_wait(node: Handle<Node>, event: Handle<Event>) -> Result {
        Target::Node(node).set(|_| event.get().map(Operation::Wait))
    }

    #[export(cuGraphExecEventWaitNodeSetEvent, cudaGraphExecEventWaitNodeSetEvent)]
    fn update_wait(
        executable: Handle<Executable>,
        node: Handle<Node>,
        event: Handle<Event>,
    ) -> Result {
        Target::Instance(executable, node).set(|_| event.get().map(Operation::Wait))
    }

    #[export(cuGraphEventWaitNodeGetEvent, cudaGraphEventWaitNodeGetEvent)]
    fn get_wait(node: Handle<Node>, result: Out<Handle<Event>>) -> Result {
        let Operation::Wait(it) = node.get()?.operation() else { return Err(Code::INVALID_VALUE) };
        result.set(it.handle)
    }

    #[export(cudaGraphConditionalHandleCreate)]
    fn create_condition(
        handle: Out<u64>,
        graph: Handle<Graph>,
        default: u32,
        flags: u32,
    ) -> Result {
        ensure(flags <= conditional::ASSIGN_DEFAULT)?;
        handle.set_with(|| Ok(graph.get()?.create_condition((flags != 0).then_some(default))))
    }

    #[export(cuGraphConditionalHandleCreate)]
    fn create_condition_in(
        handle: Out<u64>,
        graph: Handle<Graph>,
        context: Handle<Context>,
        default: u32,
        flags: u32,
    ) -> Result {
        Context::named(context)?;
        create_condition(handle, graph, default, flags)
    }
);
