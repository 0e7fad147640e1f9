//! PTX that no compiler would write.

use cudrive::{Context, ErrorKind, Grid, Program};
use cudrive_testkit::{Case, Outcome, cases, refused};

use super::{faults, on_all};

pub fn cases() -> Vec<Case> {
    let own = cases! { host: unknown_instructions_are_refused, exponential_inlining_is_refused; };
    own.into_iter()
        .chain(on_all![odd_ways_to_an_address_are_checked, a_wait_around_a_counted_loop_ends])
        .collect()
}

/// A kernel whose `%rd0` points to its argument.
fn kernel(before: &str, body: &str) -> String {
    format!(
        ".version 8.4\n.target sm_80\n.address_size 64\n{before}\n.visible .entry k(.param .u64 p) {{
        .reg .b64 %rd<4>; .reg .b32 %r<4>; .reg .pred %p<2>; .shared .align 8 .b8 s[16];
        ld.param.u64 %rd0, [p];\n{body}\nret; }}"
    )
}

fn odd_ways_to_an_address_are_checked(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let bodies = [
        // A register that nothing has written, and one whose name an inner block takes over.
        "st.global.u32 [%rd1], 1;",
        "{ .reg .b64 %rd0; mov.b64 %rd0, 64; st.global.u32 [%rd0], 1; }",
        // Offsets beyond 32 bits, and ones that wrap.
        "st.global.u32 [%rd0+4294967296], 1;",
        "st.global.u32 [%rd0], 1; add.s64 %rd1, %rd0, 9223372036854775807; st.global.u32 [%rd1+1], 1;",
        "mov.u64 %rd1, 4096; st.global.u32 [%rd1], 1;",
        // The address changes between two accesses that would share a test.
        "st.global.u32 [%rd0], 1; setp.ne.u64 %p0, %rd0, 0; @%p0 add.s64 %rd0, %rd0, 64; st.global.u32 [%rd0], 1;",
        "ld.global.u64 %rd1, [%rd0]; add.s64 %rd2, %rd0, %rd1; st.global.u64 [%rd2], 64; \
         ld.global.u64 %rd1, [%rd0]; add.s64 %rd2, %rd0, %rd1; st.global.u32 [%rd2], 1;",
        // An address of one space is used in another.
        "mov.u64 %rd1, s; st.global.u32 [%rd1], 1;",
        "mov.u64 %rd1, s; cvta.shared.u64 %rd1, %rd1; st.global.u32 [%rd1], 1;",
        "mov.u64 %rd1, p; cvta.param.u64 %rd1, %rd1; st.u32 [%rd1], 1;",
        "st.shared.u32 [s+16], 1;",
        "st.shared.u64 [s+4], 1;",
        "mov.u32 %r0, 4; st.shared.u32 s[%r0+12], 1;",
        "list: .branchtargets a, b; mov.u32 %r0, 2; brx.idx %r0, list; a: b:",
    ];
    for body in bodies {
        let guarded =
            context.load_ptx(&kernel("", body)).and_then(|module| module.guarded_kernel("k"));
        let mut all = stream.zeros::<u64>(64)?;
        let guarded = guarded.map_err(|error| format!("{body}: {error}"))?;
        faults(
            &stream,
            stream.run(&guarded, Grid::new(1, 1), (all.slice_mut(..2)?,)),
            &["at PTX line 8"],
        );
        stream.clear_status(&mut all)?;
        assert_eq!(stream.download(all.slice(2..)?)?, [0; 62], "{body}");
    }
    Ok(())
}

fn a_wait_around_a_counted_loop_ends(context: &Context) -> Outcome {
    let body = "mov.u32 %r0, %tid.x; setp.eq.u32 %p0, %r0, 0; @%p0 st.global.u32 [%rd0+64], 1; @%p0 bra set;
        mov.u32 %r1, 0;
        pass: add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 20; @%p1 bra pass;
        mov.u32 %r1, 0; ld.volatile.global.u32 %r2, [%rd0]; setp.eq.u32 %p1, %r2, 0; @%p1 bra pass;
        set: st.volatile.global.u32 [%rd0], 1;";
    let (guarded, stream) =
        (context.load_ptx(&kernel("", body))?.guarded_kernel("k")?, context.stream()?);
    let launched = stream.run(&guarded, Grid::new(1, 33), (&mut stream.zeros::<u32>(1)?,));
    faults(&stream, launched, &["wrote out of bounds"]);
    Ok(())
}

fn unknown_instructions_are_refused() -> Outcome {
    let bodies = [
        (
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r0], 1, [%r1];",
            "st.async",
        ),
        ("cp.async.bulk.global.shared::cta.bulk_group [%rd0], [s], 16;", "cp.async.bulk"),
        ("ld.shared::cluster.u32 %r0, [%r1];", "shared::cluster"),
        ("multimem.st.relaxed.sys.global.u32 [%rd0], 1;", "multimem"),
        ("ld.global.mmio.relaxed.sys.u32 %r0, [%rd0];", "mmio"),
        ("st.global.u8.u64 [%rd0], 1;", "st.global.u8.u64"),
        ("st.global.shared.u32 [%rd0], 1;", "st.global.shared"),
        ("alloca.u64 %rd1, 64;", "alloca"),
        ("teleport.u32 %r0, %r1;", "teleport"),
        ("add.u32 %r0, [%rd0], 1;", "do not fit"),
        ("st.global.u32 [%r0], 1;", "do not fit"),
        ("mov.u64 %rd1, k;", "address of the function"),
        ("mov.u32 %r0, %envreg3;", "%envreg3"),
        ("bar.sync 1, 64;", "would hang"),
    ];
    for (body, word) in bodies {
        let program = Program::from_ptx(&kernel("", body))?;
        refused(
            program.check_can_guard(program.kernel("k")?),
            ErrorKind::Unsupported,
            &[word, "at PTX line 8"],
        );
    }
    Ok(())
}

fn exponential_inlining_is_refused() -> Outcome {
    let functions = (1..40).map(|n| format!(".func f{n} {{ call f{0}; call f{0}; ret; }}", n - 1));
    let program = Program::from_ptx(&kernel(
        &(".func f0 { ret; }".to_owned() + &String::from_iter(functions)),
        "call f39;",
    ))?;
    refused(
        program.check_can_guard(program.kernel("k")?),
        ErrorKind::Unsupported,
        &["with its calls inlined"],
    );
    Ok(())
}
