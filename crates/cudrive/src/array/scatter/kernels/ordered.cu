// Scatters with no atomics, in an order that the indices alone decide.
//
// The destinations are sorted stably, and a thread folds SPAN neighbouring entries. It settles the runs that
// lie between its first and its last. Those two may go on beyond it, so their totals are entries of the next
// round, until one thread has them all. A sum is thus a tree, however many values meet in one element.
#include "combine.cuh"
#include "walk.cuh"

namespace cudrive {

// An offset in the target, in 32 bits where that is enough, since the sort then moves less.
using Destination = DESTINATION_TYPE;
constexpr Destination NO_DESTINATION = Destination(NOWHERE);

__global__ void find_destinations(const Index* indices, const Index* edges, const Size* in_use, Destination* destinations, Size* status,
                                  Walk walk) {
    start_early();
    walk.check_edges(edges, status);
    const Size at = Size(blockIdx.x) * blockDim.x + threadIdx.x;
    if (at >= walk.places(walk.count)) return;
    const Place place = walk.place(at);
    const bool is_spare = place.along >= used(in_use, walk.count);
    destinations[at] = is_spare ? NOWHERE : walk.destination(place, indices[walk.indices.offset(place)], edges, status);
}

// The first round has `values`, and the place that each entry came `from`. Later ones have `totals`.
// If all lines share their indices, the entries are those of one line, and serve `outer` × `inner` of them.
// Otherwise those two are 1.
__global__ void fold_runs(const Destination* destinations, const Size* from, const Stored* values, const Total* totals, Stored* target,
                          Destination* destinations_out, Total* totals_out, Size* status, Walk walk, Size entries, Size outer, Size inner) {
    start_early();
    constexpr int LOADS = 4;
    const Size spans = (entries + SPAN - 1) / SPAN, thread = Size(blockIdx.x) * blockDim.x + threadIdx.x;
    if (thread >= outer * spans * inner) return;
    const Size i = thread % inner, span = thread / inner % spans, o = thread / inner / spans;
    const Size first = span * SPAN, end = min(first + SPAN, entries);

    Destination current = destinations[first];
    Total total = identity();
    bool is_first_run = true;
    const auto settle_run = [&] {
        if (current != NO_DESTINATION) settle(target + (o * walk.length + current) * inner + i, total, status);
    };
    const auto pass_on = [&](int slot, Total passed) {
        if (o == 0 && i == 0) destinations_out[2 * span + slot] = current;
        totals_out[(2 * (o * spans + span) + slot) * inner + i] = passed;
    };
    const auto load = [&](Size entry) {
        if (totals) return totals[(o * entries + entry) * inner + i];
        return lift(values[walk.values.offset(outer * inner > 1 ? Place{o, from[entry], i} : walk.place(from[entry]))]);
    };
#pragma unroll 1
    for (Size at = first; at < end; at += LOADS) {
        Destination to[LOADS];
        Total loaded[LOADS];
        EACH(n, LOADS) to[n] = at + n < end ? destinations[at + n] : NO_DESTINATION;
        EACH(n, LOADS) loaded[n] = to[n] == NO_DESTINATION ? identity() : load(at + n);
        EACH(n, LOADS) if (at + n < end) {
            if (to[n] != current) {
                if (is_first_run && spans > 1) pass_on(0, total);
                else settle_run();
                current = to[n];
                total = identity();
                is_first_run = false;
            }
            total = combine(total, loaded[n]);
        }
    }
    if (spans == 1) return settle_run();
    // A lone run fills both slots. What comes before its total makes no difference, even to a PUT.
    if (is_first_run) pass_on(0, identity());
    pass_on(1, total);
}

}  // namespace cudrive
