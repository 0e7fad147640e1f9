//! nvcc's options, as a makefile spells them.

use crate::*;

fn with(source: Source, line: &str) -> Source {
    line.split(' ').fold(source, Source::option)
}

#[test]
fn the_usual_ones_need_no_nvcc() {
    let text = "static_assert(__cplusplus > 201703L, \"\");
                __global__ void k(float* x) { *x = x[1] / x[VALUE]; }";
    let line = "-O3 -g -m64 -std c++17 -std=c++20 --use_fast_math -use_fast_math -lineinfo -lcublas \
                -L/lib -l m --expt-relaxed-constexpr --extended-lambda -Wno-deprecated-gpu-targets \
                -Xcompiler -fPIC,-Wall,-DVALUE=2 -Xptxas -O2,-v -maxrregcount 32 --threads 0 -arch=native";
    let program = with(for_nvrtc(text), line).compile(SM_80).unwrap();
    assert!(["div.approx", ".loc", "+8]"].iter().all(|it| program.ptx().unwrap().contains(it)));
    assert!(program.log().contains("registers"), "{}", program.log());
}

#[test]
fn the_best_of_several_architectures_is_compiled() {
    let line = "-gencode arch=compute_75,code=sm_75 --generate-code=arch=compute_86,code=[compute_86,sm_86] \
                -gencode=arch=compute_90a,code=sm_90a";
    let source = with(for_nvrtc(""), line);
    for (asked, target) in
        [(70, "sm_75"), (80, "sm_75"), (89, "sm_86"), (90, "sm_90a"), (100, "sm_86")]
    {
        let program = source.compile_ptx(Arch::new(asked / 10, asked % 10)).unwrap();
        assert!(program.ptx().unwrap().contains(&format!(".target {target}\n")), "{asked}");
    }
    let source = with(for_nvrtc(""), "-arch compute_80 -code sm_80");
    assert!(source.compile(SM_80).unwrap().cubin().is_some());
}

#[test]
fn one_that_nvrtc_lacks_brings_in_nvcc() {
    let asking = source(STORE).define("VALUE", "500 + __FAST_MATH__");
    assert_stores(&with(asking, "-Xcompiler -ffast-math"), 501);
    let idle = source("__global__ void k() { int idle; }");
    refused(&with(idle, "-Werror all-warnings"), ErrorKind::Compile, &["idle"]);
}

#[test]
fn wrong_ones_are_refused() {
    for (option, part) in [
        ("-gencode sm_80", "must have the form"),
        ("-O 3 -G", "several options"),
        ("-Xcudafe $(id)", "shell"),
    ] {
        refused(&source("").option(option), ErrorKind::InvalidInput, &[part]);
    }
}

/// NVRTC would keep some optimisations off for the rest of the process.
#[test]
#[cfg(unix)]
fn a_debug_build_does_not_slow_later_ones() {
    let text = "struct Table { long long at[60]; };
        __global__ void look_up(Table table, int n, long long* out) {
            _Pragma(\"unroll 1\") for (int i = 0; i < n; i++) *out += table.at[i];
        }";
    let debug = ptx(&for_nvrtc(text).option("-G"));
    assert!(debug.ptx().unwrap().contains(".debug_info"));
    let optimised = ptx(&for_nvrtc(text));
    assert!(!optimised.ptx().unwrap().contains(".local"), "{}", optimised.ptx().unwrap());
}
