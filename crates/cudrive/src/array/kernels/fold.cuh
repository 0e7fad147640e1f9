// The ways to combine elements, for reductions and scans. The generated source names each that it uses.
//
// A `State` combines a bounded number of elements: a thread's batch, or a block's tile. A `Total`
// combines any number of states, so it is wider where a long running total would lose digits.
#pragma once
#include "operands.cuh"

namespace cudrive {

struct FoldDefaults {
    // The order of combining cannot change the result.
    static constexpr bool IS_EXACT = false;
    static constexpr bool IS_COMMUTATIVE = true;
    // It has a `batch` of its own, which `fold_batch` describes.
    static constexpr bool HAS_BATCH = false;
    // Combining two totals takes dozens of instructions.
    static constexpr bool HAS_LONG_COMBINE = false;
    // With no elements, there is no result.
    static constexpr bool NEEDS_AN_ELEMENT = false;
    // The status to raise if a result is out of range.
    static constexpr Size OUT_OF_RANGE = 0;
    // For a reduction.
    template <class Total> static INLINE bool is_out_of_range(Total) { return false; }
    // For a scan: whether a step from `before`, which is right, wrapped.
    template <class State> static INLINE bool wraps(State /* before */, State /* element */, State /* after */) { return false; }
};

template <class S, class T = Wide<S>>
struct OnValues : FoldDefaults {
    using State = Wide<S>;
    using Total = T;
    using Result = S;
    static constexpr bool IS_EXACT = is_integer<State> || same<State, bool>;
    static INLINE State start(S identity) { return widen(identity); }
    static INLINE State lift(State value, Index) { return value; }
    static INLINE Total to_total(State state) { return op::cast<Total>(state); }
    static INLINE State to_state(Total total) { return op::cast<State>(total); }
    static INLINE S finish(Total total, Size) { return narrow<S>(op::cast<S>(total)); }
};

// `Fold::total_bytes` in fold.rs counts on the sizes of all totals.
template <class T> struct SumTotal { using Type = T; };
template <> struct SumTotal<float> { using Type = double; };
template <> struct SumTotal<Complex<float>> { using Type = Complex<double>; };

template <class S>
struct Sum : OnValues<S, typename SumTotal<Wide<S>>::Type> {
    template <class T> static INLINE T combine(T a, T b) { return op::add(a, b); }
};

template <class S>
struct Mean : Sum<S> {
    static INLINE S finish(typename Sum<S>::Total sum, Size count) { return Sum<S>::finish(sum / double(count), count); }
    // For a line that is one batch, whose count a float holds exactly.
    static INLINE S finish(float sum, Size count) { return Sum<S>::finish(sum / float(count), count); }
};

template <class S>
struct Product : OnValues<S> {
    static INLINE Wide<S> combine(Wide<S> a, Wide<S> b) { return op::mul(a, b); }
};

// A running product starts with its first element as it is, as in NumPy. Multiplying by a complex 1
// would not leave it so: the zero turns an infinite part into NaN.
template <class S>
struct Cumprod : Product<S> {
    template <class T> static INLINE T combine(T a, T b) { return op::mul(a, b); }
    template <class T> static INLINE Complex<T> combine(Complex<T> a, Complex<T> b) {
        const Complex<T> one = {1, 0};
        return a == one ? b : b == one ? a : op::mul(a, b);
    }
};

template <class S, bool WantsLeast, bool NeedsAnElement>
struct Extreme : OnValues<S> {
    static constexpr bool NEEDS_AN_ELEMENT = NeedsAnElement;
    static INLINE Wide<S> combine(Wide<S> a, Wide<S> b) {
#if __CUDA_ARCH__ >= 800
        if constexpr (same<Wide<S>, float>) {
            float extreme;
            if constexpr (WantsLeast) asm("min.NaN.f32 %0, %1, %2;" : "=f"(extreme) : "f"(a), "f"(b));
            else asm("max.NaN.f32 %0, %1, %2;" : "=f"(extreme) : "f"(a), "f"(b));
            return extreme;
        }
#endif
        return WantsLeast ? op::minimum(a, b) : op::maximum(a, b);
    }
};

template <class S> using Min = Extreme<S, true, true>;
template <class S> using Max = Extreme<S, false, true>;
template <class S> using All = Extreme<S, true, false>;
template <class S> using Any = Extreme<S, false, false>;

template <class S, Wide<S> (*OPERATOR)(Wide<S>, Wide<S>)>
struct Custom : OnValues<S> {
    static constexpr bool IS_EXACT = false, IS_COMMUTATIVE = false;
    static INLINE Wide<S> combine(Wide<S> a, Wide<S> b) { return OPERATOR(a, b); }
};

// The place of the first least or greatest element, or of the first NaN.
template <class S, bool WantsLeast>
struct Arg : FoldDefaults {
    struct State {
        Wide<S> value;
        Index place;
    };
    using Total = State;
    using Result = Size;
    static constexpr bool NEEDS_AN_ELEMENT = true, HAS_BATCH = true;
    static INLINE State start(S identity) { return {widen(identity), ~Index(0)}; }
    static INLINE State lift(Wide<S> value, Index place) { return {value, place}; }
    static INLINE Total to_total(State state) { return state; }
    static INLINE Size finish(Total total, Size) { return total.place; }

    static INLINE bool beats(Wide<S> a, Wide<S> b) {
        return !(WantsLeast ? a >= b : a <= b) & !op::is_nan(b);
    }

    // Places rise within a batch, so a tie needs no look at them.
    template <int N, class Places>
    static INLINE State batch(const Wide<S> (&values)[N], const Places& places) {
        State best = {values[0], places.place(0)};
        EACH(i, N) if (i > 0 && beats(values[i], best.value)) best = {values[i], places.place(i)};
        return best;
    }

    static INLINE State combine(State a, State b) {
        return beats(a.value, b.value) || (!beats(b.value, a.value) && a.place < b.place) ? a : b;
    }
};

template <class S> using ArgMin = Arg<S, true>;
template <class S> using ArgMax = Arg<S, false>;

// Pairwise and in order, which loses less than a running total.
template <class F, class T, int N>
INLINE T combine_pairwise(const T (&values)[N]) {
    // The first few pairs go ahead, which leaves a power of two.
    constexpr int LEAVES = N >= 32 ? 32 : N >= 16 ? 16 : N >= 8 ? 8 : N >= 4 ? 4 : N >= 2 ? 2 : 1, EXTRA = N - LEAVES;
    static_assert(EXTRA < LEAVES);
    T tree[2 * LEAVES - 1];
    EACH(i, LEAVES) tree[i] = i < EXTRA ? F::combine(values[2 * i], values[2 * i + 1]) : values[i + EXTRA];
    EACH(i, LEAVES - 1) tree[LEAVES + i] = F::combine(tree[2 * i], tree[2 * i + 1]);
    return tree[2 * LEAVES - 2];
}

// One over a count, to about the last digit, in a fraction of a division's instructions.
INLINE float reciprocal_of_count(float count) { return __fdividef(1, count); }

INLINE double reciprocal_of_count(double count) {
    double estimate;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(count));
    EACH(step, 2) estimate = ::fma(::fma(-count, estimate, 1.0), estimate, estimate);
    return estimate;
}

template <class T> struct Moments { T count, mean, squares; };

// Moments whose mean is measured from one of the elements. A float could not hold a large mean closely enough.
template <class T> struct PivotedMoments { T pivot; Moments<T> around; };

// Two passes over each batch, and then the merging of Chan, Golub and LeVeque: no large terms cancel.
template <class S, bool TakesRoot>
struct Deviation : FoldDefaults {
    using State = PivotedMoments<Wide<S>>;
    using Total = Moments<double>;
    using Result = S;
    static constexpr bool HAS_BATCH = true, HAS_LONG_COMBINE = true;
    static INLINE State start(S) { return {}; }
    static INLINE Total to_total(State it) { return {it.around.count, double(it.pivot) + it.around.mean, it.around.squares}; }

    template <int N, class Places>
    static INLINE State batch(const Wide<S> (&values)[N], const Places& places) {
        Wide<S> offsets[N], squares[N];
        int count = 0;
        EACH(i, N) count += places.is_live(i);
        EACH(i, N) offsets[i] = places.is_live(i) ? values[i] - values[0] : 0;
        const Wide<S> mean = combine_pairwise<Sum<S>>(offsets) * reciprocal_of_count(Wide<S>(::max(count, 1)));
        EACH(i, N) squares[i] = places.is_live(i) ? (offsets[i] - mean) * (offsets[i] - mean) : 0;
        return {values[0], {Wide<S>(count), mean, combine_pairwise<Sum<S>>(squares)}};
    }

    static INLINE Total combine(Total a, Total b) {
        const double count = a.count + b.count, gap = b.mean - a.mean;
        const double shift = a.count == 0 ? gap : gap * (b.count * reciprocal_of_count(count));
        return {count, a.mean + shift, a.squares + b.squares + shift * (gap * a.count)};
    }

    template <class T>
    static INLINE S finish(Moments<T> total, Size degrees_of_freedom) {
        const T variance = total.squares / T(degrees_of_freedom);
        return narrow<S>(TakesRoot ? ::sqrt(Wide<S>(variance)) : variance);
    }
};

template <class S> using Variance = Deviation<S, false>;
template <class S> using StandardDeviation = Deviation<S, true>;

// The greatest element, and the sum of e to the power of each one's distance from that: one pass, and no overflow.
template <class S>
struct LogSumExp : FoldDefaults {
    template <class T> struct Scaled { T greatest, sum; };
    using State = Scaled<Wide<S>>;
    using Total = Scaled<double>;
    using Result = S;
    static constexpr bool HAS_BATCH = true, HAS_LONG_COMBINE = true;
    static INLINE State start(S identity) { return {widen(identity), 0}; }
    static INLINE Total to_total(State state) { return {state.greatest, state.sum}; }

    template <int N, class Places>
    static INLINE State batch(const Wide<S> (&values)[N], const Places&) {
        const Wide<S> greatest = combine_pairwise<Max<S>>(values), shift = op::is_finite(greatest) ? greatest : 0;
        Wide<S> powers[N];
        EACH(i, N) powers[i] = ::exp(values[i] - shift);
        return {greatest, combine_pairwise<Sum<S>>(powers)};
    }

    template <class T>
    static INLINE Scaled<T> combine(Scaled<T> a, Scaled<T> b) {
        const Scaled<T> high = a.greatest < b.greatest ? b : a, low = a.greatest < b.greatest ? a : b;
        const Wide<S> gap = low.greatest == high.greatest ? 0 : Wide<S>(low.greatest - high.greatest);
        return {high.greatest, high.sum + low.sum * ::exp(gap)};
    }

    static INLINE S finish(Total total, Size) {
        return narrow<S>(Wide<S>(total.greatest) + ::log(Wide<S>(total.sum)));
    }
};

template <class S>
struct ShiftedSumExp : LogSumExp<S> {
    // An infinite element makes it NaN, as it does a plain sum of those powers.
    static INLINE S finish(typename LogSumExp<S>::Total total, Size) {
        return narrow<S>(total.sum + (total.greatest - total.greatest));
    }
};

// The state of N elements that one thread holds, which lie STEP apart in `elements`. `places` has `place(i)`,
// which rises, and `is_live(i)`, which holds for a prefix. The identity stands in for the rest.
//
// That prefix is whole runs of `Places::RUN` elements. A RUN of 0 says that it is nearly always all N.
template <class F, int N, int STEP = 1, class S, class Places>
INLINE typename F::State fold_batch(const S* elements, S identity, const Places& places) {
    constexpr bool MASKS_RUNS = Places::RUN > 0 && !F::HAS_BATCH;
    Wide<S> values[N];
    EACH(i, N) values[i] = widen(elements[i * STEP]);
    if (!MASKS_RUNS && (Places::RUN > 0 || !places.is_live(N - 1))) {
        EACH(i, N) values[i] = places.is_live(i) ? values[i] : widen(identity);
    }
    if constexpr (F::HAS_BATCH) {
        return F::batch(values, places);
    } else {
        constexpr int RUN = MASKS_RUNS ? Places::RUN : N;
        typename F::State runs[N / RUN];
        EACH(run, N / RUN) {
            typename F::State states[RUN];
            EACH(i, RUN) states[i] = F::lift(values[run * RUN + i], places.place(run * RUN + i));
            const auto state = combine_pairwise<F>(states);
            runs[run] = !MASKS_RUNS || places.is_live(run * RUN) ? state : F::start(identity);
        }
        return combine_pairwise<F>(runs);
    }
}

// A line's result, from the total of its `count` elements, of which a variance leaves `ddof` uncounted.
template <class F, class Total>
INLINE typename F::Result fold_result(Total total, Size count, Size ddof, bool is_live, const Operands& in) {
    if (is_live && F::is_out_of_range(total)) in.raise(F::OUT_OF_RANGE);
    if (F::NEEDS_AN_ELEMENT && HAS_VECTORS && is_live && count == 0) in.raise(EMPTY);
    return F::finish(total, count - min(count, ddof));
}

}  // namespace cudrive
