// Moving and combining values of any type within a warp.
#pragma once
#include "types.cuh"

namespace cudrive {

constexpr unsigned ALL_LANES = ~0u;

// Combines integers as a fold does.
struct Plus {
    template <class T> static INLINE T combine(T a, T b) { return a + b; }
};

// The shuffle shows the compiler that a warp's lanes agree on it. It would otherwise compile a second,
// divergent copy of each vote or shuffle in a loop that depends on it.
INLINE unsigned own_warp() { return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); }

INLINE unsigned lanes_below() { return (1u << threadIdx.x % 32) - 1; }

#define SHUFFLE(name, intrinsic)                                                       \
    template <class T>                                                                 \
    INLINE T name(T value, unsigned lanes) {                                           \
        Words<T> words = Words<T>::of(value);                                          \
        EACH(i, Words<T>::COUNT) words.at[i] = intrinsic(ALL_LANES, words.at[i], lanes); \
        return words.value();                                                          \
    }
SHUFFLE(from_lane, __shfl_sync) SHUFFLE(from_lower_lane, __shfl_up_sync) SHUFFLE(from_higher_lane, __shfl_down_sync)
#undef SHUFFLE

// Combines lanes in their order, at each power of two from `distance` up to `end`. The lowest gets the total.
template <class F, class T>
INLINE T reduce_lanes(T value, unsigned distance, unsigned end) {
#pragma unroll 1
    for (; distance < end; distance *= 2) value = F::combine(value, from_higher_lane(value, distance));
    return value;
}

// The total of this lane and up to `reach` of those below it.
template <class F, class T>
INLINE T scan_warp(T value, unsigned reach = threadIdx.x % 32) {
    EACH(level, 5) {
        const T lower = from_lower_lane(value, 1 << level);
        if (reach >= 1 << level) value = F::combine(lower, value);
    }
    return value;
}

template <class T> INLINE T sum_below_lane(T value) { return scan_warp<Plus>(value) - value; }

}  // namespace cudrive
