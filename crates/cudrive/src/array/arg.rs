//! Arrays as arguments of a launch, and as conditions.

use super::{Array, ArrayView, ArrayViewMut, Bits, Element};
use crate::core::{BufferArg, RawArg};
use crate::graph::{Candidate, Flagged};
use crate::launch::{Pointer, PointerMut, SealedArg};

impl<T: Element> SealedArg for &Array<T> {
    #[inline]
    fn raw(&self) -> RawArg<'_> {
        RawArg::of_buffer(BufferArg::of::<T::Stored>(self.buffer().view().region(), false))
    }
}

impl<T: Element> SealedArg for &mut Array<T> {
    #[inline]
    fn raw(&self) -> RawArg<'_> {
        RawArg::of_buffer(BufferArg::of::<T::Stored>(self.buffer().view().region(), true))
    }
}

impl<T: Element> Pointer for &Array<T> {
    type Element = T::Stored;
}

impl<T: Element> Pointer for &mut Array<T> {
    type Element = T::Stored;
}

impl<T: Element> PointerMut for &mut Array<T> {}

macro_rules! flagged {
    ($($type:ty, |$it:ident| $view:expr;)*) => {$(
        impl<T: Bits> Flagged for $type {
            fn flag(&self) -> Candidate {
                let $it = self;
                Candidate::new($view.region, self.len())
            }
        }
    )*};
}

flagged! {
    &Array<T>, |it| it.view();
    &mut Array<T>, |it| it.view();
    ArrayView<'_, T>, |it| it;
    ArrayViewMut<'_, T>, |it| it.view();
    &mut ArrayViewMut<'_, T>, |it| it.view();
}
