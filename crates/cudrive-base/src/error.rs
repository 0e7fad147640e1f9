//! cudrive's one error type: a kind for programs, and a message for people.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use crate::append_note;

/// `Result` with cudrive's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in a form that a program can match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A value that makes no sense here: a range, a length, a buffer of another context.
    InvalidInput,
    /// The arguments of a launch do not fit the kernel's parameters.
    ArgumentMismatch,
    /// The grid, the block or the shared memory is beyond what the kernel or the device allows.
    LaunchLimit,
    /// The shapes of arrays do not fit each other, or the operation.
    ShapeMismatch,
    /// A `DeviceVec` overflowed. See [`Error::needed_capacity`].
    Overflow,
    /// A matrix is singular or not positive definite, or a sum or a product of integers does not fit its type.
    Numerical,
    /// PTX, a cubin or a fatbin is damaged, or cannot be loaded or linked.
    InvalidProgram,
    /// CUDA C++ did not compile.
    Compile,
    /// There is no such device, kernel or variable.
    NotFound,
    /// NVIDIA's driver, one of its libraries or one of its tools is not installed.
    NotInstalled,
    /// The device or the driver cannot do this.
    Unsupported,
    /// The device or the host has too little free memory.
    OutOfMemory,
    /// The host holds a guard on memory that this work would use.
    Busy,
    /// A kernel did something wrong, and the context is still usable.
    KernelFault,
    /// A kernel was stopped by its timeout or by an interrupt, and the context is still usable.
    Stopped,
    /// The context can no longer be used: a kernel faulted on a GPU, or the process has forked.
    ContextLost,
    /// A file could not be read or written.
    Io,
    /// Any other failure of the driver.
    Driver,
    /// None of these. It is for libraries that are built on cudrive, which never makes one itself.
    Other,
}

/// An error whose message names the cause and, where there is one, the way out.
///
/// The message's first line stands alone; further lines are indented. `Debug` prints the same
/// text, so that `unwrap` and a `main` that returns the error read well.
///
/// A library that is built on cudrive can make its own, where it must return this type:
///
/// ```
/// # use cudrive_base as cudrive;
/// use cudrive::{Error, ErrorKind};
///
/// let error = Error::new(ErrorKind::InvalidInput, "the filter has 4 taps").note("give it an odd number");
/// assert_eq!(error.to_string(), "the filter has 4 taps\n  give it an odd number");
///
/// let error = "4.5".parse::<u32>().map_err(Error::other).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Other);
/// assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
/// ```
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    driver_code: Option<u32>,
    log: Option<String>,
    needed_capacity: Option<usize>,
    wrapped: Option<Arc<AssertUnwindSafe<Foreign>>>,
}

type Foreign = Box<dyn std::error::Error + Send + Sync>;

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The `CUresult` behind this error, if it came from the driver.
    pub fn driver_code(&self) -> Option<u32> {
        self.0.driver_code
    }

    /// The whole log of the compiler or linker behind this error. The message shows its start.
    pub fn log(&self) -> Option<&str> {
        self.0.log.as_deref()
    }

    /// The capacity that would have been enough, for an error of kind [`Overflow`](ErrorKind::Overflow).
    pub fn needed_capacity(&self) -> Option<usize> {
        self.0.needed_capacity
    }

    /// The error that [`other`](Self::other) was given, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.wrapped.as_ref()?.downcast_ref()
    }

    /// An error of your own. The message is one line, to which [`note`](Self::note) adds more.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Inner {
            kind,
            message: message.into(),
            driver_code: None,
            log: None,
            needed_capacity: None,
            wrapped: None,
        }))
    }

    /// Wraps an error of another type, and takes its message. The kind is [`Other`](ErrorKind::Other).
    #[cold]
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let wrapped = error.into();
        let mut error = Self::new(ErrorKind::Other, wrapped.to_string());
        Arc::make_mut(&mut error.0).wrapped = Some(Arc::new(AssertUnwindSafe(wrapped)));
        error
    }

    /// "cannot `action` `path`: `cause`".
    #[doc(hidden)]
    pub fn io(action: &str, path: &std::path::Path, cause: &std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display()))
    }

    /// "the host has no room for `what`", where `what` is often a [`Size`](crate::Size).
    #[cold]
    #[doc(hidden)]
    pub fn host_out_of_memory(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::OutOfMemory, format!("the host has no room for {what}"))
    }

    /// Adds each line of `text` below the message, indented.
    #[must_use]
    pub fn note(mut self, text: impl fmt::Display) -> Self {
        append_note(&mut Arc::make_mut(&mut self.0).message, text);
        self
    }

    #[doc(hidden)]
    pub fn with_driver_code(mut self, code: u32) -> Self {
        Arc::make_mut(&mut self.0).driver_code = Some(code);
        self
    }

    #[doc(hidden)]
    pub fn with_needed_capacity(mut self, capacity: usize) -> Self {
        Arc::make_mut(&mut self.0).needed_capacity = Some(capacity);
        self
    }

    #[doc(hidden)]
    pub fn with_log(mut self, log: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).log = Some(log.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        // The message is the wrapped error's own, so that is not a further cause.
        self.0.wrapped.as_ref()?.source()
    }
}

/// An error from a call that took ownership of host data, with that data handed back.
///
/// `?` turns it into an [`Error`] and drops the data.
pub struct Rejected<B> {
    error: Error,
    data: B,
}

impl<B> Rejected<B> {
    #[doc(hidden)]
    pub fn new(error: Error, data: B) -> Self {
        Self { error, data }
    }

    /// Why the call failed.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The data that the call was given.
    pub fn into_inner(self) -> B {
        self.data
    }
}

impl<B> From<Rejected<B>> for Error {
    fn from(rejected: Rejected<B>) -> Self {
        rejected.error
    }
}

impl<B> fmt::Display for Rejected<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> fmt::Debug for Rejected<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<B> std::error::Error for Rejected<B> {}
