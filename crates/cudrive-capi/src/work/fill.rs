//! Fills of rows with a value of 1, 2 or 4 bytes.

use super::{is_still_open, pointer, reach};
use crate::abi::structs::FillParams;
use crate::abi::{Code, Result, ensure};
use crate::context::Context;
use crate::memory;
use crate::memory::table::{self, Span};

#[derive(Clone)]
pub struct Fill {
    pub params: FillParams,
    /// `None` if there is nothing to fill.
    span: Option<Span>,
}

impl Fill {
    pub fn new(params: FillParams) -> Result<Fill> {
        let FillParams { to, pitch, element_size, width, height, .. } = params;
        ensure(matches!(element_size, 1 | 2 | 4))?;
        if width == 0 || height == 0 {
            return Ok(Fill { params, span: None });
        }
        let row = width.checked_mul(element_size as usize).ok_or(Code::INVALID_VALUE)?;
        ensure(to.is_multiple_of(element_size.into()))?;
        ensure(height == 1 || (row <= pitch && pitch.is_multiple_of(element_size as usize)))?;
        let bytes = reach([row, height, 1], pitch, 0).ok_or(Code::INVALID_VALUE)?;
        Ok(Fill { params, span: Some(table::locate_on_device(to, bytes, "writes")?) })
    }

    /// Whether the host could see the target, so that a synchronous call has to wait for it.
    pub fn involves_host(&self) -> bool {
        self.span.iter().flat_map(|it| &it.allocation).any(|it| it.kind().is_host_accessible())
    }

    pub fn run(&self, context: &Context) {
        let Some(span) = self.span.as_ref().filter(|it| is_still_open(it, context, "a fill"))
        else {
            return;
        };
        let (FillParams { pitch, value, element_size, width, height, .. }, machine) =
            (self.params, memory::machine());
        let checked = machine.checks().then(|| machine.snapshot());
        for start in (0..height).map(|row| span.host + (row * pitch) as u64) {
            let row = pointer(start);
            // SAFETY: `new` found the row aligned and inside an allocation, whose bytes the span keeps valid.
            unsafe {
                match element_size {
                    1 => row.write_bytes(value as u8, width),
                    2 => std::slice::from_raw_parts_mut(row.cast(), width).fill(value as u16),
                    _ => std::slice::from_raw_parts_mut(row.cast(), width).fill(value),
                }
            }
            checked
                .iter()
                .for_each(|memory| memory.note_write(start, width * element_size as usize));
        }
    }
}
