//! N-dimensional arrays on the device, with expressions that are fused into kernels.
//!
//! Operators and the methods of [`ArrayOps`] compute nothing: they build an [`Expr`]. Evaluating it
//! runs as few fused kernels as it can, usually one, which its [`Plan`] shows. NVRTC compiles each kernel
//! when it is first needed, and it then serves all sizes and scalar values that suit its schedule. A program
//! that [embeds its kernels](include_bundle) needs no NVRTC, and nor do copies and fills.
//!
//! ```
//! use cudrive::array::{Array, ArrayOps};
//!
//! let stream = cudrive::Context::open()?.stream()?;
//! let a = Array::from_slice(&stream, [2, 3], &[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let row = Array::from_slice(&stream, [3], &[1.0_f32, 4.0, 9.0])?;
//!
//! let b = (&a * 2.0 + row.sqrt()).eval(&stream)?;
//! assert_eq!(b.to_vec(&stream)?, [3.0, 6.0, 9.0, 9.0, 12.0, 15.0]);
//! assert_eq!((&a * &b).sum().item(&stream)?, 228.0);
//! assert_eq!(a.t().max().axis(1).to_vec(&stream)?, [4.0, 5.0, 6.0]);
//! assert_eq!(a.select(b.greater(9.0)).eval(&stream)?.to_vec(&stream)?, [5.0, 6.0]);
//! # Ok::<(), cudrive::Error>(())
//! ```
//!
//! - Shapes broadcast as in NumPy. Types never convert by themselves: use [`cast`](ArrayOps::cast).
//! - Each step rounds to the element type, so fusing changes no result.
//! - Elementwise, integers wrap, division rounds towards zero, and division by zero gives 0. A sum, product
//!   or scan that does not fit a type under 64 bits is an error, unless it is [`wrapping`](Reduction::wrapping).
//! - Complex functions follow Annex G of the C standard for infinities, zeros and NaN.
//! - Results repeat from run to run on one device, but for scatters and weighted counts that meet at an index.

mod arg;
mod assign;
mod axis;
mod bundles;
mod cache;
mod codegen;
mod copy;
mod custom;
mod dag;
mod dense;
mod display;
mod draw;
mod element;
mod execute;
mod expr;
mod fold;
mod join;
mod layout;
mod methods;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
mod npy;
mod op;
mod operand;
mod operators;
mod owned;
mod pad;
mod plan;
mod planner;
mod random;
mod ranges;
mod rearrange;
mod recipe;
mod reduce;
mod reshape;
mod scan;
mod scatter;
mod select;
mod slice;
mod softmax;
mod sort;
mod standalone;
mod strided;
mod supply;
mod take;
mod tensor_map;
mod together;
mod view;

pub use assign::Assignable;
pub use axis::{Axes, Axis};
pub use bundles::add_bundle;
pub use cache::cached_kernels;
pub use custom::{Function, Operands, Operator, Signature};
pub use element::{Bits, Element, Float, Inexact, Integer, Number, Ordered};
#[cfg(feature = "cublas")]
pub(crate) use expr::conjugate;
pub use expr::{Expr, IntoExpr, Operand, iota};
pub use join::{concatenate, stack};
#[cfg(any(feature = "cublas", feature = "dlpack", feature = "fft"))]
pub(crate) use layout::Layout;
pub use layout::{IntoShape, MAX_AXES};
pub use methods::ArrayOps;
pub use owned::Array;
pub use pad::Padding;
pub use plan::Plan;
pub use random::Random;
pub use ranges::{arange, eye, linspace};
pub use reduce::Reduction;
pub use reshape::NewShape;
pub use scan::Scan;
pub use scatter::{Histogram, Scatter};
pub use select::Selection;
pub use slice::{Slice, Slices};
pub use sort::{ArgSort, Search, Sort, SortByKey, SortWithIndices, TopK, Unique};
pub use strided::Strided;
pub use tensor_map::{TensorMap, Tiling};
pub use together::{Elements, eval_all};
pub use view::{ArrayView, ArrayViewMut};
#[cfg(any(feature = "cublas", feature = "fft"))]
pub(crate) use {axis::SignedAxes, element::Sealed as Values, layout::Sizes};

#[doc(inline)]
pub use crate::__include_bundle as include_bundle;
pub use crate::backend::{L2Promotion, Swizzle};
