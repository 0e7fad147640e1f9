// Packs the elements that are kept, in order, into a device vector.
#include "lookback.cuh"

namespace cudrive {

struct Count {
    static constexpr bool IS_EXACT = true;
    template <class T> static INLINE T combine(T a, T b) { return a + b; }
};

// `header` is the vector's status and length. Each warp packs its elements in shared memory first.
template <int N>
INLINE void select_tile(Stored* out, Size* header, Size capacity, Size* posts, const Point (&points)[N], Size count) {
    __shared__ Stored packed[WARPS][N * 32];
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const Size first = first_in_tile<N>(blockIdx.x);
    Stored values[N];
    Size flags = 0;
    EACH(i, N) {
        Value kept = evaluate(points[i]);
        values[i] = narrow<Stored>(kept.value);
        flags |= Size(kept.keep) << i;
    }
    if (place(first, WARP_ROW, N - 1) >= count) {
        EACH(i, N) if (place(first, WARP_ROW, i) >= count) flags &= ~(1ull << i);
    }

    // A row's count fits a byte, so one scan serves four rows.
    unsigned total = 0;
    EACH(group, (N + 15) / 16) {
        unsigned counts = 0;
        EACH(row, 4) counts |= __popc(unsigned(flags >> (16 * group + 4 * row)) & 15) << 8 * row;
        const unsigned through = scan_warp<Count>(counts), totals = from_lane(through, 31);
        EACH(row, 4) if (16 * group + 4 * row < N) {
            unsigned at = total + ((through - counts) >> 8 * row & 255);
            EACH(i, 4) if (flags >> (16 * group + 4 * row + i) & 1) packed[warp][at++] = values[16 * group + 4 * row + i];
            total += totals >> 8 * row & 255;
        }
    }

    const bool is_last = Size(blockIdx.x + 1) * N * THREADS >= count;
    const Size before = Board<Count, Size>{posts, 900}.before_warp(total, 0, blockIdx.x, is_last);
    const unsigned fitting = min(Size(total), capacity - min(before, capacity));
    for (unsigned i = lane; i < fitting; i += 32) out[before + i] = packed[warp][i];
    if (is_last && threadIdx.x == THREADS - 1) {
        header[1] = before + total;
        if (before + total > capacity) atomicMax(header, before + total);
    }
}

// Whether this block has no places. If none has, the vector is emptied.
template <int N>
INLINE bool is_spare(Size* header, Size count) {
    if (count == 0 && blockIdx.x == 0 && threadIdx.x == 0) header[1] = 0;
    return Size(blockIdx.x) * N * THREADS >= count;
}

__global__ __launch_bounds__(THREADS, IS_SHORT ? 5 : 2)
void dense(Stored* out, Size* header, Size* posts, Size capacity, Size length, Dense layout PARAMETERS) {
    start_early();
    constexpr int N = 4 * ROWS;
    const Size count = in_use(length, header ARGUMENTS);
    if (is_spare<N>(header, count)) return;
    Point points[N];
    layout.load(points, first_in_tile<N>(blockIdx.x), WARP_ROW, count ARGUMENTS);
    select_tile(out, header, capacity, posts, points, count);
}

__global__ __launch_bounds__(THREADS) void strided(Stored* out, Size* header, Size* posts, Size capacity, Size length,
                                                   Geometry layout PARAMETERS) {
    start_early();
    constexpr int N = 4 * STRIDED_ROWS;
    const Size count = in_use(length, header ARGUMENTS);
    if (is_spare<N>(header, count)) return;
    Point points[N];
    long long unused[N];
    layout.load(points, unused, 0, first_in_tile<N>(blockIdx.x), WARP_ROW, count ARGUMENTS);
    select_tile(out, header, capacity, posts, points, count);
}

}  // namespace cudrive
