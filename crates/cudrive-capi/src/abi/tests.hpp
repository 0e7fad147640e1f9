// What the assertions that `tests.rs` generates are written with.

#include <cstddef>
#include <cudaTypedefs.h>
#include <fatbinary_section.h>
#include <tuple>
#include <type_traits>

template <class Function> struct Of;

template <class Result, class... Parameters> struct Of<Result(Parameters...)> {
    static_assert(sizeof(Result) == 4);
    static constexpr size_t count = sizeof...(Parameters);
    template <size_t index> using At = std::tuple_element_t<index, std::tuple<Parameters...>>;
};

// The profiler's headers come in another package.
extern "C" {
CUresult cuProfilerStart();
CUresult cuProfilerStop();
cudaError_t cudaProfilerStart();
cudaError_t cudaProfilerStop();
}
