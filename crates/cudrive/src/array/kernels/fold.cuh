// The ways to combine elements, for reductions and scans. The generated source names one as FOLD.
//
// A `State` combines a bounded number of elements: a thread's batch, or a block's tile. A `Total`
// combines any number of states, so it is wider where a long running total would lose digits.
#pragma once
#include "operands.cuh"

INLINE cudrive::Value users_operator(cudrive::Value a, cudrive::Value b);

namespace cudrive {

struct FoldDefaults {
    // The order of combining cannot change the result.
    static constexpr bool IS_EXACT = false;
    static constexpr bool IS_COMMUTATIVE = true;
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
    static INLINE State lift(State value, Size) { return value; }
    static INLINE Total to_total(State state) { return op::cast<Total>(state); }
    static INLINE State to_state(Total total) { return op::cast<State>(total); }
    static INLINE S finish(Total total, Size) { return narrow<S>(op::cast<S>(total)); }
};

// scan.rs counts on the sizes of these.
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
    static INLINE Wide<S> combine(Wide<S> a, Wide<S> b) { return WantsLeast ? op::minimum(a, b) : op::maximum(a, b); }
};

template <class S> using Min = Extreme<S, true, true>;
template <class S> using Max = Extreme<S, false, true>;
template <class S> using All = Extreme<S, true, false>;
template <class S> using Any = Extreme<S, false, false>;

template <class S>
struct Custom : OnValues<S> {
    static constexpr bool IS_EXACT = false, IS_COMMUTATIVE = false;
    static INLINE Wide<S> combine(Wide<S> a, Wide<S> b) { return users_operator(a, b); }
};

// The place of the first least or greatest element, or of the first NaN.
template <class S, bool WantsLeast>
struct Arg : FoldDefaults {
    struct State {
        Wide<S> value;
        Size place;
    };
    using Total = State;
    using Result = Size;
    static constexpr bool NEEDS_AN_ELEMENT = true;
    static INLINE State start(S identity) { return {widen(identity), ~0ull}; }
    static INLINE State lift(Wide<S> value, Size place) { return {value, place}; }
    static INLINE Total to_total(State state) { return state; }
    static INLINE Size finish(Total total, Size) { return total.place; }

    static INLINE bool beats(Wide<S> a, Wide<S> b) {
        return (WantsLeast ? a < b : a > b) || (op::is_nan(a) && !op::is_nan(b));
    }

    static INLINE State combine(State a, State b) {
        return beats(a.value, b.value) || (!beats(b.value, a.value) && a.place < b.place) ? a : b;
    }
};

template <class S> using ArgMin = Arg<S, true>;
template <class S> using ArgMax = Arg<S, false>;

}  // namespace cudrive
