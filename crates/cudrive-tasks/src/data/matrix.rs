//! Matrices and their tiles.

use std::ops::Index;

use super::parts::{chunked, even};
use super::{Data, Element, Memory, handle, memory};
use crate::cluster::Mode;
use crate::engine::{Block, Kind, Shape, try_with_capacity};
use crate::{Kind as _, MatrixMut, MatrixRef, Result, Runtime};

handle! {
    /// Rows and columns of elements, in row-major order.
    ///
    /// ```
    /// let runtime = cudrive_tasks::Runtime::new()?;
    /// let matrix = runtime.matrix(2, 3, vec![1, 2, 3, 4, 5, 6])?;
    /// let tiles = matrix.tiles(2, 2)?;
    /// tiles[(0, 1)].write(|mut tile| tile[(1, 0)] = 0)?;
    /// matrix.gather()?;
    /// assert_eq!(matrix.to_vec()?, [1, 2, 3, 4, 5, 0]);
    /// # Ok::<(), cudrive_tasks::Error>(())
    /// ```
    Matrix
}

impl Runtime {
    /// A matrix of these elements, row by row, which stay its home on the host. To lend a slice
    /// instead, see [`scope`](Self::scope).
    pub fn matrix<T: Element>(
        &self,
        rows: usize,
        cols: usize,
        elements: impl Memory<'static, T>,
    ) -> Result<Matrix<T>> {
        Matrix::of(self, rows, cols, Some(memory::give(elements)?))
    }

    /// A matrix of zeros. It, and each of its tiles, takes memory only where it is used.
    pub fn zero_matrix<T: Element>(&self, rows: usize, cols: usize) -> Result<Matrix<T>> {
        Matrix::of(self, rows, cols, None)
    }
}

impl<T: Element> Matrix<T> {
    pub(crate) fn of(
        runtime: &Runtime,
        rows: usize,
        cols: usize,
        block: Option<Block>,
    ) -> Result<Self> {
        Data::new::<T>(runtime, Shape { rows, cols, is_vector: false }, block).map(Self::around)
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.piece().shape.rows
    }

    /// How many columns it has.
    pub fn cols(&self) -> usize {
        self.piece().shape.cols
    }

    /// As [`Vector::read`](crate::Vector::read).
    pub fn read<R>(&self, look: impl FnOnce(MatrixRef<'_, T>) -> R) -> Result<R> {
        // SAFETY: the slot is this matrix's, and is held for reading.
        self.hold(Kind::Lease, Mode::Read, |slot| look(unsafe { Self::on_host(slot) }))
    }

    /// As [`read`](Self::read), giving a copy, row by row.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.read(|matrix| Ok(matrix.append_to(try_with_capacity(self.rows() * self.cols())?)))?
    }

    /// As [`Vector::write`](crate::Vector::write).
    pub fn write<R>(&self, change: impl FnOnce(MatrixMut<'_, T>) -> R) -> Result<R> {
        // SAFETY: the slot is this matrix's, and is held for writing.
        self.hold(Kind::Lease, Mode::ReadWrite, |slot| change(unsafe { Self::on_host_mut(slot) }))
    }

    /// As [`Vector::overwrite`](crate::Vector::overwrite).
    pub fn overwrite<R>(&self, fill: impl FnOnce(MatrixMut<'_, T>) -> R) -> Result<R> {
        // SAFETY: the slot is this matrix's, and is held for writing.
        self.hold(Kind::Lease, Mode::Write, |slot| fill(unsafe { Self::on_host_mut(slot) }))
    }

    /// Splits it into tiles of this size, after the tasks so far that use it. Those at the bottom and
    /// on the right may be smaller. Each can be split further.
    ///
    /// This does not wait. Until it is [gathered](Data::gather), only the tiles can be used.
    pub fn tiles(&self, rows: usize, cols: usize) -> Result<Tiles<T>> {
        self.split_sizes(&chunked(self.rows(), rows)?, &chunked(self.cols(), cols)?)
    }

    /// As [`tiles`](Self::tiles), into this many tiles down and across, as equal as can be.
    pub fn split(&self, down: usize, across: usize) -> Result<Tiles<T>> {
        self.split_sizes(&even(self.rows(), down)?, &even(self.cols(), across)?)
    }

    /// As [`tiles`](Self::tiles), with these heights and widths, which add up to its own.
    pub fn split_sizes(&self, heights: &[usize], widths: &[usize]) -> Result<Tiles<T>> {
        let tiles = self.split_grid(heights, widths)?.into_iter().map(Self::around).collect();
        Ok(Tiles { tiles, cols: widths.len() })
    }
}

/// The tiles of a split [`Matrix`], indexed by `(row, column)`.
#[derive(Clone, Debug)]
pub struct Tiles<T> {
    tiles: Vec<Matrix<T>>,
    /// At least 1.
    cols: usize,
}

impl<T> Tiles<T> {
    /// How many tiles there are down.
    pub fn rows(&self) -> usize {
        self.tiles.len() / self.cols
    }

    /// How many there are across.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The tile at this row and column, if there is one.
    pub fn get(&self, row: usize, col: usize) -> Option<&Matrix<T>> {
        (row < self.rows() && col < self.cols).then(|| &self.tiles[row * self.cols + col])
    }

    /// Each tile with its row and column, row by row.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = ((usize, usize), &Matrix<T>)> {
        self.tiles
            .iter()
            .enumerate()
            .map(|(index, tile)| ((index / self.cols, index % self.cols), tile))
    }
}

impl<'a, T> IntoIterator for &'a Tiles<T> {
    type Item = ((usize, usize), &'a Matrix<T>);
    type IntoIter = Box<dyn ExactSizeIterator<Item = Self::Item> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

impl<T> Index<(usize, usize)> for Tiles<T> {
    type Output = Matrix<T>;

    #[track_caller]
    fn index(&self, (row, col): (usize, usize)) -> &Matrix<T> {
        let (rows, cols) = (self.rows(), self.cols);
        self.get(row, col)
            .unwrap_or_else(|| panic!("there is no tile ({row}, {col}) among {rows} × {cols}"))
    }
}
