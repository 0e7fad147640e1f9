//! Rust's operators on arrays, views and expressions.

use std::ops;

use bytemuck::Pod;

use super::expr::Sealed;
use super::op::Op;
use super::{
    Array, ArrayView, ArrayViewMut, Bits, Element, Expr, Integer, IntoExpr, Number, Ordered,
};
use crate::graph::Parameter;
use crate::{Complex, DeviceVec, bf16, f16};

macro_rules! operators {
    ($([$($bound:tt)*] $type:ty;)*) => {$(
        operators!(@binary [$($bound)* + Number] $type: Add add);
        operators!(@binary [$($bound)* + Number] $type: Sub sub);
        operators!(@binary [$($bound)* + Number] $type: Mul mul);
        operators!(@binary [$($bound)* + Number] $type: Div div);
        operators!(@binary [$($bound)* + Number + Ordered] $type: Rem rem);
        operators!(@binary [$($bound)* + Bits] $type: BitAnd bitand);
        operators!(@binary [$($bound)* + Bits] $type: BitOr bitor);
        operators!(@binary [$($bound)* + Bits] $type: BitXor bitxor);
        operators!(@binary [$($bound)* + Integer] $type: Shl shl);
        operators!(@binary [$($bound)* + Integer] $type: Shr shr);
        operators!(@unary [$($bound)* + Number] $type: Neg neg);
        operators!(@unary [$($bound)* + Bits] $type: Not not);
    )*};
    (@binary [$($bound:tt)*] $type:ty: $op:ident $method:ident) => {
        impl<'a, T: $($bound)*, R: IntoExpr<'a, T>> ops::$op<R> for $type {
            type Output = Expr<'a, T>;

            #[inline]
            fn $method(self, other: R) -> Expr<'a, T> {
                Sealed::<T>::into_expr(self).and(other).then(Op::$op)
            }
        }
    };
    (@unary [$($bound:tt)*] $type:ty: $op:ident $method:ident) => {
        impl<'a, T: $($bound)*> ops::$op for $type {
            type Output = Expr<'a, T>;

            fn $method(self) -> Expr<'a, T> {
                Sealed::<T>::into_expr(self).then(Op::$op)
            }
        }
    };
}

operators! {
    [Element] Expr<'a, T>;
    [Element] &Expr<'a, T>;
    [Element] &'a Array<T>;
    [Element] ArrayView<'a, T>;
    [Element] &ArrayView<'a, T>;
    [Element] &'a ArrayViewMut<'_, T>;
    [Element] &'a Parameter<T>;
    [Element<Stored = T> + Pod] &'a DeviceVec<T>;
}

/// Rust lets a scalar stand on the left only through an implementation for each pair of types.
macro_rules! scalars_first {
    ($($scalar:ty),*) => {$(
        scalars_first!(@with $scalar: Expr<'a, $scalar>, &Expr<'a, $scalar>, &'a Array<$scalar>,
            ArrayView<'a, $scalar>, &'a DeviceVec<$scalar>);
    )*};
    (@with $scalar:ty: $($type:ty),*) => {$(
        scalars_first!(@ops $scalar, $type: Add add Sub sub Mul mul Div div);
    )*};
    (@ops $scalar:ty, $type:ty: $($op:ident $method:ident)*) => {$(
        impl<'a> ops::$op<$type> for $scalar {
            type Output = Expr<'a, $scalar>;

            #[inline]
            fn $method(self, other: $type) -> Self::Output {
                Expr::<$scalar>::new(self).and::<$scalar>(other).then(Op::$op)
            }
        }
    )*};
}

scalars_first!(
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
    f16,
    bf16,
    f32,
    f64,
    Complex<f32>,
    Complex<f64>
);
