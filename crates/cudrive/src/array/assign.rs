//! Writing results to arrays: new ones, or existing ones that the expression may also read.

use bytemuck::Pod;

use super::dag::Dag;
use super::element::Accepts;
use super::execute::{Target, execute};
use super::layout::{Layout, mismatch};
use super::planner::{Destination, Goal};
use super::view::require_one;
use super::{Array, ArrayView, ArrayViewMut, Element, Expr, Reduction, Scan, dense, supply};
use crate::backend::Space;
use crate::core::Region;
use crate::graph::Parameter;
use crate::{Buffer, Result, Stream, View};

/// What an array can be given: an [operand](super::Operand), which may be a [`Reduction`] or a [`Scan`],
/// or a [`Result`] of one, so that [`Array::update`]'s closure can use `?`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be assigned to an array of `{T}`",
    note = "convert between element types with `cast`"
)]
pub trait Assignable<T: Element>: Sealed<T> {}

impl<T: Element, A: Sealed<T>> Assignable<T> for A {}

pub trait Sealed<T> {
    fn assign_to(self, stream: &Stream, target: ArrayViewMut<'_, T>) -> Result<()>;
}

#[inline]
pub(super) fn eval<T: Element>(expr: &Expr<'_, T>, stream: &Stream) -> Result<Array<T>> {
    let array = Array::of_shape(stream, expr.dag.fixed_shape()?)?;
    // SAFETY: the array is new, and has the result's shape.
    unsafe { write(expr, stream, &array.view()) }?;
    Ok(array)
}

pub(super) fn item<T: Element>(expr: &Expr<'_, T>, stream: &Stream) -> Result<T> {
    require_one(&expr.dag.fixed_shape()?)?;
    eval(expr, stream)?.item(stream)
}

#[inline]
fn assign<T: Element>(
    expr: &Expr<'_, T>,
    stream: &Stream,
    target: &ArrayView<'_, T>,
) -> Result<()> {
    let (shape, wanted) = (expr.dag.fixed_shape()?, &target.layout.shape);
    if !shape.broadcast_with(wanted).is_ok_and(|both| both == *wanted) {
        return Err(mismatch(format!(
            "a result of shape {shape:?} does not fit an array of shape {wanted:?}"
        )));
    }
    // SAFETY: the result fits the target, which comes from an `ArrayViewMut` or is being written already.
    unsafe { write(expr, stream, target) }
}

/// # Safety
/// The result has a fixed shape, which broadcasts to the target's, and the caller may write the target.
#[inline]
unsafe fn write<T: Element>(
    expr: &Expr<'_, T>,
    stream: &Stream,
    target: &ArrayView<'_, T>,
) -> Result<()> {
    // SAFETY: the caller promises the shape and the right to write, and a view's region is its layout's span.
    let is_written = unsafe {
        dense::try_write(stream, &expr.dag, &target.layout, target.region)?
            || try_write_in_stages(stream, &expr.dag, &target.layout, target.region)?
    };
    // A new array can always be written, and then so can a copy of it.
    if is_written { Ok(()) } else { assign(&Expr::new(&eval(expr, stream)?), stream, target) }
}

/// Gives `false` if the result must pass through a temporary array.
///
/// # Safety
/// As for [`dense::try_write`].
unsafe fn try_write_in_stages(
    stream: &Stream,
    dag: &Dag<'_>,
    layout: &Layout,
    target: Region<'_>,
) -> Result<bool> {
    let (context, destination) =
        (stream.context(), Destination { layout, address: target.address() });
    let stages = supply::plan(context, dag, Goal::Arrays(&[destination]))?;
    // Another GPU's pinned memory is within reach, but its status is not.
    let reaches_status = || context.reaches(target.context(), Space::Device);
    if !stages.last().can_overwrite(dag, target)
        || (stages.last().can_fail(dag) && !reaches_status())
    {
        return Ok(false);
    }
    // SAFETY: the stages are this expression's. They were planned for this target, which the caller
    // promises may be written, and the last can overwrite it.
    unsafe { execute(stream, dag, &stages, &[Target::Array(target)]) }.map(|()| true)
}

macro_rules! assignables {
    ($([$($generics:tt)*] $type:ty, |$it:ident| $expr:expr;)*) => {$(
        impl<$($generics)*> Sealed<T> for $type {
            #[inline]
            fn assign_to(self, stream: &Stream, target: ArrayViewMut<'_, T>) -> Result<()> {
                let $it = self;
                assign($expr, stream, &target.0)
            }
        }
    )*};
}

assignables! {
    [T: Element] Expr<'_, T>, |it| &it;
    [T: Element] &Expr<'_, T>, |it| it;
    [T: Element] Reduction<'_, T>, |it| &Expr::<T>::new(it);
    [T: Element] &Reduction<'_, T>, |it| &Expr::<T>::new(it);
    [T: Element] Scan<'_, T>, |it| &Expr::<T>::new(it);
    [T: Element] &Scan<'_, T>, |it| &Expr::<T>::new(it);
    [T: Element + Accepts<S>, S: Element] S, |it| &Expr::<T>::new(<T as Accepts<S>>::accept(it));
    [T: Element] Array<T>, |it| &Expr::<T>::new(&it);
    [T: Element] &Parameter<T>, |it| &Expr::<T>::new(it);
    [T: Element] &Array<T>, |it| &Expr::<T>::new(it);
    [T: Element] ArrayView<'_, T>, |it| &Expr::<T>::new(it);
    [T: Element] &ArrayView<'_, T>, |it| &Expr::<T>::new(it);
    [T: Element] &ArrayViewMut<'_, T>, |it| &Expr::<T>::new(it);
    [T: Element<Stored = T> + Pod] View<'_, T>, |it| &Expr::<T>::new(it);
    [T: Element<Stored = T> + Pod, K] &Buffer<T, K>, |it| &Expr::<T>::new(it);
}

impl<T: Element, A: Sealed<T>> Sealed<T> for Result<A> {
    fn assign_to(self, stream: &Stream, target: ArrayViewMut<'_, T>) -> Result<()> {
        self?.assign_to(stream, target)
    }
}

impl<T: Element> Array<T> {
    /// Overwrites it with a result, which is broadcast to its shape. The host does not wait.
    #[inline]
    pub fn assign(&mut self, stream: &Stream, value: impl Assignable<T>) -> Result<()> {
        value.assign_to(stream, self.view_mut())
    }

    /// Overwrites it with a result that is computed from its old elements, as in `|x| x * 2 + &y`.
    ///
    /// If an element is needed in another place than its own, as in `|x| x.t()`, the result passes
    /// through a temporary array.
    pub fn update<'a, A: Assignable<T>>(
        &'a mut self,
        stream: &Stream,
        value: impl FnOnce(ArrayView<'a, T>) -> A,
    ) -> Result<()> {
        let old = self.view();
        value(old).assign_to(stream, ArrayViewMut(old))
    }
}

impl<T: Element> ArrayViewMut<'_, T> {
    /// As [`Array::assign`].
    #[inline]
    pub fn assign(&mut self, stream: &Stream, value: impl Assignable<T>) -> Result<()> {
        value.assign_to(stream, self.view_mut())
    }

    /// As [`Array::update`].
    pub fn update<'a, A: Assignable<T>>(
        &'a mut self,
        stream: &Stream,
        value: impl FnOnce(ArrayView<'a, T>) -> A,
    ) -> Result<()> {
        value(self.0).assign_to(stream, ArrayViewMut(self.0))
    }
}
