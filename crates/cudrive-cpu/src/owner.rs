//! For a user that lays out the address space itself, as CUDA's C interface does.
//!
//! There a launch has no arguments that are known to be buffers, so it may reach every open buffer, and
//! only the owner knows what to call them.

use std::fmt::Debug;
use std::ops::Range;

/// Whoever allocates a [`Machine`](crate::Machine)'s buffers.
///
/// # Safety
///
/// What [`allocate`](Self::allocate) gives holds zeros, is valid for reads and writes until it is
/// [released](Self::release), and has no other use meanwhile.
pub unsafe trait Owner: Debug + Sync {
    /// The host address of memory for modules' variables or the heap, which has an [alias](Ownership::aliases).
    fn allocate(&self, bytes: usize) -> Option<u64>;

    /// Takes back what `allocate` gave.
    ///
    /// # Safety
    ///
    /// It gave this address for this size, and nothing uses that memory any more.
    unsafe fn release(&self, host: u64, bytes: usize);

    /// Where an access lies, if its host address is in or near memory that the owner has allocated.
    fn describe(&self, host: u64, bytes: u64) -> Option<Description>;

    /// What an address is that lies near nothing.
    fn describe_stray(&self, address: u64) -> String;

    /// Takes what a kernel prints.
    fn print(&self, text: &[u8]);
}

/// Where an access lies.
#[derive(Clone, Debug)]
pub struct Description {
    /// As in `4 bytes past the end of ...`.
    pub place: String,
    /// Whether it is within memory that has been freed.
    pub is_freed: bool,
    /// Whether it is past an allocation's end, but within the padding that a GPU would have given that.
    pub is_in_padding: bool,
}

/// An owner, and the second addresses that it gives to some memory.
#[derive(Clone, Debug)]
pub struct Ownership {
    /// Who is asked.
    pub owner: &'static dyn Owner,
    /// Addresses that kernels may use for the host's at a fixed distance. Buffers and all else in this
    /// crate go by the host's.
    pub aliases: Range<u64>,
    /// What to add to one of those, wrapping, for the host's.
    pub to_host: u64,
}
