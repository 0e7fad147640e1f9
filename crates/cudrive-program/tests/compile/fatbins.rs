//! Fatbins for several architectures.

use std::fs;
use std::process::Command;

use cudrive_program::{Arch, ErrorKind, Program, toolkit};

use crate::{Folder, source};

const BY_ARCH: &str = "extern \"C\" __global__ void store(int* out) { *out = __CUDA_ARCH__; }
#if __CUDA_ARCH__ >= 900
extern \"C\" __global__ void newer(double factor) {}
#endif
";

/// Each entry's header, without the sizes that depend on how its code was stripped and packed.
fn headers(fatbin: &[u8]) -> Vec<Vec<u8>> {
    let number = |bytes: &[u8]| u32::from_le_bytes(bytes[..4].try_into().unwrap()) as usize;
    assert_eq!(number(&fatbin[8..]), fatbin.len() - 16);
    let (mut all, mut rest) = (vec![fatbin[..8].to_vec()], &fatbin[16..]);
    while !rest.is_empty() {
        let mut header = rest[..number(&rest[4..])].to_vec();
        rest = &rest[header.len() + number(&header[8..])..];
        header[8..20].fill(0);
        header[56..64].fill(0);
        all.push(header);
    }
    all.sort();
    all
}

#[test]
fn the_headers_are_those_of_nvidias_tool() {
    let (folder, numbers) = (Folder::new(), ["75", "90a", "100f", "120"]);
    let mut command = Command::new(toolkit::nvcc().unwrap().with_file_name("fatbinary"));
    command.current_dir(folder.at("")).args([
        "-64",
        "--compress-all",
        "--compress-mode=speed",
        "--create=theirs",
    ]);
    for number in numbers {
        let program =
            source(BY_ARCH).option(format!("-arch=sm_{number}")).compile(Arch::new(9, 0)).unwrap();
        folder.write(&format!("{number}.cubin"), program.cubin().unwrap());
        folder.write(&format!("{number}.ptx"), program.ptx().unwrap());
        command.arg(format!("--image3=kind=elf,sm={number},file={number}.cubin"));
        command.arg(format!("--image3=kind=ptx,sm={number},file={number}.ptx"));
    }
    assert!(command.status().unwrap().success());
    let ours = source(BY_ARCH).compile_fatbin(&numbers).unwrap();
    assert_eq!(headers(ours.fatbin().unwrap()), headers(&fs::read(folder.at("theirs")).unwrap()));
}

#[test]
fn each_architecture_keeps_its_ptx_with_lines_and_types() {
    let compiled = source(BY_ARCH)
        .name("arch.cu")
        .compile_fatbin(&["sm_90a", "8.0", "sm_75", "sm_80"])
        .unwrap();
    let program = Program::from_bytes(compiled.fatbin().unwrap()).unwrap();
    assert_eq!(program.archs(), [Arch::new(7, 5), Arch::new(8, 0), Arch::new(9, 0)]);
    let newer = program.kernel("newer").unwrap();
    assert_eq!(
        (&*newer.to_string(), newer.parameters()[0].name()),
        ("newer(double)", Some("factor"))
    );

    let ptx_for = |major, minor| program.ptx_for(Arch::new(major, minor)).unwrap();
    assert!(ptx_for(7, 0).is_none());
    // What is for `sm_90a` runs on no later GPU.
    for (major, minor, stored) in
        [(7, 5, " 750;"), (8, 9, " 800;"), (9, 0, " 900;"), (12, 0, " 800;")]
    {
        let program = ptx_for(major, minor).unwrap();
        let ptx = program.ptx().unwrap();
        assert!(ptx.contains(stored) && ptx.contains(".loc") && ptx.contains("arch.cu"), "{ptx}");
        assert_eq!(program.kernel("store").unwrap().to_string(), "store(int*)");
    }
}

#[test]
fn architectures_come_from_one_place() {
    let with_options = source(BY_ARCH).option("-gencode=arch=compute_86,code=sm_86");
    assert_eq!(with_options.compile_fatbin(&[""; 0]).unwrap().archs(), [Arch::new(8, 6)]);
    let error = |source: cudrive_program::Source, arch| source.compile_fatbin(&[arch]).unwrap_err();
    assert!(error(with_options, "sm_80").to_string().contains("both in a list and by"));
    assert_eq!(error(source(BY_ARCH), "hopper").kind(), ErrorKind::InvalidInput);
    assert!(
        error(source(BY_ARCH), "sm_990")
            .to_string()
            .contains("cannot make machine code for sm_990")
    );
    assert!(error(source("#error no"), "sm_75").to_string().contains("the compile for sm_75"));
}

#[test]
fn the_driver_follows_the_version_of_ptx() {
    for (version, driver) in [
        ("7.0", "driver 525 (CUDA 12.0)"),
        ("8.5", "driver 555 (CUDA 12.5)"),
        ("8.7", "driver 570 (CUDA 12.8)"),
        ("9.0", "driver 580 (CUDA 13.0)"),
        ("9.9", "a driver for CUDA 13.9"),
    ] {
        let program =
            Program::from_ptx(&format!(".version {version} .target sm_80 .address_size 64"))
                .unwrap();
        assert_eq!(program.oldest_driver().unwrap().to_string(), driver);
    }
}
