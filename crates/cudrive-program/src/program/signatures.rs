//! The C++ parameter types of `extern "C"` kernels, which their symbols do not spell.
//!
//! They are stored as comments at the end of the PTX, so that no line moves and other tools see nothing
//! new. A cubin has the same text after a NUL, past the end of its ELF data.

use std::collections::HashMap;

use super::contents::Contents;
use super::declared::Declarations;
use super::parameter_type::{ElementType, ParameterType};
use super::{cpp, declaration_comments};

/// What each of our comments starts with.
const ANY_START: &str = "// cudrive ";
/// What comes before `symbol(type, type)`.
const START: &str = "// cudrive signature: ";

/// The kernels in a compiler's PTX, which has not been parsed yet.
pub(crate) fn kernel_symbols(ptx: &str) -> impl Iterator<Item = &str> {
    let entries = ptx.lines().filter(|line| line.starts_with('.'));
    entries.filter_map(|line| line.split_once(".entry ")?.1.split(['(', ' ']).next())
}

/// The last identifier of a variable's C++ name, unless it is a library's.
pub(crate) fn identifier(symbol: &str) -> Option<String> {
    let name = cpp::name_in_source(&cpp::demangle(symbol).0)?;
    cpp::before_group(&name, '<', '>').unwrap_or(&name).rsplit("::").next().map(Into::into)
}

/// Whether any of these kernels, other than a library's, may take a struct or a pointer to one. `probes` is
/// as for [`append`].
pub(crate) fn takes_struct(symbols: &[&str], probes: &[(String, String)]) -> bool {
    let demangled = symbols.iter().map(|symbol| cpp::demangle(symbol));
    let mangled =
        demangled.filter(|(name, _)| cpp::name_in_source(name).is_some()).map(|(_, types)| types);
    let probed = probes.iter().map(|(_, probe)| cpp::probed_types(probe));
    let mut types = mangled.chain(probed).flatten().flatten();
    types.any(|ty| ParameterType::of(&ty).element == ElementType::Named)
}

/// Adds the comments, and those of `declarations`, to a compiler's output. `probes` has the symbol of each kernel `k`, with
/// the lowered name of `X<decltype(k)>`.
pub(crate) fn append(
    probes: &[(String, String)],
    declarations: &Declarations,
    ptx: &mut String,
    cubin: Option<&mut Vec<u8>>,
) {
    let comment = |(symbol, probe): &(String, String)| {
        Some(format!("{START}{symbol}({})\n", cpp::probed_types(probe)?.join(", ")))
    };
    let comments = String::from_iter(probes.iter().filter_map(comment))
        + &declaration_comments::write(declarations);
    // ptxas takes only ASCII, even in a comment.
    let comments = comments.replace(|c: char| !c.is_ascii(), "_");
    if comments.is_empty() {
        return;
    }
    ptx.extend(["\n", &comments]);
    if let Some(cubin) = cubin {
        cubin.push(0);
        cubin.extend(comments.bytes());
    }
}

/// A cubin's ELF data, and the comments after it.
pub(super) fn split_cubin(bytes: &[u8]) -> (&[u8], &str) {
    let split = bytes.iter().rposition(|&byte| byte == 0).and_then(|end| {
        let comments = str::from_utf8(&bytes[end + 1..]).ok()?;
        comments.starts_with(ANY_START).then(|| (&bytes[..end], comments))
    });
    split.unwrap_or((bytes, ""))
}

/// Gives kernels the types in the comments of `text`, where those agree with their parameters.
pub(super) fn apply(text: &str, contents: &mut Contents) {
    let signatures = text.lines().filter_map(|line| line.strip_prefix(START));
    let lists: HashMap<_, _> = signatures.map(|it| cpp::split_signature(it.trim_end())).collect();
    for kernel in &mut contents.kernels {
        if let Some(types) = lists.get(kernel.symbol()).and_then(|&list| cpp::types(list?)) {
            kernel.apply_cpp_types(&types);
        }
    }
    declaration_comments::apply(text, contents);
}
