// What the kernels of sorts and scatters share.
#pragma once
#include <cudrive/early.cuh>

#include "status.cuh"
#include "warp.cuh"

namespace cudrive {

// How many of `capacity` places are in use. Only a device vector has a `length`.
INLINE Size used(const Size* length, Size capacity) { return length ? min(*length, capacity) : capacity; }

// The sum over the threads below this one. It has a barrier, and `totals` is in use until the next one.
template <class T, int WARPS>
INLINE T sum_below_thread(T value, T (&totals)[WARPS]) {
    T below = sum_below_lane(value);
    if (threadIdx.x % 32 == 31) totals[threadIdx.x / 32] = below + value;
    __syncthreads();
#pragma unroll 1
    for (unsigned warp = 0; warp < threadIdx.x / 32; warp++) below += totals[warp];
    return below;
}

}  // namespace cudrive
