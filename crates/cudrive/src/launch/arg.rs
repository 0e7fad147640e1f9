//! One argument of a launch, and the untyped form in which it is checked and passed.

use std::any::TypeId;

use bytemuck::{NoUninit, Pod};
use smallvec::SmallVec;

use crate::array::{self, Array};
use crate::graph::Parameter;
use crate::image::ImageArg;
use crate::memory::{Change, Mode, Region, Use};
use crate::order::Access;
use crate::scalar::Element;
use crate::{Buffer, DeviceVec, Exported, ScalarType, View, ViewMut};

/// Something that a kernel can take as a parameter. This trait is sealed.
///
/// | Argument | Fits |
/// |---|---|
/// | `&buffer`, a [`View`] | a pointer that the kernel only reads through |
/// | `&mut buffer`, a [`ViewMut`] | any pointer |
/// | `&`[`Exported`] | as `&mut buffer`, or as `&buffer` if the export is shared |
/// | `f16`, `bf16`, `f32`, `f64` | that very type |
/// | `bool`, `i8` to `u64` | an integer of that width, whatever its sign; a `u64` also fits a pointer, so `0_u64` is null |
/// | `usize`, `isize` | an integer of any width that holds the value, so `buffer.len()` fits an `int` |
/// | `&array`, `&mut array` | a pointer to its elements, which are in row-major order |
/// | [`Strided`](crate::array::Strided) | `cudrive::Strided<T, Rank>` |
/// | `&`[`DeviceVec`], `&mut DeviceVec` | `cudrive::Vec<T>` |
/// | `&image`, `&mut image`, a [`Texture`](crate::image::Texture) | a surface or a texture: see [`image`](crate::image) |
/// | `&`[`Parameter`] | what its value fits |
/// | any other [`Pod`] or [`NoUninit`] value | a struct of that size, passed by value |
///
/// Where the kernel's C++ types are known, a buffer of one built-in type is refused for a pointer
/// to another, signs aside. [`Buffer::reinterpret`] says that you mean it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "pass `&buffer`, `&mut buffer`, a view, a number, or a `#[repr(C)]` struct that derives `Pod`",
    note = "a slice or `Vec` is host memory: `stream.upload` it first",
    note = "pass a view of an array as `view.flat()?` or `view.strided()?`"
)]
pub trait Arg: Sealed {}

#[diagnostic::do_not_recommend]
impl<T: Sealed> Arg for T {}

pub trait Sealed {
    fn raw(&self) -> RawArg<'_>;
}

/// An argument without its Rust type.
#[derive(Clone, Copy)]
#[allow(missing_debug_implementations, reason = "public only for the sealed traits")]
pub struct RawArg<'a> {
    /// A buffer's address, as the kernel gets it. For a value, its id as a graph's parameter, or 0.
    word: [u8; 8],
    pub(super) given: Given<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Given<'a> {
    Scalar(ScalarType, &'a [u8]),
    /// A `usize` or `isize`, whose low bytes serve for a narrower parameter.
    Size {
        is_signed: bool,
        bytes: &'a [u8],
    },
    Bytes(&'a [u8], Option<Element>),
    Buffer(BufferArg<'a>),
    Carrier {
        carrier: &'a dyn Carrier,
        writes: bool,
    },
}

/// A struct that points into buffers.
pub(crate) trait Carrier {
    fn bytes(&self) -> &[u8];
    fn buffers(&self, writes: bool) -> Carried<'_>;
    /// Its template in cudrive's headers, and that template's first argument.
    fn cpp_type(&self) -> Option<(&'static str, Element)> {
        None
    }
    /// Whether a kernel that writes it may leave a status on its first buffer.
    fn can_overflow(&self) -> bool {
        false
    }
    /// The surface or texture that it is, which has checks of its own.
    fn as_image(&self) -> Option<ImageArg<'_>> {
        None
    }
}

pub(crate) type Carried<'a> = SmallVec<[BufferArg<'a>; 2]>;

#[derive(Clone, Copy)]
pub(crate) struct BufferArg<'a> {
    pub region: Region<'a>,
    pub element: Element,
    pub writes: bool,
}

impl<'a> BufferArg<'a> {
    #[inline]
    pub fn new<T: Pod>(view: View<'a, T>, writes: bool) -> Self {
        Self { region: view.region, element: Element::of::<T>(), writes }
    }

    pub fn as_use(&self) -> Use<'a> {
        self.region.using(if self.writes { Mode::Update } else { Mode::Read })
    }

    #[inline]
    pub fn access(&self) -> Option<Access> {
        self.region.access(self.writes)
    }
}

impl<'a> RawArg<'a> {
    #[inline]
    fn value(given: Given<'a>) -> Self {
        Self { word: [0; 8], given }
    }

    /// A value of any type, which is the graph's parameter with this id unless that is 0.
    #[inline]
    pub(crate) fn of_parameter(bytes: &'a [u8], id: u64) -> Self {
        Self { word: id.to_le_bytes(), given: Given::Bytes(bytes, None) }
    }

    #[inline]
    pub(crate) fn of_bytes(bytes: &'a [u8]) -> Self {
        Self::of_parameter(bytes, 0)
    }

    #[inline]
    pub(crate) fn of_buffer(buffer: BufferArg<'a>) -> Self {
        Self { word: buffer.region.address().to_le_bytes(), given: Given::Buffer(buffer) }
    }

    pub(crate) fn of_carrier(carrier: &'a dyn Carrier, writes: bool) -> Self {
        Self::value(Given::Carrier { carrier, writes })
    }

    /// What the kernel gets. Once checked, it is at least as long as the parameter.
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match self.given {
            Given::Scalar(_, bytes) | Given::Size { bytes, .. } | Given::Bytes(bytes, _) => bytes,
            Given::Buffer(_) => &self.word,
            Given::Carrier { carrier, .. } => carrier.bytes(),
        }
    }

    /// The id of the graph's parameter that it is.
    pub(crate) fn parameter(&self) -> Option<u64> {
        Some(u64::from_le_bytes(self.word)).filter(|&id| id != 0 && self.buffer().is_none())
    }

    /// The buffer that it is, or those that it points into.
    pub(crate) fn buffers(&self) -> Carried<'a> {
        match self.given {
            Given::Carrier { carrier, writes } => carrier.buffers(writes),
            _ => self.buffer().copied().into_iter().collect(),
        }
    }

    /// The buffer that the kernel may leave a status on.
    pub(super) fn overflowing(&self) -> Option<Region<'a>> {
        let can = matches!(self.given, Given::Carrier { carrier, writes: true } if carrier.can_overflow());
        can.then(|| self.buffers()[0].region)
    }

    #[inline]
    pub(crate) fn buffer(&self) -> Option<&BufferArg<'a>> {
        match &self.given {
            Given::Buffer(buffer) => Some(buffer),
            _ => None,
        }
    }
}

impl<T: NoUninit> Sealed for T {
    #[inline]
    fn raw(&self) -> RawArg<'_> {
        let (id, bytes) = (TypeId::of::<T>(), bytemuck::bytes_of(self));
        let is_signed = id == TypeId::of::<isize>();
        RawArg::value(match ScalarType::of::<T>() {
            _ if is_signed || id == TypeId::of::<usize>() => Given::Size { is_signed, bytes },
            Some(scalar) => Given::Scalar(scalar, bytes),
            None => Given::Bytes(bytes, Some(Element::of::<T>())),
        })
    }
}

impl<T: NoUninit> Sealed for &Parameter<T> {
    fn raw(&self) -> RawArg<'_> {
        // A later value need not fit a narrower integer, so a `usize` counts as a `u64`.
        let bytes = bytemuck::bytes_of(&self.first);
        let given = match ScalarType::of::<T>() {
            Some(scalar) => Given::Scalar(scalar, bytes),
            None => Given::Bytes(bytes, Some(Element::of::<T>())),
        };
        RawArg { word: self.id().to_le_bytes(), given }
    }
}

impl<T: Pod> Sealed for &DeviceVec<T> {
    fn raw(&self) -> RawArg<'_> {
        RawArg::of_carrier(*self, false)
    }
}

impl<T: Pod> Sealed for &mut DeviceVec<T> {
    fn raw(&self) -> RawArg<'_> {
        self.prepare_for(Change::Kernel);
        RawArg::of_carrier(*self, true)
    }
}

impl<T: Pod> Sealed for &Exported<'_, T> {
    fn raw(&self) -> RawArg<'_> {
        RawArg::of_buffer(BufferArg::new(self.view, self.is_writable))
    }
}

macro_rules! pointers {
    ($([$($generics:tt)*] $type:ty, |$it:ident| $view:expr, $writes:literal;)*) => {$(
        impl<$($generics)*> Sealed for $type {
            #[inline]
            fn raw(&self) -> RawArg<'_> {
                let $it = self;
                RawArg::of_buffer(BufferArg::new($view, $writes))
            }
        }
    )*};
}

pointers! {
    [T: Pod, K] &Buffer<T, K>, |it| it.view(), false;
    [T: Pod, K] &mut Buffer<T, K>, |it| it.view(), true;
    [T: Pod] View<'_, T>, |it| *it, false;
    [T: Pod] &View<'_, T>, |it| **it, false;
    [T: Pod] ViewMut<'_, T>, |it| it.view(), true;
    [T: Pod] &ViewMut<'_, T>, |it| it.view(), false;
    [T: Pod] &mut ViewMut<'_, T>, |it| it.view(), true;
    [T: array::Element] &Array<T>, |it| it.buffer().view(), false;
    [T: array::Element] &mut Array<T>, |it| it.buffer().view(), true;
}
