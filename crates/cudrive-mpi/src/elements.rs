//! Each kind of data as one list of elements, to scatter and to collect.

use cudrive_tasks::{Data, Element, Kind, Matrix, Result, Value, Vector};

use crate::invalid;

/// A [`Value`], a [`Vector`] or a [`Matrix`], as a list of its elements, row by row. This trait is
/// sealed.
pub trait Elements: Kind + Sealed {}

impl<D: Sealed> Elements for D {}

pub trait Sealed: Kind {
    #[doc(hidden)]
    fn check(&self, len: usize) -> Result<()>;
    /// They have been checked.
    #[doc(hidden)]
    fn fill(&self, elements: &[Self::Element]) -> Result<()>;
    #[doc(hidden)]
    fn elements(&self) -> Result<Vec<Self::Element>>;
    /// Waits for it, so that every rank has its failure, or a vector's length.
    #[doc(hidden)]
    fn measure(&self) -> Result<()> {
        self.as_ref().wait()
    }
}

fn fitting(data: &Data, (least, most): (usize, usize), len: usize) -> Result<()> {
    let bound = if least == most { "exactly" } else { "at most" };
    let misfit =
        || invalid(format!("{len} elements were given for {data}, which takes {bound} {most}"));
    (least..=most).contains(&len).then_some(()).ok_or_else(misfit)
}

impl<T: Element> Sealed for Vector<T> {
    fn check(&self, len: usize) -> Result<()> {
        fitting(self, (0, self.capacity()), len)
    }

    fn fill(&self, elements: &[T]) -> Result<()> {
        self.overwrite(|mut vector| {
            vector.truncate(elements.len());
            vector.copy_from_slice(elements);
        })
    }

    fn elements(&self) -> Result<Vec<T>> {
        self.to_vec()
    }

    fn measure(&self) -> Result<()> {
        self.len().map(drop)
    }
}

impl<T: Element> Sealed for Matrix<T> {
    fn check(&self, len: usize) -> Result<()> {
        let room = self.rows() * self.cols();
        fitting(self, (room, room), len)
    }

    fn fill(&self, elements: &[T]) -> Result<()> {
        let rows = elements.chunks(self.cols().max(1));
        self.overwrite(|mut it| {
            it.iter_rows_mut().zip(rows).for_each(|(to, row)| to.copy_from_slice(row))
        })
    }

    fn elements(&self) -> Result<Vec<T>> {
        self.to_vec()
    }
}

impl<T: Element> Sealed for Value<T> {
    fn check(&self, len: usize) -> Result<()> {
        fitting(self, (1, 1), len)
    }

    fn fill(&self, elements: &[T]) -> Result<()> {
        // Only the root has an element, and only there is it written.
        self.set(elements.first().copied().unwrap_or_else(T::zeroed))
    }

    fn elements(&self) -> Result<Vec<T>> {
        self.get().map(|value| vec![value])
    }
}
