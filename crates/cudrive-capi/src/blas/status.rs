//! `cublasStatus_t`, and how a call ends with one.

use std::ffi::{CStr, c_char};

use crate::{library, report};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const NOT_INITIALIZED: Self = Self(1);
    pub const INVALID_VALUE: Self = Self(7);
    pub const MAPPING_ERROR: Self = Self(11);
    pub const EXECUTION_FAILED: Self = Self(13);
    pub const NOT_SUPPORTED: Self = Self(15);

    fn texts(self) -> (&'static CStr, &'static CStr) {
        match self.0 {
            0 => (c"CUBLAS_STATUS_SUCCESS", c"success"),
            1 => (c"CUBLAS_STATUS_NOT_INITIALIZED", c"the handle or the device is not ready"),
            3 => (c"CUBLAS_STATUS_ALLOC_FAILED", c"out of memory"),
            7 => (c"CUBLAS_STATUS_INVALID_VALUE", c"an argument is not valid"),
            8 => (c"CUBLAS_STATUS_ARCH_MISMATCH", c"the device lacks a feature"),
            11 => (c"CUBLAS_STATUS_MAPPING_ERROR", c"device memory could not be reached"),
            13 => (c"CUBLAS_STATUS_EXECUTION_FAILED", c"the operation failed on the device"),
            14 => (c"CUBLAS_STATUS_INTERNAL_ERROR", c"internal error"),
            15 => (c"CUBLAS_STATUS_NOT_SUPPORTED", c"not supported"),
            16 => (c"CUBLAS_STATUS_LICENSE_ERROR", c"no licence"),
            _ => (c"<unknown>", c"<unknown>"),
        }
    }
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// A status, and what to print with it, if the cause has not been printed yet.
pub struct Error(Status, Option<String>);

impl Error {
    pub fn invalid(why: impl Into<String>) -> Self {
        Self(Status::INVALID_VALUE, Some(why.into()))
    }

    pub fn not_supported(why: impl Into<String>) -> Self {
        Self(Status::NOT_SUPPORTED, Some(why.into()))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self(status, None)
    }
}

impl From<library::Code> for Error {
    fn from(_: library::Code) -> Self {
        Status::EXECUTION_FAILED.into()
    }
}

/// Runs the body of the function `name`. As NVIDIA's library does, it says which argument was wrong.
pub fn call(name: &'static str, body: impl FnOnce() -> Result) -> Status {
    let mut outcome = Err(Status::EXECUTION_FAILED.into());
    let _ = library::call(name, || {
        outcome = body();
        Ok(())
    });
    let Err(Error(status, why)) = outcome else { return Status::SUCCESS };
    if let Some(why) = why {
        report::warn(format_args!("{name}: {why}"));
    }
    status
}

/// Gives the caller a value.
pub fn put<T>(place: Option<&mut T>, value: T) -> Result {
    *place.ok_or_else(|| Error::invalid("the pointer for the result is null"))? = value;
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetStatusName(status: Status) -> *const c_char {
    status.texts().0.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetStatusString(status: Status) -> *const c_char {
    status.texts().1.as_ptr()
}
