//! `cudrive inspect`: a file's kernels and variables. It needs no GPU.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use cudrive::{Arch, KernelInfo, ParameterInfo, ParameterKind, Program};
use serde_json::{Value, json};

use crate::assemble::assemble;
use crate::failure::Result;
use crate::input::{self, CompileOptions, Input};
use crate::{bundle, console};

#[derive(Args)]
pub struct Options {
    /// PTX, a cubin, a fatbin, CUDA C++, or a bundle of array kernels
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Show this kernel alone
    kernel: Option<String>,
    /// The architecture to count registers for [default: the first GPU's, or else sm_80]
    #[arg(long)]
    arch: Option<Arch>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compile: CompileOptions,
}

/// A kernel as the file declares it, and as machine code, which alone knows its registers.
type DeclaredAndBuilt<'a> = (&'a KernelInfo, &'a KernelInfo);

pub fn main(options: &Options) -> Result<()> {
    let name = options.kernel.as_deref();
    if bundle::is_at(&options.file) {
        return bundle::list(&options.file, name, options.json);
    }
    let input = Input::read(&options.file, name, &options.compile)?;
    let program = input.program(|| input::arch_or_default(options.arch))?;
    let part = input::part_for(&program, options.arch)?;
    let assembled = assemble(&part, input::arch_of(&part, options.arch)?)?;
    let chosen = match name {
        Some(_) => std::slice::from_ref(input::choose_kernel(&program, name)?),
        None => program.kernels(),
    };
    let machine = assembled.as_ref().unwrap_or(&part);
    let kernels: Vec<_> =
        chosen.iter().map(|it| (it, machine.kernel(it.symbol()).unwrap_or(it))).collect();
    match options.json {
        true => console::print_json(&to_json(&program, machine.arch(), &kernels)),
        false => {
            let reason = assembled.as_ref().err().map_or("the file does not state them", |it| it);
            console::print(&to_text(&program, machine.arch(), &kernels, reason))
        }
    }
}

fn why_unguardable(program: &Program, kernel: &KernelInfo) -> Option<String> {
    let report = program.check_can_guard(kernel).err()?.to_string();
    Some(report.lines().next()?.split_once("cannot be guarded: ")?.1.to_owned())
}

fn archs(program: &Program) -> Vec<String> {
    program.archs().iter().map(Arch::to_string).collect()
}

fn ptx_version(program: &Program) -> Option<String> {
    program.ptx_version().map(|(major, minor)| format!("{major}.{minor}"))
}

fn to_json(program: &Program, machine: Option<Arch>, kernels: &[DeclaredAndBuilt<'_>]) -> Value {
    let kernel = |(kernel, built): &DeclaredAndBuilt<'_>| {
        json!({
            "name": kernel.name(),
            "symbol": kernel.symbol(),
            "signature": kernel.to_string(),
            "parameters": Value::from_iter(kernel.parameters().iter().map(parameter)),
            "registers": built.registers(),
            "registers_arch": built.registers().and(machine).map(|arch| arch.to_string()),
            "shared_bytes": built.static_shared_bytes(),
            "local_bytes": built.local_bytes(),
            "max_threads": kernel.max_threads(),
            "required_block": kernel.required_block(),
            "unguardable_because": why_unguardable(program, kernel),
        })
    };
    let variables = program.variables().iter().map(|it| {
        json!({ "name": it.name(), "symbol": it.symbol(), "size": it.size(), "constant": it.is_constant() })
    });
    json!({
        "file": program.name(),
        "arch": program.arch().map(|arch| arch.to_string()),
        "archs": archs(program),
        "ptx_version": ptx_version(program),
        "kernels": Value::from_iter(kernels.iter().map(kernel)),
        "variables": Value::from_iter(variables),
    })
}

fn parameter(it: &ParameterInfo) -> Value {
    let kind = match it.kind() {
        ParameterKind::Integer => "integer",
        ParameterKind::Float(_) => "float",
        ParameterKind::Pointer(_) => "pointer",
        ParameterKind::IntegerOrPointer => "integer or pointer",
        ParameterKind::Bytes => "struct",
        _ => "unknown",
    };
    json!({ "type": it.to_string(), "kind": kind, "size": it.size(), "align": it.align(), "offset": it.offset() })
}

/// `reason` says why a kernel's registers are unknown.
fn to_text(
    program: &Program,
    machine: Option<Arch>,
    kernels: &[DeclaredAndBuilt<'_>],
    reason: &str,
) -> String {
    let facts = [
        Some(console::count(program.kernels().len(), "kernel")),
        Some(archs(program).join(" and ")).filter(|it| !it.is_empty()),
        ptx_version(program).map(|version| format!("PTX {version}")),
    ];
    let mut text =
        format!("{}: {}\n", program.name(), Vec::from_iter(facts.into_iter().flatten()).join(", "));
    if program.kernels().is_empty() {
        text += &format!("  {}\n", input::TEMPLATE_ADVICE);
    }
    for (kernel, built) in kernels {
        let registers = match built.registers().zip(machine) {
            Some((count, arch)) => format!("{count} on {arch}"),
            None => format!("unknown: {reason}"),
        };
        let sizes: Vec<_> = kernel.parameters().iter().map(|it| it.size().to_string()).collect();
        let bytes = |bytes: usize| console::count(bytes, "byte");
        let rows = [
            ("symbol", (kernel.symbol() != kernel.name()).then(|| kernel.symbol().into())),
            ("parameter bytes", (!sizes.is_empty()).then(|| sizes.join(", "))),
            ("registers", Some(registers)),
            ("shared memory", built.static_shared_bytes().map(bytes)),
            ("local memory", built.local_bytes().map(bytes)),
            ("most threads", kernel.max_threads().map(|threads| threads.to_string())),
            ("required block", kernel.required_block().map(console::extent)),
            ("cannot be guarded", why_unguardable(program, kernel)),
        ];
        let rows: Vec<_> =
            rows.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        text += &format!("\n{kernel}\n{}", console::table(&rows));
    }
    if !program.variables().is_empty() {
        text += "\nvariables\n";
        text.extend(program.variables().iter().map(|variable| format!("  {variable}\n")));
    }
    text
}
