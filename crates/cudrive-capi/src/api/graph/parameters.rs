//! Turns the parameters of each kind of node into its operation.

use crate::abi::constants::{child_ownership, node_type, shared_handle};
use crate::abi::structs::*;
use crate::abi::{Code, Handle, Result, call, ensure};
use crate::api::{copy, pool};
use crate::context::Context;
use crate::graph::{Conditional, Graph, HeldMemory, Operation, Role};
use crate::memory::{Pool, Request};
use crate::work::{Arguments, Attributes, Copy, Fill, Launch, Shape, Values, Work};

pub fn kernel(context: &Context, it: KernelParams) -> Result<Operation> {
    let shape = Shape {
        grid: it.grid.into(),
        block: it.block.into(),
        shared_bytes: it.shared_bytes as usize,
    };
    let arguments = Arguments::Pointers { each: it.arguments, extra: it.extra };
    Ok(Operation::Work(Work::Launch(Launch::new(
        context,
        it.function,
        shape,
        arguments,
        Attributes::default(),
    )?)))
}

/// It names a function, or else a kernel and the context to run that in.
pub fn driver_kernel(context: &Context, it: DriverKernelParams) -> Result<Operation> {
    if it.first.function != 0 {
        return kernel(context, it.first);
    }
    kernel(
        &*Context::named(Handle::from_raw(it.context))?,
        KernelParams { function: it.kernel, ..it.first },
    )
}

pub fn copy(copy: Result<Copy>) -> Result<Operation> {
    Ok(Operation::Work(Work::Copy(copy?.into())))
}

pub fn fill(it: FillParams) -> Result<Operation> {
    ensure(it.width != 0 && it.height != 0)?;
    Ok(Operation::Work(Work::Fill(Fill::new(it)?)))
}

pub fn host(it: HostParams) -> Result<Operation> {
    Ok(Operation::Work(Work::Host(it.function.ok_or(Code::INVALID_VALUE)?, it.data)))
}

pub fn values(it: ValueParams) -> Result<Operation> {
    ensure(it.flags == 0)?;
    Ok(Operation::Work(Work::Values(Values::new(it.operations.list(it.count as usize)?)?)))
}

pub fn child(graph: Handle<Graph>) -> Result<Operation> {
    graph.get()?.duplicate(Role::Child).map(Operation::Child)
}

pub fn allocation(it: AllocationParams) -> Result<Operation> {
    ensure(it.bytes != 0 && it.pool.handle_types == shared_handle::NONE)?;
    let kind = Pool::kind_at(it.pool.location, it.pool.kind)?;
    HeldMemory::new(Request::new(kind, it.bytes, 0)).map(Operation::Allocate)
}

pub fn free(address: u64) -> Result<Operation> {
    pool::graph_memory(address).map(Operation::Free)
}

/// The parameters of any kind of node, for a node of `graph`.
pub fn any(
    context: &Context,
    NodeParams { kind, node, .. }: NodeParams,
    graph: Handle<Graph>,
) -> Result<Operation> {
    match kind {
        node_type::KERNEL if call::is_runtime() => kernel(context, node.member()),
        node_type::KERNEL => driver_kernel(context, node.member()),
        node_type::MEMCPY if call::is_runtime() => {
            copy(copy::of_runtime(node.member::<RuntimeCopyNodeParams>().copy))
        }
        node_type::MEMCPY => copy(copy::of_driver(node.member::<CopyNodeParams>().copy)),
        node_type::MEMSET => fill(node.member()),
        node_type::HOST => host(node.member()),
        node_type::EMPTY => Ok(Operation::Empty),
        node_type::WAIT_EVENT => node.member::<Handle<_>>().get().map(Operation::Wait),
        node_type::EVENT_RECORD => node.member::<Handle<_>>().get().map(Operation::Record),
        node_type::MEM_ALLOC => allocation(node.member()),
        node_type::MEM_FREE => free(node.member()),
        node_type::BATCH_MEM_OP => values(node.member()),
        node_type::GRAPH => match node.member() {
            ChildParams { graph, ownership: child_ownership::CLONE } => {
                child(Handle::from_raw(graph))
            }
            ChildParams { graph: moved, ownership: child_ownership::MOVE } => {
                let moved = Handle::<Graph>::from_raw(moved).get()?;
                ensure(moved.role() == Role::Root && !moved.contains(graph))?;
                moved.set_role(Role::Child);
                Ok(Operation::Child(moved))
            }
            _ => Err(Code::INVALID_VALUE),
        },
        node_type::CONDITIONAL => {
            let ConditionalParams { handle, kind, count, .. } = node.member();
            Conditional::new(handle, kind, count).map(Operation::Conditional)
        }
        node_type::EXT_SEMAS_SIGNAL | node_type::EXT_SEMAS_WAIT => {
            Err(call::lacks("an external semaphore"))
        }
        _ => Err(Code::INVALID_VALUE),
    }
}
