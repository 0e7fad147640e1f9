//! [`Declarations`] as comments, which follow those of [`signatures`](super::signatures).
//!
//! ```text
//! // cudrive v1 struct #0: 24 {f32 dt@0, i32 n@4, f32[4] weights@8} Params
//! // cudrive v1 kernel step: #0 params, &f32 xs, *f32x4 out, size n
//! // cudrive v1 variable gain: f32
//! ```
//!
//! `&` marks a pointer to `const`, and `*` any other. A line of another version, or one that cannot be read, is passed
//! over. What it describes is then checked by its size alone.

use std::collections::HashMap;
use std::sync::Arc;

use super::contents::Contents;
use super::declared::{
    Declarations, Declared, DeclaredParameter, Member, MemberType, Mutability, StructLayout,
};
use crate::ScalarType::{self, *};

const START: &str = "// cudrive v1 ";
const SCALARS: [ScalarType; 13] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64];
const MARKS: [(&str, Mutability); 2] = [("&", Mutability::Const), ("*", Mutability::Mut)];

pub(super) fn write(declarations: &Declarations) -> String {
    let mut structs = Vec::new();
    let mut uses = Vec::new();
    for (symbol, parameters) in &declarations.kernels {
        let parameters = parameters.iter().map(|DeclaredParameter { name, pointer, ty }| {
            let mark = MARKS.iter().find(|(_, it)| Some(*it) == *pointer).map_or("", |it| it.0);
            format!("{mark}{} {name}", word_for(ty, &mut structs)).trim_end().to_owned()
        });
        uses.push(format!("kernel {symbol}: {}", Vec::from_iter(parameters).join(", ")));
    }
    for (symbol, declared) in &declarations.variables {
        uses.push(format!("variable {symbol}: {}", word_for(declared, &mut structs)));
    }
    let structs = structs.iter().enumerate().map(|(number, layout)| {
        let members = Vec::from_iter(layout.members.iter().map(write_member)).join(", ");
        format!("struct #{number}: {} {{{members}}} {}", layout.size, layout.name)
    });
    let line =
        |text: String| format!("{START}{}\n", text.trim_end().replace(char::is_control, "?"));
    structs.chain(uses).map(line).collect()
}

/// A struct is added to `structs`, and goes by its number there.
fn word_for<'a>(declared: &'a Declared, structs: &mut Vec<&'a Arc<StructLayout>>) -> String {
    match declared {
        Declared::Unknown | Declared::Other => "other".into(),
        Declared::Scalar(scalar) => scalar.to_string(),
        Declared::Vector(component, count) => format!("{component}x{count}"),
        Declared::Integer(size) => format!("int{size}"),
        Declared::Size => "size".into(),
        Declared::Texture => "texture".into(),
        Declared::Surface => "surface".into(),
        Declared::Struct(layout) => {
            let known = structs.iter().position(|other| Arc::ptr_eq(other, layout));
            structs.extend(known.is_none().then_some(layout));
            format!("#{}", known.unwrap_or(structs.len() - 1))
        }
    }
}

fn write_member(Member { path, offset, ty, count }: &Member<String>) -> String {
    let ty = match ty {
        MemberType::Scalar(scalar) => scalar.to_string(),
        MemberType::Integer(size) => format!("int{size}"),
        MemberType::Pointer => "pointer".into(),
        MemberType::Byte => "byte".into(),
    };
    let count = if *count == 1 { String::new() } else { format!("[{count}]") };
    format!("{ty}{count} {path}@{offset}")
}

/// Gives kernels and variables what the comments in `text` say of them.
pub(super) fn apply(text: &str, contents: &mut Contents) {
    let (mut structs, mut kernels, mut variables) =
        (HashMap::new(), HashMap::new(), HashMap::new());
    for line in text.lines().filter_map(|line| line.strip_prefix(START)) {
        let Some((kind, rest)) = line.split_once(' ') else { continue };
        let Some((key, value)) = rest.split_once(':') else { continue };
        let value = value.trim();
        match kind {
            "struct" => structs.extend(read_struct(value).map(|layout| (key, Arc::new(layout)))),
            "kernel" => drop(kernels.insert(key, value)),
            "variable" => drop(variables.insert(key, value)),
            _ => {}
        }
    }
    let declared = |word: &str| match word {
        "size" => Declared::Size,
        "texture" => Declared::Texture,
        "surface" => Declared::Surface,
        _ => (structs.get(word).cloned().map(Declared::Struct))
            .or(scalar_named(word).map(Declared::Scalar))
            .or(integer_named(word).map(Declared::Integer))
            .or(vector_named(word))
            .unwrap_or(Declared::Other),
    };
    for kernel in &mut contents.kernels {
        let Some(list) = kernels.get(kernel.symbol()) else { continue };
        let parameters = list.split_terminator(", ").map(|parameter| {
            let (word, name) = parameter.split_once(' ').unwrap_or((parameter, ""));
            let marked = MARKS.iter().find_map(|&(mark, it)| Some((it, word.strip_prefix(mark)?)));
            let (pointer, word) = marked.map_or((None, word), |(it, word)| (Some(it), word));
            DeclaredParameter { name: name.into(), pointer, ty: declared(word) }
        });
        kernel.apply_declarations(parameters.collect());
    }
    for variable in &mut contents.variables {
        variable.declared =
            variables.get(variable.symbol()).map_or(Declared::Unknown, |it| declared(it));
    }
}

fn scalar_named(name: &str) -> Option<ScalarType> {
    SCALARS.into_iter().find(|scalar| scalar.name() == name)
}

/// The size of `int4` and its kind.
fn integer_named(name: &str) -> Option<usize> {
    name.strip_prefix("int")?.parse().ok().filter(|size| matches!(size, 1 | 2 | 4 | 8))
}

fn vector_named(name: &str) -> Option<Declared> {
    let (component, count) = name.split_once('x')?;
    let count = count.parse().ok().filter(|count| (1..=4).contains(count))?;
    Some(Declared::Vector(scalar_named(component)?, count))
}

fn read_struct(text: &str) -> Option<StructLayout> {
    let (size, rest) = text.split_once(" {")?;
    let (members, name) = rest.split_once('}')?;
    let size = size.parse().ok()?;
    let members = members.split_terminator(", ").map(|member| read_member(member, size));
    Some(StructLayout::new(name.trim(), size, members.collect::<Option<_>>()?))
}

fn read_member(text: &str, struct_size: usize) -> Option<Member<String>> {
    let (ty, place) = text.split_once(' ')?;
    let (path, offset) = place.rsplit_once('@')?;
    let (ty, count) = ty.strip_suffix(']').and_then(|ty| ty.split_once('[')).unwrap_or((ty, "1"));
    let ty = match (ty, integer_named(ty)) {
        ("pointer", _) => MemberType::Pointer,
        ("byte", _) => MemberType::Byte,
        (_, Some(size)) => MemberType::Integer(size),
        _ => MemberType::Scalar(scalar_named(ty)?),
    };
    let (offset, count) = (offset.parse().ok()?, count.parse().ok()?);
    let end = ty.size().checked_mul(count)?.checked_add(offset)?;
    (count > 0 && end <= struct_size).then(|| Member { path: path.into(), offset, ty, count })
}
