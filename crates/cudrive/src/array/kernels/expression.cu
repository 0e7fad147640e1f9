// One stage of an expression, under one schedule. This is a format string, which `codegen` fills in.
#define ARRAYS(X){arrays}
#define GATHERS(X){gathers}
#define LENGTHS(X){lengths}
#define SCALARS(X){scalars}
#define OUTPUTS(X){outputs}
#define ALL_FOLDS(X){all_folds}
#define FOLDS(X){folds}
#define INNER_ARRAYS(X){inner_arrays}
#define HAS_FOLDS {has_folds}

#include "cudrive/array/types.cuh"

namespace cudrive {{
// `Variant` in planner/launch.rs describes these.
using Index = {index};
using Offset = {offset};
[[maybe_unused]] constexpr int THREADS = {threads}, WIDTH = {width}, PACKS = {packs}, SURE_PACKS = {sure_packs}, TILE_WIDTH = {tile_width};
[[maybe_unused]] constexpr int SLOTS = {slots}, GROUPS = {groups}, AXES = {axes};
[[maybe_unused]] constexpr Size MARKED_SLOTS = {marked_slots}ull, GATHERED_SLOTS = {gathered_slots}ull;
[[maybe_unused]] constexpr unsigned SIMPLE_GROUPS = {simple_groups};
[[maybe_unused]] constexpr bool IS_COLUMN = {is_column}, HAS_VECTORS = {has_vectors};
[[maybe_unused]] constexpr bool IS_ADJACENT = {is_adjacent}, IS_EXCLUSIVE = {is_exclusive}, IS_PEELED = {is_peeled};
// The expression needs few registers, so that more blocks can fit.
[[maybe_unused]] constexpr bool IS_SHORT = {is_short};
// Status words, as `Problem` in problem.rs describes them.
[[maybe_unused]] constexpr Size EMPTY = {empty}, UNEQUAL_LENGTHS = {unequal_lengths}, LENGTH_BITS = {length_bits};
[[maybe_unused]] constexpr Size SUM_OUT_OF_RANGE = {sum_out_of_range}, PRODUCT_OUT_OF_RANGE = {product_out_of_range};
[[maybe_unused]] constexpr Size INDEX_OUT_OF_RANGE = {index_out_of_range};
}}

{early_includes}#include "cudrive/array/operands.cuh"
{includes}
{declarations}
// The complex functions would hide these.
#define USE_REAL_FUNCTIONS using ::sqrt, ::exp, ::log, ::pow, ::sin, ::cos
#define STEP(name, ...) template <class... T> NOINLINE auto name(T... inputs) {{ USE_REAL_FUNCTIONS; return __VA_ARGS__; }}

namespace cudrive {{
{definitions}
}}

#include "cudrive/array/{schedule}.cuh"

// Users' code may want these names.
#undef ARRAYS
#undef GATHERS
#undef LENGTHS
#undef SCALARS
#undef OUTPUTS
#undef FOLDS
#undef ALL_FOLDS
#undef HAS_FOLDS
#undef INNER_ARRAYS
#undef STEP
#undef EACH
#undef PARAMETERS
#undef ARGUMENTS
using cudrive::Complex;
