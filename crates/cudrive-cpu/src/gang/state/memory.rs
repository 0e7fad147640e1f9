//! Address translation and bounds checks for one lane's access to memory.
//!
//! A kernel's address becomes a host pointer only through a [`Window`], which covers nothing but
//! memory that the launch keeps alive. Kernels on other workers may write the same bytes meanwhile.
//! What is read is only ever data, and is checked again before it serves as an address.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};

use super::{ExecResult, State};
use crate::code::{Access, Order, Space};
use crate::memory::{Buffer, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};

/// The most readable windows, and the most writable ones, that a gang caches.
const MAX_WINDOWS: usize = 32;

/// A range of generic addresses that may all be read, or all be written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window<'a> {
    pub start: u64,
    pub end: u64,
    /// Added to a generic address, it gives the host address. For shared memory, that is the
    /// address in the gang's first block.
    pub to_host: u64,
    /// Never `Generic`.
    pub space: Space,
    pub buffer: Option<&'a Buffer>,
    /// False if the memory can be freed during the launch.
    pub is_cacheable: bool,
}

/// The target of an access that passed its checks. It is valid for the size that was checked.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place<'a> {
    Host {
        address: u64,
        buffer: Option<&'a Buffer>,
    },
    /// An offset into the gang's shared memory.
    Shared(usize),
    /// An offset into the lane's stack.
    Local(usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub space: Space,
    pub bytes: usize,
    /// A power of two.
    pub align: u64,
    pub write: bool,
}

impl Request {
    #[inline(always)]
    pub fn new(access: &Access, bytes: usize, write: bool) -> Request {
        Request { space: access.space, bytes, align: bytes as u64, write }
    }
}

#[inline(always)]
pub(crate) fn host_pointer(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Runs `$body` with `$cell` as the atomic integer of `$bytes` at `$pointer`, and `$Int` as its
/// type.
macro_rules! with_atomic {
    ($pointer:expr, $bytes:expr, |$cell:ident: $Int:ident| $body:expr) => {
        match $bytes {
            1 => with_atomic!(@ AtomicU8, u8, $pointer, $cell, $Int, $body),
            2 => with_atomic!(@ AtomicU16, u16, $pointer, $cell, $Int, $body),
            4 => with_atomic!(@ AtomicU32, u32, $pointer, $cell, $Int, $body),
            _ => with_atomic!(@ AtomicU64, u64, $pointer, $cell, $Int, $body),
        }
    };
    (@ $Atomic:ident, $int:ty, $pointer:expr, $cell:ident, $Int:ident, $body:expr) => {{
        #[allow(dead_code, reason = "not every use needs the type")]
        type $Int = $int;
        // SAFETY: the pointer lies in a `Place`, which `check_access` gives out only for an aligned
        // access within memory that the launch keeps alive. Users of this macro stay within the
        // size that was checked.
        let $cell = unsafe { $Atomic::from_ptr($pointer.cast()) };
        #[allow(clippy::useless_conversion, clippy::unnecessary_cast, reason = "they are needed for other widths")]
        let result = $body;
        result
    }};
}
pub(crate) use with_atomic;

impl<'a> State<'a> {
    /// The generic address at which `space` starts, or `None` if its addresses are generic already.
    /// Addresses within a space have 32 bits.
    #[inline(always)]
    pub fn window_start(&self, space: Space) -> Option<u64> {
        match space {
            Space::Generic | Space::Global => None,
            Space::Shared => Some(SHARED_WINDOW),
            Space::Local => Some(LOCAL_WINDOW),
            Space::Param => Some(PARAM_WINDOW),
            Space::Const => Some(self.grid.memory.program.bank().start),
        }
    }

    /// The shared variables from index `first` on, then dynamic shared memory, as ranges of
    /// offsets.
    pub fn shared_ranges(
        &self,
        first: usize,
    ) -> impl Iterator<Item = (std::ops::Range<u64>, Option<&'a str>)> + use<'a> {
        let start = u64::from(self.code.dynamic_shared_start);
        let dynamic = (start..start + u64::from(self.grid.launch.shared_bytes), None);
        let declared = self.code.shared[first..]
            .iter()
            .map(|v| (v.range.start.into()..v.range.end.into(), Some(v.name.as_str())));
        declared.chain([dynamic])
    }

    /// The window that holds a generic address. Each instruction tries the one it last used first.
    #[inline(always)]
    pub fn window(&mut self, address: u64, write: bool) -> Option<Window<'a>> {
        let hint = self.window_hints[self.pc as usize - 1];
        match self.windows[usize::from(write)].get(usize::from(hint)) {
            Some(window) if address.wrapping_sub(window.start) < window.end - window.start => {
                Some(*window)
            }
            _ => self.find_window(address, write),
        }
    }

    #[inline(never)]
    fn find_window(&mut self, address: u64, write: bool) -> Option<Window<'a>> {
        let (hint, list) = (self.pc as usize - 1, usize::from(write));
        if let Some(index) = self.windows[list]
            .iter()
            .position(|window| (window.start..window.end).contains(&address))
        {
            self.window_hints[hint] = index as u8;
            return Some(self.windows[list][index]);
        }
        let within = |window: u64, range: std::ops::Range<u64>, host: u64, space| {
            let (start, end, to_host) =
                (window + range.start, window + range.end, host.wrapping_sub(window));
            (start..end).contains(&address).then_some(Window {
                start,
                end,
                to_host,
                space,
                buffer: None,
                is_cacheable: true,
            })
        };
        let window = match address & !0xffff_ffff {
            SHARED_WINDOW => {
                let before = self.code.shared.partition_point(|v| v.range.end <= address as u32);
                let (range, _) = self.shared_ranges(before).next()?;
                within(SHARED_WINDOW, range, self.shared.start(), Space::Shared)?
            }
            PARAM_WINDOW if !write => within(
                PARAM_WINDOW,
                0..self.params.len() as u64,
                self.params.start(),
                Space::Param,
            )?,
            PARAM_WINDOW | LOCAL_WINDOW => return None,
            _ => {
                let to_host = self.grid.memory.program.machine.to_host(address);
                let region = self.grid.memory.region(address.wrapping_add(to_host), write)?;
                let space = if self.grid.memory.program.bank().contains(&address) {
                    Space::Const
                } else {
                    Space::Global
                };
                let window = Window {
                    start: region.start.wrapping_sub(to_host),
                    end: region.end.wrapping_sub(to_host),
                    to_host,
                    space,
                    buffer: region.buffer,
                    is_cacheable: region.is_cacheable,
                };
                if !region.is_cacheable {
                    return Some(window);
                }
                window
            }
        };
        if self.windows[list].len() == MAX_WINDOWS {
            self.windows[list].clear();
        }
        self.window_hints[hint] = self.windows[list].len() as u8;
        self.windows[list].push(window);
        Some(window)
    }

    /// Checks one lane's access to `address` within the request's space.
    #[inline(always)]
    pub fn check_access(
        &mut self,
        lane: usize,
        address: u64,
        request: Request,
    ) -> ExecResult<Place<'a>> {
        let Request { space, bytes, align, write } = request;
        let generic =
            self.window_start(space).map_or(address, |start| start + u64::from(address as u32));
        let place = if generic & !0xffff_ffff == LOCAL_WINDOW {
            let offset = generic as u32 as usize;
            (space != Space::Global && offset + bytes <= self.code.stack_bytes as usize)
                .then_some(Place::Local(offset))
        } else {
            let window = self
                .window(generic, write)
                .filter(|window| window.allows(space) && bytes as u64 <= window.end - generic);
            window.map(|window| match window.space {
                Space::Shared => {
                    Place::Shared(self.shared_starts[lane / 32] as usize + generic as u32 as usize)
                }
                _ => Place::Host {
                    address: generic.wrapping_add(window.to_host),
                    buffer: window.buffer,
                },
            })
        };
        match place {
            Some(place) if generic & (align - 1) == 0 => Ok(place),
            _ => Err(self.access_fault(lane, generic, request, place.is_some())),
        }
    }

    /// The host pointer to offset `byte` of a place. Local memory is interleaved, so there the
    /// pointer is valid only up to the end of its 32-bit word.
    #[inline(always)]
    pub fn pointer(&self, lane: usize, place: Place<'_>, byte: usize) -> *mut u8 {
        match place {
            Place::Host { address, .. } => host_pointer(address).wrapping_add(byte),
            Place::Shared(offset) => self.shared.pointer().wrapping_add(offset + byte),
            Place::Local(offset) => {
                let (word, rest) = ((offset + byte) / 4, (offset + byte) % 4);
                self.local
                    .pointer()
                    .wrapping_add(4 * (word * 32 * self.offsets.len() + lane) + rest)
            }
        }
    }

    /// Reads an aligned value of 1, 2, 4 or 8 bytes at offset `byte` of a place.
    #[inline(always)]
    pub fn read_value(&self, lane: usize, place: Place<'_>, byte: usize, bytes: usize) -> u64 {
        let part = |byte, bytes| {
            with_atomic!(self.pointer(lane, place, byte), bytes, |cell: Int| u64::from(
                cell.load(Ordering::Acquire)
            ))
        };
        if matches!(place, Place::Local(_)) && bytes == 8 {
            part(byte, 4) | part(byte + 4, 4) << 32
        } else {
            part(byte, bytes)
        }
    }

    #[inline(always)]
    pub fn write_value(
        &self,
        lane: usize,
        place: Place<'_>,
        byte: usize,
        bytes: usize,
        value: u64,
    ) {
        let part = |byte, bytes, value: u64| {
            with_atomic!(self.pointer(lane, place, byte), bytes, |cell: Int| cell
                .store(value as Int, Ordering::Release));
        };
        if matches!(place, Place::Local(_)) && bytes == 8 {
            part(byte, 4, value);
            part(byte + 4, 4, value >> 32);
        } else {
            part(byte, bytes, value);
        }
    }
}

impl Window<'_> {
    /// Whether an instruction that names `space` may reach it. Constants lie in global memory.
    #[inline(always)]
    pub fn allows(&self, space: Space) -> bool {
        space == self.space
            || space == Space::Generic
            || (space, self.space) == (Space::Global, Space::Const)
    }
}

impl Place<'_> {
    /// The host address, if this is a strong vector access that other blocks must not see torn.
    #[inline(always)]
    pub fn untorn_address(self, access: &Access, bytes: usize) -> Option<u64> {
        let Place::Host { address, .. } = self else { return None };
        (access.order != Order::Weak && bytes <= 16).then_some(address)
    }

    #[inline(always)]
    pub fn plus(self, bytes: usize) -> Self {
        match self {
            Place::Host { address, buffer } => {
                Place::Host { address: address + bytes as u64, buffer }
            }
            Place::Shared(offset) => Place::Shared(offset + bytes),
            Place::Local(offset) => Place::Local(offset + bytes),
        }
    }
}
