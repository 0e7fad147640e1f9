//! A graph's nodes, and what each does.

use std::any::Any;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Graph, Role};
use crate::abi::constants::{conditional, node_type};
use crate::abi::{Code, Handle, Result, ensure, object};
use crate::event::Event;
use crate::memory::{self, Allocation, Request};
use crate::work::Work;

#[derive(Clone)]
pub enum Operation {
    Empty,
    Work(Work),
    Child(Arc<Graph>),
    Record(Arc<Event>),
    Wait(Arc<Event>),
    Allocate(Arc<HeldMemory>),
    Free(Arc<Allocation>),
    Conditional(Conditional),
}

/// Keeps the address of a node's allocation, for as long as any graph could allocate it again.
pub struct HeldMemory(pub Arc<Allocation>);

/// The value that a conditional node tests.
#[derive(Debug)]
pub struct Condition {
    pub value: cudrive_cpu::Condition,
    /// What each launch starts by setting it to.
    pub default: Option<u32>,
    pub(super) is_used: AtomicBool,
}

#[derive(Clone)]
pub struct Conditional {
    pub condition: Arc<Condition>,
    pub kind: u32,
    pub bodies: Vec<Arc<Graph>>,
}

pub struct Node {
    pub handle: Handle<Node>,
    pub(super) graph: Weak<Graph>,
    operation: Mutex<Operation>,
    /// Arrays that queries have given the program pointers into. They stay until the node changes.
    lent: Mutex<Vec<Box<dyn Any + Send>>>,
}

object!(Node, INVALID_VALUE);

impl Operation {
    /// Its `CUgraphNodeType`.
    pub fn kind(&self) -> u32 {
        match self {
            Operation::Work(Work::Launch(_) | Work::Library(_)) => node_type::KERNEL,
            Operation::Work(Work::Copy(_)) => node_type::MEMCPY,
            Operation::Work(Work::Fill(_)) => node_type::MEMSET,
            Operation::Work(Work::Values(_)) => node_type::BATCH_MEM_OP,
            Operation::Work(Work::Host(..)) => node_type::HOST,
            Operation::Empty => node_type::EMPTY,
            Operation::Child(_) => node_type::GRAPH,
            Operation::Record(_) => node_type::EVENT_RECORD,
            Operation::Wait(_) => node_type::WAIT_EVENT,
            Operation::Allocate(_) => node_type::MEM_ALLOC,
            Operation::Free(_) => node_type::MEM_FREE,
            Operation::Conditional(_) => node_type::CONDITIONAL,
        }
    }

    /// The graphs within it.
    pub(super) fn graphs(&self) -> &[Arc<Graph>] {
        match self {
            Operation::Child(graph) => std::slice::from_ref(graph),
            Operation::Conditional(conditional) => &conditional.bodies,
            _ => &[],
        }
    }

    /// Whether a conditional node's body may have it.
    pub(super) fn suits_a_body(&self) -> bool {
        use node_type::*;
        let is_allowed = |it: &Operation| {
            matches!(it.kind(), KERNEL | MEMCPY | MEMSET | EMPTY | GRAPH | CONDITIONAL)
        };
        is_allowed(self) && !self.graphs().iter().any(|graph| graph.any(&|it| !is_allowed(it)))
    }

    /// What a node that does this does once it is given `new` parameters. A launch keeps its attributes.
    pub(super) fn replaced_by(&self, mut new: Operation) -> Result<Operation> {
        let is_fixed =
            matches!(self, Operation::Allocate(_) | Operation::Free(_) | Operation::Conditional(_));
        ensure(self.kind() == new.kind() && !is_fixed)?;
        if let (Operation::Work(Work::Launch(old)), Operation::Work(Work::Launch(new))) =
            (self, &mut new)
        {
            new.attributes = old.attributes.clone();
            new.check()?;
        }
        Ok(new)
    }
}

impl HeldMemory {
    pub fn new(request: Request) -> Result<Arc<HeldMemory>> {
        Ok(Arc::new(HeldMemory(Request { is_of_graph: true, pool: None, ..request }.allocate()?)))
    }
}

impl Drop for HeldMemory {
    fn drop(&mut self) {
        self.0.let_go();
    }
}

impl Graph {
    /// The handle of a new condition, for one node of this graph or of a graph within it.
    pub fn create_condition(&self, default: Option<u32>) -> u64 {
        let value = memory::machine().create_condition(default.unwrap_or(0));
        let condition = Arc::new(Condition { value, default, is_used: false.into() });
        self.state.lock().conditions.push(condition.clone());
        condition.value.handle()
    }
}

impl Conditional {
    /// Its bodies start empty.
    pub fn new(handle: u64, kind: u32, bodies: u32) -> Result<Conditional> {
        let most = match kind {
            conditional::TYPE_IF => 2,
            conditional::TYPE_WHILE => 1,
            conditional::TYPE_SWITCH => 1 << 16,
            _ => 0,
        };
        ensure((1..=most).contains(&bodies))?;
        let find = |graph: Arc<Graph>| {
            graph.state.lock().conditions.iter().find(|it| it.value.handle() == handle).cloned()
        };
        let condition =
            Handle::<Graph>::all().into_iter().rev().find_map(find).ok_or(Code::INVALID_VALUE)?;
        ensure(!condition.is_used.swap(true, Relaxed))?;
        Ok(Conditional {
            condition,
            kind,
            bodies: (0..bodies).map(|_| Graph::create(Role::Body)).collect(),
        })
    }
}

impl Node {
    pub(super) fn create(graph: Weak<Graph>, operation: Operation) -> Arc<Node> {
        Handle::create(|handle| Node {
            handle,
            graph,
            operation: operation.into(),
            lent: Mutex::default(),
        })
    }

    pub(super) fn destroy(&self) {
        let _ = self.handle.remove();
        self.operation().graphs().iter().for_each(|graph| graph.destroy());
    }

    pub fn graph(&self) -> Result<Arc<Graph>> {
        super::upgrade(&self.graph)
    }

    pub fn operation(&self) -> Operation {
        self.operation.lock().clone()
    }

    pub fn set(&self, new: Operation) -> Result {
        let old = self.operation();
        *self.operation.lock() = old.replaced_by(new)?;
        old.graphs().iter().for_each(|graph| graph.destroy());
        self.lent.lock().clear();
        Ok(())
    }

    /// Reads or changes a kernel node's attributes.
    pub fn with_attributes<T>(
        &self,
        act: impl FnOnce(&mut crate::work::Attributes) -> Result<T>,
    ) -> Result<T> {
        match &mut *self.operation.lock() {
            Operation::Work(Work::Launch(launch)) => act(&mut launch.attributes),
            _ => Err(Code::INVALID_VALUE),
        }
    }

    /// Keeps an array for the program to read. Its elements do not move.
    pub fn keep<T: Send + 'static>(&self, values: Vec<T>) {
        self.lent.lock().push(Box::new(values));
    }
}
