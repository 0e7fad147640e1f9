//! The methods that `cudrive-build` generates. `scripts/check-application` tests it within a build script.
//!
//! To make `generated/Typed.*` again, run these tests with `CUDRIVE_TEST_REGENERATE=1` in the crate's folder.

use std::sync::Arc;
use std::{env, fs};

use cudrive::array::Array;
use cudrive::graph::Parameter;
use cudrive::image::{Image, Sampler};
use cudrive::{
    Arch, Buffer, Complex, Context, ContextOptions, CppType, DeviceVec, ErrorKind, Grid, Pod,
    Program, Source, Zeroable, bf16, f16,
};
use cudrive_build::Kernels;
use cudrive_testkit::{Case, Outcome, cases, refused};

use crate::fixtures::VEC_ADD;

include!("generated/Typed.rs");

const SOURCE: &str = include_str!("sources/typed.cu");

pub fn cases() -> Vec<Case> {
    cases! {
        each: numbers_and_pointers_are_passed, structs_and_variables_are_passed, cudrives_own_types_are_passed,
            methods_are_recorded, a_context_keeps_its_kernels, a_fatbin_runs;
        cpu: the_same_hold_with_the_checks_in_the_ptx;
        host: the_committed_type_is_what_is_generated, ptx_without_cpp_types_gets_methods,
            what_cannot_be_guarded_has_only_the_unsafe_method, bad_settings_are_refused,
            what_may_surprise_is_a_warning;
    }
}

#[derive(Clone, Copy, Pod, Zeroable, CppType)]
#[repr(C)]
struct Params {
    time_step: f32,
    n: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable, CppType)]
#[repr(C)]
struct Body {
    position: [f32; 3],
    mass: f32,
}

fn one() -> Grid {
    Grid::new(1, 1)
}

fn numbers_and_pointers_are_passed(context: &Context) -> Outcome {
    let (typed, stream) = (Typed::load(context)?, &context.stream()?);
    let (xs, mut ys) = (stream.upload(&[1.0, 2.0, 3.0])?, stream.full(3, 10.0)?);
    typed.saxpy(stream, Grid::new(1, 32), 2.0, xs.slice(1..)?, ys.slice_mut(..2)?, 2)?;
    typed.fill_f32_f32(stream, one(), ys.slice_mut(2..)?, 0.5)?;
    assert_eq!(stream.download(&ys)?, [14.0, 16.0, 0.5]);
    // SAFETY: the kernel touches only the first 3 elements of each buffer.
    unsafe { typed.saxpy_unguarded(stream, Grid::new(1, 32), -1.0, &xs, &mut ys, 3) }?;
    assert_eq!(stream.download(&ys)?, [13.0, 14.0, -2.5]);

    let (mut ints, mut unsigned) = (stream.zeros::<i32>(4)?, stream.zeros(1)?);
    typed.fill_u32_u32(stream, one(), &mut unsigned, 4_000_000_000)?;
    assert_eq!(stream.download(&unsigned)?, [4_000_000_000]);
    typed.math_add_to_i32_3(stream, one(), &mut ints, 7)?;
    typed.r#match(stream, one(), 1, 2, 3, 4, ints.slice_mut(1..)?)?;
    let (from, text, nothing) =
        (stream.upload(&[1000_u32])?, stream.upload(b"A")?, None::<&Buffer<u8>>);
    typed.load_kernel(stream, one(), &from, ints.slice_mut(2..)?, nothing, &text)?;
    let last = ints.slice_mut(3..)?;
    #[rustfmt::skip]
    typed.many(stream, one(), 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 25, last)?;
    assert_eq!(stream.download(&ints)?, [21, 321, 1065, 26]);

    let (mut half, mut brain) = (stream.zeros(1)?, stream.zeros(1)?);
    typed.math_add_to_f16_1(stream, one(), &mut half, f16::from_f32(1.5))?;
    typed.math_add_to_bf16_2(stream, one(), &mut brain, bf16::from_f32(1.5))?;
    assert_eq!(
        (stream.download(&half)?[0].to_f32(), stream.download(&brain)?[0].to_f32()),
        (1.5, 3.0)
    );

    let (bias, mut out) = (stream.upload(&[2.5])?, stream.zeros(1)?);
    for (bias, expected) in [(Some(&bias), 2.5), (None, -1.0)] {
        typed.bias_f64(stream, one(), bias, Some(&mut out))?;
        assert_eq!(stream.download(&out)?, [expected]);
    }

    let mut points = stream.zeros::<[f32; 4]>(1)?;
    typed.shift(stream, one(), &mut points, [0.0, 3.0], 0, true)?;
    typed.shift(
        stream,
        one(),
        points.reinterpret_mut::<f32>()?,
        Complex::new(0.0, 1.0),
        1,
        true,
    )?;
    assert_eq!(stream.download(&points)?, [[0.0, 0.0, 0.0, 2.0]]);
    typed.spread_f32(
        stream,
        one(),
        &xs,
        [0.0, 0.0, 0.0, 5.0],
        &stream.upload(&[1])?,
        &mut points,
    )?;
    assert_eq!(stream.download(&points)?, [[0.0, 0.0, 0.0, -5.0]]);
    Ok(())
}

fn structs_and_variables_are_passed(context: &Context) -> Outcome {
    let (typed, stream) = (Typed::load(context)?, &context.stream()?);
    let params = Params { time_step: 0.5, n: 1 };
    let mut bodies = stream.full(2, Body { position: [0.0; 3], mass: 4.0 })?;
    typed.drift(stream, Grid::new(1, 2), params, &mut bodies)?;
    assert_eq!(
        Vec::from_iter(stream.download(&bodies)?.iter().map(|it| it.position[1])),
        [2.0, 0.0]
    );

    stream.upload_into(&[1.0, 8.0], &mut typed.weights()?)?;
    stream.upload_into(&[params], &mut typed.defaults()?)?;
    let mut out = stream.zeros(1)?;
    typed.weigh(stream, one(), &mut out)?;
    assert_eq!(stream.download(&out)?, [5.0]);
    Ok(())
}

fn cudrives_own_types_are_passed(context: &Context) -> Outcome {
    let (typed, stream) = (Typed::load(context)?, &context.stream()?);
    let masses = Array::<f32>::from_slice(stream, [2, 2], &[0.5, 3.0, 9.0, 9.0])?;
    let mut found = DeviceVec::<Body>::with_capacity(stream, 4)?;
    typed.heavy(stream, Grid::new(1, 2), masses.t(), &mut found)?;
    assert_eq!(found.to_vec(stream)?, [Body { position: [0.0; 3], mass: 3.0 }]);
    let flat = typed.heavy(stream, one(), masses.reshape([4])?, &mut found);
    refused(flat, ErrorKind::ArgumentMismatch, &["argument 1 of `heavy`"]);

    let (from, mut to) =
        (Image::from_slice(stream, [2], &[1.0_f32, 20.0])?, Image::<f32>::zeros(stream, [1])?);
    let texture = from.texture(Sampler::new())?;
    typed.sample(stream, one(), texture, texture, &mut to)?;
    assert_eq!(to.to_vec(stream)?, [21.0]);
    Ok(())
}

fn methods_are_recorded(context: &Context) -> Outcome {
    let (typed, stream) = (Typed::load(context)?, &context.stream()?);
    let (mut total, amount) = (stream.zeros(1)?, Parameter::new(1));
    let mut graph =
        context.record(|stream| typed.math_add_to_i32_3(stream, one(), &mut total, &amount))?;
    stream.replay(&graph)?;
    graph.set(&amount, 10)?;
    stream.replay(&graph)?;
    assert_eq!(stream.download(&total)?, [33]);
    Ok(())
}

fn a_context_keeps_its_kernels(shared: &Context) -> Outcome {
    let (context, alive) =
        (ContextOptions::new().sticky_faults(true).open(shared.device())?, Arc::new(()));
    context.slot(|_| Ok(alive.clone()))?;
    let (typed, stream) = (Typed::of(&context)?, context.stream()?);
    assert!(std::ptr::eq(typed, Typed::of(stream.context())?));
    assert!(!std::ptr::eq(typed, Typed::of(shared)?));
    let mut out = stream.zeros(1)?;
    typed.fill_f32_f32(&stream, one(), &mut out, 1.0)?;
    assert_eq!(stream.download(&out)?, [1.0]);
    drop((out, stream, context));
    assert_eq!(Arc::strong_count(&alive), 1);
    Ok(())
}

fn a_fatbin_runs(context: &Context) -> Outcome {
    let source =
        Source::new("extern \"C\" __global__ void arch(int* out) { *out = __CUDA_ARCH__; }")
            .name("arch.cu");
    let (own, stream) = (context.properties().arch(), context.stream()?);
    // The first has the device's machine code. In the second it must fall back on PTX.
    for (archs, expected) in [
        (vec![Arch::new(7, 5), own], own.major() * 100 + own.minor() * 10),
        (vec![Arch::new(7, 5)], 750),
    ] {
        let shipped = Program::from_bytes(source.compile_fatbin(&archs)?.fatbin().unwrap())?;
        let (kernel, mut out) = (context.load(&shipped)?.kernel("arch")?, stream.zeros::<u32>(2)?);
        assert_eq!(kernel.info().to_string(), "arch(int*)");
        // SAFETY: the kernel writes one element.
        unsafe { stream.launch(&kernel, one(), (&mut out,)) }?;
        stream.run(&kernel.guarded()?, one(), (out.slice_mut(1..)?,))?;
        assert_eq!(stream.download(&out)?, [expected; 2]);

        let fault = stream
            .run(&kernel.guarded()?, one(), (out.slice_mut(2..)?,))
            .and_then(|()| stream.synchronize());
        refused(fault, ErrorKind::KernelFault, &["arch.cu:1"]);
    }
    Ok(())
}

/// The CPU device checks accesses itself, unless it is to lose its context as a GPU does.
fn the_same_hold_with_the_checks_in_the_ptx(context: &Context) -> Outcome {
    let context = &ContextOptions::new().sticky_faults(true).open(context.device())?;
    numbers_and_pointers_are_passed(context)?;
    structs_and_variables_are_passed(context)?;
    cudrives_own_types_are_passed(context)?;
    methods_are_recorded(context)?;
    a_fatbin_runs(context)
}

/// The Rust that is generated for a file with this name and text.
fn generated(
    name: &str,
    text: &str,
    configure: impl FnOnce(Kernels) -> Kernels,
) -> cudrive::Result<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    let generated = configure(Kernels::from_file(folder.path().join(name))).generate_in(&folder)?;
    let rust = fs::read_to_string(generated.rust_file()).unwrap();
    Ok(rust.replace(&format!("{}/", folder.path().display()), ""))
}

fn the_committed_type_is_what_is_generated() -> Outcome {
    if env::var_os("CUDRIVE_TEST_REGENERATE").is_some() {
        let program = Source::new(SOURCE).parameter_names(true).compile_ptx(Arch::new(7, 5))?;
        let ptx = program.ptx().unwrap();
        fs::write("tests/device/generated/Typed.ptx", ptx)?;
        fs::write("tests/device/generated/Typed.rs", generated("Typed.ptx", ptx, |it| it)?)?;
    }
    let committed = include_str!("generated/Typed.rs");
    assert_eq!(generated("Typed.ptx", include_str!("generated/Typed.ptx"), |it| it)?, committed);
    let methods = |rust: &str| rust.split_once("symbols:").unwrap().1.to_owned();
    let from_source = generated("typed.cu", SOURCE, |it| it.archs(["sm_75"]))?;
    assert_eq!(methods(&from_source), methods(committed));
    let resolved = "(x: *const f32, by: [f32; 4], sign: *const Integer<4>, out: *mut [f32; 4])";
    assert!(committed.contains(resolved), "{committed}");
    Ok(())
}

fn ptx_without_cpp_types_gets_methods() -> Outcome {
    let rust = generated("vec_add.ptx", VEC_ADD, |it| it.rename("vecAdd", "add"))?;
    let parameters =
        "arg1: IntegerOrPointer, arg2: IntegerOrPointer, arg3: IntegerOrPointer, arg4: Integer<4>";
    assert!(
        rust.contains("VecAdd {") && rust.contains(&format!("add_unguarded [] ({parameters})")),
        "{rust}"
    );

    // Another compiler's symbols spell types, but not typedefs or what a struct holds.
    let ptx = ".version 8.0 .target sm_80 .address_size 64
        .entry _Z1kPKPfm1SPS2_(.param .u64 a, .param .u64 b, .param .align 4 .b8 c[12], .param .u64 d) { ret; }
        .entry $1(.param .b32 a, .param .u64 .ptr .global b, .param .f64 c) { ret; }";
    let rust = generated("2d.ptx", ptx, |it| it)?;
    for part in [
        "Kernels2d {",
        "driver 525 (CUDA 12.0)",
        "(arg1: *const u64, arg2: Integer<8>, arg3: Bytes<12>, arg4: *mut Void)",
        "kernel1_unguarded [] (arg1: Bits<4>, arg2: *const Void, arg3: f64)",
    ] {
        assert!(rust.contains(part), "no `{part}` in {rust}");
    }
    Ok(())
}

fn what_cannot_be_guarded_has_only_the_unsafe_method() -> Outcome {
    let source = "__global__ void plain(int* x) { *x = 1; }
        __global__ void wild(void (*function)()) {
        #if __CUDA_ARCH__ >= 800
            function();
        #endif
        }";
    let rust = generated("k.cu", source, |it| it.archs(["sm_75", "sm_80"]))?;
    assert!(rust.contains("=> plain [") && rust.contains("=> wild_unguarded ["), "{rust}");
    assert!(!rust.contains("=> wild [") && rust.contains("'wild' cannot be guarded"), "{rust}");
    Ok(())
}

fn what_may_surprise_is_a_warning() -> Outcome {
    let folder = tempfile::tempdir()?;
    let source = "__global__ void vecAdd(float* x) {} __global__ void vec_add(int* x) {}
        #ifdef __CUDACC_DEBUG__
        #error not with -G
        #endif";
    fs::write(folder.path().join("a b.cu"), source)?;
    let kernels = Kernels::from_file(folder.path().join("a b.cu")).archs(["sm_80"]);
    let generated = kernels.generate_in(&folder)?;
    let rust = fs::read_to_string(generated.rust_file())?;
    assert!(rust.contains("=> vec_add [] (arg1: *mut i32)"), "{rust}");
    let [numbered, undescribed] = generated.warnings() else { panic!("{generated:?}") };
    assert!(numbered.contains("`vecAdd(float*)` is `vec_add_2`"), "{numbered}");
    assert!(undescribed.contains("structs are not checked"), "{undescribed}");
    Ok(())
}

fn bad_settings_are_refused() -> Outcome {
    let refuses = |configure: fn(Kernels) -> Kernels, kind, words: &str| {
        refused(generated("add.ptx", VEC_ADD, configure), kind, &[words])
    };
    refuses(|it| it.define("N", 1), ErrorKind::InvalidInput, "`define` is for CUDA C++");
    refuses(|it| it.type_name("type"), ErrorKind::InvalidInput, "cannot name a Rust type");
    refuses(|it| it.rename("vecAd", "add"), ErrorKind::NotFound, "did you mean");
    refuses(|it| it.rename("vecAdd", "a b"), ErrorKind::InvalidInput, "not a Rust identifier");
    refuses(|it| it.rename("vecAdd", "load"), ErrorKind::InvalidInput, "another method");
    refused(Kernels::from_file("missing.cu").generate_in("."), ErrorKind::Io, &["missing.cu"]);
    let template =
        generated("t.cu", "template <class T> __global__ void k(T) {}", |it| it.archs(["sm_80"]));
    refused(template, ErrorKind::InvalidInput, &["has no kernels", "instantiate"]);
    Ok(())
}
