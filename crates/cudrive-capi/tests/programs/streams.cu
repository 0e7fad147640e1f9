// Launches, streams, events and host functions, through the runtime.
#include "harness.h"

__managed__ int counter = 5;

struct Mixed {
    char tag;
    double weight;
};

__global__ void hold(volatile int* gate) {
    while (*gate == 0) __nanosleep(1000);
}
__global__ void append(int* value, int digit) { *value = *value * 10 + digit; }
__global__ void combine(char a, Mixed b, short c, double* out) { *out = a + b.tag + b.weight + c; }
__global__ void __launch_bounds__(64) bounded() {}
__global__ void count() { atomicAdd(&counter, 1); }
__global__ void speak(int number) { printf("kernel %d\n", number); }
__global__ void with_shared(int* out) {
    extern __shared__ int dynamic[];
    __shared__ int fixed[256];
    fixed[threadIdx.x] = dynamic[threadIdx.x] = 1;
    __syncthreads();
    if (out) *out = fixed[0] + dynamic[0];
}

// Keeps a stream busy until it is opened. Kernels are loaded first, since loading one may wait for the device.
struct Gate {
    int* flag;
    explicit Gate(cudaStream_t stream) {
        cudaFuncAttributes attributes;
        OK(cudaFuncGetAttributes(&attributes, append));
        OK(cudaMallocHost(&flag, 4));
        *flag = 0;
        hold<<<1, 1, 0, stream>>>(flag);
    }
    void open() { *(volatile int*)flag = 1; }
};

#define LAUNCHED(...) (__VA_ARGS__, cudaGetLastError())

SECTION(launches) {
    double* out = on_device<double>(1);
    SHOW(LAUNCHED(combine<<<1, 1>>>(1, Mixed{2, 0.5}, 4, out)));
    SHOW_FLOAT(fetch(out));
    SHOW(LAUNCHED(count<<<0, 1>>>()));
    SHOW(LAUNCHED(count<<<1, 0>>>()));
    SHOW(LAUNCHED(count<<<1, 1025>>>()));
    SHOW(LAUNCHED(count<<<1, dim3(1, 1, 65)>>>()));
    SHOW(LAUNCHED(count<<<dim3(1, 65536), 1>>>()));
    SHOW(LAUNCHED(bounded<<<1, 65>>>()));
    SHOW(LAUNCHED(with_shared<<<1, 1, 48128>>>(nullptr)));
    SHOW(LAUNCHED(with_shared<<<1, 1, 48129>>>(nullptr)));
    SHOW(cudaFuncSetAttribute(with_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    SHOW(cudaFuncSetAttribute(with_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536));
    cudaGetLastError();
    SHOW(LAUNCHED(with_shared<<<1, 1, 65536>>>(nullptr)));
    SHOW(cudaLaunchKernel((void*)quiet, 1, 1, nullptr));
    SHOW(cudaLaunchKernel((void*)nullptr, 1, 1, nullptr));
    SHOW(cudaLaunchKernel((void*)append, 1, 1, nullptr));
    SHOW(cudaLaunchCooperativeKernel((void*)count, 1 << 20, 32, nullptr));
    SHOW(cudaLaunchCooperativeKernel((void*)count, 2, 32, nullptr));
    cudaLaunchConfig_t config = {};
    config.gridDim = config.blockDim = 2;
    SHOW(cudaLaunchKernelEx(&config, count));
    SHOW(cudaDeviceSynchronize());
    SHOW(counter);

    cudaFuncAttributes attributes;
    SHOW(cudaFuncGetAttributes(&attributes, with_shared));
    SHOW(attributes.sharedSizeBytes);
    SHOW(attributes.maxDynamicSharedSizeBytes);
    SHOW(attributes.ptxVersion);
    SHOW(attributes.preferredShmemCarveout);
    OK(cudaFuncGetAttributes(&attributes, bounded));
    SHOW(attributes.maxThreadsPerBlock);
    SHOW(cudaFuncGetAttributes(&attributes, (void*)quiet));
    const char* name;
    OK(cudaFuncGetName(&name, append));
    SHOW_TEXT(name);
    size_t offset, bytes;
    SHOW(cudaFuncGetParamInfo((void*)combine, 1, &offset, &bytes));
    SHOW(offset * 100 + bytes);
    SHOW(cudaFuncGetParamInfo((void*)combine, 4, &offset, &bytes));
    int blocks, grid, block;
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, count, 256, 0));
    SHOW(blocks);
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, count, 256, 50000));
    SHOW(blocks);
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, count, 0, 0));
    SHOW(cudaOccupancyMaxPotentialBlockSize(&grid, &block, count));
    SHOW(block);
}

SECTION(printing) {
    speak<<<1, 1>>>(1);
    printf("host 1\n");
    OK(cudaDeviceSynchronize());
    printf("host 2\n");
}

SECTION(default_stream) {
    cudaStream_t blocking, apart;
    int* value = on_device<int>(2);
    OK(cudaStreamCreate(&blocking));
    OK(cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking));
    Gate gate(blocking);
    SHOW(cudaStreamQuery(blocking));
    SHOW(cudaGetLastError());
    SHOW(cudaStreamQuery(0));
    SHOW(cudaStreamQuery(cudaStreamPerThread));
    append<<<1, 1, 0, blocking>>>(value, 1);
    append<<<1, 1>>>(value, 2);
    append<<<1, 1, 0, cudaStreamPerThread>>>(value, 3);
    append<<<1, 1, 0, cudaStreamLegacy>>>(value, 4);
    append<<<1, 1, 0, blocking>>>(value, 5);
    SHOW(cudaStreamSynchronize(apart));
    SHOW(cudaStreamQuery(cudaStreamPerThread));
    int source = 7;
    SHOW(cudaMemcpyAsync(value + 1, &source, 4, cudaMemcpyHostToDevice, blocking));
    source = 8;
    gate.open();
    SHOW(fetch(value));
    SHOW(fetch(value + 1));
    SHOW(cudaStreamQuery(blocking));
    SHOW(cudaStreamDestroy(blocking));
    SHOW(cudaStreamDestroy(0));
    SHOW(cudaStreamCreateWithFlags(&blocking, 2));
    int priority;
    unsigned flags;
    OK(cudaStreamCreateWithPriority(&blocking, 0, -100));
    OK(cudaStreamGetPriority(blocking, &priority));
    SHOW(priority);
    OK(cudaStreamGetFlags(apart, &flags));
    SHOW(flags);
    SHOW(cudaSetDevice(99));
    SHOW(cudaSetDeviceFlags(cudaDeviceScheduleYield));
    OK(cudaGetDeviceFlags(&flags));
    SHOW(flags);
    SHOW(cudaSetDeviceFlags(3));
}

SECTION(events) {
    cudaStream_t first, second;
    cudaEvent_t start, end, untimed;
    float time;
    int* value = on_device<int>(1);
    OK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&end));
    SHOW(cudaEventCreateWithFlags(&untimed, cudaEventInterprocess));
    SHOW(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
    SHOW(cudaEventQuery(end));
    SHOW(cudaEventSynchronize(end));
    SHOW(cudaStreamWaitEvent(second, end));
    SHOW(cudaEventElapsedTime(&time, start, end));
    OK(cudaEventRecord(start, first));
    Gate gate(first);
    append<<<1, 1, 0, first>>>(value, 1);
    OK(cudaEventRecord(end, first));
    OK(cudaEventRecord(untimed, first));
    OK(cudaStreamWaitEvent(second, untimed));
    append<<<1, 1, 0, second>>>(value, 2);
    SHOW(cudaEventQuery(end));
    SHOW(cudaEventElapsedTime(&time, start, end));
    SHOW(cudaStreamDestroy(first));
    gate.open();
    SHOW(cudaStreamSynchronize(second));
    SHOW(fetch(value));
    SHOW(cudaEventElapsedTime(&time, start, end));
    SHOW(time > 0);
    SHOW(cudaEventElapsedTime(&time, end, start));
    SHOW(time < 0);
    SHOW(cudaEventElapsedTime(&time, start, untimed));
    SHOW(cudaEventRecordWithFlags(end, second, cudaEventRecordExternal));
    SHOW(cudaStreamWaitEvent(second, end, cudaEventWaitExternal));
    SHOW(cudaEventRecord(nullptr));
    SHOW(cudaEventDestroy(nullptr));
}

SECTION(host_functions) {
    int* value;
    OK(cudaMallocHost(&value, 4));
    *value = 0;
    append<<<1, 1>>>(value, 1);
    SHOW(cudaLaunchHostFunc(0, [](void* it) { *(int*)it += 3; }, value));
    append<<<1, 1>>>(value, 2);
    SHOW(cudaStreamAddCallback(0, [](cudaStream_t, cudaError_t status, void* it) { *(int*)it += 100 + status; }, value, 0));
    SHOW(cudaLaunchHostFunc(0, [](void* it) { *(int*)it += 1000 * cudaDeviceSynchronize(); }, value));
    SHOW(cudaLaunchHostFunc(0, nullptr, value));
    OK(cudaStreamSynchronize(0));
    SHOW(*value);
}

// The child's stream waits for an event of the parent's, which a gate holds up until the child has seen that.
NAMED_SECTION(shared_event) {
    int down[2], up[2];
    cudaEvent_t event;
    cudaIpcEventHandle_t handle;
    if (pipe(down) || pipe(up)) return;
    if (fork() == 0) {
        OK(read(down[0], &handle, sizeof handle) < 0);
        OK(cudaIpcOpenEventHandle(&event, handle));
        OK(cudaStreamWaitEvent(0, event));
        printf("%d %d", cudaEventQuery(event), cudaStreamQuery(0));
        OK(write(up[1], "", 1) < 0);
        printf(" %d", cudaDeviceSynchronize());
        printf(" %d\n", cudaEventQuery(event));
        exit(0);
    }
    OK(cudaEventCreateWithFlags(&event, cudaEventInterprocess | cudaEventDisableTiming));
    OK(cudaIpcGetEventHandle(&handle, event));
    Gate gate(0);
    OK(cudaEventRecord(event));
    OK(write(down[1], &handle, sizeof handle) < 0 || read(up[0], &handle, 1) < 0);
    gate.open();
    wait(nullptr);
}
