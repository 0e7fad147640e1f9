// Allocation, copies, fills, variables and pools, through the runtime.
#include "harness.h"

__device__ int table[4] = {1, 2, 3, 4};
__constant__ int scale = 3;

__global__ void scale_table(int* out) { out[threadIdx.x] = table[threadIdx.x] * scale; }
__global__ void increment(int* value) { ++*value; }
__global__ void use_heap(int* out, size_t bytes) {
    void* block = malloc(bytes);
    *out = block != nullptr;
    free(block);
}

static int type_of(const void* address) {
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, address));
    printf("device %d, device pointer %d, host pointer %d: ", attributes.device, attributes.devicePointer == address,
           attributes.hostPointer == address);
    return attributes.type;
}

SECTION(allocation) {
    char *p = (char*)1, *pinned, *managed, local;
    size_t pitch;
    unsigned flags;
    SHOW(cudaMalloc(&p, 0));
    SHOW(p == nullptr);
    SHOW(cudaMalloc(&p, size_t(1) << 50));
    SHOW(cudaPeekAtLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc((void**)nullptr, 8));
    SHOW(cudaMallocManaged(&p, 0));
    SHOW(cudaMallocManaged(&p, 8, 0));
    SHOW(cudaMallocHost(&p, 0));
    SHOW(cudaHostAlloc(&p, 8, 64));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFreeHost(nullptr));
    SHOW(cudaMallocPitch(&p, &pitch, 513, 3));
    SHOW(pitch);
    SHOW((size_t)p % 256);
    OK(cudaMallocHost(&pinned, 64));
    OK(cudaMallocManaged(&managed, 64));
    SHOW(type_of(p + 5));
    SHOW(type_of(pinned + 5));
    SHOW(type_of(managed + 5));
    SHOW(type_of(&local));
    SHOW(type_of(nullptr));
    SHOW(cudaHostGetFlags(&flags, pinned));
    SHOW(flags);
    SHOW(cudaHostGetFlags(&flags, &local));
    SHOW(cudaFree(p + 1));
    SHOW(cudaFree(&local));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(p));
    SHOW(cudaFreeHost(managed));
    SHOW(cudaFree(p));
    SHOW(cudaFree(p));
    SHOW(type_of(p));
    SHOW(cudaFreeHost(pinned));
    SHOW(cudaFreeHost(pinned));
    SHOW_TEXT(cudaGetErrorName(cudaErrorMemoryAllocation));
    SHOW_TEXT(cudaGetErrorName((cudaError_t)12345));
}

SECTION(registration) {
    int *own = (int*)aligned_alloc(4096, 8192), *mapped;
    own[0] = 41;
    SHOW(cudaHostGetDevicePointer(&mapped, own, 0));
    SHOW(cudaHostUnregister(own));
    SHOW(cudaHostRegister(own, 0, 0));
    SHOW(cudaHostRegister(own, 8192, cudaHostRegisterMapped));
    SHOW(cudaHostRegister(own + 1024, 4096, 0));
    SHOW(cudaHostGetDevicePointer(&mapped, own, 0));
    SHOW(type_of(own));
    increment<<<1, 1>>>(mapped);
    SHOW(cudaDeviceSynchronize());
    SHOW(own[0]);
    SHOW(cudaHostUnregister(own + 1));
    SHOW(cudaHostUnregister(own));
    OK(cudaMallocHost(&own, 4096));
    SHOW(cudaHostRegister(own, 4096, 0));
}

SECTION(copies) {
    int host[256], other[256], *a = on_device<int>(128), *b = on_device<int>(128);
    for (int i = 0; i < 256; i++) host[i] = i;
    SHOW(cudaMemcpy(a, host, 512, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(b, a + 1, 508, cudaMemcpyDefault));
    SHOW(fetch(b + 126));
    SHOW(cudaMemcpy(a, host, 516, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(other, a + 1, 512, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(a, host, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(other, a, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(b, a, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(b, a, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(b, a, 4, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy(a, host, 4, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(other, host, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(other, host, 4, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy(a, host, 4, (cudaMemcpyKind)7));
    SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(a, nullptr, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(a, 32, host, 16, 8, 4, cudaMemcpyHostToDevice));
    SHOW(fetch(a + 25));
    SHOW(cudaMemcpy2D(a, 4, host, 16, 8, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(a, 4, host, 16, 8, 1, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(a, 256, host, 16, 8, 3, cudaMemcpyHostToDevice));
    SHOW(cudaMemset(a, 0x101, 8));
    SHOW(fetch(a + 1));
    SHOW(cudaMemset(a, 0, 513));
    SHOW(cudaMemset(nullptr, 0, 0));
    SHOW(cudaMemset(nullptr, 0, 4));
    SHOW(cudaMemset2D(a, 4, 0, 8, 2));

    cudaPitchedPtr volume;
    SHOW(cudaMalloc3D(&volume, make_cudaExtent(16, 4, 3)));
    SHOW(volume.pitch + volume.xsize + volume.ysize);
    SHOW(cudaMemset3D(volume, 1, make_cudaExtent(16, 3, 3)));
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = make_cudaPitchedPtr(host, 32, 32, 4);
    copy.srcPos = make_cudaPos(4, 1, 1);
    copy.dstPtr = volume;
    copy.dstPos = make_cudaPos(8, 2, 1);
    copy.extent = make_cudaExtent(8, 2, 2);
    copy.kind = cudaMemcpyHostToDevice;
    SHOW(cudaMemcpy3D(&copy));
    SHOW(fetch((int*)((char*)volume.ptr + volume.pitch * 11) + 3));
    SHOW(fetch((int*)((char*)volume.ptr + volume.pitch * 10)));
    copy.dstPos.y = 3;
    SHOW(cudaMemcpy3D(&copy));
    OK(cudaFree(b));
    SHOW(cudaMemcpy(b, host, 4, cudaMemcpyHostToDevice));
    SHOW(cudaDeviceSynchronize());
}

SECTION(variables) {
    int value = 10, *out = on_device<int>(4), *address;
    size_t bytes;
    SHOW(cudaMemcpyToSymbol(table, &value, 4, 8));
    SHOW(cudaMemcpyToSymbolAsync(scale, &value, 4));
    scale_table<<<1, 4>>>(out);
    SHOW(fetch(out + 2));
    SHOW(cudaMemcpyFromSymbol(&value, table, 4, 12));
    SHOW(value);
    SHOW(cudaMemcpyToSymbol(table, &value, 4, 16));
    SHOW(cudaMemcpyToSymbol(table, &value, 4, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpyToSymbol(value, &value, 4));
    SHOW(cudaGetSymbolSize(&bytes, table));
    SHOW(bytes);
    SHOW(cudaGetSymbolAddress((void**)&address, table));
    increment<<<1, 1>>>(address);
    SHOW(fetch(address));
    SHOW(type_of(address));
    SHOW(cudaFree(address));
    SHOW(cudaDeviceReset());
    SHOW(cudaMemcpyFromSymbol(&value, table, 4));
    SHOW(value);

    out = on_device<int>(1);
    SHOW(cudaDeviceGetLimit(&bytes, cudaLimitMallocHeapSize));
    SHOW(bytes);
    SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
    use_heap<<<1, 1>>>(out, 32 << 20);
    SHOW(fetch(out));
    SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 128 << 20));
    SHOW(cudaDeviceGetLimit(&bytes, cudaLimitDevRuntimeSyncDepth));
    SHOW(cudaDeviceGetLimit(&bytes, (cudaLimit)99));
}

SECTION(advice) {
    char* p;
    int value[2];
    const size_t half = 2 << 20;
    const cudaMemLocation device = {cudaMemLocationTypeDevice, 0}, host = {cudaMemLocationTypeHost, 0};
    OK(cudaMallocManaged(&p, 2 * half));
    SHOW(cudaMemAdvise(p, half, cudaMemAdviseSetReadMostly, device));
    SHOW(cudaMemRangeGetAttribute(value, 4, cudaMemRangeAttributeReadMostly, p, half));
    SHOW(value[0]);
    SHOW(cudaMemRangeGetAttribute(value, 4, cudaMemRangeAttributeReadMostly, p, 2 * half));
    SHOW(value[0]);
    SHOW(cudaMemAdvise(p, half, cudaMemAdviseSetAccessedBy, device));
    SHOW(cudaMemRangeGetAttribute(value, 8, cudaMemRangeAttributeAccessedBy, p, half));
    SHOW(value[0] * 10 + value[1]);
    SHOW(cudaMemPrefetchAsync(p, half, host, 0));
    SHOW(cudaMemRangeGetAttribute(value, 4, cudaMemRangeAttributeLastPrefetchLocation, p, half));
    SHOW(value[0]);
    SHOW(cudaMemPrefetchAsync(on_device<char>(8), 8, device, 0));
    SHOW(cudaMemPrefetchAsync(p, 0, device, 0));
    SHOW(cudaStreamAttachMemAsync(0, p, 0, cudaMemAttachHost));
}

SECTION(pools) {
    cudaMemPool_t pool, standard;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, 0};
    unsigned long long bytes = 0;
    int *p, *q;
    SHOW(cudaMemPoolCreate(&pool, &properties));
    SHOW(cudaMallocFromPoolAsync(&p, 1024, pool, 0));
    OK(cudaMemsetAsync(p, 0, 4));
    increment<<<1, 1>>>(p);
    SHOW(fetch(p));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &bytes));
    SHOW(bytes);
    SHOW(cudaFreeAsync(p, 0));
    OK(cudaDeviceSynchronize());
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &bytes));
    SHOW(bytes);
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &bytes));
    SHOW(bytes);
    SHOW(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &bytes));
    SHOW(cudaFreeAsync(p, 0));
    SHOW(cudaMallocAsync(&q, 0, 0));
    SHOW(q == nullptr);
    SHOW(cudaMallocAsync(&q, 8, 0));
    SHOW(cudaFree(q));
    SHOW(cudaFreeAsync(on_device<int>(1), 0));
    SHOW(cudaFreeAsync(nullptr, 0));
    OK(cudaDeviceGetDefaultMemPool(&standard, 0));
    SHOW(cudaMemPoolDestroy(standard));
    SHOW(cudaDeviceSetMemPool(0, pool));
    SHOW(cudaMemPoolDestroy(pool));
    OK(cudaDeviceGetMemPool(&pool, 0));
    SHOW(pool == standard);
}

SECTION(another_process) {
    int to_child[2];
    cudaIpcMemHandle_t handle;
    if (pipe(to_child)) return;
    if (fork() == 0) {
        int* p;
        SHOW(read(to_child[0], &handle, sizeof handle));
        SHOW(cudaIpcOpenMemHandle((void**)&p, handle, cudaIpcMemLazyEnablePeerAccess));
        increment<<<1, 1>>>(p + 1);
        SHOW(fetch(p + 1));
        SHOW(cudaIpcCloseMemHandle(p));
        exit(0);
    }
    int *p = on_device<int>(2), *again;
    increment<<<1, 1>>>(p + 1);
    OK(cudaDeviceSynchronize());
    SHOW(cudaIpcGetMemHandle(&handle, p));
    SHOW(cudaIpcOpenMemHandle((void**)&again, handle, cudaIpcMemLazyEnablePeerAccess));
    if (write(to_child[1], &handle, sizeof handle) > 0) wait(nullptr);
    SHOW(fetch(p + 1));
    if (fork() == 0) {
        SHOW(cudaMalloc(&p, 4));
        _exit(0);
    }
    wait(nullptr);
}
