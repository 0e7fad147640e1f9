// Gives each block the total of all the blocks before it, within one pass over the data.
//
// The tiles are the leaves of a tree whose nodes have 32 children. Each block posts its tile's total, and the last
// tile under a node posts that node's. What comes before a tile is then its earlier siblings and those of its
// ancestors, which one warp for each level reads at once. A block waits only for blocks that started before it.
//
// Merrill and Garland's look-back instead adds totals back to whichever prefix it finds first. That makes sums of
// floats differ from run to run, unless they are added one by one. Here the tile's number alone decides the order.
#pragma once
#include "operands.cuh"
#include "warp.cuh"

namespace cudrive {

constexpr unsigned WARPS = THREADS / 32;
static_assert(5 * (WARPS - 1) >= 32 && 2 * WARPS <= 32, "each level has a warp, and a warp has a lane for each level and warp");

INLINE void pause([[maybe_unused]] unsigned nanoseconds) {
#if __CUDA_ARCH__ >= 700
    __nanosleep(nanoseconds);
#endif
}

// Nanoseconds to wait before each look. Looking too early only gets in the way of the writers.
constexpr unsigned FIRST_PAUSE = 1300, LATER_PAUSE = 150;

// The posts start as zeros, and lie level by level. `post_count` in planner/scans.rs counts them.
template <class F, class T>
struct LookBack {
    static constexpr int WORDS = Words<T>::COUNT;
    volatile Size* posts;
    unsigned tiles;

    // Each 32 bits travel in one word with a flag, so it needs no fence.
    INLINE void post(Size node, T total) const {
        const Words<T> words = Words<T>::of(total);
        EACH(i, WORDS) posts[node * WORDS + i] = 1ull << 32 | words.at[i];
    }

    // The whole warp calls it. Lanes that want no node keep their `total`.
    INLINE void await(T& total, Size node, bool is_wanted) const {
#pragma unroll 1
        for (unsigned nanoseconds = FIRST_PAUSE; __any_sync(ALL_LANES, is_wanted); nanoseconds = LATER_PAUSE) {
            pause(nanoseconds);
            if (!is_wanted) continue;
            Words<T> words;
            unsigned is_posted = 1;
            EACH(i, WORDS) {
                const Size word = posts[node * WORDS + i];
                words.at[i] = word, is_posted &= word >> 32;
            }
            total = words.value(), is_wanted = !is_posted;
        }
    }

    // Takes each warp's total, and gives it the total of all that comes before it. The whole block calls it.
    INLINE T before_warp(T warp_total, T nothing, unsigned tile) const {
        // What comes before this tile at each level, from the highest, and then its own warps' totals.
        __shared__ T parts[2 * WARPS];
        const unsigned lane = threadIdx.x % 32, level = own_warp();
        if (lane == 0) parts[WARPS + level] = warp_total;
        // This warp's node at its level, and the child of that which holds the tile. A leaf's children are the warps.
        unsigned node = tile, child = 0, nodes = tiles;
        Size level_start = 0, children_start = 0;
        bool is_last_under_node = tile + 1 < tiles;
#pragma unroll 1
        for (unsigned below = 0; below < level && nodes > 0; below++) {
            children_start = level_start, level_start += nodes;
            child = below + 1 == level ? node % 32 : 0, is_last_under_node &= node % 32 == 31;
            node /= 32, nodes /= 32;
        }
        __syncthreads();
        T total = level == 0 && lane < WARPS ? parts[WARPS + lane] : nothing;
        await(total, children_start + 32 * node + lane, level > 0 && (lane < child || is_last_under_node));
        total = scan_warp<F>(total);
        if (is_last_under_node && lane == 31) post(level_start + node, total);
        if (lane == max(child, 1u) - 1) parts[WARPS - 1 - level] = child > 0 ? total : nothing;
        __syncthreads();
        return from_lane(scan_warp<F>(parts[lane % (2 * WARPS)]), WARPS - 1 + level);
    }
};

// A warp takes N × 32 neighbouring places of its block's tile, in rows that have RUN neighbours for each lane.
template <int N, int RUN>
INLINE Index first_in_tile(unsigned tile) {
    return Index(tile) * N * THREADS + threadIdx.x / 32 * N * 32 + threadIdx.x % 32 * RUN;
}

}  // namespace cudrive
