//! What fits a parameter that is passed by value.

use bytemuck::{NoUninit, Pod};

use super::fits::fits;
use super::types::{Bits, Bytes, Integer, IntegerOrPointer, Struct};
use crate::graph::Parameter;
use crate::{Arg, Complex, CppType, bf16, f16};

fits! {
    [T: NoUninit] T => T;
    [T: NoUninit] &Parameter<T> => T;
    [T: Pod] Complex<T> => [T; 2];
    [T: Pod] &Parameter<Complex<T>> => [T; 2];
    [S: CppType] S => Struct<S>;
    [S: CppType] &Parameter<S> => Struct<S>;
    // It may be one of cudrive's own structs, in PTX that does not say so.
    [A: Arg, const BYTES: usize] A => Bytes<BYTES>;
}

macro_rules! numbers {
    ($($parameter:ty: $($number:ty)*;)*) => {$($(
        fits! {
            [] $number => $parameter;
            [] &Parameter<$number> => $parameter;
        }
    )*)*};
}

numbers! {
    Integer<1>: bool i8 u8;
    Integer<2>: i16 u16;
    Integer<4>: i32 u32;
    Integer<8>: i64 u64 isize usize;
    IntegerOrPointer: i64 u64 isize usize;
    Bits<1>: bool i8 u8;
    Bits<2>: i16 u16 f16 bf16;
    Bits<4>: i32 u32 f32;
    Bits<8>: i64 u64 isize usize f64;
}
