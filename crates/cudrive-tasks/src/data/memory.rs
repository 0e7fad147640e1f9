//! The host memory that data can live in.

use std::mem;

use cudrive::Pinned;

use super::Element;
use crate::error::Result;
use crate::model::Block;

/// A guard that must be kept for as long as memory is lent.
pub type Loan<'a> = Option<Box<dyn Send + 'a>>;

/// Elements on the host that can become a vector or a matrix for `'a`. This trait is sealed.
///
/// | Memory | Given to |
/// |---|---|
/// | `Vec<T>`, [`Pinned<T>`] | a [`Runtime`](crate::Runtime), which then owns it |
/// | `&mut` a slice, an array, a `Vec` or a `Pinned` | a [`Scope`](crate::Scope) |
/// | `&` a slice, an array or a `Vec` | a `Scope`, for tasks that only read it |
///
/// Pinned memory is copied at the bus's full speed, in stream order. Ordinary memory is copied by a
/// thread, which starts a download only once the task that wrote the data has ended.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot hold data",
    note = "give a `Vec` or a `Pinned` buffer, or lend a slice in a scope"
)]
pub trait Memory<'a, T: Element>: Sealed<'a, T> {}

#[diagnostic::do_not_recommend]
impl<'a, T: Element, M: Sealed<'a, T>> Memory<'a, T> for M {}

pub trait Sealed<'a, T> {
    /// The block is valid for `'a`, or for as long as it lives if it owns its memory.
    fn lend(self) -> Result<(Block, Loan<'a>)>;
}

impl<'a, T: Element> Sealed<'a, T> for Vec<T> {
    fn lend(self) -> Result<(Block, Loan<'a>)> {
        Ok((Block::of_vec(self), None))
    }
}

impl<'a, 'b: 'a, T: Element> Sealed<'a, T> for &'b mut [T] {
    fn lend(self) -> Result<(Block, Loan<'a>)> {
        Ok((Block::of_slice(self), None))
    }
}

impl<'a, 'b: 'a, T: Element> Sealed<'a, T> for &'b [T] {
    fn lend(self) -> Result<(Block, Loan<'a>)> {
        let block = Block::of_slice(std::ptr::from_ref(self).cast_mut());
        Ok((Block { is_read_only: true, ..block }, None))
    }
}

macro_rules! as_slices {
    ($([$($more:tt)*] $type:ty, $method:ident;)*) => {$(
        impl<'a, 'b: 'a, T: Element, $($more)*> Sealed<'a, T> for $type {
            fn lend(self) -> Result<(Block, Loan<'a>)> {
                self.$method().lend()
            }
        }
    )*};
}

as_slices! {
    [] &'b Vec<T>, as_slice;
    [] &'b mut Vec<T>, as_mut_slice;
    [const N: usize] &'b [T; N], as_slice;
    [const N: usize] &'b mut [T; N], as_mut_slice;
}

/// The block, and a guard that has waited for earlier work, and keeps out that of a graph which holds the buffer.
fn lock<T: Element>(pinned: &mut Pinned<T>) -> Result<(Block, impl Send)> {
    let context = pinned.context().clone();
    let address = context.stream()?.export(&mut *pinned)?.address();
    let mut guard = pinned.write()?;
    Ok((Block { pinned: Some((context, address)), ..Block::of_slice(&raw mut *guard) }, guard))
}

impl<'a, 'b: 'a, T: Element> Sealed<'a, T> for &'b mut Pinned<T> {
    fn lend(self) -> Result<(Block, Loan<'a>)> {
        let (block, guard) = lock(self)?;
        Ok((block, Some(Box::new(guard))))
    }
}

impl<'a, T: Element> Sealed<'a, T> for Pinned<T> {
    fn lend(mut self) -> Result<(Block, Loan<'a>)> {
        let (block, guard) = lock(&mut self)?;
        // Forgetting the guard keeps other work out for good. It owns no memory, so nothing leaks.
        mem::forget(guard);
        Ok((Block { _owner: Some(Box::new(self)), ..block }, None))
    }
}

/// Turns memory that the runtime may keep for good into a block.
pub(crate) fn give<T: Element>(memory: impl Memory<'static, T>) -> Result<Block> {
    let (block, loan) = memory.lend()?;
    mem::forget(loan);
    Ok(block)
}
