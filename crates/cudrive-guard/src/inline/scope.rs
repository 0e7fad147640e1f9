//! The names that a function's blocks declare.

use cudrive_ptx::{Targets, Variable};
use foldhash::HashMap;

use crate::ir::{Label, Regs, VarId};

#[derive(Clone)]
pub(super) enum Binding<'a> {
    /// One for each component.
    Registers(Regs),
    Variable(VarId),
    Label(Label),
    Targets(&'a Targets),
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    bound: HashMap<String, Binding<'a>>,
    /// Each `%r<N>` by its prefix. A count can be huge, so members are bound when they are first named.
    families: HashMap<&'a str, &'a Variable>,
}

pub(super) enum Found<'a> {
    Bound(Binding<'a>),
    /// A member of this family that has not been named before.
    Member(&'a Variable),
}

impl<'a> Scope<'a> {
    pub fn bind(&mut self, name: &str, binding: Binding<'a>) {
        self.bound.insert(name.to_owned(), binding);
    }

    pub fn add_family(&mut self, prefix: &'a str, declaration: &'a Variable) {
        self.families.insert(prefix, declaration);
    }

    pub fn find(&self, name: &str) -> Option<Found<'a>> {
        if let Some(binding) = self.bound.get(name) {
            return Some(Found::Bound(binding.clone()));
        }
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        (stem.max(name.len().saturating_sub(10))..name.len()).find_map(|at| {
            let (prefix, digits) = name.split_at(at);
            let family = self.families.get(prefix)?;
            (digits.parse::<u32>().ok()? < family.count?).then_some(Found::Member(family))
        })
    }
}
