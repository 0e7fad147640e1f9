//! The guard pass never panics, and what it writes is PTX.

#![no_main]

use cudrive_program::Program;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(program) = Program::from_ptx(text) else { return };
    for guarded in program.kernels().iter().take(4).filter_map(|it| program.guard(it).ok()) {
        cudrive_ptx::parse(&guarded.ptx).unwrap_or_else(|error| panic!("{error}\n{}", guarded.ptx));
    }
});
