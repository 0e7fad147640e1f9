//! Detection of the host's vector instructions, and functions that are compiled with and without
//! them.

/// Whether the processor has AVX2, and the other features that fast code is compiled for.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn has_avx2() -> bool {
    use std::arch::is_x86_feature_detected as has;
    static FOUND: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        has!("avx2")
            && has!("fma")
            && has!("f16c")
            && has!("bmi1")
            && has!("bmi2")
            && has!("lzcnt")
            && has!("popcnt")
    });
    *FOUND
}

/// Starts loading a value into the cache, on x86-64.
#[inline(always)]
pub(crate) fn prefetch<T>(_value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect on memory, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_value).cast())
    }
}

/// Defines a function that is compiled both portably and for AVX2. Each call picks the version that
/// the processor can run. Neither is inlined.
macro_rules! vectorised {
    ($(#[$doc:meta])* $vis:vis fn $name:ident $(<$life:lifetime>)? ($($argument:ident: $ty:ty),*) $(-> $result:ty)? $body:block) => {
        $(#[$doc])*
        #[inline(always)]
        $vis fn $name $(<$life>)? ($($argument: $ty),*) $(-> $result)? {
            #[inline(never)]
            fn portable $(<$life>)? ($($argument: $ty),*) $(-> $result)? $body
            #[cfg(target_arch = "x86_64")]
            if $crate::gang::state::features::has_avx2() {
                #[inline(never)]
                #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
                fn avx2 $(<$life>)? ($($argument: $ty),*) $(-> $result)? $body
                // SAFETY: `has_avx2` has found every feature that this function is compiled for.
                return unsafe { avx2($($argument),*) };
            }
            portable($($argument),*)
        }
    };
}
pub(crate) use vectorised;
