//! What fits a `cudrive::Strided`.

use super::fits::{Accepts, Sealed};
use super::types::StridedView;
use crate::Result;
use crate::array::{Array, ArrayView, ArrayViewMut, Element, Strided};

macro_rules! strided {
    ($($arg:ty => $pointer:ty, |$it:ident| $view:expr;)*) => {$(
        impl<'a, E: Element, T: Accepts<E::Stored>, const RANK: usize> Sealed<StridedView<$pointer, RANK>> for $arg {
            type Arg = Strided<'a>;

            fn into_arg(self) -> Result<Strided<'a>> {
                let $it = self;
                $view.strided()
            }
        }
    )*};
}

strided! {
    &'a Array<E> => *const T, |array| array.view();
    ArrayView<'a, E> => *const T, |view| view;
    &'a mut Array<E> => *const T, |array| array.view_mut();
    ArrayViewMut<'a, E> => *const T, |view| view;
    &'a mut Array<E> => *mut T, |array| array.view_mut();
    ArrayViewMut<'a, E> => *mut T, |view| view;
}
