// Scans long lines in one pass, with a block for each tile. The groups are the line, and the lines.
// Each line has `part_length` words for its posts.
#include "geometry.cuh"
#include "lookback.cuh"
#include "running.cuh"

namespace cudrive {

__global__ __launch_bounds__(THREADS, IS_SHORT ? 3 : 2) void chained_scan(SCRATCH_PARAMETERS, Geometry geometry PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    const Index tiles = geometry.tiles[0].size, length = geometry.groups[0].size;
    Index line = blockIdx.x;
    const unsigned tile = geometry.tiles[0].split(line);
    const Offsets base = geometry.moved<1>(geometry.starts, line);
    const Strip<PACKS, WIDTH> fragment(geometry, base, first_in_tile<PACKS * WIDTH, WIDTH>(tile), 32 * WIDTH, length);
    const LookBack<Fold, Total> look_back = {zeroed + Size(line) * geometry.part_length, unsigned(tiles)};
    ScannedRows<PACKS * WIDTH>().scan_tile(fragment, in, look_back, tile, length);
}

}  // namespace cudrive
