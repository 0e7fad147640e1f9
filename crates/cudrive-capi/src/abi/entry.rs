//! The macros that export functions.

/// Defines functions, and exports each under the names in its `#[export]`.
///
/// A name that starts with `cuda` or `__cuda` is the runtime's. With `; "_ptsz"` or `; "_ptds"` after the
/// names, each is also exported with that suffix, as the variant for the per-thread default stream.
macro_rules! entry_points {
    ($(
        $(#[doc = $doc:literal])*
        #[export($($name:ident),+ $(,)? $(; $suffix:literal)?)]
        $visibility:vis fn $function:ident $parameters:tt -> $result:ty $body:block
    )*) => {$(
        $(#[doc = $doc])*
        #[allow(clippy::too_many_arguments, reason = "the signature is CUDA's")]
        $visibility fn $function $parameters -> $result $body

        $crate::abi::export!([$($name)+] "" $function $parameters);
        $crate::abi::export!([$($name)+] $($suffix)? $function $parameters);
    )*};
}
pub(crate) use entry_points;

macro_rules! export {
    ([$($name:ident)+] $function:ident $parameters:tt) => {};
    ([$($name:ident)+] $suffix:literal $function:ident $parameters:tt) => {
        $($crate::abi::export!($name $suffix $function $parameters);)+
    };
    ($name:ident $suffix:literal $function:ident ($($parameter:ident: $type:ty),* $(,)?)) => {
        const _: () = {
            use $crate::abi::call::{Entry, enter};

            #[unsafe(export_name = concat!(stringify!($name), $suffix))]
            extern "C" fn exported($($parameter: $type),*) -> $crate::abi::Code {
                const ENTRY: Entry = Entry::new(stringify!($name), $suffix);
                enter(&ENTRY, &mut || self::$function($($parameter),*))
            }

            #[cfg(test)]
            $crate::abi::tests::declare!(|facts| {
                let shapes = [$(<$type as $crate::abi::tests::Parameter>::SHAPE),*];
                facts.function(stringify!($name), $suffix, Some(&shapes));
            });
        };
    };
}
pub(crate) use export;

/// Exports functions that only say that they are not supported. They ignore their arguments, as C's
/// calling conventions allow.
macro_rules! unsupported {
    ($($name:ident)*) => {$(
        const _: () = {
            use $crate::abi::call::{Entry, enter, lacks, name};

            #[unsafe(export_name = stringify!($name))]
            extern "C" fn exported() -> $crate::abi::Code {
                const ENTRY: Entry = Entry::new(stringify!($name), "");
                enter(&ENTRY, &mut || Err(lacks(name())))
            }

            #[cfg(test)]
            $crate::abi::tests::declare!(|facts| facts.function(stringify!($name), "", None));
        };
    )*};
}
pub(crate) use unsupported;

/// Exports functions that give something other than a status of their own. They must not panic.
macro_rules! plain_functions {
    ($(fn $name:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters -> $result $body

        #[cfg(test)]
        $crate::abi::tests::declare!(|facts| facts.function(stringify!($name), "", None));
    )*};
}
pub(crate) use plain_functions;
