//! `cudrive setup`, with a stand-in for pip so that no network is needed.

use crate::*;

pub fn all() -> Vec<cudrive_testkit::Case> {
    cases! { host: an_install_is_done_once_and_found, a_failed_install_changes_nothing, refusals_name_the_way_out,
    uv_serves_as_well, a_missing_header_names_its_component; }
}

fn without_pip() -> Shell {
    let shell = Shell::new();
    let [bin, home] = ["bin", "home"].map(|name| shell.at(name).display().to_string());
    shell.with("PATH", bin).with("CUDRIVE_HOME", home).with("CUDRIVE_CUBLAS", "")
}

fn with_pip() -> Shell {
    with_installer("bin/python3")
}

fn with_installer(program: &str) -> Shell {
    let shell = without_pip();
    shell.write("bin/script", include_str!("fake_python.sh"));
    // Another process makes the program: one forked while we held it open could keep it busy.
    let install =
        Command::new("install").arg(shell.at("bin/script")).arg(shell.at(program)).status();
    assert!(install.unwrap().success());
    shell
}

fn an_install_is_done_once_and_found() -> Outcome {
    let shell = with_pip();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                shell.exits(0, "setup cusolver --cuda 13", &["cublas is installed", "cusolver is"])
            });
        }
    });
    let log = String::from_utf8(shell.read("pip.log"))?;
    assert_eq!(log.lines().count(), 2, "{log}");
    assert_has(&log, &["nvidia-cublas==13.0.*", "nvidia-cusolver", "--only-binary"]);
    assert_has(&shell.ok("doctor").out, &["nvidia/cu13/lib/libcublas.so.13"]);
    Ok(())
}

fn uv_serves_as_well() -> Outcome {
    let shell = with_installer("bin/uv");
    shell.exits(0, "setup nvcc --cuda 13", &["nvcc is installed", "headers is installed"]);
    let log = String::from_utf8(shell.read("pip.log"))?;
    assert!(log.lines().all(|line| line.starts_with("pip install --link-mode=copy")), "{log}");
    assert_has(
        &log,
        &["nvidia-cuda-nvcc==13.0.* nvidia-nvvm==13.0.*", "nvidia-curand", "nvidia-nvtx"],
    );
    assert!(!shell.at("home/cu13/headers/nvidia/cu13/lib").exists());
    Ok(())
}

fn a_missing_header_names_its_component() -> Outcome {
    let (nvrtc, nvcc) = (cudrive::toolkit::nvrtc()?, cudrive::toolkit::nvcc()?);
    let release = nvrtc.version().0;
    let shell = Shell::new().with("CUDRIVE_HOME", "home");
    let shell = shell.with("CUDRIVE_NVRTC", nvrtc.path().to_str().unwrap());
    let shell = shell.with("CUDRIVE_NVCC", nvcc.to_str().unwrap());
    // No toolkit has a header of this name.
    shell.write("t.cu", "#include <nppi_unheard_of.h>\n__global__ void k(Npp* x) {}");
    shell.refuses("inspect t.cu", &["`nppi_unheard_of.h` is NVIDIA's: run `cudrive setup npp"]);

    let dir = format!("home/cu{release}/npp/nvidia/cu{release}/include");
    shell.write(&format!("{dir}/npp.h"), "");
    let error = shell.exits(2, "inspect t.cu", &["`npp` is installed, and has no"]).err;
    assert!(!error.contains("cudrive setup"), "{error}");
    for text in ["typedef short Npp;", "typedef short Npp; int host_function();"] {
        shell.write(&format!("{dir}/nppi_unheard_of.h"), text);
        assert_has(&shell.ok("inspect t.cu").out, &["k(short*)"]);
    }

    for (header, wheel) in [
        ("cufft.h", "nvidia-cufft"),
        ("cusparse.h", "nvidia-cusparse"),
        ("cudnn.h", "nvidia-cudnn-cu13"),
        ("curand_kernel.h", "nvidia-curand"),
        ("nvtx3/nvToolsExt.h", "nvidia-nvtx"),
    ] {
        let name = cudrive::toolkit::components::Component::with_header(header).unwrap().name;
        assert_has(&shell.ok(&format!("setup {name} --cuda 13 --dry-run")).out, &[wheel]);
    }
    Ok(())
}

fn a_failed_install_changes_nothing() -> Outcome {
    let shell = with_pip();
    shell.write("home/cu13/.unfinished-earlier/new/file", "");
    shell.write("home/cu13/cublas/old", "kept");
    let shell = shell.with("PIP_STATUS", "1");
    shell.exits(1, "setup cublas --cuda 13", &["pip could not install"]);
    assert_eq!(shell.read("home/cu13/cublas/old"), b"kept");
    assert_eq!(fs::read_dir(shell.at("home/cu13"))?.count(), 2, "the component and the lock");

    let shell = shell.with("PIP_STATUS", "0");
    shell.ok("setup cublas --cuda 13");
    assert!(!shell.at("home/cu13/cublas/old").exists());
    Ok(())
}

fn refusals_name_the_way_out() -> Outcome {
    let shell = without_pip();
    shell.refuses("setup", &["pip was not found", "python3-pip"]);
    shell.refuses("setup tensorrt", &["nvrtc, nvcc, headers, cublas, cusolver"]);
    shell.refuses("setup nvcc --cuda 12", &["only from CUDA 13"]);
    assert_has(&shell.ok("setup --cuda 12.4 --dry-run").out, &["nvrtc-cu12<12.5", "curand-cu12"]);
    assert_has(&shell.ok("setup --cuda 12 --dry-run").out, &["nvidia-cuda-nvrtc-cu12<12."]);
    let has_nvcc = shell.ok("setup --cuda 13 --dry-run").out.contains("# nvcc");
    assert_eq!(has_nvcc, cfg!(shared_object), "`cudrive exec` needs it");
    shell.with("CUDRIVE_HOME", "k.cu").refuses("setup", &["cannot write", "CUDRIVE_HOME"]);
    Ok(())
}
