//! Places in the original PTX, for refusals and for the reports of faults.

use std::fmt;
use std::sync::Arc;

use cudrive_ptx::{Loc, Module, Span};

/// An index into [`Places`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place(u32);

#[derive(Debug)]
struct Entry {
    module: usize,
    span: Span,
    loc: Option<Loc>,
    /// The call that this was inlined for.
    caller: Option<Place>,
}

/// The first is the kernel's name.
#[derive(Debug)]
pub(crate) struct Places {
    pub modules: Vec<Arc<Module>>,
    entries: Vec<Entry>,
}

impl Places {
    pub fn new(modules: &[Arc<Module>]) -> Self {
        Self { modules: modules.to_vec(), entries: Vec::new() }
    }

    pub fn add(
        &mut self,
        module: usize,
        span: Span,
        loc: Option<Loc>,
        caller: Option<Place>,
    ) -> Place {
        self.entries.push(Entry { module, span, loc, caller });
        Place(self.entries.len() as u32 - 1)
    }

    /// Its source line if that is known, its PTX line, and the calls that led there.
    pub fn lines(&self, place: Place) -> Vec<String> {
        let entry = |Place(index): Place| &self.entries[index as usize];
        let source = |it: &Entry| it.loc.map(|loc| self.modules[it.module].source_line(loc));
        let own = entry(place);
        let mut lines = Vec::from_iter(source(own).map(|line| format!("at {line}")));
        lines.push(format!("at {}", self.modules[own.module].quote_line(own.span)));
        for call in std::iter::successors(own.caller.map(entry), |it| it.caller.map(entry)) {
            let in_ptx =
                || format!("PTX line {}", self.modules[call.module].locate(call.span).line);
            lines.push(format!("called from {}", source(call).unwrap_or_else(in_ptx)));
        }
        lines
    }

    pub fn refuse(&self, place: Place, reason: impl Into<String>) -> Refusal {
        Refusal { reason: reason.into(), lines: self.lines(place) }
    }
}

/// Why a kernel cannot be guarded.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// A clause about the kernel, such as "it calls a function through a pointer".
    pub reason: String,
    /// Where, in the source and in the PTX.
    pub lines: Vec<String>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.lines.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl std::error::Error for Refusal {}
