//! What the host keeps of a guarded launch until it has ended, to word its fault.

use std::sync::Arc;

use cudrive_guard::table::{Image, Record};
use cudrive_guard::{Granted, Guarded};
use cudrive_ptx::wording::name_argument;

use crate::backend::BufferRange;

/// The `position` of a range that is no argument's.
pub(super) const NO_ARGUMENT: usize = usize::MAX;

/// What all launches of a kernel share. It keeps no module alive.
pub(super) struct Plan {
    pub name: String,
    pub guarded: Guarded,
    /// The module's variables that the kernel may reach.
    pub variables: Vec<Granted>,
    /// The address of each of the layout's globals.
    pub globals: Vec<u64>,
}

/// One launch.
#[derive(Clone)]
pub(in crate::core) struct Description {
    pub(super) id: u64,
    pub(super) plan: Arc<Plan>,
    /// Its arguments' memory, and then its exports.
    pub(super) ranges: Vec<BufferRange>,
    /// The start of each root's range.
    pub(super) roots: Vec<u64>,
    pub(super) images: Vec<Image>,
    pub(super) shared_bytes: u32,
    pub(super) is_cooperative: bool,
}

impl Description {
    pub(super) fn new(plan: &Arc<Plan>) -> Self {
        let (id, ranges, roots, images, shared_bytes, is_cooperative) = Default::default();
        Self { id, plan: plan.clone(), ranges, roots, images, shared_bytes, is_cooperative }
    }

    /// Empties it for another launch, and keeps its memory.
    #[inline]
    pub(super) fn reset(&mut self, plan: &Arc<Plan>) {
        if !Arc::ptr_eq(&self.plan, plan) {
            self.plan = plan.clone();
        }
        self.ranges.clear();
        self.roots.clear();
        self.images.clear();
    }

    pub(super) fn explain(&self, record: &Record) -> String {
        let granted = self.ranges.iter().map(|it| {
            let argument = (it.position != NO_ARGUMENT).then_some((it.position, it.element.size));
            let name = match argument {
                Some((index, size)) => name_argument(index, it.bytes, it.element.name(), size),
                None => format!("an export of {} bytes", it.bytes),
            };
            Granted {
                range: it.address..it.address + it.bytes as u64,
                is_writable: it.writes,
                name,
                argument,
            }
        });
        let Self { plan, roots, images, shared_bytes, is_cooperative, .. } = self;
        let launch = cudrive_guard::Launch {
            name: &plan.name,
            granted: &granted.chain(plan.variables.iter().cloned()).collect::<Vec<_>>(),
            roots,
            globals: &plan.globals,
            images,
            shared_bytes: *shared_bytes,
            is_cooperative: *is_cooperative,
        };
        plan.guarded.explain(record, &launch)
    }
}
