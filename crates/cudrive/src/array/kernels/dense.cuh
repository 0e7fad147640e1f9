// The fragment of the dense schedules, which need no geometry.
#pragma once
#include "operands.cuh"

namespace cudrive {

// Every array is aligned and in row-major order, or else has one element and its bit in `single`. Only a
// marked array may have that bit.
struct Dense {
    Size count, single;
};

// P packs of W neighbours, STEP apart. The pack that holds the end may be *ragged*: only some of it is live.
template <int P, int W, int STEP = W>
struct DenseFragment {
    static constexpr int N = P * W, RUN = 0;
    Size first, single;
    // How many places lie from the first to the end, as far as the fragment reaches.
    unsigned left;

    // `first` is a multiple of W, and the arrays are not empty.
    INLINE DenseFragment(Size first, Size end, Size single)
        : first(first), single(single), left(min(end - min(first, end), Size(P * STEP))) {}

    static INLINE unsigned distance(int i) { return i / W * STEP + i % W; }
    INLINE Size place(int i) const { return first + distance(i); }
    INLINE bool is_live(int i) const { return distance(i) < left; }
    INLINE unsigned live_count() const { return left / STEP * W + min(left % STEP, W); }
    INLINE bool has_ragged_pack() const { return left % STEP - 1 < W - 1; }
    // A test for equality would become an index, and put the packs in local memory.
    INLINE bool is_ragged(int p) const { return left - p * STEP < W; }
    template <int SLOT> INLINE Size offset(int i) const { return GATHERED_SLOTS >> SLOT & 1 ? 0 : place(i); }

    // Places that are not live get zeros.
    template <int SLOT, class T>
    INLINE void load(T (&values)[N], const T* array) const {
        Packed<T, W> packs[P];
        if ((MARKED_SLOTS & single) >> SLOT & 1) {
            EACH(i, W) packs[0].set(i, *array);
            EACH(p, P) packs[p] = packs[0];
        } else {
            EACH(p, P) if (is_live(p * W + W - 1)) packs[p].load(array + first + p * STEP);
            if constexpr (W > 1) if (has_ragged_pack()) {
                Packed<T, W> ragged;
                EACH(i, W - 1) if (i < left % STEP) ragged.set(i, (array + first + left / STEP * STEP)[i]);
                EACH(p, P) if (is_ragged(p)) packs[p] = ragged;
            }
        }
        EACH(i, N) values[i] = packs[i / W].get(i % W);
    }

    template <int SLOT, class T>
    INLINE void store(T* array, const T (&values)[N]) const {
        Packed<T, W> packs[P];
        EACH(i, N) packs[i / W].set(i % W, values[i]);
        EACH(p, P) if (is_live(p * W + W - 1)) packs[p].store(array + first + p * STEP);
        if constexpr (W > 1) if (has_ragged_pack()) {
            Packed<T, W> ragged = packs[0];
            EACH(p, P) if (is_ragged(p)) ragged = packs[p];
            EACH(i, W - 1) if (i < left % STEP) (array + first + left / STEP * STEP)[i] = ragged.get(i);
        }
    }
};

}  // namespace cudrive
