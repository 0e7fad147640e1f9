//! Where in the program a call was made. Only return addresses are kept, and they are turned into
//! names when a report needs them.
//!
//! Unwinding takes microseconds, so each thread remembers its recent stacks, with the place on the
//! stack of each return address. A call at the same depth that finds them all unchanged reuses them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::{fmt, ptr};

use super::symbols;

/// Enough to get out of this library, and out of Thrust's allocators when they are not inlined.
const MAX_FRAMES: usize = 32;
const REMEMBERED: usize = 16;

/// A function of the API, and the code that called it. It prints as `cudaMalloc at app.cu:12`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    function: &'static str,
    /// An address within each calling instruction, the innermost first.
    calls: Arc<[usize]>,
}

struct Frame {
    call: usize,
    /// The stack pointer before the call.
    stack: usize,
}

struct Remembered {
    depth: usize,
    frames: Vec<Frame>,
    calls: Arc<[usize]>,
}

thread_local! {
    static RECENT: RefCell<VecDeque<Remembered>> = const { RefCell::new(VecDeque::new()) };
}

impl Site {
    #[inline(never)]
    pub fn here(function: &'static str) -> Site {
        let depth = ptr::from_ref(&function).addr();
        let known = RECENT.try_with(|recent| {
            let recent = recent.borrow();
            let mut candidates = recent.iter().filter(|it| it.depth == depth);
            candidates
                .find(|it| it.frames.iter().all(Frame::is_on_stack))
                .map(|it| it.calls.clone())
        });
        if let Ok(Some(calls)) = known {
            return Site { function, calls };
        }
        let mut frames = unwind();
        frames.retain(|frame| frame.stack > depth);
        let calls: Arc<[usize]> = frames.iter().map(|frame| frame.call).collect();
        if cfg!(target_arch = "x86_64") && frames.iter().all(Frame::is_on_stack) {
            // This fails only while the thread ends, and then nothing is worth remembering.
            let _ = RECENT.try_with(|recent| {
                let mut recent = recent.borrow_mut();
                recent.truncate(REMEMBERED - 1);
                recent.push_front(Remembered { depth, frames, calls: calls.clone() });
            });
        }
        Site { function, calls }
    }

    /// The code that the signal now being handled has interrupted.
    pub fn interrupted() -> Site {
        Site { function: "", calls: unwind().iter().map(|frame| frame.call).collect() }
    }

    /// `at app.cu:12`, or the best that the program's symbols allow.
    pub fn place(&self) -> String {
        symbols::describe(&self.calls)
    }

    /// The file of the innermost caller outside this library.
    pub fn calling_object(&self) -> Option<String> {
        let mut objects = self.calls.iter().filter_map(|&call| symbols::object_at(call));
        objects.find(|object| !object.is_own).map(|object| object.name())
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.function, self.place())
    }
}

impl Frame {
    /// Whether the call is in progress, on x86-64, where its return address is the word below `stack`.
    fn is_on_stack(&self) -> bool {
        let slot = ptr::with_exposed_provenance::<usize>(self.stack - size_of::<usize>());
        // SAFETY: the unwinder found this word on this thread's stack, above a depth at which the
        // thread is now. Frames are tested from the innermost, so the one that the word belongs to
        // has just been shown to exist.
        unsafe { slot.read_volatile() == self.call + 1 }
    }
}

#[allow(improper_ctypes, reason = "the unwinder only passes the reference on")]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut Vec<Frame>) -> c_int,
        frames: &mut Vec<Frame>,
    ) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_exact: &mut c_int) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

#[inline(never)]
fn unwind() -> Vec<Frame> {
    extern "C" fn visit(context: *mut c_void, frames: &mut Vec<Frame>) -> c_int {
        const END_OF_STACK: c_int = 5;
        let mut is_exact = 0;
        // SAFETY: the unwinder promises that the context is valid during this call.
        let (address, stack) =
            unsafe { (_Unwind_GetIPInfo(context, &mut is_exact), _Unwind_GetCFA(context)) };
        if address == 0 || frames.len() == MAX_FRAMES {
            return END_OF_STACK;
        }
        frames.push(Frame { call: address - usize::from(is_exact == 0), stack });
        0
    }
    let mut frames = Vec::with_capacity(MAX_FRAMES);
    // SAFETY: the unwinder only passes `frames` on to `visit`, on this thread, before it returns.
    unsafe { _Unwind_Backtrace(visit, &mut frames) };
    frames
}
