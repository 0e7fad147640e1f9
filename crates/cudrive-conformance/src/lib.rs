//! Checks that the CPU device gives a GPU's results. The README describes the five suites, and how
//! to record a GPU's results again.

mod case;
mod compare;
pub mod corpus;
pub mod images;
pub mod mutation;
pub mod random;
pub mod recording;
pub mod samples;
pub mod sweep;

pub use case::{Batch, Case, Form, Results};
pub use compare::{Expectations, Expected};
