//! A graph as it was at one moment, as a list of steps to run in order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::user_object::Reference;
use super::{Condition, Conditional, Graph, Node, Operation};
use crate::abi::constants::{conditional, instantiate_result, update_result};
use crate::abi::{Code, Handle};
use crate::context::Context;
use crate::work::{self, Work};

#[derive(Clone)]
pub struct Plan {
    pub steps: Vec<Step>,
    conditions: Vec<Arc<Condition>>,
    _user_objects: Vec<Arc<Reference>>,
}

#[derive(Clone)]
pub struct Step {
    pub node: Handle<Node>,
    /// The steps that it follows, by their places.
    after: Vec<usize>,
    pub operation: Operation,
    /// A plan for each graph within the operation.
    pub inner: Vec<Arc<Plan>>,
    pub is_enabled: bool,
}

/// A `CUgraphInstantiateResult` or a `CUgraphExecUpdateResult`, and the node that it is about.
pub type Objection = (u32, Handle<Node>);

impl Plan {
    /// Among the nodes that are ready, the one that was added first comes next.
    pub fn of(graph: &Graph) -> Result<Plan, Objection> {
        let state = graph.state.lock().clone();
        if state.conditions.iter().any(|it| !it.is_used.load(Relaxed)) {
            return Err((instantiate_result::CONDITIONAL_HANDLE_UNUSED, Handle::NULL));
        }
        let count = state.nodes.len();
        let indices: HashMap<u64, usize> =
            state.nodes.iter().map(|it| it.handle.0).zip(0..).collect();
        let (mut followers, mut awaited) = (vec![Vec::new(); count], vec![0; count]);
        for edge in &state.edges {
            followers[indices[&edge.from.0]].push(indices[&edge.to.0]);
            awaited[indices[&edge.to.0]] += 1;
        }
        let mut ready: BinaryHeap<_> =
            (0..count).filter(|&it| awaited[it] == 0).map(Reverse).collect();
        let (mut steps, mut after) = (Vec::with_capacity(count), vec![Vec::new(); count]);
        while let Some(Reverse(index)) = ready.pop() {
            for &follower in &followers[index] {
                after[follower].push(steps.len());
                if after[follower].len() == awaited[follower] {
                    ready.push(Reverse(follower));
                }
            }
            let (node, operation) = (state.nodes[index].handle, state.nodes[index].operation());
            let (after, inner) =
                (std::mem::take(&mut after[index]), Step::plans_within(&operation)?);
            steps.push(Step { node, after, operation, inner, is_enabled: true });
        }
        if steps.len() < count {
            return Err((instantiate_result::INVALID_STRUCTURE, Handle::NULL));
        }
        let _user_objects = state.user_objects.into_iter().map(|it| it.0).collect();
        Ok(Plan { steps, conditions: state.conditions, _user_objects })
    }

    /// Calls `visit` with this plan, and with every plan within it.
    pub fn for_each(&self, visit: &mut impl FnMut(&Plan)) {
        visit(self);
        self.steps.iter().flat_map(|step| &step.inner).for_each(|inner| inner.for_each(visit));
    }

    /// The step of a node, which may be within another step.
    pub fn step_mut(&mut self, node: Handle<Node>) -> Option<&mut Step> {
        if let Some(index) = self.steps.iter().position(|step| step.node == node) {
            return Some(&mut self.steps[index]);
        }
        let mut inner = self.steps.iter_mut().flat_map(|step| &mut step.inner);
        inner.find_map(|plan| Arc::make_mut(plan).step_mut(node))
    }

    /// Becomes the update of `old`, whose shape it must have. Steps go on being known by the old nodes.
    pub fn succeed(&mut self, old: &Plan) -> Result<(), Objection> {
        if self.steps.len() != old.steps.len() {
            return Err((update_result::ERROR_TOPOLOGY_CHANGED, Handle::NULL));
        }
        self.steps.iter_mut().zip(&old.steps).try_for_each(|(new, old)| new.succeed(old))
    }

    /// Sets the conditions that have a default, as a launch starts.
    pub fn reset_conditions(&self) {
        self.for_each(&mut |plan| {
            plan.conditions
                .iter()
                .for_each(|it| it.default.into_iter().for_each(|value| it.value.set(value)))
        });
    }

    pub fn run(&self, context: &Context) {
        self.steps.iter().for_each(|step| step.run(context));
    }
}

impl Step {
    pub fn plans_within(operation: &Operation) -> Result<Vec<Arc<Plan>>, Objection> {
        operation.graphs().iter().map(|graph| Plan::of(graph).map(Arc::new)).collect()
    }

    fn succeed(&mut self, old: &Step) -> Result<(), Objection> {
        let objection = match (&self.operation, &old.operation) {
            _ if self.after != old.after => update_result::ERROR_TOPOLOGY_CHANGED,
            (new, old) if new.kind() != old.kind() => update_result::ERROR_NODE_TYPE_CHANGED,
            (Operation::Work(Work::Launch(new)), Operation::Work(Work::Launch(old)))
                if new.attributes.is_cooperative() != old.attributes.is_cooperative() =>
            {
                update_result::ERROR_ATTRIBUTES_CHANGED
            }
            (Operation::Conditional(new), Operation::Conditional(old))
                if (new.kind, new.bodies.len()) != (old.kind, old.bodies.len()) =>
            {
                update_result::ERROR_PARAMETERS_CHANGED
            }
            _ => {
                (self.node, self.is_enabled) = (old.node, old.is_enabled);
                let mut pairs = self.inner.iter_mut().zip(&old.inner);
                return pairs.try_for_each(|(new, old)| Arc::make_mut(new).succeed(old));
            }
        };
        Err((objection, self.node))
    }

    /// Events are left to whoever submits the plan, since they must be recorded as that is done.
    pub fn run(&self, context: &Context) {
        match &self.operation {
            Operation::Work(work) if self.is_enabled => work.run(context),
            Operation::Child(_) => self.inner[0].run(context),
            Operation::Allocate(held) => held.0.open(),
            Operation::Free(allocation) => allocation.close(),
            Operation::Conditional(conditional) => self.run_conditional(conditional, context),
            Operation::Work(_) | Operation::Empty | Operation::Record(_) | Operation::Wait(_) => {}
        }
    }

    fn run_conditional(&self, node: &Conditional, context: &Context) {
        let (value, started) = (|| node.condition.value.get(), Instant::now());
        if node.kind != conditional::TYPE_WHILE {
            let index = if node.kind == conditional::TYPE_IF {
                usize::from(value() == 0)
            } else {
                value() as usize
            };
            return self.inner.get(index).into_iter().for_each(|body| body.run(context));
        }
        while value() != 0 && !context.health.is_stopped() {
            self.inner[0].run(context);
            if let Some(timeout) = context.settings.timeout.filter(|&it| started.elapsed() > it) {
                work::fault(
                    context,
                    Code::LAUNCH_TIMEOUT,
                    format_args!("a graph's loop timed out after {timeout:?}"),
                );
            }
        }
    }
}
