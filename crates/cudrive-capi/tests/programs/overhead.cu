// Prints the median processor time of some calls in microseconds, with the work that they leave to other threads.
// Build it and run it under `cudrive exec`, from a release build.
#include <algorithm>
#include <cstdio>
#include <ctime>

__global__ void nothing(int*, int) {}

template <class Call> static void measure(const char* name, Call call) {
    const int rounds = 21, calls = 2000;
    double times[rounds];
    for (double& time : times) {
        clock_t start = clock();
        for (int i = 0; i < calls; i++) call();
        cudaDeviceSynchronize();
        time = 1e6 * (clock() - start) / CLOCKS_PER_SEC / calls;
    }
    std::nth_element(times, times + rounds / 2, times + rounds);
    printf("%6.2f  %s\n", times[rounds / 2], name);
}

#define MEASURE(...) measure(#__VA_ARGS__, [&] { __VA_ARGS__; })

int main() {
    int *memory, *other, value = 0;
    cudaStream_t stream;
    cudaEvent_t event;
    cudaPointerAttributes attributes;
    cudaMalloc(&memory, 256);
    cudaStreamCreate(&stream);
    cudaEventCreate(&event);
    MEASURE(cudaGetDevice(&value));
    MEASURE(cudaPointerGetAttributes(&attributes, memory));
    MEASURE(cudaStreamSynchronize(stream));
    MEASURE(cudaDeviceSynchronize());
    MEASURE(cudaEventRecord(event, stream));
    MEASURE(cudaMemcpy(memory, &value, 4, cudaMemcpyHostToDevice));
    MEASURE(cudaMemsetAsync(memory, 0, 4, stream));
    MEASURE(cudaMalloc(&other, 256); cudaFree(other));
    MEASURE(nothing<<<1, 32, 0, stream>>>(memory, 1));
    MEASURE(nothing<<<1, 32>>>(memory, 1); cudaDeviceSynchronize());
    return cudaGetLastError();
}
