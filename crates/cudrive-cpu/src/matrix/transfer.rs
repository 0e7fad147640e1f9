//! `ldmatrix`, `stmatrix`, `wmma.load` and `wmma.store`: between memory and a fragment, one
//! contiguous line of the matrix at a time.

use std::convert::Infallible;
use std::sync::OnceLock;

use super::layout::{Element, Layout, Role, Shape, transpose_squares};
use super::words::Permutation;
use super::{Fragment, Lanes};
use crate::scalar::modifiers::Modifiers;

/// The longest line: 32 elements of four bytes.
const MAX_LINE_BYTES: usize = 128;

/// `ldmatrix`, `stmatrix`, `wmma.load` or `wmma.store`. The state space among the modifiers is the
/// caller's to read.
#[derive(Clone, Debug)]
pub struct Transfer {
    layout: Layout,
    is_store: bool,
    /// One address and a stride (`wmma`), not an address for each line.
    strided: bool,
    /// The lines in memory are the layout's columns, or for `.trans` those of each square.
    transposed: bool,
    permutation: OnceLock<Option<Permutation>>,
}

/// One contiguous row or column in memory.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The lane that gave the address.
    pub lane: usize,
    /// Where the line starts, in the instruction's state space.
    pub address: u64,
    /// What the address must be a multiple of.
    pub align: u64,
}

impl Transfer {
    /// `None` for other instructions, `wmma.mma` among them. `opcode` is the first word alone.
    pub fn decode(opcode: &str, modifiers: &[&str]) -> Result<Option<Transfer>, String> {
        let words = &mut Modifiers::new(opcode, modifiers);
        let transfer = match opcode {
            "ldmatrix" | "stmatrix" => {
                words.require(&["m8n8"])?;
                words.require(&["b16"])?;
                let layout =
                    Layout::squares(words.require(&["x1", "x2", "x4"])?[1..].parse().unwrap_or(1));
                Transfer {
                    layout,
                    is_store: opcode == "stmatrix",
                    strided: false,
                    transposed: words.flag("trans"),
                    permutation: OnceLock::new(),
                }
            }
            "wmma" if !words.has("mma") => {
                Transfer::decode_wmma(words).ok_or_else(|| words.no_such_form())?
            }
            _ => return Ok(None),
        };
        words.require(&["sync"])?;
        words.flag("aligned");
        words.find(|word| {
            (matches!(word, "shared" | "shared::cta") || (transfer.strided && word == "global"))
                .then_some(())
        });
        words.finish()?;
        Ok(Some(transfer))
    }

    fn decode_wmma(words: &mut Modifiers<'_>) -> Option<Transfer> {
        use Element::*;
        let is_store = words.one_of(&["load", "store"])? == "store";
        let role = match words.one_of(if is_store { &["d"] } else { &["a", "b", "c"] })? {
            "a" => Role::A,
            "b" => Role::B,
            _ => Role::Accumulator,
        };
        let (shape, element) = (Shape::take(words)?, Element::take(words)?);
        let transposed = (words.one_of(&["row", "col"])? == "col") != (role == Role::B);
        let factors: &[Element] = match (role, element) {
            (Role::Accumulator, F32) => &[F16, Tf32],
            (Role::Accumulator, S32) => &[S8, S4, B1],
            (Role::Accumulator, F16 | F64) | (Role::A | Role::B, _) => &[element],
            _ => &[],
        };
        let fits = factors.iter().any(|&factor| shape.suits_wmma(factor))
            && !(transposed && element.bits() < 8);
        fits.then(|| Transfer {
            layout: Layout::wmma(role, element, shape),
            is_store,
            strided: true,
            transposed,
            permutation: OnceLock::new(),
        })
    }

    /// Whether this writes memory.
    pub fn is_store(&self) -> bool {
        self.is_store
    }

    /// The register operand.
    pub fn fragment(&self) -> Fragment {
        self.layout.fragment()
    }

    /// Whether a last operand may give the stride.
    pub fn takes_stride(&self) -> bool {
        self.strided
    }

    /// Fills `registers`. `addresses` has each lane's address operand, and `stride` is lane 0's
    /// stride operand if one is written.
    pub fn load<E>(
        &self,
        addresses: &Lanes,
        stride: Option<u32>,
        registers: &mut [Lanes],
        mut read: impl FnMut(Access, &mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let ((lines, length), element) = (self.lines(), self.layout.element);
        let mut matrix = vec![0; lines * length];
        for line in 0..lines {
            let mut words = [[0; 8]; MAX_LINE_BYTES / 8];
            read(
                self.access(addresses, stride, line),
                &mut words.as_flattened_mut()[..length * element.bits() / 8],
            )?;
            for index in 0..length {
                let bit = index * element.bits();
                matrix[self.place(line, index)] =
                    u64::from_le_bytes(words[bit / 64]) >> (bit % 64) & element.mask();
            }
        }
        self.layout.scatter(&self.turn_squares(matrix), registers);
        Ok(())
    }

    /// Writes `registers` to memory. The other arguments are as for `load`.
    pub fn store<E>(
        &self,
        addresses: &Lanes,
        stride: Option<u32>,
        registers: &[Lanes],
        mut write: impl FnMut(Access, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let ((lines, length), size) = (self.lines(), self.layout.element.bits() / 8);
        let matrix = self.turn_squares(self.layout.gather(registers));
        for line in 0..lines {
            let bytes = &mut [0; MAX_LINE_BYTES][..length * size];
            for (index, bytes) in bytes.chunks_mut(size).enumerate() {
                bytes.copy_from_slice(&matrix[self.place(line, index)].to_le_bytes()[..size]);
            }
            write(self.access(addresses, stride, line), bytes)?;
        }
        Ok(())
    }

    /// How a load turns the lines into registers, or a store the registers into lines, if its
    /// registers have 32 bits. It is made on first use, by loading bytes that tell their own places.
    pub(crate) fn permutation(&self) -> Option<&Permutation> {
        let find = || {
            let (lines, bytes) = self.lines_in_bytes();
            let mut sources = vec![0_u16; lines * bytes];
            for shift in [0, 8] {
                let (mut registers, mut next) = (vec![[0; 32]; self.layout.registers], 0_u16..);
                let Ok(()) = self.load(&[0; 32], None, &mut registers, |_, line| {
                    line.iter_mut()
                        .zip(&mut next)
                        .for_each(|(byte, at)| *byte = (at >> shift) as u8);
                    Ok::<(), Infallible>(())
                });
                let loaded =
                    registers.as_flattened().iter().flat_map(|&lane| (lane as u32).to_le_bytes());
                sources
                    .iter_mut()
                    .zip(loaded)
                    .for_each(|(at, byte)| *at |= u16::from(byte) << shift);
            }
            let load = Permutation::of_bytes(&sources);
            if self.is_store { load.inverse() } else { load }
        };
        self.permutation.get_or_init(|| (self.layout.element != Element::F64).then(find)).as_ref()
    }

    /// How many lines there are, and how many bytes in each.
    #[inline(always)]
    pub(crate) fn lines_in_bytes(&self) -> (usize, usize) {
        let (lines, length) = self.lines();
        (lines, length * self.layout.element.bits() / 8)
    }

    /// How many lines there are, and how many elements in each.
    fn lines(&self) -> (usize, usize) {
        let Layout { rows, columns, .. } = self.layout;
        if self.strided && self.transposed { (columns, rows) } else { (rows, columns) }
    }

    fn place(&self, line: usize, index: usize) -> usize {
        let (row, column) =
            if self.strided && self.transposed { (index, line) } else { (line, index) };
        row * self.layout.columns + column
    }

    fn turn_squares(&self, matrix: Vec<u64>) -> Vec<u64> {
        if self.transposed && !self.strided { transpose_squares(&matrix) } else { matrix }
    }

    /// For `wmma`, the bits from one line to the next.
    #[inline(always)]
    pub(crate) fn pitch_in_bits(&self, stride: Option<u32>) -> u64 {
        stride.map_or(self.lines().1 as u64, u64::from) * self.layout.element.bits() as u64
    }

    fn access(&self, addresses: &Lanes, stride: Option<u32>, line: usize) -> Access {
        if !self.strided {
            return Access { lane: line, address: addresses[line], align: 16 };
        }
        let bits = self.layout.element.bits() as u64;
        // The ISA asks for more alignment, but this is what the GPU's own loads need.
        Access {
            lane: 0,
            address: addresses[0].wrapping_add(line as u64 * self.pitch_in_bits(stride) / 8),
            align: bits.max(32) / 8,
        }
    }
}
