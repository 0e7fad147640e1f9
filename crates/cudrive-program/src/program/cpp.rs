//! C++ names: from mangled symbols to names and parameter types as people write them.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// The longest symbol, and the longest name, that is worked on. Substitutions let a short symbol
/// stand for a name of exponential length.
const MAX_LENGTH: usize = 1 << 15;

/// The C++ name of a symbol and, for a function, its parameters' types. A symbol that is not
/// mangled, or that cannot be read, is its own name.
pub(super) fn demangle(symbol: &str) -> (String, Option<Vec<String>>) {
    let Some(text) = demangle_in_full(symbol) else { return (symbol.to_owned(), None) };
    let (name, list) = split_signature(&text);
    (name.to_owned(), list.filter(|_| !expands_pattern(symbol)).and_then(types))
}

/// The message, with each mangled symbol that stands between backticks spelt as in C++.
pub fn demangle_quoted(message: &str) -> String {
    let parts =
        message.split('`').map(|part| demangle_in_full(part).unwrap_or_else(|| part.to_owned()));
    parts.collect::<Vec<_>>().join("`")
}

/// A demangled name as the source spells it, without what the compiler adds to make it private to its file. `None`
/// if the item belongs to one of CUDA's libraries or to cudrive, whose headers bring kernels and variables with them.
pub fn name_in_source(name: &str) -> Option<String> {
    const LIBRARIES: [&str; 6] =
        ["cub::", "cuda::", "cudrive::", "std::", "thrust::", "cooperative_groups::"];
    let private = name.strip_prefix("_INTERNAL_").and_then(|rest| rest.split_once("::"));
    let name = private.map_or(name, |(_, name)| name).replace("(anonymous namespace)::", "");
    (!LIBRARIES.iter().any(|library| name.starts_with(library))).then_some(name)
}

/// Whether the symbol may expand a pack through a pattern, as `T*...` does. The demangler applies
/// the pattern to the last type alone, so that `long*, float*` would read `long, float*`.
fn expands_pattern(symbol: &str) -> bool {
    symbol.split("Dp").skip(1).any(|rest| {
        rest.starts_with(|c: char| c.is_ascii_digit() || (c.is_ascii_uppercase() && c != 'T'))
    })
}

/// The parameter types of `k`, from the symbol of a function `X<decltype(k)>`.
pub(super) fn probed_types(symbol: &str) -> Option<Vec<String>> {
    let text = demangle_in_full(symbol)?;
    let function_type = split_signature(&text).0.strip_suffix('>')?;
    types(split_signature(function_type).1?)
}

fn demangle_in_full(symbol: &str) -> Option<String> {
    // Without this test, `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") || symbol.len() > MAX_LENGTH {
        return None;
    }
    let options = DemangleOptions::new().no_return_type().hide_expression_literal_types();
    let mut text = Bounded(String::new());
    Symbol::new(symbol).ok()?.structured_demangle(&mut text, &options).ok()?;
    Some(normalize_spelling(&text.0))
}

/// A string that refuses to grow past [`MAX_LENGTH`].
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_LENGTH {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

/// Writes `float const*` as `const float*` and `> >` as `>>`, and drops `[abi:...]` tags.
pub(super) fn normalize_spelling(text: &str) -> String {
    let mut tidied = String::with_capacity(text.len());
    // Where the type being copied starts, and where those that enclose it do.
    let (mut start, mut enclosing) = (0, Vec::new());
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        if let Some(tag) = rest.strip_prefix("[abi:") {
            rest = tag.split_once(']').map_or("", |(_, after)| after);
            continue;
        }
        let qualifies_base = tidied.len() > start && !tidied.ends_with(['*', '&', ')']);
        if qualifies_base && let Some(qualifier) = leading_qualifier(rest) {
            tidied.insert_str(start, &format!("{qualifier} "));
            start += qualifier.len() + 1;
            rest = &rest[1 + qualifier.len()..];
            continue;
        }
        rest = &rest[next.len_utf8()..];
        if next == ' ' && rest.starts_with('>') {
            continue;
        }
        tidied.push(next);
        match next {
            '<' | '(' => enclosing.push(std::mem::replace(&mut start, tidied.len())),
            '>' | ')' => start = enclosing.pop().unwrap_or(0),
            ',' => start = tidied.len(),
            ' ' if start + 1 == tidied.len() => start += 1,
            _ => {}
        }
    }
    tidied
}

/// The `const` or `volatile` that follows a blank at the start of `text`.
fn leading_qualifier(text: &str) -> Option<&'static str> {
    let text = text.strip_prefix(' ')?;
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_next = |word| text.strip_prefix(word).is_some_and(|after| !after.starts_with(in_name));
    ["const", "volatile"].into_iter().find(|word| is_next(*word))
}

/// Splits `name(list)` into the name and the list. Other text is all name.
pub(super) fn split_signature(text: &str) -> (&str, Option<&str>) {
    match before_group(text, '(', ')') {
        Some(name) => (name, Some(&text[name.len() + 1..text.len() - 1])),
        None => (text, None),
    }
}

/// What stands before the bracketed group that `text` ends with.
pub(super) fn before_group(text: &str, open: char, close: char) -> Option<&str> {
    let mut depth = 1;
    let start = text.strip_suffix(close)?.rfind(|c| {
        depth += i32::from(c == close) - i32::from(c == open);
        depth == 0
    })?;
    Some(&text[..start])
}

/// The types in a parameter list, or `None` if a pack was left unexpanded in it.
pub(super) fn types(list: &str) -> Option<Vec<String>> {
    if list.contains("...") {
        return None;
    }
    let (mut brackets, mut angles) = (0, 0);
    let types = list.split(|c| {
        match c {
            '(' | '[' | '{' => brackets += 1,
            ')' | ']' | '}' => brackets -= 1,
            // Inside other brackets these may be comparisons.
            '<' if brackets == 0 => angles += 1,
            '>' if brackets == 0 => angles -= 1,
            _ => {}
        }
        c == ',' && brackets == 0 && angles == 0
    });
    Some(types.map(str::trim).filter(|ty| !ty.is_empty()).map(str::to_owned).collect())
}
