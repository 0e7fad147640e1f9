// Reduces each line of an expression to one value. What is combined with what depends only on the
// shape and the grid, so a result repeats from run to run.
//
// A block takes some lines (blockIdx.x) and one part of each (blockIdx.y). The last block to finish
// its lines combines all their parts. Totals are combined in the order of their parts and threads, so
// for a fold that is not commutative, each of those takes one unbroken range of the line.
#include "checked.cuh"
#include "warp.cuh"

namespace cudrive {

using Fold = FOLD<Stored>;
using State = Fold::State;
using Total = Fold::Total;
using Result = Fold::Result;

INLINE Size divide_up(Size count, Size divisor) { return (count + divisor - 1) / divisor; }

// The threads that share a line: `lanes` of them, `spacing` apart.
struct Team {
    unsigned lane, lanes, spacing;

    // Lane 0 gets the result.
    INLINE Total combine(Total total) const {
        __shared__ Total totals[THREADS];
        for (unsigned distance = 1; distance < lanes; distance *= 2) {
            const unsigned within_pair = lane & (2 * distance - 1);
            if (within_pair == distance) totals[threadIdx.x] = total;
            __syncthreads();
            if (within_pair == 0) total = Fold::combine(total, totals[threadIdx.x + distance * spacing]);
        }
        return total;
    }
};

struct Output {
    Result* results;
    Size* status;
    // One for each blockIdx.x, which starts as 0.
    unsigned* tickets;
    volatile unsigned* parts;

    INLINE void finish(Total total, State nothing, Team team, Size line, bool has_line, Size count) const {
        total = team.combine(total);
        if (gridDim.y > 1) {
            constexpr int WORDS = Words<Total>::COUNT;
            volatile unsigned* ours = parts + line * gridDim.y * WORDS;
            Words<Total> words = Words<Total>::of(total);
            if (has_line && team.lane == 0) {
                EACH(i, WORDS) ours[blockIdx.y * WORDS + i] = words.at[i];
                __threadfence();
            }
            __syncthreads();
            bool is_last = threadIdx.x == 0 && atomicAdd(tickets + blockIdx.x, 1) == gridDim.y - 1;
            if (!__syncthreads_or(is_last)) return;
            __threadfence();
            total = Fold::to_total(nothing);
            const unsigned share = (gridDim.y + team.lanes - 1) / team.lanes;
            const unsigned end = has_line ? min((team.lane + 1) * share, gridDim.y) : 0;
#pragma unroll 4
            for (unsigned part = team.lane * share; part < end; part++) {
                EACH(i, WORDS) words.at[i] = ours[part * WORDS + i];
                total = Fold::combine(total, words.value());
            }
            total = team.combine(total);
        }
        if (has_line && team.lane == 0) {
            results[line] = Fold::finish(total, count);
            if (Fold::is_out_of_range(total)) raise(status, Fold::OUT_OF_RANGE);
            if (Fold::NEEDS_AN_ELEMENT && HAS_VECTORS && count == 0) raise(status, EMPTY);
        }
    }
};

// The elements that `Dense::load` loads for, and the identity for those from `count` on.
template <int N>
INLINE void load_states(State (&states)[N], Stored identity, Dense layout, Size first, unsigned row_step,
                        Size count PARAMETERS) {
    Point points[N];
    Value values[N];
    layout.load(points, first, row_step, count ARGUMENTS);
    EACH(i, N) values[i] = evaluate(points[i]);
    if (place(first, row_step, N - 1) >= count) {
        EACH(i, N) if (place(first, row_step, i) >= count) values[i] = widen(identity);
    }
    EACH(i, N) states[i] = Fold::lift(values[i], place(first, row_step, i));
}

INLINE State combine_four(const State* states) {
    return Fold::combine(Fold::combine(states[0], states[1]), Fold::combine(states[2], states[3]));
}

// There is one line.
__global__ __launch_bounds__(THREADS) void dense(Result* results, Size* status, unsigned* tickets, unsigned* parts,
                                                 Stored identity, Size length, Dense layout PARAMETERS) {
    start_early();
    constexpr int N = 4 * ROWS;
    const Size count = in_use(length, status ARGUMENTS);
    const State nothing = Fold::start(identity);
    Total total = Fold::to_total(nothing);
    State states[N];
    if constexpr (Fold::IS_COMMUTATIVE) {
        const Size step = Size(gridDim.y) * N * THREADS;
        for (Size first = Size(blockIdx.y) * N * THREADS + 4 * threadIdx.x; first < count; first += step) {
            load_states(states, identity, layout, first, 4 * THREADS, count ARGUMENTS);
            // Pairwise, which loses less than a running total.
            EACH(i, N - 1) states[i] = Fold::combine(states[2 * i % N], states[(2 * i + 1) % N]);
            total = Fold::combine(total, Fold::to_total(states[N - 2]));
        }
    } else {
        // Each warp takes a range, so that loads still coalesce, and its last lane keeps the total.
        const unsigned lane = threadIdx.x % 32, warp = blockIdx.y * WARPS + threadIdx.x / 32;
        const Size share = divide_up(count, Size(gridDim.y) * N * THREADS) * N * 32;
        for (Size start = warp * share; start < min((warp + 1) * share, count); start += N * 32) {
            load_states(states, identity, layout, start + 4 * lane, WARP_ROW, count ARGUMENTS);
            EACH(row, ROWS) {
                const State through = scan_warp<Fold>(combine_four(states + 4 * row));
                if (lane == 31) total = Fold::combine(total, Fold::to_total(through));
            }
        }
    }
    Output{results, status, tickets, parts}.finish(total, nothing, {threadIdx.x, THREADS, 1}, 0, true, count);
}

// Neighbouring threads walk `along` a line, or else take neighbouring lines, as suits the memory.
__global__ __launch_bounds__(THREADS) void strided(Result* results, Size* status, unsigned* tickets, unsigned* parts,
                                                   Stored identity, Size length, Size lines, Size lanes,
                                                   Size along, Geometry layout PARAMETERS) {
    start_early();
    const unsigned width = THREADS / unsigned(lanes), thread = threadIdx.x;
    const Team team = {along ? thread % unsigned(lanes) : thread / width, unsigned(lanes), along ? 1 : width};
    const Size line = Size(blockIdx.x) * width + (along ? thread / team.lanes : thread % width);
    const Size count = in_use(length, status ARGUMENTS);
    Size first = blockIdx.y * lanes + team.lane, step = gridDim.y * lanes, end = count;
    if constexpr (!Fold::IS_COMMUTATIVE) {
        const Size share = divide_up(count, step);
        first *= share, step = 1, end = min(first + share, count);
    }
    const State nothing = Fold::start(identity);
    Total total = Fold::to_total(nothing);
    for (; line < lines && first < end; first += 4 * step) {
        Point points[4];
        Size places[4];
        long long unused[4];
        State states[4];
        EACH(i, 4) places[i] = line * length + min(first + i * step, end - 1);
        layout.gather(points, places, unused ARGUMENTS);
        EACH(i, 4) states[i] = first + i * step < end ? Fold::lift(evaluate(points[i]), first + i * step) : nothing;
        total = Fold::combine(total, Fold::to_total(combine_four(states)));
    }
    Output{results, status, tickets, parts}.finish(total, nothing, team, line, line < lines, count);
}

}  // namespace cudrive
