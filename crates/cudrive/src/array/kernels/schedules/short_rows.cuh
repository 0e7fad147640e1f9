// Reduces lines that each fit in one batch. A thread takes TILE_WIDTH of them, so that it has enough in flight.
// The groups are the line, and the lines.
#include "geometry.cuh"
#include "totals.cuh"

namespace cudrive {

__global__ __launch_bounds__(THREADS) void short_rows(Geometry geometry PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    constexpr int LINES = TILE_WIDTH, N = PACKS * WIDTH;
    const Index length = geometry.groups[0].size, first = Index(blockIdx.x) * LINES * THREADS + threadIdx.x;
    Fragment<LINES, 1> lines;
    // Beyond the last line, a thread reads that one again. So all threads have the same places live.
    lines.locate<1>(geometry, geometry.starts, geometry.groups[1].size,
                    [&](int line) { return min(first + line * THREADS, geometry.groups[1].size - 1); });
    Values<N> values[LINES];
    const auto strip = [&](int line) { return Strip<PACKS, WIDTH>(geometry, lines.offsets[line], 0, WIDTH, length); };
    EACH(line, LINES) evaluate_elements(strip(line), in, values[line]);
    Totals<LINES> totals;
    EACH(line, LINES) {
        totals.set(line, values[line], strip(line), in);
        lines.lives[line] = first + line * THREADS < geometry.groups[1].size;
    }
    totals.write(lines, length, in);
}

}  // namespace cudrive
