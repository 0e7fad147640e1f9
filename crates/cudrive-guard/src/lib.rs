//! Writes bounds checks into a PTX kernel, so that it reaches only the memory that its launch grants.
//!
//! This crate is internal to `cudrive`. Its interface may change in any release.
//!
//! | Step | Module | Does |
//! |---|---|---|
//! | 1 | `inline` | resolves names, and makes one flat function of the kernel and all that it calls |
//! | 2 | `promote` | keeps the arguments of those calls in registers |
//! | 3 | `confine` | refuses what is not on the allowlist, and puts a check before whatever could reach outside |
//! | 4 | `origin` | guesses what each address points into |
//! | 5 | `emit` | merges and hoists the checks, and prints the result |
//!
//! The output is printed from our own representation, under names of our own. So the assembler sees no
//! text that we might have read differently. A mistake in step 4 can cause a false alarm or cost time.
//! Safety rests on the others.

#![forbid(unsafe_code)]

// Each group of modules imports only from the groups above it.
mod ir;
mod place;

mod allowed;
pub mod table;

mod origin;

mod site;

mod confine;
mod inline;

mod promote;

mod emit;

mod report;

use std::sync::Arc;

use cudrive_ptx::Module;
pub use inline::is_literal;
pub use place::Refusal;
pub use report::{Granted, Launch};

use self::place::Places;
use self::site::Site;
use self::table::Layout;

/// What the pass may assume, and what its output must fit.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// For each parameter, whether its C++ type is a pointer. It may be shorter than the parameters.
    pub pointers: Vec<bool>,
    /// The newest PTX version that the driver reads.
    pub newest_version: Option<(u32, u32)>,
    /// The most registers that a thread may use, unless the kernel has a limit of its own.
    pub max_registers: Option<u32>,
}

/// A kernel with its checks.
///
/// It has the original's symbol and parameters, and two more: the address of a [`Mailbox`](table::Mailbox),
/// and a table that its [`layout`](Self::layout) describes.
#[derive(Debug)]
pub struct Guarded {
    /// A module that holds only this kernel.
    pub ptx: String,
    /// What the host must give each launch.
    pub layout: Layout,
    sites: Vec<Site>,
    variables: Vec<ir::Variable>,
    places: Places,
}

/// Guards the kernel with this symbol. Several modules are taken as linked.
pub fn guard(modules: &[Arc<Module>], symbol: &str, options: &Options) -> Result<Guarded, Refusal> {
    let mut kernel = inline::flatten(modules, symbol)?;
    promote::promote(&mut kernel);
    confine::confine(&mut kernel)?;
    let origins = origin::trace(&kernel, &options.pointers);
    let (ptx, layout, sites) = emit::emit(&mut kernel, &origins, options)?;
    Ok(Guarded { ptx, layout, sites, variables: kernel.variables, places: kernel.places })
}
