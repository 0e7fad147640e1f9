// Writes an expression whose arrays are all contiguous.
#include "dense.cuh"

namespace cudrive {

__global__ void dense_map(Dense layout PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    const Size first = (Size(blockIdx.x) * PACKS * THREADS + threadIdx.x) * WIDTH;
    if (first >= layout.count) return;
    Values<PACKS * WIDTH> values;
    write_outputs(DenseFragment<PACKS, WIDTH, THREADS * WIDTH>(first, layout.count, layout.single), in, values);
}

}  // namespace cudrive
