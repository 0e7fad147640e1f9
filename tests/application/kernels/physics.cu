#include "physics.cuh"

extern "C" __global__ void fall(Params params, const float* drag, float* speeds) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < params.n) speeds[i] += (GRAVITY - (drag ? drag[i] : 0.0f)) * params.dt;
}

template <class T>
__global__ void scale(T* values, T factor, size_t n) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] *= factor;
}
