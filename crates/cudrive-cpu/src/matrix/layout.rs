//! Which lane and register hold each element of a matrix.
//!
//! Nearly every fragment is a sequence of tiles of eight rows. In a tile, each four lanes share a
//! row, and each of them holds a run of neighbouring elements. B is kept transposed, so that both
//! factors have K along their rows.

use super::{Fragment, Lanes};
use crate::scalar::Type;
use crate::scalar::modifiers::Modifiers;

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    B1,
    U4,
    S4,
    U8,
    S8,
    S32,
    F16,
    Bf16,
    Tf32,
    F32,
    F64,
}

impl Element {
    pub(super) fn take(words: &mut Modifiers<'_>) -> Option<Element> {
        words.find(|word| {
            Some(match word {
                "b1" => Element::B1,
                "u4" => Element::U4,
                "s4" => Element::S4,
                "u8" => Element::U8,
                "s8" => Element::S8,
                "s32" => Element::S32,
                "f16" => Element::F16,
                "bf16" => Element::Bf16,
                "tf32" => Element::Tf32,
                "f32" => Element::F32,
                "f64" => Element::F64,
                _ => return None,
            })
        })
    }

    pub fn bits(self) -> usize {
        match self {
            Element::B1 => 1,
            Element::U4 | Element::S4 => 4,
            Element::U8 | Element::S8 => 8,
            Element::F16 | Element::Bf16 => 16,
            Element::S32 | Element::Tf32 | Element::F32 => 32,
            Element::F64 => 64,
        }
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn per_register(self) -> usize {
        (32 / self.bits()).max(1)
    }

    pub fn is_integer(self) -> bool {
        self.bits() <= 8 || self == Element::S32
    }
}

/// The sizes in `D[m×n] = A[m×k] × B[k×n] + C[m×n]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl Shape {
    pub fn take(words: &mut Modifiers<'_>) -> Option<Shape> {
        words.find(|word| {
            let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some(Shape { m: m.parse().ok()?, n: n.parse().ok()?, k: k.parse().ok()? })
        })
    }

    /// Whether `wmma` has this shape for factors of that type.
    pub fn suits_wmma(self, factor: Element) -> bool {
        match (self.m, self.n, self.k) {
            (16, 16, 16) | (32, 8, 16) | (8, 32, 16) => matches!(factor.bits(), 8 | 16),
            (16, 16, 8) => factor == Element::Tf32,
            (8, 8, 4) => factor == Element::F64,
            (8, 8, 32) => factor.bits() == 4,
            (8, 8, 128) => factor == Element::B1,
            _ => false,
        }
    }
}

/// Which matrix of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    A,
    B,
    Accumulator,
}

#[derive(Clone, Copy, Debug)]
enum Arrangement {
    /// Tiles go down `stack` at a time, then across, then on down. Each lane holds `run` elements
    /// of a tile. A `transposed` fragment is laid out as its matrix's transpose would be.
    Tiles { run: usize, stack: usize, transposed: bool },
    /// `mma.m8n8k4` on f16 is four products, each in eight lanes, stacked here as 32 rows. A lane
    /// holds a row,
    QuadRows,
    /// or half a column,
    QuadColumns,
    /// or, for f32, a pattern of pairs.
    QuadPairs,
}

/// A matrix in a warp's registers. Registers beyond those it needs repeat the first ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub element: Element,
    pub rows: usize,
    pub columns: usize,
    pub registers: usize,
    arrangement: Arrangement,
}

impl Layout {
    fn new(element: Element, rows: usize, columns: usize, arrangement: Arrangement) -> Layout {
        Layout {
            element,
            rows,
            columns,
            registers: rows * columns / 32 / element.per_register(),
            arrangement,
        }
    }

    /// The layout that `mma` uses, or `wmma` apart from repeats.
    pub fn tiled(role: Role, element: Element, Shape { m, n, k }: Shape) -> Layout {
        // The tensor cores multiply 16 rows by 8 columns, so a wide product is done transposed.
        let transposed = m == 8 && n > 8;
        let (rows, columns, run, tall) = match role {
            Role::A => (m, k, element.per_register(), m > 8),
            Role::B => (n, k, element.per_register(), transposed),
            Role::Accumulator => (m, n, 2, m > 8 || transposed),
        };
        let transposed = transposed && role == Role::Accumulator;
        Layout::new(
            element,
            rows,
            columns,
            Arrangement::Tiles { run, stack: 1 + usize::from(tall), transposed },
        )
    }

    pub fn wmma(role: Role, element: Element, shape: Shape) -> Layout {
        let layout = Layout::tiled(role, element, shape);
        if element == Element::F16 && role != Role::Accumulator {
            Layout { registers: 8, ..layout }
        } else {
            layout
        }
    }

    /// A factor of `mma.m8n8k4` on f16. `along_k` is `.row` for A and `.col` for B.
    pub fn quad_factor(along_k: bool) -> Layout {
        Layout::new(
            Element::F16,
            32,
            4,
            if along_k { Arrangement::QuadRows } else { Arrangement::QuadColumns },
        )
    }

    pub fn quad_accumulator(element: Element) -> Layout {
        Layout::new(
            element,
            32,
            8,
            if element == Element::F16 { Arrangement::QuadRows } else { Arrangement::QuadPairs },
        )
    }

    /// `count` 8×8 matrices of 16-bit elements, one to a register, stacked as `8 × count` rows.
    pub fn squares(count: usize) -> Layout {
        Layout::new(
            Element::F16,
            8 * count,
            8,
            Arrangement::Tiles { run: 2, stack: 1, transposed: false },
        )
    }

    pub fn fragment(&self) -> Fragment {
        let ty = match self.element {
            Element::S32 => Type::S32,
            Element::F32 => Type::F32,
            Element::F64 => Type::F64,
            _ => Type::B32,
        };
        Fragment { registers: self.registers, ty }
    }

    /// Calls `visit(register, lane, shift, place)` for each element, where `place` counts row by
    /// row.
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(usize, usize, usize, usize)) {
        let (per_register, columns) = (self.element.per_register(), self.columns);
        for index in 0..self.rows * columns / 32 {
            let (register, shift) =
                (index / per_register, index % per_register * self.element.bits());
            if let Arrangement::Tiles { run, stack, transposed } = self.arrangement {
                let (width, down, right) =
                    if transposed { (self.rows, 1, columns) } else { (columns, columns, 1) };
                let (tile, across) = (index / run, width / (4 * run));
                let row = 8 * (tile % stack + tile / (stack * across) * stack);
                let column = tile / stack % across * 4 * run + index % run;
                for lane in 0..32 {
                    visit(
                        register,
                        lane,
                        shift,
                        (row + lane / 4) * down + (column + lane % 4 * run) * right,
                    );
                }
                continue;
            }
            for lane in 0..32 {
                let (row, column) = match self.arrangement {
                    Arrangement::QuadRows => (lane % 4, index),
                    Arrangement::QuadColumns => (index, lane % 4),
                    _ => (lane & 1 | index & 2, index & 5 | lane & 2),
                };
                visit(
                    register,
                    lane,
                    shift,
                    (lane / 4 % 4 * 8 + lane / 16 * 4 + row) * columns + column,
                );
            }
        }
    }

    /// The elements' bits, row by row.
    pub fn gather(&self, registers: &[Lanes]) -> Vec<u64> {
        let (mut matrix, mask) = (vec![0; self.rows * self.columns], self.element.mask());
        self.for_each(|register, lane, shift, place| {
            matrix[place] = registers[register][lane] >> shift & mask
        });
        matrix
    }

    /// Where each element is, row by row, among the elements of its 32-bit registers, which are taken
    /// one after another and lane by lane.
    pub fn places(&self) -> Vec<u16> {
        let (mut places, bits) = (vec![0; self.rows * self.columns], self.element.bits());
        self.for_each(|register, lane, shift, place| {
            places[place] = ((32 * (32 * register + lane) + shift) / bits) as u16
        });
        places
    }

    pub fn scatter(&self, matrix: &[u64], registers: &mut [Lanes]) {
        let needed = matrix.len() / 32 / self.element.per_register();
        registers[..needed].fill([0; 32]);
        self.for_each(|register, lane, shift, place| {
            registers[register][lane] |= matrix[place] << shift
        });
        for repeat in needed..self.registers {
            registers[repeat] = registers[repeat - needed];
        }
    }
}

/// Transposes each of a stack of 8×8 matrices.
pub(super) fn transpose_squares(matrix: &[u64]) -> Vec<u64> {
    (0..matrix.len()).map(|place| matrix[place / 64 * 64 + place % 8 * 8 + place / 8 % 8]).collect()
}
