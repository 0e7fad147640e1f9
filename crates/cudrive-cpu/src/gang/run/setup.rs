//! Makes a gang from new or reused memory, and starts blocks in it.

use crate::code::{Code, Fixed, Slot};
use crate::gang::check::Checker;
use crate::gang::handler::{Gang, Step};
use crate::gang::state::State;
use crate::gang::state::shape::Shape;
use crate::gang::state::storage::Storage;
use crate::launch::Grid;

/// What a gang allocates, and a later launch of the same kernel and shape can reuse.
#[derive(Debug)]
pub(crate) struct GangMemory {
    storage: Storage,
    check: Option<Box<Checker>>,
}

impl GangMemory {
    /// About how much host memory one takes if all of it is touched.
    pub fn bytes(code: &Code, shape: &Shape, check: bool) -> usize {
        let shared = shape.blocks * shape.shared_stride();
        Storage::bytes(code, shape) + if check { Checker::bytes(shared) } else { 0 }
    }

    /// `None` if the host has no memory for it.
    pub fn new(code: &Code, shape: Shape, check: bool) -> Option<GangMemory> {
        let storage = Storage::new(code, shape)?;
        Some(GangMemory { storage, check: check.then(|| Box::new(Checker::new(code, &shape))) })
    }

    /// Whether a launch of this shape can use it.
    pub fn suits(&self, shape: &Shape) -> bool {
        self.storage.suits(shape)
    }
}

impl<'a> Gang<'a> {
    /// `steps`, `launch_values` and `memory` must have been made for `code`.
    pub fn new(
        grid: &'a Grid<'a>,
        code: &'a Code,
        steps: &'a [Step],
        launch_values: &[(Slot, Fixed)],
        memory: GangMemory,
    ) -> Box<Gang<'a>> {
        let state = State::new(grid, code, launch_values, memory.storage);
        Box::new(Gang { state, check: memory.check, steps })
    }

    pub fn into_memory(mut self) -> GangMemory {
        // Deep recursion can have made the call stacks far larger than all the rest.
        self.state.storage.calls.clear();
        self.check.iter_mut().for_each(|check| check.leave_launch());
        GangMemory { storage: self.state.storage, check: self.check }
    }

    /// Starts `blocks` new blocks. The earlier ones must be done. `number` is the gang's index in
    /// the grid.
    pub fn start(&mut self, first_block: [u32; 3], blocks: usize, number: u64) {
        self.state.start(first_block, blocks, number);
        if let Some(check) = &mut self.check {
            check.reset(&self.state.shape, self.state.code.reserved_shared());
        }
    }
}
