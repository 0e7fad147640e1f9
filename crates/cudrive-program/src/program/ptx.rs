//! Reads a program's contents from PTX.

use cudrive_ptx::{Function, Linkage, Module, Space, Type, Variable};

use super::contents::{Contents, invalid};
use super::info::{KernelInfo, VectorCalls, thread_count};
use super::parameter::{MAX_PARAMETER_BYTES, ParameterInfo, ParameterKind};
use super::references::References;
use super::{host_constants, signatures};
use crate::{Arch, Error, Result, ScalarType, text};

const _: () = assert!(text::MAX_BYTES == cudrive_ptx::MAX_BYTES, "messages name one limit");

pub(super) fn read(name: &str, text: &str) -> Result<(Contents, Module)> {
    text::check_size(name, text.len() as u64)?;
    let text = text::trim(name, text).map_err(|error| invalid(error.to_string()))?;
    let text = &*text::without_lone_returns(text);
    let module = cudrive_ptx::parse(text).map_err(|error| not_ptx(name, text, &error))?;
    let mut contents = Contents::new(Arch::from_number(module.target.sm));
    let references = References::of(&module);
    let constants = host_constants::of(&module);
    // Following each kernel's calls is quadratic at worst, so the whole search gets a linear budget.
    let mut budget = text.len();
    for function in module.kernels() {
        let symbol = &module[function.name];
        let mut kernel = KernelInfo::new(symbol, parameters(name, &module, function)?);
        kernel.max_threads = function.tuning.max_threads.map(thread_count);
        kernel.required_block = function.tuning.required_threads;
        kernel.grid_counts_clusters = function.tuning.blocks_are_clusters;
        if let Some(reached) = references.reached_by(symbol, &mut budget) {
            kernel.resources.shared_bytes = references.shared_bytes(&reached);
            kernel.vector_calls = VectorCalls::among(&reached);
            kernel.host_constants = host_constants::among(&constants, &reached);
        }
        contents.kernels.push(kernel);
    }
    for variable in &module.variables {
        let in_memory = matches!(variable.space, Space::Global | Space::Const);
        let is_plain = !variable.ty.is_opaque() && variable.count.is_none();
        if in_memory && is_plain && variable.linkage != Linkage::Extern {
            let constant = variable.space == Space::Const;
            contents.define_variable(&module[variable.name], variable.size(), constant);
        }
    }
    references.undefined().into_iter().for_each(|symbol| contents.require(symbol));
    signatures::apply(text, &mut contents);
    Ok((contents, module))
}

fn not_ptx(name: &str, text: &str, error: &cudrive_ptx::ParseError) -> Error {
    if text.trim().is_empty() {
        return invalid(format!("{name} is empty"));
    }
    let is_cpp = ["__global__", "__device__", "#include"].iter().any(|word| text.contains(word));
    if is_cpp && !cudrive_ptx::looks_like_ptx(text) {
        return invalid(format!("{name} is CUDA C++, not PTX"))
            .note("compile it first, with `cudrive::Source` or `cudrive compile`");
    }
    let error = invalid(format!("{name}, {error}"));
    if !text.contains('\n') && [".ptx", ".cubin", ".fatbin"].iter().any(|end| text.ends_with(end)) {
        return error.note("this looks like a path: `Program::from_file` reads a file");
    }
    error
}

fn parameters(name: &str, module: &Module, kernel: &Function) -> Result<Vec<ParameterInfo>> {
    let mut end = 0u64;
    let place = |variable: &Variable| {
        let offset = end.next_multiple_of(variable.alignment());
        end = offset.saturating_add(variable.size());
        if end > MAX_PARAMETER_BYTES {
            let at = module.locate(variable.name);
            let message = format!(
                "{name}, line {}: with this one the parameters take {end} bytes, \
                 and the limit is {MAX_PARAMETER_BYTES}",
                at.line
            );
            return Err(invalid(message).note(at.excerpt()));
        }
        let mut spelling = format!(".{}", variable.ty.name());
        if !variable.dimensions.is_empty() || variable.vector > 1 {
            spelling += &format!("[{}]", variable.size() / u64::from(variable.ty.size()));
        } else if variable.pointer.is_some() {
            spelling += " .ptr";
        }
        let (size, align) = (variable.size() as usize, variable.alignment() as usize);
        Ok(ParameterInfo::new(offset as usize, size, align, kind(variable), &spelling))
    };
    kernel.parameters.iter().map(place).collect()
}

fn kind(parameter: &Variable) -> ParameterKind {
    use Type::*;
    match parameter.ty {
        _ if !parameter.dimensions.is_empty() || parameter.vector > 1 => ParameterKind::Bytes,
        U64 | S64 | B64 if parameter.pointer.is_some() => ParameterKind::Pointer(None),
        U64 | S64 => ParameterKind::IntegerOrPointer,
        U8 | U16 | U32 | S8 | S16 | S32 => ParameterKind::Integer,
        F16 => ParameterKind::Float(ScalarType::F16),
        Bf16 => ParameterKind::Float(ScalarType::Bf16),
        F32 => ParameterKind::Float(ScalarType::F32),
        F64 => ParameterKind::Float(ScalarType::F64),
        _ => ParameterKind::Unknown,
    }
}
