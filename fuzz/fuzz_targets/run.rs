//! Any PTX is refused, faults or runs on the CPU device, in time and within its buffer.

#![no_main]

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use cudrive_cpu::{Export, Launch, Machine, Settings};

const BYTES: usize = 1 << 16;
const GUARD: u8 = 0xa5;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(tree) = cudrive_ptx::parse(&String::from_utf8_lossy(bytes)) else { return };
    // The length picks the settings, so that every input is plain PTX.
    let (tree, choice) = (Arc::new(tree), bytes.len());
    let settings = Settings {
        workers: 1,
        check: choice % 3 == 0,
        plain: choice % 7 == 0,
        ..Settings::default()
    };
    let mut memory = vec![GUARD; 3 * BYTES];
    let start = BYTES + memory.as_ptr().align_offset(256);
    memory[start..start + BYTES].chunks_mut(4).zip(0u32..).for_each(|(word, index)| {
        word.copy_from_slice(&(index * 7 % 256).to_le_bytes());
    });
    let address = (memory.as_mut_ptr().expose_provenance() + start) as u64;

    let machine = Machine::new(settings);
    // SAFETY: `memory` outlives the machine, and is not touched until the last launch has ended.
    unsafe { machine.adopt(address, BYTES) };
    let Ok(module) = machine.load(&[Arc::clone(&tree)]) else { return };
    for function in tree.functions.iter().filter(|function| function.is_kernel).take(4) {
        let name = &tree[function.name];
        let Ok(kernel) = module.kernel(name) else { continue };
        // The kernel was accepted, so its parameters are small.
        let mut params = Vec::new();
        for parameter in function.parameters.iter().filter(|_| function.body.is_some()) {
            let offset = params.len().next_multiple_of(parameter.alignment() as usize);
            params.resize(offset, 0);
            params.extend(if parameter.size() == 8 { address } else { 40 }.to_le_bytes());
            params.resize(offset + parameter.size() as usize, 0);
        }
        let launch = Launch {
            grid: [9, 2, 1],
            block: [[32, 1, 1], [5, 3, 1], [64, 1, 1], [16, 4, 1], [40, 1, 1]][choice % 5],
            shared_bytes: choice as u32 % 2 * 1024,
            cooperative: choice % 11 == 0,
            params: &params,
            buffers: &[],
            exports: &[Export { address, bytes: BYTES, writable: true }],
            timeout: Some(Duration::from_millis(20)),
            stop: &AtomicBool::new(false),
            name,
        };
        let _ = kernel.run(&machine.snapshot(), &launch);
    }
    assert!(memory[..start].iter().chain(&memory[start + BYTES..]).all(|&byte| byte == GUARD));
});
