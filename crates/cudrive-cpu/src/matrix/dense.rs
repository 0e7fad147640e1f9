//! A plan for the usual products, which puts their matrices in the order that vector code wants.
//!
//! The order of D's columns is free, and is chosen so that most elements move in large pieces.

use super::layout::{Element, Layout};
use super::words::Permutation;

/// The most elements in a factor, and in a sum.
pub(crate) const MAX_FACTOR: usize = 512;
pub(crate) const MAX_SUM: usize = 256;

/// `D = A × B + C`, where C and D have one type.
#[derive(Clone, Debug)]
pub(crate) struct Dense {
    /// Of A, B and C.
    pub elements: [Element; 3],
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// How many products a float sum takes in before it is rounded. For floats it is 4, 8 or 16.
    pub block: usize,
    pub saturate: bool,
    /// From the registers of each: A and C row by row, and B in strips of eight columns, each of
    /// them row by row.
    pub loads: [Permutation; 3],
    /// From D's rows to its registers.
    pub store: Permutation,
}

impl Dense {
    /// `None` for the types that have no such plan.
    pub(super) fn new(layouts: [&Layout; 3], block: usize, saturate: bool) -> Option<Dense> {
        let ([a, b, _], elements) = (layouts, layouts.map(|layout| layout.element));
        let (m, n, k) = (a.rows, b.rows, b.columns);
        let fits = (8..=32).contains(&a.element.bits())
            && m.max(n) * k <= MAX_FACTOR
            && (a.element.is_integer() || block <= 16);
        let [a, b, c] = fits.then(|| layouts.map(Layout::places))?;
        let mut columns = Vec::from_iter(0..n);
        columns.sort_by_key(|&column| c[column]);
        // B's layout counts column by column.
        let strips = (0..k * n).map(|at| b[columns[at / (8 * k) * 8 + at % 8] * k + at / 8 % k]);
        let rows = (0..m * n).map(|at| c[at - at % n + columns[at % n]]);
        let places = [a, strips.collect(), rows.collect()];
        let bytes = [0, 1, 2].map(|index| {
            let size = elements[index].bits() as u16 / 8;
            Vec::from_iter(places[index].iter().flat_map(|place| size * place..size * (place + 1)))
        });
        let loads = bytes.each_ref().map(|sources| Permutation::of_bytes(sources));
        Some(Dense { elements, m, n, k, block, saturate, store: loads[2].inverse(), loads })
    }
}
