//! The device's primary context, which the runtime and the driver's users share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::{Context, stack};
use crate::abi::{Code, Handle, Result};

struct State {
    retained: usize,
    /// Whether one of those is the runtime's.
    runtime_retains: bool,
    flags: u32,
}

static STATE: Mutex<State> = Mutex::new(State { retained: 0, runtime_retains: false, flags: 0 });

/// Its handle, which names a context only while it is active.
pub fn handle() -> Handle<Context> {
    static HANDLE: LazyLock<Handle<Context>> = LazyLock::new(Handle::fresh);
    *HANDLE
}

fn activate(state: &State) -> Result<Arc<Context>> {
    handle().get().or_else(|_| Context::create(handle(), state.flags))
}

pub fn retain() -> Result<Arc<Context>> {
    let mut state = STATE.lock();
    activate(&state).inspect(|_| state.retained += 1)
}

/// Gives the context if that was its last user. The caller then ends it.
pub fn release() -> Result<Option<Arc<Context>>> {
    let mut state = STATE.lock();
    state.retained = state.retained.checked_sub(1).ok_or(Code::INVALID_CONTEXT)?;
    if state.retained > 0 {
        return Ok(None);
    }
    state.runtime_retains = false;
    Ok(handle().remove().ok())
}

/// Makes it inactive, and gives it for the caller to end. Its users still have to release it.
pub fn reset() -> Option<Arc<Context>> {
    STATE.lock().flags = 0;
    handle().remove().ok()
}

/// Makes it active, for the runtime.
pub fn start() -> Result<Arc<Context>> {
    let mut state = STATE.lock();
    let context = activate(&state)?;
    state.retained += usize::from(!std::mem::replace(&mut state.runtime_retains, true));
    Ok(context)
}

/// The same, and makes it current.
pub fn bind() -> Result<Arc<Context>> {
    start().inspect(|context| stack::set(context.handle))
}

pub fn flags() -> u32 {
    handle().get().map_or_else(|_| STATE.lock().flags, |context| context.flags.load(Relaxed))
}

pub fn set_flags(flags: u32) -> Result {
    super::check_flags(flags)?;
    STATE.lock().flags = flags;
    handle().get().iter().for_each(|context| context.flags.store(flags, Relaxed));
    Ok(())
}
