//! nvJitLink. NVIDIA's links LTO-IR, into PTX. PTX needs no linker, since the CPU device links modules
//! as it loads them, so the "cubin" is all the modules one after another.

use std::ffi::{CString, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use parking_lot::Mutex;

use super::real::{Real, call_real};
use crate::abi::{Bytes, Code, Handle, In, Out, Text, object};
use crate::code::{Parsed, image};
use crate::report;

static REAL: Real = Real::new("libnvJitLink.so.13", "nvjitlink");

/// An `nvJitLinkResult` other than success.
#[derive(Clone, Copy)]
struct Status(u32);

type Result<T = ()> = std::result::Result<T, Status>;

const MISSING_ARCH: Status = Status(2);
const INVALID_INPUT: Status = Status(3);
const INTERNAL: Status = Status(6);
const NULL_INPUT: Status = Status(10);

const INPUT_PTX: u32 = 2;
const INPUT_LTO_IR: u32 = 3;

/// The only failures of the pointers and handles that C passes are null and stale ones.
impl From<Code> for Status {
    fn from(_: Code) -> Self {
        NULL_INPUT
    }
}

fn outcome(status: Option<u32>) -> Result {
    match status.ok_or(INTERNAL)? {
        0 => Ok(()),
        status => Err(Status(status)),
    }
}

/// A link of NVIDIA's.
struct RealLink(usize);

impl RealLink {
    /// A link that refuses its options may still exist, and have a log.
    fn new(options: &[CString]) -> (Option<Self>, Result) {
        let (mut link, pointers) = (0, Vec::from_iter(options.iter().map(|it| it.as_ptr())));
        let (count, options) = (pointers.len() as u32, pointers.as_ptr());
        // SAFETY: the function has this signature, and the pointers are to locals and that many C strings.
        let status = unsafe {
            call_real!(REAL, "nvJitLinkCreate", &mut link => &mut usize, count => u32, options => *const *const c_char)
        };
        ((link != 0).then(|| Self(link)), outcome(status))
    }

    fn add(&self, kind: u32, bytes: &[u8], name: &CString) -> Result {
        let (data, size, name) = (bytes.as_ptr(), bytes.len(), name.as_ptr());
        // SAFETY: the function has this signature, the link is live, and the data and the name outlive the call.
        outcome(unsafe {
            call_real!(REAL, "nvJitLinkAddData", self.0 => usize, kind => u32, data => *const u8, size => usize, name => *const c_char)
        })
    }

    fn complete(&self) -> Result {
        // SAFETY: the function has this signature, and the link is live.
        outcome(unsafe { call_real!(REAL, "nvJitLinkComplete", self.0 => usize) })
    }

    /// What the pair of functions `nvJitLinkGet{what}Size` and `nvJitLinkGet{what}` give.
    fn text(&self, what: &str) -> Result<String> {
        let get = |suffix, place: *mut u8| {
            let address =
                REAL.function(&format!("nvJitLinkGet{what}{suffix}\0")).ok_or(INTERNAL)?;
            // SAFETY: each takes a live link and a pointer, which below is to as much room as it fills.
            outcome(Some(unsafe {
                std::mem::transmute::<*mut libc::c_void, unsafe extern "C" fn(usize, *mut u8) -> u32>(
                    address,
                )(self.0, place)
            }))
        };
        let mut size = 0_usize;
        get("Size", (&raw mut size).cast())?;
        let mut text = vec![0; size + 1];
        get("", text.as_mut_ptr())?;
        Ok(String::from_utf8_lossy(text.split(|&byte| byte == 0).next().unwrap_or_default()).into())
    }
}

impl Drop for RealLink {
    fn drop(&mut self) {
        // SAFETY: the function has this signature, and the link is live until now.
        unsafe { call_real!(REAL, "nvJitLinkDestroy", &mut self.0 => &mut usize) };
    }
}

struct Link(Mutex<State>);

object!(Link, INVALID_HANDLE);

#[derive(Default)]
struct State {
    real: Option<RealLink>,
    optimises: bool,
    /// What `real` has been given: its options, and each input with its kind and its name.
    options: Vec<CString>,
    ir: Vec<(u32, Vec<u8>, CString)>,
    modules: Vec<String>,
    result: Option<String>,
    /// Our own, which comes before NVIDIA's.
    errors: String,
}

impl State {
    fn fail(&mut self, status: Status, message: &str) -> Result {
        self.errors += &format!("error: {message}\n");
        Err(status)
    }

    fn add(&mut self, kind: u32, bytes: &[u8], name: &CString) -> Result {
        let refusal = match (kind != INPUT_LTO_IR).then(|| image::in_bytes(bytes)) {
            Some(Ok(modules)) => {
                self.modules.extend(modules);
                return Ok(());
            }
            Some(Err(refusal)) => Some(refusal),
            None => None,
        };
        match (&self.real, refusal) {
            (_, Some(it)) if it.code == Code::NO_BINARY_FOR_GPU && !self.optimises => {
                report::warn(format_args!("nvJitLink cannot use {name:?}: {}", it.message));
                self.fail(INVALID_INPUT, &it.message)
            }
            (Some(real), _) => {
                self.ir.push((kind, bytes.into(), name.clone()));
                real.add(kind, bytes, name)
            }
            (None, Some(it)) if !self.optimises => self.fail(INVALID_INPUT, &it.message),
            (None, _) => {
                report::warn_once(REAL.missing());
                self.fail(INTERNAL, &REAL.missing())
            }
        }
    }

    /// NVIDIA's link does not see the PTX inputs, and so drops the functions that only those call.
    fn optimise_keeping_functions(&self) -> Result<String> {
        let (real, made) =
            RealLink::new(&[&self.options[..], &[c"-Xnvvm=--device-c".into()]].concat());
        let real = made.and(real.ok_or(INTERNAL))?;
        self.ir.iter().try_for_each(|(kind, bytes, name)| real.add(*kind, bytes, name))?;
        real.complete().and_then(|()| real.text("LinkedPtx"))
    }

    fn complete(&mut self) -> Result {
        let mut modules = self.modules.clone();
        if let Some(real) = self.real.as_ref().filter(|_| !self.ir.is_empty()) {
            real.complete()?;
            modules.insert(0, real.text("LinkedPtx")?);
            let is_complete = || Parsed::read(&modules).and_then(|it| it.check_complete()).is_ok();
            if modules.len() > 1 && !is_complete() {
                modules[0] = self.optimise_keeping_functions()?;
            }
        }
        let Err(refusal) = Parsed::read(&modules).and_then(|it| it.check_complete()) else {
            self.result = Some(modules.join(image::SEPARATOR));
            return Ok(());
        };
        // Programs show NVIDIA's log to their users, and some read it, so it gets to find the mistake too.
        if let Some(real) = self.real.as_ref().filter(|_| !self.optimises) {
            let add = |ptx: &String| real.add(INPUT_PTX, ptx.as_bytes(), &c"input".into());
            modules.iter().try_for_each(add).and_then(|()| real.complete())?;
        }
        self.fail(INTERNAL, &refusal.message)
    }

    fn log(&self, what: &str) -> String {
        self.real.as_ref().and_then(|real| real.text(what).ok()).unwrap_or_default()
    }
}

fn create(handle: Out<Handle<Link>>, count: u32, options: In<Text>) -> Result {
    handle.set(Handle::NULL)?;
    let options = options.list(count as usize)?.into_iter().map(Text::owned);
    let mut options = options.collect::<std::result::Result<Vec<_>, _>>()?;
    let has = |start: &str| options.iter().any(|it| it.as_bytes().starts_with(start.as_bytes()));
    let (optimises, has_architecture) = (has("-lto"), has("-arch="));
    if optimises && !has("-ptx") {
        options.push(c"-ptx".into());
    }
    let (real, outcome) = match REAL.is_installed() {
        true => RealLink::new(&options),
        false => (None, has_architecture.then_some(()).ok_or(MISSING_ARCH)),
    };
    let link = Handle::fresh();
    link.bind(Link(Mutex::new(State { real, optimises, options, ..State::default() })));
    handle.set(link)?;
    outcome
}

fn destroy(handle: Out<Handle<Link>>) -> Result {
    handle.get()?.remove()?;
    Ok(handle.set(Handle::NULL)?)
}

fn add_data(link: Handle<Link>, kind: u32, data: Bytes, size: usize, name: Text) -> Result {
    link.get()?.0.lock().add(kind, data.first(size)?, &name.owned().unwrap_or_default())
}

fn add_file(link: Handle<Link>, kind: u32, name: Text) -> Result {
    let (link, path) = (link.get()?, name.path()?);
    let mut state = link.0.lock();
    match std::fs::read(&path) {
        Ok(bytes) => state.add(kind, &bytes, &name.owned()?),
        Err(cause) => {
            state.fail(INVALID_INPUT, &format!("cannot read {}: {cause}", path.display()))
        }
    }
}

fn complete(link: Handle<Link>) -> Result {
    link.get()?.0.lock().complete()
}

#[derive(Clone, Copy)]
enum Output {
    Code,
    Errors,
    Information,
}

fn output(link: Arc<Link>, which: Output) -> Result<String> {
    let state = link.0.lock();
    match which {
        Output::Code => state.result.clone().ok_or(INVALID_INPUT),
        Output::Errors => Ok(state.errors.clone() + &state.log("ErrorLog")),
        Output::Information => Ok(state.log("InfoLog")),
    }
}

/// Each text has a NUL after it, unless it is empty.
fn get_size(link: Handle<Link>, size: Out<usize>, which: Output) -> Result {
    let text = output(link.get()?, which)?;
    Ok(size.set(if text.is_empty() { 0 } else { text.len() + 1 })?)
}

fn get(link: Handle<Link>, place: Out<u8>, which: Output) -> Result {
    let text = output(link.get()?, which)?;
    if !text.is_empty() {
        place.set_text(&text, text.len() + 1)?;
    }
    Ok(())
}

fn version(major: Out<u32>, minor: Out<u32>) -> Result {
    if !REAL.is_installed() {
        return Ok(major.set(13).and(minor.set(0))?);
    }
    // SAFETY: NVIDIA's function has this signature, and asks of its caller what ours does.
    outcome(unsafe { call_real!(REAL, "nvJitLinkVersion", major => Out<u32>, minor => Out<u32>) })
}

/// Exports each under its plain name, and under those that the headers of CUDA 13's releases call.
macro_rules! export {
    ($($name:literal $parameters:tt => $body:expr;)*) => {$(
        export!(@ concat!("nvJitLink", $name), $parameters, $body);
        export!(@ concat!("__nvJitLink", $name, "_13_0"), $parameters, $body);
        export!(@ concat!("__nvJitLink", $name, "_13_1"), $parameters, $body);
        export!(@ concat!("__nvJitLink", $name, "_13_2"), $parameters, $body);
        export!(@ concat!("__nvJitLink", $name, "_13_3"), $parameters, $body);
        export!(@ concat!("__nvJitLink", $name, "_13_4"), $parameters, $body);
    )*};
    (@ $symbol:expr, ($($parameter:ident: $type:ty),*), $body:expr) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn exported($($parameter: $type),*) -> u32 {
                let outcome = panic::catch_unwind(AssertUnwindSafe(|| $body)).unwrap_or(Err(INTERNAL));
                outcome.map_or_else(|status| status.0, |()| 0)
            }
        };
    };
}

export! {
    "Version"(major: Out<u32>, minor: Out<u32>) => version(major, minor);
    "Create"(link: Out<Handle<Link>>, count: u32, options: In<Text>) => create(link, count, options);
    "Destroy"(link: Out<Handle<Link>>) => destroy(link);
    "AddData"(link: Handle<Link>, kind: u32, data: Bytes, size: usize, name: Text) => add_data(link, kind, data, size, name);
    "AddFile"(link: Handle<Link>, kind: u32, name: Text) => add_file(link, kind, name);
    "Complete"(link: Handle<Link>) => complete(link);
    "GetLinkedCubinSize"(link: Handle<Link>, size: Out<usize>) => get_size(link, size, Output::Code);
    "GetLinkedCubin"(link: Handle<Link>, place: Out<u8>) => get(link, place, Output::Code);
    "GetLinkedPtxSize"(link: Handle<Link>, size: Out<usize>) => get_size(link, size, Output::Code);
    "GetLinkedPtx"(link: Handle<Link>, place: Out<u8>) => get(link, place, Output::Code);
    "GetErrorLogSize"(link: Handle<Link>, size: Out<usize>) => get_size(link, size, Output::Errors);
    "GetErrorLog"(link: Handle<Link>, place: Out<u8>) => get(link, place, Output::Errors);
    "GetInfoLogSize"(link: Handle<Link>, size: Out<usize>) => get_size(link, size, Output::Information);
    "GetInfoLog"(link: Handle<Link>, place: Out<u8>) => get(link, place, Output::Information);
}
