// Functions of a complex number, for expressions and for users' snippets.
//
// Infinities, NaN and the signs of zeros follow Annex G of the C standard, so the sign of a zero
// chooses the side of a branch cut. No intermediate result overflows when the true one does not.
#pragma once
#include "complex.cuh"

namespace cudrive {

#define COMPLEX template <class T> INLINE Complex<T>

// `hypot` is a little off even on an axis, and so overflows for the greatest number.
template <class T>
INLINE T abs(Complex<T> a) {
    using Range = detail::Range<T>;
    const T larger = detail::larger_part(a);
    const bool is_large = larger > Range::LARGE, is_small = larger < Range::SMALL;
    const Complex<T> scaled = a * (is_large ? Range::SHRINK : is_small ? Range::GROW : 1);
    const T root = ::sqrt(::fma(scaled.re, scaled.re, scaled.im * scaled.im));
    return ::isinf(larger) ? larger : root * (is_large ? 1 / Range::SHRINK : is_small ? 1 / Range::GROW : 1);
}

template <class T> INLINE T arg(Complex<T> a) { return ::atan2(a.im, a.re); }

namespace detail {

// Whole powers up to this are found by multiplying.
constexpr int MAX_WHOLE_POWER = 100;

// The k for which a × 4^k has a magnitude that neither overflows nor loses digits as a subnormal.
template <class T>
INLINE int safe_scale(Complex<T> a) {
    const T larger = larger_part(a);
    return larger > Range<T>::LARGE ? -2 : larger < Range<T>::SMALL ? 30 : 0;
}

template <class T> INLINE T power_of_two(int exponent) { return __int_as_float((127 + exponent) << 23); }

// a × e^x × last, for an x so large that e^x alone may overflow. A zero part stays zero.
template <class T>
NOINLINE Complex<T> times_large_exp(Complex<T> a, T x, T last) {
    const T root = ::exp(x / 4);
    const Complex<T> grown = a * root * root * root * (root * last);
    return {a.re == 0 ? a.re : grown.re, a.im == 0 ? a.im : grown.im};
}

// p cosh y + i q sinh y. Where one factor is zero, so is that part, even if the other is NaN.
COMPLEX hyperbolic(T p, T q, T y) {
    const T signed_q = q * ::copysign(T(1), y);
    if (::fabs(y) > Range<T>::EXP_LIMIT) return times_large_exp(Complex<T>{p, signed_q}, ::fabs(y), T(0.5));
    return {p == 0 ? p : p * ::cosh(y), q == 0 || y == 0 ? ::copysign(T(0), signed_q) : q * ::sinh(y)};
}

// cos x + i sin x
COMPLEX turn(T x) {
    Complex<T> unit;
    if constexpr (same<T, double>) ::sincos(x, &unit.im, &unit.re);
    else ::sincosf(x, &unit.im, &unit.re);
    return unit;
}

// By squaring. The exponent is at least 1, and no step multiplies by 1, which would spoil an infinity.
template <class Number, class Multiply>
INLINE Number repeated_product(Number a, int exponent, Multiply multiply) {
    Number power = a;
#pragma unroll 1
    for (int bit = 30 - __clz(exponent); bit >= 0; bit--) {
        power = multiply(power, power);
        if (exponent >> bit & 1) power = multiply(power, a);
    }
    return power;
}

// The exponent is not 0.
COMPLEX whole_power(Complex<T> a, int exponent) {
    const Complex<T> one = {1, 0};
    // NVRTC takes a lambda with `auto` parameters for host code.
    using Unbounded = decltype(unbounded(a));
    const Complex<T> power = repeated_product(a, ::abs(exponent), [](Complex<T> x, Complex<T> y) { return x * y; });
    const bool is_in_range = is_finite(power) && (exponent > 0 || larger_part(power) >= Range<T>::LEAST_NORMAL);
    if (is_in_range || !is_finite(a)) return exponent > 0 ? power : one / power;
    const auto again = repeated_product(unbounded(a), ::abs(exponent), [](Unbounded x, Unbounded y) { return unbounded_product(x, y); });
    return exponent > 0 ? bounded(again) : bounded_quotient(unbounded(one), again);
}

}  // namespace detail

COMPLEX sqrt(Complex<T> a) {
    using namespace detail;
    if (::isinf(a.im)) return {infinity<T>(), a.im};
    const int scale = safe_scale(a);
    const Complex<T> scaled = a * power_of_two<T>(2 * scale);
    const T larger = ::sqrt((::fabs(scaled.re) + abs(scaled)) / 2) * power_of_two<T>(-scale);
    const T smaller = larger == 0 ? 0 : ::fabs(a.im) / (2 * larger);
    return {a.re < 0 ? smaller : larger, ::copysign(a.re < 0 ? larger : smaller, a.im)};
}

COMPLEX exp(Complex<T> a) {
    using namespace detail;
    if (::isinf(a.re) && !::isfinite(a.im)) {
        return a.re < 0 ? Complex<T>{0, ::copysign(T(0), a.im)} : Complex<T>{a.re, not_a_number<T>()};
    }
    const Complex<T> unit = turn(a.im);
    const T size = ::exp(a.re);
    if (a.im == 0) return {size, a.im};
    return a.re > Range<T>::EXP_LIMIT ? times_large_exp(unit, a.re, T(1)) : unit * size;
}

COMPLEX log(Complex<T> a) {
    using namespace detail;
    const T x = ::fabs(leading_part(a)), y = ::fabs(leading_part(a) == a.re ? a.im : a.re);
    if (x >= T(0.5) && x <= 2 && y <= x) {
        // Near the unit circle, |a|² - 1 is needed to more digits than |a| has. These differences are
        // exact wherever they cancel, and `fma` gives what rounding took from each square.
        const T xx = x * x, yy = y * y, half = 0.5;
        const T excess = xx < half ? (xx - half) + (yy - half) : (xx - 1) + yy;
        return {::log1p(excess + ::fma(x, x, -xx) + ::fma(y, y, -yy)) / 2, arg(a)};
    }
    const int scale = safe_scale(a);
    const T log_of_four = 1.3862943611198906;
    return {::log(abs(a * power_of_two<T>(2 * scale))) - scale * log_of_four, arg(a)};
}

COMPLEX sin(Complex<T> a) {
    if (::isinf(a.im) && !::isfinite(a.re)) return {detail::not_a_number<T>(), a.im};
    const Complex<T> unit = detail::turn(a.re);
    return detail::hyperbolic(unit.im, unit.re, a.im);
}

COMPLEX cos(Complex<T> a) {
    if (::isinf(a.im) && !::isfinite(a.re)) return {detail::infinity<T>(), detail::not_a_number<T>()};
    const Complex<T> unit = detail::turn(a.re);
    return detail::hyperbolic(unit.re, -unit.im, a.im);
}

// C leaves the powers of zero open, so they are NumPy's.
template <class T>
NOINLINE Complex<T> pow(Complex<T> a, Complex<T> b) {
    using namespace detail;
    if (b == Complex<T>{}) return {1, 0};
    if (a == Complex<T>{}) return b.re > 0 ? Complex<T>{} : Complex<T>{not_a_number<T>(), not_a_number<T>()};
    if (b.im == 0 && ::fabs(b.re) <= MAX_WHOLE_POWER && b.re == ::trunc(b.re)) return whole_power(a, int(b.re));
    return exp(b * log(a));
}

#undef COMPLEX

}  // namespace cudrive
