//! The untyped form in which an argument is checked and passed.

use std::any::TypeId;
use std::sync::Arc;

use bytemuck::NoUninit;
use cudrive_guard::table::Image;
use smallvec::SmallVec;

use crate::backend::BufferRange;
use crate::core::{Allocation, Context, Mode, Region, Stream, Use};
use crate::order::Access;
use crate::scalar::Element;
use crate::{KernelInfo, Result, ScalarType};

/// An argument without its Rust type.
#[derive(Clone, Copy)]
#[allow(missing_debug_implementations, reason = "public only for the sealed traits")]
pub struct RawArg<'a> {
    /// A buffer's address, as the kernel gets it. For a value, its id as a graph's parameter, or 0.
    word: [u8; 8],
    pub(super) kind: ArgKind<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum ArgKind<'a> {
    Scalar(ScalarType, &'a [u8]),
    /// A `usize` or `isize`, whose low bytes serve for a narrower parameter.
    Size {
        is_signed: bool,
        bytes: &'a [u8],
    },
    Bytes(&'a [u8], Option<Element>),
    Buffer(BufferArg<'a>),
    Struct {
        value: &'a dyn StructArg,
        writes: bool,
    },
}

/// A struct that points into buffers.
pub(crate) trait StructArg {
    fn bytes(&self) -> &[u8];
    fn buffers(&self, writes: bool) -> Pointees<'_>;
    /// Its template in cudrive's headers, and that template's first argument.
    fn cpp_type(&self) -> Option<(&'static str, Element)> {
        None
    }
    /// What a guarded kernel must know of it, if it is an image.
    fn image(&self, _writes: bool) -> Option<Image> {
        None
    }
    /// Checks it as this parameter of the kernel, if it has rules of its own. `None` leaves it to be
    /// checked by its size and its C++ type.
    fn check(&self, _kernel: &KernelInfo, _index: usize, _context: &Context) -> Option<Result<()>> {
        None
    }
    fn as_vector(&self) -> Option<&dyn VectorArg> {
        None
    }
}

/// A `cudrive::Vec`.
pub(crate) trait VectorArg {
    /// Does what it has put off, if such work could see that.
    fn prepare_for_work(&self, change: VectorChange) -> Result<()>;
}

/// A use of a vector that bears on its spare room.
#[derive(Clone, Copy)]
pub(crate) enum VectorChange {
    /// Writes the elements that it leaves in use, and no others.
    Fill,
    /// Writes the elements that it adds, and none past them.
    Append,
    /// Sets the length, and may write or uncover any element.
    Resize,
    /// May write or uncover any element.
    Storage,
    SetLen(usize),
    Truncate,
}

pub(crate) type Pointees<'a> = SmallVec<[BufferArg<'a>; 2]>;

/// A pointer to a region.
#[derive(Clone, Copy)]
pub(crate) struct BufferArg<'a> {
    pub region: Region<'a>,
    pub element: Element,
    pub mode: Mode,
    status_of: Option<&'a Arc<Allocation>>,
}

impl<'a> BufferArg<'a> {
    #[inline]
    pub fn new(region: Region<'a>, element: Element, mode: Mode) -> Self {
        Self { region, element, mode, status_of: None }
    }

    /// A pointer to `T`s. A kernel that `writes` them may also read them, or leave some as they were.
    #[inline]
    pub fn of<T: 'static>(region: Region<'a>, writes: bool) -> Self {
        Self::new(region, Element::of::<T>(), if writes { Mode::Update } else { Mode::Read })
    }

    /// A pointer to the status cell of a result, where the kernel may report that it has failed.
    pub fn status_of(stream: &Stream, result: Region<'a>) -> Result<Self> {
        let cell = result.allocation.status_cell(stream)?;
        Ok(Self::of::<u64>(cell, true).failing(result))
    }

    /// Says that it points to the status cell of this result, where the kernel may report a failure.
    pub fn failing(self, result: Region<'a>) -> Self {
        Self { status_of: Some(result.allocation), ..self }
    }

    #[inline]
    pub fn writes(&self) -> bool {
        self.mode != Mode::Read
    }

    /// Whether it has no status, gets none, and overlaps no other handle among a launch's arguments.
    #[inline]
    pub(super) fn is_plain(&self, args: &[RawArg<'_>]) -> bool {
        let allocation = self.region.allocation;
        !allocation.may_have_failed()
            && self.status_of.is_none()
            && !(allocation.may_have_alias() && self.has_alias_in(args))
    }

    #[inline(never)]
    fn has_alias_in(&self, args: &[RawArg<'_>]) -> bool {
        let mut others = args.iter().filter_map(RawArg::buffer).map(|it| it.region);
        others.any(|it| {
            !Arc::ptr_eq(it.allocation, self.region.allocation) && it.overlaps(&self.region)
        })
    }

    pub(in crate::core) fn as_use(&self) -> Use<'a> {
        Use { region: self.region, mode: self.mode, status_of: self.status_of }
    }

    pub(in crate::core) fn as_range(&self, position: usize) -> BufferRange {
        let (address, bytes) = (self.region.address(), self.region.bytes());
        BufferRange { position, address, bytes, writes: self.writes(), element: self.element }
    }

    #[inline(always)]
    pub(super) fn access(&self) -> Option<Access> {
        self.region.access(self.writes())
    }
}

impl<'a> RawArg<'a> {
    #[inline]
    fn value(kind: ArgKind<'a>) -> Self {
        Self { word: [0; 8], kind }
    }

    #[inline]
    pub(crate) fn of_value<T: NoUninit>(value: &'a T) -> Self {
        let id = TypeId::of::<T>();
        let is_signed = id == TypeId::of::<isize>();
        if is_signed || id == TypeId::of::<usize>() {
            return Self::value(ArgKind::Size { is_signed, bytes: bytemuck::bytes_of(value) });
        }
        Self::of_typed_parameter(value, 0)
    }

    /// A value that is the graph's parameter with this id, unless that is 0. A later value need not
    /// fit a narrower integer, so a `usize` counts as a `u64`.
    #[inline]
    pub(crate) fn of_typed_parameter<T: NoUninit>(value: &'a T, id: u64) -> Self {
        let bytes = bytemuck::bytes_of(value);
        let kind = match ScalarType::of::<T>() {
            Some(scalar) => ArgKind::Scalar(scalar, bytes),
            None => ArgKind::Bytes(bytes, Some(Element::of::<T>())),
        };
        Self { word: id.to_le_bytes(), kind }
    }

    /// A value of any type, which is the graph's parameter with this id unless that is 0.
    #[inline]
    pub(crate) fn of_parameter(bytes: &'a [u8], id: u64) -> Self {
        Self { word: id.to_le_bytes(), kind: ArgKind::Bytes(bytes, None) }
    }

    #[inline]
    pub(crate) fn of_bytes(bytes: &'a [u8]) -> Self {
        Self::of_parameter(bytes, 0)
    }

    #[inline]
    pub(crate) fn of_buffer(buffer: BufferArg<'a>) -> Self {
        Self { word: buffer.region.address().to_le_bytes(), kind: ArgKind::Buffer(buffer) }
    }

    pub(crate) fn of_struct(value: &'a dyn StructArg, writes: bool) -> Self {
        Self::value(ArgKind::Struct { value, writes })
    }

    /// What the kernel gets. Once checked, it is at least as long as the parameter.
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match self.kind {
            ArgKind::Scalar(_, bytes) | ArgKind::Size { bytes, .. } | ArgKind::Bytes(bytes, _) => {
                bytes
            }
            ArgKind::Buffer(_) => &self.word,
            ArgKind::Struct { value, .. } => value.bytes(),
        }
    }

    /// The id of the graph's parameter that it is.
    pub(crate) fn parameter(&self) -> Option<u64> {
        Some(u64::from_le_bytes(self.word)).filter(|&id| id != 0 && self.buffer().is_none())
    }

    /// The buffer that it is, or those that it points into.
    pub(crate) fn buffers(&self) -> Pointees<'a> {
        match self.kind {
            ArgKind::Struct { value, writes } => value.buffers(writes),
            _ => self.buffer().copied().into_iter().collect(),
        }
    }

    #[inline]
    pub(in crate::core) fn is_struct(&self) -> bool {
        matches!(self.kind, ArgKind::Struct { .. })
    }

    /// Its vector, and whether the work may write that.
    pub(super) fn vector(&self) -> Option<(&'a dyn VectorArg, bool)> {
        match self.kind {
            ArgKind::Struct { value, writes } => value.as_vector().map(|it| (it, writes)),
            _ => None,
        }
    }

    pub(in crate::core) fn image(&self) -> Option<Image> {
        match self.kind {
            ArgKind::Struct { value, writes } => value.image(writes),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn buffer(&self) -> Option<&BufferArg<'a>> {
        match &self.kind {
            ArgKind::Buffer(buffer) => Some(buffer),
            _ => None,
        }
    }
}
