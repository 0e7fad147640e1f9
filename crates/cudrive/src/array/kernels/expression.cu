// One expression. This is a format string, which source.rs fills in.
#define ARRAYS(X){arrays}
#define COUNTERS(X){counters}
#define LENGTHS(X){lengths}
#define SCALARS(X){scalars}
#define LEAVES {leaves}
#define THREADS {threads}
#define ROWS {rows}
#define STRIDED_ROWS {strided_rows}
#define FOLD {fold}
#define IS_SHORT {is_short}

#include "cudrive/array/ops.cuh"

namespace cudrive {{
using Stored = {stored};
using Value = {value};
constexpr bool HAS_VECTORS = {has_vectors};
constexpr int AXES = {axes};
// Status words, as `Problem` in status.rs describes them.
constexpr Size EMPTY = {empty}, UNEQUAL_LENGTHS = {unequal_lengths}, LENGTH_BITS = {length_bits};
constexpr Size SUM_OUT_OF_RANGE = {sum_out_of_range}, PRODUCT_OUT_OF_RANGE = {product_out_of_range};
}}

#include "cudrive/array/{template}"

{declarations}
INLINE cudrive::Value cudrive::evaluate(const Point& point) {{
    using ::sqrt, ::exp, ::log, ::pow, ::sin, ::cos;
{steps}    return t{last};
}}

// Users' code may want these names.
#undef ARRAYS
#undef COUNTERS
#undef LENGTHS
#undef SCALARS
#undef LEAVES
#undef THREADS
#undef ROWS
#undef FOLD
#undef IS_SHORT
#undef STRIDED_ROWS
#undef EACH
#undef PARAMETERS
#undef ARGUMENTS
using cudrive::Complex;
