//! The few vector operations that the compiler does not find by itself.
//!
//! On x86-64 they use AVX2. That is sound because only `fast` can name them, and all its code is
//! reached through handlers, of which `fast::handler` returns none on a processor without AVX2.

use crate::gang::state::rows::Lane;

pub(super) use host::{
    add_products, add_scaled_products, any_below, max_of_sums, mul_add, powers_below, prefetch,
    widen_halves,
};

#[cfg(target_arch = "x86_64")]
mod host {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    /// A bit for each word's sign. `rare` says that the answer is nearly always zero, so that is
    /// tested first.
    #[inline(always)]
    pub fn signs(words: [u32; 32], rare: bool) -> u32 {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is AVX2.
        unsafe {
            let [a, b, c, d] = transmute::<[u32; 32], [__m256; 4]>(words);
            if rare && _mm256_movemask_ps(_mm256_or_ps(_mm256_or_ps(a, b), _mm256_or_ps(c, d))) == 0
            {
                return 0;
            }
            let low = _mm256_movemask_ps(a) | _mm256_movemask_ps(b) << 8;
            (low | _mm256_movemask_ps(c) << 16 | _mm256_movemask_ps(d) << 24) as u32
        }
    }

    #[inline(always)]
    pub fn wide_signs(words: [u64; 32], rare: bool) -> u32 {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is AVX2.
        unsafe {
            let vectors = transmute::<[u64; 32], [__m256d; 8]>(words);
            let (mut any, mut bits) = (vectors[0], 0);
            for vector in vectors {
                any = _mm256_or_pd(any, vector);
            }
            if rare && _mm256_movemask_pd(any) == 0 {
                return 0;
            }
            for (index, vector) in vectors.into_iter().enumerate() {
                bits |= (_mm256_movemask_pd(vector) as u32) << (4 * index);
            }
            bits
        }
    }

    #[inline(always)]
    pub fn mul_add(a: [f32; 8], b: [f32; 8], c: [f32; 8]) -> [f32; 8] {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is FMA.
        unsafe {
            let [a, b, c] = transmute::<[[f32; 8]; 3], [__m256; 3]>([a, b, c]);
            transmute(_mm256_fmadd_ps(a, b, c))
        }
    }

    /// The bits of the `f32`s that equal eight f16s.
    #[inline(always)]
    pub fn widen_halves(halves: [u8; 16]) -> [u32; 8] {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is F16C.
        unsafe { transmute(_mm256_cvtph_ps(transmute::<[u8; 16], __m128i>(halves))) }
    }

    /// `sums + a × b`, wrapping.
    #[inline(always)]
    pub fn add_products(sums: [i32; 8], a: u32, b: [u32; 8]) -> [i32; 8] {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is AVX2.
        unsafe {
            let products =
                _mm256_mullo_epi32(_mm256_set1_epi32(a as i32), transmute::<[u32; 8], __m256i>(b));
            transmute(_mm256_add_epi32(transmute::<[i32; 8], __m256i>(sums), products))
        }
    }

    /// `sums + trunc(a × b × scales)`, where the factors are the bits of floats, and that fits.
    #[inline(always)]
    pub fn add_scaled_products(sums: [i32; 8], a: u32, b: [u32; 8], scales: [u32; 8]) -> [i32; 8] {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is AVX2.
        unsafe {
            let [b, scales] = transmute::<[[u32; 8]; 2], [__m256; 2]>([b, scales]);
            let scaled = _mm256_mul_ps(_mm256_mul_ps(_mm256_set1_ps(f32::from_bits(a)), b), scales);
            transmute(_mm256_add_epi32(
                transmute::<[i32; 8], __m256i>(sums),
                _mm256_cvttps_epi32(scaled),
            ))
        }
    }

    /// `max(most, a + b)`.
    #[inline(always)]
    pub fn max_of_sums(most: [i32; 8], a: i32, b: [i32; 8]) -> [i32; 8] {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is AVX2.
        unsafe {
            let [most, b] = transmute::<[[i32; 8]; 2], [__m256i; 2]>([most, b]);
            transmute(_mm256_max_epi32(most, _mm256_add_epi32(_mm256_set1_epi32(a), b)))
        }
    }

    #[inline(always)]
    pub fn any_below(values: [i32; 8], bound: i32) -> bool {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is AVX2.
        unsafe {
            let values = transmute::<[i32; 8], __m256i>(values);
            _mm256_movemask_epi8(_mm256_cmpgt_epi32(_mm256_set1_epi32(bound), values)) != 0
        }
    }

    /// The bits of 2 to the power of `exponent - less`, which is a normal `f32`.
    #[inline(always)]
    pub fn powers_below(exponent: i32, less: [i32; 8]) -> [u32; 8] {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is AVX2.
        unsafe {
            let less = transmute::<[i32; 8], __m256i>(less);
            transmute(_mm256_slli_epi32::<23>(_mm256_sub_epi32(
                _mm256_set1_epi32(exponent + 127),
                less,
            )))
        }
    }

    /// The address need not be valid.
    #[inline(always)]
    pub fn prefetch(place: *const u8) {
        // SAFETY: a prefetch never faults, whatever the address, and every x86-64 processor has it.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(place.cast()) }
    }

    /// The even words of both, then the odd ones.
    #[inline(always)]
    pub fn unzip(a: [u32; 8], b: [u32; 8]) -> [[u32; 8]; 2] {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is AVX2.
        unsafe {
            let [a, b] = transmute::<[[u32; 8]; 2], [__m256; 2]>([a, b]);
            let even = _mm256_castps_pd(_mm256_shuffle_ps::<0x88>(a, b));
            let odd = _mm256_castps_pd(_mm256_shuffle_ps::<0xdd>(a, b));
            transmute([_mm256_permute4x64_pd::<0xd8>(even), _mm256_permute4x64_pd::<0xd8>(odd)])
        }
    }

    /// Interleaves the words of both.
    #[inline(always)]
    pub fn zip(a: [u32; 8], b: [u32; 8]) -> [[u32; 8]; 2] {
        // SAFETY: any bits are valid vectors, and fast handlers run only where there is AVX2.
        unsafe {
            let [a, b] = transmute::<[[u32; 8]; 2], [__m256; 2]>([a, b]);
            let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            transmute([
                _mm256_permute2f128_ps::<0x20>(low, high),
                _mm256_permute2f128_ps::<0x31>(low, high),
            ])
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod host {
    use std::array::from_fn;

    use crate::scalar::fma::Fma;
    use crate::scalar::format::F16;

    #[inline(always)]
    pub fn prefetch(_: *const u8) {}

    #[inline(always)]
    pub fn widen_halves(halves: [u8; 16]) -> [u32; 8] {
        let half = |lane: usize| u16::from_le_bytes([halves[2 * lane], halves[2 * lane + 1]]);
        from_fn(|lane| (F16.widen(half(lane).into()) as f32).to_bits())
    }

    #[inline(always)]
    pub fn add_products(sums: [i32; 8], a: u32, b: [u32; 8]) -> [i32; 8] {
        from_fn(|lane| sums[lane].wrapping_add(a.wrapping_mul(b[lane]) as i32))
    }

    #[inline(always)]
    pub fn add_scaled_products(sums: [i32; 8], a: u32, b: [u32; 8], scales: [u32; 8]) -> [i32; 8] {
        let [b, scales] = [b, scales].map(|bits| bits.map(f32::from_bits));
        from_fn(|lane| sums[lane].wrapping_add((f32::from_bits(a) * b[lane] * scales[lane]) as i32))
    }

    #[inline(always)]
    pub fn max_of_sums(most: [i32; 8], a: i32, b: [i32; 8]) -> [i32; 8] {
        from_fn(|lane| most[lane].max(a.wrapping_add(b[lane])))
    }

    #[inline(always)]
    pub fn any_below(values: [i32; 8], bound: i32) -> bool {
        values.into_iter().any(|value| value < bound)
    }

    #[inline(always)]
    pub fn powers_below(exponent: i32, less: [i32; 8]) -> [u32; 8] {
        less.map(|less| ((exponent + 127 - less) as u32) << 23)
    }

    #[inline(always)]
    pub fn mul_add(a: [f32; 8], b: [f32; 8], c: [f32; 8]) -> [f32; 8] {
        from_fn(|lane| a[lane].fma(b[lane], c[lane]))
    }

    #[inline(always)]
    pub fn unzip(a: [u32; 8], b: [u32; 8]) -> [[u32; 8]; 2] {
        from_fn(|odd| from_fn(|at| [a, b][at / 4][at % 4 * 2 + odd]))
    }

    #[inline(always)]
    pub fn zip(a: [u32; 8], b: [u32; 8]) -> [[u32; 8]; 2] {
        from_fn(|half| from_fn(|at| [a, b][at % 2][4 * half + at / 2]))
    }

    /// A bit for each word that is not zero. Every word is all zeros or all ones.
    #[inline(always)]
    pub fn signs(words: [u32; 32], rare: bool) -> u32 {
        if rare && words.iter().fold(0, |any, word| any | word) == 0 {
            return 0;
        }
        (0..32).fold(0, |bits, lane| bits | words[lane] & 1 << lane)
    }

    #[inline(always)]
    pub fn wide_signs(words: [u64; 32], rare: bool) -> u32 {
        signs(words.map(|word| word as u32), rare)
    }
}

/// The lanes whose flag is set, where the flags come from comparing values of type `T`.
#[inline(always)]
pub(super) fn lanes_where<T: Lane>(flags: [bool; 32], rare: bool) -> u32 {
    if size_of::<T>() == 8 {
        let mut words = [0; 32];
        for lane in 0..32 {
            words[lane] = u64::from(flags[lane]).wrapping_neg();
        }
        host::wide_signs(words, rare)
    } else {
        let mut words = [0; 32];
        for lane in 0..32 {
            words[lane] = u32::from(flags[lane]).wrapping_neg();
        }
        host::signs(words, rare)
    }
}

/// Transposes eight lanes' vectors into one array for each element.
#[inline(always)]
pub(super) fn columns<const N: usize>(vectors: [[u32; N]; 8]) -> [[u32; 8]; N] {
    let mut rows = [[0; 8]; N];
    rows.as_flattened_mut().copy_from_slice(vectors.as_flattened());
    for _ in 0..N.ilog2() {
        let before = rows;
        for pair in 0..N / 2 {
            [rows[pair], rows[pair + N / 2]] = host::unzip(before[2 * pair], before[2 * pair + 1]);
        }
    }
    rows
}

/// The inverse of [`columns`].
#[inline(always)]
pub(super) fn vectors<const N: usize>(mut rows: [[u32; 8]; N]) -> [[u32; N]; 8] {
    for _ in 0..N.ilog2() {
        let before = rows;
        for pair in 0..N / 2 {
            [rows[2 * pair], rows[2 * pair + 1]] = host::zip(before[pair], before[pair + N / 2]);
        }
    }
    let mut vectors = [[0; N]; 8];
    vectors.as_flattened_mut().copy_from_slice(rows.as_flattened());
    vectors
}
