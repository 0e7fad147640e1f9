//! Reading odd and damaged files, and writing outputs without losing anything.

use crate::*;

pub fn all() -> Vec<cudrive_testkit::Case> {
    cases! {
        each: results_keep_their_shape, a_failed_run_leaves_files_alone;
        host: every_kind_of_npy_reads_alike, damaged_npy_files_are_named, odd_kernel_files_run,
            unsuitable_kernel_files_are_named, outputs_are_checked_before_the_launch,
            links_and_permissions_survive, read_only_files_are_refused,
            open_descriptors_are_added_to, a_terminated_run_leaves_nothing_behind,
            headers_are_not_overwritten;
    }
}

fn npy(version: u8, descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}  \n");
    let length = (header.len() as u32).to_le_bytes();
    let length = &length[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), data].concat()
}

fn results_keep_their_shape(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    shell.write("n=6/the sums.npy", "old");
    let ran = shell.ok("run k.cu vecAdd iota:f32:6 iota:f32:6 out:f32:2x3=n=6/the~sums.npy 6");
    assert_eq!(ran.out, "");
    shell.ok("run k.cu scale<float> inout:n=6/the~sums.npy=n=6/the~sums.npy 2");
    let saved = shell.read("n=6/the sums.npy");
    assert_has(&String::from_utf8_lossy(&saved), &["'<f4'", "False", "(2, 3"]);
    assert!(saved.ends_with(bytemuck::cast_slice(&[0.0_f32, 4.0, 8.0, 12.0, 16.0, 20.0])));
    assert_eq!(fs::read_dir(shell.at("n=6"))?.count(), 1);
    Ok(())
}

fn a_failed_run_leaves_files_alone(context: &Context) -> Outcome {
    let shell = Shell::on(context);
    shell.write("out/old.npy", "old");
    shell.exits(1, "run k.cu crash out:i32:1=out/old.npy", &["crash"]);
    shell.exits(1, "run k.cu crash out:i32:1=out/new.npy", &[]);
    shell.refuses("run k.cu crash out:i32:1=out/old.npy --block 2000", &["2000", "1024"]);
    if cfg!(target_os = "linux") {
        shell.exits(1, "run k.cu append out:i32:1=out/old.npy out:i32:1=/dev/full", &["/dev/full"]);
    }
    assert_eq!(
        (shell.read("out/old.npy"), fs::read_dir(shell.at("out"))?.count()),
        (b"old".into(), 1)
    );
    Ok(())
}

fn every_kind_of_npy_reads_alike() -> Outcome {
    let shell = Shell::new();
    let in_c: Vec<i16> = (0..12).collect();
    let in_fortran = [0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11];
    for version in 1..=3 {
        for (descr, to_bytes) in
            [("'<i2'", i16::to_le_bytes as fn(_) -> _), ("'>i2'", i16::to_be_bytes)]
        {
            for (fortran, values) in [("False", &in_c[..]), ("True", &in_fortran)] {
                let data: Vec<_> = values.iter().copied().flat_map(to_bytes).collect();
                shell.write("v.npy", npy(version, descr, fortran, "(2, 3, 2)", &data));
                let output = &shell.json("run k.cu scale<short> inout:v.npy 1")["outputs"][0];
                assert_eq!(
                    (&output["values"], &output["shape"]),
                    (&json!(in_c), &json!([2, 3, 2]))
                );
            }
        }
    }
    for (descr, shape, data, printed) in [
        ("'|u1'", "()", &[9][..], "u8[]:\n9"),
        ("'|u1'", "(0, 3)", &[], "u8[0x3]:\n[]"),
        ("'|b1'", "(2,)", &[1, 0], "bool[2]:\n[1, 0]"),
    ] {
        shell.write("v.npy", npy(1, descr, "False", shape, data));
        shell.ok("run k.cu scale<char> inout:v.npy=v.npy 1");
        assert_has(&shell.ok("run k.cu scale<char> inout:v.npy 1").out, &[printed]);
    }
    let parts = [1.0_f32, 2.0, 3.0, 4.0].map(f32::to_be_bytes);
    shell.write("z.npy", npy(1, "'>c8'", "False", "(2,)", parts.as_flattened()));
    let ran = shell.exits(0, "run k.cu scale<float> inout:z.npy 2", &["complex64[2]", "f32[2x2]"]);
    assert_has(&ran.out, &["[[2.0, 4.0],\n [6.0, 8.0]]"]);
    Ok(())
}

fn damaged_npy_files_are_named() -> Outcome {
    let shell = Shell::new();
    let floats = |shape: &str| npy(1, "'<f4'", "False", shape, &[0; 8]);
    for (contents, part) in [
        (vec![], "is empty"),
        (b"1,2,3\n".into(), "not a .npy file"),
        (b"PK\x03\x04".into(), ".npz"),
        (floats("(2,)")[..30].into(), "cut short in its header"),
        (floats("(3,)"), "takes 12 bytes, and 8 follow"),
        (floats("(1,)"), "goes on after its float32[1]"),
        (floats("(2,)").repeat(2), "holds a second array"),
        (floats("(1000000000000,)"), "cut short"),
        (floats("(4294967296, 4294967296)"), "impossible shape"),
        (floats("(-1,)"), "impossible shape"),
        (floats(&"(".repeat(5000)), "damaged header"),
        (npy(1, "'<f4'", "Maybe", "(2,)", &[0; 8]), "damaged header"),
        (npy(9, "'<f4'", "False", "(2,)", &[0; 8]), "format 9"),
        (npy(1, "'<f16'", "False", "(1,)", &[0; 16]), "float128, which CUDA does not have"),
        (npy(1, "'<M8[ns]'", "False", "(1,)", &[0; 8]), "holds datetime64"),
        (npy(1, "'|O'", "False", "(1,)", &[0; 8]), "`|O"),
        (npy(1, "[('a', '<f4')]", "False", "(2,)", &[0; 8]), "records"),
    ] {
        shell.write("bad.npy", contents);
        shell.refuses("run mark.ptx bad.npy 1", &["bad.npy", part]);
    }
    Ok(())
}

fn odd_kernel_files_run() -> Outcome {
    let shell = Shell::new();
    let source = "__global__ void mark(int* out, int value) { out[threadIdx.x] = value; }\n";
    for (name, text) in [("my k.ptx", include_str!("kernels/mark.ptx")), ("my k.CU", source)] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for contents in
            [windows.into(), utf16, [b"// caf\xe9\n", text.trim_end().as_bytes()].concat()]
        {
            shell.write(name, contents);
            assert_eq!(
                shell.values(&format!("run {} out:i32:48 5", name.replace(' ', "~")))[47],
                5
            );
        }
    }
    shell.write("kernel.txt", source);
    assert_eq!(shell.values("run kernel.txt out:i32:1 5"), json!([5]));
    Ok(())
}

fn unsuitable_kernel_files_are_named() -> Outcome {
    let shell = Shell::new();
    shell.ok("compile k.cu -o k.cubin");
    let (cubin, ptx) = (shell.read("k.cubin"), shell.read("mark.ptx"));
    for (name, contents, part) in [
        ("empty.ptx", &[][..], "empty"),
        ("empty.cu", &[], "is empty"),
        ("blank.cu", b"// nothing", "no kernels"),
        ("cut.ptx", &ptx[..300], "line"),
        ("cut.cubin", &cubin[..cubin.len() / 2], ""),
        ("cut.cu", b"\n__global__ void k() {", "cut.cu(2)"),
        ("binary.cu", &cubin, "not text"),
    ] {
        shell.write(name, contents);
        shell.refuses(&format!("run {name}"), &[name, part]);
    }
    shell.refuses("run gone.ptx", &["cannot read gone.ptx"]);
    shell.refuses("inspect cache", &["cannot read cache"]);
    Ok(())
}

fn outputs_are_checked_before_the_launch() -> Outcome {
    let shell = Shell::new();
    fs::hard_link(shell.at("k.cu"), shell.at("same.npy"))?;
    for (file, part) in [
        ("gone/a.npy", "folder does not exist"),
        ("gone/", "folder does not exist"),
        (".", "is a folder"),
        ("k.cu", "overwrite k.cu"),
        ("same.npy", "overwrite k.cu"),
    ] {
        shell.refuses(&format!("run k.cu hello out:i32:1={file}"), &[part]);
    }
    shell.refuses("run k.cu append out:i32:1=a.npy out:i32:1=./a.npy", &["two outputs"]);
    shell.exits(0, "run mark.ptx out:i32:48=o.csv 1", &["warning: o.csv will be in NumPy's"]);
    assert!(shell.read("o.csv").starts_with(b"\x93NUMPY"));
    assert!(!shell.ok("run mark.ptx out:i32:48=o.npy 1").err.contains("warning"));
    Ok(())
}

fn links_and_permissions_survive() -> Outcome {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let shell = Shell::new();
        let mode = |name| fs::metadata(shell.at(name)).unwrap().permissions().mode() & 0o777;
        symlink("real.npy", shell.at("link.npy"))?;
        shell.ok("run mark.ptx out:i32:48=link.npy 1");
        assert_eq!(mode("real.npy"), mode("mark.ptx"));
        fs::set_permissions(shell.at("real.npy"), fs::Permissions::from_mode(0o640))?;
        shell.ok("run mark.ptx out:i32:48=link.npy 2");
        assert!(
            shell.at("link.npy").is_symlink() && shell.read("real.npy").ends_with(&[2, 0, 0, 0])
        );
        assert_eq!(mode("real.npy"), 0o640);

        fs::hard_link(shell.at("real.npy"), shell.at("hard.npy"))?;
        shell.ok("run k.cu scale<int> inout:iota:i32:2=hard.npy 3");
        assert!(shell.read("real.npy").ends_with(&[0, 0, 0, 0, 3, 0, 0, 0]));
        assert_eq!((shell.read("hard.npy"), mode("hard.npy")), (shell.read("real.npy"), 0o640));
        shell.refuses("run k.cu append out:i32:1=hard.npy out:i32:1=link.npy", &["two outputs"]);
        symlink("loop.npy", shell.at("loop.npy"))?;
        shell.refuses("run mark.ptx out:i32:48=loop.npy 1", &["cannot write loop.npy"]);
    }
    Ok(())
}

fn read_only_files_are_refused() -> Outcome {
    let shell = Shell::new();
    shell.write("kept", "old");
    let mut permissions = fs::metadata(shell.at("kept"))?.permissions();
    permissions.set_readonly(true);
    fs::set_permissions(shell.at("kept"), permissions)?;
    for line in ["run mark.ptx out:i32:48=kept 1", "compile k.cu -o kept --format ptx"] {
        shell.refuses(line, &["cannot write kept: it is read-only"]);
    }
    assert_eq!(shell.read("kept"), b"old");
    Ok(())
}

fn open_descriptors_are_added_to() -> Outcome {
    #[cfg(target_os = "linux")]
    {
        let shell = Shell::new();
        shell.ok("run mark.ptx out:i32:48=a.npy 1");
        let log = || fs::OpenOptions::new().append(true).open(shell.at("log"));
        let mut expected = b"old\n".to_vec();
        shell.write("log", &expected);
        let ours = log()?;
        let ours =
            format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&ours));
        for path in ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/proc/thread-self/fd/1", &ours]
        {
            let mut command = shell.command(&format!("run mark.ptx out:i32:48={path} 1"));
            assert!(command.stdout(log()?).output()?.status.success(), "{path}");
            expected.extend(shell.read("a.npy"));
            assert!(shell.read("log") == expected, "{path}");
        }
        let piped = shell.command("run mark.ptx out:i32:48=/dev/stdout 1").output()?;
        assert_eq!(piped.stdout, shell.read("a.npy"));

        shell.write("two.cu", r#"__global__ void k(int* a, int* b) { *b = 42; printf("hi\n"); }"#);
        let two =
            |rest: &str| shell.command(&format!("run two.cu --grid 1 --block 1 {rest}")).output();
        assert!(two("out:i32:1=alone.npy out:i32:1")?.status.success());
        for option in ["", " --json"] {
            let shared = two(&format!("out:i32:1=/dev/stdout out:i32:1{option}"))?;
            assert_eq!(shared.stdout, shell.read("alone.npy"));
            assert_has(&String::from_utf8_lossy(&shared.stderr), &["hi\n", "[42]"]);
        }
        let both = two("out:i32:1=/dev/stdout out:i32:1=/dev/fd/1")?;
        assert_has(&String::from_utf8_lossy(&both.stderr), &["two outputs", "standard output"]);

        let mut command = shell.command("run mark.ptx out:i32:48=/dev/stdin 1");
        let refused = command.stdin(fs::File::open(shell.at("log"))?).output()?;
        assert_has(&String::from_utf8_lossy(&refused.stderr), &["not open for writing"]);
        assert!(shell.read("log") == expected);
    }
    Ok(())
}

fn a_terminated_run_leaves_nothing_behind() -> Outcome {
    #[cfg(unix)]
    {
        use std::io::Read;
        use std::process::Stdio;
        let shell = Shell::new();
        shell.write("out/old.npy", "old");
        // The file is staged first, and then the pipe fills, since only one byte is read from it.
        let line =
            "run k.cu append out:i32:1=out/old.npy out:i32:1000000=/dev/stdout --grid 1 --block 1";
        let mut child = shell.command(line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        child.stdout.as_mut().unwrap().read_exact(&mut [0])?;
        // SAFETY: the process is our child, and has not been waited for.
        unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
        assert!(!child.wait()?.success());
        assert_eq!(fs::read_dir(shell.at("out"))?.count(), 1);
        assert_eq!(shell.read("out/old.npy"), b"old");
    }
    Ok(())
}

fn headers_are_not_overwritten() -> Outcome {
    let shell = Shell::new();
    let (header, kernel) = ("#define VALUE 5\n", "__global__ void k(int* x) { *x = VALUE; }\n");
    shell.write("inc/outer.h", "#include \"inner.h\"");
    shell.write("inc/inner.h", header);
    shell.write("plain.cu", format!("#include <outer.h>\n{kernel}"));
    shell.write("macro.cu", format!("#define NAME <outer.h>\n#include NAME\n{kernel}"));
    let main = "int main() { k<<<1, 1>>>(0); }";
    shell.write("host.cu", format!("#define NAME <outer.h>\n#include NAME\n{kernel}{main}"));
    // The second compile of a file comes from the cache.
    for file in ["plain.cu", "plain.cu", "macro.cu", "host.cu"] {
        let line = format!("compile {file} -I inc --format ptx -o inc/../inc/inner.h");
        shell.refuses(&line, &["would overwrite", "inner.h", file]);
    }
    shell.refuses("run plain.cu -I inc out:i32:1=inc/inner.h", &["would overwrite inc/inner.h"]);
    assert_eq!(shell.read("inc/inner.h"), header.as_bytes());

    shell.write("inc/unread.h", header);
    shell.ok("compile plain.cu -I inc --format ptx -o inc/unread.h");
    shell.ok("compile macro.cu -I inc --format ptx -o inc/unread.h");
    Ok(())
}
