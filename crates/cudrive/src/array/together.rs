//! Several results from one evaluation, so that they share their passes over the data.

use smallvec::SmallVec;

use super::dag::Dag;
use super::execute::{Target, execute};
use super::layout::{Layout, Sizes};
use super::planner::{Destination, Goal};
use super::{Array, Element, Operands, supply};
use crate::core::Region;
use crate::{Result, Stream};

/// Evaluates a tuple of up to eight expressions, reductions or scans, into a tuple of new arrays. What
/// they have in common is computed once, and reductions along the same axes share a pass. The host does
/// not wait.
///
/// Results that one kernel writes also share its [status](crate::DeviceVec#overflow): if a sum does not
/// fit, reading any of them is an error.
///
/// ```
/// use cudrive::array::{Array, ArrayOps, eval_all};
///
/// # let stream = cudrive::Context::open()?.stream()?;
/// let x = Array::from_slice(&stream, 4, &[3, 1, 4, 2])?;
/// let (least, place) = eval_all(&stream, (x.min(), x.argmin()))?;
/// assert_eq!((least.item(&stream)?, place.item(&stream)?), (1, 1));
/// # Ok::<(), cudrive::Error>(())
/// ```
pub fn eval_all<'a, E: Elements>(
    stream: &Stream,
    results: impl Operands<'a, E>,
) -> Result<E::Arrays> {
    E::eval(&Joined(results.joined().dag), stream)
}

/// A tuple of one to eight [`Element`]s. This trait is sealed.
pub trait Elements: Sealed {
    /// A tuple with an [`Array`] of each.
    type Arrays;
}

pub trait Sealed {
    fn eval(results: &Joined<'_>, stream: &Stream) -> Result<Self::Arrays>
    where
        Self: Elements;
}

#[allow(missing_debug_implementations, reason = "public only for the sealed trait")]
pub struct Joined<'a>(Dag<'a>);

/// The shape of each of its results.
pub(super) fn result_shapes(dag: &Dag<'_>) -> Result<Vec<Sizes>> {
    dag.refuse_vectors()?;
    let shapes = dag.node_shapes()?;
    Ok(dag.results().iter().map(|&node| shapes[usize::from(node)]).collect())
}

/// # Safety
/// There is a new array for each result, of its shape and its type.
unsafe fn write(dag: &Dag<'_>, stream: &Stream, arrays: &[(Layout, Region<'_>)]) -> Result<()> {
    let destinations: SmallVec<[_; 8]> = arrays
        .iter()
        .map(|(layout, region)| Destination { layout, address: region.address() })
        .collect();
    let targets: SmallVec<[_; 8]> =
        arrays.iter().map(|&(_, region)| Target::Array(region)).collect();
    let stages = supply::plan(stream.context(), dag, Goal::Arrays(&destinations))?;
    // SAFETY: the stages are this expression's, and were planned for arrays that the caller made to fit.
    unsafe { execute(stream, dag, &stages, &targets) }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($name:ident)*) => {
        impl<$($name: Element),*> Elements for ($($name,)*) {
            type Arrays = ($(Array<$name>,)*);
        }

        impl<$($name: Element),*> Sealed for ($($name,)*) {
            #[allow(non_snake_case)]
            fn eval(Joined(dag): &Joined<'_>, stream: &Stream) -> Result<<Self as Elements>::Arrays> {
                let mut shapes = result_shapes(dag)?.into_iter();
                $(let $name = Array::<$name>::of_shape(stream, shapes.next().expect("each has a shape"))?;)*
                // SAFETY: these are the arrays, in the order and of the types of the operands that were joined.
                unsafe { write(dag, stream, &[$(($name.view().layout, $name.view().region)),*]) }?;
                Ok(($($name,)*))
            }
        }
    };
}

tuples!(A B C D E F G H);
