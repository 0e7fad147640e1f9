// Scans lines that lie one after another in contiguous arrays. A warp walks along several as if they were one, and
// starts afresh where each begins. So it moves whole packs, however short or odd the lines are.
#include "dense.cuh"
#include "running.cuh"

namespace cudrive {

struct DenseLines {
    Dense dense;
    // A warp takes `span` places, which are whole lines and whole packs.
    unsigned length, span;
    // A bit for each multiple of the length.
    unsigned multiples;
    // How far along its line a place is from the one a row before it: 32 × WIDTH modulo the length.
    unsigned row_advance;
};

__global__ __launch_bounds__(THREADS) void dense_row_scan(DenseLines layout PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    constexpr int N = PACKS * WIDTH;
    const unsigned lane = threadIdx.x % 32, length = layout.length;
    const Size begin = (Size(blockIdx.x) * (THREADS / 32) + own_warp()) * layout.span, end = min(begin + layout.span, layout.dense.count);
    const State nothing = Fold::start(in.identity0);
    // Where in its line the last element of this lane's pack is.
    unsigned position = (lane * WIDTH + WIDTH - 1) % length;
    // The total of the line that the last row ended in.
    Total carry = Fold::to_total(nothing);
#pragma unroll 1
    for (Size start = begin; start < end; start += 32 * N) {
        const DenseFragment<PACKS, WIDTH, 32 * WIDTH> fragment(start + lane * WIDTH, end, layout.dense.single);
        Values<N> values;
        evaluate_elements(fragment, in, values);
        bool has_wrapped = false;
        EACH(p, PACKS) {
            // Counted back from the pack's last element.
            const unsigned heads = layout.multiples << min(position, 31u);
            const auto starts_line = [&](int i) { return i < WIDTH ? heads >> (WIDTH - 1 - i) & 1 : position == length - 1; };
            State elements[WIDTH], through = nothing;
            EACH(i, WIDTH) {
                const bool is_used = fragment.is_live(p * WIDTH + i) && !(IS_EXCLUSIVE && starts_line(i + 1));
                elements[i] = MASKS_UNUSED && !is_used ? nothing : widen(values.elements0[p * WIDTH + i]);
                through = i == 0 || starts_line(i) ? elements[i] : Fold::combine(through, elements[i]);
            }
            through = scan_warp<Fold>(through, min(lane, position / WIDTH));
            const Total total = position >= (lane + 1) * WIDTH ? Fold::combine(carry, Fold::to_total(through)) : Fold::to_total(through);
            const State earlier = from_lower_lane(Fold::to_state(total), 1);
            State running = lane == 0 ? Fold::to_state(carry) : earlier;
            carry = from_lane(total, 31);
            EACH(i, WIDTH) {
                if (starts_line(i)) running = nothing;
                values.results0[p * WIDTH + i] = scan_step(running, elements[i], Fold::combine(running, elements[i]), has_wrapped);
            }
            position = min(position + layout.row_advance, position + layout.row_advance - length);
        }
        if (has_wrapped) in.raise(Fold::OUT_OF_RANGE);
        write_outputs(fragment, in, values);
    }
}

}  // namespace cudrive
