//! The launch itself: its shape, its repeats, its output, and stopping it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::*;

pub fn all() -> Vec<cudrive_testkit::Case> {
    let mut all = cases! {
        gpu: a_gpus_first_launch_is_guarded;
        each: faults_name_the_source_line, the_default_grid_covers_the_largest_buffer, shared_memory_is_passed_on,
            repeats_start_afresh, json_stays_clean_when_the_kernel_prints, a_timeout_ends_the_run,
            closed_pipes_are_no_failure, a_whole_program_runs, constants_of_the_host_code_must_be_set, the_default_grid_follows_the_shape;
        host: the_stack_and_the_heap_can_be_raised, bf16_goes_through_files_as_f32,
            check_finds_a_race;
    };
    #[cfg(unix)]
    all.extend(cases! { each: ctrl_c_ends_the_run; });
    all
}

fn the_default_grid_covers_the_largest_buffer(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    let chose = |line: &str, part| shell.exits(0, line, &[part, context.properties().name()]);
    let add = |n: usize| format!("run k.cu vecAdd iota:f32:{n} iota:f32:{n} out:f32:{n} {n}");
    assert_has(&chose(&add(1024), "4 blocks of 256 threads").out, &["2044.0, 2046.0]"]);
    assert_has(&chose(&add(1025), "with 255 threads to spare").out, &["2046.0, 2048.0]"]);
    assert_has(&chose(&add(0), "0 blocks").out, &["[]"]);
    chose(&add(1), "to cover 1 element\n");
    chose(&(add(1) + " --block 2"), "with 1 thread to spare");
    chose(&(add(8) + " --grid 0"), "nothing ran");
    chose(&(add(1024) + " --block 100"), "11 blocks of 100 threads");
    chose("run mark.ptx out:i32:96 1", "2 blocks of 48 threads");
    chose("run k.cu reverse inout:iota:i32:64 --grid 1 --shared 256", "1 block of 64 threads");
    shell.refuses("run mark.ptx out:i32:96 1 --block 32", &["48", "32"]);
    Ok(())
}

fn the_default_grid_follows_the_shape(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    shell.write("fill.cu", include_str!("kernels/fill.cu"));
    for (words, grid) in [
        ("out:i32:5x12 12 5 1 --block 4,2", [3, 3, 1]),
        ("out:i32:60x1 1 60 1 --block 1,8", [1, 8, 1]),
        ("out:i32:3x4x5 5 4 3 --block 2,4,2", [3, 1, 2]),
    ] {
        let report = shell.json(&format!("run fill.cu {words}"));
        assert_eq!(report["grid"], json!(grid));
        assert_eq!(report["outputs"][0]["values"], json!(vec![1; 60]), "{words}");
    }
    shell.refuses("run fill.cu out:i32:60 12 5 1 --block 4,2", &["give --grid", "i32[60]"]);
    shell.refuses(
        "run k.cu append out:i32:2x3 out:i32:3x2 --block 2,2",
        &["give --grid", "i32[2x3] and i32[3x2]"],
    );
    Ok(())
}

fn shared_memory_is_passed_on(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    let line = "run k.cu reverse inout:iota:i32:3 --shared";
    assert_eq!(shell.values(&format!("{line} 49152")), json!([2, 1, 0]));
    shell.refuses(&format!("{line} 9000000"), &["9000000"]);
    Ok(())
}

fn repeats_start_afresh(context: &Context) -> Outcome {
    let report = Shell::on(context).json("run k.cu append out:i32:2 out:i32:1 --repeat 5");
    assert_eq!(
        (&report["outputs"][1]["values"], &report["timed_launches"]),
        (&json!([2]), &json!(5))
    );
    assert_eq!(report["device"], context.device().to_string());
    assert!(report["min_ms"].as_f64().unwrap() <= report["kernel_ms"].as_f64().unwrap());
    Ok(())
}

fn json_stays_clean_when_the_kernel_prints(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    assert!(shell.ok("run k.cu hello out:i32:1").out.starts_with("hello 42\nargument 1"));
    let ran = shell.exits(0, "run k.cu hello out:i32:1 --json", &["hello 42"]);
    assert_eq!(serde_json::from_str::<Value>(&ran.out)?["kernel"], "hello");
    Ok(())
}

fn a_timeout_ends_the_run(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    shell.exits(
        1,
        "run k.cu spin out:i32:1=flag.npy --timeout 0.2",
        &["spin", "timed out after 200ms"],
    );
    assert!(!shell.at("flag.npy").exists());
    shell.ok("run k.cu hello out:i32:1 --timeout 600");
    Ok(())
}

#[cfg(unix)]
fn ctrl_c_ends_the_run(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    let mut child =
        shell.command("run k.cu spin out:i32:1=flag.npy").stderr(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.starts_with("running")));
    // SAFETY: the process is our child, and has not been waited for.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    assert_has(&lines.collect::<String>(), &["interrupt"]);
    assert_eq!((child.wait()?.code(), shell.at("flag.npy").exists()), (Some(1), false));
    Ok(())
}

fn closed_pipes_are_no_failure(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    for line in
        ["run k.cu hello out:i32:1", "inspect mark.ptx", "devices --json", "completions zsh"]
    {
        let (_, pipe) = std::io::pipe()?;
        assert!(
            shell.command(line).stdout(pipe.try_clone()?).stderr(pipe).status()?.success(),
            "{line}"
        );
    }
    Ok(())
}

fn a_whole_program_runs(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    shell.write("inc/step.h", "#define STEP (BASE + FLAG)");
    let kernel = "__global__ void add(int* x) { *x += STEP; }";
    shell.write(
        "main.cu",
        format!("#include <step.h>\n{kernel}\nint main() {{ add<<<1, 1>>>(0); }}"),
    );
    let line = "run main.cu out:i32:1 -I inc -DBASE=40 -D FLAG";
    assert_eq!(shell.values(line), json!([41]));
    let parts = ["main.cu has host code, and there is no nvcc", "main.cu(3)", "CUDRIVE_NVCC"];
    shell.with("CUDRIVE_NVCC", "gone").refuses(line, &parts);
    Ok(())
}

fn constants_of_the_host_code_must_be_set(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    shell.write(
        "table.cu",
        "namespace ns { __constant__ float w[2]; } __constant__ int unset; __device__ int more;
        __global__ void weigh(float* y) { *y = 2 * ns::w[1] + unset + more; }
        __global__ void other(float* y) { *y = 1 + unset; }
        int main() { float h[] = {3, 4}; cudaMemcpyToSymbol(ns::w, h, 8); }",
    );
    shell.exits(0, "compile table.cu --arch sm_75 -o table.ptx", &[]);
    let line = "run table.ptx weigh out:f32:1";
    shell.refuses(line, &["`ns::w`", "cudaMemcpyToSymbol", "8 bytes", "--set"]);
    assert_eq!(shell.values(&format!("{line} --set w=iota:f32:2 --set more=5")), json!([7.0]));
    assert_eq!(shell.values("run table.ptx other out:f32:1"), json!([1.0]));
    assert_eq!(shell.values(&format!("{line} --set w=3")), json!([0.0]));
    for (setting, words) in [
        ("w=iota:f32:3", "has 8 bytes, and 12"),
        ("w=f64:1", "holds f32, and f64"),
        ("nothing=f32:1", "nothing"),
        ("w=out:f32:2", "write it like"),
        ("w", "write it like"),
    ] {
        shell.refuses(&format!("{line} --set {setting}"), &[words]);
    }
    Ok(())
}

fn a_gpus_first_launch_is_guarded(context: &Context) -> Outcome {
    let (shell, add) = (Shell::on(context), "run k.cu vecAdd iota:f32:8 iota:f32:8 out:f32:8 8");
    shell.exits(0, add, &["with bounds checks"]);
    for (options, is_guarded) in [("--repeat 2", true), ("--unguarded", false)] {
        assert_eq!(shell.json(&format!("{add} {options}"))["guarded"], json!(is_guarded));
    }
    shell.write("hungry.cu", include_str!("kernels/hungry.cu"));
    shell.exits(
        0,
        "run hungry.cu deep out:i32:1 3",
        &["cannot be guarded: it is recursive", "hungry.cu:"],
    );
    Ok(())
}

fn faults_name_the_source_line(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    shell.exits(1, "run k.cu vecAdd iota:f32:8 iota:f32:8 out:f32:7 8", &["argument 3", "k.cu:9"]);
    shell.write(
        "in/main.cu",
        "__global__ void k(int* x) { x[1] = 1; }\n#include <vector>\nint main() {}",
    );
    shell.exits(1, "run in/main.cu out:i32:1", &["at in/main.cu:1"]);
    shell.exits(1, "run in/../in/main.cu out:i32:1", &["at in/../in/main.cu:1"]);
    shell.exits(1, "run k.cu scale<int> iota:i32:8 2", &["read-only", "inout:"]);
    shell.exits(1, "run k.cu reverse inout:iota:i32:8", &["--shared BYTES"]);
    Ok(())
}

fn the_stack_and_the_heap_can_be_raised() -> Outcome {
    let shell = Shell::new();
    shell.write("hungry.cu", include_str!("kernels/hungry.cu"));
    let (deep, large) = ("run hungry.cu deep out:i32:1 2000", "run hungry.cu large out:i32:1");
    shell.exits(1, deep, &["has 32768 bytes", "called from ", "hungry.cu:6", "--stack BYTES"]);
    assert_eq!(shell.values(&format!("{deep} --stack 262144")), json!([2001000]));
    shell.refuses(&format!("{deep} --stack 1000000"), &["1000000", "the limit is 524288"]);
    shell.exits(1, large, &["null pointer", "its heap has 8388608 bytes", "--heap BYTES"]);
    assert_eq!(shell.values(&format!("{large} --heap 20000000")), json!([7]));
    Ok(())
}

fn bf16_goes_through_files_as_f32() -> Outcome {
    let shell = Shell::new();
    let kernel = "__global__ void k(__nv_bfloat16* x) { x[threadIdx.x] += x[threadIdx.x]; }";
    shell.write("b.cu", format!("#include <cuda_bf16.h>\n{kernel}"));
    shell.ok("run b.cu --block 3 inout:iota:bf16:3=x.npy");
    assert_eq!(shell.values("run b.cu --block 3 inout:bf16:x.npy"), json!([0.0, 4.0, 8.0]));
    shell.refuses("run b.cu --block 3 inout:x.npy", &["holds f32"]);
    shell.ok("run k.cu scale<int> inout:iota:i32:3=i.npy 2");
    shell.refuses("run b.cu bf16:i.npy", &["holds i32[3], and bf16: takes f32"]);
    Ok(())
}

fn check_finds_a_race() -> Outcome {
    let (shell, line) = (Shell::new(), "run k.cu reverse inout:iota:i32:64 --shared 256 --check");
    shell.ok(line);
    shell.exits(1, &format!("{line} -DRACE"), &["shared"]);
    Ok(())
}
