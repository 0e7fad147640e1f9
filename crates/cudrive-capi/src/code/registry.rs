//! What nvcc's generated code registers before `main`: its fatbins, and the host addresses by which the
//! runtime knows their kernels and variables. Registering reads no code, and does not initialise the device.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Function, Kernel, Library};
use crate::abi::{Bytes, Code, Handle, Out, Result, call};
use crate::context::Context;
use crate::memory::Allocation;

/// A list has several entries for one address where a template or an inline variable is in several
/// files. The first stands for it, and the next takes over if that one's library is unloaded.
struct Registry {
    kernels: BTreeMap<u64, Vec<Arc<Kernel>>>,
    variables: BTreeMap<u64, Vec<(Handle<Library>, String)>>,
    /// The host's pointer to each managed variable.
    managed: Vec<(Handle<Library>, Out<u64>, String)>,
}

static REGISTRY: RwLock<Registry> = RwLock::new(Registry {
    kernels: BTreeMap::new(),
    variables: BTreeMap::new(),
    managed: Vec::new(),
});

pub fn add_library(image: Bytes) -> Handle<Library> {
    Library::registered(image).handle
}

pub fn remove_library(library: Handle<Library>) -> Result {
    library.get()?.unload();
    let mut registry = REGISTRY.write();
    registry.kernels.retain(|_, all| {
        all.retain(|kernel| kernel.library != library);
        !all.is_empty()
    });
    registry.variables.retain(|_, all| {
        all.retain(|variable| variable.0 != library);
        !all.is_empty()
    });
    registry.managed.retain(|variable| variable.0 != library);
    Ok(())
}

pub fn add_kernel(library: Handle<Library>, stub: u64, symbol: CString) -> Result {
    let kernel = library.get()?.kernel(symbol);
    REGISTRY.write().kernels.entry(stub).or_default().push(kernel);
    Ok(())
}

pub fn add_variable(library: Handle<Library>, shadow: u64, symbol: String) {
    REGISTRY.write().variables.entry(shadow).or_default().push((library, symbol));
}

pub fn add_managed(library: Handle<Library>, pointer: Out<u64>, symbol: String) {
    REGISTRY.write().managed.push((library, pointer, symbol));
}

/// Loads a library, and points the host's code at its managed variables.
pub fn place_managed(library: Handle<Library>) -> Result {
    let module = library.get()?.module(&*Context::current_even_if_lost()?)?;
    let registry = REGISTRY.read();
    let mut own = registry.managed.iter().filter(|it| it.0 == library);
    own.try_for_each(|(_, pointer, symbol)| pointer.set(module.variable(symbol)?.start))
}

/// The kernel of a host function that nvcc generated.
pub fn kernel(stub: u64) -> Option<Arc<Kernel>> {
    Some(REGISTRY.read().kernels.get(&stub)?.first()?.clone())
}

/// The function that a launch or a query names: by its own handle, by a kernel's, or in the runtime by
/// the address of its host function.
#[inline]
pub fn function(name: u64, context: &Context) -> Result<Arc<Function>> {
    let of_kernel = || {
        Some(
            Handle::<Kernel>::from_raw(name).get().ok().or_else(|| kernel(name))?.function(context),
        )
    };
    let own = || {
        Handle::<Function>::from_raw(name)
            .get()
            .ok()
            .filter(|it| it.context_id == context.id)
            .map(Ok)
    };
    let found =
        if call::is_runtime() { of_kernel().or_else(own) } else { own().or_else(of_kernel) };
    match found {
        Some(Err(Code::NOT_FOUND)) => {
            Err(call::either(Code::NOT_FOUND, Code::INVALID_DEVICE_FUNCTION))
        }
        Some(function) => function,
        None if name == 0 => Err(call::either(Code::INVALID_HANDLE, Code::INVALID_DEVICE_FUNCTION)),
        None => Err(Code::INVALID_HANDLE),
    }
}

/// The variable that the runtime knows by a host address.
pub fn variable(shadow: u64, context: &Context) -> Result<Arc<Allocation>> {
    let registered = REGISTRY.read().variables.get(&shadow).and_then(|all| all.first().cloned());
    let Some((library, symbol)) = registered else {
        // The host names a managed variable by its real address.
        let managed = crate::memory::table::find(shadow).filter(|it| it.start == shadow);
        return managed
            .filter(|it| it.request.module.is_some() && it.kind().is_managed())
            .ok_or(Code::INVALID_SYMBOL);
    };
    library.get()?.module(context)?.variable(&symbol).map_err(|_| Code::INVALID_SYMBOL)
}
