// Loads an expression's operands. The generated source has defined:
//
//   ARRAYS(X), SCALARS(X)   X(number, type) for each
//   COUNTERS(X)             X(number) for each array whose elements are their own offsets
//   LENGTHS(X)              X(number) for each array that is a device vector
//   LEAVES                  how many arrays and counters there are
//   IS_SHORT                whether the expression needs few registers, so that more blocks can fit
//   LINKAGE                 INLINE, or NOINLINE for a large expression
//   THREADS, ROWS, STRIDED_ROWS, Stored, Value, HAS_VECTORS, AXES and the status words
#pragma once
#include <cudrive/early.cuh>

#include "ops.cuh"

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

namespace cudrive {

// A random draw's number, which is in device memory if replays or a loop's passes change it.
struct Draw {
    const Size* on_device;
    Size fixed;
    INLINE Size number() const { return on_device ? *on_device : fixed; }
};

// The operands at one place.
struct Point {
#define ARRAY(n, T) T a##n;
#define COUNTER(n) Size a##n;
#define SCALAR(n, T) T s##n;
    ARRAYS(ARRAY) COUNTERS(COUNTER) SCALARS(SCALAR)
#undef ARRAY
#undef COUNTER
#undef SCALAR
};

LINKAGE Value evaluate(Point point);

// Each operand is a parameter of its own, which is how launches track buffers and graphs change scalars.
#define ARRAY_PARAMETER(n, T) , const T* a##n
#define SCALAR_PARAMETER(n, T) , T s##n
#define LENGTH_PARAMETER(n) , const Size* length##n, Size capacity##n
#define PARAMETERS ARRAYS(ARRAY_PARAMETER) SCALARS(SCALAR_PARAMETER) LENGTHS(LENGTH_PARAMETER)
#define ARRAY_ARGUMENT(n, T) , a##n
#define SCALAR_ARGUMENT(n, T) , s##n
#define LENGTH_ARGUMENT(n) , length##n, capacity##n
#define ARGUMENTS ARRAYS(ARRAY_ARGUMENT) SCALARS(SCALAR_ARGUMENT) LENGTHS(LENGTH_ARGUMENT)

// A status that is there already came from an operand, and so is the cause.
INLINE void raise(Size* status, Size word) { atomicCAS(status, 0, word); }

// How many of `count` places are in use. None is, if device vectors disagree on that.
INLINE Size in_use(Size count, Size* status PARAMETERS) {
    Size shortest = ~0ull, longest = 0;
#define MEASURE(n)                                          \
    shortest = min(shortest, min(*length##n, capacity##n)); \
    longest = max(longest, min(*length##n, capacity##n));
    LENGTHS(MEASURE)
    if (shortest >= longest) return min(count, shortest);
    constexpr Size MOST = (1ull << LENGTH_BITS) - 1;
    if (threadIdx.x == 0) raise(status, UNEQUAL_LENGTHS | min(shortest, MOST) << LENGTH_BITS | min(longest, MOST));
    return 0;
}

// A thread takes rows of four neighbours. This is the place of its `i`th element.
INLINE Size place(Size first, unsigned row_step, int i) { return first + i / 4 * row_step + i % 4; }

#define COPY_SCALAR(n, T) EACH(i, N) points[i].s##n = s##n;

// Every array is aligned and in row-major order, or else has one element and its bit in `single`.
struct Dense {
    Size single;

    // Places from `end` on get copies of the last. `first` is a multiple of 4, and `end` is not 0.
    template <int N>
    INLINE void load(Point (&points)[N], Size first, unsigned row_step, Size end PARAMETERS) const {
        [[maybe_unused]] bool is_whole = place(first, row_step, N - 1) < end;
#define LOAD_DENSE(n, T)                                                      \
    if (single >> n & 1) {                                                    \
        EACH(i, N) points[i].a##n = *a##n;                                    \
    } else if (is_whole) {                                                    \
        EACH(row, N / 4) {                                                    \
            Pack<T> pack = *(const Pack<T>*)(a##n + first + row * row_step);  \
            EACH(i, 4) points[4 * row + i].a##n = pack.at[i];                 \
        }                                                                     \
    } else {                                                                  \
        EACH(i, N) points[i].a##n = a##n[min(place(first, row_step, i), end - 1)]; \
    }
#define COUNT_DENSE(n) EACH(i, N) points[i].a##n = place(first, row_step, i);
        ARRAYS(LOAD_DENSE) COUNTERS(COUNT_DENSE) SCALARS(COPY_SCALAR)
    }
};

// Any shapes and strides, as geometry.rs lays them out. The last slot is the output's.
struct Geometry {
    Size rank;
    long long starts[LEAVES + 1];
    // The innermost comes first.
    struct Axis {
        Size size, reciprocal, shift;
        long long strides[LEAVES + 1];
    } axes[AXES];

    // Loads the operands at these places, and gives the output's offsets for them.
    template <int N>
    INLINE void gather(Point (&points)[N], Size (&places)[N], long long (&outputs)[N] PARAMETERS) const {
        long long offsets[LEAVES + 1][N];
        EACH(slot, LEAVES + 1) EACH(i, N) offsets[slot][i] = starts[slot];
#pragma unroll 1
        for (int axis = 0; axis < int(rank); axis++) {
            EACH(i, N) {
                Size outer = __umul64hi(places[i], axes[axis].reciprocal) >> axes[axis].shift;
                long long index = places[i] - outer * axes[axis].size;
                EACH(slot, LEAVES + 1) offsets[slot][i] += index * axes[axis].strides[slot];
                places[i] = outer;
            }
        }
#define LOAD_STRIDED(n, T) EACH(i, N) points[i].a##n = a##n[offsets[n][i]];
#define COUNT_STRIDED(n) EACH(i, N) points[i].a##n = offsets[n][i];
        ARRAYS(LOAD_STRIDED) COUNTERS(COUNT_STRIDED) SCALARS(COPY_SCALAR)
        EACH(i, N) outputs[i] = offsets[LEAVES][i];
    }

    // As `Dense::load`, for the line that starts at the place `line`.
    template <int N>
    INLINE void load(Point (&points)[N], long long (&outputs)[N], Size line, Size first, unsigned row_step,
                     Size end PARAMETERS) const {
        Size places[N];
        EACH(i, N) places[i] = line + min(place(first, row_step, i), end - 1);
        gather(points, places, outputs ARGUMENTS);
    }
};

// Stores what `Dense::load` loaded for.
template <class T, int N>
INLINE void store(T* out, const T (&values)[N], Size first, unsigned row_step, Size end) {
    if (place(first, row_step, N - 1) < end) {
        EACH(row, N / 4) {
            Pack<T> pack;
            EACH(i, 4) pack.at[i] = values[4 * row + i];
            *(Pack<T>*)(out + first + row * row_step) = pack;
        }
    } else {
        EACH(i, N) if (place(first, row_step, i) < end) out[place(first, row_step, i)] = values[i];
    }
}

}  // namespace cudrive
