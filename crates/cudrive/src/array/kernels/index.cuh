// Checks indices that come from an array. As in NumPy, a negative one counts from the end.
//
// The source has defined INDEX_OUT_OF_RANGE, as `Problem::IndexOutOfRange.word()`.
#pragma once
#include "status.cuh"

namespace cudrive {

// The position that an index names. It is `length` or more if the index is out of range.
template <class I>
INLINE Size position_of(I index, Size length) {
    if constexpr (is_signed<I>) return index < 0 ? length + Size((long long)index) : Size(index);
    else return Size(index);
}

NOINLINE inline void raise_bad_index(Size* status, bool is_negative, Size excess, Size length) {
    length = min(length, (1ull << 48) - 1);
    const int length_bits = 64 - __clzll(length), excess_bits = 49 - length_bits;
    const Size word = INDEX_OUT_OF_RANGE | Size(length_bits) << 50 | (length << 1 | is_negative) << excess_bits |
                      min(excess, (1ull << excess_bits) - 1);
    raise_status(status, word);
}

// Reports an index whose position is `length` or more.
template <class I>
INLINE void raise_bad_index(Size* status, I index, Size length) {
    const Size position = position_of(index, length);
    bool is_negative = false;
    if constexpr (is_signed<I>) is_negative = index < 0;
    raise_bad_index(status, is_negative, is_negative ? ~position : position - length, length);
}

}  // namespace cudrive
