//! `Display` for arrays, in the form of NumPy's `print`.

mod cells;

use std::fmt::{self, Write};

use super::{Array, ArrayView, ArrayViewMut, Element};
use crate::core::refuse_host_access;
use crate::{Result, View};

/// A larger array is shortened to the ends of each axis.
const THRESHOLD: usize = 1000;
/// How many indices are kept at each end.
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
const ELLIPSIS: &str = "...";
/// Elements that lie within this many of each other come in one download.
const NEAR: usize = 4096;

/// Prints the elements as NumPy does, with at most 8 digits after the point, or as many as `{:.3}`
/// asks for. Of more than 1000 elements only the ends of each axis are shown, unless you use `{:#}`.
///
/// This waits for the work that writes them. If they cannot be read, the error is printed in their place.
impl<T: Element> fmt::Display for ArrayView<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_shortened = self.len() > THRESHOLD && !f.alternate();
        let axes: Vec<_> = self.shape().iter().map(|&size| Shown::of(size, is_shortened)).collect();
        match self.download(&axes) {
            Err(error) => write!(f, "<{self:?}: {error}>"),
            Ok(values) if values.is_empty() => f.write_str("[]"),
            Ok(values) => write_nested(f, &cells::format(&values, f.precision()), &axes, 0),
        }
    }
}

/// As for an [`ArrayView`].
impl<T: Element> fmt::Display for ArrayViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.view(), f)
    }
}

/// As for an [`ArrayView`].
impl<T: Element> fmt::Display for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.view(), f)
    }
}

/// The indices of one axis that are printed.
#[derive(Clone, Copy)]
struct Shown {
    count: usize,
    /// How many are left out after the first `EDGE`.
    skipped: usize,
}

impl Shown {
    fn of(size: usize, is_shortened: bool) -> Self {
        let count = if is_shortened { size.min(2 * EDGE) } else { size };
        Self { count, skipped: size - count }
    }

    fn indices(self) -> impl Iterator<Item = usize> {
        (0..self.count).map(move |it| if it < EDGE { it } else { it + self.skipped })
    }

    /// The items to print, with `None` where some are left out.
    fn with_gap<I: Iterator>(self, items: I) -> impl Iterator<Item = Option<I::Item>> {
        items.enumerate().flat_map(move |(index, item)| {
            (index == EDGE && self.skipped > 0).then_some(None).into_iter().chain([Some(item)])
        })
    }
}

impl<T: Element> ArrayView<'_, T> {
    /// The elements that are shown, in row-major order. Only copies are used, so nothing is compiled.
    fn download(&self, axes: &[Shown]) -> Result<Vec<T>> {
        refuse_host_access(self.region.access(false))?;
        let stream = self.context().stream()?;
        if self.is_empty() {
            return self.to_vec(&stream);
        }
        let mut offsets = vec![self.layout.start()];
        for (axis, &stride) in axes.iter().zip(self.strides()) {
            let along = |first: usize| {
                axis.indices().map(move |index| first.wrapping_add_signed(index as isize * stride))
            };
            offsets = offsets.into_iter().flat_map(along).collect();
        }
        let mut order: Vec<_> = (0..offsets.len()).collect();
        order.sort_unstable_by_key(|&it| offsets[it]);
        let mut values = vec![T::ZERO; offsets.len()];
        for run in order.chunk_by(|&a, &b| offsets[b] - offsets[a] <= NEAR) {
            let first = offsets[run[0]];
            let len = offsets[run[run.len() - 1]] - first + 1;
            let region = self.region.part(first * size_of::<T>(), len * size_of::<T>());
            let span = T::from_stored(stream.download(View::new(region, len))?);
            run.iter().for_each(|&it| values[it] = span[offsets[it] - first]);
        }
        Ok(values)
    }
}

/// Writes the cells of these axes, which stand within `depth` brackets.
fn write_nested(f: &mut impl Write, cells: &[String], axes: &[Shown], depth: usize) -> fmt::Result {
    let Some((axis, inner)) = axes.split_first() else { return f.write_str(cells[0].trim()) };
    if inner.is_empty() {
        let words = axis.with_gap(cells.iter()).map(|it| it.map_or(ELLIPSIS, String::as_str));
        return write_row(f, words, depth + 1);
    }
    f.write_char('[')?;
    for (index, part) in axis.with_gap(cells.chunks(cells.len() / axis.count)).enumerate() {
        if index > 0 {
            write!(f, "{}{:2$}", "\n".repeat(inner.len()), "", depth + 1)?;
        }
        match part {
            Some(part) => write_nested(f, part, inner, depth + 1)?,
            None => f.write_str(ELLIPSIS)?,
        }
    }
    f.write_char(']')
}

/// Writes a row on as many lines as it takes. Each leaves room for `brackets` at both ends.
fn write_row<'a>(
    f: &mut impl Write,
    words: impl Iterator<Item = &'a str>,
    brackets: usize,
) -> fmt::Result {
    f.write_char('[')?;
    let mut line = String::new();
    for word in words {
        if !line.is_empty() && line.len() + 1 + word.len() > LINE_WIDTH - 2 * brackets {
            write!(f, "{}\n{:brackets$}", line.trim_end(), "")?;
            line.clear();
        }
        line.extend([if line.is_empty() { "" } else { " " }, word]);
    }
    write!(f, "{line}]")
}
