// The kinds of names and parameters that real files have. After a change, see `typed.rs` for how to make
// generated/Typed.* again.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cudrive/image.cuh>
#include <cudrive/strided.cuh>
#include <cudrive/vec.cuh>

struct Params { float timeStep; int n; };
struct Body { float3 position; float mass; };
struct Opaque;
enum class Sign : int { Plus, Minus };

__constant__ float weights[2];
__device__ Params defaults;

extern "C" __global__ void saxpy(float a, const float* __restrict__ xs, float* ys, size_t n) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) ys[i] += a * xs[i];
}

namespace math {
template <class T, int Times>
__global__ void addTo(T* value, T amount) { for (int i = 0; i < Times; i++) *value = *value + amount; }
template __global__ void addTo<int, 3>(int*, int);
template __global__ void addTo<__half, 1>(__half*, __half);
template __global__ void addTo<__nv_bfloat16, 2>(__nv_bfloat16*, __nv_bfloat16);
}  // namespace math

__global__ void fill(float* out, float value) { *out = value; }
__global__ void fill(unsigned* out, unsigned value) { *out = value; }

// Names that Rust or the generated type has a use for.
__global__ void match(int type, int self, int grid, int, int& in) { in = type + 10 * self + 100 * grid; }
__global__ void load(const void* from, void* to, const Opaque*, const char* text) {
    *(int*)to = *(const int*)from + *text;
}

#define DEFINE_BIAS(name, T) \
    extern "C" __global__ void name(const T* bias, T* out) { *out = bias ? *bias : -1; }
DEFINE_BIAS(bias_f64, double)

__global__ void shift(float4* points, float2 by, Sign sign, bool is_on) {
    if (is_on) points[threadIdx.x].w += sign == Sign::Plus ? by.y : -by.y;
}

__global__ void drift(Params params, Body* bodies) {
    if (threadIdx.x < params.n) bodies[threadIdx.x].position.y += params.timeStep * bodies[threadIdx.x].mass;
}

__global__ void weigh(float* out) { *out = weights[0] + weights[1] * defaults.timeStep; }

__global__ void heavy(cudrive::Strided<const float, 2> masses, cudrive::Vec<Body> found) {
    float mass = masses(threadIdx.x, 0);
    if (mass > 1) found.push(Body{{0, 0, 0}, mass});
}

__global__ void sample(cudaTextureObject_t bare, cudrive::Texture<float, 1> from, cudrive::Surface<float, 1> to) {
    to.write(tex1D<float>(bare, 0.5f) + from(1.5f), 0);
}

// The symbol spells these types as they stand, and only the debug information has what they are.
template <class T> struct Traits { typedef float4 Pack; typedef const T* Input; };
template <class T>
__global__ void spread(typename Traits<T>::Input x, typename Traits<T>::Pack by, const Sign* sign,
                       typename Traits<T>::Pack* out) {
    out->w = *sign == Sign::Plus ? *x * by.w : -*x * by.w;
}
template __global__ void spread<float>(const float*, float4, const Sign*, float4*);

#define FIVE(x) int x##1, int x##2, int x##3, int x##4, int x##5
__global__ void many(FIVE(a), FIVE(b), FIVE(c), FIVE(d), FIVE(e), int* out) { *out = a1 + e5; }
