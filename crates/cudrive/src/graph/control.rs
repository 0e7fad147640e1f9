//! Loops and branches on a value in device memory.

use bytemuck::Pod;

use super::Recorder;
use super::step::Step;
use crate::array::{Array, ArrayView, ArrayViewMut, Bits};
use crate::backend::Flag;
use crate::memory::{HeldRegion, Mode};
use crate::{Buffer, Error, ErrorKind, Result, Stream, View, ViewMut};

/// One integer or `bool` in device memory, which counts as true unless it is zero: a buffer, an
/// [array](crate::array::Array) or a view of one element. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a condition",
    note = "pass an array, buffer or view of one integer or `bool`; `eval` an expression first"
)]
pub trait Condition: Flagged {}

impl<T: Flagged> Condition for T {}

pub trait Flagged {
    fn flag(&self) -> Candidate;
}

/// What is a flag if it has one element.
#[allow(missing_debug_implementations, reason = "public only for the sealed trait")]
pub struct Candidate {
    region: HeldRegion,
    len: usize,
}

macro_rules! flagged {
    ($([$($generics:tt)*] $type:ty, |$it:ident| $view:expr;)*) => {$(
        impl<T: Bits + $($generics)*> Flagged for $type {
            fn flag(&self) -> Candidate {
                let $it = self;
                Candidate { region: $view.region.hold(), len: self.len() }
            }
        }
    )*};
}

flagged! {
    [Pod, K] &Buffer<T, K>, |it| it.view();
    [Pod, K] &mut Buffer<T, K>, |it| it.view();
    [Pod] View<'_, T>, |it| it;
    [Pod] ViewMut<'_, T>, |it| it.view();
    [Pod] &mut ViewMut<'_, T>, |it| it.view();
    [] &Array<T>, |it| it.view();
    [] &mut Array<T>, |it| it.view();
    [] ArrayView<'_, T>, |it| it;
    [] ArrayViewMut<'_, T>, |it| it.view();
    [] &mut ArrayViewMut<'_, T>, |it| it.view();
}

impl Candidate {
    fn enter(&self, stream: &Stream, recorder: &Recorder) -> Result<Flag> {
        let (region, len) = (self.region.as_region(), self.len);
        if len != 1 {
            let message = format!("a condition has one element, and this has {len}");
            return Err(
                Error::new(ErrorKind::InvalidInput, message).note("reduce it with `any` or `all`")
            );
        }
        region.require_reachable_from(stream.context())?;
        recorder.push(&[region.using(Mode::Read)], None)?;
        Ok(Flag { address: region.address(), bytes: region.bytes() })
    }
}

impl Stream {
    /// Runs what `body` puts on its stream for as long as `condition` is true, tested before each pass.
    ///
    /// `body` is called once, to record, with a stream as in [`Context::record`](crate::Context::record)
    /// and with `condition` handed back. A GPU then runs the loop by itself, and the host does not
    /// wait. It may be part of a larger recording, or of another loop.
    ///
    /// ```
    /// use cudrive::array::{Array, ArrayOps};
    ///
    /// # let stream = cudrive::Context::open()?.stream()?;
    /// let mut x = Array::full(&stream, [], 1_u32)?;
    /// let mut is_small = Array::full(&stream, [], true)?;
    /// stream.repeat_while(&mut is_small, |stream, is_small| {
    ///     x.update(stream, |x| x * 3)?;
    ///     is_small.assign(stream, x.less(1000))
    /// })?;
    /// assert_eq!(x.item(&stream)?, 2187);
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    pub fn repeat_while<C: Condition>(
        &self,
        condition: C,
        body: impl FnOnce(&Self, C) -> Result<()>,
    ) -> Result<()> {
        self.recorded(|stream, recorder| {
            let candidate = condition.flag();
            let flag = candidate.enter(stream, recorder)?;
            let body = recorder.body(stream, || body(stream, condition))?;
            if !body.may_write(candidate.region.as_region().allocation) {
                let message = "the loop could never end: its body does not write its condition";
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            recorder.push(&[], Some(Step::While(flag, body.steps)))
        })
    }

    /// Runs what `then` puts on its stream only if `condition` is true when the stream gets there.
    /// It is recorded as in [`repeat_while`](Self::repeat_while).
    pub fn when<C: Condition>(
        &self,
        condition: C,
        then: impl FnOnce(&Self, C) -> Result<()>,
    ) -> Result<()> {
        self.recorded(|stream, recorder| {
            let flag = condition.flag().enter(stream, recorder)?;
            let then = recorder.body(stream, || then(stream, condition))?;
            recorder.push(&[], Some(Step::If(flag, [then.steps, Vec::new()])))
        })
    }

    /// Runs one of two branches. `arm` is called twice, to record the branch for `true` and then the
    /// one for `false`, so that both can borrow the same buffers.
    ///
    /// ```
    /// use cudrive::array::Array;
    ///
    /// # let stream = cudrive::Context::open()?.stream()?;
    /// let (mut x, is_odd) = (Array::full(&stream, [], 7_u32)?, Array::full(&stream, [], true)?);
    /// stream.branch(&is_odd, |stream, is_odd| match is_odd {
    ///     true => x.update(stream, |x| x * 3 + 1),
    ///     false => x.update(stream, |x| x / 2),
    /// })?;
    /// assert_eq!(x.item(&stream)?, 22);
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    pub fn branch(
        &self,
        condition: impl Condition,
        mut arm: impl FnMut(&Self, bool) -> Result<()>,
    ) -> Result<()> {
        self.recorded(|stream, recorder| {
            let flag = condition.flag().enter(stream, recorder)?;
            let mut record = |value| recorder.body(stream, || arm(stream, value));
            let (mut then, mut otherwise) = (record(true)?, record(false)?);
            // What outlives the second arm may lie where the first has a temporary.
            for survivor in &mut otherwise.survivors {
                (survivor.position, survivor.is_overwritten) = (then.steps.len(), false);
            }
            recorder.close(stream, &mut then, &otherwise.survivors)?;
            recorder.push(&[], Some(Step::If(flag, [then.steps, otherwise.steps])))
        })
    }

    /// Records on this stream, or else records a graph and replays it here.
    fn recorded(&self, record: impl FnOnce(&Self, &Recorder) -> Result<()>) -> Result<()> {
        if let Some(recorder) = self.recorder() {
            return record(self, recorder);
        }
        let work = |stream: &Self| record(stream, stream.recorder().expect("it records"));
        self.refuse_if_enclosing()?;
        self.replay(&self.enclosing().during(|| self.context().record(work))?)
    }
}
