//! PTX text to a typed tree, with spans.
//!
//! This crate is internal to `cudrive`. Its interface may change in any release.
//!
//! ```
//! let text = ".version 8.0 .target sm_80 .entry fill(.param .u64 out) { ret; }";
//! let module = cudrive_ptx::parse(text)?;
//! assert_eq!(&module[module.functions[0].name], "fill");
//! # Ok::<(), cudrive_ptx::ParseError>(())
//! ```

#![forbid(unsafe_code)]

mod error;
mod lexer;
mod parser;
mod source;
mod tree;
pub mod wording;

pub use error::ParseError;
pub use parser::{MAX_BYTES, MAX_NESTING, looks_like_ptx, parse};
pub use source::{Location, Span};
pub use tree::*;
