// Bugs, and the codes that follow them. The tests also read the report of each, and find lines by their comments.
#include <cassert>

#include "harness.h"

__global__ void store(int* values, long long index) { values[index] = 1; }
__global__ void check(int value) { assert(value == 1); }
__global__ void stop() { __trap(); }
__global__ void spin(volatile int* flag) {
    while (*flag == 0) {}
}

static int* allocate() {
    int* values;
    OK(cudaMalloc(&values, 252));  // made
    return values;
}

SECTION(sticky) {
    int *values = allocate(), *more, count;
    cudaEvent_t event;
    cudaStream_t stream;
    OK(cudaEventCreate(&event));
    OK(cudaStreamCreate(&stream));
    store<<<1, 1>>>(values, 1ll << 36);
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaPeekAtLastError());
    SHOW(cudaMalloc(&more, 4));
    SHOW(cudaMemcpy(&count, values, 4, cudaMemcpyDeviceToHost));
    SHOW((store<<<1, 1>>>(values, 0), cudaGetLastError()));
    SHOW(cudaStreamQuery(stream));
    SHOW(cudaEventQuery(event));
    SHOW(cudaEventDestroy(event));
    SHOW(cudaStreamDestroy(stream));
    SHOW(cudaFree(values));
    SHOW(cudaGetDeviceCount(&count));
    SHOW(cudaGetDevice(&count));
    SHOW(cudaSetDevice(0));
    SHOW(cudaDeviceReset());
}

SECTION(null_pointer) {
    store<<<1, 1>>>(nullptr, 0);
    SHOW(cudaStreamSynchronize(0));
}

SECTION(misaligned) {
    store<<<1, 1>>>((int*)((char*)allocate() + 1), 0);
    SHOW(cudaDeviceSynchronize());
}

SECTION(assertion) {
    check<<<1, 1>>>(0);
    SHOW(cudaDeviceSynchronize());
}

SECTION(trap) {
    stop<<<1, 1>>>();
    SHOW(cudaDeviceSynchronize());
}

SECTION(host_write) {
    volatile int* values = allocate();
    values[2] = 1;  // touched
    puts("survived");
}

// A GPU lets the rest pass, or never ends them, so they run only by name.

NAMED_SECTION(overrun) {
    store<<<1, 1>>>(allocate(), 63);
}

NAMED_SECTION(use_after_free) {
    int* values = allocate();
    cudaFree(values);  // freed
    store<<<1, 1>>>(values, 1);
    SHOW(cudaDeviceSynchronize());
}

NAMED_SECTION(host_memory) {
    store<<<1, 1>>>((int*)malloc(4), 0);
    SHOW(cudaDeviceSynchronize());
}

NAMED_SECTION(long_copy) {
    int host[64] = {};
    SHOW(cudaMemcpy(allocate(), host, sizeof host, cudaMemcpyHostToDevice));  // copied
}

NAMED_SECTION(double_free) {
    int* values = allocate();
    cudaFree(values);  // first
    SHOW(cudaFree(values));  // second
}

NAMED_SECTION(leak) {
    for (int i = 0; i < 3; i++) allocate();
}

__global__ void advance(int* values) { values[1] = values[0] + 1; }

NAMED_SECTION(unwritten) {
    advance<<<1, 1>>>(allocate());
    SHOW(cudaDeviceSynchronize());
}

NAMED_SECTION(endless) {
    spin<<<1, 1>>>(on_device<int>(1));
    SHOW(cudaDeviceSynchronize());
}

NAMED_SECTION(unsupported) {
    cudaLogIterator position;
    for (int i = 0; i < 2; i++) SHOW(cudaLogsCurrent(&position, 0));
}
