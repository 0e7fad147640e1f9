//! Looks for what BLAS passes over in silence: a NaN in `iamax`, and a zero on a triangle's diagonal.

use cudrive_linalg::{Kind, Triangular, Vector};

use super::Blas;
use crate::memory::{Problem, Region};
use crate::{Grid, Result, View, ViewMut};

const THREADS: usize = 256;
/// The most blocks that search, for each multiprocessor.
const BLOCKS_EACH: usize = 8;

/// What the `find` kernel looks for, and the word that it makes of an index.
#[derive(Clone, Copy)]
enum Wanted {
    /// The index's complement, so that the first wins, and beats any index that BLAS gives.
    Nan,
    /// The status of a singular matrix with that pivot.
    Zero,
}

impl Blas<'_> {
    /// Turns the index that BLAS gave, from 1, into one from 0, or into that of the first NaN.
    ///
    /// # Safety
    /// `x` is a vector of this kind that starts `region` and lies within it, and `index` has one word.
    pub(super) unsafe fn finish_iamax(
        &self,
        kind: Kind,
        (x, region): (Vector, Region<'_>),
        index: Region<'_>,
    ) -> Result<()> {
        let (finish, index) = (&self.0.context().tiny_kernels()?.finish_index, View::new(index, 1));
        // SAFETY: `x` is within its region, as the caller promises, and each kernel writes that one word.
        unsafe {
            self.find(Wanted::Nan, kind, (x, region), index)?;
            self.0.launch(finish, Grid::new(1, 1), (ViewMut::new(index),))
        }
    }

    /// Gives the `solution` a status if a triangle has a zero on its diagonal.
    ///
    /// # Safety
    /// `a` is a square of this kind that starts `region` and lies within it.
    pub(super) unsafe fn check_diagonal(
        &self,
        kind: Kind,
        (a, region): (Triangular, Region<'_>),
        solution: Region<'_>,
    ) -> Result<()> {
        if a.has_unit_diagonal || solution.bytes() == 0 {
            return Ok(());
        }
        let (square, status) = (a.a.stored, self.0.status_cell(solution.allocation)?);
        let diagonal = Vector { address: square.address, len: square.rows, step: square.pitch + 1 };
        // SAFETY: the caller promises that the square is within the region, and so its diagonal is.
        unsafe { self.find(Wanted::Zero, kind, (diagonal, region), status) }?;
        self.0.suspect(solution.allocation)
    }

    /// Raises the first word of `result` to the word of each element that is wanted.
    ///
    /// # Safety
    /// `x` is a vector of this kind that starts `region` and lies within it.
    unsafe fn find(
        &self,
        wanted: Wanted,
        kind: Kind,
        (x, region): (Vector, Region<'_>),
        result: View<'_, u64>,
    ) -> Result<()> {
        let context = self.0.context();
        let (wants_nan, first_word, word_step) = match wanted {
            Wanted::Nan => (1_u64, u64::MAX, -1_i64),
            Wanted::Zero => (0, Problem::Singular.word() + 1, 1),
        };
        let part = kind.size() >> u8::from(kind.is_complex());
        let (bytes, to_im) = (View::<u8>::new(region, region.bytes()), kind.size() - part);
        let (result, step) = (ViewMut::new(result), x.step * kind.size());
        let args = (result, bytes, x.len, step, part, to_im, wants_nan, first_word, word_step);
        let most = BLOCKS_EACH * context.properties().multiprocessors() as usize;
        let grid = Grid::new(x.len.div_ceil(THREADS).min(most), THREADS);
        // SAFETY: it reads the elements that the caller promises are there, and writes one word.
        unsafe { self.0.launch(&context.tiny_kernels()?.find, grid, args) }
    }
}
