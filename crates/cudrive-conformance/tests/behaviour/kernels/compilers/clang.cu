// Each block of 256 threads adds up n times its part of `in`, through shuffles and shared memory.
#include <__clang_cuda_builtin_vars.h>

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))

struct Sums {
    int all, odd;
};

__device__ __attribute__((noinline)) Sums warp_sums(int value) {
    Sums sums = {value, value & 1};
    for (int step = 16; step > 0; step /= 2) {
        sums.all += __nvvm_shfl_sync_down_i32(~0u, sums.all, step, 31);
        sums.odd += __nvvm_shfl_sync_down_i32(~0u, sums.odd, step, 31);
    }
    return sums;
}

extern "C" __global__ void block_sums(int* out, const int* in, int n) {
    __shared__ int totals[8];
    Sums sums = warp_sums(n * in[blockIdx.x * blockDim.x + threadIdx.x]);
    if (threadIdx.x % 32 == 0) {
        totals[threadIdx.x / 32] = sums.all;
        __nvvm_atom_add_gen_i(out + gridDim.x, sums.odd);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        double total = 0;
        for (int part : totals) total += part;
        out[blockIdx.x] = int(total);
    }
}
