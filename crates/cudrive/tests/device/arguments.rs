//! What a launch accepts as arguments, and how it explains what it refuses.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cudrive::{
    ArgList, Args, Buffer, Complex, Context, Error, ErrorKind, Grid, Kernel, Pod, Source, Zeroable,
};
use cudrive_testkit::{Case, Outcome, cases, refused};

use crate::fixtures::{VEC_ADD, common, kernel};

pub fn cases() -> Vec<Case> {
    cases! {
        each: scalars_arrive_intact, a_wrong_count_is_named, wrong_scalars_are_named, sizes_fit_or_are_refused,
            structs_pass_by_value, a_wrong_element_type_is_named, only_known_mismatches_are_refused,
            plain_ptx_is_checked_too, a_run_time_list_is_checked_too, an_export_can_alias,
            checking_allocates_nothing, an_option_is_a_pointer_or_null, parts_of_another_float_are_refused;
        gpu: launching_allocates_nothing;
    }
}

/// Checks the arguments, and runs nothing.
fn try_args(kernel: &Kernel, args: impl ArgList) -> cudrive::Result<()> {
    // SAFETY: a grid without blocks runs nothing.
    unsafe { kernel.context().stream()?.launch(kernel, Grid::new(0, 1), args) }
}

#[track_caller]
fn mismatch(kernel: &Kernel, args: impl ArgList, words: &[&str]) -> Error {
    refused(try_args(kernel, args), ErrorKind::ArgumentMismatch, words)
}

fn an_option_is_a_pointer_or_null(context: &Context) -> Outcome {
    let text =
        "__global__ void pick(const int* from, int* to) { if (to) *to = from ? *from : -1; }";
    let (stream, pick) = (context.stream()?, context.compile(&Source::new(text))?.kernel("pick")?);
    let (from, mut to, grid) = (stream.upload(&[5, 6])?, stream.zeros::<i32>(3)?, Grid::new(1, 1));
    let none = None::<&Buffer<i32>>;
    // SAFETY: the kernel touches one element behind each pointer that is not null.
    unsafe {
        stream.launch(&pick, grid, (Some(&from), Some(&mut to)))?;
        stream.launch(&pick, grid, (none, Some(to.slice_mut(1..)?)))?;
        stream.launch(&pick, grid, (&from, None::<&mut Buffer<i32>>))?;
        let mut args = Args::new();
        args.push(Some(from.slice(1..)?)).push(to.slice_mut(2..)?);
        stream.launch(&pick, grid, args)?;
        let mistyped = stream.launch(&pick, grid, (Some(&stream.zeros::<f32>(1)?), &mut to));
        refused(mistyped, ErrorKind::ArgumentMismatch, &["the buffer holds f32"]);
    }
    assert_eq!(stream.download(&to)?, [5, -1, 6]);
    Ok(())
}

fn parts_of_another_float_are_refused(context: &Context) -> Outcome {
    let text = "__global__ void parts(const float2* pairs, const uint4* words, double factor) {}";
    let (stream, parts) =
        (context.stream()?, context.compile(&Source::new(text))?.kernel("parts")?);
    let (pairs, complex) = (stream.zeros::<[f32; 2]>(2)?, stream.zeros::<Complex<f32>>(2)?);
    try_args(&parts, (&pairs, &complex, 1.0))?;
    try_args(&parts, (&complex, &pairs, [1.0_f64]))?;
    mismatch(
        &parts,
        (&stream.zeros::<Complex<f64>>(1)?, &pairs, 1.0),
        &["argument 1", "Complex<f64>"],
    );
    mismatch(&parts, (&stream.upload(&[[1.0, 2.0]])?, &pairs, 1.0), &["[f64; 2]"]);
    mismatch(&parts, (&stream.upload(&[[1, 2]])?, &pairs, 1.0), &["[i32; 2]"]);
    mismatch(&parts, (&pairs, &pairs, Complex::new(1.0_f32, 0.0)), &["argument 3"]);
    Ok(())
}

fn scalars_arrive_intact(context: &Context) -> Outcome {
    let (stream, scalars) = (context.stream()?, kernel(context, "scalars")?);
    let mut out = stream.zeros::<f64>(7)?;
    let args = (&mut out, -1_i8, u16::MAX - 1, -3_isize, 1_i64 << 40, 0.5_f32, 0.1, true);
    // SAFETY: the kernel writes seven elements.
    unsafe { stream.launch(&scalars, Grid::new(1, 1), args) }?;
    assert_eq!(stream.download(&out)?, [-1.0, -2.0, -3.0, 2_f64.powi(40), 0.5, 0.1, 1.0]);
    Ok(())
}

fn a_wrong_count_is_named(context: &Context) -> Outcome {
    let (vec_add, xs) = (kernel(context, "vecAdd")?, context.stream()?.alloc::<f32>(1)?);
    mismatch(
        &vec_add,
        (&xs, &xs, &xs),
        &["`vecAdd` takes 4 arguments, and 3 were given", "argument 4, of type `int`"],
    );
    mismatch(&vec_add, (&xs, &xs, &xs, 1, 2), &["5 were given", "vecAdd(const float*"]);
    mismatch(&vec_add, (), &["0 were given"]);
    Ok(())
}

fn wrong_scalars_are_named(context: &Context) -> Outcome {
    let (scalars, out) = (kernel(context, "scalars")?, context.stream()?.alloc::<f64>(7)?);
    let words = ["argument 6 of `scalars`", "takes `float`", "f64 was given"];
    mismatch(&scalars, (&out, 0_i8, 0_i16, 0, 0_i64, 0.5_f64, 0.5, true), &words);
    mismatch(&scalars, (&out, 0_i8, 0_i16, 0, 0_i64, 1_i32, 0.5, true), &["argument 6", "i32"]);
    mismatch(
        &scalars,
        (&out, 0_i8, 0_i16, 0.5_f32, 0_i64, 0.5_f32, 0.5, true),
        &["argument 4", "`int`", "f32"],
    );
    mismatch(
        &scalars,
        (&out, 0_i8, 0_i16, 0, 0_i32, 0.5_f32, 0.5, true),
        &["argument 5", "`long long`", "i32"],
    );
    mismatch(
        &scalars,
        (&out, 0_i8, 0_i16, 0, &out, 0.5_f32, 0.5, true),
        &["argument 5", "a buffer of f64"],
    );
    mismatch(
        &scalars,
        (7_usize, 0_i8, 0_i16, 0, 0_i64, 0.5_f32, 0.5, true),
        &["argument 1", "the integer 7"],
    );
    Ok(())
}

fn sizes_fit_or_are_refused(context: &Context) -> Outcome {
    let (vec_add, xs) = (kernel(context, "vecAdd")?, context.stream()?.alloc::<f32>(1)?);
    try_args(&vec_add, (&xs, &xs, &xs, i32::MAX as usize))?;
    mismatch(&vec_add, (&xs, &xs, &xs, 1_usize << 31), &["`int`", "2147483648"]);
    // PTX alone does not tell the sign.
    let ptx = ".version 8.0\n.target sm_52\n.address_size 64\n.entry k(.param .u32 n) { ret; }";
    let bare = context.load_ptx(ptx)?.kernel("k")?;
    try_args(&bare, (u32::MAX as usize,))?;
    try_args(&bare, (i32::MIN as isize,))?;
    try_args(&vec_add, (&xs, &xs, &xs, i32::MIN as isize))?;
    mismatch(
        &vec_add,
        (&xs, &xs, &xs, 1_usize << 32),
        &["argument 4", "out of range", "4294967296"],
    );
    mismatch(&vec_add, (&xs, &xs, &xs, i32::MIN as isize - 1), &["out of range", "-2147483649"]);
    Ok(())
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Span {
    start: u64,
    len: usize,
}

fn structs_pass_by_value(context: &Context) -> Outcome {
    let (stream, module) = (context.stream()?, common(context)?);
    let (pair, negate) = (module.kernel("pair")?, module.kernel("negate")?);
    let (mut out, mut values) = (stream.zeros::<i32>(1)?, stream.upload(&[1.0_f32, 2.0, 3.0])?);
    let exported = stream.export(&mut values)?;
    let span = Span { start: exported.address(), len: 2 };
    // SAFETY: the first writes one element, and the second two of the exported three.
    unsafe {
        stream.launch(&pair, Grid::new(1, 1), (&mut out, [7, 9]))?;
        stream.launch(&negate, Grid::new(1, 32), (2_i8, span))?;
    }
    drop(exported);
    assert_eq!(stream.download(&out)?, [-2]);
    assert_eq!(context.stream()?.download(&values)?, [-2.0, -4.0, 3.0]);
    mismatch(
        &pair,
        (&mut out, span),
        &["argument 2 of `pair`", "`Pair` (8 bytes)", "Span (16 bytes)"],
    );
    Ok(())
}

fn a_wrong_element_type_is_named(context: &Context) -> Outcome {
    let (stream, vec_add) = (context.stream()?, kernel(context, "vecAdd")?);
    let (xs, mut doubles) = (stream.alloc::<f32>(2)?, stream.alloc::<f64>(1)?);
    let expected = [
        "argument 3 of `vecAdd` has the wrong type",
        "  the kernel takes `float*`, and the buffer holds f64",
        "  vecAdd(const float*, const float*, float*, int)",
        "                                     ^^^^^^",
    ];
    assert_eq!(
        mismatch(&vec_add, (&xs, &xs, &mut doubles, 1), &[]).to_string(),
        expected.join("\n")
    );
    mismatch(&vec_add, (xs.reinterpret::<i32>()?, &xs, &xs, 1), &["argument 1", "holds i32"]);
    Ok(try_args(&vec_add, (&xs, &xs, doubles.reinterpret_mut::<f32>()?, 1))?)
}

fn only_known_mismatches_are_refused(context: &Context) -> Outcome {
    let (stream, pointers) = (context.stream()?, kernel(context, "pointers")?);
    let (any, floats) = (stream.zeros::<f64>(1)?, stream.upload(&[1.0_f32, 2.0, 3.0, 4.0])?);
    let mut counts = stream.zeros::<i32>(1)?;
    // SAFETY: the kernel reads four floats, and writes one count.
    unsafe {
        stream.launch(&pointers, Grid::new(1, 1), (&any, &floats, &mut counts, &floats, 0_u64))
    }?;
    assert_eq!(stream.download(&counts)?, [6]);
    Ok(())
}

fn plain_ptx_is_checked_too(context: &Context) -> Outcome {
    let (vec_add, xs) =
        (context.load_ptx(VEC_ADD)?.kernel("vecAdd")?, context.stream()?.alloc::<f64>(1)?);
    try_args(&vec_add, (&xs, &xs, &xs, 1))?;
    mismatch(&vec_add, (&xs, &xs, 1, &xs), &["argument 3", ".u64", "i32"]);
    mismatch(&vec_add, (&xs, &xs, &xs, 1.0_f32), &["argument 4", ".u32", "f32"]);
    Ok(())
}

fn a_run_time_list_is_checked_too(context: &Context) -> Outcome {
    let (stream, pair) = (context.stream()?, kernel(context, "pair")?);
    let mut out = stream.zeros::<i32>(1)?;
    let mut args = Args::new();
    mismatch(&pair, &*args.push(&mut out), &["takes 2 arguments, and 1 was given"]);
    args.push_bytes(&[5, 0, 0, 0, 1, 0, 0, 0]);
    // SAFETY: the kernel writes one element.
    unsafe { stream.launch(&pair, Grid::new(1, 1), args) }?;
    assert_eq!(stream.download(&out)?, [4]);
    mismatch(
        &pair,
        &*Args::new().push(&out).push_bytes(&[0; 7]),
        &["(8 bytes)", "7 bytes were given"],
    );
    Ok(())
}

fn an_export_can_alias(context: &Context) -> Outcome {
    let (stream, vec_add) = (context.stream()?, kernel(context, "vecAdd")?);
    let mut values = stream.upload(&[1.0_f32, 2.0])?;
    let both = stream.export(&mut values)?;
    // SAFETY: each thread reads and then writes its own element.
    unsafe { stream.launch(&vec_add, Grid::new(1, 2), (&both, &both, &both, 2)) }?;
    drop(both);
    assert_eq!(stream.download(&values)?, [2.0, 4.0]);
    Ok(())
}

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller gives a layout whose size is not 0, which is all that `System` asks.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller gives a layout whose size is not 0, which is all that `System` asks.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller gives a block of this allocator and its layout, so it came from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

/// How often a hundred launches of this many blocks allocate, after a first one.
fn allocations(context: &Context, blocks: u32) -> Outcome<usize> {
    let (stream, vec_add) = (context.stream()?, kernel(context, "vecAdd")?);
    let (xs, mut sums) = (stream.zeros::<f32>(8)?, stream.zeros::<f32>(8)?);
    // SAFETY: the kernel touches only the first 8 elements.
    let mut launch =
        || unsafe { stream.launch(&vec_add, Grid::new(blocks, 8), (&xs, &xs, &mut sums, 8)) };
    launch()?;
    let before = ALLOCATIONS.get();
    (0..100).try_for_each(|_| launch())?;
    Ok(ALLOCATIONS.get() - before)
}

fn checking_allocates_nothing(context: &Context) -> Outcome {
    assert_eq!(allocations(context, 0)?, 0);
    Ok(())
}

fn launching_allocates_nothing(context: &Context) -> Outcome {
    assert_eq!(allocations(context, 1)?, 0);
    Ok(())
}
