//! Constants that a source's host code fills. That code never runs, so a kernel would read them as zeros.
//!
//! Their names go into the PTX as comments, and so last through a file.

use std::collections::HashSet;

use cudrive_ptx::{Module, Space};

use super::cpp;

const START: &str = "// cudrive v1 filled by the host: ";

/// Notes the unqualified names that the host code copies to.
pub(crate) fn append<'a>(names: impl Iterator<Item = &'a str>, ptx: &mut String) {
    // ptxas takes only ASCII, even in a comment.
    names.filter(|name| name.is_ascii()).for_each(|name| ptx.extend(["\n", START, name, "\n"]));
}

/// The symbols of those that have no value of their own.
pub(super) fn of(module: &Module) -> HashSet<&str> {
    let names: HashSet<_> = module.text.lines().filter_map(|it| it.strip_prefix(START)).collect();
    let blank =
        module.variables.iter().filter(|it| it.space == Space::Const && it.initializer.is_none());
    let is_named = |symbol: &&str| {
        !names.is_empty()
            && cpp::demangle(symbol).0.rsplit("::").next().is_some_and(|it| names.contains(it))
    };
    blank.map(|it| &module[it.name]).filter(is_named).collect()
}

/// Those that a kernel reaches, sorted.
pub(super) fn among(constants: &HashSet<&str>, reached: &HashSet<&str>) -> Vec<String> {
    let mut symbols = Vec::from_iter(constants.intersection(reached).map(|&it| it.to_owned()));
    symbols.sort_unstable();
    symbols
}
