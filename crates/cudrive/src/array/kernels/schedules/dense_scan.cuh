// Scans all of an expression whose arrays are contiguous, in one pass.
#include "dense.cuh"
#include "lookback.cuh"
#include "running.cuh"

namespace cudrive {

__global__ __launch_bounds__(THREADS, IS_SHORT ? 4 : 2) void dense_scan(SCRATCH_PARAMETERS, Dense layout PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    const DenseFragment<PACKS, WIDTH, 32 * WIDTH> fragment(first_in_tile<PACKS * WIDTH, WIDTH>(blockIdx.x), layout.count, layout.single);
    ScannedRows<PACKS * WIDTH>().scan_tile(fragment, in, LookBack<Fold, Total>{zeroed, gridDim.x}, blockIdx.x, layout.count);
}

}  // namespace cudrive
