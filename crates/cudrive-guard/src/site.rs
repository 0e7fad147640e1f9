//! The places where a guarded kernel can report a fault. A record names one by its index, plus one.

use cudrive_ptx::Space;

use crate::ir::{Mode, Violation};
use crate::origin::OriginList;
use crate::place::Place;

#[derive(Debug)]
pub(crate) enum Site {
    /// The record's values are the address, and the start of the variable that it names, if any.
    Accesses(Accesses),
    Condition(Place, Violation),
}

/// Accesses at constant distances from one address, which one test covers.
#[derive(Clone, Debug)]
pub(crate) struct Accesses {
    /// In the order in which they run.
    pub members: Vec<Member>,
    pub align: u32,
    pub space: Option<Space>,
    pub mode: Mode,
    pub origins: OriginList,
    /// Whether they may reach nothing but their origins.
    pub is_sure: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub place: Place,
    pub offset: i64,
    pub bytes: u32,
}

impl Accesses {
    /// The offsets of the first byte, and of the one after the last.
    pub fn extent(&self) -> (i64, i64) {
        let ends = self.members.iter().map(|it| (it.offset, it.offset + i64::from(it.bytes)));
        ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).expect("there is a member")
    }
}
