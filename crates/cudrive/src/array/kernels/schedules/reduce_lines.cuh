// Reduces each line of an expression. The groups are the line, and the lines. Each blockIdx.y takes a part.
//
// In a row reduction, packs and neighbouring threads lie along a line. If IS_COLUMN, they take neighbouring lines.
#include "geometry.cuh"
#include "totals.cuh"

namespace cudrive {

constexpr int LINES = IS_COLUMN ? WIDTH : 1, ALONG = IS_COLUMN ? 1 : WIDTH;

// A fragment's places along one of its lines.
template <class Fragment>
struct LinePlaces {
    static constexpr int RUN = IS_COLUMN ? 1 : Fragment::RUN;
    const Fragment& fragment;
    INLINE Index place(int i) const { return fragment.place(i * LINES); }
    INLINE bool is_live(int i) const { return fragment.is_live(i * LINES); }
};

template <class Fragment>
INLINE void add_batch(Totals<LINES>& totals, const Fragment& fragment, const Operands& in) {
    Values<Fragment::N> values;
    evaluate_elements(fragment, in, values);
    totals.add(values, LinePlaces<Fragment>{fragment}, in);
}

// How many elements of a line come before its first aligned pack. That is the same in each array that runs along it.
INLINE unsigned unaligned_head(const Offsets& line, const Operands& in) {
    unsigned head = 0;
#define MEASURE(n, T) if (!(MARKED_SLOTS >> n & 1)) head = -(Size(in.a##n + line.of[n]) / sizeof(T)) % WIDTH;
    INNER_ARRAYS(MEASURE)
#undef MEASURE
    return head;
}

// Without a bound, which 0 stands for, the compiler would split a large batch to save registers.
constexpr int LEAST_BLOCKS = !IS_SHORT ? 2 : HAS_LONG_COMBINE ? 3 : PACKS * WIDTH <= 8 && sizeof(Values<1>) <= 8 ? 0 : 4;

__global__ __launch_bounds__(THREADS, LEAST_BLOCKS) void reduce_lines(SCRATCH_PARAMETERS, Geometry geometry PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    const unsigned lanes = geometry.lanes, lane_bits = __ffs(lanes) - 1, across = THREADS >> lane_bits, thread = threadIdx.x;
    const LineThreads threads = {IS_COLUMN ? thread >> (__ffs(across) - 1) : thread & (lanes - 1), lanes, IS_COLUMN ? across : 1};
    const Index line = (Index(blockIdx.x) * across + (IS_COLUMN ? thread & (across - 1) : thread >> lane_bits)) * LINES;
    Fragment<1, LINES> lines;
    lines.locate<1, IS_COLUMN>(geometry, geometry.starts, geometry.groups[1].size, [&](int) { return line; });

    const Index count = in.in_use(geometry.groups[0].size);
    const unsigned lane = threads.lane;
    // Where lanes are whole warps, each takes an unbroken part of a batch, so that the step is a constant.
    const unsigned in_batch = TILE_WIDTH == 32 ? lane / 32 * 32 * PACKS + lane % 32 : lane;
    Index first = (blockIdx.y * lanes * PACKS + in_batch) * ALONG, end = lines.is_live(0) ? count : 0;
    Index pack_step = (TILE_WIDTH == 32 ? 32 : lanes) * ALONG, step = gridDim.y * lanes * PACKS * ALONG;
    if constexpr (!IS_COMMUTATIVE) {
        const Index share = divide_up(count, step) * PACKS * ALONG;
        first = (blockIdx.y * lanes + lane) * share, end = min(first + share, end);
        pack_step = ALONG, step = PACKS * ALONG;
    }
    // If it IS_PEELED, the elements on each side of a line's aligned packs go to a lane each.
    Index edge = end;
    if constexpr (IS_PEELED) {
        const unsigned head = unaligned_head(lines.offsets[0], in);
        if (lines.is_live(0)) first += head, end -= (count - head) % WIDTH;
        if (lines.is_live(0) && blockIdx.y == 0) edge = lane < head ? lane : end + (lane - head);
    }
    const Strip<1, 1> edges(geometry, lines.offsets[0], edge, 0, lines.is_live(0) ? count : 0);
    Values<1> at_edge;
    if constexpr (IS_PEELED) evaluate_elements(edges, in, at_edge);

    Totals<LINES> totals = Totals<LINES>::start(in);
    if constexpr (SURE_PACKS > 0) {
#pragma unroll 1
        for (; first + (PACKS - 1) * pack_step < end; first += step) {
            add_batch(totals, Strip<PACKS, WIDTH, !IS_COLUMN, PACKS>(geometry, lines.offsets[0], first, pack_step, end), in);
        }
        // What is left of the last batch goes in pieces.
        end = min(end, first + PACKS * pack_step), step = (PACKS - SURE_PACKS) * pack_step;
    }
#pragma unroll 1
    for (; first < end; first += step) {
        add_batch(totals, Strip<PACKS - SURE_PACKS, WIDTH, !IS_COLUMN>(geometry, lines.offsets[0], first, pack_step, end), in);
    }
    if constexpr (IS_PEELED) if (edges.is_live(0)) totals.add(at_edge, edges, in);
    if (threads.combine_parts(totals, Totals<LINES>::start(in), zeroed, partials) && lines.is_live(0)) {
        totals.write(lines, count, in);
    }
}

}  // namespace cudrive
