// Kernels that are correct when `n` is 0, and that race on global memory when it is 1.
#include <cooperative_groups.h>

#include "rig.cuh"

#define ALL int(gridDim.x * blockDim.x)

KERNEL(one_target) {
    if (n || I == 0) out[0] = I;  // first
}
KERNEL(sum_without_atomics) {
    if (T != 0) return;
    if (!n) atomicAdd(out, in[I]);
    else out[0] += in[I];  // first
}
KERNEL(shift_in_place) {
    int value = out[(I + n) % ALL];  // first
    out[I] = value + I;              // second
}
KERNEL(shift_over_blocks) {
    int value = out[I + 1 < ALL && (n || T < 255) ? I + 1 : I];  // first
    __syncthreads();
    out[I] = value + I;  // second
}
KERNEL(read_by_the_next_block) {
    out[I] = I;
    __syncthreads();
    int value = out[n && blockIdx.x ? I - 256 : I ^ 255];
    __syncthreads();
    out[I] = value;
}
KERNEL(missing_barrier) {
    out[I] = I;  // first
    if (!n) __syncthreads();
    int value = out[I ^ 255];  // second
    __syncthreads();
    out[I] = value;
}
KERNEL(missing_warp_barrier) {
    out[I] = I;  // first
    if (!n) __syncwarp();
    int value = out[I ^ 1];  // second
    __syncwarp();
    out[I] = value;
}
KERNEL(one_of_many_readers_writes) {
    int value = out[256 * blockIdx.x];  // first
    if (!n) __syncthreads();
    if (T == 255) out[256 * blockIdx.x] = value + 1;  // second
}
KERNEL(scatter_with_a_repeat) {
    out[in[I] == 1000 * n ? 0 : in[I]] = I + 1;  // first
}
KERNEL(bytes_in_a_word) {
    reinterpret_cast<char*>(out)[I] = I;  // first
    if (!n) __syncthreads();
    out[512 + I / 4] = out[I / 4];  // second
}
KERNEL(overlapping_vectors) {
    if (T < 64 + n && I < 768) reinterpret_cast<int4*>(out)[64 * blockIdx.x + T] = make_int4(I, I, I, I);  // first
}
KERNEL(cleared_by_one_block) {
    int* count = out + (n ? 0 : blockIdx.x);
    if (n ? I == 0 : T == 0) *count = 0;  // first
    __syncthreads();
    atomicAdd(count, 1);  // second
}
KERNEL(total_read_too_soon) {
    atomicAdd(out + blockIdx.x, 1);  // first
    if (!n) __syncthreads();
    if (T == 0) out[4 + blockIdx.x] = out[blockIdx.x];  // second
}
__device__ int variable[4];
KERNEL(on_a_variable) {
    if (T == 0) variable[n ? 0 : blockIdx.x] = I + 1;  // first
}
// Nothing in the kernel's text tells which buffer it writes.
KERNEL(through_a_loaded_pointer) {
    __shared__ int* volatile target;
    if (T == 0) target = out;
    __syncthreads();
    int value = out[(I + 256 * n) % ALL];  // first
    target[I] = value + I;                 // second
}

// The last block to finish adds up what all have written.
__device__ void finish(int* out, bool fence, bool wait_before, bool wait_after) {
    __shared__ volatile int ticket;
    if (wait_before) __syncthreads();
    if (T == 0) {
        if (fence) __threadfence();
        if (wait_after) ticket = atomicAdd(out, 1);
    }
    __syncthreads();
    if (ticket == gridDim.x - 1 && T == 64) {
        out[1] = out[4] + out[5] + out[6] + out[7];
        out[0] = 0;
    }
}
KERNEL(missing_fence) {
    if (T == 0) out[4 + blockIdx.x] = I;  // first
    finish(out, !n, false, true);
}
KERNEL(signal_before_the_barrier) {
    if (T == 99) out[4 + blockIdx.x] = I;  // first
    finish(out, true, !n, true);
}
KERNEL(write_after_the_signal) {
    if (T == 0 && !n) out[4 + blockIdx.x] = I;
    finish(out, true, true, true);
    if (T == 0 && n && blockIdx.x == 0) out[4] = 1;  // first
}
KERNEL(outside_the_lock) {
    if (T != 0) return;
    if (n) out[1] += 1;
    while (atomicCAS(out, 0, 1) != 0) {}
    __threadfence();
    out[1] += I;
    __threadfence();
    atomicExch(out, 0);
}
KERNEL(missing_grid_barrier) {
    auto grid = cooperative_groups::this_grid();
    out[I] = I;
    for (int round = 0; round < 3; round++) {
        grid.sync();
        int value = out[(I + 256) % ALL];
        if (!n) grid.sync();
        out[I] = value + 1;
    }
}

KERNEL(same_value) {
    out[0] = 7;
    out[1 + I / 32] = I / 32;
    out[64 + in[I] % 5] = in[I] % 5 + 1;
    reinterpret_cast<int4*>(out)[32] = make_int4(1, 2, 3, 4);
}
KERNEL(loads_before_atomics) {
    int old = out[0], assumed;
    do {
        assumed = old;
        old = atomicCAS(out, assumed, assumed + 2);
    } while (old != assumed);
    if (out[1] < I) atomicMax(out + 1, I);
}
// Each block waits for the one before it, and for that alone.
KERNEL(chain_of_blocks) {
    volatile int* done = out;
    if (T == 0 && blockIdx.x) while (!done[blockIdx.x - 1]) {}
    __syncthreads();
    if (T < 128) out[128 + (T + blockIdx.x) % 128] += T;
    __threadfence();
    __syncthreads();
    if (T == 255) done[blockIdx.x] = 1;
}
KERNEL(named_barrier) {
    if (T < 32) {
        out[I] = I;
        asm volatile("bar.arrive 1, 64;" ::: "memory");
    } else if (T < 64) {
        asm volatile("bar.sync 1, 64;" ::: "memory");
        out[I] = out[I - 32];
    }
}
KERNEL(unread_element) {
    int first, second;
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(first), "=r"(second) : "l"(out + I / 2 * 2) : "memory");
    if (I % 2) out[I] = first + I;
}
