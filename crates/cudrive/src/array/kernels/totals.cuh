// What the reducing schedules share: the running totals of all a kernel's folds, and how the threads and
// blocks that share a line combine theirs. FOLDS(X) has X(number, type of its elements) for each fold.
//
// What is combined with what depends only on the shape and the grid, so a result repeats from run to run.
// Totals are combined in the order of their blocks and lanes. So for a fold that is not commutative, each
// of those takes one unbroken range of the line.
#pragma once
#include "fold.cuh"
#include "warp.cuh"

namespace cudrive {

#define AND_COMMUTES(n, T) && Fold##n::IS_COMMUTATIVE
constexpr bool IS_COMMUTATIVE = true FOLDS(AND_COMMUTES);
#define OR_IS_LONG(n, T) || Fold##n::HAS_LONG_COMBINE
constexpr bool HAS_LONG_COMBINE = false FOLDS(OR_IS_LONG);

template <class T> INLINE T divide_up(T count, T divisor) { return (count + divisor - 1) / divisor; }

// For each of the LINES lines that a thread works on at once.
template <int LINES>
struct Totals {
#define TOTAL(n, T) Fold##n::Total of##n[LINES];
    FOLDS(TOTAL)

    static INLINE Totals start(const Operands& in) {
        Totals totals;
#define START(n, T) EACH(line, LINES) totals.of##n[line] = Fold##n::to_total(Fold##n::start(in.identity##n));
        FOLDS(START)
        return totals;
    }

    static INLINE Totals combine(Totals a, const Totals& b) {
#define COMBINE(n, T) EACH(line, LINES) a.of##n[line] = Fold##n::combine(a.of##n[line], b.of##n[line]);
        FOLDS(COMBINE)
        return a;
    }

    // The lines' elements alternate in `values`, and `places` are those along each line.
    template <int N, class Places>
    INLINE void add(const Values<N>& values, const Places& places, const Operands& in) {
#define ADD(n, T)                                                                                             \
    EACH(line, LINES) {                                                                                       \
        const auto state = fold_batch<Fold##n, N / LINES, LINES>(values.elements##n + line, in.identity##n, places); \
        of##n[line] = Fold##n::combine(of##n[line], Fold##n::to_total(state));                                \
    }
        FOLDS(ADD)
    }

    // For a line that is one batch.
    template <int N, class Places>
    INLINE void set(int line, const Values<N>& values, const Places& places, const Operands& in) {
#define SET(n, T) of##n[line] = Fold##n::to_total(fold_batch<Fold##n, N>(values.elements##n, in.identity##n, places));
        FOLDS(SET)
    }

    // Finishes the lines, and computes and stores the outputs from their results.
    template <class Fragment>
    INLINE void write(const Fragment& lines, Size count, const Operands& in) const {
        Values<LINES> values;
#define FINISH(n, T) \
    EACH(line, LINES) values.results##n[line] = fold_result<Fold##n>(of##n[line], count, in.setting##n, lines.is_live(line), in);
        FOLDS(FINISH)
        write_outputs(lines, in, values);
    }

#undef TOTAL
#undef START
#undef COMBINE
#undef ADD
#undef SET
#undef FINISH
};

// The threads of a block that share a line: `lanes` of them, `spacing` apart. Both are powers of two.
struct LineThreads {
    unsigned lane, lanes, spacing;

    // Lane 0 gets the result. The whole block calls it.
    template <class T>
    INLINE T combine(T total) const {
        __shared__ Words<T> totals[THREADS];
        const unsigned extent = lanes * spacing;
        total = reduce_lanes<T>(total, spacing, min(extent, 32u));
#pragma unroll 1
        for (unsigned distance = max(spacing, 32u); distance < extent; distance *= 2) {
            const unsigned within_pair = lane * spacing & (2 * distance - 1);
            if (within_pair == distance) totals[threadIdx.x] = Words<T>::of(total);
            __syncthreads();
            if (within_pair == 0) total = T::combine(total, totals[threadIdx.x + distance].value());
        }
        return total;
    }

    // Also combines the parts of a line, of which each blockIdx.y has one. It tells whether this thread now has
    // the result: the last block to finish does that work. There is a ticket for each blockIdx.x.
    template <class T>
    INLINE bool combine_parts(T& total, T nothing, Size* tickets, Size* partials) const {
        // As a loop, it has one copy of `combine` to compile.
#pragma unroll 1
        for (bool has_parts = gridDim.y > 1;; has_parts = false) {
            total = combine(total);
            if (!has_parts) return lane == 0;
            constexpr int WORDS = Words<T>::COUNT;
            const unsigned lane_bits = __ffs(lanes) - 1, lines = THREADS >> lane_bits;
            const unsigned line = spacing == 1 ? threadIdx.x >> lane_bits : threadIdx.x & (spacing - 1);
            volatile unsigned* ours = (unsigned*)partials + (Size(blockIdx.x) * gridDim.y * lines + line) * WORDS;
            const Words<T> words = Words<T>::of(total);
            if (lane == 0) {
                EACH(i, WORDS) ours[blockIdx.y * lines * WORDS + i] = words.at[i];
                __threadfence();
            }
            __syncthreads();
            bool is_last = threadIdx.x == 0 && atomicAdd((unsigned*)tickets + blockIdx.x, 1) == gridDim.y - 1;
            if (!__syncthreads_or(is_last)) return false;
            __threadfence();
            total = nothing;
            const unsigned share = (gridDim.y + lanes - 1) >> lane_bits, end = min((lane + 1) * share, gridDim.y);
            // A few parts' loads are in flight together, unless each costs much code.
            constexpr int LOADS = HAS_LONG_COMBINE || WORDS > 8 ? 1 : WORDS > 2 ? 4 : 8;
#pragma unroll 1
            for (unsigned part = lane * share; part < end; part += LOADS) {
                Words<T> loaded[LOADS];
                EACH(n, LOADS) EACH(i, WORDS) loaded[n].at[i] = ours[min(part + n, end - 1) * lines * WORDS + i];
                EACH(n, LOADS) if (part + n < end) total = T::combine(total, loaded[n].value());
            }
        }
    }
};

}  // namespace cudrive
