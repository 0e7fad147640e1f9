//! A loaded module, whose kernels are lowered on first use.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::execute::Kernel;
use crate::link::{FunctionId, LinkedProgram, LoadError, Symbol};
use crate::machine::Machine;

/// One or more PTX modules, linked and loaded on a [`Machine`].
#[derive(Debug)]
pub struct Module {
    program: Arc<LinkedProgram>,
    /// With the room for recursion that each was lowered with.
    kernels: Mutex<HashMap<(FunctionId, usize), Arc<Kernel>>>,
}

impl Machine {
    /// Links `modules`, and places and initialises their variables.
    pub fn load(
        self: &Arc<Self>,
        modules: &[Arc<cudrive_ptx::Module>],
    ) -> Result<Arc<Module>, LoadError> {
        let program = Arc::new(LinkedProgram::new(self, modules)?);
        Ok(Arc::new(Module { program, kernels: Mutex::default() }))
    }
}

impl Module {
    /// The address and size of a `.global` or `.const` variable.
    pub fn variable(&self, symbol: &str) -> Option<(u64, usize)> {
        self.program.symbols.find(symbol).find_map(|symbol| match symbol {
            Symbol::Variable(id) => {
                self.program.placed(id).map(|placed| (placed.address, placed.size))
            }
            Symbol::Function(_) => None,
        })
    }

    /// The kernel of this symbol. It is refused if it reaches anything that this device lacks.
    pub fn kernel(&self, symbol: &str) -> Result<Arc<Kernel>, LoadError> {
        let id = self.program.symbols.find(symbol).find_map(|symbol| match symbol {
            Symbol::Function(id) if self.program.symbols.function(id).is_kernel => Some(id),
            _ => None,
        });
        let id =
            id.ok_or_else(|| LoadError::new(format!("the module has no kernel `{symbol}`")))?;
        let key = (id, self.program.machine.stack_bytes());
        if let Some(kernel) = self.kernels.lock().get(&key) {
            return Ok(Arc::clone(kernel));
        }
        let kernel = Arc::new(Kernel::new(&self.program, id)?);
        Ok(Arc::clone(self.kernels.lock().entry(key).or_insert(kernel)))
    }
}
