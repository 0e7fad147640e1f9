//! Each fault names its kernel, thread, lines and memory, on the fast paths as on the plain one.

use cudrive::{Device, ErrorKind, Grid};
use cudrive_testkit::{Case, Outcome, cases, refused};

use crate::rig::{File, assert_usable, both_paths, options, run};

const FILE: File = File("faults.cu", include_str!("kernels/faults.cu"));

const LAST: &str = "block (3, 0, 0), thread (255, 0, 0)";
const FIRST: &str = "block (0, 0, 0), thread (0, 0, 0)";
const NUMBER_700: &str = "block (2, 0, 0), thread (188, 0, 0)";

/// A kernel, and what its report must say.
#[rustfmt::skip]
const FAULTS: &[(&str, &[&str])] = &[
    ("write_past", &["wrote out of bounds: 4 bytes past the end of argument 1, 1024 × i32", LAST, "st.global"]),
    ("read_before", &["read out of bounds: 4 bytes before the start of argument 2, 1024 × i32", FIRST]),
    ("gather_past", &["read out of bounds: 4 bytes past the end of argument 2", LAST]),
    ("far_away", &["read out of bounds", "far from any buffer", NUMBER_700]),
    ("index_wraps", &["an unsigned index of -1 into argument 2, 1024 × i32"]),
    ("in_a_function", &["4 bytes past the end of argument 2", "called from "]),
    ("late_in_a_loop", &["4 bytes past the end of argument 2", "thread (255, 0, 0)"]),
    ("atomic_past", &["4 bytes past the end of argument 1", LAST, "atom."]),
    ("vector_past", &["16 bytes past the end of argument 1", "block (0, 0, 0), thread (255, 0, 0)"]),
    ("shared_past", &["4 bytes past the end of the shared variable `tile`, 1024 bytes", "thread (255, 0, 0)"]),
    ("dynamic_past", &["4 bytes past the end of dynamic shared memory, 1024 bytes"]),
    ("local_past", &["4 bytes past the end of the thread's local memory, 32 bytes", "thread (7, 0, 0)"]),
    ("variable_past", &["4 bytes past the end of the variable `table`, 32 bytes"]),
    ("constant_past", &["4 bytes past the end of the constant `constants`, 32 bytes"]),
    ("heap_past", &["4 bytes past the end of 12 bytes from malloc", FIRST]),
    ("misaligned", &["misaligned address, not a multiple of 4: byte 2 of argument 2", FIRST]),
    ("misaligned_vector", &["not a multiple of 8: byte 4 of argument 2"]),
    ("use_after_free", &["wrote freed memory", "malloc"]),
    ("double_free", &["already freed"]),
    ("null", &["wrote through a null pointer: offset 12 from null", FIRST]),
    ("write_to_input", &["wrote to read-only memory: byte 0 of argument 2, 1024 × i32"]),
    ("failed_assert", &["failed an assertion: `", " != 700 || n == 0`", NUMBER_700]),
    ("trapped", &["executed a trap", NUMBER_700]),
    ("null_call", &["called 0x0, which is no function's address"]),
    ("two_barriers", &["can never complete", "64 threads wait at barrier 1", "192 threads wait at barrier 2"]),
    ("short_barrier", &["can never complete", "64 threads wait at barrier 1 for 96 threads"]),
    ("warp_against_block", &["can never complete", "for the lanes 0xffffffff of their warp"]),
];

pub fn cases() -> Vec<Case> {
    let mut cases = cases! {
        host: an_unsupported_instruction_has_its_source_line,
            forgotten_dynamic_shared_memory_is_named, a_deep_stack_overflows_unless_it_is_raised, the_heap_has_the_size_that_was_asked_for;
    };
    cases.extend(FAULTS.iter().map(|&(kernel, words)| {
        Case::host(&format!("faults::{kernel}"), move || is_reported(kernel, words))
    }));
    cases
}

fn is_reported(kernel: &str, words: &[&str]) -> Outcome {
    let grid = Grid::new(4, 256).shared_bytes(1024);
    // With one worker, the first block to fault is always the same.
    for module in both_paths(&options().cpu_workers(1), FILE)? {
        let before = run(&module, kernel, grid, 0)?;
        let (name, place) = (format!("`{kernel}` "), FILE.place(kernel, "fault"));
        let words = [words, &[&name, &place, "at PTX line "]].concat();
        refused(run(&module, kernel, grid, 1), ErrorKind::KernelFault, &words);
        module.context().stream()?.clear_status(&mut module.variable::<u8>("table")?)?;
        assert_eq!(run(&module, kernel, grid, 0)?, before);
        assert_usable(module.context())?;
    }
    Ok(())
}

fn an_unsupported_instruction_has_its_source_line() -> Outcome {
    let [module, _] = both_paths(&options(), FILE)?;
    let words = ["does not support", &FILE.place("clustered", "fault")];
    refused(module.kernel("clustered"), ErrorKind::Unsupported, &words);
    Ok(())
}

fn forgotten_dynamic_shared_memory_is_named() -> Outcome {
    let [module, _] = both_paths(&options(), FILE)?;
    let outcome = run(&module, "dynamic_past", Grid::new(1, 256), 0);
    refused(
        outcome,
        ErrorKind::KernelFault,
        &["dynamic shared memory, of which the launch gave none"],
    );
    Ok(())
}

fn a_deep_stack_overflows_unless_it_is_raised() -> Outcome {
    let [usual, _] = both_paths(&options(), FILE)?;
    let [raised, _] = both_paths(&options().stack_bytes(512 << 10), FILE)?;
    let grid = Grid::new(1, 2);
    for (kernel, depth) in [("recursion", 10_000), ("recursion_with_frames", 2_000)] {
        assert_ne!(run(&usual, kernel, grid, 100)?[0], 0);
        refused(
            run(&usual, kernel, grid, depth),
            ErrorKind::KernelFault,
            &["overflowed its stack", FIRST],
        );
        assert_ne!(run(&raised, kernel, grid, depth)?[0], 0);
        refused(
            run(&raised, kernel, grid, i32::MAX),
            ErrorKind::KernelFault,
            &["overflowed its stack"],
        );
    }
    Ok(())
}

fn the_heap_has_the_size_that_was_asked_for() -> Outcome {
    for (options, mebibytes) in [(options(), 8), (options().heap_bytes(100 << 20), 100)] {
        let module = options.open(Device::cpu())?.compile(&FILE.source())?;
        assert_eq!(run(&module, "fill_heap", Grid::new(1, 1), 0)?[0], mebibytes);
    }
    Ok(())
}
