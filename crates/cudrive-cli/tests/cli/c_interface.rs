//! Builds the CUDA C++ programs in `cudrive-capi`'s tests under `cudrive exec`, and runs them.

use std::path::{Path, PathBuf};

use cudrive_testkit::Case;

use super::*;

pub fn all() -> Vec<Case> {
    cases! { host: memory, streams, graphs, images, driver, faults; }
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../cudrive-capi/tests/programs").join(name)
}

/// Builds a program as `./app`, and compares its output with the file beside it.
fn prints_what_is_expected(name: &str) -> Outcome<Shell> {
    let shell = Shell::new();
    shell.write("harness.h", fs::read(source("harness.h"))?);
    shell.write("app.cu", fs::read(source(&format!("{name}.cu")))?);
    shell.ok("exec -- nvcc -w -g app.cu -o app -lcuda");
    let printed = shell.ok("exec --allow-faults -- ./app").out;
    let expected = fs::read_to_string(source(&format!("{name}.out")))?;
    let mut pairs = printed.lines().zip(expected.lines());
    assert_eq!(
        pairs.find(|(printed, expected)| printed != expected),
        None,
        "printed, and expected"
    );
    assert_eq!(printed, expected);
    Ok(shell)
}

fn memory() -> Outcome {
    prints_what_is_expected("memory").map(drop)
}

fn streams() -> Outcome {
    let shell = prints_what_is_expected("streams")?;
    shell.exits(0, "exec -- ./app launches", &["`bounded` was not launched", "allow 64 threads"]);
    assert_eq!(shell.ok("exec -- ./app shared_event").out, "600 600 0 0\n");
    Ok(())
}

fn graphs() -> Outcome {
    let shell = prints_what_is_expected("graphs")?;
    // Checking follows what copies and fills have written, in graphs too.
    shell.ok("exec --check -- ./app memory_and_events");
    Ok(())
}

fn images() -> Outcome {
    prints_what_is_expected("images").map(drop)
}

fn driver() -> Outcome {
    prints_what_is_expected("driver").map(drop)
}

fn faults() -> Outcome {
    let (shell, text) =
        (prints_what_is_expected("faults")?, fs::read_to_string(source("faults.cu"))?);
    let at = |comment: &str| {
        let index = text.lines().position(|line| line.ends_with(&format!("// {comment}")));
        format!("app.cu:{}", index.expect("a line has this comment") + 1)
    };
    let fails =
        |section: &str, parts: &[&str]| shell.exits(1, &format!("exec -- ./app {section}"), parts);
    let (size, made) = ("252 bytes of device memory from cudaMalloc", &*at("made"));
    fails("overrun", &["`store` wrote out of bounds: 4 bytes past the end", size, made]);
    fails(
        "use_after_free",
        &["wrote freed memory: byte 4", made, "freed by cudaFree", &at("freed")],
    );
    fails("host_memory", &["`store` wrote", "ordinary host memory"]);
    fails("long_copy", &["cudaMemcpy writes 256 bytes out of bounds", size, made, &at("copied")]);
    fails("double_free", &["cudaFree frees memory twice", made, &at("first"), &at("second")]);

    let crash = shell.command("exec -- ./app host_write").output()?;
    assert!(!crash.status.success() && crash.stdout.is_empty());
    assert_has(
        &String::from_utf8_lossy(&crash.stderr),
        &["device memory: byte 8", size, made, &at("touched")],
    );

    assert_eq!(shell.ok("exec -- ./app leak").err, "");
    shell.exits(0, "exec --check -- ./app leak", &["leaked 756 bytes in 3 allocations", made]);
    shell.exits(1, "exec --check -- ./app unwritten", &["`advance`", size, made]);
    assert_has(
        &shell.exits(1, "exec --timeout 0.1 -- ./app endless", &["`spin` timed out"]).out,
        &["-> 702"],
    );
    let twice = shell.ok("exec -- ./app unsupported");
    assert_eq!(twice.err.matches("cudaLogsCurrent is not supported").count(), 1);
    assert_eq!(twice.out.matches("-> 801").count(), 2);
    Ok(())
}
