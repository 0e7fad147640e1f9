//! Constants that a source's host code fills. That code never runs, so a kernel would read them as zeros.
//!
//! Their names go into the PTX as comments, and so last through a file.

use std::collections::HashSet;

use cudrive_ptx::{Module, Space, Variable};

use super::cpp;

const START: &str = "// cudrive v1 filled by the host: ";

/// Notes the unqualified names that the host code copies to.
pub(crate) fn append<'a>(names: impl Iterator<Item = &'a str>, ptx: &mut String) {
    // ptxas takes only ASCII, even in a comment.
    names.filter(|name| name.is_ascii()).for_each(|name| ptx.extend(["\n", START, name, "\n"]));
}

/// The symbols of those that have no value of their own. A name that is no variable's is a parameter of a helper
/// function, which may fill any of them.
pub(super) fn of(module: &Module) -> HashSet<&str> {
    let names: HashSet<_> = module.text.lines().filter_map(|it| it.strip_prefix(START)).collect();
    if names.is_empty() {
        return HashSet::new();
    }
    let unqualified = |it: &Variable| {
        let name = cpp::demangle(&module[it.name]).0;
        name.split('<').next().and_then(|it| it.rsplit("::").next()).unwrap_or_default().to_owned()
    };
    let all: HashSet<_> = module.variables.iter().map(unqualified).collect();
    let fills_any = names.iter().any(|&it| !all.contains(it));
    let blank =
        module.variables.iter().filter(|it| it.space == Space::Const && it.initializer.is_none());
    blank
        .filter(|it| fills_any || names.contains(&*unqualified(it)))
        .map(|it| &module[it.name])
        .collect()
}

/// Those that a kernel reaches, sorted.
pub(super) fn among(constants: &HashSet<&str>, reached: &HashSet<&str>) -> Vec<String> {
    let mut symbols = Vec::from_iter(constants.intersection(reached).map(|&it| it.to_owned()));
    symbols.sort_unstable();
    symbols
}
