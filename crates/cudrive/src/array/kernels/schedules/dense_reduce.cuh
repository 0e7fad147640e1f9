// Reduces all of an expression whose arrays are contiguous. Each blockIdx.y takes a part.
#include "dense.cuh"
#include "totals.cuh"

namespace cudrive {

// A fold that is not commutative is its kernel's only one. Each warp takes a range, so that loads still
// coalesce, and its last lane keeps the total.
template <class F>
INLINE void reduce_in_order(typename F::Total& total, const Operands& in, Size count, Size single) {
    constexpr int N = PACKS * WIDTH;
    const unsigned lane = threadIdx.x % 32, warp = blockIdx.y * (THREADS / 32) + threadIdx.x / 32;
    const Size share = divide_up(count, Size(gridDim.y) * N * THREADS) * N * 32;
    for (Size start = warp * share; start < min((warp + 1) * share, count); start += N * 32) {
        const DenseFragment<PACKS, WIDTH, 32 * WIDTH> fragment(start + WIDTH * lane, count, single);
        Values<N> values;
        evaluate_elements(fragment, in, values);
        EACH(p, PACKS) {
            const DenseFragment<1, WIDTH> pack(fragment.place(p * WIDTH), count, single);
            const auto through = scan_warp<F>(fold_batch<F, WIDTH>(values.elements0 + p * WIDTH, in.identity0, pack));
            if (lane == 31) total = F::combine(total, F::to_total(through));
        }
    }
}

__global__ __launch_bounds__(THREADS) void dense_reduce(SCRATCH_PARAMETERS, Dense layout PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    constexpr int N = PACKS * WIDTH;
    const Size count = in.in_use(layout.count);
    Totals<1> totals = Totals<1>::start(in);
    if constexpr (IS_COMMUTATIVE) {
        const Size step = Size(gridDim.y) * N * THREADS;
#pragma unroll 1
        for (Size first = Size(blockIdx.y) * N * THREADS + WIDTH * threadIdx.x; first < count; first += step) {
            const DenseFragment<PACKS, WIDTH, THREADS * WIDTH> fragment(first, count, layout.single);
            Values<N> values;
            evaluate_elements(fragment, in, values);
            totals.add(values, fragment, in);
        }
    } else {
        reduce_in_order<Fold0>(totals.of0[0], in, count, layout.single);
    }
    if (LineThreads{threadIdx.x, THREADS, 1}.combine_parts(totals, Totals<1>::start(in), zeroed, partials)) {
        totals.write(DenseFragment<1, 1>(0, 1, 0), count, in);
    }
}

}  // namespace cudrive
