// Scans each line with a warp, or a part of one, that walks along it. The groups are the line, and the lines.
#include "geometry.cuh"
#include "running.cuh"

namespace cudrive {

__global__ __launch_bounds__(THREADS) void row_scan(Geometry geometry PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    constexpr int N = PACKS * WIDTH;
    const unsigned lanes = TILE_WIDTH == 32 ? 32 : geometry.lanes, lane = threadIdx.x & (lanes - 1);
    const Index line = (Size(blockIdx.x) * THREADS + threadIdx.x) >> (__ffs(lanes) - 1), length = geometry.groups[0].size;
    const Offsets base = geometry.moved<1>(geometry.starts, line);
    Total carry = Fold::to_total(Fold::start(in.identity0));
#pragma unroll 1
    for (Index start = 0; start < length; start += lanes * N) {
        const Strip<PACKS, WIDTH> fragment(geometry, base, start + lane * WIDTH, lanes * WIDTH, line < geometry.groups[1].size ? length : 0);
        ScannedRows<N> rows;
        rows.scan(fragment, in, length, lane, lanes);
        rows.write(fragment, in, Fold::to_state(carry));
        carry = Fold::combine(carry, Fold::to_total(rows.total));
    }
}

}  // namespace cudrive
