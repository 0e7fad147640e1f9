//! The softmax, as an expression.

use super::axis::SignedAxis;
use super::dag::Dag;
use super::element::Dtype;
use super::fold::{Fold, Folding};
use super::op::Op;
use super::planner::longest_resident_row;
use super::{ArrayOps, Expr, Float, Reduction};

pub(super) fn softmax<T: Float>(x: Expr<'_, T>, axis: SignedAxis) -> Expr<'_, T> {
    match T::DTYPE {
        Dtype::F16 | Dtype::Bf16 => in_own_type(x.cast::<f32>(), axis).cast(),
        _ => in_own_type(x, axis),
    }
}

fn in_own_type<'a, T: Float>(x: Expr<'a, T>, axis: SignedAxis) -> Expr<'a, T> {
    let length = x.dag.shape().and_then(|shape| Ok(shape[shape.axis(axis)?]));
    if matches!(length, Ok(0)) {
        return x;
    }
    let along = |reduction: Reduction<'a, T>| reduction.axis(axis).keep_axes();
    // `Any` is a maximum that accepts no elements, as an empty device vector has.
    let greatest = match x.dag.vectors().next() {
        Some(_) => Reduction::new(x.clone(), Fold::Any, T::BOUNDS[0]),
        None => (&x).max(),
    };
    let powers = (&x - along(greatest)).exp();
    // A line that stays on the chip is best read by a plain sum. For a longer one, this sum can share
    // its pass with the maximum, since it does not wait for that.
    let total = match length {
        Ok(length) if is_long(length, T::DTYPE) => {
            Reduction::new(x, Fold::ShiftedSumExp, T::BOUNDS[0])
        }
        _ => (&powers).sum(),
    };
    powers * (Expr::<T>::literal(1.0) / along(total))
}

pub(super) fn is_long(length: usize, dtype: Dtype) -> bool {
    length > longest_resident_row(dtype.size())
}

/// The nodes that an expression would have if `is_long` chose the form of each softmax in it, so that a
/// bundle can have the kernels of both forms. It is `None` if they are the same. It must not be executed.
pub(super) fn refit<'a>(dag: &Dag<'a>, is_long: impl Fn(usize, Dtype) -> bool) -> Option<Dag<'a>> {
    let (shapes, mut refitted) = (dag.node_shapes().ok()?, None);
    let node = |position: u16| &dag.nodes[usize::from(position)];
    // The `x` of a node that is `exp(x - max(x))`.
    let shifted = |position: u16| {
        let power = Some(node(position)).filter(|it| it.op == Op::Exp)?;
        let gap = Some(node(power.inputs()[0])).filter(|it| it.op == Op::Sub)?;
        let (x, greatest) = (gap.inputs()[0], node(gap.inputs()[1]));
        (greatest.op == Op::Fold && greatest.inputs() == [x]).then_some(x)
    };
    for (position, total) in (0..).zip(&dag.nodes).filter(|(_, it)| it.op == Op::Fold) {
        let (folding, input) = (&dag.foldings[usize::from(total.index)], total.inputs()[0]);
        let length = folding.line.count(&shapes[usize::from(input)]);
        let (fold, input) = match (&folding.fold, is_long(length, total.dtype)) {
            (Fold::Sum, true) if !folding.is_scan() => (Fold::ShiftedSumExp, shifted(input)),
            (Fold::ShiftedSumExp, false) => {
                (Fold::Sum, (0..position).rfind(|&it| shifted(it) == Some(input)))
            }
            _ => continue,
        };
        let Some(input) = input else { continue };
        let other = refitted.get_or_insert_with(|| dag.clone());
        let total = &mut other.nodes[usize::from(position)];
        (total.index, total.inputs_mut()[0]) = (other.foldings.len() as u16, input);
        other.foldings.push(Folding { fold, ..folding.clone() });
    }
    refitted
}
