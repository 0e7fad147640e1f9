// Kernels that are correct when `n` is 0, and that checking must stop when it is 1.
#include <cuda_awbarrier_primitives.h>
#include <cuda_bf16.h>
#include <cuda_pipeline_primitives.h>
#include <mma.h>

#include "rig.cuh"

KERNEL(read_after_write) {
    __shared__ int tile[256];
    tile[T] = T;  // first
    if (!n) __syncthreads();
    out[I] = tile[255 - T];  // second
}
KERNEL(write_after_read) {
    __shared__ int tile[256];
    tile[T] = T;
    __syncthreads();
    int value = tile[255 - T];  // first
    if (!n) __syncthreads();
    tile[T] = value;  // second
    __syncthreads();
    out[I] = tile[T ^ 1];
}
KERNEL(two_writes) {
    __shared__ int tile[256];
    tile[n ? T % 128 : T] = T;  // first
    __syncthreads();
    out[I] = tile[T % 128];
}
KERNEL(scattered) {
    __shared__ int tile[256];
    tile[in[T] * 5 % 256] = T;  // first
    if (!n) __syncthreads();
    out[I] = tile[in[255 - T]];  // second
}
KERNEL(write_after_scattered_read) {
    __shared__ int tile[256];
    tile[T] = T;
    __syncthreads();
    out[I] = tile[in[255 - T]];  // first
    if (!n) __syncthreads();
    *(volatile int*)&tile[T] = 0;  // second
}
KERNEL(within_a_warp) {
    __shared__ int tile[256];
    tile[T] = T;  // first
    if (!n) __syncwarp();
    out[I] = tile[T ^ 1];  // second
}
KERNEL(warp_barrier_is_too_little) {
    __shared__ int tile[256];
    tile[T] = T;  // first
    n ? __syncwarp() : __syncthreads();
    out[I] = tile[T ^ 32];  // second
}
KERNEL(volatile_lockstep) {
    __shared__ volatile int tile[256];
    tile[T] = T;  // first
    if (!n) __syncwarp();
    out[I] = tile[T ^ 16];  // second
}
KERNEL(last_round) {
    __shared__ int tile[256];
    tile[T] = in[I];
    __syncthreads();
#pragma unroll 1
    for (int half = 128; half > 0; half /= 2) {
        if (T < half) tile[T] += tile[T + half];  // first
        if (half != 2 * n) __syncthreads();
    }
    out[I] = tile[0];
}
KERNEL(atomic_then_plain) {
    __shared__ int count;
    if (T == 0) count = 0;
    __syncthreads();
    atomicAdd(&count, 1);  // first
    if (!n) __syncthreads();
    out[I] = count;  // second
}
KERNEL(counter_cleared_late) {
    __shared__ int count;
    if (T == 0) count = 0;  // first
    if (!n) __syncthreads();
    atomicAdd(&count, 1);  // second
    __syncthreads();
    out[I] = count;
}
KERNEL(last_thread_reads_a_counter) {
    __shared__ int count;
    if (T == 0) count = 0;
    __syncthreads();
    atomicAdd(&count, 1);  // first
    if (!n) __syncthreads();
    if (T == 255) out[I] = count;  // second
}
KERNEL(last_thread_clears_a_counter) {
    __shared__ int count;
    if (T == 0) count = 0;
    __syncthreads();
    atomicAdd(&count, 1);  // first
    if (!n) __syncthreads();
    if (T == 255) count = 0;  // second
    __syncthreads();
    out[I] = count;
}

// The plain read that starts the loop is no race.
__device__ void raise(int* most, int value) {
    int old = *most, assumed;
    do {
        assumed = old;
        old = atomicCAS(most, assumed, max(assumed, value));
    } while (old != assumed);
}
KERNEL(read_after_swaps) {
    __shared__ int most;
    if (T == 0) most = 0;
    __syncthreads();
    raise(&most, in[I]);  // first
    if (!n) __syncthreads();
    out[I] = most;  // second
}
KERNEL(swaps_after_plain_write) {
    __shared__ int most;
    if (T == 0) most = 0;  // first
    if (!n) __syncthreads();
    raise(&most, in[I]);  // second
    __syncthreads();
    out[I] = most;
}
KERNEL(bf16_sum) {
    __shared__ __nv_bfloat16 sum;
    if (T == 0) sum = 0.f;
    __syncthreads();
    atomicAdd(&sum, __nv_bfloat16(1.f));
    __syncthreads();
    out[I] = float(sum);
}

// A meeting waits for the threads that end instead, and so comes after their writes.
KERNEL(writers_that_end) {
    __shared__ int tile[64];
    if (T >= 64) {
        asm volatile("bar.sync 3, 64;" ::: "memory");
        return;
    }
    tile[T] = T;
    if (T % 32 >= 16) return;
    int own = 0;
    if (n) {
        __syncwarp();
        own = tile[T + 16];
    }
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[I] = own + tile[(T + 48) % 64];
    if (T < 32) asm volatile("bar.sync 3, 64;" ::: "memory");
}

KERNEL(barrier_in_a_loop) {
#pragma unroll 1
    for (int half = 128; half > 0; half /= 2) {
        if (T < half || !n) {
            out[I] += half;
            __syncthreads();  // first
        }
    }
    out[I] *= 3;
    __syncthreads();  // second
    out[I] += 1;
}
// With 16 lanes, the undefined values reach only lanes whose sums are thrown away.
KERNEL(shuffle_from_outside) {
    int sum = in[I], lanes = 16 - 4 * n;
    if (T < lanes) {
        for (int by = 8; by > 0; by /= 2) sum += __shfl_down_sync((1 << lanes) - 1, sum, by);  // first
        if (T == 0) out[I] = sum;  // second
    }
}
KERNEL(shuffle_from_the_ended) {
    if (T >= 16 - 4 * n) return;
    int sum = in[I];
    for (int by = 8; by > 0; by /= 2) sum += __shfl_down_sync(~0u, sum, by);  // first
    if (T == 0) out[I] = sum;                                                 // second
}
KERNEL(mask_without_the_caller) {
    out[I] = __shfl_xor_sync(n ? 0xffff : ~0u, T, 1);  // first
}
KERNEL(masks_that_differ) {
    out[I] = __ballot_sync(n && T % 32 >= 16 ? 0xffff0000 : ~0u, T % 3);  // first
}

__device__ void store_ones(int* out, int stride) {
    nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, int> ones;
    nvcuda::wmma::fill_fragment(ones, 1);
    nvcuda::wmma::store_matrix_sync(out, ones, stride, nvcuda::wmma::mem_row_major);
}
KERNEL(matrix_stride) {
    if (I < 32) store_ones(out, 20 + n);
}
KERNEL(matrix_in_half_a_warp) {
    if (I < 32 - 16 * n) store_ones(out, 16);
}

KERNEL(bytes_of_a_word) {
    __shared__ __align__(4) char bytes[256];
    bytes[T] = T;  // first
    if (!n) __syncthreads();
    out[I] = reinterpret_cast<int*>(bytes)[T / 4];  // second
}
KERNEL(copy_not_awaited) {
    __shared__ int tile[256];
    __pipeline_memcpy_async(tile + T, in + T, 4);  // first
    __pipeline_commit();
    if (!n) __pipeline_wait_prior(0);
    __syncthreads();
    out[I] = tile[255 - T];  // second
}
KERNEL(second_copy_not_awaited) {
    __shared__ int tile[256];
    __pipeline_memcpy_async(tile + T, in + T, 4);
    __pipeline_commit();
    __pipeline_memcpy_async(tile + T, in + 256 + T, 4);  // first
    __pipeline_commit();
    __pipeline_wait_prior(1);
    if (!n) __pipeline_wait_prior(0);
    __syncthreads();
    out[I] = tile[255 - T];  // second
}
KERNEL(narrower_copy_not_awaited) {
    __shared__ int4 tile[256];
    __pipeline_memcpy_async(tile + T, in + 4 * T, 16);
    __pipeline_commit();
    __pipeline_memcpy_async(&tile[T].z, in + T, 4);  // first
    __pipeline_wait_prior(0);
    out[I] = tile[T].y;
    __pipeline_commit();
    if (!n) __pipeline_wait_prior(0);
    out[I] += *static_cast<volatile int*>(&tile[T].z);  // second
}
KERNEL(copy_of_another_thread_not_awaited) {
    __shared__ int tile[256];
    __pipeline_memcpy_async(tile + T, in + T, 4);  // first
    __pipeline_commit();
    if (!n || T < 128) __pipeline_wait_prior(0);
    __syncthreads();
    if (T < 128) {
        __pipeline_memcpy_async(tile + 128 + T, in + T, 4);
        __pipeline_commit();
        __pipeline_wait_prior(0);
        out[I] = tile[128 + T];  // second
    }
}
KERNEL(store_over_a_copy) {
    __shared__ int tile[256];
    __pipeline_memcpy_async(tile + T, in + T, 4);  // first
    __pipeline_commit();
    if (!n) __pipeline_wait_prior(0);
    tile[T] = -1;  // second
    __pipeline_wait_prior(0);
    __syncthreads();
    out[I] = tile[255 - T];
}
KERNEL(mbarrier_of_a_copy_not_awaited) {
    __shared__ int tile[256];
    __shared__ __mbarrier_t landed;
    if (T == 0) __mbarrier_init(&landed, 256);
    __syncthreads();
    __pipeline_memcpy_async(tile + T, in + T, 4);  // first
    __pipeline_arrive_on(&landed);
    __mbarrier_token_t token = __mbarrier_arrive(&landed);
    while (!n && !__mbarrier_test_wait(&landed, token)) {}
    out[I] = tile[n ? T : 255 - T];  // second
}

KERNEL(unwritten_shared) {
    __shared__ int tile[256];
    if (T < 256 - n) tile[T] = T;
    __syncthreads();
    int value = tile[255 - T];  // first
    out[I] = value + 1;         // second
}
KERNEL(left_by_another_block) {
    __shared__ int tile[256];
    if (blockIdx.x < gridDim.x - n) tile[T] = T;
    __syncthreads();
    int value = tile[255 - T];          // first
    if (value > 3) atomicAdd(out, 1);  // second
}
KERNEL(unwritten_counter) {
    __shared__ int count;
    if (T == n * 1000) count = 0;
    __syncthreads();
    atomicAdd(&count, 1);  // first
    __syncthreads();
    out[I] = count;
}

// What is loaded and thrown away does no harm, and nor do writes of one value.
KERNEL(harmless) {
    __shared__ int tile[256], flag;
    if (T < 100) tile[T] = T;
    flag = 5;
    __syncthreads();
    int value = *(volatile int*)&tile[T];
    out[I] = (T < 100 ? value : 0) + flag;
}

// A vector's second element is only loaded because it lies beside the first.
KERNEL(unread_element) {
    __shared__ int2 pairs[256];
    pairs[T] = make_int2(T, T);
    __syncthreads();
    int first, second;
    asm volatile("ld.v2.u32 {%0, %1}, [%2];" : "=r"(first), "=r"(second) : "l"(pairs + 255 - T) : "memory");
    *(volatile int*)&pairs[T].y = 0;
    out[I] = first;
}

// Padding is copied with a struct. A struct that was never written is another matter.
struct Padded {
    double wide;
    int narrow;
};
struct __align__(16) Point {
    int x, y, z;
};
KERNEL(padded_structs) {
    __shared__ Padded padded[64];
    __shared__ Point points[64];
    if (T < 64 - n) padded[T].wide = padded[T].narrow = T;
    if (T < 64) points[T].x = points[T].y = points[T].z = T;
    __syncthreads();
    if (I >= 64) return;
    reinterpret_cast<Padded*>(out)[T] = padded[63 - T];  // first
    reinterpret_cast<Point*>(out)[64 + T] = points[63 - T];
}

KERNEL(write_some) {
    if (I < n) out[I] = I;
}
KERNEL(copy_some) {
    int value = in[I];          // first
    if (I < n) out[I] = value;  // second
}

// Fills an array with what is unwritten, and uses its element `n`.
KERNEL(through_local_memory) {
    __shared__ int unwritten;
    volatile int copies[4096];
    int value = *(volatile int*)&unwritten;  // first
#pragma unroll 1
    for (int k = 0; k < 4096; k++) copies[k] = value;
    if (copies[n] > 3) atomicAdd(out, 1);  // second
}

struct Entry {
    int key, value;
};
__noinline__ __device__ int field(Entry entry, int which) { return which ? entry.value : entry.key; }

// A struct's fields share a register on their way into a function.
KERNEL(one_field_of_an_argument) {
    __shared__ volatile Entry entries[256];
    entries[T].key = T;
    Entry entry = {entries[T].key, entries[T].value};  // first
    out[I] = field(entry, n);                          // second
}
KERNEL(one_half_of_a_word) {
    __shared__ volatile unsigned short halves[256][2];
    __shared__ volatile unsigned words[256];
    halves[T][1] = T;
    unsigned short low = halves[T][0], high = halves[T][1];  // first
    unsigned word;
    asm("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(low), "h"(high));
    words[T] = __shfl_xor_sync(~0u, word, 1);
    out[I] = words[T] >> (n ? 0 : 16) & 0xffff;  // second
}
KERNEL(one_word_of_a_copy) {
    __shared__ int4 tile[1];
    __pipeline_memcpy_async(tile, in, 16);  // first
    __pipeline_commit();
    __pipeline_wait_prior(0);
    out[0] = reinterpret_cast<int*>(tile)[n];  // second
}

// These indices jump the gap between two variables.
KERNEL(into_the_next_variable) {
    __shared__ volatile int a[64], b[64];
    if (T < 64) a[T] = T;
    if (T < 64) b[T] = -T;
    __syncthreads();
    out[I] = a[n ? 100 : T % 64] + b[1];  // first
}
KERNEL(from_dynamic_memory) {
    extern __shared__ int dynamic[];
    __shared__ int table[256];
    table[T] = T;
    __syncthreads();
    if (n) atomicAdd(&dynamic[-100 * in[1]], 1);  // first
    __syncthreads();
    out[I] = table[255 - T];
}
KERNEL(either_variable) {
    __shared__ int a[256], b[256];
    int *from = a, *to = b;
    a[T] = T;
#pragma unroll 1
    for (int round = 0; round < 3 + n; round++) {
        __syncthreads();
        to[T] = from[255 - T] + 1;
        int* const swapped = from;
        from = to, to = swapped;
    }
    out[I] = from[T] + (in[T] % 2 ? a : b)[T];
}

// Bulk copies, as sm_90 has them.
__device__ unsigned in_shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void start_bulk_load(int* tile, const int* in, int bytes, __mbarrier_t* landed) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(in_shared(landed)), "r"(bytes) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(in_shared(tile)),
                 "l"(in), "r"(bytes), "r"(in_shared(landed)) : "memory");
}
__device__ void await_phase(__mbarrier_t* landed, int parity) {
    for (int done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(in_shared(landed)), "r"(parity) : "memory");
}
KERNEL(bulk_load_not_awaited) {
    __shared__ __align__(16) int tile[256];
    __shared__ __mbarrier_t landed;
    if (T == 0) __mbarrier_init(&landed, 1);
    __syncthreads();
    if (T == 0) start_bulk_load(tile, in + I, sizeof tile, &landed);
    __syncthreads();
    if (!n) await_phase(&landed, 0);
    out[I] = tile[255 - T];  // first
}
KERNEL(bulk_load_over_readers) {
    __shared__ __align__(16) int tile[256];
    __shared__ __mbarrier_t landed;
    if (T == 0) __mbarrier_init(&landed, 1);
    __syncthreads();
#pragma unroll 1
    for (int round = 0; round < 4; round++) {
        if (T == 0) start_bulk_load(tile, in + 256 * round, sizeof tile, &landed);
        await_phase(&landed, round % 2);
        out[I] += tile[255 - T];  // first
        if (!n) __syncthreads();
    }
}
KERNEL(bulk_store_not_awaited) {
    __shared__ __align__(16) int tile[256];
    tile[T] = I;
    __syncthreads();
    if (T == 0) {
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;" ::"l"(out + I), "r"(in_shared(tile)) : "memory");  // first
        asm volatile("cp.async.bulk.commit_group;" ::: "memory");
        if (!n) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    }
    __syncthreads();
    *(volatile int*)&tile[T] = 0;  // second
}
// Each block adds `n` bytes of its thread indices to `out`.
KERNEL(bulk_sum) {
    __shared__ __align__(16) int tile[256];
    tile[T] = T;
    __syncthreads();
    if (T != 0) return;
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], %2;" ::"l"(out), "r"(in_shared(tile)), "r"(n) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}
