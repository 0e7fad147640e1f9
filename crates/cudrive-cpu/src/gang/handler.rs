//! What runs an instruction, and what it runs on.
//!
//! Each instruction has a [`Step`] with a pointer to its handler. Unlike one large `match`, that
//! lets each handler be specialised for its operand types and compiled for AVX2.

use std::ops::{Deref, DerefMut};

use crate::code::{Code, Fixed, Inst, Slot, Space};
use crate::gang::check::Checker;
use crate::gang::state::{ExecResult, State};

/// The threads of one or more blocks, with their checker. It dereferences to their [`State`].
pub(crate) struct Gang<'a> {
    pub(super) state: State<'a>,
    pub(super) check: Option<Box<Checker>>,
    /// One for each instruction of the state's code.
    pub(super) steps: &'a [Step],
}

impl<'a> Deref for Gang<'a> {
    type Target = State<'a>;

    #[inline(always)]
    fn deref(&self) -> &State<'a> {
        &self.state
    }
}

impl<'a> DerefMut for Gang<'a> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut State<'a> {
        &mut self.state
    }
}

/// Runs one instruction for the active lanes. It is `unsafe` only because it may need AVX2.
pub(super) type Handler = unsafe fn(&mut Gang<'_>, &Step) -> ExecResult;

/// A [`Handler`] with this body. On x86-64 it is compiled for AVX2, so only the fast paths use
/// this. Whatever should be vectorised must be `#[inline(always)]` all the way down.
macro_rules! handler {
    (|$gang:ident, $step:ident| $body:expr) => {{
        #[cfg_attr(
            target_arch = "x86_64",
            target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")
        )]
        fn run(
            $gang: &mut $crate::gang::handler::Gang<'_>,
            $step: &$crate::gang::handler::Step,
        ) -> $crate::gang::state::ExecResult {
            $body
        }
        run as $crate::gang::handler::Handler
    }};
}
pub(super) use handler;

/// An instruction as the interpreter loop sees it: a handler, and the operands that fast paths use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    handler: Handler,
    /// An immediate operand, whose meaning depends on the handler.
    pub(super) extra: u64,
    /// The first result, and the first three sources. Missing ones are the constant 0.
    pub(super) d: Slot,
    pub(super) a: Slot,
    pub(super) b: Slot,
    pub(super) c: Slot,
    /// The first result's bit in a `LiveSet`.
    pub(super) bit: u8,
    /// For an access to memory, its state space and how many elements it has.
    pub(super) space: Space,
    pub(super) count: u8,
    /// An immediate operand for a handler that also does the work of later steps.
    pub(super) fused: u8,
    /// Whether the handler is a fast path.
    pub(super) is_fast: bool,
}

impl Step {
    /// A step with a handler that any processor can run.
    pub(super) fn new(
        code: &Code,
        inst: &Inst,
        handler: fn(&mut Gang<'_>, &Step) -> ExecResult,
    ) -> Step {
        let zero = code.slot_of(Fixed::Constant(0));
        let [a, b, c] = [0, 1, 2].map(|index| inst.ins.get(index).copied().unwrap_or(zero));
        let d = inst.outs.first().copied().unwrap_or(zero);
        Step {
            handler,
            extra: 0,
            space: Space::Generic,
            count: 0,
            fused: 0,
            is_fast: false,
            d,
            a,
            b,
            c,
            bit: code.slots[d as usize].bit,
        }
    }

    /// # Safety
    ///
    /// This processor must have the features that `handler` is compiled for.
    pub(super) unsafe fn set_handler(&mut self, handler: Handler) {
        self.handler = handler;
    }

    /// The same step with another first result.
    pub(super) fn with_result(&self, code: &Code, d: Slot) -> Step {
        Step { d, bit: code.slots[d as usize].bit, ..*self }
    }

    /// The same step with another first source.
    #[inline(always)]
    pub(super) fn with_source(&self, a: Slot) -> Step {
        Step { a, ..*self }
    }

    #[inline(always)]
    pub(super) fn run(&self, gang: &mut Gang<'_>) -> ExecResult {
        // SAFETY: `new` takes a safe function, and the caller of `set_handler` guarantees that the
        // processor has the features that its handler needs.
        unsafe { (self.handler)(gang, self) }
    }
}
