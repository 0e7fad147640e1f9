//! The names and descriptions of status codes, and the runtime's last error.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use super::error_names::NAMES;
use crate::abi::{Code, Out, Plain, Result, Text, call, ensure, entry_points, plain_functions};

const UNRECOGNIZED: &CStr = c"unrecognized error code";

/// For each of [`NAMES`], its name as words: `misaligned address`.
static DESCRIPTIONS: LazyLock<Vec<CString>> = LazyLock::new(|| {
    let describe = |&(number, driver, runtime): &(u32, &CStr, &CStr)| match Code(number) {
        Code::SUCCESS => "no error".into(),
        Code::INVALID_VALUE => "invalid argument".into(),
        _ if driver.is_empty() => {
            let letters = runtime.to_string_lossy().replace("cudaError", "");
            let spaced =
                letters.chars().flat_map(|c| [c.is_uppercase().then_some(' '), Some(c)]).flatten();
            spaced.collect::<String>().trim().to_lowercase()
        }
        _ => driver.to_string_lossy().replace("CUDA_ERROR_", "").replace('_', " ").to_lowercase(),
    };
    NAMES.iter().map(|entry| CString::new(describe(entry)).unwrap_or_default()).collect()
});

/// A code's name and description, in the runtime or else in the driver.
fn texts(code: u32, in_runtime: bool) -> Option<[&'static CStr; 2]> {
    let index = NAMES.binary_search_by_key(&code, |entry| entry.0).ok()?;
    let name = if in_runtime { NAMES[index].2 } else { NAMES[index].1 };
    (!name.is_empty()).then(|| [name, &DESCRIPTIONS[index]])
}

fn give(text: Out<Text>, found: Option<&'static CStr>) -> Result {
    text.set(found.map_or(Text::zeroed(), Text::lend))?;
    ensure(found.is_some())
}

entry_points!(
    #[export(cuGetErrorName)]
    fn name(code: u32, text: Out<Text>) -> Result {
        give(text, texts(code, false).map(|it| it[0]))
    }

    #[export(cuGetErrorString)]
    fn description(code: u32, text: Out<Text>) -> Result {
        give(text, texts(code, false).map(|it| it[1]))
    }
);

plain_functions!(
    fn cudaGetErrorName(code: u32) -> Text {
        Text::lend(texts(code, true).map_or(UNRECOGNIZED, |it| it[0]))
    }

    fn cudaGetErrorString(code: u32) -> Text {
        Text::lend(texts(code, true).map_or(UNRECOGNIZED, |it| it[1]))
    }

    fn cudaGetLastError() -> Code {
        call::last_error(true)
    }

    fn cudaPeekAtLastError() -> Code {
        call::last_error(false)
    }
);
