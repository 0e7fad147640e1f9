//! Symbol resolution: which definition each module-scope name stands for.
//!
//! A name that nothing defines is no error here: only the kernels that reach it are refused.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use cudrive_ptx::{Function, Linkage, Module, Space, Span, Variable};
use foldhash::HashMap;

use super::LoadError;

/// A function that has a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct FunctionId {
    pub module: u16,
    pub index: u32,
}

impl FunctionId {
    /// What a pointer to the function holds.
    pub fn address(self) -> u64 {
        crate::memory::CODE_WINDOW + (u64::from(self.module) << 32) + 16 * u64::from(self.index)
    }
}

/// A variable of any scope, by where its name stands in the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct VariableId {
    pub module: u16,
    pub position: u32,
}

impl VariableId {
    pub fn of(module: u16, variable: &Variable) -> VariableId {
        VariableId { module, position: variable.name.start }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symbol {
    Function(FunctionId),
    Variable(VariableId),
}

/// What a name was declared as, where no module defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Undefined {
    Function,
    Variable,
}

#[derive(Debug)]
pub(crate) struct SymbolTable {
    pub modules: Vec<Arc<Module>>,
    names: Vec<HashMap<Box<str>, Symbol>>,
    undefined: Vec<HashMap<Box<str>, Undefined>>,
}

/// A definition that one module exports to the others.
#[derive(Clone, Copy)]
struct Export {
    symbol: Symbol,
    linkage: Linkage,
    size: u64,
}

impl SymbolTable {
    pub fn new(modules: &[Arc<Module>]) -> Result<SymbolTable, LoadError> {
        if modules.len() > usize::from(u16::MAX) {
            return Err(LoadError::unsupported(format_args!("linking {} modules", modules.len())));
        }
        let mut exports = HashMap::<&str, Export>::default();
        let mut names = Vec::new();
        for (module, tree) in (0..).zip(modules) {
            // Before ISA 2.3 there was no way to say, and addresses were the host's.
            if tree.address_size != 64 && tree.version >= (2, 3) {
                return Err(LoadError::unsupported(
                    "32-bit addresses: the PTX must say `.address_size 64`",
                ));
            }
            let mut own = HashMap::<Box<str>, Symbol>::default();
            for (name, export) in definitions(module, tree) {
                let twice =
                    || LoadError::new(format!("`{}` is defined twice", &tree[name])).at(tree, name);
                if own.insert(tree[name].into(), export.symbol).is_some()
                    && export.linkage != Linkage::Extern
                {
                    return Err(twice());
                }
                if matches!(export.linkage, Linkage::Internal | Linkage::Extern) {
                    continue;
                }
                match exports.entry(&tree[name]) {
                    Entry::Vacant(entry) => drop(entry.insert(export)),
                    Entry::Occupied(mut entry) => match (entry.get().linkage, export.linkage) {
                        (Linkage::Visible, Linkage::Visible) => return Err(twice()),
                        (Linkage::Common, Linkage::Common) if export.size > entry.get().size => {
                            *entry.get_mut() = export
                        }
                        (_, Linkage::Visible) => *entry.get_mut() = export,
                        _ => {}
                    },
                }
            }
            let linkages: HashMap<&str, Linkage> = (tree.functions.iter().rev())
                .map(|function| (&tree[function.name], function.linkage))
                .collect();
            for alias in &tree.aliases {
                let (name, Some(&symbol)) = (&tree[alias.name], own.get(&tree[alias.target]))
                else {
                    continue;
                };
                own.insert(name.into(), symbol);
                if let Some(linkage @ (Linkage::Visible | Linkage::Weak)) = linkages.get(name) {
                    exports.entry(name).or_insert(Export { symbol, linkage: *linkage, size: 0 });
                }
            }
            names.push(own);
        }
        for (tree, own) in modules.iter().zip(&mut names) {
            let variables = tree.variables.iter().map(|variable| (variable.name, variable.linkage));
            for (name, linkage) in
                tree.functions.iter().map(|f| (f.name, f.linkage)).chain(variables)
            {
                let name = &tree[name];
                let yields =
                    matches!(linkage, Linkage::Weak | Linkage::Common) || !own.contains_key(name);
                if let Some(export) = exports.get(name).filter(|_| yields) {
                    own.insert(name.into(), export.symbol);
                }
            }
        }
        let undefined = modules.iter().zip(&names).map(|(tree, own)| {
            let variables = tree.variables.iter().map(|v| (&tree[v.name], Undefined::Variable));
            let functions = tree.functions.iter().map(|f| (&tree[f.name], Undefined::Function));
            let missing = variables.chain(functions).filter(|(name, _)| !own.contains_key(*name));
            missing.map(|(name, kind)| (name.into(), kind)).collect()
        });
        Ok(SymbolTable { modules: modules.to_vec(), undefined: undefined.collect(), names })
    }

    pub fn undefined(&self, module: u16, name: &str) -> Option<Undefined> {
        self.undefined[usize::from(module)].get(name).copied()
    }

    /// What `name` means inside `module`.
    pub fn resolve(&self, module: u16, name: &str) -> Option<Symbol> {
        self.names[usize::from(module)].get(name).copied()
    }

    /// What `name` means in each module that knows it.
    pub fn find(&self, name: &str) -> impl Iterator<Item = Symbol> {
        self.names.iter().filter_map(move |names| names.get(name).copied())
    }

    pub fn module(&self, module: u16) -> &Module {
        &self.modules[usize::from(module)]
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.module(id.module).functions[id.index as usize]
    }

    pub fn kernel_at(&self, address: u64) -> Option<FunctionId> {
        let offset = address.checked_sub(crate::memory::CODE_WINDOW)?;
        let id = FunctionId { module: (offset >> 32).try_into().ok()?, index: offset as u32 / 16 };
        let function =
            self.modules.get(usize::from(id.module))?.functions.get(id.index as usize)?;
        (id.address() == address && function.is_kernel && function.body.is_some()).then_some(id)
    }

    /// The declaration of a module-scope variable.
    pub fn variable(&self, id: VariableId) -> Option<&Variable> {
        let variables = &self.module(id.module).variables;
        Some(
            &variables[variables
                .binary_search_by_key(&id.position, |variable| variable.name.start)
                .ok()?],
        )
    }
}

fn definitions(module: u16, tree: &Module) -> impl Iterator<Item = (Span, Export)> {
    let functions = (0..).zip(&tree.functions).filter(|(_, function)| function.body.is_some());
    let functions = functions.map(move |(index, function)| {
        let symbol = Symbol::Function(FunctionId { module, index });
        (function.name, Export { symbol, linkage: function.linkage, size: 0 })
    });
    let variables = tree.variables.iter().filter(|variable| {
        variable.linkage != Linkage::Extern
            || (variable.space == Space::Shared && variable.is_unsized())
    });
    functions.chain(variables.map(move |variable| {
        let symbol = Symbol::Variable(VariableId::of(module, variable));
        (variable.name, Export { symbol, linkage: variable.linkage, size: variable.size() })
    }))
}
