//! Links the `libcudrive-cuda` target as a shared object, where `cudrive exec` is available.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=library/exports.map");
    println!("cargo::rustc-check-cfg=cfg(shared_object)");
    let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") != "linux" || target("ENV") != "gnu" || target("POINTER_WIDTH") != "64" {
        return;
    }
    println!("cargo::rustc-cfg=shared_object");
    let folder = env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it");
    let arguments = [
        "-shared",
        "-Xlinker",
        &format!("--version-script={folder}/library/exports.map"),
        // Wheels and toolkits have NVIDIA's own runtime, and a preloaded object hides that by its soname.
        "-Wl,-soname,libcudart.so.13",
        // Calls between entry points stay inside the object, whatever else defines their names.
        "-Wl,-Bsymbolic",
        // Its threads and its signal handler outlive a `dlclose`.
        "-Wl,-z,nodelete",
    ];
    for argument in arguments {
        println!("cargo::rustc-link-arg-bin=libcudrive-cuda={argument}");
    }
}
