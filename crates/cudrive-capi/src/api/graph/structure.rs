//! Graphs as wholes, and their edges.

use std::collections::HashSet;

use super::Nodes;
use crate::abi::constants::graph_memory::*;
use crate::abi::structs::EdgeData;
use crate::abi::{Code, Handle, In, Out, Plain, Result, Text, Value, ensure, entry_points};
use crate::device;
use crate::graph::{Edge, Graph, Node, Role};
use crate::memory::{GRAPH_USAGE, Usage};

type NodesOut = Out<Handle<Node>>;

/// Fills an array with as many values as `count` says that it holds, and the rest with zeros.
fn fill<T: Plain>(array: Out<T>, room: usize, values: impl Iterator<Item = T>) {
    if !array.is_null() {
        let padded = values.chain(std::iter::repeat(T::zeroed())).take(room);
        padded.enumerate().for_each(|(index, value)| array.at(index).offer(value));
    }
}

/// The room in an array, which `count` holds. It is then set to the number given, or with no array to the number of all.
fn room(has_array: bool, count: Out<usize>, available: usize) -> Result<usize> {
    let room = if has_array { count.get()? } else { available };
    count.set(room.min(available)).map(|()| room)
}

fn give_nodes(array: NodesOut, count: Out<usize>, nodes: Vec<Handle<Node>>) -> Result {
    room(!array.is_null(), count, nodes.len()).map(|room| fill(array, room, nodes.into_iter()))
}

fn give_edges(
    from: NodesOut,
    to: NodesOut,
    data: Out<EdgeData>,
    count: Out<usize>,
    edges: Vec<Edge>,
) -> Result {
    let has_array = !from.is_null() || !to.is_null();
    ensure(has_array || data.is_null())?;
    Code::LOSSY_QUERY
        .unless(!has_array || !data.is_null() || edges.iter().all(|edge| edge.data == 0))?;
    let room = room(has_array, count, edges.len())?;
    fill(from, room, edges.iter().map(|edge| edge.from));
    fill(to, room, edges.iter().map(|edge| edge.to));
    fill(data, room, edges.iter().map(|edge| edge.data));
    Ok(())
}

fn edges_at(node: Handle<Node>, end: impl Fn(&Edge) -> Handle<Node>) -> Result<Vec<Edge>> {
    Ok(node.get()?.graph()?.edges().into_iter().filter(|edge| end(edge) == node).collect())
}

fn read_edges(from: Nodes, to: Nodes, data: In<EdgeData>, count: usize) -> Result<Vec<Edge>> {
    (0..count)
        .map(|at| Ok(Edge { from: from.at(at)?, to: to.at(at)?, data: data.at(at).unwrap_or(0) }))
        .collect()
}

entry_points!(
    #[export(cuGraphCreate, cudaGraphCreate)]
    fn create(graph: Out<Handle<Graph>>, flags: u32) -> Result {
        device::ready().and(ensure(flags == 0))?;
        graph.set_with(|| Ok(Graph::create(Role::Root).handle))
    }

    #[export(cuGraphDestroy, cudaGraphDestroy)]
    fn destroy(graph: Handle<Graph>) -> Result {
        let graph = graph.get()?;
        ensure(graph.role() == Role::Root).map(|()| graph.destroy())
    }

    #[export(cuGraphClone, cudaGraphClone)]
    fn clone(clone: Out<Handle<Graph>>, graph: Handle<Graph>) -> Result {
        clone.set_with(|| Ok(graph.get()?.duplicate(Role::Root)?.handle))
    }

    #[export(cuGraphNodeFindInClone, cudaGraphNodeFindInClone)]
    fn find_in_clone(found: NodesOut, original: Handle<Node>, clone: Handle<Graph>) -> Result {
        found.set(clone.get()?.clone_of(original)?)
    }

    #[export(cuGraphDestroyNode, cudaGraphDestroyNode)]
    fn destroy_node(node: Handle<Node>) -> Result {
        let node = node.get()?;
        node.graph()?.remove(&node)
    }

    #[export(cuGraphGetNodes, cudaGraphGetNodes)]
    fn nodes(graph: Handle<Graph>, nodes: NodesOut, count: Out<usize>) -> Result {
        give_nodes(nodes, count, graph.get()?.nodes().iter().map(|node| node.handle).collect())
    }

    #[export(cuGraphGetRootNodes, cudaGraphGetRootNodes)]
    fn roots(graph: Handle<Graph>, nodes: NodesOut, count: Out<usize>) -> Result {
        let graph = graph.get()?;
        let followers: HashSet<u64> = graph.edges().iter().map(|edge| edge.to.0).collect();
        give_nodes(
            nodes,
            count,
            graph
                .nodes()
                .iter()
                .map(|it| it.handle)
                .filter(|it| !followers.contains(&it.0))
                .collect(),
        )
    }

    #[export(cuGraphGetEdges_v2, cudaGraphGetEdges)]
    fn edges(
        graph: Handle<Graph>,
        from: NodesOut,
        to: NodesOut,
        data: Out<EdgeData>,
        count: Out<usize>,
    ) -> Result {
        ensure(from.is_null() == to.is_null())?;
        give_edges(from, to, data, count, graph.get()?.edges())
    }

    #[export(cuGraphGetEdges)]
    fn plain_edges(
        graph: Handle<Graph>,
        from: NodesOut,
        to: NodesOut,
        count: Out<usize>,
    ) -> Result {
        edges(graph, from, to, Out::NULL, count)
    }

    #[export(cuGraphNodeGetDependencies_v2, cudaGraphNodeGetDependencies)]
    fn before(
        node: Handle<Node>,
        nodes: NodesOut,
        data: Out<EdgeData>,
        count: Out<usize>,
    ) -> Result {
        give_edges(nodes, Out::NULL, data, count, edges_at(node, |edge| edge.to)?)
    }

    #[export(cuGraphNodeGetDependencies)]
    fn plain_before(node: Handle<Node>, nodes: NodesOut, count: Out<usize>) -> Result {
        before(node, nodes, Out::NULL, count)
    }

    #[export(cuGraphNodeGetDependentNodes_v2, cudaGraphNodeGetDependentNodes)]
    fn after(
        node: Handle<Node>,
        nodes: NodesOut,
        data: Out<EdgeData>,
        count: Out<usize>,
    ) -> Result {
        give_edges(Out::NULL, nodes, data, count, edges_at(node, |edge| edge.from)?)
    }

    #[export(cuGraphNodeGetDependentNodes)]
    fn plain_after(node: Handle<Node>, nodes: NodesOut, count: Out<usize>) -> Result {
        after(node, nodes, Out::NULL, count)
    }

    #[export(cuGraphAddDependencies_v2, cudaGraphAddDependencies)]
    fn connect(
        graph: Handle<Graph>,
        from: Nodes,
        to: Nodes,
        data: In<EdgeData>,
        count: usize,
    ) -> Result {
        graph.get()?.connect(&read_edges(from, to, data, count)?)
    }

    #[export(cuGraphAddDependencies)]
    fn plain_connect(graph: Handle<Graph>, from: Nodes, to: Nodes, count: usize) -> Result {
        connect(graph, from, to, In::NULL, count)
    }

    #[export(cuGraphRemoveDependencies_v2, cudaGraphRemoveDependencies)]
    fn disconnect(
        graph: Handle<Graph>,
        from: Nodes,
        to: Nodes,
        data: In<EdgeData>,
        count: usize,
    ) -> Result {
        graph.get()?.disconnect(&read_edges(from, to, data, count)?)
    }

    #[export(cuGraphRemoveDependencies)]
    fn plain_disconnect(graph: Handle<Graph>, from: Nodes, to: Nodes, count: usize) -> Result {
        disconnect(graph, from, to, In::NULL, count)
    }

    #[export(cuGraphDebugDotPrint, cudaGraphDebugDotPrint)]
    fn print(graph: Handle<Graph>, path: Text, _details: u32) -> Result {
        std::fs::write(path.path()?, graph.get()?.to_dot()).map_err(|_| Code::OPERATING_SYSTEM)
    }

    /// Graphs keep no memory that is not in use.
    #[export(cuDeviceGraphMemTrim, cudaDeviceGraphMemTrim)]
    fn trim(ordinal: i32) -> Result {
        device::check(ordinal)
    }

    #[export(cuDeviceGetGraphMemAttribute, cudaDeviceGetGraphMemAttribute)]
    fn memory(ordinal: i32, which: u32, bytes: Value) -> Result {
        device::check(ordinal)?;
        bytes.output().set(Usage::reserved(match which {
            USED_MEM_CURRENT | RESERVED_MEM_CURRENT => GRAPH_USAGE.current(),
            USED_MEM_HIGH | RESERVED_MEM_HIGH => GRAPH_USAGE.highest(),
            _ => return Err(Code::INVALID_VALUE),
        }))
    }

    #[export(cuDeviceSetGraphMemAttribute, cudaDeviceSetGraphMemAttribute)]
    fn reset_memory(ordinal: i32, which: u32, bytes: Value) -> Result {
        device::check(ordinal)?;
        ensure(
            matches!(which, USED_MEM_HIGH | RESERVED_MEM_HIGH) && bytes.input::<u64>().get()? == 0,
        )?;
        GRAPH_USAGE.reset_highest();
        Ok(())
    }
);
