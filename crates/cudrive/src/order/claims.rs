//! The byte ranges that recorded work will use, which work that runs at once must keep clear of.

use std::collections::{HashMap, HashSet};

use super::Access;

/// By the ledger's slot.
#[derive(Default)]
pub(crate) struct Claims(HashMap<usize, HashSet<Access>>);

fn meet(a: &Access, b: &Access) -> bool {
    a.start < b.end && b.start < a.end
}

impl Claims {
    pub fn add(&mut self, access: Access) {
        self.0.entry(access.slot).or_default().insert(access);
    }

    /// Forgets those on a range that has a new owner.
    pub fn release(&mut self, range: Access) {
        self.0.entry(range.slot).or_default().retain(|claim| !meet(claim, &range));
    }

    /// Whether the order of this access and a claimed one would matter.
    pub fn conflict_with(&self, access: &Access) -> bool {
        let mut claims = self.0.get(&access.slot).into_iter().flatten();
        claims.any(|claim| (claim.writes || access.writes) && meet(claim, access))
    }
}
