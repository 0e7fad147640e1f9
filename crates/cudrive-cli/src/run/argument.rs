//! The words after FILE: the kernel's name, buffers and scalars.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::scalar::{self, Scalar};
use crate::array::{Array, Layout, TYPE_NAMES, npy, parse_type};
use crate::failure::{Failure, Result};
use crate::output::{self, Target};

pub const ARGUMENT_HELP: &str = "\
Arguments:
  xs.npy                   an input buffer
  bf16:xs.npy              the same, rounded from f32 to bf16, which NumPy lacks
  iota:f32:1024            an input buffer of 0, 1, 2, ...
  rand:f32:32x32           an input buffer of seeded random values
  out:f32:50x50=c.npy      a zeroed buffer, saved after the launch, or printed without =FILE
  inout:v.npy=w.npy        starts as v.npy (or iota:..., rand:...), saved or printed likewise
  1024  -5  2.5            a scalar, converted to the parameter's type if it fits
  i32:1024  u64:0          a scalar of a stated type; u64:0 is also a null pointer
  bytes:09ff00             a struct's bytes
Types: i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64

Example:
  cudrive run vec_add.cu iota:f32:1024 rand:f32:1024 out:f32:1024=sums.npy 1024";

pub enum Argument {
    Buffer(InitialContents, Role),
    Typed(Scalar),
    /// A number whose type is up to the parameter.
    Number(String),
}

/// What a buffer holds before the launch.
pub enum InitialContents {
    File(PathBuf),
    Bf16File(PathBuf),
    Zeros(Layout),
    Iota(Layout),
    Random(Layout),
}

pub enum Role {
    Input,
    Printed,
    Saved(Target),
}

/// Puts a blank before each negative number after `run`, so that it is not taken for an option.
/// The parser's own rule misses some, such as `-1e-3` and `-inf`.
pub fn escape_negative_numbers(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words: Vec<_> = words.collect();
    if words.get(1).is_some_and(|command| command == "run") {
        for word in &mut words {
            if let Some(number) =
                word.to_str().filter(|it| it.starts_with('-') && scalar::is_number(it))
            {
                *word = format!(" {number}").into();
            }
        }
    }
    words
}

/// Whether the first word after FILE is a kernel's name, and so not an argument.
pub fn is_kernel_name(word: &str) -> bool {
    let name = word.split('<').next().unwrap_or(word).replace("::", "");
    !name.contains([':', '.', '/', '\\'])
        && name.starts_with(|first: char| first.is_alphabetic() || "_$(%".contains(first))
        && !scalar::is_number(word)
}

/// Parses each word, and checks that no output would overwrite `program` or another output.
pub fn parse_all(words: &[String], program: &Path) -> Result<Vec<Argument>> {
    let mut arguments: Vec<Argument> = Vec::new();
    for (word, position) in words.iter().zip(1..) {
        let place =
            |failure: Failure| failure.note(format!("in argument {position}, `{}`", word.trim()));
        let argument = Argument::parse(word).map_err(place)?;
        if let Some(target) = argument.target() {
            output::check_is_not_input(target, program).map_err(place)?;
            if arguments
                .iter()
                .filter_map(Argument::target)
                .any(|other| other.collides_with(target))
            {
                return Err(place(failure!(
                    "two outputs would be saved as {}",
                    target.path().display()
                )));
            }
            if target.path().extension().is_some_and(|it| !it.eq_ignore_ascii_case("npy")) {
                say!(
                    "warning: {} will be in NumPy's .npy format, whatever its name; \
                     for text, leave out =FILE, and add --json to get every value",
                    target.path().display()
                );
            }
        }
        arguments.push(argument);
    }
    Ok(arguments)
}

impl Argument {
    pub fn parse(word: &str) -> Result<Self> {
        let (prefix, rest) = word.split_once(':').unwrap_or_default();
        if let Some(element) = parse_type(prefix).filter(|_| !is_bf16_file(word)) {
            return Scalar::of_type(element, rest).map(Self::Typed);
        }
        match prefix {
            "bytes" => Scalar::from_hex(rest).map(Self::Typed),
            "out" | "inout" => {
                let (start, file) = split_output(rest);
                let start = if prefix == "out" {
                    InitialContents::Zeros(layout(start)?)
                } else {
                    InitialContents::parse(start)?
                };
                let role = match file {
                    None => Role::Printed,
                    Some("") => return Err(failure!("a file's name must follow `=`")),
                    Some(file) => Role::Saved(output::check(file.as_ref())?),
                };
                Ok(Self::Buffer(start, role))
            }
            _ if scalar::is_number(word.trim()) => Ok(Self::Number(word.trim().into())),
            _ => Ok(Self::Buffer(InitialContents::parse(word)?, Role::Input)),
        }
    }

    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Buffer(_, Role::Saved(target)) => Some(target),
            _ => None,
        }
    }
}

fn is_bf16_file(text: &str) -> bool {
    text.starts_with("bf16:") && text.ends_with(".npy")
}

/// Splits `START=FILE`. Either path may itself hold `=`, as in `n=8/xs.npy`.
fn split_output(text: &str) -> (&str, Option<&str>) {
    let is_file = |path: &str| Path::new(path).is_file();
    let mut signs = text.match_indices('=').map(|(at, _)| at);
    let after_file = signs.clone().find(|&at| is_file(&text[..at]));
    match after_file.or_else(|| signs.next().filter(|_| !is_file(text))) {
        Some(at) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

impl InitialContents {
    fn parse(text: &str) -> Result<Self> {
        match text.split_once(':') {
            Some(("iota", rest)) => layout(rest).map(Self::Iota),
            Some(("rand", rest)) => layout(rest).map(Self::Random),
            Some((_, path)) if is_bf16_file(text) => Ok(Self::Bf16File(path.into())),
            _ if text.ends_with(".npy") || Path::new(text).exists() => Ok(Self::File(text.into())),
            _ => Err(failure!("`{text}` is not a number, a file or a kind of buffer")
                .note("write it like 1024, f32:2.5, xs.npy, iota:f32:1024 or out:f32:1024=ys.npy")),
        }
    }

    pub fn make(&self, seed: u64) -> Result<Array> {
        match self {
            Self::File(path) => npy::read(path),
            Self::Bf16File(path) => npy::read_as_bf16(path),
            Self::Zeros(layout) => Array::zeros(layout.clone()),
            Self::Iota(layout) => Array::iota(layout.clone()),
            Self::Random(layout) => Array::random(layout.clone(), seed),
        }
    }
}

/// Reads `f32:50x50`.
fn layout(text: &str) -> Result<Layout> {
    let Some((name, shape)) = text.split_once(':') else {
        return Err(failure!(
            "`{text}` is not a type and a shape: write it like f32:1024 or f32:32x32"
        ));
    };
    let element = parse_type(name)
        .ok_or_else(|| failure!("`{name}` is not a type: they are {TYPE_NAMES}"))?;
    let sides: Result<Vec<usize>, _> = shape.split(['x', 'X', '×']).map(str::parse).collect();
    match sides {
        Ok(sides) if sides.len() <= npy::MAX_AXES => Layout::new(element, sides),
        Err(cause) if *cause.kind() == std::num::IntErrorKind::PosOverflow => {
            Err(failure!("the shape {shape} is too large: its size overflows"))
        }
        _ => Err(failure!("`{shape}` is not a shape: write it like 1024 or 32x32")),
    }
}
