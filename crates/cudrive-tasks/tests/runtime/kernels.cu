// Each runs as one block.
#include <cudrive/vec.cuh>

using Vec = cudrive::Vec<unsigned>;
using Size = unsigned long long;

#define EACH(i, count) for (Size i = threadIdx.x, end = (count); i < end; i += blockDim.x)

__global__ void count_from(unsigned* out, Size len, unsigned first) { EACH(i, len) out[i] = first + i; }

__global__ void add(unsigned* out, Size len, unsigned more) { EACH(i, len) out[i] += more; }

__global__ void add_to_vec(Vec out, unsigned more) { EACH(i, out.size()) out[i] += more; }

__global__ void mix(unsigned* out, Size len, const unsigned* in, Size in_len) {
    if (in_len) EACH(i, len) out[i] = out[i] * 3 + in[i % in_len];
}

__global__ void mix_vecs(Vec out, Vec in) {
    if (in.size()) EACH(i, out.size()) out[i] = out[i] * 3 + in[i % in.size()];
}

// Keeps the multiples of `divisor`, in place and in order.
__global__ void keep(Vec values, unsigned divisor) {
    if (threadIdx.x) return;
    Size kept = 0;
    for (Size i = 0, len = values.size(); i < len; i++) {
        if (values[i] % divisor == 0) values[kept++] = values[i];
    }
    values.resize(kept);
}

__global__ void push(Vec values, unsigned value) { if (threadIdx.x == 0 && value) values.push(value); }

__global__ void resize(Vec values, Size len) { values.resize(len); }

__global__ void resize_as(Vec values, Vec other) { if (other.size()) values.resize(other.size()); }

// Writes the first elements by index, whatever the length.
__global__ void set_first(Vec values, Size count, unsigned value) { EACH(i, count) values[i] = value; }

__global__ void reverse(Vec values, unsigned* scratch) {
    EACH(i, values.size()) scratch[i] = values[i];
    __syncthreads();
    EACH(i, values.size()) values[i] = scratch[values.size() - 1 - i];
}

__global__ void sum(Vec values, unsigned* total) { EACH(i, values.size()) atomicAdd(total, values[i]); }

__global__ void wait_for(unsigned* out, const volatile unsigned* flag) {
    if (threadIdx.x == 0) while (*flag == 0) {}
}

__global__ void stray(unsigned* out) { out[1ull << 40] = 1; }

// Each element becomes a weighted sum of the window whose first element it has in `in`.
__global__ void stencil(unsigned* out, Size out_stride, const unsigned* in, Size in_stride, Size rows, Size cols,
                        Size above, Size beside) {
    EACH(i, rows * cols) {
        unsigned sum = 0;
        for (Size row = 0; row <= 2 * above; row++) {
            for (Size col = 0; col <= 2 * beside; col++) sum = sum * 3 + in[(i / cols + row) * in_stride + i % cols + col];
        }
        out[i / cols * out_stride + i % cols] = sum;
    }
}

// Adds the sum of a patch and its halo to each of its own elements, and then scribbles on the halo.
__global__ void absorb(unsigned* all, Size stride, Size rows, Size cols, Size above, Size beside) {
    if (threadIdx.x) return;
    unsigned sum = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (Size row = 0; row < rows + 2 * above; row++) {
            for (Size col = 0; col < cols + 2 * beside; col++) {
                unsigned& it = all[row * stride + col];
                if (!pass) sum += it;
                else it = row - above < rows && col - beside < cols ? it + sum : 99;
            }
        }
    }
}

__device__ unsigned ticket;

__global__ void next_ticket(unsigned* out) { if (threadIdx.x == 0) *out = ticket++; }
