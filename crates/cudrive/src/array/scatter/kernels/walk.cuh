// Which element each value is sent to. The host has defined:
//
//   INDEX_TYPE   that of the indices, or of a histogram's samples
//   LOOKUP       how one names a position: as an INDEX, as a BIN, within a RANGE, or among EDGES
//   IS_FLAT      whether `outer` and `inner` are 1
#pragma once
#include "common.cuh"
#include "index.cuh"

namespace cudrive {

enum Lookup { INDEX, BIN, RANGE, EDGES };
using Index = INDEX_TYPE;
constexpr Size NOWHERE = ~0ull;

// The `reciprocal` is 2^64 - 1 over the divisor, so the estimate is at most 1 short.
INLINE Size quotient(Size dividend, Size divisor, Size reciprocal) {
    const Size estimate = __umul64hi(dividend, reciprocal);
    return estimate + (dividend - estimate * divisor >= divisor);
}

struct Place {
    Size outer, along, inner;
};

// Negative strides wrap.
struct Strides {
    Size start, outer, along, inner;

    INLINE Size offset(Place place) const {
        return start + place.along * along + (IS_FLAT ? 0 : place.outer * outer + place.inner * inner);
    }
};

// The indices and the values have the shape [outer, count, inner]. The target is [outer, length, inner], row-major.
struct Walk {
    Size outer, count, inner, length;
    Size count_reciprocal, inner_reciprocal;
    Strides indices, values;
    // Of a RANGE: its ends, a bin's width, and the reciprocal of that.
    double low, high, step, scale;

    // How many places there are up to the last that is in use, if `along` must be below `used`.
    INLINE Size places(Size used) const { return IS_FLAT ? used : ((outer - 1) * count + used) * inner; }

    INLINE Place place(Size at) const {
        if (IS_FLAT) return {0, at, 0};
        const Size line = quotient(at, inner, inner_reciprocal), first = quotient(line, count, count_reciprocal);
        return {first, line - first * count, at - line * inner};
    }

    // The whole grid calls it.
    template <class I>
    INLINE void check_edges(const I* edges, Size* status) const {
        if constexpr (LOOKUP == EDGES) {
#pragma unroll 1
            for (Size bin = Size(blockIdx.x) * blockDim.x + threadIdx.x; bin < length; bin += Size(gridDim.x) * blockDim.x) {
                if (!(widen(edges[bin]) <= widen(edges[bin + 1]))) raise_status(status, DESCENDING_EDGE | (bin + 1));
            }
        }
    }

    // The offset in the target, or NOWHERE.
    template <class I>
    INLINE Size destination(Place place, I index, const I* edges, Size* status) const {
        const Size at = position(index, edges, status);
        return IS_FLAT || at == NOWHERE ? at : (place.outer * length + at) * inner + place.inner;
    }

    template <class I>
    INLINE Size position(I index, const I* edges, Size* status) const {
        if constexpr (LOOKUP == RANGE) {
            // Edges are rounded as the samples were, so that 0.3 in `f32` lies on the edge 0.3.
            const auto rounded = [](double edge) -> double { return same<Wide<I>, float> ? float(edge) : edge; };
            const double sample = widen(index);
            if (!(sample >= rounded(low) && sample <= rounded(high))) return NOWHERE;
            // The product may round across an edge.
            const double last = length - 1, bin = fmax(fmin(floor((sample - low) * scale), last), 0.0);
            if (bin > 0 && sample < rounded(bin * step + low)) return bin - 1;
            return bin < last && sample >= rounded((bin + 1) * step + low) ? bin + 1 : bin;
        } else if constexpr (LOOKUP == EDGES) {
            const Wide<I> sample = widen(index);
            if (!(sample >= widen(edges[0]) && sample <= widen(edges[length]))) return NOWHERE;
            Size bin = 0;
            for (Size left = length; left > 1; left -= left / 2) {
                if (widen(edges[bin + left / 2]) <= sample) bin += left / 2;
            }
            return bin;
        } else {
            if constexpr (LOOKUP == BIN && is_signed<I>) {
                if (index < 0) {
                    // It wins over a bin that is too large, whichever is met first.
                    static_assert(NEGATIVE_BIN > INDEX_OUT_OF_RANGE);
                    raise_status(status, NEGATIVE_BIN | min(-Size(index), (1ull << 56) - 1), INDEX_OUT_OF_RANGE);
                    return NOWHERE;
                }
            }
            const Size at = position_of(index, length);
            if (at < length) return at;
            raise_bad_index(status, index, length);
            return NOWHERE;
        }
    }
};

}  // namespace cudrive
