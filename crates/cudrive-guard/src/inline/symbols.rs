//! The module-scope names of a kernel's modules, as a linker would resolve them.

use std::sync::Arc;

use cudrive_ptx::{Constant, Function, InitialValue, Linkage, Module, Space, Variable};
use foldhash::HashMap;

/// How compilers name their string literals and their read-only tables.
const LITERALS: [&str; 10] = [
    "$str",
    "_$_str",
    "__unnamed_",
    "__const_$",
    "__cudart_",
    "printfFormat_",
    "printfPrefix_",
    "assertMessage_",
    "assertFile_",
    "assertFunc_",
];
/// The longest text that is kept of a literal.
const MAX_TEXT_BYTES: u64 = 1 << 16;

/// What a name stands for, and the index of its module.
#[derive(Clone, Copy)]
pub(super) enum Symbol<'a> {
    Function(usize, &'a Function),
    Variable(usize, &'a Variable),
}

impl Symbol<'_> {
    fn linkage(self) -> Linkage {
        match self {
            Self::Function(_, function) if function.body.is_none() => Linkage::Extern,
            Self::Function(_, function) => function.linkage,
            Self::Variable(_, variable) => variable.linkage,
        }
    }

    /// Of several with one name, the one with the greatest rank counts.
    fn rank(self) -> u8 {
        match self.linkage() {
            Linkage::Extern => 0,
            Linkage::Weak | Linkage::Common => 1,
            Linkage::Visible | Linkage::Internal => 2,
        }
    }
}

pub(super) struct Symbols<'a>(Vec<HashMap<&'a str, Symbol<'a>>>);

impl<'a> Symbols<'a> {
    pub fn of(modules: &'a [Arc<Module>]) -> Self {
        let of_module = |(index, module): (usize, &'a Arc<Module>)| {
            let mut names = HashMap::<&str, Symbol<'_>>::default();
            let functions =
                module.functions.iter().map(|it| (it.name, Symbol::Function(index, it)));
            let variables =
                module.variables.iter().map(|it| (it.name, Symbol::Variable(index, it)));
            for (name, symbol) in functions.chain(variables) {
                let known = names.entry(&module[name]).or_insert(symbol);
                if symbol.rank() > known.rank() {
                    *known = symbol;
                }
            }
            for alias in &module.aliases {
                names.extend(names.get(&module[alias.target]).map(|&it| (&module[alias.name], it)));
            }
            names
        };
        Self(modules.iter().enumerate().map(of_module).collect())
    }

    /// What the name means in that module.
    pub fn find(&self, module: usize, name: &str) -> Option<Symbol<'a>> {
        let own = *self.0[module].get(name)?;
        let all = self.0.iter().rev().filter_map(|names| names.get(name).copied());
        let shared = all.filter(|it| it.linkage() != Linkage::Internal).max_by_key(|it| it.rank());
        Some(shared.filter(|_| own.rank() < 2).unwrap_or(own))
    }

    pub fn kernel(&self, name: &str) -> Option<(usize, &'a Function)> {
        self.0.iter().find_map(|names| match *names.get(name)? {
            Symbol::Function(module, it) if it.is_kernel && it.body.is_some() => Some((module, it)),
            _ => None,
        })
    }

    /// Whether the name alone cannot tell the driver which variable is meant.
    pub fn is_ambiguous(&self, name: &str) -> bool {
        let all: Vec<_> = self.0.iter().filter_map(|names| names.get(name)).collect();
        all.len() > 1 && all.iter().any(|it| it.linkage() == Linkage::Internal)
    }
}

/// Whether kernels may only read this variable of their module.
pub(crate) fn is_read_only(symbol: &str, space: Space) -> bool {
    space == Space::Const || is_literal(symbol)
}

/// Whether a compiler gives this name to its strings and tables, which nothing may write.
pub fn is_literal(symbol: &str) -> bool {
    LITERALS.iter().any(|prefix| symbol.starts_with(prefix))
}

/// The string that a read-only array of bytes starts with.
pub(super) fn text_of(symbol: &str, variable: &Variable) -> Option<Vec<u8>> {
    if variable.ty.size() != 1 || !is_read_only(symbol, variable.space) {
        return None;
    }
    let mut bytes = vec![0; variable.size().min(MAX_TEXT_BYTES) as usize];
    for initial in variable.initializer.iter().flatten() {
        let InitialValue::Constant(Constant::Integer(value)) = initial.value else { return None };
        bytes.get_mut(initial.index as usize).into_iter().for_each(|byte| *byte = value as u8);
    }
    bytes.truncate(bytes.iter().position(|&byte| byte == 0)?);
    // The host can fill a constant that has no initialiser.
    (variable.initializer.is_some() || variable.space != Space::Const).then_some(bytes)
}
