//! Checks arguments against a kernel's parameters.
//!
//! Sizes must always match, so the driver never reads past an argument. Beyond that, only a known
//! mismatch is refused. The check allocates nothing; explaining a failure is separate.

use super::arg::{ArgKind, BufferArg, RawArg, StructArg};
use crate::program::{Declared, StructLayout};
use crate::scalar::Element;
use crate::{
    Context, Error, ErrorKind, KernelInfo, ParameterInfo, ParameterKind, Result, ScalarType, cpp,
};

/// What a launch must do for its arguments, beside ordering them.
#[derive(Clone, Copy, Default)]
pub(in crate::core) struct Needs {
    /// One is a struct that points into buffers, or a buffer that may have a status or that overlaps another.
    pub full_submission: bool,
    pub poison: bool,
}

#[inline]
pub(super) fn check(kernel: &KernelInfo, args: &[RawArg<'_>], context: &Context) -> Result<Needs> {
    let (parameters, mut needs) = (kernel.parameters(), Needs::default());
    if args.len() != parameters.len() {
        return Err(wrong_count(kernel, args.len()));
    }
    for (index, (arg, parameter)) in args.iter().zip(parameters).enumerate() {
        if let Declared::Struct(layout) = parameter.declared() {
            check_fields(kernel, index, &arg.kind, layout)?;
        }
        let own_check = match arg.kind {
            ArgKind::Struct { value, .. } => value.check(kernel, index, context),
            _ => None,
        };
        match own_check {
            Some(outcome) => outcome?,
            None if is_exact(&arg.kind, parameter) || fits(&arg.kind, parameter) => {}
            None => return Err(wrong_type(kernel, index, &arg.kind)),
        }
        let reach = |buffer: &BufferArg<'_>| match buffer.region.is_reachable_from(context) {
            true => Ok(()),
            false => Err(out_of_reach(kernel, index, buffer, context)),
        };
        match &arg.kind {
            ArgKind::Buffer(buffer) => {
                reach(buffer)?;
                needs.full_submission |= !buffer.is_plain(args);
                needs.poison |= buffer.region.allocation.may_have_poison();
            }
            ArgKind::Struct { .. } => {
                arg.buffers().iter().try_for_each(reach)?;
                needs.full_submission = true;
            }
            _ => {}
        }
    }
    Ok(needs)
}

/// Compares the argument's type, or its elements', with the struct that the parameter is or points to.
#[inline(never)]
fn check_fields(
    kernel: &KernelInfo,
    index: usize,
    given: &ArgKind<'_>,
    wanted: &StructLayout,
) -> Result<()> {
    let parameter = &kernel.parameters()[index];
    let is_pointer = matches!(parameter.kind(), ParameterKind::Pointer(_));
    let element = match *given {
        ArgKind::Bytes(_, element) if !is_pointer && parameter.cudrive_template().is_none() => {
            element
        }
        ArgKind::Buffer(buffer) if is_pointer => Some(buffer.element),
        ArgKind::Struct { value, .. } => value.cpp_type().map(|(_, element)| element),
        _ => None,
    };
    let Some(difference) = element.and_then(|element| cpp::mismatch(element, wanted)) else {
        return Ok(());
    };
    let message = format!("argument {} of `{}` has the wrong type", index + 1, kernel.name());
    Err(Error::new(ErrorKind::ArgumentMismatch, message)
        .note(difference)
        .note(kernel.underline(index)))
}

#[cold]
fn out_of_reach(
    kernel: &KernelInfo,
    index: usize,
    buffer: &BufferArg<'_>,
    context: &Context,
) -> Error {
    buffer.region.unreachable(context, &format!("argument {} of `{}`", index + 1, kernel.name()))
}

/// The usual ways to fit, which are quick to see.
#[inline(always)]
fn is_exact(given: &ArgKind<'_>, parameter: &ParameterInfo) -> bool {
    use ParameterKind::*;
    let (kind, size) = (parameter.kind(), parameter.size());
    match *given {
        ArgKind::Buffer(buffer) => {
            size == 8 && (kind == Pointer(buffer.element.scalar) || kind == IntegerOrPointer)
        }
        ArgKind::Scalar(scalar, bytes) => {
            bytes.len() == size && kind == if scalar.is_float() { Float(scalar) } else { Integer }
        }
        ArgKind::Bytes(bytes, _) => bytes.len() == size && !matches!(kind, Float(_)),
        _ => false,
    }
}

#[inline(never)]
fn fits(given: &ArgKind<'_>, parameter: &ParameterInfo) -> bool {
    use ParameterKind::*;
    let size = parameter.size();
    match (given, parameter.kind()) {
        (ArgKind::Buffer(_), Integer | Float(_)) => false,
        (ArgKind::Buffer(buffer), Pointer(Some(pointee))) => {
            size == 8 && is_read_as(buffer.element, pointee)
        }
        (ArgKind::Buffer(_), _) => size == 8,

        (&ArgKind::Scalar(scalar, bytes), kind) => {
            bytes.len() == size
                && match kind {
                    Float(float) => scalar == float,
                    Integer | IntegerOrPointer | Pointer(_) => !scalar.is_float(),
                    _ => true,
                }
        }

        (ArgKind::Size { .. }, Float(_) | Pointer(_)) => false,
        (ArgKind::Size { .. }, Bytes) => size == 8,
        (&ArgKind::Size { is_signed, bytes }, _) => holds(parameter, value_of(is_signed, bytes)),

        (ArgKind::Bytes(_, Some(value)), Float(float)) if value.is_misread_as(float) => false,
        (ArgKind::Bytes(bytes, _), _) => bytes.len() == size,
        (&ArgKind::Struct { value, .. }, _) => struct_fits(value, parameter),
    }
}

#[inline(never)]
fn struct_fits(value: &dyn StructArg, parameter: &ParameterInfo) -> bool {
    let agree =
        |((ours, element), (theirs, wanted)): ((&str, Element), (&str, Option<ScalarType>))| {
            ours == theirs && wanted.is_none_or(|wanted| is_read_as(element, wanted))
        };
    value.bytes().len() == parameter.size()
        && value.cpp_type().zip(parameter.cudrive_template()).is_none_or(agree)
}

#[inline]
fn is_read_as(element: Element, wanted: ScalarType) -> bool {
    element.scalar.map_or_else(|| !element.is_misread_as(wanted), |it| it.is_alike(wanted))
}

#[inline]
fn value_of(is_signed: bool, bytes: &[u8]) -> i128 {
    let bits: u64 = bytemuck::pod_read_unaligned(bytes);
    if is_signed { (bits as i64).into() } else { bits.into() }
}

/// PTX integers carry no sign, so unless C++ tells, N bits take anything from -2^(N-1) to 2^N - 1.
#[inline]
fn holds(parameter: &ParameterInfo, value: i128) -> bool {
    use ScalarType::*;
    let size @ (1 | 2 | 4 | 8) = parameter.size() else { return false };
    let half = 1 << (8 * size - 1);
    let range = match parameter.integer_type() {
        Some(Bool) => 0..2,
        Some(I8 | I16 | I32 | I64) => -half..half,
        Some(_) => 0..2 * half,
        None => -half..2 * half,
    };
    range.contains(&value)
}

#[cold]
fn wrong_count(kernel: &KernelInfo, given: usize) -> Error {
    let wanted = kernel.parameters().len();
    let (plural, verb) =
        (if wanted == 1 { "" } else { "s" }, if given == 1 { "was" } else { "were" });
    let message =
        format!("`{}` takes {wanted} argument{plural}, and {given} {verb} given", kernel.name());
    let error = Error::new(ErrorKind::ArgumentMismatch, message);
    match kernel.parameters().get(given) {
        Some(missing) => error
            .note(format!("argument {}, of type `{missing}`, is missing", given + 1))
            .note(kernel.underline(given)),
        None => error.note(kernel.to_string()),
    }
}

#[cold]
fn wrong_type(kernel: &KernelInfo, index: usize, given: &ArgKind<'_>) -> Error {
    let parameter = &kernel.parameters()[index];
    let (size, kind) = (parameter.size(), parameter.kind());
    let takes = match (kind, given) {
        (ParameterKind::Bytes, _) | (_, ArgKind::Bytes(..)) => {
            format!("`{parameter}` ({size} bytes)")
        }
        _ => format!("`{parameter}`"),
    };
    let mut problem = "has the wrong type";
    let found = match *given {
        ArgKind::Buffer(buffer) if matches!(kind, ParameterKind::Pointer(_)) => {
            format!("the buffer holds {}", buffer.element.name())
        }
        ArgKind::Buffer(buffer) => format!("a buffer of {} was given", buffer.element.name()),
        ArgKind::Scalar(scalar, _) => format!("a value of type {scalar} was given"),
        ArgKind::Size { is_signed, bytes } => {
            if !matches!(
                kind,
                ParameterKind::Float(_) | ParameterKind::Pointer(_) | ParameterKind::Bytes
            ) {
                problem = "is out of range";
            }
            format!("the integer {} was given", value_of(is_signed, bytes))
        }
        ArgKind::Bytes(bytes, Some(value)) => {
            format!("{} ({} bytes) was given", value.name(), bytes.len())
        }
        ArgKind::Bytes([_], None) => "1 byte was given".into(),
        ArgKind::Bytes(bytes, None) => format!("{} bytes were given", bytes.len()),
        ArgKind::Struct { value, .. } => {
            let (template, element) =
                value.cpp_type().map_or(("struct", "?"), |(a, b)| (a, b.name()));
            format!("a `{template}` of {element} ({} bytes) was given", value.bytes().len())
        }
    };
    let message = format!("argument {} of `{}` {problem}", index + 1, kernel.name());
    Error::new(ErrorKind::ArgumentMismatch, message)
        .note(format!("the kernel takes {takes}, and {found}"))
        .note(kernel.underline(index))
}
