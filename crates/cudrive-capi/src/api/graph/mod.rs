//! Graphs.

mod executable;
mod kernel_node;
mod node;
mod parameters;
mod structure;
mod transfer_node;
mod user_object;

use crate::abi::structs::EdgeData;
use crate::abi::{Handle, In, Out, Result};
use crate::context::Context;
use crate::graph::{Dependency, Executable, Graph, Node, Operation};

type Nodes = In<Handle<Node>>;

/// Reads a list of nodes to follow. Their edges' data may be null, for ordinary ones.
pub(super) fn dependencies(
    nodes: Nodes,
    data: In<EdgeData>,
    count: usize,
) -> Result<Vec<Dependency>> {
    Ok(nodes
        .list(count)?
        .into_iter()
        .enumerate()
        .map(|(index, node)| (node, data.at(index).unwrap_or(0)))
        .collect())
}

/// Where the parameters of a call are to go. Most kinds of node have a call for each of these.
enum Target {
    /// A new node: the place for its handle, its graph, and the nodes that it follows.
    New(Out<Handle<Node>>, Handle<Graph>, Nodes, usize),
    Node(Handle<Node>),
    Instance(Handle<Executable>, Handle<Node>),
}

impl Target {
    fn set(self, operation: impl FnOnce(&Context) -> Result<Operation>) -> Result {
        let operation = || operation(&*Context::current()?);
        match self {
            Target::New(node, graph, after, count) => {
                let (graph, after) = (graph.get()?, dependencies(after, In::NULL, count)?);
                node.set_with(|| graph.add(operation()?, &after))
            }
            Target::Node(node) => node.get()?.set(operation()?),
            Target::Instance(executable, node) => executable.get()?.set(node, operation()?),
        }
    }
}
