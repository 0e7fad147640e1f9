// The driver's own calls: contexts, modules, linking, virtual memory and looking functions up.
#include "harness.h"

#define HEADER ".version 8.0\n.target sm_80\n.address_size 64\n"
#define STORE(body) \
    ".visible .entry store(.param .u64 to, .param .u32 value) { .reg .u64 %a; .reg .u32 %v;\n" \
    "ld.param.u64 %a, [to]; ld.param.u32 %v, [value];\n" body "st.u32 [%a], %v; ret; }\n"

static const char PLAIN[] = HEADER ".visible .global .u32 numbers[2] = {7, 8};\n" STORE("");
static const char CALLER[] = HEADER ".extern .func (.param .u32 r) twice(.param .u32 x);\n" STORE(
    "{ .param .u32 x; .param .u32 r; st.param.u32 [x], %v; call (r), twice, (x); ld.param.u32 %v, [r]; }\n");
static const char CALLEE[] = HEADER ".visible .func (.param .u32 r) twice(.param .u32 x) { .reg .u32 %v;\n"
                                    "ld.param.u32 %v, [x]; add.u32 %v, %v, %v; st.param.u32 [r], %v; ret; }\n";

static CUcontext current() {
    CUcontext context;
    OK(cuCtxGetCurrent(&context));
    return context;
}

static void start() {
    CUcontext context;
    OK(cuInit(0));
    OK(cuCtxCreate(&context, nullptr, 0, 0));
}

static int word_at(CUdeviceptr address) {
    int value = -1;
    OK(cuMemcpyDtoH(&value, address, 4));
    return value;
}

static int store(CUfunction function, CUdeviceptr to, int value) {
    void* arguments[] = {&to, &value};
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    return word_at(to);
}

SECTION(contexts) {
    int count, active;
    unsigned flags;
    CUdevice device;
    CUcontext a, b, primary, popped;
    CUdeviceptr p;
    SHOW(cuDeviceGetCount(&count));
    SHOW(cuCtxGetCurrent(&a));
    SHOW(cuInit(1));
    SHOW(cuInit(0));
    SHOW(cuDeviceGet(&device, 99));
    SHOW(cuDeviceGetAttribute(&count, (CUdevice_attribute)9999, 0));
    SHOW(cuMemAlloc(&p, 4));
    SHOW(cuCtxPopCurrent(&popped));
    SHOW(cuCtxPushCurrent(nullptr));
    SHOW(cuCtxDestroy(nullptr));
    SHOW(cuDevicePrimaryCtxRelease(0));
    SHOW(cuCtxCreate(&a, nullptr, 3, 0));
    OK(cuCtxCreate(&a, nullptr, 0, 0));
    OK(cuCtxCreate(&b, nullptr, CU_CTX_SCHED_YIELD, 0));
    OK(cuCtxGetFlags(&flags));
    SHOW(flags);
    OK(cuCtxGetApiVersion(b, &flags));
    SHOW(flags);
    SHOW(cuCtxEnablePeerAccess(a, 0));
    CUevent event;
    OK(cuEventCreate(&event, 0));
    OK(cuCtxPushCurrent(a));
    SHOW(cuEventRecord(event, 0));
    OK(cuCtxPopCurrent(&popped));
    SHOW(popped == a && current() == b);
    SHOW(cuCtxDestroy(b));
    SHOW(current() == a);
    SHOW(cuMemAlloc(&p, 0));
    SHOW(cuMemFree(0));
    SHOW(cudaMalloc((void**)&p, 4));
    SHOW(current() == a);
    SHOW(cuCtxSetCurrent(nullptr));
    SHOW(current() == nullptr);

    OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    SHOW(active);
    OK(cuDevicePrimaryCtxRetain(&primary, 0));
    SHOW(current() == nullptr);
    SHOW(cuDevicePrimaryCtxSetFlags(0, CU_CTX_SCHED_SPIN));
    OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    SHOW(flags * 10 + active);
    SHOW(cuCtxDestroy(primary));
    OK(cuCtxSetCurrent(primary));
    SHOW(cuDevicePrimaryCtxReset(0));
    SHOW(current() == primary);
    SHOW(cuMemAlloc(&p, 4));
    SHOW(cudaFree(nullptr));
    SHOW(current() == primary);
    SHOW(cuMemAlloc(&p, 4));
    SHOW(cuDevicePrimaryCtxRelease(0));
    SHOW(cuMemFree(p));
}

SECTION(modules) {
    start();
    CUmodule module;
    CUfunction function;
    CUdeviceptr numbers;
    size_t bytes;
    SHOW(cuModuleLoadData(&module, "not code"));
    SHOW(cuModuleLoadData(&module, HEADER "nonsense"));
    SHOW(cuModuleLoadData(&module, CALLER));
    SHOW(cuModuleLoadData(&module, nullptr));
    SHOW(cuModuleLoad(&module, "no-such-file.ptx"));
    SHOW(cuModuleLoadData(&module, PLAIN));
    SHOW(cuModuleGetFunction(&function, module, "absent"));
    SHOW(cuModuleGetFunction(&function, module, "store"));
    SHOW(cuModuleGetGlobal(&numbers, &bytes, module, "absent"));
    SHOW(cuModuleGetGlobal(&numbers, &bytes, module, "numbers"));
    SHOW(bytes * 100 + word_at(numbers + 4));
    SHOW(store(function, numbers, 5));

    struct { CUdeviceptr to; int value, more[16]; } packed = {numbers, 6};
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
    SHOW((bytes = 12, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra)));
    SHOW(word_at(numbers));
    SHOW((bytes = 16, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra)));
    SHOW((bytes = 64, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra)));
    SHOW((bytes = 8, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra)));
    SHOW((bytes = 12, cuLaunchKernel(function, 0, 1, 1, 1, 1, 1, 0, 0, nullptr, extra)));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, 0, nullptr, extra));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, extra, extra));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
    SHOW(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
    OK(cuFuncSetBlockShape(function, 1, 1, 1));
    OK(cuParamSetv(function, 0, &numbers, 8));
    OK(cuParamSeti(function, 8, 9));
    OK(cuParamSetSize(function, 12));
    SHOW(cuLaunchGrid(function, 1, 1));
    SHOW(word_at(numbers));

    CUlibrary library;
    CUkernel kernel;
    unsigned count;
    SHOW(cuLibraryLoadData(&library, PLAIN, nullptr, nullptr, 0, nullptr, nullptr, 0));
    SHOW(cuLibraryGetKernel(&kernel, library, "absent"));
    SHOW(cuLibraryGetKernel(&kernel, library, "store"));
    OK(cuLibraryGetKernelCount(&count, library));
    SHOW(count);
    SHOW(store((CUfunction)kernel, numbers, 10));
    SHOW(cuLibraryGetManaged(&numbers, &bytes, library, "numbers"));
    SHOW(cuModuleUnload(module));
    SHOW(cuLibraryGetModule(&module, library));
    SHOW(cuModuleUnload(module));
    SHOW(cuLibraryUnload(library));
}

SECTION(linking) {
    start();
    char log[1024] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void*)sizeof log}, *image;
    CUlinkState linker;
    auto add = [&](const char* text) { return cuLinkAddData(linker, CU_JIT_INPUT_PTX, (void*)text, strlen(text) + 1, "input", 0, 0, 0); };
    OK(cuLinkCreate(2, options, values, &linker));
    SHOW(add(CALLER));
    SHOW(cuLinkComplete(linker, &image, nullptr));
    SHOW(strstr(log, "twice") != nullptr);
    OK(cuLinkDestroy(linker));
    OK(cuLinkCreate(0, nullptr, nullptr, &linker));
    SHOW(add(HEADER "nonsense"));
    OK(cuLinkDestroy(linker));
    OK(cuLinkCreate(0, nullptr, nullptr, &linker));
    OK(add(CALLER));
    OK(add(CALLEE));
    SHOW(cuLinkComplete(linker, &image, nullptr));
    CUmodule module;
    CUfunction function;
    CUdeviceptr p;
    OK(cuModuleLoadData(&module, image));
    OK(cuLinkDestroy(linker));
    OK(cuModuleGetFunction(&function, module, "store"));
    OK(cuMemAlloc(&p, 4));
    SHOW(store(function, p, 21));
}

SECTION(pointers_and_words) {
    start();
    CUdeviceptr p, base = 1;
    CUcontext owner;
    unsigned type = 9, managed = 9;
    size_t bytes;
    void* host = nullptr;
    OK(cuMemAlloc(&p, 1000));
    SHOW(cuMemGetAddressRange(&base, &bytes, p + 999));
    SHOW(base == p && bytes == 1000);
    SHOW(cuMemGetAddressRange(&base, &bytes, (CUdeviceptr)&p));
    SHOW(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, p));
    SHOW(owner == current());
    SHOW(cuPointerGetAttribute(&host, CU_POINTER_ATTRIBUTE_HOST_POINTER, p));
    SHOW(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)&p));
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_HOST_POINTER};
    void* answers[] = {&type, &managed, &host};
    SHOW(cuPointerGetAttributes(3, asked, answers, (CUdeviceptr)&p));
    printf("%u %u %d\n", type, managed, host == &p);
    SHOW(cuMemsetD32(p + 2, 0, 1));
    SHOW(cuMemsetD2D16(p, 8, 0x102, 2, 2));
    SHOW(word_at(p + 8));
    SHOW(cuMemcpyHtoD((CUdeviceptr)&bytes, &p, 4));
    SHOW(cuMemcpyDtoD(p, (CUdeviceptr)&p, 4));
    SHOW(cuMemcpy((CUdeviceptr)&bytes, (CUdeviceptr)&p, 4));

    CUstream waiter, writer;
    OK(cuStreamCreate(&waiter, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&writer, CU_STREAM_NON_BLOCKING));
    OK(cuMemsetD32(p, 0, 2));
    OK(cuCtxSynchronize());
    SHOW(cuStreamWaitValue32(waiter, p, 5, CU_STREAM_WAIT_VALUE_GEQ));
    SHOW(cuStreamWriteValue32(waiter, p + 4, 77, 0));
    SHOW(cuStreamQuery(waiter));
    SHOW(cuStreamWriteValue32(writer, p, 6, 0));
    OK(cuStreamSynchronize(waiter));
    SHOW(word_at(p + 4));
}

SECTION(virtual_memory) {
    start();
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle physical;
    CUdeviceptr p;
    size_t page;
    OK(cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    SHOW(page);
    SHOW(cuMemCreate(&physical, 100, &properties, 0));
    SHOW(cuMemCreate(&physical, page, &properties, 0));
    SHOW(cuMemAddressReserve(&p, 2 * page, 0, 0, 0));
    SHOW(cuMemMap(p, page, 0, physical, 0));
    SHOW(cuMemMap(p, page, 0, physical, 0));
    SHOW(cuMemMap(p + page, page, 0, physical, 0));
    SHOW(cuMemRelease(physical));
    SHOW(cuMemSetAccess(p, 2 * page, &access, 1));
    SHOW(cuMemsetD32(p + page - 4, 12, 2));
    SHOW(word_at(p) + word_at(p + 2 * page - 4));
    SHOW(cuMemFree(p));
    SHOW(cuMemAddressFree(p, 2 * page));
    SHOW(cuMemUnmap(p, 2 * page));
    SHOW(cuMemAddressFree(p, 2 * page));
}

SECTION(looking_up) {
    void *function, *other;
    CUdriverProcAddressQueryResult result;
    const char* name;
    SHOW(cuGetProcAddress("cuAbsent", &function, 12000, 0, &result));
    SHOW(result * 10 + (function != nullptr));
    SHOW(cuGetProcAddress("cuMemAlloc_v2", &function, 12000, 0, &result));
    SHOW(result);
    SHOW(cuGetProcAddress("cuInit", &function, 99000, 0, &result));
    SHOW(cuGetProcAddress("cuCtxSynchronize", &function, 12000, 0, &result));
    SHOW(cuGetProcAddress("cuCtxSynchronize", &other, 13000, 0, &result));
    SHOW(function != other);
    OK(cuGetProcAddress("cuMemcpyAsync", &function, 12000, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr));
    OK(cuGetProcAddress("cuMemcpyAsync", &other, 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, nullptr));
    SHOW(function != other);
    SHOW(cuGetErrorName(CUDA_ERROR_ILLEGAL_ADDRESS, &name));
    SHOW_TEXT(name);
    SHOW(cuGetErrorString((CUresult)12345, &name));
    SHOW(name == nullptr);
}
