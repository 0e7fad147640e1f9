//! Copies. Each of CUDA's many forms is a box of rows, between addresses or arrays.

use std::sync::Arc;

use super::{is_still_open, pointer, reach};
use crate::abi::constants::copy_kind;
use crate::abi::{Code, Pointer, Result, call, ensure};
use crate::context::Context;
use crate::image::Array;
use crate::memory::table::{self, Span};
use crate::memory::{self, Kind};

/// What a call says of the memory at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Host,
    Device,
    Either,
}

impl Side {
    /// The target's and the source's, for a `cudaMemcpyKind`.
    pub fn of_kind(kind: u32) -> Result<[Side; 2]> {
        match kind {
            copy_kind::HOST_TO_HOST => Ok([Side::Host, Side::Host]),
            copy_kind::HOST_TO_DEVICE => Ok([Side::Device, Side::Host]),
            copy_kind::DEVICE_TO_HOST => Ok([Side::Host, Side::Device]),
            copy_kind::DEVICE_TO_DEVICE => Ok([Side::Device, Side::Device]),
            copy_kind::DEFAULT => Ok([Side::Either, Side::Either]),
            _ => Err(Code::INVALID_MEMCPY_DIRECTION),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Place {
    /// `height` is the number of rows in a slice.
    Address {
        base: Pointer,
        side: Side,
        pitch: usize,
        height: usize,
    },
    Array(Arc<Array>),
}

/// One end of a copy, as the program describes it.
#[derive(Clone, Debug)]
pub struct End {
    pub place: Place,
    /// The first byte in its row, that row, and its slice.
    pub origin: [usize; 3],
}

impl End {
    pub fn flat(base: Pointer, side: Side) -> End {
        End::pitched(base, side, 0)
    }

    pub fn pitched(base: Pointer, side: Side, pitch: usize) -> End {
        End { place: Place::Address { base, side, pitch, height: 0 }, origin: [0; 3] }
    }

    pub fn array(array: Arc<Array>, x: usize, y: usize) -> End {
        End { place: Place::Array(array), origin: [x, y, 0] }
    }

    fn locate(&self, extent: [usize; 3], verb: &str) -> Result<Rows> {
        let ([width, height, depth], [x, y, z]) = (extent, self.origin);
        let (base, side, pitch, rows) = match self.place {
            Place::Array(ref array) => {
                let fits = |axis: usize| {
                    self.origin[axis].saturating_add(extent[axis]) <= array.rows()[axis]
                };
                if !(0..3).all(fits) {
                    let (origin, size) = (self.origin, array.rows());
                    let what = format!(
                        "{verb} out of bounds: {extent:?} from {origin:?} in an array of {size:?} bytes, rows and slices"
                    );
                    return Err(call::misuse(Code::INVALID_VALUE, what));
                }
                ensure(
                    x.is_multiple_of(array.format.bytes())
                        && width.is_multiple_of(array.format.bytes()),
                )?;
                (array.layout.address, Side::Device, array.rows()[0], array.rows()[1])
            }
            Place::Address { base, side, pitch, height: rows } => {
                let has_rows = height > 1 || depth > 1;
                let too_narrow = call::either(Code::INVALID_VALUE, Code::INVALID_PITCH_VALUE);
                too_narrow.unless(!has_rows || width <= pitch)?;
                ensure(depth == 1 || y.saturating_add(height) <= rows)?;
                (base.address(), side, pitch, rows)
            }
        };
        let measure = || {
            let slice_pitch = if depth > 1 || z > 0 { pitch.checked_mul(rows)? } else { 0 };
            let offset = reach([x, y.checked_add(1)?, z.checked_add(1)?], pitch, slice_pitch)?;
            Some((
                base.checked_add(offset as u64)?,
                reach(extent, pitch, slice_pitch)?,
                slice_pitch,
            ))
        };
        let (first, bytes, slice_pitch) =
            measure().filter(|_| base != 0).ok_or(Code::INVALID_VALUE)?;
        let locate = if side == Side::Device { table::locate_on_device } else { table::locate };
        Ok(Rows { span: locate(first, bytes, verb)?, pitch, slice_pitch })
    }
}

/// One end, once it has been checked.
#[derive(Clone, Debug)]
struct Rows {
    span: Span,
    pitch: usize,
    slice_pitch: usize,
}

impl Rows {
    fn at(&self, row: usize, slice: usize) -> u64 {
        self.span.host + (row * self.pitch + slice * self.slice_pitch) as u64
    }

    fn is_on_host(&self) -> bool {
        self.span
            .allocation
            .as_ref()
            .is_none_or(|it| matches!(it.kind(), Kind::Pinned | Kind::Registered))
    }
}

#[derive(Clone, Debug)]
pub struct Copy {
    pub to: End,
    pub from: End,
    /// The bytes in a row, the rows, and the slices.
    pub extent: [usize; 3],
    /// The target and the source, unless there is nothing to copy.
    rows: Option<[Rows; 2]>,
    /// What stands in for the source, once that has been read.
    staged: Option<Arc<[u8]>>,
}

impl Copy {
    pub fn new(to: End, from: End, extent: [usize; 3]) -> Result<Copy> {
        let locate = || Ok([to.locate(extent, "writes")?, from.locate(extent, "reads")?]);
        let rows = (!extent.contains(&0)).then(locate).transpose()?;
        Ok(Copy { to, from, extent, rows, staged: None })
    }

    pub fn flat(to: End, from: End, bytes: usize) -> Result<Copy> {
        Copy::new(to, from, [bytes, 1, 1])
    }

    pub fn bytes(&self) -> usize {
        self.extent.into_iter().fold(1, usize::saturating_mul)
    }

    /// Whether the target is pageable memory, and whether the source is.
    pub fn pageable_ends(&self) -> [bool; 2] {
        self.rows
            .as_ref()
            .map_or([false; 2], |ends| ends.each_ref().map(|it| it.span.allocation.is_none()))
    }

    /// Whether the host could see either end, so that a synchronous call has to wait for it.
    pub fn involves_host(&self) -> bool {
        let is_visible =
            |it: &Rows| it.span.allocation.as_ref().is_none_or(|it| it.kind().is_host_accessible());
        self.rows.iter().flatten().any(is_visible)
    }

    pub fn is_within_host(&self) -> bool {
        self.rows.as_ref().is_some_and(|ends| ends.iter().all(Rows::is_on_host))
    }

    /// Reads the source now, so that the program may change it before the copy runs.
    pub fn stage(&mut self) {
        let ([width, height, depth], mut staged) = (self.extent, Vec::with_capacity(self.bytes()));
        let Some([_, from]) = &mut self.rows else { return };
        for (row, slice) in (0..depth).flat_map(|slice| (0..height).map(move |row| (row, slice))) {
            // SAFETY: `locate` found the row inside an allocation, or else the caller's promise for its
            // `Pointer` covers it during this call.
            staged.extend_from_slice(unsafe {
                std::slice::from_raw_parts(pointer(from.at(row, slice)), width)
            });
        }
        let staged: Arc<[u8]> = staged.into();
        let span = Span { host: staged.as_ptr().expose_provenance() as u64, allocation: None };
        (*from, self.staged) =
            (Rows { span, pitch: width, slice_pitch: width * height }, Some(staged));
    }

    pub fn run(&self, context: &Context) {
        let Some([to, from]) = &self.rows else { return };
        if !is_still_open(&to.span, context, "a copy")
            || !is_still_open(&from.span, context, "a copy")
        {
            return;
        }
        let ([width, height, depth], machine) = (self.extent, memory::machine());
        let checked = machine.checks().then(|| machine.snapshot());
        for (row, slice) in (0..depth).flat_map(|slice| (0..height).map(move |row| (row, slice))) {
            let (to, from) = (to.at(row, slice), from.at(row, slice));
            // SAFETY: each row is in `staged`, or in an allocation, whose bytes the span keeps valid, or
            // is covered by the caller's promise for its `Pointer`. The stream runs a copy of pageable
            // memory before its call returns, and for a graph that promise lasts as long as the graph.
            unsafe { std::ptr::copy(pointer(from), pointer(to), width) };
            checked.iter().for_each(|memory| memory.note_copy(to, from, width));
        }
    }
}
