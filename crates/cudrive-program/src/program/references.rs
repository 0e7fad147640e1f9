//! The reference graph of a PTX module: which functions and variables name which others.
//!
//! It tells which symbols a linker must supply, and how much shared memory each kernel can reach.

use std::collections::{HashMap, HashSet};

use cudrive_ptx::{Function, InitialValue, Linkage, Module, Operand, Space, Statement, Variable};

/// Which module-scope names each function and variable mentions.
pub(super) struct References<'a> {
    symbols: HashMap<&'a str, Symbol<'a>>,
}

#[derive(Default)]
struct Symbol<'a> {
    defined: bool,
    mentions: HashSet<&'a str>,
    /// The variable itself if it is in shared memory, or those that the function declares there.
    shared: Vec<&'a Variable>,
}

impl<'a> References<'a> {
    pub fn of(module: &'a Module) -> Self {
        let mut symbols = HashMap::<_, Symbol>::new();
        for variable in &module.variables {
            let symbol = symbols.entry(&module[variable.name]).or_default();
            // Dynamic shared memory is `.extern`, yet no module defines it.
            symbol.defined |= variable.linkage != Linkage::Extern
                || (variable.space == Space::Shared && variable.is_unsized());
            if variable.space == Space::Shared && variable.linkage != Linkage::Extern {
                symbol.shared.push(variable);
            }
            for initial in variable.initializer.iter().flatten() {
                if let InitialValue::Address { name, .. } = initial.value {
                    symbol.mentions.insert(&module[name]);
                }
            }
        }
        for function in &module.functions {
            let symbol = symbols.entry(&module[function.name]).or_default();
            if function.body.is_some() {
                symbol.defined = true;
                symbol.scan(module, function);
            }
        }
        for alias in &module.aliases {
            let symbol = symbols.entry(&module[alias.name]).or_default();
            symbol.defined = true;
            symbol.mentions.insert(&module[alias.target]);
        }
        Self { symbols }
    }

    /// Each function or variable, with each name that it mentions.
    pub fn mentions(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.symbols
            .iter()
            .flat_map(|(&user, it)| it.mentions.iter().map(move |&name| (user, name)))
    }

    /// The names that are declared and mentioned but not defined, sorted.
    pub fn undefined(&self) -> Vec<&'a str> {
        let mentioned = self.symbols.values().flat_map(|symbol| &symbol.mentions).copied();
        let mut names: Vec<_> =
            mentioned.filter(|name| self.symbols.get(name).is_some_and(|s| !s.defined)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The names that `kernel` can reach, or `None` if the search uses up `budget`.
    pub fn reached_by(&self, kernel: &'a str, budget: &mut usize) -> Option<HashSet<&'a str>> {
        let (mut seen, mut pending) = (HashSet::from([kernel]), vec![kernel]);
        while let Some(name) = pending.pop() {
            let Some(symbol) = self.symbols.get(name) else { continue };
            *budget = budget.checked_sub(symbol.mentions.len() + symbol.shared.len())?;
            pending.extend(symbol.mentions.iter().filter(|&&name| seen.insert(name)));
        }
        Some(seen)
    }

    /// The size of the shared variables among these names, laid out in the order of the text, unless it overflows.
    pub fn shared_bytes(&self, reached: &HashSet<&'a str>) -> Option<usize> {
        let symbols = reached.iter().filter_map(|name| self.symbols.get(name));
        let mut variables = Vec::from_iter(symbols.flat_map(|it| &it.shared));
        variables.sort_unstable_by_key(|variable| variable.name.start);
        let end = variables.iter().try_fold(0u64, |end, variable| {
            let size = variable.size().checked_mul(variable.count.unwrap_or(1).into())?;
            end.checked_next_multiple_of(variable.alignment())?.checked_add(size)
        })?;
        end.try_into().ok()
    }
}

/// The register, variable or function that an operand names, if it has just one.
pub(super) fn name_in<'a>(module: &'a Module, operand: &Operand) -> Option<&'a str> {
    match *operand {
        Operand::Name(name)
        | Operand::Offset { name, .. }
        | Operand::Address { base: Some(name), .. }
        | Operand::Element { array: name, .. } => Some(&module[name]),
        _ => None,
    }
}

impl<'a> Symbol<'a> {
    fn scan(&mut self, module: &'a Module, function: &'a Function) {
        for statement in function.statements() {
            match statement {
                Statement::Variable(variable) if variable.space == Space::Shared => {
                    self.shared.push(variable);
                }
                Statement::Instruction(instruction) => {
                    let names = instruction.operands.iter().filter_map(|it| name_in(module, it));
                    // Compilers start only registers with `%`. Skipping them keeps the set small.
                    self.mentions.extend(names.filter(|name| !name.starts_with('%')));
                }
                _ => {}
            }
        }
    }
}
