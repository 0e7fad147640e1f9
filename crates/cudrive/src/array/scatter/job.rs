//! A scatter without its Rust types, and the choice of its kernels.

use bytemuck::{Pod, Zeroable};
use smallvec::smallvec;

use super::{atomic, ordered};
use crate::array::element::Dtype;
use crate::array::layout::Layout;
use crate::array::sort::rows::as_bits;
use crate::array::standalone::{Macro, Macros, are_available, collect, pass_statuses};
use crate::core::{BufferArg, Mode, Problem, Region};
use crate::{Error, ErrorKind, Result, Stream};

pub(super) const HEADERS: &[(&str, &str)] = &[
    ("index.cuh", include_str!("../kernels/index.cuh")),
    ("combine.cuh", include_str!("kernels/combine.cuh")),
    ("walk.cuh", include_str!("kernels/walk.cuh")),
];

/// Where totals need an array of their own, a target over this size that has this many elements for each
/// value is cheaper to update by sorting.
const LARGE_TARGET: usize = 1 << 22;
const SPARSENESS: usize = 16;

/// What an element does with the values that are sent to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Combine {
    Put,
    Add,
    Least,
    Greatest,
}

/// What a builder has been asked for.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub combine: Combine,
    pub wraps: bool,
    pub is_repeatable: bool,
}

impl Options {
    pub fn new(combine: Combine) -> Self {
        Self { combine, wraps: false, is_repeatable: false }
    }
}

/// How an index names a position.
#[derive(Clone, Copy)]
pub(super) enum Lookup<'a> {
    /// A negative one counts from the end.
    Index,
    /// A negative one is an error.
    Bin,
    /// It is a sample, and the positions are equal parts of this range.
    Range(f64, f64),
    /// It is a sample, and the positions lie between these, which have its type.
    Edges(Region<'a>),
}

/// Indices or values, under the shape `[outer, count, inner]`.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    pub region: Region<'a>,
    pub dtype: Dtype,
    pub layout: Layout,
}

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub options: Options,
    pub lookup: Lookup<'a>,
    pub indices: Operand<'a>,
    /// Without them, each index counts as 1 in a target of `u64`.
    pub values: Option<Operand<'a>>,
    /// How much of `count` is in use, if an operand is a device vector.
    pub in_use: Option<Region<'a>>,
    /// It is row-major, with the shape `[outer, length, inner]`, and overlaps no operand.
    pub target: Region<'a>,
    pub length: usize,
}

/// As in `walk.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Walk {
    pub outer: usize,
    pub count: usize,
    pub inner: usize,
    length: usize,
    /// Of `count` and of `inner`.
    reciprocals: [usize; 2],
    /// For the indices and for the values, the first offset and then the strides.
    strides: [[isize; 4]; 2],
    range: [f64; 4],
}

impl Walk {
    pub fn with_shape(self, [outer, count, inner]: [usize; 3]) -> Self {
        let reciprocals = [count, inner].map(|divisor| usize::MAX / divisor.max(1));
        Self { outer, count, inner, reciprocals, ..self }
    }
}

impl<'a> Job<'a> {
    pub fn run(&self, stream: &Stream) -> Result<()> {
        let Walk { outer, count, inner, .. } = self.walk();
        self.assert_room();
        if self.is_checked() && self.dtype().size() == 4 && count > u32::MAX as usize {
            let (name, kind) = (self.dtype().name(), ErrorKind::Unsupported);
            let message = format!("a sum of {count} values of {name} is too long to check");
            return Err(Error::new(kind, message).note("use 64 bits, or ask for `wrapping`"));
        }
        let (places, targets) = (outer * count * inner, self.targets());
        let depends_on_order = match self.options.combine {
            Combine::Put => true,
            Combine::Add => !self.dtype().is_integer(),
            Combine::Least | Combine::Greatest => false,
        };
        // Two threads that put complex numbers could each write one part.
        let could_tear =
            self.options.combine == Combine::Put && matches!(self.dtype(), Dtype::C32 | Dtype::C64);
        let is_sparse = self.is_staged() && targets > LARGE_TARGET && targets / SPARSENESS > places;
        let needs_order = could_tear || self.options.is_repeatable && depends_on_order;
        let context = stream.context();
        let is_ordered =
            needs_order || is_sparse && are_available(context, || ordered::variants(self));
        collect(context, || if is_ordered { ordered::variants(self) } else { Vec::new() })?;
        collect(context, || if needs_order { Vec::new() } else { atomic::variants(self) })?;
        if places == 0 || is_ordered || self.is_staged() {
            let values = self.values.map(|it| it.region);
            let sources = [Some(self.indices.region), values, self.edges(), self.in_use];
            pass_statuses(stream, &sources, &[Some(self.target)], Mode::Update)?;
        }
        // SAFETY: the regions have just been found to have room. Counting is never ordered.
        unsafe {
            match (places, is_ordered) {
                (0, _) => Ok(()),
                (_, true) => ordered::scatter(stream, self),
                (_, false) => atomic::scatter(stream, self),
            }
        }
    }

    fn assert_room(&self) {
        let Walk { outer, inner, .. } = self.walk();
        for Operand { region, dtype, layout } in [self.indices].into_iter().chain(self.values) {
            assert!(layout.shape == self.indices.layout.shape);
            assert!(layout.span() * dtype.size() <= region.bytes());
        }
        let edges = |it: Region<'_>| it.bytes() == (self.length + 1) * self.indices.dtype.size();
        assert!(self.targets() == outer * self.length * inner && self.edges().is_none_or(edges));
        assert!(self.length > 0 || matches!(self.lookup, Lookup::Index | Lookup::Bin));
    }

    /// The type of the target's elements.
    pub fn dtype(&self) -> Dtype {
        self.values.map_or(Dtype::U64, |it| it.dtype)
    }

    /// How many elements the target has.
    pub fn targets(&self) -> usize {
        self.target.bytes() / self.dtype().size()
    }

    fn is_checked(&self) -> bool {
        let Options { combine, wraps, .. } = self.options;
        combine == Combine::Add && !wraps && self.dtype().is_integer() && self.dtype().size() < 8
    }

    /// The type that values meet in.
    pub fn total(&self) -> Dtype {
        match self.dtype() {
            dtype if self.options.combine == Combine::Put => as_bits(dtype),
            _ if self.is_checked() => Dtype::I64,
            Dtype::F16 | Dtype::Bf16 => Dtype::F32,
            dtype if dtype.size() < 4 => Dtype::I32,
            dtype => dtype,
        }
    }

    /// Whether the target cannot hold the totals.
    pub fn is_staged(&self) -> bool {
        self.total().size() != self.dtype().size()
    }

    pub fn edges(&self) -> Option<Region<'a>> {
        if let Lookup::Edges(edges) = self.lookup { Some(edges) } else { None }
    }

    /// The target's status word, if anything can go wrong.
    pub fn status(&self, stream: &Stream) -> Result<Option<BufferArg<'a>>> {
        let can_fail = self.is_checked() || !matches!(self.lookup, Lookup::Range(..));
        can_fail.then(|| BufferArg::status_of(stream, self.target)).transpose()
    }

    pub fn walk(&self) -> Walk {
        let (shape, length) = (&self.indices.layout.shape, self.length);
        let strides = [Some(self.indices), self.values].map(|operand| {
            operand.map_or([0; 4], |Operand { layout, .. }| {
                let strides = layout.strides();
                [layout.start() as isize, strides[0], strides[1], strides[2]]
            })
        });
        let range = match self.lookup {
            Lookup::Range(low, high) => {
                [low, high, (high - low) / length as f64, length as f64 / (high - low)]
            }
            _ => [0.0; 4],
        };
        Walk { length, strides, range, ..Walk::zeroed() }.with_shape([shape[0], shape[1], shape[2]])
    }

    pub fn is_flat(&self) -> bool {
        matches!(self.indices.layout.shape[..], [1, _, 1])
    }

    /// What [`is_flat`](Self::is_flat) could be for other shapes. A histogram's walk is always flat.
    pub fn flatnesses(&self) -> &'static [bool] {
        if matches!(self.lookup, Lookup::Index) { &[true, false] } else { &[true] }
    }

    /// What `combine.cuh` and `walk.cuh` need.
    pub fn macros(&self, is_flat: bool) -> Macros {
        let (stored, combine) = match self.options.combine {
            Combine::Put => (self.total(), "PUT"),
            Combine::Add => (self.dtype(), "ADD"),
            Combine::Least => (self.dtype(), "LEAST"),
            Combine::Greatest => (self.dtype(), "GREATEST"),
        };
        let lookup = match self.lookup {
            Lookup::Index => "INDEX",
            Lookup::Bin => "BIN",
            Lookup::Range(..) => "RANGE",
            Lookup::Edges(_) => "EDGES",
        };
        let is_signed = matches!(stored, Dtype::I8 | Dtype::I16 | Dtype::I32);
        let type_code = 8 * stored.size() as u64 + u64::from(is_signed);
        smallvec![
            ("STORED_TYPE", Macro::Text(stored.cpp())),
            ("TOTAL_TYPE", Macro::Text(self.total().cpp())),
            ("COMBINE", Macro::Text(combine)),
            ("IS_CHECKED", Macro::flag(self.is_checked())),
            ("INDEX_TYPE", Macro::Text(self.indices.dtype.cpp())),
            ("LOOKUP", Macro::Text(lookup)),
            ("IS_FLAT", Macro::flag(is_flat)),
            ("SUM_OUT_OF_RANGE", Macro::Number(Problem::SumOutOfRange.word() | type_code)),
            ("INDEX_OUT_OF_RANGE", Macro::Number(Problem::IndexOutOfRange.word())),
            ("NEGATIVE_BIN", Macro::Number(Problem::NegativeBin.word())),
            ("DESCENDING_EDGE", Macro::Number(Problem::DescendingEdge.word())),
        ]
    }
}

#[cfg(test)]
impl Job<'_> {
    /// Gives `test` a job to compile for: a flat sum of `f64`.
    pub fn with_example(test: impl FnOnce(&Job<'_>) -> Result<()>) -> Result<()> {
        let buffer = crate::Device::cpu().open()?.stream()?.alloc::<f64>(1)?;
        let (region, layout) = (buffer.view().region(), Layout::from_axes([(1, 1); 3])?);
        test(&Job {
            options: Options::new(Combine::Add),
            lookup: Lookup::Index,
            indices: Operand { region, dtype: Dtype::I64, layout },
            values: Some(Operand { region, dtype: Dtype::F64, layout }),
            in_use: None,
            target: region,
            length: 1,
        })
    }
}
