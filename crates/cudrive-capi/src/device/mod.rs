//! The one device: its initialisation, and what it says of itself.

pub mod attribute;
mod properties;

use std::sync::OnceLock;

use cudrive_base::{Arch, fork};

pub use properties::{OldProperties, Properties};

use crate::abi::{Code, Result, call};
use crate::settings::Settings;
use crate::{memory, report};

/// The CUDA release whose interfaces these are, as 1000 × major + 10 × minor.
pub const CUDA_VERSION: i32 = 13000;
pub const ARCH: Arch = Arch::new(8, 0);
pub const NAME: &str = "cudrive CPU device";
pub const UUID: [u8; 16] = *b"cudrive CPU dev.";
pub const PCI_ADDRESS: &str = "0000:00:00.0";
/// The greatest priority of a stream. The least is 0.
pub const GREATEST_PRIORITY: i32 = -5;

static SETTINGS: OnceLock<Result<Settings>> = OnceLock::new();

/// What `cuInit` does. Only the first call counts.
pub fn initialise() -> Result<&'static Settings> {
    if fork::in_child() {
        report::warn_once(
            "CUDA does not survive `fork`: fork before the first call, or start a new program",
        );
        return Err(Code::NOT_INITIALIZED);
    }
    SETTINGS.get_or_init(start).as_ref().map_err(|&code| code)
}

fn start() -> Result<Settings> {
    let refuse = |message: &str, code| {
        report::bug(message);
        code
    };
    let settings = Settings::read().map_err(|message| refuse(&message, Code::INVALID_VALUE))?;
    Code::NO_DEVICE.unless(settings.is_visible)?;
    if !memory::initialise(&settings) {
        return Err(refuse(
            "the host has no address space for device memory: see `ulimit -v`",
            Code::OUT_OF_MEMORY,
        ));
    }
    fork::watch();
    Ok(settings)
}

/// The settings, if the device has been initialised in this process.
pub fn settings() -> Option<&'static Settings> {
    SETTINGS.get()?.as_ref().ok().filter(|_| !fork::in_child())
}

/// What most calls start with. The runtime initialises the device, where the driver wants `cuInit`.
#[inline]
pub fn ready() -> Result<&'static Settings> {
    match settings() {
        Some(settings) => Ok(settings),
        None if call::is_runtime() => initialise(),
        None => Err(Code::NOT_INITIALIZED),
    }
}

/// The same, for a call that names a device.
pub fn check(ordinal: i32) -> Result {
    ready()?;
    Code::INVALID_DEVICE.unless(ordinal == 0)
}
