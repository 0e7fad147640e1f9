//! What the environment asks of the library. It is read once, when the device is initialised.

use std::env;
use std::time::Duration;

use cudrive_base::environment::{number_from, switch_from, value_of};

/// Names the file to which each fault and misuse adds a line. It is read sooner, as the library is loaded.
pub const REPORT_FILE: &str = "CUDRIVE_EXEC_REPORT";
const TIMEOUT: &str = "CUDRIVE_KERNEL_TIMEOUT";

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Whether to look for races, uninitialised reads and leaks.
    pub check: bool,
    /// Whether a context outlives the faults that a GPU would not notice.
    pub allows_faults: bool,
    /// The most threads that work on one launch. 0 means one for each core.
    pub workers: usize,
    pub timeout: Option<Duration>,
    /// Whether a launch waits for its kernel, as `CUDA_LAUNCH_BLOCKING` asks.
    pub launches_block: bool,
    /// False if `CUDA_VISIBLE_DEVICES` leaves the device out.
    pub is_visible: bool,
}

impl Settings {
    /// An error says which variable has a bad value.
    pub fn read() -> Result<Settings, String> {
        let visible = env::var("CUDA_VISIBLE_DEVICES");
        Ok(Settings {
            check: switch_from("CUDRIVE_CHECK").map_err(|it| it.to_string())?.unwrap_or(false),
            allows_faults: switch_from("CUDRIVE_EXEC_ALLOW_FAULTS")
                .map_err(|it| it.to_string())?
                .unwrap_or(false),
            workers: number_from("CUDRIVE_CPU_WORKERS").map_err(|it| it.to_string())?.unwrap_or(0),
            timeout: value_of(TIMEOUT).map(|it| seconds(&it.to_string_lossy())).transpose()?,
            launches_block: value_of("CUDA_LAUNCH_BLOCKING").is_some_and(|it| it == "1"),
            is_visible: visible.map_or(true, |list| lists_the_device(&list)),
        })
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let time = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    time.filter(|time| !time.is_zero())
        .ok_or_else(|| format!("{TIMEOUT} is `{text}`, and should be a number of seconds above 0"))
}

/// CUDA reads the list up to its first entry that names no device. Any GPU's UUID stands for ours.
fn lists_the_device(list: &str) -> bool {
    let first = list.split(',').next().unwrap_or_default().trim();
    first.parse() == Ok(0_u32) || first.starts_with("GPU-")
}
