//! Why a module or a kernel was refused.

use std::fmt;

use cudrive_ptx::{Module, Span};

use cudrive_ptx::wording::printable;

/// A refusal to load a module or to prepare a kernel, with the PTX line where there is one.
#[derive(Clone, Debug)]
pub struct LoadError {
    message: String,
    /// The line's number and an excerpt of it.
    place: Option<(u32, String)>,
    source_line: Option<Box<str>>,
    unsupported: bool,
}

impl LoadError {
    pub(crate) fn new(message: impl Into<String>) -> LoadError {
        LoadError { message: message.into(), place: None, source_line: None, unsupported: false }
    }

    /// `what` is valid PTX, or may be, that this device does not run.
    pub(crate) fn unsupported(what: impl fmt::Display) -> LoadError {
        LoadError {
            unsupported: true,
            ..LoadError::new(format!("the CPU device does not support {what}"))
        }
    }

    /// Gives the error a location, unless it has one.
    pub(crate) fn at(mut self, module: &Module, span: Span) -> LoadError {
        self.place.get_or_insert_with(|| {
            let location = module.locate(span);
            (location.line, location.excerpt())
        });
        self
    }

    pub(crate) fn in_source(self, source_line: Option<String>) -> LoadError {
        LoadError { source_line: source_line.map(Into::into), ..self }
    }

    /// Whether the cause is something that this device lacks, rather than a mistake in the PTX.
    pub fn is_unsupported(&self) -> bool {
        self.unsupported
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&printable(&self.message))?;
        if let Some((line, excerpt)) = &self.place {
            write!(formatter, " (PTX line {line})")?;
            excerpt.lines().try_for_each(|line| write!(formatter, "\n  {line}"))?;
        }
        self.source_line.iter().try_for_each(|line| write!(formatter, "\n  at {}", printable(line)))
    }
}

impl std::error::Error for LoadError {}
