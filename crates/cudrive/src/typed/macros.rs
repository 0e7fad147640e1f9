//! The macros that turn what `cudrive-build` has written into a type.
//!
//! The methods are made here and not there, so that their `unsafe` is this crate's, and a crate that forbids
//! `unsafe` code can hold them.

/// Declares the type of this name that `cudrive-build` has generated in the crate's build script. It goes in a
/// module, and not in a function.
///
/// ```ignore
/// cudrive::include_kernels!(Physics); // From `physics.cu`.
/// ```
#[macro_export]
macro_rules! include_kernels {
    ($name:ident) => {
        include!(concat!(
            env!("OUT_DIR", "`include_kernels!` needs a build script that uses cudrive-build"),
            "/cudrive/",
            stringify!($name),
            ".rs"
        ));
    };
}

/// Its input is a stored format, since generated files may be committed. Raise `version` when that changes.
#[doc(hidden)]
#[macro_export]
macro_rules! declare_kernels {
    (
        version: 1,
        $(#[$doc:meta])*
        $type:ident {
            name: $name:literal,
            code: $code:expr,
            driver: $driver:literal,
            symbols: [$($symbol:literal,)*],
        }
        $($kind:ident $item:tt)*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $type($crate::typed::Loaded);

        #[allow(dead_code, unused_imports, non_camel_case_types, non_snake_case, clippy::too_many_arguments)]
        const _: () = {
            use $crate::typed::types::*;
            use $crate::{bf16, f16};

            impl self::$type {
                /// The oldest of NVIDIA's drivers that runs these kernels.
                pub const DRIVER: &'static str = $driver;

                /// Loads the kernels in `context`. Each call makes a new module, with variables of its own.
                pub fn load(context: &$crate::Context) -> $crate::Result<Self> {
                    $crate::typed::Loaded::new(context, $name, $code, &[$($symbol),*]).map(Self)
                }

                /// The kernels as `context` keeps them. They are loaded by the first call, and dropped with the
                /// context, which they do not keep alive.
                pub fn of(context: &$crate::Context) -> $crate::Result<&Self> {
                    context.slot(Self::load)
                }

                /// The module, which finds a kernel by its name, and so its occupancy and its registers.
                pub fn module(&self) -> &$crate::Module {
                    self.0.module()
                }

                $($crate::declare_kernels!(@$kind $item);)*
            }
        };
    };
    (version: $($other:tt)*) => {
        compile_error!("these kernels were generated for another version of cudrive: use the same one of cudrive-build");
    };

    (@guarded {
        $(#[$doc:meta])*
        $index:literal => $method:ident [$($generic:ident: $layout:ident),*] ($($parameter:ident: $type:ty),*)
    }) => {
        $(#[$doc])*
        pub fn $method<$($generic: $crate::CppType),*>(
            &self,
            stream: &$crate::Stream,
            grid: $crate::Grid,
            $($parameter: impl $crate::typed::Fits<$type>),*
        ) -> $crate::Result<()> {
            $(const { Self::$layout.assert_matches(<$generic as $crate::CppType>::LAYOUT) };)*
            $(let $parameter = $parameter.into_arg()?;)*
            let (kernel, args) = (self.0.guarded($index)?, [$($crate::typed::raw(&$parameter)),*]);
            stream.run(kernel, grid, $crate::typed::RawArgs(args))
        }
    };

    (@unguarded {
        $(#[$doc:meta])*
        $index:literal => $method:ident [$($generic:ident: $layout:ident),*] ($($parameter:ident: $type:ty),*)
    }) => {
        $(#[$doc])*
        ///
        /// # Safety
        /// The kernel keeps to its arguments, as the safety section of `Stream::launch` says.
        pub unsafe fn $method<$($generic: $crate::CppType),*>(
            &self,
            stream: &$crate::Stream,
            grid: $crate::Grid,
            $($parameter: impl $crate::typed::Fits<$type>),*
        ) -> $crate::Result<()> {
            $(const { Self::$layout.assert_matches(<$generic as $crate::CppType>::LAYOUT) };)*
            $(let $parameter = $parameter.into_arg()?;)*
            let (kernel, args) = (self.0.kernel($index)?, [$($crate::typed::raw(&$parameter)),*]);
            // SAFETY: the caller promises what the launch asks.
            unsafe { stream.launch(kernel, grid, $crate::typed::RawArgs(args)) }
        }
    };

    (@variable {
        $(#[$doc:meta])*
        $symbol:literal => $method:ident [$($generic:ident: $layout:ident)?] $element:ty
    }) => {
        $(#[$doc])*
        pub fn $method<$($generic: $crate::CppType + $crate::Pod)?>(&self) -> $crate::Result<$crate::Buffer<$element>> {
            $(const { Self::$layout.assert_matches(<$generic as $crate::CppType>::LAYOUT) };)?
            self.0.module().variable($symbol)
        }
    };

    (@untyped_variable { $(#[$doc:meta])* $symbol:literal => $method:ident [] $element:ident }) => {
        $(#[$doc])*
        pub fn $method<$element: $crate::Pod>(&self) -> $crate::Result<$crate::Buffer<$element>> {
            self.0.module().variable($symbol)
        }
    };

    (@layout {
        $constant:ident => $name:literal of $size:literal,
        $($path:literal at $offset:literal: [$type:expr; $count:literal],)*
    }) => {
        const $constant: $crate::internal::CppStruct<'static> = {
            use $crate::{ScalarType::*, internal::MemberType::*};
            let members = &[$($crate::internal::Member { path: $path, offset: $offset, ty: $type, count: $count }),*];
            $crate::internal::CppStruct { name: $name, size: $size, members }
        };
    };
}
