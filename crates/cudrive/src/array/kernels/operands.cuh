// A kernel's operands and outputs. Each array, counter and output has a slot, which is a number. The
// generated source has defined:
//
//   ARRAYS(X), OUTPUTS(X)   X(slot, type) for each
//   GATHERS(X)              X(slot) for each array or counter that is indexed along one axis
//   LENGTHS(X)              X(slot) for each array that is a device vector
//   SCALARS(X)              X(number, type) for each
//   ALL_FOLDS(X)            X(number, type of its elements) for each reduction or scan
//
// The generated functions work on a *fragment*: the N places that one thread takes at a time. A schedule
// chooses those, and its fragment has `load<slot>`, `store<slot>`, `offset<slot>(i)` and `is_live(i)`.
#pragma once
#include <cudrive/early.cuh>

#include "ops.cuh"

namespace cudrive {

// The axis along which an array is indexed.
struct GatheredAxis {
    Size length;
    long long stride;
};

// Each operand is a parameter of its own, which is how launches track buffers and graphs change scalars.
#define EACH_OPERAND(X) \
    OUTPUTS(OUTPUT_##X) ARRAYS(ARRAY_##X) GATHERS(GATHER_##X) LENGTHS(LENGTH_##X) SCALARS(SCALAR_##X) ALL_FOLDS(FOLD_##X)
#define OUTPUT_PARAMETER(n, T) , T* out##n, Size* status##n
#define OUTPUT_FIELD(n, T) T* out##n; Size* status##n;
#define OUTPUT_ARGUMENT(n, T) out##n, status##n,
#define ARRAY_PARAMETER(n, T) , const T* a##n
#define ARRAY_FIELD(n, T) const T* a##n;
#define ARRAY_ARGUMENT(n, T) a##n,
#define GATHER_PARAMETER(n) , GatheredAxis axis##n
#define GATHER_FIELD(n) GatheredAxis axis##n;
#define GATHER_ARGUMENT(n) axis##n,
#define LENGTH_PARAMETER(n) , const Size* length##n, Size capacity##n
#define LENGTH_FIELD(n) const Size* length##n; Size capacity##n;
#define LENGTH_ARGUMENT(n) length##n, capacity##n,
#define SCALAR_PARAMETER(n, T) , T s##n
#define SCALAR_FIELD(n, T) T s##n;
#define SCALAR_ARGUMENT(n, T) s##n,
// The setting is a variance's `ddof`.
#define FOLD_PARAMETER(n, T) , T identity##n, Size setting##n
#define FOLD_FIELD(n, T) T identity##n; Size setting##n;
#define FOLD_ARGUMENT(n, T) identity##n, setting##n,
#define PARAMETERS EACH_OPERAND(PARAMETER)
#define ARGUMENTS EACH_OPERAND(ARGUMENT)

struct Operands {
    EACH_OPERAND(FIELD)

    // A status that is there already came from an operand, and so is the cause. The look saves a queue of
    // atomics where every thread fails.
    INLINE void raise(Size word) const {
#define RAISE(n, T) if (*(volatile Size*)status##n == 0) atomicCAS(status##n, 0, word);
        OUTPUTS(RAISE)
#undef RAISE
    }

    // How many of `count` places are in use. None is, if device vectors disagree on that.
    INLINE Index in_use(Index count) const {
        if constexpr (!HAS_VECTORS) return count;
        Size shortest = ~0ull, longest = 0;
#define MEASURE(n)                                          \
    shortest = min(shortest, min(*length##n, capacity##n)); \
    longest = max(longest, min(*length##n, capacity##n));
        LENGTHS(MEASURE)
#undef MEASURE
        if (shortest >= longest) return min(Size(count), shortest);
        constexpr Size MOST = (1ull << LENGTH_BITS) - 1;
        if (threadIdx.x == 0) raise(UNEQUAL_LENGTHS | min(shortest, MOST) << LENGTH_BITS | min(longest, MOST));
        return 0;
    }
};

// Memory that the blocks of a reduction, a scan or a selection talk through.
#define SCRATCH_PARAMETERS Size* zeroed, Size* partials, Size option

// A pack in registers. Small elements stay together in words until they are used, so that a thread need
// not wait for one load before it starts the next.
template <class T, int W>
struct Packed {
    static constexpr int PER_WORD = sizeof(T) < 4 && W * sizeof(T) >= 4 ? 4 / sizeof(T) : 1;
    // A complex number by itself is only as aligned as its parts.
    struct Single { T at[1]; };
    using Memory = Either<W == 1, Single, Pack<Either<PER_WORD == 1, T, unsigned>, W / PER_WORD>>;
    using Bits = Either<sizeof(T) == 1, unsigned char, unsigned short>;
    Memory words = {};

    INLINE void load(const T* from) { words = *(const Memory*)from; }
    INLINE void store(T* to) const { *(Memory*)to = words; }

    INLINE T get(int i) const {
        if constexpr (PER_WORD == 1) return words.at[i];
        else if constexpr (same<T, Wide<T>>) return T(words.at[i / PER_WORD] >> i % PER_WORD * 8 * sizeof(T));
        else return {Bits(words.at[i / PER_WORD] >> i % PER_WORD * 8 * sizeof(T))};
    }

    // Once for each element.
    INLINE void set(int i, T value) {
        if constexpr (PER_WORD == 1) words.at[i] = value;
        else if constexpr (same<T, Wide<T>>) words.at[i / PER_WORD] |= unsigned(Bits(value)) << i % PER_WORD * 8 * sizeof(T);
        else words.at[i / PER_WORD] |= unsigned(value.bits) << i % PER_WORD * 8 * sizeof(T);
    }
};

template <int W, class T>
INLINE void store_pack(T* to, const T* values) {
    Packed<T, W> pack;
    EACH(i, W) pack.set(i, values[i]);
    pack.store(to);
}

}  // namespace cudrive
