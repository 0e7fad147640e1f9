//! `mma`, `mma.sp`, `wmma.mma` and `movmatrix`: from fragments to a fragment.

use std::sync::OnceLock;

use super::accumulate::{self, Term};
use super::dense::Dense;
use super::layout::{Element, Layout, Role, Shape, transpose_squares};
use super::{Fragment, Lanes};
use crate::scalar::format::{self, Rounding};
use crate::scalar::modifiers::Modifiers;
use crate::scalar::{Type, fused_f64};

const ONE_REGISTER: Fragment = Fragment { registers: 1, ty: Type::B32 };

/// `mma`, `mma.sp`, `wmma.mma` or `movmatrix`.
#[derive(Clone, Debug)]
pub struct Product {
    /// `None` for `movmatrix`.
    multiply: Option<Multiply>,
    sources: [Fragment; 5],
    source_count: usize,
    dense: OnceLock<Option<Dense>>,
}

#[derive(Clone, Copy, Debug)]
struct Multiply {
    a: Layout,
    b: Layout,
    c: Layout,
    d: Layout,
    /// A holds half of its elements, and metadata says where they belong.
    sparse: bool,
    /// Four separate products, in eight lanes each.
    quads: bool,
    /// How many products a float sum takes in before it is rounded.
    block: usize,
    saturate: bool,
    xor: bool,
    rounding: Rounding,
}

impl Product {
    /// `None` for other instructions, `wmma.load` and `wmma.store` among them. `opcode` is the
    /// first word alone.
    pub fn decode(opcode: &str, modifiers: &[&str]) -> Result<Option<Product>, String> {
        let words = &mut Modifiers::new(opcode, modifiers);
        let mut product = Product {
            multiply: None,
            sources: [ONE_REGISTER; 5],
            source_count: 1,
            dense: OnceLock::new(),
        };
        if opcode == "movmatrix" {
            for word in ["m8n8", "trans", "b16"] {
                words.require(&[word])?;
            }
        } else if opcode == "mma" || (opcode == "wmma" && words.flag("mma")) {
            let multiply =
                Multiply::decode(words, opcode == "wmma").ok_or_else(|| words.no_such_form())?;
            product.sources[..3].copy_from_slice(
                &[multiply.a, multiply.b, multiply.c].map(|layout| layout.fragment()),
            );
            product.source_count = if multiply.sparse { 5 } else { 3 };
            product.multiply = Some(multiply);
        } else {
            return Ok(None);
        }
        words.require(&["sync"])?;
        words.flag("aligned");
        words.finish()?;
        Ok(Some(product))
    }

    /// The destination operand.
    pub fn result(&self) -> Fragment {
        self.multiply.map_or(ONE_REGISTER, |multiply| multiply.d.fragment())
    }

    /// The source operands in order. For `mma.sp`, the metadata and the selector come last.
    pub fn sources(&self) -> &[Fragment] {
        &self.sources[..self.source_count]
    }

    /// A faster way to the same result, if its form has one. It is made on first use.
    pub(crate) fn dense(&self) -> Option<&Dense> {
        let plan = || {
            let Multiply { a, b, c, d, sparse, quads, block, saturate, .. } = self.multiply?;
            let is_usual = !sparse && !quads && c.element == d.element;
            is_usual.then(|| Dense::new([&a, &b, &c], block, saturate))?
        };
        self.dense.get_or_init(plan).as_ref()
    }

    /// `sources` holds the registers of all source operands, one after another.
    pub fn eval(&self, sources: &[Lanes], result: &mut [Lanes]) {
        match &self.multiply {
            Some(multiply) => multiply.eval(sources, result),
            None => {
                let square = Layout::squares(1);
                square.scatter(&transpose_squares(&square.gather(sources)), result);
            }
        }
    }
}

impl Multiply {
    fn decode(words: &mut Modifiers<'_>, wmma: bool) -> Option<Multiply> {
        use Element::*;
        let shape = Shape::take(words)?;
        let sparse = !wmma && words.one_of(&["sp", "sp::ordered_metadata"]).is_some();
        let along_k =
            [words.one_of(&["row", "col"])? == "row", words.one_of(&["row", "col"])? == "col"];
        let [d, a, b, c] = match [(); 4].map(|()| Element::take(words)) {
            [Some(d), Some(c), None, None] if wmma => [d, F16, F16, c],
            [d, a, b, c] => [d?, a?, b?, c?],
        };
        let types_fit = match a {
            F16 => b == F16 && matches!(c, F16 | F32) && matches!(d, F16 | F32),
            Bf16 | Tf32 => (b, c, d) == (a, F32, F32),
            F64 => (b, c, d) == (F64, F64, F64),
            S32 | F32 => false,
            _ => (b.bits(), c, d) == (a.bits(), S32, S32),
        };
        let quads = !wmma && !sparse && a == F16 && shape == Shape { m: 8, n: 8, k: 4 };
        let any_layout = quads || (wmma && a.bits() >= 8);
        let shape_fits =
            if wmma { shape.suits_wmma(a) } else { quads || suits_mma(shape, a, sparse) };
        if !types_fit || !shape_fits || !(any_layout || along_k == [true; 2]) {
            return None;
        }
        let xor = a == B1 && words.one_of(&["xor", "and"]).filter(|_| words.flag("popc"))? == "xor";
        let layout = if wmma { Layout::wmma } else { Layout::tiled };
        let stored = Shape { k: shape.k >> usize::from(sparse), ..shape };
        let accumulator = |ty| {
            if quads { Layout::quad_accumulator(ty) } else { layout(Role::Accumulator, ty, shape) }
        };
        Some(Multiply {
            a: if quads { Layout::quad_factor(along_k[0]) } else { layout(Role::A, a, stored) },
            b: if quads { Layout::quad_factor(along_k[1]) } else { layout(Role::B, b, shape) },
            c: accumulator(c),
            d: accumulator(d),
            sparse,
            quads,
            block: if wmma && a == Tf32 { 4 } else { stored.k },
            saturate: matches!(a.bits(), 4 | 8) && words.flag("satfinite"),
            xor,
            rounding: if a == F64 {
                words.rounding().unwrap_or_default()
            } else {
                Rounding::Nearest
            },
        })
    }

    fn eval(&self, sources: &[Lanes], result: &mut [Lanes]) {
        let (element, from, to) = (self.a.element, self.c.element, self.d.element);
        let d = if element.is_integer() {
            self.each_element(sources, accumulate::integer, |a, b, c| {
                let products: i32 =
                    a.iter().zip(b).map(|(a, b)| if self.xor { a ^ b } else { a * b }).sum();
                let sum = if self.saturate {
                    products.saturating_add(c as i32)
                } else {
                    products.wrapping_add(c as i32)
                };
                (sum as u32).into()
            })
        } else if element == Element::F64 {
            let chain = |a: &[u64], b: &[u64], c| {
                a.iter().zip(b).fold(c, |c, (&a, &b)| fused_f64(a, b, c, self.rounding))
            };
            self.each_element(sources, |_, bits| bits, chain)
        } else if self.quads {
            self.each_element(sources, Term::new, |a, b, c| {
                accumulate::chained_sum(a, b, Term::new(from, c), to)
            })
        } else if from != to {
            // The sum is made in f32, with a conversion on the side that is f16.
            self.each_element(sources, Term::new, |a, b, c| {
                let c = format::F32.narrow(Term::new(from, c).value, Rounding::Nearest);
                let sum = accumulate::fused_sum(a, b, Term::new(Element::F32, c), Element::F32);
                match to {
                    Element::F16 => format::F16.narrow(format::F32.widen(sum), Rounding::Nearest),
                    _ => sum,
                }
            })
        } else {
            self.each_element(sources, Term::new, |a, b, c| {
                let blocks = a.chunks(self.block).zip(b.chunks(self.block));
                blocks.fold(c, |c, (a, b)| accumulate::fused_sum(a, b, Term::new(from, c), to))
            })
        };
        self.d.scatter(&d, result);
    }

    /// Calls `sum` with a row of A, the elements of B that it meets, and the bits of C's element.
    fn each_element<T: Copy>(
        &self,
        sources: &[Lanes],
        decode: impl Fn(Element, u64) -> T,
        sum: impl Fn(&[T], &[T], u64) -> u64,
    ) -> Vec<u64> {
        let (a, rest) = sources.split_at(self.a.registers);
        let (b, rest) = rest.split_at(self.b.registers);
        let (c, rest) = rest.split_at(self.c.registers);
        let values = |layout: &Layout, registers| -> Vec<T> {
            layout.gather(registers).into_iter().map(|bits| decode(layout.element, bits)).collect()
        };
        let (a, b, mut d) = (values(&self.a, a), values(&self.b, b), self.c.gather(c));
        let mut picked = Vec::new();
        for (row, (a, d)) in a.chunks(self.a.columns).zip(d.chunks_mut(self.c.columns)).enumerate()
        {
            let first = if self.quads { row / 8 * 8 } else { 0 };
            let places =
                self.sparse.then(|| self.sparse_columns(row, &rest[0], rest[1][0] as usize));
            for (mut b, d) in b.chunks(self.b.columns).skip(first).zip(d) {
                if let Some(places) = &places {
                    picked.clear();
                    picked.extend(places.iter().map(|&k| b[k]));
                    b = &picked;
                }
                *d = sum(a, b, *d);
            }
        }
        d
    }

    /// The column of each stored element of a row of a sparse A.
    ///
    /// Two bits of metadata place a unit among the four of its chunk, of which two are stored. A
    /// unit is 16 bits of floats or 8 bits of integers, so it may be half an element, or two.
    fn sparse_columns(&self, row: usize, metadata: &Lanes, selector: usize) -> Vec<usize> {
        let (bits, integers) = (self.a.element.bits(), self.a.element.is_integer());
        let unit_bits = if integers { 8 } else { 16 };
        // Rows r and r + 8 share four lanes, of which the selector picks as many as they fill.
        let lanes = self.a.columns * bits / unit_bits / 8;
        let (first, lower) = (row % 8 * 4 + selector % (4 / lanes) * lanes, row / 8);
        let column = |stored: usize| {
            let (unit, within) = (stored * bits / unit_bits, stored * bits % unit_bits);
            let (lane, field) = if integers {
                (unit / 16 * 2 + lower, unit % 16)
            } else {
                (unit / 8, unit % 8 + 8 * lower)
            };
            let position = (metadata[first + lane] >> (2 * field) & 3) as usize;
            ((unit / 2 * 4 + position) * unit_bits + within) / bits
        };
        (0..self.a.columns).map(column).collect()
    }
}

fn suits_mma(Shape { m, n, k }: Shape, factor: Element, sparse: bool) -> bool {
    // The K of one tile.
    let step = 4 * factor.per_register();
    match (m, n, factor) {
        (16, 8, Element::B1 | Element::F64) if sparse => false,
        (16, 8, _) if sparse => k == 2 * step || k == 4 * step,
        (16, 8, _) => k == step || k == 2 * step || (factor == Element::F64 && k == 16),
        (8, 8, _) => !sparse && k == step && (factor.is_integer() || factor == Element::F64),
        _ => false,
    }
}
