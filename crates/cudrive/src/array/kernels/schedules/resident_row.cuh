// Computes an expression whose reductions feed the rows that they come from, as in a softmax. A row is read
// once, and stays in the registers of its threads. The groups are the row, and the rows.
//
// Up to 32 lanes are a power of two, and a block has several rows. More lanes are a whole block. Unless it is 0,
// TILE_WIDTH is how many of a warp's lanes share a row.
#include "fold.cuh"
#include "geometry.cuh"
#include "warp.cuh"

namespace cudrive {

// The sums of the distances from a centre, and of their squares.
template <class T>
struct Spread {
    T distances, squares;
    static INLINE Spread combine(Spread a, Spread b) { return {a.distances + b.distances, a.squares + b.squares}; }
};

struct ResidentRow : Strip<PACKS, WIDTH, true, SURE_PACKS> {
    unsigned lanes;
    Index length;

    // Gives every thread the total of its row. The whole block calls it, and each NUMBER has its own shared memory.
    template <int NUMBER, class F, class State>
    INLINE State combine_lanes(State state, State nothing) const {
        const unsigned lane = threadIdx.x % 32, within_warp = TILE_WIDTH ? TILE_WIDTH : min(lanes, 32u);
        EACH(level, 5) if (1 << level < TILE_WIDTH) state = F::combine(state, from_higher_lane(state, 1 << level));
        if constexpr (TILE_WIDTH == 0) state = reduce_lanes<F>(state, 1, within_warp);
        if (lanes > 32) {
            __shared__ Words<State> of_warps[32];
            if (lane == 0) of_warps[threadIdx.x / 32] = Words<State>::of(state);
            __syncthreads();
            state = reduce_lanes<F>(lane < lanes / 32 ? of_warps[lane].value() : nothing, 1, lanes / 32);
        }
        return TILE_WIDTH == 1 ? state : from_lane(state, lane & ~(within_warp - 1));
    }

    // Gives every place the result of its row.
    template <int NUMBER, class F, class S>
    INLINE void reduce(typename F::Result (&results)[N], const S (&elements)[N], S identity, const Operands& in) const {
        using State = typename F::State;
        const State state = combine_lanes<NUMBER, F>(fold_batch<F, N>(elements, identity, *this), F::start(identity));
        // Nothing more is added to it, so a float need not be widened.
        using Total = Either<same<State, float>, float, typename F::Total>;
        Total total;
        if constexpr (same<State, Total>) total = state;
        else total = F::to_total(state);
        const auto result = fold_result<F>(total, length, 0, is_live(0), in);
        EACH(i, N) results[i] = result;
    }

    // A variance or a standard deviation, from the distances to the row's mean. Their sum corrects for its rounding.
    template <int NUMBER, class F, class S>
    INLINE void deviate(S (&results)[N], const S (&elements)[N], S mean, Size ddof) const {
        using T = Wide<S>;
        Spread<T> spread = {};
        EACH(p, PACKS) {
            Spread<T> next = spread;
            EACH(i, WIDTH) {
                const T distance = widen(elements[p * WIDTH + i]) - widen(mean);
                next = {next.distances + distance, ::fma(distance, distance, next.squares)};
            }
            if (lives[p]) spread = next;
        }
        spread = combine_lanes<NUMBER, Spread<T>>(spread, {});
        const T squares = spread.squares - spread.distances * reciprocal_of_count(T(length)) * spread.distances;
        const S result = F::finish(Moments<T>{0, 0, squares < 0 ? 0 : squares}, length - min(Size(length), ddof));
        EACH(i, N) results[i] = result;
    }

    // The same, where the expression has no such mean.
    template <int NUMBER, class F, class S>
    INLINE void deviate(S (&results)[N], const S (&elements)[N], Size ddof, const Operands& in) const {
        reduce<~NUMBER, Mean<S>>(results, elements, S{}, in);
        deviate<NUMBER, F>(results, elements, results[0], ddof);
    }

    // Divides by one number, with the bits of a plain division but a third of its instructions. These are the
    // steps that a GPU's own division takes while nothing can leave the range, with the reciprocal found once.
    template <class S>
    static INLINE void divide(S (&quotients)[N], const S (&dividends)[N], S divisor) {
        using T = Wide<S>;
        using Bits = Either<same<T, float>, unsigned, Size>;
        const auto doubled_bits = [](T value) -> Bits {
            if constexpr (same<T, float>) return 2 * __float_as_uint(value);
            else return 2 * Size(__double_as_longlong(value));
        };
        const T b = widen(divisor), reciprocal = 1 / b, tiny = same<T, float> ? 0x1p-100 : 0x1p-900;
        T values[N], squares = 0;
        // This orders the magnitudes, but puts zero last.
        Bits least = ~Bits(0);
        EACH(i, N) {
            values[i] = widen(dividends[i]);
            squares = ::fma(values[i], values[i], squares), least = min(least, doubled_bits(values[i]) - 1);
        }
        if (b >= T(0x1p-24) && b <= T(0x1p24) && op::is_finite(squares) && least >= doubled_bits(tiny)) {
            EACH(i, N) {
                const T estimate = values[i] * reciprocal;
                values[i] = ::fma(-::fma(estimate, b, -values[i]), reciprocal, estimate);
            }
        } else {
            // This is rare. The values rotate past the division, so that the loop is short and keeps them in registers.
#pragma unroll 1
            for (int turn = 0; turn < N / 2; turn++) {
                const T first = values[0] / b, second = values[1] / b;
                EACH(i, N - 2) values[i] = values[i + 2];
                values[N - 2] = first, values[N - 1] = second;
            }
        }
        EACH(i, N) quotients[i] = narrow<S>(values[i]);
    }

    // For an output that has one element for each row.
    template <int SLOT, class T>
    INLINE void store_for_row(T* array, const T (&values)[N]) const {
        if (is_live(0) && place(0) == 0) array[offsets[0].of[SLOT]] = values[0];
    }
};

__global__ __launch_bounds__(THREADS) void resident_row(Geometry geometry PARAMETERS) {
    start_early();
    const Operands in = {ARGUMENTS};
    const unsigned lanes = TILE_WIDTH % 32 ? TILE_WIDTH : geometry.lanes, lane = lanes > 32 ? threadIdx.x : threadIdx.x & (lanes - 1);
    const Index row = lanes > 32 ? blockIdx.x : (Size(blockIdx.x) * blockDim.x + threadIdx.x) >> (__ffs(lanes) - 1);
    const Index length = geometry.groups[0].size;
    Index first = lane * WIDTH, rest = first, step = lanes * WIDTH, end = row < geometry.groups[1].size ? length : 0;
    if constexpr (TILE_WIDTH == 1 || TILE_WIDTH == 32) {
        if (end == 0) return;
        end = length;
    }
    if constexpr (TILE_WIDTH == 32) {
        // Each warp takes unbroken parts of the row, so that the step is a constant.
        first = (lane / 32 * 32 * SURE_PACKS + lane % 32) * WIDTH, step = 32 * WIDTH;
        rest = (lanes * SURE_PACKS + lane / 32 * 32 * (PACKS - SURE_PACKS) + lane % 32) * WIDTH;
    }
    const ResidentRow fragment = {{geometry, geometry.moved<1>(geometry.starts, row), first, rest, Offset(step), end}, lanes, length};
    Values<PACKS * WIDTH> values;
    write_outputs(fragment, in, values);
}

}  // namespace cudrive
