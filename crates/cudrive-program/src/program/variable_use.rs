//! Which global variables each kernel uses, so that a fault reaches those and no others.

use std::collections::{HashMap, HashSet};

use cudrive_ptx::{Function, Instruction, Module, Operand, Space};

use super::code::Program;
use super::references::{References, name_in};

/// The global variables of linked programs that can change, each with the kernels that may use it.
#[derive(Debug, Default)]
pub struct VariableUsers(Vec<VariableUse>);

/// A global variable, and what kernels do with it.
#[derive(Debug)]
pub struct VariableUse {
    /// Its name in the code.
    pub symbol: String,
    /// Whether any kernel may write it.
    pub is_written: bool,
    /// What names it, through any calls. It is `None` if its address is stored where anything may find it.
    users: Option<HashSet<String>>,
}

/// What is done with an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Read,
    Written,
    Stored,
}

impl VariableUsers {
    /// It is `None` if a program has no PTX.
    pub fn of(programs: &[Program]) -> Option<Self> {
        let modules: Vec<_> = programs.iter().map(Program::module).collect::<Option<_>>()?;
        let mut fates = HashMap::<&str, Fate>::new();
        for module in &modules {
            let global = module.variables.iter().filter(|it| it.space == Space::Global);
            let symbols = global.filter(|it| !it.ty.is_opaque()).map(|it| &module[it.name]);
            fates.extend(
                symbols.filter(|it| !cudrive_guard::is_literal(it)).map(|it| (it, Fate::Read)),
            );
        }
        if fates.is_empty() {
            return Some(Self::default());
        }
        let mut named_by = HashMap::<&str, Vec<&str>>::new();
        for module in &modules {
            module.functions.iter().for_each(|function| follow(module, function, &mut fates));
            let holders: HashSet<_> = module.variables.iter().map(|it| &module[it.name]).collect();
            for (user, name) in References::of(module).mentions() {
                named_by.entry(name).or_default().push(user);
                // A pointer that is loaded from an initializer is not followed.
                if let Some(fate) = fates.get_mut(name).filter(|_| holders.contains(user)) {
                    *fate = Fate::Written.max(*fate);
                }
            }
        }
        let describe = |(symbol, fate): (&str, Fate)| {
            let (mut seen, mut pending) = (HashSet::new(), vec![symbol]);
            while let Some(name) = pending.pop() {
                let users = named_by.get(name).into_iter().flatten();
                pending.extend(users.filter(|&&user| seen.insert(user.to_owned())));
            }
            let users = Some(seen).filter(|_| fate != Fate::Stored);
            VariableUse { symbol: symbol.to_owned(), is_written: fate != Fate::Read, users }
        };
        Some(Self(fates.into_iter().map(describe).collect()))
    }

    /// Those that the kernel with this symbol may use.
    pub fn of_kernel(&self, symbol: &str) -> impl Iterator<Item = &VariableUse> {
        self.0.iter().filter(move |it| it.users.as_ref().is_none_or(|users| users.contains(symbol)))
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

/// Follows each variable's address through a function's registers, whatever the order of its instructions.
fn follow<'a>(module: &'a Module, function: &'a Function, fates: &mut HashMap<&'a str, Fate>) {
    let mut readers = HashMap::<&str, Vec<(&Instruction, &Operand)>>::new();
    for instruction in function.instructions() {
        for operand in &instruction.operands {
            for name in names(module, operand) {
                readers.entry(name).or_default().push((instruction, operand));
            }
        }
    }
    for (&symbol, fate) in fates.iter_mut().filter(|it| readers.contains_key(it.0)) {
        let (mut seen, mut pending) = (HashSet::new(), vec![symbol]);
        while let Some(name) = pending.pop() {
            for &(instruction, operand) in readers.get(name).into_iter().flatten() {
                let is_address =
                    |it: &Operand| matches!(it, Operand::Address { .. } | Operand::Element { .. });
                let is_private = instruction
                    .modifiers
                    .iter()
                    .any(|&it| matches!(&module[it], "param" | "local"));
                let done = match &module[instruction.opcode] {
                    "ld" | "ldu" | "prefetch" | "setp" => Fate::Read,
                    "st" | "atom" if !is_address(operand) && !is_private => Fate::Stored,
                    "call" => Fate::Written,
                    _ if instruction.operands.iter().any(is_address) => Fate::Written,
                    _ => {
                        let results = names(module, &instruction.operands[0]);
                        pending.extend(results.into_iter().filter(|&it| seen.insert(it)));
                        Fate::Read
                    }
                };
                *fate = done.max(*fate);
            }
        }
    }
}
