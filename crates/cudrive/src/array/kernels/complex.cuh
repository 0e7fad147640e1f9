// Complex arithmetic, for expressions and for users' snippets.
//
// Infinities and NaN follow Annex G of the C standard: a number with an infinite part is an infinity,
// whatever its other part. No intermediate result overflows or underflows when the true one does not.
// The usual cases are inline, and the rest are calls.
#pragma once
#include "types.cuh"

namespace cudrive {

#define COMPLEX template <class T> INLINE Complex<T>

COMPLEX operator-(Complex<T> a) { return {-a.re, -a.im}; }
COMPLEX operator+(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
COMPLEX operator-(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
COMPLEX operator*(Complex<T> a, T b) { return {a.re * b, a.im * b}; }
COMPLEX operator*(T a, Complex<T> b) { return b * a; }
COMPLEX operator/(Complex<T> a, T b) { return {a.re / b, a.im / b}; }
COMPLEX conj(Complex<T> a) { return {a.re, -a.im}; }

template <class T> INLINE bool operator==(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> INLINE bool operator!=(Complex<T> a, Complex<T> b) { return !(a == b); }

namespace detail {

template <class T> struct Range;

template <>
struct Range<float> {
    // The product of two numbers between these is normal, and two such products can be added.
    static constexpr float SMALL = 0x1p-62f, LARGE = 0x1p62f;
    // These bring any number beyond those to within them.
    static constexpr float GROW = 0x1p90f, SHRINK = 0x1p-70f;
    static constexpr float LEAST_NORMAL = 0x1p-126f;
    // e to this power is finite.
    static constexpr float EXP_LIMIT = 88;
};

template <>
struct Range<double> {
    static constexpr double SMALL = 0x1p-510, LARGE = 0x1p510;
    static constexpr double GROW = 0x1p600, SHRINK = 0x1p-520;
    static constexpr double LEAST_NORMAL = 0x1p-1022;
    static constexpr double EXP_LIMIT = 709;
};

template <class T> INLINE T infinity() { return __int_as_float(0x7f800000); }
template <class T> INLINE T not_a_number() { return __int_as_float(0x7fc00000); }
template <class T> INLINE bool is_finite(Complex<T> a) { return ::isfinite(a.re) && ::isfinite(a.im); }
template <class T> INLINE bool is_infinite(Complex<T> a) { return ::isinf(a.re) || ::isinf(a.im); }
template <class T> INLINE T larger_part(Complex<T> a) { return ::fmax(::fabs(a.re), ::fabs(a.im)); }
template <class T> INLINE bool is_moderate(T x) { return ::fabs(x) >= Range<T>::SMALL && ::fabs(x) <= Range<T>::LARGE; }

COMPLEX plain_product(Complex<T> a, Complex<T> b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

// Where an infinity points: 1 for each part that is infinite, and 0 for any other, with their signs.
COMPLEX direction(Complex<T> a) { return {::copysign(T(::isinf(a.re)), a.re), ::copysign(T(::isinf(a.im)), a.im)}; }

// a b + c d, which stays accurate when the two cancel: `fma` gives what rounding took from c d.
template <class T>
INLINE T sum_of_products(T a, T b, T c, T d) {
    const T rounded = c * d, lost = ::fma(c, d, -rounded), sum = ::fma(a, b, rounded);
    return lost == 0 ? sum : sum + lost;
}

// fraction × 2^exponent, which has no limit to its range.
template <class T>
struct Scaled {
    T fraction;
    int exponent;

    // x × 2^scale. A zero's exponent is so low that it never decides the scale of a sum.
    static INLINE Scaled of(T x, int scale = 0) {
        int exponent;
        const T fraction = ::frexp(x, &exponent);
        return {fraction, x == 0 ? -(1 << 28) : exponent + scale};
    }

    INLINE Scaled operator-() const { return {-fraction, exponent}; }
    INLINE T value() const { return ::ldexp(fraction, exponent); }
    INLINE T over(Scaled divisor) const { return ::ldexp(fraction / divisor.fraction, exponent - divisor.exponent); }
};

template <class T>
NOINLINE Scaled<T> scaled_sum_of_products(Scaled<T> a, Scaled<T> b, Scaled<T> c, Scaled<T> d) {
    const int first = a.exponent + b.exponent, second = c.exponent + d.exponent, top = max(first, second);
    const T left = ::ldexp(a.fraction, first - top), right = ::ldexp(c.fraction, second - top);
    return Scaled<T>::of(sum_of_products(left, b.fraction, right, d.fraction), top);
}

// Arithmetic on finite complex numbers, in which each part has a range of its own.
template <class T> using Unbounded = Complex<Scaled<T>>;
template <class T> INLINE Unbounded<T> unbounded(Complex<T> a) { return {Scaled<T>::of(a.re), Scaled<T>::of(a.im)}; }
COMPLEX bounded(Unbounded<T> a) { return {a.re.value(), a.im.value()}; }

template <class T>
INLINE Unbounded<T> unbounded_product(Unbounded<T> a, Unbounded<T> b) {
    return {scaled_sum_of_products(a.re, b.re, -a.im, b.im), scaled_sum_of_products(a.re, b.im, a.im, b.re)};
}

COMPLEX bounded_quotient(Unbounded<T> a, Unbounded<T> b) {
    const Scaled<T> norm = scaled_sum_of_products(b.re, b.re, b.im, b.im);
    const Unbounded<T> numerator = unbounded_product(a, conj(b));
    return {numerator.re.over(norm), numerator.im.over(norm)};
}

template <class T>
NOINLINE Complex<T> extreme_product(Complex<T> a, Complex<T> b) {
    if (is_finite(a) && is_finite(b)) return bounded(unbounded_product(unbounded(a), unbounded(b)));
    const Complex<T> plain = plain_product(a, b);
    if (is_infinite(plain) || !(is_infinite(a) || is_infinite(b))) return plain;
    // An infinity times anything but zero or NaN is an infinity, though ∞ × 0 has spoiled both parts.
    return plain_product(is_infinite(a) ? direction(a) : a, is_infinite(b) ? direction(b) : b) * infinity<T>();
}

// The part of a divisor that is larger in size.
template <class T> INLINE T leading_part(Complex<T> b) { return ::fabs(b.re) >= ::fabs(b.im) ? b.re : b.im; }

template <class T>
NOINLINE Complex<T> extreme_quotient(Complex<T> a, Complex<T> b) {
    if (b == Complex<T>{}) return a / b.re;
    if (is_finite(a) && is_finite(b)) return bounded_quotient(unbounded(a), unbounded(b));
    if (is_infinite(a) && is_finite(b)) return extreme_product(a, conj(b));
    if (is_finite(a) && is_infinite(b)) {
        const Complex<T> towards = plain_product(a, conj(direction(b)));
        return {::copysign(T(0), towards.re), ::copysign(T(0), towards.im)};
    }
    return {not_a_number<T>(), not_a_number<T>()};
}

}  // namespace detail

COMPLEX operator*(Complex<T> a, Complex<T> b) {
    const Complex<T> plain = detail::plain_product(a, b);
    return detail::is_finite(plain) ? plain : detail::extreme_product(a, b);
}

// It is a conj(b) / |b|², with the sign of b's leading part taken out of both, which signs zeros as NumPy does.
COMPLEX operator/(Complex<T> a, Complex<T> b) {
    using namespace detail;
    const T leading = leading_part(b), sign = ::copysign(T(1), leading);
    if (is_finite(a) && is_finite(b) && (b.re == 0) != (b.im == 0)) {
        // On an axis, each part needs one division and no other rounding.
        const Complex<T> unit = {::copysign(T(b.re != 0), b.re), ::copysign(T(b.im != 0), b.im)};
        return plain_product(a, conj(unit * sign)) / leading;
    }
    if (!is_moderate(b.re) || !is_moderate(b.im) || !(a.re == 0 || is_moderate(a.re)) || !(a.im == 0 || is_moderate(a.im))) {
        return extreme_quotient(a, b);
    }
    b = b * sign;
    const Complex<T> numerator = {sum_of_products(a.re, b.re, a.im, b.im), sum_of_products(a.im, b.re, -a.re, b.im)};
    return numerator / (sign * sum_of_products(b.re, b.re, b.im, b.im));
}

#undef COMPLEX

}  // namespace cudrive
