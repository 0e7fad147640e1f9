//! Keeping some elements, in order, in a vector whose length stays on the device.

use std::fmt;

use super::cache::{KernelCache, Pending};
use super::execute::{Target, execute};
use super::layout::mismatch;
use super::op::Op;
use super::planner::{Goal, Stages};
use super::{Element, Expr, Plan, supply};
use crate::memory::Change;
use crate::{Context, DeviceVec, Result, Stream};

/// A selection that has not been done yet. It runs in one kernel with its values and its mask.
///
/// A vector of `bool` holds them as `u8`.
#[derive(Clone)]
#[must_use = "a selection does nothing until it is evaluated"]
pub struct Selection<'a, T>(Expr<'a, T>);

impl<'a, T: Element> Selection<'a, T> {
    pub(super) fn new(mut values: Expr<'a, T>, mask: Expr<'a, bool>) -> Self {
        // NumPy would match such a mask to the first axes, and broadcasting to the last.
        if let (Ok(ours), Ok(theirs)) = (values.dag.shape(), mask.dag.shape())
            && ours.len() != theirs.len()
            && ours.len().min(theirs.len()) > 0
        {
            let error = mismatch(format!(
                "the values {ours:?} and the mask {theirs:?} have different numbers of axes"
            ));
            values.dag.mistake =
                Some(error.note("say which axis is meant, with `reshape` or `Slice::NEW_AXIS`"));
        }
        Self(values.and::<bool>(mask).then(Op::Keep))
    }
}

impl<T: Element> Selection<'_, T> {
    /// Runs it, into a new vector with room for every element. The host does not wait.
    pub fn eval(self, stream: &Stream) -> Result<DeviceVec<T::Stored>> {
        let mut kept = DeviceVec::with_capacity(stream, self.0.dag.shape()?.count())?;
        self.eval_into(stream, &mut kept)?;
        Ok(kept)
    }

    /// Runs it, in place of a vector's contents. If that has too little room, it
    /// [overflows](DeviceVec#overflow). The host does not wait.
    pub fn eval_into(self, stream: &Stream, kept: &mut DeviceVec<T::Stored>) -> Result<()> {
        let stages = supply::plan(stream.context(), &self.0.dag, Goal::Selection)?;
        kept.prepare_for(Change::Fill);
        let target = Target::Vector { storage: kept.storage().region(), header: kept.header() };
        // SAFETY: the stages are this expression's, and were planned for a vector.
        unsafe { execute(stream, &self.0.dag, &stages, &[target]) }
    }

    /// The kernels that [`eval`](Self::eval) would launch in this context.
    pub fn plan(&self, context: &Context) -> Result<Plan> {
        Plan::new(context, &self.0.dag, Goal::Selection)
    }

    pub(super) fn pending(&self, context: &Context) -> Result<Vec<Pending>> {
        let stages = Stages::of_selection(&self.0.dag, context.properties().multiprocessors())?;
        Ok(KernelCache::of(context).pending_stages(&self.0.dag, &stages).collect())
    }

    /// Runs it, waits for the stream, and downloads the elements that were kept, and no others.
    pub fn to_vec(self, stream: &Stream) -> Result<Vec<T>> {
        self.eval(stream)?.to_vec(stream).map(T::from_stored)
    }
}

impl<T: Element> fmt::Debug for Selection<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Selection(of {})", T::DTYPE.name())
    }
}
