//! [`CppType`], and the built-in types that have it.

use bytemuck::{NoUninit, Pod};

use super::header;
use super::layout::{Layout, Shape};
use crate::{Complex, ScalarType, bf16, f16};

/// A type whose fields are checked against those of a C++ struct. Derive it.
///
/// Wherever the type goes to a kernel that has a struct in its place (by value, in a buffer or in a
/// [`DeviceVec`](crate::DeviceVec)), and in [`Module::variable`](crate::Module::variable):
///
/// - the two have one size;
/// - each number in the struct has a number of its type at its offset in Rust, however the two group them, so
///   `[f32; 4]` fits a `float4`. A `bool` takes a `bool` or a `u8`, a pointer a `u64`, and an enum or a `char` an
///   integer of its width;
/// - a field that has the same name on both sides has the same offset. Case and inner underscores do not count,
///   so `time_step` stands for `timeStep`, and `n` for `N`.
///
/// Rust may have any fields where C++ has padding, a union or bit fields. A [generated method](crate::typed) makes
/// the check while it is compiled, and any other launch makes it first.
///
/// ```
/// use cudrive::{Context, CppType, Grid, Pod, Source, Zeroable};
///
/// #[derive(Clone, Copy, Pod, Zeroable, CppType)]
/// #[bytemuck(crate = "cudrive::bytemuck")]
/// #[repr(C)]
/// struct Params {
///     n: i32,
///     dt: f32,
/// }
///
/// let context = Context::open()?;
/// let source = Source::new("struct Params { float dt; int n; }; __global__ void step(Params p) {}");
/// let (step, params) = (context.compile(&source)?.kernel("step")?, Params { n: 8, dt: 0.5 });
/// // SAFETY: the kernel touches no memory.
/// let error = unsafe { context.stream()?.launch(&step, Grid::new(1, 1), (params,)) }.unwrap_err();
/// assert!(error.to_string().contains("`dt` is at offset 0 in C++, and `dt` is at offset 4 in Rust"));
/// # Ok::<(), cudrive::Error>(())
/// ```
///
/// Its fields may be numbers, arrays, [`Complex`] numbers, and other structs and enums that derive it. It cannot be
/// generic. The check needs code that cudrive compiled: other PTX does not say what a struct holds, and there only
/// the size of a value is checked.
#[diagnostic::on_unimplemented(
    message = "the fields of `{Self}` cannot be compared with C++",
    note = "add `#[derive(cudrive::CppType)]` to it"
)]
pub trait CppType: NoUninit {
    #[doc(hidden)]
    const LAYOUT: &'static Layout;

    /// A C++ header that declares this struct, and those that it holds, for [`Source::header`](crate::Source::header).
    ///
    /// An enum becomes its integer, a complex number an array of two, and a name that C++ reserves gets a final `_`.
    ///
    /// ```
    /// use cudrive::{CppType, Pod, Source, Zeroable};
    ///
    /// #[derive(Clone, Copy, Pod, Zeroable, CppType)]
    /// #[bytemuck(crate = "cudrive::bytemuck")]
    /// #[repr(C)]
    /// struct Body {
    ///     position: [f32; 3],
    ///     mass: f32,
    /// }
    ///
    /// let source = Source::new("#include \"body.cuh\"\n __global__ void grow(Body* body) { body->mass *= 2; }")
    ///     .header("body.cuh", Body::cpp_header());
    /// cudrive::Context::open()?.compile(&source)?;
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    fn cpp_header() -> String {
        header::declare(Self::LAYOUT)
    }
}

macro_rules! scalars {
    ($($type:ty => $scalar:ident),*) => {$(
        impl CppType for $type {
            const LAYOUT: &'static Layout = &Layout::of::<Self>(Shape::Scalar(ScalarType::$scalar));
        }
    )*};
}

scalars! {
    bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, isize => I64,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64, usize => U64,
    f16 => F16, bf16 => Bf16, f32 => F32, f64 => F64
}

impl<T: CppType + Pod, const N: usize> CppType for [T; N] {
    const LAYOUT: &'static Layout = &Layout::of::<Self>(Shape::Array(T::LAYOUT, N));
}

impl<T: CppType + Pod> CppType for Complex<T> {
    const LAYOUT: &'static Layout = &Layout::of::<Self>(Shape::Array(T::LAYOUT, 2));
}
