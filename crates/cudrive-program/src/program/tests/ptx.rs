//! What a program learns from PTX, and from a compile.

use super::*;
use crate::ParameterKind::*;
use crate::ScalarType::*;
use crate::program::{Compiled, VariableInfo, lookup, signatures};

#[test]
fn parameters_have_their_layout_and_kind() {
    let program = module(
        ".entry k(.param .u8 a, .param .u64 b, .param .f32 c, .param .align 16 .b8 d[20],
                  .param .b32 e, .param .u64 .ptr .global .align 1 f, .param .f64 g)
         .maxntid 16, 8 { ret; }
         .entry shaped() .reqntid 32, 4 { ret; }
         .extern .entry declared();",
    )
    .unwrap();
    let [kernel, shaped] = program.kernels() else { panic!("{program:?}") };
    let found = kernel.parameters().iter().map(|p| (p.offset(), p.size(), p.align(), p.kind()));
    let expected = [
        (0, 1, 1, Integer),
        (8, 8, 8, IntegerOrPointer),
        (16, 4, 4, Float(F32)),
        (32, 20, 16, Bytes),
        (52, 4, 4, Unknown),
        (56, 8, 8, Pointer(None)),
        (64, 8, 8, Float(F64)),
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert_eq!(kernel.to_string(), "k(.u8, .u64, .f32, .b8[20], .b32, .u64 .ptr, .f64)");
    assert_eq!((kernel.max_threads(), kernel.required_block()), (Some(128), None));
    assert_eq!((shaped.max_threads(), shaped.required_block()), (None, Some([32, 4, 1])));
    assert_eq!((kernel.registers(), kernel.local_bytes()), (None, None));
    assert_eq!((program.ptx_version(), program.arch()), (Some((8, 0)), Some(Arch::new(8, 0))));
}

#[test]
fn parameters_beyond_any_gpu_are_refused() {
    assert!(module(".entry k(.param .b8 a[32764]) { ret; }").is_ok());
    for size in [32764, u64::MAX] {
        let error = module(&format!(".entry k(.param .u8 a,\n.param .b8 b[{size}]) {{ ret; }}"));
        let message = error.unwrap_err().to_string();
        assert!(message.contains("line 5") && message.contains("the limit is 32764"), "{message}");
    }
}

#[test]
fn shared_memory_counts_what_a_kernel_reaches() {
    let program = module(
        ".shared .b8 odd[3];
         .shared .b64 unused[100];
         .extern .shared .align 16 .b8 dynamic[];
         .func helper() { { .shared .b32 inner[4]; } call helper; st.shared.u8 [odd+1], 0; ret; }
         .entry calls() { .reg .b32 %r; mov.u32 %r, dynamic; call helper; ret; }
         .entry alone() { ret; }",
    )
    .unwrap();
    let sizes: Vec<_> = program.kernels().iter().map(|k| k.static_shared_bytes()).collect();
    assert_eq!(sizes, [Some(20), Some(0)]);
    assert!(program.undefined_symbols().is_empty());
}

#[test]
fn variables_are_listed_without_the_compilers_own() {
    for program in [Program::from_ptx(PTX).unwrap(), Program::from_bytes(CUBIN).unwrap()] {
        let found = program.variables().iter().map(|v| (v.name(), v.size(), v.is_constant()));
        assert_eq!(found.collect::<Vec<_>>(), [("counter", 4, false), ("ns::table", 16, true)]);
        let variable = |name| lookup::find::<VariableInfo>(std::slice::from_ref(&program), name);
        assert_eq!(variable("table").unwrap().symbol(), "_ZN2ns5tableE");
        let error = variable("countr").unwrap_err().to_string();
        assert!(
            error.ends_with("no variable named `countr`\n  did you mean:\n    counter"),
            "{error}"
        );
        assert!(program.undefined_symbols().is_empty(), "the driver supplies vprintf");
    }
}

#[test]
fn a_kernel_that_launches_kernels_needs_the_device_runtime() {
    let ptx = include_bytes!("data/parent.ptx");
    for bytes in [&ptx[..], include_bytes!("data/parent.sm_90.cubin")] {
        let program = Program::from_bytes(bytes).unwrap();
        assert!(program.launches_kernels());
        assert!(program.undefined_symbols().contains(&"_Z17defined_elsewherei".to_owned()));
        assert_eq!(program.kernel("parent").unwrap().static_shared_bytes(), Some(2048));
    }
}

#[test]
fn only_what_is_used_and_missing_is_undefined() {
    let program = module(
        ".extern .func cublasCreate_v2(); .extern .func cudaGraphSetConditional();
         .extern .func unused(); .func later(); .extern .global .u32 far;
         .global .u64 table = far;
         .entry k() { call cublasCreate_v2; call cudaGraphSetConditional; call later; ret; }
         .func later() { ret; }",
    )
    .unwrap();
    assert_eq!(program.undefined_symbols(), ["cublasCreate_v2", "far"]);
    assert!(!program.launches_kernels());
}

#[test]
fn the_drivers_log_gets_its_lines() {
    let program = module(".entry k() {\n\tmov.b32 %r9, 1;\n}").unwrap();
    let log = "ptxas application ptx input, line 5; error   : Unknown symbol '%r9'
ptxas application ptx input, line 99; warning : Beyond the end
ptxas fatal   : Ptx assembly aborted due to errors\n";
    let expected = "line 5: error: Unknown symbol '%r9'
  5 | mov.b32 %r9, 1;
line 99: warning: Beyond the end
ptxas fatal   : Ptx assembly aborted due to errors";
    assert_eq!(program.annotate_log(log), expected);
}

fn compiled(target: &str) -> Program {
    let pair = |a: &str, b: &str| vec![(a.to_owned(), b.to_owned())];
    let (mut ptx, mut cubin) = (PTX.replace("sm_75", target), CUBIN.to_vec());
    signatures::append(
        &pair("tile", "_Z3sigIFvPfc4PairEEvv"),
        &Default::default(),
        &mut ptx,
        Some(&mut cubin),
    );
    Program::compiled(Compiled {
        templates: Vec::new(),
        name: "sample.cu".into(),
        ptx,
        cubin: Some(cubin),
        log: "a warning".into(),
        lowered: pair("ns::scale<real>", "_ZN2ns5scaleIfEEvPT_S1_i"),
    })
    .unwrap()
}

#[test]
fn a_compile_joins_types_figures_and_names() {
    let program = compiled("sm_90");
    assert_eq!((program.name(), program.log()), ("sample.cu", "a warning"));
    let tile = program.kernel("tile").unwrap();
    assert_eq!(tile.to_string(), "tile(float*, char, Pair)");
    let kinds: Vec<_> = tile.parameters().iter().map(|p| p.kind()).collect();
    assert_eq!(kinds, [Pointer(Some(F32)), Integer, Bytes]);
    assert_eq!((tile.registers(), tile.local_bytes()), (Some(24), Some(80)));
    assert_eq!(program.kernel("ns::scale< real >").unwrap().name(), "ns::scale<float>");
}

#[test]
fn the_driver_gets_the_cubin_only_where_it_runs() {
    for (target, gpu, format) in [
        ("sm_86", Arch::new(8, 6), Format::Cubin),
        ("sm_86", Arch::new(8, 9), Format::Cubin),
        ("sm_86", Arch::new(8, 0), Format::Ptx),
        ("sm_86", HOPPER, Format::Ptx),
        ("sm_100a", Arch::new(10, 0), Format::Cubin),
        ("sm_100a", Arch::new(10, 3), Format::Ptx),
        ("sm_100f", Arch::new(10, 3), Format::Cubin),
    ] {
        let program = compiled(target);
        let (chosen, image) = program.driver_image(gpu, false);
        assert_eq!(chosen, format, "{target} on {gpu}");
        assert_eq!(program.driver_image(gpu, true).0, Format::Ptx, "the cubin is not relocatable");
        assert_eq!(image == CUBIN, format == Format::Cubin);
        assert!(image.as_ptr().cast::<u64>().is_aligned());
    }
}

#[test]
fn damaged_ptx_never_panics() {
    survives_damage(PTX.as_bytes());
}
