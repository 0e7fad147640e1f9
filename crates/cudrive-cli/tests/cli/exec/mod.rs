//! `cudrive exec`: exit statuses, signals, the toolkit folder, and the libraries that are not the driver.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::*;

pub fn all() -> Vec<cudrive_testkit::Case> {
    cases! { host: the_status_is_the_commands_own, signals_reach_the_command, the_toolkit_is_shared_and_mended,
    what_is_missing_is_named, a_program_built_for_another_gpu_runs_and_its_bugs_fail_the_run,
    a_program_built_elsewhere_is_told_to_be_rebuilt, blas_matches_plain_loops, random_numbers_are_those_of_nvidia, run_time_compilers_give_loadable_cubins; }
}

fn the_status_is_the_commands_own() -> Outcome {
    let shell = Shell::new();
    shell.exits(7, "exec -- sh -c exit~7", &[]);
    assert_eq!(shell.ok("exec echo --check -1 -- -O3").out, "--check -1 -- -O3\n");
    shell.exits(127, "exec -- no-such-program", &["cannot run `no-such-program`"]);
    shell.exits(127, "exec -- k.cu", &["in this folder is `./k.cu`"]);
    shell.exits(127, "exec -- --check true", &["go before the `--`"]);
    shell.exits(126, "exec -- ./k.cu", &["cannot run `./k.cu`"]);
    shell.refuses("exec", &["COMMAND"]);
    shell.refuses("exec --timeout 0 -- true", &["above 0"]);
    Ok(())
}

fn signals_reach_the_command() -> Outcome {
    let shell = Shell::new();
    let status = shell.command("exec -- sh -c kill~-USR2~$$").status()?;
    assert_eq!(status.signal(), Some(libc::SIGUSR2));

    shell.write("wait.sh", "trap 'exit 9' TERM INT; echo ready; while :; do sleep 0.02; done");
    for (signal, code) in [(libc::SIGTERM, Some(9)), (libc::SIGKILL, None)] {
        let mut child = shell.command("exec -- sh wait.sh").stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap()?, "ready");
        // SAFETY: it takes no pointer, and the child has not been reaped, so the id is its own.
        unsafe { libc::kill(child.id() as i32, signal) };
        assert!(lines.next().is_none(), "the pipe closes once the script has ended too");
        assert_eq!(child.wait()?.code(), code);
    }
    Ok(())
}

fn the_toolkit_is_shared_and_mended() -> Outcome {
    let shell = Shell::new().with("TRITON_CACHE_DIR", "/mine");
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_has(&shell.ok("exec -- nvcc --version").out, &["release 13."]));
        }
    });
    let root = PathBuf::from(shell.ok("exec -- printenv CUDA_HOME").out.trim_end());
    assert_eq!(fs::read_dir(root.parent().unwrap())?.count(), 1);
    let made = || fs::metadata(root.join("bin/nvcc")).and_then(|it| it.modified());
    let before = made()?;
    fs::remove_file(root.join("include/cuda.h"))?;
    fs::write(root.join("nvidia-bin/nvcc.profile"), "")?;
    shell.write("uses.cu", "#include <cuda.h>\nversion CUDA_VERSION __CUDA_ARCH_LIST__");
    assert_has(&shell.ok("exec -- nvcc -E -arch=sm_52 uses.cu").out, &["version 130", " 800"]);
    assert_eq!(made()?, before, "a newer compiler would make builds start again");

    let variables =
        "printenv PATH LD_LIBRARY_PATH LD_PRELOAD NVCC_APPEND_FLAGS CUDA_HOME TRITON_CACHE_DIR";
    let once = shell.ok(&format!("exec -- {variables}")).out;
    assert!(once.ends_with("\n/mine/cudrive-exec\n"), "{once}");
    shell.ok("exec -- sh -c test~-d~\"$PYCUDA_CACHE_DIR\"");
    let inner = program().display().to_string().replace(' ', "~");
    assert_eq!(shell.ok(&format!("exec -- {inner} exec -- {variables}")).out, once);
    Ok(())
}

fn what_is_missing_is_named() -> Outcome {
    let shell = Shell::new().with("CUDRIVE_NVCC", "/nowhere");
    shell.ok("exec -- true");
    shell.refuses("exec -- nvcc k.cu", &["nvcc is not at /nowhere"]);
    // Triton needs only these two from ptxas.
    assert_has(&shell.ok("exec -- ptxas --version").out, &["release 13.0"]);
    shell.ok("exec -- ptxas -lineinfo --gpu-name=sm_80 mark.ptx -o mark.cubin");
    assert!(shell.read("mark.cubin").starts_with(&shell.read("mark.ptx")));

    Shell::new().with("CUDRIVE_CACHE_DIR", "a:b").refuses("exec -- true", &["search path", "':'"]);
    Shell::new().with("CUDRIVE_CACHE_DIR", "k.cu").refuses("exec -- true", &["cannot write"]);
    Ok(())
}

fn a_program_built_for_another_gpu_runs_and_its_bugs_fail_the_run() -> Outcome {
    let shell = Shell::new();
    shell.write("app.cu", include_str!("app.cu"));
    shell.ok("exec -- nvcc -gencode arch=compute_86,code=sm_86 --cudart static app.cu -o app");
    assert_eq!(shell.ok("exec --check -- ./app right").out, "3 2 1 0\n");
    assert_eq!(shell.ok("exec --check -- ./app rotate").out, "1 2 3 0\n");

    let fault =
        ["`reverse` read out of bounds", "app.cu:9", "app.cu:30", "exited with 0, but had 1 fault"];
    shell.exits(1, "exec -- ./app overrun", &fault);
    shell.exits(
        1,
        "exec -- sh -c ./app~overrun~2>/dev/null;~true",
        &[fault[0], "`sh` exited with 0"],
    );
    shell.exits(5, "exec -- sh -c ./app~overrun;~exit~5", &fault[..2]);
    // A GPU would not notice the first, so the context lives on, and only that launch's copy fails.
    assert_eq!(
        shell.exits(0, "exec --allow-faults -- ./app overrun", &fault[..2]).out,
        "0 1 2 3\nthen 0\n"
    );
    assert_eq!(
        shell.exits(0, "exec --allow-faults -- ./app wild", &fault[..1]).out,
        "0 1 2 3\nthen 700\n"
    );
    assert_eq!(shell.exits(1, "exec -- ./app overrun", &[]).out, "0 1 2 3\nthen 700\n");
    shell.exits(1, "exec --timeout 0.1 -- ./app spin", &["timed out"]);
    shell.exits(
        1,
        "exec -- sh -c ./app~heap;~true",
        &["the host read device memory", "a kernel's malloc"],
    );
    shell.ok("exec -- ./app race");
    shell.exits(1, "exec --check -- ./app race", &["race"]);
    Ok(())
}

fn a_program_built_elsewhere_is_told_to_be_rebuilt() -> Outcome {
    let shell = Shell::new();
    shell.write("app.cu", include_str!("plain.cu"));
    let nvcc = cudrive::toolkit::nvcc()?;
    let builds = |line: &str| {
        let mut nvcc_command = Command::new(&nvcc);
        // A wheel has its libraries where nvcc does not look.
        nvcc_command.arg("-L").arg(nvcc.with_file_name("../lib")).args(line.split(' '));
        assert!(nvcc_command.current_dir(&shell.folder).status().unwrap().success());
    };
    builds("-gencode arch=compute_80,code=sm_80 -c app.cu");
    builds("-arch=sm_80 -nodlink app.o -o own_runtime");
    shell.exits(1, "exec -- ./own_runtime", &["own_runtime holds NVIDIA's own", "rebuild it"]);
    shell.ok("exec -- g++ app.o -lcudart -o only_cubins");
    shell.exits(1, "exec -- ./only_cubins", &["only machine code", "rebuild it"]);
    Ok(())
}

/// Builds a program of host code, which checks itself, and gives what it said on standard error.
fn run_cpp(source: &str, libraries: &str) -> String {
    let shell = Shell::new();
    shell.write("test.cpp", source);
    shell.ok(&format!("exec -- nvcc test.cpp -o test {libraries}"));
    shell.ok("exec --check --allow-faults -- ./test").err
}

fn blas_matches_plain_loops() -> Outcome {
    let said = run_cpp(include_str!("blas.cpp"), "-lcublas_static -lculibos");
    assert_has(&said, &["lda is 1, and must be at least 2", "cublasSgbmv_v2 is not supported"]);
    assert_eq!(
        said.matches("error: cublasSscal").count(),
        3,
        "host memory, an overrun and null:\n{said}"
    );
    Ok(())
}

fn random_numbers_are_those_of_nvidia() -> Outcome {
    assert_has(&run_cpp(include_str!("rand.cpp"), "-lcurand"), &["other numbers", "Poisson"]);
    Ok(())
}

fn run_time_compilers_give_loadable_cubins() -> Outcome {
    let shell = Shell::new();
    let nvrtc = cudrive::toolkit::nvrtc()?.path().to_owned();
    shell.write("nvrtc.h", fs::read(nvrtc.with_file_name("../include/nvrtc.h"))?);
    shell.write("jit.cpp", include_str!("jit.cpp"));
    shell.write("twice.cu", "__device__ int twice(int x) { return 2 * x; }");
    shell.ok("exec -- nvcc --cubin -rdc=true -arch=sm_80 twice.cu");
    shell.ok("exec -- nvcc jit.cpp -o jit -lcuda -lnvrtc -lnvJitLink");
    assert_eq!(shell.ok("exec -- ./jit").out, "21 42\n");
    Ok(())
}
