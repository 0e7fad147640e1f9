//! A call's addresses as faer's views.

use std::ptr;

use bytemuck::Pod;
use cudrive_linalg::{Factor, Matrix, Op, Operand, Vector};
use faer::{Conj, MatMut, MatRef};

/// Whoever holds one has the promise that [`run`](crate::run) asks for.
#[derive(Clone, Copy)]
pub struct Memory(());

fn at<T>(address: u64) -> *mut T {
    // An empty matrix has no address.
    if address == 0 {
        ptr::dangling_mut()
    } else {
        ptr::with_exposed_provenance_mut(address as usize)
    }
}

impl Memory {
    /// # Safety
    /// It is given only the parts of one call for which `run`'s promise holds, with their own types,
    /// and what it returns does not outlive that call. Only outputs are borrowed to write.
    pub unsafe fn new() -> Self {
        Self(())
    }

    pub fn read<'a, T>(self, it: Matrix) -> MatRef<'a, T> {
        // SAFETY: `new`'s caller promised that the call's matrices are valid, and that nothing writes them.
        unsafe { MatRef::from_raw_parts(at(it.address), it.rows, it.columns, 1, it.pitch as isize) }
    }

    pub fn write<'a, T>(self, it: Matrix) -> MatMut<'a, T> {
        // SAFETY: `new`'s caller promised that only outputs come here, and that nothing else uses them.
        unsafe {
            MatMut::from_raw_parts_mut(at(it.address), it.rows, it.columns, 1, it.pitch as isize)
        }
    }

    /// As one column.
    pub fn read_vector<'a, T>(self, it: Vector) -> MatRef<'a, T> {
        self.read(it.into()).transpose()
    }

    pub fn write_vector<'a, T>(self, it: Vector) -> MatMut<'a, T> {
        self.write(it.into()).transpose_mut()
    }

    pub fn operand<'a, T>(self, Operand { stored, op }: Operand) -> (MatRef<'a, T>, Conj) {
        match op {
            Op::AsStored => (self.read(stored), Conj::No),
            Op::Transpose => (self.read(stored).transpose(), Conj::No),
            Op::Adjoint => (self.read(stored).transpose(), Conj::Yes),
        }
    }

    pub fn factor<T: Pod>(self, factor: Factor) -> T {
        match factor {
            Factor::Host(words) => {
                bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&words)[..size_of::<T>()])
            }
            // SAFETY: `new`'s caller promised that the call's factors are valid, aligned and of type `T`.
            Factor::Device(address) => unsafe { at::<T>(address).read() },
        }
    }

    pub fn set<T>(self, address: u64, value: T) {
        // SAFETY: `new`'s caller promised that the address is an output of type `T`, valid and aligned.
        unsafe { at::<T>(address).write(value) }
    }
}
