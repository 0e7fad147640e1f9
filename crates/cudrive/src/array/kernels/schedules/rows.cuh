// Writes an expression row by row. A block takes one segment of each of a few rows, so a thread finds its row
// once, and its elements with no division. The groups are the row, and the rows.
#include "geometry.cuh"

namespace cudrive {

__global__ __launch_bounds__(THREADS) void rows(Geometry geometry PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    // TILE_WIDTH threads share a segment. Its length is an argument, or else the sum below would become a
    // `bfi`, whose result the CPU device does not see to be evenly spaced.
    const Geometry::Tile tile = geometry.own_tile();
    const unsigned lane = TILE_WIDTH < THREADS ? threadIdx.x % TILE_WIDTH : threadIdx.x;
    const Index first = tile.across * geometry.part_length + lane * WIDTH;
    const Index row = TILE_WIDTH < THREADS ? tile.down * (THREADS / TILE_WIDTH) + threadIdx.x / TILE_WIDTH : tile.down;
    if (row >= geometry.groups[1].size || first >= geometry.groups[0].size) return;
    const Offsets base = geometry.moved<1>(geometry.starts, row);
    const Strip<PACKS, WIDTH> fragment(geometry, base, first, TILE_WIDTH * WIDTH, geometry.groups[0].size);
    Values<PACKS * WIDTH> values;
    write_outputs(fragment, in, values);
}

}  // namespace cudrive
