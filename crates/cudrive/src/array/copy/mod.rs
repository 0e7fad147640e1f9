//! Built-in kernels for a stage that only moves elements: a copy, a fill, or a conjugate, which BLAS needs.
//!
//! They serve every type and layout, and are used where there is no compiler. So such stages are never
//! collected. They give the same bits as the compiled kernels, but for the sign of a conjugated NaN.

mod walk;

use std::sync::Arc;

use smallvec::SmallVec;

use self::walk::{Axis, TILE_SIDE, UNITS_EACH, Walk};
use super::cache::{BUILT_IN_KEY, KernelCache};
use super::element::Dtype;
use super::layout::MAX_AXES;
use super::op::Op;
use super::operand::Scalar;
use super::planner::{Kind, Stage};
use crate::core::{BufferArg, Mode, RawArg};
use crate::{Context, Grid, Kernel, Result, Stream};

/// As in `copy.ptx`.
const THREADS: usize = 256;
const AXIS_BYTES: u32 = 32;

/// What a copy reads.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Array(BufferArg<'a>),
    Value(&'a Scalar),
}

pub(super) fn is_copy(stage: &Stage) -> bool {
    let is_plain = |op| matches!(op, Op::Array | Op::Scalar);
    let moves = match &stage.nodes[..] {
        [only] => is_plain(only.op),
        [first, second] => is_plain(first.op) && second.op == Op::Conj,
        _ => false,
    };
    moves && stage.kind == Kind::Map && stage.outputs.len() == 1
}

/// # Safety
/// The stage [is a copy](is_copy), and the buffers are the spans of its slots. If they overlap, each
/// element is its own source.
pub(super) unsafe fn launch(
    stream: &Stream,
    stage: &Stage,
    mut target: BufferArg<'_>,
    source: Source<'_>,
) -> Result<()> {
    if stage.shape.count() == 0 {
        return stream.context().check();
    }
    let (to, from) = (&stage.output_slots()[0], stage.input_slots().first());
    let size = to.dtype.size();
    let addresses = match source {
        Source::Array(buffer) => (target.region.address(), Some(buffer.region.address())),
        Source::Value(_) => (target.region.address(), None),
    };
    // A complex number need be only as aligned as its parts, which then move one after the other.
    let is_aligned = (addresses.0 | addresses.1.unwrap_or(0)).is_multiple_of(size as u64);
    let item = if is_aligned { size } else { size / 2 };
    for part in (0..size).step_by(item) {
        let axes = stage.shape.iter().enumerate().map(|(axis, &length)| Axis {
            size: length,
            target: to.strides[axis] * size as isize,
            source: from.map_or(0, |it| it.strides[axis] * size as isize),
        });
        let starts =
            [Some(to), from].map(|it| it.map_or(0, |it| (it.start * size + part) as isize));
        let walk = Walk::new(axes, item, starts, addresses);
        let copy = Copy { target, source, walk, item, part, conversion: conversion(stage, part) };
        // SAFETY: the walk reaches the same bytes as the slots' strides, whose spans the caller promises.
        unsafe { copy.launch(stream) }?;
        target.mode = Mode::Update;
    }
    Ok(())
}

/// What is done to each 16 bytes on the way.
struct Conversion {
    /// The bits to flip.
    flips: [u64; 2],
    /// Each byte but 0 becomes 1.
    is_bool: u32,
}

/// For units that start `part` bytes into an element.
fn conversion(stage: &Stage, part: usize) -> Conversion {
    let dtype = stage.output_slots()[0].dtype;
    let signs: u128 = match (stage.nodes.last().map(|it| it.op), dtype) {
        (Some(Op::Conj), Dtype::C32) => 1 << 127 | 1 << 63,
        (Some(Op::Conj), Dtype::C64) => 1 << 127,
        _ => 0,
    };
    Conversion {
        flips: bytemuck::cast(signs >> (8 * part)),
        is_bool: (dtype == Dtype::Bool).into(),
    }
}

/// One launch, which moves `item` bytes from the offset `part` of each element.
struct Copy<'a> {
    target: BufferArg<'a>,
    source: Source<'a>,
    walk: Walk,
    item: usize,
    part: usize,
    conversion: Conversion,
}

impl Copy<'_> {
    /// # Safety
    /// The walk stays within the buffers.
    unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        let (value, parameter, word) = match self.source {
            Source::Array(_) => (&[0; 8][..], 0, 8),
            Source::Value(scalar) => (scalar.bytes(), scalar.parameter, self.item.min(8)),
        };
        let kernels = load(stream.context(), self.walk.unit, value.len(), word)?;
        let mut axes = self.walk.axes.clone();
        let places = |axes: &[Axis]| axes.iter().map(|axis| axis.size).product::<usize>();

        if let Some(down) = self.walk.axis_to_transpose() {
            axes[1..=down].rotate_right(1);
            let sides = [axes[0], axes[1]].map(|it| [it.size as isize, it.target, it.source]);
            axes[..2].iter_mut().for_each(|axis| *axis = axis.in_steps_of(TILE_SIDE));
            let grid = Grid::new(places(&axes), [TILE_SIDE, THREADS / TILE_SIDE]);
            // SAFETY: each block has one of the tiles that cover the walk, and leaves out what is beyond its sides.
            return unsafe {
                self.run(stream, &kernels[1], grid, &axes, each(sides.as_flattened()))
            };
        }
        let long = self.walk.long_axis();
        let (length, offset) = (axes[long].size, long as u32 * AXIS_BYTES);
        axes[long].size = length.div_ceil(UNITS_EACH);
        let step = axes[long].in_steps_of(axes[long].size);
        let steps = [length as isize, axes[long].size as isize, step.target, step.source];
        // The offsets of the two halves of a unit within the value, and what repeats a word over each.
        let repeater = usize::MAX / (usize::MAX >> (64 - 8 * word));
        let halves = [self.part, if self.item == 16 { 8 } else { self.part }];
        let own = (each(std::slice::from_ref(&offset)).chain(each(&steps)))
            .chain([RawArg::of_parameter(value, parameter)])
            .chain(each(&halves).chain(each(std::slice::from_ref(&repeater))));
        // SAFETY: the threads cover the walk, and leave out what is beyond its long axis.
        unsafe { self.run(stream, &kernels[0], Grid::covering(places(&axes), THREADS), &axes, own) }
    }

    /// Launches with the arguments that both kernels begin with, and then the kernel's `own`.
    ///
    /// # Safety
    /// With those, it stays within the buffers.
    unsafe fn run<'r>(
        &self,
        stream: &Stream,
        kernel: &Kernel,
        grid: Grid,
        axes: &[Axis],
        own: impl Iterator<Item = RawArg<'r>>,
    ) -> Result<()> {
        let (mut table, end) = ([[0; 4]; MAX_AXES], axes.len() as u32 * AXIS_BYTES);
        for (row, axis) in table.iter_mut().zip(axes) {
            *row = [axis.size, usize::MAX / axis.size, axis.target as usize, axis.source as usize];
        }
        let Conversion { flips, is_bool } = &self.conversion;
        let mut args = SmallVec::<[RawArg<'_>; 18]>::new();
        args.push(RawArg::of_buffer(self.target));
        args.push(match self.source {
            Source::Array(buffer) => RawArg::of_buffer(buffer),
            Source::Value(_) => RawArg::of_bytes(&[0; 8]),
        });
        args.extend(each(&self.walk.starts));
        args.extend([bytemuck::bytes_of(&table), bytemuck::bytes_of(&end)].map(RawArg::of_bytes));
        args.extend(each(flips).chain(each(std::slice::from_ref(is_bool))));
        own.for_each(|arg| args.push(arg));
        // SAFETY: the caller promises that the kernel stays within its buffers, which is all that this asks.
        unsafe { stream.launch_raw(kernel, &grid, &args) }
    }
}

/// An argument for each number.
fn each<T: bytemuck::NoUninit>(numbers: &[T]) -> impl Iterator<Item = RawArg<'_>> {
    numbers.iter().map(|number| RawArg::of_bytes(bytemuck::bytes_of(number)))
}

/// `copy` and `transpose`, for a unit of this size, and for a value of this size that is read in words.
fn load(context: &Context, unit: usize, value: usize, word: usize) -> Result<Arc<[Kernel]>> {
    let key = [BUILT_IN_KEY, unit as u64, value as u64, word as u64];
    KernelCache::of(context).get_or_load(&key, |context| {
        let module = context.load_portable_ptx(&instance(unit, value, word))?;
        ["copy", "transpose"].into_iter().map(|name| module.kernel(name)).collect()
    })
}

fn instance(unit: usize, value: usize, word: usize) -> String {
    let (kind, data) = if unit == 16 {
        ("v2.u64".into(), "{%x#, %y#}")
    } else {
        (format!("u{}", 8 * unit), "%x#")
    };
    let text = (include_str!("copy.ptx").replace("UNIT", &kind).replace("DATA", data))
        .replace("WIDTH", &unit.to_string())
        .replace("TILE_BYTES", &(TILE_SIDE * (TILE_SIDE + 1) * unit).to_string())
        .replace("SIZE", &value.to_string())
        .replace("BITS", &(8 * word).to_string());
    let repeated = |line: &str| match line.contains('#') {
        true => (0..UNITS_EACH).map(|number| line.replace('#', &number.to_string())).collect(),
        false => line.to_owned(),
    };
    text.split_inclusive('\n').map(repeated).collect()
}

#[cfg(test)]
mod tests {
    use crate::{Arch, Program, Result};

    #[test]
    fn both_kernels_start_early_on_hopper() -> Result<()> {
        let program = Program::from_ptx(&super::instance(16, 4, 4).replace("sm_50", "sm_70"))?;
        assert_eq!(program.early_start(Arch::new(9, 0)).kernels.len(), 2);
        Ok(())
    }
}
