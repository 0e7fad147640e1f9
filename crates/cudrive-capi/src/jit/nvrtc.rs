//! NVRTC. A compile for `sm_XX` becomes one for `compute_XX`, and its PTX is the cubin.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int, c_void};

use parking_lot::Mutex;

use super::real::{Real, call_real};
use crate::abi::{In, Text};

static REAL: Real = Real::new("libnvrtc.so.13", "nvrtc");
/// The programs whose last compile asked for machine code.
static WANT_CUBINS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

const INVALID_INPUT: u32 = 3;
const INTERNAL_ERROR: u32 = 11;

/// A pointer that is only passed on.
type Any = *mut c_void;

macro_rules! forward {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            // SAFETY: NVIDIA's function has this signature, and asks of its caller what ours does.
            unsafe { call_real!(REAL, stringify!($name) $(, $parameter => $type)*) }.unwrap_or(INTERNAL_ERROR)
        }
    )*};
}

forward! {
    nvrtcVersion(major: Any, minor: Any);
    nvrtcGetNumSupportedArchs(count: Any);
    nvrtcGetSupportedArchs(all: Any);
    nvrtcCreateProgram(program: Any, source: Any, name: Any, count: c_int, headers: Any, names: Any);
    nvrtcGetPTXSize(program: Any, size: Any);
    nvrtcGetPTX(program: Any, ptx: Any);
    nvrtcGetLTOIRSize(program: Any, size: Any);
    nvrtcGetLTOIR(program: Any, code: Any);
    nvrtcGetOptiXIRSize(program: Any, size: Any);
    nvrtcGetOptiXIR(program: Any, code: Any);
    nvrtcGetProgramLogSize(program: Any, size: Any);
    nvrtcGetProgramLog(program: Any, log: Any);
    nvrtcAddNameExpression(program: Any, expression: Any);
    nvrtcGetLoweredName(program: Any, expression: Any, name: Any);
    nvrtcGetPCHHeapSize(size: Any);
    nvrtcSetPCHHeapSize(size: usize);
    nvrtcGetPCHCreateStatus(program: Any);
    nvrtcGetPCHHeapSizeRequired(program: Any, size: Any);
    nvrtcSetFlowCallback(program: Any, callback: Any, payload: Any);
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetErrorString(status: u32) -> *const c_char {
    let Some(address) = REAL.function("nvrtcGetErrorString\0") else {
        return c"NVRTC is not installed: run `cudrive setup`".as_ptr();
    };
    // SAFETY: NVIDIA's function has this signature, and takes any number.
    unsafe { std::mem::transmute::<Any, extern "C" fn(u32) -> *const c_char>(address)(status) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcDestroyProgram(program: In<usize>) -> u32 {
    program.optional().map(|program| WANT_CUBINS.lock().remove(&program));
    // SAFETY: NVIDIA's function has this signature, and asks of its caller what ours does.
    unsafe { call_real!(REAL, "nvrtcDestroyProgram", program => In<usize>) }
        .unwrap_or(INTERNAL_ERROR)
}

/// Changes the options so that ptxas does not run and faults name their lines. Says whether it was to run.
fn for_the_cpu_device(options: &mut Vec<Vec<u8>>) -> bool {
    let has = |options: &[Vec<u8>], names: &[&str]| {
        options.iter().any(|option| names.iter().any(|name| option.trim_ascii() == name.as_bytes()))
    };
    // These give neither PTX nor a cubin.
    if has(options, &["-dlto", "--dlink-time-opt", "-optix-ir", "--optix-ir"]) {
        return false;
    }
    let mut wants_cubin = false;
    for option in options.iter_mut() {
        let is_architecture = ["-arch", "--gpu-architecture", "sm_"]
            .iter()
            .any(|start| option.trim_ascii().starts_with(start.as_bytes()));
        if let Some(at) = option.windows(3).position(|it| it == b"sm_").filter(|_| is_architecture)
        {
            option.splice(at..at + 2, *b"compute");
            wants_cubin = true;
        }
    }
    if !has(options, &["-G", "--device-debug", "-lineinfo", "--generate-line-info"]) {
        options.push(b"-lineinfo".into());
    }
    wants_cubin
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCompileProgram(program: Any, count: c_int, options: In<Text>) -> u32 {
    let given = usize::try_from(count).ok().and_then(|count| options.list(count).ok());
    let bytes = |option: &Text| Some(option.owned().ok()?.into_bytes());
    let Some(mut options) = given.and_then(|it| it.iter().map(bytes).collect()) else {
        return INVALID_INPUT;
    };
    match for_the_cpu_device(&mut options) {
        true => WANT_CUBINS.lock().insert(program as usize),
        false => WANT_CUBINS.lock().remove(&(program as usize)),
    };
    let options: Vec<_> = options.into_iter().flat_map(CString::new).collect();
    let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let (count, options) = (pointers.len() as c_int, pointers.as_ptr());
    // SAFETY: NVIDIA's function has this signature. The program is the caller's, and the options outlive the call.
    unsafe { call_real!(REAL, "nvrtcCompileProgram", program => Any, count => c_int, options => *const *const c_char) }
        .unwrap_or(INTERNAL_ERROR)
}

macro_rules! ptx_for_cubin {
    ($($name:ident: $for_ptx:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(program: Any, result: Any) -> u32 {
            let wants_cubin = WANT_CUBINS.lock().contains(&(program as usize));
            // SAFETY: the two functions have this signature, and ask the same of their callers.
            unsafe {
                match wants_cubin {
                    true => $for_ptx(program, result),
                    false => call_real!(REAL, stringify!($name), program => Any, result => Any).unwrap_or(INTERNAL_ERROR),
                }
            }
        }
    )*};
}

ptx_for_cubin! {
    nvrtcGetCUBINSize: nvrtcGetPTXSize;
    nvrtcGetCUBIN: nvrtcGetPTX;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(line: &str) -> (bool, String) {
        let mut options = line.split(' ').map(Vec::from).collect();
        let wants_cubin = for_the_cpu_device(&mut options);
        (wants_cubin, String::from_utf8(options.join(&b' ')).unwrap())
    }

    #[test]
    fn only_the_architecture_changes() {
        assert_eq!(
            changed("-Dsm_80 -arch=sm_90a"),
            (true, "-Dsm_80 -arch=compute_90a -lineinfo".into())
        );
        assert_eq!(
            changed("--gpu-architecture sm_80 -G"),
            (true, "--gpu-architecture compute_80 -G".into())
        );
        assert_eq!(
            changed("-arch=compute_80 -lineinfo"),
            (false, "-arch=compute_80 -lineinfo".into())
        );
        assert_eq!(changed("-arch=sm_80 -dlto"), (false, "-arch=sm_80 -dlto".into()));
    }
}
