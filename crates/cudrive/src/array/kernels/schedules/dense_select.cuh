// Selects from an expression whose arrays are contiguous, in one pass. `option` is the capacity of the result.
#include "compact.cuh"
#include "dense.cuh"

namespace cudrive {

__global__ __launch_bounds__(THREADS, IS_SHORT ? 5 : 2) void dense_select(SCRATCH_PARAMETERS, Dense layout PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    const Size count = in.in_use(layout.count);
    if (is_past_the_end<4 * PACKS>(in, blockIdx.x, count)) return;
    const DenseFragment<PACKS, 4, WARP_ROW> fragment(first_in_tile<4 * PACKS, 4>(blockIdx.x), count, layout.single);
    select_tile(fragment, in, option, zeroed, blockIdx.x, count);
}

}  // namespace cudrive
