//! Summaries of a program's steps, by which the ranks of a cluster tell that theirs are the same.

use std::any::Any;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Range;

use xxhash_rust::xxh3::Xxh3;

use crate::engine::Rows;

/// Adds a fact to a digest.
#[inline]
pub fn mix(digest: u64, word: u64) -> u64 {
    (digest.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

pub(crate) fn of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// That of a number, a `bool`, a `char` or a string, or of a few of one such type. Nothing is known of
/// others, which give 0.
pub(crate) fn of_parameter(value: &dyn Any) -> u64 {
    macro_rules! first_of {
        ($($type:ty),* => |$it:ident| $bits:expr) => {$(
            if let Some(digest) = of_few(value, |$it: &$type| $bits) {
                return digest;
            }
        )*};
    }
    first_of!(u64 => |it| *it);
    first_of!(usize, u32, i32, i64, isize, bool, u8, u16, i8, i16, char => |it| *it as u64);
    first_of!(f32 => |it| it.to_bits().into());
    first_of!(f64 => |it| it.to_bits());
    first_of!(&str, String => |it| of(it));
    0
}

/// That of one `T`, of a tuple or an array of up to four, or of an option, a range or a `Vec`.
#[inline]
fn of_few<T: 'static>(value: &dyn Any, bits: impl Fn(&T) -> u64) -> Option<u64> {
    let add = |digest, it: &T| mix(digest, bits(it));
    let each = |all: &[&T]| all.iter().copied().fold(0, add);
    let all = |all: &[T]| all.iter().fold(all.len() as u64, add);
    (value.downcast_ref().map(|it| each(&[it])))
        .or_else(|| value.downcast_ref().map(|(a, b)| each(&[a, b])))
        .or_else(|| value.downcast_ref().map(|(a, b, c)| each(&[a, b, c])))
        .or_else(|| value.downcast_ref().map(|(a, b, c, d)| each(&[a, b, c, d])))
        .or_else(|| value.downcast_ref::<[T; 2]>().map(|it| all(it)))
        .or_else(|| value.downcast_ref::<[T; 3]>().map(|it| all(it)))
        .or_else(|| value.downcast_ref::<[T; 4]>().map(|it| all(it)))
        .or_else(|| value.downcast_ref::<Option<T>>().map(|it| all(it.as_slice())))
        .or_else(|| value.downcast_ref::<Range<T>>().map(|it| each(&[&it.start, &it.end])))
        .or_else(|| value.downcast_ref::<Vec<T>>().map(|it| all(it)))
}

/// It does not depend on the gaps between rows, which differ among ranks.
///
/// # Safety
/// The rows are valid, and nothing writes them.
pub(crate) unsafe fn of_elements(rows: Rows) -> u64 {
    let mut hasher = Xxh3::new();
    // SAFETY: the caller's promise.
    rows.iter().for_each(|row| hasher.update(unsafe { &*row }));
    hasher.digest()
}
