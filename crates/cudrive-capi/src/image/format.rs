//! The formats of texels, as the driver and the runtime spell them.

use cudrive_cpu::scalar::Type;

use crate::abi::constants::{array_format, channel_kind, view_format};
use crate::abi::structs::ChannelFormat;
use crate::abi::{Code, Result, call, ensure};

/// Each type of channel, with its `CUarray_format`, its `cudaChannelFormatKind` and its bits.
const CHANNELS: [(Type, u32, u32, i32); 8] = [
    (Type::U8, array_format::UNSIGNED_INT8, channel_kind::UNSIGNED, 8),
    (Type::S8, array_format::SIGNED_INT8, channel_kind::SIGNED, 8),
    (Type::U16, array_format::UNSIGNED_INT16, channel_kind::UNSIGNED, 16),
    (Type::S16, array_format::SIGNED_INT16, channel_kind::SIGNED, 16),
    (Type::U32, array_format::UNSIGNED_INT32, channel_kind::UNSIGNED, 32),
    (Type::S32, array_format::SIGNED_INT32, channel_kind::SIGNED, 32),
    (Type::F16, array_format::HALF, channel_kind::FLOAT, 16),
    (Type::F32, array_format::FLOAT, channel_kind::FLOAT, 32),
];
/// The rows of [`CHANNELS`] in the order of the normalised formats. Those come in threes, of 1, 2 and
/// 4 channels, as the formats of views do.
const NORMALIZED_ROWS: [usize; 4] = [0, 2, 1, 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    row: usize,
    pub channels: u32,
    /// Its place among the formats that are always read as floats from 0, or -1, to 1.
    normalized: Option<u32>,
}

impl Format {
    pub fn of_driver(format: u32, channels: u32) -> Result<Format> {
        if (array_format::UNORM_INT8X1..=array_format::SNORM_INT16X4).contains(&format) {
            return Ok(Format::of_normalized(format - array_format::UNORM_INT8X1));
        }
        let Some(row) = CHANNELS.iter().position(|it| it.1 == format) else {
            let is_known = (0x50..=0xb5).contains(&format);
            return Err(if is_known { Format::unsupported() } else { Code::INVALID_VALUE });
        };
        ensure(matches!(channels, 1 | 2 | 4)).map(|()| Format { row, channels, normalized: None })
    }

    pub fn of_runtime(ChannelFormat { x, y, z, w, kind }: ChannelFormat) -> Result<Format> {
        match kind {
            channel_kind::FIRST_NORMALIZED..=channel_kind::LAST_NORMALIZED => {
                return Ok(Format::of_normalized(kind - channel_kind::FIRST_NORMALIZED));
            }
            _ if (channel_kind::NONE + 1..32).contains(&kind) => return Err(Format::unsupported()),
            _ => {}
        }
        let channels =
            [(1, [0; 3]), (2, [x, 0, 0]), (4, [x; 3])].into_iter().find(|it| it.1 == [y, z, w]);
        let row = CHANNELS.iter().position(|it| (it.2, it.3) == (kind, x));
        let ((channels, _), row) = channels.zip(row).ok_or(Code::INVALID_CHANNEL_DESCRIPTOR)?;
        Ok(Format { row, channels, normalized: None })
    }

    /// The format that a resource view reads this one as. Their texels must be of one size.
    pub fn viewed_as(self, format: u32) -> Result<Format> {
        let index = match format {
            view_format::NONE => return Ok(self),
            view_format::UINT_1X8..=view_format::FLOAT_4X32 => format - view_format::UINT_1X8,
            _ => return Err(Format::unsupported()),
        };
        let viewed =
            Format { row: index as usize / 3, channels: 1 << (index % 3), normalized: None };
        ensure(viewed.bytes() == self.bytes()).map(|()| viewed)
    }

    fn of_normalized(index: u32) -> Format {
        Format {
            row: NORMALIZED_ROWS[index as usize / 3],
            channels: 1 << (index % 3),
            normalized: Some(index),
        }
    }

    fn unsupported() -> Code {
        call::lacks("a compressed, packed or video format")
    }

    pub fn to_driver(self) -> u32 {
        self.normalized.map_or(CHANNELS[self.row].1, |index| array_format::UNORM_INT8X1 + index)
    }

    pub fn to_runtime(self) -> ChannelFormat {
        let (_, _, kind, bits) = CHANNELS[self.row];
        let [x, y, z, w] = [0, 1, 2, 3].map(|index| if index < self.channels { bits } else { 0 });
        let kind = self.normalized.map_or(kind, |index| channel_kind::FIRST_NORMALIZED + index);
        ChannelFormat { x, y, z, w, kind }
    }

    pub fn channel(self) -> Type {
        CHANNELS[self.row].0
    }

    pub fn channel_bits(self) -> u32 {
        CHANNELS[self.row].3 as u32
    }

    /// The size of a texel.
    pub fn bytes(self) -> usize {
        (self.channel_bits() / 8 * self.channels) as usize
    }

    pub fn is_float(self) -> bool {
        CHANNELS[self.row].2 == channel_kind::FLOAT
    }

    pub fn is_signed(self) -> bool {
        CHANNELS[self.row].2 == channel_kind::SIGNED
    }

    pub fn can_be_normalized(self) -> bool {
        !self.is_float() && self.channel_bits() < 32
    }

    pub fn is_always_normalized(self) -> bool {
        self.normalized.is_some()
    }
}
