//! Checking names both accesses of a race, and both the load and the use of an uninitialised value.

use cudrive::{Device, ErrorKind, Grid};
use cudrive_testkit::{Case, Outcome, cases, refused};

use crate::rig::{File, WORDS, assert_usable, both_paths, counting, options, run};

const FILE: File = File("checking.cu", include_str!("kernels/checking.cu"));

const RACE: &str = "has a race on shared memory";
const BLOCK: &str = "different warps, and need __syncthreads()";
const WARP: &str = "share a warp, and need __syncwarp()";
const NOT_AWAITED: &str = "has not waited for it";
const UNWRITTEN: &str = "read uninitialised shared memory";

/// A kernel, how many of its lines are marked, and what its report must say.
#[rustfmt::skip]
const BUGS: &[(&str, usize, &[&str])] = &[
    ("read_after_write", 2, &[RACE, "shared variable `tile`", "first written in", "then read in", BLOCK]),
    ("write_after_read", 2, &[RACE, "first read in", "then written in", BLOCK]),
    ("two_writes", 1, &[RACE, "thread (0, 0, 0)", "thread (128, 0, 0)", "first written in", "then written in"]),
    ("scattered", 2, &[RACE, "first written in", "then read in"]),
    ("write_after_scattered_read", 2, &[RACE, "first read in", "then written in"]),
    ("within_a_warp", 2, &[RACE, "thread (1, 0, 0)", "thread (0, 0, 0)", WARP]),
    ("warp_barrier_is_too_little", 2, &[RACE, BLOCK]),
    ("volatile_lockstep", 2, &[RACE, WARP]),
    ("last_round", 1, &[RACE, "byte 4 of the shared variable `tile`", WARP]),
    ("atomic_then_plain", 2, &[RACE, "`count`", "atom.shared"]),
    ("counter_cleared_late", 2, &[RACE, "`count`", "first written in", "then written in"]),
    ("last_thread_reads_a_counter", 2, &[RACE, "`count`", "then read in"]),
    ("last_thread_clears_a_counter", 2, &[RACE, "`count`", "then written in"]),
    ("read_after_swaps", 2, &[RACE, "`most`", "then read in"]),
    ("swaps_after_plain_write", 2, &[RACE, "`most`", "first written in"]),
    ("barrier_in_a_loop", 2, &["a barrier in divergent code", "the same __syncthreads()"]),
    ("shuffle_from_outside", 2, &["shuffled an undefined value from lane", "and stored the value"]),
    ("shuffle_from_the_ended", 2, &["shuffled an undefined value from lane", "and stored the value"]),
    ("mask_without_the_caller", 1, &["the mask 0x0000ffff, which leaves out its own lane, 16"]),
    ("masks_that_differ", 1, &["the mask 0xffffffff, which names lane 16, whose mask is 0xffff0000"]),
    ("matrix_stride", 0, &["misaligned address, not a multiple of 16"]),
    ("matrix_in_half_a_warp", 0, &["a matrix instruction with 16 of a warp's 32 threads"]),
    ("padded_structs", 1, &[UNWRITTEN, "`padded`", "and stored the value"]),
    ("bytes_of_a_word", 2, &[RACE, WARP]),
    ("copy_not_awaited", 2, &[RACE, NOT_AWAITED]),
    ("second_copy_not_awaited", 2, &[RACE, "then read in", NOT_AWAITED]),
    ("narrower_copy_not_awaited", 2, &[RACE, "byte 8 of", NOT_AWAITED]),
    ("copy_of_another_thread_not_awaited", 2, &[RACE, "thread (128, 0, 0)", NOT_AWAITED]),
    ("store_over_a_copy", 2, &[RACE, "then written in", NOT_AWAITED]),
    ("mbarrier_of_a_copy_not_awaited", 2, &[RACE, NOT_AWAITED]),
    ("unwritten_shared", 2, &[UNWRITTEN, "byte 1020 of the shared variable `tile`", "and stored the value"]),
    ("left_by_another_block", 2, &[UNWRITTEN, "block (63, 0, 0)", "and branched on the value"]),
    ("one_field_of_an_argument", 2, &[UNWRITTEN, "byte 4 of the shared variable `entries`"]),
    ("one_half_of_a_word", 2, &[UNWRITTEN, "byte 4 of the shared variable `halves`"]),
    ("unwritten_counter", 1, &[UNWRITTEN, "`count`"]),
    ("into_the_next_variable", 1, &["read out of bounds", "past the end of the shared variable `a`", "of the shared variable `b`"]),
    ("from_dynamic_memory", 1, &["wrote out of bounds", "dynamic shared memory", "of the shared variable `table`"]),
    ("bulk_load_not_awaited", 1, &[RACE, "cp.async.bulk", NOT_AWAITED]),
    ("bulk_load_over_readers", 1, &[RACE, "first read in", "cp.async.bulk"]),
    ("bulk_store_not_awaited", 2, &[RACE, "first read in", "then written in", NOT_AWAITED]),
];

pub fn cases() -> Vec<Case> {
    let mut cases = cases! {
        host: benign_patterns_raise_no_alarm, debug_builds_raise_no_alarm, unwritten_global_memory_is_followed_through_copies,
            only_so_much_local_memory_is_followed, a_copy_may_take_in_unwritten_words, bulk_copies_move_their_bytes;
    };
    cases.extend(BUGS.iter().map(|&(kernel, marks, words)| {
        Case::host(&format!("checking::{kernel}"), move || is_found(kernel, marks, words))
    }));
    cases
}

fn is_found(kernel: &str, marks: usize, words: &[&str]) -> Outcome {
    let grid = Grid::new(if kernel == "left_by_another_block" { 64 } else { 4 }, 256);
    let places: Vec<_> =
        ["first", "second"][..marks].iter().map(|mark| FILE.place(kernel, mark)).collect();
    let words: Vec<&str> = places.iter().map(String::as_str).chain(words.iter().copied()).collect();
    let [unchecked, _] = both_paths(&options(), FILE)?;
    run(&unchecked, kernel, grid, 1)?;
    for module in both_paths(&options().check_kernels(true).cpu_workers(1), FILE)? {
        refused(run(&module, kernel, grid, 1), ErrorKind::KernelFault, &words);
        assert_eq!(run(&module, kernel, grid, 0)?, run(&unchecked, kernel, grid, 0)?);
        assert_usable(module.context())?;
    }
    Ok(())
}

fn benign_patterns_raise_no_alarm() -> Outcome {
    for module in both_paths(&options().check_kernels(true), FILE)? {
        assert_eq!(run(&module, "harmless", Grid::new(4, 256), 0)?[98..102], [103, 104, 5, 5]);
        assert_eq!(run(&module, "unread_element", Grid::new(4, 256), 0)?[..2], [255, 254]);
        assert_eq!(run(&module, "bf16_sum", Grid::new(4, 256), 0)?[0], 256);
        assert_eq!(run(&module, "either_variable", Grid::new(4, 256), 0)?[..2], [516, 260]);
        for (n, sums) in [(0, [48, 49]), (1, [16 + 48, 17 + 49])] {
            assert_eq!(run(&module, "writers_that_end", Grid::new(1, 96), n)?[..2], sums);
        }
    }
    Ok(())
}

fn debug_builds_raise_no_alarm() -> Outcome {
    let context = options().check_kernels(true).open(Device::cpu())?;
    let module = context.compile(&FILE.source().line_info(false).option("-G"))?;
    for kernel in ["read_after_swaps", "padded_structs", "barrier_in_a_loop", "bf16_sum"] {
        run(&module, kernel, Grid::new(4, 256), 0)?;
    }
    Ok(())
}

fn unwritten_global_memory_is_followed_through_copies() -> Outcome {
    for module in both_paths(&options().check_kernels(true), FILE)? {
        let (stream, grid) = (module.context().stream()?, Grid::new(4, 256));
        let (write, copy) = (module.kernel("write_some")?, module.kernel("copy_some")?);
        // The cache hands this memory out again, which must not make it count as written.
        drop(stream.zeros::<i32>(WORDS)?);
        let (mut partial, mut copied) = (stream.alloc::<i32>(WORDS)?, stream.alloc::<i32>(WORDS)?);
        let mut out = stream.zeros::<i32>(WORDS)?;
        // SAFETY: each thread touches its own element.
        unsafe { stream.launch(&write, grid, (&mut partial, &out, 1000)) }?;
        stream.copy(&partial, &mut copied)?;
        for input in [&partial, &copied] {
            // SAFETY: each thread touches its own element.
            unsafe { stream.launch(&copy, grid, (&mut out, input, 1000)) }?;
            assert_eq!(stream.download(&out)?[999], 999);
            // SAFETY: each thread touches its own element.
            unsafe { stream.launch(&copy, grid, (&mut out, input, 1001)) }?;
            let words = [
                "read uninitialised global memory: byte 4000 of argument 2",
                &FILE.place("copy_some", "first"),
            ];
            refused(stream.synchronize(), ErrorKind::KernelFault, &words);
            stream.fill(&mut out, 0)?;
        }
    }
    Ok(())
}

/// Following a byte takes the host many, so a kernel could otherwise use up its memory.
fn only_so_much_local_memory_is_followed() -> Outcome {
    let kernel = "through_local_memory";
    for module in both_paths(&options().check_kernels(true), FILE)? {
        let words = [UNWRITTEN, &FILE.place(kernel, "first"), &FILE.place(kernel, "second")];
        refused(run(&module, kernel, Grid::new(1, 32), 63), ErrorKind::KernelFault, &words);
        run(&module, kernel, Grid::new(1, 32), 64)?;
    }
    Ok(())
}

fn a_copy_may_take_in_unwritten_words() -> Outcome {
    for module in both_paths(&options().check_kernels(true), FILE)? {
        let (stream, copy) = (module.context().stream()?, module.kernel("one_word_of_a_copy")?);
        let (mut partial, mut out) = (stream.alloc::<i32>(4)?, stream.zeros::<i32>(1)?);
        // SAFETY: three threads write an element each.
        unsafe {
            stream.launch(&module.kernel("write_some")?, Grid::new(1, 3), (&mut partial, &out, 3))
        }?;
        // SAFETY: it reads four elements, and writes one.
        unsafe { stream.launch(&copy, Grid::new(1, 1), (&mut out, &partial, 2)) }?;
        assert_eq!(stream.download(&out)?, [2]);
        // SAFETY: it reads four elements, and writes one.
        unsafe { stream.launch(&copy, Grid::new(1, 1), (&mut out, &partial, 3)) }?;
        let words = ["uninitialised global memory: byte 12 of argument 2"];
        refused(stream.synchronize(), ErrorKind::KernelFault, &words);
    }
    Ok(())
}

fn bulk_copies_move_their_bytes() -> Outcome {
    for check in [false, true] {
        let [module, _] = both_paths(&options().check_kernels(check), FILE)?;
        let run = |kernel, n| run(&module, kernel, Grid::new(4, 256), n);
        assert_eq!(run("bulk_load_not_awaited", 0)?[255..257], [0, 511]);
        assert_eq!(run("bulk_load_over_readers", 0)?[0], 255 + 511 + 767 + 1023);
        assert_eq!(run("bulk_store_not_awaited", 0)?, counting());
        assert_eq!(run("bulk_sum", 32)?[6..9], [24, 28, 0]);
        refused(run("bulk_sum", 24), ErrorKind::KernelFault, &["24 bytes, no multiple of 16"]);
        refused(run("bulk_sum", 1040), ErrorKind::KernelFault, &["read out of bounds", "`tile`"]);
    }
    Ok(())
}
