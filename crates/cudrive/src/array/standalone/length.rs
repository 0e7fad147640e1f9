//! The lengths of operands and results that are device vectors, which only the device knows.

use smallvec::smallvec;

use super::arguments::Arguments;
use super::file::{KernelFile, Macro, Variant};
use super::input::Memory;
use super::temporary::Temporary;
use crate::array::{Array, Element};
use crate::core::{BufferArg, LENGTH_BITS, Problem, Region};
use crate::{DeviceVec, Error, ErrorKind, Grid, Kernel, Result, Stream};

pub(super) const FILE: KernelFile = KernelFile {
    name: "length.cu",
    text: include_str!("kernels/length.cu"),
    headers: &[],
    kernels: &["copy_length", "common_length"],
};

pub(in crate::array) fn needs_eval_vector() -> Error {
    let message = "an array cannot have a device vector's length, which the host does not know";
    Error::new(ErrorKind::InvalidInput, message).note("`eval_vector` gives another device vector")
}

pub(in crate::array) fn length_variant() -> Variant {
    let macros = smallvec![
        ("UNEQUAL_LENGTHS", Macro::Number(Problem::UnequalLengths.word())),
        ("LENGTH_BITS", Macro::Number(LENGTH_BITS.into())),
    ];
    (&FILE, macros)
}

fn length_kernel(stream: &Stream, index: usize) -> Result<Kernel> {
    Ok(FILE.load(stream.context(), &length_variant().1)?[index].clone())
}

/// A vector of an array's elements, or of as many as are `in_use`.
pub(in crate::array) fn into_vector<T: Element>(
    array: Array<T>,
    stream: &Stream,
    in_use: Option<Region<'_>>,
) -> Result<DeviceVec<T::Stored>> {
    let capacity = array.len();
    let vector = DeviceVec::from_buffer(stream, array.into_buffer(), capacity)?;
    if let Some(in_use) = in_use {
        copy_length(stream, in_use, vector.length_word(), capacity)?;
    }
    Ok(vector)
}

fn copy_length(stream: &Stream, from: Region<'_>, to: Region<'_>, capacity: usize) -> Result<()> {
    let (kernel, numbers, mut args) = (length_kernel(stream, 0)?, [capacity], Arguments::default());
    args.read(from).update(to).numbers(&numbers);
    // SAFETY: it reads one word and writes another, and each region is a word.
    unsafe { args.launch(stream, &kernel, Grid::new(1, 1)) }
}

/// How many places of a pair of operands are in use.
pub(in crate::array) enum CommonLength<'a> {
    /// At most one is a device vector.
    Given(Option<Region<'a>>),
    /// It is 0, and has a status, if the two vectors differ in length.
    Compared(Temporary),
}

impl<'a> CommonLength<'a> {
    pub fn of(stream: &Stream, a: &Memory<'a>, b: Option<&Memory<'a>>) -> Result<Self> {
        let Some(b) = b.filter(|b| a.in_use.is_some() && b.in_use.is_some()) else {
            return Ok(Self::Given(a.in_use.or(b.and_then(|b| b.in_use))));
        };
        let (kernel, common) = (length_kernel(stream, 1)?, Temporary::new(stream, 1, 8)?);
        {
            let (capacities, mut args) =
                ([a, b].map(|it| it.layout.shape[0]), Arguments::default());
            args.read(a.in_use).read(b.in_use).overwrite(common.region());
            args.buffer(Some(BufferArg::status_of(stream, common.region())?)).numbers(&capacities);
            // SAFETY: it touches one word through each pointer, and each region has one.
            unsafe { args.launch(stream, &kernel, Grid::new(1, 1)) }?;
        }
        Ok(Self::Compared(common))
    }

    pub fn word(&self) -> Option<Region<'_>> {
        match self {
            Self::Given(word) => *word,
            Self::Compared(common) => Some(common.region()),
        }
    }
}
