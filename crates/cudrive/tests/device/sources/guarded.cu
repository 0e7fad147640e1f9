// Kernels whose indices come from their arguments, so that each can be run well and made to fault.
#include <cooperative_groups.h>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <cudrive/image.cuh>
#include <cudrive/vec.cuh>
#include <mma.h>

namespace cg = cooperative_groups;

__global__ void copy(const int* from, int* to, long long read, long long write) { to[write] = from[read]; }
__global__ void unsigned_copy(const int* from, int* to, unsigned read) { *to = from[read]; }
__global__ void skewed(const char* from, int* to, int bytes) { *to = *(const int*)(from + bytes); }
__global__ void neighbours(const int* from, int* to, int at) { *to = from[at - 1] + from[at] + from[at + 1]; }
__global__ void gather(const int* from, const int* at, int* to) { to[threadIdx.x] = from[at[threadIdx.x]]; }
__global__ void count(int* bins, int at) { atomicAdd(bins + at, 1); }
__global__ void either(int* a, int* b, int which, int at) { (which ? b : a)[at] = 7; }

__global__ void through_shared(int* to, int fixed, int dynamic) {
    __shared__ int tile[8], other[8];
    extern __shared__ int rest[];
    tile[threadIdx.x] = threadIdx.x, other[threadIdx.x] = 10, rest[threadIdx.x] = 100;
    __syncthreads();
    to[threadIdx.x] = tile[fixed] + other[threadIdx.x ^ 1] + rest[dynamic];
}

__global__ void through_local(int* to, int write, int read) {
    int own[16];
    for (int i = 0; i < 16; i++) own[i] = i;
    own[write] = 50;
    *to = own[read];
}

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int totals[4];
__device__ int* aside = totals;
__global__ void through_variables(int read, int write) { totals[write] += weights[read]; }
__global__ void through_a_variables_pointer(int write) { aside[write] += 100; }

struct Table { int values[6]; };
__global__ void through_a_parameter(int* to, const __grid_constant__ Table table, int read) { *to = table.values[read]; }

struct Pair { int* pointer; int index; };
__noinline__ __device__ Pair moved(Pair pair, int by) { return {pair.pointer, pair.index + by}; }
__noinline__ __device__ void put(Pair pair, int value) { pair.pointer[pair.index] = value; }
__global__ void through_calls(int* to, int space, int at) {
    __shared__ int tile[4];
    int own[4] = {};
    int* chosen = space == 0 ? to : space == 1 ? tile : own;
    put(moved({chosen, 1}, at - 1), 9);
    to[0] = chosen[at % 4];
}

__global__ void through_a_struct(Pair pair) { pair.pointer[pair.index] = 5; }
__global__ void through_rows(int* const* rows, int length) {
    for (int i = 0; i < length; i++) rows[threadIdx.x][i] += threadIdx.x;
}
__global__ void push_and_poke(cudrive::Vec<int> kept, int at) { kept.push(1), kept[at] = 2; }

__global__ void check(int* to, int value) { assert(value > 0); *to = value; }
__global__ void give_up(int* to, int value) { if (value == 0) __trap(); *to = value; }
__global__ void print(const char* text, int which) {
    char own[4] = {'o', 'w', char('n' + which), 0};
    if (which) printf("other %5.1f%%\n", 2.5); else printf("%d %s %.3s %s %lld\n", which, text, own, "literal", 1ll << 40);
}

__global__ void sample(cudrive::Texture<float, 2> from, cudrive::Surface<float, 2> to, int x, int y) {
    to.write(from(0.5f, 1.5f), x, y);
}
__global__ void sample_any(cudaTextureObject_t from, float* to) { *to = tex2D<float>(from, 0.5f, 0.5f); }

__global__ void copy_ahead(const int4* from, int4* to, int read, int write) {
    __shared__ int4 tile[2];
    __pipeline_memcpy_async(tile + write, from + read, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    *to = tile[write];
}

__global__ void multiply(const half* a, float* c, unsigned stride) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(left, a, stride);
    load_matrix_sync(right, a, 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(c, sum, 16, mem_row_major);
}

__global__ void load_rows(unsigned* to, int last_row) {
    __shared__ __align__(16) unsigned rows[8][4];
    rows[threadIdx.x / 4][threadIdx.x % 4] = threadIdx.x;
    __syncwarp();
    // Only the first eight lanes' addresses count.
    unsigned at = __cvta_generic_to_shared(rows[threadIdx.x == 7 ? last_row : threadIdx.x]);
    asm("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(to[threadIdx.x]) : "r"(at));
}

__global__ void sort_and_sum(int* values, int shift) {
    using Sort = cub::BlockRadixSort<int, 64, 2>;
    using Scan = cub::BlockScan<int, 64>;
    __shared__ union { Sort::TempStorage sort; Scan::TempStorage scan; } room;
    int own[2] = {values[2 * threadIdx.x], values[2 * threadIdx.x + 1 + shift]};
    Sort(room.sort).Sort(own);
    __syncthreads();
    Scan(room.scan).InclusiveSum(own, own);
    values[2 * threadIdx.x] = own[0], values[2 * threadIdx.x + 1] = own[1];
}

__global__ void swap_blocks(int* values, int shift) {
    auto half = cg::tiled_partition<64>(cg::this_thread_block());
    int own = half.shfl(values[blockIdx.x + (blockIdx.x == 0 ? shift : 0)], 63);
    cg::this_grid().sync();
    if (threadIdx.x == 0) values[gridDim.x - 1 - blockIdx.x] = own;
}

// The second warp waits for the first, which a fault may stop.
__global__ void hand_over(volatile int* flag, int* to, int write) {
    if (threadIdx.x == 0) to[write] = 1, *flag = 1;
    if (threadIdx.x == 32) while (*flag == 0) {}
}

// Nothing in this loop waits, but it ends only if it was handed the right step.
__global__ void hand_over_step(int* to, int write) {
    __shared__ int step;
    step = 0;
    __syncthreads();
    if (threadIdx.x == 0) to[write] = 1, step = 3;
    __syncthreads();
    unsigned value = 1, factor = step;
    while (value % 7 != 6) value = value * factor % 7;
    if (threadIdx.x == 32) *to = value;
}

__global__ void shuffle(int* to, unsigned mask) { *to = __shfl_sync(mask, threadIdx.x, 0); }

__device__ volatile int is_open;
__global__ void gate(int* was_opened, int opens) {
    if (opens) is_open = 1;
    for (long long start = clock64(); !is_open && clock64() - start < 20'000'000'000;) {}
    *was_opened = is_open;
}

// The thread that would end a graph's loop may be stopped.
__global__ void count_down(int* left, int* to) { to[*left] = 1, --*left; }

__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__global__ void recursive(int* to) { *to = fibonacci(*to); }
__global__ void indirect(int (**function)(int), int* to) { *to = (*function)(1); }
__global__ void allocating(int** to) { *to = (int*)malloc(4); }
__global__ void any_format(const char* format) { printf(format); }
