//! Compares a Rust type with a C++ struct. The functions are `const`, so that generated code can run them
//! while it is compiled, and a launch can run the same ones later.
//!
//! Each number in the struct must have a number of its type at its offset in the Rust type, however the two
//! group them, and a name that both use must be at one offset. Rust may have fields where C++ has padding, since a
//! `Pod` must.

use super::layout::{Field, Layout, Shape};
use super::text::Text;
use crate::ScalarType;
use crate::program::{Member, MemberType};

/// A C++ struct, as its compiler laid it out.
#[derive(Debug)]
pub struct CppStruct<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its size in bytes.
    pub size: usize,
    /// Its members, at every depth.
    pub members: &'a [Member<&'a str>],
}

/// Numbers of one type that follow each other in a Rust type.
struct Run {
    scalar: ScalarType,
    bytes: usize,
    /// The innermost field that they are in.
    field: &'static str,
}

impl CppStruct<'_> {
    /// # Panics
    /// Unless `rust` matches. In a constant, that is an error of the compiler's.
    #[track_caller]
    pub const fn assert_matches(&self, rust: &Layout) {
        if let Some(difference) = self.difference(rust) {
            panic!("{}", difference.as_str());
        }
    }

    pub(super) const fn difference(&self, rust: &Layout) -> Option<Text> {
        let mut index = 0;
        while index < self.members.len() {
            let member = &self.members[index];
            if let Some((name, offset)) = self.misplaced(rust, member) {
                let text = self
                    .heading(rust)
                    .words(&["`", member.path, "` is at offset "])
                    .number(member.offset);
                return Some(
                    text.words(&[" in C++, and `", name, "` is at offset "])
                        .number(offset)
                        .words(&[" in Rust"]),
                );
            }
            if let Some(difference) = self.difference_in_type(rust, member) {
                return Some(difference);
            }
            index += 1;
        }
        if rust.size == self.size {
            return None;
        }
        let text = self.heading(rust).words(&["it has "]).number(rust.size);
        Some(text.words(&[" bytes, and the struct has "]).number(self.size))
    }

    /// The name and the offset of a Rust field that is called as `member` is, and lies elsewhere. Two fields of
    /// one type that have changed places differ in nothing else.
    const fn misplaced(
        &self,
        rust: &Layout,
        member: &Member<&str>,
    ) -> Option<(&'static str, usize)> {
        let (name, offset) = match namesake(rust, member) {
            Some((name, offset)) if offset != member.offset => (name, offset),
            _ => return None,
        };
        // The field may stand for another member: `n` beside `N`, or one that hides a base class's.
        let mut others = self.members;
        while let [other, rest @ ..] = others {
            if other.offset == offset
                && matches!(without_name(other.path.as_bytes(), member.path.as_bytes()), Some([]))
            {
                return None;
            }
            others = rest;
        }
        Some((name, offset))
    }

    const fn difference_in_type(&self, rust: &Layout, member: &Member<&str>) -> Option<Text> {
        if matches!(member.ty, MemberType::Byte) {
            return None;
        }
        let (mut offset, end) = (member.offset, member.offset + member.count * member.ty.size());
        while offset < end {
            let found = run_at(rust, offset, "");
            if let Some(run) = &found
                && accepts(member.ty, run.scalar)
            {
                offset += run.bytes;
                continue;
            }
            let text = self.heading(rust).words(&["at offset "]).number(offset);
            let text = text.words(&[
                ", C++ has `",
                member.path,
                "` (",
                describe(member.ty),
                "), and Rust has ",
            ]);
            return Some(match found {
                Some(Run { scalar, field, .. }) if field.is_empty() => text.words(&[scalar.name()]),
                Some(Run { scalar, field, .. }) => {
                    text.words(&["`", field, "` (", scalar.name(), ")"])
                }
                None => text.words(&["no field that starts there"]),
            });
        }
        None
    }

    const fn heading(&self, rust: &Layout) -> Text {
        let text = match rust.shape {
            Shape::Scalar(scalar) => Text::new().words(&["the Rust type `", scalar.name(), "`"]),
            Shape::Array(..) => Text::new().words(&["a Rust array"]),
            Shape::Struct(name, _) => Text::new().words(&["the Rust type `", name, "`"]),
        };
        text.words(&[" does not match the C++ struct `", self.name, "`: "])
    }
}

const fn accepts(wanted: MemberType, given: ScalarType) -> bool {
    match wanted {
        // A `Pod` cannot hold a `bool`.
        MemberType::Scalar(ScalarType::Bool) => matches!(given, ScalarType::Bool | ScalarType::U8),
        MemberType::Scalar(scalar) => scalar as u8 == given as u8,
        MemberType::Integer(_) | MemberType::Pointer => {
            !given.is_float() && given.size() == wanted.size()
        }
        MemberType::Byte => true,
    }
}

const fn describe(ty: MemberType) -> &'static str {
    match ty {
        MemberType::Scalar(scalar) => scalar.name(),
        MemberType::Integer(1) => "i8 or u8",
        MemberType::Integer(2) => "i16 or u16",
        MemberType::Integer(4) => "i32 or u32",
        MemberType::Integer(_) => "i64 or u64",
        MemberType::Pointer => "a pointer, so u64",
        MemberType::Byte => "anything",
    }
}

/// The numbers that start at `offset`, if one does.
const fn run_at(layout: &Layout, offset: usize, field: &'static str) -> Option<Run> {
    if offset >= layout.size {
        return None;
    }
    match layout.shape {
        Shape::Scalar(scalar) if offset == 0 => Some(Run { scalar, bytes: layout.size, field }),
        Shape::Scalar(_) => None,
        Shape::Array(element, _) => match run_at(element, offset % element.size, field) {
            Some(run) if run.bytes == element.size => {
                Some(Run { bytes: layout.size - offset, ..run })
            }
            other => other,
        },
        Shape::Struct(_, mut fields) => {
            while let [field, rest @ ..] = fields {
                if field.contains(offset) {
                    return run_at(field.layout, offset - field.offset, field.name);
                }
                fields = rest;
            }
            None
        }
    }
}

/// The name and the offset of the Rust field that the whole of the member's path leads to.
const fn namesake(mut layout: &Layout, member: &Member<&str>) -> Option<(&'static str, usize)> {
    let (mut path, mut start) = (member.path.as_bytes(), 0);
    while let Some(within) = member.offset.checked_sub(start) {
        match layout.shape {
            Shape::Array(element, _) if within < layout.size => {
                (layout, start) = (element, start + within / element.size * element.size);
            }
            Shape::Struct(_, fields) => match field_named(fields, path, within) {
                Some((field, [])) => return Some((field.name, start + field.offset)),
                Some((field, rest)) => {
                    (layout, path, start) = (field.layout, rest, start + field.offset);
                }
                None => break,
            },
            _ => break,
        }
    }
    None
}

/// The field that `path` starts with, and the path within it. Of several, it is the one at `offset`.
const fn field_named<'a>(
    mut fields: &'static [Field],
    path: &'a [u8],
    offset: usize,
) -> Option<(&'static Field, &'a [u8])> {
    let mut found = None;
    while let [field, others @ ..] = fields {
        if let Some(mut rest @ ([] | [b'.' | b'[', ..])) = without_name(path, field.name.as_bytes())
        {
            while let [first, after @ ..] = rest {
                rest = after;
                if *first == b'.' {
                    break;
                }
            }
            found = Some((field, rest));
            if field.contains(offset) {
                break;
            }
        }
        fields = others;
    }
    found
}

/// What follows `name` at the start of `path`. Case and underscores do not count, but for a leading one, which
/// marks padding in Rust.
const fn without_name<'a>(mut path: &'a [u8], mut name: &[u8]) -> Option<&'a [u8]> {
    if matches!(path, [b'_', ..]) != matches!(name, [b'_', ..]) {
        return None;
    }
    loop {
        (path, name) = match (path, name) {
            ([b'_', path @ ..], _) => (path, name),
            (_, [b'_', name @ ..]) => (path, name),
            (_, []) => return Some(path),
            ([a, path @ ..], [b, name @ ..]) if a.eq_ignore_ascii_case(b) => (path, name),
            _ => return None,
        };
    }
}
