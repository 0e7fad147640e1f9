//! The crate's one error type, and the helpers that turn panics into errors.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{error, fmt, mem};

use cudrive_base::append_note;

/// `Result` with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a codelet's implementation returns. `?` works in it on any error, and on a string.
pub type Outcome<T = ()> = Result<T, Cause>;

pub(crate) type Cause = Box<dyn error::Error + Send + Sync>;

/// What went wrong, in a form that a program can match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A call that makes no sense: wrong sizes, conflicting modes, data that is split or gone.
    InvalidInput,
    /// No worker can run the task.
    NoWorker,
    /// The task or its data fits no memory that it could run in.
    OutOfMemory,
    /// A task returned an error, or its kernels left one. [`Error::cause`] has it.
    TaskFailed,
    /// A task panicked, or the runtime did while it had the task.
    Panicked,
    /// A task needed data that a failed one should have written.
    Dependency,
    /// A GPU faulted, and the work and data that it held are gone.
    DeviceLost,
    /// A device, or the system, refused something that the runtime asked of it.
    System,
}

/// An error whose message names the cause, and the task where there is one.
///
/// The message's first line stands alone. `Debug` prints the same text.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    task: Option<String>,
    cause: Option<Arc<dyn error::Error + Send + Sync>>,
    /// The failure that caused a [`Dependency`](ErrorKind::Dependency) error.
    root: Option<Error>,
    /// Identifies the failure across clones, notes and ranks. It is usually the failed step's
    /// number.
    origin: Option<u64>,
}

/// The cause is a user's value that may be dropped on a runtime thread, so a panic in its
/// destructor is caught.
impl Drop for Inner {
    fn drop(&mut self) {
        ignore_panic(|| drop(self.cause.take()));
    }
}

impl Error {
    /// An error of your own.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (task, cause, root, origin) = Default::default();
        Self(Arc::new(Inner { kind, message: message.into(), task, cause, root, origin }))
    }

    /// The id of the root failure, which is the same on every rank.
    #[doc(hidden)]
    pub fn origin(&self) -> Option<u64> {
        self.root().0.origin.or(self.0.origin)
    }

    /// Sets the [origin](Self::origin), unless one is set already.
    #[doc(hidden)]
    #[must_use]
    pub fn or_origin(mut self, origin: u64) -> Self {
        if self.origin().is_none() {
            Arc::make_mut(&mut self.0).origin = Some(origin);
        }
        self
    }

    /// Says which task failed.
    #[doc(hidden)]
    #[must_use]
    pub fn with_task(mut self, name: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).task = Some(name.into());
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name of the task whose failure this goes back to.
    pub fn task(&self) -> Option<&str> {
        self.root().0.task.as_deref()
    }

    /// The error behind this one, if it is an `E`: what a task returned, or a [`cudrive::Error`].
    pub fn cause<E: error::Error + 'static>(&self) -> Option<&E> {
        self.root().0.cause.as_deref()?.downcast_ref()
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn root(&self) -> &Self {
        self.0.root.as_ref().unwrap_or(self)
    }

    /// Adds each line of `text` below the message, indented.
    #[doc(hidden)]
    #[must_use]
    pub fn note(mut self, text: impl fmt::Display) -> Self {
        append_note(&mut Arc::make_mut(&mut self.0).message, text);
        self
    }

    pub(crate) fn caused_by(mut self, cause: Cause) -> Self {
        Arc::make_mut(&mut self.0).cause = Some(cause.into());
        self
    }

    /// The error of a task whose input `self` has poisoned.
    pub(crate) fn propagated_to(&self, task: impl fmt::Display) -> Self {
        let root = self.root().clone();
        let message = format!("{task} needs data that a failure has poisoned");
        let mut error = Self::new(ErrorKind::Dependency, message).note(&root);
        Arc::make_mut(&mut error.0).root = Some(root);
        error
    }
}

pub(crate) const WRITE_STARTS_FULL_HINT: &str = "if this task pushes to a `Write` vector, that starts at its full capacity, so `clear` it before you push";

/// An error or a panic in user code.
pub(crate) enum UserFailure {
    /// The message is kept because formatting the error runs user code too.
    Returned(Cause, String),
    Panicked(String),
}

impl UserFailure {
    /// Runs `work`, and turns its error or panic into a value.
    #[inline]
    pub fn catch(work: impl FnOnce() -> Outcome) -> Result<(), Self> {
        let work = AssertUnwindSafe(|| work().map_err(Self::of));
        panic::catch_unwind(work)
            .unwrap_or_else(|payload| Err(Self::Panicked(panic_message(payload))))
    }

    pub fn of(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        let message = match cause.downcast_ref().and_then(cudrive::Error::needed_capacity) {
            // cudrive's own hint, to call `clear_status`, does not apply to tasks.
            Some(needed) => {
                let mut message = format!("a vector overflowed: it needed a capacity of {needed}");
                append_note(&mut message, WRITE_STARTS_FULL_HINT);
                message
            }
            None => cause.to_string(),
        };
        Self::Returned(cause, message)
    }

    /// The cudrive error behind this failure, if there is one.
    pub fn device_error(&self) -> Option<&cudrive::Error> {
        let Self::Returned(cause, _) = self else { return None };
        cause.downcast_ref().or_else(|| cause.downcast_ref::<Error>()?.cause())
    }

    /// Turns it into the error of `who`, such as "task 3 (`gemm`)".
    pub fn into_error(self, who: impl fmt::Display) -> Error {
        match self {
            Self::Returned(cause, text) => {
                Error::new(ErrorKind::TaskFailed, format!("{who} failed: {text}")).caused_by(cause)
            }
            Self::Panicked(text) => {
                Error::new(ErrorKind::Panicked, format!("{who} panicked: {text}"))
            }
        }
    }
}

fn panic_message(payload: Box<dyn Any + Send>) -> String {
    let other = match payload.downcast::<String>() {
        Ok(text) => return *text,
        Err(other) => other,
    };
    other.downcast::<&str>().map(|text| (*text).into()).unwrap_or_else(|unknown| {
        // Dropping the payload could panic again.
        mem::forget(unknown);
        "its payload is not text".into()
    })
}

/// Runs the runtime's own code, and turns a panic in it into an error.
#[inline]
pub(crate) fn catch_internal<T>(work: impl FnOnce() -> T) -> Result<T> {
    #[cold]
    fn internal(payload: Box<dyn Any + Send>) -> Error {
        let message = format!("the task runtime panicked: {}", panic_message(payload));
        Error::new(ErrorKind::Panicked, message).note("this is a bug in cudrive-tasks")
    }
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(internal)
}

/// Runs code whose panic must not end a runtime thread. The panic hook has already printed it.
pub(crate) fn ignore_panic(work: impl FnOnce()) {
    let _ = panic::catch_unwind(AssertUnwindSafe(work)).map_err(panic_message);
}

impl From<cudrive::Error> for Error {
    fn from(error: cudrive::Error) -> Self {
        let kind = match error.kind() {
            cudrive::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
            cudrive::ErrorKind::ContextLost => ErrorKind::DeviceLost,
            _ => ErrorKind::System,
        };
        Self::new(kind, error.to_string()).caused_by(error.into())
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

impl error::Error for Error {}
