// Each thread writes its index at (1, 1) of the layer or face with that index.
extern "C" __global__ void mark_layers(cudaSurfaceObject_t surface) {
    surf2DLayeredwrite<float>(threadIdx.x, surface, 4, 1, threadIdx.x);
}

extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);

extern "C" __global__ void set_condition(unsigned long long handle, unsigned value) {
    cudaGraphSetConditional(handle, value);
}
