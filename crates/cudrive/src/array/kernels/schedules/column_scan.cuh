// Scans lines that lie side by side. Packs and neighbouring threads take neighbouring lines, and a block walks
// down them, with PACKS places for each lane at each step. The groups are the line, and the lines.
//
// If there are too few lines, each blockIdx.y takes a part of them. A first launch, with `option` set, then
// only finds the total of each part.
#include "geometry.cuh"
#include "running.cuh"

namespace cudrive {

// One for each of a thread's lines.
struct ColumnTotals {
    Total of[WIDTH];

    static INLINE ColumnTotals combine(ColumnTotals a, const ColumnTotals& b) {
        EACH(i, WIDTH) a.of[i] = Fold::combine(a.of[i], b.of[i]);
        return a;
    }
};

// Gives the total of `carry` and the lower lanes, and adds all lanes to `carry`. The lanes of a line are `across`
// threads apart. The whole block calls it.
INLINE ColumnTotals scan_lanes(ColumnTotals own, ColumnTotals& carry, unsigned across) {
    ColumnTotals before = carry;
    if (across == THREADS) {
        carry = ColumnTotals::combine(carry, own);
        return before;
    }
    __shared__ ColumnTotals of_layers[THREADS];
    const unsigned in_warp = threadIdx.x % 32, layer_size = max(across, 32u);
#pragma unroll 1
    for (unsigned distance = across; distance < 32; distance *= 2) {
        const ColumnTotals lower = from_lower_lane(own, distance);
        if (in_warp >= distance) own = ColumnTotals::combine(lower, own);
    }
    // A layer is a warp, or one lane of every line if that is more. Its last lanes have its totals.
    __syncthreads();
    of_layers[threadIdx.x] = own;
    __syncthreads();
#pragma unroll 1
    for (unsigned layer = 0; layer < THREADS; layer += layer_size) {
        if (layer == (threadIdx.x & ~(layer_size - 1))) before = carry;
        carry = ColumnTotals::combine(carry, of_layers[layer + layer_size - across + (threadIdx.x & (across - 1))]);
    }
    return in_warp >= across ? ColumnTotals::combine(before, of_layers[threadIdx.x - across]) : before;
}

__global__ __launch_bounds__(THREADS, IS_SHORT ? 3 : 2) void column_scan(SCRATCH_PARAMETERS, Geometry geometry PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    const unsigned lanes = geometry.lanes, across = THREADS / lanes, lane = threadIdx.x / across;
    const Index column = Index(blockIdx.x) * across + threadIdx.x % across, length = geometry.groups[0].size;
    const bool has_line = column * WIDTH < geometry.groups[1].size, is_totals_only = option;
    const Offsets base = geometry.moved<1, true>(geometry.starts, column * WIDTH);
    const State nothing = Fold::start(in.identity0);
    ColumnTotals carry, *const parts = (ColumnTotals*)partials + Size(column) * gridDim.y;
    EACH(i, WIDTH) carry.of[i] = Fold::to_total(nothing);
    if (blockIdx.y > 0 && !is_totals_only) {
        ColumnTotals earlier = carry;
        const unsigned share = (blockIdx.y + lanes - 1) / lanes;
#pragma unroll 4
        for (unsigned part = lane * share; part < min((lane + 1) * share, blockIdx.y); part++) {
            earlier = ColumnTotals::combine(earlier, parts[part]);
        }
        scan_lanes(earlier, carry, across);
    }

    const Index part_length = geometry.part_length, end = min((blockIdx.y + 1) * part_length, length);
#pragma unroll 1
    for (Index start = blockIdx.y * part_length; start < end; start += lanes * PACKS) {
        const Strip<PACKS, WIDTH, false> fragment(geometry, base, start + lane * PACKS, 1, has_line ? end : 0);
        Values<PACKS * WIDTH> values;
        evaluate_elements(fragment, in, values);
        const auto element = [&](int p, int i) {
            return MASKS_UNUSED && fragment.indices[p] + IS_EXCLUSIVE >= length ? nothing : widen(values.elements0[p * WIDTH + i]);
        };
        ColumnTotals own;
        EACH(i, WIDTH) {
            State state = element(0, i);
            EACH(p, PACKS) if (p > 0) state = Fold::combine(state, element(p, i));
            own.of[i] = Fold::to_total(state);
        }
        const ColumnTotals before = scan_lanes(own, carry, across);
        if (is_totals_only) continue;
        bool has_wrapped = false;
        EACH(i, WIDTH) {
            State running = Fold::to_state(before.of[i]);
            EACH(p, PACKS) values.results0[p * WIDTH + i] = scan_step(running, element(p, i), Fold::combine(running, element(p, i)), has_wrapped);
        }
        if (has_wrapped && has_line) in.raise(Fold::OUT_OF_RANGE);
        write_outputs(fragment, in, values);
    }
    if (is_totals_only && lane == 0) parts[blockIdx.y] = carry;
}

}  // namespace cudrive
