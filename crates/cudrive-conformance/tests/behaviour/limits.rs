//! What the device lacks, what is too large and what is wrong are refused by name, with their line.

use std::time::Duration;

use cudrive::{Context, Device, ErrorKind, Grid};
use cudrive_testkit::{Case, Outcome, cases, refused};

use crate::rig::{options, run};

const FRAME: &str = include_str!("kernels/frame.ptx");

pub fn cases() -> Vec<Case> {
    cases! {
        cpu: missing_instructions_refuse_only_their_kernel, mistakes_refuse_only_their_kernel,
            huge_declarations_are_refused, unused_registers_cost_nothing, huge_kernels_are_refused_or_run,
            an_undefined_function_is_named_as_in_cpp, each_of_many_shared_variables_is_found,
            huge_results_are_refused, many_names_load_at_once;
        host: a_timeout_stops_calls_that_save_many_registers;
    }
}

fn inside(text: &str) -> String {
    FRAME.replace("// INSIDE", text)
}

fn framed(outside: &str, text: &str) -> String {
    inside(text).replace("// OUTSIDE", outside)
}

fn numbered(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

fn refuses_one_kernel(context: &Context, kind: ErrorKind, table: &[(&str, &str)]) -> Outcome {
    let line = 1 + FRAME.lines().position(|line| line.contains("// INSIDE")).unwrap();
    for (text, reason) in table {
        let module = context.load_ptx(&inside(text))?;
        refused(module.kernel("tried"), kind, &[reason, &format!("PTX line {line}")]);
        assert_eq!(run(&module, "sound", Grid::new(1, 1), 0)?[0], 42);
    }
    Ok(())
}

fn missing_instructions_refuse_only_their_kernel(context: &Context) -> Outcome {
    #[rustfmt::skip]
    let table = [
        ("wgmma.fence.sync.aligned;", "`wgmma.fence.sync.aligned`"),
        ("barrier.cluster.arrive;", "`barrier.cluster.arrive`"),
        ("mov.u32 %r0, %cluster_ctarank;", "clusters"),
        ("mapa.shared::cluster.u32 %r0, %r1, 1;", "`mapa.shared::cluster.u32`"),
        ("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%d0, {%r0}], [%r1];", "`cp.async.bulk.tensor.1d."),
        ("tcgen05.fence::before_thread_sync;", "`tcgen05.fence::before_thread_sync`"),
        ("multimem.st.global.u32 [%d0], %r0;", "`multimem.st.global.u32`"),
        ("tex.2dms.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%d0, {%r0, %r1, %r2, %r3}];", "multisampled textures"),
        ("txq.filter_mode.b32 %r0, [%d0];", "`txq.filter_mode.b32`"),
        ("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r0], %r1, [%r2];", "`st.async."),
    ];
    refuses_one_kernel(context, ErrorKind::Unsupported, &table)
}

fn mistakes_refuse_only_their_kernel(context: &Context) -> Outcome {
    #[rustfmt::skip]
    let table = [
        ("add.s32 %r0, %r1, %r4;", "`%r4` is not declared"),
        ("add.s64 %d0, %d1, %r0;", "`%r0` holds 32 bits, and this operand takes 64 bits"),
        ("@%r0 bra nowhere;", "takes a predicate"),
        ("mov.u32 %r0, -%r1;", "must be a register or a number"),
        ("st.global.u32 [%d0], %r1.b1;", "`.b1` is no element of a vector"),
        ("add.u32 %r0.q, %r1, 1;", "`.q` is no element of a vector"),
        ("mov.v4.pred {%p, %p, %p, %p}, %tid;", "must be a vector of 4 elements"),
        ("bra nowhere;", "there is no label `nowhere`"),
        ("ld.param.u32 %r0, [n+4096];", "outside the parameter"),
        ("mov.u32 %tid.x, 1;", "`%tid` is not a declared register"),
        ("call sound, (%d0, %d1, %r0);", "does not match the definition of `sound`"),
        (".reg .b32 %many<4000000000>;", "declares more than"),
        (".local .b8 huge[1099511627776];", "`huge` brings local memory to 1099511627776 bytes"),
        (".shared .b8 huge[49153]; mov.u32 %r0, huge;", "49153 bytes; the limit is 49152"),
        (".param .b8 huge[1000000000];", "the limit is 32764"),
    ];
    refuses_one_kernel(context, ErrorKind::InvalidProgram, &table)
}

fn an_undefined_function_is_named_as_in_cpp(context: &Context) -> Outcome {
    let text = inside("call _ZN5tools5blendEif, (%r0, %r1);")
        .replace("// OUTSIDE", ".extern .func _ZN5tools5blendEif(.param .b32 a, .param .b32 b);");
    let outcome = context.load_ptx(&text).and_then(|module| module.kernel("tried"));
    let words = ["`tools::blend(int, float)` is declared, but", "compiled as relocatable"];
    refused(outcome, ErrorKind::InvalidProgram, &words);
    Ok(())
}

fn huge_declarations_are_refused(context: &Context) -> Outcome {
    for (text, reason) in [
        (
            ".global .b8 huge[1099511627776];",
            "`huge` brings global variables to 1099511627776 bytes",
        ),
        (".const .b8 huge[65537];", "65537 bytes; the limit is 65536"),
        (".global .align 1073741824 .b8 huge[1];", "aligned to more than"),
        (".global .b64 huge[4294967296][4294967296];", "huge"),
    ] {
        refused(
            context.load_ptx(&FRAME.replace("// OUTSIDE", text)),
            ErrorKind::InvalidProgram,
            &[reason],
        );
    }
    // Each thread may have this much, but not all the threads that a cooperative launch runs at once.
    let module = context.load_ptx(&inside(".local .b8 large[500000]; st.local.u8 [large], 1;"))?;
    run(&module, "tried", Grid::new(4, 32), 0)?;
    let outcome = run(&module, "tried", Grid::new(32, 1024).cooperative(), 0);
    refused(
        outcome,
        ErrorKind::KernelFault,
        &["for its threads' registers and stacks; the limit is"],
    );
    Ok(())
}

fn unused_registers_cost_nothing(context: &Context) -> Outcome {
    let text = ".reg .b64 %many<16000000>; ld.param.u64 %many15999999, [out]; st.global.u32 [%many15999999], 7;";
    assert_eq!(run(&context.load_ptx(&inside(text))?, "tried", Grid::new(1, 1024), 0)?[0], 7);
    Ok(())
}

fn huge_kernels_are_refused_or_run(context: &Context) -> Outcome {
    let live_at_once = |count: usize| {
        let loads = (0..count).map(|index| format!("ld.global.u32 %v{index}, [%d1+4];\n"));
        let sums = (0..count).map(|index| format!("add.u32 %r0, %r0, %v{index};\n"));
        let start = ".reg .b32 %v<20000>; ld.param.u64 %d0, [out]; ld.param.u64 %d1, [input]; mov.u32 %r0, 0;";
        let body: String = loads.chain(sums).collect();
        context.load_ptx(&inside(&format!("{start} {body} st.global.u32 [%d0], %r0;")))
    };
    assert_eq!(run(&live_at_once(10_000)?, "tried", Grid::new(1, 64), 0)?[0], 10_000);
    refused(
        live_at_once(20_000)?.kernel("tried"),
        ErrorKind::Unsupported,
        &["registers live at once"],
    );
    Ok(())
}

fn each_of_many_shared_variables_is_found(context: &Context) -> Outcome {
    let writes = numbered(10_000, |n| format!(".shared .b32 s{n}; st.shared.u32 [s{n}], {n};\n"));
    let sums = numbered(10_000, |n| format!("ld.shared.u32 %r1, [s{n}]; add.u32 %r0, %r0, %r1;\n"));
    let module = context.load_ptx(&inside(&format!(
        "mov.u32 %r0, 0; {writes} {sums} ld.param.u32 %r1, [n]; add.u32 %r1, %r1, s5000;
         ld.shared.u32 %r1, [%r1]; ld.param.u64 %d0, [out]; st.global.u32 [%d0], %r0;"
    )))?;
    assert_eq!(run(&module, "tried", Grid::new(1, 1), 0)?[0], 10_000 * 9_999 / 2);
    for (offset, words) in [(4, "past the end of"), (-4, "before the start of")] {
        let outcome = run(&module, "tried", Grid::new(1, 1), offset);
        refused(outcome, ErrorKind::KernelFault, &[words, "`s5000`"]);
    }
    Ok(())
}

/// It has too few instructions for the clock to be looked at, unless they count for what they cost.
fn a_timeout_stops_calls_that_save_many_registers() -> Outcome {
    let function = format!(
        ".func f(.param .b32 depth) {{
            .reg .b32 %v<2000>, %depth; .reg .pred %p;
            ld.param.b32 %depth, [depth]; setp.eq.u32 %p, %depth, 0; @%p ret;
            call f, (0); setp.ne.u32 %p, %depth, 0; @%p ret; {} ret;
        }}",
        numbered(2000, |n| format!("st.global.u32 [0], %v{n};"))
    );
    let context = options().kernel_timeout(Duration::from_nanos(1)).open(Device::cpu())?;
    let module = context.load_ptx(&framed(&function, "call f, (1);"))?;
    refused(run(&module, "tried", Grid::new(1, 32), 0), ErrorKind::Stopped, &["timed out"]);
    Ok(())
}

fn huge_results_are_refused(context: &Context) -> Outcome {
    // Each of the results is the last one that has its name.
    let results = ".param .b8 r[1], ".repeat(50_000) + ".param .align 8 .b8 r[32000]";
    let function = format!(".func ({results}) f() {{ .reg .b64 %a; mov.u64 %a, r; }}");
    let outcome = context.load_ptx(&framed(&function, "call f;"))?.kernel("tried");
    refused(outcome, ErrorKind::InvalidProgram, &["a call passes more than 32764 bytes"]);
    Ok(())
}

fn many_names_load_at_once(context: &Context) -> Outcome {
    let functions = numbered(30_000, |n| {
        format!(
            ".func f{n}() {{ .reg .b64 %a; mov.u64 %a, f{n}; mov.u64 %a, lost{n}; }}
             .func a{n}(); .alias a{n}, f{n}; .extern .func e{n}(); .global .u64 p{n} = e{n};\n"
        )
    });
    let module = context.load_ptx(&framed(&functions, "mov.u64 %d0, a7; call %d0;"))?;
    let words = ["cannot run: `lost7` is not declared", "at PTX line 19: mov.u64 %a, lost7;"];
    refused(run(&module, "tried", Grid::new(1, 1), 0), ErrorKind::KernelFault, &words);
    Ok(())
}
