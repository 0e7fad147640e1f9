//! Arrays from and to NumPy's `.npy` files.

use std::io::{self, Write};
use std::path::Path;

use cudrive::ScalarType;
pub use cudrive_npy::MAX_AXES;
use cudrive_npy::{Header, Reader};
use half::bf16;

use super::{Array, Layout, parse_type};
use crate::failure::Result;

const TYPES: &str =
    "bool, int8 to int64, uint8 to uint64, float16 to float64, complex64 and complex128";

pub fn read(path: &Path) -> Result<Array> {
    let reader = Reader::open(path)?;
    let header = reader.header().clone();
    let (element, shape) = as_scalars(&header).ok_or_else(|| {
        failure!("{} holds {}, which CUDA does not have", path.display(), header.type_name())
            .note(format!("the NumPy types that work are {TYPES}"))
    })?;
    let mut array = Array::zeros(Layout::new(element, shape)?)?;
    reader.read_into(array.values_mut())?;
    if header.kind == 'c' {
        say!("{} holds {header}: passing its parts, as {}", path.display(), array.layout);
    }
    Ok(array)
}

/// A file of f32, rounded.
pub fn read_as_bf16(path: &Path) -> Result<Array> {
    let wide = read(path)?;
    if wide.layout.element != ScalarType::F32 {
        return Err(failure!("{} holds {}, and bf16: takes f32", path.display(), wide.layout));
    }
    let mut array = Array::zeros(Layout::new(ScalarType::Bf16, wide.layout.shape.clone())?)?;
    let pairs = array.values_mut().iter_mut().zip(wide.values());
    pairs.for_each(|(narrow, &wide)| *narrow = bf16::from_f32(wide));
    Ok(array)
}

/// A complex number is a pair along a last axis, which is how `float2` and `cuComplex` lie.
fn as_scalars(Header { kind, size, shape }: &Header) -> Option<(ScalarType, Vec<usize>)> {
    match kind {
        'b' => Some((ScalarType::Bool, shape.clone())),
        'c' => Some((parse_type(&format!("f{}", size * 4))?, [shape, &[2][..]].concat())),
        _ => Some((parse_type(&format!("{kind}{}", size * 8))?, shape.clone())),
    }
}

pub fn write(array: &Array, out: &mut dyn Write) -> io::Result<()> {
    let Layout { element, shape } = &array.layout;
    // NumPy has no bf16, and f32 holds each one exactly.
    if *element == ScalarType::Bf16 {
        let wide: Vec<f32> = array.values::<bf16>().iter().map(|value| value.to_f32()).collect();
        let header = Header { kind: 'f', size: 4, shape: shape.clone() };
        return cudrive_npy::write(&header, bytemuck::cast_slice(&wide), out);
    }
    let kind = element.to_string().remove(0);
    let header = Header { kind, size: element.size(), shape: shape.clone() };
    cudrive_npy::write(&header, array.values(), out)
}
