//! What went wrong in a launch, as a finished report.

use std::fmt;

use cudrive_ptx::wording::printable;

/// The class of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// An access outside every buffer and variable that the kernel may touch.
    OutOfBounds,
    /// The same, where an [`Owner`](crate::Owner) says that a GPU's allocation would have padding.
    InPadding,
    /// An access at an address that is no multiple of its size.
    Misaligned,
    /// An access to a dropped buffer or to memory that was given to `free`, or a bad `free`.
    FreedMemory,
    /// An access through a null pointer.
    NullPointer,
    /// A write to constant memory, or to a buffer that was passed as read-only.
    ReadOnly,
    /// A failed `assert`.
    Assertion,
    /// A `trap` or `brkpt` instruction.
    Trap,
    /// Calls or `alloca` used up a thread's stack.
    StackOverflow,
    /// Threads wait at a barrier or warp collective that can never complete.
    Deadlock,
    /// An operand that its instruction does not allow, such as a call to no function.
    IllegalOperation,
    /// Checking found two unordered accesses to shared or global memory, at least one of them a write.
    Race,
    /// Checking found a use of memory that nothing had written.
    Uninitialized,
    /// The launch outlasted its timeout.
    Timeout,
    /// The launch was stopped through its flag.
    Interrupted,
    /// The launch's shape or parameters do not fit the kernel or the device.
    InvalidLaunch,
    /// The launch needs more host memory than is allowed or available.
    OutOfMemory,
}

/// Why a launch ended early. Its first line stands alone, and later ones are indented by two.
#[derive(Clone, Debug)]
pub struct Fault {
    kind: FaultKind,
    report: String,
}

impl Fault {
    /// `what` follows the kernel's name: "read out of bounds".
    pub(crate) fn new(kind: FaultKind, kernel: &str, what: &str) -> Box<Fault> {
        // The arguments of a library's templates can fill a screen.
        let template = kernel.split_once('<').filter(|_| kernel.len() > 160);
        let kernel = template.map_or(kernel.to_owned(), |(name, _)| format!("{name}<...>"));
        Box::new(Fault { kind, report: printable(&format!("`{kernel}` {what}")) })
    }

    pub(crate) fn add_line(&mut self, line: &str) {
        self.report += "\n  ";
        self.report += &printable(line);
    }

    /// The class of the fault.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.report)
    }
}

impl std::error::Error for Fault {}
