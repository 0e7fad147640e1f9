//! `cudrive setup`: installs parts of CUDA from NVIDIA's wheels.
//!
//! Each component has a folder of its own. The installer fills a hidden one, which is then renamed,
//! so the library never finds half an install.

mod installer;

use std::fs::{self, File};
use std::io;
use std::path::Path;

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser};
use cudrive::toolkit::components::{self, Component};
use cudrive::{Arch, Device, Driver, toolkit};

use self::installer::Installer;
use crate::failure::{Failure, Result};

/// Lists what a finished install was asked for.
const INSTALLED_REQUIREMENTS: &str = "cudrive-requirements.txt";
const TEMPORARY_PREFIX: &str = ".unfinished-";

#[derive(Args)]
pub struct Options {
    /// What to install [default: nvrtc, and for CUDA 13 on Linux also nvcc]
    #[arg(value_name = "COMPONENT", value_parser = component_names())]
    components: Vec<String>,
    /// The CUDA release: 12, 13, or one of 12.0 to 12.9 [default: the newest that the driver and the GPUs can run]
    #[arg(long, value_name = "RELEASE", value_parser = release)]
    cuda: Option<Release>,
    /// Install again even if it is there
    #[arg(long)]
    force: bool,
    /// Print the wheels that are needed, as pip's requirements, and install nothing
    #[arg(long)]
    dry_run: bool,
}

/// A major version of CUDA, and perhaps a minor one.
type Release = (u32, Option<u32>);

fn release(text: &str) -> Result<Release, &'static str> {
    match text.split_once('.').map_or((text, None), |(major, minor)| (major, Some(minor.parse()))) {
        ("13", None | Some(Ok(0))) => Ok((13, None)),
        ("12", None) => Ok((12, None)),
        ("12", Some(Ok(minor @ 0..=9))) => Ok((12, Some(minor))),
        _ => Err("it must be 12, 13, or one of 12.0 to 12.9"),
    }
}

fn component_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        components::ALL.iter().map(|it| PossibleValue::new(it.name).help(it.about)),
    )
}

/// The components called `names` and those that they bring, each with its requirements.
fn plan(names: &[String], version: (u32, u32)) -> Result<Vec<(&'static str, String)>> {
    let is_named = |component: &&Component| names.iter().any(|name| name == component.name);
    let brought: Vec<_> =
        components::ALL.iter().filter(is_named).flat_map(|it| it.brings).collect();
    let wanted = components::ALL.iter().filter(|it| is_named(it) || brought.contains(&&it.name));
    let with_requirements = |component: &Component| {
        let wheels = component.requirements(version).ok_or_else(|| {
            failure!("NVIDIA's wheels have {} only from CUDA 13", component.name)
                .note("install CUDA 12's toolkit, or conda's cuda-nvcc; cudrive finds either")
        })?;
        Ok((component.name, wheels.join("\n")))
    };
    wanted.map(with_requirements).collect()
}

/// The CUDA version to install, given the driver's and the oldest GPU.
fn version(
    chosen: Option<Release>,
    driver: Option<(u32, u32)>,
    oldest: Option<Arch>,
) -> (u32, u32) {
    let needs_12 = driver.is_some_and(|(major, _)| major < 13)
        || oldest.is_some_and(|arch| arch < Arch::new(7, 5));
    match (chosen.unwrap_or((if needs_12 { 12 } else { 13 }, None)), driver) {
        ((12, Some(minor)), _) | ((12, None), Some((12, minor))) => (12, minor),
        ((12, None), _) => (12, 9),
        _ => (13, 0),
    }
}

pub fn main(options: &Options) -> Result<()> {
    let gpus = Device::all().unwrap_or_default().into_iter();
    let oldest = gpus.filter_map(|device| Some(device.properties().ok()?.arch())).min();
    let version = version(options.cuda, Driver::load().ok().map(|it| it.version()), oldest);

    let names = match &options.components[..] {
        // `cudrive exec` builds programs with nvcc.
        [] if cfg!(shared_object) && version.0 >= 13 => vec!["nvrtc".into(), "nvcc".into()],
        [] => vec!["nvrtc".into()],
        names => names.to_vec(),
    };

    for (name, requirements) in plan(&names, version)? {
        if options.dry_run {
            crate::console::print(&format!("# {name}\n{requirements}"))?;
            continue;
        }
        let dir = toolkit::install_dir(version.0, name)?;
        let is_there = || {
            !options.force
                && fs::read_to_string(dir.join(INSTALLED_REQUIREMENTS))
                    .is_ok_and(|it| it == requirements)
        };
        if !is_there() {
            let _lock = lock_installs(&dir).map_err(|cause| {
                Failure::io("write", &dir, cause).note("CUDRIVE_HOME chooses another place")
            })?;
            if !is_there() {
                say!("installing {name} for CUDA {}.{}", version.0, version.1);
                install(name, &requirements, &dir)?;
            }
        }
        say!("{name} is installed in {}", dir.display());
    }

    if !options.dry_run && names.iter().any(|name| name == "nvrtc") {
        let nvrtc = toolkit::nvrtc().map_err(|error| Failure::from(error).after_start())?;
        let dir =
            std::path::absolute(toolkit::install_dir(version.0, "nvrtc")?).unwrap_or_default();
        if !nvrtc.path().starts_with(&dir) {
            let wheel = if version.0 == 12 { "cuda_nvrtc" } else { "cu13" };
            let lib =
                dir.join("nvidia").join(wheel).join(if cfg!(windows) { "bin" } else { "lib" });
            say!(
                "{} comes first; to use this one, set CUDRIVE_NVRTC={}",
                nvrtc.path().display(),
                lib.display()
            );
        }
    }
    Ok(())
}

/// Waits until no other setup is at work beside `dir`, and clears what an interrupted one left.
fn lock_installs(dir: &Path) -> io::Result<File> {
    let parent = dir.parent().unwrap_or(dir);
    fs::create_dir_all(parent)?;
    let lock = File::create(parent.join(".lock"))?;
    fs4::FileExt::lock(&lock)?;
    for entry in fs::read_dir(parent)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
    Ok(lock)
}

fn install(name: &str, requirements: &str, dir: &Path) -> Result<()> {
    let cannot_write = |cause| Failure::io("write", dir, cause).after_start();
    let installer = Installer::find()?;
    let scratch =
        tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempdir_in(dir.parent().unwrap_or(dir));
    let scratch = scratch.map_err(cannot_write)?;
    let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));

    installer.install(requirements, &new)?;
    if name == "headers" {
        remove_libraries(&new).map_err(cannot_write)?;
    }
    fs::write(new.join(INSTALLED_REQUIREMENTS), requirements).map_err(cannot_write)?;
    if dir.exists() {
        fs::rename(dir, &old).map_err(cannot_write)?;
    }
    fs::rename(&new, dir).map_err(|cause| {
        fs::rename(&old, dir).ok();
        cannot_write(cause)
    })
}

/// Deletes the libraries from the wheels in `dir`. cuRAND's is 50 times the size of its headers.
fn remove_libraries(dir: &Path) -> io::Result<()> {
    for wheel in fs::read_dir(dir.join("nvidia"))? {
        let wheel = wheel?.path();
        let mut folders =
            ["lib", "bin"].map(|name| wheel.join(name)).into_iter().filter(|it| it.is_dir());
        folders.try_for_each(fs::remove_dir_all)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compiler_suits_the_driver_and_the_gpus() {
        let nvrtc = |driver, oldest| {
            components::ALL[0].requirements(version(None, driver, oldest)).unwrap().remove(0)
        };
        assert_eq!(nvrtc(None, None), "nvidia-cuda-nvrtc==13.0.*");
        assert_eq!(nvrtc(Some((13, 2)), Some(Arch::new(9, 0))), "nvidia-cuda-nvrtc==13.0.*");
        assert_eq!(nvrtc(Some((12, 4)), None), "nvidia-cuda-nvrtc-cu12<12.5");
        assert_eq!(nvrtc(Some((13, 0)), Some(Arch::new(7, 0))), "nvidia-cuda-nvrtc-cu12<12.10");
    }
}
