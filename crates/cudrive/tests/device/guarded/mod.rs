//! Guarded kernels: what they may reach, how their faults read, and what those leave behind.
//!
//! The CPU device usually runs the plain kernel, and checks it by itself. With sticky faults it runs the guarded
//! form as a GPU does, and any bad access that got past the checks would end its context. So each test runs on both.

mod aftermath;
mod features;
mod loops;
mod ptx;
mod reach;

use std::sync::{Arc, Mutex, PoisonError};

use cudrive::{
    Context, ContextOptions, Device, Error, ErrorKind, Module, Program, Result, Source, Stream,
};
use cudrive_testkit::{Case, Outcome, name_of, refused};

pub fn cases() -> Vec<Case> {
    [aftermath::cases(), features::cases(), loops::cases(), ptx::cases(), reach::cases()]
        .into_iter()
        .flatten()
        .collect()
}

fn sticky() -> Result<Context> {
    ContextOptions::new().sticky_faults(true).check_kernels(false).open(Device::cpu())
}

/// Runs a test on each device, and on the CPU device once more with the checks written in.
fn everywhere(test: impl Fn(&Context) -> Outcome + Send + Sync + 'static) -> [Case; 2] {
    let (name, test) = (name_of(&test), Arc::new(test));
    let again = test.clone();
    [
        Case::each(name, move |context| test(context)),
        Case::host(&format!("{name}::written_in"), move || again(&sticky()?)),
    ]
}

macro_rules! on_all {
    ($($test:ident),* $(,)?) => { [$(super::everywhere($test)),*].into_iter().flatten().collect::<Vec<_>>() };
}
use on_all;

/// A new module of `guarded.cu`, and a stream.
fn load(context: &Context) -> Result<(Module, Stream)> {
    static PROGRAMS: Mutex<Vec<(Device, Program)>> = Mutex::new(Vec::new());
    let mut programs = PROGRAMS.lock().unwrap_or_else(PoisonError::into_inner);
    if programs.iter().all(|it| it.0 != context.device()) {
        let source = Source::new(include_str!("../sources/guarded.cu")).name("guarded.cu");
        programs.push((context.device(), context.compile_program(&source)?));
    }
    let program = programs.iter().find(|it| it.0 == context.device()).map(|it| it.1.clone());
    drop(programs);
    Ok((context.load(&program.expect("it was just added"))?, context.stream()?))
}

/// Asserts that the launch was accepted, that the next wait reports a fault with these words, and that it does so once.
#[track_caller]
fn faults(stream: &Stream, launched: Result<()>, words: &[&str]) -> Error {
    launched.expect("the launch is accepted");
    let fault = refused(stream.synchronize(), ErrorKind::KernelFault, words);
    stream.synchronize().expect("the context lives on");
    fault
}
