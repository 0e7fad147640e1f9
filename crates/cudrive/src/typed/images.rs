//! What fits a texture or a surface.

use super::fits::fits;
use super::types::{Bits, Integer, IntegerOrPointer, Surface, SurfaceMut, Texture};
use crate::image::{self, Image};

fits! {
    [] image::Texture<'_> => Texture;
    [] &image::Texture<'_> => Texture;
    [T] &Image<T> => Surface;
    [T] &mut Image<T> => Surface;
    [T] &mut Image<T> => SurfaceMut;
}

// Code that does not record its typedefs declares a handle as a 64-bit integer.
macro_rules! handles {
    ($($parameter:ty),*) => {$(
        fits! {
            [] image::Texture<'_> => $parameter;
            [] &image::Texture<'_> => $parameter;
            [T] &Image<T> => $parameter;
            [T] &mut Image<T> => $parameter;
        }
    )*};
}

handles!(Integer<8>, IntegerOrPointer, Bits<8>);
