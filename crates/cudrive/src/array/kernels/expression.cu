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
#define LINKAGE {linkage}

#include "cudrive/array/ops.cuh"

namespace cudrive {{
using Stored = {stored};
using Value = {value};
[[maybe_unused]] constexpr bool HAS_VECTORS = {has_vectors};
constexpr int AXES = {axes};
// Status words, as `Problem` in status.rs describes them.
[[maybe_unused]] constexpr Size EMPTY = {empty}, UNEQUAL_LENGTHS = {unequal_lengths}, LENGTH_BITS = {length_bits};
[[maybe_unused]] constexpr Size SUM_OUT_OF_RANGE = {sum_out_of_range}, PRODUCT_OUT_OF_RANGE = {product_out_of_range};
}}

#include "cudrive/array/{template}"

{declarations}
// The complex functions would hide these.
#define USE_REAL_FUNCTIONS using ::sqrt, ::exp, ::log, ::pow, ::sin, ::cos
#define STEP(name, ...) template <class... T> NOINLINE auto name(T... inputs) {{ USE_REAL_FUNCTIONS; return __VA_ARGS__; }}

namespace cudrive {{
{functions}
LINKAGE Value evaluate(Point point) {{
    USE_REAL_FUNCTIONS;
{statements}    return t{last};
}}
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
#undef LINKAGE
#undef STEP
#undef STRIDED_ROWS
#undef EACH
#undef PARAMETERS
#undef ARGUMENTS
using cudrive::Complex;
