//! Exports one body under the name of each precision, with 32-bit integers and, as `NAME_64`, with 64-bit ones.

/// Each name, less its `cublas`, comes with the value that the body gets after the handle. Parameters of
/// type `Int` have the name's width outside and are `i64` inside. A pointer is an `Address`.
macro_rules! routine {
    ($($name:literal: $variant:expr),+; $handle:ident, $pattern:pat => $kind:ty, $parameters:tt $body:block) => {
        const _: () = {
            routine!(@body body, $handle, $pattern, $kind, $parameters $body);
            $(
                routine!(@export body, concat!("cublas", $name), i32, $variant, $parameters);
                routine!(@export body, concat!("cublas", $name, "_64"), i64, $variant, $parameters);
            )+
        };
    };
    (@body $function:ident, $handle:ident, $pattern:pat, $kind:ty, ($($name:ident: $type:ty),* $(,)?) $body:block) => {
        #[allow(dead_code, reason = "a routine need not have an integer")]
        type Int = i64;
        #[allow(clippy::too_many_arguments, reason = "they are those of BLAS")]
        fn $function(
            $handle: $crate::blas::handle::Handle,
            $pattern: $kind,
            $($name: $type),*
        ) -> $crate::blas::status::Result $body
    };
    (@export $function:ident, $symbol:expr, $int:ty, $variant:expr, ($($name:ident: $type:ty),* $(,)?)) => {
        const _: () = {
            type Int = $int;
            #[unsafe(export_name = $symbol)]
            #[allow(clippy::useless_conversion, reason = "only the integers widen")]
            unsafe extern "C" fn export(id: usize, $($name: $type),*) -> $crate::blas::status::Status {
                $crate::blas::status::call($symbol, || {
                    let handle = $crate::blas::handle::Handle::for_call(id, $symbol, size_of::<Int>())?;
                    $function(handle, $variant, $($name.into()),*)
                })
            }
        };
    };
}
