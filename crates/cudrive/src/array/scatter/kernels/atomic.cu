// Scatters with atomics. The ROUTE to the totals is DIRECT, through BINS in shared memory if the totals are few,
// or through a CACHE there, which keeps the atomics on a popular total from queueing in global memory.
//
// The totals are the target itself if it has their type. Otherwise they are a temporary array of identities,
// which `finish` combines with the target. So no atomic is narrower than 32 bits, or touches a neighbour.
// If it IS_COUNTING, there are no values, and each counts as 1.
#include "combine.cuh"
#include "walk.cuh"

#define DIRECT 0
#define BINS 1
#define CACHE 2

namespace cudrive {

// A block counts fewer than 2^32 places.
using Bin = Either<IS_COUNTING, unsigned, Total>;

template <bool IsShared, class T>
INLINE void combine_atomically(T* total, T value) {
    using Word = WordOf<T>;
    if constexpr (is_complex<T>) {
        combine_atomically<IsShared>(&total->re, value.re);
        combine_atomically<IsShared>(&total->im, value.im);
    } else if constexpr (COMBINE == PUT) {
        *static_cast<volatile T*>(total) = value;
    } else if constexpr (COMBINE == ADD && is_float<T>) {
        atomicAdd(total, value);
    } else if constexpr (COMBINE == ADD && IsShared && sizeof(T) == 8) {
        // Shared memory adds 32 bits in one instruction, and 64 only in a loop.
        unsigned* const halves = reinterpret_cast<unsigned*>(total);
        const unsigned low = value, high = unsigned(Size(value) >> 32) + (atomicAdd(halves, low) > ~low);
        if (high) atomicAdd(halves + 1, high);
    } else if constexpr (COMBINE == ADD) {
        atomicAdd(reinterpret_cast<Word*>(total), Word(value));
    } else if constexpr (is_float<T>) {
        // Most values change nothing, and those cost only this read.
        Word* const word = reinterpret_cast<Word*>(total);
        for (Word seen = *static_cast<volatile Word*>(word);;) {
            const Word expected = seen, wanted = bit_cast<Word>(combine(bit_cast<T>(seen), value));
            if (wanted == expected || (seen = atomicCAS(word, expected, wanted)) == expected) break;
        }
    } else if constexpr (COMBINE == LEAST) {
        atomicMin(total, value);
    } else {
        atomicMax(total, value);
    }
}

template <class T>
INLINE T amount(Stored value) {
    if constexpr (IS_COUNTING) return T(1);
    else return lift<T>(value);
}

// Sorted indices give neighbouring lanes one destination. If a warp has up to this many such runs, it adds each up.
[[maybe_unused]] constexpr int MOST_RUNS = 12;

template <class T>
struct Run {
    Size to;
    T total;
    static INLINE T combine(T earlier, T later) { return cudrive::combine(earlier, later); }
};

INLINE unsigned starts_of_runs(Size to) { return __ballot_sync(ALL_LANES, from_lower_lane(to, 1) != to) | 1; }

// The last lane of each run gets its total, and the others send nothing.
template <class T>
NOINLINE Run<T> end_of_run(Run<T> own) {
    const unsigned lane = threadIdx.x % 32, starts = starts_of_runs(own.to);
    const bool is_last = lane == 31 || (starts >> lane & 2);
    return {is_last ? own.to : NOWHERE, scan_warp<Run<T>>(own.total, __clz(starts << (31 - lane)))};
}

// Calls `send` with destinations and totals of the type T. All of a turn's loads come before its first atomic.
// A thread combines its values while their destination stays the same, so that a popular one gets fewer atomics.
template <class T, class Send>
INLINE void for_each_total(const Index* indices, const Stored* values, const Index* edges, const Size* in_use, Size* status,
                           Walk walk, Send send) {
    walk.check_edges(edges, status);
    const Size count = used(in_use, walk.count), places = walk.places(count);
    Size current = NOWHERE;
    T total = identity<T>();
#pragma unroll 1
    for (Size start = Size(blockIdx.x) * LOADS * THREADS; start < places; start += Size(gridDim.x) * LOADS * THREADS) {
        const unsigned left = min(places - start, Size(LOADS * THREADS));
        Place at[LOADS];
        Index index[LOADS];
        Stored value[LOADS] = {};
        EACH(i, LOADS) {
            at[i] = walk.place(start + min(threadIdx.x + i * THREADS, left - 1));
            index[i] = indices[walk.indices.offset(at[i])];
            if (!IS_COUNTING) value[i] = values[walk.values.offset(at[i])];
        }
        [[maybe_unused]] bool has_runs = false;
        EACH(i, LOADS) {
            const bool is_in_use = threadIdx.x + i * THREADS < left && (IS_FLAT || at[i].along < count);
            Run<T> own = {is_in_use ? walk.destination(at[i], index[i], edges, status) : NOWHERE, amount<T>(value[i])};
            if constexpr (ROUTE == CACHE) {
                if (i == 0) has_runs = __popc(starts_of_runs(own.to)) <= MOST_RUNS;
                if (has_runs) own = end_of_run(own);
            }
            if (own.to != current && current != NOWHERE) send(current, total);
            total = own.to == current ? combine(total, own.total) : own.total;
            current = own.to;
        }
    }
    if (current != NOWHERE) send(current, total);
}

#if ROUTE == BINS
// Each of the `bins` has a power of two of `copies`, so that a warp's lanes seldom meet in one.
__global__ __launch_bounds__(THREADS, 2)
void scatter(const Index* indices, const Stored* values, const Index* edges, const Size* in_use, Total* totals, Size* status,
             Walk walk, Size bins, Size copies) {
    start_early();
    extern __shared__ Size shared[];
    Bin* const all = reinterpret_cast<Bin*>(shared);
    const unsigned width = copies, own = threadIdx.x & (width - 1);
    for (unsigned i = threadIdx.x; i < unsigned(bins) * width; i += THREADS) all[i] = identity<Bin>();
    __syncthreads();
    for_each_total<Bin>(indices, values, edges, in_use, status, walk, [&](Size to, Bin total) {
        combine_atomically<true>(&all[unsigned(to) * width + own], total);
    });
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < unsigned(bins); bin += THREADS) {
        Bin total = identity<Bin>();
#pragma unroll 1
        for (unsigned copy = 0; copy < width; copy++) total = combine(total, all[bin * width + (copy ^ own)]);
        if (!is_identity(total)) combine_atomically<false>(&totals[bin], Total(total));
    }
}
#elif ROUTE == CACHE
// A slot belongs to the first destination that asks for it, which is likely to be a popular one.
__global__ __launch_bounds__(THREADS, 2)
void scatter(const Index* indices, const Stored* values, const Index* edges, const Size* in_use, Total* totals, Size* status, Walk walk) {
    start_early();
    constexpr int SLOT_BITS = 10, SLOTS = 1 << SLOT_BITS;
    __shared__ Size owners[SLOTS];
    __shared__ Bin cached[SLOTS];
    for (unsigned slot = threadIdx.x; slot < SLOTS; slot += THREADS) {
        owners[slot] = NOWHERE;
        cached[slot] = identity<Bin>();
    }
    __syncthreads();
    for_each_total<Bin>(indices, values, edges, in_use, status, walk, [&](Size to, Bin total) {
        const unsigned slot = unsigned(to) * 0x9e3779b1u >> (32 - SLOT_BITS);
        Size owner = static_cast<volatile Size*>(owners)[slot];
        if (owner == NOWHERE) owner = atomicCAS(&owners[slot], NOWHERE, to);
        if (owner == to || owner == NOWHERE) combine_atomically<true>(&cached[slot], total);
        else combine_atomically<false>(&totals[to], Total(total));
    });
    __syncthreads();
    for (unsigned slot = threadIdx.x; slot < SLOTS; slot += THREADS) {
        if (owners[slot] != NOWHERE) combine_atomically<false>(&totals[owners[slot]], Total(cached[slot]));
    }
}
#else
__global__ __launch_bounds__(THREADS, 2)
void scatter(const Index* indices, const Stored* values, const Index* edges, const Size* in_use, Total* totals, Size* status, Walk walk) {
    start_early();
    for_each_total<Total>(indices, values, edges, in_use, status, walk, [&](Size to, Total total) {
        combine_atomically<false>(&totals[to], total);
    });
}
#endif

__global__ void finish(const Total* totals, Stored* target, Size* status, Size count) {
    start_early();
    const Size at = Size(blockIdx.x) * blockDim.x + threadIdx.x;
    if (at < count) settle(target + at, totals[at], status);
}

}  // namespace cudrive
