// <array>, as libcu++'s version under the standard names.
#ifndef CUDRIVE_ARRAY_CUH
#define CUDRIVE_ARRAY_CUH

#include <utility>
#include <cuda/std/array>

namespace std {
using ::cuda::std::array; using ::cuda::std::get; using ::cuda::std::begin; using ::cuda::std::end;
using ::cuda::std::size; using ::cuda::std::data; using ::cuda::std::swap;
}

#endif
