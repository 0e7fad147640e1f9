// What the scanning schedules share. Scans keep the order of the operands, and repeat from run to run.
#pragma once
#include "fold.cuh"
#include "warp.cuh"

namespace cudrive {

using Fold = Fold0;
using State = Fold::State;
using Total = Fold::Total;

// No result depends on a place that is not live, or on a line's last element if the scan IS_EXCLUSIVE. But those
// could overflow, or be more than a user's operator can take. For such folds, the identity stands in for them.
constexpr bool MASKS_UNUSED = Fold::OUT_OF_RANGE != 0 || !Fold::IS_COMMUTATIVE;

// One step along a line: it moves `total` on to `next`, and gives the result for the element between them.
INLINE Fold::Result scan_step(State& total, State element, State next, bool& has_wrapped) {
    has_wrapped |= Fold::wraps(total, element, next);
    const State result = IS_EXCLUSIVE ? total : next;
    total = next;
    return narrow<Fold::Result>(result);
}

// A thread's elements of one line, in rows of WIDTH neighbours.
template <int N>
struct ScannedRows {
    // The totals within each row, and those of all that the same lanes have before each row.
    State elements[N], states[N], before[N / WIDTH], total;

    // It is `lane` of the `lanes` that share the line, which is a power of two.
    template <class Fragment>
    INLINE void scan(const Fragment& fragment, const Operands& in, Index length, unsigned lane, unsigned lanes) {
        Values<N> values;
        evaluate_elements(fragment, in, values);
        const State nothing = total = Fold::start(in.identity0);
        EACH(i, N) elements[i] = widen(values.elements0[i]);
        if constexpr (MASKS_UNUSED) {
            const auto used = Offset(length - IS_EXCLUSIVE - fragment.place(0));
            const int near = max(min(used, Offset(32 * N)), Offset(0));
            if (near < 32 * N) EACH(i, N) if (int(i / WIDTH * lanes * WIDTH + i % WIDTH) >= near) elements[i] = nothing;
        }
        EACH(i, N) states[i] = i % WIDTH ? Fold::combine(states[i - 1], elements[i]) : elements[i];
        EACH(row, N / WIDTH) {
            const State through = scan_warp<Fold>(states[WIDTH * row + WIDTH - 1], lane), earlier = from_lower_lane(through, 1);
            before[row] = lane == 0 ? total : Fold::combine(total, earlier);
            total = Fold::combine(total, from_lane(through, threadIdx.x % 32 | (lanes - 1)));
        }
    }

    // `prefix` is the total of all that comes before these lanes' rows.
    template <class Fragment>
    INLINE void write(const Fragment& fragment, const Operands& in, State prefix) const {
        Values<N> values;
        bool has_wrapped = false;
        EACH(row, N / WIDTH) {
            const State base = Fold::combine(prefix, before[row]);
            State running = base;
            EACH(i, WIDTH) {
                const int at = WIDTH * row + i;
                values.results0[at] = scan_step(running, elements[at], Fold::combine(base, states[at]), has_wrapped);
            }
        }
        if (has_wrapped && fragment.is_live(0)) in.raise(Fold::OUT_OF_RANGE);
        write_outputs(fragment, in, values);
    }

    // Scans one of a line's tiles, with a whole block.
    template <class Fragment, class LookBack>
    INLINE void scan_tile(const Fragment& fragment, const Operands& in, LookBack look_back, unsigned tile, Index length) {
        scan(fragment, in, length, threadIdx.x % 32, 32);
        const Total nothing = Fold::to_total(Fold::start(in.identity0));
        write(fragment, in, Fold::to_state(look_back.before_warp(Fold::to_total(total), nothing, tile)));
    }
};

}  // namespace cudrive
