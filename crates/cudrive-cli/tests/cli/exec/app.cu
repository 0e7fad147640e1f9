// A program that ignores every error, with a bug for each argument but `right` and `rotate`.
#include <cstdio>
#include <cstring>

__global__ void reverse(int* values, bool waits) {
    __shared__ int tile[64];
    int n = blockDim.x;
    // The test expects this on line 9.
    tile[threadIdx.x] = values[threadIdx.x];
    if (waits) __syncthreads();
    values[threadIdx.x] = tile[n - 1 - threadIdx.x];
}

__global__ void spin(volatile int* values) {
    while (values[0] == 0) {}
}
__global__ void allocate(int** out);
// As Numba's `grid.sync()` does it. Each block reads what the next one wrote.
__global__ void rotate(int* values) {
    auto grid = cudaCGGetIntrinsicHandle(cudaCGScopeGrid);
    int next = values[(blockIdx.x + 1) % 4];
    cudaCGSynchronize(grid, 0);
    if (threadIdx.x == 0) values[blockIdx.x] = next;
}

int main(int, char** arguments) {
    auto is = [&](const char* name) { return strcmp(arguments[1], name) == 0; };
    int host[64] = {0, 1, 2, 3}, *values;
    size_t bytes = (is("race") ? 64 : 4) * sizeof(int);
    cudaMalloc(&values, bytes);
    cudaMemcpy(values, host, bytes, cudaMemcpyHostToDevice);
    void* pointer = &values;
    if (is("heap")) {
        allocate<<<1, 1>>>((int**)values);
        cudaMemcpy(&values, values, sizeof values, cudaMemcpyDeviceToHost);
        return *values;
    }
    if (is("spin")) spin<<<1, 1>>>(values);
    else if (is("rotate")) cudaLaunchCooperativeKernel(rotate, 4, 64, &pointer);
    else reverse<<<1, is("right") ? 4 : 64>>>(values + (is("wild") ? 128 : 0), !is("race"));
    cudaMemcpy(host, values, bytes, cudaMemcpyDeviceToHost);
    cudaFree(values);
    printf("%d %d %d %d\n", host[0], host[1], host[2], host[3]);
    if (is("overrun") || is("wild")) printf("then %d\n", cudaDeviceSynchronize());
}

__global__ void allocate(int** out) { *out = new int(0); }
