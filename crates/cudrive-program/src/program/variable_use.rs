//! Which global variables each kernel uses, so that a fault reaches those and no others.

use std::collections::{HashMap, HashSet};

use cudrive_ptx::{Function, Module, Operand, Space};

use super::code::Program;
use super::references::{References, name_in};

/// The global variables of linked programs that can change, and what names them.
#[derive(Debug, Default)]
pub struct VariableUsers {
    fates: HashMap<String, Fate>,
    /// The names that each function and variable mentions.
    mentions: HashMap<String, Vec<String>>,
}

/// A global variable that a kernel may use.
#[derive(Debug)]
pub struct VariableUse<'a> {
    /// Its name in the code.
    pub symbol: &'a str,
    /// Whether any kernel may write it.
    pub is_written: bool,
    /// If not, the kernel could have got its address only from something that it does read.
    pub is_read: bool,
}

/// What is done with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Read,
    Written,
    /// It goes to another function, or to the stack, where it is not followed.
    Passed,
    /// It is put where any kernel may find it.
    Stored,
}

impl VariableUsers {
    /// It is `None` if a program has no PTX.
    pub fn of(programs: &[Program]) -> Option<Self> {
        let modules: Vec<_> = programs.iter().map(Program::module).collect::<Option<_>>()?;
        let Self { mut fates, mut mentions } = Self::default();
        for module in &modules {
            let global = module.variables.iter().filter(|it| it.space == Space::Global);
            let symbols = global.filter(|it| !it.ty.is_opaque()).map(|it| &module[it.name]);
            fates.extend(
                symbols
                    .filter(|it| !cudrive_guard::is_literal(it))
                    .map(|it| (it.to_owned(), Fate::Read)),
            );
        }
        if fates.is_empty() {
            return Some(Self::default());
        }
        let mut raise = |name: &str, fate: Fate| {
            fates.get_mut(name).into_iter().for_each(|it| *it = fate.max(*it))
        };
        for module in &modules {
            module
                .functions
                .iter()
                .flat_map(|it| follow(module, it))
                .for_each(|(name, fate)| raise(name, fate));
            let holders: HashSet<_> = module.variables.iter().map(|it| &module[it.name]).collect();
            for (user, name) in References::of(module).mentions() {
                mentions.entry(user.to_owned()).or_default().push(name.to_owned());
                // A pointer that is loaded from an initializer is not followed.
                if holders.contains(user) {
                    raise(name, Fate::Written);
                }
            }
        }
        Some(Self { fates, mentions })
    }

    /// Those that the kernel with this symbol may use.
    pub fn of_kernel<'a>(&'a self, symbol: &'a str) -> impl Iterator<Item = VariableUse<'a>> {
        let (mut seen, mut pending) = (HashSet::new(), vec![symbol]);
        while let Some(user) = pending.pop() {
            let names = self.mentions.get(user).into_iter().flatten();
            pending.extend(names.filter(|&name| seen.insert(name)).map(String::as_str));
        }
        self.fates.iter().filter_map(move |(symbol, &fate)| {
            let is_read = fate == Fate::Stored || seen.contains(symbol);
            (is_read || fate == Fate::Passed).then_some(VariableUse {
                symbol,
                is_written: fate != Fate::Read,
                is_read,
            })
        })
    }
}

fn names<'a>(module: &'a Module, operand: &Operand) -> Vec<&'a str> {
    match operand {
        Operand::Vector(parts) | Operand::List(parts) | Operand::Coordinates(parts) => {
            parts.iter().flat_map(|it| names(module, it)).collect()
        }
        _ => Vec::from_iter(name_in(module, operand)),
    }
}

/// The names whose values a function may write through or store, whatever the order of its instructions.
fn follow<'a>(module: &'a Module, function: &Function) -> HashMap<&'a str, Fate> {
    let is_address = |it: &Operand| matches!(it, Operand::Address { .. } | Operand::Element { .. });
    let (mut sources, mut pending) = (HashMap::<&str, Vec<&str>>::new(), Vec::new());
    for instruction in function.instructions() {
        let (opcode, operands) = (&module[instruction.opcode], &instruction.operands);
        let is_private =
            instruction.modifiers.iter().any(|&it| matches!(&module[it], "param" | "local"));
        for operand in operands {
            let fate = match opcode {
                "ld" | "ldu" | "prefetch" | "setp" => continue,
                "st" | "atom" if !is_address(operand) && !is_private => Fate::Stored,
                "st" | "call" if !is_address(operand) => Fate::Passed,
                _ if operands.iter().any(is_address) => Fate::Written,
                _ => {
                    for result in names(module, &operands[0]).into_iter().take(4) {
                        sources.entry(result).or_default().extend(names(module, operand));
                    }
                    continue;
                }
            };
            pending.extend(names(module, operand).into_iter().map(|name| (name, fate)));
        }
    }
    let mut fates = HashMap::new();
    while let Some((name, fate)) = pending.pop() {
        if fates.get(name) < Some(&fate) {
            fates.insert(name, fate);
            pending.extend(sources.get(name).into_iter().flatten().map(|&source| (source, fate)));
        }
    }
    fates
}
