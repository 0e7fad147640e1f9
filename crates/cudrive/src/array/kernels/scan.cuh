// Running totals along each line of an expression. They keep the order of the operands, and repeat
// from run to run.
//
// An exclusive scan never takes in a line's last element, so a total that nobody gets cannot overflow.
#include "checked.cuh"
#include "lookback.cuh"

namespace cudrive {

using Fold = FOLD<Stored>;
using State = Fold::State;
using Total = Fold::Total;

template <int N>
INLINE void scan_tile(Stored (&results)[N], const Point (&points)[N], Size* status, Size* posts, unsigned tile,
                      Size length, Stored identity, bool is_exclusive) {
    const Size first = first_in_tile<N>(tile), end = length - is_exclusive;
    const State nothing = Fold::start(identity);
    State elements[N], states[N], before[N / 4], total = nothing;
    EACH(i, N) elements[i] = evaluate(points[i]);
    if (place(first, WARP_ROW, N - 1) >= end) {
        EACH(i, N) if (place(first, WARP_ROW, i) >= end) elements[i] = nothing;
    }
    EACH(i, N) states[i] = i % 4 ? Fold::combine(states[i - 1], elements[i]) : elements[i];
    EACH(row, N / 4) {
        State through = scan_warp<Fold>(states[4 * row + 3]), earlier = from_lane(through, threadIdx.x % 32 - 1);
        before[row] = threadIdx.x % 32 ? Fold::combine(total, earlier) : total;
        total = Fold::combine(total, from_lane(through, 31));
    }
    const bool is_last = Size(tile + 1) * N * THREADS >= length;
    const Board<Fold, Total> board = {posts, 1600};
    const State prefix = Fold::to_state(board.before_warp(Fold::to_total(total), Fold::to_total(nothing), tile, is_last));
    bool has_wrapped = false;
    EACH(row, N / 4) {
        State base = Fold::combine(prefix, before[row]), previous = base;
        EACH(i, 4) {
            State state = Fold::combine(base, states[4 * row + i]);
            results[4 * row + i] = narrow<Stored>(is_exclusive ? previous : state);
            has_wrapped |= Fold::wraps(previous, elements[4 * row + i], state);
            previous = state;
        }
    }
    if (has_wrapped) raise(status, Fold::OUT_OF_RANGE);
}

// There is one line.
__global__ __launch_bounds__(THREADS, IS_SHORT ? 4 : 2)
void dense(Stored* out, Size* status, Size* posts, Stored identity, Size is_exclusive, Size length,
           Dense layout PARAMETERS) {
    start_early();
    constexpr int N = 4 * ROWS;
    const Size first = first_in_tile<N>(blockIdx.x);
    Point points[N];
    Stored results[N];
    layout.load(points, first, WARP_ROW, length ARGUMENTS);
    scan_tile(results, points, status, posts, blockIdx.x, length, identity, is_exclusive);
    store(out, results, first, WARP_ROW, length);
}

// Each line has `tiles` blocks.
__global__ __launch_bounds__(THREADS)
void strided(Stored* out, Size* status, Size* posts, Stored identity, Size is_exclusive, Size length, Size tiles,
             Geometry layout PARAMETERS) {
    start_early();
    constexpr int N = 4 * STRIDED_ROWS;
    const unsigned line = blockIdx.x / unsigned(tiles), tile = blockIdx.x % unsigned(tiles);
    const Size first = first_in_tile<N>(tile);
    Point points[N];
    Stored results[N];
    long long outputs[N];
    layout.load(points, outputs, line * length, first, WARP_ROW, length ARGUMENTS);
    scan_tile(results, points, status, posts + line * tiles * Words<Total>::COUNT, tile, length, identity, is_exclusive);
    EACH(i, N) if (place(first, WARP_ROW, i) < length) out[outputs[i]] = results[i];
}

// Each line has one thread.
__global__ void serial(Stored* out, Size* status, Size*, Stored identity, Size is_exclusive, Size length, Size lines,
                       Geometry layout PARAMETERS) {
    start_early();
    const Size line = Size(blockIdx.x) * THREADS + threadIdx.x;
    State state = Fold::start(identity);
    Total total = Fold::to_total(state);
    bool has_wrapped = false;
    for (Size first = 0; line < lines && first < length; first += 4) {
        Point points[4];
        long long outputs[4];
        layout.load(points, outputs, line * length, first, 0, length ARGUMENTS);
        EACH(i, 4) if (first + i < length) {
            const State previous = state, element = evaluate(points[i]);
            total = Fold::combine(total, Fold::to_total(element));
            state = Fold::to_state(total);
            out[outputs[i]] = narrow<Stored>(is_exclusive ? previous : state);
            has_wrapped |= first + i + is_exclusive < length && Fold::wraps(previous, element, state);
        }
    }
    if (has_wrapped) raise(status, Fold::OUT_OF_RANGE);
}

}  // namespace cudrive
