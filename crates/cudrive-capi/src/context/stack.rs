//! Each thread's stack of current contexts. It holds handles, so a context that another thread destroys
//! stays current here, and gives errors.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use smallvec::SmallVec;

use super::Context;
use crate::abi::Handle;

type Stack = SmallVec<[Handle<Context>; 8]>;

thread_local! {
    // It has no destructor, since programs make calls after those have run, as they exit.
    static STACK: RefCell<ManuallyDrop<Stack>> = RefCell::default();
}

/// The current context, or null.
#[inline]
pub fn top() -> Handle<Context> {
    STACK.with_borrow(|stack| stack.last().copied().unwrap_or(Handle::NULL))
}

pub fn push(context: Handle<Context>) {
    STACK.with_borrow_mut(|stack| stack.push(context));
}

pub fn pop() -> Option<Handle<Context>> {
    STACK.with_borrow_mut(|stack| {
        let top = stack.pop();
        stack.shrink_to_fit();
        top
    })
}

/// Replaces the top, or with null only removes it.
pub fn set(context: Handle<Context>) {
    pop();
    if !context.is_null() {
        push(context);
    }
}
