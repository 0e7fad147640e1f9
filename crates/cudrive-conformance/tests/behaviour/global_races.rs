//! Checking finds races on global memory, and lets through what CUDA programs order in its usual ways.

use std::sync::LazyLock;

use cudrive::{ContextOptions, Device, ErrorKind, Grid, Module};
use cudrive_testkit::{Case, Outcome, cases, refused};

use crate::rig::{File, both_paths, options, run};

const FILE: File = File("global_races.cu", include_str!("kernels/global_races.cu"));

const BLOCKS: &str = "the threads are in different blocks";
const BLOCK: &str = "share a block, and need __syncthreads()";
const WARP: &str = "share a warp, and need __syncwarp()";
const MIXED: &str = "only one of the two is atomic";

/// A kernel, how many of its lines are marked, and what its report must say.
#[rustfmt::skip]
const BUGS: &[(&str, usize, &[&str])] = &[
    ("one_target", 1, &["byte 0 of argument 1", "thread (0, 0, 0)", "thread (1, 0, 0)", WARP]),
    ("sum_without_atomics", 1, &["block (0, 0, 0)", "block (1, 0, 0)", BLOCKS]),
    ("shift_in_place", 2, &["byte 4 of argument 1", "first read in", "then written in"]),
    ("shift_over_blocks", 2, &["byte 1024 of argument 1", "block (0, 0, 0), thread (255, 0, 0)", BLOCKS]),
    ("read_by_the_next_block", 0, &["first written in block (0, 0, 0)", "then read in block (1, 0, 0)", BLOCKS]),
    ("missing_barrier", 2, &["first written in", "then read in", BLOCK]),
    ("missing_warp_barrier", 2, &[WARP]),
    ("one_of_many_readers_writes", 2, &["first read in", "then written in"]),
    ("scatter_with_a_repeat", 1, &["block (3, 0, 0), thread (232, 0, 0)", BLOCKS]),
    ("bytes_in_a_word", 2, &["byte 1 of argument 1", WARP]),
    ("overlapping_vectors", 1, &["byte 1024 of argument 1", BLOCKS]),
    ("cleared_by_one_block", 2, &[BLOCKS, MIXED]),
    ("total_read_too_soon", 2, &[BLOCK, MIXED]),
    ("on_a_variable", 1, &["the variable `variable`", BLOCKS]),
    ("through_a_loaded_pointer", 2, &["first read in", BLOCKS]),
    ("missing_fence", 1, &["first written in", "then read in block (3, 0, 0)", BLOCKS]),
    ("signal_before_the_barrier", 1, &["thread (99, 0, 0)", BLOCKS]),
    ("write_after_the_signal", 1, &["byte 16 of argument 1", BLOCKS]),
    ("outside_the_lock", 0, &["byte 4 of argument 1", BLOCKS]),
    ("missing_grid_barrier", 0, &[BLOCKS]),
];

/// The tests share these, since the file takes long to load.
static UNCHECKED: LazyLock<Module> = LazyLock::new(|| load(options()));
static CHECKED: LazyLock<[Module; 2]> = LazyLock::new(|| {
    both_paths(&options().check_kernels(true).cpu_workers(1), FILE).expect("it compiles")
});

fn load(options: ContextOptions) -> Module {
    options.open(Device::cpu()).and_then(|it| it.compile(&FILE.source())).expect("it compiles")
}

pub fn cases() -> Vec<Case> {
    let mut cases = cases! {
        host: benign_patterns_raise_no_alarm, many_workers_raise_no_alarm, small_blocks_are_told_apart;
    };
    cases.extend(BUGS.iter().map(|&(kernel, marks, words)| {
        Case::host(&format!("global_races::{kernel}"), move || is_found(kernel, marks, words))
    }));
    cases
}

fn grid_of(kernel: &str) -> Grid {
    let grid = Grid::new(4, 256);
    if kernel == "missing_grid_barrier" { grid.cooperative() } else { grid }
}

fn is_found(kernel: &str, marks: usize, words: &[&str]) -> Outcome {
    let places: Vec<_> =
        ["first", "second"][..marks].iter().map(|mark| FILE.place(kernel, mark)).collect();
    let mut words: Vec<&str> =
        places.iter().map(String::as_str).chain(words.iter().copied()).collect();
    words.push("has a race on global memory");
    let grid = grid_of(kernel);
    run(&UNCHECKED, kernel, grid, 1)?;
    for module in &*CHECKED {
        assert_eq!(run(module, kernel, grid, 0)?, run(&UNCHECKED, kernel, grid, 0)?);
        refused(run(module, kernel, grid, 1), ErrorKind::KernelFault, &words);
    }
    Ok(())
}

fn benign_patterns_raise_no_alarm() -> Outcome {
    for module in &*CHECKED {
        let run = |kernel| run(module, kernel, Grid::new(4, 256), 0);
        assert_eq!(run("same_value")?[..4], [7, 0, 1, 2]);
        assert_eq!(run("loads_before_atomics")?[..2], [2048, 1023]);
        assert_eq!(run("chain_of_blocks")?[128 + 3], 3 + 2 + 1);
        assert_eq!(run("named_barrier")?[256 + 33], 257);
        assert_eq!(run("unread_element")?[..4], [0, 1, 0, 3]);
    }
    Ok(())
}

/// Blocks that run at the same time see each other's stamps while those are being made.
fn many_workers_raise_no_alarm() -> Outcome {
    let module = &load(options().check_kernels(true).cpu_workers(4));
    let kernels = [
        "same_value",
        "chain_of_blocks",
        "missing_fence",
        "outside_the_lock",
        "missing_grid_barrier",
    ];
    for kernel in kernels {
        let first = run(module, kernel, grid_of(kernel), 0)?;
        for _ in 0..8 {
            assert_eq!(run(module, kernel, grid_of(kernel), 0)?, first);
        }
    }
    Ok(())
}

/// Such blocks share warps on the fast paths.
fn small_blocks_are_told_apart() -> Outcome {
    for module in &*CHECKED {
        let grid = Grid::new(100, 5);
        assert_eq!(run(module, "shift_in_place", grid, 0)?[499], 499);
        let words = ["in block (0, 0, 0), thread (0, 0, 0)", BLOCKS];
        refused(run(module, "sum_without_atomics", grid, 1), ErrorKind::KernelFault, &words);
    }
    Ok(())
}
