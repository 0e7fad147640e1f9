//! Seeded random numbers, as expressions.

use std::fmt;

use super::draw::Counter;
use super::op::Op;
use super::{Element, Expr, Float, IntoExpr, IntoShape, iota};

/// A source of random numbers, which are computed within the kernel that uses them.
///
/// Each draw's bits depend only on the seed, on how many draws came before it, and on the element's
/// row-major index. So they are the same on every device, and for every shape of as many elements.
/// They come from Philox4x32-10, whose key is the seed, and whose counter is the index over four and
/// then the draw's number.
///
/// In a [graph](crate::graph), each replay and each pass of a loop draws what running the code again
/// would. A generator from outside goes on counting, across replays, graphs and direct draws. One that
/// is made or cloned within the recorded code starts afresh each time that code runs.
///
/// ```
/// use cudrive::array::{ArrayOps, Random};
///
/// # let stream = cudrive::Context::open()?.stream()?;
/// let mut random = Random::new(42);
/// let (x, y) = (random.uniform::<f32>(100_000), random.uniform::<f32>(100_000));
/// let inside = x.hypot(y).less(1.0).count_nonzero().item(&stream)?;
/// assert!((inside as f64 / 25_000.0 - std::f64::consts::PI).abs() < 0.02);
/// # Ok::<(), cudrive::Error>(())
/// ```
#[derive(Clone)]
pub struct Random<'a> {
    seed: Expr<'a, u64>,
    draws: Counter,
}

impl<'a> Random<'a> {
    /// The seed is usually a number. It can also be a [`Parameter`](crate::graph::Parameter), or an
    /// array of one element.
    pub fn new(seed: impl IntoExpr<'a, u64>) -> Self {
        Self { seed: seed.into_expr(), draws: Counter::new() }
    }

    fn draw<T: Element>(&mut self, shape: impl IntoShape, op: Op) -> Expr<'a, T> {
        let mut expr = iota(shape).and::<u64>(&self.seed);
        expr.dag.push_draw(self.draws.draw());
        expr.then(op)
    }

    /// The underlying bits.
    pub fn bits(&mut self, shape: impl IntoShape) -> Expr<'a, u32> {
        self.draw(shape, Op::RandomBits)
    }

    /// Numbers from 0 up to, but without, 1. They are the same on every device.
    pub fn uniform<T: Float>(&mut self, shape: impl IntoShape) -> Expr<'a, T> {
        self.draw(shape, Op::Uniform)
    }

    /// Numbers of mean 0 and variance 1. Devices may differ in their last digits.
    pub fn normal<T: Float>(&mut self, shape: impl IntoShape) -> Expr<'a, T> {
        self.draw(shape, Op::Normal)
    }
}

impl fmt::Debug for Random<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Random").field("seed", &self.seed).finish_non_exhaustive()
    }
}
