// What the selecting schedules share: packing the elements that are kept, in order, into a device vector.
#pragma once
#include "lookback.cuh"

namespace cudrive {

// A row of four neighbouring places for each lane.
constexpr unsigned WARP_ROW = 4 * 32;

// The output's status word is the vector's header, in which its length comes next.
#define VECTOR_OF(n, T)                                                   \
    using Stored = T;                                                     \
    INLINE T* elements_of(const Operands& in) { return in.out##n; }       \
    INLINE Size* header_of(const Operands& in) { return in.status##n; }
OUTPUTS(VECTOR_OF)

// Each warp packs its elements in shared memory first.
template <class Fragment>
INLINE void select_tile(const Fragment& fragment, const Operands& in, Size capacity, Size* posts, unsigned tile, Size count) {
    constexpr int N = Fragment::N;
    __shared__ Stored packed[WARPS][N * 32];
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    Values<N> values;
    evaluate_elements(fragment, in, values);
    const unsigned flags = values.kept & ((1ull << fragment.live_count()) - 1);

    // A row's count fits a byte, so one scan serves four rows.
    unsigned total = 0;
    EACH(group, (N + 15) / 16) {
        unsigned counts = 0;
        EACH(row, 4) counts |= __popc(flags >> (16 * group + 4 * row) & 15) << 8 * row;
        const unsigned through = scan_warp<Plus>(counts), totals = from_lane(through, 31);
        EACH(row, 4) if (16 * group + 4 * row < N) {
            // A pointer that moves on, since the compiler would work an index's address out afresh in each branch.
            Stored* to = packed[warp] + (total + ((through - counts) >> 8 * row & 255));
            EACH(i, 4) if (flags >> (16 * group + 4 * row + i) & 1) *to++ = values.candidates[16 * group + 4 * row + i];
            total += totals >> 8 * row & 255;
        }
    }

    const bool is_last = Size(tile + 1) * N * THREADS >= count;
    const Size before = LookBack<Plus, Size>{posts, gridDim.x}.before_warp(total, 0, tile);
    const unsigned fitting = min(Size(total), capacity - min(before, capacity));
#pragma unroll 2
    for (unsigned i = lane; i < fitting; i += 32) (elements_of(in) + before)[i] = packed[warp][i];
    if (is_last && threadIdx.x == THREADS - 1) {
        header_of(in)[1] = before + total;
        if (before + total > capacity) atomicMax(header_of(in), before + total);
    }
}

// Whether this tile has no places. If none has, the vector is emptied.
template <int N>
INLINE bool is_past_the_end(const Operands& in, unsigned tile, Size count) {
    if (count == 0 && tile == 0 && threadIdx.x == 0) header_of(in)[1] = 0;
    return Size(tile) * N * THREADS >= count;
}

}  // namespace cudrive
